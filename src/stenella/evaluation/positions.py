"""Compare found positions with a scene's truth."""

import numpy as np
import pandas as pd

from stenella.simulation.scene import Scene

PLACED_M = 25  # a call is placed by a position this near on the map
PHANTOM_M = 100  # a position this far from every calling animal is a phantom
_SLACK_S = 0.2
_ELLIPSE_95 = 5.99  # chi-square with two degrees of freedom


def score_positions(positions: pd.DataFrame, scene: Scene) -> dict[str, float]:
    """Return counts of true `calls`, of those `placed`, of `phantoms` and of `repeats`, with the errors of the placed.

    Each found call's likeliest solution is set against the nearest animal that was calling at its time.
    """
    whistles = [each for each in scene.emissions if each.contour.kind == "whistle"]
    starts_s, ends_s = np.reshape([each.contour.time_s[[0, -1]] for each in whistles], (-1, 2)).T
    placed: dict[int, tuple[float, float, bool]] = {}
    phantoms = repeats = 0
    for row in positions.sort_values("weight").drop_duplicates("call", keep="last").to_dict("records"):
        calling = np.flatnonzero((starts_s - _SLACK_S < row["time_s"]) & (row["time_s"] < ends_s + _SLACK_S))
        place_m = np.array([row["x_m"], row["y_m"], row["z_m"]])
        misses_m = {
            int(number): place_m - scene.sources[whistles[number].source].at(row["time_s"]) for number in calling
        }
        number = min(misses_m, key=lambda each: np.hypot(*misses_m[each][:2]), default=None)
        if number is None or (error_m := np.hypot(*misses_m[number][:2])) > PHANTOM_M:
            phantoms += 1
        elif number in placed:
            repeats += 1
        elif error_m <= PLACED_M:
            east, north = misses_m[number][:2] / [row["sigma_x_m"], row["sigma_y_m"]]
            distance = (east**2 - 2 * row["corr_xy"] * east * north + north**2) / (1 - row["corr_xy"] ** 2)
            placed[number] = error_m, abs(misses_m[number][2]), distance <= _ELLIPSE_95
    errors = pd.DataFrame(list(placed.values()), columns=["map_m", "depth_m", "inside"], dtype=float)
    return {
        "calls": len(whistles),
        "placed": len(placed),
        "phantoms": phantoms,
        "repeats": repeats,
        "median_error_m": float(errors["map_m"].median()),
        "median_depth_error_m": float(errors["depth_m"].median()),
        "inside_ellipse": float(errors["inside"].mean()),
    }
