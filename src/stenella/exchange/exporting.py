"""Results in other tools' formats.

An output with a suffix is one file, in which times run through the audio files laid end to end. One without is a
folder, with a file for each audio file.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, Literal

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.exchange.audacity import write_audacity
from stenella.exchange.geojson import write_geojson
from stenella.exchange.parquet import write_parquet
from stenella.exchange.placing import epoch_s, lanes_of, stem
from stenella.exchange.raven import write_raven
from stenella.exchange.rocca import write_rocca
from stenella.exchange.silbido import write_silbido
from stenella.records import Contour
from stenella.results.activity import counted
from stenella.results.folder import check_file_free, own_files, replacing
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.results.schema import ALL_TABLES

Format = Literal["raven", "audacity", "silbido", "rocca", "geojson", "parquet", "csv"]
Plan = dict[Path, Callable[[BinaryIO], None]]

_ENDINGS = {"raven": ".Table.1.selections.txt", "audacity": ".txt", "silbido": ".det"}
_CONTOURS_AT_ONCE = 5000


def export(
    results: StoredResults,
    to: Format,
    output: Path,
    *,
    origin: tuple[float, float] | None = None,
    inputs: Sequence[Path] = (),
    overwrite: bool = False,
) -> list[Path]:
    """Write the files and return their paths. Nothing is written if any would replace `inputs`, or another unasked."""
    is_file = bool(output.suffix) and not output.is_dir()
    plan: Plan
    if to == "geojson":
        plan = {
            output if is_file else output / "positions.geojson": partial(write_geojson, results=results, origin=origin)
        }
    elif to == "parquet":
        plan = _parquet(results, output, is_file)
    elif to == "rocca":
        plan = _rocca(results, output, is_file)
    else:
        plan = _annotations(results, to, output, is_file)
    spared = [*own_files(results.folder), *inputs]
    for path in plan:
        check_file_free(path, spared, overwrite=overwrite)
    (output.parent if is_file else output).mkdir(parents=True, exist_ok=True)
    for path, write in plan.items():
        with replacing(path) as file:
            write(file)
    return list(plan)


def _parquet(results: StoredResults, output: Path, is_file: bool) -> Plan:
    if is_file:
        name = "positions" if results.run.get("command") == "locate" else "whistles"
        return {output: partial(write_parquet, results=results, name=name)}
    names = [name for name in ALL_TABLES if (results.folder / f"{name}.csv").exists()]
    return {output / f"{name}.parquet": partial(write_parquet, results=results, name=name) for name in names}


def _rocca(results: StoredResults, output: Path, is_file: bool) -> Plan:
    whistles = counted(results.whistles)
    if is_file and len(whistles) != 1:
        raise StenellaError("ROCCA keeps each whistle in a file of its own. Name a folder, with no suffix, for them.")
    plan: Plan = {}
    for (number, recording), contour in zip(
        whistles[["whistle", "recording"]].to_numpy(), _contours(results, whistles), strict=True
    ):
        origin = results.origin(recording)
        path = output if is_file else output / f"{_safe(recording)}-{number:06d}.csv"
        plan[path] = partial(write_rocca, contour=contour, epoch_s=epoch_s(origin) if origin else 0.0)
    return plan


def _annotations(results: StoredResults, to: str, output: Path, is_file: bool) -> Plan:
    sounds = _sounds(results)
    several = {name for each in results.run["recordings"].values() for name in each["hydrophones"]}
    if to == "silbido":
        sounds = sounds[sounds["kind"] != "machine"]
    else:
        kinds = sounds["kind"].where(sounds["harmonic_of"].isna() | (sounds["kind"] == "machine"), "harmonic")
        sounds["label"] = sounds["label"].astype(object).fillna("" if results.timeline.empty else kinds)
    if to == "audacity" and len(several) > 1:
        sounds["label"] += " on hydrophone " + sounds["hydrophone"].astype(object)
    writers: dict[str, Callable[..., None]] = {
        "raven": partial(write_raven, top_hz=results.scale.high_hz),
        "audacity": write_audacity,
        "silbido": partial(_silbido, results=results),
    }
    if not is_file:
        sounds["begin_s"] = sounds["file_offset_s"].fillna(sounds["start_s"])
    # silbido's files have no channels, so each hydrophone gets its own.
    tags = ".hydrophone-" + sounds["hydrophone"].astype(object) if to == "silbido" and len(several) > 1 else ""
    audio = "" if is_file else sounds["path"].fillna(sounds["file"]).fillna(sounds["recording"].astype(object) + ".wav")
    parts = rows_by(sounds.assign(audio=audio, tag=tags), "audio", "tag")
    plan: Plan = {}
    for (source, tag), rows in parts.items():
        part = sounds.iloc[rows]
        name = output.stem if is_file else _safe(PureWindowsPath(source).stem)
        folder, ending = (output.parent, output.suffix) if is_file else (output, _ENDINGS[to])
        path = folder / f"{name}{_safe(tag)}{ending}"
        if path in plan:  # recorders give their files the same names
            path = folder / f"{name}.{_safe(part['hydrophone'].iloc[0])}.{len(plan)}{ending}"
        plan[path] = partial(writers[to], sounds=part)
    return plan or ({output: partial(writers[to], sounds=sounds)} if is_file else {})


def _kept(whistles: pd.DataFrame) -> pd.DataFrame:
    """Leave out the contours that a person has called noise."""
    return whistles[whistles["verdict"] != "noise"] if "verdict" in whistles else whistles


def _sounds(results: StoredResults) -> pd.DataFrame:
    """The whistles, with each one's `path`, `channel`, and `begin_s` in all the audio files laid end to end."""
    sounds = _kept(results.whistles).assign(duration_s=lambda table: table["end_s"] - table["start_s"], path=None)
    sounds["label"] = sounds.get("label", np.nan)
    if results.timeline.empty:  # imported: the times are as they were read
        channels = pd.to_numeric(sounds["hydrophone"], errors="coerce").fillna(1)
        return sounds.assign(
            begin_s=sounds["start_s"], channel=sounds.get("channel", channels).fillna(channels).astype(int)
        )
    files, begins_s, laid_s = [], {}, 0.0
    for lane in lanes_of(results.timeline):
        if lane.recorder not in begins_s:  # another recorder, whose files come after those so far
            begins_s[lane.recorder], laid_s = laid_s, laid_s + lane.length_s
        for file, path in lane.pieces[["file", "path"]].drop_duplicates("file").to_numpy():
            file_s = begins_s[lane.recorder] + lane.file_starts_s[stem(file)]
            files.append((lane.recording, lane.hydrophone, file, path, lane.channel, file_s))
    keys = ["recording", "hydrophone", "file"]
    table = pd.DataFrame(files, columns=[*keys, "path", "channel", "file_s"])
    sounds = sounds.drop(columns=["path", "channel"], errors="ignore").merge(table, "left", keys)
    return sounds.assign(begin_s=sounds["file_s"] + sounds["file_offset_s"]).sort_values("begin_s", kind="stable")


def _silbido(file: BinaryIO, sounds: pd.DataFrame, results: StoredResults) -> None:
    shifts_s = (sounds["begin_s"] - sounds["start_s"]).tolist()
    shifted = zip(_contours(results, sounds), shifts_s, strict=True)
    labels = sounds["label"].astype(object).fillna("").astype(str).tolist()
    write_silbido(file, (replace(each, time_s=each.time_s + by_s) for each, by_s in shifted), labels)


def _contours(results: StoredResults, whistles: pd.DataFrame) -> Iterator[Contour]:
    numbers = whistles["whistle"].tolist()
    for first in range(0, len(numbers), _CONTOURS_AT_ONCE):
        part = numbers[first : first + _CONTOURS_AT_ONCE]
        contours = results.contours_of(part)
        if len(contours) < len(part):
            raise StenellaError(
                "This format holds contours, and these sounds are only boxes. "
                "Trace them first, with `stenella run AUDIO --contours FILE`."
            )
        yield from map(contours.__getitem__, part)


def _safe(name: str) -> str:
    """Make a name fit to be part of a file's."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name)[:150]
