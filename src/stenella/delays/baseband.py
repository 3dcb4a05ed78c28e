"""Cut a call out of a hydrophone's sound, and bring it down to a few samples a hop along its contour.

Excerpts last a whole number of hops, so their spectra share one grid of frequencies whatever their sample rates.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from stenella.compiled import kernel
from stenella.delays.phasors import phasor, phasors, power_of
from stenella.records import Channel, Contour

PER_HOP = 8  # baseband samples, which hold 8 bins to each side of the contour: 1 kHz for dolphins
_CONTOUR_ERROR = 0.045  # cycles a baseband sample that a traced contour is typically off by: 0.7 bins
_CLICK_RATIO = 6  # power this far above its neighbours' geometric mean is cut down; noise gets there 3% of the time
_PHASES = 4  # an FFT of this many interleaved parts runs them side by side, in a third of the time of one whole
# A windowed sinc between the lines of a spectrum, for a sound in the middle of its excerpt: (fraction of a line, tap).
_TAPS, _FRACTIONS = 12, 64
_OFFSETS = np.linspace(0, 1, _FRACTIONS + 1)[:, None] + _TAPS // 2 - 1 - np.arange(_TAPS)
_SINC = (np.sinc(_OFFSETS) * np.cos(np.pi * _OFFSETS / _TAPS) * (-1) ** np.arange(1, _TAPS + 1)).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Baseband:
    channel: Channel
    start_s: float
    hops: int
    samples: np.ndarray  # tapered at both ends, and zero where the channel has none
    spectra: np.ndarray  # (line, part) of the samples' interleaved parts, which `band` combines

    def band(self, first: int, count: int) -> np.ndarray:
        """Lines `first` onward of the spectrum, in which noise has unit power. Lines beyond the spectrogram are 0."""
        noise, lines = self.channel.noise, np.zeros(count, np.complex64)
        low, high = max(first, 1), min(first + count, (len(noise) - 1) * self.hops // 2, len(self.samples) // 2)
        if low < high:
            _whitened_lines(self.spectra, len(self.samples), noise, self.hops, low, lines[low - first : high - first])
        return lines


@dataclass(frozen=True, slots=True)
class Carrier:
    """A tone that follows a contour through an excerpt, sampled just fast enough for the band that it sweeps."""

    first: int  # the band's lowest line
    wave: np.ndarray  # with that line's frequency taken off


def samples_from(channel: Channel, first: int, count: int) -> np.ndarray:
    """A channel's samples from number `first` on, tapered at both ends, and zero where the channel has none."""
    hop, samples = round(channel.hop_s * channel.rate_hz), np.zeros(count, np.float32)
    low, high = max(first, 0), min(first + count, len(channel.samples))
    if high - low > 2 * hop:
        _taper(channel.samples[low:high], hop // 2, samples[low - first : high - first])
    return samples


def cut(channel: Channel, start_s: float, hops: int) -> Baseband:
    first = round((start_s - channel.start_s) * channel.rate_hz)
    samples = samples_from(channel, first, hops * round(channel.hop_s * channel.rate_hz))
    spectra = fft.rfft(samples.reshape(-1, math.gcd(len(samples), _PHASES)), axis=0)
    return Baseband(channel, channel.start_s + first / channel.rate_hz, hops, samples, spectra)


def carrier_for(contour: Contour, excerpt: Baseband) -> Carrier:
    duration_s, size = excerpt.hops * excerpt.channel.hop_s, excerpt.hops * PER_HOP
    first = math.floor(contour.freq_hz.min() * duration_s) - size // 2
    count = size * fft.next_fast_len(math.ceil((contour.freq_hz.max() * duration_s - first) / size + 0.4))
    time_s = excerpt.start_s + (np.arange(count) - 0.5) * (duration_s / count)
    cycles = np.cumsum(np.interp(time_s, contour.time_s, (contour.freq_hz * duration_s - first) / count))
    return Carrier(first, phasors(cycles))


def demodulate(lines: np.ndarray, carrier: Carrier, hops: int) -> tuple[np.ndarray, float]:
    """The spectrum of the sound around the carrier with clicks cut down, and the power of its noise."""
    size = hops * PER_HOP
    shifted = fft.fft(fft.ifft(lines) * carrier.wave.conj(), overwrite_x=True)
    wave = fft.ifft(np.concatenate([shifted[: size // 2], shifted[-size // 2 :]]), norm="ortho")
    _cut_clicks(wave, np.log(power_of(wave) + np.float32(1e-3)))
    spectrum = fft.fft(wave, norm="ortho")
    aside = power_of(spectrum[size // 8 : -size // 8])
    aside.partition(len(aside) // 2)
    return spectrum, max(float(aside[len(aside) // 2]) / math.log(2), 1e-3)


def wiener_filter(spectrum: np.ndarray, noise: float, share: float) -> tuple[np.ndarray, float]:
    """Gains for a baseband, and the SNR of the call that fills a `share` of it.

    They are narrow for a faint call, and wide enough for every wobble of a loud one.
    """
    nearness = _nearness(len(spectrum))
    snr = max((float(power_of(spectrum) @ nearness) / float(nearness.sum()) / noise - 1) / share, 0.5)
    return snr * nearness / (snr * nearness + 1), snr


@lru_cache(maxsize=128)
def _nearness(size: int) -> np.ndarray:
    return 1 / (1 + (fft.fftfreq(size).astype(np.float32) / _CONTOUR_ERROR) ** 2) ** 2


def unstretch(lines: np.ndarray, first: int, stretch: float, middle: float) -> np.ndarray:
    """Undo a Doppler stretch of time about `middle`, a share of the excerpt, in a band that starts at line `first`."""
    if abs(stretch) * (first + len(lines)) < 0.1:  # cycles that the highest line slips in all
        return lines
    undone = np.zeros_like(lines)
    _rescale(lines, first, stretch, middle, _SINC, undone)
    return undone


def tapered(samples: np.ndarray, count: int) -> np.ndarray:
    """(channel, sample) without their mean, and faded over `count` samples at each end, since a cut is a click."""
    out = np.empty(samples.shape, np.float32)
    for each, row in zip(samples, out, strict=True):
        _taper(each, count, row)
    return out


@kernel
def _taper(samples: np.ndarray, count: int, out: np.ndarray) -> None:
    total = 0.0
    for at in range(len(out)):
        total += samples[at]
    mean = np.float32(total / len(out))
    for at in range(len(out)):
        out[at] = samples[at] - mean
    for at in range(count):
        gain = 0.5 - 0.5 * phasor((at + 0.5) / (2 * count)).real
        out[at] *= gain
        out[len(out) - 1 - at] *= gain


@kernel
def _whitened_lines(spectra: np.ndarray, size: int, noise: np.ndarray, hops: int, first: int, out: np.ndarray) -> None:
    """The last step of an FFT by decimation in time, for the wanted lines alone, with each over its noise's level."""
    parts = spectra.shape[1]
    period, twiddle, step = size // parts, phasor(-first / size), np.exp(-2j * np.pi / size)
    line, known, gain, rise = first % period, -1, 0.0, 0.0
    for at in range(len(out)):
        bins = (first + at) * (2 / hops)
        if int(bins) != known:
            known = int(bins)
            gain = 1 / math.sqrt(noise[known] * (hops / 0.75) + 1e-35)  # a Hann frame holds the noise of 0.75 hops
            rise = 1 / math.sqrt(noise[known + 1] * (hops / 0.75) + 1e-35) - gain
        mirrored = line >= len(spectra)
        row, turn = period - line if mirrored else line, twiddle.conjugate() if mirrored else twiddle
        total = 0j
        for part in range(parts - 1, -1, -1):
            total = total * turn + spectra[row, part]
        scale = gain + rise * (bins - known)
        out[at] = complex(scale * total.real, (-scale if mirrored else scale) * total.imag)
        twiddle *= step
        line = line + 1 if line + 1 < period else 0


@kernel
def _cut_clicks(wave: np.ndarray, logs: np.ndarray) -> None:
    """Turn down the samples whose log power, `logs`, stands far above its mean over a hop to each side."""
    total = 0.0
    for at in range(-PER_HOP, len(wave)):
        total += logs[at + PER_HOP] if at + PER_HOP < len(wave) else 0
        total -= logs[at - PER_HOP - 1] if at > PER_HOP else 0
        over = logs[at] - total / (2 * PER_HOP + 1) - math.log(_CLICK_RATIO) if at >= 0 else 0.0
        if over > 0:
            wave[at] *= math.exp(-0.75 * over)


@kernel
def _rescale(lines: np.ndarray, first: int, stretch: float, middle: float, sinc: np.ndarray, out: np.ndarray) -> None:
    """Stretching time shrinks the frequency axis, so each line is interpolated from those near its lower frequency."""
    for at in range(len(out)):
        source = (first + at) / (1 + stretch) - first
        start = int(source) + 1 - _TAPS // 2
        if start >= 0 and start + _TAPS <= len(lines):
            fraction = int((source - int(source)) * _FRACTIONS + 0.5)
            real = imag = np.float32(0)
            for tap in range(_TAPS):
                value, weight = lines[np.uint64(start + tap)], sinc[np.uint64(fraction), tap]
                real, imag = real + weight * value.real, imag + weight * value.imag
            out[at] = complex(real, imag) * phasor(-(first + source) * stretch * middle - fraction / (2 * _FRACTIONS))
