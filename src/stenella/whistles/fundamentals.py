"""From the paths of each call to its contours: one fundamental, its harmonics, and any other lines."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stenella.records import Contour, Kind
from stenella.whistles.combs import LEAST_SHARE, harmonic_share

_BRIDGED_FRAMES = 3  # a silence this short does not break the fundamental
_LARGEST_STEP = 0.4  # in the natural log of frequency; after a larger jump, another part of the call begins
_NUMBER_COST = 0.2  # as a power of the harmonic number; a finer comb fits more lines by chance
_FEWEST_SHARED = 8  # frames; lines that overlap less than this, or by under a third, follow one another


class Line(NamedTuple):
    """One path of a call, with a point in every frame."""

    first_frame: int
    bins: np.ndarray
    snr_db: np.ndarray
    numbers: tuple[int, ...]  # which harmonic it may be; alone, it is the first
    chain: int = 0  # shared with the paths that surely run on into it


@dataclass(frozen=True, slots=True)
class Fundamental:
    """A call's fundamental in each frame from `first_frame`. It is NaN where the call is silent."""

    first_frame: int
    bins: np.ndarray
    snr_db: np.ndarray  # on the fundamental where that was traced, and otherwise on the line that gave it
    chain: np.ndarray  # that of the line which gave it
    unbroken: np.ndarray  # whether one line leads into this frame from the frame before
    numbers: list[int]  # of each line: which harmonic it is, or 0 for a sideband or a second voice


def fit_fundamental(lines: list[Line]) -> Fundamental:
    """Take the lines in order. Each one that is a harmonic of the fundamental so far, or follows it, extends it."""
    first = min(line.first_frame for line in lines)
    bins, snr_db = np.full((2, max(line.first_frame + len(line.bins) for line in lines) - first), np.nan)
    (traced, unbroken), numbers = np.zeros((2, len(bins)), bool), [0] * len(lines)
    chain = np.zeros(len(bins), int)
    frames = [slice(line.first_frame - first, line.first_frame - first + len(line.bins)) for line in lines]
    for index, line in enumerate(lines):
        below = bins[frames[index]]
        shared = ~np.isnan(below)
        count = np.count_nonzero(shared)
        if count >= _FEWEST_SHARED and harmonic_share(line.bins[shared], below[shared]) > LEAST_SHARE:
            numbers[index] = max(round(line.bins[shared].sum() / below[shared].sum()), 1)
            new, own = ~traced[frames[index]] if numbers[index] == 1 else ~shared, np.ones(len(below), bool)
        elif count < max(_FEWEST_SHARED, len(shared) / 3) and count < len(shared):
            numbers[index] = _best_number(line, lines[index + 1 :])
            new = own = ~shared
        else:
            continue
        chain[frames[index]][new] = line.chain
        unbroken[frames[index]][1:] |= own[1:] & own[:-1]
        below[new], snr_db[frames[index]][new] = line.bins[new] / numbers[index], line.snr_db[new]
        traced[frames[index]] |= numbers[index] == 1
    return Fundamental(first, bins, snr_db, chain, unbroken, numbers)


def _best_number(line: Line, others: list[Line]) -> int:
    """The harmonic number that makes harmonics of most of the other lines. A higher one must explain clearly more."""
    explained = np.full(len(line.numbers), float(len(line.bins)))
    for other in others if len(line.numbers) > 1 else ():
        ahead = other.first_frame - line.first_frame
        mine, theirs = line.bins[max(ahead, 0) :], other.bins[max(-ahead, 0) :]
        if (count := min(len(mine), len(theirs))) >= _FEWEST_SHARED:
            shares = np.array([harmonic_share(theirs[:count], mine[:count] / number) for number in line.numbers])
            explained += count * shares * (shares > LEAST_SHARE)
    return line.numbers[np.argmax(explained / np.power(line.numbers, _NUMBER_COST))]


def call_contours(
    lines: list[Line], kind: Kind, confidence: float, grid: tuple[float, float, float], first_index: int
) -> list[Contour]:
    """One call's contours, the main one first, linked as if that had `first_index`.

    `grid` is the time of frame 0, the hop and the width of a bin.
    """
    start_s, hop_s, bin_hz = grid

    def contour(first_frame: int, bins: np.ndarray, snr_db: np.ndarray) -> Contour:
        return Contour(start_s + (first_frame + np.arange(len(bins))) * hop_s, bins * bin_hz, snr_db, confidence, kind)

    if len(lines) == 1 and lines[0].numbers[0] == 1:
        return [contour(*lines[0][:3])]
    fitted = fit_fundamental(lines)
    heard = np.flatnonzero(~np.isnan(fitted.bins))
    breaks = (np.diff(heard) > _BRIDGED_FRAMES + 1) | (np.abs(np.diff(np.log(fitted.bins[heard]))) > _LARGEST_STEP)
    if kind != "pulsed":  # A pulsed call's bands come and go, but two whistles that abut may be two animals'.
        breaks |= ~fitted.unbroken[heard[1:]] & (np.diff(fitted.chain[heard]) != 0)
    power = 10 ** (fitted.snr_db / 10)
    runs = sorted(np.split(heard, np.flatnonzero(breaks) + 1), key=lambda run: -power[run].sum())
    runs = runs[:1] + [run for run in runs[1:] if len(run) >= _FEWEST_SHARED]
    contours = []
    for run in runs:
        frames = np.arange(run[0], run[-1] + 1)
        bins, snr_db = (np.interp(frames, run, each[run]) for each in (fitted.bins, fitted.snr_db))
        contours.append(replace(contour(fitted.first_frame + run[0], bins, snr_db), part_of=first_index))
    contours[0] = replace(contours[0], part_of=None)
    for line, number in zip(lines, fitted.numbers, strict=True):
        if number > 1:
            middle = line.first_frame - fitted.first_frame + len(line.bins) // 2
            under = next((index for index, run in enumerate(runs) if run[0] <= middle <= run[-1]), 0)
            contours.append(replace(contour(*line[:3]), harmonic_of=first_index + under))
        elif number == 0:
            contours.append(replace(contour(*line[:3]), part_of=first_index))
    return contours
