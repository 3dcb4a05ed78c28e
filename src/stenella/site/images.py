"""Multipath between a flat surface and a flat bottom, by the method of images (Jensen et al. 2011, section 2.4).

The simulator makes its echoes with this model, and `calls.echoes` times and sounds real calls with it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Boundaries(NamedTuple):
    """How the surface and the bottom reflect."""

    surface_gain: float  # of the inverted echo
    bottom_gain: float  # at normal incidence
    critical_deg: float = 0.0  # below this grazing angle, a fast sediment such as sand reflects nearly everything
    wave_height_m: float = 0.0  # rms


class Paths(NamedTuple):
    """Arrays of shape (..., path), in order of the number of reflections: direct, surface, bottom, and so on."""

    extra_m: np.ndarray  # beyond the direct path's length
    gain: np.ndarray  # the amplitude against the direct path's, with its sign
    by_source_z: np.ndarray  # this and the next three are the derivatives of `extra_m`
    by_hydrophone_z: np.ndarray
    by_range: np.ndarray
    by_water_depth: np.ndarray
    waves_m: np.ndarray  # the sigma that the waves add to `extra_m`


def paths_between(
    source_m: ArrayLike, hydrophone_m: ArrayLike, water_depth_m: float, boundaries: Boundaries, most_bounces: int
) -> Paths:
    """Return every path with up to `most_bounces` reflections, between positions (..., 3) that broadcast."""
    bounces = (np.arange(2 * most_bounces + 1) + 1) // 2
    surface_first = np.arange(len(bounces)) % 2 == 1
    surface = np.where(surface_first, bounces + 1, bounces) // 2
    sign, bottom = (-1) ** bounces, bounces - surface
    depths = 2 * bottom * np.where(surface_first, -sign, sign)  # an image lies at sign × z + depths × water_depth_m

    source_m, hydrophone_m = np.asarray(source_m, float), np.asarray(hydrophone_m, float)
    range_m = np.linalg.norm((source_m - hydrophone_m)[..., :2], axis=-1, keepdims=True)
    rise_m = sign * source_m[..., 2:] + depths * water_depth_m - hydrophone_m[..., 2:]
    length_m = np.hypot(range_m, rise_m).clip(1e-3)
    sine, cosine = rise_m / length_m, range_m / length_m
    angles = (np.radians(boundaries.critical_deg) + 1e-9) * np.array([0, 1, 1.5])
    reflected = np.interp(np.arcsin(np.abs(sine)), angles, [1, 0.75, boundaries.bottom_gain]) ** bottom
    gain = (-boundaries.surface_gain) ** surface * reflected * length_m[..., :1] / length_m
    extra_m, *slopes = (each - each[..., :1] for each in (length_m, sign * sine, -sine, cosine, depths * sine))
    return Paths._make([extra_m, gain, *slopes, 2 * np.abs(sine) * boundaries.wave_height_m * np.sqrt(surface)])
