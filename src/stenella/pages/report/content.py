"""Everything that the report shows, at a size that does not grow with the run."""

from collections.abc import Sequence
from pathlib import Path

from stenella.ecology.daylight import LocalClock
from stenella.ecology.detectability import fit_detectability
from stenella.ecology.summary_settings import SummarySettings, read_summary, survey_with_clocks
from stenella.ecology.survey import Survey
from stenella.ecology.time_series import KINDS
from stenella.pages.report import array_figures, listings, timelines, words
from stenella.pages.report.histograms import MEASUREMENTS, histograms
from stenella.pages.report.methods import methods
from stenella.pages.report.pictures import pictures
from stenella.pages.report.shapes import Json
from stenella.pages.report.tally import WhistleTally
from stenella.results.activity import covered_s
from stenella.results.loading import StoredResults

_MOST_NOTES = 200


def run_content(results: StoredResults, earlier: Json) -> Json:
    """The report of one results folder. `earlier` is the content of the report that it replaces."""
    counts = results.counts()
    delays = array_figures.delays_by_recording(
        results, by_bearing=len(results.groups) > 0 or not counts["calls_placed"]
    )
    content, survey, clocks = _over_time(results.folder, [results], delays, counts)
    tally = WhistleTally(results, ("db_re", *(column for column, _, _ in MEASUREMENTS)))
    scene, gallery, missing = pictures(results, tally, earlier)
    for picture in [*gallery, *filter(None, [scene])]:
        picture["clock"] = timelines.page_clock(clocks.get(picture["recording"], LocalClock(None)))
    whistles = tally.whistles.rows.query("kind != 'pulsed'") if tally.whistles.total else tally.whistles.rows
    content["totals"] |= {
        "files": len(results.files),
        "problems": int(results.files["problem"].notna().sum()),
        "machines": tally.machines.total,
        "least_animals": results.run.get("least_animals"),
    }
    alerts = words.alerts(results)
    about_inputs = {
        "inputs": listings.inputs(results, survey),
        "alerts": alerts,
        "notes": [note for note in results.run.get("notes", ())[:_MOST_NOTES] if note not in alerts] + missing,
        "settings": listings.settings(results),
    }
    return content | {
        "traced": results.run.get("command") != "locate",
        "scene": scene,
        "gallery": gallery,
        "map": array_figures.chart(results),
        "measured": len(whistles) if len(tally.whistles.rows) < tally.whistles.total else None,
        "measurements": histograms(whistles),
        "findings": listings.groups(results),
        **words.without_folders(results, about_inputs),
    }


def summary_content(folder: Path) -> Json:
    """The report of a summary of several results folders, which has only what `summarize` works out."""
    summary = read_summary(folder)
    return _over_time(folder, list(map(StoredResults, summary["folders"])), {}, {})[0] | {"notes": summary["notes"]}


def _over_time(
    folder: Path, folders: Sequence[StoredResults], delays: dict[str, Json], counts: dict[str, int]
) -> tuple[Json, Survey, dict[str, LocalClock]]:
    """What both kinds of report have, with the settings of the folder's summary if it has one."""
    chosen = read_summary(folder).get("settings")
    settings, first = chosen or SummarySettings(), folders[0]
    survey, clocks = survey_with_clocks(folders, settings)
    model = fit_detectability(survey.noise, survey.probes)
    kinds = survey.calls["kind"].value_counts()
    names = {name for each in folders for known in each.run["recordings"].values() for name in known["hydrophones"]}
    totals = counts | {
        "effort_s": sum(covered_s(survey.effort).values()),
        "recordings": len(survey.origins),
        "hydrophones": len(names or set(first.hydrophones["hydrophone"])),
        "calls": len(survey.calls),
        "rejected": survey.rejected,
        **{f"{kind}_calls": int(kinds.get(kind, 0)) for kind in KINDS},
    }
    clock = next(iter(clocks.values()), LocalClock(None))
    named = first.encounters if first.folder == folder else first.encounters[:0]
    content = {
        "title": folder.resolve().name,
        "subtitle": words.subtitle(first, survey, clocks),
        "simulated": any(each.run.get("simulated") for each in folders),
        "totals": totals,
        "recordings": timelines.recordings(survey, clocks, delays, model, settings.level_db),
        "recall": model and timelines.recall_curve(survey, model),
        "encounters": listings.encounters(survey, settings.gap_minutes, named),
        "methods": methods(folders, survey, totals, summary=chosen, clock=clock, recall_fitted=model is not None),
    }
    return content, survey, clocks
