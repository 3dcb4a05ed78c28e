"""Bring a hydrophone's samples to the working rate, and take their spectrogram."""

import math

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from stenella.compiled import kernel
from stenella.dsp.background import divide_by_background
from stenella.errors import StenellaError
from stenella.memory import empty_floats
from stenella.records import Channel
from stenella.settings.tracing import Scale

_CHUNK_SAMPLES = 49_152  # frames are transformed a few at a time, so that they stay in the processor's cache
_FEWEST_BINS = 8
_ALIAS_ROOM = 1.09  # the resampler is flat up to 92% of the new Nyquist frequency


def working_rate(rate_hz: float, scale: Scale) -> float:
    """The rate at which sound is analysed: enough for the band, and a whole number of samples to the hop."""
    for room in (1.0, _ALIAS_ROOM):
        hop = math.ceil(min(rate_hz, 2 * room * scale.high_hz) * scale.hop_s - 1e-6)
        working_hz = round(fft.next_fast_len(hop, real=True) / scale.hop_s, 6)
        if working_hz >= rate_hz or working_hz >= 96_000:  # hardly any call reaches the top 8% of so wide a band
            break
    return working_hz


def prepare(
    samples: np.ndarray, rate_hz: float, scale: Scale, *, start_s: float = 0.0, working_rate_hz: float | None = None
) -> Channel:
    """Resample one hydrophone's finite `samples`, and normalise their spectrogram.

    Hydrophones that will be compared must share `working_rate_hz`: give that of the fastest recorder.
    """
    working_hz = working_rate_hz or working_rate(rate_hz, scale)
    band_hz = (scale.low_hz, min(scale.high_hz, rate_hz / 2, working_hz / 2))
    first, last = max(math.floor(band_hz[0] * scale.frame_s), 1), math.floor(band_hz[1] * scale.frame_s)
    if last - first < _FEWEST_BINS:
        raise StenellaError(
            f"Audio at {rate_hz:g} Hz holds nothing above {rate_hz / 2:g} Hz, which leaves too little of the band "
            f"{scale.low_hz:g} to {scale.high_hz:g} Hz. Choose a lower --band, or another --preset."
        )
    samples = np.ascontiguousarray(samples, np.float32)
    if working_hz != rate_hz:
        samples = soxr.resample(samples, rate_hz, working_hz)
    snr = power_spectrogram(samples, round(working_hz * scale.hop_s), last + 1)
    noise = divide_by_background(snr, first)
    return Channel(samples, working_hz, start_s, scale.hop_s, band_hz, snr, noise)


def hann(size: int) -> np.ndarray:
    """The periodic Hann window, whose copies add up to a constant."""
    return np.hanning(size + 1)[:-1].astype(np.float32)


def stft(samples: np.ndarray, window: np.ndarray, hop: int) -> np.ndarray:
    """The short-time Fourier transform along the last axis, with no padding: (..., frame, bin).

    Frame k starts at sample `k * hop`.
    """
    return fft.rfft(sliding_window_view(samples, len(window), axis=-1)[..., ::hop, :] * window)


def istft(spectra: np.ndarray, hop: int, window: np.ndarray | None = None) -> np.ndarray:
    """Overlap and add the frames of an `stft`, whose length must be a multiple of `hop`. Nothing is normalised."""
    frames = fft.irfft(spectra) if window is None else fft.irfft(spectra) * window
    parts = frames.reshape(*frames.shape[:-1], -1, hop)
    count, overlap = parts.shape[-3:-1]
    blocks = np.zeros((*parts.shape[:-3], count + overlap - 1, hop), frames.dtype)
    for part in range(overlap):
        blocks[..., part : part + count, :] += parts[..., part, :]
    return blocks.reshape(*blocks.shape[:-2], -1)


def power_spectrogram(samples: np.ndarray, hop: int, bins: int) -> np.ndarray:
    """The lowest `bins` of |rfft|² in Hann frames of two hops, centred on every multiple of `hop`: (frame, bin)."""
    window = hann(2 * hop)
    power = empty_floats(len(samples) // hop + 1, bins)
    frames = np.empty((max(_CHUNK_SAMPLES // (2 * hop), 8), 2 * hop), np.float32)
    for first in range(0, len(power), len(frames)):
        rows = power[first : first + len(frames)]
        _cut_frames(samples, first, window, frames)
        _square(fft.rfft(frames[: len(rows)]).view(np.float32), rows)
    return power


@kernel
def _cut_frames(samples: np.ndarray, first: int, window: np.ndarray, frames: np.ndarray) -> None:
    size = len(window)
    for row in range(len(frames)):
        start = (first + row - 1) * (size // 2)
        frame = frames[row]
        if start >= 0 and start + size <= len(samples):
            part = samples[start : start + size]
            for at in range(size):
                frame[at] = part[at] * window[at]
        else:  # hold the end sample, since a step down to zero from a DC offset would be a click
            for at in range(size):
                frame[at] = samples[min(max(start + at, 0), len(samples) - 1)] * window[at] if len(samples) else 0


@kernel
def _square(spectra: np.ndarray, power: np.ndarray) -> None:
    for row in range(len(power)):
        parts, out = spectra[row], power[row]
        for at in range(len(out)):
            out[at] = parts[2 * at] * parts[2 * at] + parts[2 * at + 1] * parts[2 * at + 1]
