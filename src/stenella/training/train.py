"""Train any of the package's models by name."""

import importlib
import importlib.util
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from stenella.errors import StenellaError, install_hint

# Each model's module under `training`, and its function. They import PyTorch, so they are named and not imported.
TRAINERS = {
    "cnn1": ("thesis.training.estimators", "train_network"),
    "cnn2": ("thesis.training.estimators", "train_network"),
    "siamese": ("thesis.training.estimators", "train_network"),
    "mlp-regression": ("thesis.training.perceptrons", "train_regression"),
    "mlp-impulse": ("thesis.training.perceptrons", "train_discrete"),
    "mlp-gaussian": ("thesis.training.perceptrons", "train_discrete"),
    "tracer": ("training.tracer", "train_tracer"),
    "delay": ("training.delay", "train_delay"),
    "species": ("ecology.species_training", "train_species"),
}
_LISTS = ("contours", "annotations", "audio", "noise", "machines", "credit")  # one item may stand alone
_NETWORKS_NEED = {"torch": "PyTorch", "onnx": "onnx", "onnxscript": "onnxscript"}


def train(
    model: str, output: str | Path, *, overwrite: bool = False, workers: int | None = None, **options: Any
) -> dict[str, Any]:
    """Train `model`, write it to `output`, and return its recipe: data, settings, cost and scores.

    `options` are the command's, with underscores; docs/training.md says which each model takes. `progress` is
    called with the steps done, the steps in all and the loss. `workers` sets PyTorch's number of threads.
    """
    model, output = model.lower(), Path(output)
    if model not in TRAINERS:
        raise StenellaError(f"There is no model {model!r} to train. Choose from {', '.join(TRAINERS)}.")
    needed = {} if model == "species" else _NETWORKS_NEED
    if missing := [name for package, name in needed.items() if not importlib.util.find_spec(package)]:
        raise StenellaError(f"Training needs {' and '.join(missing)}. Use {install_hint('train')}.")
    for name in ("steps", "examples", "learning_rate"):
        if options.get(name) is not None and not options[name] > 0:
            raise StenellaError(f"{_flag(name)} must be above 0.")
    if options.get("seed", 0) < 0:
        raise StenellaError("--seed cannot be negative.")
    if model not in ("tracer", "species") and output.suffix.lower() != ".onnx":
        raise StenellaError(f"The model is one ONNX file, so name it as in -o {model}.onnx.")
    if not overwrite:
        _check_free(output, resume=options.get("resume", False))

    options |= {name: [options[name]] for name in _LISTS if isinstance(options.get(name), str | Path)}
    trainer = _trainer(model)
    if unknown := [name for name in options if name not in _option_names(trainer)]:
        raise StenellaError(f"{', '.join(map(_flag, unknown))} does not apply to training {model}.")
    if workers and needed:
        importlib.import_module("torch").set_num_threads(workers)
    return trainer(output, **options)


def _trainer(model: str) -> Callable[..., dict[str, Any]]:
    module, name = TRAINERS[model]
    function = getattr(importlib.import_module(f"stenella.{module}"), name)
    shared = list(TRAINERS.values()).count((module, name)) > 1
    return partial(function, model) if shared else function


def _option_names(trainer: Callable[..., object]) -> set[str]:
    names = set(inspect.signature(trainer).parameters)
    if "dataset_options" in names:
        from stenella.thesis.datasets import Recipe, open_datasets

        names |= {*inspect.signature(open_datasets).parameters, *Recipe.model_fields}
    return names


def _check_free(output: Path, *, resume: bool) -> None:
    """Refuse to replace a model, or to throw away a stopped run's work. Some models are a folder of files."""
    ours = (".onnx", ".json", ".checkpoint")
    near = list(output.iterdir()) if output.is_dir() else [output, *map(output.with_suffix, ours)]
    taken = [path for path in near if path.is_file() and (path == output or path.suffix in ours)]
    if stopped := [path for path in taken if path.suffix == ".checkpoint"]:
        if not resume:
            raise StenellaError(f"{stopped[0]} holds a stopped run. Carry on with --resume, or use --overwrite.")
    elif taken:
        raise StenellaError(f"{taken[0]} exists. Name another output, or replace it with --overwrite.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-").removesuffix("-s")
