"""The default tracer: ridge evidence, GM-PHD, joining, a second look, judging, and grouping into calls."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stenella import weights
from stenella.errors import StenellaError
from stenella.records import Channel, Contour, Kind
from stenella.settings.tracing import Scale
from stenella.whistles import grouping, joining, judging, paths, pieces, ridges
from stenella.whistles.combs import Combs, match_combs
from stenella.whistles.fundamentals import Line, call_contours
from stenella.whistles.graph import Graph, build_graph
from stenella.whistles.pieces import Pieces
from stenella.whistles.relations import relate
from stenella.whistles.ridges import FRAMES_A_ROW

SHIPPED = weights.SHIPPED / "tracer"
MODELS = RIDGES, JOINS, REFINE, JUDGE = "ridges.onnx", "joins.onnx", "refine.onnx", "judge.onnx"  # in every model
GROUPS, SCREEN = "groups.onnx", "screen.onnx"
NETWORKS = (*MODELS, GROUPS, SCREEN)
CONFIDENCE_FLOOR = 0.25  # calls under this are not kept, whatever `min_confidence` is
_HOPELESS, _LOUD_LEVEL = 0.985, 0.9  # a path that the judge doubts this much is grouped only if it is this loud
_LEAST_LINE = 0.42  # the probability from which a call's further paths are listed
_FEWEST_ROWS = 7  # under 50 ms, a lone chirp has no shape by which to call it a whistle


class Candidates(NamedTuple):
    """The paths that may belong to calls, ready to be grouped."""

    paths: Pieces
    combs: Combs
    graph: Graph


def trace_channel(channel: Channel, scale: Scale, folder: Path) -> tuple[list[Contour], Pieces]:
    """The contours, and the tracked pieces that they were made from."""
    tracked = pieces.follow(ridges.find_peaks(channel, folder / RIDGES, network_path(folder, SCREEN)))
    chains = joining.join(tracked, channel.snr, folder / JOINS)
    found = paths.refine(paths.fill(chains), channel, folder / REFINE)
    if not (chosen := candidates(found, channel, scale, folder / JUDGE)):
        return [], tracked
    groups = grouping.group_paths(chosen.graph, network_path(folder, GROUPS))
    return contours_of(chosen, groups, channel), tracked


def network_path(folder: Path, name: str) -> Path:
    """A model from version 0.1 has no screen and no grouping network, and takes the shipped ones."""
    return SHIPPED / name if name not in MODELS and not (folder / name).exists() else folder / name


def check_model(folder: Path) -> None:
    """Refuse a folder that is not a whole tracer."""
    for name in NETWORKS:
        if not network_path(folder, name).is_file():
            raise StenellaError(f"The model {folder} has no {name}. Give a folder from `stenella train tracer`.")
        weights.session(network_path(folder, name))


def candidates(
    found: Pieces, channel: Channel, scale: Scale, judge: Path, *, keep_all: bool = False
) -> Candidates | None:
    """Judge the paths, drop the hopeless ones unless `keep_all`, and describe the rest. None if there are none."""
    if not len(found):
        return None
    described = judging.describe(found, relate(found), channel, scale)
    judged = judging.judge(described, judge)
    level = found.mean(ridges.level_at(channel.snr, FRAMES_A_ROW * found.peaks.row, found.peaks.bin))
    if not (kept := (judged[:, 0] < _HOPELESS) | (level > _LOUD_LEVEL) | keep_all).any():
        return None
    found = found.where(kept[found.owner])
    combs = match_combs(found, channel.snr)
    return Candidates(found, combs, build_graph(found, described[kept], judged[kept], combs, channel, scale))


def contours_of(chosen: Candidates, groups: grouping.Groups, channel: Channel) -> list[Contour]:
    """The contours of every call that reaches the floor. Calls are in order of their start, each main contour first."""
    found, probabilities = chosen.paths, groups.probabilities
    frame, bins, snr_db = points_of(found, channel)
    loudness = found.sum(ridges.level_at(channel.snr, FRAMES_A_ROW * found.peaks.row, found.peaks.bin).clip(0.1))
    real, pitch = 1 - probabilities[:, 0], found.mean(found.peaks.bin)
    order = np.lexsort((-real * loudness, groups.call))
    order = order[real[order] >= CONFIDENCE_FLOOR]
    contours: list[Contour] = []
    calls = np.split(order, np.flatnonzero(np.diff(groups.call[order])) + 1) if len(order) else []
    for members in sorted(calls, key=min):
        _, whistle, machine, pulsed = loudness[members] @ probabilities[members]
        kind: Kind = "machine" if machine > whistle + pulsed else "pulsed" if pulsed > whistle else "whistle"
        confidence = real[members].max() * max(machine, whistle + pulsed) / (machine + whistle + pulsed)
        members = members[real[members] >= min(_LEAST_LINE, real[members].max())]
        if confidence < CONFIDENCE_FLOOR or (kind == "whistle" and found.sizes[members].sum() < _FEWEST_ROWS):
            continue
        if kind == "machine":  # An engine's lines are listed as they are, with no fundamental under them.
            members = members[np.argsort(pitch[members])]
        lines = []
        for path in members.tolist():
            part = slice(FRAMES_A_ROW * found.first[path], FRAMES_A_ROW * found.last[path] + 1)
            in_stack = int(chosen.combs.number[path, 1])
            numbers = {"machine": (1,), "whistle": (1, 2, 3, 4, in_stack), "pulsed": (in_stack,)}
            lines.append(Line(frame[part.start], bins[part], snr_db[part], numbers[kind], groups.line[path]))
        grid = channel.start_s, channel.hop_s, channel.bin_hz
        call = call_contours(lines, kind, float(confidence), grid, len(contours))
        # Harmonics whose fundamental lies below the band, or far below the lowest of them, are a pulsed call.
        lowest_hz = max(channel.band_hz[0], pitch[members].min() * channel.bin_hz / 3.5)
        is_stack = kind == "whistle" and len(call) > 1 and np.median(call[0].freq_hz) < lowest_hz
        contours += [replace(each, kind="pulsed") for each in call] if is_stack else call
    return contours


def points_of(found: Pieces, channel: Channel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frame, the bin and the SNR in dB at every frame of the paths: `FRAMES_A_ROW` points for each peak."""
    peaks = found.peaks
    frame = (FRAMES_A_ROW * peaks.row[:, None] + np.arange(FRAMES_A_ROW)).ravel().clip(max=len(channel.snr) - 1)
    between = (peaks.bin + np.roll(peaks.bin, -1)) / 2 + (peaks.slope - np.roll(peaks.slope, -1)) / 8
    bins = np.column_stack([peaks.bin, between]).ravel()
    return frame, bins, channel.snr_db_at(channel.start_s + frame * channel.hop_s, bins * channel.bin_hz)
