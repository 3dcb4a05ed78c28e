"""Each call's own positions and their weights, with outliers left out; or the reason why it has none."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stenella.positions.arrivals import Arrivals, best_in_each, concatenate
from stenella.positions.solver import MISFIT_P_VALUE, SetUpErrors, Solutions, p_value, solve, travel
from stenella.records import Positions
from stenella.site.geometry import Site

LEAST_WEIGHT = 0.005
NO_POSITIONS = Positions(
    np.zeros(0, int), np.zeros(0), np.zeros((0, 3)), np.zeros((0, 3, 3)), np.zeros((0, 3, 3)), np.zeros(0)
)
_BATCH = 5000  # calls
_OUTLIERS = 0.02  # the prior share of arrivals that are an echo or another sound
_MOST_LEFT_OUT = 6
_HOPELESS_P_VALUE = 1e-6  # a misfit between this and MISFIT_P_VALUE only widens the ellipse
_VAGUEST_RANGE = 0.25  # sigma over range, beyond which a solution is only a direction


class Reason(IntEnum):
    """Why a call has no position."""

    PLACED = 0
    NO_DELAY = 1
    IMPOSSIBLE = 2
    CONTRADICTION = 3
    LOST_HYDROPHONES = 4
    TOO_FEW = 5
    MISFIT = 6
    NO_RANGE = 7
    NO_TRACK = 8
    SHORT_TRACK = 9
    SET_ASIDE = 10
    MACHINE = 11
    UNKNOWN_CLOCKS = 12
    WRONG_SET_UP = 13


EXPLANATIONS = {
    Reason.NO_DELAY: "no usable delay",
    Reason.IMPOSSIBLE: "delays longer than sound takes between the hydrophones",
    Reason.CONTRADICTION: "delays that contradict each other",
    Reason.LOST_HYDROPHONES: "at a time when the hydrophones' places are not known",
    Reason.TOO_FEW: "heard on two hydrophones, where a position needs three",
    Reason.MISFIT: "no place in the water fits, and too few hydrophones heard it to tell which delay is wrong",
    Reason.NO_RANGE: "the delays give a direction but no range",
    Reason.NO_TRACK: "on no track of bearings",
    Reason.SHORT_TRACK: "on a track whose bearings do not cross well enough to give a range",
    Reason.SET_ASIDE: "too few hydrophones are left once those with a fault are set aside",
    Reason.UNKNOWN_CLOCKS: "heard on recorders whose clocks are not known",
    Reason.WRONG_SET_UP: "the set-up does not fit the calls",
}


class Placed(NamedTuple):
    positions: Positions
    reason: np.ndarray  # (call,)
    azimuth_deg: np.ndarray  # (call,) from north, for a call that has one direction but no range
    outlier: np.ndarray  # (arrival,)


def likeliest(positions: Positions) -> np.ndarray:
    """Return the row of each call's best solution. Exact mirrors are always settled to the same side."""
    order = np.lexsort((positions.position_m @ [0.6, 0.8, 0.1], positions.weight.round(2), positions.call))
    return order[np.diff(positions.call[order], append=-1) != 0]


def place_calls(site: Site, arrivals: Arrivals, errors: SetUpErrors) -> Placed:
    calls, parts = np.arange(len(arrivals.call_s)), []
    for batch in np.split(calls, calls[_BATCH::_BATCH]):
        own, rows = arrivals.of_calls(batch)
        parts.append(_place(site, own, errors.of_rows(rows), batch))
    positions, *columns = zip(*parts, strict=True)
    return Placed(concatenate(positions), *map(np.concatenate, columns))


def _place(site: Site, arrivals: Arrivals, errors: SetUpErrors, numbers: np.ndarray) -> Placed:
    found = solve(site, arrivals, errors)
    kept, ambiguous = _reject_outliers(site, arrivals, errors, found)
    good = arrivals.where(kept)
    found.log_density[_repeated(found)] = -np.inf
    fit, spare = p_value(good, found), np.maximum(good.tdoa_counts - 3, 1)
    weight = np.exp(found.log_density - np.nan_to_num(found.total_log_density, neginf=0)[:, None])

    covariance = found.covariance * np.where(fit < MISFIT_P_VALUE, found.least_chi2 / spare, 1)[:, None, None, None]
    (xx, xy), (_, yy) = np.moveaxis(covariance[..., :2, :2], (2, 3), (0, 1))
    relative_sigma = np.sqrt((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)) / np.maximum(found.range_m, found.radius_m)
    # TDOAs are nearly linear in 1 / range, so range has a long tail: E[(1 / (1 + e) − 1)²] = σ² (1 + 9σ² + …).
    covariance[..., :2, :2] *= (1 + 9 * np.minimum(relative_sigma, 1) ** 2)[..., None, None]
    vague = np.where(relative_sigma > _VAGUEST_RANGE, weight, 0).sum(1) > 0.5
    reason = np.select(
        [good.tdoa_counts < 2, ambiguous | ~(fit > _HOPELESS_P_VALUE), vague],
        [Reason.TOO_FEW, Reason.MISFIT, Reason.NO_RANGE],
    )

    least = np.where(relative_sigma > _VAGUEST_RANGE, 0.1, LEAST_WEIGHT)  # a mere direction would fit any track
    call, solution = np.nonzero((reason == Reason.PLACED)[:, None] & (weight >= least))
    position_m, covariance, weight = (column[call, solution] for column in (found.position_m, covariance, weight))
    each = good.of_calls(call)[0]
    travel_s, gradient = travel(site, each, position_m)
    time_s = each.call_s + each.mean(each.after_s - travel_s, (each.component == 0) + 1e-9)
    own = _own_covariance(each, gradient, covariance)
    positions = Positions(numbers[call], time_s, position_m, covariance, own, weight / np.bincount(call, weight)[call])
    azimuth_deg = np.where(reason == Reason.NO_RANGE, _azimuths_deg(site, good, found), np.nan)
    return Placed(positions, reason, azimuth_deg, ~kept & (reason == Reason.PLACED)[arrivals.call])


def _own_covariance(arrivals: Arrivals, gradient: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the covariance that each position would have with an exact set-up. It is never above the whole."""
    group = np.unique(
        arrivals.call * (arrivals.component.max(initial=0) + 1) + arrivals.component, return_inverse=True
    )[1]
    weight = 1 / (arrivals.variance + 1e-14)
    means = np.stack([np.bincount(group, weight * axis) / np.bincount(group, weight) for axis in gradient.T], 1)
    slope = (gradient - means[group]) * np.sqrt(weight)[:, None]
    information = np.zeros_like(covariance)
    np.add.at(information, arrivals.call, slope[:, :, None] * slope[:, None, :])
    root = np.linalg.cholesky(covariance + (1e-12 + 1e-9 * covariance) * np.eye(3))
    values, vectors = np.linalg.eigh(root.swapaxes(1, 2) @ information @ root)
    root = root @ vectors / np.sqrt(values.clip(1))[:, None, :]
    return root @ root.swapaxes(1, 2)


def _repeated(found: Solutions) -> np.ndarray:
    """Mark solutions within a third of a sigma of an earlier one. Minima at several depths can lie on one ridge."""
    sigma_m = np.sqrt(np.diagonal(found.covariance, axis1=2, axis2=3).clip(0))
    same = (np.abs(found.position_m[:, :, None] - found.position_m[:, None]) < sigma_m[:, None] / 3).all(axis=3)
    return np.tril(same, -1).any(axis=2)


def _reject_outliers(
    site: Site, arrivals: Arrivals, errors: SetUpErrors, found: Solutions
) -> tuple[np.ndarray, np.ndarray]:
    """Try each misfitting call without each of its arrivals in turn, and update `found` where that is likelier.

    Returns the arrivals kept, and the calls for which it is unclear which is the outlier.
    """
    kept, ambiguous = np.ones(len(arrivals.call), bool), np.zeros(len(arrivals.call_s), bool)
    trying = ~ambiguous
    for _ in range(_MOST_LEFT_OUT):
        good, source = arrivals.where(kept), np.flatnonzero(kept)
        trying &= (p_value(good, found) < MISFIT_P_VALUE) & (good.tdoa_counts > 2)
        if not trying.any():
            break
        trials, rows, dropped = good.without_each(np.flatnonzero(trying))
        call = good.call[dropped]
        tried = solve(site, trials, errors.of_rows(source[rows]), thorough=False)
        # An outlier could have been anywhere within the time that sound takes to cross the array.
        score = tried.total_log_density + np.log(_OUTLIERS * site.medium.speed_m_s / (2 * found.radius_m[call, 0]))
        best = best_in_each(call, score)
        best = best[score[best] > found.total_log_density[call[best]]]
        trying = np.isin(np.arange(len(trying)), call[best])
        total = np.full(len(trying), -np.inf)
        np.logaddexp.at(total, call, score)
        # With nothing to spare, any choice fits more or less, and each gives another position.
        ambiguous[call[best]] = (trials.tdoa_counts[best] <= 3) & (score[best] - total[call[best]] < np.log(0.8))
        kept[source[dropped[best]]] = False
        chosen, within = trials.of_calls(best)
        for column, better in zip(found, solve(site, chosen, errors.of_rows(source[rows[within]])), strict=True):
            column[call[best]] = better
    return kept, ambiguous


def _azimuths_deg(site: Site, arrivals: Arrivals, found: Solutions) -> np.ndarray:
    hydrophone_m = site.position_m(arrivals.hydrophone, arrivals.time_s)
    middle_m = arrivals.mean(hydrophone_m[:, 1]) + 1j * arrivals.mean(hydrophone_m[:, 0])
    away_m = found.position_m[..., 1] + 1j * found.position_m[..., 0] - middle_m[:, None]
    across = np.stack([away_m.real, -away_m.imag], -1)[:, 0] / np.abs(away_m[:, :1]).clip(1e-9) ** 2
    variance = np.einsum("ci,cij,cj->c", across, found.covariance[:, 0, :2, :2], across)
    apart = np.abs(np.angle(away_m * away_m[:, :1].conj())) > 0.2
    rivals = (found.log_density > found.log_density[:, :1] - 3) & apart
    return np.where((variance < 0.2**2) & ~rivals.any(1), np.degrees(np.angle(away_m[:, 0])) % 360, np.nan)
