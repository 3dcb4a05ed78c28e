"""The cross-ambiguity of a call on two hydrophones: how well they match at each lag and Doppler stretch.

The two basebands are correlated one hop-long block at a time. Block m has one frequency f and one time t, so

    A(lag, stretch) = sum over m of cells[m, d] exp(2πi f d), where d = lag + stretch t,

costs one term a block. Adding blocks coherently only within groups, and the groups by their power, gives matches that
survive a wandering phase. Times and lags are in baseband samples, and frequencies in cycles a sample.
"""

import math
from typing import NamedTuple

import numpy as np

from stenella.compiled import kernel
from stenella.delays.baseband import PER_HOP
from stenella.delays.phasors import phasor, phasors, power, power_of
from stenella.delays.sliding import peaks

REACH = 4 * PER_HOP + 2  # lags searched to each side
WHOLE, LOOSE, SHAPE = 1 << 30, 8, 2  # blocks in a group
STRETCH_SIGMA = 2e-3  # 3 m/s towards one hydrophone and not the other
MOST_STRETCH = 3.5 * STRETCH_SIGMA
_LAGS = 2 * REACH + 1
_ROWS = 14  # lags that get the full coherent search


class Ambiguity(NamedTuple):
    cells: np.ndarray  # (block, lag) from -REACH to REACH, without the carrier; a perfect match sums to 1
    freq: np.ndarray  # (block,)
    time: np.ndarray  # (block,) from the middle of the call


class Match(NamedTuple):
    """A peak of the ambiguity."""

    lag: float
    stretch: float
    sigma: float  # of the lag, from the peak's curvature and the scatter of the blocks' phases
    stretch_sigma: float
    drift: float  # how far the lag would move with a stretch of STRETCH_SIGMA
    height: float  # from 0 to 1
    snr: float  # the height against that scatter, as a ratio of powers


def correlate(
    template: np.ndarray, other: np.ndarray, freq: np.ndarray, band_freq: float, time: np.ndarray
) -> Ambiguity:
    """`other` has REACH more samples at each end. Both still ride on their carrier, less `band_freq`."""
    cells = np.empty((len(freq), _LAGS), np.complex64)
    _correlate(template, other.real.copy(), other.imag.copy(), band_freq - freq, cells)
    return Ambiguity(cells, freq, time)


def starts(ambiguity: Ambiguity, allowed: np.ndarray) -> dict[str, list[tuple[float, float]]]:
    """The (lag, stretch) from which to climb for each kind of match, among the `allowed` whole lags."""
    cells, freq, time = ambiguity
    carried, slip = np.empty((2, *cells.shape), np.float32), freq * time
    _carry(cells, freq, allowed, carried)

    stretch_step = min(0.5 / (LOOSE * PER_HOP * float(freq.sum()) / len(freq)), MOST_STRETCH)
    stretches = stretch_step * np.arange(-(steps := round(MOST_STRETCH / stretch_step)), steps + 1)
    loose = _grouped(carried, slip, stretches, LOOSE)
    loose *= (1 - 0.005 * (stretches / STRETCH_SIGMA) ** 2)[:, None]  # a straight sweep fits many stretches alike
    row_stretch, row_power = stretches[loose.argmax(axis=0)], loose.max(axis=0)

    fractions = (np.arange(count := math.ceil(2 * (freq.max() - freq.min())) + 1) + 0.5) / count - 0.5
    still = _grouped(carried, freq, fractions, WHOLE).T.ravel()

    rows = row_power.argsort()[-_ROWS:]
    steps = min(math.ceil(2 * stretch_step * (slip.max() - slip.min()) * 0.8), 48)
    nudges = 0.8 * stretch_step / max(steps, 1) * np.arange(-steps, steps + 1)
    basis = phasors(slip[:, None] * nudges)[:, :, None] * phasors(freq[:, None] * fractions)[:, None, :]
    turned = cells.T[rows] * phasors(row_stretch[rows, None] * slip + (rows[:, None] - REACH) * freq)
    moving = power_of(turned @ basis.reshape(len(freq), -1)) * allowed[rows, None]
    best, tops = int(row_power.argmax()), moving.argmax(axis=1)
    return {
        "still": [(at // count - REACH + fractions[at % count], 0.0) for at in peaks(still, 2, 2)],
        "moving": [
            (rows[at] - REACH + fractions[tops[at] % count], row_stretch[rows[at]] + nudges[tops[at] // count])
            for at in moving.max(axis=1).argsort()[:-5:-1].tolist()
        ],
        "loose": [(best - REACH, row_stretch[best])],
        "shape": [(int(_grouped(carried, freq, np.zeros(1), SHAPE).argmax()) - REACH, 0.0)],
    }


def climb(ambiguity: Ambiguity, lag: float, stretch: float, group: int, *, moving: bool) -> Match:
    """Newton's method on the log power, with a Gaussian prior on the stretch."""
    found = np.empty(len(Match._fields))
    prior = STRETCH_SIGMA**-2 if moving else 1e20
    _climb(*ambiguity, float(lag), float(stretch), group, prior, found)
    return Match(*found.tolist())


def evened(ambiguity: Ambiguity, match: Match) -> Ambiguity:
    """With the blocks at which a match is loudest turned down. Where echoes swell a call they also delay it."""
    cells = np.empty_like(ambiguity.cells)
    _even(*ambiguity, match.lag, match.stretch, cells)
    return Ambiguity(cells, ambiguity.freq, ambiguity.time)


def heights(ambiguity: Ambiguity, lag: float, stretch: float) -> tuple[float, float, float, float]:
    """The match at one point: whole, loose and by shape; and the whole one's power over that of random phases."""
    return _heights(*ambiguity, float(lag), float(stretch))


def _grouped(carried: np.ndarray, slopes: np.ndarray, values: np.ndarray, group: int) -> np.ndarray:
    """The summed power of groups of blocks, with block m turned by `slopes[m] * value` cycles: (value, lag)."""
    out = np.zeros((len(values), _LAGS), np.float32)
    _add_groups(carried, phasors(values[:, None] * slopes), group, np.zeros((2, _LAGS), np.float32), out)
    return out


@kernel
def _correlate(template: np.ndarray, real: np.ndarray, imag: np.ndarray, freq: np.ndarray, cells: np.ndarray) -> None:
    own = energy = most = 0.0
    for at in range(len(template)):
        own += power(template[at])
        energy += real[at] * real[at] + imag[at] * imag[at]
    gains, sums = np.empty(_LAGS), np.empty((2, _LAGS), np.float32)
    for lag in range(_LAGS):
        gains[lag], most = energy, max(most, energy)
        new = lag + len(template)
        if new < len(real):
            energy += real[new] * real[new] + imag[new] * imag[new] - real[lag] * real[lag] - imag[lag] * imag[lag]
    for lag in range(_LAGS):
        gains[lag] = 1 / math.sqrt((gains[lag] + 0.01 * most) * own + 1e-30)
    for block in range(len(cells)):
        first = np.uint64(block * PER_HOP)  # unsigned, so that the loops vectorise
        for lag in range(np.uint64(_LAGS)):
            along = across = np.float32(0)
            for at in range(np.uint64(PER_HOP)):
                value, x, y = template[first + at], real[first + at + lag], imag[first + at + lag]
                along, across = along + x * value.real + y * value.imag, across + y * value.real - x * value.imag
            sums[0, lag], sums[1, lag] = along, across
        for at in range(_LAGS):
            cells[block, at] = complex(gains[at] * sums[0, at], gains[at] * sums[1, at]) * phasor(
                freq[block] * (at - REACH)
            )


@kernel
def _carry(cells: np.ndarray, freq: np.ndarray, allowed: np.ndarray, out: np.ndarray) -> None:
    """Put the cells back on their carrier, with their real and imaginary parts apart, and zero where not allowed."""
    for block in range(len(cells)):
        for lag in range(_LAGS):
            value = cells[block, lag] * phasor(freq[block] * (lag - REACH))
            out[0, block, lag], out[1, block, lag] = value.real * allowed[lag], value.imag * allowed[lag]


@kernel
def _add_groups(carried: np.ndarray, turns: np.ndarray, group: int, sums: np.ndarray, out: np.ndarray) -> None:
    blocks = carried.shape[1]
    for row in range(len(out)):
        for start in range(0, blocks, group):
            for block in range(start, min(start + group, blocks)):
                turn = turns[row, block]
                for lag in range(_LAGS):
                    x, y = carried[0, block, lag], carried[1, block, lag]
                    sums[0, lag] += x * turn.real - y * turn.imag
                    sums[1, lag] += x * turn.imag + y * turn.real
            for lag in range(_LAGS):
                out[row, lag] += sums[0, lag] * sums[0, lag] + sums[1, lag] * sums[1, lag]
                sums[0, lag] = sums[1, lag] = 0


@kernel
def _value(cells: np.ndarray, block: int, freq: float, lag: float) -> tuple[complex, complex, complex, complex]:
    """The cubic through a block's four nearest lags, its two derivatives, and the carrier."""
    inside = min(max(lag + REACH, 1.0), 2 * REACH - 1.001)
    k = int(inside)
    x = inside - k
    before, here, after, beyond = cells[block, k - 1], cells[block, k], cells[block, k + 1], cells[block, k + 2]
    square = 0.5 * (before + after) - here
    cube = (beyond - before) * (1 / 6) + 0.5 * (here - after)
    linear = after - here - square - cube
    level, slope = here + x * (linear + x * (square + x * cube)), linear + x * (2.0 * square + 3 * x * cube)
    return level, slope, 2.0 * square + 6 * x * cube, phasor(freq * lag)


@kernel
def _even(cells: np.ndarray, freq: np.ndarray, time: np.ndarray, lag: float, stretch: float, out: np.ndarray) -> None:
    levels, total = np.empty(len(cells) + 2), 1e-20
    levels[0] = levels[-1] = 0
    for block in range(len(cells)):
        levels[block + 1] = math.sqrt(power(_value(cells, block, freq[block], lag + stretch * time[block])[0]))
        total += levels[block + 1]
    for block in range(len(cells)):
        level = (levels[block] + 2 * levels[block + 1] + levels[block + 2]) / 4
        gain = np.float32(1.4 / (level * len(cells) / total + 0.4))
        for at in range(_LAGS):
            out[block, at] = cells[block, at] * gain


@kernel
def _heights(
    cells: np.ndarray, freq: np.ndarray, time: np.ndarray, lag: float, stretch: float
) -> tuple[float, float, float, float]:
    whole = of_loose = of_shape = 0j
    loose = shape = chance = 1e-30
    for block in range(len(cells)):
        level, _, _, turn = _value(cells, block, freq[block], lag + stretch * time[block])
        of_shape += level * turn
        if (block + 1) % SHAPE == 0 or block + 1 == len(cells):
            shape, chance = shape + math.sqrt(power(of_shape)), chance + power(of_shape)
            of_loose, of_shape = of_loose + of_shape, 0j
        if (block + 1) % LOOSE == 0 or block + 1 == len(cells):
            loose, whole, of_loose = loose + math.sqrt(power(of_loose)), whole + of_loose, 0j
    return math.sqrt(power(whole)), loose, shape, power(whole) / chance


@kernel
def _sums(
    cells: np.ndarray,
    freq: np.ndarray,
    time: np.ndarray,
    lag: float,
    stretch: float,
    group: int,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Leave in `out` the power, its two slopes and three curvatures by (lag, stretch), the height and the scatter."""
    for at in range(8):
        out[at] = 1e-30
    for start in range(0, len(freq), group):
        stop = min(start + group, len(freq))
        total = by_lag = by_stretch = by_lag_lag = by_both = by_stretch_stretch = 0j
        for block in range(start, stop):
            t, spin = time[block], 2j * np.pi * freq[block]
            level, slope, bend, turn = _value(cells, block, freq[block], lag + stretch * t)
            first, second = (slope + spin * level) * turn, (bend + spin * (2.0 * slope + spin * level)) * turn
            values[block] = level * turn
            total += level * turn
            by_lag, by_stretch = by_lag + first, by_stretch + t * first
            by_lag_lag, by_both = by_lag_lag + second, by_both + t * second
            by_stretch_stretch += t * t * second
        back = total.conjugate()
        size = power(total) + 1e-40
        out[0] += size
        out[1] += 2 * (back * by_lag).real
        out[2] += 2 * (back * by_stretch).real
        out[3] += 2 * (back * by_lag_lag + by_lag.conjugate() * by_lag).real
        out[4] += 2 * (back * by_both + by_lag.conjugate() * by_stretch).real
        out[5] += 2 * (back * by_stretch_stretch + by_stretch.conjugate() * by_stretch).real
        out[6] += math.sqrt(size)
        for block in range(start, stop):
            quadrature = (values[block] * back).imag
            out[7] += quadrature * quadrature / size


@kernel
def _climb(
    cells: np.ndarray,
    freq: np.ndarray,
    time: np.ndarray,
    lag: float,
    stretch: float,
    group: int,
    prior: float,
    found: np.ndarray,
) -> None:
    sums, values = np.empty(8), np.empty(len(freq), np.complex128)
    lag_step = stretch_step = best_power = snr = 0.0
    for _ in range(14):
        new_lag, new_stretch = lag + lag_step, stretch + stretch_step
        _sums(cells, freq, time, new_lag, new_stretch, group, values, sums)
        size, penalty = sums[0], prior * (new_stretch * new_stretch - stretch * stretch) / 2
        if best_power and snr * math.log(size / best_power) < penalty:
            lag_step, stretch_step = lag_step / 3, stretch_step / 3
        else:
            lag, stretch, best_power = new_lag, new_stretch, size
            snr = min(max(sums[6] * sums[6] / (4 * sums[7]), 1.0), 1e7)  # neighbouring blocks share half their noise
            by_lag, by_stretch = sums[1] / size, sums[2] / size
            lag_bend = max(snr * (by_lag * by_lag - sums[3] / size), 4 / REACH**2)
            tilt = snr * (by_lag * by_stretch - sums[4] / size) / lag_bend
            bend = max(snr * (by_stretch * by_stretch - sums[5] / size) - tilt * tilt * lag_bend, 0.0) + prior
            stretch_step = (snr * (by_stretch - tilt * by_lag) - prior * stretch) / bend
            stretch_step = min(max(stretch_step, -STRETCH_SIGMA / 2), STRETCH_SIGMA / 2)
            lag_step = min(max(snr * by_lag / lag_bend - tilt * stretch_step, -4.0), 4.0)
            found[0], found[1], found[2] = lag, stretch, math.sqrt(1 / lag_bend + tilt * tilt / bend)
            found[3], found[4], found[5], found[6] = 1 / math.sqrt(bend), abs(tilt) * STRETCH_SIGMA, sums[6], snr
        if abs(lag_step) < 0.03 * found[2] and abs(stretch_step) < 0.03 * found[3]:
            break
