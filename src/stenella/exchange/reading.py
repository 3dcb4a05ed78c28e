"""Read any tool's annotations, telling the format from the content."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stenella.errors import StenellaError, StenellaWarning
from stenella.exchange import audacity, pamguard, raven, rocca, silbido
from stenella.exchange.marks import CutShortError, Mark, ordered_contour
from stenella.records import Contour
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.results.schema import RUN
from stenella.tables import Table, read_table, read_text
from stenella.whistles.boxes import Box

_SILBIDO = (".bin", ".ann", ".det")
_SUFFIXES = (*_SILBIDO, ".pgdf", ".txt", ".tsv", ".csv", ".gz")
_COLUMNS = {
    "whistle": ("contour", "id", "whistle_id", "contour_id"),
    "time_s": ("time",),
    "freq_hz": ("frequency_hz", "frequency", "freq"),
    "label": ("Annotation", "Species", "Class", "Call Type", "Sound Type", "Tags"),
    **dict.fromkeys(("recording", "hydrophone", "channel", "confidence", "expected"), ()),
    **raven.COLUMNS,
    **rocca.COLUMNS,
}
NOTHING = Mark(Box(0, 0), expected=False)


def read_marks(source: str | Path, problems: dict[Path, str] | None = None, *, keep_empty: bool = False) -> list[Mark]:
    """Read an annotation file, a folder of them to any depth, or a results folder.

    Given `problems`, a folder's unreadable files are entered there, and the others are still read. A file that is
    cut short gives its whole records, and is entered too or else warned of. With
    `keep_empty`, a file with no marks gives `NOTHING`, which says that its audio was looked at.
    """
    source, nothing = Path(source), [NOTHING] * keep_empty
    if (source / RUN).exists():
        return marks_of(StoredResults(source)) or _named(nothing, source.name)
    if not source.is_dir():
        return _named(_read_whole_part(source, problems) or nothing, recording_name(source))
    paths = sorted(path for path in source.rglob("[!.]*") if path.suffix.lower() in _SUFFIXES and path.is_file())
    marks, read = [], 0
    for path in paths:
        try:
            found = _read_whole_part(path, problems)
        except pamguard.OtherDetectorError:
            continue
        except StenellaError as error:
            if problems is None:
                raise
            problems[path] = str(error)
            continue
        dated = bool(found and found[0].origin) and path.suffix.lower() not in _SILBIDO
        marks += _named(found or nothing, source.resolve().name if dated else recording_name(path))
        read += 1
    if not read:
        cause = next(iter((problems or {}).values()), f"It should hold files ending in {', '.join(_SUFFIXES[:-1])}.")
        raise StenellaError(f"{source} holds no results, and no annotations that can be read. {cause}")
    return marks


def read_contours(source: str | Path) -> list[Contour]:
    """Return the contours that `read_marks` finds, with rising times. Boxes are left out."""
    return [mark.sound for mark in read_marks(source) if isinstance(mark.sound, Contour)]


def recording_name(path: Path) -> str:
    """The name of the audio that an annotation file is called after."""
    return re.sub(r"(?i)(\.(wav|flac|aiff?|mp3))?(\.Table\.\d+\.selections|\.audacity)?\.\w+(\.gz)?$", "", path.name)


def marks_of(results: StoredResults) -> list[Mark]:
    """A results folder's whistles, without its machines."""
    whistles = results.whistles[results.whistles["kind"] != "machine"]
    contours = results.contours_of(whistles["whistle"])
    marks = []
    for row in whistles.astype(object).where(whistles.notna(), None).to_dict("records"):
        box = Box(row["start_s"], row["end_s"], row["low_hz"] or 0.0, row["high_hz"] or np.inf)
        marks.append(
            Mark(
                contours.get(row["whistle"], box),
                row.get("label") or "",
                row["confidence"],
                recording=row["recording"],
                hydrophone=row["hydrophone"] if row.get("channel") is None else "",
                channel=row.get("channel"),
                file=row["file"] or "",
                file_offset_s=row["file_offset_s"],
                origin=results.origin(row["recording"]),
                end_to_end=results.run["recordings"][row["recording"]].get("end_to_end", False),
            )
        )
    return marks


def _named(marks: list[Mark], name: str) -> list[Mark]:
    """Fill in what a file's name says: `AUDIO`, or `AUDIO.hydrophone-NAME`."""
    recording, _, hydrophone = name.partition(".hydrophone-")
    return [
        replace(mark, recording=mark.recording or recording, hydrophone=mark.hydrophone or hydrophone) for mark in marks
    ]


def _read_whole_part(path: Path, problems: dict[Path, str] | None) -> list[Mark]:
    try:
        return _read_file(path)
    except CutShortError as error:
        if problems is None:
            warnings.warn(str(error), StenellaWarning, stacklevel=3)
        else:
            problems[path] = str(error)
        return error.marks


def _read_file(path: Path) -> list[Mark]:
    if not path.is_file():
        raise StenellaError(f"{path} does not exist. Give an annotation file, a folder of them, or a results folder.")
    with path.open("rb") as file:
        start = file.read(len(silbido.MAGIC))
    suffix = path.suffix.lower()
    if suffix == ".pgdf":
        return pamguard.read_pamguard(path)
    if suffix in _SILBIDO or start == silbido.MAGIC:
        return silbido.read_silbido(path)
    if suffix == ".gz":
        try:
            return _read_table(read_table(pd.read_csv(path, dtype=object), (), list(_COLUMNS), aliases=_COLUMNS))
        except (ValueError, EOFError, OSError) as error:
            raise StenellaError(f"{path}: {error}") from error
    text = read_text(path) if start else ""
    if suffix != ".csv" and audacity.is_audacity(text):
        return audacity.read_audacity(path, text)
    return _read_table(read_table(path, (), list(_COLUMNS), aliases=_COLUMNS))


def _read_table(table: Table) -> list[Mark]:
    has = set(table.headers).issuperset
    if has(rocca.COLUMNS):
        return rocca.read_rocca(table)
    if has(("start_s", "end_s")):
        return raven.read_boxes(table, _described(table, np.arange(len(table))))
    if has(("whistle", "time_s", "freq_hz")):
        time_s, freq_hz = table.numbers("time_s", required=True), table.numbers("freq_hz", required=True)
        table.text("whistle", required=True)
        keys = [name for name in ("recording", "hydrophone", "channel", "whistle") if name in table.headers]
        points = list(rows_by(table.cells, *keys).values())
        marks = _described(table, np.array([rows[0] for rows in points], int))
        return [
            replace(mark, sound=ordered_contour(time_s[rows], freq_hz[rows]), end_to_end=False)
            for mark, rows in zip(marks, points, strict=True)
        ]
    raise StenellaError(
        f"{table.name} is not a Raven table, Audacity labels or a ROCCA contour. A table of your own needs the columns "
        "whistle, time_s and freq_hz, or start_s and end_s. "
        f"Its header reads: {', '.join(table.headers.values())[:200]}"
    )


def _described(table: Table, rows: np.ndarray) -> list[Mark]:
    """What these rows say of their sounds, but for the sounds themselves."""
    table = replace(table, cells=table.cells.iloc[rows])
    channels = table.numbers("channel")
    table.check((channels < 1) | (channels % 1 > 0), "channel", "is not a channel number; they count from 1")
    expected = np.array([cell.lower() for cell in table.text("expected")], str)
    table.check(
        ~np.isin(expected, ("", "0", "1", "0.0", "1.0", "false", "true", "no", "yes")), "expected", "is not 0 or 1"
    )
    confidences = pd.to_numeric(pd.Series(table.text("confidence"), dtype=str).str.replace(",", "."), errors="coerce")
    confidences = confidences if confidences.max() <= 1 else confidences * np.nan  # people also grade from 1 to 5
    return [
        Mark(
            NOTHING.sound,
            label,
            None if np.isnan(confidence) else confidence,
            must[0] in "1ty" if must else None,
            recording,
            hydrophone,
            None if np.isnan(channel) else int(channel),
        )
        for label, confidence, must, recording, hydrophone, channel in zip(
            table.text("label"),
            confidences.tolist(),
            expected.tolist(),
            table.text("recording"),
            table.text("hydrophone"),
            channels.tolist(),
            strict=True,
        )
    ]
