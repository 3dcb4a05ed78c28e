"""From a full journal to a finished folder: tables, positions, run.json and the report."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from stenella.ecology.levels import MICROPASCAL
from stenella.ecology.species import read_model, write_species
from stenella.errors import StenellaError
from stenella.pages.report import write_report
from stenella.pipeline.summary import refresh_summary
from stenella.pipeline.tabulation import tabulate
from stenella.recordings.health import AudioFault
from stenella.recordings.inputs import Inputs, Progress
from stenella.results import edits
from stenella.results.file_tables import file_notes, files_table, timeline_table
from stenella.results.folder import check_closed, write_run, write_table
from stenella.results.health_table import health_notes, health_table
from stenella.results.journal import Journal
from stenella.results.loading import StoredResults
from stenella.results.review_tables import apply_review, discard_traced_copies
from stenella.results.schema import CATALOG_FILES, COLUMNS, SPECIES_TABLES
from stenella.settings.run import RunSettings
from stenella.settings.site import SiteSettings
from stenella.times import iso

_LOCATED = ("positions", "tracks", "groups", "bearings", "unplaced", "hydrophones")


def describe_recordings(inputs: Inputs) -> dict[str, Any]:
    return {
        "recordings": {
            recording.name: {"start_time": iso(recording.origin), "hydrophones": recording.hydrophones}
            for recording in inputs.recordings
        },
        "notes": [*inputs.notes, *dict.fromkeys(note for site in inputs.sites.values() for note in site.assumptions)],
    }


def finish(
    folder: Path,
    journal: Journal,
    inputs: Inputs,
    settings: RunSettings,
    run: dict[str, Any],
    progress: Progress,
    *,
    workers: int | None = 1,
    complete: bool = True,
) -> set[str]:
    """Write everything from the spans that the journal holds. Returns the paths of the files that failed."""
    check_closed(folder)
    run = copy.deepcopy(run)
    run["notes"][:0] = edits.keep_edited(folder, run.pop("tables", {}))
    write_run(folder, run)  # without digests, which do not hold while the tables are replaced
    run["notes"] += _unused(settings)
    discard_traced_copies(folder)
    run["notes"] += _discard_catalog(folder)
    tables = tabulate(folder, journal, inputs, settings, workers, progress)
    run["counts"] = dict(tables.counts)
    failed = _list_files(folder, inputs, tables.problems, run)
    _list_health(folder, inputs, tables.faults, settings, run)
    progress("Locating", 0, 1)
    _locate(folder, inputs, tables.arrivals, settings, run)
    run["faults"] = [*sorted(tables.wiring_faults), *run.get("faults", ())]
    apply_review(StoredResults(folder, being_written=True, as_traced=True), run)
    counts = StoredResults(folder, being_written=True).counts()
    run["counts"] |= {name: counts[name] for name in counts if inputs.sites or name not in ("calls_placed", "tracks")}
    _name_species(folder, settings.species, run)
    refresh_summary(StoredResults(folder, being_written=True))
    run |= {"notes": list(dict.fromkeys(run["notes"])), "complete": complete, "tables": edits.digests(folder)}
    write_run(folder, run | {"plan": None})  # for the report; the plan says that nothing at all is left to write
    progress("Writing the report", 0, 1)
    write_report(folder)
    write_run(folder, run)
    return failed


def _unused(settings: RunSettings) -> list[str]:
    given = [name for name in SiteSettings.model_fields if name in settings.model_fields_set and not settings.array]
    return [f"--{name.replace('_', '-')} has no effect without --array: nothing was located." for name in given]


def _discard_catalog(folder: Path) -> list[str]:
    """Its call numbers will no longer hold. The names that were given to types are kept with the verdicts."""
    stale = [path for name in CATALOG_FILES if (path := folder / name).exists()]
    for path in stale:
        path.unlink()
    return ["The calls were numbered afresh, so run `stenella catalog` again."] * bool(stale)


def _list_files(folder: Path, inputs: Inputs, problems: dict[str, str], run: dict[str, Any]) -> set[str]:
    """A file with an unclear time is analysed all the same, so its problem is only a note."""
    files = files_table(inputs, problems)
    write_table(folder, "files", files)
    write_table(folder, "timeline", timeline_table(inputs.recordings, folder))
    failed = {file.shown for _, file in inputs.listed() if file.failed} | set(problems)
    for file, problem in files[["file", "problem"]].dropna().itertuples(index=False):
        run["problems" if file in failed else "notes"].append(f"{file}: {problem}.")
    run["notes"] += file_notes(files)
    return failed


def _list_health(
    folder: Path, inputs: Inputs, faults: Mapping[str, list[AudioFault]], settings: RunSettings, run: dict[str, Any]
) -> None:
    """The notes come first, since the terminal shows only a few."""
    parts = [health_table(recording, faults[recording.name], settings.scale.high_hz) for recording in inputs.recordings]
    table = pd.concat([part for part in parts if len(part)] or [pd.DataFrame(columns=COLUMNS["health"])])
    write_table(folder, "health", table)
    run["notes"][:0] = health_notes(table)


def _locate(
    folder: Path, inputs: Inputs, arrivals: Mapping[str, pd.DataFrame], settings: RunSettings, run: dict[str, Any]
) -> None:
    tables: dict[str, pd.DataFrame] = {}
    if inputs.sites:
        from stenella.ecology.source_levels import OF_WHISTLES, with_source_levels
        from stenella.pipeline.localization import locate_run

        run["sound_speed_m_s"] = next(iter(inputs.sites.values())).medium.speed_m_s
        whistles = StoredResults(folder, being_written=True, as_traced=True).read(
            "whistles", {"recording", "hydrophone", "call", "kind", "start_s", *OF_WHISTLES}
        )
        try:
            located = locate_run(
                arrivals, inputs.sites, whistles[whistles["kind"] != "machine"], preset=settings.preset
            )
        except StenellaError as error:  # the contours and delays are still worth having
            run["problems"].append(f"No call could be placed: {error}")
        else:
            tables = dict(located.tables)
            if (whistles["db_re"] == MICROPASCAL).any():
                tables["positions"] = with_source_levels(tables["positions"], tables["hydrophones"], whistles)
            run["notes"] += located.notes
            run |= {"faults": located.faults, **located.facts}
    for name in dict.fromkeys([*_LOCATED, *tables]):
        write_table(folder, name, tables.get(name, {}))


def _name_species(folder: Path, model: Path | None, run: dict[str, Any]) -> None:
    if model:
        run["counts"]["encounters"] = write_species(folder, read_model(model))["species"].value_counts().to_dict()
        return
    for name in SPECIES_TABLES:  # their whistle numbers may no longer hold
        (folder / f"{name}.csv").unlink(missing_ok=True)
