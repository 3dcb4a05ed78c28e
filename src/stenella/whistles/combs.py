"""The harmonic test: which harmonic of its call a path is, from the spectrum that moves with it.

The spectrogram is warped so that the path becomes flat, and averaged over time. A comb is then matched to that,
with teeth at the harmonics and notches between them, as in Camacho and Harris (2008), "A sawtooth waveform inspired
pitch estimator for speech and music". Lines that were too faint or too crowded to trace count as well.
"""

import math
from typing import NamedTuple

import numpy as np

from stenella.compiled import kernel
from stenella.whistles.pieces import Pieces
from stenella.whistles.ridges import FRAMES_A_ROW

_POINTS = 20  # of each path, at which the spectrum is taken
_STEPS_A_BIN = 2
_CLOSEST_BINS = 2.4  # teeth closer than this are not resolved
_HIGHEST_NUMBER = (8, 60)  # for a whistle, and for a pulsed call
_MISSING_COST = (1.0, 0.12)  # of each silent harmonic under the lowest heard; a pulsed call often lacks many
_FULL_CONTRAST = 1.5  # each tooth's contrast saturates here, so that one loud band cannot outvote the others
_MARGIN = 0.08  # a path is the fundamental unless another number scores this much better
LEAST_SHARE = 0.5  # of `harmonic_share`, for a line to be a harmonic
_RATIOS = np.array([1 / 3, 1 / 2, 2 / 3, 3 / 2, 2, 3])


class Combs(NamedTuple):
    """For each path, the best comb if it is a whistle (column 0), and if it is a band of a pulsed call (column 1)."""

    number: np.ndarray  # (path, 2) its harmonic number
    score: np.ndarray  # (path, 2)
    teeth: np.ndarray  # (path, 2) the number of harmonics in the run that scored
    levels: np.ndarray  # (path, 6) the mean level at 1/3, 1/2, 2/3, 3/2, 2 and 3 times its frequency


def match_combs(paths: Pieces, snr: np.ndarray) -> Combs:
    count = len(paths)
    combs = Combs(np.ones((count, 2), np.int64), np.zeros((count, 2)), np.ones((count, 2)), np.zeros((count, 6)))
    _match(snr, FRAMES_A_ROW * paths.peaks.row, paths.peaks.bin, paths.bounds, combs)
    return combs


@kernel
def harmonic_share(bins: np.ndarray, fundamental: np.ndarray) -> float:
    """From 0 to 1, how nearly a line keeps to one whole multiple of a fundamental."""
    number = max(round(bins.sum() / fundamental.sum()), 1)
    share = 0.0
    for at in range(len(bins)):
        leeway = min(1.2 + 0.012 * bins[at], 0.35 * fundamental[at])
        share += max(1 - ((bins[at] - number * fundamental[at]) / leeway) ** 2, 0)
    return share / len(bins)


@kernel
def _match(snr: np.ndarray, frame: np.ndarray, bins: np.ndarray, bounds: np.ndarray, out: Combs) -> None:
    spectrum, contrast = np.empty(_STEPS_A_BIN * snr.shape[1]), np.empty(snr.shape[1] + 2)
    for path in range(len(bounds) - 1):
        part = slice(bounds[path], bounds[path + 1])
        pitch = _STEPS_A_BIN * bins[part].mean()
        _warped_spectrum(snr, frame[part], bins[part], spectrum)
        for index, ratio in enumerate(_RATIOS):
            out.levels[path, index] = _at(spectrum, ratio * pitch)
        for number in range(1, max(min(int(pitch / _STEPS_A_BIN / _CLOSEST_BINS), _HIGHEST_NUMBER[1]), 1) + 1):
            spacing = max(pitch / number, _STEPS_A_BIN)
            teeth = max(int(len(spectrum) / spacing), number)
            for tooth in range(1, teeth + 1):
                notches = _at(spectrum, (tooth - 0.5) * spacing) + _at(spectrum, (tooth + 0.5) * spacing)
                height = _at(spectrum, tooth * spacing) - notches / 2
                contrast[tooth] = height / (1 + abs(height) / _FULL_CONTRAST)
            for kind in range(int(number > _HIGHEST_NUMBER[0]), 2):
                score, run = _best_run(contrast[: teeth + 1], number, _MISSING_COST[kind])
                better = score - _MARGIN * (out.number[path, kind] == 1) > out.score[path, kind]
                if number == 1 or better:
                    out.number[path, kind], out.score[path, kind], out.teeth[path, kind] = number, score, run


@kernel
def _warped_spectrum(snr: np.ndarray, frame: np.ndarray, bins: np.ndarray, spectrum: np.ndarray) -> None:
    """The mean level along the path, on a frequency axis that is stretched in each frame to hold the path still."""
    spectrum[:] = 1
    points, mean = min(_POINTS, len(frame)), bins.mean()
    for point in range(points):
        at = int((point + 0.5) * len(frame) / points)
        row, stretch = snr[min(max(frame[at], 0), len(snr) - 1)], bins[at] / mean / _STEPS_A_BIN
        inside = min(int((len(row) - 1) / stretch), len(spectrum))
        for step in range(inside):  # The product's logarithm is the sum of the levels of `ridges.compress`.
            spectrum[step] *= (row[int(step * stretch + 0.5)] + 3) / 3.9
    for step in range(len(spectrum)):
        spectrum[step] = math.log(spectrum[step]) / points


@kernel
def _at(spectrum: np.ndarray, step: float) -> float:
    return spectrum[int(step + 0.5)] if step + 0.5 < len(spectrum) else 0.0


@kernel
def _best_run(contrast: np.ndarray, number: int, missing_cost: float) -> tuple[float, int]:
    """The score and size of the best run of teeth around `number`: its contrasts over the root of their count."""
    best, ends = -np.inf, (number, number)
    for _ in range(2):  # Each end is moved in turn, which is enough for a run that has one peak.
        low = ends[0]
        total = float(contrast[low:number].sum())
        for top in range(number, len(contrast)):
            total += contrast[top]
            score = total / math.sqrt(top - low + 1 + missing_cost * (low - 1))
            if score > best:
                best, ends = score, (low, top)
        high = ends[1]
        total = float(contrast[number + 1 : high + 1].sum())
        for bottom in range(number, 0, -1):
            total += contrast[bottom]
            score = total / math.sqrt(high - bottom + 1 + missing_cost * (bottom - 1))
            if score > best:
                best, ends = score, (bottom, high)
    return best, ends[1] - ends[0] + 1
