"""A results folder's whistles, held for quick look-up by time and by number."""

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.pages.report.shapes import WHISTLE_COLUMNS, Json, records
from stenella.pages.report.tally import extents_s
from stenella.results.loading import StoredResults
from stenella.results.lookup import read_numbered, rows_by


class Index:
    def __init__(self, results: StoredResults) -> None:
        self._path = results.path("whistles")
        self.extents_s = extents_s(results)
        whistles = results.read("whistles", (*WHISTLE_COLUMNS, "file", "file_offset_s"))
        self.whistles = whistles.astype(dict.fromkeys(("recording", "hydrophone", "kind", "file"), "category"))
        start_s, end_s = (whistles[edge].to_numpy(float) for edge in ("start_s", "end_s"))
        self._by_time = {}
        for name, rows in rows_by(self.whistles, "recording").items():
            rows = rows[np.argsort(start_s[rows], kind="stable")]
            self._by_time[name] = rows, start_s[rows], np.maximum.accumulate(end_s[rows])

    def extent_s(self, recording: str) -> tuple[float, float]:
        if recording not in self.extents_s:
            raise StenellaError(f"These results have no recording named {recording!r}.")
        return self.extents_s[recording]

    def between(self, recording: str, start_s: float, end_s: float) -> pd.DataFrame:
        """The whistles that sound in a stretch, on every hydrophone, in order of their starts."""
        if recording not in self._by_time:
            return self.whistles[:0]
        rows, starts_s, reach_s = self._by_time[recording]
        near = self.whistles.iloc[rows[np.searchsorted(reach_s, start_s) : np.searchsorted(starts_s, end_s, "right")]]
        return near[near["end_s"].to_numpy() >= start_s]

    def whistle(self, number: int) -> Json:
        """Every column of one whistle."""
        rows = read_numbered(self._path, "whistle", [number])
        if not len(rows):
            raise StenellaError(f"These results have no whistle {number}.")
        return records(rows)[0]
