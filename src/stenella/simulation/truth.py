"""A scene's truth, in the columns of the tables that it is compared with. Calls and tracks count from 1."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from stenella.simulation.scene import Scene

AUDIBLE_DB = 0  # in one bin: a fainter arrival is not listed
TRACEABLE_DB = 6  # a contour fainter than this counts neither for nor against a tracer


def true_positions(scene: Scene) -> pd.DataFrame:
    """Return where each call's middle left its source."""
    rows = [
        (call, each.contour.kind, each.source + 1, each.middle_s, each.contour.duration_s,
         *scene.sources[each.source].at(each.middle_s))
        for call, each in enumerate(scene.emissions, 1)
    ]  # fmt: skip
    return pd.DataFrame(rows, columns=["call", "kind", "track", "time_s", "duration_s", "x_m", "y_m", "z_m"])


def true_tracks(scene: Scene) -> pd.DataFrame:
    """Return each source's whole course."""
    rows = [
        (track, time_s, *place_m)
        for track, course in enumerate(scene.sources, 1)
        for time_s, place_m in zip(course.time_s, course.place_m, strict=True)
    ]
    return pd.DataFrame(rows, columns=["track", "time_s", "x_m", "y_m", "z_m"])


def true_delays(scene: Scene, names: Sequence[str]) -> pd.DataFrame:
    """Return each call's direct-path delay, in true time, on every pair that it reached."""
    rows = []
    for call, each in enumerate(scene.emissions, 1):
        arrivals_s = {
            name: float(scene.arrival_s(each.source, hydrophone, np.array(each.middle_s)))
            for hydrophone, name in enumerate(names)
            if scene.heard_db(each, hydrophone) >= AUDIBLE_DB
        }
        rows += [
            (call, arrivals_s[reference], reference, other, arrivals_s[other] - arrivals_s[reference])
            for reference, other in combinations(arrivals_s, 2)
        ]
    return pd.DataFrame(rows, columns=["call", "time_s", "reference", "hydrophone", "delay_s"])


def true_contours(scene: Scene, names: Sequence[str]) -> pd.DataFrame:
    """Return each whistle's fundamental as it arrived directly, with Doppler, on every hydrophone that it reached."""
    columns = ["whistle", "hydrophone", "call", "expected", "time_s", "freq_hz"]
    tables: list[pd.DataFrame] = []
    for call, each in enumerate(scene.emissions, 1):
        for hydrophone, name in enumerate(names):
            if each.contour.kind == "whistle" and (heard_db := scene.heard_db(each, hydrophone)) >= AUDIBLE_DB:
                time_s = scene.arrival_s(each.source, hydrophone, each.contour.time_s)
                freq_hz = each.contour.freq_hz / np.gradient(time_s, each.contour.time_s)
                values = (len(tables) + 1, name, call, int(heard_db >= TRACEABLE_DB), time_s, freq_hz)
                tables.append(pd.DataFrame(dict(zip(columns, values, strict=True))))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
