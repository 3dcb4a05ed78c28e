"""Normalise a spectrogram twice: by each bin's level over seconds, then by each frame's level over nearby bins.

The first takes out the recorder's response and steady tones, the second clicks and changes of level. Levels are
quantiles of mean logarithms over small tiles, which resist calls nearly as well as true medians at a fraction of the
cost. Sizes are in frames and bins, so they follow the time scale; the seconds and hertz given are the dolphin's.
"""

from statistics import NormalDist

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stenella.compiled import kernel

_TILE_FRAMES = 32
_TILES_A_STEP = 8  # each bin's level is found anew every second,
_TILES_A_LEVEL = 33  # from the 4 s around it, so a flat whistle of up to 2 s stands out
_FEWEST_TILES = 12  # in under 1.5 s a steady tone can't be told from a call, and is left in
_GROUP_BINS = 16  # a frame's level is the median of three such groups: 6 kHz
_CALM_FRAMES = 8  # on each side, for the level between clicks
_QUANTILE = 0.3  # of the tiles, which finds the background under a chorus or long reverberation
_TILE_SIGMA = 0.235  # nepers, of a tile's mean logarithm in Gaussian noise
_CLIFF_BINS = 6  # where the level falls by 17 dB across this many bins, as at an MP3's cut-off, the bins flicker:
_CLIFF_NEPERS = 4.0  # they are given the level of the cliff's top
_LOG_OF_EXPONENTIAL = -0.5772  # the mean logarithm of unit exponential noise
_MEDIAN_BIAS = 0.01  # of the median of three groups, in nepers; measured on white noise


def divide_by_background(power: np.ndarray, first_bin: int) -> np.ndarray:
    """Turn `power` (frame, bin) into SNR in place, and return each bin's usual background power.

    Bins below `first_bin` are only divided by their level over time.
    """
    tiny = max(1e-10 * float(power[:: len(power) // 512 + 1, first_bin:].mean()), 1e-30)
    tiles = np.zeros((max(round(len(power) / _TILE_FRAMES), 1), power.shape[1]), np.float32)
    _mean_logs(power, np.float32(tiny), tiles)
    heard = np.flatnonzero(tiles[:, first_bin:].mean(axis=1) > np.log(tiny) + 0.1)
    levels = _levels_over_time(_without_silence(tiles, heard), len(heard)) - np.float32(_LOG_OF_EXPONENTIAL)
    groups = np.empty((len(power), max(round((power.shape[1] - first_bin) / _GROUP_BINS), 1)), np.float32)
    _divide_bins(power, np.exp(-levels), first_bin, groups)
    _frame_levels(groups)
    _divide_frames(power, np.exp(-groups), first_bin)
    return np.exp(levels.mean(axis=0))


def _without_silence(tiles: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """Replace tiles of digital silence, as in a dropout, by tiles of sound from around them."""
    if len(heard) in (0, len(tiles)):
        return tiles
    source = np.arange(len(tiles))
    source = heard[(np.searchsorted(heard, source) - 1 - source % _TILES_A_LEVEL) % len(heard)]
    source[heard] = heard
    return tiles[source]


def _levels_over_time(tiles: np.ndarray, heard: int) -> np.ndarray:
    """Each bin's mean log power at every step: (step, bin)."""
    count = min(_TILES_A_LEVEL, len(tiles))
    starts = np.clip(np.arange(0, len(tiles) + _TILES_A_STEP, _TILES_A_STEP) - count // 2, 0, len(tiles) - count)
    starts, of_step = np.unique(starts, return_inverse=True)  # in a short clip they are all the same
    windows = sliding_window_view(tiles, count, axis=0)[starts]
    windows.sort()
    rank = int(_QUANTILE * count)
    levels = windows[..., rank] - np.float32(_TILE_SIGMA * NormalDist().inv_cdf((rank + 0.625) / (count + 0.25)))
    if heard < _FEWEST_TILES:
        levels = np.median(sliding_window_view(np.pad(levels, ((0, 0), (12, 12)), "edge"), 25, axis=1), axis=2)
    levels = levels[of_step]
    usual, reach = levels.mean(axis=0), _CLIFF_BINS
    if len(usual) > 4 * reach:
        runs = sliding_window_view(usual, reach)
        drops = runs.min(axis=1)[reach : -2 * reach] - runs.max(axis=1)[3 * reach :]
        for top in np.flatnonzero(drops > _CLIFF_NEPERS)[::-1] + 2 * reach - 1:
            levels[:, top : top + 2 * reach] = np.maximum(levels[:, top : top + 2 * reach], levels[:, [top]])
    return levels


@kernel
def _rough_log(value: np.float32) -> np.float32:
    """The natural logarithm within 0.04 and without bias, read from the float's own bits, so loops vectorise."""
    return np.float32(np.float32(value).view(np.int32)) * np.float32(8.262958e-8) - np.float32(87.99)


@kernel
def _mean_logs(power: np.ndarray, tiny: np.float32, tiles: np.ndarray) -> None:
    for tile in range(len(tiles)):
        start = tile * _TILE_FRAMES
        stop = len(power) if tile == len(tiles) - 1 else start + _TILE_FRAMES
        out, share = tiles[tile], np.float32(1 / (stop - start))
        for frame in range(start, stop):
            row = power[frame]
            for at in range(len(row)):
                out[at] += _rough_log(row[at] + tiny) * share


@kernel
def _divide_bins(power: np.ndarray, gains: np.ndarray, first_bin: int, groups: np.ndarray) -> None:
    """Apply each bin's gain, interpolated in time, and leave each group's mean log ratio in `groups`."""
    step, count, width = _TILE_FRAMES * _TILES_A_STEP, groups.shape[1], power.shape[1] - first_bin
    size = min(_GROUP_BINS, width)
    logs = np.empty(power.shape[1], np.float32)
    for frame in range(len(power)):
        before, after = gains[min(frame // step, len(gains) - 1)], gains[min(frame // step + 1, len(gains) - 1)]
        row, late = power[frame], np.float32(frame % step / step)
        for at in range(len(row)):
            row[at] *= before[at] + late * (after[at] - before[at])
            logs[at] = _rough_log(row[at] + np.float32(1e-3))
        for group in range(count):
            start, total = np.uint64(first_bin + min(group * size, width - size)), np.float32(0)
            for offset in range(np.uint64(size)):
                total += logs[start + offset]
            groups[frame, group] = total / size - _LOG_OF_EXPONENTIAL - _MEDIAN_BIAS


@kernel
def _frame_levels(groups: np.ndarray) -> None:
    """Replace each group's log ratio by the level to divide it by.

    One frame's own level is noisy, so it is used only as far as it stands above the calm level around it.
    """
    frames, count = groups.shape
    own = np.empty_like(groups)
    for frame in range(frames):
        for group in range(count):
            middle = max(min(group, count - 2), min(1, count - 1))
            a, b, c = (
                groups[frame, max(middle - 1, 0)],
                groups[frame, middle],
                groups[frame, min(middle + 1, count - 1)],
            )
            own[frame, group] = max(min(a, b), min(max(a, b), c))
    total, calm = np.empty(count, np.float32), np.empty(count, np.float32)
    for frame in range(frames):
        if frame % 4 == 0:
            start, stop = max(frame + 2 - _CALM_FRAMES, 0), min(frame + 2 + _CALM_FRAMES, frames)
            for group in range(count):
                calm[group] = 1e3
            for _ in range(3):  # a mean in which clicks are cut down to just above the last mean
                for group in range(count):
                    total[group] = 0
                for near in range(start, stop):
                    for group in range(count):
                        total[group] += min(own[near, group], calm[group] + np.float32(0.45))
                for group in range(count):
                    calm[group] = max(total[group] / (stop - start), -1.0)
        for group in range(count):
            excess = own[frame, group] - calm[group]
            groups[frame, group] = calm[group] + excess * min(max((excess - 0.3) / 0.5, 0.0), 1.0)


@kernel
def _divide_frames(power: np.ndarray, gains: np.ndarray, first_bin: int) -> None:
    """Apply each frame's gains, interpolated between the centres of the groups."""
    count, half = gains.shape[1], _GROUP_BINS // 2
    spread = np.empty((count + 2) * _GROUP_BINS, np.float32)
    ramp = np.empty(_GROUP_BINS, np.float32)
    for at in range(_GROUP_BINS):
        ramp[at] = (at + 0.5) / _GROUP_BINS
    for frame in range(len(power)):
        for group in range(count + 2):
            below, above = gains[frame, min(max(group - 1, 0), count - 1)], gains[frame, min(group, count - 1)]
            start = np.uint64(group * _GROUP_BINS)
            for offset in range(np.uint64(_GROUP_BINS)):
                spread[start + offset] = below + ramp[offset] * (above - below)
        row, shifted = power[frame, first_bin:], spread[half:]
        for at in range(len(row)):
            row[at] *= shifted[at]
