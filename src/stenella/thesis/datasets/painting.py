"""From traced contours to binary spectrograms (sections 3.4.1 and 3.4.2.1 of the thesis)."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.ndimage import median_filter

from stenella.records import Contour
from stenella.thesis.datasets.recipes import RATE_HZ

FRAME_SAMPLES, HOP_SAMPLES = 768, 192  # 8 ms and 2 ms, at which the contours were traced
HOP_S = HOP_SAMPLES / RATE_HZ
SEGMENT_GAP_S = 0.02  # a longer silence parts two vocalisations
_SILENT_STEPS = 4  # a step this many times its neighbours' length is a silence,
_SHORTEST_SILENCE_S = 0.008  # if a frame fits in it


def strokes(contour: Contour) -> list[Contour]:
    """The contour's sounding parts, each resampled by a cubic spline on the grid of hops.

    The thesis finds silences as peaks in the tenth difference of the times, which also fires where the spacing only
    changes. Here a silence is a step much longer than those around it. Points closer than a hop are averaged first,
    so that they do not alias.
    """
    steps_s = np.diff(contour.time_s)
    usual_s = median_filter(steps_s, 9, mode="mirror")
    cuts = 1 + np.flatnonzero((steps_s > _SILENT_STEPS * usual_s) & (steps_s > _SHORTEST_SILENCE_S))
    parts = []
    for time_s, freq_hz in zip(np.split(contour.time_s, cuts), np.split(contour.freq_hz, cuts), strict=True):
        frames, member, counts = np.unique(np.round(time_s / HOP_S), return_inverse=True, return_counts=True)
        if len(frames) > 1:
            spline = CubicSpline(np.bincount(member, time_s) / counts, np.bincount(member, freq_hz) / counts)
            grid_s = np.arange(frames[0], frames[-1] + 1) * HOP_S
            parts.append(Contour(grid_s, spline(np.clip(grid_s, time_s[0], time_s[-1]))))
        else:  # a lone point sounds for one hop
            parts.append(Contour((frames + np.arange(2)) * HOP_S, np.full(2, freq_hz.mean())))
    return parts


def segments(contours: Sequence[Contour]) -> list[list[Contour]]:
    """Group one recording's contours into vocalisations: those that overlap in time are taken as one source."""
    groups: list[list[Contour]] = []
    end_s = -np.inf
    for contour in sorted(contours, key=lambda contour: contour.start_s):
        if contour.start_s - end_s > SEGMENT_GAP_S:
            groups.append([])
        groups[-1].append(contour)
        end_s = max(end_s, contour.end_s)
    return groups


def binary_spectrogram(parts: Sequence[Contour]) -> sparse.coo_array:
    """Paint strokes as (frame, bin), true in the nearest bin. Frame 0 is centred on the earliest point."""
    frames = np.round(np.concatenate([part.time_s for part in parts]) / HOP_S).astype(int)
    bins = np.round(np.concatenate([part.freq_hz for part in parts]) * FRAME_SAMPLES / RATE_HZ).astype(int)
    frames -= frames.min()
    held = (bins > 0) & (bins < FRAME_SAMPLES // 2)
    shape = (frames.max() + 1, FRAME_SAMPLES // 2 + 1)
    return sparse.coo_array((np.ones(held.sum(), bool), (frames[held], bins[held])), shape=shape)
