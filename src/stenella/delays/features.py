"""The chooser's features of a tonal call: whether its ridge is real, and the same on both hydrophones."""

import math

import numpy as np

from stenella.compiled import kernel
from stenella.delays.baseband import PER_HOP
from stenella.delays.chooser import Features
from stenella.delays.phasors import phasors, power, power_of
from stenella.delays.sliding import slide
from stenella.records import Channel, Contour

_AROUND_HOPS = 6
_LEVELS = ("same_fading", "level", "before", "after", "other_level", "other_before", "other_after")
# Short chirps, within most of a bin of the contour: (hop, chirp).
_HOPS = np.arange(6) - 2.5
_CHIRPS = phasors(
    np.stack([pitch * _HOPS + bend * _HOPS**2 for pitch in np.linspace(-0.4, 0.4, 11) for bend in (-0.04, 0, 0.04)], 1)
)


def of_contour(contour: Contour, channel: Channel) -> Features:
    frames = round(contour.duration_s / channel.hop_s) + 1
    bins = (
        np.interp(contour.start_s + channel.hop_s * np.arange(frames), contour.time_s, contour.freq_hz) / channel.bin_hz
    )
    slopes = bins[1:] - bins[:-1]
    return {
        "frames": math.log(frames),
        "sweep": math.log(0.1 + float(bins.std())),
        "slope": math.log(0.03 + float(np.abs(slopes).sum()) / frames),
        "wiggle": math.log(0.01 + float(np.abs(slopes[1:] - slopes[:-1]).sum()) / frames),
        "nats": nats_along(contour, channel, 0),
    }


def nats_along(contour: Contour, channel: Channel, lag_s: float) -> float:
    return math.asinh(float(slide(contour, channel, lag_s, lag_s).score[0]) / 10)


def of_levels(own: np.ndarray, other: np.ndarray, call: slice) -> Features:
    """How alike the level runs on both, and whether it ends with the contour. Takes each hop's power over the noise."""
    around = slice(call.start - _AROUND_HOPS, call.stop + _AROUND_HOPS)
    return dict(zip(_LEVELS, _levels(np.log1p(own[around]), np.log1p(other[around])), strict=True))


def onset(by_hop: np.ndarray, call: slice) -> tuple[int, float]:
    """The sample of a (hop, sample) baseband at which the call begins, and how far the level rises there, in nepers.

    No echo comes before it, so it times even a flat tone that echoes have cancelled or doubled.
    """
    return _onset(by_hop.ravel()[: (call.start + call.stop) * PER_HOP // 2], call.start * PER_HOP)


def of_phases(own: np.ndarray, other: np.ndarray) -> Features:
    """How well short chirps fit both (hop, sample) basebands at once. A ridge that noise drew has no steady phase."""
    if len(own) < len(_HOPS):
        return {}
    windows = np.empty((2, (len(own) - len(_HOPS)) // 2 + 1, len(_HOPS)), np.complex64)
    _windows(own, windows[0])
    _windows(other, windows[1])
    purity, nats = _best_chirps(power_of(windows.reshape(-1, len(_HOPS)) @ _CHIRPS), windows)
    return {"purity": 4 * purity, "tone_nats": math.asinh(nats / 30)}


@kernel
def _mean(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total / len(values)


@kernel
def _levels(one: np.ndarray, two: np.ndarray) -> tuple[float, ...]:
    mean, other_mean, product, square, other_square = _mean(one), _mean(two), 0.0, 0.0, 0.0
    for at in range(len(one)):
        x, y = one[at] - mean, two[at] - other_mean
        product, square, other_square = product + x * y, square + x * x, other_square + y * y
    level, other = _mean(one[_AROUND_HOPS:-_AROUND_HOPS]), _mean(two[_AROUND_HOPS:-_AROUND_HOPS])
    return (
        product / (math.sqrt(square * other_square) + 1e-9),
        level,
        _mean(one[:_AROUND_HOPS]) - level,
        _mean(one[-_AROUND_HOPS:]) - level,
        other,
        _mean(two[:_AROUND_HOPS]) - other,
        _mean(two[-_AROUND_HOPS:]) - other,
    )


@kernel
def _onset(wave: np.ndarray, first: int) -> tuple[int, float]:
    """The start of the run of samples, summed over a hop, whose power most exceeds a bar set from `first` on."""
    powers, total = np.empty(len(wave), np.float32), 0j
    for at in range(-PER_HOP // 2, len(wave)):
        total += wave[at + PER_HOP // 2 - 1] if 0 <= at + PER_HOP // 2 - 1 < len(wave) else 0
        total -= wave[at - PER_HOP // 2 - 1] if at > PER_HOP // 2 else 0
        powers[max(at, 0)] = power(total) / PER_HOP
    bar, run, best, begins, start = 2.2 + 0.06 * _mean(powers[first:]), 0.0, 0.0, 0, 0
    for at in range(len(wave)):
        run += min(powers[at], 2.5 * bar) - bar
        if run < 0:
            run, begins = 0.0, at + 1
        elif run > best:
            best, start = run, begins
    start = min(max(start, 1), len(wave) - 1)
    before, after = powers[max(start - 4 * PER_HOP, 0) : start], powers[start : start + 2 * PER_HOP]
    return start, math.log((_mean(after) + 1) / (_mean(before) + 1))


@kernel
def _windows(by_hop: np.ndarray, out: np.ndarray) -> None:
    """The sums of the hops, in windows that start two hops apart."""
    for window in range(len(out)):
        for hop in range(out.shape[1]):
            total = 0j
            for at in range(PER_HOP):
                total += by_hop[2 * window + hop, at]
            out[window, hop] = total


@kernel
def _best_chirps(fits: np.ndarray, windows: np.ndarray) -> tuple[float, float]:
    """The share of the energy that each window's best chirp holds, and the evidence that those chirps add up to."""
    _, count, hops = windows.shape
    share = weight = nats = 0.0
    for window in range(count):
        best = energy = 0.0
        for chirp in range(fits.shape[1]):
            best = max(best, (fits[window, chirp] + fits[count + window, chirp]) / (PER_HOP * hops))
        for hop in range(hops):
            energy += power(windows[0, window, hop]) + power(windows[1, window, hop])
        size = math.sqrt(energy / PER_HOP + 1e-9)
        share, weight, nats = share + best / size, weight + size, nats + min(best, 30) - 8
    return share / weight, nats
