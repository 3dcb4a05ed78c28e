"""The two perceptrons, which join pieces and judge paths, and their examples."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from stenella.training.export import export, load_weights
from stenella.training.loop import fit
from stenella.training.tracer.labels import path_classes, ridge_under
from stenella.training.tracer.stage import TracerScene
from stenella.whistles import grouping, joining, judging
from stenella.whistles.pieces import Pieces
from stenella.whistles.relations import relate

Examples = tuple[np.ndarray, np.ndarray]  # features and classes

_BATCH = 256
_MOST_JOINS = 250  # from one scene, so that stacks of bands do not outweigh choruses
_TIP = 6  # the peaks at a piece's end that decide which sound it is on


class Classifier(nn.Module):
    """A perceptron of two hidden layers that standardises its own input."""

    def __init__(self, features: np.ndarray, outputs: int, width: int = 96) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.tensor(features.mean(axis=0)), requires_grad=False)
        self.spread = nn.Parameter(torch.tensor(features.std(axis=0) + 1e-2), requires_grad=False)
        self.layers = nn.Sequential(
            nn.Linear(features.shape[1], width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, outputs),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        standard = ((features - self.centre) / self.spread).clamp(-5, 5)
        return self.layers(standard + 0.06 * torch.randn_like(standard) if self.training else standard)


def train_classifier(
    examples: list[Examples],
    outputs: int,
    output: Path,
    recipe: dict[str, Any],
    *,
    start_from: Path | None,
    epochs: float,
    learning_rate: float,
    seed: int,
) -> dict[str, Any]:
    """Fit by cross-entropy, which calibrates the probabilities on scenes like these, and export."""
    features, classes = (np.concatenate(each) for each in zip(*examples, strict=True))
    torch.manual_seed(seed)
    model = Classifier(features, outputs)
    if start_from:
        load_weights(model, start_from)

    def loss(rng: np.random.Generator, device: torch.device) -> torch.Tensor:
        batch = rng.integers(len(classes), size=_BATCH)
        logits, wanted = model(torch.from_numpy(features[batch])), torch.from_numpy(classes[batch])
        if outputs == 1:
            return functional.binary_cross_entropy_with_logits(logits[:, 0], wanted.float())
        return functional.cross_entropy(logits, wanted)

    def optimizer(parameters: Any, lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, lr, weight_decay=0.1, fused=True)

    steps = max(round(epochs * len(classes) / _BATCH), 20)
    cost = fit(
        model, loss, output, steps=steps, learning_rate=learning_rate, optimizer=optimizer, seed=seed, device="cpu"
    )
    recipe = recipe | cost | {"examples": len(classes)}
    return export(model, {"features": torch.from_numpy(features[:2])}, output, recipe, free_axes={"features": [0]})


def join_examples(scene: TracerScene, pieces: Pieces, rng: np.random.Generator) -> Examples:
    """Candidate joins, before and after the easy ones are made. A join is right if both tips lie on one sound."""
    examples = []
    for _ in joining.PASSES:
        earlier, later, features = joining.candidates(pieces, scene.channel.snr)
        sound = ridge_under(pieces, scene, 2 + 0.5 * np.abs(pieces.peaks.slope), 3)
        tips = np.minimum(np.arange(_TIP), pieces.sizes[:, None] - 1)
        at_end, at_start = (_mode(sound[each]) for each in (pieces.last[:, None] - tips, pieces.first[:, None] + tips))
        right = (at_end[earlier] == at_start[later]) & (at_end[earlier] >= 0)
        examples.append((features, right.astype(np.int64)))
        gap = pieces.peaks.row[pieces.first[later]] - pieces.peaks.row[pieces.last[earlier]]
        pieces = joining.link(pieces, earlier, later, right * (rng.exponential(4, len(gap)) > gap) / (gap + 4))
    features, right = (np.concatenate(each) for each in zip(*examples, strict=True))
    kept = rng.permutation(len(right))[: 0 if scene.unlabelled_machines or scene.clipped else _MOST_JOINS]
    return features[kept], right[kept]


def _mode(sounds: np.ndarray) -> np.ndarray:
    """The commonest value in each row."""
    votes = (sounds[:, :, None] == sounds[:, None]).sum(axis=2)
    return sounds[np.arange(len(sounds)), votes.argmax(axis=1)]


def judge_examples(scene: TracerScene, paths: Pieces) -> Examples:
    classes = judge_classes(path_classes(paths, scene))
    known = (classes > 0) | (not scene.clipped)
    return judging.describe(paths, relate(paths), scene.channel, scene.scale)[known], classes[known]


def judge_classes(classes: np.ndarray) -> np.ndarray:
    """The judge's classes for the grouping network's. It does not tell a pulsed call's band from a whistle."""
    return np.where(classes == grouping.CLASSES.index("pulsed"), judging.CLASSES.index("whistle"), classes)
