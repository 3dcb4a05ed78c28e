"""How long sound takes from an animal to a hydrophone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from stenella.compiled import kernel


@dataclass(frozen=True, slots=True)
class Medium:
    """Travel time over straight-line distance, tabulated for each depth of hydrophone.

    That ratio is constant in uniform water and nearly so in any other, so a coarse table is exact enough. Its nodes
    are even in the square roots of range and of depth, which puts most of them near the hydrophone and the surface.
    """

    slowness: np.ndarray  # (hydrophone's depth, animal's depth, range), s/m
    levels_z_m: np.ndarray  # (hydrophone's depth,), rising
    extent_m: np.ndarray  # z of the first node, depth of the last node below it, and range of the last node
    speed_m_s: float  # a typical speed
    slowest_m_s: float
    sigma_m_s: float  # of an error common to all depths

    @classmethod
    def uniform(cls, speed_m_s: float, sigma_m_s: float = 0.0) -> "Medium":
        slowness = np.full((1, 2, 2), 1 / speed_m_s)
        return cls(slowness, np.zeros(1), np.array([0.0, 1.0, 1.0]), speed_m_s, speed_m_s, sigma_m_s)

    @property
    def relative_sigma(self) -> float:
        return self.sigma_m_s / self.speed_m_s

    def with_speed(self, speed_m_s: float, sigma_m_s: float) -> "Medium":
        """The same profile, scaled to another typical speed."""
        ratio = speed_m_s / self.speed_m_s
        slowness, slowest_m_s = self.slowness / ratio, self.slowest_m_s * ratio
        return replace(self, slowness=slowness, speed_m_s=speed_m_s, slowest_m_s=slowest_m_s, sigma_m_s=sigma_m_s)

    def level(self, z_m: np.ndarray) -> np.ndarray:
        """The table that serves a hydrophone at each height."""
        return np.searchsorted((self.levels_z_m[1:] + self.levels_z_m[:-1]) / 2, z_m)

    def travel_s(self, source_m: np.ndarray, hydrophone_m: np.ndarray) -> np.ndarray:
        """Time of the first arrival between positions of shape (..., 3), which broadcast."""
        path_m = np.asarray(source_m, float) - hydrophone_m
        distance_m = np.sqrt(np.einsum("...i,...i", path_m, path_m))
        if self.slowness.size == 4:
            return distance_m / self.speed_m_s
        z_m = np.asarray(hydrophone_m)[..., 2] + np.zeros_like(distance_m)
        paths = np.stack([self.level(z_m), np.hypot(path_m[..., 0], path_m[..., 1]), z_m + path_m[..., 2]], -1)
        slowness = np.empty(distance_m.size)
        _look_up(self.slowness, self.extent_m, np.nan_to_num(paths.reshape(-1, 3)), slowness)
        return distance_m * slowness.reshape(distance_m.shape)


@kernel
def slowness_at(
    table: np.ndarray, extent_m: np.ndarray, level: int, range_m: float, z_m: float
) -> tuple[float, float, float]:
    """The table's slowness, and its derivatives by range and by z."""
    depths, ranges = table.shape[1] - 1, table.shape[2] - 1
    if depths == 1:
        return table[0, 0, 0], 0.0, 0.0
    down, out = (extent_m[0] - z_m) / extent_m[1], range_m / extent_m[2]
    down = down if down > 0.0 else 0.0  # these also take NaN into the table
    down = down if down < 1.0 else 1.0
    out = out if out < 1.0 else 1.0
    row, column = min(int(math.sqrt(down) * depths), depths - 1), min(int(math.sqrt(out) * ranges), ranges - 1)
    per_down, per_out = depths * depths / (2 * row + 1), ranges * ranges / (2 * column + 1)
    below, beyond = (down - (row / depths) ** 2) * per_down, (out - (column / ranges) ** 2) * per_out
    corner = table[level, row, column]
    by_row, by_column = table[level, row + 1, column] - corner, table[level, row, column + 1] - corner
    twist = table[level, row + 1, column + 1] - corner - by_row - by_column
    return (
        corner + by_row * below + (by_column + twist * below) * beyond,
        (by_column + twist * below) * per_out / extent_m[2],
        -(by_row + twist * beyond) * per_down / extent_m[1],
    )


@kernel
def _look_up(table: np.ndarray, extent_m: np.ndarray, paths: np.ndarray, slowness: np.ndarray) -> None:
    for at in range(len(paths)):
        slowness[at] = slowness_at(table, extent_m, int(paths[at, 0]), paths[at, 1], paths[at, 2])[0]
