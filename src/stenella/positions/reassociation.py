"""Finds the track of a call that an echo has put in the wrong place, or in none."""

import numpy as np

from stenella.positions.placing import Places
from stenella.positions.refining import sharpen
from stenella.positions.smoothing import Tracks
from stenella.positions.solver import Arrivals, departures_s
from stenella.positions.tracks import AGILITY
from stenella.site.geometry import Site

_WITHIN_S = 10.0  # of a point of the track
_VAGUEST_M = 8.0  # a track's sigma in depth
_ROUGH_FIT_S = 0.03
_LOG_ODDS = 5.0  # over delays that could be anything


def adopt(site: Site, arrivals: Arrivals, tracks: Tracks, orphan: np.ndarray) -> tuple[Places, np.ndarray]:
    """Places for those of the marked calls that some track explains, with one wrong arrival at most; and the tracks."""
    calls = np.flatnonzero(orphan & (arrivals.delay_counts >= 2))
    points = np.flatnonzero((tracks.weight > 0.5) & (tracks.sigma_m[:, 2] < _VAGUEST_M))
    points = points[np.argsort(tracks.time_s[points])]
    first, stop = np.searchsorted(tracks.time_s[points], arrivals.call_s[calls] + np.array([[-_WITHIN_S], [_WITHIN_S]]))
    call = np.repeat(calls, stop - first)
    point = points[np.arange(len(call)) + np.repeat(stop - np.cumsum(stop - first), stop - first)]
    order = np.lexsort((np.abs(tracks.time_s[point] - arrivals.call_s[call]), tracks.track[point], call))
    nearest = order[(np.diff(call[order], prepend=-1) != 0) | (np.diff(tracks.track[point][order], prepend=-1) != 0)]
    call, point = call[nearest], point[nearest]

    pairs = arrivals.of_calls(call)[0]
    departure_s = departures_s(site, pairs, tracks.place_m[point])
    left_s = pairs.mean(departure_s)
    spread_s = pairs.mean(np.abs(departure_s - left_s[pairs.call]))
    near = np.flatnonzero(spread_s < _ROUGH_FIT_S)
    call, point, pairs, left_s = call[near], point[near], pairs.of_calls(near)[0], (pairs.call_s + left_s)[near]
    elapsed_s = (left_s - tracks.time_s[point])[:, None]
    variance = tracks.sigma_m[point] ** 2 + np.array(AGILITY) * elapsed_s**2 * (2 + np.abs(elapsed_s) / 3)
    found = sharpen(
        site, pairs, tracks.place_m[point] + elapsed_s * tracks.velocity_m_s[point], variance[..., None] * np.eye(3)
    )

    travel_s = pairs.after_s - departures_s(site, pairs, found.place_m)
    by_chance = -pairs.delay_counts * np.log(2 * pairs.mean(travel_s).clip(1e-3))
    order = np.lexsort((-found.log_density, call))
    best = order[(np.diff(call[order], prepend=-1) != 0) & (found.log_density > by_chance + _LOG_ODDS)[order]]
    ones = np.ones(len(best))
    return Places(call[best], left_s[best], found.place_m[best], found.covariance[best], ones, ones), tracks.track[
        point[best]
    ]
