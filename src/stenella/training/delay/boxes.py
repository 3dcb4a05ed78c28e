"""Two-channel scenes of sounds that have no contour, each with the box that a user might draw around it.

Delays are estimated in units of frames and bins, so low sample rates stand in for every band and cost little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, signal

from stenella import simulation as sim
from stenella.records import Contour
from stenella.settings.tracing import Scale
from stenella.simulation import log_uniform
from stenella.training.delay.scenes import backgrounds, random_sea, shifted
from stenella.whistles.boxes import Box

_SCENE_S, _START_S = 0.8, 0.2
_KINDS = {"pulse": 0.3, "train": 0.22, "burst": 0.22, "chirp": 0.14, "stack": 0.12}


class BoxScene(NamedTuple):
    audio: np.ndarray
    rate_hz: float
    max_delay_s: float
    box: Box  # on the first channel
    delay_s: float | None  # at `_START_S`; none if the second channel lacks the sound
    stretch: float  # by how much the delay grows in a second

    @property
    def scale(self) -> Scale:
        return Scale(250, self.rate_hz / 2, 0.008)

    def delays_s(self, time_s: float) -> list[float]:
        """The true delay at a time on the first channel, if there is one."""
        return [] if self.delay_s is None else [self.delay_s + self.stretch * (time_s - _START_S)]


def random_box_scene(rng: np.random.Generator, noises: Sequence[np.ndarray]) -> BoxScene:
    """From hydrophones a wavelength apart to hundreds of metres, and from barely visible to 50 dB above that."""
    rate_hz = float(rng.choice([8000, 16_000, 48_000], p=[0.45, 0.35, 0.2]))
    count, kind = round(_SCENE_S * rate_hz), str(rng.choice(list(_KINDS), p=list(_KINDS.values())))
    centre_hz, share = log_uniform(rng, 250, 0.3 * rate_hz), log_uniform(rng, 0.12, 1.5)
    longest_s = log_uniform(rng, 0.01, 0.4)
    max_delay_s = (log_uniform(rng, 0.2, 8) / centre_hz, log_uniform(rng, 0.003, 0.04), rng.uniform(0.04, 0.19))[
        rng.integers(3)
    ]
    delay_s = rng.uniform(-max_delay_s, max_delay_s)
    stretch = (rng.random() < 0.6 * (max_delay_s > 0.04)) * log_uniform(rng, 0.3, 4) / 1500 * rng.normal()

    def rendition(spread: float) -> np.ndarray:
        return _sound(rng, kind, rate_hz, centre_hz * rng.lognormal(0, spread), share, longest_s)

    sound, sea = rendition(0), random_sea(rng)
    energy = log_uniform(rng, 15, 2e5) + 3 * np.sqrt(len(sound) * min(share * centre_hz / rate_hz, 0.5))
    other_gain = 10 ** ((rng.uniform(-22, 8) if rng.random() < 0.4 else rng.normal(0, 3)) / 20)
    *own, ship = backgrounds(rng, noises, count, rate_hz)
    audio, related = np.array(own), rng.random() > 0.16

    def add(channel: int, wave: np.ndarray, late_s: float, gain: float) -> None:
        start = (_START_S + late_s) * rate_hz
        heard = sim.convolve(shifted(wave, start % 1), sea(rate_hz))
        sim.mix_in(audio[channel], int(start // 1), heard, gain * np.sqrt(2 * energy))

    add(0, sound, 0, 1)
    if related:
        add(1, _through_another_path(rng, sound, stretch, rate_hz / centre_hz), delay_s, other_gain)
    if rng.random() < (0.2 if related else 0.6):  # another animal, or the same one again
        add(1, rendition(0.2), rng.uniform(-1, 1) * max(max_delay_s, 0.05), other_gain * rng.lognormal(0, 0.7))
    if related and rng.random() < 0.25:
        audio += log_uniform(rng, 0.3, 2) * np.stack([ship, shifted(ship, rng.uniform(-1, 1) * max_delay_s * rate_hz)])

    power = np.cumsum(np.abs(fft.rfft(sound)) ** 2)
    band_hz = np.searchsorted(power, [0.02 * power[-1], 0.98 * power[-1]]) * rate_hz / len(sound)
    low_hz, high_hz = band_hz * rng.lognormal([-0.3, 0.25], 0.25) + [-100, 100] if rng.random() < 0.85 else (0, np.inf)
    before_s, after_s = 0.03 * rng.random(2) ** 2
    box = Box(_START_S - before_s, _START_S + len(sound) / rate_hz + after_s, min(low_hz, band_hz.mean()), high_hz)
    if not related and rng.random() < 0.35:  # a box on nothing
        audio = np.array(own)
    return BoxScene(audio, rate_hz, max_delay_s, box, delay_s if related else None, stretch)


def _sound(
    rng: np.random.Generator, kind: str, rate_hz: float, centre_hz: float, share: float, longest_s: float
) -> np.ndarray:
    """A sound of unit energy whose bandwidth is about a `share` of its centre frequency."""
    centre_hz, count = min(centre_hz, 0.35 * rate_hz), round(longest_s * rate_hz)
    if kind in ("pulse", "train"):
        time_s = np.arange(0, 3 / (share * centre_hz), 1 / rate_hz)
        rung = time_s * share * centre_hz * rng.uniform(2.5, 4)
        wave = rung ** rng.uniform(0.5, 3) * np.exp(-1.5 * rung)
        wave *= np.sin(2 * np.pi * centre_hz * time_s * (1 + rng.normal(0, 0.01) * rung) + rng.uniform(0, 7))
        if kind == "train":
            gaps = log_uniform(rng, 0.002, longest_s / 2) * rng.lognormal(0, log_uniform(rng, 0.01, 0.3), 200)
            starts = np.append(0, np.cumsum(gaps) * rate_hz).astype(int)
            wave = signal.fftconvolve(np.bincount(starts, rng.lognormal(0, 0.3, len(starts)))[:count], wave)
    elif kind == "burst":
        band_hz = np.minimum(centre_hz * np.exp([-share / 2, share / 2]), 0.47 * rate_hz)
        wave = signal.sosfilt(signal.butter(2, band_hz, "band", fs=rate_hz, output="sos"), rng.standard_normal(count))
        wave *= signal.windows.tukey(count, rng.random()) * np.exp(-rng.uniform(0, 4) * np.arange(count) / count)
    else:
        time_s = np.linspace(0, longest_s, 200)
        bend = rng.normal(0, 0.4) * (time_s / longest_s - 0.5) + 0.2 * sim.smooth_noise(rng, time_s, longest_s / 3)
        harmonics = tuple(rng.lognormal(0, 0.6, rng.integers(3, 14))) if kind == "stack" else ()
        pitch_hz = centre_hz * np.exp(share * bend / (3 if harmonics else 1)) / (1 + len(harmonics) / 2)
        wave = sim.sound_of(sim.make_voice(Contour(time_s, pitch_hz), rng, harmonics=harmonics, fading_db=3), rate_hz)[
            1
        ]
    return np.pad(wave / (np.linalg.norm(wave) + 1e-30), 16).astype(np.float32)


def _through_another_path(rng: np.random.Generator, sound: np.ndarray, stretch: float, period: float) -> np.ndarray:
    """Stretched by Doppler, and as another hydrophone hears it from another side of the animal.

    Scattering from within a few periods, as by a mount or the bottom, ripples the spectrum. Now and then the polarity
    or the whole phase differs too.
    """
    if stretch:
        fine = signal.resample(sound, 8 * len(sound))
        sound = np.interp(8 * np.arange(len(sound)) / (1 + stretch), np.arange(len(fine)), fine).astype(np.float32)
    turn = rng.choice([0, np.pi, rng.uniform(-np.pi, np.pi)], p=[0.88, 0.05, 0.07])
    lags, gains = rng.uniform(0.2, 3, 3) * period, rng.normal(0, log_uniform(rng, 0.01, 0.25), 3)
    size = fft.next_fast_len(len(sound) + round(3 * period), real=True)
    response = np.exp(1j * turn) * (1 + gains @ np.exp(-2j * np.pi * np.outer(lags, fft.rfftfreq(size))))
    return fft.irfft(fft.rfft(sound, size) * response, size).astype(np.float32)
