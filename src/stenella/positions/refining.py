"""A second look at each call, knowing where its track expects it.

Four hydrophones leave no delay to spare, so an echo on one of them cannot be seen in a call by itself, and a poorly
timed arrival leaves the depth, and with it x and y, loose. The calls before and after supply what is missing. The
result mixes every account by its probability: the track's animal or a neighbour, with all arrivals right or one wrong.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stenella.positions.placing import Places, lasting_variance
from stenella.positions.smoothing import Expected
from stenella.positions.solver import Arrivals, departures_s
from stenella.site.geometry import Site

_NEIGHBOURS, _NEIGHBOUR_M = 0.03, np.array([20.0, 20.0, 10.0])  # the share of a track's calls by others, and how near
_ECHOES, _ECHO_S = 0.03, 0.012  # the share of arrivals that are wrong, and by how much
_WORST_SET_UP_M = 0.75  # beyond this the set-up's errors, which all of a track's calls share, outweigh any gain
_FITS_CHI2 = 6.0  # for each delay
_MOST_CELLS = 1_000_000


class Sharpened(NamedTuple):
    """A row for each call."""

    place_m: np.ndarray
    covariance: np.ndarray
    log_density: np.ndarray  # of its delays, if it came from that track; −inf where the place is not to be used


def refine(site: Site, arrivals: Arrivals, places: Places, expected: Expected) -> Places:
    """The places, with those that a track expects made better by it."""
    own = arrivals.of_calls(places.call[expected.row])[0]
    better = sharpen(site, replace(own, variance=expected.timing * own.variance), expected.place_m, expected.covariance)
    place_m, covariance, fits = places.place_m.copy(), places.covariance.copy(), np.isfinite(better.log_density)
    place_m[expected.row[fits]], covariance[expected.row[fits]] = better.place_m[fits], better.covariance[fits]
    return replace(places, place_m=place_m, covariance=covariance)


def sharpen(site: Site, arrivals: Arrivals, expected_m: np.ndarray, expected: np.ndarray) -> Sharpened:
    """Combine each call's arrivals with the place and covariance that a track expects, in a linear model about it."""
    set_up, counts = lasting_variance(site, arrivals), arrivals.counts
    usable = arrivals.mean(set_up) < (_WORST_SET_UP_M / site.medium.speed_m_s) ** 2
    usable &= arrivals.delay_counts == counts - 1
    miss_s, *moved_s = (departures_s(site, arrivals, expected_m + step_m) for step_m in 0.01 * np.eye(4, 3, -1))
    slope = (miss_s - np.array(moved_s)).T / 0.01
    range_m = (arrivals.after_s - miss_s) * site.medium.speed_m_s
    miss_s -= arrivals.mean(miss_s)[arrivals.call]
    place_m, covariance, log_density = expected_m.copy(), expected.copy(), np.full(len(counts), -np.inf)
    for count in np.unique(counts[usable]):
        alike = np.flatnonzero(usable & (counts == count))
        for calls in np.array_split(alike, len(alike) * count**2 // _MOST_CELLS + 1):
            rows = (np.cumsum(counts) - counts)[calls, None] + np.arange(count)
            shift_m, spread, merit = _mix(
                miss_s[rows], slope[rows], arrivals.variance[rows] + set_up[rows], expected[calls]
            )
            spread += _lasting_covariance(slope[rows], set_up[rows])
            bent_m = np.sum(shift_m**2, 1) / (2 * range_m[rows].min(1).clip(1e-3))  # what the linear model leaves out
            log_density[calls] = np.where(bent_m**2 < (spread[:, 0, 0] + spread[:, 1, 1]) / 4, merit, -np.inf)
            place_m[calls], covariance[calls] = expected_m[calls] + shift_m, spread
    place_m[:, 2] = place_m[:, 2].clip(*site.z_range_m)
    return Sharpened(place_m, covariance, log_density)


def _precision(slope: np.ndarray, variance: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrivals' inverse covariance and its log determinant when the call's moment is unknown, and the gain."""
    covariance = slope @ prior @ slope.swapaxes(1, 2) + (variance[..., None] + 1e-14) * np.eye(slope.shape[1])
    precision = np.linalg.inv(covariance)
    sums = precision.sum(2)
    total = sums.sum(1)
    precision -= sums[:, :, None] * sums[:, None, :] / total[:, None, None]
    return precision, np.linalg.slogdet(covariance)[1] + np.log(np.abs(total)), prior @ slope.swapaxes(1, 2) @ precision


def _mix(
    miss_s: np.ndarray, slope: np.ndarray, variance: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean shift from the expected place and its covariance, over all accounts; and their log density."""
    merits, shifts_m, spreads, chi2s = [], [], [], []
    for prior, odds in ((expected, 1.0), (expected + np.diag(_NEIGHBOUR_M**2), _NEIGHBOURS)):
        precision, log_determinant, gain = _precision(slope, variance, prior)
        pull = np.einsum("cij,cj->ci", precision, miss_s)
        # One more account for each arrival, in which it is wrong: a change of rank one.
        freed = np.pad(1 / (np.diagonal(precision, axis1=1, axis2=2) + _ECHO_S**-2), ((0, 0), (1, 0)))
        levers, pulls = np.pad(gain.swapaxes(1, 2), ((0, 0), (1, 0), (0, 0))), np.pad(pull, ((0, 0), (1, 0)))
        chi2 = np.sum(pull * miss_s, 1)[:, None] - pulls**2 * freed
        penalty = np.pad(np.log(_ECHOES * np.sqrt(np.abs(freed[:, 1:])) / _ECHO_S), ((0, 0), (1, 0)))
        merits.append(np.log(odds) + penalty - (chi2 + log_determinant[:, None]) / 2)
        shifts_m.append(np.einsum("cij,cj->ci", gain, miss_s)[:, None] - levers * (pulls * freed)[..., None])
        spreads.append(
            (prior - gain @ slope @ prior)[:, None] + levers[..., None] * (levers * freed[..., None])[..., None, :]
        )
        chi2s.append(chi2)
    merit, shift_m, spread, chi2 = (np.concatenate(part, 1) for part in (merits, shifts_m, spreads, chi2s))
    total, delays = np.logaddexp.reduce(merit, axis=1), miss_s.shape[1] - 1
    weight = np.exp(merit - total[:, None])
    mean_m = np.einsum("ch,chi->ci", weight, shift_m)
    apart_m = shift_m - mean_m[:, None]
    covariance = np.einsum("ch,chij->cij", weight, spread + apart_m[..., None] * apart_m[..., None, :])
    fits = (np.linalg.eigvalsh(np.nan_to_num(covariance))[:, 0] > 0) & (np.sum(weight * chi2, 1) < _FITS_CHI2 * delays)
    return mean_m, covariance, np.where(fits, total - delays / 2 * np.log(2 * np.pi), -np.inf)


def _lasting_covariance(slope: np.ndarray, set_up: np.ndarray) -> np.ndarray:
    """What the set-up's errors do to the whole track, which no number of calls averages down."""
    gain = _precision(slope, set_up + 1e-10, np.diag((3 * _NEIGHBOUR_M) ** 2))[2]
    return gain * set_up[:, None, :] @ gain.swapaxes(1, 2)
