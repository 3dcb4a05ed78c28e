"""Tables as CSV text, and back.

A busy hydrophone gives 600 rows for each second of audio, so Arrow writes them, at ten times the speed of pandas.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from stenella.results.schema import COUNT_COLUMNS, TEXT_COLUMNS, decimals

Columns: TypeAlias = pd.DataFrame | Mapping[str, Any]

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first. Apostrophes that were
# already there get one more, so that reading takes exactly one away.
_FORMULA = r"'*[=+\-@\t\r]"
_MEASURED = re.compile(r"(?<!^rate)_(s|ms|hz|db|m|deg|ppm|xy)$|^(confidence|weight|lat|lon)$")  # floats, even if whole
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def write_header(file: BinaryIO, columns: Sequence[str]) -> None:
    _write(file, [_text(np.array([name], object)) for name in columns])


def write_rows(file: BinaryIO, table: Columns, columns: Sequence[str]) -> None:
    """Write a table's rows with no header. Columns that it lacks are blank, as are NaN and None."""
    cells = {name: _cells(name, table[name]) for name in columns if name in table}
    count = max(map(len, cells.values()), default=0)
    _write(file, [cells[name] if name in cells else pa.nulls(count) for name in columns])


def _write(file: BinaryIO, columns: list[pa.Array]) -> None:
    """Arrow quotes all text or none, and most tables need none."""
    texts = (text for each in columns if isinstance(each, pa.DictionaryArray) for text in each.dictionary.to_pylist())
    quoting = "needed" if any(map(_NEEDS_QUOTES.search, texts)) else "none"
    options = csv.WriteOptions(include_header=False, batch_size=20_000, quoting_style=quoting)
    csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), file, options)


def _cells(name: str, column: Any) -> pa.Array:
    values = column if isinstance(column, pd.Series | pd.Categorical) else np.asarray(column)
    if values.dtype.kind in "iu":
        return pa.array(values)
    if values.dtype.kind != "f":
        return _text(values)
    numbers = np.round(np.asarray(values, float), decimals(name)) + 0.0  # adding zero turns -0 into 0
    cells = pa.array(numbers, mask=~np.isfinite(numbers))
    return cells.cast(pa.int64(), safe=False) if name in COUNT_COLUMNS else cells


def _text(values: Any) -> pa.DictionaryArray:
    """Text in a form that a spreadsheet shows and does not run."""
    # Arrow's strings, which pandas would choose, cannot hold the surrogates in a file name that is not UTF-8.
    codes, uniques = pd.factorize(values if isinstance(values, pd.Categorical) else np.asarray(values, object))
    texts = [f"'{each}" if isinstance(each, str) and re.match(_FORMULA, each) else str(each) for each in uniques]
    dictionary = pa.array([text.encode(errors="replace") for text in texts], pa.string())
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), dictionary)


def read_csv(path: Path, **options: Any) -> pd.DataFrame:
    """Read one of our own tables, with names as they were before writing. Options go to `pandas.read_csv`."""
    return _restored(pd.read_csv(path, **_READING | options))


def read_chunks(path: Path, rows_at_once: int = 100_000, **options: Any) -> Iterator[pd.DataFrame]:
    """`read_csv` for a table too long to hold."""
    with pd.read_csv(path, chunksize=rows_at_once, **_READING | options) as chunks:
        yield from map(_restored, chunks)


_READING: dict[str, Any] = {"dtype": dict.fromkeys(TEXT_COLUMNS, str), "keep_default_na": False, "na_values": [""]}


def _restored(table: pd.DataFrame) -> pd.DataFrame:
    for name in table.columns:
        column = table[name]
        if name in COUNT_COLUMNS and (column.dtype.kind == "f" or column.empty):
            table[name] = column.astype("Int64" if column.hasnans else "int64")
        elif (column.empty and name not in TEXT_COLUMNS) or (column.dtype.kind == "i" and _MEASURED.search(name)):
            table[name] = column.astype(float)
        elif column.dtype.kind == "O" and any(str(text).startswith("'") for text in column.unique()):
            table[name] = column.map(lambda text: re.sub(f"^'(?={_FORMULA})", "", text), na_action="ignore")
    return table
