"""Everything that a person does in the viewer, kept in the results folder's verdicts.jsonl.

The file is only ever added to. A line is a step, which sets or removes numbered entries, or it undoes or redoes a step.
Each entry holds its contour and names its audio, since a rerun renumbers the whistles and may trace them differently.
In format 1, a line was one verdict, which replaced any earlier one on the same contour.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import orjson

from stenella.errors import StenellaError
from stenella.records import Contour, Kind
from stenella.results.csvtext import read_csv
from stenella.results.schema import VERDICTS

FORMAT_VERSION = 2

Answer = Literal["whistle", "machine", "noise", "unsure"]


@dataclass(frozen=True, slots=True, eq=False)
class Verdict:
    """What someone made of one contour, whose times count from the start of the audio file at `path`.

    The answer, kind, label and call type hold for the contour's whole call. None leaves the tracer's own.
    """

    answer: Answer | None
    contour: Contour
    path: Path
    channel: int  # counted from 1
    digest: str  # of the file's first samples, which with its name finds it again after a move
    sampled: bool = False  # whether its call was drawn at random
    given: str = ""  # when, in UTC
    population: str = ""  # a digest of the calls from which it was drawn; format 1 has none
    edit: Literal["drawn", "deleted"] | None = None  # without one, the contour is the tracer's
    replaces: tuple[Contour, ...] = ()  # the traced contours that a drawn one was made from
    apart: bool = False  # it is not of the call in which the tracer put it
    joins: int | None = None  # the number of a verdict whose call it shares
    kind: Kind | None = None
    label: str | None = None
    call_type: str | None = None  # the name of its type in the catalogue; blank if it is like no other
    names_type: bool = False  # whether the calls that are grouped with it take that name too


@dataclass(frozen=True, slots=True, eq=False)
class MarkedStretch:
    """A part of one audio file in which someone has checked that the contours are all there, and all right."""

    start_s: float
    end_s: float
    path: Path
    channel: int
    digest: str
    given: str = ""


LogEntry = Verdict | MarkedStretch
Changes = Mapping[int, LogEntry | None]  # by number; None removes an entry


class LogStep(NamedTuple):
    action: str  # in words, such as "join"
    before: Changes
    after: Changes


class ReviewLog:
    """The standing entries of a folder's log, and the steps that can be undone and redone."""

    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder).absolute()
        self.entries: dict[int, LogEntry] = {}
        self.done: list[LogStep] = []
        self.undone: list[LogStep] = []
        self.last_number = 0
        self._old_numbers: dict[tuple[Any, ...], int] = {}
        path = self._folder / VERDICTS
        text = path.read_bytes() if path.exists() else b""
        self.size = len(text)
        for number, line in enumerate(text.splitlines(), 1):
            try:
                self._replay(orjson.loads(line))
            except orjson.JSONDecodeError:
                continue  # cut short by a power failure, and so never confirmed
            except (KeyError, TypeError, IndexError, AttributeError):
                raise StenellaError(f"Line {number} of {path} was not written by stenella. Remove it.") from None

    @property
    def verdicts(self) -> dict[int, Verdict]:
        return {number: each for number, each in sorted(self.entries.items()) if isinstance(each, Verdict)}

    @property
    def stretches(self) -> dict[int, MarkedStretch]:
        return {number: each for number, each in sorted(self.entries.items()) if isinstance(each, MarkedStretch)}

    def commit(self, action: str, changes: Changes) -> None:
        """Add a step, and return once it is on the disk."""
        entries = {str(number): each and _as_row(each, self._folder) for number, each in changes.items()}
        self._append({"action": action, "entries": entries})

    def undo(self) -> None:
        self._append({"action": "undo"})

    def redo(self) -> None:
        self._append({"action": "redo"})

    def _append(self, row: dict[str, Any]) -> None:
        head = {"format": FORMAT_VERSION, "given": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
        line = orjson.dumps(head | row, option=orjson.OPT_SERIALIZE_NUMPY)
        with (self._folder / VERDICTS).open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            file.write((b"" if file.read(1) in b"\n" else b"\n") + line + b"\n")
            file.flush()
            os.fsync(file.fileno())
            self.size = file.tell()
        self._replay(orjson.loads(line))

    def _replay(self, row: dict[str, Any]) -> None:
        if row["format"] > FORMAT_VERSION:
            path = self._folder / VERDICTS
            raise StenellaError(f"{path} is in format {row['format']}, from a newer stenella. Upgrade to use it.")
        row = self._migrated(row) if row["format"] == 1 else row
        if row["action"] == "undo" and self.done:
            self.undone.append(self.done.pop())
            self._set(self.undone[-1].before)
        elif row["action"] == "redo" and self.undone:
            self.done.append(self.undone.pop())
            self._set(self.done[-1].after)
        elif "entries" in row:
            after = {
                int(number): each and _as_entry(each | {"given": row["given"]}, self._folder)
                for number, each in row["entries"].items()
            }
            self.done.append(LogStep(row["action"], {number: self.entries.get(number) for number in after}, after))
            self.undone.clear()
            self._set(after)

    def _set(self, changes: Changes) -> None:
        for number, entry in changes.items():
            self.last_number = max(self.last_number, number)
            if entry:
                self.entries[number] = entry
            else:
                self.entries.pop(number, None)

    def _migrated(self, row: dict[str, Any]) -> dict[str, Any]:
        """A line of format 1 as a step."""
        contour = {name: row[name] for name in ("time_s", "freq_hz", "confidence", "kind")}
        entry = {name: row[name] for name in ("answer", "path", "relative_path", "channel", "digest", "sampled")}
        subject = row["digest"], row["channel"], row["time_s"][0], row["time_s"][-1], row["freq_hz"][0]
        number = self._old_numbers.setdefault((Path(row["path"]).name, *subject), self.last_number + 1)
        entries = {number: entry | {"contour": contour} if row["answer"] else None}
        return {"action": "verdict", "given": row["given"], "entries": entries}


def log_bytes(folder: Path) -> int:
    """The length of the log, which grows with every step."""
    path = folder / VERDICTS
    return path.stat().st_size if path.exists() else 0


def read_verdicts(folder: str | Path) -> list[Verdict]:
    """Return the standing verdicts that have an answer, also those on sounds that the present results lack.

    Audio that has moved since a verdict was given is named where the latest run found it.
    """
    folder, paths = Path(folder), {}
    if (folder / "timeline.csv").exists():
        files = read_csv(folder / "timeline.csv", usecols=["path", "relative_path", "digest"]).drop_duplicates()
        paths = {(Path(row.path).name, row.digest): row for row in files.itertuples()}
    verdicts = []
    for each in ReviewLog(folder).verdicts.values():
        row = paths.get((each.path.name, each.digest))
        path = found_audio(folder, row.path, row.relative_path) if row else each.path
        verdicts.append(replace(each, path=path, contour=replace(each.contour, kind=each.kind or each.contour.kind)))
    return [each for each in verdicts if each.answer]


def found_audio(folder: Path, path: str, relative_path: str) -> Path:
    """Where the audio was, unless it has moved together with the results."""
    moved = folder / relative_path
    return moved.resolve() if not Path(path).exists() and moved.is_file() else Path(path)


def _as_row(entry: LogEntry, folder: Path) -> dict[str, Any]:
    row = {each.name: value for each in fields(entry) if (value := getattr(entry, each.name)) != each.default}
    row.pop("given", None)  # the line has it
    row["path"] = str(entry.path)
    row["relative_path"] = os.path.relpath(entry.path, folder) if entry.path.drive == folder.drive else ""
    if isinstance(entry, Verdict):
        row |= {"contour": _points(entry.contour), "replaces": list(map(_points, entry.replaces))}
    return row


def _points(contour: Contour) -> dict[str, Any]:
    places = {"time_s": 6, "freq_hz": 2, "snr_db": 1}
    columns = {name: values for name in places if (values := getattr(contour, name)) is not None}
    points = {name: np.asarray(values, float).round(places[name]).tolist() for name, values in columns.items()}
    band = {"band_hz": contour.band_hz} if contour.kind == "other" else {}  # all that is known of its frequencies
    return points | {"confidence": contour.confidence, "kind": contour.kind} | band


def _as_entry(row: dict[str, Any], folder: Path) -> LogEntry:
    row["path"] = found_audio(folder, row["path"], row.pop("relative_path"))
    if "contour" not in row:
        return MarkedStretch(**row)
    row["contour"], row["replaces"] = _as_contour(row["contour"]), tuple(map(_as_contour, row.get("replaces", ())))
    return Verdict(**row)


def _as_contour(row: dict[str, Any]) -> Contour:
    for name in row.keys() & {"time_s", "freq_hz", "snr_db"}:
        row[name] = np.array(row[name], float)
    return Contour(**row)
