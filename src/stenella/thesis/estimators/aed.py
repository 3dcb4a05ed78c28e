"""Adaptive eigenvalue decomposition (Benesty 2000; section 2.2.3 of the thesis), in the frequency domain."""

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, lsqr

from stenella.delays.gcc import parabolic_peak
from stenella.delays.sliding import peaks
from stenella.records import Curve, Delay

_ECHOES_S, _ECHOES_SHARE = 0.1, 1 / 12  # the length of the responses, unless that is more than this share of the clip
_ITERATIONS = 20
_DIRECT_SHARE = 0.75  # of the strongest tap, which an earlier one must reach to be taken for the direct path


def aed(audio: np.ndarray, rate_hz: float, *, max_delay_s: float, curve: bool = False) -> Delay:
    """The distance between the direct paths of the two channels' impulse responses, which are found blindly.

    Without noise x1 * h2 = x2 * h1, so u = (h2, -h1) is the eigenvector of the channels' covariance with the least
    eigenvalue (equation 2.18). The method states no sigma or confidence.
    """
    reach = int(max_delay_s * rate_hz)
    first, _ = blind_responses(audio, reach, int(min(_ECHOES_S * rate_hz, _ECHOES_SHARE * audio.shape[1])))
    score = np.abs(first[2 * reach :: -1])
    direct = max((index for index in peaks(score, 8, 2) if score[index] >= _DIRECT_SHARE * score.max()), default=0)
    delay_s = (parabolic_peak(score, direct) - reach) / rate_hz if score.any() else np.nan
    whole = Curve(np.arange(-reach, reach + 1) / rate_hz, score) if curve else None
    return Delay(delay_s, np.nan, np.nan, curve=whole)


def blind_responses(audio: np.ndarray, reach: int, echoes: int) -> np.ndarray:
    """Estimates of h1 and h2, of unit norm together. They last `echoes` taps beyond any delay of up to `reach`.

    Any filter that both share also solves the cross-relation, and one that comes before the direct paths would hide
    them. So h2 is made causal: its tap `reach` is its direct path, and nothing precedes that. The rest is least
    squares, solved by conjugate gradients where the thesis takes an LMS step at every sample. Both channels first
    pass through one whitening filter, which keeps the cross-relation and speeds the solution.
    """
    taps = 2 * reach + echoes + 1
    size = fft.next_fast_len(audio.shape[1] + taps, real=True)
    levels = np.maximum(audio.std(axis=1, keepdims=True), 1e-30)
    first, second = fft.rfft((audio / levels).astype(np.float32), size)
    power = np.abs(first) ** 2 + np.abs(second) ** 2
    heard = np.stack([-second, first]) / np.sqrt(power + np.float32(1e-6 * power.mean() + 1e-30))
    free, responses = np.ones((2, taps), np.float32), np.zeros((2, taps), np.float32)
    free[1, : reach + 1], responses[1, reach] = 0, 1

    def error(responses: np.ndarray) -> np.ndarray:
        return fft.irfft((heard * fft.rfft(responses.astype(np.float32), size)).sum(axis=0), size)

    def gradient(error: np.ndarray) -> np.ndarray:
        return (fft.irfft(heard.conj() * fft.rfft(error.astype(np.float32)), size)[:, :taps] * free).ravel()

    relation = LinearOperator((size, 2 * taps), lambda u: error(u.reshape(2, taps) * free), gradient, dtype=np.float32)
    responses += lsqr(relation, -error(responses), iter_lim=_ITERATIONS, atol=1e-3, btol=1e-3)[0].reshape(2, taps)
    return responses / np.linalg.norm(responses)
