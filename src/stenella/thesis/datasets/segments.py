"""One example: a whistle placed on each channel with its offset and delay, in noise (sections 3.3.2 and 3.4.3)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stenella import simulation
from stenella.simulation.echoes import with_echoes
from stenella.thesis.datasets.noises import draw_noise
from stenella.thesis.datasets.recipes import RATE_HZ, SEGMENT_S, Recipe
from stenella.thesis.datasets.whistles import Whistle, reconstructed, rendition, synthesised
from stenella.training.noise import NoiseRecording

LONGEST_WHOLE_S = 1.0  # without limit cases, longer whistles are left out
_SEGMENT = round(SEGMENT_S * RATE_HZ)
_LEAST_SHARED = round(0.05 * RATE_HZ)  # of a whistle that leaves the segment: without it there is no delay to find
_ARM_ANGLES = np.radians([90, 210, 330])
# The star's hydrophones (east, north, up), in lengths of an arm. An arm is as long as the greatest delay.
STAR = np.array([[0, 0, 0], *([np.cos(angle), np.sin(angle), 0] for angle in _ARM_ANGLES)])


@dataclass(frozen=True, slots=True)
class Example:
    """A clip and its truth. The last four are unknown for a user's own clips."""

    audio: np.ndarray  # (channel, sample)
    rate_hz: float
    delays_s: np.ndarray  # (channel - 1,) each later channel's arrival minus the first's
    snr_db: float = np.nan
    offset_s: float = np.nan  # where the whistle starts on the first channel
    whistle: str = ""
    noise: tuple[str, ...] = ()  # each channel's recording

    def pairs(self) -> list[tuple[np.ndarray, float]]:
        """The first channel with each of the others, and their delay."""
        return [(self.audio[[0, other]], float(delay_s)) for other, delay_s in enumerate(self.delays_s, 1)]


def make_example(
    recipe: Recipe, whistles: Sequence[Whistle], noises: Sequence[NoiseRecording], rng: np.random.Generator
) -> Example:
    """Assemble a segment, x = s + h w, with the gain h of equation 3.6 on each channel, and scale it to ±1."""
    whistle = whistles[int(rng.integers(len(whistles)))]
    wave = _waveform(recipe, whistle, rng)
    starts = _starts(recipe, len(wave), rng)
    snr_db = rng.uniform(*recipe.snr_db)
    noise = draw_noise(noises, rng, recipe.channels, _SEGMENT)
    audio = np.stack([samples for _, samples in noise])
    for channel, start in zip(audio, starts, strict=True):
        heard = _propagate(wave, recipe.propagation, rng)
        gain = _rms(channel[max(start, 0) : start + len(wave)]) / _rms(heard[: len(wave)]) * 10 ** (snr_db / 20)
        simulation.mix_in(channel, start, heard, gain)
    audio /= np.abs(audio).max()
    delays_s, names = (starts[1:] - starts[0]) / RATE_HZ, tuple(name for name, _ in noise)
    return Example(audio, RATE_HZ, delays_s, snr_db, starts[0] / RATE_HZ, whistle.name, names)


def _waveform(recipe: Recipe, whistle: Whistle, rng: np.random.Generator) -> np.ndarray:
    if recipe.waveform == "varied":
        return rendition(whistle, rng, 2 * SEGMENT_S if recipe.limit_cases else LONGEST_WHOLE_S)
    wave = reconstructed(whistle) if recipe.waveform == "griffin-lim" else synthesised(whistle, rng)
    return wave if recipe.limit_cases else wave[: round(LONGEST_WHOLE_S * RATE_HZ)]  # resampling can add a hop


def _starts(recipe: Recipe, length: int, rng: np.random.Generator) -> np.ndarray:
    """The sample at which the whistle starts on each channel: a common offset plus that channel's delay."""
    while True:  # only the star's delays can spread too far, and seldom
        delays = np.round(_draw_delays_s(recipe, rng) * RATE_HZ).astype(int)
        if recipe.limit_cases:
            shared = min(_LEAST_SHARED, length)
            low, high = max(0, shared - length - delays.min()), _SEGMENT - shared - delays.max()
        else:
            low, high = -delays.min(), _SEGMENT - length - delays.max()
        if low <= high and np.ptp(delays) <= _SEGMENT - _LEAST_SHARED:
            return rng.integers(low, high + 1) + delays


def _draw_delays_s(recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    if recipe.delays == "uniform":
        return np.append(0, rng.uniform(-1, 1, recipe.channels - 1)) * recipe.max_delay_s
    # Anywhere within three arms of the centre, and up to a third of an arm below the array.
    radius, azimuth = 3 * np.sqrt(rng.random()), rng.uniform(0, 2 * np.pi)
    source = [radius * np.cos(azimuth), radius * np.sin(azimuth), -rng.uniform(0, 1 / 3)]
    ranges = np.linalg.norm(STAR[: recipe.channels] - source, axis=1)
    return (ranges - ranges[0]) * recipe.max_delay_s


def _propagate(wave: np.ndarray, propagation: str, rng: np.random.Generator) -> np.ndarray:
    """The wave through one of the channels of section 2.2.1, with its direct path at lag zero."""
    if propagation == "multipath":  # equation 2.5: an inverted echo from the surface, and one from the bottom
        lags_s, gains = np.transpose([rng.uniform((0.001, 0.3), (0.03, 0.9)), rng.uniform((0.035, 0.1), (0.19, 0.5))])
        response = with_echoes(np.ones(1, np.float32), RATE_HZ, lags_s, gains * [-1, 1])
    elif propagation == "reverberant":  # equation 2.6: a tail of about the direct path's energy, T60 0.15 to 0.7 s
        response = simulation.diffuse_tail(rng, RATE_HZ, level_db=rng.uniform(-5, 5), decay_s=rng.uniform(0.02, 0.1))
    elif propagation == "mixed" and rng.random() < 0.4:
        response = simulation.random_echoes(rng, RATE_HZ)
    else:
        return wave
    return simulation.convolve(wave, response)


def _rms(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(samples)))) + 1e-20
