"""Bundle adjustment of calls and the set-up together (Triggs et al. 2000).

    arrival = emission time + travel time(animal, hydrophone, sound speed) + that recorder's clock error

Each Gauss-Newton step eliminates every call's four unknowns by a Schur complement, and solves for those that all calls
share. Residuals follow Student's t. Their scale starts wide and is halved at each step (graduated non-convexity), so
that a fault in the set-up is fitted before its hydrophone can be rejected as an outlier.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.spatial import KDTree

from stenella.positions.arrivals import Arrivals
from stenella.positions.set_up import ANIMALS, PINGER, SLOWNESS, FaultPrior, SetUpModel
from stenella.positions.solver import travel

_TAIL = 4.0  # degrees of freedom
_MOST_STEPS = 60
_FAULT_LOG_ODDS = 8.0  # against each fault, before the calls are seen
_RIVAL_LOG_ODDS = 3.0  # faults that explain the calls this nearly as well as the best are all allowed for
_LASTING_S, _LASTING_SHARE = 20.0, 0.15  # calls this near in time, and in radii of the array, share their echoes
_BOUNDED_CALLS = 100  # with more, the bounds on depth are loosened, or noisy calls near the surface sink the array
_PINGER_SWAY_M = 0.3
_MOST_WANDER = 10.0  # times the usual variance


@dataclass(frozen=True, slots=True)
class Adjustment:
    unknowns: np.ndarray
    source_m: np.ndarray  # (call, 3)
    noise_s: float  # the sigma that the residuals show beyond the declared one
    covariance: np.ndarray  # of the unknowns
    residual_s: np.ndarray
    faults: tuple[FaultPrior, ...] = ()
    cost: float = np.inf  # minus the log of the posterior density


class Adjuster:
    """The equations of a sample of calls. Each call has a row for each arrival, and three for its prior position."""

    def __init__(self, model: SetUpModel, arrivals: Arrivals, is_ping: np.ndarray, faults: list[FaultPrior]) -> None:
        self.model, self.arrivals, self.is_ping, self.faults = model, arrivals, is_ping, faults
        site, calls = model.site, len(is_ping)
        self.clock = model.clock_terms(arrivals.hydrophone, arrivals.time_s)
        self.variance = (
            arrivals.variance + site.moving * (site.sigma_m[arrivals.hydrophone] / site.medium.speed_m_s) ** 2
        )
        self.call = np.r_[arrivals.call, np.repeat(np.arange(calls), 3)]
        self.sum_by_call = sparse.csr_array((np.ones(len(self.call)), (self.call, np.arange(len(self.call)))))
        self.prior_m = np.where(
            is_ping[:, None], model.centre_m if site.pinger_m is None else site.pinger_m, model.centre_m
        )
        self.prior_index = np.where(is_ping, PINGER, ANIMALS)[:, None] + np.arange(3)
        self.prior_variance = np.where(is_ping[:, None], _PINGER_SWAY_M, model.spread_m) ** 2
        self.about_mean = np.ones((calls, 3))
        if arrivals.echo_m is not None and model.free.any():  # free clocks can trade against the animals' depths
            sounded = np.isfinite(arrivals.echo_m[:, 0]) & ~is_ping
            self.prior_m[sounded, 2], self.prior_variance[sounded, 2] = (arrivals.echo_m[sounded] ** [1, 2]).T
            self.about_mean[sounded, 2] = 0

    def adjust(self, unknowns: np.ndarray, source_m: np.ndarray, noise_s: float, *, warm: bool = False) -> Adjustment:
        """Descend from these first values. They are `warm` if they are those of an earlier fit, and no mere guess."""
        model, count = self.model, len(self.arrivals.call)
        share, wander, faults = self._shares(source_m)[self.call], 1.0, tuple[FaultPrior, ...]()
        costs: list[float] = []
        kinks = _kinks(model, warm * (model.to_terms @ unknowns), wander)
        residual = self._residuals(unknowns, np.c_[source_m, np.zeros(len(source_m))])[0]
        state = np.c_[source_m, self.arrivals.mean(residual[:count])]
        for _ in range(_MOST_STEPS):
            state = self._refit_calls(unknowns, state, noise_s)
            residual, local, shared = self._residuals(unknowns, state)
            weight, variance = self._weights(residual, noise_s)
            inverse = self._bounded(residual, local, weight, state)
            loose = self._bounded(residual, local, weight, state, min(_BOUNDED_CALLS / share[count::3].sum(), 1) ** 2)
            information, pull = self._reduced(
                residual, local, shared, weight * share, loose / share[count::3, None, None]
            )
            prior = model.variance * np.where(model.wander, wander * kinks, 1)
            step, covariance = self._posterior(information, pull, unknowns, prior)
            terms, spread = model.to_terms @ (unknowns + step), model.to_terms @ (model.to_terms @ covariance).T
            before, faults = faults, _likeliest_faults(self.faults, terms, spread, prior)
            if model.wander.any():  # MacKay's (1992) update of how fast the clocks wander, with four imagined knots
                fitted = np.sum(1 - (np.diag(spread) / prior)[model.wander])
                wander = (np.sum((terms**2 / model.variance / kinks)[model.wander]) + 4) / (max(fitted, 0) + 4)
                wander, kinks = min(wander, _MOST_WANDER), _kinks(model, terms, min(wander, _MOST_WANDER))
            for fault in faults:
                prior[fault.terms] += fault.variance
            if faults:
                step, covariance = self._posterior(information, pull, unknowns, prior)
            unknowns = unknowns + step
            state = self._moved(state, inverse, local, weight * (residual - np.sum(shared[1] * step[shared[0]], 1)))
            shown_s = self._noise_s(residual, local, weight, inverse)
            next_s = max(shown_s, noise_s / 2 if noise_s**2 > 0.1 * np.median(self.variance) + 1e-12 else 0)
            steady = abs(next_s**2 - noise_s**2) < 0.05 * np.median(variance[:count])
            noise_s = next_s
            cost = share @ ((_TAIL + 1) * np.log1p(residual**2 / variance / _TAIL) + np.log(variance)) / 2
            cost += np.sum((model.to_terms @ (unknowns - step)) ** 2 / prior) / 2 + _FAULT_LOG_ODDS * len(faults)
            costs = [*costs, cost] if steady and list(map(id, before)) == list(map(id, faults)) else []
            # A few depths may leave their bounds and return for ever, so a cost that has stopped falling will do.
            if costs and (step @ information @ step < 0.1 or (len(costs) > 3 and cost > costs[-4] - 0.1)):
                break
        covariance = self.covariance(unknowns, state, weight, share, prior)
        return Adjustment(unknowns, state[:, :3], noise_s, covariance, residual[:count], faults, float(cost))

    def covariance(
        self, unknowns: np.ndarray, state: np.ndarray, weight: np.ndarray, share: np.ndarray, prior: np.ndarray
    ) -> np.ndarray:
        """Return the covariance of the unknowns. No depth is held, since a bound says less than a measurement."""
        residual, local, shared = self._residuals(unknowns, state)
        inverse = self._call_covariances(local, weight * share)
        return self._posterior(*self._reduced(residual, local, shared, weight * share, inverse), unknowns, prior)[1]

    def _shares(self, source_m: np.ndarray) -> np.ndarray:
        """Return each call's weight, such that calls whose errors are not independent count as one between them.

        A false match is often alone, so no call counts for more than the usual one. It is often far beyond the others,
        where it has great leverage, so a call there counts for little.
        """
        away_m = np.linalg.norm(source_m[:, :2] - self.model.centre_m[:2], axis=1)
        trust = 1 / (1 + (away_m / (3 * max(np.median(away_m), self.model.radius_m))) ** 6)
        points = np.c_[source_m[:, :2] / (_LASTING_SHARE * self.model.radius_m), self.arrivals.call_s / _LASTING_S]
        sharing = KDTree(points).query_ball_point(points, 1, p=np.inf, return_length=True)
        return trust.clip(1e-4) / np.maximum(sharing, np.median(sharing))

    def _residuals(
        self, unknowns: np.ndarray, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """Return measured minus modelled values, and the derivatives by each call's state and by the unknowns."""
        arrivals, scale = self.arrivals, 1 + unknowns[SLOWNESS]
        shift_m = self.model.shift_m(unknowns)[arrivals.hydrophone]
        travel_s, gradient = travel(self.model.site, arrivals, state[:, :3], shift_m)
        late_s = arrivals.after_s - np.sum(unknowns[self.clock[0]] * self.clock[1], 1) - scale * travel_s
        astray_m = self.prior_m + self.about_mean * unknowns[self.prior_index] - state[:, :3]
        local = np.vstack(
            [np.c_[scale * gradient, np.ones(len(late_s))], np.tile(scale * np.eye(3, 4), (len(state), 1))]
        )
        index, slope = self.model.jacobian(arrivals.hydrophone, self.clock, travel_s, scale * gradient)
        # The prior scales with the slowness, or many calls would gain by shrinking the array and the speed together.
        index = np.vstack([index, np.where(np.arange(6) == 1, self.prior_index.reshape(-1, 1), SLOWNESS)])
        slope = np.vstack(
            [slope, -astray_m.reshape(-1, 1) * np.eye(1, 6) - scale * self.about_mean.reshape(-1, 1) * np.eye(1, 6, 1)]
        )
        return np.r_[late_s - state[arrivals.call, 3], scale * astray_m.ravel()], local, (index, slope)

    def _weights(self, residual: np.ndarray, noise_s: float) -> tuple[np.ndarray, np.ndarray]:
        variance = np.r_[self.variance + noise_s**2 + 1e-14, self.prior_variance.ravel()]
        return (_TAIL + 1) / (_TAIL * variance + residual**2), variance

    def _call_covariances(self, local: np.ndarray, weight: np.ndarray) -> np.ndarray:
        normal = self.sum_by_call @ (weight[:, None, None] * local[:, :, None] * local[:, None, :]).reshape(-1, 16)
        return np.linalg.inv(normal.reshape(-1, 4, 4) * (1 + 1e-12 * np.eye(4)))

    def _bounded(
        self, residual: np.ndarray, local: np.ndarray, weight: np.ndarray, state: np.ndarray, firmly: float = 1
    ) -> np.ndarray:
        """Return each call's covariance, with a depth that presses against its bound held there."""
        inverse = self._call_covariances(local, weight)
        rise_m = np.sum(inverse[:, 2] * (self.sum_by_call @ (local * (weight * residual)[:, None])), 1)
        low_m, high_m = self.model.site.z_range_m
        held = np.where(rise_m > 0, state[:, 2] >= high_m, state[:, 2] <= low_m) & ~self.is_ping
        return (
            inverse
            - (firmly * held / inverse[:, 2, 2])[:, None, None] * inverse[:, 2, :, None] * inverse[:, 2, None, :]
        )

    def _moved(self, state: np.ndarray, inverse: np.ndarray, local: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """Return the calls' states after one step, which is shortened to stay in the water and in the linear range."""
        step = np.einsum("cij,cj->ci", inverse, self.sum_by_call @ (local * pull[:, None]))
        over_m = (state[:, 2] + step[:, 2]).clip(*self.model.site.z_range_m) - state[:, 2] - step[:, 2]
        step += inverse[:, 2] * (over_m * ~self.is_ping / inverse[:, 2, 2].clip(1e-12))[:, None]
        reach_m = 0.3 * (self.model.radius_m + np.linalg.norm(state[:, :2] - self.model.centre_m[:2], axis=1))
        state = state + step * np.minimum(1, reach_m / (np.linalg.norm(step[:, :3], axis=1) + 1e-12))[:, None]
        return state.round(9)

    def _refit_calls(self, unknowns: np.ndarray, state: np.ndarray, noise_s: float) -> np.ndarray:
        for _ in range(2):
            residual, local, _ = self._residuals(unknowns, state)
            weight = self._weights(residual, noise_s)[0]
            state = self._moved(state, self._bounded(residual, local, weight, state), local, weight * residual)
        return state

    def _reduced(
        self,
        residual: np.ndarray,
        local: np.ndarray,
        shared: tuple[np.ndarray, np.ndarray],
        weight: np.ndarray,
        inverse: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the normal equations of the shared unknowns, with the calls' own eliminated."""
        rows, calls, root = len(residual), len(inverse), np.sqrt(weight)[:, None]
        index, slope = np.c_[shared[0], np.full(rows, len(self.model.variance))], np.c_[shared[1], residual] * root
        by_shared = sparse.csr_array((slope.ravel(), index.ravel(), 7 * np.arange(rows + 1)))
        own = (local * root).ravel(), (4 * self.call[:, None] + np.arange(4)).ravel(), 4 * np.arange(rows + 1)
        coupling = sparse.csr_array(own).T.tocsr() @ by_shared
        blocks = sparse.bsr_array((inverse, np.arange(calls), np.arange(calls + 1))).tocsr()
        normal = (by_shared.T @ by_shared - coupling.T @ (blocks @ coupling)).toarray()
        return normal[:-1, :-1], normal[:-1, -1]

    def _posterior(
        self, information: np.ndarray, pull: np.ndarray, unknowns: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the step to the most probable unknowns under this prior, and their covariance."""
        to_terms = self.model.to_terms
        normal = information + (to_terms.T @ (to_terms / variance[:, None])).toarray()
        scale = np.abs(np.diag(normal)) ** -0.5
        for jitter in np.geomspace(1e-14, 1e4, 10):  # rounding can leave the normal equations short of positive
            root, failed = lapack.dpotrf(normal * scale * scale[:, None] + jitter * np.eye(len(scale)))
            if not failed:
                break
        step = lapack.dpotrs(root, scale * (pull - to_terms.T @ (to_terms @ unknowns / variance)))[0]
        upper = lapack.dpotri(root)[0] * scale * scale[:, None]
        return scale * step, upper + np.triu(upper, 1).T

    def _noise_s(self, residual: np.ndarray, local: np.ndarray, weight: np.ndarray, inverse: np.ndarray) -> float:
        """Return the sigma to add for the median residual to be as large as expected, given its leverage."""
        count = len(self.variance)
        free = (1 - weight * np.einsum("ri,rij,rj->r", local, inverse[self.call], local))[:count]
        if (telling := free > 0.03).mean() < 0.3:
            return 0.0
        excess = residual[:count][telling] ** 2 / free[telling] / 0.455 - self.variance[telling]
        return float(np.sqrt(max(np.median(excess), 0)))


def _kinks(model: SetUpModel, terms: np.ndarray, wander: float) -> np.ndarray:
    """Return the factors that give changes of drift Cauchy tails, so that a clock can jump during a silence."""
    return np.maximum((1 + terms**2 / (wander * model.variance)) / 5, 1)


def _likeliest_faults(
    faults: list[FaultPrior], terms: np.ndarray, covariance: np.ndarray, prior: np.ndarray
) -> tuple[FaultPrior, ...]:
    """Choose the faults of greatest marginal likelihood, given the posterior of the terms with none.

    Faults are added one at a time, as in Baarda's (1968) data snooping. The search runs once from none, and once from
    the hypothesis that every position is wrong, which would otherwise mask a few that are.
    """
    if not faults:
        return ()
    used = np.unique(np.concatenate([fault.terms for fault in faults]))
    rows = [np.searchsorted(used, fault.terms) for fault in faults]
    outcomes = []
    for forced in (None, *(at for at, fault in enumerate(faults) if fault.kind == "positions")):
        score, total, chosen = terms[used] / prior[used], 0.0, list[int]()
        information = (np.diag(prior[used]) - covariance[np.ix_(used, used)]) / np.outer(prior[used], prior[used])
        while True:
            gains = np.array(
                [
                    -np.inf
                    if at in chosen or (fault.kind == "positions" and at != forced)
                    else _log_bayes_factor(score[own], information[np.ix_(own, own)], fault.variance) - _FAULT_LOG_ODDS
                    for at, (fault, own) in enumerate(zip(faults, rows, strict=True))
                ]
            )
            if forced is not None and not chosen:
                gains[np.arange(len(gains)) != forced] = -np.inf
            if not gains.max() > 0:
                break
            total += gains.max()
            for at in np.flatnonzero(gains > max(gains.max() - _RIVAL_LOG_ODDS, 0)).tolist():
                own = rows[at]
                gain = np.linalg.solve(
                    information[np.ix_(own, own)] + np.diag(1 / faults[at].variance), information[own]
                )
                score, information = score - score[own] @ gain, information - information[:, own] @ gain
                chosen.append(at)
        outcomes.append((total, sorted(chosen)))
    return tuple(faults[at] for at in max(outcomes)[1])


def _log_bayes_factor(score: np.ndarray, information: np.ndarray, variance: np.ndarray) -> float:
    """Return the gain in log marginal likelihood when `variance` is added to the prior of some terms."""
    sigma = np.sqrt(variance)
    values, vectors = np.linalg.eigh(information * sigma * sigma[:, None])
    values = 1 + values.clip(0)
    return float(np.sum((sigma * score @ vectors) ** 2 / values - np.log(values))) / 2
