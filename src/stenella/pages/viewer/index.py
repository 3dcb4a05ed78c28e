"""A results folder's whistles and calls as the review has left them, held for quick look-up by time and by number."""

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.pages.report.shapes import Json, records
from stenella.pages.report.tally import extents_s
from stenella.records import Contour
from stenella.results.calls import OF_WHISTLES
from stenella.results.corrections import CHANGED, Corrector
from stenella.results.loading import StoredResults
from stenella.results.lookup import read_numbered, rows_by
from stenella.results.review_anchors import Anchors
from stenella.results.verdicts import ReviewLog

_CALL_COLUMNS = (
    *("recording", "call", "kind", "start_s", "end_s", "whistle", "hydrophones", "confidence", "snr_db"),
    *("verdict", "label"),
)
_SAMPLE = 5000
_ROOM_S = 1.0  # around calls that have only a time


class Index:
    """The tracer's tables stay as they are, and `corrections` holds the few calls that differ from them."""

    def __init__(self, traced: StoredResults) -> None:
        self.traced = traced
        whistles = traced.read("whistles", OF_WHISTLES).reindex(columns=[*OF_WHISTLES, "verdict"])
        names = ("recording", "hydrophone", "kind", "db_re", "label", "verdict")
        self._whistles = whistles.astype(dict.fromkeys(names, "category"))
        self.traced_calls = traced.read("calls", _CALL_COLUMNS).astype({"whistle": "Int64", "verdict": object})
        start_s, end_s = (whistles[edge].to_numpy(float) for edge in ("start_s", "end_s"))
        self._by_time = {}
        for name, rows in rows_by(self._whistles, "recording").items():
            rows = rows[np.argsort(start_s[rows], kind="stable")]
            self._by_time[name] = rows, start_s[rows], np.maximum.accumulate(end_s[rows])
        times_s = self.traced_calls.groupby("recording")["start_s"]
        around_s = {str(name): (each.min() - _ROOM_S, each.max() + _ROOM_S) for name, each in times_s}
        self.extents_s = around_s | extents_s(traced)
        self.anchors = Anchors(traced)
        self.corrector = Corrector(traced, self._whistles, self.anchors)
        self.read_log()

    def read_log(self) -> None:
        self.log = ReviewLog(self.traced.folder)
        self.update()

    def update(self) -> None:
        """Take in the steps that have been added to `log`."""
        self.corrections = self.corrector.apply(self.log.verdicts)
        self._corrected = self.corrections.whistles
        kept = self.traced_calls[~self.traced_calls["call"].isin(self.corrections.traced_calls)]
        changed = self.corrections.calls[list(_CALL_COLUMNS)].astype(kept.dtypes.to_dict())
        self.calls = pd.concat([kept, changed]).sort_values(["start_s", "call"], ignore_index=True)

    def extent_s(self, recording: str) -> tuple[float, float]:
        if recording not in self.extents_s:
            raise StenellaError(f"These results have no recording named {recording!r}.")
        return self.extents_s[recording]

    def between(self, recording: str, start_s: float, end_s: float) -> pd.DataFrame:
        """The whistles that sound in a stretch, on every hydrophone."""
        rows, starts_s, reach_s = self._by_time.get(recording, np.empty((3, 0), int))
        near = self._whistles.iloc[rows[np.searchsorted(reach_s, start_s) : np.searchsorted(starts_s, end_s, "right")]]
        near = self._current(near, self._corrected[self._corrected["recording"] == recording])
        return near[(near["end_s"] >= start_s) & (near["start_s"] <= end_s)]

    def sample(self, recording: str) -> pd.DataFrame:
        """Some of the tracer's whistles, from all through a recording."""
        rows = self._by_time.get(recording, np.empty((3, 0), int))[0]
        return self._whistles.iloc[rows[:: len(rows) // _SAMPLE + 1]]

    def members(self, call: int) -> pd.DataFrame:
        """The contours of a call."""
        return self._current(*(table[table["call"].isin([call])] for table in (self._whistles, self._corrected)))

    def _current(self, traced: pd.DataFrame, corrected: pd.DataFrame) -> pd.DataFrame:
        kept = traced[~traced["whistle"].isin([*self.corrections.rows, *self.corrections.removed])]
        if corrected.empty:
            return kept
        return pd.concat([kept, corrected[list(traced)]]) if len(kept) else corrected[list(traced)]

    def call(self, number: int) -> Json:
        if (rows := self.calls[self.calls["call"] == number]).empty:
            raise StenellaError(f"These results have no call {number}.")
        return records(rows)[0]

    def whistle(self, number: int) -> Json:
        """Every column of one whistle."""
        corrected = self.corrections.rows.get(number, {})
        blank = dict.fromkeys(CHANGED)
        if number in self.corrections.drawn:
            return dict(corrected)
        rows = read_numbered(self.traced.path("whistles"), "whistle", [number])
        if rows.empty or number in self.corrections.removed:
            raise StenellaError(f"These results have no whistle {number}.")
        return blank | records(rows)[0] | {name: corrected[name] for name in CHANGED if corrected}

    def contours_of(self, whistles: pd.Series | list[int]) -> dict[int, Contour]:
        drawn = {number: self.corrections.drawn[number] for number in whistles if number in self.corrections.drawn}
        return self.traced.contours_of(number for number in whistles if number not in drawn) | drawn
