r"""Audacity's labels: `start<TAB>end<TAB>label`, each with an optional next line `\<TAB>low<TAB>high`."""

import csv
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from stenella.errors import StenellaError
from stenella.exchange.marks import Mark
from stenella.exchange.raven import as_text
from stenella.tables import with_plain_spaces
from stenella.whistles.boxes import Box

_NUMBER = r"(-?\d+(?:[.,]\d*)?(?:[eE][+-]?\d+)?)"  # Audacity writes the decimal mark of its language
_LABEL = re.compile(rf"{_NUMBER}[\t ]+{_NUMBER}(?:[\t ]+(.*))?")
_BAND = re.compile(rf"\\[\t ]+{_NUMBER}[\t ]+{_NUMBER}")


def is_audacity(text: str) -> bool:
    """Whether the text starts with a label, or is empty, as an empty track is."""
    first = _plain(text.lstrip().partition("\n")[0])
    return not first or bool(_LABEL.fullmatch(first))


def read_audacity(path: Path, text: str) -> list[Mark]:
    marks: list[Mark] = []
    for number, line in enumerate(map(_plain, text.splitlines()), 1):
        if (band := _BAND.fullmatch(line)) and marks:
            low_hz, high_hz = map(_number, band.groups())  # −1 is unset
            box = Box(
                marks[-1].sound.start_s, marks[-1].sound.end_s, max(low_hz, 0), math.inf if high_hz < 0 else high_hz
            )
            marks[-1] = replace(marks[-1], sound=box)
        elif (label := _LABEL.fullmatch(line)) and _number(label[1]) <= _number(label[2]):
            words, _, hydrophone = re.sub(r"^'(?='*[=+\-@])", "", label[3] or "").partition(" on hydrophone ")
            marks.append(Mark(Box(_number(label[1]), _number(label[2])), words, hydrophone=hydrophone))
        elif line:
            raise StenellaError(f"{path}, line {number}: {line[:60]!r} is not a label's start, end and text.")
    return marks


def write_audacity(file: BinaryIO, sounds: pd.DataFrame) -> None:
    """Write a table with `begin_s`, `duration_s`, `low_hz`, `high_hz` and `label`."""
    columns = (sounds[name].fillna(-1).tolist() for name in ("begin_s", "duration_s", "low_hz", "high_hz"))
    for begin_s, duration_s, low_hz, high_hz, label in zip(*columns, as_text(sounds["label"]), strict=True):
        file.write(f"{begin_s:.6f}\t{begin_s + duration_s:.6f}\t{label}\n\\\t{low_hz:.6f}\t{high_hz:.6f}\n".encode())


def _plain(line: str) -> str:
    """Audacity never quotes its times, so a line that starts with a quote was saved by a spreadsheet."""
    line = with_plain_spaces(line).strip()
    return "\t".join(next(csv.reader([line[:100_000]], delimiter="\t"))).strip() if line.startswith('"') else line


def _number(text: str) -> float:
    return float(text.replace(",", "."))
