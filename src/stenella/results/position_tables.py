"""What was located in one recording, as tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stenella.positions.groups import Side
from stenella.positions.localization import Located
from stenella.positions.placing import EXPLANATIONS, Reason
from stenella.site.geometry import Site
from stenella.times import clock_times

TABLES = ("positions", "tracks", "groups", "bearings", "unplaced", "hydrophones")
_PATH_POINTS = 400  # of a moving hydrophone
_ALONE = "heard on one hydrophone only"


@dataclass(frozen=True, slots=True)
class Numbering:
    """The numbers that users see, for calls and tracks that are counted from 0."""

    call: np.ndarray
    call_s: np.ndarray
    track: np.ndarray  # its last entry is NaN, for track -1

    @classmethod
    def of(cls, located: Located, calls: pd.DataFrame, first_track: int) -> "Numbering":
        """Tracks that were not given are numbered in the order in which they begin."""
        if "track" in calls:
            track = np.append(pd.factorize(calls["track"])[1].to_numpy(float), np.nan)
        else:
            label = np.r_[located.place_track, located.bearing_track]
            time_s = np.r_[located.places.time_s, located.bearings.time_s]
            in_order = pd.unique(label[label >= 0][np.argsort(time_s[label >= 0], kind="stable")])
            track = np.full(label.max(initial=-1) + 2, np.nan)
            track[in_order] = first_track + np.arange(len(in_order))
        return cls(calls.index.to_numpy(int), calls["time_s"].to_numpy(float), track)


def tabulate(located: Located, numbers: Numbering, whistles: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    groups = _groups(located, numbers)
    return {
        "positions": _positions(located, numbers),
        "tracks": _group_points(groups) if len(groups) else _tracks(located, numbers),
        "groups": groups.drop(columns=["sigma_x_m", "sigma_y_m", "sigma_z_m", "z_m"]),
        "bearings": _bearings(located, numbers),
        "unplaced": _unplaced(located, numbers, whistles),
        "hydrophones": _hydrophones(located),
    }


def _place_columns(site: Site, place_m: np.ndarray, sigma_m: np.ndarray | None = None) -> dict[str, Any]:
    columns = dict(zip(("x_m", "y_m", "z_m"), place_m.T, strict=True))
    if sigma_m is not None:
        columns |= zip(("sigma_x_m", "sigma_y_m", "sigma_z_m"), np.maximum(sigma_m.T, 1e-4), strict=True)
    if site.geography:
        columns |= zip(("lat", "lon"), site.geography.to_degrees(*place_m.T[:2]), strict=True)
    return columns


def _sigmas_m(covariance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.diagonal(covariance, axis1=1, axis2=2).clip(1e-12))


def _positions(located: Located, numbers: Numbering) -> pd.DataFrame:
    places, sigma_m = located.places, _sigmas_m(located.places.covariance)
    used = np.bincount(located.arrivals.call[~located.placed.left_out], minlength=len(numbers.call))
    columns = {
        "call": numbers.call[places.call],
        "time_s": places.time_s,
        **_place_columns(located.site, places.place_m, sigma_m),
        # A long thin ellipse must not close up when this is rounded for writing.
        "corr_xy": (places.covariance[:, 0, 1] / sigma_m[:, 0] / sigma_m[:, 1]).clip(-0.999999, 0.999999),
        "weight": places.weight,
        "track": numbers.track[located.place_track],
        "time": clock_times(located.site.origin, places.time_s),
        "hydrophones": used[places.call],
    }
    return pd.DataFrame(columns).sort_values(["call", "weight"], ascending=[True, False], ignore_index=True)


def _tracks(located: Located, numbers: Numbering) -> pd.DataFrame:
    tracks = located.tracks
    columns = {
        "track": numbers.track[tracks.track],
        "time_s": tracks.time_s,
        "time": clock_times(located.site.origin, tracks.time_s),
        **_place_columns(located.site, tracks.place_m, tracks.sigma_m),
        "weight": tracks.weight,
        "speed_m_s": np.linalg.norm(tracks.velocity_m_s, axis=1),
        "solution": located.mirror + 1,
    }
    return pd.DataFrame(columns).sort_values(["track", "solution", "time_s"], ignore_index=True)


def _groups(located: Located, numbers: Numbering) -> pd.DataFrame:
    sides = pd.DataFrame([side for _, side in located.groups], columns=list(Side._fields))
    track = np.array([track for track, _ in located.groups], int)
    place_m, covariance = (np.array(list(sides.pop(name))) for name in ("place_m", "covariance"))
    return sides.assign(
        track=numbers.track[track],
        abeam_time=clock_times(located.site.origin, sides["abeam_s"].to_numpy(float)),
        calls=np.bincount(located.bearing_track + 1)[track + 1],
        **_place_columns(located.site, place_m.reshape(-1, 3), _sigmas_m(covariance.reshape(-1, 3, 3))),
    ).sort_values(["track", "weight"], ascending=[True, False], ignore_index=True)


def _group_points(groups: pd.DataFrame) -> pd.DataFrame:
    """A towed array sees little of a group's own motion, so its track is one point on each side, when it was abeam."""
    points = groups.rename(columns={"abeam_s": "time_s", "abeam_time": "time"})
    return points.drop(columns=["perpendicular_m", "sigma_m", "calls"])


def _bearings(located: Located, numbers: Numbering) -> pd.DataFrame:
    bearings = located.bearings
    columns = {
        "call": numbers.call[bearings.call],
        "time_s": bearings.time_s,
        "time": clock_times(located.site.origin, bearings.time_s),
        "bearing_deg": np.degrees(np.arccos(bearings.cosine.clip(-1, 1))).round(3),
        "azimuth_deg": located.placed.azimuth_deg[bearings.call].round(3),
        "track": numbers.track[located.bearing_track],
    }
    return pd.DataFrame(columns)


def _unplaced(located: Located, numbers: Numbering, whistles: pd.DataFrame | None) -> pd.DataFrame:
    calls = np.flatnonzero(~np.isin(located.reason, [Reason.PLACED, Reason.MACHINE]))
    table = pd.DataFrame(
        {
            "call": numbers.call[calls],
            "time_s": numbers.call_s[calls],
            "reason": pd.Series([EXPLANATIONS[reason] for reason in located.reason[calls]], dtype=str),
            "azimuth_deg": located.placed.azimuth_deg[calls].round(3),
        }
    )
    if whistles is None or len(located.site) < 2:
        return table
    alone = whistles[~whistles["call"].isin(numbers.call)].groupby("call")[["start_s"]].min().reset_index()
    alone = alone.rename(columns={"start_s": "time_s"}).assign(reason=_ALONE)
    return pd.concat([table, alone]).sort_values("call", ignore_index=True) if len(alone) else table


def _hydrophones(located: Located) -> pd.DataFrame:
    """Each one's place, or its thinned path while calls were heard, and how its arrivals fit."""
    site, arrivals, placed = located.site, located.arrivals, located.placed
    spare = (arrivals.delay_counts > 3)[arrivals.call] & np.isfinite(placed.residual_s)
    parts = []
    for at, hydrophone in enumerate(site.hydrophones):
        own, knots_s = arrivals.hydrophone == at, hydrophone.route.time_s
        if len(arrivals.call):
            knots_s = knots_s.clip(arrivals.time_s.min() - 60, arrivals.time_s.max() + 60)
        knots_s = np.unique(knots_s)
        time_s = knots_s[np.unique(np.linspace(0, len(knots_s) - 1, _PATH_POINTS).astype(int))]
        place_m = hydrophone.route.at(time_s)
        if not (known := np.isfinite(place_m).all(1)).any():
            time_s, place_m = hydrophone.route.time_s, hydrophone.route.place_m
            known = np.arange(len(time_s)) == np.isfinite(place_m).all(1).argmax()
        residual_ms = pd.Series(1e3 * placed.residual_s[own & spare])
        columns = {
            "hydrophone": hydrophone.name,
            "time_s": time_s[known] if len(hydrophone.route.time_s) > 1 else np.nan,
            **_place_columns(site, place_m[known]),
            "calls": own.sum(),
            "left_out": (own & placed.left_out).sum(),
            "residual_ms": residual_ms.median(),
            "scatter_ms": 1.4826 * (residual_ms - residual_ms.median()).abs().median(),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
