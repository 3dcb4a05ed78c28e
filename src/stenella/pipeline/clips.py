"""One delay for each short clip: the job behind `stenella delay`."""

import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stenella.delays import default
from stenella.delays.registry import Estimator, Method, chooser_of, estimator, is_default
from stenella.errors import StenellaError
from stenella.memory import keep_small_blocks
from stenella.pipeline.workers import run_tasks, workers_for
from stenella.recordings import find_audio, read_audio
from stenella.recordings.inputs import Progress, no_progress
from stenella.records import Delay
from stenella.results.folder import check_file_free, write_csv
from stenella.settings.run import checked
from stenella.settings.tracing import Preset, Tracing

COLUMNS = (
    *("file", "delay_s", "sigma_s", "confidence", "second_delay_s", "second_probability"),
    *("reference", "hydrophone", "problem"),
)
LONGEST_S = 120
MOST_SAMPLES = 1 << 25  # over all channels: about 1.5 GB while the faintest calls are sought
_CPU_S_A_CLIP = 0.03

Row = dict[str, Any]
Measure = Callable[[np.ndarray, float], list[Delay]]


def delay(
    clips: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | np.ndarray,
    rate_hz: float | None = None,
    *,
    max_delay_s: float,
    output: str | os.PathLike[str] | None = None,
    method: Method = "default",
    preset: Preset | None = None,
    band: tuple[float, float] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Measure each later channel's arrival minus channel 1's, in files, folders or one (channel, sample) array.

    Returns a row for each clip and later channel, and writes the table to `output` if given. A file that cannot be
    measured gets one row, with the reason under `problem`; an array that cannot is refused. `preset` and `band` tell
    the default method what calls to look for. `method` is a name, a model file, or a function like those of
    `stenella.delays.registry`. `progress` is called with the stage, the clips done and their total.
    """
    if not (math.isfinite(max_delay_s) and max_delay_s > 0):
        raise StenellaError("--max-delay must be above 0: the distance between the hydrophones over the sound speed.")
    measure = _measure_for(estimator(method), max_delay_s, preset, band)
    if output is not None:
        _check_free(Path(output), overwrite)
    if isinstance(clips, np.ndarray) or rate_hz is not None:
        clips = _as_samples(clips)
        if not (rate_hz and math.isfinite(rate_hz) and rate_hz > 0):
            raise StenellaError("An array of samples needs its `rate_hz`.")
        rows = _rows("", clips, rate_hz, max_delay_s, measure)
    else:
        paths, done = find_audio(clips), {}
        work = partial(_file_rows, max_delay_s=max_delay_s, measure=measure)
        lost = partial(_failure, problem="its worker died again and again, perhaps for lack of memory")
        for path, found in run_tasks(
            work, paths, workers=workers_for(len(paths) * _CPU_S_A_CLIP, workers), when_lost=lost
        ):
            done[path] = found
            progress("Measuring", len(done), len(paths))
        rows = [row for path in paths for row in done[path]]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"reference": "Int64", "hydrophone": "Int64"})
    if output is not None:
        write_csv(Path(output), table)
    return table


def _as_samples(channels: Any) -> np.ndarray:
    try:
        return np.atleast_2d(np.asarray(channels, np.float32))
    except (ValueError, TypeError):
        raise StenellaError("`rate_hz` goes with samples, as channels of one length. Files state their own.") from None


def _measure_for(
    method: Estimator, max_delay_s: float, preset: Preset | None, band: tuple[float, float] | None
) -> Measure:
    if not is_default(method):
        if preset or band:
            raise StenellaError("--preset and --band apply only to the default method.")
        return partial(_pair_by_pair, method=method, max_delay_s=max_delay_s)
    scale = checked(Tracing, preset=preset, band=band).scale if preset or band else None
    return partial(default.estimate_delays, max_delay_s=max_delay_s, scale=scale, model=chooser_of(method))


def _pair_by_pair(audio: np.ndarray, rate_hz: float, *, method: Estimator, max_delay_s: float) -> list[Delay]:
    return [method(audio[[0, channel]], rate_hz, max_delay_s=max_delay_s) for channel in range(1, len(audio))]


def _check_free(output: Path, overwrite: bool) -> None:
    check_file_free(output, overwrite=overwrite)
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise StenellaError(f"{output} cannot be written. Name another output.")


def _file_rows(path: Path, *, max_delay_s: float, measure: Measure) -> list[Row]:
    keep_small_blocks()
    try:
        audio, rate_hz = read_audio(path, 0, LONGEST_S + 1)
        return _rows(str(path), audio, rate_hz, max_delay_s, measure)
    except StenellaError as error:
        return _failure(path, str(error).removeprefix(f"{path}: "))


def _failure(path: Path, problem: str) -> list[Row]:
    return [{"file": str(path), "problem": problem}]


def _rows(name: str, audio: np.ndarray, rate_hz: float, max_delay_s: float, measure: Measure) -> list[Row]:
    _check_clip(audio, rate_hz, max_delay_s)
    rows = []
    for channel, found in enumerate(measure(audio, rate_hz), 2):
        row = {"file": name, "delay_s": found.delay_s, "sigma_s": found.sigma_s, "confidence": found.confidence}
        for second in found.others[:1]:
            row |= {"second_delay_s": second.delay_s, "second_probability": second.probability}
        rows.append(row | {"reference": 1, "hydrophone": channel, "problem": ""})
    return rows


def _check_clip(audio: np.ndarray, rate_hz: float, max_delay_s: float) -> None:
    if audio.ndim != 2 or len(audio) > max(audio.shape[1], 64):
        raise StenellaError(f"Audio must be (channel, sample), not of shape {audio.shape}.")
    duration_s = audio.shape[1] / rate_hz
    if len(audio) < 2:
        raise StenellaError("It has one channel, and a delay needs two. For separate recorders, use `stenella run`.")
    if max_delay_s >= duration_s:
        raise StenellaError(
            f"It lasts {duration_s:.4g} s, so --max-delay, which is in seconds, cannot be {max_delay_s:g}."
        )
    if duration_s > LONGEST_S or audio.size > MOST_SAMPLES:
        longest_s = min(LONGEST_S, MOST_SAMPLES / len(audio) / rate_hz)
        raise StenellaError(f"A clip like this may last {longest_s:.0f} s at most. For recordings, use `stenella run`.")
    if not np.isfinite(audio).all():
        raise StenellaError("Some of its samples are not finite numbers.")
