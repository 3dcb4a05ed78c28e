"""Fine delays of a tonal call: match a template cut from one hydrophone against another, near given lags."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft

from stenella.compiled import kernel
from stenella.delays import ambiguity, baseband, features
from stenella.delays.ambiguity import LOOSE, REACH, SHAPE, STRETCH_SIGMA, WHOLE, Ambiguity, Match
from stenella.delays.baseband import PER_HOP, Baseband, Carrier
from stenella.delays.chooser import Candidate, Features, reach_of
from stenella.delays.gcc import around_zero
from stenella.delays.multipath import precursors, unechoed
from stenella.delays.phasors import phasor, phasors, power, power_of
from stenella.delays.pooling import Pool, pool_of, pooled_peaks, richness
from stenella.dsp import best_run
from stenella.records import Channel, Contour

_MARGIN_HOPS = 16  # around the contour: room for the lags searched, and for a direct path before an echo
_GATE_HOPS = 2  # by which the template outlasts the contour
_PRECURSOR_HOPS = 32  # the earliest that a direct path is sought before its echo: 128 ms for dolphins
_NARROW_BINS = 10  # the deviation of a contour that resolves all but the nearest echoes
# The sigma of a ridge that needs no help, in baseband samples: 0.05 ms for dolphins on a short pair, which measures a
# bearing, and 0.3 ms once hydrophones are 75 m apart, where echoes and Doppler make the greater error.
_SHARP, _SHARP_IF_FAR, _FAR_REACH = 0.1, 0.6, math.log(12.5)
_SEVERAL_BANDS = 1.0  # the richness of more than one harmonic; on a wide pair, pooling just one gains nothing
_PLAIN_RISE, _SAME_ONSET = 1.2, 3  # nepers; baseband samples
_PASSED = 0.75  # the share of white noise that `_passband` lets through
_GROUPS = {"still": WHOLE, "moving": WHOLE, "loose": LOOSE, "shape": SHAPE}


@dataclass(frozen=True)
class TonalTemplate:
    """A call as one hydrophone heard it. Every delay measured from it holds at `middle_s`."""

    contour: Contour
    middle_s: float  # when the middle of the call reached that hydrophone
    excerpt: Baseband
    carrier: Carrier
    lines: np.ndarray  # the excerpt's spectrum in the carrier's band
    blocks: slice  # the hops of the excerpt that hold the call
    wave: np.ndarray  # their baseband, filtered, and back on the carrier
    by_hop: np.ndarray  # (hop, sample) the whole excerpt's baseband, unfiltered, with noise of unit power
    noise: float
    power: np.ndarray  # (hop,) of `by_hop`
    onset: tuple[int, float]  # as `features.onset` gives it
    features: Features

    @cached_property
    def pool(self) -> Pool | None:
        return pool_of(self.excerpt, self.contour)


def cut_template(channel: Channel, contour: Contour) -> TonalTemplate:
    """Demodulate the sound along a contour, and filter it to the bandwidth that its SNR justifies."""
    hop_s, frames = channel.hop_s, round(contour.duration_s / channel.hop_s) + 1
    hops = fft.next_fast_len(frames + 2 * _MARGIN_HOPS, real=True)
    margin = (hops - frames) // 2
    excerpt = baseband.cut(channel, contour.start_s - (margin + 0.5) * hop_s, hops)
    carrier = baseband.carrier_for(contour, excerpt)
    lines = excerpt.band(carrier.first, len(carrier.wave))
    spectrum, noise = baseband.demodulate(lines, carrier, hops)

    gains, snr = baseband.wiener_filter(spectrum, noise, frames / hops)
    narrow, wide = fft.ifft([spectrum * gains, spectrum], norm="ortho")
    blocks = slice(margin - _GATE_HOPS, margin + frames + _GATE_HOPS)
    wave = (narrow * carrier.wave[:: len(carrier.wave) // len(narrow)]).reshape(hops, PER_HOP)[blocks].ravel()

    held = power_of(narrow).reshape(hops, PER_HOP).mean(axis=1)[blocks]
    sounding = best_run(np.minimum(held, 0.2 * held.mean()) - 0.1 * held.mean())
    middle_s = excerpt.start_s + hop_s * (blocks.start + (sounding.start + sounding.stop) / 2)

    own_features = features.of_contour(contour, channel) | {
        "snr": math.log(snr),
        "richness": math.log1p(richness(contour, channel)),
    }
    by_hop = wide.reshape(hops, PER_HOP) / np.float32(math.sqrt(noise))
    levels, onset = power_of(by_hop).mean(axis=1), features.onset(by_hop, blocks)
    return TonalTemplate(
        contour, middle_s, excerpt, carrier, lines, blocks, wave, by_hop, noise, levels, onset, own_features
    )


def candidates(
    template: TonalTemplate, other: Channel, near_s: float, bounds_s: tuple[float, float]
) -> list[Candidate]:
    """Every candidate for the delay near one lag, with what the chooser needs to weigh it."""
    excerpt = baseband.cut(other, template.excerpt.start_s + near_s, template.excerpt.hops)
    sample_s = other.hop_s / PER_HOP
    low, high = ((edge_s - excerpt.start_s + template.excerpt.start_s) / sample_s + REACH for edge_s in bounds_s)
    low, high = max(math.floor(low), 2), min(math.ceil(high), 2 * REACH - 2)
    if low > high or not (excerpt.spectra[1:9].any() and template.wave.any()):
        return []
    allowed = np.zeros(2 * REACH + 1, bool)
    allowed[low : high + 1] = True
    match = _TonalMatch(template, excerpt, allowed, reach_of(bounds_s, other.hop_s))
    found = [
        *match.on_the_ridge(),
        *match.by_onsets(),
        *match.unechoed(),
        *match.pooled(),
        *match.direct_paths(),
    ]
    return [each for each in found if bounds_s[0] - 2 * sample_s <= each.delay_s <= bounds_s[1] + 2 * sample_s]


class _TonalMatch:
    """A template matched against another hydrophone's excerpt."""

    def __init__(self, template: TonalTemplate, excerpt: Baseband, allowed: np.ndarray, reach: float) -> None:
        own, carrier, blocks, contour = template.excerpt, template.carrier, template.blocks, template.contour
        self.template, self.excerpt, self.sample_s = template, excerpt, own.channel.hop_s / PER_HOP
        self.middle = (template.middle_s - own.start_s) / (own.hops * own.channel.hop_s)  # as a share of the excerpt
        self.lines = excerpt.band(carrier.first, len(carrier.wave))
        spectrum, noise = baseband.demodulate(self.lines, carrier, own.hops)
        tone = carrier.wave[:: len(self.lines) // len(spectrum)]
        wave = fft.ifft(spectrum * _passband(len(spectrum)), norm="ortho") * tone

        time_s = own.start_s + self.sample_s * (PER_HOP * np.arange(blocks.start, blocks.stop) + (PER_HOP - 1) / 2)
        freq, band_freq = np.interp(time_s, contour.time_s, contour.freq_hz) * self.sample_s, carrier.first / len(wave)
        around = wave[blocks.start * PER_HOP - REACH : blocks.stop * PER_HOP + REACH]
        self.surface = ambiguity.correlate(
            template.wave, around, freq, band_freq, (time_s - template.middle_s) / self.sample_s
        )
        self.matches = _matches(self.surface, allowed)
        self.still, self.moving = (
            max((each for kind, each in self.matches if kind == name), key=lambda each: each.height)
            for name in ("still", "moving")
        )
        self.best = best = self.moving if self.moving.height > 1.02 * self.still.height else self.still

        # The other's baseband as it lies under the template's at the best match.
        by_hop, levels, turns = np.empty_like(template.by_hop), np.empty_like(template.power), np.zeros(own.hops)
        turns[blocks] = freq * (best.lag + best.stretch * self.surface.time) - (freq - band_freq) * round(best.lag)
        _align(wave, tone.copy(), round(best.lag), turns, noise, by_hop, levels)
        own_snr, snr = (max(float(each[blocks].sum()) / len(freq) - 1, 0.02) for each in (template.power, levels))
        self.louder = math.sqrt(snr * noise / (own_snr * template.noise))
        self.clean = math.sqrt(snr / (snr + 1))  # the height of a match that only noise spoils
        (own_onset, own_rise), (onset, rise) = template.onset, features.onset(by_hop, blocks)
        self.onset_lag = round(best.lag) + onset - own_onset
        self.features = {
            "rise": min(own_rise, rise),
            **template.features,
            **features.of_levels(template.power, levels, blocks),
            **features.of_phases(template.by_hop[blocks], by_hop[blocks]),
            "tonal": 1,
            "reach": reach,
            "other_nats": features.nats_along(contour, excerpt.channel, self._delay_s(best.lag)),
            "doppler_gain": math.asinh(best.snr * math.log(self.moving.height / self.still.height)),
            "stretch_sigma": math.log(self.moving.stretch_sigma / STRETCH_SIGMA),
        }

    def on_the_ridge(self) -> Iterator[Candidate]:
        for kind, match in self.matches:
            yield self._candidate(kind, match)
        for kind, match in (("still", self.still), ("moving", self.moving)):
            evened = ambiguity.evened(self.surface, match)
            yield self._candidate(
                kind, ambiguity.climb(evened, match.lag, match.stretch, WHOLE, moving=kind == "moving"), evened=1
            )

    def by_onsets(self) -> Iterator[Candidate]:
        if self.features["rise"] > 0.7 and abs(self.onset_lag) < 3 * REACH:
            yield self._candidate(
                "onset", self.best._replace(lag=self.onset_lag, sigma=PER_HOP / self.features["rise"])
            )

    def unechoed(self) -> Iterator[Candidate]:
        """For a narrow call that is coherent and shows no Doppler, whose near echoes blend with the direct path."""
        template, still, own, other = self.template, self.still, self.template.excerpt.channel, self.excerpt.channel
        narrow = template.contour.freq_hz.std() < _NARROW_BINS * own.bin_hz
        if not (narrow and still.height > 0.95 * self.moving.height and still.height > 0.4 * self.clean):
            return
        hops, line = self.excerpt.hops, np.arange(len(self.lines))
        # Each spectrum was whitened by its own noise, which is no part of the water's response.
        shared = min(len(own.noise), len(other.noise))
        tilt = np.sqrt(other.noise[:shared] / (own.noise[:shared] + 1e-35)) + 1e-30
        tilt = np.interp((template.carrier.first + line) * (2 / hops), np.arange(shared), tilt)
        tilt /= np.average(tilt, weights=power_of(template.lines).astype(float) ** 2)
        # The higher of two peaks may match one echo with another. Then the lower one has the smaller misfit.
        for peak in (each for kind, each in self.matches if kind == "still" and each.height > 0.85 * still.height):
            lines = self.lines * tilt.astype(np.float32) * phasors(line * (peak.lag / (hops * PER_HOP)))
            shift, sigma, misfit = unechoed(template.lines, lines, self.louder, template.carrier, hops, template.blocks)
            match = peak._replace(lag=peak.lag + min(max(shift, -PER_HOP), PER_HOP), sigma=sigma)
            yield self._candidate(
                "unechoed", match, echo_misfit=math.log(max(misfit, 0.05)), moved=math.asinh(abs(shift) / sigma)
            )

    def pooled(self) -> Iterator[Candidate]:
        """Candidates from all of the call's cells, when the ridge alone is not sharp and there is more to be had."""
        far, rich = self.features["reach"] > _FAR_REACH, self.features["richness"]
        sharp = self.best.sigma < (_SHARP_IF_FAR if far else _SHARP) and self.best.height > 0.55 * self.clean
        promising = rich > _SEVERAL_BANDS if far else rich > 0.3 or self.features["snr"] > math.log(20)
        if sharp or not promising or not self.template.pool:
            return
        gain = self.moving.height / self.still.height
        for stretch in [0.0] * (gain < 1.4) + [self.moving.stretch] * (gain > 1.1):
            for peak in pooled_peaks(
                self.template.pool, self.excerpt, (REACH - 2) * self.sample_s, stretch, self.middle
            ):
                match = self.moving._replace(
                    lag=peak.lag_s / self.sample_s, stretch=stretch, sigma=peak.sigma_s / self.sample_s
                )
                yield self._candidate("pooled", match, pooled_snr=math.log(peak.snr), lead=math.log(peak.lead))

    def direct_paths(self) -> Iterator[Candidate]:
        """Arrivals before the best match's, sought when it is clear and yet leaves some of the sound unexplained."""
        best, hops = self.best, self.excerpt.hops
        if not (best.snr > 12 and 0.3 < best.height / self.clean < 0.93):
            return
        if self.features["rise"] > _PLAIN_RISE and abs(self.onset_lag - best.lag) <= _SAME_ONSET:
            return  # the call plainly begins at this lag, so nothing came before
        duration_s = hops * PER_HOP * self.sample_s
        first = math.floor(self.template.contour.freq_hz.min() * duration_s) - hops  # two bins to spare on each side
        count = min(
            fft.next_fast_len(math.ceil(self.template.contour.freq_hz.max() * duration_s) + hops - first),
            len(self.lines),
        )
        skip = min(first - self.template.carrier.first, len(self.lines) - count)
        own, lines = self.template.lines[skip : skip + count], self.lines[skip : skip + count]
        lines = baseband.unstretch(lines, self.template.carrier.first + skip, best.stretch, self.middle)
        aligned = lines * own.conj() * phasors(np.arange(len(own)) * (best.lag / (hops * PER_HOP)))
        spectra = np.zeros((4, 2 * len(own)), np.complex64)  # four transforms run side by side, and three do not
        spectra[:3, : len(own)] = aligned, power_of(own) * self.louder, power_of(lines) / self.louder
        cross, *doubles = np.abs(fft.ifft(spectra, overwrite_x=True)[:3])
        reach = min(_PRECURSOR_HOPS, hops // 2 - 1) * len(cross) // hops
        step_s = duration_s / len(cross)
        for each in precursors(around_zero(cross, reach), *(double[: reach + 1] for double in doubles)):
            earlier_s = (each.lag - reach) * step_s
            from_onset = self._from_onset(best.lag + earlier_s / self.sample_s)
            delay_s, sigma_s, described = self._candidate("direct", best, from_onset=from_onset, **each.features)
            yield Candidate(delay_s + earlier_s, sigma_s + 0.05 * step_s, described)

    def _from_onset(self, lag: float) -> float:
        return math.asinh(abs(lag - self.onset_lag) / PER_HOP * 2)

    def _delay_s(self, lag: float) -> float:
        return self.excerpt.start_s - self.template.excerpt.start_s + lag * self.sample_s

    def _candidate(self, kind: str, match: Match, **more: float) -> Candidate:
        whole, loose, shape, agreement = ambiguity.heights(self.surface, match.lag, match.stretch)
        own = {
            kind: 1,
            "match_snr": math.log(match.snr),
            "phase_nats": math.asinh(agreement / 5),
            "whole": min(whole / self.clean, 1.5),
            "loose_height": min(loose / self.clean, 1.5),
            "shape_height": min(shape / self.clean, 1.5),
            "misfit": math.log(max(1 - whole / self.clean, 0.003)),
            "shortfall": math.asinh(self.best.snr * math.log((whole + 1e-9) / self.best.height)),
            "of_best": min(whole / self.best.height, 2),
            "stretch": math.asinh(abs(match.stretch) / STRETCH_SIGMA * 2),
            "drift": math.log(0.01 + match.drift),
            "from_coarse": math.asinh(abs(match.lag) / PER_HOP),
            "from_onset": self._from_onset(match.lag),
            "from_best": math.asinh(abs(match.lag - self.best.lag) * 10),
            "from_moving": math.asinh(abs(match.lag - self.moving.lag) * 10),
        }
        return Candidate(self._delay_s(match.lag), match.sigma * self.sample_s, {**self.features, **own, **more})


def _matches(surface: Ambiguity, allowed: np.ndarray) -> list[tuple[str, Match]]:
    matches: list[tuple[str, Match]] = []
    for kind, starts in ambiguity.starts(surface, allowed).items():
        for lag, stretch in starts:
            match = ambiguity.climb(surface, lag, stretch, _GROUPS[kind], moving=kind in ("moving", "loose"))
            if not any(seen == kind and abs(match.lag - each.lag) < each.sigma for seen, each in matches):
                matches.append((kind, match))
    return matches


@lru_cache(maxsize=128)
def _passband(size: int) -> np.ndarray:
    """Flat over the middle 60% of the baseband and then falling, so that lags between samples can be interpolated."""
    edge = np.clip(np.abs(fft.fftfreq(size).astype(np.float32)) * 5 - 1.5, 0, 1)
    return 0.5 + 0.5 * np.cos(np.pi * edge)


@kernel
def _align(
    wave: np.ndarray, tone: np.ndarray, lag: int, turns: np.ndarray, noise: float, out: np.ndarray, levels: np.ndarray
) -> None:
    """Advance a wave, take off its carrier and turn each hop. Give it by hop, and each hop's power over the noise."""
    for hop in range(len(out)):
        turn, total = phasor(turns[hop]) * (1 / math.sqrt(noise)), 0.0
        for at in range(PER_HOP):
            index = hop * PER_HOP + at
            source = index + lag - (len(wave) if index + lag >= len(wave) else 0)
            out[hop, at] = wave[source] * tone[index].conjugate() * turn
            total += power(out[hop, at])
        levels[hop] = total / (PER_HOP * _PASSED)
