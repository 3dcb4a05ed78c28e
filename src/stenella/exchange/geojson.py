"""Hydrophones, positions and tracks for a GIS, in WGS84 as RFC 7946 requires."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import orjson
import pandas as pd

from stenella.errors import StenellaError
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.results.map_lines import track_rows


def write_geojson(file: BinaryIO, results: StoredResults, origin: tuple[float, float] | None = None) -> None:
    """Write one collection; each feature's `feature` says what it is. `origin` is the lat and lon of x = y = 0."""
    if results.positions.empty and results.hydrophones.empty:
        raise StenellaError(f"{results.folder} has no positions to map. They come from a run with --array.")
    file.write(b'{"type":"FeatureCollection","features":[\n')
    for count, feature in enumerate(_features(results, origin)):
        file.write(b",\n" * bool(count) + orjson.dumps(feature, lambda _: None, orjson.OPT_SERIALIZE_NUMPY))
    file.write(b"\n]}\n")


def _features(results: StoredResults, origin: tuple[float, float] | None) -> Iterator[dict[str, Any]]:
    if len(hydrophones := results.hydrophones):
        lon_lat = _lon_lat(hydrophones, origin)
        for name, rows in rows_by(hydrophones, "hydrophone").items():
            yield _feature(lon_lat[rows], {"feature": "hydrophone", "name": name})
    for chunk in results.chunks("positions"):
        chunk = chunk.dropna(subset=["x_m", "y_m"])
        for point, row in zip(_lon_lat(chunk, origin), chunk.to_dict("records"), strict=True):
            yield _feature(point[None], {"feature": "position"} | row)
    tracks = results.tracks.sort_values("time_s", kind="stable")
    lon_lat = _lon_lat(tracks, origin)
    for rows in track_rows(tracks):
        first, last = tracks.iloc[rows[0]], tracks.iloc[rows[-1]]
        named = {"feature": "track", "recording": first["recording"], "track": first["track"], "weight": last["weight"]}
        times = {
            "start_s": first["time_s"],
            "end_s": last["time_s"],
            "start_time": first["time"],
            "end_time": last["time"],
        }
        yield _feature(lon_lat[rows], named | times)


def _lon_lat(table: pd.DataFrame, origin: tuple[float, float] | None) -> np.ndarray:
    """Longitude and latitude for each row."""
    if table.empty:
        return np.empty((0, 2))
    if "lat" in table and table["lat"].notna().all():
        return table[["lon", "lat"]].to_numpy(float)
    if origin is None:
        raise StenellaError(
            "GeoJSON needs latitude and longitude, and this array was given in x and y. "
            "Say where x = y = 0 lies with --origin LAT LON, or give the array file lat and lon columns."
        )
    if not (abs(origin[0]) <= 90 and abs(origin[1]) <= 180):
        raise StenellaError("--origin takes the latitude (−90 to 90) and then the longitude (−180 to 180).")
    east_m, north_m = table[["x_m", "y_m"]].to_numpy(float).T
    if np.median(np.hypot(east_m, north_m)) > 1e5:
        raise StenellaError(
            "These x and y are a map projection's, such as UTM. Open positions.csv in your GIS as that."
        )
    import pymap3d

    lat, lon, _ = pymap3d.enu2geodetic(east_m, north_m, np.zeros(len(table)), *origin, 0)
    return np.column_stack([lon, lat]).round(8)


def _feature(lon_lat: np.ndarray, properties: dict[Any, Any]) -> dict[str, Any]:
    lines = _cut_at_antimeridian(lon_lat)
    if not (lon_lat != lon_lat[0]).any():
        geometry = {"type": "Point", "coordinates": lines[0][0]}
    elif len(lines) == 1:
        geometry = {"type": "LineString", "coordinates": lines[0]}
    else:
        geometry = {"type": "MultiLineString", "coordinates": lines}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _cut_at_antimeridian(lon_lat: np.ndarray) -> list[list[Any]]:
    """Lines of longitude and latitude that end on ±180°, as a GIS would otherwise draw them round the world."""
    lines: list[list[Any]] = [[]]
    for lon, lat in lon_lat.tolist():
        lon = lon if abs(lon) <= 180 else round((lon + 180) % 360 - 180, 8)
        if lines[-1] and abs(lon - (last := lines[-1][-1])[0]) > 180:
            edge = math.copysign(180, last[0])
            share = (edge - last[0]) / (lon + 2 * edge - last[0] or 1)
            crossing = round(last[1] + share * (lat - last[1]), 8)
            lines[-1].append([edge, crossing])
            lines.append([[-edge, crossing]])
        lines[-1].append([lon, lat])
    return lines
