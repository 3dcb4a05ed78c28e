"""Everything that the report draws, at a size that does not grow with the run."""

from typing import Any

import numpy as np
import pandas as pd

from stenella.pages.report import shapes, words
from stenella.pages.report.pictures import pictures
from stenella.pages.report.shapes import POSITION_COLUMNS, Json
from stenella.pages.report.tally import Sample, WhistleTally
from stenella.results.activity import covered_s, effort_between, effort_by_hour
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by

# Column, name, unit.
_MEASUREMENTS = (
    ("duration_s", "Duration", "s"),
    ("low_hz", "Lowest frequency", "Hz"),
    ("high_hz", "Highest frequency", "Hz"),
    ("mean_hz", "Mean frequency", "Hz"),
    ("start_hz", "Start frequency", "Hz"),
    ("end_hz", "End frequency", "Hz"),
    ("mean_slope_hz_s", "Mean slope", "Hz/s"),
    ("mean_abs_slope_hz_s", "Mean absolute slope", "Hz/s"),
    ("inflections", "Inflections", ""),
    ("steps", "Steps", ""),
    ("snr_db", "Signal to noise", "dB"),
    ("confidence", "Confidence", ""),
)
_MOST_RECORDINGS = 200
_MOST_PAIRS = 6
_MOST_DELAYS, _MOST_POSITIONS, _MOST_TRACK_POINTS, _MOST_TRACKS = 12_000, 2500, 12_000, 300
_SURE = 0.5  # less sure delays are not drawn


def summarise(results: StoredResults) -> Json:
    tally = WhistleTally(results, (column for column, _, _ in _MEASUREMENTS))
    analysed_s = covered_s(results.effort)
    delays = Sample(_MOST_DELAYS)
    for chunk in results.chunks("delays"):
        delays.add(chunk[~(chunk["confidence"] < _SURE)])
    if delays.total:
        delays.rows = delays.rows.assign(track=_tracks_of(results, delays.rows["call"]))
    (chart, totals), counts = _map(results), results.counts()
    names = {name for each in results.run["recordings"].values() for name in each["hydrophones"]}
    totals |= {
        "effort_s": sum(analysed_s.values()),
        "recordings": len(results.run["recordings"]),
        "hydrophones": len(names or set(results.hydrophones.get("hydrophone", ()))),
        "files": len(results.files),
        "problems": int(results.files["problem"].notna().sum()),
        "whistles": tally.whistles.total,
        "machines": tally.machines.total,
        **counts,
        "located": counts["calls_placed"],
    }
    scene, gallery, missing = pictures(results, tally)
    about_inputs = {
        "inputs": words.inputs(results, tally.by_hydrophone),
        "alerts": words.alerts(results),
        "notes": [*results.run.get("notes", ())[:200], *missing],
        "settings": words.settings(results),
    }
    return {
        **words.heading(results, totals),
        "simulated": bool(results.run.get("simulated")),
        "has_whistles": bool(tally.edges_s) or results.run.get("command") != "locate",
        "totals": totals,
        "scene": scene,
        "gallery": gallery,
        "map": chart,
        "recordings": _recordings(
            results, tally, analysed_s, delays, by_bearing=bool(len(results.groups)) or not totals["located"]
        ),
        "hours": _hours(results, tally),
        "measured": len(tally.whistles.rows),
        "measurements": list(filter(None, (_histogram(tally.whistles.rows, *each) for each in _MEASUREMENTS))),
        "findings": words.findings(results),
        **words.without_folders(results, about_inputs),
        "methods": words.methods(results, totals),
    }


def _recordings(
    results: StoredResults, tally: WhistleTally, analysed_s: dict[str, float], delays: Sample, *, by_bearing: bool
) -> list[Json]:
    counts = {name: int(each.sum()) for name, each in tally.over_time.items()}
    of_effort = rows_by(results.effort, "recording")
    of_delays = rows_by(delays.rows, "recording")
    recordings = []
    for name in sorted({**counts, **of_delays}, key=lambda name: -counts.get(name, 0))[:_MOST_RECORDINGS]:
        recording: dict[str, Any] = {
            "name": name,
            "clock": tally.clocks.get(name),
            "whistles": counts.get(name),
            "pairs": [],
        }
        if name in counts:
            effort, edges_s = results.effort.iloc[of_effort.get(name, [])], tally.edges_s[name]
            effort_s, step_s = effort_between(effort, edges_s), edges_s[1] - edges_s[0]
            timeline = {"first_s": edges_s[0], "step_s": step_s, "whistles": tally.over_time[name]}
            timeline |= {"effort_s": effort_s, "full_s": step_s * len(set(effort["hydrophone"].tolist()))}
            recording |= {"timeline": timeline, "effort_s": analysed_s.get(name), "channel_s": effort_s.sum()}
        if name in of_delays:
            rows = delays.rows.iloc[of_delays[name]]
            recording |= {
                "pairs": _pairs(rows, by_bearing),
                "delays": round(len(rows) * delays.total / len(delays.rows)),
            }
        recordings.append(recording)
    return recordings


def _tracks_of(results: StoredResults, calls: pd.Series) -> pd.Series:
    """Each call's likeliest track."""
    tracks: dict[int, int] = {}
    for name in ("positions", "bearings"):
        for chunk in results.chunks(name, ("call", "track")):
            known = chunk[chunk["call"].isin(calls) & chunk["track"].notna()]
            tracks = dict(zip(known["call"].tolist()[::-1], known["track"].tolist()[::-1], strict=True)) | tracks
    return calls.map(tracks)


def _pairs(delays: pd.DataFrame, by_bearing: bool) -> list[Json]:
    """The busiest pairs' bearings, if they are wanted and most delays have one, and otherwise their delays."""
    bearings = by_bearing and "bearing_deg" in delays and bool(delays["bearing_deg"].notna().mean() > 0.5)
    time_s, values = delays["time_s"].to_numpy(float), delays["bearing_deg" if bearings else "delay_s"].to_numpy(float)
    tracks = delays["track"].to_numpy(float)
    pairs = rows_by(delays, "reference", "hydrophone")
    return [
        {"name": " → ".join(pair), "bearings": bearings, "time_s": time_s[pairs[pair]].round(2)}
        | {"values": values[pairs[pair]].round(2 if bearings else 7), "tracks": tracks[pairs[pair]]}
        for pair in sorted(sorted(pairs, key=lambda pair: -len(pairs[pair]))[:_MOST_PAIRS])
    ]


def _hours(results: StoredResults, tally: WhistleTally) -> Json | None:
    """Whistles and effort in each hour of the day. UTC and recorders' own times don't mix, so the commoner is used."""
    kinds = [clock["utc"] for clock in tally.clocks.values() if clock]
    if not kinds or results.effort.empty:
        return None
    utc = 2 * sum(kinds) >= len(kinds)
    epochs_s = {name: clock["epoch_s"] for name, clock in tally.clocks.items() if clock and clock["utc"] == utc}
    epoch_s = np.array([epochs_s.get(name, np.nan) for name in results.effort["recording"].tolist()])
    start_s, end_s = ((epoch_s + results.effort[edge].to_numpy())[~np.isnan(epoch_s)] for edge in ("start_s", "end_s"))
    label = "Hour, UTC" if utc else "Hour, by the recorder's clock"
    return {"label": label, "whistles": tally.by_hour[utc], "effort_s": effort_by_hour(start_s, end_s).round(3)}


def _histogram(sample: pd.DataFrame, column: str, label: str, unit: str) -> Json | None:
    values = sample[column].to_numpy(float) if column in sample else np.empty(0)
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return None
    if unit.startswith("Hz") and np.abs(values).max() > 3000:
        values, unit = values / 1000, f"k{unit}"
    trimmed = len(values) // 200  # a few extremes would squeeze the rest into one bar
    low, high = values[trimmed], values[-1 - trimmed]
    whole = column in ("inflections", "steps")
    if whole:
        edges = np.arange(0, max(high, 5) + 2) - 0.5
    else:
        span = (0, 1) if column == "confidence" else (low, high)
        edges = np.histogram_bin_edges(values, int(np.clip(1.5 * np.sqrt(len(values)), 10, 32)), span)
    return {
        "label": label,
        "unit": unit,
        "whole": whole,
        "first": edges[0],
        "step": edges[1] - edges[0],
        "counts": np.histogram(values, edges)[0],
        "quartiles": np.quantile(values, [0.25, 0.5, 0.75]),
    }


def _map(results: StoredResults) -> tuple[Json | None, Json]:
    """Return the map, if there is an array, and its totals."""
    positions = Sample(_MOST_POSITIONS)
    for chunk in results.chunks("positions", ("call", *POSITION_COLUMNS)):
        positions.add(chunk.dropna(subset=["x_m", "y_m"]))
    points = Sample(_MOST_TRACK_POINTS)
    for chunk in results.chunks("tracks", ("recording", "track", "side", "solution", "time_s", "x_m", "y_m", "weight")):
        points.add(chunk)
    totals = {"positions": positions.total}
    if not (positions.total or points.total or len(results.hydrophones)):
        return None, totals
    return {
        "hydrophones": shapes.hydrophone_paths(results.hydrophones),
        "positions": shapes.records(positions.rows, POSITION_COLUMNS) if positions.total else [],
        "tracks": shapes.track_paths(points.rows, _MOST_TRACKS),
    }, totals
