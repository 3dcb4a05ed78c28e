"""Echoes and reverberation, as impulse responses whose direct path is 1 at lag zero."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from stenella.simulation.draws import log_uniform
from stenella.site.images import Boundaries, paths_between

Sea = Literal["ocean", "shelf", "bay", "harbour", "tank"]

_MOST_BOUNCES = 24
_FAINTEST = 0.01  # of the direct path's amplitude
_LATEST_S = 0.3


class _Setting(NamedTuple):
    """The ranges from which a kind of site is drawn."""

    share: float
    water_depth_m: tuple[float, float]
    range_m: tuple[float, float]
    reverberation_db: tuple[float, float]  # against the direct path
    decay_s: tuple[float, float]
    walls: float  # the mean number of echoes from quays, hulls and banks


_SETTINGS: dict[Sea, _Setting] = {
    "ocean": _Setting(0.3, (200, 3000), (50, 3000), (-30, -12), (0.008, 0.06), 0),
    "shelf": _Setting(0.35, (30, 200), (50, 1500), (-28, -8), (0.01, 0.1), 0.2),
    "bay": _Setting(0.2, (4, 30), (20, 500), (-20, -3), (0.01, 0.1), 0.5),
    "harbour": _Setting(0.1, (4, 15), (10, 200), (-6, 10), (0.01, 0.1), 3),
    "tank": _Setting(0.05, (1.5, 6), (2, 20), (-3, 12), (0.005, 0.08), 5),
}


def diffuse_tail(rng: np.random.Generator, rate_hz: float, *, level_db: float, decay_s: float) -> np.ndarray:
    """Return a direct path and scattered sound of `level_db` in all, whose amplitude falls by 1/e in `decay_s`."""
    lags = np.arange(max(2, int(4 * decay_s * rate_hz)), dtype=np.float32)
    response = rng.standard_normal(len(lags), np.float32) * np.exp(lags / np.float32(-decay_s * rate_hz))
    response *= 10 ** (level_db / 20) / np.linalg.norm(response[1:])
    response[0] = 1
    return response


def waveguide_echoes(
    rng: np.random.Generator,
    source_m: ArrayLike,
    hydrophone_m: ArrayLike,
    water_depth_m: float,
    boundaries: Boundaries,
    sound_speed_m_s: float = 1500,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lag and the amplitude of each path, against those of the direct one, under one state of the waves."""
    paths = paths_between(source_m, hydrophone_m, water_depth_m, boundaries, _MOST_BOUNCES)
    return np.abs(paths.extra_m + rng.normal(0, paths.waves_m)) / sound_speed_m_s, paths.gain


def with_echoes(response: np.ndarray, rate_hz: float, lag_s: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Return an impulse response with these echoes added, leaving out those too faint to matter."""
    lag = np.rint(lag_s * rate_hz).astype(int).clip(1)[np.abs(gain) > _FAINTEST]
    echoes = np.bincount(lag, gain[np.abs(gain) > _FAINTEST], len(response)).astype(np.float32)
    echoes[: len(response)] += response
    return echoes


def random_echoes(rng: np.random.Generator, rate_hz: float, *, slower: float = 1, sea: Sea | None = None) -> np.ndarray:
    """Return the response between an animal and a hydrophone somewhere in a `sea` of this kind, or of any kind.

    One time in twelve the direct path is shadowed, so that an echo is louder. `slower` lengthens every lag, for low
    calls. The response is at most 0.4 s long, times `slower`.
    """
    seas = list(_SETTINGS)
    setting = _SETTINGS[sea or seas[rng.choice(len(seas), p=[each.share for each in _SETTINGS.values()])]]
    depth_m, range_m = log_uniform(rng, *setting.water_depth_m), log_uniform(rng, *setting.range_m)
    animal_m, hydrophone_m = rng.uniform(0.03, 0.97, 2) * np.minimum(depth_m, [60, 250])
    critical_deg = rng.uniform(8, 30) * (rng.random() < 0.6)
    boundaries = Boundaries(rng.uniform(0.15, 0.95), rng.uniform(0.05, 0.5), critical_deg, log_uniform(rng, 0.01, 0.4))
    lag_s, gain = waveguide_echoes(rng, (range_m, 0, -animal_m), (0, 0, -hydrophone_m), depth_m, boundaries)
    wall_s = np.exp(rng.uniform(np.log(0.0002), np.log(range_m / 1000), rng.poisson(setting.walls)))
    lag_s, gain = np.r_[lag_s[1:], wall_s], np.r_[gain[1:], rng.normal(0, 0.35, len(wall_s))]
    if rng.random() < 1 / 12:
        gain *= rng.uniform(1.5, 3)
    level_db, decay_s = rng.uniform(*setting.reverberation_db), log_uniform(rng, *setting.decay_s)
    tail = diffuse_tail(rng, rate_hz, level_db=level_db, decay_s=slower * decay_s)
    return with_echoes(tail, rate_hz, slower * lag_s[lag_s < _LATEST_S], gain[lag_s < _LATEST_S])


def convolve(sound: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Return the sound as heard through an impulse response, to the end of its last echo."""
    length = len(sound) + len(response) - 1
    size = fft.next_fast_len(length, real=True)
    return fft.irfft(fft.rfft(sound, size) * fft.rfft(response.astype(sound.dtype), size), size)[:length]
