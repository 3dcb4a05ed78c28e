"""Delays of whatever fills a box of time and frequency: a click, a fish's pulse, a trill, a pulsed call, a playback.

This is generalised cross-correlation (Knapp and Carter 1976) with a weight for each cell of the STFT. Cells at the
noise's level are masked out, and loud frequencies are evened out as in the phase transform. The correlation's envelope
is searched first. At each of its peaks the two STFTs are aligned, and their cross-spectrum gives three estimates:

- the peak of the envelope, which needs no particular phase;
- the nearest peak of the carrier, of either polarity, which is sharper but may be a cycle out;
- the peak of the frames' envelopes summed along a line, which survives Doppler and a wandering phase.

Frequencies are in bins, and times and lags in frame lengths, so that their product is in cycles.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from stenella.delays.ambiguity import MOST_STRETCH, STRETCH_SIGMA
from stenella.delays.baseband import samples_from
from stenella.delays.chooser import Candidate, Features, reach_of
from stenella.delays.gcc import parabolic_peak
from stenella.delays.phasors import phasors, power_of
from stenella.delays.sliding import peaks
from stenella.dsp import hann, stft
from stenella.records import Channel
from stenella.whistles.boxes import Box

_KNEE_SNR = 10  # below this a cell is weighted by its SNR, as is best in noise; above it, echoes are the greater error
_EVENED = 0.03  # frequencies within 15 dB of the loudest are brought to one level
_OWN_FLOOR, _OTHER_FLOOR = 0.1, 0.3  # the least gain of a masked cell
_PEAKS, _LEAST_SHARE = 3, 0.45  # of the envelope; the latter is of the best peak's height
_LINE_FRAMES, _MOST_STRETCHES = 24, 41
_CELL_OVERLAP = 2  # neighbouring cells share their noise, so that only half of them are independent
_GRID = np.linspace(-1, 1, 41)
_SMOOTHING = np.array([0.25, 0.5, 0.25], np.float32)


@dataclass(frozen=True, slots=True)
class MaskedTemplate:
    """The cells of a box on one hydrophone. They are whitened, so that noise has unit power in each."""

    channel: Channel
    first: int  # the sample at which the first frame starts
    bins: slice
    cells: np.ndarray  # (frame, bin) masked
    power: np.ndarray  # (frame, bin) unmasked, and smoothed
    knee: np.ndarray  # (bin,) the power above which a cell counts little more
    wave: np.ndarray  # the analytic signal of `cells`
    middle_s: float  # the centroid of their energy


class _Moments(NamedTuple):
    centroid: float
    bandwidth: float
    duration: float


def cut_template(channel: Channel, box: Box) -> MaskedTemplate | None:
    """Mask the sound in a box, with a frame to spare at each end. None if the channel holds nothing there."""
    hop, width = round(channel.hop_s * channel.rate_hz), len(channel.noise) - 1
    low = max(int(box.low_hz / channel.bin_hz), 0) // 2 * 2  # even, or frames a hop apart would alternate in sign
    bins = slice(low, min(math.ceil(min(box.high_hz / channel.bin_hz, width)) + 1, width))
    start_s, end_s = np.clip(
        [box.start_s, box.end_s], channel.start_s, channel.start_s + len(channel.snr) * channel.hop_s
    )
    first = round((start_s - channel.start_s) * channel.rate_hz) - 2 * hop
    if bins.stop - bins.start < 2:
        return None
    cells = _whitened(channel, first, math.ceil((end_s - start_s) / channel.hop_s) + 3, bins)
    if not cells.any():
        return None
    power = _smoothed(cells)
    knee = _KNEE_SNR + power.max(axis=0) + _EVENED * power.max()
    cells *= _gains(power, knee, _OWN_FLOOR)
    middle = np.average(np.arange(1, len(cells) + 1), weights=power_of(cells).sum(axis=1) + 1e-30)
    middle_s = channel.start_s + (first + float(middle) * hop) / channel.rate_hz
    return MaskedTemplate(channel, first, bins, cells, power, knee, _analytic(cells), middle_s)


def candidates(
    template: MaskedTemplate, other: Channel, bounds_s: tuple[float, float], at_s: float, near_s: float | None = None
) -> list[Candidate]:
    """The candidates for the delay within `bounds_s`, as it is when the template's hydrophone is at time `at_s`.

    The best peak within a hop of `near_s` is among them, even if some other sound makes much higher ones.
    """
    own, hop_s = template.channel, other.hop_s
    own_start_s, margin = own.start_s + template.first / own.rate_hz, 2
    first = round((own_start_s + bounds_s[0] - margin * hop_s - other.start_s) * other.rate_hz)
    frames = len(template.cells) + math.ceil((bounds_s[1] - bounds_s[0]) / hop_s) + 2 * margin
    cells = _whitened(other, first, frames, template.bins)
    if cells.shape[1] < 2 or not cells.any():
        return []
    power = _smoothed(cells)
    louder = np.clip(power.max() / template.power.max(), 1, 30)
    wave = _analytic(_widened(cells / np.sqrt(power + louder * template.knee[: cells.shape[1]]), template))
    size = fft.next_fast_len(len(wave))
    correlation = fft.ifft(fft.fft(wave, size) * fft.fft(template.wave, size).conj())
    envelope = np.abs(correlation[: len(wave) - len(template.wave) + 1])
    step_s = hop_s * (frames + 1) / len(wave)
    start_s = other.start_s + first / other.rate_hz - own_start_s
    low, high = (round((edge_s - start_s) / step_s) for edge_s in bounds_s)
    tops = [low + index for index in peaks(envelope[low : high + 1], _PEAKS + 1, 2)]
    if not envelope[tops[0]] > 0:
        return []

    own_onset, rise = _onset(template.wave)
    onset = tops[0] + _onset(wave[tops[0] : tops[0] + len(template.wave)])[0] - own_onset
    moments, typical, found = _moments(template), float(np.median(envelope)) + 1e-20, []
    resolution_s = 2 * hop_s / (2 * np.pi * moments.bandwidth)
    shared = {
        "masked": 1,
        "reach": reach_of(bounds_s, hop_s),
        "searched": math.log(1 + (bounds_s[1] - bounds_s[0]) / resolution_s),
        "cycles": math.log(min((bounds_s[1] - bounds_s[0]) / (2 * hop_s) * moments.centroid, 100) + 0.01),
        "bandwidth": math.log(moments.bandwidth),
        "centroid": math.log(moments.centroid / moments.bandwidth),
        "duration": math.log(moments.duration),
        "slip": math.asinh(2 * np.pi * STRETCH_SIGMA * moments.duration * moments.centroid),
        "rise": rise,
    }
    followed = [top for top in tops[:_PEAKS] if envelope[top] >= _LEAST_SHARE * envelope[tops[0]]]
    if near_s is not None:
        start, stop = (min(max(round((near_s + each_s - start_s) / step_s), low), high) for each_s in (-hop_s, hop_s))
        if (near := start + int(envelope[start : stop + 1].argmax())) not in followed and envelope[near] > 0:
            followed.append(near)
    for rank, top in enumerate(followed):
        rival = max((float(envelope[each]) for each in tops if each != top), default=0)
        described = shared | {
            "peak_share": float(envelope[top] / envelope[tops[0]]),
            "peak_lead": math.log(envelope[top] / max(rival, 0.05 * envelope[top])),
            "peak_z": math.log(min(envelope[top] / typical, 1e3) + 0.1),
            "peak_order": math.asinh((top - tops[0]) * step_s / resolution_s) / 3,
            "from_onset": math.asinh(abs(top - onset) * step_s / resolution_s / 3),
        }
        lag_s = start_s + (parabolic_peak(envelope, top) if low < top < high else top) * step_s
        match = _CrossSpectrum(template, other, lag_s, moments, described)
        found += [*match.coherent(), *(match.moving(at_s) if rank == 0 else ())]
    return [each for each in found if bounds_s[0] - 3 * each.sigma_s <= each.delay_s <= bounds_s[1] + 3 * each.sigma_s]


class _CrossSpectrum:
    """The weighted cross-spectrum of a template and another hydrophone, aligned to the sample nearest one lag."""

    def __init__(
        self, template: MaskedTemplate, other: Channel, lag_s: float, moments: _Moments, features: Features
    ) -> None:
        own, self._moments, self._frame_s = template.channel, moments, 2 * other.hop_s
        self._start_s = own.start_s + template.first / own.rate_hz
        first = round((self._start_s + lag_s - other.start_s) * other.rate_hz)
        self._lag_s = other.start_s + first / other.rate_hz - self._start_s
        cells = _widened(_whitened(other, first, len(template.cells), template.bins), template)
        power, weight = _smoothed(cells), power_of(template.cells) + np.float32(1e-20)
        own_snr, snr = (float(np.average(each, weights=weight)) for each in (template.power, power))
        cells *= _gains(power, _KNEE_SNR + (template.knee - _KNEE_SNR) * np.float32(snr / own_snr), _OTHER_FLOOR)
        self._cross = cells * template.cells.conj()
        self._freq = np.arange(template.bins.start, template.bins.stop, dtype=float)
        size = np.abs(self._cross).astype(float)
        self._total, self._energy = float(size.sum()) + 1e-30, float(np.square(size).sum()) + 1e-60
        self._features = features | {
            "own_snr": math.log(min(own_snr, 1e4) + 0.1),
            "other_snr": math.log(min(snr, 1e4) + 0.1),
            "cells": math.log(self._total**2 / self._energy + 1),
            "likeness": self._total / math.sqrt(float(weight.sum()) * float(power_of(cells).sum()) + 1e-30),
        }
        self._coherent_height = 0.0

    def coherent(self) -> Iterator[Candidate]:
        """The peak of the envelope, and the carrier's peak of each polarity that lies nearest to it."""
        spectrum, (centroid, bandwidth, _) = self._cross.sum(axis=0), self._moments
        lags = _GRID * min(0.2 / bandwidth, 0.4)
        envelope = np.abs(phasors(np.outer(lags, self._freq)) @ spectrum)
        middle = _interpolated(lags, envelope)
        turned = self._cross * phasors(middle * self._freq)
        turned *= np.exp(-1j * np.angle(turned.sum())).astype(np.complex64)
        mean = float(np.abs(spectrum) @ self._freq) / (float(np.abs(spectrum).sum()) + 1e-30)
        middle_sigma = _sigma(turned, self._freq - mean)
        self._coherent_height = height = float(envelope.max())
        self._features["ambiguity"] = math.log(middle_sigma * centroid + 1e-4)
        yield self._candidate(middle, middle_sigma, height, envelope=1)

        lags = middle + _GRID * min(0.6 / centroid, 0.4)
        carrier = (phasors(np.outer(lags, self._freq)) @ spectrum).real
        for sign in (1, -1):
            lag, top = _interpolated(lags, sign * carrier), float((sign * carrier).max())
            for _ in range(2):  # Newton's method
                turned = sign * self._cross * phasors(lag * self._freq)
                slope, bend = turned.sum(axis=0).imag @ self._freq, turned.sum(axis=0).real @ self._freq**2
                lag -= float(np.clip(slope / (2 * np.pi * max(bend, 1e-30)), lags[0] - lags[1], lags[1] - lags[0]))
            if top > 0.6 * height:
                yield self._candidate(
                    lag,
                    _sigma(turned, self._freq),
                    top,
                    carrier=1,
                    inverted=sign < 0,
                    from_envelope=math.asinh(abs(lag - middle) / middle_sigma),
                    carrier_lead=math.asinh(100 * math.log(top / max(float((-sign * carrier).max()), 0.1 * top))),
                )

    def moving(self, at_s: float) -> Iterator[Candidate]:
        """The straight line of lag against time along which the loudest frames' correlations have most power."""
        frames = np.argsort(-np.abs(self._cross).sum(axis=1))[:_LINE_FRAMES]
        cross, size = self._cross[frames], fft.next_fast_len(2 * len(self._freq))
        time = (frames + 1) / 2 - (at_s - self._start_s) / self._frame_s
        power = power_of(fft.ifft(cross, size))
        count = min(math.ceil(MOST_STRETCH * np.abs(time).max() * size), _MOST_STRETCHES // 2)
        stretches, lags = (
            np.linspace(-MOST_STRETCH, MOST_STRETCH, 2 * count + 1),
            np.arange(-(size // 4), size // 4 + 1),
        )
        rows = np.lib.stride_tricks.sliding_window_view(np.tile(power, 2), len(lags), axis=1)
        shifts = (np.rint(np.outer(stretches, time) * size).astype(int) + lags[0]) % size
        lines = rows[np.arange(len(frames)), shifts].sum(axis=1) * (
            1 - 0.005 * (stretches[:, None] / STRETCH_SIGMA) ** 2
        )
        row, column = np.unravel_index(lines.argmax(), lines.shape)
        lag, stretch = float(lags[column] / size), float(stretches[row])

        # Gauss-Newton steps on the lag and the stretch, with each frame's own phase left free.
        weight = np.abs(cross) + np.float32(1e-20)
        freq = self._freq - (weight @ self._freq / weight.sum(axis=1))[:, None]
        design, prior = np.stack([np.ones_like(time), time]), np.diag([16, STRETCH_SIGMA**-2])
        for _ in range(3):
            turned = cross * phasors(np.outer(lag + stretch * time, self._freq))
            turned *= np.exp(-1j * np.angle(turned.sum(axis=1, keepdims=True))).astype(np.complex64)
            bend = np.maximum((turned.real * freq**2).sum(axis=1), 0.2 * (weight * freq**2).sum(axis=1))
            information = bend / bend.sum() / _sigma(turned, freq) ** 2
            residual = -(turned.imag * freq).sum(axis=1) / (2 * np.pi * bend + 1e-30)
            covariance = np.linalg.inv((design * information) @ design.T + prior)
            step = covariance @ (design @ (information * residual) - prior @ [0, stretch])
            lag, stretch = lag + float(np.clip(step[0], -1 / size, 1 / size)), stretch + float(step[1])
        height = float(turned.real.sum()) * self._total / float(weight.sum())
        yield self._candidate(
            lag,
            math.sqrt(covariance[0, 0]),
            height,
            moving=1,
            moving_gain=math.log(height / (self._coherent_height + 1e-30) + 1e-3),
            stretch=math.asinh(abs(stretch) / STRETCH_SIGMA * 2),
            stretch_sigma=math.log(covariance[1, 1] / STRETCH_SIGMA**2) / 2,
        )

    def _candidate(self, lag: float, sigma: float, height: float, **more: float) -> Candidate:
        features = {
            "coherence": height / self._total,
            "misfit": math.log(max(1 - height / self._total, 0.003)),
            "cells_z": math.asinh(height**2 / self._energy / 5),
        }
        return Candidate(self._lag_s + lag * self._frame_s, sigma * self._frame_s, self._features | features | more)


def _whitened(channel: Channel, first: int, frames: int, bins: slice) -> np.ndarray:
    hop, bins = round(channel.hop_s * channel.rate_hz), slice(bins.start, min(bins.stop, len(channel.noise)))
    samples = samples_from(channel, first - hop, (frames + 3) * hop)[hop:-hop]
    return stft(samples, hann(2 * hop), hop)[:, bins] / np.sqrt(channel.noise[bins] + 1e-35).astype(np.float32)


def _widened(cells: np.ndarray, template: MaskedTemplate) -> np.ndarray:
    """With zeros for the bins that a slower recorder lacks."""
    missing = template.cells.shape[1] - cells.shape[1]
    return np.pad(cells, ((0, 0), (0, missing))) if missing else cells


def _smoothed(cells: np.ndarray) -> np.ndarray:
    return ndimage.correlate1d(power_of(cells), _SMOOTHING, axis=1)


def _gains(power: np.ndarray, knee: np.ndarray, floor: float) -> np.ndarray:
    """A Wiener mask that noise alone seldom opens, times a soft limiter."""
    return np.maximum(1 - 2 / (power + np.float32(1e-20)), floor) / np.sqrt(power + knee)


def _analytic(cells: np.ndarray) -> np.ndarray:
    """The inverse STFT of one band, shifted down to zero and sampled at twice the rate that its width needs."""
    hop = fft.next_fast_len(max(cells.shape[1], 8))
    frames, wave = fft.ifft(cells, 2 * hop), np.zeros((len(cells) + 1, hop), np.complex64)
    wave[:-1] += frames[:, :hop]
    wave[1:] += frames[:, hop:]
    return wave.ravel()


def _onset(wave: np.ndarray) -> tuple[int, float]:
    """The first sample at a fifth of the peak power, and the log of the peak over the mean power before that."""
    power = power_of(wave) + 1e-30
    index = int((power >= 0.2 * power.max()).argmax())
    return index, min(math.log(power.max() / power[: max(index, 1)].mean()), 8) / 2


def _moments(template: MaskedTemplate) -> _Moments:
    power = power_of(template.cells).astype(float) + 1e-30
    freq, time = np.arange(template.bins.start, template.bins.stop), np.arange(len(power)) / 2
    by_bin, by_frame = power.sum(axis=0) / power.sum(), power.sum(axis=1) / power.sum()
    centroid, middle = float(by_bin @ freq), float(by_frame @ time)
    bandwidth, duration = math.sqrt(by_bin @ (freq - centroid) ** 2), math.sqrt(by_frame @ (time - middle) ** 2)
    return _Moments(max(centroid, 0.5), max(bandwidth, 0.3), max(duration, 0.1))


def _interpolated(lags: np.ndarray, score: np.ndarray) -> float:
    return float(lags[0] + parabolic_peak(score, int(score.argmax())) * (lags[1] - lags[0]))


def _sigma(cross: np.ndarray, freq: np.ndarray) -> float:
    """The standard error of a lag from the scatter of the cells' phases, which are zero on average at that lag."""
    bend = max(float((cross.real * freq**2).sum()), 0.2 * float((np.abs(cross) * freq**2).sum())) + 1e-30
    scatter = math.sqrt(_CELL_OVERLAP * float(np.square(cross.imag * freq).sum()))
    return min(max(scatter / (2 * np.pi * bend), 1e-6), 1.0)
