"""Animals' tracks through their calls' positions."""

from dataclasses import replace

import numpy as np

from stenella import tracking
from stenella.positions.placing import LEAST_WEIGHT, Places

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
        handed_over=handed_over,
        reduction=tracking.Reduction(prune_below=0.02, merge_within=2.0, most_components=200),
    )
    label = np.empty(len(order), int)
    label[order] = found.label
    return np.where(np.bincount(label)[label] >= FEWEST_CALLS, label, -1)


def follow_animals(places: Places) -> tuple[Places, np.ndarray]:
    """The solutions, weighed in the light of their tracks; and each one's track, or -1.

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
    likely = weight >= LEAST_WEIGHT * np.bincount(places.call, weight)[places.call]
    places, weight = places.where(likely), weight[likely]
    return replace(places, weight=weight / np.bincount(places.call, weight)[places.call]), track[likely]


def originals(places: Places, track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each track: the likelier one that it mirrors, or itself; and which of that one's mirrors it is, or 0.

    A mirror is made mostly of another track's calls, and is no second animal. The last entries are for track -1.
    """
    size = track.max(initial=-1) + 1
    original, mirror = np.append(np.arange(size), -1), np.zeros(size + 1, int)
    first = places.likeliest()
    of_call = track[first][np.searchsorted(places.call[first], places.call)]
    rows = (track >= 0) & (of_call >= 0) & (track != of_call)
    pairs, shared = np.unique([of_call[rows], track[rows]], axis=1, return_counts=True)
    calls, mirrors = np.bincount(track[track >= 0]), np.zeros(size, int)
    for (likelier, other), count in zip(pairs.T, shared, strict=True):
        if 2 * count > calls[other] and not mirror[likelier] and not mirrors[other]:
            mirrors[likelier] += 1
            original[other], mirror[other] = likelier, mirrors[likelier]
    return original, mirror


def changing_covariance(places: Places) -> np.ndarray:
    share = places.fresh_share + _SET_UP_SHARE * (1 - places.fresh_share)
    return share[:, None, None] * places.covariance + 1e-4 * np.eye(3)
