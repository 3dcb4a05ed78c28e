"""Coarse lags: the log likelihood ratio of a tone in each cell, summed along a contour at every lag.

This is the coherence print of Cuesta (2017) with the noise cells left out. It needs no coherence, so it survives
Doppler and echoes, and it is good to about a hop.
"""

import numpy as np

from stenella.compiled import kernel
from stenella.records import Channel, Contour, Curve

NOISE_NATS, NOISE_DEVIATION = -0.72, 0.9  # of one point of a slide over noise alone

_GUARD_BINS, _FLANK_BINS, _FLANK_FRAMES = 2, 6, 5
# These turn sums of flank amplitudes into a level that noise alone, of mean amplitude 0.886, seldom takes past 1.
_LASTING = 0.93 / (0.886 * _FLANK_BINS)
_BRIEF = np.float32(0.78 / (0.886 * 2 * _FLANK_BINS))
_PEAK_HOPS = 3  # the fine stage looks 4 hops to each side, so nearer peaks need no lag of their own


def slide(contour: Contour, channel: Channel, low_s: float, high_s: float) -> Curve:
    """The log likelihood ratio that `channel` holds the contour, at lags a hop apart that cover `low_s` to `high_s`."""
    hop_s = channel.hop_s
    time_s = contour.start_s + hop_s * np.arange(round(contour.duration_s / hop_s) + 1)
    bins = np.interp(time_s, contour.time_s, contour.freq_hz) / channel.bin_hz
    unshifted = (contour.start_s - channel.start_s) / hop_s
    first, last = round(unshifted + low_s / hop_s), round(unshifted + high_s / hop_s)
    score = np.zeros(last - first + 1, np.float32)
    _sum_along(channel.snr, first, bins, score)
    return Curve((np.arange(first, last + 1) - unshifted) * hop_s, score)


def peaks(score: np.ndarray, count: int, apart: int = _PEAK_HOPS) -> list[int]:
    """The highest local maxima that are more than `apart` samples from any higher one, highest first."""
    found = np.empty(count, np.int64)
    return found[: _peaks(np.ascontiguousarray(score, np.float32), apart, found)].tolist()


@kernel
def _peaks(score: np.ndarray, apart: int, found: np.ndarray) -> int:
    for count in range(len(found)):
        best, height = -1, np.float32(-np.inf)
        for at in range(len(score)):
            if score[at] > height and score[at] >= max(score[max(at - 1, 0)], score[min(at + 1, len(score) - 1)]):
                free = True
                for earlier in range(count):
                    free &= abs(at - found[earlier]) > apart
                if free:
                    best, height = at, score[at]
        if best < 0:
            return count
        found[count] = best
    return len(found)


@kernel
def _nats(snr: np.float32) -> np.float32:
    """The log likelihood ratio of a tone 3 dB above the noise, ln I0(2 sqrt(2 snr)) - 2, within 0.15 up to 10 dB.

    Above that it grows as the fourth root, so that one loud cell cannot outvote a whole faint call.
    """
    return np.float32(10.2) * np.sqrt(np.sqrt(snr + np.float32(2))) - np.float32(14)


def contrast(snr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's power over the louder of its two flanks, and the evidence that this gives: both (frame, bin).

    Passing ships, fish and divers raise humps that last too briefly to count as background. A tone is narrower.
    """
    frames, bins = snr.shape
    flanks = np.empty((frames, bins + _FLANK_BINS + 2 * _GUARD_BINS + 1), np.float32)
    sharp, nats = np.empty_like(snr), np.empty_like(snr)
    _contrast(
        snr,
        flanks,
        np.zeros(flanks.shape[1], np.float32),
        np.ones(flanks.shape[1] + _FLANK_BINS, np.float32),
        sharp,
        nats,
    )
    return sharp, nats


@kernel
def _contrast(
    snr: np.ndarray, flanks: np.ndarray, total: np.ndarray, roots: np.ndarray, sharp: np.ndarray, nats: np.ndarray
) -> None:
    frames, bins = snr.shape
    pad, across = np.uint64(_FLANK_BINS + _GUARD_BINS), np.uint64(_FLANK_BINS + 2 * _GUARD_BINS + 1)
    for frame in range(-_FLANK_FRAMES, frames):
        newest, oldest = frame + _FLANK_FRAMES, frame - _FLANK_FRAMES - 1
        if newest < frames:
            for at in range(np.uint64(bins)):
                roots[pad + at] = np.sqrt(snr[newest, at])  # amplitudes, in which a loud neighbour weighs less
            for at in range(np.uint64(len(total))):
                flank = np.float32(0)
                for offset in range(_FLANK_BINS):
                    flank += roots[at + np.uint64(offset)]
                flanks[newest, at] = flank
                total[at] += flank
        if oldest >= 0:
            for at in range(len(total)):
                total[at] -= flanks[oldest, at]
        if frame >= 0:
            lasting = np.float32(_LASTING / (min(newest, frames - 1) - max(oldest, -1)))
            for at in range(np.uint64(bins)):
                slow = lasting * (total[at] if total[at] > total[at + across] else total[at + across])
                brief = _BRIEF * (flanks[frame, at] + flanks[frame, at + across])
                level = slow if slow > brief else brief
                sharp[frame, at] = snr[frame, at] / (level * level if level > 1 else np.float32(1))
            for at in range(bins):
                nats[frame, at] = _nats(sharp[frame, at])


@kernel
def _sum_along(snr: np.ndarray, first_frame: int, bins: np.ndarray, out: np.ndarray) -> None:
    """Add to out[k] the evidence along fractional `bins`, one to a frame from `first_frame + k`.

    Cells outside the spectrogram say nothing either way.
    """
    for point in range(len(bins)):
        below = int(bins[point])
        if below < 0 or below + 1 >= snr.shape[1]:
            continue
        above_share = np.float32(bins[point] - below)
        frame = first_frame + point
        for shift in range(max(-frame, 0), min(len(out), len(snr) - frame)):
            low, high = snr[frame + shift, below], snr[frame + shift, below + 1]
            out[shift] += _nats(low + above_share * (high - low))
