"""The perceptrons that came before the thesis, each on its own small data. They take raw pairs of 256 samples."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import fft
from torch import nn

from stenella.errors import StenellaError
from stenella.thesis.datasets.labels import gaussian_labels, q_kl
from stenella.thesis.datasets.small import CHIRP_DELAYS, SAMPLES, Pairs, chirps, sinusoids
from stenella.training.export import export
from stenella.training.loop import Progress, fit

INPUT_FORMS = ("parallel", "difference", "single", "dct")
_BATCH = 100
_TEST_EXAMPLES = 1000
_ACTIVE_SHARE, _SPARSITY_WEIGHT, _WEIGHT_DECAY = 0.1, 1e-4, 1e-6  # the thesis names these penalties without values


class _Form(nn.Module):
    """One of the ways in which a pair enters the network (section 2.3.1.2), or its replica's DCT on `basis`."""

    def __init__(self, form: str, training: Pairs, basis: np.ndarray | None = None) -> None:
        super().__init__()
        self.form = form
        self.mean = nn.Buffer(torch.from_numpy(training.audio.mean(axis=0, dtype=float)).float())
        self.basis = None if basis is None else nn.Buffer(torch.from_numpy(basis))

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        audio = audio - self.mean  # or the reference, which never changes, drives every unit into saturation
        if self.form == "parallel":
            return audio.flatten(1)
        if self.form == "difference":
            return audio[:, 0] - audio[:, 1]
        return audio[:, 1] if self.basis is None else audio[:, 1] @ self.basis


def train_regression(
    output: Path,
    *,
    input_form: str = "parallel",
    examples: int = 1000,
    steps: int = 300,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Section 2.3.1: a sinusoid's delay as one number, from layers of 10 and 5, by resilient backpropagation.

    The `dct` form is its revision: one layer of 15 on the few coefficients that vary most with the delay.
    """
    if input_form not in INPUT_FORMS:
        raise StenellaError(f"There is no input form {input_form!r}. Choose from {', '.join(INPUT_FORMS)}.")
    rng = np.random.default_rng(seed)
    test, validation, training = (sinusoids(rng, count) for count in (_TEST_EXAMPLES, _TEST_EXAMPLES, examples))
    torch.manual_seed(seed)
    if input_form == "dct":
        basis = _telling_cosines(training, validation)
        model = nn.Sequential(_Form("dct", training, basis), nn.Linear(basis.shape[1], 15), nn.Tanh(), nn.Linear(15, 1))
    else:
        width = SAMPLES * (2 if input_form == "parallel" else 1)
        hidden = [nn.Linear(width, 10), nn.Tanh(), nn.Linear(10, 5), nn.Tanh()]
        model = nn.Sequential(_Form(input_form, training), *hidden, nn.Linear(5, 1))
    audio, delays = torch.from_numpy(training.audio), torch.from_numpy(training.delays).float()

    def loss(_: np.random.Generator, where: torch.device) -> torch.Tensor:
        return (model(audio.to(where))[:, 0] - delays.to(where)).square().mean()

    recipe: dict[str, Any] = {"model": "mlp-regression", "input_form": input_form, "examples": examples, "seed": seed}
    run: dict[str, Any] = {"steps": steps, "seed": seed, "device": device, "resume": resume, "progress": progress}
    recipe["training"] = fit(model, loss, output, optimizer=torch.optim.Rprop, settings=recipe, **run)
    return _finish(model, test, output, recipe, lambda found: _scores(found[:, 0] - test.delays))


def train_discrete(
    name: str,
    output: Path,
    *,
    snr: float | None = None,
    label_sigma: float | None = None,
    examples: int = 400_000,
    steps: int = 40_000,
    learning_rate: float = 0.006,
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """A chirp's delay as a score for each lag, by least squares. `snr` is a ratio, and by default varies from 1 to 5.

    `mlp-impulse` (section 2.3.2) has 30 sigmoid units, kept sparse, and an impulse as its target. `mlp-gaussian`
    (section 3.3.4.2) has two sigmoid layers with dropout, and a bell `label_sigma` samples wide.
    """
    if name == "mlp-impulse" and label_sigma is not None:
        raise StenellaError("mlp-impulse has an impulse as its label. --label-sigma is for mlp-gaussian.")
    sigma = 1e-3 if name == "mlp-impulse" else 1.0 if label_sigma is None else label_sigma
    if not (0 < sigma < math.inf and (snr is None or snr > 0)):
        raise StenellaError("--snr and --label-sigma must be above 0.")
    rng = np.random.default_rng(seed)
    draw = partial(chirps, rng, snr=(snr, snr) if snr else (1, 5))
    test, training = draw(_TEST_EXAMPLES), draw(min(examples, steps * _BATCH))
    torch.manual_seed(seed)
    units = 30 if name == "mlp-impulse" else 128
    hidden = nn.Sequential(nn.Flatten(), nn.Linear(2 * SAMPLES, units), nn.Sigmoid())
    if name == "mlp-gaussian":
        hidden.extend([nn.Dropout(0.4), nn.Linear(units, units), nn.Sigmoid(), nn.Dropout(0.4)])
    output_layer = nn.Linear(units, CHIRP_DELAYS)
    nn.init.zeros_(output_layer.weight)  # the target is nearly all zeros, and random outputs would drown it
    model = nn.Sequential(hidden, output_layer)
    middle = (CHIRP_DELAYS - 1) / 2
    bells = gaussian_labels(np.arange(CHIRP_DELAYS) - middle, middle, CHIRP_DELAYS, sigma)
    labels = torch.from_numpy(bells / bells.max(axis=1, keepdims=True))

    def loss(rng: np.random.Generator, where: torch.device) -> torch.Tensor:
        batch = rng.integers(len(training.delays), size=_BATCH)
        active = hidden(torch.from_numpy(training.audio[batch]).to(where))
        misfit = (output_layer(active) - labels[training.delays[batch]].to(where)).square().sum(dim=1).mean()
        return misfit + _SPARSITY_WEIGHT * _sparsity(active) if name == "mlp-impulse" else misfit

    def scores(curves: np.ndarray) -> dict[str, float]:
        return _scores(curves.argmax(axis=1) - test.delays) | {
            "q_kl": round(float(q_kl(curves, test.delays).mean()), 3)
        }

    recipe: dict[str, Any] = {"model": name, "snr": str(snr or "1 to 5"), "label_sigma": sigma, "seed": seed}
    recipe["examples"] = len(training.delays)
    run: dict[str, Any] = {"steps": steps, "seed": seed, "device": device, "resume": resume, "progress": progress}
    adam = partial(torch.optim.Adam, weight_decay=_WEIGHT_DECAY * (name == "mlp-impulse"), fused=True)
    recipe["training"] = fit(model, loss, output, learning_rate=learning_rate, optimizer=adam, settings=recipe, **run)
    return _finish(model, test, output, recipe, scores)


def _telling_cosines(training: Pairs, validation: Pairs) -> np.ndarray:
    """The DCT's vectors whose coefficients follow the delay best, as many as suit a linear fit on other data."""
    cosines = fft.dct(np.eye(SAMPLES, dtype=np.float32), norm="ortho")
    ranked = cosines[
        :, np.argsort(-np.abs((training.delays - training.delays.mean()) @ training.audio[:, 1] @ cosines))
    ]

    def error(count: int) -> float:
        fitted, held = (np.insert(pairs.audio[:, 1] @ ranked[:, :count], 0, 1, 1) for pairs in (training, validation))
        return np.std(held @ np.linalg.lstsq(fitted, training.delays)[0] - validation.delays)

    return np.ascontiguousarray(ranked[:, : min((4, 8, 16, 32), key=error)])


def _sparsity(active: torch.Tensor) -> torch.Tensor:
    """The cross-entropy of each unit's mean activity against the wanted one."""
    mean = active.mean(dim=0).clamp(1e-6, 1 - 1e-6)
    return -(_ACTIVE_SHARE * mean.log() + (1 - _ACTIVE_SHARE) * torch.log1p(-mean)).sum()


def _scores(errors: np.ndarray) -> dict[str, float]:
    size = np.abs(errors)
    figures = {"mean": size.mean(), "deviation": size.std(), "median": np.median(size), "worst": size.max()}
    return {"examples": len(size)} | {f"{name}_samples": round(float(value), 3) for name, value in figures.items()}


def _finish(
    model: nn.Module,
    test: Pairs,
    output: Path,
    recipe: dict[str, Any],
    scores: Callable[[np.ndarray], dict[str, float]],
) -> dict[str, Any]:
    audio = torch.from_numpy(test.audio)
    with torch.no_grad():
        recipe["scores"] = scores(model(audio).numpy())
    return export(model, {"audio": audio[:2]}, output, recipe, free_axes={"audio": [0]})
