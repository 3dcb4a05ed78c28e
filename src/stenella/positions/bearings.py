"""Bearings from towed and short arrays.

A bearing is kept as a delay over the greatest that its pair allows, which far from the pair is the cosine of the
angle from its axis: 1 ahead and −1 astern.
"""

from dataclasses import dataclass, fields

import numpy as np

from stenella.positions.solver import Arrivals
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

    @classmethod
    def none(cls) -> "Bearings":
        return cls(np.zeros(0, int), np.zeros(0), np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0))

    @property
    def spread(self) -> np.ndarray:
        """How scatter varies with bearing, from 1 abeam. An error of angle moves the cosine least near the axis."""
        return np.sqrt(1 - 0.85 * self.cosine.clip(-1, 1) ** 2)

    def where(self, keep: np.ndarray) -> "Bearings":
        return Bearings(*(getattr(self, column.name)[keep] for column in fields(self)))

    def plus(self, other: "Bearings") -> "Bearings":
        return Bearings(*(np.concatenate([getattr(self, at.name), getattr(other, at.name)]) for at in fields(self)))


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
    places_m = site.places_m(time_s[:: len(time_s) // 50 + 1]) @ [1, 1j, 0]
    places_m = places_m[np.isfinite(places_m).all(1)]
    return places_m - places_m.mean(1, keepdims=True)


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
    places_m = site.places_m(time_s[:: len(time_s) // 50 + 1])
    places_m = places_m[np.isfinite(places_m).all((1, 2))]
    if not len(places_m):
        return None
    apart_m = places_m[0, :, None] - places_m[0]
    length_m = np.linalg.norm(apart_m, axis=-1)
    if length_m.max() == 0 or (length_m.max() > SHORT_BASELINE_M and len(site) > 2):
        return None
    return apart_m.reshape(-1, 3)[length_m.argmax()] / length_m.max()


def bearings_along(site: Site, arrivals: Arrivals, axis: np.ndarray) -> Bearings:
    """Each call's bearing on its first and last hydrophones along `axis` (call, 3), if they lie roughly that way."""
    place_m = site.place_m(arrivals.hydrophone, arrivals.time_s)
    order = np.lexsort((np.sum(place_m * axis[arrivals.call], 1), arrivals.island, arrivals.call))
    new = (np.diff(arrivals.call[order], prepend=-1) != 0) | (np.diff(arrivals.island[order], prepend=-1) != 0)
    back, front = order[new], order[np.roll(new, -1)]
    call, span_m = arrivals.call[front], place_m[front] - place_m[back]
    length_m, along_m = np.linalg.norm(span_m, axis=1), np.sum(span_m * axis[call], 1)
    best = np.lexsort((-np.nan_to_num(along_m), call))
    best = best[(np.diff(call[best], prepend=-1) != 0) & (along_m[best] > 0.4 * length_m[best])]
    front, back, crossing_s = front[best], back[best], length_m[best] / site.medium.speed_m_s
    return Bearings(
        call[best],
        arrivals.time_s[front],
        place_m[front],
        place_m[back],
        (arrivals.after_s[back] - arrivals.after_s[front]) / crossing_s,
    )
