"""Fine delays of a tonal call: match a template cut from one hydrophone against another, near given lags."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from stenella.delays import ambiguity, baseband
from stenella.delays.ambiguity import LOOSE, REACH, SHAPE, STRETCH_SIGMA, WHOLE, Ambiguity, Match
from stenella.delays.baseband import PER_HOP, Carrier, Excerpt, power_of
from stenella.delays.chooser import Candidate, Features, choose, reach_of
from stenella.delays.echoes import precursors
from stenella.delays.gcc import around_zero
from stenella.delays.pooling import Pool, pool_of, pooled_peaks
from stenella.delays.sliding import slide
from stenella.records import Channel, Contour, Delay

_MARGIN_HOPS = 16  # around the contour: room for the lags searched, and for a direct path before an echo
_GATE_HOPS = 2  # by which the template outlasts the contour
_CONTOUR_ERROR = 0.045  # cycles a baseband sample that a traced contour is typically off by: 0.7 bins
_PRECURSOR_HOPS = 32  # the earliest that a direct path is sought before its echo: 128 ms for dolphins
_GROUPS = {"still": WHOLE, "moving": WHOLE, "loose": LOOSE, "shape": SHAPE}


@dataclass(frozen=True, slots=True)
class Template:
    """A call as one hydrophone heard it. Every delay measured from it holds at `middle_s`."""

    contour: Contour
    middle_s: float  # when the middle of the call reached that hydrophone
    excerpt: Excerpt
    carrier: Carrier
    lines: np.ndarray  # the excerpt's spectrum in the carrier's band
    blocks: slice  # the hops of the excerpt that hold the call
    wave: np.ndarray  # their baseband, filtered, and back on the carrier
    power: np.ndarray  # in each hop of the excerpt, over the noise
    noise: float
    pool: Pool | None
    features: Features


def fine_delay(
    template: Template, other: Channel, near_s: Sequence[float], bounds_s: tuple[float, float] = (-math.inf, math.inf)
) -> Delay:
    """Arrival at `other` minus arrival at the template's hydrophone, sought within 4 hops of each of `near_s`.

    `bounds_s` are the least and greatest delay possible. They also say how far apart the hydrophones are, and so
    how much Doppler to expect.
    """
    return choose([each for lag_s in near_s for each in candidates(template, other, lag_s, bounds_s)], other.hop_s)


def cut_template(channel: Channel, contour: Contour) -> Template:
    hop_s, frames = channel.hop_s, round(contour.duration_s / channel.hop_s) + 1
    hops = fft.next_fast_len(frames + 2 * _MARGIN_HOPS, real=True)
    margin = (hops - frames) // 2
    excerpt = baseband.cut(channel, contour.start_s - (margin + 0.5) * hop_s, hops)
    carrier = baseband.carrier_for(contour, excerpt)
    lines = excerpt.band(carrier.first, len(carrier.wave))
    spectrum, noise = baseband.demodulate(lines, carrier, hops)

    # A Wiener filter: narrow for a faint call, and wide enough for every wobble of a loud one.
    nearness = 1 / (1 + (fft.fftfreq(len(spectrum)).astype(np.float32) / _CONTOUR_ERROR) ** 2) ** 2
    snr = max((float(power_of(spectrum) @ nearness) / float(nearness.sum()) / noise - 1) * hops / frames, 0.5)
    narrow, wide = fft.ifft([spectrum * (snr * nearness / (snr * nearness + 1)), spectrum], norm="ortho")
    blocks = slice(margin - _GATE_HOPS, margin + frames + _GATE_HOPS)
    wave = (narrow * carrier.wave[:: len(carrier.wave) // len(narrow)]).reshape(hops, PER_HOP)[blocks].ravel()

    held = power_of(narrow).reshape(hops, PER_HOP).mean(axis=1)[blocks]
    sounding = np.cumsum(np.append(0, np.minimum(held, 0.2 * held.mean()) - 0.1 * held.mean()))
    stop = int((sounding - np.minimum.accumulate(sounding)).argmax())
    middle_s = excerpt.start_s + hop_s * (blocks.start + (int(sounding[: stop + 1].argmin()) + stop) / 2)

    pool = pool_of(excerpt, contour)
    bins = np.interp(contour.start_s + hop_s * np.arange(frames), contour.time_s, contour.freq_hz) / channel.bin_hz
    features = {
        "frames": math.log(frames),
        "sweep": math.log(0.1 + float(bins.std())),
        "slope": math.log(0.03 + float(np.abs(np.diff(bins)).sum()) / frames),
        "wiggle": math.log(0.01 + float(np.abs(np.diff(bins, 2)).sum()) / frames),
        "snr": math.log(snr),
        "nats": math.asinh(float(slide(contour, channel, 0, 0).score[0]) / 10),
        "purity": _purity(wide.reshape(hops, PER_HOP).sum(axis=1)[blocks]),
        "richness": math.log1p(pool.richness) if pool else 0,
    }
    power = power_of(wide).reshape(hops, PER_HOP).mean(axis=1) / noise
    return Template(contour, middle_s, excerpt, carrier, lines, blocks, wave, power, noise, pool, features)


def candidates(template: Template, other: Channel, near_s: float, bounds_s: tuple[float, float]) -> list[Candidate]:
    """Every reading of the delay near one lag, with what the chooser needs to weigh it."""
    own, carrier, blocks = template.excerpt, template.carrier, template.blocks
    excerpt = baseband.cut(other, own.start_s + near_s, own.hops)
    offset_s, sample_s = excerpt.start_s - own.start_s, other.hop_s / PER_HOP
    lags_s = offset_s + sample_s * np.arange(-REACH, REACH + 1)
    allowed = (lags_s > bounds_s[0] - sample_s) & (lags_s < bounds_s[1] + sample_s)
    allowed[[0, 1, -2, -1]] = False
    if not (allowed.any() and excerpt.samples.any() and template.wave.any()):
        return []
    lines = excerpt.band(carrier.first, len(carrier.wave))
    spectrum, noise = baseband.demodulate(lines, carrier, own.hops)
    wave = fft.ifft(spectrum * _passband(len(spectrum)), norm="ortho") * carrier.wave[:: len(lines) // len(spectrum)]
    time_s = own.start_s + sample_s * (PER_HOP * np.arange(blocks.start, blocks.stop) + (PER_HOP - 1) / 2)
    surface = ambiguity.correlate(
        template.wave,
        wave[blocks.start * PER_HOP - REACH : blocks.stop * PER_HOP + REACH],
        np.interp(time_s, template.contour.time_s, template.contour.freq_hz) * sample_s,
        carrier.first / len(wave),
        (time_s - template.middle_s) / sample_s,
    )
    matches = _matches(surface, allowed)
    still, moving = (max((each for kind, each in matches if kind == name), key=_height) for name in ("still", "moving"))
    best = moving if moving.height > 1.02 * still.height else still

    power = np.roll(power_of(wave), -round(best.lag)).reshape(own.hops, PER_HOP).mean(axis=1) / (_PASSED * noise)
    shared = template.features | _likeness(template, power) | {"tonal": 1, "reach": reach_of(bounds_s, other.hop_s)}
    shared["other_nats"] = math.asinh(
        float(slide(template.contour, other, *[offset_s + best.lag * sample_s] * 2).score[0]) / 10
    )
    shared["doppler_gain"] = math.asinh(best.snr * math.log((moving.height + 1e-9) / (still.height + 1e-9)))
    clean = math.sqrt(max(1 - 1 / (float(power[blocks].mean()) + 1e-9), 0.02))  # the height that noise alone allows

    def reading(kind: str, match: Match, **more: float) -> Candidate:
        whole, loose, shape = ambiguity.heights(surface, match.lag, match.stretch)
        features = {
            kind: 1,
            "match_snr": math.log(match.snr),
            "whole": min(whole / clean, 1.5),
            "loose_height": min(loose / clean, 1.5),
            "shape_height": min(shape / clean, 1.5),
            "misfit": math.log(max(1 - whole / clean, 0.003)),
            "shortfall": math.asinh(best.snr * math.log((whole + 1e-9) / (best.height + 1e-9))),
            "of_best": whole / (best.height + 1e-9),
            "stretch": math.asinh(abs(match.stretch) / STRETCH_SIGMA * 2),
            "stretch_sigma": math.log(moving.stretch_sigma / STRETCH_SIGMA),
            "drift": math.log(0.01 + match.drift),
            "from_coarse": math.asinh(abs(match.lag) / PER_HOP),
            "from_best": math.asinh(abs(match.lag - best.lag) * 10),
            "from_moving": math.asinh(abs(match.lag - moving.lag) * 10),
        }
        return Candidate(offset_s + match.lag * sample_s, match.sigma * sample_s, shared | features | more)

    found = [reading(kind, match) for kind, match in matches]
    for kind, match in (("still", still), ("moving", moving)):
        even = ambiguity.climb(
            ambiguity.evened(surface, match), match.lag, match.stretch, WHOLE, moving=kind == "moving"
        )
        found.append(reading(kind, even, evened=1))
    middle = (template.middle_s - own.start_s) / (own.hops * other.hop_s)
    if template.pool:
        for stretch in (0.0, moving.stretch) if moving.height > 1.1 * still.height else (0.0,):
            for peak in pooled_peaks(template.pool, excerpt, (REACH - 2) * sample_s, stretch, middle):
                match = moving._replace(lag=peak.lag_s / sample_s, stretch=stretch, sigma=peak.sigma_s / sample_s)
                found.append(reading("pooled", match, pooled_snr=math.log(peak.snr), lead=math.log(peak.lead)))
    if best.snr > 8 and 0.3 < best.height / clean < 0.96:  # a clear match, yet some of the sound is unexplained
        loudness = (max(float(power[blocks].mean()) - 1, 0.02) * noise) / (
            max(float(template.power[blocks].mean()) - 1, 0.02) * template.noise
        )
        steady = baseband.unstretch(lines, carrier.first, best.stretch, middle) if best.stretch else lines
        found += _direct_paths(template, steady, best.lag, math.sqrt(loudness), reading("direct", best))
    return [each for each in found if bounds_s[0] - 2 * sample_s <= each.delay_s <= bounds_s[1] + 2 * sample_s]


def _matches(surface: Ambiguity, allowed: np.ndarray) -> list[tuple[str, Match]]:
    matches: list[tuple[str, Match]] = []
    for kind, places in ambiguity.starts(surface, allowed).items():
        for lag, stretch in places:
            match = ambiguity.climb(surface, lag, stretch, _GROUPS[kind], moving=kind in ("moving", "loose"))
            if not any(seen == kind and abs(match.lag - each.lag) < each.sigma for seen, each in matches):
                matches.append((kind, match))
    return matches


def _height(match: Match) -> float:
    return match.height


def _direct_paths(template: Template, lines: np.ndarray, lag: float, louder: float, best: Candidate) -> list[Candidate]:
    """Readings for arrivals before the best match's, at `lag`, given the other hydrophone's unstretched `lines`."""
    hops, size = template.excerpt.hops, 2 * len(lines)
    aligned = lines * template.lines.conj() * baseband.phasors(np.arange(len(lines)) * (lag / (hops * PER_HOP)))
    spectra = np.stack([aligned, power_of(template.lines) * louder, power_of(lines) / louder])
    cross, first, second = np.abs(fft.ifft(spectra, size))
    reach = min(_PRECURSOR_HOPS, hops // 2 - 1) * size // hops
    step_s = hops * template.excerpt.channel.hop_s / size
    return [
        Candidate(
            best.delay_s + (each.index - reach) * step_s, best.sigma_s + 0.05 * step_s, best.features | each.features
        )
        for each in precursors(around_zero(cross, reach), first[: reach + 1], second[: reach + 1])
    ]


def _purity(blocks: np.ndarray) -> float:
    """How steadily the phase turns from block to block: 1 for a tone, and 0 for a ridge that noise drew."""
    turns = blocks[2:] * blocks[:-2].conj()
    turns /= np.sqrt(np.abs(turns)) + np.float32(1e-15)
    return float(np.vdot(turns[:-2], turns[2:]).real) / (float(np.vdot(turns, turns).real) + 1e-30)


def _likeness(template: Template, power: np.ndarray) -> Features:
    """How alike the call's level runs on both hydrophones, from each hop's power over the noise."""
    levels, blocks = np.log1p(np.stack([template.power, power])), template.blocks
    inside = levels[:, blocks].mean(axis=1)
    around = levels[:, blocks.start - 6 : blocks.stop + 6]
    one, two = around - around.mean(axis=1, keepdims=True)
    before, after = around[:, :6].mean(axis=1) - inside, around[:, -6:].mean(axis=1) - inside
    return {
        "level": float(inside[0]),
        "other_level": float(inside[1]),
        "same_fading": float(one @ two) / (math.sqrt(float(one @ one) * float(two @ two)) + 1e-9),
        "before": float(before[0]),
        "other_before": float(before[1]),
        "after": float(after[0]),
        "other_after": float(after[1]),
    }


_PASSED = 0.75  # the share of white noise that the passband lets through


def _passband(size: int) -> np.ndarray:
    """Flat over the middle 60% of the baseband and then falling, so that lags between samples can be interpolated."""
    edge = np.clip(np.abs(fft.fftfreq(size).astype(np.float32)) * 5 - 1.5, 0, 1)
    return 0.5 + 0.5 * np.cos(np.pi * edge)
