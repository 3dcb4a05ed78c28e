"""From a contour to a waveform, with harmonics, fading, roughness and Doppler."""

from dataclasses import dataclass, replace

import numpy as np

from stenella.records import Contour
from stenella.simulation.draws import log_uniform, smooth_noise

_KNOT_S = 0.0005
_FADE_OUT = (0.45, 0.49)  # shares of the sample rate between which a recorder's anti-alias filter closes


@dataclass(frozen=True, slots=True)
class Voice:
    """An emitted sound, which can be sampled at any times. Frequency and levels are linear between even knots."""

    time_s: np.ndarray  # (knot,)
    freq_hz: np.ndarray  # (knot,) of the fundamental
    levels: np.ndarray  # (harmonic, knot) amplitudes
    phases: np.ndarray  # (harmonic,) at the first knot, in radians
    spread_hz: np.ndarray | float = 0.0  # (knot,) how far roughness smears each line to either side
    pitch_hz: np.ndarray | None = None  # (knot,) the line that an analyst would trace, if `freq_hz` strays from it

    @property
    def middle_s(self) -> float:
        return float(self.time_s[0] + self.time_s[-1]) / 2

    def at(self, time_s: np.ndarray, rate_hz: float) -> np.ndarray:
        """Return the float32 wave at these times of emission, without what a recorder of this rate would alias."""
        step_s = self.time_s[1] - self.time_s[0]
        position = np.clip((time_s - self.time_s[0]) / step_s, 0, len(self.time_s) - 1 - 1e-9)
        knot = position.astype(np.intp)
        past = (position - knot).astype(np.float32)

        pace, gain = self.freq_hz[:-1] * step_s, np.diff(self.freq_hz) * step_s / 2  # in cycles a knot
        before = np.concatenate([[0], np.cumsum(pace + gain)[:-1]]) % 1
        before, pace, gain = (2 * np.pi * np.stack([before, pace, gain])).astype(np.float32).take(knot, axis=1)
        angle = before + past * (pace + past * gain)

        wave = np.zeros(len(time_s), np.float32)
        for number, (level, phase) in enumerate(zip(self.levels, self.phases, strict=True), 1):
            passed = (level * np.interp(number * self.freq_hz / rate_hz, _FADE_OUT, (1, 0))).astype(np.float32)
            if passed.any():
                wave += (passed[knot] + past * np.diff(passed)[knot]) * np.sin(number * angle + np.float32(phase))
        return wave


def make_voice(
    contour: Contour,
    rng: np.random.Generator,
    *,
    harmonics: tuple[float, ...] = (),
    fading_db: float = 0,
    fading_s: float = 0.06,
    ramp_s: tuple[float, float] = (0.005, 0.005),
) -> Voice:
    """Return a voice whose fundamental has unit mean power.

    `harmonics` are the amplitudes of the second and higher, against the fundamental's. All fade together by
    `fading_db` (a standard deviation), changing every `fading_s`. `ramp_s` is the length of the onset and the end.
    """
    time_s = np.linspace(contour.start_s, contour.end_s, max(3, round(contour.duration_s / _KNOT_S) + 1))
    level = 10 ** (fading_db * smooth_noise(rng, time_s, fading_s) / 20)
    level *= np.minimum(1, np.minimum((time_s - time_s[0]) / ramp_s[0], (time_s[-1] - time_s) / ramp_s[1]))
    level *= np.sqrt(2 / np.mean(level**2))
    freq_hz = np.interp(time_s, contour.time_s, contour.freq_hz)
    return Voice(time_s, freq_hz, np.outer([1, *harmonics], level), rng.uniform(0, 2 * np.pi, len(harmonics) + 1))


def random_voice(contour: Contour, rng: np.random.Generator) -> Voice:
    """Return a voice with up to six harmonics, the second now and then the loudest, and any fading and roughness."""
    second = log_uniform(rng, 0.05, 0.7) if rng.random() < 0.85 else rng.uniform(0.7, 2)
    count = rng.choice(6, p=[0.25, 0.3, 0.2, 0.1, 0.08, 0.07])
    voice = make_voice(
        contour,
        rng,
        harmonics=tuple(second * rng.uniform(0.3, 0.85) ** np.arange(count) * rng.lognormal(0, 0.3, count)),
        fading_db=rng.uniform(0, 6),
        fading_s=log_uniform(rng, 0.03, 0.3),
        ramp_s=(log_uniform(rng, 0.002, 0.03), log_uniform(rng, 0.002, 0.03)),
    )
    if rng.random() < 0.12:
        voice = roughen(voice, rng, depth=rng.uniform(0.2, 0.9), beat_hz=log_uniform(rng, 40, 400))
    return fade(voice, rng, rng.uniform(0, 3), log_uniform(rng, 0.05, 0.4))


def fade(voice: Voice, rng: np.random.Generator, fading_db: float, fading_s: float = 0.1) -> Voice:
    """Fade each harmonic on its own, as a turning head or one path through the sea does. Mean powers are kept."""
    levels = voice.levels * [10 ** (fading_db * smooth_noise(rng, voice.time_s, fading_s) / 20) for _ in voice.levels]
    before, after = (np.linalg.norm(each, axis=1, keepdims=True) for each in (voice.levels, levels))
    return replace(voice, levels=levels * before / np.maximum(after, 1e-30))


def wander(voice: Voice, rng: np.random.Generator, radians: float, wander_s: float = 0.1) -> Voice:
    """Let the fundamental's phase stray by about `radians`, so that a distant hydrophone loses coherence."""
    stray = radians * smooth_noise(rng, voice.time_s, wander_s)
    freq_hz = voice.freq_hz + np.gradient(stray, voice.time_s) / (2 * np.pi)
    return replace(voice, freq_hz=freq_hz, phases=voice.phases + stray[0] * np.arange(1, len(voice.phases) + 1))


def roughen(voice: Voice, rng: np.random.Generator, *, depth: float, beat_hz: float) -> Voice:
    """Make the level beat unevenly, which puts sidebands about `beat_hz` from each harmonic."""
    beats = beat_hz * voice.time_s + 0.5 * smooth_noise(rng, voice.time_s, 8 / beat_hz)
    return replace(voice, levels=voice.levels * (1 + depth * np.sin(2 * np.pi * beats)) / np.sqrt(1 + depth**2 / 2))


def sound_of(voice: Voice, rate_hz: float, *, delay_s: float = 0, stretch: float = 1) -> tuple[int, np.ndarray]:
    """Return the number of the first sample that the voice reaches, and the samples from there on.

    Its middle arrives `delay_s` late, exactly, and Doppler makes it `stretch` times as long about that middle.
    """
    arrival_s = voice.middle_s + delay_s
    first, last = np.ceil((arrival_s + (voice.time_s[[0, -1]] - voice.middle_s) * stretch) * rate_hz).astype(int)
    return int(first), voice.at(voice.middle_s + (np.arange(first, last) / rate_hz - arrival_s) / stretch, rate_hz)


def mix_in(samples: np.ndarray, first: int, sound: np.ndarray, gain: float = 1) -> None:
    """Add a sound to `samples` in position, from sample `first`. What falls outside them is dropped."""
    low, high = max(first, 0), min(first + len(sound), len(samples))
    if low < high:
        samples[low:high] += np.float32(gain) * sound[low - first : high - first]
