"""Smooths animals' tracks, and says where each track alone would have put each of its calls."""

from typing import NamedTuple

import numpy as np

from stenella import tracking
from stenella.positions.placing import Places
from stenella.positions.tracks import AGILITY, changing_covariance
from stenella.site.geometry import Site

# Each track's agility is one of these times the usual, with these prior log odds.
_AGILITIES, _LOG_ODDS = np.array([0.003, 0.03, 0.3, 3.0, 30.0]), np.array([-3.0, -1.5, 0.0, -1.0, -2.0])
_MODEL = tracking.constant_velocity(AGILITY, [20.0] * 3)  # a vague first speed, since it is scaled with the agility
_STRAY_CHI2 = 9.0
_FEWEST_TO_JUDGE, _LEAST_TIMING = 30, 0.2
# Neighbouring calls share their echoes. So they predict each other with more variance than if they were independent,
# and a track does not show all of theirs. Both factors were set on simulated pods.
_SHARED, _UNSEEN = 3.0, 1.2
_OPEN_DEPTH = 0.3  # a depth whose sigma is over this share of the prior's comes mostly from the prior
_SAME_PRIOR = 10.0  # so many such depths count as one


class Tracks(NamedTuple):
    """A row for each smoothed point."""

    track: np.ndarray
    call: np.ndarray
    time_s: np.ndarray
    place_m: np.ndarray
    sigma_m: np.ndarray
    velocity_m_s: np.ndarray
    weight: np.ndarray


class Expected(NamedTuple):
    """Where the other calls of its track put each of these rows of the places."""

    row: np.ndarray
    place_m: np.ndarray
    covariance: np.ndarray
    timing: float  # the share of the declared variance of timing that the tracks bear out


class _Smoothed(NamedTuple):
    state: np.ndarray
    covariance: np.ndarray  # of the place
    miss_m: np.ndarray  # each call's place minus where the others put it
    others: np.ndarray  # the covariance of where they put it


def smooth_tracks(site: Site, places: Places, track: np.ndarray) -> tuple[Tracks, Expected]:
    """Smoothing averages down the errors of timing. Those of the set-up are the same for every call, and stay.

    A call far from where the others put it is trusted less in that direction. Each track gets the agility under
    which its calls best predict one another.
    """
    rows = np.lexsort((places.time_s, track))
    rows = rows[track[rows] >= 0]
    points, track = places.where(rows), track[rows]
    changing = changing_covariance(points)
    open_m2 = (_OPEN_DEPTH * np.ptp(site.depth_quantiles_m(np.array([0.16, 0.84]))) / 2) ** 2 + 1e-3
    with_depth, depth_m2 = changing[:, :, 2], changing[:, 2, 2]
    declared = changing + _outer(with_depth) * (_SAME_PRIOR * (depth_m2 > open_m2) / depth_m2)[:, None, None]

    trusted, agility = declared + np.eye(3), np.ones(len(rows))
    for _ in range(2):
        trusted = _distrusting(declared, _smooth(points, track, trusted, agility))
    merits = [
        np.bincount(track, _merit(declared, _smooth(points, track, trusted, one * agility))) for one in _AGILITIES
    ]
    agility = _AGILITIES[np.argmax(np.array(merits) + _LOG_ODDS[:, None], axis=0)][track]
    trusted = _distrusting(declared, _smooth(points, track, trusted, agility))
    state, covariance, miss_m, others = _smooth(points, track, trusted, agility)

    told = others[:, 2, 2] < max(open_m2, 1.0)
    timed = told & (points.fresh_share > 0.5)
    timing = _borne_out(miss_m[timed, :2], (declared + others)[timed, :2, :2])

    variance = np.diagonal(timing * covariance + points.covariance - changing, axis1=1, axis2=2)
    state[:, 2] = state[:, 2].clip(*site.z_range_m)
    weight = np.bincount(track, points.weight)[track] / np.bincount(track)[track]
    tracks = Tracks(track, points.call, points.time_s, state[:, :3], np.sqrt(variance.clip(0)), state[:, 3:], weight)
    return tracks, Expected(rows[told], (points.place_m - miss_m)[told], _SHARED * timing * others[told], timing)


def _smooth(points: Places, track: np.ndarray, noise: np.ndarray, agility: np.ndarray) -> _Smoothed:
    """A more agile animal is the same as more precise calls. Taking a call back out of the result leaves the others."""
    scale = agility[:, None, None]
    state, covariance = tracking.smooth(_MODEL, points.time_s, points.place_m, noise / scale, track)
    covariance = covariance[:, :3, :3] * scale
    gain = noise @ np.linalg.inv(noise - covariance + 1e-13 * np.eye(3))
    others = gain @ covariance
    others = (others + others.swapaxes(1, 2)) / 2
    return _Smoothed(state, covariance, np.einsum("pij,pj->pi", gain, points.place_m - state[:, :3]), others)


def _borne_out(miss_m: np.ndarray, covariance: np.ndarray) -> float:
    """How far variances can shrink while nine calls in ten still lie as near to their tracks as they should.

    A delay's sigma has to allow for echoes that mostly are not there, and tracks show how often they were.
    """
    if len(miss_m) < _FEWEST_TO_JUDGE:
        return 1.0
    chi2 = np.sum(miss_m * np.linalg.solve(covariance, miss_m[..., None])[..., 0], axis=1)
    share = np.quantile(chi2, 0.9) / (-2 * np.log(0.1))
    return float(np.clip(_UNSEEN * share, _LEAST_TIMING, 1))


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None, :]


def _chi2(declared: np.ndarray, smoothed: _Smoothed) -> np.ndarray:
    scaled = np.linalg.solve(declared + smoothed.others, smoothed.miss_m[..., None])[..., 0]
    return np.abs(np.sum(smoothed.miss_m * scaled, axis=1))


def _distrusting(declared: np.ndarray, smoothed: _Smoothed) -> np.ndarray:
    doubt = (_chi2(declared, smoothed) / _STRAY_CHI2 - 1).clip(0, 10)[:, None, None]
    return declared + doubt * (
        _outer(smoothed.miss_m) + 0.02 * np.sum(smoothed.miss_m**2, 1)[:, None, None] * np.eye(3)
    )


def _merit(declared: np.ndarray, smoothed: _Smoothed) -> np.ndarray:
    """The log density of each call given the others, under Student's t with 4 degrees of freedom."""
    return -0.5 * np.linalg.slogdet(declared + smoothed.others)[1] - 3.5 * np.log1p(_chi2(declared, smoothed) / 4)
