"""The default estimator for clips: a call's delay if there is one, and otherwise that of whatever is shared.

A quick look at the best ridge settles most clips. Only when that leaves doubt does the search go deep: to fainter
ridges, to the sounds that the coherence print finds, and to the correlation of the whole clip.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stenella.delays import broadband
from stenella.delays.chooser import UNKNOWN, Candidate, Features, choose, reach_of
from stenella.delays.coherence import CoherencePrint
from stenella.delays.search import (
    JointRidge,
    ToneEvidence,
    extended,
    joint_ridges,
    searched_fully,
    tone_evidence,
    without_steady_sound,
)
from stenella.delays.template import Template
from stenella.dsp import prepare
from stenella.records import Delay
from stenella.settings.tracing import PRESETS, Scale, scale_for

_SURE, _LIKELY, _SHARP_HOPS, _SHARED_SIGMAS = 0.9, 0.85, 0.03, 9
_VAGUE_HOPS = 0.07  # the sigma beyond which extending a loud ridge pays
_QUICK_NATS = 50  # a fainter call's best ridge is too often noise
_PULSED = math.log1p(8)  # a call with this many cells beside its ridge may be better timed as broadband sound
_LOUD_NATS = 120  # a fainter call may have parts that only the deep search finds
_FLAT = math.log(0.1 + 0.6)  # a ridge that deviates by less than 0.6 bins may be a machine's line
_QUICK_RIDGES, _DEEP_RIDGES, _EXTENDED_RIDGES = 3, 4, 2
_FAINTEST_NATS = 14  # noise alone gives a ridge this good in most clips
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
    anchor = (
        max(range(len(audio)), key=lambda at: clip.evidence[at].best_nats) if len(audio) > 2 and clip.evidence else 0
    )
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


class Proposal(NamedTuple):
    """A sound that both channels may hold, and the candidates for its delay."""

    template: Template | None  # none for the whole clip
    side: int  # the channel, 0 or 1, that the template is of
    nats: float  # a ridge's log likelihood ratio on both channels
    candidates: list[Candidate]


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
        channels = [without_steady_sound(prepare(each, rate_hz, self.scale)) for each in self.audio if long_enough]
        self.evidence = [tone_evidence(each) for each in channels]

    def delay(self, reference: int, channel: int, max_delay_s: float, curve: bool = False) -> Delay:
        """Arrival at `channel` minus arrival at `reference`."""

        def chosen(proposals: list[Proposal]) -> Delay:
            found = [each for proposal in proposals for each in proposal.candidates]
            return choose(found, self.scale.hop_s, (-max_delay_s, max_delay_s), model=self.model, curve=curve)

        if not (self.alive[reference] and self.alive[channel]):
            return UNKNOWN
        if proposals := self.quick(reference, channel, max_delay_s):
            quick = chosen(proposals)
            if self._settles(reference, channel, proposals[0], quick):
                if quick.confidence > _SURE and quick.sigma_s < _VAGUE_HOPS * self.scale.hop_s:
                    return quick
                return chosen(proposals + self._carried_on(reference, channel, proposals[0], quick, max_delay_s))
        return chosen(self.deep(reference, channel, max_delay_s))

    def quick(self, reference: int, channel: int, max_delay_s: float) -> list[Proposal]:
        """A clear tonal call and its rivals, if there is one. The best is first."""
        pair = (self.evidence[reference], self.evidence[channel]) if self.evidence else None
        best = joint_ridges(pair, max_delay_s, seeds=3, traces=2) if pair else []
        if not (pair and best and best[0].nats > _QUICK_NATS):
            return []
        best = [best[0], *(each for each in best if _rivals(each, best[0], self.scale))][:_QUICK_RIDGES]
        return _along_ridges(best, pair, max_delay_s)

    def deep(self, reference: int, channel: int, max_delay_s: float) -> list[Proposal]:
        """The whole clip, which is first, and all that might be a call. Each candidate learns what the others say."""
        shared = broadband.correlate(
            self.audio[[reference, channel]], self.rate_hz, max_delay_s, self.scale.hop_s, self.band_hz
        )
        proposals, coherence, bounds_s = (
            [Proposal(None, 0, 0, broadband.candidates(shared))],
            None,
            (-max_delay_s, max_delay_s),
        )
        if self.evidence:
            pair = searched_fully(self.evidence[reference]), searched_fully(self.evidence[channel])
            best = joint_ridges(pair, max_delay_s, seeds=32, traces=10)[:_DEEP_RIDGES]
            best = [each for each in best if each.nats > _FAINTEST_NATS]
            longer = [extended(each, pair) for each in best[:_EXTENDED_RIDGES] if each.nats > 0.4 * best[0].nats]
            proposals += _along_ridges(best, pair, max_delay_s) + _along_ridges(longer, pair, max_delay_s, retraced=1)
            coherence = CoherencePrint(pair[0].channel, pair[1].channel, max_delay_s)
            for box, lag_s in coherence.boxes():
                template = Template(pair[0].channel, box=box)
                proposals.append(Proposal(template, 0, 0, template.candidates(pair[1].channel, bounds_s, lag_s)))

        deep = {"deep": 1, "reach": reach_of(bounds_s, self.scale.hop_s)}
        for proposal in proposals:
            for each in proposal.candidates:
                each.features.update(deep, **(coherence.support(each.delay_s) if coherence else {}))
                each.features.update(shared.support(each.delay_s) if proposal.template else {})
        return proposals

    def _carried_on(
        self, reference: int, channel: int, best: Proposal, found: Delay, max_delay_s: float
    ) -> list[Proposal]:
        """The best ridge extended at the lag that was found, for the faint ends that may sharpen a vague delay."""
        assert best.template
        assert best.template.contour
        pair, lag_s = (self.evidence[reference], self.evidence[channel]), (-1) ** best.side * found.delay_s
        ridge = JointRidge(best.side, best.template.contour, lag_s, best.nats)
        return _along_ridges([extended(ridge, pair)], pair, max_delay_s, retraced=1)

    def _settles(self, reference: int, channel: int, best: Proposal, quick: Delay) -> bool:
        """Whether a deep search could hardly better a quick look: it is sharp, or there is no more to time it by."""
        features, shared = best.candidates[0].features, quick.confidence + sum(lag.probability for lag in quick.others)
        if shared < _LIKELY or features["richness"] > _PULSED or features["sweep"] < _FLAT:
            return False
        sharp_hops = _SHARP_HOPS * (3 if best.nats > 8 * _LOUD_NATS else 1)  # so loud a call was traced whole
        if quick.confidence > _SURE and quick.sigma_s < sharp_hops * self.scale.hop_s:
            return True
        if best.nats < _LOUD_NATS:
            return False
        contour, lag = best.template and best.template.contour, round(quick.delay_s * self.rate_hz)
        assert contour
        first, stop = (round(time_s * self.rate_hz) - lag * best.side for time_s in contour.time_s[[0, -1]])
        first, stop = max(first, 0, -lag), min(stop, self.audio.shape[1] - max(lag, 0))
        if stop - first < _FEWEST_HOPS * self.scale.hop_s * self.rate_hz:
            return False
        waves = np.stack([self.audio[reference, first:stop], self.audio[channel, first + lag : stop + lag]])
        room_hz = 4 / self.scale.frame_s
        band_hz = contour.freq_hz.min() - room_hz, contour.freq_hz.max() + room_hz
        return broadband.shared_beside(waves, self.rate_hz, 6 * self.scale.hop_s, band_hz) < _SHARED_SIGMAS


def _rivals(ridge: JointRidge, best: JointRidge, scale: Scale) -> bool:
    """Whether it is nearly as good at quite another lag, as the next turn of a trill or a second animal is."""
    return ridge.nats > 0.75 * best.nats and abs(ridge.delay_s - best.delay_s) > 6 * scale.hop_s


def _along_ridges(
    ridges: list[JointRidge], pair: tuple[ToneEvidence, ToneEvidence], max_delay_s: float, **more: float
) -> list[Proposal]:
    proposals, loudest = [], min(each.best_nats for each in pair)
    for ridge in ridges:
        context: Features = more | {
            "search_nats": math.asinh(ridge.nats / 10) - 1.5,
            "behind": math.log(ridges[0].nats / ridge.nats),
            "unexplained": math.log((loudest + 10) / (ridge.nats / 2 + 10)),
        }
        template, sign = Template(pair[ridge.louder].channel, ridge.contour), -1 if ridge.louder else 1
        found = template.candidates(pair[1 - ridge.louder].channel, (-max_delay_s, max_delay_s), ridge.lag_s)
        found = [Candidate(sign * each.delay_s, each.sigma_s, each.features | context) for each in found]
        proposals += [Proposal(template, ridge.louder, ridge.nats, found)] if found else []
    return proposals


def _difference(later: Delay, first: Delay) -> Delay:
    others = tuple(lag._replace(delay_s=lag.delay_s - first.delay_s) for lag in later.others)
    sigma_s, confidence = math.hypot(later.sigma_s, first.sigma_s), later.confidence * first.confidence
    return replace(later, delay_s=later.delay_s - first.delay_s, sigma_s=sigma_s, confidence=confidence, others=others)
