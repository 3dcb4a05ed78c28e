"""The default estimator for clips: a tonal call's delay if there is one, and otherwise that of whatever is shared.

A quick look at the best ridge settles most clips. Only when that leaves doubt does the search go deep, to fainter
ridges and to the broadband correlation.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stenella.delays import broadband, fine
from stenella.delays.chooser import UNKNOWN, Candidate, Features, choose, reach_of
from stenella.delays.retracing import retraced
from stenella.delays.search import Heard, Sighting, listen, listen_again, sightings
from stenella.dsp import prepare
from stenella.records import Delay
from stenella.settings.tracing import PRESETS, Scale, scale_for

_SURE, _LIKELY, _SHARP_HOPS, _SHARED_SIGMAS = 0.9, 0.85, 0.03, 9
_QUICK_NATS = 50  # a fainter call's first sighting is too often noise
_PULSED = math.log1p(8)  # a call with this many cells beside its ridge may be better timed as broadband sound
_LOUD_NATS = 120  # a fainter call may have parts that only the tracer can follow
_QUICK_SIGHTINGS, _DEEP_SIGHTINGS, _RETRACED_SIGHTINGS = 3, 4, 2
_FAINTEST_NATS = 14  # noise alone gives a sighting this good in most clips
_FEWEST_HOPS = 8
_LOWEST_DOLPHIN_RATE_HZ = 16_000


def estimate_delay(
    audio: np.ndarray,
    rate_hz: float,
    *,
    max_delay_s: float,
    curve: bool = False,
    scale: Scale | None = None,
    model: Path | None = None,
) -> Delay:
    """Arrival at the second channel of (2, sample) audio minus arrival at the first.

    `scale` gives the band and frame length of the calls; by default they are a dolphin's, unless the sample rate
    is too low for that. `model` is a chooser from `stenella train delay`. The curve is the posterior density.
    """
    return Clip(audio, rate_hz, scale, model).delay(0, 1, max_delay_s, curve)


def estimate_delays(
    audio: np.ndarray, rate_hz: float, *, max_delay_s: float, scale: Scale | None = None, model: Path | None = None
) -> list[Delay]:
    """Arrival at each later channel of (channel, sample) audio minus arrival at the first.

    Every channel is timed against the one that hears best, so that all delays are of one call, and two channels
    that are both too faint to compare are still timed.
    """
    clip = Clip(audio, rate_hz, scale, model)
    anchor = max(range(len(audio)), key=lambda at: clip.heard[at].best_nats) if len(audio) > 2 and clip.heard else 0
    to_first = clip.delay(anchor, 0, max_delay_s) if anchor else Delay(0, 0, 1)
    delays = []
    for channel in range(1, len(audio)):
        to_here = Delay(0, 0, 1) if channel == anchor else clip.delay(anchor, channel, max_delay_s)
        delay = _difference(to_here, to_first) if anchor else to_here
        beyond = abs(delay.delay_s) > max_delay_s + 3 * delay.sigma_s
        if anchor not in (0, channel) and (beyond or delay.confidence < _SURE):
            direct = clip.delay(0, channel, max_delay_s)
            delay = direct if beyond or direct.confidence > delay.confidence else delay
        delays.append(delay)
    return delays


def default_scale(rate_hz: float) -> Scale:
    return PRESETS["dolphin"] if rate_hz >= _LOWEST_DOLPHIN_RATE_HZ else scale_for(rate_hz / 50, rate_hz / 2)


class Lead(NamedTuple):
    """A sighting, and the readings of its delay."""

    sighting: Sighting
    readings: list[Candidate]


class Clip:
    """A clip's channels, each prepared once."""

    def __init__(
        self, audio: np.ndarray, rate_hz: float, scale: Scale | None = None, model: Path | None = None
    ) -> None:
        highest, lowest = audio.max(axis=1), audio.min(axis=1)
        peak, self.alive = np.maximum(highest, -lowest.astype(float)), highest > lowest
        self.audio = np.multiply(
            audio, (1 / np.where(peak > 0, peak, 1)).astype(np.float32)[:, None], dtype=np.float32, order="C"
        )
        self.rate_hz, self.model = rate_hz, model
        self.band_hz = (scale.low_hz, scale.high_hz) if scale else None
        self.scale = scale or default_scale(rate_hz)
        long_enough = audio.shape[1] >= _FEWEST_HOPS * self.scale.hop_s * rate_hz
        self.heard = [listen(prepare(each, rate_hz, self.scale)) for each in self.audio] if long_enough else []

    def delay(self, reference: int, channel: int, max_delay_s: float, curve: bool = False) -> Delay:
        def chosen(found: list[Candidate]) -> Delay:
            return choose(found, self.scale.hop_s, model=self.model, curve_to_s=max_delay_s if curve else None)

        if not (self.alive[reference] and self.alive[channel]):
            return UNKNOWN
        if leads := self.tonal(reference, channel, max_delay_s, deep=False):
            quick = chosen([each for lead in leads for each in lead.readings])
            if self._settles(reference, channel, leads[0], quick):
                return quick
        leads = self.tonal(reference, channel, max_delay_s, deep=True)
        return chosen(self.together(reference, channel, max_delay_s, leads))

    def tonal(self, reference: int, channel: int, max_delay_s: float, *, deep: bool) -> list[Lead]:
        """A clear call with its rivals, if there is one; or if `deep`, all that might be a call. The best is first."""
        if not self.heard:
            return []
        pair = (self.heard[reference], self.heard[channel])
        if deep:
            pair = (listen_again(pair[0]), listen_again(pair[1]))
            best = sightings(pair, max_delay_s, scraps=32, traces=10)[:_DEEP_SIGHTINGS]
            best = [each for each in best if each.nats > _FAINTEST_NATS]
        elif (best := sightings(pair, max_delay_s, scraps=3, traces=2)) and best[0].nats > _QUICK_NATS:
            best = [best[0], *(each for each in best if _rivals(each, best[0], self.scale))][:_QUICK_SIGHTINGS]
        else:
            return []
        leads, loudest = [], min(each.best_nats for each in pair)
        for place, sighting in enumerate(best):
            context = {
                "search_nats": math.asinh(sighting.nats / 10) - 1.5,
                "behind": math.log(best[0].nats / sighting.nats),
                "unexplained": math.log((loudest + 10) / (sighting.nats / 2 + 10)),
            }
            better = None
            if deep and place < _RETRACED_SIGHTINGS:
                better = retraced(sighting, pair, self.scale)
                context["judged"] = -math.log(1.001 - better.confidence) / 3 if better else -1
                context["machine"] = bool(better and better.kind == "machine")
            leads.append(_lead(sighting, pair, max_delay_s, context))
            if better:
                leads.append(_lead(sighting._replace(contour=better), pair, max_delay_s, context | {"retraced": 1}))
        return [lead for lead in leads if lead.readings]

    def together(self, reference: int, channel: int, max_delay_s: float, leads: list[Lead]) -> list[Candidate]:
        """The broadband readings, and the tonal ones with what the whole clip says of them."""
        shared = broadband.correlate(
            self.audio[[reference, channel]], self.rate_hz, max_delay_s, self.scale.hop_s, self.band_hz
        )
        tonal = (each for lead in leads for each in lead.readings)
        found = broadband.candidates(shared)
        found += [each._replace(features=each.features | shared.support(each.delay_s)) for each in tonal]
        deep = {"deep": 1, "reach": reach_of((-max_delay_s, max_delay_s), self.scale.hop_s)}
        return [each._replace(features=each.features | deep) for each in found]

    def _settles(self, reference: int, channel: int, lead: Lead, quick: Delay) -> bool:
        """Whether a deep search could hardly better a quick look: it is sharp, or there is no more to time it by."""
        chance = quick.confidence + sum(lag.probability for lag in quick.others)
        if chance < _LIKELY or lead.readings[0].features["richness"] > _PULSED:
            return False
        sharp_hops = _SHARP_HOPS * (3 if lead.sighting.nats > 8 * _LOUD_NATS else 1)  # so loud a call was traced whole
        if quick.confidence > _SURE and quick.sigma_s < sharp_hops * self.scale.hop_s:
            return True
        if lead.sighting.nats < _LOUD_NATS:
            return False
        contour, lag = lead.sighting.contour, round(quick.delay_s * self.rate_hz)
        first, stop = (round(time_s * self.rate_hz) - lag * lead.sighting.louder for time_s in contour.time_s[[0, -1]])
        first, stop = max(first, 0, -lag), min(stop, self.audio.shape[1] - max(lag, 0))
        if stop - first < _FEWEST_HOPS * self.scale.hop_s * self.rate_hz:
            return False
        waves = np.stack([self.audio[reference, first:stop], self.audio[channel, first + lag : stop + lag]])
        room_hz = 4 / self.scale.frame_s
        band_hz = contour.freq_hz.min() - room_hz, contour.freq_hz.max() + room_hz
        return broadband.shared_beside(waves, self.rate_hz, 6 * self.scale.hop_s, band_hz) < _SHARED_SIGMAS


def _rivals(sighting: Sighting, best: Sighting, scale: Scale) -> bool:
    """Whether it is nearly as good at quite another lag, as the next turn of a trill or a second animal is."""
    return sighting.nats > 0.75 * best.nats and abs(sighting.delay_s - best.delay_s) > 6 * scale.hop_s


def _lead(sighting: Sighting, pair: tuple[Heard, Heard], max_delay_s: float, context: Features) -> Lead:
    template = fine.cut_template(pair[sighting.louder].channel, sighting.contour)
    found = fine.candidates(template, pair[1 - sighting.louder].channel, sighting.lag_s, (-max_delay_s, max_delay_s))
    sign = -1 if sighting.louder else 1
    return Lead(sighting, [Candidate(sign * each.delay_s, each.sigma_s, each.features | context) for each in found])


def _difference(later: Delay, first: Delay) -> Delay:
    others = tuple(lag._replace(delay_s=lag.delay_s - first.delay_s) for lag in later.others)
    sigma_s, confidence = math.hypot(later.sigma_s, first.sigma_s), later.confidence * first.confidence
    return replace(later, delay_s=later.delay_s - first.delay_s, sigma_s=sigma_s, confidence=confidence, others=others)
