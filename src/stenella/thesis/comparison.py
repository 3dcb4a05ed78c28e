"""Compare delay estimators on the same examples."""

import importlib.util
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stenella.delays.registry import Estimator, estimator
from stenella.errors import StenellaError
from stenella.results.folder import write_csv
from stenella.thesis.datasets import Dataset, DatasetSource, Split, open_datasets

METHODS = ("xcorr", "phat", "print", "cnn2", "default")
SUMMARY, ERRORS, PLOT = "summary.csv", "errors.csv", "errors.png"
_RIGHT_MS = 5


def evaluate(
    datasets: DatasetSource | Dataset | Sequence[DatasetSource | Dataset],
    methods: str | Path | Sequence[str | Path] = METHODS,
    output: str | Path | None = None,
    *,
    split: str = "test",
    examples: int = 1000,
    workers: int = 1,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
    **dataset_options: Any,
) -> pd.DataFrame:
    """Run every method on the first `examples` of each data set's `split`, and return a row for each pairing.

    A row has the mean, deviation and median of the absolute error, the share within 5 ms, and the CPU time for one
    pair of channels. No answer counts as a delay of 0. The folder `output` gets this table, every single error and,
    where matplotlib is installed, box plots. `dataset_options` are those of `open_datasets`.
    """
    named = {str(method): estimator(method) for method in _many(methods)}
    if not (named and _many(datasets)) or min(examples, workers) < 1:
        raise StenellaError("Give at least one data set, method, example and worker.")
    folder = None if output is None else _claimed(Path(output), overwrite)
    opened = open_datasets(_many(datasets), **dataset_options)
    names = [data.name for data in opened]
    names = [f"{name} ({at})" if names.count(name) > 1 else name for at, name in enumerate(names, 1)]
    trials: list[Callable[[], list[dict[str, Any]]]] = []
    for name, data in zip(names, opened, strict=True):
        chosen = data.split(split)
        if not len(chosen):
            raise StenellaError(f"Data set {name} has no examples in its {split} split. Choose another --split.")
        trials += [
            partial(_trial, name, chosen, at, data.max_delay_s, named) for at in range(min(examples, len(chosen)))
        ]

    trials[0]()  # compiling and loading models are no part of a method's time
    rows: list[dict[str, Any]] = []
    with ThreadPoolExecutor(workers) as threads:
        for done, answers in enumerate(threads.map(lambda trial: trial(), trials), 1):
            rows += answers
            if progress:
                progress(done, len(trials))
    errors = pd.DataFrame(rows)
    summary = summarise(errors)
    if folder:
        write_csv(folder / ERRORS, errors)
        write_csv(folder / SUMMARY, summary)
        (folder / PLOT).unlink(missing_ok=True)
        if importlib.util.find_spec("matplotlib"):
            from stenella.thesis.boxplots import draw_box_plots

            draw_box_plots(errors, folder / PLOT)
    return summary


def summarise(errors: pd.DataFrame) -> pd.DataFrame:
    """From a row for each answer to a row for each data set and method."""
    marked = errors.assign(right=errors["error_ms"] < _RIGHT_MS, blank=errors["delay_s"].isna())
    return marked.groupby(["dataset", "method"], sort=False, as_index=False).agg(
        pairs=("error_ms", "size"),
        mean_ms=("error_ms", "mean"),
        deviation_ms=("error_ms", "std"),
        median_ms=("error_ms", "median"),
        within_5_ms=("right", "mean"),
        unanswered=("blank", "sum"),
        cpu_ms=("cpu_ms", "mean"),
    )


def _trial(dataset: str, split: Split, number: int, max_delay_s: float, methods: dict[str, Estimator]) -> list[dict]:
    example, rows = split[number], []
    for channel, (audio, true_delay_s) in enumerate(example.pairs(), 2):
        truth = {"example": number, "channel": channel, "snr_db": example.snr_db, "true_delay_s": true_delay_s}
        for name, method in methods.items():
            before_s = time.thread_time()
            found = method(audio, example.rate_hz, max_delay_s=max_delay_s)
            cpu_ms = 1e3 * (time.thread_time() - before_s)
            rows.append(
                {"dataset": dataset, "method": name, **truth}
                | {"delay_s": found.delay_s, "sigma_s": found.sigma_s, "confidence": found.confidence}
                | {"error_ms": 1e3 * abs(np.nan_to_num(found.delay_s) - true_delay_s), "cpu_ms": cpu_ms}
            )
    return rows


def _many(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _claimed(folder: Path, overwrite: bool) -> Path:
    if not overwrite and (taken := [name for name in (SUMMARY, ERRORS, PLOT) if (folder / name).exists()]):
        raise StenellaError(f"{folder} already holds {taken[0]}. Name another folder, or replace it with --overwrite.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
