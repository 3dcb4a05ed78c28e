"""Tracks in the delay domain: the sweep of each group's bearing over time."""

from typing import NamedTuple

import numpy as np

from stenella import tracking
from stenella.positions.bearings import Bearings
from stenella.positions.tracks import FEWEST_CALLS, follow_calls, interpolation_misses

_RATE_SIGMA = 0.006  # of the cosine, a second: that of a group 800 m abeam of a ship at 5 m/s
_MEMORY_S, _BUSY_PACE_S = 25.0, 2.0
_BIRTH, _CLUTTER = 1.0, 4.0  # for each unit of cosine, against one track's calls; set on a HICEAS encounter's whistles
_FIRST_SCATTER, _LEAST_SCATTER = 0.02, 3e-4
_LEAST_PROCESS_NOISE, _MOST_PROCESS_NOISE = 3e-7, 2e-5
_STRIDE = 6


class Sweeps(NamedTuple):
    track: np.ndarray  # of each bearing, or -1
    scatter: float  # of the cosines abeam, from one call to the next
    process_noise: float  # the variance that the rate of a cosine gains in a second


def follow_bearings(bearings: Bearings) -> Sweeps:
    """Sort bearings into tracks with the GM-PHD.

    Bearings scatter with the spread of a group and wander with the snaking of the array, which no delay's sigma
    tells. So both are measured on a first, loose set of tracks, and the bearings are followed again with them.
    """
    scatter, process_noise = _FIRST_SCATTER, _LEAST_PROCESS_NOISE
    # Where calls are sparse a track must wait longer for its next, and there are fewer strays to mistake for it.
    pace_s = np.median(np.diff(np.sort(bearings.time_s))) if len(bearings.call) > 1 else 0.0
    sparseness = float(np.clip(pace_s / _BUSY_PACE_S, 1, 5))
    for again in (True, False):
        model = tracking.constant_velocity([process_noise], [_RATE_SIGMA])
        value, variance = bearings.cosine[:, None], (scatter * bearings.spread)[:, None, None] ** 2
        scan_s = bearings.time_s.round(1)
        track = follow_calls(
            model,
            scan_s,
            value,
            variance,
            birth=_BIRTH / sparseness,
            clutter=_CLUTTER / sparseness**2,
            memory_s=_MEMORY_S * sparseness,
            handed_over=1,
        )
        if again:
            scatter, process_noise = _estimate_noise(bearings, track)
    return Sweeps(_without_outliers(bearings, track), scatter, process_noise)


def rows_by_track(time_s: np.ndarray, track: np.ndarray) -> list[np.ndarray]:
    """Each track's rows, in order of time."""
    order = np.lexsort((time_s, track))
    order = order[track[order] >= 0]
    return np.split(order, np.flatnonzero(np.diff(track[order])) + 1) if len(order) else []


def run_backwards(bearings: Bearings, tracks: list[np.ndarray]) -> bool:
    """Whether the calls on these tracks sweep mostly from astern to ahead."""
    sweeps = np.array([bearings.cosine[rows[-1]] - bearings.cosine[rows[0]] for rows in tracks])
    calls = np.array([len(rows) for rows in tracks])
    return bool(calls[sweeps > 0.2].sum() > 20 + 3 * calls[sweeps < -0.2].sum())


def _estimate_noise(bearings: Bearings, track: np.ndarray) -> tuple[float, float]:
    """Scatter shows against the line between a bearing's neighbours, and process noise between further ones."""
    row, miss, per_scatter, _ = interpolation_misses(bearings.time_s, bearings.cosine, track)
    if len(miss) < 20:
        return _FIRST_SCATTER, _LEAST_PROCESS_NOISE
    scatter = max(float(np.quantile(np.abs(miss) / np.sqrt(per_scatter) / bearings.spread[row], 0.75)), _LEAST_SCATTER)
    row, miss, per_scatter, per_process_noise = interpolation_misses(bearings.time_s, bearings.cosine, track, _STRIDE)
    excess = (miss**2 - 9 * (scatter * bearings.spread[row]) ** 2 * per_scatter) / per_process_noise
    return scatter, float(np.clip(np.quantile(np.append(excess, 0), 0.95), _LEAST_PROCESS_NOISE, _MOST_PROCESS_NOISE))


def runs_in(time_s: np.ndarray, track: np.ndarray) -> list[np.ndarray]:
    """The rows of each stretch of a track between silences that are long for its pace: 1 in 500, for random calls."""
    runs = []
    for rows in rows_by_track(time_s, track):
        gap_s = np.diff(time_s[rows])
        runs += (
            np.split(rows, np.flatnonzero(gap_s > max(4.5 * np.quantile(gap_s, 0.75), 1)) + 1) if len(gap_s) else [rows]
        )
    return runs


def _without_outliers(bearings: Bearings, track: np.ndarray) -> np.ndarray:
    """A busy track that has fallen silent still picks up a call or two of others. Release those."""
    track = track.copy()
    for run in runs_in(bearings.time_s, track):
        if len(run) < FEWEST_CALLS:
            track[run] = -1
    return track
