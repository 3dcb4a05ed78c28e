"""Faults in the set-up, found by asking what single change would make the calls fit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from stenella.positions.pairs import Delays
from stenella.positions.placing import Placed
from stenella.positions.solver import MISFIT_BELOW, Arrivals, chance, departures_s, solve
from stenella.site.geometry import Route, Site

_SAMPLE, _FEWEST_CALLS = 120, 8
_MOST_SUSPECTS = 6
_NIL_S = 2e-7
_TROUBLE = 0.4  # the share of a hydrophone's calls that must misfit
_CURED = 0.25  # the share of those misfits that a true explanation may leave
_LARGEST_DOUBT = 0.1  # of the distance to the nearest hydrophone
_WORST_CHI2 = 25.0  # a stray call counts for no more than this
_PER_PARAMETER, _DECISIVE = 6.0, 12.0  # in χ²


class Fault(NamedTuple):
    statement: str
    hydrophones: tuple[int, ...]
    doubt_m: float = 0.0  # how far out it may put those hydrophones
    speed_doubt_m_s: float = 0.0


class _Remedy(NamedTuple):
    what: str
    advice: str
    hydrophones: tuple[int, ...]
    size: float  # in metres, or in m/s for the sound speed, which has no hydrophones
    parameters: int
    site: Site
    arrivals: Arrivals


def find_faults(site: Site, arrivals: Arrivals) -> list[Fault]:
    """Swapped channels, a wrong place, a clock's error or a wrong sound speed, if the residuals point to one."""
    sample = arrivals.sample(
        (arrivals.delay_counts >= 3) & (arrivals.delay_counts == arrivals.counts - 1), _SAMPLE * (1 + len(site) // 8)
    )
    misfit = chance(sample, solve(site, sample)) < MISFIT_BELOW
    heard = np.bincount(sample.hydrophone, minlength=len(site))
    share = np.bincount(sample.hydrophone, misfit[sample.call], len(site)) / heard.clip(1) * (heard >= _FEWEST_CALLS)
    suspects = [int(one) for one in np.argsort(-share, kind="stable")[:_MOST_SUSPECTS] if share[one] > _TROUBLE]
    if not suspects:
        return []
    sample = sample.sample(sample.mean(np.isin(sample.hydrophone, suspects)) > 0, _SAMPLE)
    wrong = _judge(site, sample)[0]
    cures = []
    for remedy in _remedies(site, sample, suspects):
        left, cost = _judge(remedy.site, remedy.arrivals)
        if left <= _CURED * wrong:
            cures.append((cost + _PER_PARAMETER * remedy.parameters, remedy))
    trouble = f"{wrong} of {len(sample.call_s)} calls checked fit no place in the water"
    if not cures:
        advice = "Check the places, the channels' order, the clocks, the sound speed, the water depth and sigma_s."
        return [Fault(f"{trouble}, and no single fault explains it. {advice}", ())]
    cures.sort(key=lambda cure: cure[0])
    best = [remedy for cost, remedy in cures if cost < cures[0][0] + _DECISIVE]
    if len(best) == 1:
        statement = f"It looks as if {best[0].what}: {trouble} until that is put right. {best[0].advice}"
    else:
        causes = "; or ".join(remedy.what for remedy in best[:4])
        statement = f"{trouble}. The calls cannot tell which of these is the cause: {causes}."
    hydrophones = tuple(sorted({one for remedy in best for one in remedy.hydrophones}))
    doubts = (max([0, *(one.size for one in best if bool(one.hydrophones) == own)]) for own in (True, False))
    return [Fault(statement, hydrophones, *doubts)]


def doubting(site: Site, faults: list[Fault]) -> tuple[Site, np.ndarray, list[str]]:
    """The site with its sigmas widened to cover the faults, the hydrophones that can still be used, and a note.

    Nothing is corrected on a guess. A fault too large for an ellipse to describe sets its hydrophones aside.
    """
    hydrophones, trusted, notes = list(site.hydrophones), np.ones(len(site), bool), []
    for fault in faults:
        for one in fault.hydrophones:
            hydrophones[one] = replace(hydrophones[one], sigma_m=float(np.hypot(site.sigma_m[one], fault.doubt_m)))
            nearest_s = np.sort(site.greatest_delays_s()[one])[1]
            trusted[one] &= fault.doubt_m < _LARGEST_DOUBT * nearest_s * site.medium.speed_m_s
        if fault.speed_doubt_m_s:
            site = replace(site, medium=replace(site.medium, sigma_m_s=fault.speed_doubt_m_s))
        if fault.doubt_m or fault.speed_doubt_m_s:
            aside = ", ".join(np.array(site.names)[~trusted])
            measure = f"positions are found without {aside}" if aside else "the ellipses are widened to cover it"
            notes.append(f"Until the fault in the set-up is put right, {measure}.")
    return replace(site, hydrophones=tuple(hydrophones)), trusted, notes


def find_deaf(site: Site, arrivals: Arrivals, placed: Placed, whistles: Mapping[int, int] | None) -> list[Fault]:
    """Hydrophones that miss the calls which they should hear. `whistles` counts the contours on each, if known."""
    heard = np.bincount(arrivals.hydrophone, minlength=len(site))
    best = placed.places.where(placed.places.likeliest())
    best = best.where(np.arange(0, len(best.call), len(best.call) // 2000 + 1))
    travel_s = site.travel_s(best.place_m, best.time_s)
    sample = arrivals.of_calls(best.call)[0]
    took_part = np.zeros(travel_s.shape, bool)
    took_part[sample.call, sample.hydrophone] = True
    due = travel_s <= 1.1 * np.where(took_part, travel_s, 0).max(1, keepdims=True, initial=0)
    wanted, got = due.sum(0), (due & took_part).sum(0)
    if len(site) <= 4:  # too few are left to place the calls, but all are within earshot of most
        wanted, got = np.full(len(site), heard.max()), heard
    faults = []
    for one in np.flatnonzero((wanted >= 2 * _FEWEST_CALLS) & (got < 0.1 * wanted)):
        name, missed = site.names[one], f"has delays for only {got[one]} of {wanted[one]} calls within its reach"
        if (
            whistles
            and whistles.get(int(one), 0) > 0.3 * np.median([whistles.get(at, 0) for at in range(len(site))]) > 0
        ):
            cause = "It hears whistles that match no others: check its clock, its place and its channel."
        else:
            cause = "It looks like a dead channel: listen to it, and check its cable and gain."
        faults.append(Fault(f"{name} {missed}. {cause}", (int(one),)))
    return faults


def find_twins(site: Site, delays: Delays) -> list[Fault]:
    """Pairs whose delays are all nil, as when one hydrophone is recorded on both sides of a stereo file."""
    pair = np.minimum(delays.reference, delays.hydrophone) * len(site) + np.maximum(delays.reference, delays.hydrophone)
    calls, nil = np.bincount(pair), np.bincount(pair, np.abs(delays.delay_s) < _NIL_S)
    faults = []
    for one, other in (divmod(int(each), len(site)) for each in np.flatnonzero((calls >= 3) & (nil > 0.9 * calls))):
        statement = (
            f"{site.names[one]} and {site.names[other]} have no delay between them in any call. It looks as if both "
            "channels hold one hydrophone's sound, and then no position or bearing that uses both is right."
        )
        faults.append(Fault(statement, (one, other)))
    return faults


def _judge(site: Site, arrivals: Arrivals) -> tuple[int, float]:
    found = solve(site, arrivals, thorough=False)
    return int((chance(arrivals, found) < MISFIT_BELOW).sum()), float(np.fmin(found.least_chi2, _WORST_CHI2).sum())


def _remedies(site: Site, arrivals: Arrivals, suspects: list[int]) -> Iterator[_Remedy]:
    places_m = site.places_m(np.median(arrivals.call_s))
    partners = {tuple(sorted((one, other))) for one in suspects[:2] for other in range(len(site)) if one != other}
    for one, other in sorted(partners | set(combinations(sorted(suspects), 2))):
        order = np.arange(len(site))
        order[[one, other]] = other, one
        yield _Remedy(
            f"the channels of {site.names[one]} and {site.names[other]} are swapped",
            "Check their rows in the array file.",
            (one, other),
            float(np.nan_to_num(np.linalg.norm(places_m[one] - places_m[other]))),
            1,
            site,
            replace(arrivals, hydrophone=order[arrivals.hydrophone]),
        )
    for one in suspects:
        yield from _remedies_for(site, arrivals, one)
    yield from _other_speed(site, arrivals)


def _remedies_for(site: Site, arrivals: Arrivals, one: int) -> Iterator[_Remedy]:
    """Place the calls without one hydrophone, and see how its arrivals differ from what those places predict."""
    own, name, speed_m_s = arrivals.hydrophone == one, site.names[one], site.medium.speed_m_s
    found = solve(site, arrivals.where(~own), thorough=False)
    departure_s = departures_s(site, arrivals, found.place_m[:, 0])
    late_s = (departure_s - arrivals.mean(departure_s, ~own)[arrivals.call])[own]
    path_m = (found.place_m[arrivals.call, 0] - site.place_m(arrivals.hydrophone, arrivals.time_s))[own]
    sigma_s = np.sqrt(np.trace(found.covariance[arrivals.call[own], 0, :2, :2], axis1=1, axis2=2)) / speed_m_s + 1e-5
    known = np.isfinite(late_s + sigma_s)
    if known.sum() < _FEWEST_CALLS:
        return
    late_s, path_m, sigma_s, time_s = late_s[known], path_m[known], sigma_s[known], arrivals.time_s[own][known]

    mates = site.recorders[arrivals.hydrophone] == site.recorders[one] if site.recorders.any() else own
    for drifting in (False, True):
        design = np.vander(time_s, 1 + drifting, increasing=True)
        offset_s, drift = np.append(_robust_fit(design, late_s, sigma_s), 0.0)[:2]
        error_s = offset_s + drift * arrivals.time_s
        what = f"is {abs(offset_s) * 1e3:.1f} ms {'ahead' if offset_s > 0 else 'behind'}"
        what += f" at time_s 0 and {'gains' if drift > 0 else 'loses'} {abs(drift) * 1e6:.1f} ppm" * drifting
        advice = "Add that to its clock_offset_s" + " and clock_drift_ppm" * drifting + " in the array file."
        size_m = float(np.abs(error_s[own]).max() * speed_m_s)
        corrected = replace(arrivals, after_s=arrivals.after_s - mates * error_s)
        yield _Remedy(f"{name}'s clock {what}", advice, (one,), size_m, 1 + 3 * drifting, site, corrected)

    shift_m, range_m = np.zeros(3), np.linalg.norm(path_m, axis=1)
    for _ in range(6):
        moved_m = np.linalg.norm(path_m - shift_m, axis=1)
        slope = (shift_m - path_m) / moved_m[:, None]
        shift_m = _robust_fit(slope, late_s * speed_m_s + range_m - moved_m + slope @ shift_m, sigma_s * speed_m_s)
    hydrophones, route = list(site.hydrophones), site.hydrophones[one].route
    hydrophones[one] = replace(hydrophones[one], route=Route(route.time_s, route.place_m + shift_m))
    ways = zip(shift_m, (("west", "east"), ("south", "north"), ("deeper", "higher")), strict=True)
    parts = [f"{abs(by):.1f} m {way[int(by > 0)]}" for by, way in ways if abs(by) > 0.15 * np.abs(shift_m).max()]
    yield _Remedy(
        f"{name}'s position is wrong, and should be about {' and '.join(parts)}",
        "Check its row there.",
        (one,),
        float(np.linalg.norm(shift_m)),
        3,
        replace(site, hydrophones=tuple(hydrophones)),
        arrivals,
    )


def _other_speed(site: Site, arrivals: Arrivals) -> Iterator[_Remedy]:
    medium = site.medium
    found = solve(replace(site, medium=replace(medium, sigma_m_s=0.05 * medium.speed_m_s)), arrivals, thorough=False)
    departure_s = departures_s(site, arrivals, found.place_m[:, 0])
    early_s, spread_s = (of - arrivals.mean(of)[arrivals.call] for of in (departure_s, arrivals.after_s))
    ratios = 1 - arrivals.mean(early_s * spread_s) / arrivals.mean(spread_s**2).clip(1e-18)
    if np.isfinite(ratios).any() and 0.9 < (ratio := float(np.nanmedian(ratios))) < 1.1:
        what = f"the sound speed is nearer {ratio * medium.speed_m_s:.0f} m/s than {medium.speed_m_s:.0f} m/s"
        corrected = replace(arrivals, after_s=arrivals.after_s * ratio)
        yield _Remedy(what, "Check --sound-speed.", (), abs(ratio - 1) * medium.speed_m_s, 1, site, corrected)


def _robust_fit(design: np.ndarray, value: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Weighted least squares, reweighted as for Cauchy errors."""
    weight = 1 / sigma
    for _ in range(8):
        fitted = np.linalg.lstsq(design * weight[:, None], value * weight)[0]
        miss = np.abs(value - design @ fitted) / sigma
        weight = 1 / sigma / np.hypot(1, miss / max(2 * np.median(miss), 1e-9))
    return fitted
