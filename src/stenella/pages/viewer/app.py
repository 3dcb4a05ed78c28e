"""What the page can ask of a results folder. The method of a route's name answers it, and checks its input."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, StringConstraints, validate_call

from stenella.errors import StenellaError
from stenella.exchange.marks import ordered_contour
from stenella.pages.report.shapes import Json
from stenella.pages.viewer import browsing, sheets
from stenella.pages.viewer.calls import describe_call
from stenella.pages.viewer.editing import Edit
from stenella.pages.viewer.index import Index
from stenella.pages.viewer.review import Review
from stenella.pages.viewer.saving import Saver
from stenella.pages.viewer.sound import COLUMNS, LEVELS, Tiles, finest_column_s, wav
from stenella.results.calls import standing
from stenella.results.loading import StoredResults
from stenella.results.review_tables import is_behind, traced_copy
from stenella.results.verdicts import Answer, Changes, Verdict, log_bytes
from stenella.whistles.boxes import Box

QUESTIONS: tuple[str, ...] = (
    "run",
    "recording",
    "whistles",
    "neighbour",
    "call",
    "review",
    "types",
    "sheet",
    "tile",
    "sound",
)
EDITS: tuple[str, ...] = (
    *("verdict", "kind", "label", "box", "draw", "trim", "split", "join", "separate", "delete", "stretch"),
    *("name_type", "move_calls", "undo", "redo"),
)

Seconds = Annotated[float, Field(ge=-1e10, le=1e10)]
Hertz = Annotated[float, Field(ge=-1e7, le=1e7)]
Number = Annotated[int, Field(ge=0, lt=2**62)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f]*$")]

_checked = validate_call(config=ConfigDict(allow_inf_nan=False))


def stamp_of(folder: Path) -> str:
    """Text that changes whenever a run writes the results, and not when a review does."""
    names = ("timeline", "whistles", "positions", "hydrophones")
    paths = (copy if (copy := traced_copy(folder, name)).exists() else folder / f"{name}.csv" for name in names)
    return "-".join(str(path.stat().st_mtime_ns) for path in paths if path.exists())


class App:
    def __init__(self, saver: Saver) -> None:
        self._saver = saver
        self.stamp = stamp_of(saver.folder)
        self.results = StoredResults(saver.folder, as_traced=True)
        self._index = Index(self.results)
        if not self._index.extents_s:
            raise StenellaError(f"{saver.folder} holds no sound or calls to browse. Open {self.results.report}.")
        self._tiles = Tiles(self.results)
        self._review = Review(self._index)
        if self.results.run["format"] > 1 and is_behind(saver.folder, self.results.run):  # the last viewer was killed
            saver.request()

    def answer(self, route: str, arguments: dict[str, Any]) -> Any:
        """Refuse an edit from a page that has not seen the latest step, which another tab or viewer took."""
        if log_bytes(self.results.folder) != self._index.log.size:
            self._index.read_log()
        if route in EDITS and arguments.pop("revision", self._index.log.size) != self._index.log.size:
            raise StenellaError(
                "That was not saved, as another tab has changed these results. This one now shows them."
            )
        return getattr(self, route)(**arguments)

    # Questions

    @_checked
    def run(self) -> Json:
        counts = standing(self._index.calls)["recording"].value_counts()
        return {
            "stamp": self.stamp,
            "title": self.results.folder.resolve().name,
            "command": self.results.run.get("command"),
            "simulated": bool(self.results.run.get("simulated")),
            "recordings": [{"name": name, "calls": int(counts.get(name, 0))} for name in self._index.extents_s],
            "frame_s": self.results.scale.frame_s,
            "tiles": {"columns": COLUMNS, "finest_s": finest_column_s(self.results), "levels": LEVELS},
            "has_audio": len(self.results.timeline) > 0,
        }

    @_checked
    def recording(self, recording: str) -> Json:
        return browsing.overview(self._index, recording)

    @_checked
    def whistles(self, recording: str, start_s: Seconds, end_s: Seconds) -> Json:
        return browsing.in_view(self._index, recording, start_s, end_s)

    @_checked
    def neighbour(self, recording: str, time_s: Seconds, later: bool, call: Number = 0) -> Json:
        return {"call": browsing.neighbour(self._index, recording, time_s, later, call)}

    @_checked
    def call(self, whistle: Number | None = None, call: Number | None = None) -> Json:
        return describe_call(self._index, whistle, call)

    @_checked
    def review(self) -> Json:
        log = self._index.log
        return self._review.progress() | {
            "revision": log.size,
            "undo": log.done[-1].action if log.done else None,
            "redo": log.undone[-1].action if log.undone else None,
            "labels": sorted({each.label for each in log.verdicts.values() if each.label}),
            "problem": self._saver.problem,
        }

    @_checked
    def types(self) -> Json:
        return sheets.listed(self._index)

    @_checked
    def sheet(self, call: Number) -> Json:
        return sheets.thumbnail(self._index, call)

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

    # Edits. Each answers as `review` does, with the whistle to show as `chosen`.

    @_checked
    def verdict(self, whistle: Number, answer: Answer) -> Json:
        return self._commit("verdict", lambda edit: edit.describe(whistle, answer=answer))

    @_checked
    def kind(self, whistle: Number, kind: Literal["whistle", "pulsed", "other", "machine"]) -> Json:
        fields = {"answer": "machine", "kind": None} if kind == "machine" else {"answer": "whistle", "kind": kind}
        return self._commit("kind", lambda edit: edit.describe(whistle, **fields))

    @_checked
    def label(self, whistle: Number, label: Name) -> Json:
        return self._commit("label", lambda edit: edit.describe(whistle, label=label))

    @_checked
    def box(
        self, recording: str, hydrophone: str, time_s: tuple[Seconds, Seconds], freq_hz: tuple[Hertz, Hertz]
    ) -> Json:
        lane, box = self.results.choose(recording, hydrophone), Box(*sorted(time_s), *sorted(freq_hz))
        return self._commit("box", lambda edit: edit.box(*lane, box))

    @_checked
    def draw(
        self,
        recording: str,
        hydrophone: str,
        points: Annotated[list[tuple[Seconds, Hertz]], Field(min_length=2)],
        reach_hz: Annotated[Hertz, Field(ge=0)],
        whistle: Number | None = None,
    ) -> Json:
        lane, stroke = self.results.choose(recording, hydrophone), ordered_contour(*np.transpose(points))
        return self._commit("drawing", lambda edit: edit.draw(*lane, stroke, reach_hz, whistle))

    @_checked
    def trim(self, whistle: Number, time_s: Seconds) -> Json:
        return self._commit("trim", lambda edit: edit.trim(whistle, time_s))

    @_checked
    def split(self, whistle: Number, time_s: Seconds) -> Json:
        return self._commit("split", lambda edit: edit.split(whistle, time_s))

    @_checked
    def join(self, whistle: Number, other: Number) -> Json:
        return self._commit("join", lambda edit: edit.join(whistle, other))

    @_checked
    def separate(self, whistle: Number) -> Json:
        return self._commit("separation", lambda edit: edit.separate(whistle))

    @_checked
    def delete(self, whistle: Number) -> Json:
        return self._commit("deletion", lambda edit: edit.delete(whistle))

    @_checked
    def stretch(self, recording: str, hydrophone: str, time_s: tuple[Seconds, Seconds]) -> Json:
        lane = self.results.choose(recording, hydrophone)
        return self._commit("marking", lambda edit: edit.stretch(*lane, *sorted(time_s)))

    @_checked
    def name_type(self, call_type: Name, name: Annotated[Name, Field(min_length=1)]) -> Json:
        return self._commit("naming", lambda edit: sheets.rename(self._index, edit, call_type, name))

    @_checked
    def move_calls(self, calls: Annotated[list[Number], Field(min_length=1, max_length=500)], call_type: Name) -> Json:
        return self._commit("move", lambda edit: sheets.move(self._index, edit, calls, call_type))

    @_checked
    def undo(self) -> Json:
        log = self._index.log
        if not log.done:
            raise StenellaError("There is nothing to undo.")
        log.undo()
        return self._stepped(log.undone[-1].after)

    @_checked
    def redo(self) -> Json:
        log = self._index.log
        if not log.undone:
            raise StenellaError("There is nothing to redo.")
        log.redo()
        return self._stepped(log.done[-1].after)

    def _commit(self, action: str, make: Callable[[Edit], int | None]) -> Json:
        edit, asked = Edit(self._index), self._review.next_call()
        chosen = make(edit)
        for number, calls in edit.traced_calls.items():
            if asked and asked in calls and isinstance(verdict := edit.changes[number], Verdict):
                edit.changes[number] = replace(verdict, sampled=True, population=self._review.population)
        self._index.log.commit(action, edit.changes)
        return self._stepped({}) | {"chosen": chosen}

    def _stepped(self, changes: Changes) -> Json:
        """Take in a step. After an undo or a redo, which made these `changes`, a contour that it touched is chosen."""
        index = self._index
        index.update()
        self._saver.request()
        whistles = [whistle for number in changes for whistle in index.corrections.whistles_of.get(number, ())]
        found = [index.corrector.anchored.get(each) for each in changes.values() if isinstance(each, Verdict)]
        whistles += [each for at in found if at for each in at.matches if each not in index.corrections.removed]
        return self.review() | {"chosen": next(iter(whistles), None)}
