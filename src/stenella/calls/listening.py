"""Search the other hydrophones for a sound that was traced on one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stenella.calls.choice import choose_lags
from stenella.calls.earshot import neighbours
from stenella.delays.fine import Template, cut_template, fine_delay
from stenella.delays.sliding import coarse_lags, slide
from stenella.positions import Site
from stenella.records import Channel, Contour, Curve, Lag

_WORTH_REFINING = 0.02  # a coarse lag's probability
_HEARD, _SURE = 0.5, 0.9
_MOST_ODDS = 300


@dataclass(frozen=True)
class Span:
    """One stretch of time on the whole array."""

    channels: Sequence[Channel | None]
    site: Site

    @cached_property
    def live(self) -> dict[int, Channel]:
        return {hydrophone: channel for hydrophone, channel in enumerate(self.channels) if channel is not None}

    @cached_property
    def greatest_s(self) -> np.ndarray:
        """The greatest delay on each pair, at the span's start or end."""
        channel = next(iter(self.live.values()))
        ends_s = channel.start_s, channel.start_s + len(channel.samples) / channel.rate_hz
        return np.maximum(*(self.site.greatest_delays_s(time_s) for time_s in ends_s))

    @cached_property
    def neighbours(self) -> list[list[int]]:
        return neighbours(self.greatest_s, np.array([channel is not None for channel in self.channels]))


class Search:
    """One contour's lags on the other hydrophones. Each is worked out only when the choice needs it."""

    def __init__(self, span: Span, reference: int, contour: Contour) -> None:
        self.span, self.reference, self.contour = span, reference, contour
        self._curves: dict[int, Curve] = {}
        self._waiting: dict[int, list[Lag]] = {}  # coarse lags, likeliest first
        self._odds: dict[int, list[Lag]] = {}  # fine lags, with odds against the call's absence for a probability

    @cached_property
    def template(self) -> Template:
        return cut_template(self.span.live[self.reference], self.contour)

    def curve(self, hydrophone: int) -> Curve:
        if hydrophone not in self._curves:
            greatest_s = self.span.greatest_s[self.reference, hydrophone]
            self._curves[hydrophone] = slide(self.contour, self.span.live[hydrophone], -greatest_s, greatest_s)
        return self._curves[hydrophone]

    def lags(self) -> dict[int, Lag]:
        """Return the lag on each hydrophone that heard the sound."""
        self._spread()
        if not any(self._odds.values()):
            return {}
        chosen = self._choose()
        if any(hydrophone not in chosen or chosen[hydrophone].probability < _HEARD for hydrophone in self._heard()):
            for hydrophone, waiting in self._waiting.items():
                while waiting:
                    self._refine(hydrophone)
            chosen = self._choose()
        for hydrophone in self._heard(_SURE):  # a misfit that is surely the same sound shows a fault in the set-up
            chosen.setdefault(hydrophone, self._options(hydrophone)[0])
        return chosen

    def _spread(self) -> None:
        """Go from neighbour to neighbour for as long as they hear the sound, so that cost follows earshot."""
        queue = list(self.span.neighbours[self.reference])
        for hydrophone in queue:
            lags = coarse_lags(self.curve(hydrophone), 3)
            self._waiting[hydrophone] = [lag for lag in lags if lag.probability > _WORTH_REFINING]
            self._odds[hydrophone] = []
            while self._waiting[hydrophone] and self._presence(hydrophone) < _SURE:
                self._refine(hydrophone)
            if self._presence(hydrophone) > _HEARD:
                queue += [each for each in self.span.neighbours[hydrophone] if each not in (self.reference, *queue)]

    def _refine(self, hydrophone: int) -> None:
        coarse = self._waiting[hydrophone].pop(0)
        delay = fine_delay(self.template, self.span.live[hydrophone], [coarse.delay_s])
        if math.isnan(delay.delay_s):
            return
        lags = [Lag(delay.delay_s, delay.sigma_s, delay.confidence), *delay.others]
        absent = max(1 - sum(lag.probability for lag in lags), 1 / _MOST_ODDS)
        known = self._odds[hydrophone]
        known += [
            lag._replace(probability=lag.probability / absent * math.sqrt(coarse.probability))
            for lag in lags
            if lag.probability > 0.01 and all(abs(lag.delay_s - each.delay_s) > 2 * each.sigma_s for each in known)
        ]

    def _presence(self, hydrophone: int) -> float:
        odds = sum(lag.probability for lag in self._odds[hydrophone])
        return odds / (1 + odds)

    def _heard(self, above: float = _HEARD) -> list[int]:
        return [hydrophone for hydrophone in self._odds if self._presence(hydrophone) > above]

    def _options(self, hydrophone: int) -> list[Lag]:
        total = 1 + sum(lag.probability for lag in self._odds[hydrophone])
        likeliest = sorted(self._odds[hydrophone], key=lambda lag: -lag.probability)[:4]
        return [lag._replace(probability=lag.probability / total) for lag in likeliest]

    def _choose(self) -> dict[int, Lag]:
        options = {hydrophone: self._options(hydrophone) for hydrophone, odds in self._odds.items() if odds}
        span = self.span
        return choose_lags(
            options, self.reference, self.template.middle_s, span.site, span.greatest_s[self.reference]
        ).lags
