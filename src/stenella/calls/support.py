"""Whether a contour is a part or an echo of a sound that is already found, and how much of it is."""

import numpy as np

from stenella.calls.array_view import ArrayView, cells
from stenella.calls.search import Search
from stenella.calls.traces import ECHO_HOPS, FEWEST_POINTS
from stenella.dsp import best_run
from stenella.records import Channel, Contour

_AROUND_HOPS = 8
_LATEST_HOPS = 1500  # of an echo: 6 s for dolphins, from a bottom 4.5 km down
_LOUDER, _COHERENT_HOPS = 2, 0.25  # the direct path's power over a late echo's, and the sigma of the lag between them
_NOISE_LEVEL = 0.6  # the mean of log(1 + SNR) in noise alone
_FAINT = 0.25  # of the heard part's level above that, for the rest to be another sound


def matches_lags(search: Search, lags_s: dict[int, float]) -> bool:
    """Whether a contour's coarse lags match another sound's lags, which spares measuring its own fine delays.

    Most of the distant hydrophones must peak there, and nowhere else much higher. Near ones can't tell animals apart.
    """
    view, own = search.view, search.reference
    distant = [
        each for each in view.neighbours[own] if each in lags_s and view.greatest_s[own, each] > ECHO_HOPS * view.hop_s
    ]
    needed, around_s = max(2, (len(distant) + 1) // 2), _AROUND_HOPS * view.hop_s
    for tried, other in enumerate(distant):
        if not 0 < needed <= len(distant) - tried:
            break
        score = view.slide(search.contour, other, lags_s[other] - around_s, lags_s[other] + around_s).score
        there = score[_AROUND_HOPS - 1 : _AROUND_HOPS + 2].max()
        peaked = there > max(5, 0.97 * score.max(), 1.1 * score.min())
        needed -= bool(peaked and there > 0.7 * search.curve(other).score.max())
    return needed == 0


def echo_lag_s(search: Search) -> float | None:
    """Return how long after a louder, coherent copy of itself a contour came: too long to tell by shape alone.

    The sea's depth bounds the lag. An animal's own repeat has the same shape, but is not coherent.
    """
    view, own, contour = search.view, search.reference, search.contour
    latest_s = min(view.site.latest_echo_s, _LATEST_HOPS * view.hop_s)
    if latest_s < (soonest_s := (ECHO_HOPS - 2) * view.hop_s):
        return None
    lag_s, score = view.slide(contour, own, -latest_s, -soonest_s)
    near_s, channel = float(lag_s[score.argmax()]), view.live[own]
    if score.max() < max(0.9 * view.slide(contour, own, 0, 0).score[0], 10):
        return None
    before, here = (np.median(_snr_along(channel, contour, each_s)) for each_s in (near_s, 0))
    if before < _LOUDER * here:
        return None
    delay = search.template.delay(channel, (-latest_s, -soonest_s), near_s)
    return -delay.delay_s if delay.confidence > 0.8 and delay.sigma_s < _COHERENT_HOPS * view.hop_s else None


def _snr_along(channel: Channel, contour: Contour, lag_s: float) -> np.ndarray:
    return channel.snr.take(cells(channel, contour.time_s + lag_s, contour.freq_hz / channel.bin_hz), mode="clip")


def confirmed_part(view: ArrayView, contour: Contour, lags_s: dict[int, float]) -> slice:
    """Return the run of a contour's points that is there. A tracer may have run on into another animal's whistle."""
    level = np.zeros(len(contour.time_s))
    for other, lag_s in lags_s.items():
        level += np.log1p(np.minimum(_snr_along(view.live[other], contour, lag_s), 10)) - _NOISE_LEVEL
    start, stop, _ = best_run(level - 0.5 * level.mean()).indices(len(level))
    if stop - start < FEWEST_POINTS:
        return slice(0, len(level))
    faint = _FAINT * level[start:stop].mean()
    cut_before = start >= FEWEST_POINTS and level[:start].mean() < faint
    cut_after = len(level) - stop >= FEWEST_POINTS and level[stop:].mean() < faint
    return slice(start if cut_before else 0, stop if cut_after else len(level))
