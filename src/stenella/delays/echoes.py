"""Find the direct path when the strongest match is an echo.

A second peak d before the best one in the cross-correlation means either a weaker, earlier arrival at the second
hydrophone or an ordinary echo at the first. The two are told apart by which hydrophone's autocorrelation shows a
double arrival d apart. The call's own repetitions show in both autocorrelations and on both sides, and so cancel.
"""

import math
from typing import NamedTuple

import numpy as np

from stenella.delays.gcc import parabolic_peak

_LEAST_EXCESS = 0.12  # of the best peak
_LEAST_CLEARANCE = 2  # times the correlation's noise


class Precursor(NamedTuple):
    """A way back from the best peak to earlier arrivals."""

    place: float  # in the cross-correlation
    excess: float  # how far its peaks rise above their mirror images, as a share of the best peak
    height: float  # as a share of the best peak
    clearance: float  # the excess over the correlation's noise

    @property
    def features(self) -> dict[str, float]:
        return {"direct": 1, "excess": self.excess, "direct_height": self.height, "clearance": math.log(self.clearance)}


def precursors(cross: np.ndarray, first: np.ndarray, second: np.ndarray) -> list[Precursor]:
    """Earlier arrivals at the first hydrophone, at the second, or at both.

    `cross` is the magnitude of the cross-correlation, with its best peak in the middle. `first` and `second` are
    the magnitudes of the autocorrelations from lag 0 on, half as long, as they would be if equally loud.
    """
    middle = len(cross) // 2
    top = float(cross[middle]) + 1e-30
    later, earlier = cross[middle:], cross[middle::-1]
    noise = float(np.sort(cross[:: len(cross) // 256 + 1])[min(len(cross), 256) // 5]) * 2 / top + 0.01
    found = []
    for sign, peak, doubled, mirror, plain in ((1, later, first, earlier, second), (-1, earlier, second, later, first)):
        excess = np.minimum(peak, doubled) - np.maximum(mirror, plain)
        excess[1:-1] *= (peak[1:-1] >= peak[2:]) & (peak[1:-1] >= peak[:-2])
        if len(excess) > 2 and (gain := float(excess[at := 1 + int(excess[1:-1].argmax())]) / top) > max(
            _LEAST_EXCESS, _LEAST_CLEARANCE * noise
        ):
            found.append(
                Precursor(parabolic_peak(cross, middle + sign * at), gain, float(peak[at]) / top, gain / noise)
            )
    if len(found) == 2:
        place = found[0].place + found[1].place - middle
        weaker = min(found, key=lambda each: each.excess)
        found.append(weaker._replace(place=place, height=float(cross[round(place)]) / top))
    return found
