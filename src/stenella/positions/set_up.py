"""The unknowns that all calls share, and their priors: hydrophones' positions, the sound speed and the clocks.

Each unknown is a departure from what was declared. A clock's error is linear between knots, and its prior is that of
a crystal: an offset, a drift and a random walk of the drift, with a free step wherever samples were dropped. Every
declared value also has a second, much wider prior, which stands for a fault. The mixture of the two has the heavy
tails that let one dragged mooring be found and not averaged in.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from stenella.positions.arrivals import Arrivals
from stenella.site.geometry import SEARCHABLE_CLOCK_S, Clock, Route, Site

# The first unknowns. The relative error of slowness, the animals' mean position and the pinger's error are followed
# by each hydrophone's error in x, y and z, and then by the clocks' knots.
SLOWNESS, ANIMALS, PINGER, HYDROPHONES = 0, 1, 4, 7

_DRIFT_SIGMA = 30e-6  # recorders' crystals are sold as good to 20 to 50 ppm
_WANDER = 1e-6**2 / 86_400  # the variance that a drift gains in a second: 1 ppm in a day, as temperature changes
_KNOT_SPACING_S, _MOST_KNOTS = 600.0, 1500  # the latter on all clocks, since the normal equations are dense
_STEP_SIGMA_S = 60.0
_DRAGGED = np.array([0.1, 0.1, 0.02])  # the sigmas of a fault in a position, over the distance between neighbours
_WRONG_SPEED, _WRONG_CLOCK_S, _WRONG_DRIFT = 0.03, 10.0, 100e-6  # the sigmas of the other faults


class FaultPrior(NamedTuple):
    """Variance that a fault adds to some terms of the prior."""

    kind: Literal["position", "positions", "speed", "offset", "drift"]
    hydrophones: tuple[int, ...]
    terms: np.ndarray
    variance: np.ndarray


class SetUpModel:
    """The prior makes `to_terms @ unknowns` independent and Gaussian, with zero mean and `variance`.

    `clock_of` numbers each hydrophone's clock. Each of `steps` is a clock and the two times between which it jumps.
    """

    def __init__(
        self, site: Site, arrivals: Arrivals, clock_of: np.ndarray, steps: tuple[tuple[int, float, float], ...] = ()
    ) -> None:
        self.site, self.clock_of, self.steps = site, clock_of, tuple(sorted(steps))
        layout_m = site.layout_m(np.median(arrivals.call_s) if len(arrivals.call) else 0.0)
        apart_m = np.linalg.norm(layout_m[:, None] - layout_m, axis=-1)
        self.centre_m = np.r_[layout_m[:, :2].mean(0), site.z_range_m[1] - site.depth_quantiles_m(np.array(0.5))]
        self.radius_m = max(apart_m.max() / 2, 0.01)
        self.crossing_s = 2 * self.radius_m / site.medium.speed_m_s
        # The prior on a call's position is far wider than the animals' spread, so that it cannot bend the array.
        self.spread_m = np.array([*[4 * self.radius_m] * 2, max(np.ptp(site.z_range_m), 0.01)])

        sigma_s = np.zeros(clock_of.max() + 1)
        sigma_s[clock_of] = site.clock_sigma_s * site.recorders.any()
        heard = np.bincount(clock_of[arrivals.hydrophone], minlength=len(sigma_s))
        self.master = int(np.lexsort((sigma_s, heard < 0.1 * np.median(heard)))[0])
        sigma_s[self.master] *= sigma_s[self.master] < SEARCHABLE_CLOCK_S  # its time is true time
        self.free = sigma_s >= SEARCHABLE_CLOCK_S
        self.knots_s, self.spacing_s = self._knots(arrivals)
        self.first_knot = HYDROPHONES + 3 * len(site) + np.cumsum([0, *map(len, self.knots_s)])

        # A moving hydrophone's error changes from call to call, so it is no unknown here.
        column_m = np.array([np.inf, np.inf, (site.water_depth_m or np.inf) / np.sqrt(12)])  # it is also in the water
        sigma_m = np.minimum(site.sigma_m[:, None] * (not site.moving), column_m).ravel()
        sigmas = np.r_[site.medium.relative_sigma, self.spread_m, [np.median(site.sigma_m)] * 3, sigma_m]
        blocks, variances = [sparse.eye_array(len(sigmas))], [sigmas**2 + np.r_[1e-7, [1e-4] * (len(sigmas) - 1)] ** 2]
        self.faults = self._faults_of_geometry(np.median(np.where(apart_m > 0, apart_m, apart_m.max()).min(1)))
        self.wander = np.zeros(self.first_knot[-1], bool)
        for clock, own_s in enumerate(sigma_s):
            block, variance = self._clock_prior(clock, own_s)
            blocks.append(sparse.csr_array(block))
            variances.append(variance)
        self.to_terms, self.variance = sparse.block_diag(blocks, "csr"), np.concatenate(variances)

    def _knots(self, arrivals: Arrivals) -> tuple[list[np.ndarray], float]:
        """Return each clock's knots, which are evenly spaced wherever it has arrivals, and their spacing."""
        time_s, clock = arrivals.time_s, self.clock_of[arrivals.hydrophone]
        times_s = [time_s[clock == each] if (clock == each).any() else np.zeros(1) for each in range(len(self.free))]
        spacing_s = _KNOT_SPACING_S
        while True:
            knots_s = []
            for each, own_s in enumerate(times_s):
                cells = np.unique(own_s // spacing_s) if self.site.recorders.any() else np.zeros(0)
                grid_s = np.union1d(cells, cells + 1) * spacing_s
                edges_s = np.r_[own_s.min() - 1, own_s.max() + 1, *(step[1:] for step in self.steps if step[0] == each)]
                inner = (grid_s > edges_s[0]) & (grid_s < edges_s[1])
                inner &= np.abs(grid_s[:, None] - edges_s).min(1) > spacing_s / 4
                for start_s, end_s in edges_s[2:].reshape(-1, 2):
                    inner &= (grid_s < start_s) | (grid_s > end_s)
                knots_s.append(np.union1d(grid_s[inner], edges_s))
            if sum(map(len, knots_s)) <= _MOST_KNOTS + 2 * len(self.steps):
                return knots_s, spacing_s
            spacing_s *= 1.2

    def _faults_of_geometry(self, spacing_m: float) -> list[FaultPrior]:
        faults = [FaultPrior("speed", (), np.array([SLOWNESS]), np.array([_WRONG_SPEED**2]))]
        if self.site.moving:
            return faults
        terms = HYDROPHONES + np.arange(3 * len(self.site)).reshape(-1, 3)
        variance = np.minimum(_DRAGGED * spacing_m, self.spread_m / 2) ** 2
        faults += [FaultPrior("position", (one,), own, variance) for one, own in enumerate(terms)]
        return [
            *faults,
            FaultPrior("positions", tuple(range(len(terms))), terms.ravel(), np.tile(variance, len(terms))),
        ]

    def _clock_prior(self, clock: int, sigma_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return a clock's terms and their variances: its offset, its drift, each change of drift, and its steps."""
        knots_s, first = self.knots_s[clock], self.first_knot[clock]
        rises, gap_s = np.diff(np.eye(len(knots_s)), axis=0), np.diff(knots_s)
        is_step = np.isin(knots_s[:-1], [start_s for each, start_s, _ in self.steps if each == clock])
        slopes, middle_s = (rises / gap_s[:, None])[~is_step], (knots_s[:-1] + gap_s / 2)[~is_step]
        jumps = rises[is_step] - gap_s[is_step, None] * slopes[np.cumsum(~is_step)[is_step] - 1]
        block = np.vstack([np.eye(1, len(knots_s)), slopes[:1], np.diff(slopes, axis=0), jumps])
        crystal = np.r_[_DRIFT_SIGMA**2, _WANDER * np.diff(middle_s)]
        terms = first + np.arange(1 + len(crystal))
        if self.free[clock]:
            self.wander[terms[2:]] = True
        else:  # a clock that is declared good may drift by no more than its sigma, unless that is a fault
            hydrophones = tuple(np.flatnonzero(self.clock_of == clock).tolist())
            drifting = np.r_[_WRONG_CLOCK_S**2, _WRONG_DRIFT**2, crystal[1:]]
            if len(self.free) > 1 and not (clock == self.master and self.free.sum() == len(self.free) - 1):
                self.faults.append(FaultPrior("offset", hydrophones, terms[:1], drifting[:1]))
                self.faults.append(FaultPrior("drift", hydrophones, terms, drifting))
            crystal = crystal * min(sigma_s / np.ptp(knots_s) / _DRIFT_SIGMA / 2, 1) ** 2
        variance = np.r_[sigma_s**2, crystal, np.full(is_step.sum(), _STEP_SIGMA_S**2)]
        return block, variance + ((1e-7 + 1e-7 * sigma_s) * np.abs(block).max(1)) ** 2  # the floor keeps it invertible

    def clock_terms(self, hydrophone: np.ndarray, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the two knots (row, 2) about each time on a hydrophone's clock, and their weights."""
        knot, clock = np.zeros(len(time_s)), self.clock_of[hydrophone]
        for each in np.unique(clock):
            knots_s = self.knots_s[each]
            within = np.interp(time_s[clock == each], knots_s, np.arange(len(knots_s))).clip(0, len(knots_s) - 1 - 1e-9)
            knot[clock == each] = self.first_knot[each] + within
        return knot.astype(np.int64)[:, None] + np.arange(2), np.stack([1 - knot % 1, knot % 1], 1)

    def jacobian(
        self, hydrophone: np.ndarray, clock: tuple[np.ndarray, np.ndarray], travel_s: np.ndarray, gradient: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the six unknowns (row, 6) on which each arrival depends, and its derivatives by them."""
        position = HYDROPHONES + 3 * hydrophone[:, None] + np.arange(3)
        return np.c_[np.full(len(hydrophone), SLOWNESS), position, clock[0]], np.c_[travel_s, -gradient, clock[1]]

    def jumps_s(self, unknowns: np.ndarray) -> np.ndarray:
        """Return the size of each of `steps`, beyond the drift."""
        clock = np.array([step[0] for step in self.steps], int)
        later = np.searchsorted(clock, clock, "right") - np.arange(len(clock))
        return (self.to_terms @ unknowns)[self.first_knot[clock + 1] - later]

    def shift_m(self, unknowns: np.ndarray) -> np.ndarray:
        return unknowns[HYDROPHONES : self.first_knot[0]].reshape(-1, 3)

    def fitted_site(self, unknowns: np.ndarray) -> Site:
        """Return the site with these errors added to what was declared. Its sigmas are still those declared."""
        hydrophones = []
        for each, shift_m, clock in zip(self.site.hydrophones, self.shift_m(unknowns), self.clock_of, strict=True):
            error_s = unknowns[self.first_knot[clock] : self.first_knot[clock + 1]]
            read_s = self.knots_s[clock]
            true_s = np.maximum.accumulate(read_s - error_s)
            time_s = np.union1d(true_s, each.clock.time_s) if len(each.clock.time_s) > 1 else np.unique(true_s)
            added_s = np.interp(time_s, true_s, error_s)
            drift = each.clock.drift + np.median(np.diff(error_s) / np.diff(read_s)).clip(-_WRONG_DRIFT, _WRONG_DRIFT)
            fitted = Clock(time_s, each.clock.error_s(time_s + added_s) + added_s, float(drift), each.clock.sigma_s)
            route = Route(each.route.time_s, each.route.position_m + shift_m)
            hydrophones.append(replace(each, route=route, clock=fitted))
        medium = self.site.medium
        medium = medium.with_speed(medium.speed_m_s / (1 + unknowns[SLOWNESS]), medium.sigma_m_s)
        return replace(self.site, hydrophones=tuple(hydrophones), medium=medium)
