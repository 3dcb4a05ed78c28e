"""Delays as distributions over lags (section 3.3.4), and the distance between two such distributions."""

import numpy as np

_LEAST_PROBABILITY = 1e-6  # table 2.3's 13.82 for cross-correlation is -ln of this


def gaussian_labels(delays_s: np.ndarray, max_delay_s: float, bins: int, sigma_bins: float = 1.0) -> np.ndarray:
    """Equation 3.7: a bell around the nearest of `bins` even lags from -max_delay_s to max_delay_s: (..., bins).

    Each sums to 1. A delay of NaN, for channels that share no sound, makes every lag equally likely.
    """
    nearest = np.round((np.asarray(delays_s) / max_delay_s + 1) / 2 * (bins - 1))
    bell = np.nan_to_num(np.exp(-0.5 * ((np.arange(bins) - nearest[..., None]) / sigma_bins) ** 2), nan=1)
    return (bell / bell.sum(axis=-1, keepdims=True)).astype(np.float32)


def q_kl(curves: np.ndarray, true_bins: np.ndarray) -> np.ndarray:
    """Equation 2.22 for each of (example, bin) curves: how far it is from an impulse at the true delay.

    The divergence is the mean of its two directions. An impulse's from itself is 0, so nothing is subtracted.
    A curve becomes a distribution by dropping its negative part, and no bin's probability is under 1e-6.
    """
    positive = np.maximum(curves, 0)
    found = np.maximum(positive / (positive.sum(axis=1, keepdims=True) + 1e-30), _LEAST_PROBABILITY)
    ideal = np.where(np.arange(curves.shape[1]) == true_bins[:, None], 1, _LEAST_PROBABILITY)
    return ((found - ideal) * np.log(found / ideal)).sum(axis=1) / 2
