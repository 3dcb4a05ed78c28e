"""The report's heading and alerts, and the removal of folders from its text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from stenella.ecology.daylight import LocalClock
from stenella.ecology.survey import Survey
from stenella.results.health_table import health_notes
from stenella.results.loading import StoredResults

_MOST_PROBLEMS, _MOST_FAULTS = 5, 20


def subtitle(results: StoredResults, survey: Survey, clocks: Mapping[str, LocalClock]) -> str:
    names = list(survey.origins)
    parts = [names[0] if len(names) == 1 else f"{len(names):,} recordings"] if names else []
    parts = [] if parts == [results.folder.name] else parts
    return " · ".join(filter(None, [*parts, _period(survey, clocks), band(results) * bool(len(survey.effort))]))


def alerts(results: StoredResults) -> list[str]:
    unfinished = [] if results.run.get("complete", True) else ["The run has not finished. Repeat its command to go on."]
    problems = results.run.get("problems", [])
    more = [f"And {len(problems) - _MOST_PROBLEMS:,} more problems, which run.json lists."]
    faulty = results.health[results.health["fault"] != "low rate"]  # that was the user's choice, and gets only a note
    shown = problems[:_MOST_PROBLEMS] + more * (len(problems) > _MOST_PROBLEMS)
    return [*unfinished, *results.run.get("faults", [])[:_MOST_FAULTS], *shown, *health_notes(faulty)]


def band(results: StoredResults) -> str:
    low_hz, high_hz = results.scale.low_hz, results.scale.high_hz
    if len(results.timeline):
        high_hz = min(high_hz, results.timeline["rate_hz"].max() / 2)
    return f"{low_hz / 1000:g} to {high_hz / 1000:.3g} kHz" if high_hz > 3000 else f"{low_hz:g} to {high_hz:.0f} Hz"


def without_folders(results: StoredResults, texts: Any) -> Any:
    """Take the folders out of the paths in nested text, since a page that is mailed need not show its author's.

    A folder keeps as many of its last names as it takes to tell its files from others of the same name.
    """
    files = _paths(results.files["file"].dropna())
    others = _paths([*results.run["settings"].values(), *results.timeline["path"].unique(), str(results.report)])
    depth = 0
    while max(Counter(path.parts[-depth - 1 :] for path in files).values(), default=1) > 1:
        depth += 1
    short = {str(path.parent): "" for path in others if path.is_absolute() and path.parent.name}
    for folder in {path.parent for path in files if path.parent.name}:
        kept = folder.relative_to(folder.anchor).parts[-depth:] if depth else ()
        short[str(folder)] = "".join(f"{name}/" for name in kept)
    folders = sorted(short, key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w./\\-])({'|'.join(map(re.escape, folders))})[/\\]")

    def shortened(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: shortened(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(shortened, value))
        return pattern.sub(lambda found: short[found[1]], value) if isinstance(value, str) else value

    return shortened(texts) if folders else texts


def _paths(values: Iterable[object]) -> set[PurePath]:
    """The text among these values as paths, of this system or another."""
    return {(PureWindowsPath if "\\" in text else PurePosixPath)(text) for text in values if isinstance(text, str)}


def _period(survey: Survey, clocks: Mapping[str, LocalClock]) -> str:
    """The first and last local date."""
    extents = survey.effort.groupby("recording").agg(start_s=("start_s", "min"), end_s=("end_s", "max"))
    local_s = [
        clocks[name].local_s(np.array([start_s, end_s - 1e-3]))
        for name, start_s, end_s in extents.itertuples()
        if name in clocks and clocks[name].origin
    ]
    days = [np.datetime64(int(each(local_s)), "s").item().date() for each in (np.min, np.max)] if local_s else []
    return " to ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in days))
