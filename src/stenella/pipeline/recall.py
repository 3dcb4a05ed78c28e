"""The recall test: simulated whistles of known level are added to a sample of the audio, which is traced again.

Each such whistle is a probe. `ecology.detectability` fits the chance of detection to what became of them.
"""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from stenella import dsp
from stenella.records import Channel, Contour
from stenella.settings.tracing import PRESETS, Tracing
from stenella.simulation.draws import log_uniform
from stenella.simulation.shapes import random_contour, scale_contour
from stenella.simulation.voice import make_voice, mix_in, sound_of
from stenella.whistles import find_contours

# In frames, of 8 ms for dolphins. One clip of 6 s in every 15 minutes is 3% of a long run on silence.
_CLIP_FRAMES, _PERIOD_FRAMES = 750, 112_500
_FEWEST_FRAMES = 250  # in a stretch that is worth testing
_BETWEEN_FRAMES = 25  # between probes, so that they are not joined
_DURATION_S = (0.15, 1.6)  # for dolphins
_MOST_FADING_DB = 6.0
_HARMONIC = (0.05, 1.0)  # the second harmonic's amplitude, against the fundamental's
_SNR_DB = (-7.0, 3.0, 24.0)  # least, commonest and most, in one bin; probes near the threshold tell most
_NEAR_BINS = 3  # a contour this close to a probe lies on it

Probe = tuple[float, float, float, float, float]


def probe_rows(
    channel: Channel,
    tracing: Tracing,
    effort: Iterable[tuple[float, float]],
    hydrophone: str,
    recording: str,
    *,
    always: bool = False,
) -> list[Probe]:
    """Test those of these stretches that are in the sample, or all of them if `always`.

    Returns (start_s, end_s, mean_hz, level_db, confidence) for each probe. The level is in dB re full scale, and the
    confidence is that of the surest contour that lies on the probe, or 0. The sample and the probes depend only on
    the names and the times, so they are the same for any number of workers.
    """
    frame_s, seed = tracing.scale.frame_s, zlib.crc32(f"{recording}/{hydrophone}".encode(errors="replace"))
    rows = []
    for start_s, end_s in effort:
        chosen_s = next(_sampled_times(seed, start_s, end_s, _PERIOD_FRAMES * frame_s), start_s if always else None)
        if chosen_s is None or end_s - start_s < _FEWEST_FRAMES * frame_s:
            continue
        length_s = min(_CLIP_FRAMES * frame_s, end_s - start_s)
        from_s = min(chosen_s, end_s - length_s)
        rng = np.random.default_rng([seed, round(from_s / frame_s) % 2**63])
        rows += _test_clip(channel, tracing, from_s, length_s, rng)
    return rows


def _sampled_times(seed: int, start_s: float, end_s: float, period_s: float) -> Iterator[float]:
    """A stratified sample, of one random moment in each period, which cannot fall into step with a duty cycle."""
    for period in range(math.floor(start_s / period_s), math.ceil(end_s / period_s)):
        time_s = (period + np.random.default_rng([seed, period % 2**63]).random()) * period_s
        if start_s <= time_s < end_s:
            yield time_s


def _test_clip(
    channel: Channel, tracing: Tracing, start_s: float, length_s: float, rng: np.random.Generator
) -> list[Probe]:
    first = max(round((start_s - channel.start_s) * channel.rate_hz), 0)
    samples = channel.samples[first : first + round(length_s * channel.rate_hz)].copy()
    band_hz = _probe_band(channel)
    in_band = channel.noise[int(band_hz[0] / channel.bin_hz) : int(band_hz[1] / channel.bin_hz) + 1]
    # A tone of unit mean square has a peak of hop² / 2 in the spectrogram.
    noise_db = 10 * np.log10(in_band * 2 / (channel.hop_s * channel.rate_hz) ** 2 + 1e-30)
    floor_db = float(np.average(noise_db, weights=1 / np.linspace(*band_hz, len(in_band))))
    probes = list(_draw_probes(rng, band_hz, length_s, tracing.scale.frame_s))
    levels_db = (floor_db + rng.triangular(*_SNR_DB, len(probes))).round(1).tolist()
    for probe, level_db in zip(probes, levels_db, strict=True):
        harmonics, fading_db = (log_uniform(rng, *_HARMONIC),), rng.uniform(0, _MOST_FADING_DB)
        voice = make_voice(probe, rng, harmonics=harmonics, fading_db=fading_db, fading_s=25 * channel.hop_s)
        offset, sound = sound_of(voice, channel.rate_hz)
        mix_in(samples, offset, sound, 10 ** (level_db / 20) / sound.std())
    clip = dsp.prepare(samples, channel.rate_hz, tracing.scale, working_rate_hz=channel.rate_hz)
    traced = [contour for contour in find_contours(clip, tracing) if contour.kind != "machine"]
    return [
        (
            start_s + probe.start_s,
            start_s + probe.end_s,
            float(probe.freq_hz.mean()),
            level_db,
            _confidence(probe, traced, _NEAR_BINS * channel.bin_hz),
        )
        for probe, level_db in zip(probes, levels_db, strict=True)
    ]


def _probe_band(channel: Channel) -> tuple[float, float]:
    """5 to 22.5 kHz for dolphins, and the like part of any other band."""
    low_hz, high_hz = channel.band_hz
    bottom_hz = min(max(2 * low_hz, 6 * channel.bin_hz), low_hz + 0.2 * (high_hz - low_hz))
    return bottom_hz, min(4.5 * bottom_hz, high_hz - 0.1 * (high_hz - low_hz))


def _draw_probes(
    rng: np.random.Generator, band_hz: tuple[float, float], length_s: float, frame_s: float
) -> Iterator[Contour]:
    """Whistles one after another, slowed in proportion to the frame length."""
    slower, between_s = frame_s / PRESETS["dolphin"].frame_s, _BETWEEN_FRAMES * frame_s
    start_s = between_s
    while True:
        shape = random_contour(rng, duration_s=_DURATION_S, band_hz=band_hz)
        probe = scale_contour(shape, start_s=start_s, slower=slower)
        if probe.end_s > length_s:
            return
        yield probe
        start_s = probe.end_s + between_s


def _confidence(probe: Contour, traced: Sequence[Contour], near_hz: float) -> float:
    """A probe is found when a contour lies mostly on it, since that is all it takes for a call to be counted."""
    best = 0.0
    for contour in traced:
        if contour.start_s < probe.end_s and contour.end_s > probe.start_s:
            probe_hz = np.interp(contour.time_s, probe.time_s, probe.freq_hz, np.inf, np.inf)
            if np.mean(np.abs(contour.freq_hz - probe_hz) < near_hz) > 0.5:
                best = max(best, float(contour.confidence))
    return best
