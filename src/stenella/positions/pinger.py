"""Recorders' clocks, from the delays of a pinger at a known place."""

from dataclasses import replace

import numpy as np

from stenella.positions.solver import Arrivals, departures_s
from stenella.site.geometry import Clock, Site

_FEWEST_PINGS = 3
_AGREE_S = 0.002
_FASTEST_DRIFT = 500e-6
_STRETCH_S, _PINGS_IN_A_STRETCH = 1800.0, 9  # a clock's wander is followed from one such stretch to the next
_DRIFT_SIGMA = 20e-6  # of a crystal, which is all that is known of it when the pings span a short time


def synchronize(site: Site, pings: Arrivals) -> tuple[Site, list[str]]:
    """The site with its clocks set by `pings`, which have had the clocks' known errors taken off; and what was found.

    The best clock is the master. A recorder that shares no pings with it is set from one that does.
    """
    assert site.pinger_m is not None
    pings = pings.where(pings.island == 0)
    left_s = departures_s(site, pings, np.broadcast_to(site.pinger_m, (len(pings.call_s), 3)))
    pings, left_s = pings.where(np.isfinite(left_s)), left_s[np.isfinite(left_s)]
    recorder = site.recorders[pings.hydrophone]
    heard = np.bincount(recorder, minlength=site.recorders.max() + 1)[site.recorders]
    master = int(np.lexsort((site.clock_sigma_s, heard < _FEWEST_PINGS))[0])
    found = {site.recorders[master]: Clock()}
    for _ in site.hydrophones:
        waiting = [one for one in np.unique(recorder) if one not in found]
        for one in waiting:
            settled = np.isin(recorder, list(found))
            other_s = left_s - pings.mean(left_s, settled)[pings.call]
            rows = (recorder == one) & np.isfinite(other_s)
            if clock := _fit_clock(pings.time_s[rows], other_s[rows], pings.variance[rows]):
                found[one] = clock
                left_s = left_s - (recorder == one) * clock.error_s(pings.time_s)
        if not any(one in found for one in waiting):
            break

    hydrophones, notes = list(site.hydrophones), []
    travel_s = site.travel_s(site.pinger_m, np.median(pings.time_s) if len(left_s) else 0.0)
    # The pinger's own place is taken to be as good as a hydrophone's.
    set_up = (site.sigma_m**2 + np.median(site.sigma_m) ** 2) / site.medium.speed_m_s**2
    set_up = set_up + np.nan_to_num(site.medium.relative_sigma * (travel_s - travel_s.mean())) ** 2
    for at, hydrophone in enumerate(site.hydrophones):
        if hydrophone.recorder not in found or len(found) == 1:
            notes.append(
                f"The pinger could not set {hydrophone.name}'s clock: fewer than {_FEWEST_PINGS} delays of kind "
                f"`machine` agree on it. That clock is known only to {hydrophone.clock.sigma_s:g} s."
            )
            continue
        old, change = hydrophone.clock, found[hydrophone.recorder]
        time_s = np.union1d(old.time_s, change.time_s)
        sigma_s = float(np.sqrt(change.sigma_s**2 + set_up[at]))
        clock = Clock(time_s, old.error_s(time_s) + change.error_s(time_s), old.drift + change.drift, sigma_s)
        hydrophones[at] = replace(hydrophone, clock=clock)
        if hydrophone.recorder != site.recorders[master]:
            notes.append(
                f"By the pinger and against {site.names[master]}, {hydrophone.name} has a clock_offset_s of "
                f"{clock.error_s(0.0):.5f} ± {sigma_s:.5f} and a clock_drift_ppm of {clock.drift * 1e6:.2f}."
            )
    return replace(site, hydrophones=tuple(hydrophones)), notes


def _fit_clock(time_s: np.ndarray, error_s: np.ndarray, variance: np.ndarray) -> Clock | None:
    """The line that most pings agree on, whatever other machines are heard, and then its wander."""
    if len(time_s) < _FEWEST_PINGS:
        return None
    order = np.argsort(time_s)
    time_s, error_s, agree_s = time_s[order], error_s[order], _AGREE_S + 4 * np.sqrt(np.median(variance))
    few = np.unique(np.linspace(0, len(time_s) - 1, 300).astype(int))
    first, second = np.random.default_rng(0).choice(few, (2, 400))
    drift = (error_s[second] - error_s[first]) / np.where(
        time_s[second] == time_s[first], np.inf, time_s[second] - time_s[first]
    )
    drift = drift.clip(-_FASTEST_DRIFT, _FASTEST_DRIFT)
    band_s = agree_s + 1e-7 * np.ptp(time_s)  # a crystal strays from a line by about 0.1 ppm
    misses_s = error_s[few] - error_s[first, None] - drift[:, None] * (time_s[few] - time_s[first, None])
    best = np.minimum(np.abs(misses_s), band_s).sum(1).argmin()
    agree = np.abs(error_s - error_s[first[best]] - drift[best] * (time_s - time_s[first[best]])) < band_s
    if agree.sum() < max(_FEWEST_PINGS, 0.2 * len(time_s)):
        return None
    time_s, error_s, variance = time_s[agree], error_s[agree], np.median(variance[agree])
    weight = np.ones(len(time_s))
    for _ in range(4):  # another machine may have fallen within the band by chance
        since_s, above_s = (of - np.average(of, weights=weight) for of in (time_s, error_s))
        rate = float(weight * since_s @ above_s / (weight * since_s @ since_s + variance / _DRIFT_SIGMA**2))
        miss = (above_s - rate * since_s) ** 2
        weight = 1 / (1 + miss / (9 * np.median(miss) + variance))
    wander_s = error_s - rate * time_s
    stretches = max(min(int(np.ptp(time_s) / _STRETCH_S), len(time_s) // _PINGS_IN_A_STRETCH), 1)
    when_s, level_s = (
        np.array([np.median(part) for part in np.array_split(of, stretches)]) for of in (time_s, wander_s)
    )
    scatter = max(np.average((wander_s - np.interp(time_s, when_s, level_s)) ** 2, weights=weight), variance)
    return Clock(when_s, level_s + rate * when_s, rate, float(2 * np.sqrt(scatter * stretches / len(time_s))))
