"""Finding rows: by their names in a table at hand, and by bisection in a file too long to read.

whistles.csv and contours.csv are in order of `whistle`, and delays.csv in order of `call`. The viewer needs a few rows
of them at every click. In 260 MB of contours, bisection finds 20 in 4 ms, and a filtered scan by Arrow takes 1.4 s.
"""

import bisect
import csv
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from stenella.results.csvtext import read_csv

_NEAR = 30  # numbers this close are read in one piece


def rows_by(table: pd.DataFrame, *columns: str) -> dict[Any, np.ndarray]:
    """Return the places of each group's rows, by its value or, for several columns, its tuple of values."""
    if table.empty:
        return {}
    groups = table.groupby(list(columns) if columns[1:] else columns[0], sort=False, observed=True).indices
    return {key: np.asarray(rows) for key, rows in sorted(groups.items(), key=lambda group: group[1][0])}


def read_numbered(path: Path, column: str, numbers: Iterable[int], **options: Any) -> pd.DataFrame:
    """Return the rows whose `column` is one of `numbers`. Options go to `pandas.read_csv`."""
    wanted = np.unique(np.fromiter(numbers, int))
    with path.open("rb") as file:
        pieces = [file.readline()]
        place = pieces[0].decode().rstrip().split(",").index(column)
        offsets = range(file.tell(), path.stat().st_size + 1)

        def start_of(number: int) -> int:
            before = bisect.bisect_left(offsets, number, key=lambda offset: _next_row(file, offset, place)[1])
            return _next_row(file, offsets[before], place)[0]

        for run in np.split(wanted, np.flatnonzero(np.diff(wanted) > _NEAR) + 1) if len(wanted) else ():
            start, stop = start_of(run[0]), start_of(run[-1] + 1)
            file.seek(start)
            pieces.append(file.read(max(stop - start, 0)))
    table = read_csv(io.BytesIO(b"".join(pieces)), **options)  # type: ignore[arg-type]
    return table[table[column].isin(wanted)]


def _next_row(file: BinaryIO, offset: int, place: int) -> tuple[int, int]:
    """Return the offset and the number of the first row that starts at or after `offset`."""
    file.seek(offset - 1)
    file.readline()
    while line := file.readline():
        start = file.tell() - len(line)
        cells = next(csv.reader([line.decode(errors="replace")])) if b'"' in line else line.split(b",")
        if len(cells) > place and cells[place].isdigit():
            return start, int(cells[place])
    return file.tell(), sys.maxsize
