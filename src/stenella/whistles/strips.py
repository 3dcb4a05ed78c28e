"""The sound along each path, straightened out, as the tracer's second look sees it.

Once a path is known, its sweep can be taken out of the waveform, and the sound added up coherently for far longer than
a frame. That shows faint and steep parts, and gives the frequency of the first arrival rather than a blur of echoes.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stenella.compiled import kernel
from stenella.records import Channel
from stenella.whistles.pieces import Pieces
from stenella.whistles.ridges import FRAMES_A_ROW, compress

_SIDE_BINS = 5
_PER_ROW = 4  # baseband samples, which hold two bins to each side of the path
_REACH = 16  # of the longest window, to each side
# Hann windows of 2, 4 and 8 frames' length, each at a few offsets from the path: (samples, offset in bins).
_LOOKS = [
    (size, step * at) for size, step, most in ((8, 0.5, 3), (16, 0.2, 4), (32, 0.1, 2)) for at in range(-most, most + 1)
]


def _filters() -> np.ndarray:
    lag = np.arange(-_REACH, _REACH)[:, None]
    size, offset = np.array(_LOOKS).T
    window = np.where(np.abs(lag) < size / 2, np.cos(np.pi * lag / size) ** 2, 0)
    waves = np.exp(-2j * np.pi * offset * lag / _PER_ROW)
    return (window * waves / np.sqrt(1.5 * np.sum(window**2, axis=0))).astype(np.complex64)


_FILTERS = _filters()


def strips(paths: Pieces, channel: Channel) -> np.ndarray:
    """For each row of the filled paths: the spectrogram beside it, its coherent spectra, and what the path knows."""
    peaks = paths.peaks
    beside = np.empty((len(peaks.row), FRAMES_A_ROW, 2 * _SIDE_BINS + 1), np.float32)
    _cut_beside(channel.snr, peaks.row, peaks.bin, peaks.slope, beside)

    wave = np.zeros(_PER_ROW * len(peaks.row) + 2 * _REACH, np.complex64)
    hop = round(channel.hop_s * channel.rate_hz)
    noise = channel.noise[(peaks.bin + 0.5).astype(int).clip(0, len(channel.noise) - 1)]
    gain = 1 / (np.sqrt(noise * (4 / 9) + 1e-35) * 2 * np.abs(np.sin(np.pi * peaks.bin / (2 * hop))) + 1e-20)
    onward = np.append(np.where(np.diff(peaks.row) == 1, np.diff(peaks.bin), 0), 0)
    _demodulate(channel.samples, hop, peaks.row, peaks.bin, onward, gain, wave[_REACH:].view(np.float32))
    windows = np.ascontiguousarray(sliding_window_view(wave, 2 * _REACH)[:-1:_PER_ROW])
    near = windows[:, _REACH - 2 : _REACH + 3]
    power = np.abs(np.column_stack([windows @ _FILTERS, near[:, :4]])) ** 2
    turn = np.einsum("ij,ij->i", near[:, 2:], near[:, :3].conj()) / (power[:, -4:].sum(axis=1) + 2)

    known = [np.arcsinh(peaks.slope), peaks.logit, peaks.machine, np.ones(len(turn))]  # ones, unlike padding
    columns = [compress(beside).reshape(len(turn), -1), compress(power), turn.real, turn.imag, *known]
    return np.concatenate([each.reshape(len(turn), -1) for each in columns], axis=1, dtype=np.float32)


@kernel
def _cut_beside(snr: np.ndarray, row: np.ndarray, bins: np.ndarray, slope: np.ndarray, out: np.ndarray) -> None:
    for point in range(len(row)):
        for later in range(FRAMES_A_ROW):
            frame, centre = FRAMES_A_ROW * row[point] + later, bins[point] + slope[point] * later / FRAMES_A_ROW
            below = int(np.floor(centre))
            for side in range(2 * _SIDE_BINS + 1):
                at, out[point, later, side] = below + side - _SIDE_BINS, 0
                if 0 <= frame < len(snr) and 0 <= at < snr.shape[1] - 1:
                    out[point, later, side] = snr[frame, at] + (centre - below) * (snr[frame, at + 1] - snr[frame, at])


@kernel
def _demodulate(
    samples: np.ndarray,
    hop: int,
    row: np.ndarray,
    bins: np.ndarray,
    onward: np.ndarray,
    gain: np.ndarray,
    out: np.ndarray,
) -> None:
    """Mix the differenced samples down along the path and average them in triangular windows, as (real, imaginary).

    Differencing keeps a DC offset and low rumble from leaking in.
    """
    size, cycles = FRAMES_A_ROW * hop, 0.0
    for point in range(len(row)):
        for part in range(_PER_ROW):
            offset, count = part * size // _PER_ROW, (part + 1) * size // _PER_ROW - part * size // _PER_ROW
            first = row[point] * size + offset
            sweep = onward[point] / (2 * hop * size)
            pace = bins[point] / (2 * hop) + sweep * offset
            if first >= 1 and first + count <= len(samples):
                now, before = samples[first : first + count], samples[first - 1 : first + count]
                phase, speed, bend = np.float32(cycles % 1), np.float32(pace), np.float32(sweep / 2)
                real = imaginary = late_real = late_imaginary = np.float32(0)
                for at in range(count):
                    step = np.float32(np.int32(at))
                    angle, value = phase + step * (speed + step * bend), now[at] - before[at]
                    along, across = value * _sine(angle + np.float32(0.25)), -value * _sine(angle)
                    real, imaginary = real + along, imaginary + across
                    late_real, late_imaginary = late_real + along * step, late_imaginary + across * step
                into = 2 * (_PER_ROW * point + part)
                out[into] += gain[point] * (real - late_real / count)
                out[into + 1] += gain[point] * (imaginary - late_imaginary / count)
                out[into + 2] += gain[point] * late_real / count
                out[into + 3] += gain[point] * late_imaginary / count
            cycles += count * (pace + count * sweep / 2)


@kernel
def _sine(cycles: np.float32) -> np.float32:
    """sin(2π cycles) within 0.001, as two parabolas, which vectorise."""
    part = cycles - np.rint(cycles)
    rough = part * (np.float32(8) - np.float32(16) * abs(part))
    return rough * (np.float32(0.775) + np.float32(0.225) * abs(rough))
