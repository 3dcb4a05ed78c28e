"""The default estimator for clips: a tonal call's delay if there is one, and otherwise that of whatever is shared.

A quick look at the best ridge settles most clips. Only when that leaves doubt does the search go deep, to fainter
ridges and to the broadband correlation.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from stenella.delays import broadband, fine
from stenella.delays.chooser import UNKNOWN, Candidate, choose, reach_of
from stenella.delays.search import Heard, Sighting, listen, listen_again, sightings
from stenella.dsp import prepare
from stenella.records import Delay
from stenella.settings.tracing import PRESETS, Scale, scale_for

_SURE, _SETTLED, _SETTLED_HOPS = 0.9, 0.95, 0.12
_QUICK_NATS = 50  # a fainter call's first sighting is too often noise
_PULSED = math.log1p(8)  # a call with this many cells beside its ridge may be better timed as broadband sound
_DEEP_SIGHTINGS = 5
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


def settles(found: list[Candidate], quick: Delay, hop_s: float) -> bool:
    """Whether a quick look's answer is so good that a deep search could hardly better it."""
    return (
        quick.confidence >= _SETTLED
        and quick.sigma_s < _SETTLED_HOPS * hop_s
        and found[0].features["richness"] < _PULSED
    )


class Clip:
    """A clip's channels, each prepared once."""

    def __init__(
        self, audio: np.ndarray, rate_hz: float, scale: Scale | None = None, model: Path | None = None
    ) -> None:
        peak = np.maximum(audio.max(axis=1), -audio.min(axis=1).astype(float))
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

        if not (np.ptp(self.audio[reference]) and np.ptp(self.audio[channel])):
            return UNKNOWN
        for _, found in self.tonal(reference, channel, max_delay_s, deep=False):
            if settles(found, quick := chosen(found), self.scale.hop_s):
                return quick
        tonal = self.tonal(reference, channel, max_delay_s, deep=True)
        return chosen(self.together(reference, channel, max_delay_s, tonal))

    def tonal(
        self, reference: int, channel: int, max_delay_s: float, *, deep: bool
    ) -> list[tuple[Sighting, list[Candidate]]]:
        if not self.heard:
            return []
        pair = (self.heard[reference], self.heard[channel])
        if deep:
            pair = (listen_again(pair[0]), listen_again(pair[1]))
            best = sightings(pair, max_delay_s, scraps=32, traces=10)[:_DEEP_SIGHTINGS]
            best = [each for each in best if each.nats > _FAINTEST_NATS]
        else:
            best = sightings(pair, max_delay_s, scraps=3, traces=2)
            plain = best and best[0].nats > _QUICK_NATS and not any(_rivals(each, best[0], self.scale) for each in best)
            best = best[:1] if plain else []
        return [(each, _readings_of(each, pair, max_delay_s)) for each in best]

    def together(
        self, reference: int, channel: int, max_delay_s: float, tonal: list[tuple[Sighting, list[Candidate]]]
    ) -> list[Candidate]:
        """The broadband readings, and the tonal ones with what the whole clip says of them."""
        shared = broadband.correlate(
            self.audio[[reference, channel]], self.rate_hz, max_delay_s, self.scale.hop_s, self.band_hz
        )
        found = broadband.candidates(shared)
        for sighting, own in tonal:
            loudest = min(self.heard[reference].best_nats, self.heard[channel].best_nats)
            context = {
                "search_nats": math.asinh(sighting.nats / 10) - 1.5,
                "behind": math.log(tonal[0][0].nats / sighting.nats),
                "unexplained": math.log((loudest + 10) / (max(sighting.nats, 0) / 2 + 10)),
            }
            found += [each._replace(features=each.features | context | shared.support(each.delay_s)) for each in own]
        deep = {"deep": 1, "reach": reach_of((-max_delay_s, max_delay_s), self.scale.hop_s)}
        return [each._replace(features=each.features | deep) for each in found]


def _rivals(sighting: Sighting, best: Sighting, scale: Scale) -> bool:
    """Whether it is nearly as good at quite another lag, as the next turn of a trill or a second animal is."""
    apart_s = abs(sighting.lag_s - (best.lag_s if sighting.louder == best.louder else -best.lag_s))
    return sighting.nats > 0.75 * best.nats and apart_s > 6 * scale.hop_s


def _readings_of(sighting: Sighting, pair: tuple[Heard, Heard], max_delay_s: float) -> list[Candidate]:
    template = fine.cut_template(pair[sighting.louder].channel, sighting.contour)
    found = fine.candidates(template, pair[1 - sighting.louder].channel, sighting.lag_s, (-max_delay_s, max_delay_s))
    return [each._replace(delay_s=-each.delay_s) for each in found] if sighting.louder else found


def _difference(later: Delay, first: Delay) -> Delay:
    others = tuple(lag._replace(delay_s=lag.delay_s - first.delay_s) for lag in later.others)
    sigma_s, confidence = math.hypot(later.sigma_s, first.sigma_s), later.confidence * first.confidence
    return replace(later, delay_s=later.delay_s - first.delay_s, sigma_s=sigma_s, confidence=confidence, others=others)
