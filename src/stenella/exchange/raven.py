"""Raven's selection tables, and plain tables of boxes, which differ only in their headers."""

from dataclasses import replace
from pathlib import PureWindowsPath
from typing import BinaryIO

import numpy as np
import pandas as pd

from stenella.exchange.marks import Mark
from stenella.tables import Table
from stenella.whistles.boxes import Box

COLUMNS = {
    "start_s": ("Begin Time (s)", "Begin Time", "Start Time (s)", "start"),
    "end_s": ("End Time (s)", "End Time", "end"),
    "low_hz": ("Low Freq (Hz)", "Low Frequency (Hz)", "Low Freq"),
    "high_hz": ("High Freq (Hz)", "High Frequency (Hz)", "High Freq"),
    "selection": (),
    "view": (),
    "file": ("Begin File", "Begin Path"),
    "file_offset_s": ("File Offset",),
}
_EXTRAS = {"whistle": "Whistle", "hydrophone": "Hydrophone", "call": "Call", "confidence": "Confidence"}
_EXTRAS |= {"snr_db": "SNR (dB)", "start_time": "Start Time", "verdict": "Verdict", "type": "Type"}


def read_boxes(table: Table, marks: list[Mark]) -> list[Mark]:
    """Give each row's mark its box and file. A selection has a row for each view, and its spectrogram's is kept."""
    start_s, end_s = table.numbers("start_s", required=True), table.numbers("end_s", required=True)
    low_hz, high_hz = np.nan_to_num(table.numbers("low_hz")), np.nan_to_num(table.numbers("high_hz"), nan=np.inf)
    table.check(end_s < start_s, "end_s", "is before the start")
    table.check(high_hz < low_hz, "high_hz", "is under the lowest frequency")
    files = [PureWindowsPath(name).name for name in table.text("file")]  # it takes either kind of slash
    offsets_s = table.numbers("file_offset_s")
    is_raven = "begin" in table.headers["start_s"].lower()
    # Raven rounds the offset more than the time, and the two are the same in the first file.
    offsets_s = np.where(np.abs(offsets_s - start_s) < 1e-3, start_s, offsets_s)
    if not is_raven:
        offsets_s = np.where(np.isnan(offsets_s), start_s, offsets_s)
    kept: dict[object, Mark] = {}
    for row, (mark, selection, view) in enumerate(zip(marks, table.text("selection"), table.text("view"), strict=True)):
        key = (selection, mark.channel, start_s[row]) if selection and view else row
        if key not in kept or view.lower().startswith("spectrogram"):
            kept[key] = replace(
                mark,
                sound=Box(*(float(column[row]) for column in (start_s, end_s, low_hz, high_hz))),
                file=files[row],
                file_offset_s=float(offsets_s[row]) if files[row] and not np.isnan(offsets_s[row]) else None,
                end_to_end=is_raven,
            )
    return list(kept.values())


def write_raven(file: BinaryIO, sounds: pd.DataFrame) -> None:
    """Write rows of `selections`, numbered from 1."""
    numbered = sounds.set_axis(np.arange(len(sounds)) + 1)
    numbered.to_csv(file, sep="\t", index_label="Selection", lineterminator="\n")


def selections(sounds: pd.DataFrame, top_hz: float) -> pd.DataFrame:
    """Raven's columns for whistles with `begin_s`, `duration_s`, `channel`, `path` and `label`.

    Unknown bands run up to `top_hz`.
    """
    columns = {
        "View": "Spectrogram 1",
        "Channel": sounds["channel"],
        "Begin Time (s)": sounds["begin_s"].round(6),
        "End Time (s)": (sounds["begin_s"] + sounds["duration_s"]).round(6),
        "Low Freq (Hz)": sounds["low_hz"].fillna(0.0),
        "High Freq (Hz)": sounds["high_hz"].fillna(top_hz),
    }
    if sounds["file"].notna().any():
        names = sounds["file"].fillna("").map(lambda name: PureWindowsPath(name).name)
        columns |= {"Begin File": as_text(names), "File Offset (s)": sounds["file_offset_s"]}
    if sounds["path"].notna().any():
        columns["Begin Path"] = as_text(sounds["path"])
    columns["Annotation"] = as_text(sounds["label"])
    for name, heading in _EXTRAS.items():
        if name in sounds and sounds[name].notna().any():
            columns[heading] = sounds[name] if sounds[name].dtype.kind in "iuf" else as_text(sounds[name])
    return pd.DataFrame(columns, index=sounds.index)


def as_text(cells: pd.Series) -> pd.Series:
    """Keep text on one line and in one cell, and stop a spreadsheet from running it as a formula."""
    cells = cells.astype(object).fillna("").astype(str).str.replace(r"[\t\r\n]", " ", regex=True)
    return cells.str.replace(r"^('*[=+\-@])", r"'\1", regex=True)
