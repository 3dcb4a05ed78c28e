"""The coherence print of Cuesta (2017, section 4.2.1): two spectrograms correlated along time.

It needs no ridge, so it finds brief chirps, trills and pulsed calls, and says which time and band they fill.
"""

import math

import numpy as np
from scipy import fft, ndimage

from stenella.delays.chooser import Features
from stenella.delays.gcc import around_zero
from stenella.dsp import best_run
from stenella.records import Channel
from stenella.whistles.boxes import Box

_NOISE_MAGNITUDE = 1.5  # nine in ten cells of whitened noise are weaker
_BAND_BINS = 32
_FEWEST_LAGS, _TREND_LAGS = 64, 31  # to each side, from which a sub-band's noise is judged; and of its slow trend
_LEAST_NOISE = 0.25  # the deviation of a sub-band's correlation in half a second of white noise
_CHANCE_Z = 2  # a sub-band counts only as far as it exceeds this
_LEAST_SCORE, _LEAST_SHARE = 2, 0.3  # of a peak worth following; the latter is of the best peak
_CELL_COST = 0.004  # three times the mean product of two cells of noise
_SPARE_FRAMES, _SPARE_BINS = 2, 4


class CoherencePrint:
    """The print of a clip's two channels. Each sub-band is in deviations of its own noise, so hiss does not rule."""

    def __init__(self, first: Channel, second: Channel, max_delay_s: float) -> None:
        self._channel, self._low = first, max(int(first.band_hz[0] / first.bin_hz), 1)
        self._cells = [magnitudes(each.snr[:, self._low : -1]) for each in (first, second)]
        for cells in self._cells:
            cells[[0, -1]] = 0  # the clip's edges are the same on both channels
        self._bands = sub_bands(cells.shape[1], max(2 * cells.shape[1] // _BAND_BINS - 1, 1))
        self._reach = math.ceil(max_delay_s / first.hop_s)
        wide = max(self._reach, min(_FEWEST_LAGS, len(first.snr) // 2))
        score = correlate_bands(self._cells[1], self._cells[0], self._bands, wide)
        score -= ndimage.uniform_filter1d(score, _TREND_LAGS, axis=0)
        noise = np.hypot(1.48 * np.median(np.abs(score), axis=0), _LEAST_NOISE)
        self._excess = np.maximum(score[wide - self._reach : wide + self._reach + 1] / noise - _CHANCE_Z, 0)
        self._score = self._excess.sum(axis=1)

    def support(self, delay_s: float) -> Features:
        """What the print says of a candidate's lag."""
        index = min(max(math.floor(delay_s / self._channel.hop_s) + self._reach, 0), len(self._score) - 1)
        score = float(self._score[index : index + 2].max())
        return {"print_z": math.asinh(score / 5), "print_share": score / max(float(self._score.max()), 1)}

    def boxes(self) -> list[tuple[Box, float]]:
        """The box on the first channel that makes the best peak, with its lag; and the best one in another band."""
        boxes, excess = [], self._excess.copy()
        for _ in range(2):
            score = excess.sum(axis=1)
            if score.max() < max(_LEAST_SCORE, _LEAST_SHARE * self._score.max()):
                break
            index = int(score.argmax())
            frames, bins = self._extent(index - self._reach, slice(*self._bands[excess[index].argmax()]))
            if bins.stop == bins.start:
                break
            excess[:, (self._bands[:, 0] < bins.stop) & (self._bands[:, 1] > bins.start)] = 0
            start_s, end_s = (
                self._channel.start_s + self._channel.hop_s * frame
                for frame in (frames.start - _SPARE_FRAMES, frames.stop - 1 + _SPARE_FRAMES)
            )
            low_hz, high_hz = (
                self._channel.bin_hz * (self._low + edge)
                for edge in (bins.start - _SPARE_BINS, bins.stop + _SPARE_BINS)
            )
            boxes.append((Box(start_s, end_s, low_hz, high_hz), (index - self._reach) * self._channel.hop_s))
        return boxes

    def _extent(self, lag: int, bins: slice) -> tuple[slice, slice]:
        """The rectangle in which the two spectrograms' product adds up to most, found one axis at a time."""
        first, count = max(-lag, 0), max(len(self._cells[0]) - abs(lag), 0)
        one, two = self._cells[0][first : first + count], self._cells[1][first + lag : first + lag + count]
        product = one * two - (_CELL_COST + 2 * self._cells[0].mean(axis=0) * self._cells[1].mean(axis=0))
        for _ in range(2):
            frames = best_run(product[:, bins].sum(axis=1))
            bins = best_run(product[frames].sum(axis=0))
        return slice(first + frames.start, first + frames.stop), bins


def sub_bands(bins: int, count: int) -> np.ndarray:
    """The first bin of each sub-band and the bin after its last: (count, 2). Each overlaps the next by half."""
    edges = np.linspace(0, bins, count + 2).round().astype(int)
    return np.column_stack([edges[:-2], edges[2:]])


def magnitudes(snr: np.ndarray) -> np.ndarray:
    """How far each cell's magnitude stands out of the noise. A logarithm keeps one loud cell from ruling."""
    return np.log(np.maximum(np.sqrt(snr) + np.float32(1 - _NOISE_MAGNITUDE), 1))


def correlate_bands(sliding: np.ndarray, fixed: np.ndarray, bands: np.ndarray, reach: int) -> np.ndarray:
    """Equation 4.1, r[i, j] = sum over frames m and the bins n of sub-band j of sliding[m + i, n] fixed[m, n].

    Both are (frame, bin). Past its ends, `sliding` holds each bin's mean. Lags i run from `-reach` to `reach`.
    """
    size = fft.next_fast_len(max(len(fixed), reach + 1) + reach, real=True)
    bins = np.arange(fixed.shape[1])
    member = ((bands[:, :1] <= bins) & (bins < bands[:, 1:])).astype(np.float32)
    mean = sliding.mean(axis=0)
    cross = fft.rfft(sliding - mean, size, axis=0) * fft.rfft(fixed, size, axis=0).conj()
    varying = around_zero(fft.irfft(member.astype(cross.dtype) @ cross.T, size), reach)
    return varying.T + member @ (mean * fixed.sum(axis=0))
