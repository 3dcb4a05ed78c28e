"""Ready-made arrays, as the tables that users write for their own."""

from typing import Literal

import numpy as np
import pandas as pd

Layout = Literal["star", "single", "towed", "buoys", "recorders"]

_TOWING_M_S = 5.0  # ten knots


def layout_tables(layout: Layout, depth_m: float, duration_s: float) -> dict[str, pd.DataFrame]:
    """Return the `array` table, and for a towed one the `ship`'s track. Places are exact, and marked so."""
    deep_m = min(depth_m, 200)
    if layout == "single":
        return {"array": _array("H", x=[0], y=[0], depth=[deep_m / 2])}
    if layout == "star":  # Cuesta's (2017) four hydrophones on arms of 1 km
        depths_m = deep_m * np.array([0.8, 0.45, 0.9, 0.6])
        return {"array": _array("H", x=[0, 0, 866, -866], y=[0, 1000, -500, -500], depth=depths_m)}
    if layout == "towed":
        time_s = np.arange(-80, duration_s + 20, 2)
        ship = pd.DataFrame({"time_s": time_s, "x": _TOWING_M_S * time_s, "y": 0.0})
        return {"array": _array("H", astern_m=[300, 325], depth=deep_m / 15), "ship": ship}
    if layout == "recorders":  # set by a wristwatch, and dropped in a ring
        ring = {"x": [0, 0, 430, 260, -260, -430], "y": [0, 450, 140, -360, -360, 140]}
        clocks = {"clock_offset_s": [0, 2.4, -1.7, 0.8, -3.1, 1.3], "clock_drift_ppm": [0, 12, -8, 25, 4, -15]}
        files, depths_m = [f"B{number}*.wav" for number in range(1, 7)], deep_m * np.array([0.8, 0.9, 0.6] * 2)
        return {"array": _array("B", **ring, depth=depths_m, files=files, **clocks)}
    buoys = _array(
        "B",
        x=[0, -700, 750, 650, -800],
        y=[0, 700, 800, -750, -650],
        depth=deep_m * np.array([0.5, 0.15, 0.8, 0.2, 0.7]),
        files=[f"B{number}*.wav" for number in range(1, 6)],
        clock_offset_s=[0, 0.21, -0.13, 0.045, -0.3],
        clock_drift_ppm=[0, 12, -8, 25, 4],
        clock_sigma_s=0.0001,
    )
    return {"array": buoys}


def _array(letter: str, **columns: object) -> pd.DataFrame:
    table = pd.DataFrame(columns).assign(sigma_m=0)
    table.insert(0, "name", [f"{letter}{number + 1}" for number in table.index])
    return table
