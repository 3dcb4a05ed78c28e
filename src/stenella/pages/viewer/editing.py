"""The steps that a person can take on calls and contours, each turned into changes to the review's log."""

from dataclasses import replace
from typing import Any

import numpy as np

from stenella.errors import StenellaError
from stenella.pages.report.shapes import Json, records
from stenella.pages.viewer import reshaping
from stenella.pages.viewer.index import Index
from stenella.records import Contour
from stenella.results.corrections import is_secondary
from stenella.results.review_stretches import placed_stretches
from stenella.results.verdicts import Answer, LogEntry, MarkedStretch, Verdict
from stenella.whistles.boxes import Box

_FARTHEST_JOINED_S = 30.0


class Edit:
    """One step. Its methods fill `changes`, which are committed together, and return the whistle to show next."""

    def __init__(self, index: Index) -> None:
        self._index, self._verdicts = index, index.log.verdicts
        self._last_number = index.log.last_number
        self.changes: dict[int, LogEntry | None] = {}
        self.traced_calls: dict[int, set[int]] = {}  # those of the tracer's calls that each changed verdict is on

    def describe(self, whistle: int, **fields: Any) -> int:
        """Set fields of `Verdict`, such as the answer or the label, for the whole call of a contour."""
        row = self._index.whistle(whistle)
        rows = records(self._index.members(row["call"])) if row["call"] else [row]
        numbers = {number for each in rows for number in self._numbers_on(each["whistle"])}
        mains = [each for each in rows if not is_secondary(each)] or [row]
        if not any(self._numbers_on(each["whistle"]) for each in mains):
            numbers.add(self._mark(next((each for each in mains if each["hydrophone"] == row["hydrophone"]), mains[0])))
        for number in numbers:
            self._put(number, replace(self._verdict(number), **fields))
        return whistle

    def box(self, recording: str, hydrophone: str, box: Box) -> int:
        """Add the contour that a box holds."""
        return self._add(recording, hydrophone, reshaping.boxed(self._index.traced, recording, hydrophone, box))

    def draw(self, recording: str, hydrophone: str, stroke: Contour, reach_hz: float, whistle: int | None) -> int:
        """Redraw a stretch of the chosen contour if the stroke begins or ends on it, and otherwise add a contour."""
        traced = self._index.traced
        line = reshaping.drawn(traced, recording, hydrophone, stroke, reach_hz)
        if whistle and (row := self._index.whistle(whistle))["hydrophone"] == hydrophone:
            contour = self._contour(row)
            if row["recording"] == recording and reshaping.touches(line, contour, reach_hz, traced.scale):
                return self._reshape([row], reshaping.spliced(contour, line))
        return self._add(recording, hydrophone, line)

    def trim(self, whistle: int, time_s: float) -> int:
        """Cut off the shorter end of a contour, and of its harmonics."""
        row = self._index.whistle(whistle)
        side = int(time_s < (row["start_s"] + row["end_s"]) / 2)
        for harmonic in self._harmonics(row):
            pieces = reshaping.cut(self._contour(harmonic), time_s)
            if not (kept := pieces[side]):
                self._delete([harmonic], answer=None)
            elif pieces[1 - side]:
                self._reshape([harmonic], kept)
        return self._reshape([row], self._halves(row, time_s)[side])

    def split(self, whistle: int, time_s: float) -> int:
        """Make a call of its own of all that follows a moment in a call, on this contour's hydrophone."""
        row = self._index.whistle(whistle)
        first, second = self._halves(row, time_s)
        leader = self._whistle_to_number(self._reshape([row], second, copy=True, apart=True, joins=None))
        for other in self._beside(row):
            before, after = reshaping.cut(self._contour(other), time_s)
            if before and after:
                self._reshape([other], after, copy=True, apart=True, joins=leader)
                self._reshape([other], before)
            elif after:
                number = self._mark(other)
                self._put(number, replace(self._verdict(number), apart=True, joins=leader))
        return self._reshape([row], first)

    def join(self, whistle: int, other: int) -> int:
        """Make one contour of two that follow each other, and one call of any others, such as a harmonic or a loop."""
        rows = sorted(map(self._index.whistle, (whistle, other)), key=lambda row: row["start_s"])
        first, second = rows
        if whistle == other or first["recording"] != second["recording"]:
            raise StenellaError("Choose two contours of one recording to join.")
        if second["start_s"] - first["end_s"] > _FARTHEST_JOINED_S:
            raise StenellaError(f"These are more than {_FARTHEST_JOINED_S:g} s apart, too far to be one call.")
        if first["hydrophone"] == second["hydrophone"]:
            where = self._index.traced, first["recording"], first["hydrophone"]
            if joined := reshaping.joined(*where, *map(self._contour, rows)):
                return self._reshape(rows, joined)
        if first["call"] is not None and first["call"] == second["call"]:
            raise StenellaError("These are in one call already, and do not follow each other closely.")
        own, theirs = map(self._mark, rows)
        if self._verdict(theirs).joins:
            own, theirs = theirs, own
        self._put(own, replace(self._verdict(own), answer="whistle"))
        self._put(theirs, replace(self._verdict(theirs), answer="whistle", joins=own))
        return whistle

    def separate(self, whistle: int) -> int:
        """Take a contour and its harmonics out of their call, to be a call of their own."""
        row = self._index.whistle(whistle)
        harmonics = self._harmonics(row)
        if not row["call"] or len(self._index.members(row["call"])) <= 1 + len(harmonics):
            raise StenellaError("This contour is a call of its own already.")
        leader = self._mark(row)
        for number, verdict in self._verdicts.items():
            if verdict.joins == leader:
                self._put(number, replace(verdict, joins=None))
        for number in (leader, *map(self._mark, harmonics)):
            self._put(number, replace(self._verdict(number), apart=True, joins=None if number == leader else leader))
        return whistle

    def delete(self, whistle: int) -> None:
        """Remove a contour and its harmonics from one hydrophone."""
        row = self._index.whistle(whistle)
        self._delete([row, *self._harmonics(row)], answer="noise")

    def stretch(self, recording: str, hydrophone: str, start_s: float, end_s: float) -> None:
        """Mark a stretch as fully annotated, taking in any that it overlaps. With no length, unmark the one there."""
        anchors, marking = self._index.anchors, end_s > start_s
        for number, old, part in placed_stretches(anchors, self._index.log):
            from_s, to_s = part.in_recording(old.start_s), part.in_recording(old.end_s)
            if (part.recording, part.hydrophone) == (recording, hydrophone) and from_s <= end_s and to_s >= start_s:
                self.changes[number] = None
                start_s, end_s = (min(start_s, from_s), max(end_s, to_s)) if marking else (start_s, end_s)
        for part in anchors.parts(recording, hydrophone, start_s, end_s) if marking else ():
            edges_s = part.in_file(np.clip([start_s, end_s], part.start_s, part.end_s)).round(6).tolist()
            if edges_s[1] > edges_s[0]:
                self.changes[self._new_number()] = MarkedStretch(*edges_s, **anchors.audio_of(part))
        if not self.changes:
            raise StenellaError("Drag across recorded sound to mark it, or click a marked stretch to unmark it.")

    def _add(self, recording: str, hydrophone: str, contour: Contour) -> int:
        """A new contour stands in for those on the same sound."""
        rows = records(self._index.between(recording, contour.start_s, contour.end_s))
        rows = [row for row in rows if row["hydrophone"] == hydrophone]
        contours, anchors = self._index.contours_of([row["whistle"] for row in rows]), self._index.anchors
        same, _ = anchors.matches(contour, contours, drawn=True)
        return self._reshape([row for row in rows if row["whistle"] in same], contour, (recording, hydrophone))

    def _reshape(
        self, rows: list[Json], contour: Contour, lane: tuple[str, str] | None = None, copy: bool = False, **fields: Any
    ) -> int:
        """Put a drawn contour in the place of these or, with `copy`, beside them. It keeps what was said of them."""
        numbers = [number for row in rows for number in self._numbers_on(row["whistle"], alone=True)]
        originals = [each for row in rows for each in self._originals(row)]
        answer: Answer = "machine" if rows and all(row["kind"] == "machine" for row in rows) else "whistle"
        new = self._anchored(lane or (rows[0]["recording"], rows[0]["hydrophone"]), contour, originals)
        old = max(map(self._verdict, numbers), key=lambda each: each.sampled, default=new)
        kept = {name: getattr(old, name) for name in ("sampled", "population", "apart", "joins", "kind", "label")}
        kept |= {} if copy else {"call_type": old.call_type, "names_type": old.names_type}
        number = numbers[0] if numbers and not copy else self._new_number()
        for dropped in () if copy else numbers[1:]:
            self.changes[dropped] = None
            for follower in (each for each, verdict in self._verdicts.items() if verdict.joins == dropped):
                if follower not in numbers:
                    self._put(follower, replace(self._verdict(follower), joins=number))
        if len(rows) > 1:  # it is apart from the tracer's calls only if all its pieces were
            kept["apart"] = len(numbers) == len(rows) and all(self._verdicts[each].apart for each in numbers)
        self._put(number, replace(new, answer=answer, edit="drawn", **kept | fields), originals)
        return self._index.corrector.last["whistle"] + number

    def _delete(self, rows: list[Json], answer: Answer | None) -> None:
        """Drop what was drawn, and strike out the traced contours unless another drawn one still replaces them."""
        numbers = [number for row in rows for number in self._numbers_on(row["whistle"], alone=True)]
        self.changes |= dict.fromkeys(numbers)
        anchored = self._index.corrector.anchored
        others = [anchored[each] for number, each in self._verdicts.items() if each.edit and number not in numbers]
        replaced = {whistle for at in others if at for whistle in at.matches}
        if originals := [each for row in rows for each in self._originals(row) if each not in replaced]:
            first = self._index.traced.contours_of(originals[:1])[originals[0]]
            new = self._anchored((rows[0]["recording"], rows[0]["hydrophone"]), first, originals[1:])
            old = max((self._verdicts[each] for each in numbers), key=lambda each: each.sampled, default=new)
            new = replace(new, answer=answer, edit="deleted", sampled=old.sampled, population=old.population)
            self._put(self._new_number(), new, originals)

    def _mark(self, row: Json) -> int:
        """The number of a verdict on a contour. One that says nothing yet is made if there is none."""
        if numbers := self._numbers_on(row["whistle"], alone=True):
            return numbers[-1]
        confidence = 1.0 if row["confidence"] is None else row["confidence"]
        contour = replace(self._contour(row), snr_db=None, confidence=confidence, kind=row["kind"])
        number = self._new_number()
        self._put(number, self._anchored((row["recording"], row["hydrophone"]), contour, []), [row["whistle"]])
        return number

    def _anchored(self, lane: tuple[str, str], contour: Contour, originals: list[int]) -> Verdict:
        anchors = self._index.anchors
        part = anchors.part_at(*lane, contour.start_s, contour.end_s)
        traced = [replace(each, snr_db=None) for each in self._index.traced.contours_of(originals).values()]
        own, *replaces = (replace(each, time_s=part.in_file(each.time_s)) for each in (contour, *traced))
        return Verdict(None, own, **anchors.audio_of(part), replaces=tuple(replaces))

    def _put(self, number: int, verdict: Verdict, whistles: list[int] | None = None) -> None:
        """Change a verdict, which is on these traced whistles or, by default, on the same ones as before."""
        if whistles is None and number not in self.traced_calls:
            at = self._index.corrector.anchored[self._verdicts[number]]
            whistles = at.matches if at else []
        if whistles is not None:
            rows = self._index.corrector.traced_rows(set(whistles))
            self.traced_calls[number] = {row["call"] for row in rows.values()}
        self.changes[number] = verdict

    def _verdict(self, number: int) -> Verdict:
        changed = self.changes.get(number)
        return changed if isinstance(changed, Verdict) else self._verdicts[number]

    def _numbers_on(self, whistle: int, *, alone: bool = False) -> list[int]:
        """The verdicts on a contour or, with `alone`, those that are on no other."""
        on = self._index.corrections.whistles_of.items()
        return [number for number, whistles in on if whistle in whistles and not (alone and whistles[1:])]

    def _originals(self, row: Json) -> list[int]:
        """The traced whistles that a contour is, or stands in for."""
        if row["whistle"] not in self._index.corrections.drawn:
            return [row["whistle"]]
        at = self._index.corrector.anchored[self._verdicts[self._whistle_to_number(row["whistle"])]]
        return at.matches if at else []

    def _whistle_to_number(self, whistle: int) -> int:
        return whistle - self._index.corrector.last["whistle"]

    def _new_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def _contour(self, row: Json) -> Contour:
        if not (contour := self._index.contours_of([row["whistle"]]).get(row["whistle"])):
            raise StenellaError("This sound is only a box. Trace it first, with `stenella run AUDIO --contours FILE`.")
        return contour

    def _halves(self, row: Json, time_s: float) -> tuple[Contour, Contour]:
        first, second = reshaping.cut(self._contour(row), time_s)
        if not (first and second):
            raise StenellaError("Click on the contour, away from its ends.")
        return first, second

    def _beside(self, row: Json) -> list[Json]:
        """The other contours of its call on its hydrophone."""
        rows = records(self._index.members(row["call"])) if row["call"] else []
        return [each for each in rows if each["hydrophone"] == row["hydrophone"] and each["whistle"] != row["whistle"]]

    def _harmonics(self, row: Json) -> list[Json]:
        return [each for each in self._beside(row) if each["harmonic_of"] == row["whistle"]]
