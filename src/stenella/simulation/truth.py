"""A scene's truth, in the columns of the tables that it is compared with. Calls and tracks count from 1."""

from collections.abc import Iterator, Sequence
from itertools import combinations, count

import numpy as np
import pandas as pd

from stenella.simulation.scene import Scene

AUDIBLE_DB = 0  # in one bin: a fainter arrival is not listed
TRACEABLE_DB = 6  # a contour fainter than this counts neither for nor against a tracer,
_SHORTEST_FRAMES = 18.75  # as does one shorter than this: 150 ms for dolphins
CONTOUR_COLUMNS = ("whistle", "hydrophone", "channel", "call", "expected", "time_s", "freq_hz")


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
        (track, time_s, *position_m)
        for track, course in enumerate(scene.sources, 1)
        for time_s, position_m in zip(course.time_s, course.position_m, strict=True)
    ]
    return pd.DataFrame(rows, columns=["track", "time_s", "x_m", "y_m", "z_m"])


def true_delays(scene: Scene, names: Sequence[str]) -> pd.DataFrame:
    """Return each call's direct-path delay on every pair that it reached.

    Times are true. As in results, `clock_s` is what the two recorders' clocks add to the delay.
    """
    rows = []
    for call, each in enumerate(scene.emissions, 1):
        heard = []
        for hydrophone, name in enumerate(names):
            if scene.heard_db(each, hydrophone) >= AUDIBLE_DB:
                time_s = scene.arrival_s(each.source, hydrophone, np.array(each.middle_s))
                heard.append((name, float(time_s), float(scene.recorder_s(hydrophone, time_s) - time_s)))
        rows += [
            (call, time_s, reference, other, later_s - time_s, each.contour.kind, other_error_s - error_s)
            for (reference, time_s, error_s), (other, later_s, other_error_s) in combinations(heard, 2)
        ]
    return pd.DataFrame(rows, columns=["call", "time_s", "reference", "hydrophone", "delay_s", "kind", "clock_s"])


def true_contours(scene: Scene, names: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
    """Yield the rows of each whistle's fundamental as it arrived directly, on every hydrophone that it reached."""
    whistles = count(1)
    for call, each in enumerate(scene.emissions, 1):
        for hydrophone, name in enumerate(names):
            if each.contour.kind == "whistle" and (heard_db := scene.heard_db(each, hydrophone)) >= AUDIBLE_DB:
                time_s = scene.arrival_s(each.source, hydrophone, each.contour.time_s)
                freq_hz = each.contour.freq_hz / np.gradient(time_s, each.contour.time_s)
                expected = heard_db >= TRACEABLE_DB and each.contour.duration_s >= _SHORTEST_FRAMES * scene.frame_s
                columns = np.broadcast_arrays(
                    next(whistles), name, hydrophone + 1, call, int(expected), time_s, freq_hz
                )
                yield dict(zip(CONTOUR_COLUMNS, columns, strict=True))
