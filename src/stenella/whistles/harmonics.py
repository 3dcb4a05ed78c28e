"""Point each harmonic to its fundamental, so that a call is counted once."""

from dataclasses import replace

import numpy as np

from stenella.records import Channel, Contour
from stenella.whistles.pieces import Pieces
from stenella.whistles.relations import Relations, relate
from stenella.whistles.ridges import FRAMES_A_ROW, Peaks


def fundamentals(relations: Relations, kept: np.ndarray, is_whistle: np.ndarray) -> list[int | None]:
    """For each kept path, the place among them of its lowest kept harmonic of the same kind.

    In a stack of three or more the numbers of the harmonics need not be known, as when the low ones are too faint.
    """
    own, place = np.arange(len(is_whistle)), dict(zip(kept.tolist(), range(len(kept)), strict=True))
    in_stack = (relations.harmonic_of == own) & (np.bincount(relations.stacked_on)[relations.stacked_on] >= 3)
    below = np.where(in_stack, relations.stacked_on, relations.harmonic_of).tolist()
    lowest = {}
    for path in place:
        ladder = [path]
        while below[ladder[-1]] not in ladder:
            ladder.append(below[ladder[-1]])
        rungs = [rung for rung in ladder if rung in place and is_whistle[rung] == is_whistle[path]]
        lowest[path] = rungs[-1]
    return [place[lower] if lower != path and lowest[lower] == lower else None for path, lower in lowest.items()]


def link_harmonics(contours: list[Contour], channel: Channel) -> list[Contour]:
    """Link contours that were traced elsewhere. They come back in order of their start."""
    if not (contours := sorted(contours, key=lambda contour: contour.start_s)):
        return []
    row_s = FRAMES_A_ROW * channel.hop_s
    rows = [np.arange(round(each.start_s / row_s), round(each.end_s / row_s) + 1) for each in contours]
    freq_hz = [np.interp(row * row_s, each.time_s, each.freq_hz) for row, each in zip(rows, contours, strict=True)]
    place = np.concatenate(freq_hz).clip(1) / channel.bin_hz
    paths = Pieces(Peaks(np.concatenate(rows), place, *np.zeros((3, len(place)))), np.cumsum([0, *map(len, rows)]))
    lowest = fundamentals(relate(paths), np.arange(len(paths)), np.array([each.kind == "whistle" for each in contours]))
    return [replace(each, harmonic_of=lower) for each, lower in zip(contours, lowest, strict=True)]
