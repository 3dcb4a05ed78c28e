"""Trace contours."""

import numpy as np
from scipy import ndimage

from stenella import dsp, tracking
from stenella.records import Channel, Contour
from stenella.settings.tracing import Tracing


def trace(audio: np.ndarray, rate_hz: float, **settings: object) -> list[Contour]:
    """The contours in one channel of audio."""
    tracing = Tracing.model_validate(settings)
    return find_contours(dsp.prepare(audio, rate_hz, tracing.scale), tracing)


def find_contours(channel: Channel, tracing: Tracing) -> list[Contour]:
    """Contours in order of their start."""
    level = ndimage.uniform_filter1d(channel.snr, 2, axis=0) / 2 + channel.snr / 2
    middle = level[:, 1:-1]
    frame, at = np.nonzero((middle > 4.5) & (middle > level[:, 2:]) & (middle >= level[:, :-2]))
    keep = at + 1 >= channel.band_hz[0] / channel.bin_hz
    frame, at = frame[keep], at[keep] + 1
    below, top, above = (np.log(level[frame, at + side] + 1e-6) for side in (-1, 0, 1))
    place = at + 0.5 * (below - above) / (below - 2 * top + above)
    model = tracking.constant_velocity([0.03], [1.2])
    ratio = np.exp(np.minimum(level[frame, at] - 6, 3))
    scans = np.arange(len(level), dtype=float)
    found = tracking.track(
        model, scans, frame, place, [[0.1]], detection=0.6, survival=0.98, clutter=0.003 / ratio, birth=1e-4,
        reduction=tracking.Reduction(1e-3, 6.0),
    )  # fmt: skip
    contours = []
    for label in np.flatnonzero(np.bincount(found.label, found.weight, 1) > 14):
        mine = np.flatnonzero((found.label == label) & (found.weight > 0.1))
        frames = np.arange(frame[mine[0]], frame[mine[-1]] + 1)
        value = np.full(len(frames), np.nan)
        value[frame[mine] - frames[0]] = place[mine]
        bins = tracking.smooth(model, frames.astype(float), value, [[0.1]])[0][:, 0]
        snr = channel.snr[frames, np.rint(bins).astype(int).clip(0, level.shape[1] - 1)]
        time_s = channel.start_s + frames * channel.hop_s
        contours.append(Contour(time_s, bins * channel.bin_hz, 10 * np.log10(snr + 1e-3), 0.9))
    return sorted(contours, key=lambda contour: contour.start_s)
