"""The calls, effort and noise of one or more results folders, on one timeline for each recorder."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np
import pandas as pd

from stenella.ecology.levels import band_column, band_numbers
from stenella.errors import StenellaError
from stenella.results.activity import merged, time_covered
from stenella.results.calls import standing
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.times import UnclearTimeError, in_utc

_OF_CALLS = ("recording", "call", "kind", "start_s", "end_s", "level_db", "verdict")
_OF_WHISTLES = ("recording", "hydrophone", "call", "start_s", "level_db")
_OF_NOISE = ("recording", "hydrophone", "start_s", "end_s", "db_re", "noise_db")
_MOST_OVERLAP_S = 2.0  # between folders of one recorder, as when its clock was corrected


@dataclass(frozen=True, slots=True)
class Survey:
    """Times are each recording's `time_s`, which counts from its entry in `origins`. Rejected calls are left out."""

    origins: dict[str, datetime | None]
    effort: pd.DataFrame
    calls: pd.DataFrame
    heard: pd.DataFrame  # a row for each call and each hydrophone on which it was traced
    noise: pd.DataFrame
    probes: pd.DataFrame  # the rows of recall.csv
    rejected: int
    notes: list[str]


def read_survey(folders: Sequence[StoredResults], timezone: tzinfo | None = None) -> Survey:
    """Read results folders. `timezone` is that of clock times that state none.

    Recordings of the same name are joined if they follow each other in time, as one recorder's months do. Otherwise
    they are different recorders, and the later one takes its folder's name too.
    """
    origins: dict[str, datetime | None] = {}
    stretches_s: dict[str, np.ndarray] = {}
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in ("effort", "calls", "heard", "noise", "probes")}
    notes, rejected = [], 0
    for results in folders:
        calls = _joined(results.chunks("calls", _OF_CALLS), _OF_CALLS)
        tables = _tables(results, standing(calls).drop(columns="verdict"))
        rejected += len(calls) - len(tables["calls"])
        effort_s, own = tables["effort"][["start_s", "end_s"]].to_numpy(float), rows_by(tables["effort"], "recording")
        names, shifts_s = {}, {}
        for recording in dict.fromkeys([*results.run["recordings"], *rows_by(tables["calls"], "recording")]):
            origin, recorded_s = _origin(results, recording, timezone), effort_s[own.get(recording, [])]
            for name in _names_for(recording, results):
                shift_s = _seconds_after(origin, origins[name]) if name in origins else 0.0
                earlier_s = stretches_s.get(name, recorded_s[:0])
                if shift_s is not None and _overlap_s(earlier_s, recorded_s + shift_s) <= _MOST_OVERLAP_S:
                    break
            assert shift_s is not None
            origins.setdefault(name, origin)
            stretches_s[name] = np.concatenate([earlier_s, recorded_s + shift_s])
            names[recording], shifts_s[recording] = name, shift_s
            if name != recording:
                notes.append(f"{recording} in {results.folder.name} does not follow on from its namesake: see {name}.")
        for kind, table in tables.items():
            parts[kind].append(_moved(table, names, shifts_s))
    joined = {kind: _joined(each) for kind, each in parts.items()}
    _check_one_reference(joined["noise"])
    return Survey(origins, **joined, rejected=rejected, notes=notes)


def _tables(results: StoredResults, calls: pd.DataFrame) -> dict[str, pd.DataFrame]:
    names = {name: each["hydrophones"] for name, each in results.run["recordings"].items()}
    if names and all(len(each) == 1 for each in names.values()):  # whistles.csv, which is far larger, has no more
        heard = calls.assign(hydrophone=calls["recording"].map({name: each[0] for name, each in names.items()}))
    else:
        heard = _joined(map(_by_hydrophone, results.chunks("whistles", _OF_WHISTLES)), _OF_WHISTLES)
        heard = _by_hydrophone(heard).merge(calls[["call", "kind"]], on="call")  # a chunk may end inside a call
    noise = _joined(results.chunks("noise", [*_OF_NOISE, *map(band_column, band_numbers(results.scale))]), _OF_NOISE)
    return {"effort": results.effort, "calls": calls, "heard": heard, "noise": noise, "probes": results.read("recall")}


def _by_hydrophone(whistles: pd.DataFrame) -> pd.DataFrame:
    calls = whistles.reindex(columns=_OF_WHISTLES).groupby(["recording", "hydrophone", "call"], as_index=False)
    return calls.agg(start_s=("start_s", "min"), level_db=("level_db", "max"))


def _joined(parts: Iterable[pd.DataFrame], columns: Sequence[str] = ()) -> pd.DataFrame:
    parts = list(parts) or [pd.DataFrame({name: np.empty(0) for name in columns})]
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def _origin(results: StoredResults, recording: str, timezone: tzinfo | None) -> datetime | None:
    origin = results.origin(recording)
    try:
        return origin and in_utc(origin, timezone)
    except UnclearTimeError as error:
        raise StenellaError(f"The start of {recording} is unclear: {error}.") from None


def _names_for(recording: str, results: StoredResults) -> Iterator[str]:
    """Ever longer names, of which the last is the folder's alone."""
    yield recording
    for depth in range(1, len(results.folder.parts) + 1):
        yield "/".join([*results.folder.parts[-depth:], recording])


def _seconds_after(origin: datetime | None, first: datetime | None) -> float | None:
    """None if the two clocks cannot be compared."""
    if origin and first and bool(origin.tzinfo) == bool(first.tzinfo):
        return (origin - first).total_seconds()
    return None


def _overlap_s(first_s: np.ndarray, second_s: np.ndarray) -> float:
    """The time that two sets of (start, end) have in common."""
    if not len(first_s):
        return 0.0
    before_s, by_end_s = (time_covered(*merged(*first_s.T), edges_s) for edges_s in merged(*second_s.T))
    return float((by_end_s - before_s).sum())


def _moved(table: pd.DataFrame, names: dict[str, str], shifts_s: dict[str, float]) -> pd.DataFrame:
    if table.empty or (list(names) == list(names.values()) and not any(shifts_s.values())):
        return table
    shift_s = table["recording"].map(shifts_s)
    times = {column: table[column] + shift_s for column in ("start_s", "end_s") if column in table}
    return table.assign(recording=table["recording"].map(names), **times)


def _check_one_reference(noise: pd.DataFrame) -> None:
    references = noise.groupby(["recording", "hydrophone"])["db_re"].nunique()
    for recording, hydrophone in references[references > 1].index:
        raise StenellaError(
            f"The levels of {recording}, hydrophone {hydrophone}, are calibrated in some of these folders only. "
            "Repeat the other runs with --full-scale-db, which analyses no audio again."
        )
