"""The sea's background: made up, or cut from given recordings. All of it is float32, of unit typical level."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from stenella.dsp import stft
from stenella.records import Contour
from stenella.simulation.draws import log_uniform, smooth_noise
from stenella.simulation.echoes import convolve
from stenella.simulation.voice import mix_in

_MEDIAN_OF_NORMAL = 0.6745  # of its absolute value


def typical_level(samples: np.ndarray) -> float:
    """Return the standard deviation of the background, which clicks hardly change."""
    return float(np.median(np.abs(samples[:: 1 + len(samples) // 20_000]))) / _MEDIAN_OF_NORMAL


def coloured_noise(
    rng: np.random.Generator, count: int, *, db_per_octave: float = -4, ripple_db: float = 0
) -> np.ndarray:
    """Return Gaussian noise that slopes above a hundredth of the sample rate, with smooth humps of `ripple_db`."""
    size = fft.next_fast_len(count, real=True)
    grid = np.linspace(0, 0.5, 257)
    octaves = np.log2(np.hypot(1, grid / 0.01))
    gain = 10 ** ((db_per_octave * octaves + ripple_db * smooth_noise(rng, octaves, 0.7)) / 20)
    spectrum = rng.standard_normal(2 * (size // 2 + 1), np.float32).view(np.complex64)
    spectrum *= np.interp(fft.rfftfreq(size), grid, gain).astype(np.float32)
    noise = fft.irfft(spectrum, size)[:count]
    return noise / noise.std()


def shrimp(rng: np.random.Generator, count: int, rate_hz: float, *, per_s: float = 100) -> np.ndarray:
    """Return snaps at random times. Most peak near 1, and a few near shrimp are tens of times louder."""
    snaps = np.zeros(count, np.float32)
    at = rng.integers(count, size=rng.poisson(per_s * count / rate_hz))
    snaps[at] = rng.choice([1, -1], len(at)) * np.minimum(1 + rng.pareto(1.6, len(at)), 100)
    ring = rng.standard_normal(48) * np.exp(-np.arange(48) / rng.uniform(1.5, 8))
    return np.convolve(snaps, (ring / np.abs(ring).max()).astype(np.float32))[:count]


def click_train(rng: np.random.Generator, count: int, rate_hz: float) -> np.ndarray:
    """Return one animal's echolocation clicks or a buzz, peaking near 1, over a part of the time."""
    duration_s = count / rate_hz
    interval_s = log_uniform(rng, 0.002, 0.01) if rng.random() < 0.3 else log_uniform(rng, 0.02, 0.25)
    number = np.arange(rng.integers(10, 200))
    time_s = np.cumsum(interval_s * np.exp(0.3 * smooth_noise(rng, number, 40)))
    time_s += rng.uniform(-time_s[-1] / 2, duration_s - time_s[-1] / 2)
    gains = 10 ** (6 * (smooth_noise(rng, number, 12) - 1) / 20)
    lags = np.arange(-32, 33)
    click = np.exp(-0.5 * (lags / rng.uniform(1, 6)) ** 2) * np.cos(2 * np.pi * rng.uniform(0.1, 0.45) * lags)
    train = np.zeros(count, np.float32)
    for at_s, gain in zip(time_s, gains, strict=True):
        mix_in(train, int(at_s * rate_hz), click, gain)
    return train


def ship_noise(rng: np.random.Generator, count: int, rate_hz: float) -> np.ndarray:
    """Return a propeller's cavitation: broadband noise that swells with each blade."""
    blade = np.float32(2 * np.pi * rng.uniform(4, 25) / rate_hz) * np.arange(count, dtype=np.float32)
    noise = coloured_noise(rng, count, db_per_octave=rng.uniform(-7, -2), ripple_db=rng.uniform(1, 4))
    noise *= np.exp(np.float32(rng.uniform(0.1, 0.7)) * np.sin(blade))
    return noise / noise.std()


def sea_noise(rng: np.random.Generator, count: int, rate_hz: float) -> np.ndarray:
    """Return a random sea: wind and waves, and often shrimp, clicks or a ship."""
    noise = coloured_noise(rng, count, db_per_octave=rng.uniform(-6, 0), ripple_db=rng.uniform(0, 3))
    knots = np.linspace(0, count, 2 + int(20 * count / rate_hz))
    swell = 10 ** (rng.uniform(0, 2) * smooth_noise(rng, knots / rate_hz, log_uniform(rng, 0.3, 5)) / 20)
    noise *= np.interp(np.arange(count), knots, swell).astype(np.float32)
    if rng.random() < 0.25:
        noise += log_uniform(rng, 0.3, 2) * ship_noise(rng, count, rate_hz)
    if rng.random() < 0.5:
        noise += log_uniform(rng, 0.5, 4) * shrimp(rng, count, rate_hz, per_s=log_uniform(rng, 3, 500))
    for _ in range(rng.poisson(0.25 * count / rate_hz)):
        noise += log_uniform(rng, 2, 40) * click_train(rng, count, rate_hz)
    return noise / typical_level(noise)


def excerpt(clips: Sequence[np.ndarray], rng: np.random.Generator, count: int) -> np.ndarray:
    """Return a random stretch of one clip. A clip that is too short is carried on with more of itself."""
    clip = clips[int(rng.integers(len(clips)))]
    if count > len(clip):
        noise = endless(clip, int(rng.integers(2**32)), 0, count)
    else:
        cut = clip[(at := rng.integers(len(clip) - count + 1)) : at + count]
        noise = (cut - cut.mean()).astype(np.float32)
    return noise / (typical_level(noise) or 1)


def endless(clip: np.ndarray, seed: int, first: int, count: int) -> np.ndarray:
    """Return samples from `first` on of an endless noise, made of random pieces of the clip that crossfade."""
    piece = len(clip) * 3 // 4
    overlap = piece // 8
    step = piece - overlap
    rise = np.sin(np.linspace(0, np.pi / 2, overlap))
    window = np.concatenate([rise, np.ones(piece - 2 * overlap), rise[::-1]]).astype(np.float32)
    noise = np.zeros(count, np.float32)
    for number in range(first // step, (first + count + overlap) // step + 1):
        at = np.random.default_rng([seed, number]).integers(len(clip) - piece + 1)
        cut = clip[at : at + piece]
        mix_in(noise, number * step - overlap - first, (cut - cut.mean()) * window)
    return noise


def background_density(noise: np.ndarray, frame_samples: int) -> np.ndarray:
    """Return the background's power in each bin of a Hann frame, scaled to be 1 for white noise of unit variance."""
    window = np.hanning(frame_samples).astype(np.float32)
    spectra = stft(noise, window, max(frame_samples // 2, len(noise) // 200))
    return np.median(np.abs(spectra) ** 2, axis=0) / (np.log(2) * np.sum(window**2))


def whiten(noise: np.ndarray) -> np.ndarray:
    """Flatten the broad shape of a recording's spectrum. Its clicks, tones and changes of level stay."""
    density = background_density(noise - noise.mean(), 512)
    broad = np.median(sliding_window_view(np.pad(density, 6, "reflect"), 13), axis=1)
    taps = fft.fftshift(fft.irfft((broad + 1e-9 * broad.max()) ** -0.5)) * np.hanning(512)
    flat = convolve((noise - noise.mean()).astype(np.float32), taps)[512 : len(noise)]
    return flat / typical_level(flat)


def gain_for_snr(noise: np.ndarray, rate_hz: float, contour: Contour, snr_db: float, frame_s: float = 0.008) -> float:
    """Return the gain that puts a voice's fundamental `snr_db` above this noise in one bin of a Hann frame."""
    return gain_over(background_density(noise, round(frame_s * rate_hz)), rate_hz, contour.freq_hz, snr_db)


def gain_over(density: np.ndarray, rate_hz: float, freq_hz: np.ndarray, snr_db: float) -> float:
    """Return the same gain from the noise's `background_density`, for a voice at these frequencies."""
    along = np.median(np.interp(freq_hz, np.linspace(0, rate_hz / 2, len(density)), density))
    return float(np.sqrt(10 ** (snr_db / 10) * along * 1.5 / (len(density) - 1)))  # a Hann bin is 1.5 bins wide
