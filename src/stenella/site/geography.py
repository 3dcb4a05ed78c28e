"""Latitude and longitude to metres east and north, and back."""

from dataclasses import dataclass

import numpy as np

_DIAMETER_M = 12_742_000.0


@dataclass(frozen=True, slots=True)
class Geography:
    """A stereographic map of the WGS 84 ellipsoid about one place, so the date line and the poles are nothing special.

    It keeps angles. Its scale is out by 1 part in 400,000 at 20 km from that place, and by 0.15% at 500 km.
    """

    lat: float
    lon: float
    shift_m: complex = 0j  # these two fit the map to a user's own grid, as x + iy
    turn: complex = 1 + 0j

    def to_metres(self, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        import pymap3d

        east_m, north_m, up_m = pymap3d.geodetic2enu(lat, lon, 0.0, self.lat, self.lon, 0.0)
        position_m = self.shift_m + self.turn * (east_m + 1j * north_m) / (1 + up_m / _DIAMETER_M)
        return np.real(position_m), np.imag(position_m)

    def to_degrees(self, x_m: np.ndarray, y_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        import pymap3d

        position_m = (np.asarray(x_m) + 1j * np.asarray(y_m) - self.shift_m) / self.turn
        if not position_m.size:
            return np.real(position_m), np.imag(position_m)
        up_m = -_DIAMETER_M / (1 + _DIAMETER_M**2 / np.maximum(np.abs(position_m) ** 2, 1e-9))
        for _ in range(3):  # from the sphere's height onto the ellipsoid
            level_m = position_m * (1 + up_m / _DIAMETER_M)
            lat, lon, height_m = pymap3d.enu2geodetic(level_m.real, level_m.imag, up_m, self.lat, self.lon, 0.0)
            up_m = up_m - height_m
        return np.reshape(lat, position_m.shape), np.reshape(lon, position_m.shape)
