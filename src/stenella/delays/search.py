"""Search two hydrophones together for a tonal call that may be too faint to trace on either.

Every promising piece of ridge on one is slid over the other. At the best lags their evidence is added, and the
ridge is traced anew through the sum, where it stands twice as high.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from stenella.delays.ridges import Ridge, best_ridges, padded
from stenella.delays.sliding import NOISE_DEVIATION, NOISE_NATS, contrast, peaks, slide
from stenella.dsp import best_run
from stenella.records import Channel, Contour

_LOUD_NATS = 40  # noise alone reaches about 15; a ridge this good overshadows the paths that end after it
_LOUD_CELL_NATS, _MOST_RIDGES = 5.0, 32  # the loudest cell of a frame of noise has about 3.5
_EMPTY = 1e-6  # bins 60 dB under most hold only what a codec left, which may be the same on both channels
_LEAD_NATS = 15  # a seed counts for no more than this above what the other hydrophone gives it
_CLEAR_SIGMAS = 4.2
_ROOM_FRAMES, _ROOM_BINS = 64, 32  # how far the joint trace may grow beyond its seed
_SHORTEST_FRAMES, _LONGEST_FRAMES = 6, 1024
_STEADY_PARTS, _BROAD_BINS, _LEAST_RISE = 12, 17, 1.4  # noise alone seldom gives a level above 1.4
_MOST_CELL_NATS, _FAINTER_NATS = 6, 0.1  # while a ridge is extended: the most that a cell gives, and a bonus to each
_SMOOTHING = np.array([1, 4, 8, 10, 8, 4, 1]) / 36


@dataclass(frozen=True, slots=True)
class ToneEvidence:
    """A hydrophone with its evidence inside the band, and its own best ridges."""

    channel: Channel
    sharp: Channel  # the same, with each cell's contrast for its SNR
    first_bin: int
    nats: np.ndarray  # (frame, bin from `first_bin`) the log likelihood ratio of a tone
    ridges: list[Ridge]
    throughout: bool  # whether the whole clip was searched for them

    @property
    def best_nats(self) -> float:
        return self.ridges[0].score if self.ridges else 0.0


class JointRidge(NamedTuple):
    """A contour that both hydrophones may hold."""

    louder: int  # the hydrophone, 0 or 1, in whose time the contour is given
    contour: Contour
    lag_s: float  # arrival at the other minus arrival at the louder
    nats: float

    @property
    def delay_s(self) -> float:
        """Arrival at the second hydrophone minus arrival at the first."""
        return -self.lag_s if self.louder else self.lag_s


def without_steady_sound(channel: Channel) -> Channel:
    """Raise a clip's background to whatever lasts throughout it. The channel's `snr` is changed in place.

    A tone that never starts or stops has no time of arrival. And a lossy codec's holes lower the background of some
    bins, in which ordinary noise would then look like a tone; their neighbours' median gives the true level.
    """
    snr, noise = channel.snr, channel.noise + np.float32(1e-35)
    if not (length := (len(snr) - 2) // _STEADY_PARTS):
        return channel
    steady = snr[1 : 1 + length * _STEADY_PARTS].reshape(_STEADY_PARTS, length, -1).mean(axis=1).min(axis=0)
    sample = np.sort(snr[:: len(snr) // 48 + 1], axis=0)
    broad = ndimage.median_filter(noise * sample[len(sample) // 2] / math.log(2), _BROAD_BINS, mode="nearest") / noise
    level = np.maximum(steady, broad)
    level[level < _LEAST_RISE] = 1
    snr /= level
    return replace(channel, noise=channel.noise * level)


def tone_evidence(channel: Channel) -> ToneEvidence:
    """The evidence and its best ridges. Around a plainly loud sound they are sought there alone, which is quicker."""
    first_bin = int(channel.band_hz[0] / channel.bin_hz)
    sharp, nats = contrast(channel.snr)
    evidence = nats[:, first_bin:-1]  # noise in the Nyquist bin is not exponential
    noise = channel.noise[first_bin:-1]
    evidence[:, np.flatnonzero(noise < _EMPTY * np.sort(noise)[len(noise) * 3 // 4])] = NOISE_NATS
    gains = np.minimum(evidence.max(axis=1) - _LOUD_CELL_NATS, 3)
    loud = best_run(gains)
    own = ToneEvidence(
        channel, replace(channel, snr=sharp), first_bin, evidence, [], gains[loud].sum() < _LOUD_NATS / 2
    )
    if own.throughout:
        return replace(own, ridges=_ridges(evidence, _MOST_RIDGES))
    start = max(loud.start - _ROOM_FRAMES // 2, 0)
    ridges = _ridges(evidence[start : loud.stop + _ROOM_FRAMES // 2], 3)
    ridges = [each._replace(first_frame=each.first_frame + start) for each in ridges if each.score > _LOUD_NATS / 2]
    return replace(own, ridges=ridges)


def searched_fully(own: ToneEvidence) -> ToneEvidence:
    """Search the whole clip, and add the ridges that a loud one overshadowed."""
    ridges = own.ridges if own.throughout else _ridges(own.nats, _MOST_RIDGES)
    if loud := [ridge for ridge in ridges if ridge.score >= _LOUD_NATS]:
        evidence = own.nats.copy()
        for ridge in loud:
            frames = ridge.first_frame + np.arange(len(ridge.bins))[:, None]
            evidence[frames, np.clip(ridge.bins[:, None] + np.arange(-3, 4), 0, evidence.shape[1] - 1)] = -1
        ridges = loud + _ridges(evidence, _MOST_RIDGES)
    return replace(own, ridges=ridges, throughout=True)


def _ridges(evidence: np.ndarray, count: int) -> list[Ridge]:
    field, inside = padded(*evidence.shape)
    inside[:] = evidence
    return best_ridges(field, count)


def joint_ridges(
    pair: tuple[ToneEvidence, ToneEvidence], max_delay_s: float, *, seeds: int, traces: int
) -> list[JointRidge]:
    """Slide each hydrophone's best `seeds`, retrace the best `traces` of them, and return those that differ."""
    leads, traced = [], list[JointRidge]()
    for side, own in enumerate(pair):
        for ridge in (piece for whole in own.ridges[:seeds] for piece in _pieces(whole)):
            contour = _contour(own, ridge.first_frame, ridge.bins)
            curve = slide(contour, pair[1 - side].sharp, -max_delay_s, max_delay_s)
            for index in peaks(curve.score, 3) if ridge.score > _LOUD_NATS else [int(curve.score.argmax())]:
                nats = _shared(ridge.score, float(curve.score[index]))
                leads.append(JointRidge(side, contour, float(curve.lag_s[index]), nats))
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
    distinct: list[JointRidge] = []
    for joint in sorted(traced, key=lambda each: -each.nats):
        if not any(_same(joint, other, channel, hops=2.5) for other in distinct):
            distinct.append(joint)
    return distinct


def _shared(nats: float, other_nats: float) -> float:
    return min(nats + other_nats, 2 * min(nats, other_nats) + _LEAD_NATS)


def _retrace(pair: tuple[ToneEvidence, ToneEvidence], lead: JointRidge, max_delay_s: float) -> list[JointRidge]:
    own, hop_s = pair[lead.louder], pair[0].channel.hop_s
    nats, other, lag = own.nats, pair[1 - lead.louder].nats, round(lead.lag_s / hop_s)
    first = round((lead.contour.start_s - own.channel.start_s) / hop_s)
    start = max(first - _ROOM_FRAMES, 0, -lag)
    stop = min(first + len(lead.contour.time_s) + _ROOM_FRAMES, len(nats), len(other) - lag)
    bins = lead.contour.freq_hz / own.channel.bin_hz - own.first_bin
    low, high = max(int(bins.min()) - _ROOM_BINS, 0), min(int(bins.max()) + _ROOM_BINS, nats.shape[1])
    if stop - start < 2:
        return []
    field, both = padded(stop - start, high - low)
    one, two = nats[start:stop, low:high], other[start + lag : stop + lag, low:high]
    np.minimum(one + two, 2 * np.minimum(one, two) + _LEAD_NATS, out=both)  # keeps off what only one of them holds
    # Noise that both share, such as a ship's, would be counted twice.
    both *= 1 / (1 + _correlation(np.minimum(one[::2], 2), np.minimum(two[::2], 2)))

    found = []
    for joint in (piece for whole in best_ridges(field, 1) for piece in _pieces(whole)):
        cells = (joint.first_frame + np.arange(len(joint.bins)), joint.bins)
        own_nats, other_nats = float(one[cells].sum()), float(two[cells].sum())
        side, frame, sign = (lead.louder, start, 1) if own_nats >= other_nats else (1 - lead.louder, start + lag, -1)
        contour = _contour(pair[side], frame + joint.first_frame, joint.bins + low)
        window_s = np.clip((sign * lag + np.array([-3, 3])) * hop_s, -max_delay_s, max_delay_s)
        near = slide(contour, pair[1 - side].sharp, *window_s)
        share = _shared(own_nats, other_nats) / max(own_nats + other_nats, 1)
        found.append(JointRidge(side, contour, float(near.lag_s[near.score.argmax()]), joint.score * share))
    return found


def extended(ridge: JointRidge, pair: tuple[ToneEvidence, ToneEvidence]) -> JointRidge:
    """The ridge carried on through the plain sum of the two hydrophones' evidence, as far as that supports it.

    The search is cautious, so as not to be led by noise. But a call's faint, steep ends are what time it best. Adding
    the two channels coherently at the fine lag does no better, since echoes turn the phase along the way.
    """
    own, channel, contour = pair[ridge.louder], pair[0].channel, ridge.contour
    other, lag = pair[1 - ridge.louder].nats, round(ridge.lag_s / channel.hop_s)
    frames = np.rint((contour.time_s - channel.start_s) / channel.hop_s).astype(int)
    bins = np.rint(contour.freq_hz / channel.bin_hz).astype(int) - own.first_bin
    start = max(frames[0] - _ROOM_FRAMES, 0, -lag)
    stop = min(frames[-1] + _ROOM_FRAMES, len(own.nats), len(other) - lag)
    low, high = max(bins.min() - 2 * _ROOM_BINS, 0), min(bins.max() + 2 * _ROOM_BINS, other.shape[1])
    held = (frames >= start) & (frames < stop) & (bins >= low) & (bins < high)
    if held.sum() < _SHORTEST_FRAMES:
        return ridge
    field, both = padded(stop - start, high - low)
    np.minimum(own.nats[start:stop, low:high] + other[start + lag : stop + lag, low:high], _MOST_CELL_NATS, out=both)
    both += _FAINTER_NATS
    both[frames[held] - start, bins[held] - low] += 1  # keeps the path on this call
    (best,) = best_ridges(field, 1)
    if len(best.bins) < _SHORTEST_FRAMES:
        return ridge
    return ridge._replace(contour=_contour(own, start + best.first_frame, best.bins + low))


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


def _contour(own: ToneEvidence, first_frame: int, bins: np.ndarray) -> Contour:
    mirrored = np.concatenate([2 * bins[0] - bins[3:0:-1], bins, 2 * bins[-1] - bins[-2:-5:-1]])  # keeps end slopes
    channel = own.channel
    time_s = channel.start_s + channel.hop_s * np.arange(first_frame, first_frame + len(bins))
    return Contour(time_s, (np.convolve(mirrored, _SMOOTHING, "valid") + own.first_bin) * channel.bin_hz)


def _same(ridge: JointRidge, better: JointRidge, channel: Channel, *, hops: float) -> bool:
    """Whether most of a ridge lies on a better one, at much the same lag."""
    if abs(ridge.delay_s - better.delay_s) > hops * channel.hop_s:
        return False
    time_s = ridge.contour.time_s + (ridge.louder != better.louder) * ridge.lag_s
    freq_hz = np.interp(time_s, better.contour.time_s, better.contour.freq_hz, np.inf, np.inf)
    return bool(np.mean(np.abs(freq_hz - ridge.contour.freq_hz) < 3 * channel.bin_hz) > 0.5)
