"""Coarse lags: slide a contour over a hydrophone's evidence.

This is the coherence print of Cuesta (2017) with the noise cells left out. It needs no coherence, so it survives
Doppler and echoes, and it is good to about a hop.
"""

import numpy as np

from stenella.delays.evidence import sum_along
from stenella.records import Channel, Contour, Curve

_PEAK_HOPS = 3  # the fine stage looks 4 hops to each side, so nearer peaks need no lag of their own


def slide(contour: Contour, channel: Channel, low_s: float, high_s: float) -> Curve:
    """The log likelihood ratio that `channel` holds the contour, at lags a hop apart that cover `low_s` to `high_s`."""
    hop_s = channel.hop_s
    time_s = contour.start_s + hop_s * np.arange(round(contour.duration_s / hop_s) + 1)
    bins = np.interp(time_s, contour.time_s, contour.freq_hz) / channel.bin_hz
    unshifted = (contour.start_s - channel.start_s) / hop_s
    first, last = round(unshifted + low_s / hop_s), round(unshifted + high_s / hop_s)
    score = np.zeros(last - first + 1, np.float32)
    sum_along(channel.snr, first, bins, score)
    return Curve((np.arange(first, last + 1) - unshifted) * hop_s, score)


def peaks(score: np.ndarray, count: int, apart: int = _PEAK_HOPS) -> list[int]:
    """The highest local maxima that are more than `apart` places from any higher one, highest first."""
    left = score.astype(np.float32)
    left[1:][score[1:] < score[:-1]] = left[:-1][score[:-1] < score[1:]] = -np.inf
    found: list[int] = []
    while len(found) < count and left[index := int(left.argmax())] > -np.inf:
        found.append(index)
        left[max(index - apart, 0) : index + apart + 1] = -np.inf
    return found
