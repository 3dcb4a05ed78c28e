"""`summarize`: presence, encounters, noise and recall over time, from one or more results folders."""

import json
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from stenella import __version__
from stenella.ecology.daylight import LocalClock
from stenella.ecology.detectability import fit_detectability
from stenella.ecology.encounters import encounter_table, number_encounters
from stenella.ecology.presence import Bin, presence_tables, with_clock_times
from stenella.ecology.species import read_model, write_species
from stenella.ecology.summary_settings import SummarySettings, read_summary, survey_with_clocks
from stenella.ecology.transects import distance_table, is_towed
from stenella.errors import StenellaError
from stenella.pages.notebook import Summary
from stenella.pages.report import write_report
from stenella.phrases import counted
from stenella.results import csvtext, edits
from stenella.results.folder import locked, read_run, replacing, write_run
from stenella.results.loading import StoredResults
from stenella.results.schema import REPORT, RUN, SUMMARY, SUMMARY_TABLES
from stenella.settings.run import File, among

_TABLES = (*SUMMARY_TABLES, "encounters")
_ROWS_AT_ONCE = 50_000


def summarize(
    folders: File | StoredResults | Iterable[File | StoredResults],
    output: File | None = None,
    *,
    bin: Bin | None = None,
    site: tuple[float, float] | None = None,
    timezone: str | None = None,
    local_zone: str | None = None,
    gap_minutes: float | None = None,
    level_db: float | None = None,
    transects: File | None = None,
) -> Summary:
    """Count calls against effort, and give the noise and the recall, in bins of local time.

    One folder's summary is written into it, and its report is brought up to date. Several folders need an `output`,
    which gets a report of its own.

    Args:
        bin: `minute`, `hour` (the default) or `day`.
        site: The latitude and longitude, for sunrise and sunset. By default those of the array, if it has any.
        timezone: The zone of clock times that state none, as for `run`.
        local_zone: The zone of local time. By default that of the recorder's clock, unless it is UTC, and otherwise the
            whole hour nearest to the site's solar time.
        gap_minutes: The silence that ends an encounter; 30 by default.
        level_db: The received level for which `recall` is given. By default, the median of the calls found.
        transects: For a towed survey, a table of each `transect` with its `start_time` and `end_time`.
    """
    settings = among(SummarySettings, locals())
    given = [folders] if isinstance(folders, str | PathLike | StoredResults) else folders
    paths = {(each.folder if isinstance(each, StoredResults) else Path(each)).resolve(): None for each in given}
    results = list(map(StoredResults, paths))
    target = _target(list(paths), output)
    in_place = target.resolve() in paths
    with locked(target):
        written = (read_run(target) if in_place else read_summary(target)).get("tables", {})
        summary = _write(results, target, settings, written)
        if in_place:
            digests = {name: digest for name, digest in summary["tables"].items() if name in (*_TABLES, "species")}
            write_run(target, read_run(target) | {"tables": written | digests})
        write_report(target)
    return Summary(target)


def refresh_summary(results: StoredResults) -> None:
    """Repeat an earlier summary of a folder whose tables have just been written afresh."""
    if earlier := read_summary(results.folder):
        _write([results], results.folder, earlier["settings"], None)


def _target(paths: Sequence[Path], output: File | None) -> Path:
    if not paths:
        raise StenellaError("Give at least one results folder.")
    if output is None or Path(output).resolve() in paths:
        if len(paths) > 1:
            raise StenellaError("A summary of several folders needs a folder of its own. Name one with -o.")
        return Path(output or paths[0])
    target = Path(output)
    if (target / RUN).exists() or ((target / REPORT).exists() and not (target / SUMMARY).exists()):
        raise StenellaError(f"{target} holds other results. Name another folder for the summary.")
    return target


def _write(
    results: Sequence[StoredResults], target: Path, settings: SummarySettings, written: Mapping[str, str] | None
) -> dict[str, Any]:
    """Write the tables and summary.json. A table that differs from its digest in `written` is first copied."""
    survey, clocks = survey_with_clocks(results, settings)
    model = fit_detectability(survey.noise, survey.probes)
    tables = presence_tables(survey, clocks, settings.bin, model, settings.level_db)
    numbers = number_encounters(survey.calls, survey.effort, 60 * settings.gap_minutes)
    tables["encounters"] = encounter_table(survey.calls.assign(encounter=numbers), survey.origins)
    notes = [*survey.notes, *_notes(results, clocks, tables["presence"])]
    try:
        tables |= _distances(results, settings.transects)
    except StenellaError as error:  # the other tables are still worth having, unless this one was asked for
        if settings.transects and written is not None:
            raise
        notes.append(f"There is no table for distance sampling: {str(error).rstrip('.')}.")
    if "distances" in tables and (flagged := int(tables["distances"]["flag"].count())):
        notes.append(f"In distances.csv, {counted(flagged, 'group')} came abeam off effort, which `flag` marks.")
    in_place = target.resolve() == results[0].folder.resolve()
    species = in_place and results[0].run["settings"].get("species")
    classifier = read_model(Path(species)) if species else None
    if written is not None:
        replaced = [*_TABLES, "species"] if classifier else _TABLES
        notes += edits.keep_edited(target, {name: written.get(name, "") for name in replaced})
    for name in _TABLES:
        if name in tables:
            _write_table(target / f"{name}.csv", tables[name], clocks)
        else:
            (target / f"{name}.csv").unlink(missing_ok=True)
    if classifier:
        write_species(target, classifier, 60 * settings.gap_minutes)
    clock = next(iter(clocks.values()), LocalClock(None))
    summary = {
        "stenella": __version__,
        "folders": [] if in_place else [str(each.folder) for each in results],
        "settings": settings.model_dump(mode="json"),
        "local_zone": str(clock.zone),
        "site": clock.site,
        "counts": {"calls": len(survey.calls), "encounters": len(tables["encounters"]), "probes": len(survey.probes)},
        "recall": model and {"spread_db": round(model.spread_db, 2), "ceiling": round(model.ceiling, 4)},
        "notes": notes,
        "tables": edits.digests(target),
    }
    with replacing(target / SUMMARY) as file:
        file.write(json.dumps(summary, indent=2).encode() + b"\n")
    return summary


def _distances(results: Sequence[StoredResults], transects: Path | None) -> dict[str, pd.DataFrame]:
    towed = list(filter(is_towed, results))
    if transects and not towed:
        raise StenellaError("--transects is for a towed survey, whose run had --array and --ship.")
    return {"distances": distance_table(towed, transects)} if towed else {}


def _write_table(path: Path, table: pd.DataFrame, clocks: Mapping[str, LocalClock]) -> None:
    with replacing(path) as file:
        csvtext.write_header(file, list(table))
        for first in range(0, len(table), _ROWS_AT_ONCE):
            part = table.iloc[first : first + _ROWS_AT_ONCE]
            csvtext.write_rows(file, with_clock_times(part, clocks) if "local_time" in part else part, list(table))


def _notes(results: Sequence[StoredResults], clocks: Mapping[str, LocalClock], presence: pd.DataFrame) -> list[str]:
    """What the tables leave blank, and why."""
    undated = sum(clock.origin is None for clock in clocks.values())
    zoneless = sum(not clock.has_zone for clock in clocks.values()) - undated
    zoned = next((clock for clock in clocks.values() if clock.has_zone), None)
    deaf = int(presence["deaf"].sum())
    notes = {
        f"Local time is {zoned and zoned.zone}; --local-zone sets another.": zoned,
        "The light is blank: give --site LAT LON.": zoned and not zoned.has_light,
        f"With no time zone for {counted(zoneless, 'recording')}, local time is the recorder's own and the light is "
        "blank. Give the zone to which it was set with --timezone.": zoneless,
        f"With no date for {counted(undated, 'recording')}, bins count from the first sample.": undated,
        "The effort of imported detections is unknown, so bins with no calls are blank.": any(
            each.run.get("command") == "convert" for each in results
        ),
        "Recall was measured with simulated whistles, added to a sample of this audio.": presence["deaf"].notna().any(),
        f"The recorder was much deafer than usual in {counted(deaf, 'bin')}, which `deaf` marks.": deaf,
        "Recall is blank. It is measured when this version of stenella traces more than a few seconds of audio.": (
            presence["deaf"].isna().all()
        ),
    }
    return [note for note, applies in notes.items() if applies]
