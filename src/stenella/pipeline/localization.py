"""Positions and tracks from a table of delays: all of `stenella locate`, and the last step of `stenella run`."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.exchange.delays import read_delays
from stenella.pages.notebook import Results, made_in
from stenella.pages.report import write_report
from stenella.phrases import counted
from stenella.positions.localization import locate_calls
from stenella.positions.pairs import Delays
from stenella.results.calls import calls_table, count_calls, count_located
from stenella.results.folder import check_free, check_spared, read_run, write_results
from stenella.results.position_tables import TABLES, Numbering, tabulate
from stenella.results.schema import RUN
from stenella.settings.run import File, among
from stenella.settings.site import SiteSettings
from stenella.site.array import read_wiring
from stenella.site.geometry import Site
from stenella.site.reading import read_site
from stenella.tables import TableSource
from stenella.times import iso, start_time, zone_named

_LEAST_CONFIDENCE = 0.1


class Locations(NamedTuple):
    tables: dict[str, pd.DataFrame]  # positions, tracks, groups, bearings, unplaced and hydrophones
    notes: list[str]  # what was assumed or estimated, and why calls have no position
    faults: list[str]  # what seems wrong with the set-up


def locate(
    delays: TableSource,
    output: str | Path | None = None,
    *,
    start: str | datetime | None = None,
    timezone: str | None = None,
    overwrite: bool = False,
    array: File | None = None,
    ship: File | None = None,
    sound_speed: float | None = None,
    sound_speed_sigma: float | None = None,
    profile: File | None = None,
    water_depth: float | None = None,
    z_range: tuple[float, float] | None = None,
    sync: File | None = None,
    pinger: tuple[float, float, float] | None = None,
    heading_sigma: float | None = None,
    animal_speed: float | None = None,
) -> Results:
    """Find positions and tracks from a file or data frame of delays, and return the results in `output`.

    The arguments from `array` on describe the site, as they do for `stenella.run`. `start` is the clock time of
    `time_s` 0; for the delays.csv of a results folder it is known already. With no `output`, the results last as long
    as the object that is returned.
    """
    chosen = among(SiteSettings, locals())
    if chosen.array is None:
        raise StenellaError("Positions need the hydrophones' places. Give --array FILE.")
    path = None if isinstance(delays, pd.DataFrame) else Path(delays)
    if output is not None:
        check_spared(Path(output), [path, *chosen.model_dump().values()])
        check_free(Path(output), overwrite=overwrite)
    zone = zone_named(timezone) if timezone else None
    names = [wire.name for wire in read_wiring(chosen.array)]
    table = read_delays(delays, names, path.stem if path else "delays")
    origins = _origins(list(table["recording"].unique()) or ["delays"], path, start, zone)
    by_origin = {origin: read_site(chosen, origin, zone) for origin in set(origins.values())}
    sites = {recording: by_origin[origin] for recording, origin in origins.items()}
    found = locate_recordings(table, sites)

    calls = calls_table(pd.DataFrame(), table)
    run = {
        "command": "locate",
        "settings": chosen.model_dump(mode="json") | {"delays": path and str(path), "timezone": timezone},
        "recordings": {name: {"start_time": iso(origin), "hydrophones": names} for name, origin in origins.items()},
        "sound_speed_m_s": next(iter(sites.values())).medium.speed_m_s,
        "notes": list(dict.fromkeys([*found.notes, *(note for site in sites.values() for note in site.assumptions)])),
        "faults": found.faults,
        "problems": [],
        "counts": {
            **count_calls([calls]),
            **count_located(found.tables["positions"], found.tables["tracks"]),
            "delays": len(table),
        },
    }

    def make(folder: Path) -> None:
        write_results(
            folder, found.tables | {"calls": calls, "delays": _with_bearings(table, sites)}, run, overwrite=overwrite
        )
        write_report(folder)

    return made_in(output, make)


def locate_run(
    arrivals: Mapping[str, pd.DataFrame], sites: Mapping[str, Site], heard: pd.DataFrame | None = None
) -> Locations:
    """Locate each recording's arrivals. `heard` has the recording, hydrophone, call and start_s of whistles.csv."""
    parts = []
    for recording, table in arrivals.items():
        pairs = table.merge(table, on=["call", "kind"], suffixes=("", "_2")).query("hydrophone < hydrophone_2")
        names = np.array(sites[recording].names, object)
        parts.append(
            pairs[["call", "kind", "time_s"]].assign(
                recording=recording,
                reference=names[pairs["hydrophone"]],
                hydrophone=names[pairs["hydrophone_2"]],
                delay_s=pairs["time_s_2"] - pairs["time_s"],
                sigma_s=np.hypot(pairs["sigma_s"], pairs["sigma_s_2"]),
                confidence=pairs["probability"] * pairs["probability_2"],
                clock_s=sites[recording].clock_error_s(pairs["hydrophone_2"], pairs["time_s_2"])
                - sites[recording].clock_error_s(pairs["hydrophone"], pairs["time_s"]),
            )
        )
    return locate_recordings(pd.concat(parts, ignore_index=True), sites, heard)


def locate_recordings(
    delays: pd.DataFrame, sites: Mapping[str, Site], whistles: pd.DataFrame | None = None
) -> Locations:
    """Locate each recording's rows of delays.csv. Tracks are numbered through all recordings.

    `whistles` needs the columns recording, hydrophone, call and start_s of whistles.csv. With it, calls heard on one
    hydrophone are listed as unplaced too, and a dead channel is told from one that merely matches no other.
    """
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in TABLES}
    notes, faults, last_track = [], [], 0
    delay_rows = delays.groupby("recording").indices
    whistle_rows = {} if whistles is None else whistles.groupby("recording").indices
    for recording, site in sites.items():
        own = delays.iloc[delay_rows.get(recording, [])]
        heard = None if whistles is None else whistles.iloc[whistle_rows.get(recording, [])]
        found = locate_delays(own, site, heard, first_track=last_track + 1)
        for name, table in found.tables.items():
            parts[name].append(table.assign(recording=recording))
            last_track = int(np.fmax.reduce(np.asarray(table.get("track", []), float), initial=last_track))
        prefix = f"{recording}: " if len(sites) > 1 else ""
        notes += found.notes if len(sites) == 1 else [note for note in found.notes if note not in notes]
        faults += [prefix + fault for fault in found.faults]
    tables = {
        name: pd.concat([part for part in each if len(part)] or each[:1], ignore_index=True)
        for name, each in parts.items()
    }
    reasons = tables["unplaced"]["reason"].value_counts()
    notes += [f"No position for {counted(count, 'call')}: {reason}." for reason, count in reasons.items()]
    return Locations(tables, notes, faults)


def locate_delays(
    delays: pd.DataFrame, site: Site, whistles: pd.DataFrame | None = None, *, first_track: int = 1
) -> Locations:
    """Locate one recording's delays, given with the columns of delays.csv."""
    rows = delays.reindex(columns=list(dict.fromkeys([*delays, "sigma_s", "confidence", "kind"])))
    calls = rows.groupby("call")[["time_s", "kind", *rows.columns.intersection(["track"])]].first()
    doubtful = rows["confidence"].to_numpy(float) < _LEAST_CONFIDENCE
    rows = rows[np.isfinite(rows["delay_s"].to_numpy(float)) & ~doubtful]
    located = locate_calls(
        site,
        Delays(
            calls.index.get_indexer(pd.Index(rows["call"])),
            rows["time_s"].to_numpy(float),
            _numbers(site, rows["reference"]),
            _numbers(site, rows["hydrophone"]),
            rows["delay_s"].to_numpy(float),
            rows["sigma_s"].to_numpy(float).clip(1e-7, 10),
        ),
        (calls["kind"] == "machine").to_numpy(),
        clock_s=rows["clock_s"].to_numpy(float) if "clock_s" in rows else None,
        track=pd.factorize(calls["track"])[0] if "track" in calls else None,
        whistles=None if whistles is None else Counter(_numbers(site, whistles["hydrophone"]).tolist()),
    )
    if doubtful.any():
        located.notes.append(f"Delays with a confidence under {_LEAST_CONFIDENCE} were not used.")
    tables = tabulate(located, Numbering.of(located, calls, first_track), whistles)
    return Locations(tables, located.notes, [fault.statement for fault in located.faults])


def _numbers(site: Site, names: pd.Series) -> np.ndarray:
    return pd.Index(site.names).get_indexer(pd.Index(names))


def _origins(
    recordings: list[str], path: Path | None, start: str | datetime | None, zone: tzinfo | None
) -> dict[str, datetime | None]:
    starts: dict[str, Any] = dict.fromkeys(recordings, start)
    if start is not None and len(recordings) > 1:
        raise StenellaError("--start is for one recording, and these delays are of several. Locate each by itself.")
    if start is None and path and path.name == "delays.csv" and (path.parent / RUN).is_file():
        known = read_run(path.parent)["recordings"]
        starts = {recording: known.get(recording, {}).get("start_time") for recording in recordings}
    return {recording: start_time(time, zone) for recording, time in starts.items()}


def _with_bearings(delays: pd.DataFrame, sites: Mapping[str, Site]) -> pd.DataFrame:
    """The delays with the sites' known clock errors taken off, as `run` writes them, and their bearings."""
    time_s, delay_s = (delays[name].to_numpy(float, copy=True) for name in ("time_s", "delay_s"))
    clock_s, bearing_deg = np.zeros((2, len(delays)))
    for recording, rows in delays.groupby("recording").indices.items():
        site, own = sites[str(recording)], delays.iloc[rows]
        reference, hydrophone = _numbers(site, own["reference"]), _numbers(site, own["hydrophone"])
        taken_off_s = own["clock_s"].to_numpy() if "clock_s" in own else None
        corrected = site.in_true_time(reference, hydrophone, time_s[rows], delay_s[rows], taken_off_s)
        time_s[rows], delay_s[rows], clock_s[rows] = corrected
        bearing_deg[rows] = site.bearing_deg(reference, hydrophone, delay_s[rows], time_s[rows]).round(3)
    return delays.assign(time_s=time_s, delay_s=delay_s, bearing_deg=bearing_deg, clock_s=clock_s)
