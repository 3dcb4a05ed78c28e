"""Choose one lag on each hydrophone, or none, so that together they fit one position."""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from stenella.calls.array_view import ArrayView
from stenella.positions import fit_arrivals
from stenella.records import Lag

_KEPT, _MOST_CASES = 8, 100  # of a beam search, which tests its cases in batches
_LEAST_ABSENT = 0.002  # no lag is taken as surer than this allows
_TAILS = 1.5  # sigmas are widened by this for the test, since their errors have heavy tails


class _Case(NamedTuple):
    log_weight: float  # before geometry
    picks: tuple[int, ...]
    lags: tuple[Lag, ...]


def choose_lags(
    view: ArrayView,
    reference: int,
    time_s: float,
    options: dict[int, list[Lag]],
    settled: dict[int, Lag],
    guesses: Container[Lag] = (),
) -> dict[int, tuple[int, float]]:
    """Return, for each hydrophone that heard the sound, the index of its lag in `options` and that lag's probability.

    All are lags behind `reference`. An option's own probability supposes that every possible lag is equally likely.
    For a set of them and the `settled` ones, that prior is exchanged for their density if one animal made them all.
    `guesses` are options that have not been measured. They may be chosen, but take no probability from the choice.
    """
    order = sorted(options, key=lambda hydrophone: -options[hydrophone][0].probability)
    cases = [_Case(0.0, (), tuple(settled.values()))]
    for count, hydrophone in enumerate(order, 1):
        absent = Lag(math.nan, math.nan, max(1 - sum(lag.probability for lag in options[hydrophone]), _LEAST_ABSENT))
        cases = [
            _Case(case.log_weight + math.log(lag.probability), (*case.picks, pick), (*case.lags, lag))
            for pick, lag in enumerate((*options[hydrophone], absent))
            for case in cases
        ]
        overdetermined = count + len(settled) >= 3  # with the reference, four arrivals
        if count == len(order) or (overdetermined and len(cases) > _MOST_CASES / 4):
            cases = sorted(cases, key=lambda case: -case.log_weight)[:_MOST_CASES]
            lags = np.array([case.lags for case in cases])
            score = _geometry(view, reference, time_s, [*settled, *order[:count]], lags)
            score += [case.log_weight for case in cases]
            best = np.argsort(-score, kind="stable")[: _KEPT if count < len(order) else None]
            cases, score = [cases[at] for at in best], score[best]
    picks, weight = np.array([case.picks for case in cases]), np.exp(score - score[0])
    weight[1:] *= [not any(lag in guesses for lag in case.lags) for case in cases[1:]]
    probability = weight @ (picks == picks[0]) / weight.sum()
    return {
        hydrophone: (pick, sure)
        for hydrophone, pick, sure in zip(order, cases[0].picks, probability.tolist(), strict=True)
        if pick < len(options[hydrophone])
    }


def _geometry(view: ArrayView, reference: int, time_s: float, hydrophones: list[int], lags: np.ndarray) -> np.ndarray:
    """Return the log odds that geometry adds to each case of `lags` (case, hydrophone, the fields of a lag)."""
    if len(hydrophones) < 2:
        return np.zeros(len(lags))
    arrival_s, sigma_s = np.full((2, len(lags), len(view.site)), np.nan)
    arrival_s[:, hydrophones], sigma_s[:, hydrophones] = lags[..., 0], lags[..., 1]
    arrival_s[:, reference], sigma_s[:, reference] = 0, np.fmin.reduce(lags[..., 1], axis=1) / 2
    fit = fit_arrivals(view.site, arrival_s, _TAILS * sigma_s, time_s)
    even = np.isfinite(lags[..., 0]) @ np.log(2 * view.greatest_s[reference, hydrophones] + 1e-6)
    log_odds = np.where(np.isnan(fit.chi2), 0, fit.log_density + even)
    # Two TDOAs nearly always fit some position. Their density shows only how the prior spreads over range, so it may
    # rule them out but is no evidence for them against a set of three that fits as well.
    return np.where(np.isfinite(arrival_s).sum(axis=1) < 4, np.minimum(log_odds, 0), log_odds)
