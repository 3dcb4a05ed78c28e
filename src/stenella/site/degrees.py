"""Latitudes and longitudes as people write them."""

import re

import numpy as np

from stenella.tables import Table

_PREFIXES = ("", "ship_", "boat_", "vessel_", "gps_")
DEGREE_NAMES = {
    "lat": [prefix + name for prefix in _PREFIXES for name in ("lat", "latitude")],
    "lon": [prefix + name for prefix in _PREFIXES for name in ("lon", "long", "lng", "longitude")],
    # Minutes and the hemisphere may stand in columns of their own, as in AudioMoth's logs.
    "lat_min": [],
    "lon_min": ["long_min"],
    "lat_dir": ["ns", "north_south", "lat_hemisphere", "lat_ref"],
    "lon_dir": ["ew", "east_west", "lon_hemisphere", "lon_ref", "long_dir"],
}
_NUMBER = r"\d+(?:[.,]\d+)?"
_SPELT = re.compile(
    rf"([NSEW+−-]?)\s*({_NUMBER})(?:[°º\s]+({_NUMBER})(?:['′’\s]+({_NUMBER}))?)?[°º'′’\"″”\s]*([NSEW]?)", re.IGNORECASE
)


def read_degrees(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The `lat` and `lon` columns, from -20.46 or 20°27.6'S, and NaN where blank."""
    lat, lon = _joined(table, "lat", "NS"), _joined(table, "lon", "EW")
    table.check(np.abs(lat) > 90, "lat", "is beyond 90 degrees; are latitude and longitude swapped?")
    table.check((lon < -180) | (lon > 360), "lon", "is not a longitude; give degrees from -180 to 180")
    return lat, lon


def _joined(table: Table, axis: str, hemispheres: str) -> np.ndarray:
    whole, column = _column(table, axis, hemispheres), f"{axis}_dir"
    degrees = np.copysign(np.abs(whole) + np.nan_to_num(table.numbers(f"{axis}_min")) / 60, whole)
    if column not in table:
        return degrees
    side = np.array([cell[:1].upper() for cell in table.text(column)])
    table.check(
        ~np.isin(side, ["", *hemispheres]) & (np.abs(degrees) > 0), column, f"is not {' or '.join(hemispheres)}"
    )
    table.check((degrees < 0) & (side == hemispheres[0]), column, "contradicts the minus sign beside it")
    return np.where(side == hemispheres[1], -np.abs(degrees), degrees)


def _column(table: Table, column: str, hemispheres: str) -> np.ndarray:
    cells = table.text(column)
    if not re.search(r"[°º]|\d \d|\d ?[NSEW]$|^[NSEW] ?\d", "\n".join(cells), re.IGNORECASE | re.MULTILINE):
        return table.numbers(column)
    degrees = np.array([_spelt(cell, hemispheres) for cell in cells])
    example = f"is not an angle such as -20.46 or 20°27.6'{hemispheres[1]}"
    table.check(np.isnan(degrees) & (cells != ""), column, example)
    return degrees


def _spelt(cell: str, hemispheres: str) -> float:
    match = _SPELT.fullmatch(cell)
    if not match or (side := (match[1] + match[5]).upper()) not in ("", "+", "-", "−", *hemispheres):
        return np.nan
    degrees, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.group(2, 3, 4))
    if max(minutes, seconds) >= 60:
        return np.nan
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if side in ("-", "−", hemispheres[1]) else 1)
