"""Choose one lag on each hydrophone, or none, so that together they fit one place."""

from typing import NamedTuple

import numpy as np

from stenella.positions import Site, fit_arrivals
from stenella.records import Lag

_KEPT, _MOST_CASES = 6, 64  # of a beam search, which tests its cases in batches
_LEAST_ABSENT = 0.002  # no lag is taken as surer than this allows
_TAILS = 1.5  # sigmas are widened by this for the test, since their errors have heavy tails


class Choice(NamedTuple):
    lags: dict[int, Lag]  # by hydrophone, each with its probability given all the others
    place_m: np.ndarray  # NaN with fewer than three hydrophones
    covariance: np.ndarray


def choose_lags(
    options: dict[int, list[Lag]], reference: int, time_s: float, site: Site, greatest_s: np.ndarray
) -> Choice:
    """Return the likeliest set among each hydrophone's `options`, which are lags behind `reference`.

    A lag's probability supposes that any lag up to `greatest_s` (by hydrophone) could happen. For a set of them, that
    even prior is exchanged for the density of the delays if one animal made them all.
    """
    order = sorted(options, key=lambda hydrophone: -max(lag.probability for lag in options[hydrophone]))
    picks, log_weight = np.zeros((1, 0), int), np.zeros(1)
    tables = [_with_absence(options[hydrophone]) for hydrophone in order]
    for count, table in enumerate(tables, 1):
        picks = np.column_stack([picks.repeat(len(table), 0), np.tile(np.arange(len(table)), len(picks))])
        log_weight = (log_weight[:, None] + np.log(table[:, 2])).ravel()
        if count == len(order) or len(picks) * len(tables[count]) > _MOST_CASES:
            lags = np.stack([table[pick, :2] for table, pick in zip(tables, picks.T, strict=False)], axis=1)
            gain, place_m, covariance = _geometry(lags, order[:count], reference, time_s, site, greatest_s)
            best = np.argsort(-(log_weight + gain), kind="stable")[: _KEPT if count < len(order) else None]
            picks, log_weight, gain = picks[best], log_weight[best], gain[best]
    weight = np.exp(log_weight + gain - log_weight[0] - gain[0])
    sureness = weight @ (picks == picks[0]) / weight.sum()
    chosen = {
        hydrophone: options[hydrophone][pick]._replace(probability=float(sure))
        for hydrophone, pick, sure in zip(order, picks[0], sureness, strict=True)
        if pick < len(options[hydrophone])
    }
    return Choice(chosen, place_m[best[0]], covariance[best[0]])


def _with_absence(lags: list[Lag]) -> np.ndarray:
    return np.array([*lags, (np.nan, np.nan, max(1 - sum(lag.probability for lag in lags), _LEAST_ABSENT))])


def _geometry(
    lags: np.ndarray, hydrophones: list[int], reference: int, time_s: float, site: Site, greatest_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log odds that geometry adds to each case of `lags` (case, hydrophone, delay and sigma), and its fit."""
    arrival_s, sigma_s = np.full((2, len(lags), len(site)), np.nan)
    arrival_s[:, hydrophones], sigma_s[:, hydrophones] = lags[..., 0], lags[..., 1]
    arrival_s[:, reference], sigma_s[:, reference] = 0, np.fmin.reduce(lags[..., 1], axis=1) / 2
    fit = fit_arrivals(site, arrival_s, _TAILS * sigma_s, time_s)
    even = np.isfinite(lags[..., 0]) @ np.log(2 * greatest_s[hydrophones] + 1e-6)
    return np.where(np.isnan(fit.chi2), 0, fit.log_density + even), fit.place_m, fit.covariance
