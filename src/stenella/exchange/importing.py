"""Other tools' marks as the tables of a results folder."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stenella.exchange.marks import Mark
from stenella.exchange.placing import epoch_s
from stenella.exchange.reading import read_marks
from stenella.records import Contour
from stenella.results.folder import write_results
from stenella.whistles import measure
from stenella.whistles.boxes import Box, delayed

Row = dict[str, Any]


def import_marks(source: Path, folder: Path, *, overwrite: bool = False) -> None:
    """Write the annotations in a file or folder as results. A folder's unreadable files are named in run.json."""
    problems: dict[Path, str] = {}
    marks, _ = gathered(read_marks(source, problems))
    tables = _tables(marks)
    settings = {"source": str(source), "band": _band_hz(tables["whistles"])}
    run = {"command": "convert", "settings": settings, "recordings": _recordings(marks)}
    write_results(folder, tables, run | {"problems": list(problems.values())}, overwrite=overwrite)


def gathered(marks: list[Mark]) -> tuple[list[Mark], dict[str, datetime | None]]:
    """Return the marks in order of recording and time, and the one origin from which each recording's now count."""
    grouped: dict[str, list[Mark]] = defaultdict(list)
    for mark in marks:
        grouped[mark.recording].append(mark)
    ordered, origins = [], {}
    for name, own in grouped.items():
        origins[name] = min((mark.origin for mark in own if mark.origin), key=epoch_s, default=None)
        ordered += sorted((_counted_from(origins[name], mark) for mark in own), key=lambda mark: mark.sound.start_s)
    return ordered, origins


def _band_hz(whistles: pd.DataFrame) -> tuple[int, int] | None:
    """A band that holds the sounds, from which the pages take their scale."""
    if "high_hz" not in whistles:
        return None
    high_hz = int(np.clip(1.1 * whistles["high_hz"].max(), 20, 500_000))
    return int(np.clip(whistles["low_hz"].quantile(0.1), 0, high_hz / 2)), high_hz


def _recordings(ordered: list[Mark]) -> dict[str, Row]:
    recordings = {}
    for name, grouped in itertools.groupby(ordered, lambda mark: mark.recording):
        own = list(grouped)
        names = {mark.heard_on for mark in own} | {str(each) for mark in own for pair in mark.delays_s for each in pair}
        recordings[name] = {
            "start_time": _iso(own[0].origin, 0),
            "hydrophones": sorted(names, key=lambda name: (len(name), name)),
            "end_to_end": own[0].end_to_end,
        }
    return recordings


def _tables(ordered: list[Mark]) -> dict[str, pd.DataFrame]:
    whistles = pd.DataFrame([_whistle(number, mark) for number, mark in enumerate(ordered, 1)])
    traced = {row: mark.sound for row, mark in enumerate(ordered) if isinstance(mark.sound, Contour)}
    tables = {"whistles": whistles, "delays": pd.DataFrame(_delays(ordered))}
    if traced:
        for column, values in measure(list(traced.values())).items():
            whistles.loc[list(traced), column] = values
        tables["contours"] = _points(whistles.iloc[list(traced)], list(traced.values()))
    return tables


def _counted_from(origin: datetime | None, mark: Mark) -> Mark:
    if not (origin and mark.origin):
        return mark
    return replace(mark, sound=delayed(mark.sound, (mark.origin - origin).total_seconds()), origin=origin)


def _iso(origin: datetime | None, time_s: float) -> str | None:
    if origin is None:
        return None
    return (origin + timedelta(seconds=time_s)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _whistle(number: int, mark: Mark) -> Row:
    sound = mark.sound
    row = {
        "recording": mark.recording,
        "whistle": number,
        "hydrophone": mark.heard_on,
        "call": number,
        "kind": "machine" if mark.label == "machine" else "whistle",
        "start_s": sound.start_s,
        "end_s": sound.end_s,
        "start_time": _iso(mark.origin, sound.start_s),
        "file": mark.file,
        "file_offset_s": mark.file_offset_s,
        "confidence": mark.confidence,
        "duration_s": sound.duration_s,
        "label": mark.label,
        "channel": mark.channel,
    }
    if isinstance(sound, Box):
        return row | ({"low_hz": sound.low_hz, "high_hz": sound.high_hz} if np.isfinite(sound.high_hz) else {})
    return row | ({} if sound.snr_db is None else {"snr_db": float(np.median(sound.snr_db))})


def _points(whistles: pd.DataFrame, contours: list[Contour]) -> pd.DataFrame:
    rows = np.repeat(np.arange(len(contours)), [len(each.time_s) for each in contours])
    return (
        whistles[["recording", "whistle", "hydrophone"]]
        .iloc[rows]
        .assign(
            time_s=np.concatenate([each.time_s for each in contours]),
            freq_hz=np.concatenate([each.freq_hz for each in contours]),
            snr_db=np.concatenate([each.time_s * np.nan if each.snr_db is None else each.snr_db for each in contours]),
        )
    )


def _delays(marks: list[Mark]) -> Iterator[Row]:
    for number, mark in enumerate(marks, 1):
        for (reference, channel), delay_s in mark.delays_s.items():
            middle_s = (mark.sound.start_s + mark.sound.end_s) / 2 + mark.delays_s.get(
                (mark.channel or 1, reference), 0
            )
            pair = {"reference": str(reference), "hydrophone": str(channel), "delay_s": delay_s}
            yield {"recording": mark.recording, "call": number, "time_s": middle_s} | pair
