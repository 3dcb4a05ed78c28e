"""The network of the second look, which runs along each path, and its examples."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from stenella.training.export import export, load_weights
from stenella.training.loop import fit
from stenella.training.tracer.ridges import Orthogonal
from stenella.training.tracer.stage import TracerScene
from stenella.whistles.paths import OUTPUTS
from stenella.whistles.pieces import Pieces
from stenella.whistles.ridges import FRAMES_A_ROW
from stenella.whistles.strips import strips

_WIDTH, _DILATIONS = 64, (1, 2, 4, 8, 1)
_BATCH, _ROWS = 16, 192
_MOST_ROWS = 1400  # from one scene; a stack of bands has many times the rows of a chorus, and must not outweigh it
_NEAR_BINS = 2.8
_SWITCH_COST = 2.5  # in rows: a path must follow a sound for longer than this to be on it


class Refiner(nn.Module):
    """Dilated convolutions along the paths, laid end to end: (1, row, feature) to (1, row, output)."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(features, _WIDTH, (3, 1), padding=(1, 0))
        self.along = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, (3, 1), 1, (step, 0), (step, 1)) for step in _DILATIONS)
        self.head = nn.Linear(_WIDTH, len(OUTPUTS))

    def forward(self, strips: torch.Tensor) -> torch.Tensor:
        hidden = self.first(
            strips.permute(2, 1, 0)[None]
        ).relu()  # With the batch as the width, it trains twice as fast.
        for layer in self.along:
            hidden = (layer(hidden) + hidden).relu()
        return self.head(hidden[0].permute(2, 1, 0))


def refine_examples(scene: TracerScene, paths: Pieces, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The strips, and for each row: whether it is on a sound, changes sound, its shift, and whether on a machine."""
    order = rng.permutation(len(paths))
    paths = paths.where(np.isin(paths.owner, order[np.cumsum(paths.sizes[order]) - paths.sizes[order] < _MOST_ROWS]))
    peaks, sounds = paths.peaks, scene.truth
    time_s = scene.channel.start_s + peaks.row * FRAMES_A_ROW * scene.channel.hop_s
    shifts = np.full((len(sounds) + 1, len(time_s)), np.nan)  # the last row stands for no sound
    widths = np.ones_like(shifts)
    for shift, width, contour in zip(shifts, widths, sounds, strict=False):
        width += contour.spread_at(time_s) / 2.5
        shift[:] = np.interp(time_s, contour.time_s, contour.freq_hz, np.nan, np.nan) / scene.channel.bin_hz - peaks.bin
    misses = np.abs(shifts) / widths / (_NEAR_BINS + 0.3 * (np.abs(peaks.slope) - 2).clip(0))
    costs = np.where(misses < 1, misses / 2, 2.0)
    costs[-1] = 0.9
    sound, change = np.full(len(time_s), -1), np.zeros(len(time_s))
    for first, stop in zip(paths.first, paths.last + 1, strict=True):
        rivals = np.flatnonzero(costs[:, first:stop].min(axis=1) < 1)
        sound[first:stop] = rivals[_cheapest(costs[rivals, first:stop].T)]
        on = first + np.flatnonzero(sound[first:stop] < len(sounds))
        for at in np.flatnonzero(np.diff(sound[on])):
            change[max(on[at] - 1, first) : min(on[at + 1] + 2, stop)] = 1
    machine = np.array([each.kind == "machine" for each in sounds] + [False])[sound]
    shift = shifts[sound, np.arange(len(sound))]
    wanted = np.column_stack([sound < len(sounds), change, np.where(np.abs(shift) < 4, shift, np.nan), machine])
    if scene.unlabelled_machines:
        wanted[(sound == len(sounds)) & (peaks.machine > 0)] = np.nan, 0, np.nan, 1
    if scene.clipped:
        wanted[sound == len(sounds), 0] = np.nan
    return strips(paths, scene.channel).astype(np.float16), wanted.astype(np.float32)


def _cheapest(costs: np.ndarray) -> np.ndarray:
    """Viterbi: the series of columns that costs least, with a price on every change."""
    totals = costs.copy()
    for row in range(1, len(costs) if costs.shape[1] > 1 else 0):
        totals[row] += np.minimum(totals[row - 1], totals[row - 1].min() + _SWITCH_COST)
    best, leaves = totals.argmin(axis=1), totals > totals.min(axis=1, keepdims=True) + _SWITCH_COST
    for row in range(len(costs) - 2, -1, -1):
        best[row] = best[row] if leaves[row, best[row + 1]] else best[row + 1]
    return best


def train_refiner(
    examples: list[tuple[np.ndarray, np.ndarray]],
    output: Path,
    recipe: dict[str, Any],
    *,
    start_from: Path | None,
    epochs: float,
    learning_rate: float,
    seed: int,
) -> dict[str, Any]:
    seen, wanted = (np.concatenate(each) for each in zip(*examples, strict=True))
    torch.manual_seed(seed)
    model, entropy = Refiner(seen.shape[1]), functional.binary_cross_entropy_with_logits
    if start_from:
        load_weights(model, start_from)

    def loss(rng: np.random.Generator, device: torch.device) -> torch.Tensor:
        rows = (rng.integers(len(seen), size=(_BATCH, 1)) + np.arange(_ROWS)) % len(seen)
        on, change, shift, machine = model(torch.from_numpy(seen[rows]).float()).unbind(-1)
        is_on, changes, true_shift, is_machine = torch.from_numpy(wanted[rows]).unbind(-1)
        miss = functional.smooth_l1_loss(shift, true_shift.nan_to_num(), reduction="none", beta=0.03)
        return (
            entropy(on, is_on.nan_to_num(), is_on.isfinite().float())
            + 2 * entropy(change, changes)
            + (miss * true_shift.isfinite()).mean()
            + 0.4 * entropy(machine, is_machine, is_on.nan_to_num(0.5))
        )

    steps = max(round(epochs * len(seen) / (_BATCH * _ROWS)), 20)
    cost = fit(
        model, loss, output, steps=steps, learning_rate=learning_rate, optimizer=Orthogonal, seed=seed, device="cpu"
    )
    example = {"strips": torch.zeros(1, 64, seen.shape[1])}
    return export(model, example, output, recipe | cost | {"rows": len(seen)}, free_axes={"strips": [1]})
