"""Generalised cross-correlation: R(lag) = inverse transform of W(f) G12(f), where G12 = X2 conj(X1).

Knapp and Carter (1976), "The generalized correlation method for estimation of time delay".

| Weighting | W(f)                     |
| --------- | ------------------------ |
| `xcorr`   | 1                        |
| `phat`    | 1 / abs(G12)             |
| `roth`    | 1 / G11                  |
| `scot`    | 1 / sqrt(G11 G22)        |
| `ml`      | C / (abs(G12) (1 - C)), with C = abs(G12)² / (G11 G22) |

On one periodogram C is 1 and `scot` equals `phat`, so the last three average their spectra over neighbouring bins.
A delay turns the cross-spectrum's phase from bin to bin, so `ml` first removes the delay that `scot` finds.
"""

from typing import Literal, get_args

import numpy as np
from scipy import fft

from stenella.delays.phasors import phasors
from stenella.records import Curve, Delay

Weighting = Literal["xcorr", "phat", "scot", "roth", "ml"]
WEIGHTINGS: tuple[Weighting, ...] = get_args(Weighting)

_FLOOR = 1e-12  # of a spectrum's peak: keeps empty bins quiet
_MOST_COHERENT = 0.99  # so that no single band takes all of the weight


def gcc(
    audio: np.ndarray, rate_hz: float, *, max_delay_s: float, curve: bool = False, weighting: Weighting = "phat"
) -> Delay:
    """The lag of the correlation's highest peak. These methods state no sigma or confidence."""
    score = correlation(audio, int(max_delay_s * rate_hz), weighting)
    reach = len(score) // 2
    delay_s = (parabolic_peak(score, int(np.argmax(score))) - reach) / rate_hz if score.any() else np.nan
    whole = Curve(np.arange(-reach, reach + 1) / rate_hz, score) if curve else None
    return Delay(delay_s, np.nan, np.nan, curve=whole)


def correlation(audio: np.ndarray, reach: int, weighting: Weighting) -> np.ndarray:
    """The weighted correlation of (2, sample) audio at lags of -reach to reach samples."""
    size = fft.next_fast_len(audio.shape[1] + reach + 1, real=True)
    first, second = (fft.rfft(_padded(channel, size), overwrite_x=True) for channel in audio)
    cross = second * first.conj()
    if weighting == "phat":
        cross *= _inverse(np.abs(cross))
    elif weighting != "xcorr":
        cross *= _averaged_weights(first, second, cross, size, reach, weighting)
    return around_zero(fft.irfft(cross, size), reach)


def around_zero(circular: np.ndarray, reach: int) -> np.ndarray:
    """Lags -reach to reach of a circular correlation, along the last axis."""
    return np.concatenate([circular[..., circular.shape[-1] - reach :], circular[..., : reach + 1]], axis=-1)


def parabolic_peak(score: np.ndarray, index: int) -> float:
    """Where the parabola through a peak and its two neighbours is highest."""
    if not 0 < index < len(score) - 1:
        return float(index)
    before, top, after = map(float, score[index - 1 : index + 2])
    bend = 2 * top - before - after
    return index + 0.5 * (after - before) / bend if bend > 0 else float(index)


def _padded(channel: np.ndarray, size: int) -> np.ndarray:
    """At a level that cannot overflow single precision, whatever the recording's."""
    padded = np.zeros(size, np.float32)
    np.multiply(channel, 1 / max(channel.max(), -float(channel.min()), 1e-30), out=padded[: len(channel)])
    return padded


def _averaged_weights(
    first: np.ndarray, second: np.ndarray, cross: np.ndarray, size: int, reach: int, weighting: Weighting
) -> np.ndarray:
    width = max(round(np.sqrt(len(cross)) / 4), 4)  # both resolution and averaging grow with the clip

    def averaged(spectrum: np.ndarray) -> np.ndarray:
        starts = np.arange(0, max(len(spectrum) - width, 0) + 1, width)
        counts = np.diff(starts, append=len(spectrum))
        return np.repeat(np.add.reduceat(spectrum, starts) / counts.astype(np.float32), counts)

    level_1 = np.sqrt(averaged(np.abs(first) ** 2))
    if weighting == "roth":
        return _inverse(level_1**2)
    scot = _inverse(level_1 * np.sqrt(averaged(np.abs(second) ** 2)))
    if weighting == "scot":
        return scot
    lag = np.argmax(around_zero(fft.irfft(cross * scot, size), reach)) - reach
    aligned = cross * phasors(lag / size * np.arange(len(cross)))
    coherence = np.minimum(np.abs(averaged(aligned)) * scot, _MOST_COHERENT)  # the root of C
    return scot * coherence / (1 - coherence**2)


def _inverse(magnitude: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(magnitude, _FLOOR * magnitude.max() + np.float32(1e-30))
