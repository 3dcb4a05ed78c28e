"""Each call's positions and their weights, with bad arrivals left out; or the reason why it has none."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stenella.positions.solver import MISFIT_BELOW, Arrivals, Solutions, chance, departures_s, solve
from stenella.site.geometry import Site

LEAST_WEIGHT = 0.005
_BATCH = 10_000  # calls
_BAD_ARRIVALS = 0.02  # the prior share of arrivals that are an echo or another sound
_MOST_LEFT_OUT = 6
_HOPELESS_BELOW = 1e-6  # a misfit between this and MISFIT_BELOW only widens the ellipse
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
}


@dataclass(frozen=True, slots=True)
class Places:
    """A row for each solution of each call."""

    call: np.ndarray
    time_s: np.ndarray  # when the sound left
    place_m: np.ndarray
    covariance: np.ndarray
    weight: np.ndarray
    fresh_share: np.ndarray  # of the covariance that is new with each call; the rest is the set-up's, and lasts

    def where(self, keep: np.ndarray) -> "Places":
        return Places(*(getattr(self, column.name)[keep] for column in fields(self)))

    @staticmethod
    def joined(parts: "list[Places]") -> "Places":
        none = Places(np.zeros(0, int), np.zeros(0), np.zeros((0, 3)), np.zeros((0, 3, 3)), np.zeros(0), np.zeros(0))
        return Places(*(np.concatenate([getattr(part, at.name) for part in (none, *parts)]) for at in fields(Places)))

    def likeliest(self) -> np.ndarray:
        """The row of each call's best solution. Exact mirrors are always settled to the same side."""
        order = np.lexsort((self.place_m @ [0.6, 0.8, 0.1], self.weight.round(2), self.call))
        return order[np.diff(self.call[order], append=-1) != 0]


class Placed(NamedTuple):
    places: Places
    reason: np.ndarray  # (call,)
    azimuth_deg: np.ndarray  # (call,) from north, for a call that has one direction but no range
    residual_s: np.ndarray  # (arrival,) measured minus modelled, at the likeliest place
    left_out: np.ndarray  # (arrival,)


def place_calls(site: Site, arrivals: Arrivals) -> Placed:
    calls = np.arange(len(arrivals.call_s))
    parts = [_place(site, arrivals.of_calls(batch)[0], batch) for batch in np.split(calls, calls[_BATCH::_BATCH])]
    places, *columns = zip(*parts, strict=True)
    return Placed(Places.joined(list(places)), *map(np.concatenate, columns))


def _place(site: Site, arrivals: Arrivals, numbers: np.ndarray) -> Placed:
    found = solve(site, arrivals)
    kept, unsure = _leave_out_bad_arrivals(site, arrivals, found)
    good = arrivals.where(kept)
    found.log_density[_repeated(found)] = -np.inf
    fit, spare = chance(good, found), np.maximum(good.delay_counts - 3, 1)
    weight = np.exp(found.log_density - np.nan_to_num(found.total_log_density, neginf=0)[:, None])

    covariance = found.covariance * np.where(fit < MISFIT_BELOW, found.least_chi2 / spare, 1)[:, None, None, None]
    (xx, xy), (_, yy) = np.moveaxis(covariance[..., :2, :2], (2, 3), (0, 1))
    vagueness = np.sqrt((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)) / np.maximum(found.range_m, found.radius_m)
    # Delays are nearly linear in 1 / range, so range has a long tail: E[(1 / (1 + e) − 1)²] = σ² (1 + 9σ² + …).
    covariance[..., :2, :2] *= (1 + 9 * np.minimum(vagueness, 1) ** 2)[..., None, None]
    vague = np.where(vagueness > _VAGUEST_RANGE, weight, 0).sum(1) > 0.5
    reason = np.select(
        [good.delay_counts < 2, np.isnan(fit), unsure | (fit < _HOPELESS_BELOW), vague],
        [Reason.TOO_FEW, Reason.LOST_HYDROPHONES, Reason.MISFIT, Reason.NO_RANGE],
    )

    placed = reason == Reason.PLACED
    call, solution = np.nonzero(placed[:, None] & (weight >= LEAST_WEIGHT))
    place_m, weight = found.place_m[call, solution], weight[call, solution]
    each = good.of_calls(call)[0]
    lasting = lasting_variance(site, good)
    places = Places(
        numbers[call],
        each.call_s + each.mean(departures_s(site, each, place_m)),
        place_m,
        covariance[call, solution],
        weight / np.bincount(call, weight)[call],
        (good.mean(good.variance) / good.mean(good.variance + lasting))[call],
    )
    departure_s = departures_s(site, arrivals, np.where(placed[:, None], found.place_m[:, 0], np.nan))
    trust = kept / (arrivals.variance + lasting_variance(site, arrivals))
    one_island = (good.delay_counts == good.counts - 1)[arrivals.call]
    residual_s = np.where(one_island, departure_s - arrivals.mean(departure_s, trust)[arrivals.call], np.nan)
    azimuth_deg = np.where(reason == Reason.NO_RANGE, _azimuths_deg(site, good, found), np.nan)
    return Placed(places, reason, azimuth_deg, residual_s, ~kept & placed[arrivals.call])


def _repeated(found: Solutions) -> np.ndarray:
    """Solutions within a third of a sigma of an earlier one. Minima at several depths can lie on one ridge."""
    sigma_m = np.sqrt(np.diagonal(found.covariance, axis1=2, axis2=3).clip(0))
    same = (np.abs(found.place_m[:, :, None] - found.place_m[:, None]) < sigma_m[:, None] / 3).all(axis=3)
    return np.tril(same, -1).any(axis=2)


def lasting_variance(site: Site, arrivals: Arrivals) -> np.ndarray:
    """What the errors of the set-up add to each arrival, in s²."""
    spread_s = arrivals.after_s - arrivals.mean(arrivals.after_s)[arrivals.call]
    own = (site.sigma_m / site.medium.speed_m_s) ** 2 + site.clock_sigma_s**2 * site.recorders.any()
    return own[arrivals.hydrophone] + (site.medium.relative_sigma * spread_s) ** 2


def _leave_out_bad_arrivals(site: Site, arrivals: Arrivals, found: Solutions) -> tuple[np.ndarray, np.ndarray]:
    """Try each misfitting call without each of its arrivals in turn, and update `found` where that is likelier.

    Returns the arrivals kept, and the calls for which it is unclear which to leave out.
    """
    kept, unsure = np.ones(len(arrivals.call), bool), np.zeros(len(arrivals.call_s), bool)
    trying = ~unsure
    for _ in range(_MOST_LEFT_OUT):
        good = arrivals.where(kept)
        trying &= (chance(good, found) < MISFIT_BELOW) & (good.delay_counts > 2)
        suspects = np.flatnonzero(trying[good.call])
        if not len(suspects):
            break
        call = good.call[suspects]
        trials, rows = good.of_calls(call)
        trials = trials.where(rows != suspects[trials.call])
        tried = solve(site, trials, thorough=False)
        # A bad arrival could have been anywhere within the time that sound takes to cross the array.
        merit = tried.total_log_density + np.log(_BAD_ARRIVALS * site.medium.speed_m_s / (2 * found.radius_m[call, 0]))
        order = np.lexsort((-merit, call))
        best = order[np.diff(call[order], prepend=-1) != 0]
        best = best[merit[best] > found.total_log_density[call[best]]]
        trying = np.isin(np.arange(len(trying)), call[best])
        total = np.full(len(trying), -np.inf)
        np.logaddexp.at(total, call, merit)
        # With nothing to spare, any choice fits more or less, and each gives another place.
        last = trials.delay_counts[best] <= 3
        unsure[call[best]] = last & (merit[best] - total[call[best]] < np.log(0.8))
        kept[np.flatnonzero(kept)[suspects[best]]] = False
        for column, better in zip(found, solve(site, trials.of_calls(best)[0]), strict=True):
            column[call[best]] = better
    return kept, unsure


def _azimuths_deg(site: Site, arrivals: Arrivals, found: Solutions) -> np.ndarray:
    hydrophone_m = site.place_m(arrivals.hydrophone, arrivals.time_s)
    middle_m = arrivals.mean(hydrophone_m[:, 1]) + 1j * arrivals.mean(hydrophone_m[:, 0])
    away_m = found.place_m[..., 1] + 1j * found.place_m[..., 0] - middle_m[:, None]
    across = np.stack([away_m.real, -away_m.imag], -1)[:, 0] / np.abs(away_m[:, :1]).clip(1e-9) ** 2
    variance = np.einsum("ci,cij,cj->c", across, found.covariance[:, 0, :2, :2], across)
    rivals = (found.log_density > found.log_density[:, :1] - 3) & (
        np.abs(np.angle(away_m * away_m[:, :1].conj())) > 0.2
    )
    return np.where((variance < 0.2**2) & ~rivals.any(1), np.degrees(np.angle(away_m[:, 0])) % 360, np.nan)
