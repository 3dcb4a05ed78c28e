"""Tables that someone has edited, sorted or saved again in a spreadsheet since stenella wrote them.

run.json holds each table's digest, under `tables`. An edited table is still read, and a resumed run keeps a copy of it.
"""

import itertools
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.results.schema import ALL_TABLES, COLUMNS, TEXT_COLUMNS

_BLOCKS, _BLOCK_BYTES = 256, 16_384
# `lookup` relies on these orders.
_ORDERS = {"calls": ["call"], "whistles": ["whistle"], "contours": ["whistle", "time_s"], "delays": ["call"]}


def digest(path: Path) -> str:
    """Of the size and of 4 MB spread through the file, so that a season's table is checked at once."""
    size, checksum = path.stat().st_size, 0
    with path.open("rb") as file:
        for offset in range(0, size, max(size // _BLOCKS, _BLOCK_BYTES)):
            file.seek(offset)
            checksum = zlib.crc32(file.read(_BLOCK_BYTES), checksum)
    return f"{size}-{checksum:08x}"


def digests(folder: Path) -> dict[str, str]:
    paths = {name: folder / f"{name}.csv" for name in ALL_TABLES}
    return {name: digest(path) for name, path in paths.items() if path.exists()}


def keep_edited(folder: Path, written: Mapping[str, str]) -> list[str]:
    """Copy each table that differs from its `written` digest to a new name. Returns a sentence for each."""
    notes = []
    for name, now in digests(folder).items():
        if written.get(name, now) != now:
            copies = (folder / f"{name}.edited-{number}.csv" for number in itertools.count(1))
            copy = next(path for path in copies if not path.exists())
            shutil.copyfile(folder / f"{name}.csv", copy)
            notes.append(f"{name}.csv had been edited, and was written afresh. Your version is now {copy.name}.")
    return notes


def as_written(path: Path) -> pd.DataFrame:
    """Read an edited table back into stenella's own form and order. Columns that were added to it are kept."""
    from stenella.tables import read_table

    ours, order = COLUMNS.get(path.stem, ()), _ORDERS.get(path.stem, [])
    table = read_table(path, ours)

    def column(name: str) -> np.ndarray:
        try:
            return table.text(name) if name in TEXT_COLUMNS else table.numbers(name, required=name in order)
        except StenellaError:
            if name in ours:
                raise
            return table.text(name)

    return pd.DataFrame({name: column(name) for name in table.cells}).sort_values(order, kind="stable")
