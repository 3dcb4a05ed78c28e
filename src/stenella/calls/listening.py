"""Search the other hydrophones for a sound that was traced on one."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stenella.calls.choice import choose_lags
from stenella.calls.span import Span, cells
from stenella.calls.traces import ECHO_HOPS, FEWEST_POINTS
from stenella.delays.fine import Template, cut_template, fine_delay
from stenella.delays.sliding import peaks
from stenella.records import Contour, Curve, Lag

_COARSE_LAGS, _MOST_REFINED = 6, 3  # on each hydrophone
_COARSE_HOPS = 1.0  # the sigma of a coarse lag
_PLAIN_SHARE = 0.2
_HEARD, _SURE = 0.5, 0.9
_MOST_ODDS = 300
_SETTLED = 5
_PLAIN_NATS, _BY_SHAPE = 1.5, 0.25


class _Option(NamedTuple):
    delay_s: float
    sigma_s: float
    odds: float  # against the sound's absence; for a coarse lag, what refining it may bring
    refined: bool


class Search:
    """One contour's lags on the other hydrophones. A fine delay is measured only when the choice falls on it."""

    def __init__(self, span: Span, reference: int, contour: Contour) -> None:
        self.span, self.reference, self.contour = span, reference, contour
        self._curves: dict[int, Curve] = {}
        self._options: dict[int, list[_Option]] = {}
        self._refined: dict[int, int] = {}
        self._settled: dict[int, Lag] = {}

    @cached_property
    def template(self) -> Template:
        return cut_template(self.span.live[self.reference], self.contour)

    def curve(self, hydrophone: int) -> Curve:
        if hydrophone not in self._curves:
            greatest_s = self.span.greatest_s[self.reference, hydrophone]
            self._curves[hydrophone] = self.span.slide(self.contour, hydrophone, -greatest_s, greatest_s, blanked=True)
        return self._curves[hydrophone]

    def lags(self) -> dict[int, Lag]:
        """Return the lag on each hydrophone that heard the sound."""
        chosen: dict[int, Lag] = {}
        while ring := {each for heard in (self.reference, *chosen) for each in self.span.neighbours[heard]} - {
            self.reference,
            *self._options,
        }:
            for hydrophone in sorted(ring):
                self._options[hydrophone], self._refined[hydrophone] = self._coarse(hydrophone), 0
            chosen = self._choose(_PLAIN_SHARE)
            if any(options and hydrophone not in chosen for hydrophone, options in self._options.items()):
                chosen = self._choose(0)
            if len(chosen) >= _SETTLED:
                self._settled = {hydrophone: lag for hydrophone, lag in chosen.items() if lag.probability > _SURE}
        for hydrophone, options in self._options.items():  # a misfit that is surely the sound shows a faulty set-up
            if options and hydrophone not in chosen:
                if not self._refined[hydrophone]:
                    self._refine(hydrophone, options[0])
                lags = _lags([option for option in self._options[hydrophone] if option.refined])
                if lags and lags[0].probability > _SURE:
                    chosen[hydrophone] = lags[0]
        return chosen

    def plainly_at(self, lags_s: dict[int, float]) -> bool:
        """Whether the contour is seen to lie at another sound's lags, which spares measuring its fine delays."""
        span, hop_s = self.span, self.span.hop_s
        others = [
            each
            for each in span.neighbours[self.reference]
            if each in lags_s and span.greatest_s[self.reference, each] > ECHO_HOPS * hop_s
        ]
        agreeing = 0
        for tried, other in enumerate(others):
            if tried - agreeing > (len(others) - 1) // 2:
                return False
            score = span.slide(self.contour, other, lags_s[other] - 8 * hop_s, lags_s[other] + 8 * hop_s).score
            there = score[7:10].max()
            agreeing += (
                there > max(5, 0.97 * score.max(), 1.1 * score.min()) and there > 0.7 * self.curve(other).score.max()
            )
        return agreeing >= max(2, len(others) / 2)

    def heard_part(self, lags_s: dict[int, float]) -> slice:
        """Return the run of the contour's points that other hydrophones hold at these lags. The rest is another sound."""
        level = np.zeros(len(self.contour.time_s))
        for other, lag_s in lags_s.items():
            channel = self.span.live[other]
            at = cells(channel, self.contour.time_s + lag_s, self.contour.freq_hz / channel.bin_hz)
            level += (np.log1p(channel.snr.take(at, mode="clip").clip(max=10)) - 0.6) / len(lags_s)
        total = np.append(0, np.cumsum(level - 0.5 * level.mean()))
        stop = int((total - np.minimum.accumulate(total)).argmax())
        start = int(total[: stop + 1].argmin())
        if stop - start < FEWEST_POINTS:
            return slice(0, len(level))
        faint = 0.25 * level[start:stop].mean()
        before = start >= FEWEST_POINTS and level[:start].mean() < faint
        after = len(level) - stop >= FEWEST_POINTS and level[stop:].mean() < faint
        return slice(start if before else 0, stop if after else len(level))

    def _coarse(self, hydrophone: int) -> list[_Option]:
        lag_s, score = self.curve(hydrophone)
        least = math.log(len(score)) + 2
        if (best := float(score.max())) < least:
            return []
        most = min(math.exp(min(best - least, 20)), _MOST_ODDS)
        return [
            _Option(lag_s[at], _COARSE_HOPS * self.span.hop_s, most * (float(score[at]) / best) ** 4, False)
            for at in peaks(score, _COARSE_LAGS)
            if score[at] > max(least, 0.35 * best)
        ]

    def _choose(self, least_share: float) -> dict[int, Lag]:
        """Choose jointly, refine the coarse lags that were chosen, and choose again until none is."""
        while True:
            offered = {
                hydrophone: kept
                for hydrophone, options in self._options.items()
                if hydrophone not in self._settled
                and (kept := [each for each in options if each.refined or each.odds >= least_share * options[0].odds])
            }
            if not offered:
                return dict(self._settled)
            lags = {hydrophone: _lags(options) for hydrophone, options in offered.items()}
            if all(len(options) == 1 and not options[0].refined for options in offered.values()):
                picks = dict.fromkeys(offered, (0, 1.0))
            else:
                picks = choose_lags(self.span, self.reference, self.contour.start_s, lags, self._settled)
            coarse = {
                hydrophone: option
                for hydrophone, (at, _) in picks.items()
                if not (option := offered[hydrophone][at]).refined
            }
            if not coarse:
                return self._settled | {
                    hydrophone: lags[hydrophone][at]._replace(probability=sure)
                    for hydrophone, (at, sure) in picks.items()
                }
            for hydrophone, option in coarse.items():
                self._refine(hydrophone, option)

    def _refine(self, hydrophone: int, coarse: _Option) -> None:
        greatest_s = self.span.greatest_s[self.reference, hydrophone]
        delay = fine_delay(self.template, self.span.live[hydrophone], [coarse.delay_s], (-greatest_s, greatest_s))
        plain = coarse.odds > _MOST_ODDS / 3 and self.curve(hydrophone).score.max() > _PLAIN_NATS * len(
            self.contour.time_s
        )
        least = _BY_SHAPE if plain and delay.sigma_s > 0 else 0
        lags = [Lag(delay.delay_s, delay.sigma_s, max(delay.confidence, least)), *delay.others]
        absent = max(1 - sum(lag.probability for lag in lags), 1 / _MOST_ODDS)
        self._refined[hydrophone] += 1
        spent = self._refined[hydrophone] >= _MOST_REFINED
        options = [
            each._replace(odds=each.odds * (1 if each.refined else absent))
            for each in self._options[hydrophone]
            if each.refined or not (spent or each is coarse)
        ]
        options += [
            _Option(lag.delay_s, lag.sigma_s, lag.probability / absent * (coarse.odds / _MOST_ODDS) ** 0.3, True)
            for lag in lags
            if lag.probability > 0.02
            and not any(each.refined and abs(lag.delay_s - each.delay_s) < 2 * each.sigma_s for each in options)
        ]
        self._options[hydrophone] = sorted(options, key=lambda option: -option.odds)


def _lags(options: list[_Option]) -> list[Lag]:
    total = 1 + sum(option.odds for option in options)
    return [Lag(option.delay_s, option.sigma_s, option.odds / total) for option in options]
