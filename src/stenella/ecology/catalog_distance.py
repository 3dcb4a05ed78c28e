"""How unlike two calls' contours are, allowing for uneven changes of pace, a shift in pitch, and missing ends.

This is dynamic time warping with open ends and the slope constraint P = 1 of Sakoe and Chiba (1978), on log frequency.
The squared distance is the sum of five terms, each about 1 where two calls stop being alike: the misfit along the path,
the ends left out, the shift in pitch, and the changes in depth of modulation and in duration.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, spatial

from stenella.compiled import kernel
from stenella.records import Contour

POINTS = 40  # in a contour's outline, evenly spread over its time
_BAND = 14  # points by which the path may leave the diagonal, which also limits a missing end
_EMBEDDING_TERMS = 7
_JITTER_SEMITONES = 2.0  # added to a range, so that the wobble of a flat call counts as no sweep


class Tolerances(NamedTuple):
    """Set on the pods of benchmarks/catalog.py that are made from seeds 100 and up, and checked on real clips."""

    floor_semitones: float = 0.3  # the misfit allowed to a flat call,
    share_of_spread: float = 0.08  # and to others, as a share of their standard deviation in pitch
    worst_misfit: float = 12.0  # no point adds more, so a short slip of the tracer does not decide
    warp: float = 1.5  # for a step off the diagonal, which covers three points
    missing_end: float = 5.0  # for each point that is left out
    shift_semitones: float = 6.0
    log_depth: float = 0.6  # the depth of a contour is its standard deviation in pitch
    log_duration: float = 0.7


class Outlines(NamedTuple):
    """Contours in the form in which they are compared."""

    pitch: np.ndarray  # (call, POINTS) in semitones
    log_duration: np.ndarray

    @classmethod
    def of(cls, calls: Sequence[Sequence[Contour]]) -> "Outlines":
        """Each call is given as its loops in order. The silences between them are left out."""
        pitch, duration_s = np.empty((len(calls), POINTS)), np.empty(len(calls))
        for index, loops in enumerate(calls):
            before_s = np.cumsum([0, *(loop.duration_s for loop in loops)])
            time_s = np.concatenate(
                [loop.time_s - loop.start_s + at for loop, at in zip(loops, before_s, strict=False)]
            )
            semitones = 12 * np.log2(np.concatenate([loop.freq_hz for loop in loops]).clip(1))
            fine = np.interp(np.linspace(0, time_s[-1], 4 * POINTS), time_s, semitones)
            pitch[index], duration_s[index] = fine.reshape(POINTS, 4).mean(axis=1), time_s[-1]
        return cls(pitch, np.log(duration_s.clip(1e-6)))

    def sweeps(self) -> np.ndarray:
        """How many times each contour crosses its own range of pitch: 1 for an upsweep, and about 2 for an arch."""
        return (np.abs(np.diff(self.pitch)).sum(axis=1) / (np.ptp(self.pitch, axis=1) + _JITTER_SEMITONES)).clip(1)

    def embedding(self) -> np.ndarray:
        """Points whose Euclidean distances are a rough guide to `distances`: the first terms of a cosine series."""
        terms = fft.dct(self.pitch, norm="ortho")[:, :_EMBEDDING_TERMS] / np.sqrt(POINTS)
        spread = self.pitch.std(axis=1) + 0.5
        return np.column_stack(
            [2 * terms[:, 1:] / spread[:, None], 1.5 * np.log(spread), terms[:, 0] / 4, 1.2 * self.log_duration]
        )

    def distances(self, first: np.ndarray, second: np.ndarray, tolerances: Tolerances = Tolerances()) -> np.ndarray:  # noqa: B008
        """The distance between each of these pairs of calls."""
        return _distances(self.pitch, self.log_duration, first.astype(np.int64), second.astype(np.int64), tolerances)


def nearest(points: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` points nearest to each query, or of all if there are fewer: (query, neighbour)."""
    return spatial.KDTree(points).query(queries, range(1, min(count, len(points)) + 1))[1]


@kernel
def _distances(
    pitch: np.ndarray, log_duration: np.ndarray, first: np.ndarray, second: np.ndarray, tolerances: Tolerances
) -> np.ndarray:
    """The path, and the shift and depth along it, are fitted in turn."""
    distances = np.empty(len(first))
    misfit, total = np.zeros((POINTS, POINTS)), np.empty((POINTS, POINTS))
    steps, path = np.zeros((POINTS, POINTS), np.int8), np.empty((2, POINTS), np.int64)
    for pair in range(len(first)):
        x, y = pitch[first[pair]], pitch[second[pair]]
        allowed = tolerances.floor_semitones**2 + tolerances.share_of_spread**2 * x.std() * y.std()
        x_slack, y_slack = _slack(x, allowed), _slack(y, allowed)
        x_path, y_path, best = x, y, np.inf
        for _ in range(3):
            # The ratio of the depths is shrunk towards 1, as in ridge regression.
            evidence = tolerances.log_depth**2 * x_path.std() * y_path.std()
            depth = np.log((x_path.std() + 1e-3) / (y_path.std() + 1e-3)) * evidence / (evidence + allowed)
            x_level, y_level = (x - x_path.mean()) * np.exp(-depth / 2), (y - y_path.mean()) * np.exp(depth / 2)
            for i in range(POINTS):
                for j in range(max(i - _BAND - 1, 0), min(i + _BAND + 2, POINTS)):
                    squared = (x_level[i] - y_level[j]) ** 2 / (x_slack[i] + y_slack[j])
                    misfit[i, j] = min(squared, tolerances.worst_misfit)
            cost, last_i, last_j = _warp(misfit, total, steps, tolerances)
            length = _trace_back(steps, last_i, last_j, path)
            covered = (last_i - path[0, length - 1] + 1) / (last_j - path[1, length - 1] + 1)
            stretch = log_duration[first[pair]] - log_duration[second[pair]] + np.log(covered)
            cost += ((x_path.mean() - y_path.mean()) / tolerances.shift_semitones) ** 2
            cost += (depth / tolerances.log_depth) ** 2 + (stretch / tolerances.log_duration) ** 2
            gain, best = best - cost, min(best, cost)
            if gain < 0.05 * best:
                break
            x_path, y_path = x[path[0, :length]], y[path[1, :length]]
        distances[pair] = np.sqrt(best)
    return distances


@kernel
def _slack(pitch: np.ndarray, allowed: float) -> np.ndarray:
    """A contour's half of the variance allowed at each point. Where it is steep, the path's whole steps add to it."""
    slack = np.empty(POINTS)
    for i in range(POINTS):
        slack[i] = allowed / 2 + (pitch[min(i + 1, POINTS - 1)] - pitch[max(i - 1, 0)]) ** 2 / 48
    return slack


@kernel
def _trace_back(steps: np.ndarray, i: int, j: int, path: np.ndarray) -> int:
    """Fill `path` with the cells that lead to (i, j), the last one first, and return their number."""
    for length in range(POINTS):
        path[0, length], path[1, length], step = i, j, steps[i, j]
        if step == 0:
            return length + 1
        i, j = i - (2 if step == 2 else 1), j - (2 if step == 3 else 1)
    return POINTS


@kernel
def _warp(misfit: np.ndarray, total: np.ndarray, steps: np.ndarray, tolerances: Tolerances) -> tuple[float, int, int]:
    """The cheapest path's cost for each point of the two contours, and its last cell.

    `steps` gets the way into each cell: 0 starts there, 1 is diagonal, and 2 and 3 take two points of one contour.
    """
    total[:] = np.inf
    best, best_i, best_j, last = np.inf, 0, 0, POINTS - 1
    for i in range(POINTS):
        for j in range(max(i - _BAND, 0), min(i + _BAND + 1, POINTS)):
            here = misfit[i, j]
            if i == 0 or j == 0:
                cost, step = 2 * here + tolerances.missing_end * (i + j), 0
            else:
                cost, step = total[i - 1, j - 1] + 2 * here, 1
                slower = total[i - 2, j - 1] + tolerances.warp + 1.5 * (misfit[i - 1, j] + here) if i > 1 else np.inf
                faster = total[i - 1, j - 2] + tolerances.warp + 1.5 * (misfit[i, j - 1] + here) if j > 1 else np.inf
                if min(slower, faster) < cost:
                    cost, step = min(slower, faster), 2 if slower < faster else 3
            total[i, j], steps[i, j] = cost, step
            cost += tolerances.missing_end * (2 * last - i - j)
            if max(i, j) == last and cost < best:
                best, best_i, best_j = cost, i, j
    return best / (2 * POINTS), best_i, best_j
