"""The best smooth paths through evidence, by dynamic programming over frequency and slope (Viterbi).

A path may start and end anywhere. It advances two frames at a step, which halves the cost and loses little.
"""

from typing import NamedTuple

import numpy as np

from stenella.compiled import kernel

_RISES = (0.5, 1, 1.5, 2, 3, 4, 5.5, 7, 9)  # bins a step; 97% of traced dolphin whistles' steps are within 4.5
_SLOPES = np.array([*(-rise for rise in reversed(_RISES)), 0, *_RISES])
# (step parity, slope, frames back) -> bins. A half-bin slope rounds up on one step and down on the next.
_BACK = np.stack([np.stack([np.round(_SLOPES / 2 + nudge / 2), np.round(_SLOPES + nudge)], 1) for nudge in (-0.2, 0.2)])
_BACK = _BACK.astype(np.int64)
# Minus the log probabilities of keeping a slope, of taking the next one, and of taking any other.
_KEEP, _TURN, _JUMP = np.float32(0.4), np.float32(1.8), np.float32(5.5)
_KEPT, _FROM_BELOW, _FROM_ABOVE, _JUMPED, _STARTED = 0, 1, 2, 3, 4
_COSTS = np.array([_KEEP, _TURN, _TURN, _JUMP, 0])
_EDGE = 10  # bins of padding, wider than any step
_TILE_STEPS, _TILE_BINS = 8, 16  # each tile offers one path end


class Ridge(NamedTuple):
    first_frame: int
    bins: np.ndarray  # one to a frame
    gains: np.ndarray  # each frame's evidence less the cost of the path's move there, in nats
    score: float  # their sum


def padded(frames: int, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """A field for `best_ridges` with walls all round, and the view of it that the caller fills with evidence."""
    steps = -(-frames // (2 * _TILE_STEPS)) * _TILE_STEPS
    field = np.full((2 * steps, -(-bins // _TILE_BINS) * _TILE_BINS + 2 * _EDGE), -1e4, np.float32)
    return field, field[:frames, _EDGE : _EDGE + bins]


def best_ridges(field: np.ndarray, count: int) -> list[Ridge]:
    """Up to `count` paths that share no cell, best first."""
    steps, width = len(field) // 2, field.shape[1]
    best, best_slope = np.zeros((steps + 1, width), np.float32), np.zeros((steps + 1, width), np.int8)
    moves = np.empty((steps, len(_SLOPES), width), np.int8)
    _forward(field, _BACK, np.zeros((2, (len(_SLOPES) + 2) * width), np.float32), best, best_slope, moves)

    blocks = best[1:, _EDGE:-_EDGE].reshape(steps // _TILE_STEPS, _TILE_STEPS, -1, _TILE_BINS).swapaxes(1, 2)
    across = blocks.shape[1]
    tiles = blocks.reshape(-1, _TILE_STEPS * _TILE_BINS)
    inside = tiles.argmax(axis=1)
    order = np.argsort(-tiles[np.arange(len(tiles)), inside])
    end_steps = order // across * _TILE_STEPS + inside[order] // _TILE_BINS
    end_bins = order % across * _TILE_BINS + inside[order] % _TILE_BINS + _EDGE

    paths, taken = np.empty((count, len(field)), np.int64), np.full((count, len(field)), _STARTED, np.int8)
    spans = np.empty((count, 2), np.int64)
    visited = np.zeros((steps, width), np.int8)
    found = _backtrack(moves, best_slope, _BACK, end_steps, end_bins, visited, paths, taken, spans)
    ridges = []
    for path, made, (start, stop) in zip(paths, taken, spans[:found].tolist(), strict=False):
        gains = field[np.arange(start, stop), path[start:stop]] - _COSTS[made[start:stop]]
        ridges.append(Ridge(start, path[start:stop] - _EDGE, gains, float(best[stop // 2, path[stop - 1]])))
    return ridges


@kernel
def _forward(
    field: np.ndarray, back: np.ndarray, scores: np.ndarray, best: np.ndarray, best_slope: np.ndarray, moves: np.ndarray
) -> None:
    """Fill best[step + 1, bin] with the score of the best path that ends there, and `moves` with the way back."""
    width = field.shape[1]
    row, edge, count = np.uint64(width), np.uint64(_EDGE), np.uint64(width - 2 * _EDGE)  # unsigned, so loops vectorise
    for step in range(len(moves)):
        old, new = scores[step % 2], scores[1 - step % 2]
        early, late, old_best = field[2 * step], field[2 * step + 1], best[step]
        new_best, new_slope = best[step + 1], best_slope[step + 1]
        for slope in range(moves.shape[1]):
            half, whole = np.uint64(_EDGE - back[step % 2, slope, 0]), np.uint64(_EDGE - back[step % 2, slope, 1])
            own, move = np.uint64(slope + 1) * row, moves[step, slope]
            for at in range(count):
                kept = old[own + whole + at] - _KEEP
                below, above = old[own - row + whole + at] - _TURN, old[own + row + whole + at] - _TURN
                jumped = old_best[whole + at] - _JUMP
                top = kept if kept > below else below
                how = np.int32(_KEPT) if kept > below else np.int32(_FROM_BELOW)
                how, top = (np.int32(_FROM_ABOVE), above) if above > top else (how, top)
                how, top = (np.int32(_JUMPED), jumped) if jumped > top else (how, top)
                how, top = (how, top) if top > 0 else (np.int32(_STARTED), np.float32(0))
                move[edge + at] = how
                new[own + edge + at] = top + early[half + at] + late[edge + at]
            for at in range(count):
                score, leader, led_by = new[own + edge + at], new_best[edge + at], new_slope[edge + at]
                new_slope[edge + at] = np.int8(slope) if score > leader else led_by
                new_best[edge + at] = score if score > leader else leader


@kernel
def _backtrack(
    moves: np.ndarray,
    best_slope: np.ndarray,
    back: np.ndarray,
    end_steps: np.ndarray,
    end_bins: np.ndarray,
    visited: np.ndarray,
    paths: np.ndarray,
    taken: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Walk back from each end in turn, keep the paths that meet no earlier one, and return their number."""
    found = 0
    for end in range(len(end_steps)):
        step, at = end_steps[end], end_bins[end]
        slope = np.int64(best_slope[step + 1, at])
        while not visited[step, at]:
            visited[step, at - 1] = visited[step, at] = visited[step, at + 1] = 1
            paths[found, 2 * step + 1], paths[found, 2 * step] = at, at - back[step % 2, slope, 0]
            move = taken[found, 2 * step] = moves[step, slope, at]
            if move == _STARTED:
                spans[found, 0], spans[found, 1] = 2 * step, 2 * end_steps[end] + 2
                found += 1
                break
            at -= back[step % 2, slope, 1]
            if move == _JUMPED:
                slope = np.int64(best_slope[step, at])
            elif move != _KEPT:
                slope += -1 if move == _FROM_BELOW else 1
            step -= 1
        if found == len(paths):
            break
    return found
