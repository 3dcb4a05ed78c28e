"""What the page can ask of a results folder. Each public method answers one route, and checks its arguments."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, validate_call

from stenella.errors import StenellaError
from stenella.pages.report import shapes
from stenella.pages.report.shapes import Json
from stenella.pages.viewer.calls import describe_call
from stenella.pages.viewer.index import Index
from stenella.pages.viewer.review import Review
from stenella.pages.viewer.sound import COLUMNS, LEVELS, Tiles, finest_column_s, wav
from stenella.results.activity import counted, effort_between
from stenella.results.loading import StoredResults
from stenella.results.schema import RUN
from stenella.results.verdicts import Answer

Seconds = Annotated[float, Field(ge=-1e10, le=1e10)]

Number = Annotated[int, Field(ge=0, lt=2**62)]

_checked = validate_call(config=ConfigDict(allow_inf_nan=False))
_OVERVIEW_STEPS = 360
_MOST_CONTOURS, _MOST_BOXES = 500, 2000  # in one answer; beyond the first, whistles are shown by their boxes


def stamp_of(folder: Path) -> str:
    """Text that changes whenever the results do."""
    paths = (folder / name for name in (RUN, "whistles.csv", "contours.csv"))
    return "-".join(str(path.stat().st_mtime_ns) for path in paths if path.exists())


class App:
    def __init__(self, folder: Path) -> None:
        self.stamp = stamp_of(folder)
        self.results = StoredResults(folder)
        self._index = Index(self.results)
        if not self._index.extents_s:
            raise StenellaError(f"{folder} holds no sound or whistles to browse. Open {self.results.report} instead.")
        self._tiles = Tiles(self.results)
        self._review = Review(self.results, self._index)

    @_checked
    def run(self) -> Json:
        counts = counted(self._index.whistles)["recording"].value_counts()
        return {
            "stamp": self.stamp,
            "title": self.results.folder.resolve().name,
            "simulated": bool(self.results.run.get("simulated")),
            "recordings": [{"name": name, "whistles": int(counts.get(name, 0))} for name in self._index.extents_s],
            "frame_s": self.results.scale.frame_s,
            "tiles": {"columns": COLUMNS, "finest_s": finest_column_s(self.results), "levels": LEVELS},
            "has_audio": len(self.results.timeline) > 0,
        }

    @_checked
    def recording(self, recording: str) -> Json:
        start_s, end_s = self._index.extent_s(recording)
        whistles = counted(self._index.between(recording, start_s, end_s))
        edges_s = np.linspace(start_s, max(end_s, start_s + 1e-3), _OVERVIEW_STEPS + 1)
        top_hz = self.results.highest_hz(recording)
        return {
            "name": recording,
            "hydrophones": self.results.run["recordings"][recording]["hydrophones"],
            "clock": shapes.clock(self.results, recording),
            "start_s": start_s,
            "end_s": end_s,
            "first_s": whistles["start_s"].min() if len(whistles) else start_s,
            "top_hz": top_hz,
            "usual_top_hz": np.fmin(shapes.usual_top_hz(whistles), top_hz),
            "whistles": np.histogram(whistles["start_s"], edges_s)[0],
            "effort_s": effort_between(self.results.effort[self.results.effort["recording"] == recording], edges_s),
        }

    @_checked
    def whistles(self, recording: str, start_s: Seconds, end_s: Seconds) -> Json:
        whistles = self._index.between(recording, start_s, end_s)
        contours = self.results.contours_of(whistles["whistle"]) if len(whistles) <= _MOST_CONTOURS else {}
        rows = shapes.records(whistles.iloc[:: len(whistles) // _MOST_BOXES + 1], shapes.WHISTLE_COLUMNS[1:])
        rows = [row | {"verdict": self._review.answer(row["whistle"])} for row in rows]
        return {"whistles": shapes.outlines(rows, contours, (end_s - start_s) / 2000), "total": len(whistles)}

    @_checked
    def neighbour(self, recording: str, time_s: Seconds, later: bool, whistle: Number = 0) -> Json:
        """The whistle after or before a time. Of those that start at that very time, `whistle` is the present one."""
        start_s, end_s = self._index.extent_s(recording)
        near = counted(self._index.between(recording, *((time_s, end_s) if later else (start_s, time_s))))
        order = np.sign(near["start_s"] - time_s).where(near["start_s"] != time_s, np.sign(near["whistle"] - whistle))
        numbers = near["whistle"][order == (1 if later else -1)]
        return {"whistle": int(numbers.iloc[0 if later else -1]) if len(numbers) else None}

    @_checked
    def call(self, whistle: Number) -> Json:
        return describe_call(self.results, self._index, whistle) | {"verdict": self._review.answer(whistle)}

    @_checked
    def review(self) -> Json:
        return self._review.progress()

    @_checked
    def verdict(self, whistle: Number, answer: Answer | None, sampled: bool = False) -> Json:
        """Save a verdict or, with no answer, take one back."""
        self._review.judge(whistle, answer, sampled=sampled)
        return self._review.progress()

    @_checked
    def tile(
        self,
        recording: str,
        hydrophone: str,
        level: Annotated[int, Field(ge=0, lt=LEVELS)],
        index: Annotated[int, Field(ge=-(2**40), le=2**40)],
    ) -> bytes:
        return self._tiles.tile(*self.results.choose(recording, hydrophone), level, index)

    @_checked
    def sound(
        self,
        recording: str,
        hydrophone: str,
        start_s: Seconds,
        end_s: Seconds,
        speed: Annotated[float, Field(ge=1 / 32, le=16)] = 1.0,
    ) -> bytes:
        return wav(self.results, *self.results.choose(recording, hydrophone), start_s, end_s, speed)
