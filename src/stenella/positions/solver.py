"""Multilateration: positions, with their covariances and weights, from the times at which calls arrived."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from stenella.positions import search
from stenella.positions.arrivals import Arrivals
from stenella.site.geometry import Site

MISFIT_P_VALUE = 1e-3
_FINEST_S = 1e-7
_THINNEST_M = 0.01
_WORST_CLOCK_S = 1.0  # a greater sigma changes no position, and would cost digits


class SetUpErrors(NamedTuple):
    """The errors that the set-up adds to arrivals. Row i has Σₐ slope[i, a] θ[term[i, a]], and an independent one."""

    variance: np.ndarray  # (row,) of the independent error
    term: np.ndarray  # (row, term)
    slope: np.ndarray  # (row, term)
    covariance: np.ndarray  # of θ
    linearized: bool = False  # whether terms 1 and 2 are the hydrophone's x and y, as seen from a first position

    @classmethod
    def declared(cls, site: Site, arrivals: Arrivals) -> "SetUpErrors":
        """The errors that the site's own sigmas imply. θ is the relative slowness, then each recorder's clock."""
        hydrophone = arrivals.hydrophone
        index, slope = np.zeros((len(hydrophone), 2), np.int64), np.empty((len(hydrophone), 2))
        index[:, 1] = 1 + site.recorders[hydrophone]
        slope[:, 0] = site.medium.relative_sigma * arrivals.after_s
        slope[:, 1] = np.minimum(site.clock_sigma_s, _WORST_CLOCK_S)[hydrophone] * site.recorders.any()
        return cls((site.sigma_m[hydrophone] / site.medium.speed_m_s) ** 2, index, slope, np.eye(len(site) + 1))

    def of_rows(self, rows: np.ndarray) -> "SetUpErrors":
        return self._replace(variance=self.variance[rows], term=self.term[rows], slope=self.slope[rows])


class Solutions(NamedTuple):
    """Each call's separate peaks of probability, of shape (call, solution, ...), likeliest first and NaN if absent."""

    position_m: np.ndarray
    covariance: np.ndarray
    log_density: np.ndarray  # of the call's TDOAs, in seconds, if one animal on this peak made them; −inf if absent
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
    """How well one position explains each set of arrivals."""

    position_m: np.ndarray  # (case, 3), the likeliest solution; NaN with fewer than three arrivals
    covariance: np.ndarray  # (case, 3, 3)
    chi2: np.ndarray  # with every declared error and the bounds on depth; about max(arrivals − 4, 0) when right
    log_density: np.ndarray  # of the arrivals − 1 TDOAs, in seconds, if one animal anywhere made them


def solve(site: Site, arrivals: Arrivals, errors: SetUpErrors | None = None, *, thorough: bool = True) -> Solutions:
    """Find every position that explains each call, taking none of its arrivals for an outlier.

    The set-up's `errors` are by default those declared. `thorough` adds a ring of starting points to the closed-form
    ones.
    """
    medium, errors = site.medium, errors or SetUpErrors.declared(site, arrivals)
    rows = np.zeros((len(arrivals.call), search.ECHO_WEIGHT + 1))
    rows[:, :3] = site.position_m(arrivals.hydrophone, arrivals.time_s)
    rows[:, search.LEVEL] = medium.level(rows[:, 2])
    rows[:, search.ARRIVAL] = arrivals.after_s
    rows[:, search.VARIANCE] = arrivals.variance + errors.variance + _FINEST_S**2
    rows[:, search.COMPONENT] = arrivals.component
    if errors.linearized:
        rows[:, search.EAST : search.ECHO_Z] = errors.slope[:, 1:3]
    if arrivals.echo_m is not None:
        rows[:, search.ECHO_Z :] = np.nan_to_num(arrivals.echo_m[arrivals.call] ** [1, -2])
    known = np.asarray(np.isfinite(rows).all(1))
    counts = np.bincount(arrivals.call[known], minlength=len(arrivals.call_s))
    low_m, high_m = site.z_range_m
    water = np.array([*medium.extent_m, min(low_m, high_m - _THINNEST_M), high_m, site.depth_scale_m, medium.speed_m_s])
    most = counts.max(initial=1)
    found = np.full((len(counts), search.MOST_SOLUTIONS, search.SOLUTION_COLUMNS), np.nan)
    scratch = np.empty((most, most)), np.empty((4, most)), np.zeros((13, 4))
    first = np.concatenate([[0], np.cumsum(counts)])
    search.search((rows[known], first, medium.slowness, water), errors.of_rows(known)[1:4], scratch, thorough, found)
    log_density = found[..., search.LOG_DENSITY]
    log_density[np.isnan(log_density)] = -np.inf
    # Of a call's solutions, a far one is less likely still to have been loud enough. Their total stays as it was.
    heard = log_density - 1.5 * np.nan_to_num(
        np.log1p((found[..., search.RANGE] / found[..., search.RADIUS] / 1.5) ** 2)
    )
    before, after = (np.nan_to_num(np.logaddexp.reduce(each, 1), neginf=0) for each in (log_density, heard))
    log_density[:] = heard + (before - after)[:, None]
    found = found[np.arange(len(found))[:, None], np.argsort(-log_density, axis=1, kind="stable")]
    covariance = found[..., search.COVARIANCE : search.LOG_DENSITY].reshape(*found.shape[:2], 3, 3)
    return Solutions(found[..., :3], covariance, *np.moveaxis(found[..., search.LOG_DENSITY :], -1, 0))


def fit_arrivals(site: Site, arrival_s: ArrayLike, sigma_s: ArrayLike, time_s: ArrayLike = 0.0) -> Fit:
    """Test whether sets of arrivals, of shape (case, hydrophone) with NaN for unheard, each come from one position.

    Arrivals count from `time_s`, which matters only if hydrophones move. `sigma_s` is that of each arrival, and
    broadcasts: a delay's sigma is shared between its two arrivals.
    """
    arrival_s = np.atleast_2d(np.asarray(arrival_s, float))
    case, hydrophone = np.nonzero(np.isfinite(arrival_s))
    variance = np.broadcast_to(sigma_s, arrival_s.shape)[case, hydrophone] ** 2
    call_s = np.zeros(len(arrival_s)) + np.asarray(time_s, float)
    arrivals = Arrivals(call_s, case, hydrophone, arrival_s[case, hydrophone], variance, np.zeros_like(case))
    found = solve(site, arrivals, thorough=False)
    return Fit(found.position_m[:, 0], found.covariance[:, 0], found.least_chi2, found.total_log_density)


def p_value(arrivals: Arrivals, found: Solutions) -> np.ndarray:
    """Return the probability of so great a misfit if each call's timing and the set-up are as good as stated.

    Three TDOAs can always be met somewhere, but not always in the water, so they count as one degree of freedom.
    """
    return chdtrc(np.maximum(arrivals.tdoa_counts - 3, 1), found.least_chi2.clip(0))


def travel(
    site: Site, arrivals: Arrivals, source_m: np.ndarray, shift_m: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return each arrival's travel time from `source_m` (call, 3), and its gradient by the source's position.

    `shift_m` moves each arrival's hydrophone. The gradient is that of a straight ray.
    """
    hydrophone_m = site.position_m(arrivals.hydrophone, arrivals.time_s) + shift_m
    path_m = source_m[arrivals.call] - hydrophone_m
    travel_s = site.medium.travel_s(source_m[arrivals.call], hydrophone_m)
    return travel_s, path_m * (travel_s / (np.einsum("ri,ri->r", path_m, path_m) + 1e-12))[:, None]
