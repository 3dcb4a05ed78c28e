"""The two small networks after the GM-PHD, which join pieces and judge paths, and their examples."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from stenella.records import Contour
from stenella.training.export import export
from stenella.training.loop import fit
from stenella.training.tracer.scenes import TracerScene
from stenella.whistles import joining, judging, learned
from stenella.whistles.matching import score_contours
from stenella.whistles.pieces import Pieces
from stenella.whistles.relations import relate
from stenella.whistles.ridges import FRAMES_A_ROW

Examples = tuple[np.ndarray, np.ndarray]  # features and classes

_BATCH = 256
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
    examples: list[Examples], outputs: int, output: Path, recipe: dict[str, Any], *, epochs: int, seed: int
) -> dict[str, Any]:
    """Fit by cross-entropy, which calibrates the probabilities on scenes like these, and export."""
    features, classes = (np.concatenate(each) for each in zip(*examples, strict=True))
    torch.manual_seed(seed)
    model = Classifier(features, outputs)

    def loss(rng: np.random.Generator, device: torch.device) -> torch.Tensor:
        batch = rng.integers(len(classes), size=_BATCH)
        logits, wanted = model(torch.from_numpy(features[batch])), torch.from_numpy(classes[batch])
        if outputs == 1:
            return functional.binary_cross_entropy_with_logits(logits[:, 0], wanted.float())
        return functional.cross_entropy(logits, wanted)

    def optimizer(parameters: Any, lr: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, lr, weight_decay=0.1, fused=True)

    steps = max(epochs * len(classes) // _BATCH, 100)
    cost = fit(model, loss, output, steps=steps, learning_rate=4e-3, optimizer=optimizer, seed=seed, device="cpu")
    recipe = recipe | cost | {"examples": len(classes)}
    return export(model, {"features": torch.from_numpy(features[:2])}, output, recipe, free_axes={"features": [0]})


def join_examples(scene: TracerScene, pieces: Pieces, rng: np.random.Generator) -> Examples:
    """Candidate joins, before and after the easy ones are made. A join is right if both tips lie on one sound."""
    examples = []
    for _ in joining.PASSES:
        earlier, later, features = joining.candidates(pieces, scene.channel.snr)
        sound = _sound_under(pieces, scene)
        tips = np.minimum(np.arange(_TIP), pieces.sizes[:, None] - 1)
        at_end, at_start = (_most(sound[each]) for each in (pieces.last[:, None] - tips, pieces.first[:, None] + tips))
        right = (at_end[earlier] == at_start[later]) & (at_end[earlier] >= 0)
        examples.append((features, right.astype(np.int64)))
        gap = pieces.peaks.row[pieces.first[later]] - pieces.peaks.row[pieces.last[earlier]]
        pieces = joining.link(pieces, earlier, later, right * (rng.exponential(4, len(gap)) > gap) / (gap + 4))
    features, right = (np.concatenate(each) for each in zip(*examples, strict=True))
    return (features[:0], right[:0]) if scene.unlabelled_machines else (features, right)


def _sound_under(pieces: Pieces, scene: TracerScene) -> np.ndarray:
    """For each peak, the nearest true contour within two bins, or -1."""
    peaks, channel = pieces.peaks, scene.channel
    sound, least = np.full(len(peaks.row), -1), 2 + 0.5 * np.abs(peaks.slope)
    for number, contour in enumerate(scene.truth + scene.other_tones):
        time_s = channel.start_s + peaks.row * FRAMES_A_ROW * channel.hop_s
        miss = np.abs(np.interp(time_s, contour.time_s, contour.freq_hz) / channel.bin_hz - peaks.bin)
        closer = (miss < least) & (np.abs(time_s - time_s.clip(contour.start_s, contour.end_s)) < 3 * channel.hop_s)
        sound[closer], least[closer] = number, miss[closer]
    return sound


def _most(sounds: np.ndarray) -> np.ndarray:
    """The commonest value in each row."""
    votes = (sounds[:, :, None] == sounds[:, None]).sum(axis=2)
    return sounds[np.arange(len(sounds)), votes.argmax(axis=1)]


def judge_examples(scene: TracerScene, paths: Pieces) -> Examples:
    """A path is a whistle if it would be scored as one, and a machine if it lies on one."""
    features = judging.describe(paths, relate(paths), scene.channel, scene.scale)
    traced = [Contour(*points) for points in learned.points_of(paths, scene.channel, np.arange(len(paths)))]
    bin_hz, hop_s = scene.channel.bin_hz, scene.channel.hop_s
    whistles = [contour for contour in scene.truth if contour.kind == "whistle"]
    real = np.array(score_contours(traced, whistles, tolerance_hz=2.8 * bin_hz).real, bool)
    time_s, freq_hz = scene.channel.start_s + paths.peaks.row * FRAMES_A_ROW * hop_s, paths.peaks.bin * bin_hz
    on_machine = np.full(len(time_s), scene.unlabelled_machines) & (paths.peaks.machine > 0)
    for contour in scene.truth:
        if contour.kind == "machine":
            during = (time_s > contour.start_s - 2 * hop_s) & (time_s < contour.end_s + 8 * hop_s)
            on_machine |= during & (np.abs(np.interp(time_s, contour.time_s, contour.freq_hz) - freq_hz) < 3 * bin_hz)
    classes = np.where(paths.mean(on_machine) > 0.5, judging.CLASSES.index("machine"), 0)
    return features, np.where(real, judging.CLASSES.index("whistle"), classes)
