"""Calls, effort, noise and recall in bins of local time, and by light."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from stenella.ecology.daylight import DAY_S, LIGHTS, LocalClock
from stenella.ecology.detectability import Detectability
from stenella.ecology.levels import band_centres_hz
from stenella.ecology.survey import Survey
from stenella.results.activity import merged, ranges, split_at_steps
from stenella.results.lookup import rows_by
from stenella.times import clock_times

Bin = Literal["minute", "hour", "day"]
Columns = dict[str, np.ndarray]

BINS_S: dict[Bin, int] = {"minute": 60, "hour": 3600, "day": DAY_S}
DEAF_DB = 6.0  # with spherical spreading, this much halves the range at which whistles are found
_COUNTS = ("calls", "whistle_calls", "pulsed_calls", "positive_minutes")
_WHEN = ("recording", "hydrophone", "start_time", "local_time", "start_s")
COLUMNS = {
    "presence": (
        *(*_WHEN, "effort_s", "minutes", *_COUNTS, "light"),
        *("noise_db", "half_recall_db", "deaf", "recall", "recall_level_db", "db_re"),
    ),
    "diel": ("recording", "hydrophone", "date", "light", "effort_s", "minutes", *_COUNTS),
    "bands": (*_WHEN, "db_re"),
}
_LONGEST_OUTAGE_S = 90 * DAY_S  # a longer one gets no rows, as when one file's clock had been reset to 1970
_LIGHT_NAMES = np.array([*LIGHTS, None], object)


@dataclass(frozen=True, slots=True)
class Minutes:
    """The clock minutes of one hydrophone, from its first effort or call to its last."""

    clock: LocalClock
    numbers: np.ndarray  # since 1970, rising
    effort_s: np.ndarray
    counts: Columns

    @classmethod
    def of(cls, clock: LocalClock, effort_s: np.ndarray, calls_s: np.ndarray, kinds: pd.Categorical) -> Self:
        """`effort_s` holds each stretch's start and end, and `calls_s` each call's start."""
        _, recorded, seconds = split_at_steps(*merged(effort_s[:, 0], effort_s[:, 1]), -clock.epoch_s, 60)
        called = ((calls_s + clock.epoch_s).round(6) // 60).astype(int)
        known = np.union1d(recorded, called)
        numbers = ranges(*merged(known, known + 1, _LONGEST_OUTAGE_S / 60))[1]
        called = np.searchsorted(numbers, called)
        chosen = {"calls": slice(None), "whistle_calls": kinds == "whistle", "pulsed_calls": kinds == "pulsed"}
        counts = {name: np.bincount(called[which], minlength=len(numbers)) for name, which in chosen.items()}
        counts["positive_minutes"] = counts["calls"].clip(max=1)
        return cls(clock, numbers, np.bincount(np.searchsorted(numbers, recorded), seconds, len(numbers)), counts)

    @property
    def start_s(self) -> np.ndarray:
        return self.numbers * 60 - self.clock.epoch_s

    def totals(self, groups: np.ndarray, count: int) -> Columns:
        """Effort and counts for each of `count` groups of minutes. Where nothing was recorded, the counts are NaN."""
        totals = {name: np.bincount(groups, values, count) for name, values in self.counts.items()}
        effort_s = np.bincount(groups, self.effort_s, count)
        known = (effort_s > 0) | (totals["calls"] > 0)  # another tool's detections come with no effort
        effort = {"effort_s": effort_s.round(3), "minutes": np.bincount(groups, self.effort_s > 0, count)}
        return {name: values if effort_s.any() else values * np.nan for name, values in effort.items()} | {
            name: np.where(known, values, np.nan) for name, values in totals.items()
        }

    def bins(self, bin: Bin) -> tuple[np.ndarray, np.ndarray]:
        """Return the start of each bin of local time, and the bin of each minute."""
        local_s = self.clock.local_s(self.start_s).round()
        if bin == "day":
            days, bins = np.unique(local_s // DAY_S, return_inverse=True)
            return self.clock.midnights_s(days), bins
        starts_s, bins = np.unique(self.numbers * 60 - local_s % BINS_S[bin], return_inverse=True)
        return starts_s - self.clock.epoch_s, bins


def presence_tables(
    survey: Survey, clocks: Mapping[str, LocalClock], bin: Bin, model: Detectability | None, level_db: float | None
) -> dict[str, pd.DataFrame]:
    """Return the tables that `COLUMNS` names, for `with_clock_times` to finish.

    `recall` is that of whistles received at `level_db`, or by default at the median level of the hydrophone's calls.
    """
    effort, heard, noise = (
        rows_by(table, "recording", "hydrophone") for table in (survey.effort, survey.heard, survey.noise)
    )
    effort_s, noise_s = (table[["start_s", "end_s"]].to_numpy(float) for table in (survey.effort, survey.noise))
    calls_s, calls_db = survey.heard[["start_s", "level_db"]].to_numpy(float).T
    kinds = pd.Categorical(survey.heard["kind"])
    levels_db = {name: survey.noise[name].to_numpy(float) for name in ("noise_db", *band_centres_hz(survey.noise))}
    parts: dict[str, list[Columns]] = {name: [] for name in COLUMNS}
    none = np.empty(0, int)
    for series in {**effort, **heard}:
        clock, calls, own = clocks[series[0]], heard.get(series, none), noise.get(series, none)
        minutes = Minutes.of(clock, effort_s[effort.get(series, none)], calls_s[calls], kinds[calls])
        if not len(minutes.numbers):
            continue
        starts_s, bins = minutes.bins(bin)
        rows, numbers, seconds = split_at_steps(noise_s[own, 0], noise_s[own, 1], -clock.epoch_s, 60)
        pieces = own[rows], bins[np.searchsorted(minutes.numbers, numbers).clip(max=len(bins) - 1)], seconds
        bands = {name: mean_level_db(values, *pieces, len(starts_s)) for name, values in levels_db.items()}
        common = {
            "start_s": starts_s,
            "db_re": np.array(survey.noise["db_re"].iloc[own[:1]].tolist() or [None], object),
        }
        presence = common | minutes.totals(bins, len(starts_s)) | {"noise_db": bands.pop("noise_db")}
        if bin != "day":
            presence["light"] = _LIGHT_NAMES[clock.light(starts_s + BINS_S[bin] / 2)]
        if model:
            known_db = calls_db[calls][np.isfinite(calls_db[calls])]
            usual_db = np.median(known_db) if len(known_db) else np.nan
            presence |= recall_columns(model, usual_db if level_db is None else level_db, *pieces, len(starts_s))
        names = {"recording": np.array(series[:1], object), "hydrophone": np.array(series[1:], object)}
        parts["presence"].append(names | presence)
        parts["bands"] += [names | common | bands] if len(own) else []
        parts["diel"] += [names | _by_light(minutes)] if clock.has_light else []
    return {name: _stacked(parts[name], columns) for name, columns in COLUMNS.items()}


def mean_level_db(
    levels_db: np.ndarray, rows: np.ndarray, bins: np.ndarray, seconds: np.ndarray, count: int
) -> np.ndarray:
    """The level of the mean power in each of `count` bins. Each of `rows` lasts for `seconds` in one of `bins`."""
    power = 10 ** (levels_db[rows] / 10)
    total_s = np.bincount(bins, seconds * np.isfinite(power), count)
    energy = np.bincount(bins, seconds * np.nan_to_num(power), count)
    return (10 * np.log10(energy / np.where(total_s > 0, total_s, np.nan))).astype(np.float32)


def recall_columns(
    model: Detectability, level_db: float, rows: np.ndarray, bins: np.ndarray, seconds: np.ndarray, count: int
) -> Columns:
    """A bin is deaf if its half-recall level is well above the hydrophone's median, or if no level would be enough."""
    half_db = model.half_recall_db(rows, bins, seconds, count)
    usual_db = np.nanmedian(half_db) if np.isfinite(half_db).any() else np.nan
    recorded = np.bincount(bins, minlength=count) > 0
    levels_db = np.where(recorded, level_db, np.nan)
    return {
        "half_recall_db": half_db,
        "deaf": np.where(recorded, ~(half_db < usual_db + DEAF_DB), np.nan),
        "recall": model.recall(levels_db, rows, bins, seconds).round(3),
        "recall_level_db": levels_db,
    }


def with_clock_times(table: pd.DataFrame, clocks: Mapping[str, LocalClock]) -> pd.DataFrame:
    """Fill in `start_time` and `local_time` from `start_s`. As text they are large, so do a part of a table at once."""
    times = np.full((2, len(table)), None, object)
    for recording, rows in rows_by(table, "recording").items():
        clock, starts_s = clocks[recording], table["start_s"].to_numpy()[rows]
        if clock.origin:
            times[0, rows] = clock_times(clock.origin, starts_s)
            times[1, rows] = np.datetime_as_string(clock.local_s(starts_s).round().astype("datetime64[s]"))
    return table.assign(start_time=times[0], local_time=times[1])


def _by_light(minutes: Minutes) -> Columns:
    """Totals for each local date and light. Each minute has the light of its middle."""
    middles_s = minutes.start_s + 30
    days = (minutes.clock.local_s(middles_s) // DAY_S).astype(int)
    keys, groups = np.unique(days * len(LIGHTS) + minutes.clock.light(middles_s), return_inverse=True)
    dates = np.datetime_as_string((keys // len(LIGHTS)).astype("datetime64[D]")).astype(object)
    return {"date": dates, "light": _LIGHT_NAMES[keys % len(LIGHTS)]} | minutes.totals(groups, len(keys))


def _stacked(parts: list[Columns], first: tuple[str, ...]) -> pd.DataFrame:
    """One table of all the parts, which are emptied to save memory.

    A column of one value is repeated, and one that a part lacks is blank.
    """
    sizes = [max(map(len, part.values())) for part in parts]
    table = {}
    for name in dict.fromkeys([*first, *(name for part in parts for name in part)]):
        columns = [np.broadcast_to(part.pop(name, np.nan), size) for part, size in zip(parts, sizes, strict=True)]
        values = np.concatenate(columns) if columns else np.empty(0)
        table[name] = pd.Series(values, dtype=values.dtype, copy=False)
    return pd.DataFrame(table, copy=False)
