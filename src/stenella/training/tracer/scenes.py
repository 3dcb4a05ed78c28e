"""Training scenes for the tracer: whistles, machines and other animals in real and made-up seas."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import soxr

from stenella import dsp
from stenella import simulation as sim
from stenella.records import Channel, Contour
from stenella.settings.tracing import PRESETS, Scale
from stenella.simulation import log_uniform, machines

DOLPHIN = PRESETS["dolphin"]
_FAINTEST_DB = 0.0  # in one bin; a fainter harmonic is not labelled


class SourceClip(NamedTuple):
    samples: np.ndarray
    rate_hz: float


@dataclass(frozen=True, slots=True)
class Material:
    """What scenes are made from, besides the simulator."""

    noise: list[SourceClip]
    machines: list[SourceClip]  # every tonal sound in these is a machine's
    shapes: list[Contour]


@dataclass(frozen=True, slots=True)
class TracerScene:
    channel: Channel
    scale: Scale
    truth: list[Contour]  # whistles and machines, each harmonic on its own, with its mean level in `snr_db`
    other_tones: list[Contour]  # ridges that are neither, such as a bark's harmonics
    unlabelled_machines: bool = False


def make_scene(material: Material, rng: np.random.Generator, rate_hz: float, duration_s: float) -> TracerScene:
    """A few seconds on one hydrophone, from an empty sea to a dense chorus."""
    scale = DOLPHIN if rng.random() < 0.8 else _any_animal(rng)
    count = round(duration_s * rate_hz)
    real_machines = bool(material.machines) and scale == DOLPHIN and rng.random() < 0.07
    changing = not real_machines and bool(material.noise) and rng.random() < 0.35
    if changing:
        noise = _changing_sea(material, rng, count, rate_hz)
    else:
        noise = _background(material, rng, count, rate_hz, real_machines)
    stage = _Stage(noise, rate_hz, scale, rng)
    if not real_machines and rng.random() < 0.06:
        _add_ideal_whistles(stage, duration_s)
    elif not real_machines and rng.random() < 0.85:
        _add_chorus(stage, material, duration_s)
    if rng.random() < 0.22:
        _add_machine(stage, duration_s)
    if scale == DOLPHIN and rng.random() < 0.1:
        _add_pulsed_calls(stage, duration_s, stage.other_tones)
    if scale != DOLPHIN and rng.random() < 0.5:
        _add_pulsed_calls(stage, duration_s, stage.truth)
    for _ in range(rng.integers(1, 4) if rng.random() < 0.12 else 0):
        burst = machines.ringing_noise(rng, round(log_uniform(rng, 0.1, 1.8) * rate_hz), rate_hz)
        sim.mix_in(stage.samples, int(rng.integers(count)), burst, log_uniform(rng, 0.3, 10))
    channel = dsp.prepare(stage.samples, rate_hz, scale)
    return TracerScene(channel, scale, stage.truth, stage.other_tones, real_machines)


def _any_animal(rng: np.random.Generator) -> Scale:
    """Every preset is the same picture in frames and bins. These narrower bands stand for whales, orcas and birds."""
    low_hz = rng.choice([250, rng.uniform(250, 3000)])
    return Scale(low_hz, low_hz + log_uniform(rng, 4000, 16_000), DOLPHIN.frame_s)


def _background(material: Material, rng: np.random.Generator, count: int, rate_hz: float, machine: bool) -> np.ndarray:
    def played(clips: list[SourceClip], speed: float, fill_band: bool) -> np.ndarray:
        clip = clips[rng.integers(len(clips))]
        pace = speed * (max(clip.rate_hz / rate_hz, 1) if fill_band else clip.rate_hz / rate_hz)
        part = sim.excerpt([clip.samples], rng, round((count + 600) * pace))
        noise = soxr.resample(part, pace, 1, "MQ")
        floor = 0.15 * np.sqrt(np.median(sim.background_density(noise, 256)[8:48])) + 1e-4
        return noise + np.float32(floor) * rng.standard_normal(len(noise), np.float32)

    if machine:
        return played(material.machines, log_uniform(rng, 0.85, 1.8), False)[:count]
    if not material.noise or rng.random() < 0.3:
        return sim.sea_noise(rng, count, rate_hz)
    noise = played(material.noise, log_uniform(rng, 0.9, 2.2), True)
    if rng.random() < 0.5:  # as recorded, with its steep low end
        return noise[:count]
    noise = sim.whiten(noise)[:count]
    if rng.random() < 0.4:
        noise[::2] *= -1  # turns the spectrum upside down
    if rng.random() < 0.4:
        noise += rng.uniform(0.2, 1) * sim.whiten(sim.sea_noise(rng, count + 512, rate_hz))
    return noise


def _changing_sea(material: Material, rng: np.random.Generator, count: int, rate_hz: float) -> np.ndarray:
    """One sea after another, so that tones which the background would hide when steady come and go."""
    noise, first = np.zeros(count, np.float32), -round(0.5 * rate_hz)
    while first < count:
        length = round(rng.uniform(1, 2.6) * rate_hz)
        ramp = np.arange(length, dtype=np.float32) / np.float32(0.3 * rate_hz)
        window = np.sin(np.minimum(np.minimum(ramp, ramp[::-1]), 1) * np.float32(np.pi / 2))
        sim.mix_in(noise, first, sim.whiten(_background(material, rng, length + 512, rate_hz, False)) * window)
        first += length - round(0.3 * rate_hz)
    return noise


class _Stage:
    """A background into which sounds are mixed, and the record of where their ridges lie."""

    def __init__(self, noise: np.ndarray, rate_hz: float, scale: Scale, rng: np.random.Generator) -> None:
        self.samples, self.rate_hz, self.scale, self.rng = noise, rate_hz, scale, rng
        self.top_hz = min(0.47 * rate_hz, scale.high_hz)
        self.truth: list[Contour] = []
        self.other_tones: list[Contour] = []
        frame = round(scale.frame_s * rate_hz)
        self._unit_gain = np.sqrt(sim.background_density(noise, frame) * 3 / frame)  # for 0 dB, in each bin

    def add(self, voice: sim.Voice, kind: Contour, snr_db: float, echoes: np.ndarray, record: list[Contour]) -> None:
        """Mix in a voice, at a level that follows the background's spectrum only in part, and record its ridges."""
        bins = np.outer(np.arange(1, len(voice.levels) + 1), voice.freq_hz) * self.scale.frame_s
        unit = np.interp(bins, np.arange(len(self._unit_gain)), self._unit_gain)
        usual = np.exp(np.log(unit).mean(axis=1, keepdims=True))
        against_noise = (usual / unit) ** self.rng.uniform(0, 0.6) * 10 ** (snr_db / 20)
        first, sound = sim.sound_of(replace(voice, levels=voice.levels * against_noise * unit), self.rate_hz)
        sim.mix_in(self.samples, first, sim.convolve(sound, echoes))
        levels_db = 10 * np.log10(np.mean((voice.levels * against_noise) ** 2, axis=1) / 2 + 1e-9)
        time_s, fundamental = voice.time_s[::4], None
        for number, level_db in enumerate(levels_db, 1):
            freq_hz = number * voice.freq_hz[::4]
            heard = (freq_hz > self.scale.low_hz) & (freq_hz < self.top_hz)
            heard &= (time_s >= 0) & (time_s < len(self.samples) / self.rate_hz)
            for run in np.split(np.arange(len(heard)), np.flatnonzero(np.diff(heard)) + 1):
                if heard[run[0]] and len(run) > 2 and level_db > _FAINTEST_DB:
                    level = np.full(len(run), level_db)
                    record.append(Contour(time_s[run], freq_hz[run], level, kind=kind.kind, harmonic_of=fundamental))
                    fundamental = len(record) - 1 if number == 1 else fundamental


def _add_chorus(stage: _Stage, material: Material, duration_s: float) -> None:
    rng = stage.rng
    count = 1 + rng.poisson(duration_s * log_uniform(rng, 0.3, 5))
    bursts_s, spread_s = rng.uniform(0, duration_s, rng.integers(1, 4)), log_uniform(rng, 0.4, 4)
    if rng.random() < 0.1:  # a pod that calls all at once
        count, bursts_s, spread_s = int(rng.integers(15, 45)), bursts_s[:1], rng.uniform(0.3, 0.8)
    loudest_db = rng.choice([12, 20, 20, 20, 30, 45])
    rough, harmonic_share = rng.random() < 0.33, rng.choice([0.05, 0.2, 0.9], p=[0.4, 0.35, 0.25])
    place, place_share, faintest_db = _echoes(rng, stage.rate_hz, rough), 0.3, 2.5
    if rng.random() < (0.13 if stage.scale == DOLPHIN else 0.45):  # a harbour, a fjord or a wood
        tail = sim.diffuse_tail(rng, stage.rate_hz, level_db=rng.uniform(-6, 9), decay_s=log_uniform(rng, 0.03, 0.25))
        place, place_share, faintest_db, loudest_db = sim.convolve(place, tail), 1, 6, max(loudest_db, 25)
        count = min(count, round(2 * duration_s))
    while count > 0:
        shape = _shape(material, stage)
        start_s = (rng.choice(bursts_s) + spread_s * rng.normal()) % (duration_s + 0.2) - 0.3
        repeats = int(rng.integers(2, 6)) if rng.random() < 0.08 else 1
        bout = sim.repeat_contour(sim.scale_contour(shape, start_s=start_s), rng, repeats)
        for contour in _in_parts(bout[0], rng) if repeats == 1 and rng.random() < 0.26 else bout:
            count -= 1
            if contour.start_s > duration_s or contour.freq_hz.max() > 0.6 * stage.rate_hz:
                continue
            if rng.random() < harmonic_share:
                voice = sim.random_voice(contour, rng)
            else:
                fading_s, ramps_s = log_uniform(rng, 0.03, 0.2), np.exp(rng.uniform(-6, -4, 2))
                voice = sim.make_voice(contour, rng, fading_db=rng.uniform(1, 6), fading_s=fading_s, ramp_s=(*ramps_s,))
            if rough:
                voice = sim.wander(voice, rng, rng.uniform(0, 2), log_uniform(rng, 0.008, 0.05))
            echoes = place if rng.random() < place_share else _echoes(rng, stage.rate_hz, rough)
            stage.add(voice, contour, rng.uniform(faintest_db, loudest_db), echoes, stage.truth)


def _in_parts(contour: Contour, rng: np.random.Generator) -> list[Contour]:
    """One shape as a series of separate whistles, with silences between."""
    breaks_s = np.sort(rng.uniform(contour.start_s, contour.end_s, rng.integers(1, 4)))
    silent = np.abs(contour.time_s[:, None] - breaks_s) < [log_uniform(rng, 0.003, 0.08) for _ in breaks_s]
    part = np.where(silent.any(axis=1), -1, np.searchsorted(breaks_s, contour.time_s))
    parts = [part == number for number in range(len(breaks_s) + 1)]
    return [Contour(contour.time_s[each], contour.freq_hz[each]) for each in parts if each.sum() > 5] or [contour]


def _add_ideal_whistles(stage: _Stage, duration_s: float) -> None:
    """Whistles as in a tank, a playback or a textbook: steady, smooth, perhaps very loud, perhaps exactly repeated."""
    rng, start_s = stage.rng, stage.rng.uniform(-0.2, 1)
    snr_db, contour = rng.uniform(10, rng.choice([35, 100])), None
    while start_s < duration_s:
        if contour is None or rng.random() < 0.6:
            time_s = np.arange(0, log_uniform(rng, 0.15, 1.5), 0.002)
            share, depth = time_s / time_s[-1], log_uniform(rng, 0.1, 0.9) * rng.choice([1, 1, -1])
            straight = rng.random() < 0.5
            curve = share if straight else np.sin(rng.uniform(2, 15) * share + rng.uniform(0, 7)) / 2
            if rng.random() < 0.2:
                depth, straight = depth * 0.03, True
            contour = Contour(time_s, log_uniform(rng, 6000, 16_000) * (1 + depth * (curve - curve.mean())))
        voice = sim.make_voice(sim.scale_contour(contour, start_s=start_s), rng, harmonics=(0.3,) * rng.integers(2))
        stage.add(voice, contour, snr_db, np.ones(1, np.float32), stage.truth)
        start_s += contour.duration_s + rng.uniform(-0.1, 1.5)
        contour = None if straight else contour  # a straight one, exactly repeated, would be a pinger


def _echoes(rng: np.random.Generator, rate_hz: float, rough: bool) -> np.ndarray:
    """In rough water even the first arrival is a cluster of paths."""
    echoes = sim.random_echoes(rng, rate_hz)
    if rough:
        cluster = sim.diffuse_tail(rng, rate_hz, level_db=rng.uniform(-3, 14), decay_s=log_uniform(rng, 0.002, 0.022))
        echoes = sim.convolve(echoes, cluster / np.linalg.norm(cluster))
    return echoes


def _shape(material: Material, stage: _Stage) -> Contour:
    rng = stage.rng
    if material.shapes and rng.random() < 0.65:
        shape = sim.vary_contour(material.shapes[rng.integers(len(material.shapes))], rng, rng.uniform(0.03, 0.25))
        if rng.random() < 0.4:  # the part of it that an analyst would see, or a short whistle
            points = min(round(log_uniform(rng, 0.05, 0.5) / shape.duration_s * len(shape.time_s)), len(shape.time_s))
            part = slice(first := rng.integers(len(shape.time_s) - points + 1), first + max(points, 3))
            shape = Contour(shape.time_s[part], shape.freq_hz[part]) if points > 3 else shape
        if rng.random() < 0.3:
            shape = Contour(shape.time_s, shape.freq_hz[::-1])
        shape = sim.scale_contour(shape, higher=rng.choice([1, 1, 1, 1, 1, log_uniform(rng, 0.6, 1), 1.5, 2]))
    else:
        durations_s = (0.04, 0.2) if rng.random() < 0.2 else (0.12, 1.8)
        shape = sim.random_contour(rng, duration_s=durations_s, band_hz=(3500, rng.choice([24_000, 24_000, 40_000])))
    if rng.random() < 0.2:
        shape = sim.roughen_contour(shape, rng, log_uniform(rng, 0.008, 0.06), log_uniform(rng, 15, 130))
    if stage.scale != DOLPHIN:
        room_hz = stage.top_hz - stage.scale.low_hz - 250
        rise_hz = (shape.freq_hz - shape.freq_hz.min()) * log_uniform(rng, 0.15, 1)
        rise_hz *= min(room_hz / (rise_hz.max() + 1), 1)
        freq_hz = stage.scale.low_hz + 250 + rise_hz + rng.random() ** 2 * (room_hz - rise_hz.max())
        slower = max(log_uniform(rng, 0.2, 2), 0.05 / shape.duration_s)
        return Contour(shape.time_s * slower, freq_hz)
    excess_hz = max(shape.freq_hz.max() - stage.top_hz, 0)
    fits = rng.random() < 0.7 and shape.freq_hz.min() - excess_hz > 4000
    return Contour(shape.time_s, shape.freq_hz - excess_hz * fits)


def _add_machine(stage: _Stage, duration_s: float) -> None:
    rng = stage.rng
    machine = machines.MACHINES[rng.choice(5, p=[0.3, 0.2, 0.2, 0.08, 0.22])]
    steady, is_engine = machine is machines.calibration, machine is machines.engine
    snr_db = rng.uniform(3, 18) if is_engine else rng.uniform(5, 45)
    steady |= rng.random() < 0.12
    echoes = np.ones(1, np.float32) if steady else _echoes(rng, stage.rate_hz, rng.random() < 0.4)
    if not steady and not is_engine and rng.random() < 0.7:  # loud sources ring the whole sea
        tail = sim.diffuse_tail(rng, stage.rate_hz, level_db=rng.uniform(-12, 12), decay_s=log_uniform(rng, 0.05, 0.6))
        echoes = sim.convolve(echoes, tail / np.linalg.norm(tail) ** 0.5)
    overtones = 0 if is_engine or rng.random() < 0.6 else rng.integers(1, 6)
    harmonics = tuple(log_uniform(rng, 0.02, 0.4) * rng.lognormal(0, 0.5, overtones) * 0.6 ** np.arange(overtones))
    for contour in machine(rng, duration_s)[:24]:
        if contour.start_s < duration_s and contour.freq_hz.min() < stage.top_hz:
            fading_db, fading_s = rng.uniform(2, 7) * is_engine, log_uniform(rng, 0.1, 1)
            voice = sim.make_voice(
                contour, rng, harmonics=harmonics, fading_db=fading_db, fading_s=fading_s, ramp_s=(0.001, 0.001)
            )
            stage.add(voice, contour, snr_db + rng.normal(0, 3 if is_engine else 1), echoes, stage.truth)


def _add_pulsed_calls(stage: _Stage, duration_s: float, record: list[Contour]) -> None:
    """Barks, moans and the calls of killer whales: a low fundamental under a stack of harmonics."""
    rng = stage.rng
    pitch_hz = log_uniform(rng, 350, 1100 if stage.scale == DOLPHIN else 2500)
    for _ in range(rng.integers(1, 5)):
        shape = sim.random_contour(rng, duration_s=(0.08, 0.6 if stage.scale == DOLPHIN else 1.2))
        pitch = (shape.freq_hz / shape.freq_hz.mean()) ** rng.uniform(0.1, 0.7)
        contour = Contour(shape.time_s + rng.uniform(0, duration_s), pitch_hz * pitch * rng.uniform(0.9, 1.1))
        count = rng.integers(2, 14)
        harmonics = tuple(rng.uniform(0.65, 0.95) ** np.arange(count) * rng.lognormal(0, 0.5, count))
        voice = sim.fade(sim.make_voice(contour, rng, harmonics=harmonics, fading_db=3), rng, 3)
        stage.add(voice, contour, rng.uniform(8, 32), _echoes(rng, stage.rate_hz, rng.random() < 0.4), record)
