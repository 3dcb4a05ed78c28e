"""What the strip and the lanes show of a recording."""

import numpy as np

from stenella.pages.report import shapes
from stenella.pages.report.shapes import Json
from stenella.pages.viewer.index import Index
from stenella.results.activity import counted, effort_between, merged
from stenella.results.calls import standing
from stenella.results.review_stretches import placed_stretches

_OVERVIEW_STEPS = 360
_MOST_CONTOURS, _MOST_BOXES = 500, 2000  # in one answer; beyond the first, whistles are shown by their boxes
_MOST_GAPS = 200


def overview(index: Index, recording: str) -> Json:
    """A whole recording in equal steps. A click on a step leads to `landing_s`: its first call, or its first sound."""
    results, (start_s, end_s) = index.traced, index.extent_s(recording)
    calls_s = standing(index.calls[index.calls["recording"] == recording])["start_s"].to_numpy(float)
    effort = results.effort[results.effort["recording"] == recording]
    edges_s = np.linspace(start_s, max(end_s, start_s + 1e-3), _OVERVIEW_STEPS + 1)
    on_s, off_s = merged(*effort[["start_s", "end_s"]].to_numpy(float).T)
    first_call_s = np.append(calls_s, np.inf)[np.searchsorted(calls_s, edges_s[:-1])]
    first_sound_s = np.maximum(np.append(on_s, np.inf)[np.searchsorted(off_s, edges_s[:-1], "right")], edges_s[:-1])
    landing_s = np.where(first_call_s < edges_s[1:], first_call_s, first_sound_s)
    top_hz = results.highest_hz(recording)
    return {
        "name": recording,
        "hydrophones": results.run["recordings"][recording]["hydrophones"],
        "clock": shapes.clock(results, recording),
        "start_s": start_s,
        "end_s": end_s,
        "first_s": calls_s[0] if len(calls_s) else start_s,
        "top_hz": top_hz,
        "usual_top_hz": np.fmin(shapes.usual_top_hz(counted(index.sample(recording))), top_hz),
        "calls": np.histogram(calls_s, edges_s)[0],
        "effort_s": effort_between(effort, edges_s),
        "landing_s": np.where(landing_s < edges_s[1:], landing_s, np.nan),
    }


def in_view(index: Index, recording: str, start_s: float, end_s: float) -> Json:
    """The contours in a stretch, the calls that have none, the gaps in the audio, and what is fully annotated."""
    whistles = index.between(recording, start_s, end_s)
    contours = index.contours_of(whistles["whistle"]) if len(whistles) <= _MOST_CONTOURS else {}
    columns = tuple(dict.fromkeys((*shapes.WHISTLE_COLUMNS, "verdict", "label")))
    rows = shapes.records(whistles.iloc[:: len(whistles) // _MOST_BOXES + 1], columns)
    rows = [row | {"drawn": row["whistle"] in index.corrections.drawn} for row in rows]
    calls = index.calls[index.calls["start_s"].between(start_s, end_s) & index.calls["whistle"].isna()]
    calls = calls[calls["recording"] == recording]
    stretches = [
        {"hydrophone": part.hydrophone, "time_s": part.in_recording(np.array([each.start_s, each.end_s]))}
        for _, each, part in placed_stretches(index.anchors, index.log)
        if part.recording == recording
    ]
    return {
        "whistles": shapes.outlines(rows, contours, max(end_s - start_s, 1e-6) / 2000),
        "total": len(whistles),
        "untraced": shapes.records(calls.iloc[:: len(calls) // _MOST_BOXES + 1], ("call", "start_s")),
        "stretches": stretches,
        "gaps": _gaps(index, recording, start_s, end_s),
    }


def neighbour(index: Index, recording: str, time_s: float, later: bool, call: int) -> int | None:
    """The call after or before the present `call` or, with none, after or before a time."""
    calls = index.calls[index.calls["recording"] == recording]
    numbers = calls["call"].to_numpy()
    if len(present := np.flatnonzero(numbers == call)):
        row = present[0] + (1 if later else -1)
    else:
        row = np.searchsorted(calls["start_s"], time_s) - (not later)
    return int(numbers[row]) if 0 <= row < len(numbers) else None


def _gaps(index: Index, recording: str, start_s: float, end_s: float) -> list[Json]:
    gaps = []
    for hydrophone in index.traced.run["recordings"][recording]["hydrophones"] if len(index.traced.timeline) else ():
        parts = index.anchors.parts(recording, hydrophone, start_s, end_s)
        edges_s = np.array([start_s, *(edge for part in parts for edge in (part.start_s, part.end_s)), end_s])
        own = [pair for pair in edges_s.reshape(-1, 2) if pair[1] - pair[0] > (end_s - start_s) / _MOST_GAPS]
        gaps += [{"hydrophone": hydrophone, "time_s": pair} for pair in own]
    return gaps
