"""Cut a call out of a hydrophone's sound, and bring it down to a few samples a hop along its contour.

Excerpts last a whole number of hops, so their spectra share one grid of frequencies whatever their sample rates.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from stenella.records import Channel, Contour

PER_HOP = 8  # baseband samples, which hold 8 bins to each side of the contour: 1 kHz for dolphins
_CONTOUR_ERROR = 0.045  # cycles a baseband sample that a traced contour is typically off by: 0.7 bins
_CLICK_RATIO = 6  # power this far above its neighbours' geometric mean is cut down; noise gets there 3% of the time
_NEIGHBOURS = np.full(2 * PER_HOP + 1, 1 / (2 * PER_HOP + 1), np.float32)


@dataclass(frozen=True, slots=True)
class Baseband:
    channel: Channel
    start_s: float
    hops: int
    samples: np.ndarray  # tapered at both ends, and zero where the channel has none
    spectrum: np.ndarray

    def band(self, first: int, count: int) -> np.ndarray:
        """Lines `first` onward of the spectrum, in which noise has unit power. Lines beyond the spectrogram are 0."""
        noise, lines = self.channel.noise, np.zeros(count, np.complex64)
        low, high = max(first, 1), min(first + count, (len(noise) - 1) * self.hops // 2, len(self.spectrum))
        if low < high:
            gain = 1 / np.sqrt(noise * (self.hops / 0.75) + 1e-35)  # a Hann frame holds the noise of 0.75 hops
            gain = np.interp(np.arange(low, high) * (2 / self.hops), np.arange(len(noise)), gain)
            np.multiply(self.spectrum[low:high], gain.astype(np.float32), out=lines[low - first : high - first])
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
        samples[low - first : high - first] = tapered(channel.samples[low:high], hop // 2)
    return samples


def cut(channel: Channel, start_s: float, hops: int) -> Baseband:
    first = round((start_s - channel.start_s) * channel.rate_hz)
    samples = samples_from(channel, first, hops * round(channel.hop_s * channel.rate_hz))
    return Baseband(channel, channel.start_s + first / channel.rate_hz, hops, samples, fft.rfft(samples))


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
    shifted = fft.fft(fft.ifft(lines) * carrier.wave.conj())
    wave = fft.ifft(np.concatenate([shifted[: size // 2], shifted[-size // 2 :]]), norm="ortho")
    logs = np.log(power_of(wave) + np.float32(1e-3))
    over = logs - np.convolve(logs, _NEIGHBOURS, "same") - np.float32(math.log(_CLICK_RATIO))
    spectrum = fft.fft(wave * np.exp(-0.75 * np.maximum(over, 0)), norm="ortho")
    aside = np.sort(power_of(spectrum[size // 8 : -size // 8]))
    return spectrum, max(float(aside[len(aside) // 2]) / math.log(2), 1e-3)


def wiener_filter(spectrum: np.ndarray, noise: float, share: float) -> tuple[np.ndarray, float]:
    """Gains for a baseband, and the SNR of the call that fills a `share` of it.

    They are narrow for a faint call, and wide enough for every wobble of a loud one.
    """
    nearness = 1 / (1 + (fft.fftfreq(len(spectrum)).astype(np.float32) / _CONTOUR_ERROR) ** 2) ** 2
    snr = max((float(power_of(spectrum) @ nearness) / float(nearness.sum()) / noise - 1) / share, 0.5)
    return snr * nearness / (snr * nearness + 1), snr


def unstretch(lines: np.ndarray, first: int, stretch: float, middle: float) -> np.ndarray:
    """Undo a Doppler stretch of time about `middle`, a share of the excerpt, in a band that starts at line `first`."""
    count, size = len(lines), fft.next_fast_len(2 * len(lines))
    if abs(stretch) * (first + count) < 0.1:  # cycles that the highest line slips in all
        return lines
    centred = np.zeros(size, np.complex64)
    centred[: count - count // 2], centred[size - count // 2 :] = lines[count // 2 :], lines[: count // 2]
    wave, index = fft.ifft(centred), np.arange(size)
    late = (index.astype(np.float32) - np.float32(middle * size)) * np.float32(stretch)
    whole = np.floor(late)
    before, after = (wave.take(index + whole.astype(int) + step, mode="wrap") for step in (0, 1))
    centred = fft.fft((before + (late - whole) * (after - before)) * phasors(late * ((first + count // 2) / size)))
    return np.concatenate([centred[size - count // 2 :], centred[: count - count // 2]])


def phasors(cycles: np.ndarray) -> np.ndarray:
    """exp(2πi cycles) in single precision, many times faster than NumPy's complex exponential."""
    angle = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    out = np.empty(angle.shape, np.complex64)
    out.real, out.imag = np.cos(angle), np.sin(angle)
    return out


def power_of(values: np.ndarray) -> np.ndarray:
    return np.square(np.abs(values))


def tapered(samples: np.ndarray, count: int) -> np.ndarray:
    """Without their mean, and faded over `count` samples at each end, since a cut is a click on every channel."""
    ramp = np.sin(np.pi / 2 * (np.arange(count, dtype=np.float32) + 0.5) / max(count, 1)) ** 2
    samples = samples - samples.mean(axis=-1, keepdims=True)
    samples[..., :count] *= ramp
    samples[..., samples.shape[-1] - count :] *= ramp[::-1]
    return samples
