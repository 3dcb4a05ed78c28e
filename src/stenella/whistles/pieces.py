"""Follow ridge peaks with the GM-PHD filter, into pieces that each belong to one sound."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from stenella import tracking
from stenella.whistles.ridges import Peaks

# In bins and rows. The constants were tuned on simulated choruses.
_MODEL = tracking.constant_velocity([0.12], [1.0], speed_measured=True)
_REDUCTION = tracking.Reduction(prune_below=2e-3, merge_within=6.0)
_CLUTTER, _BIRTH, _DETECTION, _SURVIVAL = 5e-4, 2e-4, 0.8, 0.97
_LONGEST_GAP_ROWS = 2
_JUNCTION_BINS, _JUNCTION_ROWS = 3.5, 2
_FEWEST_PEAKS, _WEAKEST_TOP_LOGIT = 3, -1.6


@dataclass(frozen=True, slots=True)
class Pieces:
    """Runs of peaks, laid end to end. Rows rise within each piece, and may skip."""

    peaks: Peaks
    bounds: np.ndarray  # (piece + 1,) where each begins

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def first(self) -> np.ndarray:
        return self.bounds[:-1]

    @property
    def last(self) -> np.ndarray:
        return self.bounds[1:] - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.bounds)

    @property
    def owner(self) -> np.ndarray:
        """The piece of each peak."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Each piece's total of a value that every peak has."""
        return np.add.reduceat(values, self.first, dtype=float)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.sum(values) / self.sizes

    def max(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self.first)

    def chunks(self, size: int) -> Iterator["Pieces"]:
        """Whole pieces, about `size` peaks at a time."""
        for low, high in pairwise([*np.flatnonzero(np.diff(self.first // size, prepend=-1)), len(self)]):
            bounds = self.bounds[low : high + 1]
            yield Pieces(Peaks(*(column[bounds[0] : bounds[-1]] for column in self.peaks)), bounds - bounds[0])

    def where(self, keep: np.ndarray) -> "Pieces":
        """Only the peaks marked in `keep`."""
        return group(self.peaks, np.where(keep, self.owner, -1))


def group(peaks: Peaks, label: np.ndarray) -> Pieces:
    """One piece for each label, in their order. Peaks labelled below zero are left out."""
    kept = np.flatnonzero(label >= 0)
    order = kept[np.argsort(label[kept] * (peaks.row.max(initial=0) + 1) + peaks.row[kept], kind="stable")]
    bounds = np.flatnonzero(np.diff(label[order], prepend=-1, append=-2)) if len(order) else np.zeros(1, int)
    return Pieces(Peaks(*(column[order] for column in peaks)), bounds)


def follow(peaks: Peaks) -> Pieces:
    """Track the peaks, and cut the tracks wherever they might have changed from one sound to another.

    A strong peak is less likely to be clutter, and is placed more exactly, than a weak one. A steep one is given
    wide errors, since steep sweeps end in sharp turns.
    """
    p_clutter = expit(-peaks.logit)
    covariance = np.zeros((len(p_clutter), 2, 2))
    covariance[:, 0, 0] = 0.04 + 0.15 * p_clutter + 0.15 * peaks.slope**2
    covariance[:, 1, 1] = 0.05 + 0.3 * p_clutter + 0.4 * peaks.slope**2
    found = tracking.track(
        _MODEL,
        np.arange(peaks.row.max(initial=0) + 1.0),
        peaks.row,
        np.column_stack([peaks.bin, peaks.slope]),
        covariance,
        detection=_DETECTION,
        survival=_SURVIVAL,
        clutter=_CLUTTER * np.exp(-peaks.logit),
        birth=_BIRTH,
        reduction=_REDUCTION,
    )
    tracks = _cut(tracks := group(peaks, found.label), np.diff(tracks.peaks.row, prepend=0) > _LONGEST_GAP_ROWS)
    return _cut(tracks, _at_junctions(tracks))


def _cut(pieces: Pieces, before: np.ndarray) -> Pieces:
    """Start a new piece at each marked peak, and drop those too short or too weak to be a sound."""
    before[pieces.first] = True
    parts = Pieces(pieces.peaks, np.append(np.flatnonzero(before), len(before)))
    strong = (parts.sizes >= _FEWEST_PEAKS) & (parts.max(parts.peaks.logit) > _WEAKEST_TOP_LOGIT)
    return parts.where(strong[parts.owner])


def _at_junctions(pieces: Pieces) -> np.ndarray:
    """Mark the peaks at which another strong piece runs into their own, or out of it."""
    peaks, owner = pieces.peaks, pieces.owner
    strong = np.flatnonzero(pieces.sum(expit(peaks.logit)) > 3)
    width = peaks.bin.max(initial=0) + 100
    order = np.argsort(key := peaks.row * width + peaks.bin)
    key, marked = key[order], np.zeros(len(owner), bool)
    for ends, ahead in ((pieces.last[strong], _JUNCTION_ROWS), (pieces.first[strong], 1 - _JUNCTION_ROWS)):
        wanted = (peaks.row[ends] + ahead) * width + peaks.bin[ends] + ahead * peaks.slope[ends]
        for side in (-1, 0):
            near = (np.searchsorted(key, wanted) + side).clip(0, len(key) - 1)
            marked[order[near[np.abs(key[near] - wanted) < _JUNCTION_BINS]]] = True
    at = np.arange(len(owner))
    return marked & (at - pieces.first[owner] >= _FEWEST_PEAKS) & (pieces.last[owner] - at >= _FEWEST_PEAKS - 1)


def in_windows(sorted_values: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair (window, index) for which `low[window] <= sorted_values[index] <= high[window]`."""
    first, stop = np.searchsorted(sorted_values, low), np.searchsorted(sorted_values, high, "right")
    counts = np.maximum(stop - first, 0)
    window = np.repeat(np.arange(len(low)), counts)
    return window, np.arange(len(window)) + (first - np.cumsum(counts) + counts)[window]
