"""Calls as real animals make them: rough, stepped, looped, pulsed, or with two voices at once.

A call is a list of voices that leave one animal together. Everything is at a dolphin's pace: a killer whale's call is
twice as fast and as high as in life, and a baleen whale's eight times.
"""

from dataclasses import replace

import numpy as np

from stenella.records import Contour
from stenella.simulation.draws import log_uniform, smooth_noise
from stenella.simulation.voice import Voice, fade, make_voice, roughen

_STEP_S = 0.002
_MOST_BANDS = 48


def _times(duration_s: float) -> np.ndarray:
    return _STEP_S * np.arange(max(round(duration_s / _STEP_S), 4))


def looped_contour(rng: np.random.Generator) -> Contour:
    """Return a signature whistle of two to five connected loops, whose turns may be sharp and very steep."""
    loops, period_s = rng.uniform(1.5, 6), log_uniform(rng, 0.15, 0.5)
    time_s = _times(min(loops * period_s, 2))
    phase = (time_s / period_s + rng.random() + 0.08 * smooth_noise(rng, time_s, period_s)) % 1
    turn = rng.choice([0.5, rng.uniform(0.15, 0.9)])
    height = np.where(phase < turn, phase / turn, (1 - phase) / (1 - turn)) ** log_uniform(rng, 1, 10)
    height = np.minimum(height * rng.choice([1, rng.uniform(1, 2.5)]), 1)
    height = np.convolve(np.pad(height, 9, "edge"), np.hanning(19) / 9, "valid")
    height = height if rng.random() < 0.8 else 1 - height
    pitch = rng.uniform(0.35, 1.2) * height * (1 + 0.15 * smooth_noise(rng, time_s, period_s))
    return Contour(time_s, log_uniform(rng, 4000, 10_000) * np.exp(pitch + 0.04 * smooth_noise(rng, time_s, 0.4)))


def level_contour(rng: np.random.Generator, pitch_hz: float, duration_s: float) -> Contour:
    """Return a call that stays near one pitch, as those of blackfish and killer whales do.

    It may glide into its pitch, drift, waver, step, and end in a sweep or in a last part at another pitch.
    """
    time_s = _times(duration_s)
    share = time_s / time_s[-1]
    pitch = rng.normal(0, log_uniform(rng, 0.01, 0.25)) * share
    pitch += log_uniform(rng, 0.002, 0.08) * smooth_noise(rng, share, rng.uniform(0.25, 0.8))
    if rng.random() < 0.55:
        pitch += rng.normal(-0.05, 0.2) * np.exp(-share / rng.uniform(0.03, 0.25))
    if rng.random() < 0.4:
        pitch += rng.normal(0.05, 0.18) * np.exp((share - 1) / rng.uniform(0.04, 0.25))
    if rng.random() < 0.1:
        pitch += log_uniform(rng, 0.01, 0.15) * np.sin(2 * np.pi * log_uniform(rng, 4, 25) * time_s)
    contour = Contour(time_s, pitch_hz * np.exp(pitch - np.median(pitch)))
    return add_steps(contour, rng, 0.45) if rng.random() < 0.4 else contour


def add_steps(contour: Contour, rng: np.random.Generator, largest: float = 0.25) -> Contour:
    """Return the contour with a few jumps of up to `largest` in the natural log of frequency."""
    pitch = np.zeros(len(contour.time_s))
    for at_s in rng.uniform(contour.start_s, contour.end_s, rng.geometric(0.55)):
        jump = np.tanh((contour.time_s - at_s) / log_uniform(rng, 0.001, 0.015)) / 2
        pitch += rng.choice([1, -1]) * log_uniform(rng, 0.04, largest) * jump
    return replace(contour, freq_hz=contour.freq_hz * np.exp(pitch - pitch.mean()))


def whistle(contour: Contour, rng: np.random.Generator, buzz_share: float = 0.2) -> list[Voice]:
    """Return a whistle with up to nine harmonics, and now and then with subharmonics.

    In `buzz_share` of them a buzz sounds at the same time, which chops the whistle or gives it sidebands.
    """
    count = rng.choice([0, 1, 2, 3, 5, 9], p=[0.12, 0.23, 0.22, 0.18, 0.13, 0.12])
    levels_db = rng.uniform(-24, 2) - rng.uniform(1, 9) * np.arange(count) + rng.normal(0, 4, count)
    voice = _uneven(make_voice(contour, rng, harmonics=tuple(10 ** (levels_db / 20))), rng)
    if rng.random() < 0.1:
        voice = roughen(voice, rng, depth=rng.uniform(0.3, 1), beat_hz=log_uniform(rng, 25, 400))
    if rng.random() < buzz_share:
        if rng.random() < 0.2:
            return _with_sidebands(voice, rng)
        during = _stretch(voice, rng)
        return [_chopped(voice, rng, during), *([_buzz(voice, rng, during)] if rng.random() < 0.4 else [])]
    if rng.random() < 0.05:  # Period doubling puts weaker lines halfway between the harmonics.
        levels = np.repeat(voice.levels, 2, axis=0) * log_uniform(rng, 0.05, 0.4) * _stretch(voice, rng)
        levels[1::2] = 0
        return [voice, Voice(voice.time_s, voice.freq_hz / 2, levels, rng.uniform(0, 7, len(levels)))]
    return [voice]


def turn_head(voice: Voice, rng: np.random.Generator) -> Voice:
    """Make each harmonic loud for a stretch of its own, as when its narrow beam sweeps past the hydrophone."""
    gains = [log_uniform(rng, 0.3, 2.5) * _stretch(voice, rng) for _ in range(rng.integers(1, 4))]
    levels = voice.levels[0] * np.array([np.ones(len(voice.time_s)), *gains])
    turned = Voice(voice.time_s, voice.freq_hz, levels, rng.uniform(0, 2 * np.pi, len(levels)))
    return fade(turned, rng, rng.uniform(1, 5), log_uniform(rng, 0.04, 0.3))


def pulsed_call(contour: Contour, rng: np.random.Generator, top_hz: float) -> list[Voice]:
    """Return a pulse train whose rate follows the contour: a stack of bands, shaped by one or two broad resonances.

    One time in five a whistle sounds with it (biphonation).
    """
    rate_hz = float(np.median(contour.freq_hz))
    count = int(np.clip(1.2 * top_hz / rate_hz, 2, _MOST_BANDS))
    voice = _uneven(make_voice(contour, rng, harmonics=(1.0,) * (count - 1)), rng)
    band_hz = np.outer(np.arange(1, count + 1), voice.freq_hz)
    peak_hz = rate_hz * rng.uniform(1, 3) if rng.random() < 0.55 else rng.uniform(0.1, 0.8) * count * rate_hz
    width_hz = rate_hz * log_uniform(rng, 1.2, 14)
    grid_hz = np.arange(0, band_hz.max() + 200, 100.0)
    shape_db = -9 * (np.hypot(1, (grid_hz - peak_hz) / width_hz) - 1)
    shape_db += rng.uniform(1, 6) * smooth_noise(rng, grid_hz, rate_hz * log_uniform(rng, 1, 6))
    gains = np.interp(band_hz, grid_hz, 10 ** ((shape_db - shape_db.max()) / 20))
    if rng.random() < 0.15:
        gains[::2] *= log_uniform(rng, 0.1, 0.6)
    voices = [replace(voice, levels=voice.levels * gains)]
    if rng.random() < 0.2:
        upper = level_contour(rng, rng.uniform(0.25, 0.6) * top_hz, contour.duration_s * rng.uniform(0.6, 1))
        start_s = contour.start_s + rng.random() * (contour.duration_s - upper.duration_s)
        second = make_voice(Contour(upper.time_s + start_s, upper.freq_hz), rng, harmonics=(0.3,), fading_db=3)
        voices.append(replace(second, levels=second.levels * log_uniform(rng, 0.2, 1.2)))
    return voices


def grunt(contour: Contour, rng: np.random.Generator) -> list[Voice]:
    """Return pulses too slow or uneven to give bands, as in a gray whale's moan. The contour is their resonance."""
    voice = _uneven(make_voice(contour, rng, harmonics=tuple(rng.uniform(0, 0.6, rng.integers(3)))), rng)
    return [_chopped(voice, rng, np.ones(len(voice.time_s)), fastest_hz=400)]


def _chopped(voice: Voice, rng: np.random.Generator, during: np.ndarray, fastest_hz: float = 850) -> Voice:
    """Cut the voice into pulses of about a millisecond, which smears each line into a band of close sidebands."""
    time_s = np.linspace(voice.time_s[0], voice.time_s[-1], 4 * len(voice.time_s))
    pitch_hz, during, *levels = (
        np.interp(time_s, voice.time_s, each) for each in (voice.freq_hz, during, *voice.levels)
    )
    step_s, pulse_s = time_s[1] - time_s[0], log_uniform(rng, 0.00012, 0.0006) * 850 / fastest_hz
    rate_hz = rng.uniform(80, fastest_hz) * np.exp(rng.uniform(0, 0.3) * smooth_noise(rng, time_s, 0.25))
    jitter = log_uniform(rng, 0.003, 0.4) * smooth_noise(rng, time_s, rng.uniform(2, 20) / rate_hz.mean())
    since_s = (np.cumsum(rate_hz) * step_s + jitter) % 1 / rate_hz
    gate = np.exp(-since_s / pulse_s) + log_uniform(rng, 0.003, 0.04)
    gate *= log_uniform(rng, 1, 2.5) / np.sqrt(np.mean(gate**2))
    # The pitch glides within each pulse, which makes the sidebands on one side the stronger.
    glide = np.exp(-since_s / pulse_s)
    freq_hz = np.abs(pitch_hz + during * rng.uniform(-400, 1200) * (glide - glide.mean()))
    if rng.random() < 0.5:  # Each pulse starts the tone afresh, so that the sidebands are multiples of the pulse rate.
        restart = np.unwrap(pitch_hz * since_s - np.cumsum(pitch_hz) * step_s, period=1)
        freq_hz += during * np.gradient(restart, step_s)
    spread_hz = during * np.clip(0.3 / pulse_s, 500, 1000)
    return Voice(time_s, freq_hz, np.array(levels) * (1 + during * (gate - 1)), voice.phases, spread_hz, pitch_hz)


def _buzz(voice: Voice, rng: np.random.Generator, during: np.ndarray) -> Voice:
    """The clicks that chop a whistle, which are heard as a blur or as faint bands around a resonance of their own."""
    rate_hz = log_uniform(rng, 150, 800) * np.exp(rng.uniform(0, 0.3) * smooth_noise(rng, voice.time_s, 0.25))
    band_hz = np.outer(np.arange(1, min(16_000 // rate_hz.mean(), _MOST_BANDS)), rate_hz)
    gains = 1 / (1 + ((band_hz - rng.uniform(3000, 10_000)) / log_uniform(rng, 400, 2500)) ** 2)
    swell = np.exp(rng.uniform(0.3, 1.2) * smooth_noise(rng, voice.time_s, 0.08))
    return Voice(voice.time_s, rate_hz, gains * swell * during * log_uniform(rng, 0.05, 0.5), np.zeros(len(gains)))


def _uneven(voice: Voice, rng: np.random.Generator) -> Voice:
    """Add jitter, a swell, dropouts, and a level that depends on the pitch. The fundamental keeps unit power."""
    time_s, pitch = voice.time_s, np.log(voice.freq_hz)
    share = np.linspace(0, 1, len(time_s))
    level_db = rng.uniform(1, 5) * smooth_noise(rng, time_s, log_uniform(rng, 0.02, 0.25))
    for from_end in (share, 1 - share):
        level_db -= rng.uniform(0, 18) * np.exp(-from_end / log_uniform(rng, 0.01, 0.2))
    level_db += rng.normal(-3, 7) * (pitch - pitch.mean())
    for at_s in rng.uniform(time_s[0], time_s[-1], rng.poisson(0.4)):
        level_db -= rng.uniform(8, 25) * np.exp(-(((time_s - at_s) / log_uniform(rng, 0.005, 0.035)) ** 2))
    levels = voice.levels * 10 ** (level_db / 20)
    jitter = log_uniform(rng, 0.0003, 0.008) * smooth_noise(rng, time_s, log_uniform(rng, 0.003, 0.03))
    if rng.random() < 0.15:  # A hoarse stretch smears each line into a band.
        jitter += log_uniform(rng, 0.008, 0.04) * smooth_noise(rng, time_s, 0.002) * _stretch(voice, rng)
    uneven = Voice(time_s, voice.freq_hz * np.exp(jitter), levels * np.sqrt(2 / np.mean(levels[0] ** 2)), voice.phases)
    return fade(uneven, rng, rng.uniform(0, 6), log_uniform(rng, 0.04, 0.4))


def _with_sidebands(voice: Voice, rng: np.random.Generator) -> list[Voice]:
    """A buzz modulates the whistle, which puts copies of its first two harmonics at multiples of the buzz's rate."""
    buzz_hz = log_uniform(rng, 600, 1600) * np.exp(rng.uniform(0, 0.15) * smooth_noise(rng, voice.time_s, 0.3))
    during, strength, falloff = _stretch(voice, rng), rng.uniform(0.3, 1.1), rng.uniform(0.4, 0.9)
    lower = rng.uniform(0.2, 1)
    voices = [replace(voice, levels=voice.levels * (1 - rng.uniform(0, 0.6) * during))]
    for number, level in enumerate(voice.levels[:2], 1):
        for order in (-2, -1, 1, 2, 3, 4):
            gain = strength * falloff ** (abs(order) - 1) * (lower if order < 0 else 1) * rng.lognormal(-0.3, 0.3)
            freq_hz = np.abs(number * voice.freq_hz + order * buzz_hz) + 1
            voices.append(Voice(voice.time_s, freq_hz, (gain * during * level)[None], rng.uniform(0, 7, 1)))
    return voices


def _stretch(voice: Voice, rng: np.random.Generator) -> np.ndarray:
    """A gate that is 1 during a random part of the voice, or all of it."""
    share, length = np.linspace(0, 1, len(voice.time_s)), rng.uniform(0.15, 1.3)
    middle = rng.uniform(0, 1 - min(length, 1)) + min(length, 1) / 2
    return np.clip((length / 2 - np.abs(share - middle)) * 40, 0, 1)
