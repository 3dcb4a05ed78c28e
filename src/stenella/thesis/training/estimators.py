"""Training CNN1, CNN2 and the siamese network on a data set (sections 4.2.5 and 4.2.6)."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from stenella.delays.registry import estimator
from stenella.errors import StenellaError
from stenella.thesis.datasets import Dataset, DatasetSource, open_datasets
from stenella.thesis.datasets.labels import gaussian_labels
from stenella.thesis.estimators.coherence import PrintGrid
from stenella.thesis.estimators.learned import SPECTROGRAM_SHAPE, Network, highest_peak
from stenella.thesis.training.calibration import calibrate
from stenella.thesis.training.features import Features
from stenella.thesis.training.networks import Siamese, cnn1, cnn2, cross_entropy
from stenella.training.export import export, load_weights
from stenella.training.loop import Progress, fit

_BATCH, _SMALL_BATCH = 64, 8  # the latter for inputs of the thesis's full size, whose activations fill the memory
_LARGE_CELLS = 100_000
_MOST_VALIDATION = 900


class _Defaults(NamedTuple):
    dataset: str
    steps: int
    learning_rate: float
    weight_decay: float  # lambda of equation 4.7


_DEFAULTS = {
    "cnn1": _Defaults("1", 5000, 0.002, 0.004),
    "cnn2": _Defaults("varied", 5000, 0.01, 0.025),
    "siamese": _Defaults("1", 1000, 0.002, 0.004),
}


def train_network(
    name: str,
    output: Path,
    *,
    dataset: DatasetSource | Dataset | None = None,
    examples: int | None = None,
    steps: int | None = None,
    learning_rate: float | None = None,
    lag_ms: int | None = None,
    bands: int | None = None,
    flips: bool = False,
    start_from: str | Path | None = None,
    credit: Sequence[str] = (),
    seed: int = 0,
    device: str = "auto",
    resume: bool = False,
    progress: Progress | None = None,
    **dataset_options: Any,
) -> dict[str, Any]:
    """Train on the first `examples` of the data set's training split, calibrate on its validation split, and export.

    `start_from` is a model of the same kind to fine-tune, or `cnn2` for the shipped one.
    """
    defaults = _DEFAULTS[name]
    steps, learning_rate = steps or defaults.steps, learning_rate or defaults.learning_rate / (3 if start_from else 1)
    start = _starting_model(name, start_from) if start_from else None
    form = _input_form(name, start, lag_ms, bands, flips)
    own_seed: dict[str, Any] = {} if isinstance(dataset, Dataset) else {"seed": seed}
    [data] = open_datasets([dataset or defaults.dataset], **own_seed, **dataset_options)
    training, validation = data.split("train"), data.split("validation")
    if min(len(training), len(validation)) < 2:
        raise StenellaError(f"Data set {data.name} needs at least 2 examples each in its train and validation splits.")
    count = min(examples or len(training), len(training))
    output.parent.mkdir(parents=True, exist_ok=True)
    features = Features(training, count, form, data.max_delay_s, 10, output.parent)

    batch = _SMALL_BATCH if features.as_made(np.arange(1)).features.size > _LARGE_CELLS else _BATCH
    torch.manual_seed(seed)
    model = _build(name, form, data, steps)
    if start:
        load_weights(model, start.path)

    def loss(rng: np.random.Generator, where: torch.device) -> torch.Tensor:
        inputs, delays_s = features.draw(rng, batch, flips=flips)
        labels = torch.from_numpy(gaussian_labels(delays_s, data.max_delay_s, data.bins)).to(where)
        with torch.autocast(where.type, torch.bfloat16, enabled=_has_bfloat16(where)):
            logits = model(torch.from_numpy(inputs).to(where))
        return cross_entropy(logits, labels)

    recipe: dict[str, Any] = {
        "model": name,
        "max_delay_s": data.max_delay_s,
        "bins": data.bins,
        **({"grid": asdict(form)} if isinstance(form, PrintGrid) else {"spectrogram": form}),
        "dataset": data.describe(),
        "examples": count,
        "flips": flips,
        "learning_rate": learning_rate,
        "seed": seed,
        "start_from": start and {"file": start.path.name, "training": start.recipe()["training"]},
    }
    adam = partial(torch.optim.Adam, weight_decay=defaults.weight_decay / _BATCH, fused=True)  # equation 4.7's gradient
    run: dict[str, Any] = {"seed": seed, "device": device, "resume": resume, "progress": progress}
    budget = fit(model, loss, output, steps=steps, learning_rate=learning_rate, optimizer=adam, settings=recipe, **run)

    model = _laid_out(torch.nn.Sequential(*model.children(), torch.nn.Softmax(dim=1)), torch.contiguous_format)
    held = Features(validation, min(max(count // 4, 3), _MOST_VALIDATION), form, data.max_delay_s, 3, output.parent)
    credits = [*(start.recipe()["credits"] if start else ()), *credit]
    recipe |= {"training": budget, **_validate(model, held, data, batch), "credits": credits}
    example = torch.from_numpy(held.as_made(np.arange(1)).features)
    return export(model, {"features": example}, output, recipe, outputs=["softmax"])


def _starting_model(name: str, start_from: str | Path) -> Network:
    start = estimator(start_from)
    if not isinstance(start, Network) or start.recipe()["model"] != name:
        raise StenellaError(f"{start_from} is not a {name} model, so training cannot start from it.")
    return start


def _input_form(
    name: str, start: Network | None, lag_ms: int | None, bands: int | None, flips: bool
) -> PrintGrid | tuple[int, int]:
    """A CNN's print, or the frames and bands of the siamese network's spectrograms."""
    if name != "siamese":
        given = {key: value for key, value in (("lag_ms", lag_ms), ("bands", bands)) if value is not None}
        return replace(PrintGrid(**start.recipe()["grid"]) if start else PrintGrid(), **given)
    if flips:
        raise StenellaError("--flips concerns the print, which the siamese network does not use.")
    if lag_ms not in (None, 1, 2, 4, 8, 16) or not (bands is None or 16 <= bands <= 300):
        raise StenellaError("The siamese network's frames are 1, 2, 4, 8 or 16 ms apart, with 16 to 300 bands.")
    frames, usual_bands = start.recipe().get("spectrogram", SPECTROGRAM_SHAPE) if start else SPECTROGRAM_SHAPE
    return 2000 // lag_ms if lag_ms else frames, bands or usual_bands


def _build(name: str, form: PrintGrid | tuple[int, int], data: Dataset, steps: int) -> torch.nn.Module:
    if isinstance(form, PrintGrid):
        model = {"cnn1": cnn1, "cnn2": cnn2}[name](2 * form.reach(data.max_delay_s) + 1, form.bands, data.bins)
    else:
        model = torch.nn.Sequential(Siamese(*form, data.bins))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            layer.momentum = min(max(0.01, 20 / steps), 0.5)  # the thesis's decay of 0.99 would lag behind a short run
    return _laid_out(model, torch.channels_last)


def _laid_out(model: Any, memory_format: torch.memory_format) -> torch.nn.Module:
    return model.to(memory_format=memory_format)  # PyTorch's annotations lack this form


def _has_bfloat16(device: torch.device) -> bool:
    """Where the processor multiplies in it, training is 2.6 times as fast. Weights stay in single precision."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _validate(model: torch.nn.Module, held: Features, data: Dataset, batch: int) -> dict[str, dict[str, float]]:
    lag_s = np.linspace(-data.max_delay_s, data.max_delay_s, data.bins)
    peaks, truths_s = [], []
    for items in np.array_split(np.arange(len(held)), -(-len(held) // batch)):
        inputs, delays_s = held.as_made(items)
        with torch.no_grad():
            peaks += [highest_peak(softmax, lag_s) for softmax in model.eval()(torch.from_numpy(inputs)).numpy()]
        truths_s += list(delays_s)
    return calibrate(peaks, np.array(truths_s))
