"""Lines on the map."""

import numpy as np
import pandas as pd

from stenella.results.lookup import rows_by


def track_rows(tracks: pd.DataFrame) -> list[np.ndarray]:
    """Return the indices of each track's rows. A track and its mirror images are apart."""
    keys = [name for name in ("recording", "track", "side", "solution") if name in tracks]
    return list(rows_by(tracks[keys].astype(str).fillna(""), *keys).values())


def hyperbola(reference_m: np.ndarray, other_m: np.ndarray, farther_m: float, z_m: float, reach_m: float) -> np.ndarray:
    """Return (point, xy): where, at height `z_m`, a source is `farther_m` further from `other_m` than the reference.

    Each range from the reference gives a circle about each hydrophone, and the curve joins their crossings. It is
    empty for hydrophones one above the other, and for a delay that no point at that height could give.
    """
    baseline_m = other_m[:2] - reference_m[:2]
    length_m = np.hypot(*baseline_m)
    if length_m < 1e-6:
        return np.empty((0, 2))

    def crossings(range_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, others = range_m**2 - (z_m - reference_m[2]) ** 2, (range_m + farther_m) ** 2 - (z_m - other_m[2]) ** 2
        along_m = (own - others + length_m**2) / (2 * length_m)
        return along_m, own - along_m**2

    ranges_m = max(-farther_m, 0) + np.geomspace(1e-3 * length_m, reach_m, 4000)
    ranges_m = ranges_m[crossings(ranges_m)[1] >= 0]
    if not len(ranges_m):
        return np.empty((0, 2))
    along_m, aside_m2 = crossings(ranges_m[0] + np.ptp(ranges_m) * np.linspace(0, 1, 120) ** 3)
    aside_m = np.sqrt(np.maximum(aside_m2, 0))
    ahead = baseline_m / length_m
    along_m, aside_m = np.append(along_m[::-1], along_m), np.append(-aside_m[::-1], aside_m)
    return reference_m[:2] + along_m[:, None] * ahead + aside_m[:, None] * [-ahead[1], ahead[0]]
