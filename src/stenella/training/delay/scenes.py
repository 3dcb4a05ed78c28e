"""Two-channel clips with known delays, as varied as the default estimator must handle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import fft, signal

from stenella import simulation as sim
from stenella.delays.gcc import correlation
from stenella.delays.phasors import phasors
from stenella.dsp import hann, istft, stft
from stenella.records import Contour
from stenella.simulation import log_uniform
from stenella.simulation.echoes import Sea

_KINDS = {"whistle": 0.52, "brief": 0.15, "pulsed": 0.08, "broadband": 0.15, "unrelated": 0.1}
_SEAS = {"free": 0.17, "ocean": 0.5, "shelf": 0.15, "bay": 0.13, "harbour": 0.05}
_NEAR = 0.48  # the share of pairs that are metres apart and not hundreds


class DelayScene(NamedTuple):
    audio: np.ndarray
    rate_hz: float
    max_delay_s: float
    delays_s: list[float]  # of the sounds to be timed, any of which is right; none if the channels share nothing
    calls: list[tuple[Contour, Contour]]  # the fundamentals of those that are tonal, as each channel has them
    traced: Contour | None  # a tonal sound on the first channel, which is the first call if there is one
    ship_s: float | None  # of noise that both channels share, which is the answer only when no call can be found


@dataclass
class _Draft:
    rng: np.random.Generator
    rate_hz: float
    max_delay_s: float
    noise: np.ndarray
    sound: np.ndarray
    delays_s: list[float] = field(default_factory=list)
    calls: list[tuple[Contour, Contour]] = field(default_factory=list)
    traced: Contour | None = None

    def note(self, contour: Contour, start_s: float, delay_s: float) -> None:
        self.delays_s.append(delay_s)
        self.calls.append(
            (sim.scale_contour(contour, start_s=start_s), sim.scale_contour(contour, start_s=start_s + delay_s))
        )

    def delay_s(self) -> float:
        return self.rng.uniform(-self.max_delay_s, self.max_delay_s)

    def start_s(self, duration_s: float, delay_s: float) -> float:
        """Inside the clip on both channels, or one time in ten cut by its edge."""
        spare_s = self.noise.shape[1] / self.rate_hz - duration_s
        edges_s = (max(-delay_s, 0), spare_s - max(delay_s, 0))
        if self.rng.random() < 0.1:
            return float(self.rng.choice(edges_s + np.array([-1, 1]) * self.rng.uniform(0, 0.6) * duration_s))
        return self.rng.uniform(min(edges_s), max(edges_s))


def random_scene(rng: np.random.Generator, contours: Sequence[Contour], noises: Sequence[np.ndarray]) -> DelayScene:
    """`contours` and `noises` are real ones to use beside the simulator's own; either may be empty."""
    rate_hz = 96_000 if rng.random() < 0.15 else 48_000
    count = round(rng.choice([0.6, 0.8, 1.2, 1.6]) * rate_hz)
    near = rng.random() < _NEAR
    max_delay_s = log_uniform(rng, 0.004, 0.05) if near else rng.uniform(0.05, 0.35) * count / rate_hz
    *own, ship = backgrounds(rng, noises, count, rate_hz)
    draft = _Draft(rng, rate_hz, max_delay_s, np.array(own), np.zeros((2, count), np.float32))

    kind = rng.choice(list(_KINDS), p=list(_KINDS.values()))
    ship_s = None
    if kind != "unrelated" and rng.random() < (0.65 if near else 0.08):
        ship_s = draft.delay_s()
        reverberant, level = rng.random() < 0.35, log_uniform(rng, 0.4, 2.5)
        if rng.random() < 0.12:
            ship += _engine_lines(ship, rng, rate_hz)
        for channel in (0, 1):
            heard = sim.convolve(ship, _response(rng, rate_hz, "harbour"))[:count] if reverberant else ship
            draft.noise[channel] += shifted(heard * (level / sim.typical_level(heard)), channel * ship_s * rate_hz)
        if rng.random() < 0.1:  # another machine, somewhere else
            lines, lines_s = _engine_lines(draft.noise[0], rng, rate_hz), draft.delay_s()
            for channel in (0, 1):
                heard = sim.convolve(lines, _response(rng, rate_hz, "harbour"))[:count]
                draft.noise[channel] += shifted(heard, channel * lines_s * rate_hz)

    if kind == "whistle":
        snr_db = rng.uniform(1.5, 9) if rng.random() < 0.55 else rng.uniform(9, 36)
        _add_whistle(draft, contour := _shape(rng, contours, rate_hz, 0.7 * count / rate_hz), snr_db)
        if rng.random() < 0.12:  # a second animal, perhaps with a whistle of the same shape
            other = sim.vary_contour(contour, rng, 0.05) if rng.random() < 0.5 else _shape(rng, contours, rate_hz, 0.4)
            _add_whistle(draft, other, snr_db + rng.uniform(-8, 4))
    elif kind == "brief":
        _add_whistle(draft, _brief_shape(rng, rate_hz), rng.uniform(8, 30))
    elif kind == "pulsed":
        _add_pulsed_call(draft)
    elif kind == "broadband" and (ship_s is None or rng.random() < 0.8):
        _add_broadband(draft)
        if ship_s is not None and _whitened_peak(draft, ship_s) > _whitened_peak(draft, draft.delays_s[0]):
            draft.delays_s.clear()  # with no call, the stronger sound is meant
    elif kind == "unrelated":
        _add_unrelated(draft, contours)

    if rng.random() < 0.22:
        _add_steady_sound(draft)
    audio = draft.noise + draft.sound
    if rng.random() < 0.08:
        audio[1] *= -1
    if rng.random() < (0.4 if kind in ("pulsed", "broadband") else 0.04):
        audio = _compressed(audio, rng, rng.uniform(0.8 if kind in ("whistle", "brief") else 0.45, 0.9))
    return DelayScene(audio, rate_hz, max_delay_s, draft.delays_s, draft.calls, draft.traced, ship_s)


def _whitened_peak(draft: _Draft, delay_s: float) -> float:
    """How strongly the channels share a sound at this delay: the height of PHAT's peak there."""
    lag = round(delay_s * draft.rate_hz)
    score = correlation(draft.noise + draft.sound, reach := abs(lag) + 2, "phat")
    return float(np.abs(score[reach + lag - 2 : reach + lag + 3]).max())


def _add_steady_sound(draft: _Draft) -> None:
    """Tones and a band of hiss that last throughout, which have no delay. Hum is the same on both channels."""
    rng, count = draft.rng, draft.noise.shape[1]
    for _ in range(rng.integers(1, 4)):
        freq, level = log_uniform(rng, 0.005, 0.4), log_uniform(rng, 0.1, 4)
        phases = rng.random((2, 1)) * (rng.random() < 0.7)
        draft.noise += phasors(freq * np.arange(count) + phases).real * level * rng.lognormal(0, 0.3, (2, 1))
    if rng.random() < 0.6:
        low, level = log_uniform(rng, 0.02, 0.3), log_uniform(rng, 0.3, 3)
        band = signal.butter(2, (low, low * rng.uniform(1.03, 1.5)), "band", fs=1, output="sos")
        hiss = signal.sosfilt(band, rng.standard_normal((2, count)))
        draft.noise += level * hiss / hiss.std()


def _engine_lines(noise: np.ndarray, rng: np.random.Generator, rate_hz: float) -> np.ndarray:
    """Flat lines that come and go above this noise, and are no call."""
    duration_s, lines = len(noise) / rate_hz, np.zeros_like(noise)
    for _ in range(rng.integers(1, 4)):
        time_s = rng.uniform(-0.3, 0.5) * duration_s + np.arange(0, rng.uniform(0.4, 1.3) * duration_s, 0.002)
        drift_hz = log_uniform(rng, 2, 60) * sim.smooth_noise(rng, time_s, log_uniform(rng, 0.03, 0.5))
        line = Contour(time_s, log_uniform(rng, 2500, 16_000) + drift_hz)
        voice = sim.make_voice(line, rng, fading_db=rng.uniform(1, 5), ramp_s=(0.08, 0.08))
        gain = sim.gain_for_snr(noise[:24_000], rate_hz, line, rng.uniform(2, 14))
        sim.mix_in(lines, *sim.sound_of(voice, rate_hz), gain)
    return lines


def _compressed(audio: np.ndarray, rng: np.random.Generator, top: float) -> np.ndarray:
    """As by a lossy codec: nothing above a share `top` of the band, and below that, holes whose edges ring as tones."""
    frames = stft(np.pad(audio, ((0, 0), (512, 1024))), hann(1024), 512)
    bands = np.arange(frames.shape[2]) // rng.integers(6, 16)
    dropped = np.interp(np.linspace(0, 1, bands[-1] + 1), [top * rng.uniform(0.55, 0.95), top], [0, 1])
    dropped = dropped ** rng.lognormal(0, 1, len(dropped))
    draws = rng.random((rng.integers(1, 3), frames.shape[1] // 4 + 1, len(dropped))).repeat(4, axis=1)
    gains = np.where(draws[:, : frames.shape[1]] < dropped, 1e-4, 1)[..., bands].astype(np.float32)
    return istft(frames * gains, 512)[:, 512 : 512 + audio.shape[1]]


def backgrounds(rng: np.random.Generator, clips: Sequence[np.ndarray], count: int, rate_hz: float) -> list[np.ndarray]:
    """Three that have nothing in common. Recordings are played at the scene's rate, whatever their own.

    For variety, some are played backwards and some have their spectrum turned upside down.
    """
    if len(clips) < 3 or rng.random() < 0.15:
        return [sim.sea_noise(rng, count, rate_hz) for _ in range(3)]
    noises = [sim.excerpt([clips[at]], rng, count) for at in rng.choice(len(clips), 3, replace=False)]
    for noise in noises:
        noise[::2] *= -1 if rng.random() < 0.25 else 1
    return [noise[::-1] if rng.random() < 0.2 else noise for noise in noises]


def _shape(rng: np.random.Generator, contours: Sequence[Contour], rate_hz: float, longest_s: float) -> Contour:
    top_hz = 0.42 * rate_hz
    if contours and rng.random() < 0.55:
        traced = sim.resample_contour(contours[int(rng.integers(len(contours)))])
        points = min(round(log_uniform(rng, 0.09, longest_s) / 0.002), len(traced.time_s))
        part = slice(first := rng.integers(len(traced.time_s) - points + 1), first + points)
        higher = min(log_uniform(rng, 0.6, 1.5), top_hz / traced.freq_hz[part].max())
        contour = sim.scale_contour(Contour(traced.time_s[part], traced.freq_hz[part]), start_s=0, higher=higher)
    elif rng.random() < 0.25:  # nearly flat, as a false killer whale's is, and shorter than an engine's line
        time_s = np.arange(0, log_uniform(rng, 0.08, min(longest_s, 0.5)), 0.002)
        bend_hz = log_uniform(rng, 10, 400) * sim.smooth_noise(rng, time_s, log_uniform(rng, 0.03, 0.3))
        contour = Contour(time_s, log_uniform(rng, 4000, 0.4 * rate_hz) + bend_hz)
    elif rng.random() < 0.15:  # a regular trill, whose every turn fits the next
        time_s = np.arange(0, rng.uniform(0.2, longest_s), 0.002)
        turns = log_uniform(rng, 150, 1200) * np.sin(2 * np.pi * log_uniform(rng, 6, 30) * time_s + rng.uniform(0, 7))
        contour = Contour(time_s, rng.uniform(5000, 16_000) + turns + rng.normal(0, 1500) * rng.integers(2) * time_s)
    else:
        contour = sim.random_contour(rng, duration_s=(0.09, longest_s), band_hz=(3500, min(top_hz, 30_000)))
    return sim.roughen_contour(contour, rng, log_uniform(rng, 0.01, 0.08), 35) if rng.random() < 0.4 else contour


def _brief_shape(rng: np.random.Generator, rate_hz: float) -> Contour:
    """A chirp or a trill of 15 to 150 ms, which may be far too steep for a ridge."""
    time_s = np.arange(0, log_uniform(rng, 0.015, 0.15), 0.0005)
    share, middle_hz = time_s / time_s[-1] - 0.5, rng.uniform(0.12, 0.35) * rate_hz
    freq_hz = middle_hz + rng.choice([-1, 1]) * log_uniform(rng, 500, 14e3) * (share + rng.normal(0, 0.6) * share**2)
    if rng.random() < 0.35:
        turns = np.sin(2 * np.pi * log_uniform(rng, 15, 90) * time_s + rng.uniform(0, 7))
        freq_hz = middle_hz + log_uniform(rng, 200, 2000) * turns + 0.2 * (freq_hz - middle_hz)
    return Contour(time_s, freq_hz.clip(3000, 0.44 * rate_hz))


def random_sea(rng: np.random.Generator) -> Callable[[float], np.ndarray]:
    """A kind of site, as a function from the sample rate to one more path's impulse response there, of unit energy."""
    sea = rng.choice(list(_SEAS), p=list(_SEAS.values()))
    return lambda rate_hz: np.ones(1, np.float32) if sea == "free" else _response(rng, rate_hz, sea)


def _response(rng: np.random.Generator, rate_hz: float, sea: Sea | None) -> np.ndarray:
    response = sim.random_echoes(rng, rate_hz, sea=sea)
    return response / np.linalg.norm(response)


def _voice(rng: np.random.Generator, contour: Contour) -> sim.Voice:
    if rng.random() < 0.45:
        return sim.random_voice(contour, rng)
    if rng.random() < 0.3:
        return sim.make_voice(contour, rng)
    return sim.make_voice(contour, rng, harmonics=(rng.uniform(0, 0.6),), fading_db=rng.uniform(0, 6))


def _add_whistle(draft: _Draft, contour: Contour, snr_db: float) -> None:
    rng, delay_s = draft.rng, draft.delay_s()
    voice, start_s = _voice(rng, contour), draft.start_s(contour.duration_s, delay_s)
    sea = random_sea(rng)
    # Hydrophones close together see an animal from nearly one direction. The difference in their Doppler is the
    # animal's speed times the angle between them, which is their distance apart over its range.
    angle = 1 if draft.max_delay_s > 0.05 else log_uniform(rng, 0.005, 0.5)
    speed = (rng.random() < 0.65) * angle * log_uniform(rng, 0.4, 3.5) / 1500
    wander = log_uniform(rng, 0.3, 8) * (rng.random() < 0.15)
    own_fading_db = rng.uniform(1, 6) * (rng.random() < 0.2)
    uneven_db = rng.uniform(0, 18) if rng.random() < 0.35 else abs(rng.normal(0, 1))
    for channel, louder_db in enumerate((uneven_db, 0) if rng.random() < 0.8 else (0, uneven_db)):
        heard = sim.fade(voice, rng, own_fading_db) if own_fading_db else voice
        heard = sim.wander(heard, rng, wander, log_uniform(rng, 0.04, 0.3)) if wander else heard
        arrival_s, stretch = start_s + channel * delay_s, 1 + speed * rng.normal()
        _add_voice(draft, channel, heard, arrival_s, stretch, sea(draft.rate_hz), snr_db + louder_db)
    draft.note(contour, start_s, delay_s)


def _add_voice(
    draft: _Draft,
    channel: int,
    voice: sim.Voice,
    start_s: float,
    stretch: float,
    response: np.ndarray,
    snr_db: float,
) -> None:
    first, sound = sim.sound_of(voice, draft.rate_hz, delay_s=start_s, stretch=stretch)
    sound = sim.convolve(sound, response)
    loudest = 1 + int(np.square(voice.levels).sum(axis=1).argmax())
    along = Contour(voice.time_s + start_s, loudest * voice.freq_hz)
    if channel == 0 and draft.traced is None:
        draft.traced = along
    gain = sim.gain_for_snr(draft.noise[channel, :24_000], draft.rate_hz, along, snr_db)
    sim.mix_in(draft.sound[channel], first, sound, gain / np.sqrt(np.mean(voice.levels[loudest - 1] ** 2) / 2))


def _add_pulsed_call(draft: _Draft) -> None:
    """A stack of harmonics on a low, slow fundamental, as from a killer or pilot whale."""
    rng, delay_s = draft.rng, draft.delay_s()
    longest_s = min(0.85 * draft.noise.shape[1] / draft.rate_hz, 1.4)
    shape = str(rng.choice(["steps", "flat", "meander", "arch"]))
    contour = sim.random_contour(rng, shape=shape, duration_s=(0.3, longest_s), band_hz=(500, 2600))
    numbers = np.arange(1, 2 + min(int(rng.uniform(6000, 14_000) / contour.freq_hz.mean()), 13))
    levels = np.exp(-np.abs(numbers - rng.uniform(1, 5)) / rng.uniform(2, 8)) * rng.lognormal(0, 0.4, len(numbers))
    voice = sim.make_voice(contour, rng, harmonics=tuple(levels[1:] / levels[0]), fading_db=rng.uniform(1, 5))
    voice = sim.wander(sim.fade(voice, rng, 4), rng, log_uniform(rng, 0.02, 0.5), 0.01)
    start_s, snr_db = draft.start_s(contour.duration_s, delay_s), rng.uniform(4, 32)
    sea: Sea | None = "harbour" if rng.random() < 0.5 else None
    speed = log_uniform(rng, 0.01, 2) / 1500 * min(draft.max_delay_s / 0.1, 1)
    rasp = _rasp(draft, start_s, contour.duration_s) * 10 ** ((snr_db - rng.uniform(10, 35)) / 20)
    for channel in (0, 1):
        arrival_s, stretch = start_s + channel * delay_s, 1 + speed * rng.normal()
        echoes = _response(rng, draft.rate_hz, sea)
        _add_voice(draft, channel, voice, arrival_s, stretch, echoes, snr_db + rng.normal(0, 2))
        heard = sim.convolve(rasp, echoes)[: len(rasp)]
        draft.sound[channel] += shifted(heard, channel * delay_s * draft.rate_hz)
    draft.note(contour, start_s, delay_s)


def _rasp(draft: _Draft, start_s: float, duration_s: float) -> np.ndarray:
    """The noisy part of a pulsed call, which swells and fades, at about the level of the background."""
    rng, time_s = draft.rng, np.arange(draft.noise.shape[1]) / draft.rate_hz
    knots_s = np.linspace(start_s, start_s + duration_s, 12)
    level = np.interp(time_s, knots_s, np.pad(rng.lognormal(-0.5, 0.8, 10), 1)).astype(np.float32)
    sound = sim.coloured_noise(rng, len(time_s), db_per_octave=rng.uniform(-2, 1), ripple_db=4)
    return sound * level * np.float32(sim.typical_level(draft.noise[0]) / sound.std())


def _broadband_sound(draft: _Draft) -> np.ndarray:
    """Clicks, or noise in any band that is steady or comes in one burst; from barely detectable to loud."""
    rng, count = draft.rng, draft.noise.shape[1]
    if rng.random() < 0.5:
        return sim.click_train(rng, count, draft.rate_hz) * log_uniform(rng, 2, 80)
    spectrum = fft.rfft(sim.coloured_noise(rng, count, db_per_octave=rng.uniform(-6, 2), ripple_db=3))
    share = log_uniform(rng, 0.01, 1)
    low = int(len(spectrum) * (1 - share) * rng.random() ** 2)
    spectrum[:low] = spectrum[low + int(share * len(spectrum)) :] = 0
    sound, length = fft.irfft(spectrum, count), count
    if rng.random() < 0.5:
        length = int(count * log_uniform(rng, 0.005, 0.5))
        sound *= np.roll(np.pad(np.hanning(length), (0, count - length)), rng.integers(count - length))
    return sound / sound.std() * np.sqrt(log_uniform(rng, 2, 400) / np.sqrt(count))


def _add_broadband(draft: _Draft) -> None:
    rng, delay_s, sound = draft.rng, draft.delay_s(), _broadband_sound(draft)
    sea = random_sea(rng)
    for channel in (0, 1):
        heard = sim.convolve(sound, sea(draft.rate_hz))[: len(sound)]
        draft.sound[channel] += shifted(heard, channel * delay_s * draft.rate_hz)
    draft.delays_s.append(delay_s)


def _add_unrelated(draft: _Draft, contours: Sequence[Contour]) -> None:
    """Different whistles, two renditions of one signature, a whistle on one channel, different clicks, or nothing."""
    rng = draft.rng
    kind = rng.choice(["different", "alike", "one", "broadband", "nothing"], p=[0.4, 0.3, 0.1, 0.1, 0.1])
    if kind == "broadband":
        draft.sound += [_broadband_sound(draft), _broadband_sound(draft)]
    if kind in ("broadband", "nothing"):
        return

    def shape() -> Contour:
        return _brief_shape(rng, draft.rate_hz) if rng.random() < 0.2 else _shape(rng, contours, draft.rate_hz, 0.5)

    contour, delay_s, snr_db = shape(), draft.delay_s(), rng.uniform(6, 28)
    start_s = draft.start_s(contour.duration_s, delay_s)
    for channel in (int(rng.integers(2)),) if kind == "one" else (0, 1):
        response = random_sea(rng)(draft.rate_hz)
        _add_voice(draft, channel, _voice(rng, contour), start_s + channel * delay_s, 1, response, snr_db)
        if kind == "alike":
            contour = sim.vary_contour(contour, rng, log_uniform(rng, 0.015, 0.15))
        else:  # at a pitch where the two cross, which is the harder case
            other = shape()
            higher = rng.choice(contour.freq_hz) / rng.choice(other.freq_hz)
            contour = sim.scale_contour(other, higher=min(higher, 0.45 * draft.rate_hz / other.freq_hz.max()))


def shifted(sound: np.ndarray, samples: float) -> np.ndarray:
    """Later by any number of samples. What leaves at one end comes back at the other, far beyond any lag searched."""
    if not samples:
        return sound
    spectrum = fft.rfft(sound)
    return fft.irfft(spectrum * phasors(-samples / len(sound) * np.arange(len(spectrum))), len(sound))
