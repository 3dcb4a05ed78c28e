"""Join the paths on either side of a step in frequency, or of an instant of silence."""

import numpy as np

from stenella.whistles.joining import link
from stenella.whistles.pieces import Pieces, in_windows
from stenella.whistles.ridges import FRAMES_A_ROW, Peaks, level_at

_LARGEST_STEP = 0.22  # as a share of the frequency
_TIP = np.arange(2, 10)  # the rows at each end whose level and slope are compared
_LEAST_LEVEL, _LEVEL_MISS, _SLOPE_MISS = 1.0, 0.3, 0.8  # about 9 dB, 2 dB, and bins a row


def join_steps(paths: Pieces, snr: np.ndarray) -> Pieces:
    """Two whistles seldom meet so exactly: one stops as the other starts, as loud and as steep.

    The paths must be filled and in order of their start, and so they stay.
    """
    peaks, first, last = paths.peaks, paths.first, paths.last
    earlier, later = in_windows(peaks.row[first], peaks.row[last] - 1, peaks.row[last] + 2)
    long = np.minimum(paths.sizes[earlier], paths.sizes[later]) > _TIP[-1]
    earlier, later = earlier[long], later[long]
    tips = np.stack([last[earlier, None] - _TIP, first[later, None] + _TIP])
    levels = level_at(snr, FRAMES_A_ROW * peaks.row[tips], peaks.bin[tips]).mean(axis=2)
    slopes = np.diff(peaks.bin[tips[..., [1, -1]]])[..., 0] / np.diff(peaks.row[tips[..., [1, -1]]])[..., 0]
    before, after = peaks.bin[tips[..., 0]]
    step = np.abs(after - before - slopes.mean(axis=0) * np.diff(peaks.row[tips[..., 0]], axis=0)[0])
    alike = 1 - np.maximum(np.ptp(levels, axis=0) / _LEVEL_MISS, np.ptp(slopes, axis=0) / _SLOPE_MISS)
    is_step = (step < _LARGEST_STEP * before) & (levels.min(axis=0) > _LEAST_LEVEL)
    is_step &= peaks.machine[tips].mean(axis=(0, 2)) < 0  # a ladder of calibration tones is not one whistle
    joined = link(paths, earlier, later, alike * is_step)
    rows = np.diff(joined.peaks.row, append=0)  # a row that is missing at a step repeats the one before
    rows[joined.last] = 1
    filled = Peaks(*(np.repeat(column, rows) for column in joined.peaks))
    filled.row[np.cumsum(rows)[rows == 2] - 1] += 1
    return Pieces(filled, np.concatenate([[0], np.cumsum(rows)])[joined.bounds])
