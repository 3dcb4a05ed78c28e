"""Sounds that a user marks: boxes, as in Raven and Audacity, and lines drawn by hand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenella.dsp import best_run, power_spectrogram
from stenella.records import Channel, Contour

_JUMPS = np.arange(-6, 7)  # bins that a ridge may move in one frame
_JUMP_COST = 0.25  # nats for each bin moved
_NOISE_NATS = 1.4  # a little over what the best path through noise gathers in a frame
_FLANK_BINS = np.array([3, 4, 5, 6])  # to each side of a ridge, where a tone has died away and a pulse has not
_MEAN_ROOT = 0.886  # the mean amplitude of noise of unit power
_FEWEST_FRAMES, _LEAST_SHARE = 6, 0.25  # of a ridge; the latter is of its box
_CHANCE_NATS, _LEAST_NATS = 1.1, 5  # a path's contrast in each frame, and in all, that sea noise seldom exceeds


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

    @classmethod
    def around(cls, contours: Sequence[Contour]) -> "Box":
        """The least box that holds these contours, and the bands of any boxes that they came from."""
        bands_hz = np.array([each.band_hz or (each.freq_hz.min(), each.freq_hz.max()) for each in contours])
        start_s, end_s = min(each.start_s for each in contours), max(each.end_s for each in contours)
        return cls(start_s, end_s, float(bands_hz.min()), float(bands_hz.max()))


Sound = Contour | Box


def delayed(sound: Sound, by_s: float) -> Sound:
    if isinstance(sound, Box):
        return replace(sound, start_s=sound.start_s + by_s, end_s=sound.end_s + by_s)
    return replace(sound, time_s=sound.time_s + by_s)


def on_frames(sound: Sound, channel: Channel) -> Contour | None:
    """Return the part of a sound that the channel holds, with a point and a level at each frame, as if traced.

    A box becomes the strongest ridge inside it. If it holds no ridge, it becomes a contour of the kind `other`, which
    runs at the box's peak frequency from its start to its end. Either way, the contour's `band_hz` is the box's.
    """
    frames = _frames(sound, channel)
    if isinstance(sound, Contour):
        freq_hz = np.interp(channel.start_s + frames * channel.hop_s, sound.time_s, sound.freq_hz)
        return _traced(frames, freq_hz, channel)
    if not len(frames) or sound.low_hz >= channel.band_hz[1]:
        return None
    band_hz = (sound.low_hz, sound.high_hz) if math.isfinite(sound.high_hz) else channel.band_hz
    contour = _ridge_in(frames, band_hz, channel) or _peak_in(sound, frames, band_hz, channel)
    return replace(contour, band_hz=(float(band_hz[0]), float(band_hz[1])))


def snapped(stroke: Contour, channel: Channel, reach_hz: float) -> Contour | None:
    """Return the best ridge within `reach_hz` of a line drawn by hand. Through noise alone it follows the line."""
    if not (drawn := on_frames(stroke, channel)):
        return None
    frames, reach = _frames(drawn, channel), max(round(reach_hz / channel.bin_hz), 1)
    bins = np.rint(drawn.freq_hz / channel.bin_hz).astype(int)[:, None] + np.arange(-reach, reach + 1)
    bins = bins.clip(0, channel.snr.shape[1] - 1)
    snr = channel.snr[frames[:, None], bins]
    pull = 0.05 * np.abs(np.arange(-reach, reach + 1)) / reach
    path = _best_path(np.maximum(np.log1p(snr), _NOISE_NATS + 0.4) - pull)
    rows = np.arange(len(path))
    ridge_hz = (bins[rows, path] + _centroids(snr, path) - path) * channel.bin_hz
    in_noise = (path == reach) & (np.log1p(snr[rows, path]) < _NOISE_NATS + 0.4)
    return _traced(frames, np.where(in_noise, drawn.freq_hz, ridge_hz), channel)


def _frames(sound: Sound, channel: Channel) -> np.ndarray:
    first, last = (np.array([sound.start_s, sound.end_s]) - channel.start_s) / channel.hop_s
    return np.arange(max(round(first), 0), min(round(last) + 1, len(channel.snr)))


def _traced(frames: np.ndarray, freq_hz: np.ndarray, channel: Channel) -> Contour | None:
    """The contour through these points, less any ends that lie outside the spectrogram."""
    bins = np.rint(freq_hz / channel.bin_hz).astype(int)
    held = np.flatnonzero((bins >= 0) & (bins < channel.snr.shape[1]))
    if len(held) < 2:
        return None
    kept = slice(held[0], held[-1] + 1)
    time_s = channel.start_s + frames[kept] * channel.hop_s
    return Contour(time_s, freq_hz[kept], channel.snr_db_at(time_s, freq_hz[kept]))


def _bins(low_hz: float, high_hz: float, channel: Channel) -> slice:
    return slice(max(round(low_hz / channel.bin_hz), 1), min(round(high_hz / channel.bin_hz) + 1, channel.snr.shape[1]))


def _ridge_in(frames: np.ndarray, band_hz: tuple[float, float], channel: Channel) -> Contour | None:
    """The best path through a box, less its ends in noise, if it is long enough and stands above its flanks."""
    bins = _bins(max(band_hz[0], channel.band_hz[0]), min(band_hz[1], channel.band_hz[1]), channel)
    if bins.start >= bins.stop or len(frames) < _FEWEST_FRAMES:
        return None
    snr = channel.snr[frames, bins]
    path = _best_path(np.log1p(snr))
    along = snr[np.arange(len(path)), path]
    sides = bins.start + path[:, None, None] + np.array([[-1], [1]]) * _FLANK_BINS
    flanks = np.sqrt(channel.snr[frames[:, None, None], sides.clip(0, channel.snr.shape[1] - 1)]).mean(axis=2)
    contrast = np.log1p(along / np.maximum(flanks.max(axis=1) ** 2 / _MEAN_ROOT**2, 1)).clip(max=3)
    nats = contrast - _CHANCE_NATS - _JUMP_COST / 2 * np.abs(np.gradient(np.gradient(path)))
    kept = best_run(np.log1p(along) - _NOISE_NATS)
    if kept.stop - kept.start < max(_FEWEST_FRAMES, _LEAST_SHARE * len(frames)) or nats[kept].sum() < _LEAST_NATS:
        return None
    return _traced(frames[kept], (bins.start + _centroids(snr, path)[kept]) * channel.bin_hz, channel)


def _peak_in(box: Box, frames: np.ndarray, band_hz: tuple[float, float], channel: Channel) -> Contour:
    """A flat line where the box stands highest above the background. The channel's own `snr` would hide a pulse."""
    hop, bins = round(channel.hop_s * channel.rate_hz), _bins(*band_hz, channel)
    bins = slice(min(bins.start, channel.snr.shape[1] - 1), max(bins.stop, bins.start + 1))
    first = max(frames[0] - 1, 0)
    power = power_spectrogram(channel.samples[first * hop : (frames[-1] + 1) * hop], hop, len(channel.noise))
    snr = power[frames - first, bins] / (channel.noise[bins] + 1e-35)
    peak, centres_s = int(snr.sum(axis=0).argmax()), channel.start_s + frames * channel.hop_s
    start_s = max(box.start_s, centres_s[0] - channel.hop_s)
    end_s = max(min(box.end_s, centres_s[-1] + channel.hop_s), start_s + 1e-4)
    time_s = np.linspace(start_s, end_s, max(len(frames), 2))
    snr_db = 10 * np.log10(np.interp(time_s, centres_s, snr[:, peak]).clip(0.1))
    return Contour(time_s, np.full(len(time_s), (bins.start + peak) * channel.bin_hz), snr_db, kind="other")


def _best_path(evidence: np.ndarray) -> np.ndarray:
    """The bin in each frame of the path with most evidence, less the cost of its jumps (Viterbi)."""
    sources = np.clip(np.arange(evidence.shape[1]) + _JUMPS[:, None], 0, evidence.shape[1] - 1)
    costs = _JUMP_COST * np.abs(_JUMPS)[:, None]
    total, steps = evidence[0], np.zeros(evidence.shape, np.int8)
    for frame in range(1, len(evidence)):
        offers = total[sources] - costs
        steps[frame] = offers.argmax(axis=0)
        total = offers.max(axis=0) + evidence[frame]
    path = np.full(len(evidence), total.argmax())
    for frame in range(len(evidence) - 1, 0, -1):
        path[frame - 1] = sources[steps[frame, path[frame]], path[frame]]
    return path


def _centroids(snr: np.ndarray, path: np.ndarray) -> np.ndarray:
    """The fractional bin of the power around each point of a path."""
    around = np.clip(path + np.arange(-1, 2)[:, None], 0, snr.shape[1] - 1)
    weights = snr[np.arange(len(snr)), around] + 1e-6
    return (around * weights).sum(axis=0) / weights.sum(axis=0)
