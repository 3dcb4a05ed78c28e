"""What the report draws over time, for each recording."""

from collections.abc import Mapping

import numpy as np

from stenella.ecology.daylight import LocalClock
from stenella.ecology.detectability import Detectability, rows_holding
from stenella.ecology.levels import level_unit
from stenella.ecology.survey import Survey
from stenella.ecology.time_series import Conditions, DielPattern, conditions, diel_pattern, time_series
from stenella.pages.report.shapes import Json
from stenella.results.activity import covered_s

_MOST_LISTED, _MOST_DRAWN = 200, 24  # recordings
_STEPS, _STEPS_IF_SHORT = 400, 60
_LEAST_NOISE_S = 180  # a shorter recording has too few minutes of noise to draw
_RECALL_STEP_DB = 2


def page_clock(clock: LocalClock) -> Json | None:
    """The local time of second 0, written as if it were UTC so that no browser moves it, and the name of its zone."""
    if clock.origin is None:
        return None
    zone = clock.fixed_zone()
    return {"epoch_s": clock.local_s(np.zeros(1))[0], "zone": zone and str(zone).removesuffix(":00").replace("-", "−")}


def recordings(
    survey: Survey,
    clocks: Mapping[str, LocalClock],
    delays: Mapping[str, Json],
    model: Detectability | None,
    level_db: float | None,
) -> list[Json]:
    """The recordings with most calls. The first of them have figures, and the others only totals."""
    calls, effort_s = survey.calls["recording"].value_counts().to_dict(), covered_s(survey.effort)
    names = sorted({**effort_s, **calls, **delays}, key=lambda name: -calls.get(name, 0))[:_MOST_LISTED]
    listed = []
    for rank, name in enumerate(names):
        clock = clocks.get(name, LocalClock(None))
        totals = {"name": name, "clock": page_clock(clock), "calls": calls.get(name, 0), "effort_s": effort_s.get(name)}
        figures = _figures(survey, name, clock, model, level_db) | delays.get(name, {}) if rank < _MOST_DRAWN else {}
        listed.append(totals | figures)
    return listed


def recall_curve(survey: Survey, model: Detectability) -> Json:
    """The share of the simulated whistles that was found, by their level above the half-recall level, and the fit."""
    rows = rows_holding(survey.noise, survey.probes)
    half_db = -model.spread_db * np.log(max(2 * model.ceiling - 1, 1e-3))  # above the threshold
    above_db = survey.probes["level_db"].to_numpy(float) - model.thresholds_db[rows] - half_db
    known = (rows >= 0) & np.isfinite(above_db)
    steps, members = np.unique(np.rint(above_db[known] / _RECALL_STEP_DB), return_inverse=True)
    counts, found = np.bincount(members), np.bincount(members, survey.probes["found"].to_numpy(float)[known])
    curve_db = np.linspace(above_db[known].min(), above_db[known].max(), 60)
    return {
        "above_db": steps * _RECALL_STEP_DB,
        "counts": counts,
        "found": (found / counts).round(3),
        "curve_db": curve_db.round(2),
        "curve": model.chance(curve_db + half_db).round(3),
    }


def _figures(survey: Survey, name: str, clock: LocalClock, model: Detectability | None, level_db: float | None) -> Json:
    series = time_series(survey, name, clock, _STEPS_IF_SHORT)
    if series and np.ptp(series.edges_s) > 3600:
        series = time_series(survey, name, clock, _STEPS)
    if not series:
        return {}
    edges_s = series.edges_s
    timeline = {"first_s": edges_s[0], "step_s": edges_s[1] - edges_s[0], "effort_s": series.effort_s.round(3)}
    figures: Json = {
        "timeline": timeline | {"calls": {kind: each for kind, each in series.calls.items() if each.any()}}
    }
    if np.ptp(edges_s) >= _LEAST_NOISE_S and (heard := conditions(survey, name, edges_s, model, level_db)):
        figures["conditions"] = _conditions(heard)
    if np.ptp(edges_s) > 3600 and (pattern := diel_pattern(survey, name, clock)):
        figures["diel"] = _diel(pattern) | {"zone": str(clock.zone) if clock.has_zone else None}
    return figures


def _conditions(heard: Conditions) -> Json:
    return {
        "hydrophone": heard.hydrophone,
        "unit": level_unit(heard.db_re),
        "noise_db": heard.noise_db.round(1),
        "bands_hz": heard.bands_hz,
        "bands_db": heard.bands_db.round(1),
        **{name: values.round(3 if name == "recall" else 1) for name, values in heard.recall.items()},
    }


def _diel(pattern: DielPattern) -> Json:
    return {
        "days": pattern.days,
        "rates": pattern.rates().round(3),
        "calls": np.nansum(pattern.totals["calls"], axis=0),
        "effort_s": pattern.totals["effort_s"].sum(axis=0).round(3),
        "sun_days": pattern.sun_days,
        "sun_hours": pattern.sun_hours.round(3),
    }
