"""From a trained network's answers on validation examples to the sigma and confidence that it will state."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from stenella.thesis.estimators.learned import SoftmaxPeak

_NEAR_SPREADS = 5  # a greater error is a wrong peak, which is for the confidence to flag and not the sigma


def calibrate(peaks: Sequence[SoftmaxPeak], delays_s: np.ndarray) -> dict[str, dict[str, float]]:
    """Fit the scale of sigma and the curve from the softmax's peak to a confidence, and score the network.

    A delay of NaN marks a pair of different whistles, for which every answer is wrong.
    """
    found_s, spreads_s, heights = np.array(peaks).T
    errors_s = np.abs(found_s - delays_s)
    near = (errors_s / spreads_s)[errors_s < _NEAR_SPREADS * spreads_s]
    sigma_scale = float(np.sqrt(np.mean(near**2))) if len(near) else 1.0
    right = errors_s <= 3 * sigma_scale * spreads_s

    def misfit(line: np.ndarray) -> float:
        log_odds = line[0] * np.log(heights) + line[1]
        return -special.log_expit(np.where(right, log_odds, -log_odds)).sum() + 0.005 * line @ line

    slope, intercept = optimize.minimize(misfit, np.zeros(2)).x
    errors_ms = 1e3 * errors_s[np.isfinite(delays_s)]
    return {
        "calibration": {"sigma_scale": sigma_scale, "slope": float(slope), "intercept": float(intercept)},
        "scores": {
            "examples": len(errors_ms),
            "mean_ms": round(float(errors_ms.mean()), 2),
            "median_ms": round(float(np.median(errors_ms)), 2),
        },
    }
