"""Training scenes for the tracer: whistles, pulsed calls and machines in real and made-up seas."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from stenella import simulation as sim
from stenella.records import Contour, Kind
from stenella.settings.tracing import PRESETS, Scale
from stenella.simulation import calls, log_uniform, machines
from stenella.simulation.echoes import Sea
from stenella.training.tracer.stage import DOLPHIN, Stage, TracerScene

_BALEEN_PACE = 8  # the baleen preset's frame over the dolphin's

_Voicing = Callable[[Contour, np.random.Generator], list[sim.Voice]]


class SourceClip(NamedTuple):
    samples: np.ndarray
    rate_hz: float


@dataclass(frozen=True, slots=True)
class Material:
    """What scenes are made from, besides the simulator."""

    noise: list[SourceClip]
    machines: list[SourceClip]  # every tonal sound in these is a machine's
    shapes: list[Contour]


def make_scene(
    material: Material, rng: np.random.Generator, rate_hz: float, duration_s: float, *, clipping: bool = False
) -> TracerScene:
    """Up to `duration_s` on one hydrophone, from an empty sea to a dense chorus, or a short clip around a call.

    With `clipping`, a loud call may overload the recorder. The lines that this adds are owned but not labelled.
    """
    scale = _any_scale(rng)
    real_machines = bool(material.machines) and scale == DOLPHIN and rng.random() < 0.07
    short = not real_machines and rng.random() < 0.3
    count = round((log_uniform(rng, 0.25, 2) if short else duration_s) * rate_hz)
    noise = _background(material, rng, count, rate_hz, real_machines)
    if scale.frame_s >= PRESETS["baleen"].frame_s and rng.random() < 0.7:
        noise = sim.sea_noise(rng, count, rate_hz)  # The lowest bins of real noise hold fish and whales, unlabelled.
    stage, noise_rms = Stage(noise, rate_hz, scale, rng), float(np.diff(noise).std())
    if not real_machines:
        _add_animals(stage, material, short, clipping)
    if rng.random() < 0.2:
        _add_machine(stage)
    if short and rng.random() < 0.4:
        _add_hum(stage)
    for _ in range(rng.integers(1, 4) if rng.random() < 0.1 else 0):
        burst = machines.ringing_noise(rng, round(log_uniform(rng, 0.1, 1.8) * rate_hz), rate_hz)
        sim.mix_in(stage.samples, int(rng.integers(count)), burst, log_uniform(rng, 0.3, 10))
    for _ in range(rng.integers(1, 4) if stage.pace == 1 and rng.random() < 0.1 else 0):
        _add_modem(stage, noise_rms)
    for _ in range(rng.integers(1, 4) if stage.truth and rng.random() < 0.2 else 0):  # Animals that call also click.
        stage.samples += log_uniform(rng, 3, 100) * sim.click_train(rng, count, rate_hz)
    lossy = rate_hz <= 48_000 and rng.random() < 0.13
    return stage.scene(
        _as_mp3(stage.samples, rate_hz, rng) if lossy else stage.samples, unlabelled_machines=real_machines
    )


def _any_scale(rng: np.random.Generator) -> Scale:
    """A preset, or a band that a user might give."""
    choice = rng.random()
    if choice < 0.66:
        return DOLPHIN
    if choice < 0.92:
        return PRESETS["orca" if choice < 0.78 else "baleen" if choice < 0.89 else "blue"]
    low_hz, pace = rng.choice([250, rng.uniform(250, 3000)]), rng.choice([1, 1, 2, 4, 16])
    return Scale(low_hz / pace, (low_hz + log_uniform(rng, 4000, 16_000)) / pace, DOLPHIN.frame_s * pace)


def _as_mp3(samples: np.ndarray, rate_hz: float, rng: np.random.Generator) -> np.ndarray:
    file = io.BytesIO()
    scaled = samples / (1.2 * np.abs(samples).max())
    soundfile.write(file, scaled, round(rate_hz), format="MP3", compression_level=rng.uniform(0.2, 0.85))
    file.seek(0)
    return np.resize(soundfile.read(file, dtype="float32")[0], len(samples))


def _background(material: Material, rng: np.random.Generator, count: int, rate_hz: float, machine: bool) -> np.ndarray:
    def played(clips: list[SourceClip], speed: float, fill_band: bool) -> np.ndarray:
        clip = clips[rng.integers(len(clips))]
        pace = speed * (max(clip.rate_hz / rate_hz, 1) if fill_band else clip.rate_hz / rate_hz)
        noise = soxr.resample(sim.excerpt([clip.samples], rng, round((count + 600) * pace)), pace, 1, "MQ")
        floor = rng.choice([0.15, 0.15, 0.002]) * np.sqrt(np.median(sim.background_density(noise, 256)[8:48])) + 1e-6
        return noise + np.float32(floor) * rng.standard_normal(len(noise), np.float32)

    if machine:
        return played(material.machines, log_uniform(rng, 0.85, 1.8), False)[:count]
    if not material.noise or rng.random() < 0.25:
        return sim.sea_noise(rng, count, rate_hz)
    noise = played(material.noise, rng.choice([1, log_uniform(rng, 0.9, 2.2)]), True)
    if rng.random() < 0.5:  # It stays as recorded, with its steep low end.
        return noise[:count]
    noise = sim.whiten(noise)[:count]
    if rng.random() < 0.4:
        noise[::2] *= -1  # This turns the spectrum upside down.
    if rng.random() < 0.5:  # A boat or a shower comes and goes, with tones that the background hides only when steady.
        knots = np.linspace(0, count, 2 + int(20 * count / rate_hz))
        swell = np.clip(1.5 * sim.smooth_noise(rng, knots / rate_hz, log_uniform(rng, 0.5, 2)), 0, 2)
        passing = sim.whiten(played(material.noise, log_uniform(rng, 0.9, 2.2), True))[:count]
        noise += passing * np.interp(np.arange(count), knots, swell).astype(np.float32)
    return noise


def _add_animals(stage: Stage, material: Material, short: bool, clipping: bool) -> None:
    rng, choice = stage.rng, stage.rng.random()
    if choice < (0.05 if short else 0.13):
        return
    if choice < 0.21:
        _add_ideal_whistles(stage, clipping)
    elif choice < (0.28 if short or stage.pace > 1 else 0.6):
        _add_chorus(stage, material, log_uniform(rng, 0.3, 5))
    else:
        _add_near_calls(stage, material, short, clipping)
        if rng.random() < 0.35:
            _add_chorus(stage, material, log_uniform(rng, 0.2, 2))


def _add_chorus(stage: Stage, material: Material, per_s: float) -> None:
    """Distant whistles, mostly faint and plain, from many animals."""
    rng, duration_s = stage.rng, stage.duration_s
    count = 1 + rng.poisson(duration_s * per_s)
    bursts_s, spread_s = rng.uniform(0, duration_s, rng.integers(1, 4)), log_uniform(rng, 0.4, 4)
    if duration_s > 2 and rng.random() < 0.08:  # A pod calls all at once.
        count, bursts_s, spread_s = int(rng.integers(15, 40)), bursts_s[:1], rng.uniform(0.3, 0.8)
    loudest_db, rough = rng.choice([12, 20, 20, 20, 30]), rng.random() < 0.15
    harmonic_share = rng.choice([0.05, 0.2, 0.9], p=[0.4, 0.35, 0.25])
    turning_share = rng.choice([0, 0.15, 0.4])
    while count > 0:
        start_s = (rng.choice(bursts_s) + spread_s * rng.normal()) % (duration_s + 0.2) - 0.3
        shape = sim.scale_contour(_whistle_shape(material, stage), start_s=start_s)
        for contour in sim.repeat_contour(shape, rng, int(rng.integers(2, 6)) if rng.random() < 0.08 else 1):
            count -= 1
            if contour.start_s > duration_s or contour.freq_hz.max() > 0.6 * stage.rate_hz:
                continue
            voices = []
            for part in _in_parts(contour, rng) if stage.pace == 1 and rng.random() < 0.2 else [contour]:
                if rng.random() < harmonic_share:
                    voice = sim.random_voice(part, rng)
                else:
                    fading_s, ramps_s = log_uniform(rng, 0.03, 0.2), np.exp(rng.uniform(-6, -4, 2))
                    voice = sim.make_voice(
                        part, rng, fading_db=rng.uniform(1, 6), fading_s=fading_s, ramp_s=(*ramps_s,)
                    )
                voice = calls.turn_head(voice, rng) if rng.random() < turning_share else voice
                voices.append(sim.wander(voice, rng, rough * rng.uniform(0, 2), log_uniform(rng, 0.008, 0.05)))
            stage.add(voices, "whistle", rng.uniform(2.5, loudest_db), _echoes(rng, stage.rate_hz, rough))


def _add_near_calls(stage: Stage, material: Material, short: bool, clipping: bool) -> None:
    """A few calls of any kind from animals close by, in a place that may echo strongly."""
    rng, duration_s = stage.rng, stage.duration_s
    site = _echoes(rng, stage.rate_hz, rng.random() < 0.35, "tank" if rng.random() < 0.1 else None)
    if rng.random() < (0.15 if stage.pace == 1 else 0.4):  # A fjord or a wood rings for long.
        tail = sim.diffuse_tail(rng, stage.rate_hz, level_db=rng.uniform(-8, 8), decay_s=log_uniform(rng, 0.015, 0.2))
        site = sim.convolve(site, tail / np.linalg.norm(tail) ** 0.5)
    if rng.random() < 0.2:  # The seabed or a wall returns the whole call.
        walls = np.zeros(round(0.4 * stage.rate_hz), np.float32)
        walls[0], walls[rng.integers(len(walls) // 16, len(walls), rng.integers(1, 4))] = 1, log_uniform(rng, 0.1, 0.7)
        site = sim.convolve(site, walls)
    pulsed_share = rng.choice([0, 0.3, 0.9], p=[0.5, 0.2, 0.3] if stage.pace == 1 else [0.2, 0.3, 0.5])
    loudest_db = rng.choice([22, 30, 40, 65], p=[0.3, 0.35, 0.25, 0.1])
    for number in range(1 + rng.poisson(duration_s * log_uniform(rng, 0.1, 0.7))):
        kind, shape, voices_of = _near_call(material, stage, rng.random() < pulsed_share)
        room_s = duration_s - shape.duration_s
        start_s = rng.uniform(-0.1, 1.1) * room_s if short and not number else rng.uniform(-0.2, duration_s - 0.1)
        snr_db = rng.uniform(max(loudest_db - 22, 9), loudest_db)
        clip_share = log_uniform(rng, 0.03, 0.7) if clipping and snr_db > 30 and rng.random() < 0.2 else 1
        echoes = site if rng.random() < 0.6 else _echoes(rng, stage.rate_hz, rng.random() < 0.35)
        # Each unit of a bout or a song is a call. The silences are a quarter of a second or more in real time.
        for _ in range(rng.integers(2, 5) if rng.random() < (0.1 if stage.pace == 1 else 0.35) else 1):
            voices = _with_other_parts(sim.scale_contour(shape, start_s=start_s), voices_of, kind, stage)
            if start_s < duration_s:
                stage.add(voices, kind, snr_db + rng.normal(0, 2), echoes, clip_share=clip_share)
            start_s = max(each.time_s[-1] for each in voices) + log_uniform(rng, max(0.25 / stage.pace, 0.04), 0.6)
            shape = sim.vary_contour(shape, rng, 0.06)


def _near_call(material: Material, stage: Stage, pulsed: bool) -> tuple[Kind, Contour, _Voicing]:
    rng, is_baleen = stage.rng, stage.pace >= _BALEEN_PACE
    if pulsed and is_baleen and rng.random() < 0.4:
        pitch_hz = stage.low_hz + log_uniform(rng, 300, 4000)
        return "pulsed", calls.level_contour(rng, pitch_hz, log_uniform(rng, 0.06, 0.4)), calls.grunt
    if pulsed:
        return "pulsed", _pulse_rate(stage), partial(calls.pulsed_call, top_hz=stage.top_hz)
    if stage.pace == 1 and rng.random() < 0.3:
        return "whistle", calls.looped_contour(rng), partial(calls.whistle, buzz_share=0.8)
    return "whistle", _near_shape(material, stage), partial(calls.whistle, buzz_share=0 if is_baleen else 0.18)


def _with_other_parts(contour: Contour, voices_of: _Voicing, kind: Kind, stage: Stage) -> list[sim.Voice]:
    """The voices of one call, which may have further loops, or open or end with a part at another pulse rate."""
    rng, parts = stage.rng, [contour]
    if contour.duration_s < 0.7 and kind == "whistle" and stage.pace == 1 and rng.random() < 0.12:
        for _ in range(rng.integers(1, 4)):
            loop = sim.vary_contour(contour, rng, 0.06)
            parts.append(sim.scale_contour(loop, start_s=parts[-1].end_s + log_uniform(rng, 0.015, 0.12)))
    voices = [voice for part in parts for voice in voices_of(part, rng)]
    while rng.random() < (0.42 if kind == "pulsed" and stage.pace <= 2 else 0.17):
        if rng.random() < 0.5:  # The pitch jumps, and then sweeps quickly.
            time_s = np.arange(0, log_uniform(rng, 0.03, 0.2), 0.002)
            from_hz = contour.freq_hz[-1] * rng.lognormal(0, 0.25)
            part = Contour(time_s + parts[-1].end_s, from_hz * np.exp(rng.normal(0, 0.4) * time_s / time_s[-1]))
            voices += voices_of(part, rng)
        else:
            rate_hz = np.clip(contour.freq_hz.min() * log_uniform(rng, 0.25, 1.6), 350, 3500)
            part = calls.level_contour(rng, rate_hz, log_uniform(rng, 0.04, 0.3))
            first_s = min(each.start_s for each in parts) - part.duration_s
            at_s = rng.choice(
                [parts[-1].end_s, first_s, rng.uniform(contour.start_s, contour.end_s)], p=[0.45, 0.35, 0.2]
            )
            voices += calls.pulsed_call(part := sim.scale_contour(part, start_s=at_s), rng, stage.top_hz)[:1]
        parts = sorted([*parts, part], key=lambda each: each.end_s)
    return voices


def _pulse_rate(stage: Stage) -> Contour:
    rng = stage.rng
    rate_hz = log_uniform(rng, 330, {1.0: 2300, 2.0: 4500}.get(stage.pace, 3500))
    duration_s = log_uniform(rng, 0.03, 0.5 if stage.pace >= _BALEEN_PACE else 1.1)
    if stage.pace > 1 and rng.random() < 0.25:  # A minke whale's boing, and some killer whale calls, hardly waver.
        steady = calls.level_contour(rng, 1, rng.uniform(0.15, 0.6))
        return Contour(steady.time_s, log_uniform(rng, 600, 2500) * steady.freq_hz ** log_uniform(rng, 0.03, 0.3))
    if rng.random() < 0.6:
        return calls.level_contour(rng, rate_hz, duration_s)
    shape = sim.random_contour(rng, duration_s=(duration_s, duration_s))
    return Contour(shape.time_s, rate_hz * (shape.freq_hz / shape.freq_hz.mean()) ** rng.uniform(0.2, 0.9))


def _near_shape(material: Material, stage: Stage) -> Contour:
    rng, choice = stage.rng, stage.rng.random()
    if stage.pace >= _BALEEN_PACE and choice < 0.25:  # A blue whale's moan is long, flat and in the lowest bins.
        moan = calls.level_contour(rng, 1, log_uniform(rng, 0.2, 2.2))
        return Contour(moan.time_s, (stage.low_hz + log_uniform(rng, 100, 2500)) * moan.freq_hz**0.3)
    if choice < 0.45:
        pitch_hz = log_uniform(rng, stage.low_hz + 300, max(0.42 * stage.top_hz, stage.low_hz + 1500))
        return calls.level_contour(rng, min(pitch_hz, 11_000), log_uniform(rng, 0.15, 1.2))
    shape = _whistle_shape(material, stage)
    if stage.pace == 1 and rng.random() < 0.25:
        shape = sim.scale_contour(shape, higher=log_uniform(rng, 1800, 5000) / shape.freq_hz.min())
    return calls.add_steps(shape, rng) if rng.random() < 0.25 else shape


def _in_parts(contour: Contour, rng: np.random.Generator) -> list[Contour]:
    """One shape as a series of contours, with silences between."""
    breaks_s = np.sort(rng.uniform(contour.start_s, contour.end_s, rng.integers(1, 4)))
    silent = np.abs(contour.time_s[:, None] - breaks_s) < [log_uniform(rng, 0.006, 0.08) for _ in breaks_s]
    part = np.where(silent.any(axis=1), -1, np.searchsorted(breaks_s, contour.time_s))
    parts = [part == number for number in range(len(breaks_s) + 1)]
    return [Contour(contour.time_s[each], contour.freq_hz[each]) for each in parts if each.sum() > 5] or [contour]


def _add_ideal_whistles(stage: Stage, clipping: bool) -> None:
    """Whistles as in a playback or a textbook: steady, smooth, perhaps very loud, perhaps exactly repeated."""
    rng, start_s = stage.rng, stage.rng.uniform(-0.05, 0.3) * stage.duration_s
    snr_db, contour = rng.uniform(10, rng.choice([35, 70, 120])), None
    clip_share = log_uniform(rng, 0.02, 0.7) if clipping and snr_db > 25 and rng.random() < 0.5 else 1
    while start_s < stage.duration_s:
        if contour is None or rng.random() < 0.6:
            time_s = np.arange(0, log_uniform(rng, 0.15, 1.5), 0.002)
            share, depth = time_s / time_s[-1], log_uniform(rng, 0.15, 0.9) * rng.choice([1, 1, -1])
            straight = rng.random() < 0.5
            curve = share if straight else np.sin(rng.uniform(2, 15) * share + rng.uniform(0, 7)) / 2
            middle_hz = log_uniform(rng, stage.low_hz + 500, max(0.7 * stage.top_hz, stage.low_hz + 1000))
            if rng.random() < 0.25:  # It lies where sonar does.
                middle_hz = stage.low_hz + rng.uniform(400, 2000)
            if middle_hz > 6000 and rng.random() < 0.2:
                depth, straight = depth * 0.03, True
            contour = Contour(time_s, min(middle_hz, 18_000) * (1 + depth * (curve - curve.mean())))
        voice = sim.make_voice(sim.scale_contour(contour, start_s=start_s), rng, harmonics=(0.3,) * rng.integers(3))
        stage.add([voice], "whistle", snr_db, np.ones(1, np.float32), clip_share=clip_share)
        start_s += contour.duration_s + rng.uniform(0.15, 1.5)
        contour = None if straight else contour  # A straight one, exactly repeated, would be a pinger.


def _echoes(rng: np.random.Generator, rate_hz: float, rough: bool, sea: Sea | None = None) -> np.ndarray:
    """A response of about unit energy. In rough water even the first arrival is a cluster of paths."""
    echoes = sim.random_echoes(rng, rate_hz, sea=sea)
    if rough:
        cluster = sim.diffuse_tail(rng, rate_hz, level_db=rng.uniform(-3, 14), decay_s=log_uniform(rng, 0.002, 0.022))
        echoes = sim.convolve(echoes, cluster / np.linalg.norm(cluster))
    return echoes / max(np.linalg.norm(echoes) / 1.3, 1)


def _whistle_shape(material: Material, stage: Stage) -> Contour:
    rng = stage.rng
    if material.shapes and rng.random() < 0.65:
        shape = sim.vary_contour(material.shapes[rng.integers(len(material.shapes))], rng, rng.uniform(0.03, 0.25))
        if rng.random() < 0.35:  # This is the part of it that an analyst would see, or a short whistle.
            points = min(round(log_uniform(rng, 0.05, 0.5) / shape.duration_s * len(shape.time_s)), len(shape.time_s))
            part = slice(first := rng.integers(len(shape.time_s) - points + 1), first + max(points, 3))
            shape = Contour(shape.time_s[part], shape.freq_hz[part]) if points > 3 else shape
        if rng.random() < 0.3:
            shape = Contour(shape.time_s, shape.freq_hz[::-1])
        shape = sim.scale_contour(shape, higher=rng.choice([1, 1, 1, 1, 1, log_uniform(rng, 0.6, 1), 1.5, 2]))
    else:
        durations_s = (0.04, 0.2) if rng.random() < 0.2 else (0.12, 1.8)
        shape = sim.random_contour(rng, duration_s=durations_s, band_hz=(3000, rng.choice([24_000, 24_000, 40_000])))
    if rng.random() < 0.2:
        shape = sim.roughen_contour(shape, rng, log_uniform(rng, 0.008, 0.06), log_uniform(rng, 15, 130))
    if stage.scale != DOLPHIN:
        room_hz = stage.top_hz - stage.low_hz - 250
        rise_hz = (shape.freq_hz - shape.freq_hz.min()) * log_uniform(rng, 0.15, 1)
        rise_hz *= min(room_hz / (rise_hz.max() + 1), 1)
        freq_hz = stage.low_hz + 250 + rise_hz + rng.random() ** 2 * (room_hz - rise_hz.max())
        slower = log_uniform(rng, 0.15, 0.8 if stage.pace >= _BALEEN_PACE else 1.5)
        return Contour(shape.time_s * max(slower, 0.05 / shape.duration_s), freq_hz)
    excess_hz = max(shape.freq_hz.max() - stage.top_hz, 0)
    fits = rng.random() < 0.7 and shape.freq_hz.min() - excess_hz > 4000
    return Contour(shape.time_s, shape.freq_hz - excess_hz * fits)


def _add_machine(stage: Stage) -> None:
    """Sonar, echosounders and pingers lie above the baleen whales' band, so only engines and test tones go there."""
    rng = stage.rng
    shares = [0, 0, 0, 0.25, 0.75] if stage.pace >= _BALEEN_PACE else [0.3, 0.2, 0.2, 0.1, 0.2]
    machine = machines.MACHINES[rng.choice(5, p=shares)]
    steady, is_engine = machine is machines.calibration, machine is machines.engine
    snr_db = rng.uniform(3, 18) if is_engine else rng.uniform(5, 80 if steady else 45)
    steady |= rng.random() < 0.12
    echoes = np.ones(1, np.float32) if steady else _echoes(rng, stage.rate_hz, rng.random() < 0.4)
    if not steady and not is_engine and rng.random() < 0.7:  # Loud sources ring the whole sea.
        tail = sim.diffuse_tail(rng, stage.rate_hz, level_db=rng.uniform(-12, 12), decay_s=log_uniform(rng, 0.05, 0.6))
        echoes = sim.convolve(echoes, tail / np.linalg.norm(tail) ** 0.5)
    overtones = 0 if is_engine or rng.random() < 0.7 else rng.integers(1, 6)
    harmonics = tuple(log_uniform(rng, 0.01, 0.2) * rng.lognormal(0, 0.5, overtones) * 0.6 ** np.arange(overtones))
    for contour in machine(rng, stage.duration_s)[:24]:
        if contour.start_s < stage.duration_s and contour.freq_hz.min() < stage.top_hz:
            fading_db, fading_s = rng.uniform(2, 7) * is_engine, log_uniform(rng, 0.1, 1)
            voice = sim.make_voice(
                contour, rng, harmonics=harmonics, fading_db=fading_db, fading_s=fading_s, ramp_s=(0.001, 0.001)
            )
            stage.add([voice], "machine", snr_db + rng.normal(0, 3 if is_engine else 1), echoes)


def _add_modem(stage: Stage, noise_rms: float) -> None:
    rng, rate_hz = stage.rng, stage.rate_hz
    low_hz, start_s = log_uniform(rng, 5000, 14_000), rng.uniform(-0.1, 0.9) * stage.duration_s
    band_hz, gain = (low_hz, low_hz * rng.uniform(1.2, 2)), log_uniform(rng, 0.3, 30)
    echoes = _echoes(rng, rate_hz, rng.random() < 0.5)
    if rng.random() < 0.6:
        preamble = machines.modem_preamble(rng, start_s, band_hz)
        voices = [sim.make_voice(each, rng, ramp_s=(0.002, 0.002)) for each in preamble]
        stage.add(voices, "machine", 20 * np.log10(gain) + rng.uniform(10, 20), echoes)
        start_s = preamble[-1].end_s + rng.uniform(0, 0.04)
    packet = machines.modem_packet(rng, round(log_uniform(rng, 0.1, 1.5) * rate_hz), rate_hz, band_hz)
    sim.mix_in(stage.samples, round(start_s * rate_hz), sim.convolve(packet, echoes), gain * noise_rms)


def _add_hum(stage: Stage) -> None:
    """Tones from the recorder or a ship that outlast a short clip, where the background cannot take them out."""
    rng = stage.rng
    time_s = np.arange(-0.1, stage.duration_s + 0.1, 0.002)
    for _ in range(rng.integers(1, 5)):
        flutter = log_uniform(rng, 0.0001, 0.005) * np.sin(2 * np.pi * rng.uniform(2, 20) * time_s)
        contour = Contour(time_s, rng.uniform(stage.low_hz, stage.top_hz) * np.exp(flutter))
        voice = sim.make_voice(contour, rng, fading_db=rng.uniform(0, 4), fading_s=log_uniform(rng, 0.05, 0.5))
        stage.add([voice], "machine", rng.triangular(0, 3, 28), np.ones(1, np.float32))
