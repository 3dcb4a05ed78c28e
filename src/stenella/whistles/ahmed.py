"""Ahmed's method as published: a GM-PHD filter on plain spectral peaks."""

import math
from dataclasses import dataclass

import numpy as np

from stenella import tracking
from stenella.records import Channel, Contour

_THRESHOLD_DB = 8.0  # of Gillespie's peak finder, which the paper cites
_FEWEST_FRAMES = 10


@dataclass(frozen=True, slots=True)
class Ahmed:
    """Table 1 of Ahmed (2012), "Dolphin whistle frequency estimation using Gaussian mixture PHD filter".

    Departures: the table's T = 1 s is read as one frame, so chirp rates are in hertz a frame. It gives no measurement
    noise, so σ_f serves for that too. A birth gets the weight 1 / (|Z| + 1), and is first updated by the next frame:
    updated by its own peak, every peak would be reported. The filter starts empty, since the paper's random first
    components die within a frame. The paper plots unconnected estimates; here those of one label are a contour, if
    there are ten or more.
    """

    clutter_rate: float = 5.0  # r, false peaks a frame
    weight_threshold: float = 0.5
    survival: float = 0.99
    detection: float = 0.95
    sigma_hz: float = 10.0
    sigma_rate_hz: float = 100.0
    band_hz: tuple[float, float] = (2000.0, 30_000.0)


def spectral_peaks(channel: Channel) -> tuple[np.ndarray, np.ndarray]:
    """The time and frequency of each peak over 8 dB in the de-clicked, normalised spectrogram."""
    first = max(math.ceil(channel.band_hz[0] / channel.bin_hz), 1)
    frame, at = np.nonzero(channel.snr[:, first:-1] > 10 ** (_THRESHOLD_DB / 10))
    below, top, above = (np.log(channel.snr[frame, at + first + side] + 1e-6) for side in (-1, 0, 1))
    peak = (top > below) & (top >= above)
    bins = (at + first)[peak] + 0.5 * (below - above)[peak] / (below - 2 * top + above)[peak]
    return channel.start_s + frame[peak] * channel.hop_s, bins * channel.bin_hz


def follow(frame: np.ndarray, freq_hz: np.ndarray, hop_s: float, table: Ahmed) -> list[Contour]:
    """Track peaks that are in order of their frames. A contour's confidence is its mean weight, uncalibrated."""

    def motion(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:  # equation 2
        noise = np.diag([table.sigma_hz**2, table.sigma_rate_hz**2])
        return np.tile([[1.0, 1.0], [0.0, 1.0]], (len(step), 1, 1)), np.tile(noise, (len(step), 1, 1))

    inside = (freq_hz >= table.band_hz[0]) & (freq_hz <= table.band_hz[1])
    frame, freq_hz = frame[inside], freq_hz[inside]
    clutter = table.clutter_rate / (table.band_hz[1] - table.band_hz[0])
    found = tracking.track(
        tracking.LinearModel(motion, np.array([[1.0, 0.0]]), np.diag([0, table.sigma_rate_hz**2])),
        np.arange(frame.max(initial=0) + 1.0),
        frame,
        freq_hz,
        [[table.sigma_hz**2]],
        detection=table.detection,
        survival=table.survival,
        clutter=clutter,
        birth=clutter / np.bincount(frame)[frame],  # equation 4
        reduction=tracking.Reduction(prune_below=1e-5, merge_within=4, most_components=100),
    )
    reported = np.flatnonzero(found.weight > table.weight_threshold)
    reported = reported[np.argsort(found.label[reported], kind="stable")]
    contours = []
    for mine in np.split(reported, np.flatnonzero(np.diff(found.label[reported])) + 1):
        if len(mine) >= _FEWEST_FRAMES:
            frames = np.arange(frame[mine[0]], frame[mine[-1]] + 1)
            weight = float(np.minimum(found.weight[mine], 1).mean())
            contours.append(Contour(frames * hop_s, np.interp(frames, frame[mine], found.state[mine, 0]), None, weight))
    return sorted(contours, key=lambda contour: contour.start_s)
