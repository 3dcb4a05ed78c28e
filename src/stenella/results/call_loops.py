"""A call's fundamental, which may be several contours: the loops of a whistle that has silences between them."""

from collections.abc import Iterator

import pandas as pd

from stenella.records import Contour
from stenella.results.loading import StoredResults

_CALLS_AT_ONCE = 5000
_ECHO_DB = 8.0  # a part this much fainter than its call's clearest contour is taken for an echo, and not a loop
_OF_WHISTLES = ("whistle", "call", "hydrophone", "harmonic_of", "verdict", "start_s", "end_s", "snr_db")


def call_loops(results: StoredResults, calls: pd.DataFrame) -> Iterator[tuple[int, list[Contour]]]:
    """Yield each of these calls that has a contour, with its loops in order, on the hydrophone that heard it best."""
    loops = list(_loop_numbers(results, calls).items())
    for first in range(0, len(loops), _CALLS_AT_ONCE):
        batch = loops[first : first + _CALLS_AT_ONCE]
        contours = results.contours_of(whistle for _, whistles in batch for whistle in whistles)
        for call, whistles in batch:
            if own := [contours[each] for each in whistles if each in contours]:
                yield call, own


def _loop_numbers(results: StoredResults, calls: pd.DataFrame) -> dict[int, list[int]]:
    whistles = results.read("whistles", _OF_WHISTLES).reindex(columns=_OF_WHISTLES)
    clearest = whistles[whistles["whistle"].isin(calls["whistle"].dropna())]
    parts = whistles[whistles["harmonic_of"].isna() & (whistles["verdict"] != "noise")]
    parts = parts.merge(clearest[["call", "hydrophone", "snr_db"]], on=["call", "hydrophone"], suffixes=("", "_best"))
    parts = parts[~(parts["snr_db"] < parts["snr_db_best"] - _ECHO_DB)].sort_values("snr_db", ascending=False)
    loops = {row.call: [row] for row in clearest.itertuples()}
    for row in parts.itertuples():
        own = loops[row.call]
        overlap_s = max(min(row.end_s, each.end_s) - max(row.start_s, each.start_s) for each in own)
        if overlap_s < (row.end_s - row.start_s) / 4:
            own.append(row)
    return {
        int(call): [each.whistle for each in sorted(own, key=lambda each: each.start_s)] for call, own in loops.items()
    }
