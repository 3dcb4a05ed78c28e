"""Places, with their covariances and weights, from the times at which calls arrived."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from stenella.positions import search
from stenella.site.geometry import Site

MISFIT_BELOW = 1e-3  # the chance under which a call does not fit
_FINEST_S = 1e-7
_THINNEST_M = 0.01


@dataclass(frozen=True, slots=True)
class Arrivals:
    """When calls reached hydrophones: a row for each arrival, with each call's rows together and in order of call."""

    call_s: np.ndarray  # (call,) the time from which each call's arrivals count
    call: np.ndarray
    hydrophone: np.ndarray
    after_s: np.ndarray
    variance: np.ndarray  # of the timing alone, in s²
    island: np.ndarray  # arrivals that no chain of delays joins have different numbers, and count from different times

    @property
    def delay_counts(self) -> np.ndarray:
        """How many independent delays each call has."""
        islands = np.unique(self.call * (self.island.max(initial=0) + 1) + self.island, return_index=True)[1]
        return self.counts - np.bincount(self.call[islands], minlength=len(self.call_s))

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.call, minlength=len(self.call_s))

    @property
    def time_s(self) -> np.ndarray:
        return self.call_s[self.call] + self.after_s

    def mean(self, values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """Each call's mean of a value of its rows; NaN for a call with none."""
        weights = weights * np.ones(len(self.call))
        total, weight = (np.bincount(self.call, part, len(self.call_s)) for part in (values * weights, weights))
        return total / np.where(weight > 0, weight, np.nan)

    def sample(self, among: np.ndarray, most: int) -> "Arrivals":
        """Up to `most` of the marked calls, evenly spread."""
        calls = np.flatnonzero(among)
        return self.of_calls(calls[:: len(calls) // most + 1])[0]

    def where(self, keep: np.ndarray) -> "Arrivals":
        """The same calls with only these rows."""
        columns = self.call, self.hydrophone, self.after_s, self.variance, self.island
        return Arrivals(self.call_s, *(column[keep] for column in columns))

    def of_calls(self, calls: np.ndarray) -> tuple["Arrivals", np.ndarray]:
        """These calls, which may repeat, numbered afresh; and the row from which each of their arrivals came."""
        counts = self.counts
        call = np.repeat(np.arange(len(calls)), counts[calls])
        within = np.arange(len(call)) - (np.cumsum(counts[calls]) - counts[calls])[call]
        rows = (np.cumsum(counts) - counts)[calls][call] + within
        return replace(self.where(rows), call_s=self.call_s[calls], call=call), rows


class Solutions(NamedTuple):
    """Each call's separate peaks of probability, of shape (call, solution, ...), likeliest first and NaN if absent."""

    place_m: np.ndarray
    covariance: np.ndarray
    log_density: np.ndarray  # of the call's delays, in seconds, if one animal on this peak made them; −inf if absent
    chi2: np.ndarray
    range_m: np.ndarray  # from the middle of the hydrophones that heard it
    radius_m: np.ndarray  # of those hydrophones

    @property
    def least_chi2(self) -> np.ndarray:
        return np.fmin.reduce(self.chi2, axis=1)

    @property
    def total_log_density(self) -> np.ndarray:
        return np.logaddexp.reduce(self.log_density, axis=1)


class Fit(NamedTuple):
    """How well one place explains each set of arrivals."""

    place_m: np.ndarray  # (case, 3), the likeliest solution; NaN with fewer than three arrivals
    covariance: np.ndarray  # (case, 3, 3)
    chi2: np.ndarray  # with every declared error and the bounds on depth; about max(arrivals − 4, 0) when right
    log_density: np.ndarray  # of the arrivals − 1 delays, in seconds, if one animal anywhere made them


def solve(site: Site, arrivals: Arrivals, *, thorough: bool = True) -> Solutions:
    """Every place that explains each call, taking all of its arrivals as right.

    `thorough` adds a ring of starting points to the closed-form ones.
    """
    medium, hydrophone = site.medium, arrivals.hydrophone
    rows = np.empty((len(hydrophone), search.ARRIVAL_COLUMNS))
    rows[:, :3] = site.place_m(hydrophone, arrivals.time_s)
    rows[:, search.LEVEL] = medium.level(rows[:, 2])
    rows[:, search.ARRIVAL] = arrivals.after_s
    rows[:, search.VARIANCE] = arrivals.variance + (site.sigma_m[hydrophone] / medium.speed_m_s) ** 2 + _FINEST_S**2
    rows[:, search.RECORDER] = site.recorders[hydrophone]
    rows[:, search.CLOCK_VARIANCE] = site.clock_sigma_s[hydrophone] ** 2
    rows[:, search.ISLAND] = arrivals.island
    known = np.isfinite(rows).all(1)
    counts = np.bincount(arrivals.call[known], minlength=len(arrivals.call_s))
    low_m, high_m = site.z_range_m
    bounds = [min(low_m, high_m - _THINNEST_M), high_m, site.depth_scale_m]
    water = np.array([*medium.extent_m, *bounds, medium.speed_m_s, medium.relative_sigma**2])
    most = counts.max(initial=1)
    found = np.full((len(counts), search.MOST_SOLUTIONS, search.SOLUTION_COLUMNS), np.nan)
    scratch = np.empty((most, most)), np.empty((4, most)), np.zeros((13, 4))
    first = np.concatenate([[0], np.cumsum(counts)])
    search.search(rows[known], first, medium.slowness, water, thorough, *scratch, found)
    log_density = found[..., search.LOG_DENSITY]
    log_density[np.isnan(log_density)] = -np.inf
    found = found[np.arange(len(found))[:, None], np.argsort(-log_density, axis=1, kind="stable")]
    covariance = found[..., search.COVARIANCE : search.LOG_DENSITY].reshape(*found.shape[:2], 3, 3)
    return Solutions(found[..., :3], covariance, *np.moveaxis(found[..., search.LOG_DENSITY :], -1, 0))


def fit_arrivals(site: Site, arrival_s: ArrayLike, sigma_s: ArrayLike, time_s: ArrayLike = 0.0) -> Fit:
    """Test whether sets of arrivals, of shape (case, hydrophone) with NaN for unheard, each come from one place.

    Arrivals count from `time_s`, which matters only if hydrophones move. `sigma_s` is that of each arrival, and
    broadcasts: a delay's sigma is shared between its two arrivals.
    """
    arrival_s = np.atleast_2d(np.asarray(arrival_s, float))
    case, hydrophone = np.nonzero(np.isfinite(arrival_s))
    variance = np.broadcast_to(sigma_s, arrival_s.shape)[case, hydrophone] ** 2
    call_s = np.zeros(len(arrival_s)) + np.asarray(time_s, float)
    arrivals = Arrivals(call_s, case, hydrophone, arrival_s[case, hydrophone], variance, np.zeros_like(case))
    found = solve(site, arrivals, thorough=False)
    return Fit(found.place_m[:, 0], found.covariance[:, 0], found.least_chi2, found.total_log_density)


def chance(arrivals: Arrivals, found: Solutions) -> np.ndarray:
    """The probability of so great a misfit if each call's delays and the set-up are as good as declared.

    Three delays can always be met somewhere, but not always in the water, so they count as one degree of freedom.
    """
    return chdtrc(np.maximum(arrivals.delay_counts - 3, 1), found.least_chi2.clip(0))


def departures_s(site: Site, arrivals: Arrivals, place_m: np.ndarray) -> np.ndarray:
    """For each arrival, when the sound left `place_m` (call, 3), counted like `after_s`."""
    hydrophone_m = site.place_m(arrivals.hydrophone, arrivals.time_s)
    return arrivals.after_s - site.medium.travel_s(place_m[arrivals.call], hydrophone_m)
