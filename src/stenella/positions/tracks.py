"""Animals' tracks through their calls' positions.

Calls that are near each other share the set-up's errors, which therefore cancel between them. So calls are associated
and smoothed with their own covariance, and the shared part is added to the finished track.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from stenella import tracking
from stenella.positions.arrivals import take
from stenella.positions.multilateration import LEAST_WEIGHT, likeliest
from stenella.records import Positions, Tracks
from stenella.settings.tracing import Preset
from stenella.site.geometry import Site


class Motion(NamedTuple):
    """How a kind of animal swims and calls."""

    process_noise: float  # the variance that a level velocity gains in a second, in m²/s³
    speed_m_s: float  # the sigma of a new animal's velocity along each level axis
    memory_s: float  # a silent animal's weight falls by e in this time, and it is forgotten after about four

    @property
    def model(self) -> tracking.LinearModel:
        """Nearly constant velocity. Animals change depth more slowly than they travel."""
        noise, speed = self.process_noise * np.array([1, 1, 0.1]), self.speed_m_s * np.array([1, 1, 0.25])
        return tracking.constant_velocity(noise.tolist(), speed.tolist())


# Dolphins cruise at 1 to 4 m/s and change velocity by about 1 m/s in 10 s. Larger whales hold a course for longer, and
# baleen whales leave many minutes between bouts of calls.
MOTIONS: dict[Preset, Motion] = {
    "dolphin": Motion(0.1, 2.5, 100.0),
    "orca": Motion(0.04, 2.0, 200.0),
    "baleen": Motion(0.005, 1.5, 600.0),
    "blue": Motion(0.002, 1.5, 1200.0),
}
FEWEST_CALLS = 3
OUTLIER_CHI2 = 14.0  # 1 in 350, with three degrees of freedom
_BIRTH = 0.02  # a call starts a track unless it is likelier than this times the best fit after a silence of `memory_s`
_POD_M, _POD_S, _POD_BIRTH = 40.0, 15.0, 0.3  # and likelier still where other animals call this near, as in a pod
_BODY_M = 0.5  # an animal's own size, and the echoes that move a call by about as much
_UNSHARED = 0.003  # of the set-up's variance, which does not cancel between calls on the same hydrophones
_SURE_CALL_ODDS = 30.0  # for a track over its mirror, from each call that has no other solution
_FASTEST_M_S = 10.0
_SUCCESSORS = 300  # the later tracks that are tried as the same animal


def follow_calls(
    model: tracking.LinearModel,
    time_s: np.ndarray,
    value: np.ndarray,
    covariance: np.ndarray,
    *,
    birth: np.ndarray | float,
    memory_s: float,
    clutter: float = 0.0,
    handed_over: float = 0.99,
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


def follow_animals(positions: Positions, motion: Motion) -> tuple[Positions, np.ndarray]:
    """Return the solutions, weighed in the light of their tracks; and each one's track, or -1.

    Mirror solutions make mirror tracks. An animal's calls do not each give fresh evidence between them, so a solution
    takes its track's mean weight; but a track that also holds calls with one solution is the real one.
    """
    call, covariance = positions.call, 2 * scatter(positions) + _BODY_M**2 * np.eye(3)
    covariance[:, 2, 2] *= 3  # depths from echoes have heavy tails
    (transition,), (noise,) = motion.model.motion(np.array([motion.memory_s]))
    silence = (transition @ motion.model.unseen_covariance @ transition.T + noise)[:3, :3]
    scan_s = (np.bincount(call, positions.time_s) / np.bincount(call).clip(1))[call]
    points = np.c_[positions.position_m[:, :2] / _POD_M, scan_s / _POD_S]
    near = KDTree(points).query(points, 8, p=np.inf, distance_upper_bound=1)[1]
    alone, crowded = (
        np.linalg.det(2 * np.pi * (covariance + each)) ** -0.5 for each in (silence, _POD_M**2 * np.eye(3))
    )
    track = np.full(len(call), -1)
    for _ in range(2):  # the second pass has the process noise, and the pods, that the first one's tracks show
        others = (near < len(call)) & ((track.take(near, mode="clip") != track[:, None]) | (track[:, None] < 0))
        birth = _BIRTH * alone + _POD_BIRTH * crowded * (others.sum(1) >= 3)
        model = motion._replace(process_noise=_process_noise(positions, track, motion)).model
        track = follow_calls(model, scan_s, positions.position_m, covariance, birth=birth, memory_s=motion.memory_s)
    own = np.where(track >= 0, track, len(track) + np.arange(len(track)))
    support = 1 + _SURE_CALL_ODDS * np.bincount(own, positions.weight > 0.97)
    weight = (np.bincount(own, positions.weight) * support)[own] / np.bincount(own)[own]
    likely = weight >= LEAST_WEIGHT * np.bincount(call, weight)[call]
    call, weight = call[likely], weight[likely]
    return replace(take(positions, likely), weight=weight / np.bincount(call, weight)[call]), track[likely]


def interpolation_misses(
    time_s: np.ndarray, value: np.ndarray, track: np.ndarray, stride: int = 1
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return rows, their misses from the line between two others of their track, and the variance of those misses.

    The variance comes in two parts: for a unit variance of measurement, and for a unit process noise.
    """
    order = np.lexsort((time_s, track))
    before, row, after = order[: -2 * stride], order[stride:-stride], order[2 * stride :]
    before, row, after = np.stack([before, row, after])[:, (track[before] == track[after]) & (track[row] >= 0)]
    before_s, after_s = time_s[row] - time_s[before] + 1e-3, time_s[after] - time_s[row] + 1e-3
    share = before_s / (before_s + after_s)
    miss = value[row] - (1 - share) * value[before] - share * value[after]
    return row, miss, 1 + share**2 + (1 - share) ** 2, (before_s * after_s) ** 2 / (3 * (before_s + after_s))


def _process_noise(positions: Positions, track: np.ndarray, motion: Motion) -> float:
    """Return the process noise that these tracks show, within a factor of ten of the usual."""
    level_m, usual = positions.position_m @ [1, 1j, 0], motion.process_noise
    row, miss_m, per_scatter, per_noise = interpolation_misses(positions.time_s, level_m, track)
    scatter_m2 = per_scatter * np.trace(scatter(positions)[row, :2, :2], axis1=1, axis2=2) / 2
    telling = usual * per_noise > scatter_m2
    noise = (np.abs(miss_m) ** 2 - scatter_m2)[telling] / per_noise[telling]
    return float(np.clip(np.median(noise), usual / 10, usual * 10)) if len(noise) >= 20 else usual


def scatter(positions: Positions) -> np.ndarray:
    """Return the covariance of each position about its animal's track."""
    return positions.own_covariance + _UNSHARED * positions.covariance + 1e-4 * np.eye(3)


def originals(positions: Positions, track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each track the likelier one that it mirrors, or itself; and which of that one's mirrors it is, or 0.

    A mirror is made mostly of another track's calls, and is no second animal. The last entries are for track -1.
    """
    size = track.max(initial=-1) + 1
    original, mirror = np.append(np.arange(size), -1), np.zeros(size + 1, int)
    first = likeliest(positions)
    of_call = track[first][np.searchsorted(positions.call[first], positions.call)]
    rows = (track >= 0) & (of_call >= 0) & (track != of_call)
    pairs, shared = np.unique([of_call[rows], track[rows]], axis=1, return_counts=True)
    calls, mirrors = np.bincount(track[track >= 0]), np.zeros(size, int)
    for (likelier, other), count in zip(pairs.T, shared, strict=True):
        if 2 * count > calls[other] and not mirror[likelier] and not mirrors[other]:
            mirrors[likelier] += 1
            original[other], mirror[other] = likelier, mirrors[likelier]
    return original, mirror


def chi2(miss_m: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.sum(miss_m * np.linalg.solve(covariance, miss_m[..., None])[..., 0], axis=-1)


def smooth_tracks(site: Site, positions: Positions, track: np.ndarray, motion: Motion) -> Tracks:
    """Smooth each track by Rauch-Tung-Striebel, reweighted as for Student's t so that outliers do not bend it.

    The set-up's errors are the same for every call, and an echo's last for many, so smoothing narrows only half of the
    variance that is a call's own.
    """
    rows = np.lexsort((positions.time_s, track))
    rows = rows[track[rows] >= 0]
    points, track = take(positions, rows), track[rows]
    noise, scale = scatter(points), np.ones(len(rows))
    for _ in range(3):
        scaled = noise + (scale - 1)[:, None, None] * (noise + _BODY_M**2 * np.eye(3))
        state, covariance = tracking.smooth(motion.model, points.time_s, points.position_m, scaled, track)
        scale = np.maximum(chi2(points.position_m - state[:, :3], noise + _BODY_M**2 * np.eye(3)) / 3, 1)
    variance = np.diagonal(covariance[:, :3, :3] / 2 + points.covariance - points.own_covariance / 2, axis1=1, axis2=2)
    state[:, 2] = state[:, 2].clip(*site.z_range_m)
    weight = np.bincount(track, points.weight)[track] / np.bincount(track)[track]
    sigma_m, solution = np.sqrt(variance.clip(0)), np.ones(len(rows), int)
    return Tracks(track, points.call, points.time_s, state[:, :3], sigma_m, state[:, 3:], weight, solution)


def least_animals(tracks: Tracks) -> int:
    """Return the fewest animals that could have made the tracks, if each can swim from one's end to another's start.

    This is a minimum path cover, which is the number of tracks less a maximum matching of ends to starts.
    """
    points = take(tracks, tracks.solution == 1)
    points = take(points, np.lexsort((points.time_s, points.track)))
    first = np.flatnonzero(np.diff(points.track, prepend=-1))
    starts, ends = take(points, first), take(points, np.flatnonzero(np.diff(points.track, append=-1)))
    starts = take(starts, np.argsort(starts.time_s))
    later = np.searchsorted(starts.time_s, ends.time_s, "right")[:, None] + np.arange(min(_SUCCESSORS, len(first)))
    end, start = np.nonzero(later < len(first))[0], later[later < len(first)]
    apart_m = np.linalg.norm(starts.position_m[start] - ends.position_m[end], axis=1)
    apart_m -= 3 * np.linalg.norm(np.hypot(starts.sigma_m[start], ends.sigma_m[end]), axis=1)
    near = apart_m < _FASTEST_M_S * (starts.time_s[start] - ends.time_s[end])
    pairs = end[near].astype(np.int32), start[near].astype(np.int32)  # SciPy 1.13 matches only 32-bit indices
    links = csr_array((np.ones(near.sum(), bool), pairs), shape=(len(first), len(first)))
    return int(np.sum(maximum_bipartite_matching(links) < 0))
