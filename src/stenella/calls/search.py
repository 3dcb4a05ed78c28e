"""Search the other hydrophones for a sound that was traced on one."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stenella.calls.array_view import ArrayView
from stenella.calls.choice import choose_lags
from stenella.delays.chooser import ChosenDelay
from stenella.delays.sliding import peaks
from stenella.delays.template import Template
from stenella.records import Contour, Curve, Delay, Lag
from stenella.whistles.boxes import Box

_COARSE_LAGS, _MOST_REFINED = 6, 3  # on each hydrophone
_LEAST_SCORE = 0.35  # of the best coarse lag's, for another to be kept
_FIRST_ROUND = 0.2  # of the best lag's odds, for another to be tried before the rest
_MOST_ODDS = 300  # no lag is taken as surer than this on its own
_SURE, _LEAST_PROBABILITY = 0.9, 0.02
_SETTLED = 5  # once this many hydrophones agree with the reference, their lags are not chosen again
# A contour that is plain to see on another hydrophone (in nats a frame, of at most 3) keeps this probability whatever
# its fine delay says. That is too little to be chosen, unless the other hydrophones' delays point to it.
_PLAIN_NATS, _PLAIN_PROBABILITY = 1.5, 0.25
_OTHER_MACHINES = 0.02  # the odds of a machine's lag that is not the pinger's


class _Option(NamedTuple):
    delay_s: float
    sigma_s: float
    odds: float  # against the sound's absence; for a coarse lag, a guess that only orders the search
    refined: bool = False
    plain: bool = False
    prior: float = 1.0  # of a coarse lag, against that of the best one, for which the chooser is calibrated
    coverage: float = (
        1.0  # the probability that it is within 3 sigma if it is the right lag, which geometry cannot raise
    )


class Search:
    """One sound's lags on the other hydrophones.

    A contour alone is slid over each of them first, and a fine delay is measured only when the choice falls on it. A
    sound with a box is timed at once over every lag.
    """

    def __init__(self, view: ArrayView, reference: int, contour: Contour, box: Box | None = None) -> None:
        self.view, self.reference, self.contour = view, reference, contour
        self.template = Template(view.live[reference], None if contour.kind == "other" else contour, box)
        self._curves: dict[int, Curve] = {}
        self._options: dict[int, list[_Option]] = {}  # by hydrophone, likeliest first
        self._refined: dict[int, int] = {}
        self._settled: dict[int, Lag] = {}

    def curve(self, hydrophone: int) -> Curve:
        """Return the contour's score over what is still unexplained, at each lag that the settled ones allow."""
        if hydrophone not in self._curves:
            greatest_s, slack_s = self.view.greatest_s[hydrophone], 4 * self.view.hop_s
            windows_s = [(0.0, greatest_s[self.reference])]
            windows_s += [(lag.delay_s, greatest_s[other] + slack_s) for other, lag in self._settled.items()]
            middle_s, half_s = min(windows_s, key=lambda window: window[1])
            self._curves[hydrophone] = self.view.slide(
                self.contour, hydrophone, middle_s - half_s, middle_s + half_s, blanked=True
            )
        return self._curves[hydrophone]

    def lags(self) -> dict[int, Lag]:
        """Return the lag on each hydrophone that heard the sound.

        The search spreads in rings for as long as hydrophones hear it, so its cost does not grow with the array.
        """
        chosen: dict[int, Lag] = {}
        while ring := self._next_ring(chosen):
            for hydrophone in ring:
                self._options[hydrophone] = self._boxed(hydrophone) if self.template.box else self._coarse(hydrophone)
                self._refined[hydrophone] = 0
            chosen = self._choose(_FIRST_ROUND)
            if any(len(self._options[hydrophone]) > 1 for hydrophone in ring if hydrophone not in chosen):
                chosen = self._choose(0)
            if len(chosen) >= _SETTLED:
                self._settled = {hydrophone: lag for hydrophone, lag in chosen.items() if lag.probability > _SURE}
        return chosen | {each: lag for each in self._options if each not in chosen and (lag := self._outlier(each))}

    def _next_ring(self, chosen: dict[int, Lag]) -> list[int]:
        around = {each for heard in (self.reference, *chosen) for each in self.view.neighbours[heard]}
        return sorted(around - {self.reference, *self._options})

    def _delay(self, hydrophone: int, near_s: float | None = None) -> Delay:
        greatest_s = float(self.view.greatest_s[self.reference, hydrophone])
        return self.view.delay(self.template, hydrophone, (-greatest_s, greatest_s), near_s)

    def _boxed(self, hydrophone: int) -> list[_Option]:
        return [
            each._replace(odds=each.odds * float(self._pinger_prior(hydrophone, np.array(each.delay_s))))
            for each in _measured(self._delay(hydrophone))[0]
        ]

    def _coarse(self, hydrophone: int) -> list[_Option]:
        lag_s, score = self.curve(hydrophone)
        by_chance, best = math.log(len(score)) + 2, float(score.max())
        if best < by_chance:
            return []
        tops = [at for at in peaks(score, _COARSE_LAGS) if score[at] > max(by_chance, _LEAST_SCORE * best)]
        share = score[tops] / best
        prior = share * self._pinger_prior(hydrophone, lag_s[tops])
        odds = math.exp(min(best - by_chance, math.log(_MOST_ODDS))) * share**3 * prior
        plain = score[tops] > max(_PLAIN_NATS * len(self.contour.time_s), 0.75 * best)
        options = [
            _Option(float(lag_s[at]), self.view.hop_s, float(odds[rank]), False, bool(plain[rank]), float(prior[rank]))
            for rank, at in enumerate(tops)
        ]
        return sorted(options, key=lambda option: -option.odds)

    def _pinger_prior(self, hydrophone: int, lags_s: np.ndarray) -> np.ndarray | float:
        """Pings are all alike, so only the pinger's known position tells which one arrived when."""
        site = self.view.site
        if self.contour.kind != "machine" or site.pinger_m is None:
            return 1.0
        travel_s = np.nan_to_num(site.travel_s(site.pinger_m, self.contour.start_s))
        expected_s = travel_s[hydrophone] - travel_s[self.reference]
        variance = site.set_up_variance(np.array(self.reference), np.array(hydrophone))
        variance += (site.medium.relative_sigma * expected_s) ** 2 + (2 * self.view.hop_s) ** 2
        return np.maximum(np.exp(-0.5 * (lags_s - expected_s) ** 2 / variance), _OTHER_MACHINES)

    def _choose(self, least_share: float) -> dict[int, Lag]:
        """Choose jointly, refine the coarse lags that were chosen, and choose again until none is."""
        while offered := {
            hydrophone: [each for each in options if each.refined or each.odds >= least_share * options[0].odds]
            for hydrophone, options in self._options.items()
            if options and hydrophone not in self._settled
        }:
            lags = {hydrophone: _lags(options) for hydrophone, options in offered.items()}
            if not self._settled and all(len(each) == 1 and not each[0].refined for each in offered.values()):
                picks = dict.fromkeys(offered, (0, 1.0))
            else:
                guesses = {
                    lag
                    for each in lags
                    for lag, option in zip(lags[each], offered[each], strict=True)
                    if not option.refined
                }
                picks = choose_lags(self.view, self.reference, self.contour.start_s, lags, self._settled, guesses)
            coarse = [(each, offered[each][at]) for each, (at, _) in picks.items() if not offered[each][at].refined]
            if not coarse:
                return self._settled | {
                    each: lags[each][at]._replace(probability=p * offered[each][at].coverage)
                    for each, (at, p) in picks.items()
                }
            for hydrophone, option in coarse:
                self._refine(hydrophone, option)
        return dict(self._settled)

    def _refine(self, hydrophone: int, coarse: _Option) -> None:
        """Replace a coarse lag by the fine ones near it, and lower the other coarse lags' odds accordingly."""
        delay = self._delay(hydrophone, coarse.delay_s)
        if coarse.plain and delay.sigma_s > 0:
            delay = replace(delay, confidence=max(delay.confidence, _PLAIN_PROBABILITY))
        measured, absent = _measured(delay)
        self._refined[hydrophone] += 1
        known = [each for each in self._options[hydrophone] if each.refined]
        left = [each for each in self._options[hydrophone] if not each.refined and each is not coarse]
        left = [each._replace(odds=each.odds * absent) for each in left if self._refined[hydrophone] < _MOST_REFINED]
        new = [
            option._replace(odds=option.odds * coarse.prior)
            for option in measured
            if all(abs(option.delay_s - each.delay_s) > 2 * each.sigma_s for each in known)
        ]
        self._options[hydrophone] = sorted([*known, *left, *new], key=lambda option: -option.odds)

    def _outlier(self, hydrophone: int) -> Lag | None:
        """Return a lag that is surely the sound's though no position fits it, as with a wrong clock or cable."""
        if (options := self._options[hydrophone]) and options[0].plain and not self._refined[hydrophone]:
            self._refine(hydrophone, options[0])
        lags = _lags([option for option in self._options[hydrophone] if option.refined])
        return lags[0] if lags and lags[0].probability > _SURE and lags[0].sigma_s < self.view.hop_s else None


def _measured(delay: Delay) -> tuple[list[_Option], float]:
    """The options that a fine delay offers, and the probability that none of its lags is right."""
    lags = [Lag(delay.delay_s, delay.sigma_s, delay.confidence), *delay.others]
    listed = sum(lag.probability for lag in lags)
    presence = max(delay.presence, listed) if isinstance(delay, ChosenDelay) else listed
    absent, coverage = max(1 - presence, 1 / _MOST_ODDS), listed / (presence + 1e-30)
    return [
        _Option(lag.delay_s, lag.sigma_s, lag.probability / coverage / absent, refined=True, coverage=coverage)
        for lag in lags
        if lag.probability > _LEAST_PROBABILITY
    ], max(1 - listed, 1 / _MOST_ODDS)


def _lags(options: list[_Option]) -> list[Lag]:
    total = 1 + sum(option.odds for option in options)
    return [Lag(option.delay_s, option.sigma_s, option.odds / total) for option in options]
