"""Sounds known only by a box, as Raven and Audacity mark them."""

from dataclasses import dataclass, replace

import numpy as np

from stenella.dsp import best_run
from stenella.records import Channel, Contour

_JUMPS = np.arange(-6, 7)  # bins that a ridge may move in one frame
_JUMP_COST = 0.25  # nats for each bin moved
_NOISE_NATS = 1.4  # a little over what the best path through noise gathers in a frame


@dataclass(frozen=True, slots=True)
class Box:
    """A stretch of time and a band that hold a sound. An unknown band is 0 to infinity."""

    start_s: float
    end_s: float
    low_hz: float = 0.0
    high_hz: float = np.inf

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


Sound = Contour | Box


def delayed(sound: Sound, by_s: float) -> Sound:
    if isinstance(sound, Box):
        return replace(sound, start_s=sound.start_s + by_s, end_s=sound.end_s + by_s)
    return replace(sound, time_s=sound.time_s + by_s)


def on_frames(sound: Sound, channel: Channel) -> Contour | None:
    """Return the part of a sound that the channel holds, with a point and a level at each frame, as if traced.

    A box becomes the strongest ridge inside it.
    """
    first, last = (np.array([sound.start_s, sound.end_s]) - channel.start_s) / channel.hop_s
    frames = np.arange(max(round(first), 0), min(round(last) + 1, len(channel.snr)))
    if len(frames) < 2:
        return None
    if isinstance(sound, Box):
        low_hz, high_hz = max(sound.low_hz, channel.band_hz[0]), min(sound.high_hz, channel.band_hz[1])
        low, high = round(low_hz / channel.bin_hz), min(round(high_hz / channel.bin_hz) + 1, channel.snr.shape[1])
        if low >= high:
            return None
        kept, bins = _ridge(channel.snr[frames, low:high])
        frames, freq_hz = frames[kept], (low + bins) * channel.bin_hz
    else:
        freq_hz = np.interp(channel.start_s + frames * channel.hop_s, sound.time_s, sound.freq_hz)
    bins = np.rint(freq_hz / channel.bin_hz).astype(int)
    held = np.flatnonzero((bins >= 0) & (bins < channel.snr.shape[1]))
    if len(held) < 2:
        return None
    kept = slice(held[0], held[-1] + 1)
    time_s = channel.start_s + frames[kept] * channel.hop_s
    return Contour(time_s, freq_hz[kept], channel.snr_db_at(time_s, freq_hz[kept]))


def _ridge(snr: np.ndarray) -> tuple[slice, np.ndarray]:
    """Return the frames and fractional bins of the best path through (frame, bin), less its ends in noise."""
    evidence = np.log1p(snr)
    sources = np.clip(np.arange(snr.shape[1]) + _JUMPS[:, None], 0, snr.shape[1] - 1)
    costs = _JUMP_COST * np.abs(_JUMPS)[:, None]
    total, steps = evidence[0], np.zeros(snr.shape, np.int8)
    for frame in range(1, len(snr)):
        offers = total[sources] - costs
        steps[frame] = offers.argmax(axis=0)
        total = offers.max(axis=0) + evidence[frame]
    path = np.full(len(snr), total.argmax())
    for frame in range(len(snr) - 1, 0, -1):
        path[frame - 1] = sources[steps[frame, path[frame]], path[frame]]
    frames = np.arange(len(snr))
    kept = best_run(evidence[frames, path] - _NOISE_NATS)
    kept = kept if 3 * (kept.stop - kept.start) > len(snr) + 3 else slice(None)  # a faint call is kept whole
    around = np.clip(path + np.arange(-1, 2)[:, None], 0, snr.shape[1] - 1)
    weights = snr[frames, around] + 1e-6
    return kept, ((around * weights).sum(axis=0) / weights.sum(axis=0))[kept]
