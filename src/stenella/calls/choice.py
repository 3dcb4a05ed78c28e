"""Choose one lag on each hydrophone, or none, so that together they fit one place."""

import numpy as np

from stenella.calls.span import Span
from stenella.positions import fit_arrivals
from stenella.records import Lag

_KEPT, _MOST_CASES = 8, 100  # of a beam search, which tests its cases in batches
_LEAST_ABSENT = 0.002  # no lag is taken as surer than this allows
_TAILS = 1.5  # sigmas are widened by this for the test, since their errors have heavy tails


def choose_lags(
    span: Span, reference: int, time_s: float, options: dict[int, list[Lag]], settled: dict[int, Lag]
) -> dict[int, tuple[int, float]]:
    """Return, for each hydrophone that heard the sound, the place of its lag in `options` and that lag's probability.

    All are lags behind `reference`. An option's own probability supposes that every possible lag is equally likely.
    For a set of them and the `settled` ones, that prior is exchanged for their density if one animal made them all.
    """
    order = sorted(options, key=lambda hydrophone: -options[hydrophone][0].probability)
    tables = [_with_absence(options[hydrophone]) for hydrophone in order]
    known = np.reshape(list(settled.values()), (-1, 3))
    picks, log_weight = np.zeros((1, 0), int), np.zeros(1)
    for count, table in enumerate(tables, 1):
        picks = np.column_stack([picks.repeat(len(table), 0), np.tile(np.arange(len(table)), len(picks))])
        log_weight = (log_weight[:, None] + np.log(table[:, 2])).ravel()
        telling = count + len(settled) >= 3  # with the reference, four arrivals
        if count == len(order) or (telling and len(picks) * len(tables[count]) > _MOST_CASES):
            likely = np.argsort(-log_weight, kind="stable")[:_MOST_CASES]
            picks, log_weight = picks[likely], log_weight[likely]
            lags = np.stack([table[pick] for table, pick in zip(tables, picks.T, strict=False)], axis=1)
            lags = np.concatenate([lags, np.broadcast_to(known, (len(lags), *known.shape))], axis=1)
            score = log_weight + _geometry(span, reference, time_s, [*order[:count], *settled], lags)
            best = np.argsort(-score, kind="stable")[: _KEPT if count < len(order) else None]
            picks, log_weight, score = picks[best], log_weight[best], score[best]
    weight = np.exp(score - score[0])
    sureness = weight @ (picks == picks[0]) / weight.sum()
    return {
        hydrophone: (int(pick), float(sure))
        for hydrophone, pick, sure in zip(order, picks[0], sureness, strict=True)
        if pick < len(options[hydrophone])
    }


def _with_absence(lags: list[Lag]) -> np.ndarray:
    return np.array([*lags, (np.nan, np.nan, max(1 - sum(lag.probability for lag in lags), _LEAST_ABSENT))])


def _geometry(span: Span, reference: int, time_s: float, hydrophones: list[int], lags: np.ndarray) -> np.ndarray:
    """Return the log odds that geometry adds to each case of `lags` (case, hydrophone, the fields of a lag)."""
    if len(hydrophones) < 2:
        return np.zeros(len(lags))
    arrival_s, sigma_s = np.full((2, len(lags), len(span.site)), np.nan)
    arrival_s[:, hydrophones], sigma_s[:, hydrophones] = lags[..., 0], lags[..., 1]
    arrival_s[:, reference], sigma_s[:, reference] = 0, np.fmin.reduce(lags[..., 1], axis=1) / 2
    fit = fit_arrivals(span.site, arrival_s, _TAILS * sigma_s, time_s)
    even = np.isfinite(lags[..., 0]) @ np.log(2 * span.greatest_s[reference, hydrophones] + 1e-6)
    return np.where(np.isnan(fit.chi2), 0, fit.log_density + even)
