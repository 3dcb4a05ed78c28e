"""The screen, which says where the ridge network is needed, and how it is taught."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from stenella.training.export import export
from stenella.training.loop import fit
from stenella.training.tracer.ridges import Orthogonal
from stenella.training.tracer.scenes import TracerScene
from stenella.whistles import ridges
from stenella.whistles.screening import BLOCK_BINS, BLOCK_FRAMES, screen_input

_BATCH, _CROP_BLOCKS = 32, (12, 10)
_FAINT_DB, _LOUD_WEIGHT = 9.0, 0.25  # loud ridges are many and easy, and must not take up the small network
_BLOCK = np.array([BLOCK_FRAMES // 2, BLOCK_BINS])  # in the screen's input


class ScreenNetwork(nn.Module):
    """About 170 multiplications for each cell of the spectrogram."""

    def __init__(self) -> None:
        super().__init__()
        self.lines = nn.Conv2d(1, 24, 8, 4, 2)
        self.to_blocks = nn.Conv2d(24, 24, 3, 2, 1)
        self.along = nn.Conv2d(24, 24, 3, 1, 1)
        self.to_coarse = nn.Conv2d(24, 32, 3, 2, 1)
        self.coarse = nn.Conv2d(32, 32, 3, 1, 1)
        self.from_coarse = nn.Conv2d(32, 24, 1)
        self.head = nn.Conv2d(24, 1, 1)

    def forward(self, level: torch.Tensor) -> torch.Tensor:
        blocks = self.to_blocks(self.lines(level).relu()).relu()
        blocks = (self.along(blocks) + blocks).relu()
        coarse = self.to_coarse(blocks).relu()
        coarse = (self.coarse(coarse) + coarse).relu()
        return self.head((blocks + functional.interpolate(self.from_coarse(coarse), scale_factor=2.0)).relu()) - 3


def train_screen(
    model: ScreenNetwork, scenes: Iterable[TracerScene], output: Path, recipe: dict[str, Any], **options: Any
) -> dict[str, Any]:
    """Fit on random crops of the scenes, and export. `options` are those of `loop.fit`."""
    examples = [_example(scene) for scene in scenes if not scene.unlabelled_machines]

    def loss(rng: np.random.Generator, device: torch.device) -> torch.Tensor:
        crops = [_crop(examples[number], rng) for number in rng.integers(len(examples), size=_BATCH)]
        level, ridge = (
            torch.from_numpy(np.stack(each)[:, None]).to(device).float() for each in zip(*crops, strict=True)
        )
        logit = model(level.contiguous(memory_format=torch.channels_last))
        # The blocks beside a ridge lie in its margin whatever is said of them.
        weight = torch.where(ridge > 0, ridge, (functional.max_pool2d(ridge, 3, 1, 1) == 0) * 0.9 + 0.1)
        return functional.binary_cross_entropy_with_logits(logit, (ridge > 0).float(), weight)

    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    cost = fit(model, loss, output, optimizer=Orthogonal, settings=recipe, **options)
    model.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    example = {"level": torch.zeros(1, 1, 64, 64)}
    return export(model, example, output, recipe | cost, outputs=["logit"], free_axes={"level": [2, 3]})


def _example(scene: TracerScene) -> tuple[np.ndarray, np.ndarray]:
    """The screen's input, and the weight of each block that a true contour passes through."""
    channel = scene.channel
    snr, first_bin = ridges.picture(channel)
    level = screen_input(snr).astype(np.float16)
    ridge = np.zeros(level.shape // _BLOCK, np.float16)
    for contour in scene.truth:
        time_s = np.arange(contour.start_s, contour.end_s, channel.hop_s / 2)
        bins = np.interp(time_s, contour.time_s, contour.freq_hz) / channel.bin_hz - first_bin
        block = np.floor([time_s / channel.hop_s / BLOCK_FRAMES, (bins + 0.5) / BLOCK_BINS]).astype(int).T
        faint = contour.snr_db is not None and contour.snr_db[0] < _FAINT_DB and contour.kind == "whistle"
        inside = block[((block >= 0) & (block < ridge.shape)).all(axis=1)]
        np.maximum.at(ridge, tuple(inside.T), 1 if faint else _LOUD_WEIGHT)
    return level, ridge


def _crop(example: tuple[np.ndarray, np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random part of a scene, half of the time around a faint ridge."""
    level, ridge = example
    last = np.maximum(np.subtract(ridge.shape, _CROP_BLOCKS), 0)
    corner = rng.integers(last + 1)
    if rng.random() < 0.5 and len(faint := np.argwhere(ridge == 1)):
        corner = (faint[rng.integers(len(faint))] - rng.integers(_CROP_BLOCKS)).clip(0, last)
    (along, across), crops = rng.choice([-1, 1], 2, p=[0.4, 0.6]), []
    for whole, block in ((level, _BLOCK), (ridge, np.ones(2, int))):
        crop, (row, column) = np.zeros(block * _CROP_BLOCKS, np.float16), corner * block
        part = whole[row : row + crop.shape[0], column : column + crop.shape[1]]
        crop[: part.shape[0], : part.shape[1]] = part
        crops.append(crop[::along, ::across])
    return crops[0], crops[1]
