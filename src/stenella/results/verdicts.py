"""A person's verdicts on contours, kept in the results folder's verdicts.jsonl.

The file is only ever added to, one line for each verdict, and a later line on the same sound replaces an earlier one.
Each line holds its contour and names its audio, since a rerun renumbers the whistles and may trace them differently.
"""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
import pandas as pd

from stenella.errors import StenellaError
from stenella.records import Contour
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.results.schema import VERDICTS

FORMAT_VERSION = 1

Answer = Literal["whistle", "machine", "noise", "unsure"]

_SAME_SHARE = 0.6  # of the time that either covers, two traces of one sound lie within `_SAME_BINS` of each other
_SAME_BINS = 2.8
_FILE_KEYS = ("recording", "hydrophone", "file")


@dataclass(frozen=True, slots=True)
class Verdict:
    """What someone made of one contour, whose times count from the start of the audio file at `path`."""

    answer: Answer
    contour: Contour  # with the confidence and kind that the tracer gave it
    path: Path
    channel: int  # counted from 1
    digest: str  # of the file's first samples, which with its name finds it again after a move
    sampled: bool  # whether it was drawn at random, and so counts towards precision
    given: str  # when, in UTC

    @property
    def subject(self) -> tuple[Any, ...]:
        """What is the same in every verdict on this very contour."""
        contour = self.contour
        return self.path.name, self.digest, self.channel, contour.start_s, contour.end_s, contour.freq_hz[0]


def read_verdicts(folder: str | Path) -> list[Verdict]:
    """Return the standing verdicts, oldest first, also those on sounds that the present results lack."""
    path = Path(folder) / VERDICTS
    standing: dict[tuple[Any, ...], Verdict] = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError:
            continue  # cut short by a power failure, and so never confirmed
        if row["format"] > FORMAT_VERSION:
            raise StenellaError(f"{path} is in format {row['format']}, from a newer stenella. Upgrade to use it.")
        contour = Contour(np.array(row["time_s"]), np.array(row["freq_hz"]), None, row["confidence"], row["kind"])
        audio = _found(Path(folder), row["path"], row["relative_path"])
        verdict = Verdict(row["answer"], contour, audio, row["channel"], row["digest"], row["sampled"], row["given"])
        standing.pop(verdict.subject, None)
        if row["answer"]:  # none takes the last one back
            standing[verdict.subject] = verdict
    return list(standing.values())


def save_verdict(folder: Path, verdict: Verdict, *, withdrawn: bool = False) -> None:
    """Add a line, and return once it is on the disk."""
    contour = verdict.contour
    row = {
        "format": FORMAT_VERSION,
        "answer": None if withdrawn else verdict.answer,
        **{name: getattr(verdict, name) for name in ("given", "sampled", "channel", "digest")},
        "path": str(verdict.path),
        "relative_path": os.path.relpath(verdict.path, folder) if verdict.path.drive == folder.drive else "",
        "confidence": contour.confidence,
        "kind": contour.kind,
        "time_s": contour.time_s.tolist(),
        "freq_hz": contour.freq_hz.tolist(),
    }
    with (folder / VERDICTS).open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        file.write((b"" if file.read(1) in b"\n" else b"\n") + orjson.dumps(row) + b"\n")
        file.flush()
        os.fsync(file.fileno())


def verdict_on(results: StoredResults, whistle: dict[str, Any], answer: Answer, *, sampled: bool) -> Verdict:
    """Make a verdict on a row of whistles.csv."""
    pieces = results.timeline
    for name in _FILE_KEYS:
        pieces = pieces[pieces[name] == whistle[name]]
    traced = results.contours_of([whistle["whistle"]]).get(whistle["whistle"])
    if pieces.empty or traced is None:
        raise StenellaError("A verdict needs the audio. Use `stenella run AUDIO --contours FILE` to join the two.")
    time_s = (traced.time_s - whistle["start_s"] + whistle["file_offset_s"]).round(6)
    contour = Contour(time_s, traced.freq_hz, None, whistle["confidence"], whistle["kind"])
    piece, given = pieces.iloc[0], datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    path = _found(results.folder, piece["path"], piece["relative_path"])
    return Verdict(answer, contour, path, int(piece["channel"]), piece["digest"], sampled, given)


def judged_whistles(results: StoredResults, verdicts: list[Verdict], whistles: pd.DataFrame) -> list[int | None]:
    """Return the number of the whistle that each verdict is now on, or None where no contour is like its own."""
    if not verdicts or whistles.empty:
        return [None] * len(verdicts)
    in_file, nothing = rows_by(whistles, *_FILE_KEYS), np.empty(0, int)
    in_audio = {
        (Path(str(piece.path)).name, piece.digest, piece.channel): in_file.get(
            (piece.recording, piece.hydrophone, piece.file), nothing
        )
        for piece in results.timeline.itertuples()
    }
    number, start_s, end_s, offset_s = (
        whistles[name].to_numpy() for name in ("whistle", "start_s", "end_s", "file_offset_s")
    )
    rivals = []
    for verdict in verdicts:
        rows = in_audio.get((verdict.path.name, verdict.digest, verdict.channel), nothing)
        ends_s = offset_s[rows] + end_s[rows] - start_s[rows]
        rivals.append(rows[(offset_s[rows] <= verdict.contour.end_s) & (ends_s >= verdict.contour.start_s)])
    contours = results.contours_of(number[np.concatenate(rivals)])
    tolerance_hz = _SAME_BINS / results.scale.frame_s
    found = []
    for verdict, rows in zip(verdicts, rivals, strict=True):
        shares = {
            int(number[row]): _shared(
                verdict.contour, contours[number[row]], start_s[row] - offset_s[row], tolerance_hz
            )
            for row in rows
        }
        found.append(
            max((each for each in shares if shares[each] >= _SAME_SHARE), key=shares.__getitem__, default=None)
        )
    return found


def verdict_table(results: StoredResults) -> pd.DataFrame:
    verdicts = read_verdicts(results.folder)
    numbers = judged_whistles(results, verdicts, results.whistles) if verdicts else []
    rows = [
        (
            number,
            each.answer,
            each.sampled,
            each.contour.confidence,
            str(each.path),
            each.channel,
            each.contour.start_s,
            each.given,
        )
        for number, each in zip(numbers, verdicts, strict=True)
    ]
    columns = ["whistle", "verdict", "sampled", "confidence", "path", "channel", "file_offset_s", "given"]
    return pd.DataFrame(rows, columns=columns).astype({"whistle": "Int64"})


def _found(folder: Path, path: str, relative_path: str) -> Path:
    """Where the audio was, unless it has moved together with the results."""
    moved = folder / relative_path
    return moved.resolve() if moved.is_file() and not Path(path).exists() else Path(path)


def _shared(judged: Contour, traced: Contour, file_start_s: float, tolerance_hz: float) -> float:
    """The share of the time that either covers in which they are close."""
    first_s = min(judged.start_s, traced.start_s - file_start_s)
    time_s = np.linspace(first_s, max(judged.end_s, traced.end_s - file_start_s), 202)[1:-1]
    one, other = (
        np.interp(time_s + shift_s, each.time_s, each.freq_hz, np.nan, np.nan)
        for each, shift_s in ((judged, 0), (traced, file_start_s))
    )
    return float(np.mean(np.abs(one - other) <= tolerance_hz))
