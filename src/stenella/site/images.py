"""Multipath between a flat surface and a flat bottom, by the method of images (Jensen et al. 2011, section 2.4)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Images(NamedTuple):
    """A source's mirror images, one for each path. The first three are the direct, surface and bottom paths."""

    sign: np.ndarray  # an image lies at sign × z + shift_m
    shift_m: np.ndarray
    surface_bounces: np.ndarray
    bottom_bounces: np.ndarray

    def of(self, source_m: ArrayLike) -> np.ndarray:
        """Return the images (..., path, 3) of sources (..., 3)."""
        image_m = np.repeat(np.asarray(source_m, float)[..., None, :], len(self.sign), axis=-2)
        image_m[..., 2] = self.sign * image_m[..., 2] + self.shift_m
        return image_m


def images(water_depth_m: float, most_bounces: int = 1) -> Images:
    """Return every path with up to `most_bounces` reflections, in order of their number."""
    bounces = (np.arange(2 * most_bounces + 1) + 1) // 2
    surface_first = np.arange(len(bounces)) % 2 == 1
    surface = np.where(surface_first, bounces + 1, bounces) // 2
    sign, bottom = (-1) ** bounces, bounces - surface
    return Images(sign, 2 * water_depth_m * bottom * np.where(surface_first, -sign, sign), surface, bottom)
