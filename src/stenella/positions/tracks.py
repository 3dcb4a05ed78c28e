"""Animals' tracks through their calls' positions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stenella import tracking
from stenella.positions.placing import Places

FEWEST_CALLS = 3
# Velocity wanders by about 1 m/s in 10 s on the level and half that in depth; dolphins cruise at 1 to 4 m/s.
_SWIMMING = tracking.constant_velocity([0.1, 0.1, 0.03], [2.5, 2.5, 0.7])
_MEMORY_S = 30.0  # a silent animal's weight falls by e in this time, and is pruned after about two and a half minutes
_MINUTE_M = np.array([100.0, 100.0, 40.0])  # how far a minute's silence leaves an animal in doubt
_NEWCOMERS = 3e-3  # a call starts a track unless it is likelier than this times the best fit after such a silence
_SET_UP_SHARE = 0.2  # of the set-up's lasting error that changes from call to call, as the hydrophones in use do
_SURE_CALL_ODDS = 30.0  # for a track over its mirror, from each call that has no other solution


class Tracks(NamedTuple):
    """A row for each smoothed point."""

    track: np.ndarray
    call: np.ndarray
    time_s: np.ndarray
    place_m: np.ndarray
    sigma_m: np.ndarray
    velocity_m_s: np.ndarray
    weight: np.ndarray


def follow_calls(
    model: tracking.LinearModel,
    time_s: np.ndarray,
    call: np.ndarray,
    value: np.ndarray,
    covariance: np.ndarray,
    newcomers: np.ndarray | float,
    memory_s: float,
) -> np.ndarray:
    """Label measurements by animal with the GM-PHD, or with -1 where fewer than three calls belong together.

    Animals call when they please, so each call is a scan of its own in which all other animals go undetected. The
    probability of detection is therefore small, and it is time that wears a track's weight down.
    """
    _, first, scan = np.unique(call, return_index=True, return_inverse=True)
    by_time = np.argsort(time_s[first], kind="stable")
    scan_s, scan = time_s[first][by_time], np.argsort(by_time)[scan]
    order, detection = np.argsort(scan, kind="stable"), 1e-4
    label = np.empty(len(call), int)
    label[order] = tracking.track(
        model,
        scan_s,
        scan[order],
        value[order],
        covariance[order],
        detection=detection,
        survival=np.exp(-np.diff(scan_s, prepend=scan_s[:1]) / memory_s),
        clutter=0.0,
        birth=detection * np.broadcast_to(newcomers, call.shape)[order],
        reduction=tracking.Reduction(prune_below=5e-3, merge_within=2.0, most_components=200),
    ).label
    return np.where(np.bincount(label)[label] >= FEWEST_CALLS, label, -1)


def follow_animals(places: Places) -> tuple[Places, np.ndarray]:
    """Each solution's track, or -1, and its weight in the light of that track.

    Mirror solutions make mirror tracks. An animal's calls do not each give fresh evidence between them, so a solution
    takes its track's mean weight; but a track that also holds calls with one solution is the real one.
    """
    covariance = _changing_covariance(places)
    volume = np.sqrt(np.linalg.det(2 * np.pi * (covariance + np.diag(_MINUTE_M**2))))
    track = follow_calls(
        _SWIMMING, places.time_s, places.call, places.place_m, covariance, _NEWCOMERS / volume, _MEMORY_S
    )
    own = np.where(track >= 0, track, len(track) + np.arange(len(track)))
    support = 1 + _SURE_CALL_ODDS * np.bincount(own, places.weight > 0.97)
    weight = (np.bincount(own, places.weight) * support)[own] / np.bincount(own)[own]
    return replace(places, weight=weight / np.bincount(places.call, weight)[places.call]), track


def smooth_tracks(places: Places, track: np.ndarray, z_range_m: tuple[float, float]) -> Tracks:
    """Smoothing averages down the errors of timing. Those of the set-up are the same for every call, and stay."""
    order = np.lexsort((places.time_s, track))
    order = order[track[order] >= 0]
    points, track = places.where(order), track[order]
    changing = _changing_covariance(points)
    state, covariance = tracking.smooth(_SWIMMING, points.time_s, points.place_m, changing, track)
    variance = np.diagonal(covariance[:, :3, :3] + points.covariance - changing, axis1=1, axis2=2)
    state[:, 2] = state[:, 2].clip(*z_range_m)
    weight = np.bincount(track, points.weight)[track] / np.bincount(track)[track]
    return Tracks(track, points.call, points.time_s, state[:, :3], np.sqrt(variance.clip(0)), state[:, 3:], weight)


def _changing_covariance(places: Places) -> np.ndarray:
    share = places.fresh_share + _SET_UP_SHARE * (1 - places.fresh_share)
    return share[:, None, None] * places.covariance + 1e-6 * np.eye(3)
