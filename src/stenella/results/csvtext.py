"""Tables as CSV text, and back.

A busy hydrophone gives 600 rows for each second of audio, so numbers are printed an array at a time by orjson, which
is over ten times as fast as `DataFrame.to_csv`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson
import pandas as pd

from stenella.results.schema import COUNT_COLUMNS, TEXT_COLUMNS, decimals

Columns: TypeAlias = pd.DataFrame | Mapping[str, Any]

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first. Apostrophes that were
# already there get one more, so that reading takes exactly one away.
_FORMULA = r"'*[=+\-@\t\r]"
_ROWS_AT_ONCE = 20_000


@lru_cache(maxsize=4096)
def text_cell(text: str) -> bytes:
    """Quote text for CSV, in a form that a spreadsheet shows and does not run."""
    if re.match(_FORMULA, text):
        text = f"'{text}"
    if re.search(r'[",;\t\r\n]', text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode(errors="replace")


def header(columns: Iterable[str]) -> bytes:
    return b",".join(map(text_cell, columns)) + b"\n"


def rows(table: Columns, columns: Sequence[str]) -> Iterator[bytes]:
    """Yield the table's rows in blocks. Columns that it lacks are blank, as are NaN and None."""
    values = {name: _array(table[name]) for name in columns if name in table}
    count = max(map(len, values.values()), default=0)
    for first in range(0, count, _ROWS_AT_ONCE):
        block = slice(first, first + _ROWS_AT_ONCE)
        blank = [b""] * min(count - first, _ROWS_AT_ONCE)
        cells = [_cells(name, values[name][block]) if name in values else blank for name in columns]
        yield b"\n".join(map(b",".join, zip(*cells, strict=True))) + b"\n"


def prefixed_rows(prefixes: Sequence[bytes], counts: Sequence[int], numbers: Mapping[str, np.ndarray]) -> bytes:
    """Print columns of numbers, where each run of `counts[i]` rows starts with the same cells, `prefixes[i]`."""
    matrix = np.column_stack([np.round(column.astype(float), decimals(name)) for name, column in numbers.items()])
    blanks = not np.isfinite(matrix).all()
    runs, first = [], 0
    for prefix, count in zip(prefixes, counts, strict=True):
        printed = _printed(matrix[first : first + count])[1:-1]
        printed = printed.replace(b"null", b"") if blanks else printed
        runs += [prefix, printed.replace(b"],[", b"\n" + prefix), b"\n"]
        first += count
    return b"".join(runs)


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
        elif column.empty and name not in TEXT_COLUMNS:
            table[name] = column.astype(float)
        elif column.dtype.kind == "O" and any(str(text).startswith("'") for text in column.unique()):
            table[name] = column.map(lambda text: re.sub(f"^'(?={_FORMULA})", "", text), na_action="ignore")
    return table


def _array(column: Any) -> np.ndarray:
    if isinstance(column, pd.Series) and column.dtype.kind in "iuf" and column.hasnans:
        return column.to_numpy(float, na_value=np.nan)
    return np.asarray(column)


def _cells(name: str, values: np.ndarray) -> list[bytes]:
    if values.dtype.kind in "iu":
        return _printed(values.astype(np.int64)).split(b",")
    if values.dtype.kind == "f":
        printed = _printed(np.round(values.astype(float), decimals(name)) + 0.0) + b","
        if name in COUNT_COLUMNS or name == "rate_hz":
            printed = printed.replace(b".0,", b",")
        return printed.replace(b"null", b"").split(b",")[:-1]
    return [text_cell(value) if isinstance(value, str) else _other_cell(value) for value in values.tolist()]


def _other_cell(value: Any) -> bytes:
    if pd.isna(value):
        return b""
    return str(value).encode() if isinstance(value, int | float | np.number) else text_cell(str(value))


def _printed(numbers: np.ndarray) -> bytes:
    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
