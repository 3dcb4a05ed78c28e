"""What the verdicts and edits change in the tracer's whistles and calls."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stenella.records import Contour
from stenella.results.calls import OF_WHISTLES, calls_table, standing
from stenella.results.lookup import rows_by
from stenella.results.review_anchors import Anchored, Anchors
from stenella.results.verdicts import LogEntry, ReviewLog, Verdict
from stenella.times import clock_times

if TYPE_CHECKING:
    from stenella.results.loading import StoredResults

Row = dict[str, Any]  # of whistles.csv, with None for a blank

CHANGED = ("call", "kind", "harmonic_of", "part_of", "label", "verdict")  # those that it may change on a traced row
_LINKS = ("harmonic_of", "part_of")
_LEAST_HARMONIC_RATIO = 1.7


@dataclass(slots=True)
class Corrections:
    """The calls that a review has touched, as they now are."""

    rows: dict[int, Row] = field(default_factory=dict)  # all their contours, by whistle
    drawn: dict[int, Contour] = field(default_factory=dict)  # the points of those that a person made
    removed: set[int] = field(default_factory=set)  # traced whistles that were deleted or replaced
    traced_calls: set[int] = field(default_factory=set)  # the numbers that these calls had in the tracer's table
    calls: pd.DataFrame = field(default_factory=pd.DataFrame)  # their rows of calls.csv
    whistles_of: dict[int, list[int]] = field(default_factory=dict)  # the contours of each verdict, by its number
    verdict_of: dict[int, Verdict] = field(default_factory=dict)  # the verdict on each of `traced_calls`

    @property
    def whistles(self) -> pd.DataFrame:
        table = pd.DataFrame(self.rows.values(), columns=None if self.rows else [*OF_WHISTLES, "verdict"])
        types = dict.fromkeys(("call", *_LINKS), "Int64") | {"whistle": int}
        return table.astype(types | dict.fromkeys(("start_s", "end_s", "snr_db", "level_db", "confidence"), float))

    @property
    def withdrawn_calls(self) -> set[int]:
        """Traced calls that were rejected, deleted or joined to others, and so lose their delays and positions."""
        return self.traced_calls - set(standing(self.calls)["call"])


class Corrector:
    """Applies verdicts to results that were opened `as_traced`. `whistles` needs the rows of every call concerned."""

    def __init__(self, traced: "StoredResults", whistles: pd.DataFrame, anchors: Anchors) -> None:
        self.traced, self.anchors, self._whistles = traced, anchors, whistles
        self._lanes = rows_by(whistles, "recording", "hydrophone")
        self.anchored: dict[Verdict, Anchored | None] = {}

    @classmethod
    def around(cls, traced: "StoredResults", entries: Iterable[LogEntry]) -> "Corrector":
        """Hold only the whistles near these entries, as a season's do not fit in memory."""
        anchors = Anchors(traced)
        parts = list(anchors.near(entries, traced.chunks("whistles", OF_WHISTLES)))
        return cls(traced, pd.concat(parts or [traced.read("whistles", OF_WHISTLES)], ignore_index=True), anchors)

    @cached_property
    def last(self) -> dict[str, int]:
        """The highest traced `whistle` and `call`. Those that a person adds are numbered on from there."""
        last = {"whistle": 0, "call": 0}
        for table in ("whistles", "calls"):
            for chunk in self.traced.chunks(table, last):
                last = {name: max(most, int(chunk[name].fillna(0).max())) for name, most in last.items()}
        return last

    def apply(self, verdicts: Mapping[int, Verdict]) -> Corrections:
        if new := [each for each in verdicts.values() if each not in self.anchored]:
            self.anchored |= dict(zip(new, self.anchors.find(new, self._whistles, self._lanes), strict=True))
        found = {number: at for number, each in verdicts.items() if (at := self.anchored[each])}
        traced = self.traced_rows({whistle for at in found.values() for whistle in at.matches})
        result = Corrections(traced_calls={row["call"] for row in traced.values()} - {None})
        result.removed = {whistle for number, at in found.items() if verdicts[number].edit for whistle in at.matches}
        result.rows = {whistle: dict(row) for whistle, row in traced.items() if whistle not in result.removed}
        heirs: dict[int, list[int]] = defaultdict(list)  # the drawn contours that stand in for a traced one
        for number, at in found.items():
            if verdicts[number].edit == "drawn":
                whistle = self.last["whistle"] + number
                result.rows[whistle] = self._drawn_row(whistle, at, [traced[each] for each in at.matches])
                result.drawn[whistle], result.whistles_of[number] = at.contour, [whistle]
                for each in at.matches:
                    heirs[each].append(whistle)
            elif kept := [each for each in at.matches if each not in result.removed]:
                result.whistles_of[number] = kept

        on_whistle = defaultdict(list)
        for number, whistles in result.whistles_of.items():
            for whistle in whistles:
                on_whistle[whistle].append(number)
        for calls, rows in self._grouped(verdicts, found, traced, result):
            numbers = sorted({number for row in rows for number in on_whistle[row["whistle"]]})
            members = {None, *(row["whistle"] for row in rows)}
            dangling = any(row[link] not in members for row in rows for link in _LINKS)
            if len(calls) > 1 or dangling or any(_regroups(verdicts[number]) for number in numbers):
                _relink(rows, heirs)
            own = {number: verdicts[number] for number in numbers}
            _describe(rows, own, result.whistles_of)
            is_call = calls or rows[0]["kind"] != "machine"
            call = self._survivor(calls, traced) if calls else self.last["call"] + numbers[0] if is_call else None
            for row in rows:
                row["call"] = call
        result.calls = self._calls(result)
        result.verdict_of = _traced_verdicts(verdicts, found, traced, result)
        return result

    def traced_rows(self, whistles: set[int]) -> dict[int, Row]:
        """The tracer's rows of these whistles, and of all others in their calls."""
        table = self._whistles
        chosen = table["whistle"].isin(whistles)
        rows = table[chosen | table["call"].isin(table["call"][chosen].dropna())].reindex(
            columns=[*OF_WHISTLES, "verdict"]
        )
        rows = rows.astype(dict.fromkeys(("call", *_LINKS), "Int64")).astype(object)
        return {row["whistle"]: row for row in rows.where(rows.notna(), None).to_dict("records")}

    def _drawn_row(self, whistle: int, at: Anchored, replaced: list[Row]) -> Row:
        from stenella.whistles import measure

        contour, part = at.contour, at.part
        model = min(replaced, key=is_secondary, default={})
        snr_db = None if contour.snr_db is None else float(10 * np.log10(np.mean(10 ** (contour.snr_db / 10))))
        has_level = None not in (snr_db, model.get("level_db"), model.get("snr_db"))
        return {
            **{name: model.get(name) for name in (*CHANGED, "db_re")},
            **{name: values.item() for name, values in measure([contour]).items()},
            **{"recording": part.recording, "hydrophone": part.hydrophone, "file": part.file, "whistle": whistle},
            **{"start_s": contour.start_s, "end_s": contour.end_s, "file_offset_s": part.in_file(contour.start_s)},
            "start_time": clock_times(self.traced.origin(part.recording), np.array([contour.start_s])).item() or None,
            "kind": model["kind"] if model.get("kind") in ("pulsed", "machine") else contour.kind,
            **({} if contour.band_hz is None else {"low_hz": contour.band_hz[0], "high_hz": contour.band_hz[1]}),
            "snr_db": snr_db,
            "level_db": model["level_db"] - model["snr_db"] + snr_db if has_level else None,  # over the same noise
            "confidence": 1.0,
        }

    def _grouped(
        self, verdicts: Mapping[int, Verdict], found: dict[int, Anchored], traced: dict[int, Row], result: Corrections
    ) -> list[tuple[list[int], list[Row]]]:
        """The connected components of contours: for each call, the traced calls that it holds and its rows."""
        from scipy.cluster.hierarchy import DisjointSet  # slow to import, and needed only after a review

        apart = {each for number, own in result.whistles_of.items() if verdicts[number].apart for each in own}
        # A node is a traced call or, negated, a whistle.
        groups = DisjointSet([*result.traced_calls, *(-whistle for whistle in result.rows)])
        for whistle, row in result.rows.items():
            if row["call"] and whistle not in apart:
                groups.merge(-whistle, row["call"])
        for number, own in result.whistles_of.items():
            verdict = verdicts[number]
            nodes = [-each for each in result.whistles_of.get(verdict.joins or 0, [])[:1]]
            nodes += [-each for each in own if _regroups(verdict) or not result.rows[each]["call"]]
            if verdict.edit and not verdict.apart:
                nodes += [traced[each]["call"] for each in found[number].matches if traced[each]["call"]]
            for node in nodes[1:]:
                groups.merge(nodes[0], node)
        return [
            (sorted(node for node in nodes if node > 0), [result.rows[-node] for node in sorted(nodes) if node < 0])
            for nodes in groups.subsets()
            if min(nodes) < 0
        ]

    @staticmethod
    def _survivor(calls: list[int], traced: dict[int, Row]) -> int:
        """Of joined calls, the one heard on most hydrophones keeps its number, delays and position."""
        if len(calls) == 1:
            return calls[0]
        return max(calls, key=lambda call: len({row["hydrophone"] for row in traced.values() if row["call"] == call}))

    @cached_property
    def _traced_calls(self) -> pd.DataFrame:
        chunks = self.traced.chunks("calls", ("call", "hydrophones"))
        parts = [chunk[chunk["call"].isin(self._whistles["call"].dropna())] for chunk in chunks]
        return pd.concat(parts or [self.traced.read("calls", ("call", "hydrophones"))]).set_index("call")

    def _calls(self, result: Corrections) -> pd.DataFrame:
        whistles = result.whistles
        listed = whistles["call"].isin(self._traced_calls.index) & (whistles["kind"] == "machine")
        calls = calls_table(whistles.assign(kind=whistles["kind"].mask(listed, "other")), pd.DataFrame())
        clearest = whistles.set_index("whistle").reindex(calls["whistle"])
        timed = self._traced_calls["hydrophones"].reindex(calls["call"]).to_numpy(float)  # some have only a delay
        hydrophones = np.fmax(calls["hydrophones"].to_numpy(float), timed).astype(int)
        return calls.assign(
            hydrophones=hydrophones, kind=clearest["kind"].to_numpy(), verdict=clearest["verdict"].to_numpy()
        )


def is_secondary(row: Row) -> bool:
    """Whether a contour is a harmonic or another part of a call that a main contour stands for."""
    return any(row[link] is not None for link in _LINKS)


def _regroups(verdict: Verdict) -> bool:
    return bool(verdict.edit or verdict.apart or verdict.joins)


def _relink(rows: list[Row], heirs: Mapping[int, list[int]]) -> None:
    """Leave a call with one main contour on each hydrophone, the lowest, and link the others within the call."""
    members = {row["whistle"] for row in rows}
    for row in rows:
        for link in _LINKS:
            targets = (row[link], *heirs.get(row[link], ()))
            row[link] = next((each for each in targets if each in members and each != row["whistle"]), None)
    for hydrophone in {row["hydrophone"] for row in rows}:
        own = sorted((row for row in rows if row["hydrophone"] == hydrophone), key=_middle_hz)
        main, *others = [row for row in own if not is_secondary(row)] or own
        main.update(dict.fromkeys(_LINKS))
        for row in others:
            together = row["start_s"] < main["end_s"] and row["end_s"] > main["start_s"]
            is_harmonic = together and _middle_hz(row) > _LEAST_HARMONIC_RATIO * _middle_hz(main)
            row["harmonic_of" if is_harmonic else "part_of"] = main["whistle"]


def _middle_hz(row: Row) -> float:
    return ((row["low_hz"] or 0) + (row["high_hz"] or 0)) / 2


def _describe(rows: list[Row], verdicts: dict[int, Verdict], whistles_of: dict[int, list[int]]) -> None:
    """Give one call's rows their verdict, kind and label. An answer on a harmonic or a part speaks only for that."""
    mains = {row["whistle"] for row in rows if not is_secondary(row)}
    answers = {whistle: each.answer for number, each in verdicts.items() for whistle in whistles_of[number]}
    answer = _latest((each for number, each in verdicts.items() if mains.intersection(whistles_of[number])), "answer")
    kind, label = (_latest(verdicts.values(), name) for name in ("kind", "label"))
    for row in rows:
        own = None if row["whistle"] in mains or answer in ("noise", "machine") else answers.get(row["whistle"])
        row["verdict"] = own or answer
        if row["verdict"] == "machine":
            row["kind"] = "machine"
        elif kind or (row["kind"], row["verdict"]) == ("machine", "whistle"):
            row["kind"] = kind or "whistle"
        if label is not None:
            row["label"] = label or None


def _latest(verdicts: Iterable[Verdict], name: str) -> Any:
    return next((value for each in list(verdicts)[::-1] if (value := getattr(each, name)) is not None), None)


def _traced_verdicts(
    verdicts: Mapping[int, Verdict], found: dict[int, Anchored], traced: dict[int, Row], result: Corrections
) -> dict[int, Verdict]:
    """For each of the tracer's own calls, an answer on whether it was real, and whether it was drawn at random."""
    answers: dict[int, Any] = {row["call"]: "noise" for row in traced.values()}  # if nothing is left of it
    for whistle, row in sorted(traced.items(), key=lambda item: not is_secondary(item[1])):
        if whistle in result.rows:
            answers[row["call"]] = result.rows[whistle]["verdict"]
    speaking: dict[int, Verdict] = {}
    for number, at in found.items():
        verdict = verdicts[number]
        for call in {traced[each]["call"] for each in at.matches} & result.traced_calls:
            if verdict.edit == "drawn":
                answers[call] = result.rows[result.whistles_of[number][0]]["verdict"]
            if verdict.sampled or call not in speaking:
                speaking[call] = verdict
    return {call: replace(each, answer=answers[call]) for call, each in speaking.items() if answers[call]}


def verdict_table(traced: "StoredResults") -> pd.DataFrame:
    """A row for each verdict, with the `whistle` that it is now on, if any."""
    verdicts = ReviewLog(traced.folder).verdicts
    whistles_of = Corrector.around(traced, verdicts.values()).apply(verdicts).whistles_of if verdicts else {}
    rows = [
        (
            *(whistles_of.get(number, [None])[0], each.answer, each.sampled, each.contour.confidence),
            *(str(each.path), each.channel, each.contour.start_s, each.given, each.edit),
        )
        for number, each in verdicts.items()
        if each.answer
    ]
    columns = ["whistle", "verdict", "sampled", "confidence", "path", "channel", "file_offset_s", "given", "edit"]
    return pd.DataFrame(rows, columns=columns).astype({"whistle": "Int64"})
