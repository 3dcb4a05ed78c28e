"""Self-calibration: the set-up that the calls imply, how well they imply it, and whether it can be believed."""

from dataclasses import dataclass, replace
from enum import Enum
from operator import attrgetter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stenella.positions.adjustment import Adjuster, Adjustment
from stenella.positions.arrivals import Arrivals
from stenella.positions.set_up import HYDROPHONES, SLOWNESS, FaultPrior, SetUpModel
from stenella.positions.solver import SetUpErrors, solve, travel
from stenella.site.geometry import SEARCHABLE_CLOCK_S, Clock, Site

FEWEST_CALLS = 8  # that have an arrival to spare, for the set-up to count as checked
_SAMPLE, _BETWEEN_KNOTS = 400, 40  # the calls that are fitted: in all, and at least between two knots
_STARTS, _MOST_RESTARTED = 4, 2 * _SAMPLE  # a sample of more calls than this spans enough positions to need one start
_MOST_ROUNDS = 6  # of the search for steps
_STEP_WINDOW = 7  # arrivals on each side of a step in a clock
# These are shares of the time that sound takes to cross the array.
_ROUGHEST, _UNKNOWN_CLOCK, _LEAST_SPREAD = 0.02, 0.05, 0.01
_FURTHEST = 6.0  # sigmas of its prior, for any fitted value
_UNSEEN_DRIFT, _LEAST_SEARCH_S = 3e-7, 0.005
_AFTER_A_FAULT = 1.5  # times the variance, since one wrong declared value casts doubt on the others' sigmas
_MULTIPATH_S = 0.002  # the most that unresolved echoes add to a delay


class Outcome(Enum):
    FITTED = "the set-up fits the calls"
    UNSETTLED = "the calls cannot settle the clocks"
    MISFIT = "no set-up near the declared one fits the calls"


@dataclass(frozen=True, slots=True)
class Calibration:
    model: SetUpModel
    site: Site  # as fitted
    unknowns: np.ndarray
    covariance: np.ndarray
    noise_s: float = 0.0  # the sigma that the residuals add to each arrival
    faults: tuple[FaultPrior, ...] = ()
    outcome: Outcome = Outcome.FITTED
    checked: bool = False  # whether enough calls had an arrival to spare

    def clock_error_s(self, hydrophone: np.ndarray, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the fitted error that the declared corrections left on these clocks, and its sigma."""
        index, weight = self.model.clock_terms(hydrophone, time_s)
        variance = np.einsum("ra,rab,rb->r", weight, self.covariance[index[:, :, None], index[:, None, :]], weight)
        return np.sum(self.unknowns[index] * weight, 1), np.sqrt(variance.clip(0))

    def clock_line(self, hydrophone: int) -> tuple[float, float, float, float]:
        """Return a clock's offset at time 0 and its mean drift in ppm, each followed by its sigma.

        These are NaN where all hydrophones share a clock in which nothing was found wrong.
        """
        clock, site = self.model.clock_of[hydrophone], self.site
        if not site.recorders.any() and not any(fault.kind in ("offset", "drift") for fault in self.faults):
            return np.nan, np.nan, np.nan, np.nan
        ends = self.model.first_knot[clock : clock + 2] - [0, 1]
        ends_s = self.model.knots_s[clock][[0, -1]] - self.unknowns[ends]
        line = np.array([[ends_s[1], -ends_s[0]], [-1e6, 1e6]]) / np.ptp(ends_s)
        offset_s, drift_ppm = line @ site.hydrophones[hydrophone].clock.error_s(ends_s)
        sigmas = np.sqrt(np.diag(line @ self.covariance[np.ix_(ends, ends)] @ line.T).clip(0))
        return offset_s, sigmas[0], drift_ppm, sigmas[1]

    def corrected(self, arrivals: Arrivals) -> tuple[Arrivals, tuple[np.ndarray, np.ndarray]]:
        """Return the arrivals in true time, with the knots that each depends on and their weights.

        Arrivals on a clock that stays unknown keep their time differences from each other only.
        """
        time_s, clock = arrivals.time_s, self.model.clock_of[arrivals.hydrophone]
        error_s, sigma_s = self.clock_error_s(arrivals.hydrophone, time_s)
        unknown = (sigma_s > _UNKNOWN_CLOCK * self.model.crossing_s) & self.model.free[clock]
        for each, start_s, end_s in self.model.steps:
            unknown |= (clock == each) & (time_s > start_s) & (time_s < end_s)
        middle_s = np.nan_to_num(arrivals.mean(arrivals.after_s - error_s))
        index, weight = self.model.clock_terms(arrivals.hydrophone, time_s)
        return replace(
            arrivals,
            call_s=arrivals.call_s + middle_s,
            after_s=arrivals.after_s - error_s - middle_s[arrivals.call],
            variance=arrivals.variance + self.noise_s**2,
            component=arrivals.component + unknown * (clock + 1) * (arrivals.component.max(initial=0) + 1),
        ), (index, weight * ~unknown[:, None])

    def errors(self, arrivals: Arrivals, clock: tuple[np.ndarray, np.ndarray]) -> SetUpErrors:
        """Return what the fit leaves unknown of the set-up, linearized about a first position for each call."""
        site, hydrophone = self.site, arrivals.hydrophone
        variance = np.diag(self.covariance)
        isotropic = self.model.shift_m(variance).mean(1) + site.moving * site.sigma_m**2
        index, slope = self.model.jacobian(hydrophone, clock, arrivals.after_s, np.zeros((len(hydrophone), 3)))
        rough = SetUpErrors(isotropic[hydrophone] / site.medium.speed_m_s**2, index, slope, self.covariance)
        if site.moving or not self.unknowns.any():
            return rough
        source_m = solve(site, arrivals, rough, thorough=False).position_m[:, 0]
        travel_s, gradient = travel(site, arrivals, np.where(np.isnan(source_m), self.model.centre_m, source_m))
        index, slope = self.model.jacobian(
            hydrophone, clock, travel_s - arrivals.mean(travel_s)[arrivals.call], gradient
        )
        return SetUpErrors(np.zeros(len(hydrophone)), index, slope, self.covariance, linearized=True)


def as_declared(model: SetUpModel, outcome: Outcome = Outcome.FITTED) -> Calibration:
    from_terms = np.linalg.inv(model.to_terms.toarray())
    covariance = np.ascontiguousarray(from_terms * model.variance @ from_terms.T)
    return Calibration(model, model.site, np.zeros(len(covariance)), covariance, outcome=outcome)


def calibrate(
    site: Site, arrivals: Arrivals, is_ping: np.ndarray, clock_of: np.ndarray, *, variance_known: bool = True
) -> Calibration:
    """Fit the set-up to a sample of the calls, whose declared clock errors have been taken off.

    Unless `variance_known`, the arrivals' variances are a guess, and `noise_s` is the whole of the timing error where
    the result is `checked`.
    """
    model = SetUpModel(site, arrivals, clock_of)
    calls = _sample(model, arrivals, arrivals.connected & (arrivals.counts >= np.where(is_ping, 2, 4)))
    sample, is_ping = arrivals.of_calls(calls)[0], is_ping[calls]
    unsettled = as_declared(model, Outcome.UNSETTLED if model.free.any() else Outcome.FITTED)
    if len(calls) < (3 if is_ping.any() else FEWEST_CALLS):
        return unsettled
    checked, declared_s = int(np.sum(sample.counts > 4)) >= FEWEST_CALLS, float(np.sqrt(np.median(sample.variance)))
    if checked and not variance_known:
        sample = replace(sample, variance=0 * sample.variance)

    adjuster = Adjuster(model, sample, is_ping, model.faults if checked else [])
    starts = _STARTS if model.free.any() and len(calls) <= _MOST_RESTARTED else 1
    fit, *rivals = sorted((adjuster.adjust(*_start(adjuster, seed)) for seed in range(starts)), key=attrgetter("cost"))
    for spared in fit.faults if 1 < len(fit.faults) < 5 else ():  # one of them may only prop up a local minimum
        others = [fault for fault in fit.faults if fault is not spared]
        fit = min(fit, Adjuster(model, sample, is_ping, others).adjust(*_start(adjuster, 0)), key=attrgetter("cost"))
    for turn in range(_MOST_ROUNDS):  # again with the calls' weights from their fitted positions, and any clock's steps
        steps = _steps(adjuster, fit) if checked and site.recorders.any() else ()
        if turn and steps == model.steps:
            break
        old, model = model, model if steps == model.steps else SetUpModel(site, arrivals, clock_of, steps)
        knots = zip(model.knots_s, old.knots_s, np.split(fit.unknowns, old.first_knot[:-1])[1:], strict=True)
        unknowns = np.r_[fit.unknowns[: old.first_knot[0]], *(np.interp(*each) for each in knots)]
        noise_s = fit.noise_s + 0.01 * model.crossing_s * (not set(steps) <= set(old.steps))
        adjuster = Adjuster(model, sample, is_ping, model.faults if checked else [])
        fit, rivals = adjuster.adjust(unknowns, fit.source_m, noise_s, warm=True), rivals * (model is old)

    if model.free.any() and not (is_ping.any() or _is_spread(model, sample, fit)):
        return unsettled
    if not _is_believable(model, fit, declared_s, checked):
        return replace(unsettled, outcome=Outcome.MISFIT, noise_s=fit.noise_s)
    if not (checked or model.free.any() or is_ping.any()):  # the bounds on depth alone are too weak to move anything
        return replace(unsettled, noise_s=fit.noise_s)
    covariance = fit.covariance * (_AFTER_A_FAULT if fit.faults else 1)
    for rival in rivals:  # other minima that are nearly as probable widen the posterior
        apart = rival.unknowns - fit.unknowns
        covariance = covariance + np.outer(apart, apart) * min(np.exp((fit.cost - rival.cost) / 2), 1) / len(rivals)
    best_s = np.sqrt(np.minimum.reduceat(np.diag(covariance), model.first_knot[:-1])[model.free].clip(0))
    if len(best_s) and best_s.min() > _UNKNOWN_CLOCK * model.crossing_s:
        return unsettled
    found = fit.unknowns, covariance, fit.noise_s, fit.faults
    return Calibration(model, model.fitted_site(fit.unknowns), *found, checked=checked)


def rough_clocks(site: Site, arrivals: Arrivals) -> list[Clock]:
    """Return each hydrophone's clock from roughly timed arrivals, with a sigma within which to search for calls.

    Where these cannot settle the clocks, the calls are taken to come from the middle of the array.
    """
    fit = calibrate(site, arrivals, np.zeros(len(arrivals.call_s), bool), site.recorders)
    model, fitted, vague_s = fit.model, fit.site, max(SEARCHABLE_CLOCK_S, fit.model.crossing_s / 3)
    if fit.outcome is not Outcome.FITTED:
        middle_m = np.tile(model.centre_m, (len(arrivals.call_s), 1))
        fitted = model.fitted_site(_first_clocks(model, arrivals, middle_m, 0))
    # A clock may wander where no contours were matched, and the fit's sigma is only a first-order one.
    unseen_s = [_UNSEEN_DRIFT * np.diff(knots_s).max() for knots_s in model.knots_s]
    sigma_s = 2 * np.sqrt(np.maximum.reduceat(np.diag(fit.covariance), model.first_knot[:-1]).clip(0)) + unseen_s
    sigma_s = np.where(model.free, sigma_s.clip(_LEAST_SEARCH_S, vague_s), 0)[site.recorders]
    sigma_s = np.where(site.clock_sigma_s < SEARCHABLE_CLOCK_S, site.clock_sigma_s, sigma_s)
    return [replace(each.clock, sigma_s=float(own)) for each, own in zip(fitted.hydrophones, sigma_s, strict=True)]


def _sample(model: SetUpModel, arrivals: Arrivals, among: np.ndarray) -> np.ndarray:
    """Choose calls evenly between each two knots, so that a quiet day has its share."""
    calls = np.flatnonzero(among)[np.argsort(arrivals.call_s[among], kind="stable")]
    cell = arrivals.call_s[calls] // model.spacing_s * model.site.recorders.any()
    cells = np.split(calls, np.flatnonzero(np.diff(cell)) + 1)
    most = max(_BETWEEN_KNOTS, _SAMPLE * (1 + len(model.site) // 16) // len(cells))
    rng = np.random.default_rng(0)  # an even stride could fall in step with one animal's calls
    return np.sort(np.concatenate([rng.permutation(each)[:most] for each in cells]))


def _first_clocks(model: SetUpModel, arrivals: Arrivals, source_m: np.ndarray, seed: int) -> np.ndarray:
    """Set each free clock, from those already set, as if the calls came from `source_m`.

    Seeds other than 0 move the clocks at random from there.
    """
    unknowns, rng = np.zeros(len(model.variance)), np.random.default_rng(seed)
    clock, is_set = model.clock_of[arrivals.hydrophone], ~model.free
    late_s = arrivals.after_s - travel(model.site, arrivals, source_m)[0]
    while not is_set.all():
        ahead_s = late_s - arrivals.mean(late_s, is_set[clock])[arrivals.call]
        shared = np.bincount(clock, np.isfinite(ahead_s), len(is_set)) * ~is_set
        if not shared.any():
            break
        each = int(shared.argmax())
        rows = np.flatnonzero((clock == each) & np.isfinite(ahead_s))
        rows = rows[np.argsort(arrivals.time_s[rows])]
        parts = np.array_split(rows, min(len(model.knots_s[each]) - 1, len(rows) // 10 + 1))
        when_s, error_s = (np.array([np.median(of[part]) for part in parts]) for of in (arrivals.time_s, ahead_s))
        error_s += rng.normal(0, 0.15 * model.crossing_s * bool(seed))
        unknowns[model.first_knot[each] : model.first_knot[each + 1]] = np.interp(model.knots_s[each], when_s, error_s)
        late_s, is_set[each] = late_s - (clock == each) * np.interp(arrivals.time_s, when_s, error_s), True
    return unknowns


def _start(adjuster: Adjuster, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return first values of the unknowns, of the calls' positions and of the noise."""
    model, arrivals = adjuster.model, adjuster.arrivals
    unknowns = _first_clocks(model, arrivals, adjuster.prior_m, seed)
    if model.free.any():
        return unknowns, adjuster.prior_m, 0.2 * model.crossing_s
    found_m = solve(model.site, arrivals, thorough=False).position_m[:, 0]
    source_m = np.where(adjuster.is_ping[:, None] | np.isnan(found_m), adjuster.prior_m, found_m)
    late_s = arrivals.after_s - travel(model.site, arrivals, source_m)[0]
    miss_s = np.abs(late_s - arrivals.mean(late_s)[arrivals.call])
    worst_s = max(np.median(miss_s[arrivals.hydrophone == one]) for one in np.unique(arrivals.hydrophone))
    return unknowns, source_m, 2 * float(worst_s)


def _steps(adjuster: Adjuster, fit: Adjustment) -> tuple[tuple[int, float, float], ...]:
    """Find where a clock's residuals jump and stay there, as when its recorder drops samples.

    Steps that were found before are kept if the fit gives them more than the clock could have wandered.
    """
    model, time_s = adjuster.model, adjuster.arrivals.time_s
    jumps = zip(model.steps, np.abs(model.jumps_s(fit.unknowns)), strict=True)
    steps = [step for step, jump_s in jumps if jump_s > _MULTIPATH_S + 5 * _UNSEEN_DRIFT * (step[2] - step[1])]
    least_s = max(10 * np.sqrt(np.median(adjuster.variance) + fit.noise_s**2), _MULTIPATH_S)
    for clock in np.unique(model.clock_of):
        rows = np.flatnonzero(model.clock_of[adjuster.arrivals.hydrophone] == clock)
        rows = rows[np.argsort(time_s[rows])]
        if len(rows) < 4 * _STEP_WINDOW:
            continue
        windows = sliding_window_view(fit.residual_s[rows], 2 * _STEP_WINDOW).reshape(-1, 2, _STEP_WINDOW)
        level_s = np.median(windows, axis=2)
        rise_s, scatter_s = np.abs(level_s[:, 1] - level_s[:, 0]), np.abs(windows - level_s[..., None]).mean((1, 2))
        clearness = np.where(rise_s > least_s, rise_s / (scatter_s + 0.1 * least_s), 0)
        for at in np.flatnonzero(clearness > 6).tolist():
            if at - max(at - _STEP_WINDOW, 0) == clearness[max(at - _STEP_WINDOW, 0) : at + _STEP_WINDOW].argmax():
                before_s, after_s = time_s[rows[at + _STEP_WINDOW - 1 : at + _STEP_WINDOW + 1]].tolist()
                step = int(clock), before_s, after_s
                steps += [step] * (step not in model.steps and step[1] < step[2])
    return tuple(sorted(steps))


def _is_believable(model: SetUpModel, fit: Adjustment, declared_s: float, checked: bool) -> bool:
    """A fault must explain the misfit, and lie within its own prior. So must an array that has no arrival to spare."""
    terms, roughest_s = model.to_terms @ fit.unknowns, _ROUGHEST * model.crossing_s
    if fit.faults or not checked or model.free.any():
        roughest_s = min(roughest_s, max(_MULTIPATH_S, 0.1 * roughest_s))
    variance = model.variance.copy()
    for fault in fit.faults:
        variance[fault.terms] += fault.variance
    declared = np.r_[SLOWNESS, HYDROPHONES : model.first_knot[0]] if checked else slice(None)
    return fit.noise_s <= max(3 * declared_s, roughest_s) and bool((terms**2 < _FURTHEST**2 * variance)[declared].all())


def _is_spread(model: SetUpModel, sample: Arrivals, fit: Adjustment) -> bool:
    """Whether the TDOAs vary by more than noise and drifting clocks would make those of a still animal vary."""
    travel_s, hub, spreads_s = travel(model.site, sample, fit.source_m)[0], np.bincount(sample.hydrophone).argmax(), []
    tdoa_s = travel_s - sample.mean(travel_s, sample.hydrophone == hub)[sample.call]
    for one in np.unique(sample.hydrophone):
        if (rows := (sample.hydrophone == one) & np.isfinite(tdoa_s)).sum() >= FEWEST_CALLS:
            line = np.polynomial.Polynomial.fit(sample.time_s[rows], tdoa_s[rows], 1)
            spreads_s.append(np.ptp(np.quantile(tdoa_s[rows] - line(sample.time_s[rows]), [0.2, 0.8])))
    noise_s = np.sqrt(np.median(sample.variance) + fit.noise_s**2)
    return max(spreads_s, default=0) > max(_LEAST_SPREAD * model.crossing_s, 8 * noise_s)
