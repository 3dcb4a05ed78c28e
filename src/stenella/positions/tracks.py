"""Animals' tracks through their calls' positions."""

from dataclasses import replace

import numpy as np

from stenella import tracking
from stenella.positions.placing import Places

FEWEST_CALLS = 3
# Velocity wanders by about 1 m/s in 10 s on the level and half that in depth; dolphins cruise at 1 to 4 m/s.
AGILITY = (0.1, 0.1, 0.03)
_SWIMMING = tracking.constant_velocity(AGILITY, [2.5, 2.5, 0.7])
_MEMORY_S = 30.0  # a silent animal's weight falls by e in this time, and is pruned after about two and a half minutes
_MINUTE_M = np.array([100.0, 100.0, 40.0])  # how far a minute's silence leaves an animal in doubt
_NEWCOMERS = 3e-3  # a call starts a track unless it is likelier than this times the best fit after such a silence
_TAILS, _ECHO_M = 2.0, 3.0  # a call that an echo has moved should still join its track
_SET_UP_SHARE = 0.2  # of the set-up's lasting error that changes from call to call, as the hydrophones in use do
_SURE_CALL_ODDS = 30.0  # for a track over its mirror, from each call that has no other solution


def follow_calls(
    model: tracking.LinearModel,
    time_s: np.ndarray,
    value: np.ndarray,
    covariance: np.ndarray,
    *,
    birth: np.ndarray | float,
    clutter: float,
    memory_s: float,
    handed_over: float,
) -> np.ndarray:
    """Label measurements by animal with the GM-PHD, or with -1 where fewer than three calls belong together.

    Animals call when they please, so each call is a scan of its own in which all other animals go undetected. The
    probability of detection is therefore small, and it is time that wears a track's weight down.
    """
    order, detection = np.argsort(time_s, kind="stable"), 1e-4
    scan_s, scan = np.unique(time_s[order], return_inverse=True)
    found = tracking.track(
        model,
        scan_s,
        scan,
        value[order],
        covariance[order],
        detection=detection,
        survival=np.exp(-np.diff(scan_s, prepend=scan_s[:1]) / memory_s),
        clutter=detection * clutter,
        birth=detection * np.broadcast_to(birth, order.shape)[order],
        **({"handed_over": handed_over} if "handed_over" in tracking.track.__code__.co_varnames else {}),
        reduction=tracking.Reduction(prune_below=0.02, merge_within=2.0, most_components=200),
    )
    label = np.empty(len(order), int)
    label[order] = found.label
    return np.where(np.bincount(label)[label] >= FEWEST_CALLS, label, -1)


def follow_animals(places: Places) -> tuple[Places, np.ndarray]:
    """Each solution's track, or -1, and its weight in the light of that track.

    Mirror solutions make mirror tracks. An animal's calls do not each give fresh evidence between them, so a solution
    takes its track's mean weight; but a track that also holds calls with one solution is the real one.
    """
    covariance = _TAILS * changing_covariance(places) + _ECHO_M**2 * np.eye(3)
    volume = np.sqrt(np.linalg.det(2 * np.pi * (covariance + np.diag(_MINUTE_M**2))))
    scan_s = (np.bincount(places.call, places.time_s) / np.bincount(places.call).clip(1))[places.call]
    birth = _NEWCOMERS / volume
    track = follow_calls(
        _SWIMMING, scan_s, places.place_m, covariance, birth=birth, clutter=0, memory_s=_MEMORY_S, handed_over=0.9
    )
    own = np.where(track >= 0, track, len(track) + np.arange(len(track)))
    support = 1 + _SURE_CALL_ODDS * np.bincount(own, places.weight > 0.97)
    weight = (np.bincount(own, places.weight) * support)[own] / np.bincount(own)[own]
    return replace(places, weight=weight / np.bincount(places.call, weight)[places.call]), track


def changing_covariance(places: Places) -> np.ndarray:
    share = places.fresh_share + _SET_UP_SHARE * (1 - places.fresh_share)
    return share[:, None, None] * places.covariance + 1e-4 * np.eye(3)
