"""The tables that describe the input: files.csv and timeline.csv."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from stenella.recordings.files import AudioFile, printable
from stenella.recordings.inputs import Inputs
from stenella.recordings.timeline import Recording
from stenella.results.schema import COLUMNS
from stenella.times import iso


class TimedPiece(NamedTuple):
    """A piece of a file, in true time."""

    start_s: float
    end_s: float
    file: AudioFile
    channel: int
    first: int
    frames: int
    slip_s: float

    def file_offset_s(self, time_s: float) -> float:
        return (self.first + (time_s - self.start_s) / (self.end_s - self.start_s) * self.frames) / self.file.rate_hz


def placed_pieces(recording: Recording) -> list[list[TimedPiece]]:
    """Each hydrophone's pieces, in order."""
    placed: list[list[TimedPiece]] = [[] for _ in recording.hydrophones]
    for source in recording.sources:
        for stretch in source.stretches:
            edges_s = pairwise(source.true_s(stretch.time_s(frame)) for frame in stretch.starts)
            for (file, first, frames, slip_s), (start_s, end_s) in zip(stretch.pieces, edges_s, strict=True):
                for hydrophone, channel in source.channels.items():
                    placed[hydrophone].append(TimedPiece(start_s, end_s, file, channel + 1, first, frames, slip_s))
    return placed


def timeline_table(recordings: list[Recording], folder: Path) -> pd.DataFrame:
    rows = []
    paths_of: dict[Path, tuple[str, str]] = {}
    for recording in recordings:
        for name, pieces in zip(recording.hydrophones, placed_pieces(recording), strict=True):
            for start_s, end_s, file, channel, first, frames, _ in pieces:
                paths = paths_of[file.path] = paths_of.get(file.path) or _paths(file.path, folder)
                where = (file.shown, channel, first / file.rate_hz, file.rate_hz, first, frames, *paths, file.digest)
                rows.append((recording.name, name, start_s, end_s, *where))
    return pd.DataFrame(rows, columns=list(COLUMNS["timeline"]))


def _paths(path: Path, folder: Path) -> tuple[str, str]:
    relative = absolute = os.path.abspath(path)  # noqa: PTH100  (resolving links would lose the file's name)
    with suppress(ValueError):  # on another drive
        relative = Path(os.path.relpath(absolute, folder)).as_posix()
    return printable(absolute), printable(relative)


def files_table(inputs: Inputs, problems: Mapping[str, str] | None = None) -> pd.DataFrame:
    """A row for each file. `gap_s` is the time missing before it, and `inner_gaps_s` that missing within it."""
    gaps_s, notes = _joins(inputs.recordings)
    rows = []
    for name, file in inputs.listed():
        known, start = file.channels > 0, file.stamp.time if file.stamp else None
        heard_s = sum(segment.frames for segment in file.segments) / file.rate_hz if file.segments else None
        end = None
        with suppress(OverflowError):
            end = start and start + timedelta(milliseconds=round(1000 * file.duration_s))
        rows.append(
            (
                name or None,
                file.shown,
                *((file.rate_hz, file.channels, file.frames) if known else (None, None, None)),
                iso(start),
                file.stamp.source if file.stamp else None,
                _joined(file.problem, (problems or {}).get(file.shown, "")),
                iso(end),
                file.duration_s if known else None,
                gaps_s.get(file.path),
                heard_s and max(file.duration_s - heard_s, 0),
                _joined(file.note, *notes[file.path]),
            )
        )
    table = pd.DataFrame(rows, columns=[*COLUMNS["files"], "end_time", "duration_s", "gap_s", "inner_gaps_s", "note"])
    numbers = dict.fromkeys(("rate_hz", "duration_s", "gap_s", "inner_gaps_s"), "float64")
    return table.astype({"channels": "Int64", "frames": "Int64", **numbers})


def file_notes(files: pd.DataFrame) -> list[str]:
    """A sentence for each kind of note in files.csv, so that many notes of one kind cannot hide another."""
    kinds: dict[str, list[str]] = defaultdict(list)
    for file, notes in files[["file", "note"]].dropna().itertuples(index=False):
        for note in notes.split("; "):
            kinds[" ".join(re.findall(r"(?<!\S)[A-Za-z]+(?!\S)", note)[:2])].append(f"{file}: {note}.")
    return [first + f" files.csv has {len(more):,} more like it." * bool(more) for first, *more in kinds.values()]


def _joins(recordings: list[Recording]) -> tuple[dict[Path, float], dict[Path, list[str]]]:
    gaps_s, notes = {}, defaultdict(list)
    for recording in recordings:
        for source in recording.sources:
            pieces = [
                (piece, stretch.time_s(start), stretch.time_s(start + piece.frames))
                for stretch in source.stretches
                for piece, start in zip(stretch.pieces, stretch.starts, strict=False)
            ]
            for (before, _, end_s), (piece, start_s, _) in pairwise(pieces):
                if piece.file is before.file or piece.file.path in gaps_s:
                    continue
                gaps_s[piece.file.path] = round(start_s - end_s, 6)
                if piece.file.rate_hz != before.file.rate_hz:
                    notes[piece.file.path].append(f"the rate changes from {before.file.rate_hz:,.0f} Hz")
                if piece.slip_s and not before.slip_s:
                    notes[piece.file.path].append(
                        f"it overlaps the samples before it by {-piece.slip_s:.3g} s, as when a clock runs fast: "
                        "time_s goes on counting samples, and whistles' start_time follows the files"
                    )
    return gaps_s, notes


def _joined(*sentences: str) -> str | None:
    return "; ".join(filter(None, sentences)) or None
