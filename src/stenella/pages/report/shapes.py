"""Rows of the tables, in the shapes that the drawing code takes."""

from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd

from stenella.records import Contour
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.results.map_lines import track_rows

Json = dict[str, Any]

WHISTLE_COLUMNS = (
    *("recording", "whistle", "hydrophone", "call", "kind", "harmonic_of", "start_s", "end_s"),
    *("low_hz", "high_hz", "snr_db", "confidence"),
)
POSITION_COLUMNS = ("x_m", "y_m", "sigma_x_m", "sigma_y_m", "corr_xy", "weight", "track")
_CLOSE_UP_FRAMES = (80, 1500)  # the least and the most
_ROOM_BINS = 32  # at least, above and below a whistle in a close-up
_MOST_POINTS = 300  # on a moving hydrophone's path


def records(table: pd.DataFrame, columns: tuple[str, ...] | None = None) -> list[Json]:
    names = columns or tuple(table.columns)
    cells = ([None if each is pd.NA or each != each else each for each in table[name].tolist()] for name in names)
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def clock(results: StoredResults, recording: str) -> Json | None:
    """The time of second 0. A recorder's own time is written as if it were UTC, so that no browser moves it."""
    origin = results.origin(recording)
    if origin is None:
        return None
    return {"epoch_s": origin.replace(tzinfo=origin.tzinfo or UTC).timestamp(), "utc": bool(origin.tzinfo)}


def outlines(whistles: list[Json], contours: dict[int, Contour], step_s: float) -> list[Json]:
    """Add to each whistle its points, about `step_s` apart at the closest."""
    shapes = []
    for whistle in whistles:
        shape = whistle | {"harmonic": whistle["harmonic_of"] is not None}
        if contour := contours.get(whistle["whistle"]):
            count = int(min(len(contour.time_s), contour.duration_s / step_s + 2))
            kept = np.linspace(0, len(contour.time_s) - 1, count).round().astype(int)
            shape |= {"time_s": contour.time_s[kept].round(4), "freq_hz": contour.freq_hz[kept].round(1)}
        shapes.append(shape)
    return shapes


def usual_top_hz(whistles: pd.DataFrame) -> float:
    """A frequency that leaves room above nearly all of them; NaN if that is not known."""
    return 1.25 * float(np.quantile(whistles["high_hz"].to_numpy(float), 0.98)) if len(whistles) else np.nan


def close_up(results: StoredResults, whistle: Json, delay_s: float = 0.0) -> Json:
    """The times and band of a picture of one whistle, as it arrives `delay_s` later."""
    frame_s, top_hz = results.scale.frame_s, results.highest_hz(whistle["recording"])
    middle_s = (whistle["start_s"] + whistle["end_s"]) / 2 + delay_s
    half_s = np.clip(1.4 * (whistle["end_s"] - whistle["start_s"]) / frame_s, *_CLOSE_UP_FRAMES) * frame_s / 2
    low_hz, high_hz = whistle["low_hz"] or 0, whistle["high_hz"] or top_hz
    room_hz = max(0.3 * (high_hz - low_hz), _ROOM_BINS / frame_s)
    band_hz = max(min(low_hz, top_hz) - room_hz, 0), min(high_hz + room_hz, top_hz)
    return {"start_s": middle_s - half_s, "end_s": middle_s + half_s, "band_hz": band_hz}


def hydrophone_paths(hydrophones: pd.DataFrame) -> list[Json]:
    """Each hydrophone's position, or its thinned path if it moves."""
    paths = []
    for name, rows in rows_by(hydrophones, "hydrophone").items():
        points = hydrophones.iloc[rows][["x_m", "y_m"]].drop_duplicates().to_numpy(float)
        x_m, y_m = points[np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).astype(int)].T
        paths.append({"name": name, "x_m": x_m.round(3), "y_m": y_m.round(3)})
    return paths


def track_paths(tracks: pd.DataFrame, most: int) -> list[Json]:
    """The longest tracks. A track and its mirror image are separate paths."""
    if tracks.empty:
        return []
    ordered = tracks.sort_values("time_s", kind="stable")
    number, x_m, y_m, weight = (ordered[name].to_numpy(float) for name in ("track", "x_m", "y_m", "weight"))
    paths = sorted(track_rows(ordered), key=len, reverse=True)[:most]
    return [
        {"track": number[rows[0]], "x_m": x_m[rows].round(2), "y_m": y_m[rows].round(2), "weight": weight[rows].mean()}
        for rows in paths
    ]
