"""Group contours that were traced elsewhere into calls, with the tracer's own grouping network."""

from dataclasses import replace

import numpy as np

from stenella.records import Channel, Contour
from stenella.settings.tracing import Scale
from stenella.whistles import grouping, learned
from stenella.whistles.combs import LEAST_SHARE, harmonic_share
from stenella.whistles.pieces import Pieces
from stenella.whistles.ridges import FRAMES_A_ROW, Peaks

_SURE_LOGIT = 4.0


def link_harmonics(contours: list[Contour], channel: Channel) -> list[Contour]:
    """Set `harmonic_of` and `part_of`, and nothing else. The contours come back in order of their start.

    A call's main contour is its longest one that is no harmonic of another. Machines and animals are never linked.
    """
    contours = sorted(contours, key=lambda contour: contour.start_s)
    paths, scale = as_paths(contours, channel), Scale(*channel.band_hz, 2 * channel.hop_s)
    if not (chosen := learned.candidates(paths, channel, scale, learned.SHIPPED / learned.JUDGE, keep_all=True)):
        return []
    call = grouping.group_paths(chosen.graph, learned.SHIPPED / learned.GROUPS).call
    call = 2 * call + [each.kind == "machine" for each in contours]
    order = np.lexsort((paths.mean(paths.peaks.bin), call))
    for members in np.split(order, np.flatnonzero(np.diff(call[order])) + 1):
        fundamentals: list[int] = []
        for index in members.tolist():
            under = next(
                (each for each in fundamentals if _is_harmonic(contours[index], contours[each], channel)), None
            )
            contours[index] = replace(contours[index], harmonic_of=under, part_of=None)
            fundamentals += [index] * (under is None)
        main = max(fundamentals, key=lambda index: contours[index].duration_s)
        for index in set(fundamentals) - {main}:
            contours[index] = replace(contours[index], part_of=main)
    return contours


def as_paths(contours: list[Contour], channel: Channel) -> Pieces:
    """The contours as paths of which the tracer is sure. Each has at least three rows."""
    row_s, rows, bins = FRAMES_A_ROW * channel.hop_s, [np.empty(0, int)], [np.empty(0)]
    for contour in contours:
        first, last = (round((time_s - channel.start_s) / row_s) for time_s in (contour.start_s, contour.end_s))
        rows.append(np.arange(first, max(last + 1, first + 3)))
        bins.append(np.interp(channel.start_s + rows[-1] * row_s, contour.time_s, contour.freq_hz) / channel.bin_hz)
    row, slope = np.concatenate(rows), np.concatenate([bins[0], *map(np.gradient, bins[1:])])
    sure = np.full(len(row), _SURE_LOGIT)
    peaks = Peaks(row - min(row.min(initial=0), 0), np.concatenate(bins).clip(1), slope, sure, -sure)
    return Pieces(peaks, np.cumsum(list(map(len, rows))))


def _is_harmonic(upper: Contour, lower: Contour, channel: Channel) -> bool:
    below_hz = np.interp(upper.time_s, lower.time_s, lower.freq_hz, np.nan, np.nan)
    shared = upper.freq_hz > 1.5 * below_hz
    bins, fundamental = upper.freq_hz[shared] / channel.bin_hz, below_hz[shared] / channel.bin_hz
    return shared.any() and harmonic_share(bins, fundamental.clip(1)) > LEAST_SHARE
