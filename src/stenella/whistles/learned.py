"""The default tracer: ridge evidence, GM-PHD, joining, a second look, and judging."""

from pathlib import Path

import numpy as np

from stenella import weights
from stenella.records import Channel, Contour, Kind
from stenella.settings.tracing import Scale
from stenella.whistles import joining, judging, paths, pieces, ridges
from stenella.whistles.harmonics import fundamentals
from stenella.whistles.pieces import Pieces
from stenella.whistles.relations import Relations, relate
from stenella.whistles.ridges import FRAMES_A_ROW

SHIPPED = weights.SHIPPED / "tracer"
MODELS = RIDGES, JOINS, REFINE, JUDGE = "ridges.onnx", "joins.onnx", "refine.onnx", "judge.onnx"
_LEAST_CONFIDENCE = 0.65
_FEWEST_ROWS = 7  # under 50 ms, a chirp has no shape by which to call it a whistle
_COMB_LINES, _SURE_MACHINE = 3, 0.9
_LEAST_LEVEL = 0.2  # of `compress`; where the background hides everything, the networks guess from context
_SHORT_ROWS, _LEAST_CONFIDENCE_IF_SHORT = 18, 0.85  # a scrap of under 150 ms is worth listing only when it is sure


def trace_channel(channel: Channel, scale: Scale, folder: Path) -> tuple[list[Contour], Pieces]:
    """The contours, and the tracked pieces that they were made from."""
    tracked = pieces.follow(ridges.find_peaks(channel, folder / RIDGES))
    chains = joining.join(tracked, channel.snr, folder / JOINS)
    found = paths.refine(paths.fill(chains), channel, folder / REFINE)
    if not len(found):
        return [], tracked
    relations = relate(found)
    chances = judging.judge(judging.describe(found, relations, channel, scale), folder / JUDGE)
    return decide(found, relations, chances, channel), tracked


def decide(found: Pieces, relations: Relations, chances: np.ndarray, channel: Channel) -> list[Contour]:
    """The contours worth reporting."""
    whistle, machine = _with_combs(found.peaks.row[found.first], *chances.T[1:])
    is_whistle = whistle >= np.where(found.sizes <= _SHORT_ROWS, _LEAST_CONFIDENCE_IF_SHORT, _LEAST_CONFIDENCE)
    is_whistle &= found.sizes >= _FEWEST_ROWS
    heard = found.mean(ridges.level_at(channel.snr, FRAMES_A_ROW * found.peaks.row, found.peaks.bin)) > _LEAST_LEVEL
    kept = np.flatnonzero(heard & (is_whistle | (machine >= _LEAST_CONFIDENCE)))
    lowest = fundamentals(relations, kept, is_whistle)
    contours = []
    for path, fundamental, (time_s, freq_hz, snr_db) in zip(kept, lowest, points_of(found, channel, kept), strict=True):
        confidence = float(max(whistle[path], machine[path]))
        kind: Kind = "whistle" if is_whistle[path] else "machine"
        contours.append(Contour(time_s, freq_hz, snr_db, confidence, kind, fundamental))
    return contours


def _with_combs(start_row: np.ndarray, whistle: np.ndarray, machine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A line that is switched on together with several lines of a machine's comb is one of them."""
    sure = start_row[machine > _SURE_MACHINE]
    in_comb = np.searchsorted(sure, start_row + 1, "right") - np.searchsorted(sure, start_row - 1) >= _COMB_LINES
    return np.where(in_comb, 0, whistle), np.where(in_comb, machine + whistle, machine)


def points_of(found: Pieces, channel: Channel, which: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Time, frequency and SNR in every frame of the chosen paths."""
    peaks = found.peaks
    frame = (FRAMES_A_ROW * peaks.row[:, None] + np.arange(FRAMES_A_ROW)).ravel().clip(max=len(channel.snr) - 1)
    between = (peaks.bin + np.roll(peaks.bin, -1)) / 2 + (peaks.slope - np.roll(peaks.slope, -1)) / 8
    time_s = channel.start_s + frame * channel.hop_s
    freq_hz = np.column_stack([peaks.bin, between]).ravel() * channel.bin_hz
    columns = time_s, freq_hz, channel.snr_db_at(time_s, freq_hz)
    spans = zip(FRAMES_A_ROW * found.first[which], FRAMES_A_ROW * found.last[which] + 1, strict=True)
    return [(columns[0][low:high], columns[1][low:high], columns[2][low:high]) for low, high in spans]
