"""`info`: what each file holds and when it starts, without analysing it."""

import os
from pathlib import Path

import pandas as pd

from stenella.recordings.inputs import Catalogue, Progress, no_progress
from stenella.recordings.search import Paths
from stenella.results.file_tables import files_table
from stenella.results.folder import check_file_free, write_csv
from stenella.settings.run import RunSettings, checked


def info(
    audio: Paths,
    output: str | os.PathLike[str] | None = None,
    *,
    timezone: str | None = None,
    name_pattern: str | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Return the table that `run` would write as files.csv, and save it if `output` is given.

    `.attrs["failed"]` lists the files of which some or all of the audio cannot be used.
    """
    path = Path(output) if output is not None else None
    if path:
        check_file_free(path, overwrite=overwrite)
    inputs = Catalogue(checked(RunSettings, timezone=timezone, name_pattern=name_pattern), progress=progress).of(audio)
    table = files_table(inputs)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_csv(path, table)
    table.attrs["failed"] = [str(file.path) for _, file in inputs.listed() if file.failed]
    return table
