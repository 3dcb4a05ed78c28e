"""One pass over a table of any length: exact counts, and a fair sample of its rows."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from stenella.pages.report.shapes import WHISTLE_COLUMNS
from stenella.results.activity import counted
from stenella.results.loading import StoredResults


class Sample:
    """Up to `size` rows, each as likely as any other, in their own order. The same table gives the same sample."""

    def __init__(self, size: int, chunks: Iterable[pd.DataFrame] = ()) -> None:
        self.rows = pd.DataFrame()
        self.total = 0
        self._size, self._keys, self._rng = size, np.empty(0), np.random.default_rng(0)
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: pd.DataFrame) -> None:
        if chunk.empty:
            return
        self.rows = pd.concat([self.rows, chunk]) if self.total else chunk
        self._keys = np.append(self._keys, self._rng.random(len(chunk)))
        self.total += len(chunk)
        if len(self.rows) > self._size:
            kept = np.sort(np.argpartition(self._keys, self._size)[: self._size])
            self.rows, self._keys = self.rows.iloc[kept], self._keys[kept]


class WhistleTally:
    """Samples of whistles.csv: of each call's clearest contour, and of the machines."""

    def __init__(self, results: StoredResults, measurements: Iterable[str]) -> None:
        self.whistles, self.machines = Sample(20_000), Sample(2)
        self.rows = 0
        self.by_hydrophone: Counter[str] = Counter()
        clearest = results.read("calls", ["whistle"])["whistle"].dropna().to_numpy(int)
        for chunk in results.chunks("whistles", {*WHISTLE_COLUMNS, "part_of", "verdict", *measurements}):
            whistles = counted(chunk)
            self.rows += len(chunk)
            self.whistles.add(whistles[np.isin(whistles["whistle"], clearest)])
            self.machines.add(chunk[chunk["kind"] == "machine"])
            self.by_hydrophone.update(whistles["hydrophone"].value_counts().to_dict())


def extents_s(results: StoredResults) -> dict[str, tuple[float, float]]:
    """Each recording's first and last time: from the effort, or for imported whistles from themselves."""
    extents: dict[str, tuple[float, float]] = {}
    columns = ("recording", "start_s", "end_s")
    for chunk in [results.effort] if len(results.effort) else results.chunks("whistles", columns):
        for name, start_s, end_s in zip(*(chunk[column].tolist() for column in columns), strict=True):
            first_s, last_s = extents.get(name, (start_s, end_s))
            extents[name] = min(first_s, start_s), max(last_s, end_s)
    return extents
