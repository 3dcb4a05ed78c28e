"""Sound levels from a channel: the background noise in decidecade bands, and each contour's rms level.

Levels are in dB re full scale: ten times the logarithm of the mean square, where a sample of 1.0 is full scale. Adding
the recorder's `full_scale_db` gives dB re 1 µPa.

`Channel.snr` has been divided by a background that changes from frame to frame, so it holds no absolute levels. A
small share of its frames is therefore transformed again.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from stenella import dsp
from stenella.records import Channel, Contour
from stenella.results.activity import ranges
from stenella.settings.tracing import Scale

MICROPASCAL, FULL_SCALE = "1 uPa", "full scale"  # the values of a table's `db_re` column

_NOISE_FRAMES = 192  # in each minute; a band of two bins is then good to about 0.4 dB
_NARROWEST_BINS = 1.8  # a narrower band would hold mostly its neighbours' leakage
_LEVEL_FRAMES = 16  # at least, along a contour that has as many
_LONGEST_STRIDE = 8  # frames; 32 ms for dolphins, which follows a whistle's fading
_MAIN_LOBE_BINS = 2.5  # on each side of a steady tone, in a Hann window
_PULSED_SNR = 2.0  # a bin belongs to a pulsed call if its mean power over the call is this many times the background
_FRAMES_AT_ONCE = 64  # so that they stay in the processor's cache
_NOMINAL = (1, 1.25, 1.6, 2, 2.5, 3.15, 4, 5, 6.3, 8)  # the customary names of a decade's bands


def level_unit(db_re: str) -> str:
    """The unit of a table's levels, as a figure names it."""
    return "dB re 1 µPa" if db_re == MICROPASCAL else "dB re full scale"


def band_numbers(scale: Scale) -> np.ndarray:
    """The decidecade bands that this scale's frames resolve. Band n is centred on 10^(n/10) Hz."""
    lowest_hz = _NARROWEST_BINS / scale.frame_s / (10**0.05 - 10**-0.05)
    return np.arange(math.ceil(10 * math.log10(lowest_hz)), math.floor(10 * math.log10(scale.high_hz) - 0.5) + 1)


def band_column(number: int) -> str:
    """The name of a band's column, such as `band_3150_db`."""
    return f"band_{round(_NOMINAL[number % 10] * 10 ** (number // 10), 1):g}_db"


def band_centres_hz(columns: Iterable[str]) -> dict[str, float]:
    """The nominal centre of each band column among `columns`, lowest first."""
    centres_hz = {name: float(name.split("_")[1]) for name in columns if name.startswith("band_")}
    return dict(sorted(centres_hz.items(), key=lambda item: item[1]))


def noise_rows(channel: Channel, scale: Scale, effort: Iterable[tuple[float, float]]) -> list[tuple[float, ...]]:
    """Return (start_s, end_s, noise_db, *band levels) for each minute of these stretches, or part of a minute.

    The background in each bin is its median power over evenly spaced frames, divided by ln 2, which gives the mean of
    Gaussian noise and leaves out calls and clicks. `noise_db` is its sum over the band that is analysed. A band that
    the recorder could not hold is NaN.
    """
    numbers = band_numbers(scale)
    lows_hz = np.append(channel.band_hz[0], 10 ** ((numbers - 0.5) / 10))
    highs_hz = np.append(channel.band_hz[1], 10 ** ((numbers + 0.5) / 10))
    held = highs_hz <= channel.band_hz[1]
    bin_edges_hz = (np.arange(channel.snr.shape[1] + 1) - 0.5) * channel.bin_hz
    rows = []
    for start_s, end_s in _minutes(effort):
        first, last = (round((time_s - channel.start_s) / channel.hop_s) for time_s in (start_s, end_s))
        frames = np.linspace(first, last, min(_NOISE_FRAMES, (last - first) // 2 + 1)).astype(int)
        below = np.append(0, np.cumsum(_background(_spectra(channel, frames)), dtype=float))
        power = np.interp(highs_hz, bin_edges_hz, below) - np.interp(lows_hz, bin_edges_hz, below)
        rows.append((start_s, end_s, *_decibels(np.where(held, power, 0)).round(2).tolist()))
    return rows


def with_levels(channel: Channel, contours: Sequence[Contour]) -> list[Contour]:
    """Return the contours with `level_db`: the mean power in the bins along each, less the background's.

    A pulsed call's main contour takes the level of all its bands, so its other contours have none.
    """
    if not contours:
        return []
    frames = [_sampled_frames(channel, contour) for contour in contours]
    needed, rows = np.unique(np.concatenate(frames), return_inverse=True)
    power = _spectra(channel, needed)
    noise = _background(_spectra(channel, np.linspace(0, len(channel.snr) - 1, _NOISE_FRAMES // 2).astype(int)))
    sizes = np.array([len(each) for each in frames])
    firsts = np.cumsum(sizes) - sizes
    mean_power = np.add.reduceat(_along(channel, contours, frames, power, noise, rows), firsts) / sizes
    for index, contour in enumerate(contours):
        if contour.kind == "pulsed":
            own = power[rows[firsts[index] : firsts[index] + sizes[index]]].mean(axis=0) - noise
            raised = channel.snr[frames[index]].mean(axis=0) > _PULSED_SNR
            raised[: math.ceil(channel.band_hz[0] / channel.bin_hz)] = False
            mean_power[index] = own[raised].sum() if contour.harmonic_of is None else 0
    levels_db = _decibels(mean_power).round(2).tolist()
    return [
        replace(contour, level_db=None if math.isnan(level_db) else level_db)
        for contour, level_db in zip(contours, levels_db, strict=True)
    ]


def _along(
    channel: Channel,
    contours: Sequence[Contour],
    frames: list[np.ndarray],
    power: np.ndarray,
    noise: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """The power above the noise at each sampled point, in the bins that the contour sweeps during that frame."""
    ends_hz = []
    for contour, own in zip(contours, frames, strict=True):
        time_s = channel.start_s + (own + np.array([[-0.7], [0.7]])) * channel.hop_s  # the window's ends weigh little
        ends_hz.append(np.interp(time_s, contour.time_s, contour.freq_hz))
    ends = np.concatenate(ends_hz, axis=1) / channel.bin_hz
    first = np.ceil(ends.min(axis=0) - _MAIN_LOBE_BINS).astype(int).clip(0, len(noise) - 1)
    last = np.floor(ends.max(axis=0) + _MAIN_LOBE_BINS).astype(int).clip(0, len(noise) - 1)
    point, bins = ranges(first, last + 1)
    return np.bincount(point, power[rows[point], bins] - noise[bins])


def _sampled_frames(channel: Channel, contour: Contour) -> np.ndarray:
    """Frames on a grid of a power of two, so that contours at the same time share them."""
    first, last = (
        min(max(round((time_s - channel.start_s) / channel.hop_s), 0), len(channel.snr) - 1)
        for time_s in (contour.start_s, contour.end_s)
    )
    stride = min(2 ** max(((last - first) // _LEVEL_FRAMES).bit_length() - 1, 0), _LONGEST_STRIDE)
    return np.arange(first + -first % stride, last + 1, stride)


def _spectra(channel: Channel, frames: np.ndarray) -> np.ndarray:
    """One-sided power spectra (frame, bin), scaled so that each sums to the frame's mean square."""
    hop, bins = round(channel.hop_s * channel.rate_hz), channel.snr.shape[1]
    power = np.zeros((len(frames), bins), np.float32)
    if len(channel.samples) < 2 * hop:
        return power
    window = dsp.hann(2 * hop)
    window = window / np.sqrt(hop * (window**2).sum())
    windows = sliding_window_view(channel.samples, 2 * hop)
    starts = ((frames - 1) * hop).clip(0, len(windows) - 1)
    for first in range(0, len(frames), _FRAMES_AT_ONCE):
        spectra = fft.rfft(windows[starts[first : first + _FRAMES_AT_ONCE]] * window)[:, :bins]
        power[first : first + _FRAMES_AT_ONCE] = spectra.real**2 + spectra.imag**2
    return power


def _background(power: np.ndarray) -> np.ndarray:
    ordered = np.sort(power, axis=0)  # several times faster than np.median on so few rows
    return (ordered[len(power) // 2] + ordered[(len(power) - 1) // 2]) / (2 * math.log(2))


def _minutes(stretches: Iterable[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    """Cut each stretch into equal parts of about a minute."""
    for start_s, end_s in stretches:
        edges_s = np.linspace(start_s, end_s, max(round((end_s - start_s) / 60), 1) + 1).tolist()
        yield from pairwise(edges_s)


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.where(power > 0, power, np.nan), dtype=float)
