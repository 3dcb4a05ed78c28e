"""First arrivals through layers of constant gradient, in which rays are arcs of circles.

A ray of horizontal slowness p covers the range X(p) = ∫ p / q dz in the time p X + τ(p), where τ = ∫ q dz and
q = sqrt(1 / c² − p²). Both integrals have closed forms in each layer. The first arrival is the quickest of the ray
that goes straight from one depth to the other and those that turn in faster water above or below. In a shadow, where
no ray arrives, it is the wave that creeps along the fastest depth.
"""

import numpy as np

from stenella.site.medium import Medium

_DEPTH_NODES, _RANGE_NODES = 97, 161
_TURNING_NODES = 300
_MOST_LEVELS = 48
_REACH_M = 60_000.0  # the slowness at this range serves beyond it


def bent_medium(
    depth_m: np.ndarray,
    speed_m_s: np.ndarray,
    hydrophone_z_m: np.ndarray,
    z_range_m: tuple[float, float],
    *,
    bottom_m: float | None = None,
    sigma_m_s: float = 0.0,
) -> Medium:
    """Tabulate a profile, which is linear between its depths and constant beyond them."""
    levels_z_m = np.unique(np.round(hydrophone_z_m, 2))
    if len(levels_z_m) > _MOST_LEVELS:
        levels_z_m = np.linspace(levels_z_m[0], levels_z_m[-1], _MOST_LEVELS)
    low_m, high_m = z_range_m
    animal_m = -high_m + (high_m - low_m) * np.linspace(0, 1, _DEPTH_NODES) ** 2
    range_m = _REACH_M * np.linspace(0, 1, _RANGE_NODES) ** 2
    top_m = min(0.0, -high_m, -levels_z_m[-1])
    floor_m = max(bottom_m or depth_m[-1], -low_m, -levels_z_m[0])
    turning_m = top_m + (floor_m - top_m) * np.linspace(0, 1, _TURNING_NODES) ** 1.5
    knots_m = depth_m[:: len(depth_m) // _TURNING_NODES + 1].clip(top_m, floor_m)
    layers = _Layers(np.unique(np.r_[animal_m, -levels_z_m, turning_m, knots_m].round(6)), depth_m, speed_m_s)
    slowness = np.array([[layers.slowness(-z_m, animal, range_m) for animal in animal_m] for z_m in levels_z_m])
    typical_m_s = float(np.interp(-levels_z_m, depth_m, speed_m_s).mean())
    extent_m = np.array([high_m, high_m - low_m, _REACH_M], float)
    return Medium(slowness, levels_z_m, extent_m, typical_m_s, float(layers.speed.min()), sigma_m_s)


class _Layers:
    """X and τ from the top down to each node, for a fan of rays that includes the one turning at each node."""

    def __init__(self, nodes_m: np.ndarray, depth_m: np.ndarray, speed_m_s: np.ndarray) -> None:
        self.nodes_m = nodes_m
        self.speed = speed = np.interp(nodes_m, depth_m, speed_m_s)
        steep = np.sin(np.linspace(0, np.pi / 2, 200)) / speed.max()
        grazing = np.outer(1 / np.quantile(speed, np.linspace(0, 1, 9)), np.cos(np.geomspace(1e-3, 0.2, 24)))
        self.p = p = np.unique(np.r_[steep, grazing.ravel(), 1 / speed])
        self.turns_at = np.searchsorted(p, 1 / speed)
        sine = np.sqrt(np.maximum(1 - np.outer(speed, p) ** 2, 1e-14))  # of the angle to the horizontal
        upper, lower, thick_m = speed[:-1, None], speed[1:, None], np.diff(nodes_m)[:, None]
        range_m = p * thick_m * (upper + lower) / (sine[:-1] + sine[1:])
        # An arc's time is that of its chord at the geometric mean speed, times asinh(bend) / bend.
        chord_s = np.hypot(range_m, thick_m) / np.sqrt(upper * lower)
        bend = np.maximum(np.abs(lower - upper) / thick_m * chord_s / 2, 1e-9)
        tau_s = chord_s * np.arcsinh(bend) / bend - p * range_m
        blocked = p * np.maximum(upper, lower) > 1 + 1e-12
        self.range_m, self.tau_s = (
            np.vstack([np.zeros_like(p), np.where(blocked, 0, part).cumsum(0)]) for part in (range_m, tau_s)
        )

    def slowness(self, from_depth_m: float, to_depth_m: float, range_m: np.ndarray) -> np.ndarray:
        """The first arrival's time over the straight-line distance, at each range."""
        upper, lower = sorted(int(np.abs(self.nodes_m - depth).argmin()) for depth in (from_depth_m, to_depth_m))
        drop_m = self.nodes_m[lower] - self.nodes_m[upper]
        range_m = np.maximum(range_m, 1e-3)
        distance_m = np.hypot(range_m, drop_m)
        fastest = upper + int(self.speed[upper : lower + 1].argmax())
        fan = slice(self.turns_at[fastest] + 1)
        p, reach_m = self.p[fan], self.range_m[lower, fan] - self.range_m[upper, fan]
        tau_s = self.tau_s[lower, fan] - self.tau_s[upper, fan]
        time_s = p[-1] * range_m + tau_s[-1]
        if drop_m > 0:
            direct = np.interp(range_m, reach_m, (p * reach_m + tau_s) / np.hypot(reach_m, drop_m))
            time_s = np.where(range_m < reach_m[-1], direct * distance_m, time_s)
        for beyond in (np.arange(upper - 1, -1, -1), np.arange(lower + 1, len(self.speed))):
            speeds = np.r_[self.speed[fastest], self.speed[beyond]]
            turn = beyond[speeds[1:] > np.maximum.accumulate(speeds)[:-1]]
            ray = self.turns_at[turn]
            reach_m, tau_s = (
                np.abs(2 * total[turn, ray] - total[upper, ray] - total[lower, ray])[:, None]
                for total in (self.range_m, self.tau_s)
            )
            turned_s = np.where(reach_m <= range_m, self.p[ray, None] * range_m + tau_s, np.inf)
            time_s = np.minimum(time_s, turned_s.min(0, initial=np.inf))
        return time_s / distance_m
