"""The chance that a whistle is found, fitted to the simulated whistles of the recall test.

The model is a logistic regression with a ceiling, as for a psychometric function with lapses:

    P(found) = ceiling / (1 + exp(-(level - threshold) / spread))

The threshold follows the noise at the whistles' frequencies. Random effects for each hydrophone, day and hour take up
what the noise level does not show, such as clicks, machines or a chorus.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from stenella.ecology.levels import band_centres_hz
from stenella.results.lookup import rows_by

FEWEST_PROBES = 12
_SERIES = ["recording", "hydrophone"]

# Gaussian priors as (mean, sigma), in logits. The means are those of fits to white noise and to sea noise, and matter
# only in a run of a few minutes. A logit is about 2 dB.
_INTERCEPT, _PER_DB_OF_EXCESS, _PER_DB_OF_NOISE, _CEILING = (0.0, 30.0), (0.5, 0.25), (0.0, 0.1), (4.0, 1.5)
_EFFECT_SIGMAS = {np.inf: 1.0, 86_400: 0.6, 3600: 0.35}  # by the seconds for which a hydrophone's effect holds
_MOST_STEPS, _SMALLEST_STEP = 30, 0.02  # in logits
_BISECTIONS = 14


@dataclass(frozen=True, slots=True)
class Detectability:
    """`thresholds_db` has an entry for each row of the noise table, which is NaN where the audio was silent."""

    thresholds_db: np.ndarray
    spread_db: float
    ceiling: float

    def chance(self, above_threshold_db: np.ndarray) -> np.ndarray:
        return self.ceiling * expit(above_threshold_db / self.spread_db)

    def recall(self, level_db: np.ndarray, rows: np.ndarray, bins: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """The share found in each bin of time, of whistles at that bin's `level_db`.

        Each of `rows` of the noise table lasts for `seconds` within the bin that `bins` gives.
        """
        found_s = np.nan_to_num(self.chance(level_db[bins] - self.thresholds_db[rows])) * seconds
        total_s = np.bincount(bins, seconds, len(level_db))
        known = (total_s > 0) & np.isfinite(level_db)
        return np.bincount(bins, found_s, len(level_db)) / np.where(known, total_s, np.nan)

    def half_recall_db(self, rows: np.ndarray, bins: np.ndarray, seconds: np.ndarray, count: int) -> np.ndarray:
        """The level at which half of the whistles in each of `count` bins are found; NaN if there is none."""
        thresholds_db = self.thresholds_db[rows]
        low_db = np.full(count, np.fmin.reduce(thresholds_db, initial=np.nan))
        high_db = np.full(count, np.fmax.reduce(thresholds_db, initial=np.nan) + 10 * self.spread_db)
        reached = self.recall(high_db, rows, bins, seconds) > 0.5
        for _ in range(_BISECTIONS):
            middle_db = (low_db + high_db) / 2
            enough = self.recall(middle_db, rows, bins, seconds) > 0.5
            low_db, high_db = np.where(enough, low_db, middle_db), np.where(enough, middle_db, high_db)
        return np.where(reached, high_db, np.nan)


def fit_detectability(noise: pd.DataFrame, probes: pd.DataFrame) -> Detectability | None:
    """Fit the rows of recall.csv, given those of noise.csv. Returns None if there are too few."""
    if len(probes) < FEWEST_PROBES or noise.empty:
        return None
    masking_db = _masking_db(noise, probes["mean_hz"].to_numpy(float))
    rows = rows_holding(noise, probes)
    usable = (rows >= 0) & np.isfinite(masking_db[rows])
    rows, found = rows[usable], probes["found"].to_numpy(float)[usable]
    if len(rows) < FEWEST_PROBES:
        return None
    excess_db = probes["level_db"].to_numpy(float)[usable] - masking_db[rows]
    typical_db = float(np.median(excess_db))

    series = noise.groupby(_SERIES, sort=False).ngroup().to_numpy()
    louder_db = np.nan_to_num(masking_db - pd.Series(masking_db).groupby(series).transform("median").to_numpy())
    # Each row of the design has one entry for the level, the noise and the intercept, and one for each random effect.
    priors = [_PER_DB_OF_EXCESS, _PER_DB_OF_NOISE, _INTERCEPT]
    effects = [np.full(len(noise), 2)]
    for length_s, sigma in _EFFECT_SIGMAS.items():
        groups = pd.factorize(series + 1j * np.trunc(noise["start_s"].to_numpy(float) / length_s))[0]
        effects.append(len(priors) + groups)
        priors += [(0.0, sigma)] * (groups.max() + 1)
    columns, entries = (np.ones((len(rows), 2 + len(effects)), kind) for kind in (np.int32, float))
    columns[:, 0], columns[:, 2:] = 0, np.column_stack(effects)[rows]
    entries[:, 0], entries[:, 1] = excess_db - typical_db, louder_db[rows]
    weights, ceiling = _fisher_scoring(columns, entries, found, *np.array([*priors, _CEILING]).T)
    if weights[0] <= 0:  # louder whistles were not found more often, so there is no threshold
        return None
    logits = weights[1] * louder_db + sum(weights[effect] for effect in effects)
    return Detectability(masking_db + typical_db - logits / weights[0], 1 / weights[0], ceiling)


def rows_holding(noise: pd.DataFrame, probes: pd.DataFrame) -> np.ndarray:
    """The row of `noise` in which each probe starts, or -1."""
    found, series = np.full(len(probes), -1), rows_by(noise, *_SERIES)
    starts_s, probed_s = noise["start_s"].to_numpy(float), probes["start_s"].to_numpy(float)
    for name, own in rows_by(probes, *_SERIES).items():
        if name in series:
            rows = series[name][np.argsort(starts_s[series[name]])]
            found[own] = rows[np.searchsorted(starts_s[rows][1:], probed_s[own], "right")]
    return found


def _masking_db(noise: pd.DataFrame, probes_hz: np.ndarray) -> np.ndarray:
    """The mean of each row's band levels, weighted by the number of probes in each band."""
    centres_hz = band_centres_hz(noise.columns)
    if not centres_hz:
        return noise["noise_db"].to_numpy(float)
    log_centres = np.log(list(centres_hz.values()))
    nearest = np.searchsorted((log_centres[1:] + log_centres[:-1]) / 2, np.log(probes_hz))
    sums_db, total = np.zeros((2, len(noise)))
    for column, weight in zip(centres_hz, np.bincount(nearest), strict=False):
        levels_db = noise[column].to_numpy(float)
        sums_db += weight * np.nan_to_num(levels_db)
        total += weight * np.isfinite(levels_db)
    return sums_db / np.where(total > 0, total, np.nan)


def _fisher_scoring(
    columns: np.ndarray, entries: np.ndarray, found: np.ndarray, means: np.ndarray, sigmas: np.ndarray
) -> tuple[np.ndarray, float]:
    """The most probable weights and ceiling, for a sparse design whose rows have these `entries` in these `columns`.

    The last prior is that of the ceiling's logit.
    """
    from scipy import sparse
    from scipy.sparse.linalg import cg

    values, shape = means.copy(), (len(found), len(means))
    indices = np.column_stack([columns, np.full(len(found), len(means) - 1, np.int32)])
    row_starts = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int32)
    for _ in range(_MOST_STEPS):
        curve, ceiling = expit(np.einsum("ij,ij->i", entries, values[columns])), expit(values[-1])
        chance = (ceiling * curve).clip(1e-9, 1 - 1e-9)
        odds_root = np.sqrt(chance / (1 - chance))
        # The derivatives of the chance, and the residuals, are each divided by the outcome's standard deviation.
        slopes = np.column_stack([entries * (odds_root * (1 - curve))[:, None], odds_root * (1 - ceiling)])
        jacobian = sparse.csr_array((slopes.ravel(), indices.ravel(), row_starts), shape)
        gradient = jacobian.T @ ((found - chance) * odds_root / chance) - (values - means) / sigmas**2
        information = jacobian.T @ jacobian + sparse.diags_array(sigmas**-2)
        step = cg(information, gradient, M=sparse.diags_array(1 / information.diagonal()))[0]
        values += step / max(np.abs(step).max(), 1)  # a step of over one logit may overshoot
        if np.abs(step).max() < _SMALLEST_STEP:
            break
    return values[:-1], float(expit(values[-1]))
