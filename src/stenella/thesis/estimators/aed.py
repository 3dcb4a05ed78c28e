"""Adaptive eigenvalue decomposition (Benesty's method, in section 2.2.3 of the thesis), in the frequency domain."""

import numpy as np
from scipy import fft

from stenella.delays.gcc import parabolic_peak
from stenella.records import Curve, Delay

# The second response settles within a few passes. Later ones only trade the first response's peak for noise.
_PASSES = 6


def aed(audio: np.ndarray, rate_hz: float, *, max_delay_s: float, curve: bool = False) -> Delay:
    """The distance between the direct paths of the two channels' impulse responses, which are found blindly.

    Without noise x1 * h2 = x2 * h1, so u = (h2, -h1) is the eigenvector of the channels' covariance with the least
    eigenvalue. Equation 2.19 finds it by LMS, u <- (u - mu e x) / norm, from an impulse in the middle of h2.

    The thesis updates at every sample. Here an update takes the gradient of the whole clip, by FFT. Both channels
    first pass through one whitening filter, which keeps the relation above and bounds the eigenvalues by 1, so
    mu = 1 is stable at any level. The method states no sigma or confidence.
    """
    reach = int(max_delay_s * rate_hz)
    responses = blind_responses(audio, 2 * reach + 1)
    score = np.abs(responses[0, ::-1])
    score = np.roll(score, int(np.argmax(np.abs(responses[1]))) - reach)
    delay_s = (parabolic_peak(score, int(np.argmax(score))) - reach) / rate_hz if score.any() else np.nan
    whole = Curve(np.arange(-reach, reach + 1) / rate_hz, score) if curve else None
    return Delay(delay_s, np.nan, np.nan, curve=whole)


def blind_responses(audio: np.ndarray, taps: int) -> np.ndarray:
    """Estimates of h1 and h2, (2, taps), of unit norm together, with h2's direct path in the middle."""
    size = fft.next_fast_len(audio.shape[1] + taps, real=True)
    levels = np.maximum(audio.std(axis=1, keepdims=True), 1e-30)
    first, second = fft.rfft((audio / levels).astype(np.float32), size)
    power = np.abs(first) ** 2 + np.abs(second) ** 2
    heard = np.stack([-second, first]) / np.sqrt(power + np.float32(1e-6 * power.mean() + 1e-30))
    responses = np.zeros((2, taps), np.float32)
    responses[1, taps // 2] = 1
    for _ in range(_PASSES):
        error = (heard * fft.rfft(responses, size)).sum(axis=0)
        responses -= fft.irfft(heard.conj() * error, size)[:, :taps]
        responses /= np.linalg.norm(responses) + 1e-30
    return responses
