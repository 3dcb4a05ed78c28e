"""One recording over time, at the resolution of a figure. The report and the notebook plots both draw these."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stenella.ecology.daylight import DAY_S, SUNRISE_DEG, LocalClock
from stenella.ecology.detectability import Detectability
from stenella.ecology.levels import band_centres_hz
from stenella.ecology.presence import Columns, Minutes, mean_level_db, recall_columns
from stenella.ecology.survey import Survey
from stenella.results.activity import merged, split_at_steps, time_edges

KINDS = ("whistle", "pulsed", "other")


@dataclass(frozen=True, slots=True)
class TimeSeries:
    """Even steps of `time_s`. The effort is the time for which any hydrophone was analysed."""

    edges_s: np.ndarray
    effort_s: np.ndarray
    calls: Columns  # by kind

    def rates(self) -> Columns:
        """Calls a minute of effort, which is NaN in an outage; or plain counts if the effort is unknown."""
        minutes = np.where(self.effort_s > 0, self.effort_s / 60, np.nan) if self.effort_s.any() else 1.0
        return {kind: counts / minutes for kind, counts in self.calls.items()}


@dataclass(frozen=True, slots=True)
class Conditions:
    """The noise and the recall on one hydrophone, in the steps of a `TimeSeries`."""

    hydrophone: str
    db_re: str
    noise_db: np.ndarray
    bands_hz: np.ndarray
    bands_db: np.ndarray  # (band, step)
    recall: Columns  # as in presence.csv; empty if it was not measured


@dataclass(frozen=True, slots=True)
class DielPattern:
    """Totals for each local day and hour, as (day, hour). Days are counted from 1 January 1970."""

    days: np.ndarray
    totals: Columns  # as in presence.csv
    sun_days: np.ndarray  # with `sun_hours`, each sunrise and sunset
    sun_hours: np.ndarray

    def rates(self) -> np.ndarray:
        """Calls a minute of effort; NaN where nothing was recorded."""
        effort_s = self.totals["effort_s"]
        return 60 * self.totals["calls"] / np.where(effort_s > 0, effort_s, np.nan)


def time_series(survey: Survey, recording: str, clock: LocalClock, most_steps: int) -> TimeSeries | None:
    """Steps start at round local times. Returns None for a recording with no effort and no calls."""
    effort_s, calls_s, kinds = _activity(survey, recording)
    times_s = effort_s.ravel() if len(effort_s) else calls_s
    if not len(times_s):
        return None
    first_s, last_s = times_s.min(), times_s.max()
    edges_s = time_edges(first_s, last_s, most_steps, clock.local_s(np.array([first_s]))[0] - first_s)
    count = len(edges_s) - 1
    _, steps, seconds = split_at_steps(*merged(*effort_s.T), edges_s[0], edges_s[1] - edges_s[0])
    called = np.searchsorted(edges_s[1:-1], calls_s, "right")
    calls = {kind: np.bincount(called[kinds == kind], minlength=count) for kind in KINDS}
    return TimeSeries(edges_s, np.bincount(steps.clip(0, count - 1), seconds, count), calls)


def conditions(
    survey: Survey, recording: str, edges_s: np.ndarray, model: Detectability | None, level_db: float | None
) -> Conditions | None:
    """Those of the hydrophone that was analysed longest. Returns None if no noise was measured."""
    own = np.flatnonzero(survey.noise["recording"] == recording)
    if not len(own):
        return None
    hydrophone = survey.noise["hydrophone"].iloc[own].mode().iloc[0]
    own = own[survey.noise["hydrophone"].iloc[own] == hydrophone]
    noise, count = survey.noise.iloc[own], len(edges_s) - 1
    start_s, end_s = noise[["start_s", "end_s"]].to_numpy(float).T
    rows, steps, seconds = split_at_steps(start_s, end_s, edges_s[0], edges_s[1] - edges_s[0])
    pieces = steps.clip(0, count - 1), seconds, count
    centres_hz = {name: hz for name, hz in band_centres_hz(noise.columns).items() if noise[name].notna().any()}
    noise_db, *bands_db = (
        mean_level_db(noise[name].to_numpy(float), rows, *pieces) for name in ("noise_db", *centres_hz)
    )
    if level_db is None:
        heard = survey.heard
        level_db = heard["level_db"][(heard["recording"] == recording) & (heard["hydrophone"] == hydrophone)].median()
    recall = recall_columns(model, level_db, own[rows], *pieces) if model else {}
    bands_hz = np.array(list(centres_hz.values()))
    return Conditions(hydrophone, noise["db_re"].iloc[0], noise_db, bands_hz, np.array(bands_db), recall)


def diel_pattern(survey: Survey, recording: str, clock: LocalClock) -> DielPattern | None:
    """Returns None for a recording with no date or no known effort."""
    effort_s, calls_s, kinds = _activity(survey, recording)
    if clock.origin is None or not len(effort_s):
        return None
    minutes = Minutes.of(clock, effort_s, calls_s, kinds)
    day, hour = np.divmod((clock.local_s(minutes.start_s + 30) // 3600).astype(int), 24)
    days, day = np.unique(day, return_inverse=True)
    totals = minutes.totals(24 * day + hour, 24 * len(days))
    return DielPattern(days, {name: each.reshape(-1, 24) for name, each in totals.items()}, *_sunrises(clock, days))


def _sunrises(clock: LocalClock, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The local day and hour at which the sun crosses the horizon, either way. A polar day has no such time."""
    if not clock.has_light:
        return np.empty(0), np.empty(0)
    time_s = clock.midnights_s(days)[:, None] + np.linspace(0, DAY_S, 73)
    height_deg = clock.sun_elevation_deg(time_s.ravel()).reshape(time_s.shape) - SUNRISE_DEG
    day, step = np.nonzero(height_deg[:, :-1] * height_deg[:, 1:] < 0)
    share = height_deg[day, step] / (height_deg[day, step] - height_deg[day, step + 1])
    local_s = clock.local_s(time_s[day, step] + share * (time_s[day, step + 1] - time_s[day, step]))
    return local_s // DAY_S, local_s % DAY_S / 3600


def _activity(survey: Survey, recording: str) -> tuple[np.ndarray, np.ndarray, pd.Categorical]:
    """The recording's stretches of effort, and its calls' starts and kinds."""
    effort, calls = (table[table["recording"] == recording] for table in (survey.effort, survey.calls))
    return (
        effort[["start_s", "end_s"]].to_numpy(float),
        calls["start_s"].to_numpy(float),
        pd.Categorical(calls["kind"]),
    )
