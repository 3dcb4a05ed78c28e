"""Sounds known only by a box, as Raven and Audacity mark them."""

from dataclasses import dataclass

import numpy as np

from stenella.records import Contour


@dataclass(frozen=True, slots=True)
class Box:
    """A stretch of time and a band that hold a sound. An unknown band is 0 to infinity."""

    start_s: float
    end_s: float
    low_hz: float = 0.0
    high_hz: float = np.inf

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


Sound = Contour | Box
