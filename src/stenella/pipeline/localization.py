"""Positions and tracks from a table of delays: all of `stenella locate`, and the last step of `stenella run`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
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
from stenella.positions.arrivals import Arrivals
from stenella.positions.localization import Located, locate_calls
from stenella.positions.multilateration import Reason
from stenella.positions.pairs import Pairs, arrivals_from
from stenella.positions.set_up import SLOWNESS
from stenella.positions.tracks import MOTIONS, least_animals
from stenella.results.call_tables import ECHO_COLUMNS
from stenella.results.calls import calls_table, count_calls, count_located
from stenella.results.folder import check_finished, check_free, check_spared, read_run, write_results
from stenella.results.position_tables import TABLES, Numbering, tabulate
from stenella.results.schema import RUN
from stenella.settings.run import File, among, checked
from stenella.settings.site import SiteSettings
from stenella.settings.tracing import Preset, Tracing
from stenella.site.array import read_wiring
from stenella.site.geometry import Site
from stenella.site.reading import read_site
from stenella.tables import TableSource
from stenella.times import iso, start_time, zone_named

_LEAST_CONFIDENCE = 0.1
_ASSUMED_S, _ASSUMED_SHARE = 0.001, 0.01  # a delay's sigma: whichever is less, the share being of the crossing time
_NEAR_M = 100.0


class Locations(NamedTuple):
    tables: dict[str, pd.DataFrame]  # positions, tracks, groups, bearings, unplaced and hydrophones
    notes: list[str]  # what was assumed or estimated, and why calls have no position
    faults: list[str]  # what seems wrong with the set-up
    facts: dict[str, Any]  # for run.json: the fitted sound speed with its sigma, and the least number of animals


class _Recording(NamedTuple):
    name: str
    located: Located
    calls: pd.DataFrame  # time_s, kind and perhaps track, by call number
    heard: pd.DataFrame | None


def locate(
    delays: TableSource,
    output: str | Path | None = None,
    *,
    start: str | datetime | None = None,
    timezone: str | None = None,
    overwrite: bool = False,
    preset: Preset | None = None,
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
    as the object that is returned. `preset` says how fast the animals swim, and how long a track outlasts a silence.
    """
    chosen, preset = among(SiteSettings, locals()), checked(Tracing, preset=preset).preset
    if chosen.array is None:
        raise StenellaError("Positions need the hydrophones' positions. Give --array FILE.")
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
    found = locate_delays(table, sites, preset=preset)

    calls = calls_table(pd.DataFrame(), table)
    run = {
        "command": "locate",
        "settings": chosen.model_dump(mode="json")
        | {"delays": path and str(path), "timezone": timezone, "preset": preset},
        "recordings": {name: {"start_time": iso(origin), "hydrophones": names} for name, origin in origins.items()},
        **found.facts,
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
    arrivals: Mapping[str, pd.DataFrame],
    sites: Mapping[str, Site],
    heard: pd.DataFrame | None = None,
    *,
    preset: Preset | None = None,
) -> Locations:
    """Locate each recording's arrivals, in the columns of `arrival_table`, whose declared clock errors are off.

    `heard` needs the columns recording, hydrophone, call and start_s of whistles.csv. With it, calls heard on one
    hydrophone are listed as unplaced too, and a dead channel is told from one that merely matches no other.
    """
    rows = {} if heard is None else heard.groupby("recording").indices

    def each() -> Iterator[_Recording]:
        for recording, site in sites.items():
            table, own = arrivals[recording], None if heard is None else heard.iloc[rows.get(recording, [])]
            calls = table.reindex(columns=["call", "time_s", "kind", *ECHO_COLUMNS]).groupby("call").first()
            table = table[table["probability"] >= _LEAST_CONFIDENCE].sort_values("call", kind="stable")
            call, call_s = calls.index.get_indexer(pd.Index(table["call"])), calls["time_s"].to_numpy(float)
            after_s, variance = table["time_s"].to_numpy() - call_s[call], table["sigma_s"].to_numpy() ** 2
            located = locate_calls(
                site,
                Arrivals(call_s, call, table["hydrophone"].to_numpy(), after_s, variance, 0 * call, _echoes_m(calls)),
                (calls["kind"] == "machine").to_numpy(),
                MOTIONS[preset or "dolphin"],
                clock_of=site.recorders,
                contours=None if own is None else Counter(_numbers(site, own["hydrophone"]).tolist()),
            )
            yield _Recording(recording, located, calls, own)

    return _gathered(each(), len(sites))


def locate_delays(delays: pd.DataFrame, sites: Mapping[str, Site] | Site, *, preset: Preset | None = None) -> Locations:
    """Locate each recording's rows of delays.csv, or all the rows on one site."""
    rows = {"": np.arange(len(delays))} if isinstance(sites, Site) else delays.groupby("recording").indices
    sites = {"": sites} if isinstance(sites, Site) else sites
    each = (_from_pairs(name, delays.iloc[rows.get(name, [])], site, preset) for name, site in sites.items())
    return _gathered(each, len(sites))


def _from_pairs(recording: str, delays: pd.DataFrame, site: Site, preset: Preset | None) -> _Recording:
    rows = delays.reindex(columns=list(dict.fromkeys([*delays, "sigma_s", "confidence", "kind", *ECHO_COLUMNS])))
    calls = rows.groupby("call")[["time_s", "kind", *ECHO_COLUMNS, *rows.columns.intersection(["track"])]].first()
    doubtful = rows["confidence"].to_numpy(float) < _LEAST_CONFIDENCE
    rows = rows[np.isfinite(rows["delay_s"].to_numpy(float)) & ~doubtful]
    ends = _numbers(site, rows["reference"]), _numbers(site, rows["hydrophone"])
    clock_s = rows["clock_s"].to_numpy(float) if "clock_s" in rows else None
    time_s, delay_s, _ = site.in_true_time(
        *ends, rows["time_s"].to_numpy(float), rows["delay_s"].to_numpy(float), clock_s
    )
    layout_m, speed_m_s = site.layout_m(np.median(time_s) if len(rows) else 0.0), site.medium.speed_m_s
    baseline_m = np.linalg.norm(layout_m[:, None] - layout_m, axis=-1)
    assumed_s, sigma_s = min(_ASSUMED_S, _ASSUMED_SHARE * baseline_m.max() / speed_m_s), rows["sigma_s"].to_numpy(float)
    call, motion = calls.index.get_indexer(pd.Index(rows["call"])), MOTIONS[preset or "dolphin"]
    pairs = Pairs(call, time_s, *ends, delay_s, np.nan_to_num(sigma_s, nan=assumed_s).clip(1e-7, 10))
    # An animal's motion changes a TDOA at about √2 times its speed, and more slowly on a short pair.
    delay_rate = np.minimum(baseline_m / _NEAR_M, np.sqrt(2))[ends] * motion.speed_m_s / speed_m_s
    arrivals, unknown = arrivals_from(pairs, len(calls), delay_rate), np.isnan(sigma_s)
    located = locate_calls(
        site,
        replace(arrivals, echo_m=_echoes_m(calls)),
        (calls["kind"] == "machine").to_numpy(),
        motion,
        clock_of=site.recorders if site.recorders.any() else np.arange(len(site)),  # a table may come from anywhere
        variance_known=not unknown.all(),
        track=pd.factorize(calls["track"])[0] if "track" in calls else None,
    )
    contradicted = (located.reason == Reason.NO_DELAY) & (np.bincount(call, minlength=len(calls)) > 0)
    located.reason[contradicted] = Reason.CONTRADICTION
    if unknown.any():
        fit, source = located.calibration, "assumed, as no residuals can show it"
        if fit.checked and unknown.all():
            assumed_s, source = np.sqrt(2) * fit.noise_s, "estimated from the residuals"
            located.calibration = replace(fit, noise_s=0.0)
        located.notes.insert(0, f"Delays with no sigma_s are taken to be good to {assumed_s * 1e3:.2g} ms: {source}.")
    if doubtful.any():
        located.notes.append(f"Delays with a confidence under {_LEAST_CONFIDENCE} were not used.")
    return _Recording(recording, located, calls, None)


def _gathered(recordings: Iterable[_Recording], count: int) -> Locations:
    """Join the recordings' tables. Tracks are numbered through them all."""
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in TABLES}
    notes, faults, speeds, animals, last = [], [], [], 0, {"track": 0, "tracklet": 0}
    for recording, located, calls, heard in recordings:
        numbers = Numbering.of(located, calls, last["track"] + 1, last["tracklet"] + 1)
        last = {name: int(np.fmax.reduce(getattr(numbers, name), initial=most)) for name, most in last.items()}
        for name, table in tabulate(located, numbers, heard).items():
            parts[name].append(table.assign(recording=recording))
        fit, prefix = located.calibration, f"{recording}: " * (count > 1)
        notes += located.notes
        if len(located.positions.call) and 2 * fit.noise_s**2 > np.median(located.arrivals.variance):
            notes.append(
                f"{prefix}The residuals are larger than the declared errors allow, so "
                f"{np.sqrt(2) * fit.noise_s * 1e3:.2g} ms was added to each delay's sigma."
            )
        faults += [prefix + fault.statement for fault in located.faults]
        speed_m_s = fit.site.medium.speed_m_s
        speeds.append((speed_m_s * np.sqrt(fit.covariance[SLOWNESS, SLOWNESS]), speed_m_s))
        animals = max(animals, least_animals(located.tracks))
    tables = {
        name: pd.concat([part for part in each if len(part)] or each[:1], ignore_index=True)
        for name, each in parts.items()
    }
    depths = tables["positions"].drop_duplicates("call")["depth_status"]
    if unresolved := int((depths == "not resolved").sum()):
        notes.append(f"Depth is not resolved for {unresolved:,} of {counted(len(depths), 'placed call')}.")
    reasons = tables["unplaced"]["reason"].value_counts()
    notes += [f"No position for {counted(count, 'call')}: {reason}." for reason, count in reasons.items()]
    sigma_m_s, speed_m_s = min(speeds)
    facts = {"sound_speed_m_s": round(float(speed_m_s), 2), "sound_speed_sigma_m_s": round(float(sigma_m_s), 2)}
    return Locations(tables, list(dict.fromkeys(notes)), faults, facts | {"least_animals": animals or None})


def _echoes_m(calls: pd.DataFrame) -> np.ndarray:
    return calls[list(ECHO_COLUMNS)].to_numpy(float)


def _numbers(site: Site, names: pd.Series) -> np.ndarray:
    return pd.Index(site.names).get_indexer(pd.Index(names))


def _origins(
    recordings: list[str], path: Path | None, start: str | datetime | None, zone: tzinfo | None
) -> dict[str, datetime | None]:
    starts: dict[str, Any] = dict.fromkeys(recordings, start)
    if start is not None and len(recordings) > 1:
        raise StenellaError("--start is for one recording, and these delays are of several. Locate each by itself.")
    if start is None and path and path.name == "delays.csv" and (path.parent / RUN).is_file():
        check_finished(path.parent, run := read_run(path.parent))
        known = run["recordings"]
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
