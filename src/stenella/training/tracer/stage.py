"""A background into which calls are mixed, with the record of where each one's ridges and energy lie."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import binary_closing, uniform_filter1d

from stenella import dsp
from stenella import simulation as sim
from stenella.records import Channel, Contour, Kind
from stenella.settings.tracing import PRESETS, Scale

DOLPHIN = PRESETS["dolphin"]
_FAINTEST_DB, _FAINTEST_BAND_DB = 0.0, 4.0  # in one bin; a fainter stretch of a harmonic or a band is not labelled
_FADED_DB, _FADE_POINTS = -4.0, 30  # a whistle's fundamental is labelled down to this, and through fades of 60 ms
_CLOSEST_BINS = 2.5  # bands closer than this are not resolved
_POINT_S, _LEVEL_POINTS = 0.002, 40  # a label has a point every 2 ms, and its level is a mean over 80 ms
_OWNED_SNR = 0.4  # a cell belongs to the call that is loudest in it, if that call reaches this share of the noise


@dataclass(frozen=True, slots=True)
class Ridge(Contour):
    """A true line in the spectrogram."""

    spread_bins: np.ndarray | float = 0.0  # to either side; a path anywhere in so rough a line is on it

    def spread_at(self, time_s: np.ndarray) -> np.ndarray:
        return np.interp(time_s, self.time_s, np.broadcast_to(self.spread_bins, self.time_s.shape))


@dataclass(frozen=True, slots=True)
class TracerScene:
    """A spectrogram and its truth."""

    channel: Channel
    scale: Scale  # the scale that the scene stands for; a simulated channel is always at a dolphin's pace
    truth: list[Ridge]  # every ridge on its own, with its mean level in `snr_db`
    owners: np.ndarray  # (frame, bin) the call that each cell belongs to, with its echoes, or -1
    unlabelled_machines: bool = False  # every other tonal sound in the scene is a machine's
    clipped: bool = False  # a call has lines of distortion, which it owns but which are not in `truth`


class Stage:
    """Mixes calls into `noise`, in place, at a dolphin's pace."""

    def __init__(self, noise: np.ndarray, rate_hz: float, scale: Scale, rng: np.random.Generator) -> None:
        self.samples, self.rate_hz, self.scale, self.rng = noise, rate_hz, scale, rng
        self.pace = scale.frame_s / DOLPHIN.frame_s
        self.low_hz, self.top_hz = scale.low_hz * self.pace, min(0.47 * rate_hz, scale.high_hz * self.pace)
        self.duration_s = len(noise) / rate_hz
        self.truth: list[Ridge] = []
        self._hop, self._calls, self._clipped = round(DOLPHIN.hop_s * rate_hz), 0, False
        density = sim.background_density(noise, 2 * self._hop)
        density = np.maximum(density, 1e-4 * np.median(density[8:64]))
        self._unit_gain = np.sqrt(np.exp(uniform_filter1d(np.log(density), 5)) * 1.5 / self._hop)
        self._noise_power = (0.75 * self._hop * density).astype(np.float32)
        self._loudest = np.full((len(noise) // self._hop + 1, len(density)), _OWNED_SNR, np.float32)
        self._owners = np.full(self._loudest.shape, -1, np.int16)

    def add(
        self, voices: list[sim.Voice], kind: Kind, snr_db: float, echoes: np.ndarray, *, clip_share: float = 1
    ) -> None:
        """Mix in one call, at a level that follows the background's spectrum only in part.

        The recorder clips it at `clip_share` of its peak.
        """
        tilt, usual, parts, until_s = self.rng.uniform(0, 0.6), None, [], -np.inf
        for voice in voices:
            freq_hz = np.outer(np.arange(1, len(voice.levels) + 1), voice.freq_hz)
            unit = np.interp(freq_hz * DOLPHIN.frame_s, np.arange(len(self._unit_gain)), self._unit_gain)
            usual = usual or np.exp(np.average(np.log(unit), weights=voice.levels**2 + 1e-12))
            levels = voice.levels * np.minimum((usual / unit) ** tilt, 3) * 10 ** (snr_db / 20)
            parts.append(sim.sound_of(replace(voice, levels=levels * unit), self.rate_hz))
            self._label(voice, levels, kind, throughout=kind != "pulsed" and voice.time_s[0] > until_s)
            until_s = max(until_s, voice.time_s[-1])
        first = min(start for start, _ in parts) // self._hop * self._hop
        sound = np.zeros(max(start + len(part) for start, part in parts) - first, np.float32)
        for start, part in parts:
            sim.mix_in(sound, start - first, part)
        sound = sim.convolve(sound, echoes[: len(self.samples) - min(first, 0)])
        if clip_share < 1:
            self._clipped = True
            limit = clip_share * np.abs(sound).max()
            sound = sound.clip(-limit, limit) / np.float32(clip_share)
        sound, first = sound[max(-first, 0) : max(len(self.samples) - first, 0)], max(first, 0)
        if len(sound):
            sim.mix_in(self.samples, first, sound)
            snr = dsp.power_spectrogram(sound, self._hop, len(self._noise_power)) / self._noise_power
            cells = slice(first // self._hop, first // self._hop + len(snr))
            self._owners[cells][snr > self._loudest[cells]] = self._calls
            np.maximum(self._loudest[cells], snr, out=self._loudest[cells])
        self._calls += 1

    def scene(self, samples: np.ndarray, *, unlabelled_machines: bool = False) -> TracerScene:
        """The scene in `samples`, which are the stage's own as a recorder kept them."""
        channel = dsp.prepare(
            samples, self.rate_hz, Scale(self.low_hz, self.scale.high_hz * self.pace, DOLPHIN.frame_s)
        )
        # A codec's cut-off or a far louder sound can remove a ridge altogether.
        seen = [each for each in self.truth if np.mean(10 ** (channel.snr_db_at(each.time_s, each.freq_hz) / 10)) > 1.1]
        return TracerScene(channel, self.scale, seen, self._owners, unlabelled_machines, self._clipped)

    def _label(self, voice: sim.Voice, levels: np.ndarray, kind: Kind, *, throughout: bool) -> None:
        """Record each harmonic where it can be seen. A whistle's fundamental is labelled through its fades too."""
        knots = max(round(_POINT_S / (voice.time_s[1] - voice.time_s[0])), 1)
        pitch_hz = uniform_filter1d(voice.freq_hz if voice.pitch_hz is None else voice.pitch_hz, 5 * knots)[::knots]
        time_s = voice.time_s[::knots]
        spread_bins = np.broadcast_to(voice.spread_hz, voice.time_s.shape)[::knots] * DOLPHIN.frame_s
        powers = uniform_filter1d(levels**2 / 2, _LEVEL_POINTS * knots)[:, ::knots] / np.sqrt(1 + spread_bins)
        inside = (time_s >= 0) & (time_s < self.duration_s)
        sweep_bins = (
            uniform_filter1d(np.abs(np.diff(pitch_hz, prepend=pitch_hz[0])), 10) * DOLPHIN.frame_s**2 / _POINT_S
        )
        faintest = 10 ** ((_FAINTEST_DB if throughout else _FAINTEST_BAND_DB) / 10)
        for number, power in enumerate(powers, 1):
            freq_hz, in_one_bin = number * pitch_hz, power / np.hypot(1, number * sweep_bins / 4)
            heard = inside & (freq_hz > self.low_hz) & (freq_hz < self.top_hz)
            if throughout and number == 1:
                seen = in_one_bin > 10 ** (_FADED_DB / 10)
                heard &= (seen | binary_closing(seen, np.ones(_FADE_POINTS))) & (power.mean() > faintest)
            else:
                heard &= in_one_bin > faintest
            heard &= (number == 1) | (pitch_hz * DOLPHIN.frame_s > _CLOSEST_BINS)
            for start, stop in np.flatnonzero(np.diff(heard, prepend=False, append=False)).reshape(-1, 2):
                if stop - start > 2:
                    level_db = np.full(stop - start, 10 * np.log10(max(power[start:stop].mean(), 1e-9)))
                    points = time_s[start:stop], freq_hz[start:stop], level_db
                    self.truth.append(Ridge(*points, kind=kind, spread_bins=spread_bins[start:stop]))
