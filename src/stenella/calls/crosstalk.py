"""Crosstalk between the channels of one recorder, which arrives with no delay and would pass for another animal.

Sound from an animal near one hydrophone reaches a distant one later. So a faint, coherent copy at zero lag is
electrical. Its resistive and capacitive gains are fitted on the loudest cells of the spectrogram, and it is subtracted.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import fft

from stenella import dsp
from stenella.records import Channel
from stenella.settings.tracing import Scale
from stenella.site.geometry import Site

_FRAMES = 48  # that are compared
_LOUD_SNR = 200.0  # a cell must be this loud for a leak from it to matter
_STRONGEST_LEAK = 0.2
_GAIN_SIGMAS = np.array([0.1, 0.02])  # of the priors on the two gains, which a narrow call cannot tell apart
_APART_HOPS = 8  # nearer hydrophones hear the same sound in the same frame, and far louder than any leak
_FEWEST_BINS, _FEWEST_CELLS = 6, 16  # in which a leak is heard
_COPY_CORRELATION, _COPY_GAIN = 0.9, 0.5  # a channel this like another, and this much weaker, has no sound of its own
_COPY_CYCLES = 3.0  # across the band, in the time that sound takes between the two


def without_crosstalk(
    channels: Sequence[Channel | None], site: Site, scale: Scale
) -> tuple[list[Channel | None], list[str]]:
    """Return the channels with leaks subtracted and None for any that only copies another, and what was found."""
    cleaned, faults = list(channels), []
    recorders: dict[object, dict[int, Channel]] = {}
    for index, channel in enumerate(channels):
        if channel is not None and len(channel.snr) > _FRAMES:
            key = site.hydrophones[index].files, channel.start_s, len(channel.samples)
            recorders.setdefault(key, {})[index] = channel
    for wired in (each for each in recorders.values() if len(each) > 1):
        layout_m = site.layout_m(next(iter(wired.values())).start_s)
        apart_s = np.linalg.norm(layout_m[:, None] - layout_m, axis=-1) / site.medium.speed_m_s
        for dead, source in _copies(wired, apart_s).items():
            cleaned[dead] = None
            del wired[dead]
            faults.append(
                f"{site.names[dead]} holds only a faint copy of {site.names[source]}'s sound, so it is not used. It "
                "looks like a dead channel that picks up its neighbour: check its hydrophone and cable."
            )
        indices, own = list(wired), list(wired.values())
        gains = np.stack([_leaks(own, at, apart_s[source, indices]) for at, source in enumerate(indices)], -1)
        for at, samples in _unmixed(own, gains).items():
            again = dsp.prepare(
                samples, own[at].rate_hz, scale, start_s=own[at].start_s, working_rate_hz=own[at].rate_hz
            )
            cleaned[indices[at]] = replace(own[at], samples=again.samples, snr=again.snr, noise=again.noise)
        faults += [
            f"{site.names[indices[at]]} leaks into other channels of its recorder. That crosstalk was subtracted."
            for at in np.flatnonzero(gains.any((0, 1)))
        ]
    return cleaned, faults


def _spectra(channels: list[Channel], frames: np.ndarray) -> np.ndarray:
    """Return the spectra (channel, frame, bin) at these frames, which must not be the first or the last."""
    hop = round(channels[0].hop_s * channels[0].rate_hz)
    window = dsp.hann(2 * hop)
    pieces = [each.samples[(frames[:, None] - 1) * hop + np.arange(2 * hop)] * window for each in channels]
    return fft.rfft(pieces)[..., : channels[0].snr.shape[1]]


def _copies(wired: dict[int, Channel], apart_s: np.ndarray) -> dict[int, int]:
    """Return each channel whose background noise is a weaker copy of another's, with that other."""
    indices, channels = np.array(list(wired)), list(wired.values())
    low_hz, high_hz = channels[0].band_hz
    frames = np.linspace(1, len(channels[0].snr) - 3, _FRAMES).astype(int)
    spectra = _spectra(channels, frames)[..., int(low_hz / channels[0].bin_hz) + 1 :].reshape(len(channels), -1)
    phases = np.exp(1j * np.angle(spectra))
    alike = np.abs((phases @ phases.conj().T).real) > _COPY_CORRELATION * spectra.shape[1]
    level = np.median(np.abs(spectra), axis=1)
    copies = alike & (level[:, None] < _COPY_GAIN * level)
    copies &= apart_s[np.ix_(indices, indices)] * (high_hz - low_hz) > _COPY_CYCLES
    return {int(indices[at]): int(indices[(copies[at] * level).argmax()]) for at in np.flatnonzero(copies.any(1))}


def _leaks(channels: list[Channel], source: int, apart_s: np.ndarray) -> np.ndarray:
    """Return the gains (2, channel) with which one channel's samples, and their slope, leak into each of the others."""
    own, gains = channels[source], np.zeros((2, len(channels)))
    targets = np.flatnonzero(apart_s > _APART_HOPS * own.hop_s)
    peak = own.snr[2:-3:2].max(axis=1) if len(targets) else np.zeros(1)
    loud = 2 + 2 * np.flatnonzero(peak > max(_LOUD_SNR, peak.max() / 30))
    if not len(loud):
        return gains
    frames = loud[:: len(loud) // _FRAMES + 1]
    frame, bins = np.nonzero(own.snr[frames] > np.maximum(_LOUD_SNR, own.snr[frames].max(1, keepdims=True) / 10))
    sound, *others = _spectra([own, *(channels[at] for at in targets)], frames)[:, frame, bins].astype(complex)
    design = sound[:, None] * np.stack(
        [np.ones(len(bins)), 1j * np.sin(2 * np.pi * bins * own.bin_hz / own.rate_hz)], 1
    )
    for target, heard in zip(targets, others, strict=True):
        noise, rest = channels[target].noise[bins] + 1e-30, heard
        own_cell = np.abs(heard) < 2 * _STRONGEST_LEAK * np.abs(sound)  # and not a leak from a third channel into both
        for _ in range(4):  # iteratively reweighted, since other sounds fall in some of the cells
            weighted = design.conj().T * own_cell / (noise + np.abs(rest) ** 2 / 3)
            fitted = np.linalg.solve((weighted @ design).real + np.diag(_GAIN_SIGMAS**-2), (weighted @ heard).real)
            rest = heard - design @ fitted
        leak = np.abs(design @ fitted)
        audible = leak**2 > 1.5 * noise
        if (
            audible.sum() >= _FEWEST_CELLS
            and len(np.unique(bins[audible])) >= _FEWEST_BINS
            and np.mean(np.abs(rest[audible]) < np.abs(heard[audible])) > 0.8
            and np.median(leak / np.abs(sound)) < _STRONGEST_LEAK
        ):
            gains[:, target] = fitted
    return gains


def _unmixed(channels: list[Channel], gains: np.ndarray) -> dict[int, np.ndarray]:
    """Return the samples of each channel that others leak into, given the gains (2, target, source)."""
    unmixing = np.linalg.inv(np.eye(len(channels)) + gains[0]).astype(np.float32)
    cleaned = {}
    for target in np.flatnonzero(gains.any((0, 2))).tolist():
        samples = np.zeros_like(channels[target].samples)
        for source in np.flatnonzero(unmixing[target]):
            samples += unmixing[target, source] * channels[source].samples
        for source in np.flatnonzero(gains[1, target]):
            samples -= np.float32(gains[1, target, source]) * np.gradient(channels[source].samples)
        cleaned[target] = samples
    return cleaned
