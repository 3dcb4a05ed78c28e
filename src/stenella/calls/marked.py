"""Calls from the boxes that a user drew. Each box is one sound, however close it lies to the next."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stenella.calls.array_view import ArrayView
from stenella.calls.hypotheses import CallHypothesis
from stenella.calls.search import Search
from stenella.records import Call, Contour, main_contour
from stenella.whistles.boxes import Box

_LEAST_OVERLAP = 0.5  # of the shorter of two boxes on different hydrophones, for them to be of one sound


class _Mark(NamedTuple):
    """A box on one hydrophone, with any others that are its harmonics."""

    hydrophone: int
    indices: list[int]
    contour: Contour  # the loudest
    box: Box  # around them all


def marked_calls(view: ArrayView, contours: Sequence[Sequence[Contour]]) -> list[Call]:
    """Time each box on the other hydrophones, loudest first. A box that is drawn there too joins the same call."""
    waiting = [mark for hydrophone in view.live for mark in _marks(hydrophone, contours[hydrophone])]
    waiting.sort(key=lambda mark: _energy(mark.contour))
    calls = []
    while waiting:
        mark = waiting.pop()
        contour, box = mark.contour, mark.box
        search = Search(view, mark.hydrophone, contour, box)
        if not (lags := search.lags()):
            continue
        members = [mark]
        for hydrophone, lag in lags.items():
            overlaps = {
                index: _overlap(box, each.box, lag.delay_s, view.hop_s)
                for index, each in enumerate(waiting)
                if each.hydrophone == hydrophone
            }
            if overlaps and overlaps[best := max(overlaps, key=overlaps.__getitem__)] > 0:
                members.append(waiting.pop(best))
        found = CallHypothesis(mark.hydrophone, box.start_s, box.end_s, search.template.middle_s, lags, contour)
        calls.append(found.call(sorted((each.hydrophone, at) for each in members for at in each.indices), contour.kind))
    return calls


def _marks(hydrophone: int, contours: Sequence[Contour]) -> list[_Mark]:
    groups = defaultdict(list)
    for index, contour in enumerate(contours):
        if contour.band_hz:
            groups[main_contour(contours, index)].append(index)
    return [
        _Mark(hydrophone, indices, max(group, key=_energy), Box.around(group))
        for indices in groups.values()
        for group in [[contours[index] for index in indices]]
    ]


def _energy(contour: Contour) -> float:
    return float(np.sum(10 ** (contour.snr_db / 10))) if contour.snr_db is not None else len(contour.time_s)


def _overlap(box: Box, other: Box, lag_s: float, hop_s: float) -> float:
    """The share of their joint time that two boxes have in common at this lag, or 0 if they are of two sounds."""
    starts_s, ends_s = (box.start_s + lag_s, other.start_s), (box.end_s + lag_s, other.end_s)
    common_s = min(ends_s) - max(starts_s) + hop_s
    in_band = box.low_hz < other.high_hz and other.low_hz < box.high_hz
    if not in_band or common_s < _LEAST_OVERLAP * min(box.duration_s, other.duration_s):
        return 0.0
    return common_s / (max(ends_s) - min(starts_s) + hop_s)
