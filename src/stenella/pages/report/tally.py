"""One pass over a table of any length: exact counts, and a fair sample of its rows."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from stenella.pages.report.shapes import WHISTLE_COLUMNS, clock
from stenella.results.activity import counted, time_edges
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by


class Sample:
    """Up to `size` rows, each as likely as any other, in their own order. The same table gives the same sample."""

    def __init__(self, size: int, chunks: Iterable[pd.DataFrame] = ()) -> None:
        self.rows = pd.DataFrame()
        self.total = 0
        self._size, self._lots, self._rng = size, np.empty(0), np.random.default_rng(0)
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: pd.DataFrame) -> None:
        if chunk.empty:
            return
        self.rows = pd.concat([self.rows, chunk]) if self.total else chunk
        self._lots = np.append(self._lots, self._rng.random(len(chunk)))
        self.total += len(chunk)
        if len(self.rows) > self._size:
            kept = np.sort(np.argpartition(self._lots, self._size)[: self._size])
            self.rows, self._lots = self.rows.iloc[kept], self._lots[kept]


class WhistleTally:
    """What the report says of whistles.csv."""

    def __init__(self, results: StoredResults, measurements: Iterable[str]) -> None:
        self.whistles, self.machines = Sample(20_000), Sample(2)
        self.rows = 0
        self.by_hydrophone: Counter[str] = Counter()
        self.by_hour = {True: np.zeros(24, int), False: np.zeros(24, int)}  # by whether the clock is UTC
        self.clocks = {name: clock(results, name) for name in results.run["recordings"]}
        self.edges_s = {
            name: time_edges(
                start_s, end_s, 60 if end_s - start_s < 3600 else 150, (self.clocks.get(name) or {}).get("epoch_s", 0.0)
            )
            for name, (start_s, end_s) in extents_s(results).items()
        }
        self.over_time = {name: np.zeros(len(edges_s) - 1, int) for name, edges_s in self.edges_s.items()}
        for chunk in results.chunks("whistles", {*WHISTLE_COLUMNS, *measurements}):
            if len(chunk):
                self._add(chunk)

    def _add(self, chunk: pd.DataFrame) -> None:
        whistles = counted(chunk)
        self.rows += len(chunk)
        self.whistles.add(whistles)
        self.machines.add(chunk[chunk["kind"] == "machine"])
        self.by_hydrophone.update(whistles["hydrophone"].tolist())
        all_starts_s = whistles["start_s"].to_numpy(float)
        for name, rows in rows_by(whistles, "recording").items():
            starts_s, counts = all_starts_s[rows], self.over_time[name]
            steps = np.searchsorted(self.edges_s[name][1:-1], starts_s, "right")
            counts += np.bincount(steps, minlength=len(counts))
            if dated := self.clocks.get(name):
                hours = ((dated["epoch_s"] + starts_s) // 3600 % 24).astype(int)
                self.by_hour[dated["utc"]] += np.bincount(hours, minlength=24)


def extents_s(results: StoredResults) -> dict[str, tuple[float, float]]:
    """Each recording's first and last time: from the effort, or for imported whistles from themselves."""
    extents: dict[str, tuple[float, float]] = {}
    columns = ("recording", "start_s", "end_s")
    for chunk in [results.effort] if len(results.effort) else results.chunks("whistles", columns):
        for name, start_s, end_s in zip(*(chunk[column].tolist() for column in columns), strict=True):
            first_s, last_s = extents.get(name, (start_s, end_s))
            extents[name] = min(first_s, start_s), max(last_s, end_s)
    return extents
