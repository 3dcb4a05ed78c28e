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
from stenella.delays.baseband import PER_HOP, phasors, power_of
from stenella.delays.sliding import peaks

REACH = 4 * PER_HOP + 2  # lags searched to each side
WHOLE, LOOSE, SHAPE = 1 << 30, 8, 2  # blocks in a group
STRETCH_SIGMA = 2e-3  # 3 m/s towards one hydrophone and not the other
MOST_STRETCH = 3.5 * STRETCH_SIGMA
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
    blocks = len(freq)
    windows = np.lib.stride_tricks.sliding_window_view(other, PER_HOP)
    step = windows.strides[0]
    windows = np.lib.stride_tricks.as_strided(windows, (blocks, 2 * REACH + 1, PER_HOP), (PER_HOP * step, step, step))
    cells = np.einsum("mki,mi->mk", windows, template.conj().reshape(blocks, PER_HOP))
    cells *= phasors(np.outer(band_freq - freq, np.arange(-REACH, REACH + 1)))
    energy = np.cumsum(np.append(0, power_of(other)))
    energy = (energy[len(template) :] - energy[: -len(template)]) * float(np.vdot(template, template).real)
    cells *= (1 / np.sqrt(energy + 0.01 * energy.max() + 1e-30)).astype(np.float32)
    return Ambiguity(cells, freq, time)


def starts(ambiguity: Ambiguity, allowed: np.ndarray) -> dict[str, list[tuple[float, float]]]:
    """The (lag, stretch) from which to climb for each kind of match, among the `allowed` whole lags."""
    cells, freq, time = ambiguity
    lags = np.arange(-REACH, REACH + 1)
    carried = cells * phasors(np.outer(freq, lags))
    carried[:, ~allowed] = 0

    stretch_step = min(0.5 / (LOOSE * PER_HOP * float(freq.mean())), MOST_STRETCH)
    stretches = stretch_step * np.arange(-(steps := round(MOST_STRETCH / stretch_step)), steps + 1)
    loose = _grouped(carried, phasors(np.outer(freq * time, stretches)), LOOSE)
    loose *= (1 - 0.005 * (stretches / STRETCH_SIGMA) ** 2)[:, None]  # a straight sweep fits many stretches alike
    row_stretch, row_power = stretches[loose.argmax(axis=0)], loose.max(axis=0)
    shape = _grouped(carried, np.ones((len(freq), 1), np.complex64), SHAPE)[0]

    sweep = float(np.ptp(freq))
    fractions = (np.arange(count := math.ceil(2 * sweep) + 1) + 0.5) / count - 0.5
    by_fraction = phasors(np.outer(freq, fractions))
    still = np.abs(carried.T @ by_fraction).ravel()

    rows = np.sort(np.argsort(-row_power)[:_ROWS])
    count = min(math.ceil(2 * stretch_step * float(np.ptp(freq * time)) * 0.8), 48)
    nudges = 0.8 * stretch_step * np.arange(-count, count + 1) / max(count, 1)
    basis = (phasors(np.outer(freq * time, nudges))[:, :, None] * by_fraction[:, None, :]).reshape(len(freq), -1)
    moving = np.abs((carried[:, rows] * phasors(np.outer(freq * time, row_stretch[rows]))).T @ basis)
    nudge, fraction = np.divmod(moving.argmax(axis=1), len(fractions))

    best = int(row_power.argmax())
    return {
        "still": [(lags[at // len(fractions)] + fractions[at % len(fractions)], 0.0) for at in peaks(still, 2, 2)],
        "moving": [
            (lags[rows[at]] + fractions[fraction[at]], row_stretch[rows[at]] + nudges[nudge[at]])
            for at in np.argsort(-moving.max(axis=1))[:4]
        ],
        "loose": [(lags[best], row_stretch[best])],
        "shape": [(lags[shape.argmax()], 0.0)],
    }


def climb(ambiguity: Ambiguity, lag: float, stretch: float, group: int, *, moving: bool) -> Match:
    """Newton's method on the log power, with a Gaussian prior on the stretch."""
    found = np.empty(len(Match._fields))
    prior = STRETCH_SIGMA**-2 if moving else 1e20
    _climb(*ambiguity, float(lag), float(stretch), group, prior, found)
    return Match(*found.tolist())


def evened(ambiguity: Ambiguity, match: Match) -> Ambiguity:
    """With the blocks at which a match is loudest turned down. Where echoes swell a call they also delay it."""
    sums, values = np.empty(8), np.empty(len(ambiguity.freq), np.complex128)
    _sums(*ambiguity, match.lag, match.stretch, WHOLE, values, sums)
    level = np.convolve(np.abs(values), [0.25, 0.5, 0.25], "same") + 1e-20
    return ambiguity._replace(cells=ambiguity.cells * (1.4 / (level / level.mean() + 0.4)).astype(np.float32)[:, None])


def heights(ambiguity: Ambiguity, lag: float, stretch: float) -> tuple[float, float, float, float]:
    """The match at one point: whole, loose and by shape; and the whole one's power over that of random phases."""
    sums, values = np.empty(8), np.empty(len(ambiguity.freq), np.complex128)
    _sums(*ambiguity, float(lag), float(stretch), SHAPE, values, sums)
    loose = np.add.reduceat(values, np.arange(0, len(values), LOOSE))
    whole = abs(complex(loose.sum()))
    return whole, float(np.abs(loose).sum()), float(sums[6]), whole**2 / float(sums[0])


def _grouped(carried: np.ndarray, turns: np.ndarray, group: int) -> np.ndarray:
    """The summed power of groups of blocks, for each column of `turns` and each lag."""
    spare = -len(carried) % group
    carried, turns = (
        np.concatenate([each, np.zeros_like(each, shape=(spare, each.shape[1]))]) for each in (carried, turns)
    )
    sums = turns.reshape(-1, group, turns.shape[1]).swapaxes(1, 2) @ carried.reshape(-1, group, carried.shape[1])
    return power_of(sums).sum(axis=0)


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
            shifted = lag + stretch * t
            inside = min(max(shifted + REACH, 1.0), 2 * REACH - 1.001)
            k = int(inside)
            x = inside - k
            # The cubic through four lags, and its derivatives.
            before, here, after, beyond = cells[block, k - 1], cells[block, k], cells[block, k + 1], cells[block, k + 2]
            square = 0.5 * (before + after) - here
            cube = (beyond - before) * (1 / 6) + 0.5 * (here - after)
            linear = after - here - square - cube
            level = here + x * (linear + x * (square + x * cube))
            slope, bend = linear + x * (2.0 * square + 3 * x * cube), 2.0 * square + 6 * x * cube
            turn = complex(math.cos(spin.imag * shifted), math.sin(spin.imag * shifted))
            first, second = (slope + spin * level) * turn, (bend + spin * (2.0 * slope + spin * level)) * turn
            values[block] = level * turn
            total += level * turn
            by_lag, by_stretch = by_lag + first, by_stretch + t * first
            by_lag_lag, by_both = by_lag_lag + second, by_both + t * second
            by_stretch_stretch += t * t * second
        back = total.conjugate()
        power = (back * total).real + 1e-40
        out[0] += power
        out[1] += 2 * (back * by_lag).real
        out[2] += 2 * (back * by_stretch).real
        out[3] += 2 * (back * by_lag_lag + by_lag.conjugate() * by_lag).real
        out[4] += 2 * (back * by_both + by_lag.conjugate() * by_stretch).real
        out[5] += 2 * (back * by_stretch_stretch + by_stretch.conjugate() * by_stretch).real
        out[6] += math.sqrt(power)
        for block in range(start, stop):
            quadrature = (values[block] * back).imag
            out[7] += quadrature * quadrature / power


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
        power = sums[0]
        if (
            best_power
            and snr * math.log(power / best_power) < prior * (new_stretch * new_stretch - stretch * stretch) / 2
        ):
            lag_step, stretch_step = lag_step / 3, stretch_step / 3
        else:
            lag, stretch, best_power = new_lag, new_stretch, power
            snr = min(max(sums[6] * sums[6] / (4 * sums[7]), 1.0), 1e7)  # neighbouring blocks share half their noise
            by_lag, by_stretch = sums[1] / power, sums[2] / power
            lag_bend = max(snr * (by_lag * by_lag - sums[3] / power), 4 / REACH**2)
            tilt = snr * (by_lag * by_stretch - sums[4] / power) / lag_bend
            bend = max(snr * (by_stretch * by_stretch - sums[5] / power) - tilt * tilt * lag_bend, 0.0) + prior
            stretch_step = (snr * (by_stretch - tilt * by_lag) - prior * stretch) / bend
            stretch_step = min(max(stretch_step, -STRETCH_SIGMA / 2), STRETCH_SIGMA / 2)
            lag_step = min(max(snr * by_lag / lag_bend - tilt * stretch_step, -4.0), 4.0)
            found[0], found[1], found[2] = lag, stretch, math.sqrt(1 / lag_bend + tilt * tilt / bend)
            found[3], found[4], found[5], found[6] = 1 / math.sqrt(bend), abs(tilt) * STRETCH_SIGMA, sums[6], snr
        if abs(lag_step) < 0.03 * found[2] and abs(stretch_step) < 0.03 * found[3]:
            break
