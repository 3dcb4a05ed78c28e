"""Target motion analysis: where a group is, from how its bearing changes as a towed array passes.

The group's position is fitted together with everything else that bends its track of bearings: its own velocity and
depth, the array's heading, and the scale and offset of the delays. Each of those has a prior, so each widens the
answer as far as the bearings cannot settle it. On a straight leg, swimming along the track looks exactly like being
nearer or further, which is why a perpendicular distance is rarely better than the ratio of the two speeds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stenella.positions.arrivals import concatenate, take
from stenella.positions.bearings import Bearings, set_up_sigmas
from stenella.site.geometry import Site

_RANGES_M = np.geomspace(15, 30_000, 28)
_MOST_BEARINGS = 400  # more add nothing, since their errors last
_LEAST_SCATTER = 0.002  # of the cosine: no towed array is straighter than a tenth of a degree
_TAIL = 4.0  # degrees of freedom of the residuals' Student's t
_BLOCKS = 12  # stretches of a track, within which residuals may be correlated
_X, _Y, _Z, _EAST, _NORTH, _TURN, _SCALE, _SHIFT = range(8)
_STEPS = np.array([0.1, 0.1, 0.1, 1e-3, 1e-3, 1e-5, 1e-5, 1e-5])  # for derivatives


class BearingNoise(NamedTuple):
    scatter: float  # of the cosines abeam, about the fit
    correlated: float  # how many bearings are worth one independent one


@dataclass(frozen=True, slots=True)
class Passage:
    """One solution for a group."""

    middle_s: float  # when it was at the state's position
    state: np.ndarray
    covariance: np.ndarray
    noise: BearingNoise
    log_evidence: float

    @property
    def velocity_m_s(self) -> complex:
        return complex(self.state[_EAST], self.state[_NORTH])

    def at(self, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions (time, 3) and their covariances."""
        lever = _lever(time_s - self.middle_s)
        return lever @ self.state, lever @ self.covariance @ lever.swapaxes(1, 2)

    def misses(self, site: Site, bearings: Bearings) -> tuple[np.ndarray, np.ndarray]:
        """Measured minus modelled cosines, and the sigma of the model; both scaled to what they would be abeam."""
        model = _cosines(site, bearings, self.middle_s, np.vstack([self.state, self.state + np.diag(_STEPS)]))
        slope = (model[1:] - model[0]).T / _STEPS
        sigma = np.sqrt(np.sum(slope @ self.covariance * slope, axis=1).clip(0))
        return (bearings.cosine - model[0]) / bearings.spread, sigma / bearings.spread


def fit_passages(site: Site, along: Bearings, across: Bearings | None = None) -> list[Passage]:
    """The best solution on each side, likeliest first; one only if they coincide.

    `across` holds any bearings of the same calls on pairs that lie athwart, which settle the side without a turn.
    """
    along = take(along, np.arange(0, len(along.call), len(along.call) // _MOST_BEARINGS + 1))
    fit = _Fit(site, along, across)
    sides = [fit.refine(fit.start(side)) for side in (1, -1)]
    noise = min(side.noise for side in sides)
    first, second = sorted((fit.refine(side.state, noise) for side in sides), key=lambda side: -side.log_evidence)
    apart_m = (first.state - second.state)[:2]
    return [first, second] if apart_m @ np.linalg.solve(first.covariance[:2, :2], apart_m) > 0.1 else [first]


def _lever(elapsed_s: np.ndarray) -> np.ndarray:
    """From a state to the position at each time."""
    lever = np.zeros((len(elapsed_s), 3, 8))
    lever[:, :, :3] = np.eye(3)
    lever[:, _X, _EAST] = lever[:, _Y, _NORTH] = elapsed_s
    return lever


def _cosines(site: Site, bearings: Bearings, middle_s: float, states: np.ndarray) -> np.ndarray:
    """The modelled bearings (..., row) for states (..., 8)."""
    position_m = np.tensordot(states, _lever(bearings.time_s - middle_s), (-1, -1))
    centre_m, half_m = (bearings.front_m + bearings.back_m) / 2, (bearings.front_m - bearings.back_m) / 2
    crossing_s = 2 * np.linalg.norm(half_m, axis=1) / site.medium.speed_m_s
    turn = states[..., _TURN, None, None]
    half_m = half_m * np.cos(turn * [1, 1, 0]) + np.sin(turn) * half_m[:, [1, 0, 2]] * [-1, 1, 0]
    delay_s = site.medium.travel_s(position_m, centre_m - half_m) - site.medium.travel_s(position_m, centre_m + half_m)
    return delay_s / crossing_s * (1 + states[..., _SCALE, None]) + states[..., _SHIFT, None]


class _Fit:
    """Robust Gauss-Newton on the bearings of one track."""

    def __init__(self, site: Site, along: Bearings, across: Bearings | None) -> None:
        self.site, self.along = site, along
        self.bearings = (
            along if across is None else concatenate([along, take(across, np.isin(across.call, along.call))])
        )
        self.spread = self.bearings.spread
        self.nearest_abeam = np.abs(along.cosine).argsort()[: len(along.call) // 4 + 1]
        self.middle_s = float(np.median(along.time_s[self.nearest_abeam]))
        self.block = np.argsort(np.argsort(self.bearings.time_s)) * _BLOCKS // len(self.bearings.call)
        depth_m = site.depth_quantiles_m(np.array([0.16, 0.5, 0.84]))
        self.prior = np.array([*along.front_m[self.nearest_abeam[0], :2], site.z_range_m[1] - depth_m[1], *[0] * 5])
        length_m = np.linalg.norm(along.front_m - along.back_m, axis=1).mean()
        turn, scale, clocks = set_up_sigmas(site, length_m)
        swimming = site.animal_speed_m_s / np.sqrt(2)
        sigmas = [_RANGES_M[-1], _RANGES_M[-1], np.ptp(depth_m) / 2, swimming, swimming, turn, scale, clocks]
        self.prior_sigma = np.maximum(sigmas, 1e-6)

    def misses(self, states: np.ndarray) -> np.ndarray:
        return (self.bearings.cosine - _cosines(self.site, self.bearings, self.middle_s, states)) / self.spread

    def start(self, side: int) -> np.ndarray:
        """The best range along the bearings of a few calls."""
        few = take(self.along, self.nearest_abeam[np.array([0, 1, 2]) * (len(self.nearest_abeam) - 1) // 2])
        angle = np.angle((few.front_m - few.back_m) @ [1, 1j, 0]) + side * np.arccos(few.cosine.clip(-0.995, 0.995))
        position_m = (few.front_m @ [1, 1j, 0] + np.exp(1j * angle) * _RANGES_M[:, None]).ravel()
        states = np.tile(self.prior, (len(position_m), 1))
        states[:, _X], states[:, _Y] = position_m.real, position_m.imag
        return states[np.abs(self.misses(states)).sum(1).argmin()]

    def noise_in(self, miss: np.ndarray) -> BearingNoise:
        scatter = max(1.35 * float(np.median(np.abs(miss))) * (1 + 3 / len(miss)), _LEAST_SCATTER)
        pull = miss / (_TAIL * scatter**2 + miss**2)
        # The fit has itself taken up about a third of what the blocks would show.
        correlated = 1.5 * np.sum(np.bincount(self.block, pull) ** 2) / np.sum(pull**2).clip(1e-12)
        return BearingNoise(scatter, max(float(correlated), 1.0))

    def refine(self, state: np.ndarray, given: BearingNoise | None = None) -> Passage:
        for _ in range(30):
            misses = self.misses(np.vstack([state, state + np.diag(_STEPS)]))
            miss, slope = misses[0], (misses[0] - misses[1:]).T / _STEPS
            scatter, correlated = noise = given or self.noise_in(miss)
            weight = (_TAIL + 1) / (_TAIL * scatter**2 + miss**2) / correlated
            information = slope.T * weight @ slope + np.diag(self.prior_sigma**-2)
            pull = slope.T @ (weight * miss) + (self.prior - state) / self.prior_sigma**2
            free, step = np.arange(8) != _Z, np.zeros(8)  # bearings say next to nothing of depth
            step[free] = np.linalg.solve(information[np.ix_(free, free)], pull[free])
            tries = state + np.array([0, 1, 0.3, 0.1, 0.01])[:, None] * step
            cost = (_TAIL + 1) / correlated * np.log1p((self.misses(tries) / scatter) ** 2 / _TAIL).sum(1)
            cost += (((tries - self.prior) / self.prior_sigma) ** 2).sum(1)
            state = tries[cost.argmin()]
            if cost[0] - cost.min() < 1e-3:
                break
        log_evidence = -(cost.min() + np.linalg.slogdet(information)[1]) / 2
        return Passage(self.middle_s, state, np.linalg.inv(information), noise, float(log_evidence))
