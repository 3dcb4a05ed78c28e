"""Echoes and reverberation, as impulse responses whose direct path is 1 at lag zero."""

import numpy as np
from scipy import fft

from stenella.simulation.draws import log_uniform


def diffuse_tail(rng: np.random.Generator, rate_hz: float, *, level_db: float, decay_s: float) -> np.ndarray:
    """Return a direct path and scattered sound of `level_db` in all, whose amplitude falls by 1/e in `decay_s`."""
    lags = np.arange(max(2, int(4 * decay_s * rate_hz)), dtype=np.float32)
    response = rng.standard_normal(len(lags), np.float32) * np.exp(lags / np.float32(-decay_s * rate_hz))
    response *= 10 ** (level_db / 20) / np.linalg.norm(response[1:])
    response[0] = 1
    return response


def random_echoes(rng: np.random.Generator, rate_hz: float, *, slower: float = 1) -> np.ndarray:
    """Return a place from open ocean to a harbour: an inverted surface echo, later echoes and a diffuse tail.

    One time in twelve an echo is louder than the direct path. `slower` lengthens every lag, for low calls.
    """
    echoes = [(log_uniform(rng, 0.0003, 0.04), -rng.uniform(0.1, 0.95))] if rng.random() < 0.85 else []
    for _ in range(rng.poisson(1.3)):
        echoes.append((log_uniform(rng, 0.008, 0.3), rng.choice([1, -1]) * log_uniform(rng, 0.04, 0.5)))
    if rng.random() < 1 / 12:
        echoes.append((log_uniform(rng, 0.002, 0.08), rng.choice([1, -1]) * rng.uniform(1, 1.6)))
    level_db = rng.uniform(-28, -8) if rng.random() < 0.8 else rng.uniform(-8, 0)
    response = diffuse_tail(rng, rate_hz, level_db=level_db, decay_s=slower * log_uniform(rng, 0.008, 0.1))
    for lag_s, gain in echoes:
        lag = max(1, round(slower * lag_s * rate_hz))
        response = np.pad(response, (0, max(0, lag + 1 - len(response))))
        response[lag] += gain
    return response


def convolve(sound: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Return the sound as heard through an impulse response, to the end of its last echo."""
    length = len(sound) + len(response) - 1
    size = fft.next_fast_len(length, real=True)
    return fft.irfft(fft.rfft(sound, size) * fft.rfft(response.astype(sound.dtype), size), size)[:length]
