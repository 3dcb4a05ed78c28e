"""Correlate all of a call's cells at once: its harmonics, sidebands and noisy parts.

One thin ridge of a real call is at the mercy of the echoes at its own frequencies. Across many bands they average out.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from stenella.compiled import kernel
from stenella.delays.baseband import Baseband, unstretch
from stenella.delays.gcc import around_zero, parabolic_peak
from stenella.delays.phasors import power, power_of
from stenella.delays.sliding import peaks
from stenella.dsp import hann, istft, stft
from stenella.records import Channel, Contour

_CELL_SNR = 5  # with as much in both neighbouring frames, which steady noise manages in one cell of 30,000
_EVEN_SNR = 10  # louder cells count little more than this, as in the phase transform
_RIDGE_BINS = 3
_FEWEST_CELLS = 0.5  # beside the ridge, for each on it


class Pool(NamedTuple):
    """The spectrum of a call's cells alone, from line `first` on."""

    first: int
    lines: np.ndarray


class PooledPeak(NamedTuple):
    lag_s: float  # between the two excerpts' own times
    sigma_s: float
    snr: float
    lead: float  # its height over that of the best other peak


def richness(contour: Contour, channel: Channel) -> float:
    """How many cells of harmonics and other lasting sound the spectrogram has beside a contour, for each on it."""
    start = max(round((contour.start_s - channel.start_s) / channel.hop_s), 0)
    snr = channel.snr[start : start + round(contour.duration_s / channel.hop_s) + 1]
    frame, at = lasting_cells(snr)
    inside = at * channel.bin_hz >= channel.band_hz[0]
    return _beside(contour, channel, channel.start_s + channel.hop_s * (start + frame[inside]), at[inside])


def _beside(contour: Contour, channel: Channel, time_s: np.ndarray, at: np.ndarray) -> float:
    ridge = np.interp(time_s, contour.time_s, contour.freq_hz) / channel.bin_hz
    on_ridge = int(np.count_nonzero(np.abs(at - ridge) <= _RIDGE_BINS))
    return (len(at) - on_ridge) / max(on_ridge, contour.duration_s / channel.hop_s + 1)


def pool_of(excerpt: Baseband, contour: Contour) -> Pool | None:
    """Keep the cells that last while the contour does. None if there is little but the ridge itself."""
    channel, hop = excerpt.channel, len(excerpt.samples) // excerpt.hops
    time_s = excerpt.start_s + channel.hop_s * np.arange(1, excerpt.hops)
    start, stop = np.searchsorted(time_s, [contour.start_s - 2 * channel.hop_s, contour.end_s + 2 * channel.hop_s])
    cells = stft(excerpt.samples[start * hop : (stop + 1) * hop], hann(2 * hop), hop)
    low, high = math.ceil(channel.band_hz[0] / channel.bin_hz), len(channel.noise) - 1
    gain = np.zeros(cells.shape[1], np.float32)
    gain[low:high] = 1 / np.sqrt(channel.noise[low:high] + 1e-35)
    cells *= gain
    snr = power_of(cells)
    snr /= max(typical_power(snr[:, low:high]), 1)  # the sea may be louder than usual

    frame, at = lasting_cells(snr)
    if _beside(contour, channel, time_s[start + frame], at) < _FEWEST_CELLS:
        return None
    spectrum = fft.rfft(np.pad(sound_of(cells, snr, (frame, at)), (start * hop, 0)), len(excerpt.samples))
    lowest, highest = np.sort(at)[[len(at) // 200, -1 - len(at) // 200]].tolist()
    first = max((lowest - 1) * excerpt.hops // 2, 1)
    lines = spectrum[first : (highest + 2) * excerpt.hops // 2]
    _even(lines, excerpt.hops, float(power_of(lines).mean()))
    return Pool(first, lines)


def typical_power(powers: np.ndarray) -> float:
    """The mean of exponential noise, from the lower quartile of a sample, which calls hardly move."""
    sample = np.sort(powers[::3, ::7], axis=None)
    return float(sample[len(sample) // 4]) / 0.288


def lasting_cells(snr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames and bins of loud cells with loud neighbours before and after, which leaves out clicks."""
    frame, at = np.divmod(np.flatnonzero(snr[1:-1] > _CELL_SNR), snr.shape[1])
    count = _keep_lasting(snr, frame, at)
    return frame[:count] + 1, at[:count]


def sound_of(cells: np.ndarray, snr: np.ndarray, chosen: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The samples that the chosen cells alone make, with their levels evened out."""
    kept = np.zeros_like(cells)
    kept[chosen] = cells[chosen] / np.sqrt(snr[chosen] + _EVEN_SNR)
    return istft(kept, cells.shape[1] - 1)


def pooled_peaks(pool: Pool, other: Baseband, reach_s: float, stretch: float, middle: float) -> list[PooledPeak]:
    """The two best peaks of the correlation's envelope, after undoing a stretch about a share `middle` of the way."""
    lines = unstretch(other.band(pool.first, len(pool.lines)), pool.first, stretch, middle)
    _even(lines, other.hops, 0.1)
    # Only lags near zero are wanted, and for those, neighbouring lines can be added before the transform.
    added = max(int(other.hops * other.channel.hop_s / (8 * reach_s)), 1)
    cross = np.zeros(fft.next_fast_len(2 * (len(lines) // added + 1)), np.complex64)
    noise, step_s = _add_cross(lines, pool.lines, added, cross), other.hops * other.channel.hop_s / (added * len(cross))
    envelope = np.abs(around_zero(fft.ifft(cross, norm="forward"), math.ceil(reach_s / step_s)))
    tops = [at for at in peaks(envelope, 3, 2) if 0 < at < len(envelope) - 1 and envelope[at] > 0]
    found = []
    for at in tops[:2]:
        before, top, after = envelope[at - 1 : at + 2].tolist()
        snr, bend = top**2 / noise, max(2 - (before + after) / top, 1e-4)
        rival = max((float(envelope[each]) for each in tops if each != at), default=top / 4)
        lag_s = (parabolic_peak(envelope, at) - len(envelope) // 2) * step_s
        found.append(PooledPeak(lag_s, step_s / math.sqrt(2 * snr * bend), snr, top / rival))
    return found


@kernel
def _keep_lasting(snr: np.ndarray, frames: np.ndarray, bins: np.ndarray) -> int:
    """Move the lasting ones among these cells, whose frames count from the second, to the front. Return how many."""
    count = 0
    for cell in range(len(frames)):
        frame, at, before, after = frames[cell], bins[cell], False, False
        for near in range(max(at - 2, 0), min(at + 3, snr.shape[1])):
            before, after = before or snr[frame, near] > _CELL_SNR, after or snr[frame + 2, near] > _CELL_SNR
        if before and after:
            frames[count], bins[count] = frame, at
            count += 1
    return count


@kernel
def _even(lines: np.ndarray, hops: int, floor: float) -> None:
    """Divide lines by their level over two bins, so that the frequencies at which a call lingers do not rule."""
    for start in range(0, len(lines), hops):
        part, total = lines[start : start + hops], 0.0
        for at in range(len(part)):
            total += power(part[at])
        gain = np.float32(1 / math.sqrt(total / hops + floor + 1e-30))
        for at in range(len(part)):
            part[at] *= gain


@kernel
def _add_cross(lines: np.ndarray, own: np.ndarray, added: int, out: np.ndarray) -> float:
    """Add up the cross-spectrum in runs of `added` lines, and return its energy."""
    energy = 1e-30
    for run in range(-(-len(lines) // added)):
        for at in range(run * added, min((run + 1) * added, len(lines))):
            product = lines[at] * own[at].conjugate()
            out[run] += product
            energy += power(product)
    return energy
