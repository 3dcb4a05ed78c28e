"""The small data of the two perceptrons that came before the thesis (section 2.3). Delays are in samples."""

from typing import NamedTuple

import numpy as np
from scipy import signal

SAMPLES = 256  # on each channel, in both
CHIRP_RATE_HZ = 16_000
CHIRP_DELAYS = 128  # 0 to 127 samples
CHIRP_SNRS = (np.inf, 5, 2.5, 2, 1.67, 1.25, 1)  # table 2.1, as ratios of amplitude; its eighth set mixes 1 to 5
_LATEST_ONSET = 28  # of the reference: it leaves 100 of the most delayed chirp in the frame
_CHUNK = 4096  # chirps at a time, which keeps memory near the result's own
_SINE_PERIOD = 32  # samples: the thesis gives none, and it must be longer than the range of delays


class Pairs(NamedTuple):
    audio: np.ndarray  # (example, reference or replica, sample)
    delays: np.ndarray  # (example,)


def sinusoids(rng: np.random.Generator, count: int, noise: tuple[float, float] = (0.1, 0.5)) -> Pairs:
    """A known sinusoid and a replica 1 to 10 samples later, in noise whose deviation lies in the given range.

    Both pass a fourth-order band-pass filter and are scaled by their own highest value (section 2.3.1.1).
    """
    delays = rng.uniform(1, 10, count)
    since = np.arange(SAMPLES) - np.column_stack([np.zeros(count), delays])[..., None]
    audio = np.sin(2 * np.pi * since / _SINE_PERIOD) * (since >= 0)
    audio[:, 1] += rng.uniform(*noise, (count, 1)) * rng.standard_normal((count, SAMPLES))
    band_pass = signal.butter(2, np.array([0.8, 1.25]) / _SINE_PERIOD, "bandpass", fs=1, output="sos")
    audio = signal.sosfilt(band_pass, audio)
    return Pairs((audio / np.abs(audio).max(axis=2, keepdims=True)).astype(np.float32), delays)


def chirps(rng: np.random.Generator, count: int, snr: tuple[float, float] = (1, 5)) -> Pairs:
    """Linear and quadratic chirps of 10 to 200 samples, and their delayed copies, in white noise (section 2.3.2.1).

    The thesis gives no frequencies: here each starts at 50 to 500 Hz and ends at 50 to 2000 Hz.
    `snr` bounds the chirp's amplitude over the noise's deviation.
    """
    pairs = Pairs(np.empty((count, 2, SAMPLES), np.float32), np.empty(count, int))
    for first in range(0, count, _CHUNK):
        part = slice(first, first + _CHUNK)
        pairs.audio[part], pairs.delays[part] = _some_chirps(rng, len(pairs.delays[part]), snr)
    return pairs


def _some_chirps(rng: np.random.Generator, count: int, snr: tuple[float, float]) -> Pairs:
    delays, onsets = rng.integers(CHIRP_DELAYS, size=count), rng.integers(_LATEST_ONSET + 1, size=count)
    length = rng.integers(10, 201, (count, 1, 1)).astype(np.float32)
    power = rng.integers(1, 3, (count, 1, 1)).astype(np.float32)
    first, last = (
        (rng.uniform(50, top_hz, (count, 1, 1)) / CHIRP_RATE_HZ).astype(np.float32) for top_hz in (500, 2000)
    )
    since = (np.arange(SAMPLES) - np.column_stack([onsets, onsets + delays])[..., None]).astype(np.float32)
    share = since / length
    cycles = since * (first + (last - first) * np.where(power == 1, share, share**2) / (power + 1))
    audio = np.cos(2 * np.pi * cycles) * ((share >= 0) & (share < 1))
    if np.isfinite(snr[0]):
        audio += rng.standard_normal(audio.shape, np.float32) / rng.uniform(*snr, (count, 1, 1)).astype(np.float32)
    return Pairs(audio, delays)
