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
    on_track = np.ones(len(rows), bool)
    for _ in range(2):  # the second round clears the neighbours of an outlier
        predicted_m, spread = _predictions(points, track, on_track, np.arange(len(rows)), points.time_s, motion)
        misfit = chi2(points.position_m - predicted_m, spread + scatter(points))
        on_track = misfit < OUTLIER_CHI2
    suspects = np.setdiff1d(np.flatnonzero((arrivals.counts >= 4) & (arrivals.counts <= 5)), points.call[on_track])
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
    predicted_m, spread = _predictions(points, track, on_track, nearest, time_s, motion)
    covariance = spread + found.covariance[solved, 0]
    misfit = chi2(position_m - predicted_m, covariance)
    score = -(misfit + np.linalg.slogdet(covariance)[1]) / 2
    score[(misfit > OUTLIER_CHI2) | (np.abs(time_s - points.time_s[nearest]) > _NEAR_S)] = -np.inf
    best = best_in_each(call, score)
    return dropped[best[np.isfinite(score[best])]]


def _predictions(
    points: Positions, track: np.ndarray, used: np.ndarray, beside: np.ndarray, time_s: np.ndarray, motion: Motion
) -> tuple[np.ndarray, np.ndarray]:
    """Return where the track of each point `beside` is at these times, and the covariance of that.

    Alternate points are smoothed in turn, so that no point predicts itself.
    """
    count, parity = len(track), np.arange(len(track)) % 2
    times_s, tracks = np.r_[points.time_s, time_s], np.r_[track, track[beside]]
    order, value_m = np.lexsort((times_s, tracks)), np.vstack([points.position_m, points.position_m[beside]])
    own = time_s == points.time_s[beside]
    mean_m, spread = np.empty((len(beside), 3)), np.empty((len(beside), 3, 3))
    for turn in (0, 1) if own.all() else (2,):
        noise = np.tile(1e6 * np.eye(3), (len(order), 1, 1))
        noise[:count][used & (parity != turn)] = scatter(points)[used & (parity != turn)]
        state, covariance = tracking.smooth(motion.model, times_s[order], value_m[order], noise[order], tracks[order])
        wanted = (parity[beside] == turn) | (turn == 2)
        rows = np.argsort(order)[count:][wanted]
        mean_m[wanted], spread[wanted] = state[rows, :3], covariance[rows, :3, :3]
    return mean_m, spread + _SHARPEST_M**2 * np.eye(3)
