"""Lets tracks expose the echo that a call with no arrival to spare cannot.

The call is then solved again without that arrival. It keeps its own solution, and its ellipse grows.
"""

import numpy as np
from scipy.spatial import KDTree

from stenella import tracking
from stenella.positions.arrivals import Arrivals, best_in_each, take
from stenella.positions.multilateration import likeliest
from stenella.positions.solver import SetUpErrors, solve
from stenella.positions.tracks import OUTLIER_CHI2, Motion, chi2, scatter
from stenella.records import Positions
from stenella.site.geometry import Site

_NEAR_S = 20.0  # to a call of the track
_SHARPEST_M = 0.5  # the least sigma of a track's prediction


def find_echoes(
    site: Site, arrivals: Arrivals, errors: SetUpErrors, positions: Positions, track: np.ndarray, motion: Motion
) -> np.ndarray:
    """Return the rows of arrivals without which a call that is off every track, or has no position, lies on one."""
    rows = likeliest(positions)
    rows = rows[track[rows] >= 0]
    rows = rows[np.lexsort((positions.time_s[rows], track[rows]))]
    if not len(rows):
        return np.zeros(0, int)
    points, track = take(positions, rows), track[rows]
    columns, on_track = (points.time_s, points.position_m, scatter(points), track), np.ones(len(rows), bool)
    for _ in range(2):  # the second round clears the neighbours of an outlier
        used = on_track.copy()
        for own in np.arange(len(rows)) % 2 == np.arange(2)[:, None]:  # so that no point predicts itself
            predicted_m, spread = _smoothed(motion, *columns, used & ~own)
            on_track[own] = chi2(points.position_m - predicted_m, spread + columns[2])[own] < OUTLIER_CHI2
    suspects = np.setdiff1d(np.flatnonzero(arrivals.counts >= 4), points.call[on_track])
    trials, sources, dropped = arrivals.without_each(suspects)
    found = solve(site, trials, errors.of_rows(sources), thorough=False)
    solved = np.flatnonzero(np.isfinite(found.chi2[:, 0]) & (found.least_chi2 < OUTLIER_CHI2))
    if not len(solved) or not on_track.any():
        return np.zeros(0, int)

    position_m, dropped, call = found.position_m[solved, 0], dropped[solved], arrivals.call[dropped[solved]]
    time_s = arrivals.call_s[call] + trials.mean(trials.after_s)[solved]
    time_s -= site.travel_s(position_m, time_s).mean(1)
    tree = KDTree(np.c_[points.position_m[:, :2], motion.speed_m_s * points.time_s][on_track])
    nearest = np.flatnonzero(on_track)[tree.query(np.c_[position_m[:, :2], motion.speed_m_s * time_s])[1]]
    extra = time_s, *(column[nearest] for column in columns[1:]), np.zeros(len(nearest), bool)
    joined = map(np.concatenate, zip((*columns, on_track), extra, strict=True))
    predicted_m, spread = (each[len(rows) :] for each in _smoothed(motion, *joined))
    covariance = spread + found.covariance[solved, 0]
    misfit = chi2(position_m - predicted_m, covariance)
    score = -(misfit + np.linalg.slogdet(covariance)[1]) / 2
    score[(misfit > OUTLIER_CHI2) | (np.abs(time_s - points.time_s[nearest]) > _NEAR_S)] = -np.inf
    best = best_in_each(call, score)
    return dropped[best[np.isfinite(score[best])]]


def _smoothed(
    motion: Motion, time_s: np.ndarray, position_m: np.ndarray, noise: np.ndarray, track: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row's track is at its time, by the `used` rows alone, and the covariance of that."""
    order, noise = np.lexsort((time_s, track)), np.where(used[:, None, None], noise, 1e6 * np.eye(3))
    state, covariance = tracking.smooth(motion.model, time_s[order], position_m[order], noise[order], track[order])
    return state[np.argsort(order), :3], covariance[np.argsort(order), :3, :3] + _SHARPEST_M**2 * np.eye(3)
