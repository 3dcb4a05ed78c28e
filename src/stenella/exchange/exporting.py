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
from stenella.exchange.artwarp import write_artwarp
from stenella.exchange.audacity import write_audacity
from stenella.exchange.clips import write_clip
from stenella.exchange.geojson import write_geojson
from stenella.exchange.parquet import write_parquet
from stenella.exchange.placing import epoch_s, lanes_of, stem
from stenella.exchange.raven import selections, write_raven
from stenella.exchange.rocca import rocca_measurements, write_rocca
from stenella.exchange.silbido import write_silbido
from stenella.records import Contour
from stenella.results import csvtext
from stenella.results.activity import counted
from stenella.results.call_loops import call_loops
from stenella.results.calls import standing
from stenella.results.folder import check_file_free, own_files, replacing
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.results.schema import ALL_TABLES

Format = Literal[
    "raven", "audacity", "silbido", "rocca", "rocca-stats", "artwarp", "clips", "geojson", "parquet", "csv"
]
Plan = dict[Path, Callable[[BinaryIO], None]]

_ENDINGS = {"raven": ".Table.1.selections.txt", "audacity": ".txt", "silbido": ".det"}
_CONTOURS_AT_ONCE = 5000
_ONLY_BOXES = (
    "This format holds contours, and these sounds are only boxes. "
    "Trace them first, with `stenella run AUDIO --contours FILE`."
)


def export(
    results: StoredResults,
    to: Format,
    output: Path,
    *,
    origin: tuple[float, float] | None = None,
    calls: Sequence[int] = (),
    labels: Sequence[str] = (),
    types: Sequence[str] = (),
    inputs: Sequence[Path] = (),
    overwrite: bool = False,
) -> list[Path]:
    """Write the files and return their paths. Nothing is written if any would replace `inputs`, or another unasked.

    `calls`, `labels` and `types` each choose calls, and with none of them all are written that have not been rejected.
    """
    is_file, is_chosen = bool(output.suffix) and not output.is_dir(), bool(calls or labels or types)
    if is_chosen and to in ("geojson", "parquet"):
        raise StenellaError(f"--to {to} writes whole tables, so --call, --label and --type do not apply.")
    if is_file and to in ("artwarp", "clips"):
        raise StenellaError("Each call gets a file of its own. Name a folder, with no suffix, for them.")
    chosen = partial(_chosen, results, calls, labels, types)
    plan: Plan
    if to == "geojson":
        plan = {
            output if is_file else output / "positions.geojson": partial(write_geojson, results=results, origin=origin)
        }
    elif to == "parquet":
        plan = _parquet(results, output, is_file)
    elif to == "rocca-stats":
        path = output if is_file else output / "RoccaContourStats.csv"
        plan = {path: partial(_rocca_stats, results=results, calls=chosen())}
    elif to == "artwarp":
        plan = _artwarp(results, chosen(), output)
    elif to == "clips":
        plan = _clips(results, chosen(), output)
    else:
        whistles = _whistles(results, chosen(), is_chosen)
        plan = (
            _rocca(results, whistles, output, is_file)
            if to == "rocca"
            else _annotations(results, whistles, to, output, is_file)
        )
    spared = [*own_files(results.folder), *inputs]
    for path in plan:
        if to != "clips":
            check_file_free(path, spared, overwrite=overwrite)
        elif path.exists():
            raise StenellaError(f"{path} already exists, and audio is never replaced. Name another folder.")
    (output.parent if is_file else output).mkdir(parents=True, exist_ok=True)
    for path, write in plan.items():
        with replacing(path) as file:
            write(file)
    return list(plan)


def _chosen(results: StoredResults, calls: Sequence[int], labels: Sequence[str], types: Sequence[str]) -> pd.DataFrame:
    """The rows of calls.csv that are wanted, with each one's `type`."""
    table = standing(results.calls).merge(results.types.reindex(columns=["call", "type"]), "left", "call")
    wanted = {"call": calls, "label": labels, "type": types}
    for name, values in wanted.items():
        if missing := [each for each in values if not (table[name] == each).any()]:
            remedy = " Run `stenella catalog` first." * (name == "type" and results.types.empty)
            raise StenellaError(f"No call matches --{name} {missing[0]}, or it has been rejected.{remedy}")
    return table[table[list(wanted)].isin(wanted).any(axis=1)] if calls or labels or types else table


def _whistles(results: StoredResults, calls: pd.DataFrame, only_theirs: bool) -> pd.DataFrame:
    """The contours but for those that a person has called noise, with their calls' `type`."""
    whistles = results.whistles
    kept = whistles.reindex(columns=["verdict"])["verdict"] != "noise"
    whistles = whistles[kept & whistles["call"].isin(calls["call"]) if only_theirs else kept]
    return whistles.assign(type=whistles["call"].map(calls.set_index("call")["type"]))


def _call_names(calls: pd.DataFrame) -> dict[int, str]:
    """A file name for each call, less its suffix. Those of one type are listed together."""
    rows = calls[["call", "recording", "type"]].itertuples(index=False)
    return {
        call: _safe(f"{name}-" * isinstance(name, str) + recording).lstrip(".") + f"-call{call:06d}"
        for call, recording, name in rows
    }


def _clips(results: StoredResults, calls: pd.DataFrame, output: Path) -> Plan:
    if results.timeline.empty:
        raise StenellaError("These results have no audio. Use `stenella run AUDIO --contours FILE` to join the two.")
    names, heard_on = _call_names(calls), results.read("whistles", ("whistle", "hydrophone"))
    rows = calls.dropna(subset="whistle").merge(heard_on, on="whistle")
    return {
        output / f"{names[row.pop('call')]}.wav": partial(write_clip, results=results, **row)
        for row in rows[["call", "recording", "hydrophone", "start_s", "end_s"]].to_dict("records")
    }


def _artwarp(results: StoredResults, calls: pd.DataFrame, output: Path) -> Plan:
    names = _call_names(calls)
    return {
        output / f"{names[call]}.ctr": partial(write_artwarp, loops=loops, step_s=results.scale.frame_s)
        for call, loops in _traced(results, calls)
    }


def _rocca_stats(file: BinaryIO, results: StoredResults, calls: pd.DataFrame) -> None:
    """A row for each whistle call, measured on its longest loop."""
    rows = [
        {"call": call} | rocca_measurements(max(loops, key=lambda each: each.duration_s), results.scale)
        for call, loops in _traced(results, calls[calls["kind"] == "whistle"])
    ]
    described = calls[["recording", "call", "start_s", "start_time", "label", "type"]]
    table = described.merge(pd.DataFrame(rows), on="call") if rows else described[:0]
    csvtext.write_header(file, list(table))
    csvtext.write_rows(file, table, list(table))


def _traced(results: StoredResults, calls: pd.DataFrame) -> Iterator[tuple[int, list[Contour]]]:
    if len(calls) and next(results.chunks("contours", ["whistle"]), None) is None:
        raise StenellaError(_ONLY_BOXES)
    return call_loops(results, calls)


def _parquet(results: StoredResults, output: Path, is_file: bool) -> Plan:
    if is_file:
        name = "positions" if results.run.get("command") == "locate" else "whistles"
        return {output: partial(write_parquet, results=results, name=name)}
    names = [name for name in ALL_TABLES if (results.folder / f"{name}.csv").exists()]
    return {output / f"{name}.parquet": partial(write_parquet, results=results, name=name) for name in names}


def _rocca(results: StoredResults, whistles: pd.DataFrame, output: Path, is_file: bool) -> Plan:
    whistles = counted(whistles)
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


def _annotations(results: StoredResults, whistles: pd.DataFrame, to: str, output: Path, is_file: bool) -> Plan:
    sounds = _sounds(results, whistles)
    several = {name for each in results.run["recordings"].values() for name in each["hydrophones"]}
    if to == "silbido":
        sounds = sounds[sounds["kind"] != "machine"]
    else:
        kinds = sounds["kind"].where(sounds["harmonic_of"].isna() | (sounds["kind"] == "machine"), "harmonic")
        sounds["label"] = sounds["label"].astype(object).fillna("" if results.timeline.empty else kinds)
    if to == "audacity" and len(several) > 1:
        sounds["label"] += " on hydrophone " + sounds["hydrophone"].astype(object)
    writers: dict[str, Callable[..., None]] = {
        "raven": write_raven,
        "audacity": write_audacity,
        "silbido": partial(_silbido, results=results),
    }
    if not is_file:
        sounds["begin_s"] = sounds["file_offset_s"].fillna(sounds["start_s"])
    # silbido's files have no channels, so each hydrophone gets its own.
    tags = ".hydrophone-" + sounds["hydrophone"].astype(object) if to == "silbido" and len(several) > 1 else ""
    audio = "" if is_file else sounds["path"].fillna(sounds["file"]).fillna(sounds["recording"].astype(object) + ".wav")
    parts = rows_by(sounds.assign(audio=audio, tag=tags), "audio", "tag")
    table = selections(sounds, results.scale.high_hz) if to == "raven" else sounds  # once, and not for each file
    plan: Plan = {}
    for (source, tag), rows in parts.items():
        name = output.stem if is_file else _safe(PureWindowsPath(source).stem)
        folder, ending = (output.parent, output.suffix) if is_file else (output, _ENDINGS[to])
        path = folder / f"{name}{_safe(tag)}{ending}"
        if path in plan:  # recorders give their files the same names
            path = folder / f"{name}.{_safe(sounds['hydrophone'].iloc[rows[0]])}.{len(plan)}{ending}"
        plan[path] = partial(writers[to], sounds=table.iloc[rows])
    return plan or ({output: partial(writers[to], sounds=table)} if is_file else {})


def _sounds(results: StoredResults, whistles: pd.DataFrame) -> pd.DataFrame:
    """The whistles, with each one's `path`, `channel`, and `begin_s` in all the audio files laid end to end."""
    sounds = whistles.assign(duration_s=lambda table: table["end_s"] - table["start_s"], path=None)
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
            raise StenellaError(_ONLY_BOXES)
        yield from map(contours.__getitem__, part)


def _safe(name: str) -> str:
    """Make a name fit to be part of a file's."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name)[:150]
