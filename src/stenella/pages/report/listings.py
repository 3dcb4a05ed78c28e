"""The report's tables, with every cell as text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stenella.ecology.encounters import encounter_table, number_encounters
from stenella.ecology.survey import Survey
from stenella.pages.report.shapes import Json, records
from stenella.phrases import length
from stenella.results.loading import StoredResults

_MOST_ROWS, _MOST_ENCOUNTERS = 300, 30
_LONGEST_TEXT = 600
_EXACT_M = 1e-4  # the sigma that the tables give to a position that was declared exact

_GROUPS = {"track": "Track", "side": "Side", "weight": "Weight", "abeam_time": "Abeam at", "abeam_s": "Abeam (s)"} | {
    "perpendicular_m": "Perpendicular distance (m)"
}
_ENCOUNTERS = {"encounter": "Encounter", "recording": "Recording", "start_time": "Start", "lasted": "Length"} | {
    "calls": "Calls",
    "positive_minutes": "Positive minutes",
    "species": "Species",
    "confidence": "Confidence",
}
_FILES = {"file": "File", "start_time": "Start", "start_from": "Dated from", "seconds": "Length (s)"} | {
    "rate_hz": "Rate (Hz)",
    "channels": "Channels",
    "gap_s": "Gap before (s)",
    "problem": "Problem",
    "note": "Note",
}
_HYDROPHONES = {
    "hydrophone": "Hydrophone",
    "analysed": "Analysed",
    "traced": "Calls traced",
    "calls": "Calls timed",
} | {
    "left_out": "Outliers",
    "residual_ms": "Median residual (ms)",
    "scatter_ms": "Scatter (ms)",
}
_ARRAY = {"hydrophone": "Hydrophone", "lat": "Latitude", "lon": "Longitude", "x_m": "East (m)", "y_m": "North (m)"} | {
    "z_m": "Up (m)",
    "moved_m": "Moved (m)",
    "clock_offset_s": "Clock offset (s)",
    "clock_drift_ppm": "Drift (ppm)",
}
_SIGMAS = {"x_m": "sigma_x_m", "y_m": "sigma_y_m", "z_m": "sigma_z_m", "perpendicular_m": "sigma_m"} | {
    "clock_offset_s": "clock_offset_sigma_s",
    "clock_drift_ppm": "clock_drift_sigma_ppm",
}


def groups(results: StoredResults) -> list[Json]:
    note = "A towed line can't always tell port from starboard; the weights say how far it could."
    return _listing("Groups abeam", results.groups, _GROUPS, note)


def encounters(survey: Survey, gap_minutes: float, named: pd.DataFrame) -> list[Json]:
    """The largest encounters. `named` is encounters.csv, which a species model may have added to."""
    note = f"An encounter ends after {gap_minutes:g} minutes without a call."
    if "species" in named and len(named):
        table, note = named, f"{note} The species are by the classifier that was given to the run."
    elif len(survey.calls):
        numbers = number_encounters(survey.calls, survey.effort, 60 * gap_minutes)
        table = encounter_table(survey.calls.assign(encounter=numbers), survey.origins)
        table = table if table["recording"].duplicated().any() else table[:0]  # else it would repeat the totals
    else:
        return []
    if len(table) > _MOST_ENCOUNTERS and "calls" in table:
        note += f" The {_MOST_ENCOUNTERS} with most calls, of {len(table):,}."
        table = table.nlargest(_MOST_ENCOUNTERS, "calls").sort_index()
    table = table.assign(lasted=list(map(length, table["end_s"] - table["start_s"])))
    return _listing("Encounters", table.drop(columns=["recording"] * (len(survey.origins) < 2)), _ENCOUNTERS, note)


def inputs(results: StoredResults, survey: Survey) -> list[Json]:
    files = results.files.sort_values("problem", kind="stable")
    files["seconds"] = files["frames"].astype(float) / files["rate_hz"].astype(float)
    seconds = (survey.effort["end_s"] - survey.effort["start_s"]).groupby(survey.effort["hydrophone"], sort=False).sum()
    hydrophones = pd.DataFrame({"hydrophone": seconds.index, "analysed": list(map(length, seconds))})
    hydrophones["traced"] = survey.heard["hydrophone"].value_counts().reindex(seconds.index, fill_value=0).to_numpy()
    array = results.hydrophones.drop_duplicates("hydrophone")
    if len(array):
        hydrophones = array.merge(hydrophones, "left", "hydrophone") if len(hydrophones) else array
    title = "The array as fitted" if "moved_m" in array else "The array"
    note = "Moving hydrophones are given where they began." * (len(array) < len(results.hydrophones))
    return [
        *_listing("Files", files, _FILES),
        *(_listing("Hydrophones", hydrophones, _HYDROPHONES) if len(hydrophones) > 1 else []),
        *_listing(title, array, _ARRAY, note),
    ]


def settings(results: StoredResults) -> Json:
    run = results.run
    given = {"stenella": run["stenella"], **run["settings"], "models": run.get("models", {})}
    rows = list(_flattened(given))[:_MOST_ROWS]
    return {"title": "Settings", "note": "run.json has them all.", "columns": ["Setting", "Value"], "rows": rows}


def _listing(title: str, table: pd.DataFrame, headings: Mapping[str, str], note: str = "") -> list[Json]:
    """The table in a list, or an empty list if it has no rows. A value with a sigma is given with it."""
    if table.empty:
        return []
    columns = [column for column in headings if column in table]
    more = f" The first {_MOST_ROWS} of {len(table):,}." if len(table) > _MOST_ROWS else ""
    more = more or (f" {len(table)} in all." if len(table) > 10 and not note else "")
    rows = [
        [_cell(column, row[column], row.get(_SIGMAS.get(column, ""))) for column in columns]
        for row in records(table.head(_MOST_ROWS))
    ]
    shapes = [
        "figure" if table[name].dtype.kind in "iuf" else "time" * name.endswith("time") or name for name in columns
    ]
    return [
        {"title": title, "note": note + more, "columns": [headings[name] for name in columns], "classes": shapes}
        | {"rows": rows}
    ]


def _cell(column: str, value: Any, sigma: float | None) -> str:
    if not isinstance(value, int | float):
        text = str(value or "")[:_LONGEST_TEXT]
        return re.sub(r"\.\d+", "", text.replace("T", " ")) if column.endswith("time") else text
    if column in ("lat", "lon"):
        text = f"{value:.6f}"
    elif sigma and np.isfinite(sigma) and not (column.endswith("_m") and sigma <= _EXACT_M):
        decimals = max(1 - int(np.floor(np.log10(sigma))), 0)  # two figures of the sigma
        text = f"{round(value, decimals) + 0.0:,.{decimals}f} ± {sigma:,.{decimals}f}"
    else:
        text = f"{value:,.0f}" if value == round(value) else f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"
    return text.replace("-", "−")


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value not in (None, [], ""):
            text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            yield [prefix + name, text[:_LONGEST_TEXT]]
