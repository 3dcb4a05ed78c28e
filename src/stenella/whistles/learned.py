"""The default tracer: ridge evidence, GM-PHD, joining, a second look, and judging."""

from pathlib import Path

import numpy as np

from stenella import weights
from stenella.records import Channel, Contour
from stenella.settings.tracing import Scale
from stenella.whistles import joining, judging, paths, pieces, ridges
from stenella.whistles.pieces import Pieces
from stenella.whistles.relations import Relations, relate
from stenella.whistles.ridges import FRAMES_A_ROW

SHIPPED = weights.SHIPPED / "tracer"
MODELS = RIDGES, JOINS, REFINE, JUDGE = "ridges.onnx", "joins.onnx", "refine.onnx", "judge.onnx"
_LEAST_CONFIDENCE = 0.5
_SHORT_ROWS, _LEAST_CONFIDENCE_IF_SHORT = 18, 0.9  # a scrap of under 150 ms is worth listing only when it is sure


def trace_channel(channel: Channel, scale: Scale, folder: Path) -> list[Contour]:
    peaks = ridges.find_peaks(channel, folder / RIDGES)
    chains = joining.join(pieces.follow(peaks), channel.snr, folder / JOINS)
    found = paths.refine(paths.fill(chains), channel, folder / REFINE)
    if not len(found):
        return []
    relations = relate(found)
    chances = judging.judge(judging.describe(found, relations, channel, scale), folder / JUDGE)
    return decide(found, relations, chances, channel)


def decide(found: Pieces, relations: Relations, chances: np.ndarray, channel: Channel) -> list[Contour]:
    """The contours worth reporting."""
    _, whistle, machine = chances.T
    is_whistle = whistle >= np.where(found.sizes <= _SHORT_ROWS, _LEAST_CONFIDENCE_IF_SHORT, _LEAST_CONFIDENCE)
    kept = np.flatnonzero(is_whistle | (machine >= _LEAST_CONFIDENCE))
    place = dict(zip(kept.tolist(), range(len(kept)), strict=True))
    contours = []
    for path, (time_s, freq_hz, snr_db) in zip(kept, points_of(found, channel, kept), strict=True):
        fundamental, lower = None, path
        for _ in range(4):  # down the ladder of harmonics, to the lowest that is reported
            lower = relations.harmonic_of[lower]
            if lower != path and lower in place and is_whistle[lower] == is_whistle[path]:
                fundamental = place[lower]
        confidence = float(max(whistle[path], machine[path]))
        kind = "whistle" if is_whistle[path] else "machine"
        contours.append(Contour(time_s, freq_hz, snr_db, confidence, kind, fundamental))
    return contours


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
