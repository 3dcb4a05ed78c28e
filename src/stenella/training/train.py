"""Train any of the package's models by name."""

import importlib
import importlib.util
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from stenella.errors import StenellaError, install_hint
from stenella.recordings.search import Paths

# Each model's module, and its function. They import PyTorch, so they are named and not imported.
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
_OWN = ("model", "output", "overwrite", "workers")  # the other parameters go to the model's function
_LISTS = ("contours", "annotations", "audio", "noise", "machines", "credit")  # one item may stand alone
_NETWORKS_NEED = {"torch": "PyTorch", "onnx": "onnx", "onnxscript": "onnxscript"}


def train(
    model: str,
    output: str | Path,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Callable[..., None] | None = None,
    steps: int | None = None,
    examples: int | None = None,
    learning_rate: float | None = None,
    device: str | None = None,
    resume: bool = False,
    start_from: str | Path | None = None,
    seed: int | None = None,
    contours: Paths | None = None,
    annotations: Paths | None = None,
    audio: Paths | None = None,
    noise: Paths | None = None,
    machines: Paths | None = None,
    preset: str | None = None,
    synthetic: int | None = None,
    credit: str | Sequence[str] | None = None,
    dataset: Any = None,
    lag_ms: int | None = None,
    bands: int | None = None,
    flips: bool = False,
    snr_db: tuple[float, float] | None = None,
    species: str | None = None,
    limit_cases: bool = False,
    channels: int | None = None,
    delays: str | None = None,
    propagation: str | None = None,
    waveform: str | None = None,
    bins: int | None = None,
    max_delay_s: float | None = None,
    input_form: str | None = None,
    snr: float | None = None,
    label_sigma: float | None = None,
) -> dict[str, Any]:
    """Train a model, write it to `output`, and return its recipe: data, settings, cost and scores.

    An option that is left out takes the model's own default, and one that does not apply to the model is refused.

    Args:
        model: `tracer`, `species`, `delay`, `cnn1`, `cnn2`, `siamese`, `mlp-regression`, `mlp-impulse` or
            `mlp-gaussian`.
        overwrite: Replace a model that is at `output`.
        workers: PyTorch's number of threads.
        progress: Called with the steps done, the steps in all and the loss.
        steps: Batches to learn from.
        examples: Different examples to learn from.
        learning_rate: The highest of the schedule.
        device: `cpu`, `cuda`, `cuda:1` or `mps`; by default a GPU if there is one.
        resume: Carry on from the checkpoint of a stopped run.
        start_from: A model to fine-tune; `cnn2`, `tracer` or, for `delay`, `default` is the shipped one.
        seed: The same seed gives the same result.
        contours: Files or folders of silbido or CSV contours.
        annotations: Labelled contours, or results folders that have been reviewed.
        audio: The recordings on which the contours were traced.
        noise: Recordings without whistles.
        machines: Recordings of machines' tones.
        preset: The tracer's time scale, as for `run`.
        synthetic: Simulated whistles to add to the contours.
        credit: Credits to keep in the recipe.
        dataset: For a CNN, a recipe (1 to 5, or `varied`), a stored data set, or one from `dataset()`.
        lag_ms: The step of a CNN's correlation print: 4, 2 or 1.
        bands: The number of sub-bands in that print.
        flips: Reflect prints at random.
        snr_db, species, limit_cases, channels, delays, propagation, waveform, bins, max_delay_s: Changes to the
            recipe of the data set, as for `dataset`.
        input_form: For `mlp-regression`: `parallel`, `difference`, `single` or `dct`.
        snr: For the other perceptrons, a ratio of amplitudes.
        label_sigma: For `mlp-gaussian`, the label's width in samples.
    """
    options = {
        name: value for name, value in locals().items() if name not in _OWN and value is not None and value is not False
    }
    model, output = model.lower(), Path(output)
    if model not in TRAINERS:
        raise StenellaError(f"There is no model {model!r} to train. Choose from {', '.join(TRAINERS)}.")
    needed = {} if model == "species" else _NETWORKS_NEED
    if missing := [name for package, name in needed.items() if not importlib.util.find_spec(package)]:
        raise StenellaError(f"Training needs {' and '.join(missing)}. Use {install_hint('train')}.")
    for name in ("steps", "examples", "learning_rate"):
        if not options.get(name, 1) > 0:
            raise StenellaError(f"{_flag(name)} must be above 0.")
    if options.get("seed", 0) < 0:
        raise StenellaError("--seed cannot be negative.")
    if model not in ("tracer", "species") and output.suffix.lower() != ".onnx":
        raise StenellaError(f"The model is one ONNX file, so name it as in -o {model}.onnx.")
    if not overwrite:
        _check_free(output, resume=resume)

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
