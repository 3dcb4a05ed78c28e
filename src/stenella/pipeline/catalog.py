"""`catalog`: call types and signature whistles, written into a results folder."""

import warnings
from pathlib import Path

import pandas as pd

from stenella.ecology.catalog import write_catalog, write_types
from stenella.errors import StenellaError, StenellaWarning
from stenella.results import edits
from stenella.results.folder import locked, read_run, write_run
from stenella.results.loading import StoredResults

_TOLERANCES = (0.25, 2.0)


def catalog(
    results: StoredResults | str | Path, *, known: StoredResults | str | Path | None = None, tolerance: float = 1.0
) -> pd.DataFrame:
    """Group a folder's calls into types by their contours, write types.csv, and return that table.

    Args:
        known: Another results folder that has a catalogue. Calls that are like its types take their names.
        tolerance: Above 1, less similar calls share a type; below 1, types are stricter.
    """
    if not _TOLERANCES[0] <= tolerance <= _TOLERANCES[1]:
        raise StenellaError("--tolerance must be from {:g} to {:g}.".format(*_TOLERANCES))
    opened, other = _opened(results), None if known is None else _opened(known)
    folder = opened.folder
    with locked(folder):
        write_catalog(opened, other, tolerance)
        run = read_run(folder)
        written = run.setdefault("tables", {})
        for note in edits.keep_edited(folder, {"types": written["types"]} if "types" in written else {}):
            warnings.warn(note, StenellaWarning, stacklevel=2)
        write_types(folder)
        written["types"] = edits.digest(folder / "types.csv")
        write_run(folder, run)
    return StoredResults(folder, being_written=True).types


def _opened(results: StoredResults | str | Path) -> StoredResults:
    return StoredResults(results.folder if isinstance(results, StoredResults) else results)
