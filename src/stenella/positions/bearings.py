"""Bearings from towed and short arrays.

A bearing is kept as a delay over the greatest that its pair allows, which far from the pair is the cosine of the
angle from its axis: 1 ahead and −1 astern.
"""

from dataclasses import dataclass

import numpy as np

from stenella.positions.arrivals import Arrivals, best_in_each
from stenella.site.geometry import SHORT_BASELINE_M, Site

_UNDER_WAY_M_S = 0.3
_HEADING_OVER_S = 15.0
_COMPACT_M = 50.0


@dataclass(frozen=True, slots=True)
class Bearings:
    """A row for each call, on the pair of its hydrophones that reaches furthest in one direction."""

    call: np.ndarray
    time_s: np.ndarray
    front_m: np.ndarray  # (row, 3)
    back_m: np.ndarray
    cosine: np.ndarray
    cosine_sigma: np.ndarray  # from the timing alone

    @classmethod
    def none(cls) -> "Bearings":
        return cls(np.zeros(0, int), np.zeros(0), *np.zeros((2, 0, 3)), *np.zeros((2, 0)))

    @property
    def spread(self) -> np.ndarray:
        """How scatter varies with bearing, from 1 abeam. An error of angle moves the cosine least near the axis."""
        return np.sqrt(1 - 0.85 * self.cosine.clip(-1, 1) ** 2)


def velocity_m_s(site: Site, time_s: np.ndarray) -> np.ndarray:
    """The array's velocity as x + iy, from one side only at the ends of its track."""
    route = max((hydrophone.route for hydrophone in site.hydrophones), key=lambda route: len(route.time_s))
    before_m, now_m, after_m = (
        route.at(time_s + step_s) @ [1, 1j, 0] for step_s in (-_HEADING_OVER_S, 0, _HEADING_OVER_S)
    )
    steps_m = np.stack([now_m - before_m, after_m - now_m])
    return np.nansum(steps_m, 0) / np.isfinite(steps_m).sum(0).clip(1) / _HEADING_OVER_S


def _layouts_m(site: Site, time_s: np.ndarray) -> np.ndarray:
    """The hydrophones about their middle, as x + iy, at a few of these times."""
    positions_m = site.positions_m(time_s[:: len(time_s) // 50 + 1]) @ [1, 1j, 0]
    positions_m = positions_m[np.isfinite(positions_m).all(1)]
    return positions_m - positions_m.mean(1, keepdims=True)


def is_towed(site: Site, time_s: np.ndarray) -> bool:
    """Whether the hydrophones travel together, in a line or a compact cluster. Drifting buoys do not."""
    layouts_m = _layouts_m(site, time_s)
    if site.ship or not site.moving or not len(layouts_m):
        return site.ship is not None
    velocity = velocity_m_s(site, time_s[:: len(time_s) // 50 + 1])
    size_m = np.median(np.abs(layouts_m).max(1))
    in_line = np.median(np.abs((layouts_m**2).sum(1)) / (np.abs(layouts_m) ** 2).sum(1).clip(1e-9)) > 0.98
    rigid = np.ptp(np.abs(layouts_m).max(1)) < 0.3 * size_m
    return bool(np.abs(velocity).max() > _UNDER_WAY_M_S and rigid and (in_line or 2 * size_m <= _COMPACT_M))


def fixed_axis(site: Site, time_s: np.ndarray) -> np.ndarray | None:
    """The long axis of a short array or a lone pair, towards its first hydrophone; None for other arrays."""
    positions_m = site.positions_m(time_s[:: len(time_s) // 50 + 1])
    positions_m = positions_m[np.isfinite(positions_m).all((1, 2))]
    if not len(positions_m):
        return None
    apart_m = positions_m[0, :, None] - positions_m[0]
    length_m = np.linalg.norm(apart_m, axis=-1)
    if length_m.max() == 0 or (length_m.max() > SHORT_BASELINE_M and len(site) > 2):
        return None
    return apart_m.reshape(-1, 3)[length_m.argmax()] / length_m.max()


def bearings_along(site: Site, arrivals: Arrivals, axis: np.ndarray) -> Bearings:
    """Each call's bearing on its first and last hydrophones along `axis` (call, 3), if they lie roughly that way."""
    position_m = site.position_m(arrivals.hydrophone, arrivals.time_s)
    order = np.lexsort((np.sum(position_m * axis[arrivals.call], 1), arrivals.component, arrivals.call))
    new = (np.diff(arrivals.call[order], prepend=-1) != 0) | (np.diff(arrivals.component[order], prepend=-1) != 0)
    back, front = order[new], order[np.roll(new, -1)]
    call, span_m = arrivals.call[front], position_m[front] - position_m[back]
    length_m, along_m = np.linalg.norm(span_m, axis=1), np.sum(span_m * axis[call], 1)
    best = best_in_each(call, np.nan_to_num(along_m))
    best = best[along_m[best] > 0.4 * length_m[best]]
    front, back, crossing_s = front[best], back[best], length_m[best] / site.medium.speed_m_s
    return Bearings(
        call[best],
        arrivals.time_s[front],
        position_m[front],
        position_m[back],
        (arrivals.after_s[back] - arrivals.after_s[front]) / crossing_s,
        np.sqrt(arrivals.variance[back] + arrivals.variance[front]) / crossing_s,
    )


def set_up_sigmas(site: Site, baseline_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sigmas that the set-up gives to a pair's heading in radians, and to its cosines' scale and offset."""
    positions = np.sqrt(2 * np.mean(site.sigma_m**2)) / baseline_m
    clocks = np.sqrt(2) * site.clock_sigma_s.max() * site.recorders.any() * site.medium.speed_m_s / baseline_m
    heading = np.hypot(np.radians(site.heading_sigma_deg), positions)
    return heading, np.hypot(site.medium.relative_sigma, positions), clocks


def bearing_sigma_deg(site: Site, bearings: Bearings) -> np.ndarray:
    """Return each bearing's sigma. Near the axis, where the cosine is flat, it is the wider side of the interval."""
    heading, scale, offset = set_up_sigmas(site, np.linalg.norm(bearings.front_m - bearings.back_m, axis=1))
    cosine = np.abs(bearings.cosine).clip(max=1)
    sigma = np.sqrt(bearings.cosine_sigma**2 + (scale * cosine) ** 2 + offset**2)
    below, at, above = np.arccos((cosine + sigma * np.array([[1], [0], [-1]])).clip(-1, 1))
    return np.degrees(np.hypot(np.maximum(at - below, above - at), heading))
