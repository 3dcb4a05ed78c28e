"""The graph that the grouping network sees: a node for each path, and an edge for each pair that may be one call."""

import math
from typing import NamedTuple

import numpy as np

from stenella.compiled import kernel
from stenella.records import Channel
from stenella.settings.tracing import Scale
from stenella.whistles.combs import Combs, harmonic_share
from stenella.whistles.joining import rank_in_groups
from stenella.whistles.pieces import Pieces, in_windows
from stenella.whistles.ridges import FRAMES_A_ROW, level_at

_REACH_ROWS = 45  # the longest silence within a call, and the latest echo: 360 ms for dolphins
_NEAREST, _STRONGEST = 6, 4  # each path has edges to this many of its nearest and of its strongest neighbours
_AROUND_FRAMES = np.concatenate([np.arange(-240, -10, 11), np.arange(21, 250, 11)])
_SHAPE_FEATURES, _GAP_FEATURE = 24, 28


class Graph(NamedTuple):
    """The network's inputs, by their names."""

    nodes: np.ndarray  # (path, feature); the first three are the judge's log probabilities
    edges: np.ndarray  # (edge, feature)
    stronger: np.ndarray  # (edge,) the path at one end,
    weaker: np.ndarray  # (edge,) and that at the other. Each path also has an edge to itself.

    def touching(self) -> np.ndarray:
        """For each edge, whether its paths overlap in time, or follow one another within two rows."""
        return self.edges[:, _GAP_FEATURE] < 1


def build_graph(
    paths: Pieces, described: np.ndarray, judged: np.ndarray, combs: Combs, channel: Channel, scale: Scale
) -> Graph:
    """`described` and `judged` are the judge's features and probabilities for the paths, in order of their start."""
    peaks = paths.peaks
    level = level_at(channel.snr, FRAMES_A_ROW * peaks.row, peaks.bin).astype(float)
    strength = paths.sum(level.clip(0.1)) * (1.1 - judged[:, 0])
    one, other = _neighbours(paths, strength)
    stronger, weaker = np.where(strength[one] >= strength[other], (one, other), (other, one))
    context = _context(paths, channel, scale)
    nodes = np.column_stack(
        [
            np.log(judged + 1e-4),
            described,
            context,
            np.log(combs.number),
            np.log(combs.teeth),
            combs.score,
            combs.levels,
        ]
    )

    shape = np.zeros((len(one), _SHAPE_FEATURES))
    _compare(peaks.row[paths.first], paths.bounds, peaks.bin, level, combs.number, stronger, weaker, shape)
    edges = np.column_stack([shape, _succession(paths, level, stronger, weaker, channel.snr), stronger == weaker])
    return Graph(nodes.astype(np.float32), edges.astype(np.float32), stronger, weaker)


def _neighbours(paths: Pieces, strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    start, end, pitch = paths.peaks.row[paths.first], paths.peaks.row[paths.last], paths.mean(paths.peaks.bin)
    one, other = in_windows(start, start, end + _REACH_ROWS)
    one, other = one[one < other], other[one < other]
    gap = (start[other] - end[one]).clip(0)
    ends, starts = paths.peaks.bin[paths.last[one]], paths.peaks.bin[paths.first[other]]
    apart = np.minimum(np.abs(pitch[one] - pitch[other]), np.abs(ends - starts)) + 2 * gap
    near, far = np.concatenate([one, other]), np.concatenate([other, one])
    wanted = rank_in_groups(near, np.tile(apart, 2)) < _NEAREST
    wanted |= rank_in_groups(near, np.tile(1 + gap / 4, 2) / strength[far]) < _STRONGEST
    kept, own = wanted.reshape(2, -1).any(axis=0), np.arange(len(paths))
    return np.concatenate([own, one[kept]]), np.concatenate([own, other[kept]])


def _context(paths: Pieces, channel: Channel, scale: Scale) -> np.ndarray:
    """Where each path lies in the clip and the band, and how the background behaves there, as at a codec's cut-off."""
    peaks, pitch = paths.peaks, paths.mean(paths.peaks.bin)
    start, end = FRAMES_A_ROW * peaks.row[paths.first], FRAMES_A_ROW * peaks.row[paths.last]
    low, high = (hz / channel.bin_hz for hz in channel.band_hz)
    columns = [np.full(len(paths), min(math.log2(scale.frame_s / 0.008), 4)), np.log(pitch)]
    columns += [np.log(1 + each.clip(0, 40)) for each in (start, len(channel.snr) - 1 - end, pitch - low, high - pitch)]
    columns.append(np.full(len(paths), math.log(min(len(channel.snr), 500))))
    steady = np.log(channel.noise)
    here, *beside = (steady[(pitch + shift).astype(int).clip(0, len(steady) - 1)] for shift in (0.5, -20, -8, 8, 20))
    columns += [np.arcsinh(each - here) for each in beside]
    frames = np.where(_AROUND_FRAMES < 0, start[:, None], end[:, None]) + _AROUND_FRAMES
    around = np.stack([level_at(channel.snr, frames % len(channel.snr), pitch[:, None] + way) for way in (-3, 0, 3)])
    columns += [around[1].mean(axis=1), around[::2].mean(axis=(0, 2)), around.std(axis=(0, 2))]
    columns.append((around < -0.24).mean(axis=(0, 2)))
    return np.column_stack(columns)


def _succession(paths: Pieces, level: np.ndarray, one: np.ndarray, other: np.ndarray, snr: np.ndarray) -> np.ndarray:
    """How the two lie in time, and how the end of the earlier one leads to the start of the later."""
    peaks, first, last = paths.peaks, paths.first, paths.last
    row, pitch = peaks.row, np.log(peaks.bin)
    columns = [np.arcsinh((row[tip[other]] - row[tip[one]]) / 2) for tip in (first, last)]
    columns += [np.arcsinh(10 * (each[other] - each[one])) for each in (paths.max(pitch), -paths.max(-pitch))]
    earlier, later = np.minimum(one, other), np.maximum(one, other)
    end, start = last[earlier], first[later]
    gap, rise = row[start] - row[end], peaks.bin[start] - peaks.bin[end]
    inner_end, inner_start = np.maximum(end - 4, first[earlier]), np.minimum(start + 4, last[later])
    slopes = (peaks.bin[end] - peaks.bin[inner_end]) / 4, (peaks.bin[inner_start] - peaks.bin[start]) / 4
    ratio = np.exp(np.abs(pitch[start] - pitch[end]))
    across = np.linspace(0.1, 0.9, 6)
    frames = np.rint(FRAMES_A_ROW * (row[end, None] + gap[:, None] * across)).astype(int)
    columns += [np.arcsinh(gap / 2), np.arcsinh(10 * (pitch[start] - pitch[end])), np.cos(2 * np.pi * ratio)]
    columns += [np.arcsinh((rise - gap.clip(-3, 12) * sum(slopes) / 2) / 2), *map(np.arcsinh, slopes)]
    columns += [
        (level[inner] + level[(inner + tip) // 2]) / 2 for inner, tip in ((inner_end, end), (inner_start, start))
    ]
    columns.append(level_at(snr, frames, peaks.bin[end, None] + rise[:, None] * across).mean(axis=1))
    return np.column_stack(columns)


@kernel
def _compare(
    start: np.ndarray,
    bounds: np.ndarray,
    bins: np.ndarray,
    level: np.ndarray,
    number: np.ndarray,
    stronger: np.ndarray,
    weaker: np.ndarray,
    out: np.ndarray,
) -> None:
    for edge in range(len(out)):
        one, other = stronger[edge], weaker[edge]
        if one == other:
            continue
        mine, theirs = bins[bounds[one] : bounds[one + 1]], bins[bounds[other] : bounds[other + 1]]
        ahead = start[other] - start[one]  # Their point `at` is in the row of my point `at + ahead`.
        low, high = max(-ahead, 0), min(len(theirs), len(mine) - ahead)
        _compare_delayed(mine, theirs, ahead, out[edge, :4])
        if high - low >= 3:
            out[edge, 4], out[edge, 5] = (high - low) / len(mine), (high - low) / len(theirs)
            my_part, their_part = mine[low + ahead : high + ahead], theirs[low:high]
            _compare_together(my_part, their_part, out[edge, 6:18])
            my_level = level[bounds[one] + low + ahead : bounds[one] + high + ahead]
            their_level = level[bounds[other] + low : bounds[other] + high]
            my_variance, their_variance, covariance = _moments(my_level, their_level)
            out[edge, 18] = covariance / math.sqrt(my_variance * their_variance + 1e-3)
            out[edge, 19] = my_level.mean() - their_level.mean()
            for kind in range(2):
                out[edge, 20 + kind] = harmonic_share(their_part, my_part / number[one, kind])
                out[edge, 22 + kind] = harmonic_share(my_part, their_part / number[other, kind])


@kernel
def _moments(one: np.ndarray, other: np.ndarray) -> tuple[float, float, float]:
    my_mean, their_mean, mine, theirs, both = one.mean(), other.mean(), 0.0, 0.0, 0.0
    for at in range(len(one)):
        mine += (one[at] - my_mean) ** 2
        theirs += (other[at] - their_mean) ** 2
        both += (one[at] - my_mean) * (other[at] - their_mean)
    return mine / len(one), theirs / len(one), both / len(one)


@kernel
def _compare_together(mine: np.ndarray, theirs: np.ndarray, out: np.ndarray) -> None:
    """Harmonics keep a ratio, sidebands a difference, and aliases a whole ratio of their slopes."""
    my_variance, their_variance, covariance = _moments(mine, theirs)
    ratio, gain = theirs.sum() / mine.sum(), covariance / (my_variance + 0.02)
    larger = max(ratio, 1 / ratio)
    for index, slope in enumerate((ratio, 1.0, gain, np.rint(gain))):
        scatter = max(their_variance - 2 * slope * covariance + slope**2 * my_variance, 0) / (1 + slope**2)
        out[index] = math.log(scatter + 0.005) / 2
    out[4], out[5] = math.log(my_variance + 0.02) / 2, math.log(their_variance + 0.02) / 2
    out[6], out[7] = math.asinh(5 * math.log(ratio)), math.asinh(gain)
    out[8] = math.asinh(np.abs(mine - theirs).mean())
    lower = min(mine.mean(), theirs.mean())
    for index in range(3):  # The lower line is the fundamental, or the second or third harmonic.
        multiple = (index + 1) * larger
        out[9 + index] = math.log(abs(multiple - round(multiple)) * lower / multiple + 0.03)


@kernel
def _compare_delayed(mine: np.ndarray, theirs: np.ndarray, ahead: int, out: np.ndarray) -> None:
    """How much of their line is mine at one delay, as an echo is, and at any delay, as reverberation is."""
    stride = len(theirs) // 24 + 1
    points, near = (len(theirs) - 1) // stride + 1, np.zeros(2 * _REACH_ROWS)
    for at in range(0, len(theirs), stride):
        leeway = 1.3 + 0.4 * abs(theirs[min(at + 1, len(theirs) - 1)] - theirs[max(at - 1, 0)])
        before = after = 0.0
        for mine_at in range(max(at + ahead - _REACH_ROWS + 1, 0), min(at + ahead + _REACH_ROWS, len(mine))):
            fit = max(1 - ((theirs[at] - mine[mine_at]) / leeway) ** 2, 0) / points
            near[at + ahead - mine_at + _REACH_ROWS] += fit
            before, after = (max(before, fit), after) if mine_at <= at + ahead else (before, max(after, fit))
        out[0] += before
        out[1] += after
    out[2], out[3] = near.max(), near.max() * math.asinh((near.argmax() - _REACH_ROWS) / 4)
