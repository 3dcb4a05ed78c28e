"""What was located in one recording, as tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stenella.positions.bearings import bearing_sigma_deg
from stenella.positions.groups import Side
from stenella.positions.localization import Located
from stenella.positions.multilateration import EXPLANATIONS, Reason, likeliest
from stenella.positions.solver import travel
from stenella.site.geometry import Site
from stenella.times import clock_times

TABLES = ("positions", "tracks", "groups", "bearings", "unplaced", "hydrophones")
_PATH_POINTS = 400  # of a moving hydrophone
_ALONE = "heard on one hydrophone only"
_CLOCK_COLUMNS = ("clock_offset_s", "clock_offset_sigma_s", "clock_drift_ppm", "clock_drift_sigma_ppm")
_RESOLVED = 0.5  # a depth is resolved if its sigma is under this share of the prior's


@dataclass(frozen=True, slots=True)
class Numbering:
    """The numbers that users see, for calls and tracks that are counted from 0. NaN, last, is for track -1."""

    call: np.ndarray
    call_s: np.ndarray
    track: np.ndarray  # of those in tracks.csv
    tracklet: np.ndarray  # of the runs of bearings that make no group

    @classmethod
    def of(cls, located: Located, calls: pd.DataFrame, first_track: int, first_tracklet: int) -> "Numbering":
        """Tracks that were not given are numbered in the order in which they begin."""
        label = np.r_[located.position_track, located.bearing_track]
        time_s = np.r_[located.positions.time_s, located.bearings.time_s]
        in_order = pd.unique(label[label >= 0][np.argsort(time_s[label >= 0], kind="stable")])
        listed = np.isin(in_order, np.r_[located.tracks.track, [track for track, _ in located.groups]])
        track, tracklet = np.full((2, label.max(initial=-1) + 2), np.nan)
        track[in_order[listed]] = first_track + np.arange(listed.sum())
        if "track" in calls:
            track = np.append(pd.factorize(calls["track"])[1].to_numpy(float), np.nan)
        else:
            tracklet[in_order[~listed]] = first_tracklet + np.arange((~listed).sum())
        return cls(calls.index.to_numpy(int), calls["time_s"].to_numpy(float), track, tracklet)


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


def position_columns(site: Site, position_m: np.ndarray, sigma_m: np.ndarray | None = None) -> dict[str, Any]:
    columns = dict(zip(("x_m", "y_m", "z_m"), position_m.T, strict=True))
    if sigma_m is not None:
        columns |= zip(("sigma_x_m", "sigma_y_m", "sigma_z_m"), np.maximum(sigma_m.T, 1e-4), strict=True)
    if site.geography:
        columns |= zip(("lat", "lon"), site.geography.to_degrees(*position_m.T[:2]), strict=True)
    return columns


def _sigmas_m(covariance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.diagonal(covariance, axis1=1, axis2=2).clip(1e-12))


def depth_status(site: Site, sigma_z_m: np.ndarray) -> pd.Series:
    resolved = sigma_z_m < _RESOLVED * site.depth_sigma_m
    return pd.Series(np.array(["not resolved", "resolved"], object)[resolved.astype(int)], dtype=str)


def _positions(located: Located, numbers: Numbering) -> pd.DataFrame:
    positions, sigma_m = located.positions, _sigmas_m(located.positions.covariance)
    used = np.bincount(located.arrivals.call[~located.outlier], minlength=len(numbers.call))
    columns = {
        "call": numbers.call[positions.call],
        "time_s": positions.time_s,
        **position_columns(located.site, positions.position_m, sigma_m),
        # A long thin ellipse must not close up when this is rounded for writing.
        "corr_xy": (positions.covariance[:, 0, 1] / sigma_m[:, 0] / sigma_m[:, 1]).clip(-0.999999, 0.999999),
        "weight": positions.weight,
        "track": numbers.track[located.position_track],
        "time": clock_times(located.site.origin, positions.time_s),
        "hydrophones": used[positions.call],
        "depth_status": depth_status(located.site, sigma_m[:, 2]),
    }
    return pd.DataFrame(columns).sort_values(["call", "weight"], ascending=[True, False], ignore_index=True)


def _tracks(located: Located, numbers: Numbering) -> pd.DataFrame:
    tracks = located.tracks
    columns = {
        "track": numbers.track[tracks.track],
        "time_s": tracks.time_s,
        "time": clock_times(located.site.origin, tracks.time_s),
        **position_columns(located.site, tracks.position_m, tracks.sigma_m),
        "weight": tracks.weight,
        "speed_m_s": np.linalg.norm(tracks.velocity_m_s, axis=1),
        "solution": tracks.solution,
        "depth_status": depth_status(located.site, tracks.sigma_m[:, 2]),
    }
    return pd.DataFrame(columns).sort_values(["track", "solution", "time_s"], ignore_index=True)


def _groups(located: Located, numbers: Numbering) -> pd.DataFrame:
    sides = pd.DataFrame([side for _, side in located.groups], columns=list(Side._fields))
    track = np.array([track for track, _ in located.groups], int)
    position_m, covariance = (np.array(list(sides.pop(name))) for name in ("position_m", "covariance"))
    return sides.assign(
        track=numbers.track[track],
        abeam_time=clock_times(located.site.origin, sides["abeam_s"].to_numpy(float)),
        calls=np.bincount(located.bearing_track + 1)[track + 1],
        **position_columns(located.site, position_m.reshape(-1, 3), _sigmas_m(covariance.reshape(-1, 3, 3))),
    ).sort_values(["track", "weight"], ascending=[True, False], ignore_index=True)


def _group_points(groups: pd.DataFrame) -> pd.DataFrame:
    """A towed array sees little of a group's own motion, so its track is one point on each side, when it was abeam."""
    points = groups.rename(columns={"abeam_s": "time_s", "abeam_time": "time"})
    return points.drop(columns=["perpendicular_m", "sigma_m", "calls"]).assign(depth_status="not resolved")


def _bearings(located: Located, numbers: Numbering) -> pd.DataFrame:
    bearings = located.bearings
    columns = {
        "call": numbers.call[bearings.call],
        "time_s": bearings.time_s,
        "time": clock_times(located.site.origin, bearings.time_s),
        "bearing_deg": np.degrees(np.arccos(bearings.cosine.clip(-1, 1))).round(3),
        "azimuth_deg": located.azimuth_deg[bearings.call].round(3),
        "track": numbers.track[located.bearing_track],
        "sigma_deg": bearing_sigma_deg(located.site, bearings).round(3),
        "tracklet": numbers.tracklet[located.bearing_track],
    }
    return pd.DataFrame(columns)


def _unplaced(located: Located, numbers: Numbering, whistles: pd.DataFrame | None) -> pd.DataFrame:
    calls = np.flatnonzero(~np.isin(located.reason, [Reason.PLACED, Reason.MACHINE]))
    table = pd.DataFrame(
        {
            "call": numbers.call[calls],
            "time_s": numbers.call_s[calls],
            "reason": pd.Series([EXPLANATIONS[reason] for reason in located.reason[calls]], dtype=str),
            "azimuth_deg": located.azimuth_deg[calls].round(3),
        }
    )
    if whistles is None or len(located.site) < 2:
        return table
    alone = whistles[~whistles["call"].isin(numbers.call)].groupby("call")[["start_s"]].min().reset_index()
    alone = alone.rename(columns={"start_s": "time_s"}).assign(reason=_ALONE)
    return pd.concat([table, alone]).sort_values("call", ignore_index=True) if len(alone) else table


def _hydrophones(located: Located) -> pd.DataFrame:
    """Each one's fitted position, or its thinned path while calls were heard; its clock; and how its arrivals fit."""
    site, arrivals, fit = located.site, located.arrivals, located.calibration
    residual_s, model = _residuals_s(located), fit.model
    sigma_m = np.sqrt(model.shift_m(np.diag(fit.covariance)) + site.moving * site.sigma_m[:, None] ** 2)
    parts = []
    for at, hydrophone in enumerate(site.hydrophones):
        own, knots_s = arrivals.hydrophone == at, hydrophone.route.time_s
        if len(arrivals.call):
            knots_s = knots_s.clip(arrivals.time_s.min() - 60, arrivals.time_s.max() + 60)
        knots_s = np.unique(knots_s)
        time_s = knots_s[np.unique(np.linspace(0, len(knots_s) - 1, _PATH_POINTS).astype(int))]
        position_m = hydrophone.route.at(time_s)
        if not (known := np.isfinite(position_m).all(1)).any():
            time_s, position_m = hydrophone.route.time_s, hydrophone.route.position_m
            known = np.arange(len(time_s)) == np.isfinite(position_m).all(1).argmax()
        residual_ms = pd.Series(1e3 * residual_s[own]).dropna()
        columns = {
            "hydrophone": hydrophone.name,
            "time_s": time_s[known] if len(hydrophone.route.time_s) > 1 else np.nan,
            **position_columns(site, position_m[known], np.tile(sigma_m[at], (known.sum(), 1))),
            "moved_m": np.linalg.norm(model.shift_m(fit.unknowns)[at]),
            **dict(zip(_CLOCK_COLUMNS, fit.clock_line(at), strict=True)),
            "calls": own.sum(),
            "left_out": (own & located.outlier).sum(),
            "residual_ms": residual_ms.median(),
            "scatter_ms": 1.4826 * (residual_ms - residual_ms.median()).abs().median(),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _residuals_s(located: Located) -> np.ndarray:
    """Measured minus modelled arrivals, or NaN for a call that has no position or no arrival to spare."""
    arrivals, best = located.arrivals, likeliest(located.positions)
    source_m = np.full((len(arrivals.call_s), 3), np.nan)
    source_m[located.positions.call[best]] = located.positions.position_m[best]
    late_s = arrivals.after_s - travel(located.site, arrivals, source_m)[0]
    late_s -= arrivals.mean(late_s, ~located.outlier / (arrivals.variance + 1e-14))[arrivals.call]
    return np.where((arrivals.connected & (arrivals.counts > 4))[arrivals.call], late_s, np.nan)
