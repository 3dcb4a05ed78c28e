"""How well the delays were timed: as the table says, as their residuals show, or as assumed."""

from dataclasses import replace

import numpy as np

from stenella.positions.pairs import Delays, join
from stenella.positions.solver import Arrivals, chance, solve
from stenella.site.geometry import Site

_ASSUMED_S, _ASSUMED_SHARE = 0.001, 0.01  # whichever is less, the share being of the array's crossing time
_FINEST_S, _WIDEST_SHARE = 5e-6, 0.02
_FEWEST_CALLS = 6


def fill_sigmas(site: Site, delays: Delays, calls: int, crossing_s: float) -> tuple[Delays, list[str]]:
    """Give every delay a sigma, and say where it came from."""
    unknown = np.isnan(delays.sigma_s)
    if not unknown.any():
        return delays, []
    sigma_s, source = min(_ASSUMED_S, _ASSUMED_SHARE * crossing_s), "assumed, as no residuals can show it"
    if unknown.all():
        arrivals, _, closure = join(replace(delays, sigma_s=np.full(len(unknown), sigma_s)), calls, strict=False)
        spare = arrivals.sample(arrivals.delay_counts > 3, 200)
        round_loops_s = np.nan_to_num(closure) * sigma_s
        if len(spare.call_s) >= _FEWEST_CALLS:
            variance = _extra_variance(site, replace(spare, variance=0 * spare.variance), crossing_s)
            measured_s = max(float(np.sqrt(2 * variance)), round_loops_s, _FINEST_S)
            if measured_s < 3 * sigma_s:  # more may be a fault in the set-up, which a wide sigma would hide
                sigma_s, source = measured_s, "estimated from the residuals"
        elif round_loops_s > _FINEST_S:
            sigma_s, source = round_loops_s, "estimated from how the delays close round loops of hydrophones"
    note = f"Delays with no sigma_s are taken to be good to {sigma_s * 1e3:.2g} ms: {source}."
    return replace(delays, sigma_s=np.where(unknown, sigma_s, delays.sigma_s)), [note]


def widen_to_residuals(site: Site, arrivals: Arrivals, crossing_s: float) -> tuple[Arrivals, list[str]]:
    """If most calls fit far worse than declared, add the timing error that would explain it."""
    sample = arrivals.sample(arrivals.delay_counts > 3, 200)
    if len(sample.call_s) < _FEWEST_CALLS:
        sample = arrivals.sample(arrivals.delay_counts == 3, 200)
    if len(sample.call_s) < _FEWEST_CALLS or _median_chance(site, sample) > 0.01:
        return arrivals, []
    extra = _extra_variance(site, sample, crossing_s)
    if np.sqrt(extra) >= _WIDEST_SHARE * crossing_s:  # such delays are wrong, not rough
        return arrivals, []
    note = (
        f"The residuals are larger than the declared errors allow, so {np.sqrt(2 * extra) * 1e3:.2g} ms was added to "
        "each delay's sigma, and the ellipses are wider to match."
    )
    return replace(arrivals, variance=arrivals.variance + extra), [note]


def _extra_variance(site: Site, arrivals: Arrivals, crossing_s: float) -> float:
    """What must be added to each arrival's variance for the median call to fit as well as it should."""
    low_s, high_s = 1e-6, max(1.1 * _WIDEST_SHARE * crossing_s, 1e-5)
    for _ in range(9):
        middle_s = np.sqrt(low_s * high_s)
        fits = _median_chance(site, replace(arrivals, variance=arrivals.variance + middle_s**2)) > 0.5
        low_s, high_s = (low_s, middle_s) if fits else (middle_s, high_s)
    return float(high_s**2)


def _median_chance(site: Site, arrivals: Arrivals) -> float:
    chances = chance(arrivals, solve(site, arrivals, thorough=False))
    return float(np.nanmedian(chances)) if np.isfinite(chances).any() else 1.0
