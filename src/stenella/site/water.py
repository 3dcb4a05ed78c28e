"""The sound speed, from one value or a profile, and the depths at which animals can be."""

from pathlib import Path

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.settings.site import SiteSettings
from stenella.site.geography import Geography
from stenella.site.medium import Medium
from stenella.site.rays import bent_medium
from stenella.tables import Table, read_table

_DEFAULT_M_S, _DEFAULT_SIGMA_M_S = 1500.0, 25.0
_GIVEN_WITHIN = 0.003
_DEEPEST_DIVE_M = 3000.0
_MIDDLE_LATITUDE = 45.0
_USUAL_DEPTH_M = 50.0  # dolphins and baleen whales call mostly above this
_COLUMNS = {
    "depth": ("depth_m", "depsm"),
    "pressure": (
        "pressure_dbar",
        "pressure_db",
        "pressure_decibar",
        "sea_pressure",
        "sea_pressure_dbar",
        "pres",
        "pres_dbar",
        "press",
        "prdm",
        "prsm",
        "prm",
    ),
    "speed": ("speed_m_s", "sound_speed", "sound_speed_m_s", "sound_velocity", "sound_velocity_m_s", "c", "c_m_s"),
    "temperature": ("temperature_c", "temperature_deg_c", "temp", "temp_c", "temp_deg_c", "t090c"),
    "salinity": ("salinity_psu", "salinity_ppt", "sal", "sal_psu", "sal00", "psal"),
}


def depth_bounds(
    settings: SiteSettings, deepest_z_m: float, assumptions: list[str]
) -> tuple[tuple[float, float], float]:
    """The range of z, and the depth scale of the prior within it."""
    if settings.z_range:
        return settings.z_range, np.inf
    floor_m = settings.water_depth or max(_DEEPEST_DIVE_M, -deepest_z_m)
    assumptions.append(
        f"{'Animals' if settings.water_depth else 'No water depth was given: animals'} are taken to be above "
        f"{floor_m:g} m and, where the delays leave depth open, likelier near the surface: a quarter as likely at "
        f"{_USUAL_DEPTH_M:g} m. With --z-range, all depths in it are equally likely."
    )
    return (-floor_m, 0.0), _USUAL_DEPTH_M


def read_medium(
    settings: SiteSettings,
    hydrophone_z_m: np.ndarray,
    z_range_m: tuple[float, float],
    geography: Geography | None,
    assumptions: list[str],
) -> Medium:
    sigma_m_s = settings.sound_speed_sigma
    if settings.profile is None and settings.sound_speed is None:
        sigma_m_s = _DEFAULT_SIGMA_M_S if sigma_m_s is None else sigma_m_s
        assumptions.append(f"No sound speed was given: it is taken as {_DEFAULT_M_S:g} ± {sigma_m_s:g} m/s.")
        return Medium.uniform(_DEFAULT_M_S, sigma_m_s)
    profile = read_profile(settings.profile, geography) if settings.profile else None
    speed_m_s = float(profile[1].mean()) if profile else settings.sound_speed or _DEFAULT_M_S
    if sigma_m_s is None:
        sigma_m_s = _GIVEN_WITHIN * speed_m_s
        assumptions.append(f"The sound speed is taken to be good to 0.3%, or {sigma_m_s:.1f} m/s.")
    if profile is None:
        return Medium.uniform(speed_m_s, sigma_m_s)
    if profile[0][-1] < -min(z_range_m[0], hydrophone_z_m.min()):
        assumptions.append(f"The profile ends at {profile[0][-1]:g} m: its last speed is taken to hold below that.")
    z_range_m = min(z_range_m[0], z_range_m[1] - 1), z_range_m[1]
    return bent_medium(*profile, hydrophone_z_m, z_range_m, bottom_m=settings.water_depth, sigma_m_s=sigma_m_s)


def read_profile(path: Path, geography: Geography | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Rising depths and their speeds. Readings at one depth are averaged."""
    table = read_table(path, optional=list(_COLUMNS), aliases=_COLUMNS)
    lat = geography.lat if geography else _MIDDLE_LATITUDE
    depth_m = _depths_m(table, lat)
    if "speed" in table:
        speed_m_s = table.numbers("speed")
        table.check((speed_m_s < 1300) | (speed_m_s > 1800), "speed", "is not a speed of sound in water; give m/s")
    elif "temperature" in table and "salinity" in table:
        speed_m_s = _speed_from_cast(table, depth_m, lat)
    else:
        raise StenellaError(f"{path} needs a speed column, or temperature and salinity, beside depth or pressure")
    profile = pd.Series(speed_m_s).groupby(np.maximum(depth_m, 0)).mean().dropna()
    if profile.empty:
        raise StenellaError(f"{path} has no row with both a depth and a speed")
    return profile.index.to_numpy(float), profile.to_numpy(float)


def _depths_m(table: Table, lat: float) -> np.ndarray:
    if "depth" in table.headers and ("depth" in table or "pressure" not in table):
        depth_m = table.numbers("depth")
        table.check((depth_m < -5) | (depth_m > 11_000), "depth", "is not a depth; give metres below the surface")
        return depth_m
    if "pressure" not in table.headers:
        raise StenellaError(
            f"{table.name} has no column depth, in metres, or pressure, in decibars; "
            f"its header reads: {', '.join(table.headers.values())[:300]}"
        )
    import gsw

    pressure_dbar = table.numbers("pressure")
    table.check((pressure_dbar < -5) | (pressure_dbar > 11_300), "pressure", "is not a sea pressure; give decibars")
    return -np.asarray(gsw.z_from_p(np.maximum(pressure_dbar, 0), lat))


def _speed_from_cast(table: Table, depth_m: np.ndarray, lat: float) -> np.ndarray:
    """TEOS-10, from temperature in °C and practical salinity. Latitude moves it by under 0.05 m/s a kilometre down."""
    import gsw

    celsius, salinity = table.numbers("temperature"), table.numbers("salinity")
    table.check((celsius < -3) | (celsius > 40), "temperature", "is not a sea temperature; give °C")
    table.check((salinity < 0) | (salinity > 45), "salinity", "is not a salinity; give PSU, such as 35")
    pressure = gsw.p_from_z(-np.maximum(depth_m, 0), lat)
    return np.asarray(gsw.sound_speed_t_exact(gsw.SR_from_SP(salinity), celsius, pressure))
