"""Contours from anyone's spectral peaks."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from stenella.errors import StenellaError
from stenella.records import Channel, Contour
from stenella.whistles import ahmed, joining, learned, paths, pieces, ridges
from stenella.whistles.ahmed import Ahmed

_MOST_CELLS = 300_000_000  # frames times bins: 50 minutes of dolphins up to 48 kHz
_PEAK_SNR, _BLANK_SNR = 6.0, 0.75  # what a peak, and the lack of one, stand for; tuned on simulated and real peaks
_END_LOGIT, _LEAST_CONFIDENCE, _LEAST_ROWS = (
    -1.3,
    0.6,
    6,
)  # a tenth of the contours in simulated choruses are then false
_HANN_LOBE = 1.35  # a tone's power falls as exp(-this × bins²)


def track_peaks(time_s: ArrayLike, freq_hz: ArrayLike, *, hop_s: float, method: Ahmed | None = None) -> list[Contour]:
    """Link spectral peaks, in any order, into contours. Frames are `hop_s` apart and overlap by about half.

    By default the peaks are drawn back into a spectrogram for the default tracer; `Ahmed()` is the paper's filter.
    """
    time_s, freq_hz = np.asarray(time_s, float), np.asarray(freq_hz, float)
    if time_s.ndim != 1 or time_s.shape != freq_hz.shape or not np.isfinite(time_s + freq_hz).all() or not hop_s > 0:
        raise StenellaError("Give one finite time and one frequency for each peak, and a positive hop_s.")
    if not len(time_s):
        return []
    if freq_hz.min() < 0 or (np.ptp(time_s) / hop_s + 1) * (2 * hop_s * freq_hz.max() + 16) > _MOST_CELLS:
        raise StenellaError("Give peaks in seconds and positive hertz, and under about 50 minutes of them at a time.")
    order = np.lexsort((freq_hz, time_s))
    frame, freq_hz = np.rint((time_s[order] - time_s.min()) / hop_s).astype(np.int64), freq_hz[order]
    contours = ahmed.follow(frame, freq_hz, hop_s, method) if method else _trace_drawn(frame, freq_hz, hop_s)
    return [replace(each, time_s=each.time_s + time_s.min(), snr_db=None) for each in contours]


def _trace_drawn(frame: np.ndarray, freq_hz: np.ndarray, hop_s: float) -> list[Contour]:
    bins = freq_hz * 2 * hop_s
    snr = np.full((frame[-1] + 1, int(bins.max()) + 16), _BLANK_SNR, np.float32)
    for beside in (-1, 0, 1):
        column = (np.rint(bins).astype(int) + beside).clip(0)
        drawn = _BLANK_SNR + _PEAK_SNR * np.exp(-_HANN_LOBE * (column - bins) ** 2)
        np.maximum.at(snr, (frame, column), drawn.astype(np.float32))
    band_hz = (max(freq_hz.min() - 4 / hop_s, 0), freq_hz.max())
    channel = Channel(np.empty(0, np.float32), snr.shape[1] / hop_s, 0.0, hop_s, band_hz, snr, np.ones(snr.shape[1]))
    followed = pieces.follow(ridges.find_peaks(channel, learned.SHIPPED / learned.RIDGES))
    found = paths.trim(paths.fill(joining.join(followed, snr, learned.SHIPPED / learned.JOINS)), _END_LOGIT)
    # The second look and the judge need the waveform, so the ridge evidence decides.
    confidence = found.mean(expit(found.peaks.logit))
    kept = np.flatnonzero((confidence > _LEAST_CONFIDENCE) & (confidence * found.sizes > _LEAST_ROWS))
    frame, bins, _ = learned.points_of(found, channel)
    parts = map(slice, ridges.FRAMES_A_ROW * found.first[kept], ridges.FRAMES_A_ROW * found.last[kept] + 1)
    contours = [
        Contour(frame[part] * hop_s, bins[part] * channel.bin_hz, confidence=float(sure))
        for part, sure in zip(parts, confidence[kept], strict=True)
    ]
    return sorted(contours, key=lambda contour: contour.start_s)
