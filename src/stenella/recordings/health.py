"""Faults of the audio itself: digital silence, dead channels, clipping, and one hydrophone on two channels.

These checks run on every span, so each looks at a small, evenly spread share of the samples.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

Kind = Literal["damaged", "silent", "dead", "clipped", "duplicate"]

NO_EFFORT = ("damaged", "silent", "dead")

_POINTS_PER_S = 750  # of stored samples that are kept for the checks
_SHORTEST_SILENCE_S = 0.1
_FEWEST_SILENT_POINTS = 64  # noise of half a bit repeats one value this often with a probability of 1e-11
_DITHER_RANGE = 4 * 2.0**-15  # two steps of 16 bits on either side
_DEAD_BELOW_DB = 40.0  # hydrophones of one recorder seldom differ by more than 20 dB
_FEWEST_CLIPPED = 3  # points with under a second between them, so that one snap of a shrimp does not count
_DUPLICATE_CORRELATION = 0.995
_WINDOWS, _WINDOW_SAMPLES = 15, 512


class AudioFault(NamedTuple):
    hydrophone: int
    start_s: float
    end_s: float
    kind: Kind
    twin: int | None = None  # the hydrophone that a duplicate repeats


class Subsample:
    """Every n-th stored frame of a stream of blocks. Resampling would round off silence and clipping."""

    def __init__(self, start_s: float, rate_hz: float) -> None:
        self._start_s, self._rate_hz = start_s, rate_hz
        self._step = int(rate_hz / _POINTS_PER_S) | 1
        self._parts: list[np.ndarray] = []
        self._frames = 0

    def taken_from(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass on blocks of (frame, channel)."""
        for block in blocks:
            self._parts.append(block[-self._frames % self._step :: self._step].T.copy())
            self._frames += len(block)
            yield block

    def faults(self, hydrophones: Iterable[int]) -> Iterator[AudioFault]:
        """Silence, clipping, and channels that hold nothing but dither."""
        points_per_s = self._rate_hz / self._step
        for hydrophone, points in zip(hydrophones, np.concatenate(self._parts, axis=1), strict=True):
            silent = _constant_runs(points, max(round(_SHORTEST_SILENCE_S * points_per_s), _FEWEST_SILENT_POINTS))
            runs: dict[Kind, list[tuple[int, int]]] = {"silent": silent}
            sounding = points.copy() if silent else points
            for first, last in silent:
                sounding[first:last] = np.nan
            if silent != [(0, len(points))]:
                low, high = np.fmin.reduce(sounding), np.fmax.reduce(sounding)
                if high - low <= _DITHER_RANGE and len(np.unique(sounding)) <= 6:
                    runs["dead"] = [(0, len(points))]
                else:
                    runs["clipped"] = _clipped_runs(sounding, (low, high), points_per_s)
            for kind, found in runs.items():
                for first, last in found:
                    start_s, end_s = (min(at * self._step, self._frames) / self._rate_hz for at in (first, last))
                    yield AudioFault(hydrophone, self._start_s + start_s, self._start_s + end_s, kind)


def channel_faults(samples: Mapping[int, np.ndarray], start_s: float, end_s: float) -> Iterator[AudioFault]:
    """Compare one recorder's hydrophones, after a first difference has removed the rumble that they may share.

    A dead channel holds only the converter's own noise, which is white and far below the other channels.
    """
    hydrophones, length = list(samples), len(next(iter(samples.values())))
    if len(hydrophones) < 2 or length < 2 * _WINDOW_SAMPLES:
        return
    indices = np.linspace(0, length - _WINDOW_SAMPLES, _WINDOWS, dtype=int)[:, None] + np.arange(_WINDOW_SAMPLES)
    windows = np.stack([row[indices] for row in samples.values()], axis=1).astype(float)  # (window, channel, sample)
    changes = np.diff(windows)
    products = changes @ changes.transpose(0, 2, 1)
    energies = np.diagonal(products, axis1=1, axis2=2)
    scales = np.sqrt(energies[:, :, None] * energies[:, None, :])
    correlation = np.median(np.abs(products) / np.maximum(scales, 1e-300), axis=0)
    energy = np.median(energies, axis=0)
    is_white = energy > np.median(windows.var(axis=2), axis=0) * _WINDOW_SAMPLES  # a lag-1 autocorrelation under 0.5
    for index, hydrophone in enumerate(hydrophones):
        if is_white[index] and energy[index] < np.median(np.delete(energy, index)) * 10 ** (-_DEAD_BELOW_DB / 10):
            yield AudioFault(hydrophone, start_s, end_s, "dead")
        elif len(twins := np.flatnonzero(correlation[index, :index] > _DUPLICATE_CORRELATION)):
            yield AudioFault(hydrophone, start_s, end_s, "duplicate", hydrophones[twins[0]])


def faults_between(
    faults: Iterable[AudioFault], hydrophone: int, start_s: float, end_s: float, *, has_contours: bool
) -> list[AudioFault]:
    """One hydrophone's faults, cut to a stretch of time. A channel on which contours were found is not dead."""
    own = [each for each in faults if each.hydrophone == hydrophone and not (has_contours and each.kind == "dead")]
    cut = (each._replace(start_s=max(each.start_s, start_s), end_s=min(each.end_s, end_s)) for each in own)
    return [each for each in cut if each.end_s - each.start_s > 1e-6]


def effort_between(faults: Iterable[AudioFault], start_s: float, end_s: float) -> list[tuple[float, float]]:
    """The parts of a stretch of time in which a hydrophone with these faults could hear."""
    parts = []
    for fault in sorted(each for each in faults if each.kind in NO_EFFORT):
        parts.append((start_s, min(fault.start_s, end_s)))
        start_s = max(start_s, fault.end_s)
    return [(from_s, to_s) for from_s, to_s in [*parts, (start_s, end_s)] if to_s - from_s > 1e-6]


def _constant_runs(points: np.ndarray, fewest: int) -> list[tuple[int, int]]:
    same = points[1:] == points[:-1]
    if same.all():
        return [(0, len(points))]
    firsts, lasts = np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2).T
    long = lasts + 1 - firsts >= fewest
    return list(zip(firsts[long].tolist(), (lasts[long] + 1).tolist(), strict=True))


def _clipped_runs(points: np.ndarray, extremes: Iterable[float], points_per_s: float) -> list[tuple[int, int]]:
    """Clipping piles samples up on an extreme value, at whatever level. Otherwise that value is the rarest."""
    clipped = np.zeros(len(points), bool)
    for extreme in extremes:
        at_extreme = points == extreme
        if extreme and (count := np.count_nonzero(at_extreme)) >= 2 * _FEWEST_CLIPPED:
            distance = np.abs(points[~at_extreme] - extreme)
            beside = np.count_nonzero(distance == np.fmin.reduce(distance))
            if count > 3 * beside:
                clipped |= at_extreme
    indices = np.flatnonzero(clipped)
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > points_per_s) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run) >= _FEWEST_CLIPPED]
