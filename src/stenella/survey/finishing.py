"""From a full journal to a finished folder: tables, positions, run.json and the report."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from stenella.recordings.times import iso
from stenella.report import write_report
from stenella.results import csvtext
from stenella.results.findings import Findings
from stenella.results.folder import write_run, write_table
from stenella.results.journal import Journal
from stenella.settings.run import RunSettings
from stenella.survey.inputs import Inputs, Progress
from stenella.survey.listing import files_table, timeline_table
from stenella.survey.seams import stitched
from stenella.survey.tabulating import Tables

_LOCATED = ("positions", "tracks", "groups", "hydrophones")


def describe_recordings(inputs: Inputs) -> dict[str, Any]:
    return {
        "recordings": {
            recording.name: {"start_time": iso(recording.origin), "hydrophones": recording.hydrophones}
            for recording in inputs.recordings
        },
        "notes": list(dict.fromkeys(note for site in inputs.sites.values() for note in site.assumptions)),
    }


def finish(
    folder: Path, journal: Journal, inputs: Inputs, settings: RunSettings, run: dict[str, Any], progress: Progress
) -> set[str]:
    """Write everything, marking run.json complete last of all. Returns the paths of the files that failed."""
    done, total = 0, journal.count()

    def spans(recording: str) -> Iterator[Findings]:
        nonlocal done
        for packed in journal.findings(recording):
            yield Findings.unpacked(packed)
            done += 1
            progress("Writing tables", done, total)

    with Tables(folder) as tables:
        for recording in inputs.recordings:
            tables.add(recording, inputs.sites.get(recording.name), stitched(spans(recording.name), settings.scale))
    files = files_table(inputs, tables.problems)
    write_table(folder, "files", files)
    write_table(folder, "timeline", timeline_table(inputs.recordings, folder))
    failed = {str(file.path) for _, file in inputs.listed() if file.failed} | set(tables.problems)
    troubles = [
        (file, problem) for file, problem in zip(files["file"], files["problem"], strict=True) if pd.notna(problem)
    ]

    located, notes = _located(folder, inputs, progress)
    for name in _LOCATED:
        write_table(folder, name, located.get(name, {}))
    counts = dict(tables.counts)
    if inputs.sites:
        run = run | {"sound_speed_m_s": next(iter(inputs.sites.values())).medium.speed_m_s}
        counts |= {
            "calls_placed": located["positions"]["call"].nunique(),
            "tracks": located["tracks"]["track"].nunique(),
        }
    notes = [*run["notes"], *notes, *(f"{file}: {problem}." for file, problem in troubles if file not in failed)]
    run = run | {
        "notes": list(dict.fromkeys(notes)),
        "problems": [*run["problems"], *(f"{file}: {problem}." for file, problem in troubles if file in failed)],
        "counts": counts,
        "complete": True,
    }
    write_run(folder, run | {"plan": None})  # the report reads it; a plan is recorded only once all is written
    progress("Writing the report", 0, 1)
    write_report(folder)
    write_run(folder, run)
    return failed


def _located(folder: Path, inputs: Inputs, progress: Progress) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Locate from delays.csv as it was written, so that `stenella locate` on it gives the same positions."""
    if not inputs.sites:
        return {}, []
    from stenella.survey.locating import locate_recordings

    progress("Locating", 0, 1)
    located = locate_recordings(csvtext.read_csv(folder / "delays.csv"), inputs.sites)
    return located.tables, list(located.notes)
