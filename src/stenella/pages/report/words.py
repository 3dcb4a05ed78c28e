"""The report's sentences and lists."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from stenella.pages.report.shapes import Json, records
from stenella.phrases import counted, length
from stenella.results.loading import StoredResults

_MOST_ROWS = 300
_LONGEST_TEXT = 600


def heading(results: StoredResults, totals: Json) -> Json:
    names = list(results.run["recordings"])
    parts = [names[0] if len(names) == 1 else f"{len(names):,} recordings"] if names else []
    if parts == [results.folder.name]:
        parts = []
    if period := _period(results):
        parts.append(period)
    if totals["effort_s"]:
        parts.append(_band(results))
    return {"title": results.folder.resolve().name, "subtitle": " · ".join(parts)}


def alerts(results: StoredResults) -> list[str]:
    unfinished = [] if results.run.get("complete", True) else ["The run has not finished. Repeat its command to go on."]
    problems = results.run.get("problems", [])
    more = [f"And {len(problems) - 5:,} more problems, which run.json lists."] if len(problems) > 5 else []
    return [*unfinished, *results.run.get("faults", [])[:20], *problems[:5], *more]


def findings(results: StoredResults) -> list[Json]:
    tables = [
        _listing(
            "Groups abeam",
            results.groups,
            {"track": "Track", "side": "Side", "weight": "Weight", "abeam_time": "Abeam at", "abeam_s": "Abeam (s)"}
            | {"perpendicular_m": "Perpendicular distance (m)", "sigma_m": "± (m)"},
            "A towed line can't always tell port from starboard; the weights say how far it could.",
        ),
        _listing("Species of each encounter", results.encounters, note="By the classifier that was given to the run."),
    ]
    return [table for table in tables if table["rows"]]


def inputs(results: StoredResults, whistles: Counter[str]) -> list[Json]:
    files = results.files.sort_values("problem", kind="stable")
    files["seconds"] = files["frames"].astype(float) / files["rate_hz"].astype(float)
    seconds = (
        (results.effort["end_s"] - results.effort["start_s"]).groupby(results.effort["hydrophone"], sort=False).sum()
    )
    hydrophones = pd.DataFrame({"hydrophone": seconds.index, "analysed": list(map(length, seconds))})
    hydrophones["whistles"] = [whistles[name] for name in seconds.index]
    if len(results.hydrophones):
        placed = results.hydrophones.drop_duplicates("hydrophone")
        placed = placed.drop(columns=["recording", "time_s"], errors="ignore")
        hydrophones = placed.merge(hydrophones, "left", "hydrophone") if len(hydrophones) else placed
    tables = [
        _listing(
            "Files",
            files,
            {"file": "File", "start_time": "Start", "start_from": "Dated from", "seconds": "Length (s)"}
            | {
                "rate_hz": "Rate (Hz)",
                "channels": "Channels",
                "gap_s": "Gap before (s)",
                "problem": "Problem",
                "note": "Note",
            },
        ),
        _listing("Hydrophones", hydrophones if len(hydrophones) > 1 else hydrophones[:0]),
    ]
    return [table for table in tables if table["rows"]]


def settings(results: StoredResults) -> Json:
    run = results.run
    given = {"stenella": run["stenella"], **run["settings"], "models": run.get("models", {})}
    rows = list(_flattened(given))[:_MOST_ROWS]
    return {"title": "Settings", "note": "run.json has them all.", "columns": ["Setting", "Value"], "rows": rows}


def methods(results: StoredResults, totals: Json) -> str:
    """A paragraph for a paper, which says only what this run did."""
    run, scale = results.run, results.scale
    product = f"stenella {run['stenella']}"
    sentences = ["The recordings were simulated."] if run.get("simulated") else []
    if run.get("command") == "convert":
        return f"{totals['whistles']:,} sounds were imported from another tool's files and measured with {product}."
    if totals["effort_s"]:
        sentences.append(
            f"We analysed {length(totals['effort_s'])} of audio from {counted(totals['hydrophones'], 'hydrophone')} "
            f"with {product}, from {_band(results)}, in Hann frames of {1000 * scale.frame_s:g} ms with 50% overlap."
        )
        sentences.append(_tracing(run["settings"]))
        sentences.append(
            f"This gave {counted(totals['whistles'], 'whistle contour')}"
            + (f" of {counted(totals['calls'], 'call')}" if totals["hydrophones"] > 1 else "")
            + ", not counting harmonics or machine sounds."
        )
        if len(results.hydrophones):
            sentences.append(
                "Each call's delay between hydrophones was found by sliding its contour over the other spectrograms, "
                "and refined by coherent matching with a search for Doppler stretch."
            )
    if totals["positions"]:
        speed = run.get("sound_speed_m_s")
        sentences.append(
            ("Positions" if totals["effort_s"] else f"Positions were found with {product} from given delays. They")
            + " were fitted to the delays by robust least squares"
            + (f" at a sound speed of {speed:.5g} m/s" if speed else "")
            + ", with covariances that include the stated errors of the array, and were linked into tracks by a GM-PHD "
            f"filter. Of {counted(totals['calls'], 'call')}, {totals['located']:,} could be located, "
            f"in {counted(totals['tracks'], 'track')}."
        )
    return " ".join(sentences) or f"{product} analysed nothing."


def without_folders(results: StoredResults, texts: Json) -> Json:
    """Take out the folders that hold the inputs, since a page that is mailed need not show its author's."""
    shared = os.path.commonprefix(results.files["file"].dropna().tolist())  # noqa: RUF071  (cut back to a folder)
    named = [text for text in results.run["settings"].values() if isinstance(text, str)]
    folders = {Path(text).parent for text in (f"{shared}_", *named) if Path(text).is_absolute()}
    encoded = json.dumps(texts)
    for folder in sorted((f"{each}{os.sep}" for each in folders if each.name), key=len, reverse=True):
        encoded = encoded.replace(json.dumps(folder)[1:-1], "")
    return json.loads(encoded)


def _tracing(settings: Json) -> str:
    tracker = "a Gaussian-mixture probability hypothesis density (GM-PHD) filter"
    if settings.get("contours"):
        return "Contours were imported from another tool."
    if settings.get("tracer") == "ahmed":
        return f"Peaks of the de-clicked, normalised spectrogram were tracked by {tracker}, following Ahmed (2012)."
    weights = " with weights fitted to our own data" if settings.get("model") else ""
    return (
        f"Spectrograms were normalised for background noise and clicks, and ridges found in them{weights} were "
        f"tracked over frequency and chirp rate by {tracker}, after Ahmed (2012)."
    )


def _listing(title: str, table: pd.DataFrame, headings: Mapping[str, str] | None = None, note: str = "") -> Json:
    headings = headings or {column: _heading(column) for column in table.columns}
    headings = {column: heading for column, heading in headings.items() if column in table}
    rows = records(table.head(_MOST_ROWS), tuple(headings)) if len(table) else []
    more = f" The first {_MOST_ROWS} of {len(table):,}." if len(table) > _MOST_ROWS else ""
    more = more or (f" {len(table)} in all." if len(table) > 10 else "")
    return {
        "title": title,
        "note": note + more,
        "columns": list(headings.values()),
        "figures": [heading for column, heading in headings.items() if table[column].dtype.kind in "iuf"],
        "rows": [[_cell(column, value) for column, value in row.items()] for row in rows],
    }


def _heading(column: str) -> str:
    name, _, unit = column.rpartition("_")
    text = f"{name} ({unit})" if unit in ("s", "ms", "m", "ppm") else column
    return (text if text[1:2] == " " else text.capitalize()).replace("_", " ")


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, int | float):
        return str(value or "")[:_LONGEST_TEXT]
    if column in ("lat", "lon"):
        return f"{value:.6f}"
    text = f"{value:,.0f}" if value == round(value) else f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"
    return text.replace("-", "−")


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value not in (None, [], ""):
            text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            yield [prefix + name, text[:_LONGEST_TEXT]]


def _period(results: StoredResults) -> str:
    days = []
    for name, end_s in results.effort.groupby("recording")["end_s"].max().items():
        if origin := results.origin(str(name)):
            days += [origin.date(), (origin + timedelta(seconds=end_s - 1e-3)).date()]
    return " to ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in (min(days), max(days)))) if days else ""


def _band(results: StoredResults) -> str:
    low_hz, high_hz = results.scale.low_hz, results.scale.high_hz
    if len(results.timeline):
        high_hz = min(high_hz, results.timeline["rate_hz"].max() / 2)
    return f"{low_hz / 1000:g} to {high_hz / 1000:.3g} kHz" if high_hz > 3000 else f"{low_hz:g} to {high_hz:.0f} Hz"
