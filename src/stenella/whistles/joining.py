"""Join pieces across fades, clicks, steps and crossings, as a small network advises."""

from pathlib import Path

import numpy as np

from stenella import weights
from stenella.whistles.pieces import Pieces, group, in_windows
from stenella.whistles.ridges import FRAMES_A_ROW, level_at

_LONGEST_GAP_ROWS, _LONGEST_OVERLAP_ROWS = 30, 3
_LARGEST_STEP_BINS = 24
_BACK = np.array([0, 1, 2, 4, 6, 9, 13, 19, 27])  # the peaks of each piece that the network sees, from the gap
_ACROSS = np.linspace(0, 1, 14)[1:-1]
_MOST_RIVALS = 6
PASSES = (2.0, -0.7)  # the least logit to join: sure joins come first, and give the doubtful ones longer pieces


def join(pieces: Pieces, snr: np.ndarray, model: Path) -> Pieces:
    for least_logit in PASSES:
        earlier, later, features = candidates(pieces, snr)
        if len(earlier):
            logit = weights.session(model).run(None, {"features": features})[0][:, 0]
            pieces = link(pieces, earlier, later, logit - least_logit)
    return pieces


def candidates(pieces: Pieces, snr: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of pieces of which the later might carry on the earlier, and what the network sees of each pair."""
    peaks, first, last = pieces.peaks, pieces.first, pieces.last
    by_start, end_row = np.argsort(peaks.row[first], kind="stable"), peaks.row[last]
    earlier, later = in_windows(
        peaks.row[first[by_start]],
        np.maximum(end_row - _LONGEST_OVERLAP_ROWS + 1, peaks.row[first] + 2),
        end_row + _LONGEST_GAP_ROWS,
    )
    later = by_start[later]
    end, start = last[earlier], first[later]
    gap, rise = peaks.row[start] - peaks.row[end], peaks.bin[start] - peaks.bin[end]
    miss = rise - gap * (peaks.slope[end] + peaks.slope[start]) / 2
    cost = np.abs(miss) / (6 + 0.4 * gap) + gap / 12
    near = (np.abs(miss) < np.maximum(_LARGEST_STEP_BINS - gap, 4 + 0.5 * gap)) & (
        end_row[later] > end_row[earlier] + 1
    )
    near = np.flatnonzero(near)
    near = near[
        np.maximum(rank_in_groups(earlier[near], cost[near]), rank_in_groups(later[near], cost[near])) < _MOST_RIVALS
    ]
    earlier, later, end, start, gap, rise, miss, cost = (
        each[near] for each in (earlier, later, end, start, gap, rise, miss, cost)
    )

    sign = np.where(peaks.slope[end] + peaks.slope[start] < 0, -1.0, 1.0)  # falling pairs are shown as rising ones
    level = level_at(snr, FRAMES_A_ROW * peaks.row, peaks.bin)
    totals = np.concatenate([[0], np.cumsum(level)])
    whole = np.column_stack(
        [np.log(pieces.sizes), pieces.mean(level), pieces.mean(peaks.logit), pieces.mean(peaks.machine) / 3]
    )
    columns = [np.log(gap + 3), np.arcsinh(sign * miss), np.arcsinh(sign * rise), cost, np.log(peaks.bin[end])]
    for piece, tip, way in ((earlier, end, -1), (later, start, 1)):
        seen = tip[:, None] + way * np.minimum(_BACK, pieces.sizes[piece, None] - 1)
        rows = peaks.row[seen[:, 1:]] - peaks.row[tip, None]
        low, high = np.minimum(seen[:, 1:], seen[:, :-1]), np.maximum(seen[:, 1:], seen[:, :-1]) + 1
        other_way = (
            peaks.bin[seen[:, 3]] + (peaks.row[end + start - tip] - peaks.row[seen[:, 3]]) * peaks.slope[seen[:, 3]]
        )
        columns += [
            np.arcsinh(2 * sign[:, None] * (peaks.bin[seen[:, 1:]] - peaks.bin[tip, None]) / rows),
            np.arcsinh(2 * sign[:, None] * peaks.slope[seen[:, :6]]),
            np.arcsinh(sign * (peaks.bin[end + start - tip] - other_way)),
            peaks.logit[seen] / 2,
            (totals[high] - totals[low]) / (high - low),
            whole[piece],
            rank_in_groups(piece, cost),
            np.minimum(cost - _best_other(piece, cost), 2),
        ]
    bend = (peaks.slope[start] - peaks.slope[end]) * gap
    frames = np.rint(FRAMES_A_ROW * (peaks.row[end, None] + gap[:, None] * _ACROSS)).astype(int)
    path = peaks.bin[end, None] + rise[:, None] * _ACROSS - bend[:, None] * _ACROSS * (1 - _ACROSS) / 2
    columns.append(level_at(snr, frames, path).reshape(-1, 4, 3).mean(axis=2))
    return earlier, later, np.column_stack(columns).astype(np.float32)


def link(pieces: Pieces, earlier: np.ndarray, later: np.ndarray, score: np.ndarray) -> Pieces:
    """Make the joins of positive score, best first, using each end once."""
    before, taken = np.arange(len(pieces)), set()
    order = np.argsort(-score, kind="stable")[: np.count_nonzero(score > 0)]
    for one, other in zip(earlier[order].tolist(), later[order].tolist(), strict=True):
        if one not in taken and before[other] == other:
            before[other] = one
            taken.add(one)
    owner = pieces.owner
    overlaps = (before[owner] != owner) & (pieces.peaks.row <= pieces.peaks.row[pieces.last[before[owner]]])
    while (before != before[before]).any():
        before = before[before]
    return group(pieces.peaks, np.where(overlaps, -1, before[owner]))


def rank_in_groups(group_of: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Each cost's rank among those of its group, from 0."""
    order = np.lexsort((cost, group_of))
    rank = np.empty(len(cost), int)
    rank[order] = np.arange(len(cost)) - np.searchsorted(group_of[order], group_of[order])
    return rank


def _best_other(group_of: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The lowest other cost in each one's group."""
    rank, best = rank_in_groups(group_of, cost), np.full((2, group_of.max(initial=0) + 1), 5.0)
    best[rank[rank < 2], group_of[rank < 2]] = cost[rank < 2]
    return best[(rank == 0).astype(int), group_of]
