"""Puts each group that a towed array passes on one track, so that a survey counts it once.

The GM-PHD's tracks of bearings break where the array snakes or the group falls silent. The best of them is grown
along the curve of its fitted passage, taking in the others that lie on it; then the best of the rest, and so on.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stenella.positions.arrivals import take
from stenella.positions.bearing_tracks import Sweeps, rows_by_track, runs_in
from stenella.positions.bearings import Bearings, velocity_m_s
from stenella.positions.groups import FEWEST_BEARINGS, abeam, is_plausible, sweeps_enough
from stenella.positions.target_motion import Passage, fit_passages
from stenella.positions.tracks import FEWEST_CALLS
from stenella.site.geometry import Site

_SILENCE_S = 300.0  # the longest that a group is followed across
_BETWEEN_CALLS_S = 20.0  # a shorter gap is no silence
_SAME_MOMENT_S = 0.05
_SNAKING = 0.015  # of the cosine: an array's heading strays by a degree for a minute at a time
_VAGUEST_CURVE = 0.05
_SAME_POSITION = 0.15  # of the distance, which is about its sigma


class _Curve(NamedTuple):
    """A group's fit, and how the bearings around it lie. Rows are in order of time."""

    rows: np.ndarray
    passage: Passage
    near: np.ndarray  # every row within a silence of the group's
    miss: np.ndarray  # of each of those
    model_sigma: np.ndarray  # the curve's own sigma there

    @property
    def sigmas(self) -> np.ndarray:
        return np.abs(self.miss) / np.hypot(self.passage.noise.scatter, self.model_sigma.clip(max=_SNAKING))


def gather_groups(site: Site, bearings: Bearings, sweeps: Sweeps) -> tuple[np.ndarray, list[int]]:
    """Each bearing's track, and those tracks that are groups."""
    order = np.lexsort((bearings.cosine, bearings.time_s.round(1)))
    bearings, track = take(bearings, order), sweeps.track[order]
    bearings = replace(bearings, time_s=np.maximum.accumulate(bearings.time_s))
    free = np.ones(len(track), bool)
    curves: list[_Curve] = []
    seeds = rows_by_track(bearings.time_s, track)
    for seed in sorted(seeds, key=lambda rows: -np.std(bearings.cosine[rows]) * len(rows)):
        seed = seed[free[seed]]
        if not sweeps_enough(take(bearings, seed)):
            continue
        longest = seed[max(runs_in(bearings.time_s[seed], track[seed]), key=len)]
        seed = longest if sweeps_enough(take(bearings, longest)) else seed
        if curve := _group_from(site, bearings, sweeps._replace(track=track), free, seed):
            free[curve.rows] = False
            _add(curves, curve, site, bearings)
    for run in runs_in(bearings.time_s, np.where(free, track, -1)):
        track[run] = run[0] if len(run) >= FEWEST_CALLS else -1  # with no fit, nothing vouches for a link over silence
    groups = list(range(len(track), len(track) + len(curves)))
    _assign_calls(curves, groups, bearings.time_s, track)
    # Where two tracks cross, nothing tells which bearing is whose.
    crossing = (np.diff(bearings.time_s) < _SAME_MOMENT_S) & (np.abs(np.diff(bearings.cosine)) < 5 * sweeps.scatter)
    at = np.flatnonzero(crossing & (np.diff(track) != 0) & (np.minimum(track[:-1], track[1:]) >= 0))
    track[at] = track[at + 1] = -1
    return track[np.argsort(order)], groups


def _add(curves: list[_Curve], new: _Curve, site: Site, bearings: Bearings) -> None:
    """Crossing tracks can cut one group in two, which then pass at the same time and distance."""
    new_s, passed = bearings.time_s[new.rows], abeam(site, take(bearings, new.rows), new.passage)
    speed_m_s = abs(velocity_m_s(site, new_s[:1])[0])
    for at, old in enumerate(curves):
        old_s = bearings.time_s[old.rows]
        if (
            new_s[0] > old_s[-1] + _SILENCE_S
            or old_s[0] > new_s[-1] + _SILENCE_S
            or _simultaneous(new_s, old_s).mean() > 0.5
        ):
            continue
        other = abeam(site, take(bearings, old.rows), old.passage)
        apart_m = np.hypot(speed_m_s * (passed.abeam_s - other.abeam_s), passed.perpendicular_m - other.perpendicular_m)
        concurrent = np.mean((new_s > old_s[0]) & (new_s < old_s[-1])) > 0.3
        if apart_m < (_SAME_POSITION if concurrent else 2.5 * _SAME_POSITION) * other.perpendicular_m:
            curves[at] = _curve(site, bearings, np.union1d(old.rows, new.rows))
            return
    curves.append(new)


def _assign_calls(curves: list[_Curve], groups: list[int], time_s: np.ndarray, track: np.ndarray) -> None:
    """Label the groups, and move each call that is far from its own group's curve, or has none, to one that it fits."""
    sigmas = np.full(len(track), np.inf)
    for curve, group in zip(curves, groups, strict=True):
        track[curve.rows], sigmas[curve.rows] = group, curve.sigmas[curve.rows - curve.near[0]]
    grouped, sigmas = np.isfinite(sigmas), np.where(sigmas > 4, 3.0, 0)
    for curve, group in zip(curves, groups, strict=True):
        near = curve.near
        during = (near > curve.rows[0]) & (near < curve.rows[-1])
        better = (
            (curve.sigmas < sigmas[near]) & (during | grouped[near]) & ~_simultaneous(time_s[near], time_s[curve.rows])
        )
        track[near[better]], sigmas[near[better]] = group, curve.sigmas[better]


def _simultaneous(time_s: np.ndarray, others_s: np.ndarray) -> np.ndarray:
    """Whether one of the others came at the same moment."""
    return np.searchsorted(others_s, time_s - _SAME_MOMENT_S) < np.searchsorted(others_s, time_s + _SAME_MOMENT_S)


def _curve(site: Site, bearings: Bearings, rows: np.ndarray) -> _Curve:
    passage = fit_passages(site, take(bearings, rows))[0]
    near = np.arange(*np.searchsorted(bearings.time_s, bearings.time_s[rows[[0, -1]]] + [-_SILENCE_S, _SILENCE_S]))
    return _Curve(rows, passage, near, *passage.misses(site, take(bearings, near)))


def _group_from(site: Site, bearings: Bearings, sweeps: Sweeps, free: np.ndarray, rows: np.ndarray) -> _Curve | None:
    while True:
        curve = _curve(site, bearings, rows)
        if not is_plausible(site, curve.passage):
            return None
        near, scatter = curve.near, curve.passage.noise.scatter
        sigma = np.sqrt(curve.model_sigma.clip(max=_VAGUEST_CURVE) ** 2 + scatter**2 + _SNAKING**2)
        offered, at = near[free[near]], free[near]
        member = np.isin(offered, rows)
        grown = offered[_grown(bearings.time_s[offered], curve.miss[at], sigma[at], member, sweeps, offered)]
        if len(grown) < FEWEST_BEARINGS:
            return None
        if len(grown) <= len(rows):
            during = (near >= grown[0]) & (near <= grown[-1])
            return curve._replace(rows=grown) if _exceeds_clutter(curve.miss[during], scatter) else None
        rows = grown


def _grown(
    time_s: np.ndarray, miss: np.ndarray, sigma: np.ndarray, member: np.ndarray, sweeps: Sweeps, rows: np.ndarray
) -> np.ndarray:
    """The members of a group after one round of growth, among these `rows` of the sweeps.

    While the group is calling, a bearing must agree with its neighbours in it, as closely as they do with each other.
    That keeps two concurrent tracks apart however near they run. Each silence takes in one track that lies on the fit.
    """
    own_s = time_s[member]
    after = np.searchsorted(own_s, time_s).clip(1, len(own_s) - 1)
    before_s, after_s = time_s - own_s[after - 1], own_s[after] - time_s
    gap_s = np.minimum(np.abs(before_s), np.abs(after_s))
    amid = (before_s >= 0) & (after_s >= 0) & (before_s + after_s < _BETWEEN_CALLS_S)
    local = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(miss[member], 2, "edge"), 5), axis=1)
    variance = sweeps.scatter**2 + sweeps.process_noise * (before_s * after_s) ** 2 / (
        3 * (before_s + after_s).clip(1e-3)
    )
    agrees = amid & (gap_s > _SAME_MOMENT_S) & (np.abs(miss - np.interp(time_s, own_s, local)) < 3 * np.sqrt(variance))
    grown = member | agrees
    offers: dict[int, tuple[float, list[int]]] = {}
    for run in runs_in(time_s, np.where(member, -1, sweeps.track[rows])):
        outer, rivals = run[~amid[run]], run[amid[run] & ~agrees[run]]
        busy = len(rivals) > max(agrees[run].sum(), 2)
        if busy and (len(outer) < 2 or _pace_s(time_s[rivals]) < 2 * _pace_s(time_s[outer])):
            grown[run] = False  # it is another group, calling at the same time
            continue
        enough = len(outer) >= FEWEST_CALLS + gap_s[run].min() / 30
        # A long track is seldom on the curve by chance, so it may be further off.
        if enough and np.median((miss[outer] / sigma[outer]) ** 2) < 2 * np.log(len(outer)):
            silence = int(np.searchsorted(own_s, time_s[outer[gap_s[outer].argmin()]]))
            offer = len(outer) / (30 + gap_s[outer].min()), list(outer)
            offers[silence] = max(offers.get(silence, offer), offer)
    for _, outer_rows in offers.values():
        grown[outer_rows] = True
    return grown & (np.abs(miss) < 6 * sigma)


def _pace_s(time_s: np.ndarray) -> float:
    return float(np.median(np.diff(time_s)))


def _exceeds_clutter(miss: np.ndarray, scatter: float) -> bool:
    """Whether far more bearings lie on the curve than in the busier of the bands beside it."""
    width = 2 * scatter
    band = max(4 * width, 0.15)
    beside = max(np.sum((side * miss > 2 * width) & (side * miss < 2 * width + band)) for side in (-1, 1))
    expected = beside * 2 * width / band
    return bool(np.sum(np.abs(miss) < width) >= 2 * expected + 5 * np.sqrt(expected) + FEWEST_BEARINGS - 2)
