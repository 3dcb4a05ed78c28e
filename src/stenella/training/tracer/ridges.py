"""The ridge network, and how it is taught."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from stenella.training.export import export
from stenella.training.loop import Progress, fit
from stenella.training.tracer.stage import TracerScene
from stenella.whistles import ridges
from stenella.whistles.ridges import CELL, FRAMES_A_ROW, MACHINE_AT, OUTPUTS, SLOPE_AT

_BATCH, _CROP_FRAMES, _CROP_BINS = 12, 256, 112
_FULL_WEIGHT_POINTS = 350
_LEVEL_STEP, _LEVEL_ZERO = 0.04, 7  # scenes are held as bytes
_FIRST_SCENES, _STEPS_A_SCENE, _MOST_SCENES = 150, 7, 5000


class RidgeNetwork(nn.Module):
    """A three-level U-Net of about 2,600 multiplications for each cell of the spectrogram."""

    def __init__(self) -> None:
        super().__init__()
        self.lines = nn.Conv2d(1, 32, 10, CELL, 3)
        self.fine = nn.ModuleList(nn.Conv2d(32, 32, 3, 1, 1) for _ in range(2))
        self.to_middle = nn.Conv2d(32, 48, 3, 2, 1)
        self.middle = nn.ModuleList(nn.Conv2d(48, 48, 3, 1, 1) for _ in range(2))
        self.to_coarse = nn.Conv2d(48, 48, 3, (2, 1), 1)
        self.coarse = nn.Conv2d(48, 48, (5, 1), 1, (4, 0), dilation=(2, 1))
        self.far = nn.ModuleList(nn.Conv2d(48, 48, 3, 1, 1) for _ in range(2))
        self.from_middle = nn.Conv2d(48, 32, 1)
        self.head = nn.Conv2d(32, OUTPUTS, 1)
        assert self.head.bias is not None
        self.head.bias.data[:SLOPE_AT] = -4

    def forward(self, level: torch.Tensor) -> torch.Tensor:
        fine = self.lines(level).relu()
        fine = (self.fine[0](fine) + fine).relu()
        middle = self.to_middle(fine).relu()
        middle = (self.middle[0](middle) + middle).relu()
        coarse = self.to_coarse(middle).relu()
        for layer in (self.far[0], self.coarse, self.far[1]):
            coarse = (layer(coarse) + coarse).relu()
        middle = middle + functional.interpolate(coarse, scale_factor=(2.0, 1.0))
        middle = (self.middle[1](middle) + middle).relu()
        fine = (fine + functional.interpolate(self.from_middle(middle), scale_factor=2.0)).relu()
        return self.head((self.fine[1](fine) + fine).relu())


class Orthogonal(torch.optim.Adam):
    """Adam's step for biases; for kernels, momentum made orthogonal (Jordan et al. 2024, "Muon").

    `torch.optim.Muon` takes only matrices. This reaches a given loss in about a third of Adam's steps.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float) -> None:
        super().__init__(parameters, lr, betas=(0.9, 0.99))

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        for kernel in group["params"]:
            if kernel.ndim == 4 and kernel.shape[0] != OUTPUTS:
                state = self.state[kernel]
                state.setdefault("step", torch.zeros(()))
                momentum = state.setdefault("momentum", torch.zeros_like(kernel)).lerp_(kernel.grad, 0.07)
                step = kernel.grad.lerp(momentum, 0.93).flatten(1)
                step /= step.norm() + 1e-12
                for _ in range(5):  # Newton-Schulz
                    gram = step @ step.T
                    step = 3.4445 * step + (2.0315 * gram @ gram - 4.775 * gram) @ step
                kernel.mul_(1 - 0.03 * group["lr"]).sub_(step.view(kernel.shape), alpha=2 * group["lr"])
                kernel.grad = None
        super().step()


class _Example(NamedTuple):
    level: np.ndarray  # (frame, bin) bytes
    points: np.ndarray  # (point, 6): row, bin, slope, 1 for a machine, the level in dB, and the spread in bins
    unlabelled_machines: bool


def train_ridges(
    model: RidgeNetwork,
    scene: Callable[[int], TracerScene],
    output: Path,
    recipe: dict[str, Any],
    progress: Progress | None,
    **options: Any,
) -> dict[str, Any]:
    """Fit on crops of the latest scenes, and export. A new scene comes every few steps, and the oldest is dropped."""
    step = 0

    def count_step(done: int, steps: int, recent: float) -> None:
        nonlocal step
        step = done
        if progress:
            progress(done, steps, recent)

    example = lru_cache(_MOST_SCENES + 500)(lambda number: _example(scene(number)))

    def loss(rng: np.random.Generator, device: torch.device) -> torch.Tensor:
        made = _FIRST_SCENES + step // _STEPS_A_SCENE
        # Newer scenes are drawn more often, so that every scene is seen about equally often in the end.
        numbers = made - 1 - (min(made, _MOST_SCENES) * rng.random(_BATCH) ** 1.5).astype(int)
        crops = [_crop(example(number), rng) for number in numbers.tolist()]
        level, ridge, weight, slope, slope_weight, machine, machine_weight = (
            torch.from_numpy(np.stack(each)).to(device) for each in zip(*crops, strict=True)
        )
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type != "cpu"):
            cells = model(level[:, None].contiguous(memory_format=torch.channels_last))
        cells = cells.permute(0, 2, 3, 1).float()
        entropy = functional.binary_cross_entropy_with_logits
        slope_miss = functional.smooth_l1_loss(cells[..., SLOPE_AT:MACHINE_AT], slope, reduction="none", beta=0.1)
        return (
            entropy(cells[..., :SLOPE_AT], ridge, weight, reduction="sum")
            + 0.7 * (slope_miss * slope_weight).sum()
            + 0.25 * entropy(cells[..., MACHINE_AT:], machine, machine_weight, reduction="sum")
        ) / (100 * _BATCH)

    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    cost = fit(model, loss, output, optimizer=Orthogonal, progress=count_step, settings=recipe, **options)
    model.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    inputs = {"level": torch.zeros(1, 1, 64, 64)}
    return export(model, inputs, output, recipe | cost, outputs=["cells"], free_axes={"level": [2, 3]})


def _example(scene: TracerScene) -> _Example:
    snr, first_bin = ridges.picture(scene.channel)
    row_s, points = FRAMES_A_ROW * scene.channel.hop_s, [np.empty((0, 6))]
    for contour in scene.truth:
        row = np.arange(np.ceil(contour.start_s / row_s), contour.end_s / row_s)
        before, here, after = (
            np.interp((row + shift) * row_s, contour.time_s, contour.freq_hz) / scene.channel.bin_hz - first_bin
            for shift in (-0.5, 0, 0.5)
        )
        level_db = 15 if contour.snr_db is None else contour.snr_db[0]
        constants = np.tile([contour.kind == "machine", level_db], (len(row), 1))
        points.append(np.column_stack([row, here, after - before, constants, contour.spread_at(row * row_s)]))
    level = (ridges.compress(snr) / _LEVEL_STEP + _LEVEL_ZERO + 0.5).clip(0, 255).astype(np.uint8)
    return _Example(level, np.concatenate(points).astype(np.float32), scene.unlabelled_machines)


def _crop(example: _Example, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A random part of a scene, most often around a ridge, and what the network should say of each cell."""
    level, points = example.level, example.points
    centre = rng.random(2) * level.shape
    if len(points) and rng.random() < 0.6:
        centre = points[rng.integers(len(points)), :2] * [FRAMES_A_ROW, 1] + rng.uniform(-1, 1, 2) * [100, 45]
    size = np.array([_CROP_FRAMES, _CROP_BINS])
    frame, low = np.clip(centre - size / 2, 0, np.maximum(level.shape - size, 0)).astype(int)
    frame -= frame % FRAMES_A_ROW
    part = level[frame : frame + _CROP_FRAMES, low : low + _CROP_BINS]
    image = np.zeros(size, np.float32)
    image[: len(part), : part.shape[1]] = (part - np.float32(_LEVEL_ZERO)) * np.float32(_LEVEL_STEP)
    rows = _CROP_FRAMES // FRAMES_A_ROW
    points = points - np.array([frame // FRAMES_A_ROW, low, 0, 0, 0, 0], np.float32)
    points = points[
        (points[:, 0] >= 0) & (points[:, 0] < rows) & (np.abs(points[:, 1] - size[1] / 2) < size[1] / 2 + 2)
    ]
    row, bins, rise, is_machine, _, spread = points[np.argsort(points[:, 4], kind="stable")].T  # The loudest is last.
    if rng.random() < 0.5:
        image, bins, rise = image[:, ::-1], _CROP_BINS - 1 - bins, -rise

    ridge, weight = np.zeros((rows, _CROP_BINS), np.float32), np.ones((rows, _CROP_BINS), np.float32)
    slope, slope_weight, machine, machine_weight = np.zeros((4, rows, _CROP_BINS // 2), np.float32)
    if example.unlabelled_machines:
        loud = functional.avg_pool2d(torch.tensor(image.copy())[None], (9, 3), (FRAMES_A_ROW, 1), (4, 1))[0].numpy()
        weight[loud > 0.3] = 0
        machine[:], machine_weight[:] = 1, 0.3 * (loud[:, ::2] > 0.5)
    column = np.rint(bins)[:, None] + np.arange(-8, 9)
    sigma = np.hypot(np.hypot(0.8, 0.2 * rise).clip(0, 2.2), 0.45 * spread)
    height = np.exp(-0.5 * ((column - bins[:, None]) / sigma[:, None]) ** 2)
    point, beside = np.nonzero((column >= 0) & (column < _CROP_BINS))
    at, column, height = row[point].astype(int), column[point, beside].astype(int), height[point, beside]
    np.maximum.at(ridge, (at, column), height.astype(np.float32))
    on = height > 0.55
    where = at[on], column[on] // 2
    slope[where], machine[where] = np.arcsinh(rise[point[on]]), is_machine[point[on]]
    slope_weight[where] = machine_weight[where] = 1

    # A stack of bands has many times the ridges of a chorus, and must not outweigh it.
    share = np.float32(min(_FULL_WEIGHT_POINTS / max(len(row), 1), 1))
    weight, slope_weight, machine_weight = weight * share, slope_weight * share, machine_weight * share

    def by_cell(grid: np.ndarray) -> np.ndarray:
        return (
            grid.reshape(rows // 2, 2, _CROP_BINS // CELL, -1).swapaxes(1, 2).reshape(rows // 2, _CROP_BINS // CELL, -1)
        )

    return image, *map(by_cell, (ridge, weight, slope, slope_weight, machine, machine_weight))
