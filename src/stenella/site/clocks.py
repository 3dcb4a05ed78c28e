"""Recorders' clocks, from the array file or a table of sync times."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.settings.site import SiteSettings
from stenella.site.array import ArrayFile
from stenella.site.geometry import SEARCHABLE_CLOCK_S, Clock
from stenella.site.timebase import TIME_NAMES, Timebase
from stenella.tables import read_table

_CORRECTED_SIGMA_S = 0.001
_WRISTWATCH_SIGMA_S = 60.0
_FASTEST_DRIFT_PPM = 2000
_SYNC_NAMES = {
    "name": ("hydrophone", "recorder", "station"),
    "time": ("true_time", *TIME_NAMES),
    "clock_offset_s": ("clock_offset", "offset_s", "offset"),
    "recorder_time": ("clock_time",),
}


def read_clocks(
    array: ArrayFile, settings: SiteSettings, timebase: Timebase, assumptions: list[str]
) -> tuple[np.ndarray, list[Clock]]:
    """Each hydrophone's recorder and clock. What is said of one hydrophone's clock holds for its whole recorder."""
    table, names = array.table, np.array(array.names)
    offset_s, drift_ppm, sigma_s = (array.each(f"clock_{part}") for part in ("offset_s", "drift_ppm", "sigma_s"))
    array.check_each(sigma_s < 0, "clock_sigma_s", "is negative")
    array.check_each(np.abs(drift_ppm) > _FASTEST_DRIFT_PPM, "clock_drift_ppm", "is too fast; 1 s a day is 11.6 ppm")
    set_s = np.zeros(len(names))
    if "clock_set_time" in table:
        set_s = np.nan_to_num(array.each("clock_set_time", timebase.seconds(table.times("clock_set_time"), table.name)))
    clocks = {
        int(at): Clock(set_s[at : at + 1], np.nan_to_num(offset_s[at : at + 1]), np.nan_to_num(drift_ppm[at]) * 1e-6)
        for at in np.flatnonzero(np.isfinite(offset_s) | np.isfinite(drift_ppm))
    }
    corrected = np.isfinite(offset_s)
    if settings.sync:
        checked = _read_sync(settings.sync, array.names, np.nan_to_num(drift_ppm) * 1e-6, timebase)
        clocks |= checked
        corrected[list(checked)] = True

    labels = array.each_text("files" if "files" in table else "recorder")
    separate = bool(clocks) or "clock_sigma_s" in table or settings.pinger is not None
    recorder = pd.factorize(
        np.array([label or (name if separate else "") for label, name in zip(labels, names, strict=True)])
    )[0]
    together = recorder[:, None] == recorder
    sigma_s = pd.Series(sigma_s).groupby(recorder).transform("max").to_numpy()
    # Without recorders' names or a column of sigmas, a blank offset beside given ones means that the clock is right.
    implied = not any(labels) and "clock_sigma_s" not in table and settings.pinger is None
    given = (together & corrected).any(1) | implied
    given_s = _CORRECTED_SIGMA_S if settings.pinger is None else SEARCHABLE_CLOCK_S
    unsure, assumed_s = np.isnan(sigma_s) & recorder.any(), np.where(given, given_s, _WRISTWATCH_SIGMA_S)
    for each_s in np.unique(assumed_s[unsure]):
        listed = ", ".join(names[unsure & (assumed_s == each_s)])
        assumptions.append(f"The clocks of {listed} are taken to be good to {each_s:g} s until the calls refine them.")
    sigma_s = np.where(unsure, assumed_s, np.nan_to_num(sigma_s))
    known = [
        next((clocks[at] for at in (own, *np.flatnonzero(together[own])) if at in clocks), Clock())
        for own in range(len(names))
    ]
    return recorder, [replace(clock, sigma_s=float(sigma)) for clock, sigma in zip(known, sigma_s, strict=True)]


def _read_sync(path: Path, names: list[str], drift: np.ndarray, timebase: Timebase) -> dict[int, Clock]:
    """Rows of name, true time, and either the clock's offset or what it read."""
    table = read_table(
        path, ["name"], ["time_s", "time", "date", "clock_offset_s", "recorder_time"], aliases=_SYNC_NAMES
    )
    owner = table.choices("name", names)
    time_s = timebase.column_s(table)
    table.check(np.isnan(time_s), "time", "is blank; give the true time of each check as time or time_s")
    if "clock_offset_s" in table:
        offset_s = table.numbers("clock_offset_s", required=True)
    elif "recorder_time" in table:
        offset_s = timebase.seconds(table.times("recorder_time", required=True), table.name) - time_s
    else:
        raise StenellaError(f"{path} needs clock_offset_s (the recorder's clock minus true time) or recorder_time")
    clocks = {}
    for at in np.unique(owner):
        checks = pd.Series(offset_s[owner == at]).groupby(time_s[owner == at]).mean()
        when_s, error_s = checks.index.to_numpy(float), checks.to_numpy(float)
        rate = (error_s[-1] - error_s[0]) / np.ptp(when_s) if len(checks) > 1 else drift[at]
        too_fast = (owner == at) & (abs(rate) > _FASTEST_DRIFT_PPM * 1e-6)
        table.check(too_fast, "name", f"drifts by {rate * 1e6:.0f} ppm, more than any clock; check its times")
        clocks[int(at)] = Clock(when_s, error_s, float(rate))
    return clocks
