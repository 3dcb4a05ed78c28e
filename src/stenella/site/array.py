"""The array file's rows, and which recorder and channel each hydrophone is on."""

import difflib
import glob
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.site.degrees import DEGREE_NAMES
from stenella.site.timebase import TIME_NAMES
from stenella.tables import Table, read_table

MOST_HYDROPHONES = 512
_OPTIONAL = (
    *("x", "y", "z", "depth", "astern_m", "sigma_m", "full_scale_db", *DEGREE_NAMES),
    *("time_s", "time", "date", "channel", "files", "recorder"),
    *("clock_offset_s", "clock_drift_ppm", "clock_set_time", "clock_sigma_s"),
)
_CRUCIAL = ("channel", "clock_offset_s", "clock_drift_ppm", "clock_set_time")  # passing one over would misplace calls
_ALIASES = {
    **DEGREE_NAMES,
    "name": ("hydrophone", "station", "sensor", "id"),
    "x": ("easting", "east"),
    "y": ("northing", "north"),
    "z": ("elevation", "height"),
    "astern_m": ("astern",),
    "sigma_m": ("sigma",),
    "time": TIME_NAMES,
    "channel": ("chan", "ch", "channel_number", "channel_no"),
    "files": ("file",),
    "clock_offset_s": ("clock_offset", "offset_s"),
    "clock_drift_ppm": ("clock_drift", "drift_ppm"),
    "clock_sigma_s": ("clock_sigma",),
}


@dataclass(frozen=True, slots=True)
class Wiring:
    """Where a hydrophone's sound is."""

    name: str
    channel: int  # from 1
    files: str | None  # an absolute glob, for a separate recorder


@dataclass(frozen=True)
class ArrayFile:
    """A moving hydrophone has several rows; whatever else is said of it may stand on any of them."""

    table: Table
    folder: Path

    @cached_property
    def owner(self) -> np.ndarray:
        """The hydrophone of each row."""
        return pd.factorize(self.table.text("name", required=True))[0]

    @cached_property
    def first_rows(self) -> np.ndarray:
        return np.unique(self.owner, return_index=True)[1]

    @property
    def names(self) -> list[str]:
        return list(self.table.text("name")[self.first_rows])

    def each(self, column: str, values: np.ndarray | None = None) -> np.ndarray:
        """A column's one value for each hydrophone, NaN if blank. By default the values are its numbers."""
        rows = pd.Series(self.table.numbers(column) if values is None else values)
        first = rows.groupby(self.owner).first().to_numpy()
        differs = rows.notna() & (rows != first[self.owner])
        self.table.check(differs.to_numpy(), column, "differs from an earlier row of the same name")
        return first

    def each_text(self, column: str) -> list[str | None]:
        cells = self.table.text(column)
        values = self.each(column, np.array([cell or None for cell in cells], object))
        return [value if isinstance(value, str) else None for value in values]

    def check_each(self, wrong: np.ndarray, column: str, problem: str) -> None:
        self.table.check(np.asarray(wrong)[self.owner], column, problem)

    def wiring(self) -> list[Wiring]:
        patterns, channel = self.each_text("files"), self.each("channel")
        if any(patterns):
            self.check_each(
                np.array([not pattern for pattern in patterns]), "files", "is blank, though other rows have it"
            )
        if "channel" not in self.table or any(patterns):
            channel = np.where(np.isnan(channel), 1 if any(patterns) else np.arange(len(channel)) + 1, channel)
        self.check_each(~(channel >= 1) | (channel % 1 > 0), "channel", "must be a whole number from 1")
        shared = pd.DataFrame({"files": patterns, "channel": channel}).duplicated().to_numpy()
        self.check_each(shared, "name", "is on the same channel as an earlier hydrophone; give each its own `channel`")
        folder = Path(glob.escape(str(self.folder)))
        return [
            Wiring(name, int(number), pattern and str(folder / Path(pattern.replace("\\", "/")).expanduser()))
            for name, number, pattern in zip(self.names, channel, patterns, strict=True)
        ]


def read_array(path: str | Path) -> ArrayFile:
    table = read_table(path, ["name"], _OPTIONAL, aliases=_ALIASES)
    for header in table.cells.columns.difference(["name", *_OPTIONAL]):
        meant = difflib.get_close_matches(re.sub(r"\W+", "_", header.lower()), _CRUCIAL, 1, cutoff=0.75)
        if meant and meant[0] not in table.headers:
            raise StenellaError(f"{path} has a column {header!r}; name it {meant[0]} or, if it is not that, remove it")
    array = ArrayFile(table, Path(path).absolute().parent)
    if not 0 < len(array.first_rows) <= MOST_HYDROPHONES:
        raise StenellaError(f"{path} lists {len(array.first_rows)} hydrophones; give from 1 to {MOST_HYDROPHONES}")
    when = table.text("time_s" if "time_s" in table else "time")
    rows = pd.DataFrame({"owner": array.owner, "when": when, "date": table.text("date")})
    untimed = np.isin(array.owner, array.owner[when == ""])
    repeated = np.where(untimed, rows["owner"].duplicated(), rows.duplicated())
    table.check(repeated, "name", "is a duplicate; rename it, or give each row of a moving hydrophone its own time")
    return array


def read_wiring(path: str | Path) -> list[Wiring]:
    """Each hydrophone's name, channel and files, which are needed before the recording's start is known."""
    return read_array(path).wiring()
