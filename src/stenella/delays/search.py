"""Search two hydrophones together for a tonal call that may be too faint to trace on either.

Every promising scrap of ridge on one is slid over the other. At the best lags their evidence is added, and the
ridge is traced anew through the sum, where it stands twice as high.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stenella.delays.evidence import NOISE_DEVIATION, NOISE_NATS, contrast
from stenella.delays.ridges import Ridge, best_ridges, padded
from stenella.delays.sliding import peaks, slide
from stenella.dsp import best_run
from stenella.records import Channel, Contour

_LOUD_NATS = 40  # noise alone reaches about 15; a ridge this good overshadows the paths that end after it
_LOUD_CELL_NATS, _MOST_RIDGES = 5.0, 32  # the loudest cell of a frame of noise has about 3.5
_EMPTY = 1e-6  # bins 60 dB under most hold only what a codec left, which may be the same on both channels
_LEAD_NATS = 15  # a scrap counts for no more than this above what the other hydrophone gives it
_CLEAR_SIGMAS = 4.2
_ROOM_FRAMES, _ROOM_BINS = 64, 32  # how far the joint trace may grow beyond its scrap
_SHORTEST_FRAMES, _LONGEST_FRAMES = 6, 1024
_SMOOTHING = np.array([1, 4, 8, 10, 8, 4, 1]) / 36


@dataclass(frozen=True, slots=True)
class Heard:
    """A hydrophone with its evidence inside the band, and its own best ridges."""

    channel: Channel
    sharp: Channel  # the same, with each cell's contrast for its SNR
    first_bin: int
    evidence: np.ndarray
    ridges: list[Ridge]
    throughout: bool  # whether the whole clip was searched for them

    @property
    def best_nats(self) -> float:
        return self.ridges[0].score if self.ridges else 0.0


class Sighting(NamedTuple):
    """A contour that both hydrophones may hold."""

    louder: int  # the hydrophone, 0 or 1, in whose time the contour is given
    contour: Contour
    lag_s: float  # arrival at the other minus arrival at the louder
    nats: float

    @property
    def delay_s(self) -> float:
        """Arrival at the second hydrophone minus arrival at the first."""
        return -self.lag_s if self.louder else self.lag_s


def listen(channel: Channel) -> Heard:
    """Find ridges only around a plainly loud sound, if there is one, which is five times as quick."""
    first_bin = int(channel.band_hz[0] / channel.bin_hz)
    sharp, nats = contrast(channel.snr)
    evidence = nats[:, first_bin:-1]  # noise in the Nyquist bin is not exponential
    noise = channel.noise[first_bin:-1]
    evidence[:, np.flatnonzero(noise < _EMPTY * np.sort(noise)[len(noise) * 3 // 4])] = NOISE_NATS
    gains = np.minimum(evidence.max(axis=1) - _LOUD_CELL_NATS, 3)
    loud = best_run(gains)
    heard = Heard(channel, replace(channel, snr=sharp), first_bin, evidence, [], gains[loud].sum() < _LOUD_NATS / 2)
    if heard.throughout:
        return replace(heard, ridges=_ridges(evidence, _MOST_RIDGES))
    start = max(loud.start - _ROOM_FRAMES // 2, 0)
    ridges = _ridges(evidence[start : loud.stop + _ROOM_FRAMES // 2], 3)
    ridges = [each._replace(first_frame=each.first_frame + start) for each in ridges if each.score > _LOUD_NATS / 2]
    return replace(heard, ridges=ridges)


def listen_again(heard: Heard) -> Heard:
    """Search the whole clip, and add the ridges that a loud one overshadowed."""
    ridges = heard.ridges if heard.throughout else _ridges(heard.evidence, _MOST_RIDGES)
    if loud := [ridge for ridge in ridges if ridge.score >= _LOUD_NATS]:
        evidence = heard.evidence.copy()
        for ridge in loud:
            frames = ridge.first_frame + np.arange(len(ridge.bins))[:, None]
            evidence[frames, np.clip(ridge.bins[:, None] + np.arange(-3, 4), 0, evidence.shape[1] - 1)] = -1
        ridges = loud + _ridges(evidence, _MOST_RIDGES)
    return replace(heard, ridges=ridges, throughout=True)


def _ridges(evidence: np.ndarray, count: int) -> list[Ridge]:
    field, inside = padded(*evidence.shape)
    inside[:] = evidence
    return best_ridges(field, count)


def sightings(pair: tuple[Heard, Heard], max_delay_s: float, *, scraps: int, traces: int) -> list[Sighting]:
    """Slide each hydrophone's best `scraps`, retrace the best `traces` of them, and return those that differ."""
    leads, traced = [], list[Sighting]()
    for side, heard in enumerate(pair):
        for ridge in (piece for whole in heard.ridges[:scraps] for piece in _pieces(whole)):
            contour = _contour(heard, ridge.first_frame, ridge.bins)
            curve = slide(contour, pair[1 - side].sharp, -max_delay_s, max_delay_s)
            for index in peaks(curve.score, 3) if ridge.score > _LOUD_NATS else [int(curve.score.argmax())]:
                nats = _shared(ridge.score, float(curve.score[index]))
                leads.append(Sighting(side, contour, float(curve.lag_s[index]), nats))
                # A loud contour needs no retracing, and reveals a call fainter than the evidence was made for.
                sigmas = (curve.score[index] - NOISE_NATS * len(ridge.bins)) / (
                    NOISE_DEVIATION * len(ridge.bins) ** 0.5
                )
                if ridge.score > 3 * len(ridge.bins) and sigmas > _CLEAR_SIGMAS and sigmas**2 / 2 > curve.score[index]:
                    traced.append(leads.pop()._replace(nats=_shared(ridge.score, float(sigmas) ** 2 / 2)))
    channel, tried = pair[0].channel, 0
    for lead in sorted(leads, key=lambda each: -each.nats):
        if tried < traces and not any(_same(lead, other, channel, hops=1.5) for other in traced):
            traced += _retrace(pair, lead, max_delay_s)
            tried += 1
    distinct: list[Sighting] = []
    for sighting in sorted(traced, key=lambda each: -each.nats):
        if not any(_same(sighting, other, channel, hops=2.5) for other in distinct):
            distinct.append(sighting)
    return distinct


def _shared(nats: float, other_nats: float) -> float:
    return min(nats + other_nats, 2 * min(nats, other_nats) + _LEAD_NATS)


def _retrace(pair: tuple[Heard, Heard], lead: Sighting, max_delay_s: float) -> list[Sighting]:
    heard, hop_s = pair[lead.louder], pair[0].channel.hop_s
    own, other, lag = heard.evidence, pair[1 - lead.louder].evidence, round(lead.lag_s / hop_s)
    first = round((lead.contour.start_s - heard.channel.start_s) / hop_s)
    start = max(first - _ROOM_FRAMES, 0, -lag)
    stop = min(first + len(lead.contour.time_s) + _ROOM_FRAMES, len(own), len(other) - lag)
    bins = lead.contour.freq_hz / heard.channel.bin_hz - heard.first_bin
    low, high = max(int(bins.min()) - _ROOM_BINS, 0), min(int(bins.max()) + _ROOM_BINS, own.shape[1])
    if stop - start < 2:
        return []
    field, both = padded(stop - start, high - low)
    one, two = own[start:stop, low:high], other[start + lag : stop + lag, low:high]
    np.minimum(one + two, 2 * np.minimum(one, two) + _LEAD_NATS, out=both)  # keeps off what only one of them holds
    # Noise that both share, such as a ship's, would be counted twice.
    both *= 1 / (1 + _correlation(np.minimum(one[::2], 2), np.minimum(two[::2], 2)))

    found = []
    for joint in (piece for whole in best_ridges(field, 1) for piece in _pieces(whole)):
        cells = (joint.first_frame + np.arange(len(joint.bins)), joint.bins)
        nats, other_nats = float(one[cells].sum()), float(two[cells].sum())
        side, frame, sign = (lead.louder, start, 1) if nats >= other_nats else (1 - lead.louder, start + lag, -1)
        contour = _contour(pair[side], frame + joint.first_frame, joint.bins + low)
        window_s = np.clip((sign * lag + np.array([-3, 3])) * hop_s, -max_delay_s, max_delay_s)
        near = slide(contour, pair[1 - side].sharp, *window_s)
        share = _shared(nats, other_nats) / max(nats + other_nats, 1)
        found.append(Sighting(side, contour, float(near.lag_s[near.score.argmax()]), joint.score * share))
    return found


def _correlation(one: np.ndarray, two: np.ndarray) -> float:
    one, two = (one - one.mean()).ravel(), (two - two.mean()).ravel()
    return max(float(one @ two) / (float(np.sqrt((one @ one) * (two @ two))) + 1e-9), 0)


def _pieces(ridge: Ridge) -> list[Ridge]:
    """Cut a loud path where it bridges noise or faint echoes, as it will to reach another call."""
    if ridge.score < _LOUD_NATS:
        return [ridge] if ridge.score > 0 and len(ridge.bins) >= _SHORTEST_FRAMES else []
    toll = 0.25 * max(float(np.sort(ridge.gains)[len(ridge.gains) * 4 // 5]) - 2.5, 0)
    pieces, start, stop, total, top = [], 0, 0, 0.0, 0.0
    for frame, gain in enumerate([*(ridge.gains - toll).tolist(), -np.inf]):
        total += gain
        if total > top:
            stop, top = frame + 1, total
        if total <= 0 or total < top - 12 - 6 * toll or frame - start >= _LONGEST_FRAMES:
            if stop - start >= _SHORTEST_FRAMES and top > _LEAD_NATS:
                gains = ridge.gains[start:stop]
                pieces.append(Ridge(ridge.first_frame + start, ridge.bins[start:stop], gains, float(gains.sum())))
            start, total, top = frame + 1, 0.0, 0.0
    return pieces


def _contour(heard: Heard, first_frame: int, bins: np.ndarray) -> Contour:
    mirrored = np.concatenate([2 * bins[0] - bins[3:0:-1], bins, 2 * bins[-1] - bins[-2:-5:-1]])  # keeps end slopes
    channel = heard.channel
    time_s = channel.start_s + channel.hop_s * np.arange(first_frame, first_frame + len(bins))
    return Contour(time_s, (np.convolve(mirrored, _SMOOTHING, "valid") + heard.first_bin) * channel.bin_hz)


def _same(sighting: Sighting, better: Sighting, channel: Channel, *, hops: float) -> bool:
    """Whether most of a sighting lies on a better one, at much the same lag."""
    if abs(sighting.delay_s - better.delay_s) > hops * channel.hop_s:
        return False
    time_s = sighting.contour.time_s + (sighting.louder != better.louder) * sighting.lag_s
    freq_hz = np.interp(time_s, better.contour.time_s, better.contour.freq_hz, np.inf, np.inf)
    return bool(np.mean(np.abs(freq_hz - sighting.contour.freq_hz) < 3 * channel.bin_hz) > 0.5)
