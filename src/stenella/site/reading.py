"""Puts the array file, the ship's track, the clocks and the water together as a `Site`."""

from dataclasses import replace
from datetime import datetime, tzinfo
from pathlib import Path

import numpy as np

from stenella.errors import StenellaError
from stenella.settings.site import SiteSettings
from stenella.site.array import ArrayFile, read_array
from stenella.site.clocks import read_clocks
from stenella.site.degrees import read_degrees
from stenella.site.geography import Geography
from stenella.site.geometry import Hydrophone, Route, Site
from stenella.site.gps import read_fixes
from stenella.site.timebase import Timebase
from stenella.site.towing import ship_route, towed_route
from stenella.site.water import depth_bounds, read_medium
from stenella.tables import Table

_PLACED_WITHIN = 0.005  # of the distance to the nearest hydrophone
_HEADING_SIGMA_DEG = 2.0  # of an array that is only known to be astern
_FASTEST_IN_AIR_M_S = 400
_NEAR_M, _WIDEST_M = 200_000, 2_000_000  # from the map's centre; its scale is out by 2.5% at the latter


def read_site(settings: SiteSettings, origin: datetime | None = None, zone: tzinfo | None = None) -> Site:
    """Read and check everything that the settings name.

    `origin` is the clock time of `time_s` 0, and `zone` that of any time which carries none.
    """
    if settings.array is None:
        raise StenellaError("positions need the hydrophones' places; give --array FILE")
    array, timebase = read_array(settings.array), Timebase(origin, zone)
    assumptions: list[str] = []
    z_m = _heights(array.table, settings)
    ship = None
    if "astern_m" in array.table:
        ship, geography = _read_ship(settings.ship, timebase)
        astern_m = array.each("astern_m", array.table.numbers("astern_m", required=True))
        heights_m = array.each("z" if "z" in array.table else "depth", z_m)
        routes = [towed_route(ship, *place) for place in zip(astern_m, heights_m, strict=True)]
        layout_m = np.stack([astern_m, heights_m], 1)
    elif settings.ship:
        raise StenellaError(f"--ship needs an astern_m column in {settings.array}: each hydrophone's distance astern")
    else:
        x_m, y_m, geography = _ground_positions(array.table)
        routes = _routes(array, timebase.column_s(array.table), np.stack([x_m, y_m, z_m], 1))
        layout_m = _layout(routes)
    if geography and not geography.shift_m:
        assumptions.append(
            f"x and y are metres east and north of latitude {geography.lat:.6f}, longitude {geography.lon:.6f}."
        )
    heading_sigma_deg = settings.heading_sigma or 0.0
    if ship and settings.heading_sigma is None:
        heading_sigma_deg = _HEADING_SIGMA_DEG
        assumptions.append(
            f"The array is taken to follow the ship's wake, pointing along it within {heading_sigma_deg:g}°."
        )

    sigma_m = _sigmas(array, layout_m, assumptions)
    recorders, clocks = read_clocks(array, settings, timebase, assumptions)
    if z_m.min() > 0 and not settings.profile and (settings.sound_speed or np.inf) > _FASTEST_IN_AIR_M_S:
        remedy = "--sound-speed is about 340 in air, or 1480 in a lake"
        if settings.sound_speed is None:
            raise StenellaError(f"{settings.array} is above sea level, so the sound speed must be given: {remedy}.")
        assumptions.append(f"The array is above sea level, and is taken to be in water: {remedy}.")
    z_range_m, depth_scale_m = depth_bounds(settings, z_m.min(), assumptions)
    if settings.water_depth:
        z_range_m = min(max(z_range_m[0], -settings.water_depth), z_range_m[1]), z_range_m[1]
    levels_db = [None if np.isnan(level_db) else float(level_db) for level_db in array.each("full_scale_db")]
    columns = zip(array.wiring(), routes, sigma_m.tolist(), recorders.tolist(), clocks, levels_db, strict=True)
    return Site(
        tuple(
            Hydrophone(wire.name, route, sigma, wire.channel, wire.files, *recording)
            for wire, route, sigma, *recording in columns
        ),
        read_medium(settings, z_m, z_range_m, geography, assumptions),
        z_range_m,
        depth_scale_m,
        water_depth_m=settings.water_depth,
        geography=geography,
        origin=origin,
        ship=ship,
        pinger_m=_pinger_position(settings.pinger, geography),
        heading_sigma_deg=heading_sigma_deg,
        animal_speed_m_s=settings.animal_speed,
        assumptions=tuple(assumptions),
    )


def _heights(table: Table, settings: SiteSettings) -> np.ndarray:
    if "z" not in table and "depth" not in table:
        raise StenellaError(f"{table.name} needs a depth column (metres below the surface) or z (metres up)")
    column = "z" if "z" in table else "depth"
    z_m = table.numbers(column, required=True) * (1 if column == "z" else -1)
    if column == "z":
        table.check(np.abs(z_m + table.numbers("depth")) > 0.01, "depth", "is not minus z; keep one of the two columns")
    if not (settings.z_range and settings.z_range[1] > 0):
        table.check(z_m > 0, column, "is above the surface: z counts up and depth down. On land, give --z-range")
    elif settings.z_range[0] >= 0 and z_m.max() < 0 and (settings.sound_speed or np.inf) > _FASTEST_IN_AIR_M_S:
        low, high = settings.z_range
        raise StenellaError(f"--z-range {low:g} {high:g} is above the water: z counts up. Give {-high:g} {0 - low:g}")
    bottom_m = settings.water_depth or 11_000
    table.check(z_m < -bottom_m, column, f"is below the bottom at {bottom_m:g} m; check it and --water-depth")
    return z_m


def _ground_positions(table: Table) -> tuple[np.ndarray, np.ndarray, Geography | None]:
    """x and y as given, or else from degrees. Given both, the map is fitted to the user's grid."""
    on_grid, on_globe = "x" in table and "y" in table, "lat" in table and "lon" in table
    if not (on_grid or on_globe):
        raise StenellaError(f"{table.name} needs columns x and y (metres), lat and lon (degrees), or astern_m")
    geography = None
    if on_globe:
        lat, lon = read_degrees(table)
        table.check(np.isnan(lat + lon), "name", "has no latitude and longitude")
        geography = _map_of(lat, lon, table.name)
        east_m, north_m = geography.to_metres(lat, lon)
        if not on_grid:
            return east_m, north_m, geography
    x_m, y_m = table.numbers("x", required=True), table.numbers("y", required=True)
    table.check(
        np.hypot(x_m - x_m[0], y_m - y_m[0]) > _WIDEST_M, "name", "is thousands of kilometres from the first row"
    )
    if 0 < np.hypot(np.ptp(x_m), np.ptp(y_m)) < 0.2 and 5 < np.hypot(x_m[0], y_m[0]) < 400:
        raise table.refusal(0, "x and y look like degrees; name the columns lon and lat")
    if geography:
        mapped_m, given_m = east_m + 1j * north_m, x_m + 1j * y_m
        turn = np.exp(1j * np.angle(np.vdot(mapped_m - mapped_m.mean(), given_m - given_m.mean())))
        geography = replace(geography, shift_m=complex((given_m - turn * mapped_m).mean()), turn=complex(turn))
    return x_m, y_m, geography


def _map_of(lat: np.ndarray, lon: np.ndarray, source: str) -> Geography:
    """A map about the first place or, for a long voyage, about the middle one."""
    for centre, within_m in ((0, _NEAR_M), (len(lat) // 2, _WIDEST_M)):
        geography = Geography(float(lat[centre]), float(lon[centre]))
        if np.quantile(np.hypot(*geography.to_metres(lat, lon)), 0.98, method="higher") < within_m:
            return geography
    raise StenellaError(f"{source} spans thousands of kilometres; check the signs of lat and lon, or split the voyage")


def _read_ship(path: Path | None, timebase: Timebase) -> tuple[Route, Geography | None]:
    if path is None:
        raise StenellaError("the array file gives astern_m, so it needs the ship's GPS track; give --ship FILE")
    fixes = read_fixes(path)
    if not len(fixes.place):
        raise StenellaError(f"{path} holds no timed GPS fix; give a log in which the receiver had one")
    geography = _map_of(fixes.place[:, 0], fixes.place[:, 1], str(path)) if fixes.geographic else None
    x_m, y_m = geography.to_metres(*fixes.place.T) if geography else fixes.place.T
    return ship_route(fixes.seconds(timebase), x_m, y_m, str(path)), geography


def _routes(array: ArrayFile, time_s: np.ndarray, position_m: np.ndarray) -> list[Route]:
    """A moving hydrophone runs on for a step beyond its first and last rows, and is then unknown."""
    routes = []
    for at in range(len(array.first_rows)):
        rows = np.flatnonzero(array.owner == at)
        when_s, order = np.unique(time_s[rows], return_index=True)
        positions_m = position_m[rows[order]]
        if not np.ptp(positions_m, axis=0).any():
            routes.append(Route.fixed(positions_m[0]))
            continue
        overrun_s = np.clip(np.median(np.diff(when_s)), 10, 600)
        ends_m = (
            positions_m[[0, -1]]
            + overrun_s * (positions_m[[0, -1]] - positions_m[[1, -2]]) / np.diff(when_s)[[0, -1], None]
        )
        when_s = np.r_[when_s[0] - overrun_s - [1, 0], when_s, when_s[-1] + overrun_s + [0, 1]]
        unknown = np.full(3, np.nan)
        routes.append(Route(when_s, np.vstack([unknown, ends_m[0], positions_m, ends_m[1], unknown])))
    return routes


def _layout(routes: list[Route]) -> np.ndarray:
    """The hydrophones' places once the last of them is in the water."""
    moving = [route for route in routes if len(route.time_s) > 1]
    time_s = max((route.time_s[2] for route in moving), default=0.0)
    return np.array([route.at(min(time_s, route.time_s[-3]) if len(route.time_s) > 1 else 0.0) for route in routes])


def _sigmas(array: ArrayFile, layout_m: np.ndarray, assumptions: list[str]) -> np.ndarray:
    sigma_m = array.each("sigma_m")
    array.check_each(sigma_m < 0, "sigma_m", "is negative")
    apart_m = np.linalg.norm(layout_m[:, None] - layout_m, axis=-1)
    assumed_m = _PLACED_WITHIN * np.nan_to_num(np.fmin.reduce(np.where(apart_m > 0, apart_m, np.nan), axis=1))
    if (unsure := np.isnan(sigma_m)).any():
        low, high = (f"{extreme(assumed_m[unsure]):.2g}" for extreme in (np.min, np.max))
        assumptions.append(
            "A hydrophone with no sigma_m is taken to be placed within 0.5% of the distance to its nearest neighbour: "
            f"{low if low == high else f'{low} to {high}'} m."
        )
    return np.where(unsure, assumed_m, sigma_m)


def _pinger_position(given: tuple[float, float, float] | None, geography: Geography | None) -> np.ndarray | None:
    if given is None:
        return None
    first, second, depth_m = given
    if geography is None or geography.shift_m:
        return np.array([first, second, -depth_m])
    x_m, y_m = geography.to_metres(np.clip(first, -90, 90), np.asarray(second))
    if abs(first) > 90 or np.hypot(x_m, y_m) > _NEAR_M:
        raise StenellaError("--pinger is far from the array; give LAT LON DEPTH, since the array file is in degrees")
    return np.array([x_m, y_m, -depth_m])
