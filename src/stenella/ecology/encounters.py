"""Acoustic encounters: runs of calls in one recording, ended by a long silence."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np
import pandas as pd

from stenella.results.activity import merged, time_covered
from stenella.results.lookup import rows_by
from stenella.times import clock_times

GAP_S = 1800.0
COLUMNS = (
    *("recording", "encounter", "start_s", "end_s", "start_time", "end_time"),
    *("calls", "whistle_calls", "pulsed_calls", "positive_minutes"),
)
_LONGEST_PAUSE_S = 3 * 3600  # animals may leave and others come in a longer pause, so it is no part of a duty cycle


def number_encounters(calls: pd.DataFrame, effort: pd.DataFrame, gap_s: float = GAP_S) -> np.ndarray:
    """Return the encounter of each call, counted from 1. Both tables need `recording`, `start_s` and `end_s`.

    An encounter ends when `gap_s` passes with no call. One usual pause of the recorder's duty cycle is not counted as
    silence, so calls in successive files can share an encounter, while a silent file or an outage ends it.
    """
    numbers, count = np.zeros(len(calls), int), 0
    stretches, recorded_s = rows_by(effort, "recording"), effort[["start_s", "end_s"]].to_numpy(float)
    starts_s, ends_s = calls["start_s"].to_numpy(float), calls["end_s"].to_numpy(float)
    for recording, rows in rows_by(calls, "recording").items():
        rows = rows[np.argsort(starts_s[rows], kind="stable")]
        quiet_from_s, quiet_to_s = np.maximum.accumulate(np.fmax(ends_s, starts_s)[rows])[:-1], starts_s[rows[1:]]
        silence_s = quiet_to_s - quiet_from_s
        on_s, off_s = merged(*recorded_s[stretches.get(recording, [])].T)
        if len(on_s) > 1 and (pause_s := np.median(on_s[1:] - off_s[:-1])) <= _LONGEST_PAUSE_S:
            heard_s = time_covered(on_s, off_s, quiet_to_s) - time_covered(on_s, off_s, quiet_from_s)
            silence_s = np.maximum(silence_s - pause_s, heard_s)
        numbers[rows] = count + np.cumsum(np.append(1, silence_s >= gap_s))
        count = numbers[rows[-1]]
    return numbers


def encounter_table(calls: pd.DataFrame, origins: Mapping[str, datetime | None]) -> pd.DataFrame:
    """Return a row for each `encounter` of these calls. `origins` holds each recording's clock time at `time_s` 0."""
    seconds = {name: origin.second + origin.microsecond / 1e6 for name, origin in origins.items() if origin}
    described = calls.assign(
        end_s=np.fmax(calls["end_s"], calls["start_s"]),
        whistle=calls["kind"] == "whistle",
        pulsed=calls["kind"] == "pulsed",
        minute=(calls["start_s"] + calls["recording"].map(seconds).astype(float).fillna(0)) // 60,
    )
    table = described.groupby("encounter", as_index=False).agg(
        recording=("recording", "first"),
        start_s=("start_s", "min"),
        end_s=("end_s", "max"),
        calls=("start_s", "size"),
        whistle_calls=("whistle", "sum"),
        pulsed_calls=("pulsed", "sum"),
        positive_minutes=("minute", "nunique"),
    )
    times = np.full((len(table), 2), "", object)
    for recording, rows in rows_by(table, "recording").items():
        times[rows] = clock_times(origins.get(recording), table[["start_s", "end_s"]].to_numpy(float)[rows])
    return table.assign(start_time=times[:, 0], end_time=times[:, 1])[list(COLUMNS)]
