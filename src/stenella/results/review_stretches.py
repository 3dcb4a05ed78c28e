"""Stretches that a person has marked as fully annotated: the tracer's recall in them, and their true contours."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from stenella.records import Contour
from stenella.results.calls import OF_WHISTLES
from stenella.results.loading import StoredResults
from stenella.results.review_anchors import Anchors, FilePart
from stenella.results.verdicts import MarkedStretch, ReviewLog


@dataclass(frozen=True, slots=True)
class AnnotatedStretch:
    """A part of an audio file with every true contour in it. All times count from the start of the file."""

    path: Path
    channel: int  # counted from 1
    start_s: float
    end_s: float
    contours: list[Contour]  # machines included


def placed_stretches(anchors: Anchors, log: ReviewLog) -> Iterator[tuple[int, MarkedStretch, FilePart]]:
    """The marked stretches whose audio is in the present run, with their numbers."""
    for number, stretch in log.stretches.items():
        if part := anchors.part_of(stretch):
            yield number, stretch, part


def sounding(whistles: pd.DataFrame, stretch: MarkedStretch, part: FilePart) -> pd.DataFrame:
    """The rows of whistles.csv that overlap a stretch."""
    start_s, end_s = part.in_recording(stretch.start_s), part.in_recording(stretch.end_s)
    near = whistles[(whistles["end_s"] > start_s) & (whistles["start_s"] < end_s)]
    return near[(near["recording"] == part.recording) & (near["hydrophone"] == part.hydrophone)]


def annotated_stretches(folder: str | Path) -> list[AnnotatedStretch]:
    """Return a reviewed folder's fully annotated stretches, with the contours as the review left them."""
    log = ReviewLog(folder)
    if not log.stretches:
        return []
    results = StoredResults(folder)
    anchors, columns = Anchors(results), [*OF_WHISTLES, "verdict"]
    parts = list(anchors.near(log.stretches.values(), results.chunks("whistles", columns)))
    whistles = pd.concat(parts or [results.read("whistles", columns)]).reindex(columns=columns)
    found = []
    for _, stretch, part in placed_stretches(anchors, log):
        rows = sounding(whistles[whistles["verdict"] != "noise"], stretch, part)
        traced = results.contours_of(rows["whistle"])
        rows = rows[rows["whistle"].isin(traced)]
        index = {whistle: at for at, whistle in enumerate(rows["whistle"])}
        contours = [
            replace(
                traced[whistle],
                time_s=part.in_file(traced[whistle].time_s),
                kind=kind,
                harmonic_of=index.get(harmonic_of),
                part_of=index.get(part_of),
            )
            for whistle, kind, harmonic_of, part_of in rows[["whistle", "kind", "harmonic_of", "part_of"]].to_numpy()
        ]
        path = anchors.audio_of(part)["path"]
        found.append(AnnotatedStretch(path, stretch.channel, stretch.start_s, stretch.end_s, contours))
    return found
