"""A call's fundamental, which may be several contours: the loops of a whistle that has silences between them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from stenella.records import Contour
from stenella.results.calls import loops_of
from stenella.results.loading import StoredResults

_CALLS_AT_ONCE = 5000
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
    clearest = whistles[whistles["whistle"].isin(calls["whistle"].dropna())].set_index("call")
    kept = (whistles["verdict"] != "noise") | whistles["whistle"].isin(clearest["whistle"])
    whistles = whistles[kept & whistles["call"].isin(clearest.index)]
    loops = loops_of(whistles, _strongest(whistles, clearest))
    numbers: dict[int, list[int]] = {}
    for call, whistle in zip(loops["call"].astype(int).tolist(), loops["whistle"].tolist(), strict=True):
        numbers.setdefault(call, []).append(whistle)
    return numbers


def _strongest(whistles: pd.DataFrame, clearest: pd.DataFrame) -> pd.DataFrame:
    """Each call's piece with most energy. In a buzzed whistle the longest piece may be a faint sideband."""
    on_best = whistles["hydrophone"] == whistles["call"].map(clearest["hydrophone"])
    is_clearest = whistles["whistle"].isin(clearest["whistle"])
    pieces = whistles.assign(is_clearest=is_clearest)[(on_best & whistles["harmonic_of"].isna()) | is_clearest]
    energy_db = pieces["snr_db"] + 10 * np.log10((pieces["end_s"] - pieces["start_s"]).clip(1e-6))
    ordered = pieces.assign(energy_db=energy_db).sort_values(["energy_db", "is_clearest"], ascending=False)
    return ordered.drop_duplicates("call")[list(_OF_WHISTLES)].set_index("call")
