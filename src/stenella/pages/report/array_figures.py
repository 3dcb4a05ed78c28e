"""What the report draws of an array: the map, and the delays or bearings over time."""

import pandas as pd

from stenella.pages.report import shapes
from stenella.pages.report.shapes import POSITION_COLUMNS, Json
from stenella.pages.report.tally import Sample
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by

_MOST_PAIRS = 6
_MOST_DELAYS, _MOST_POSITIONS, _MOST_TRACK_POINTS, _MOST_TRACKS = 12_000, 2500, 12_000, 300
_SURE = 0.5  # less sure delays are not drawn


def chart(results: StoredResults) -> Json | None:
    """The map, if there is an array. `unresolved` counts the calls whose depth is only the prior."""
    positions, unresolved = Sample(_MOST_POSITIONS), set()
    for chunk in results.chunks("positions", ("call", "depth_status", *POSITION_COLUMNS)):
        positions.add(chunk.dropna(subset=["x_m", "y_m"]))
        if "depth_status" in chunk:
            unresolved.update(chunk["call"][chunk["depth_status"] == "not resolved"].tolist())
    columns = ("recording", "track", "side", "solution", "time_s", "x_m", "y_m", "weight")
    points = Sample(_MOST_TRACK_POINTS, results.chunks("tracks", columns))
    if not (positions.total or points.total or len(results.hydrophones)):
        return None
    return {
        "hydrophones": shapes.hydrophone_paths(results.hydrophones),
        "positions": shapes.records(positions.rows, POSITION_COLUMNS) if positions.total else [],
        "tracks": shapes.track_paths(points.rows, _MOST_TRACKS),
        "total": positions.total,
        "unresolved": len(unresolved),
    }


def delays_by_recording(results: StoredResults, *, by_bearing: bool) -> dict[str, Json]:
    """A sample of each recording's delays, pair by pair, and about how many there are in all."""
    delays = Sample(_MOST_DELAYS, (chunk[~(chunk["confidence"] < _SURE)] for chunk in results.chunks("delays")))
    if not delays.total:
        return {}
    sample = delays.rows.assign(track=_tracks_of(results, delays.rows["call"]))
    return {
        name: {"pairs": _pairs(sample.iloc[rows], by_bearing), "delays": round(len(rows) * delays.total / len(sample))}
        for name, rows in rows_by(sample, "recording").items()
    }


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
