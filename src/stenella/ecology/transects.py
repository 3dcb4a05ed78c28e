"""A towed survey's groups and effort, in the flat form that R's Distance package reads.

Miller, Rexstad, Thomas, Marshall and Laake (2019), "Distance sampling in R", Journal of Statistical Software 89(1).
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.results.activity import merged
from stenella.results.loading import StoredResults
from stenella.settings.site import SiteSettings
from stenella.site.geometry import Route
from stenella.site.reading import read_site
from stenella.site.timebase import Timebase
from stenella.tables import Table, read_table
from stenella.times import zone_named

COLUMNS = (
    *("Region.Label", "Area", "Sample.Label", "Effort", "object", "distance"),
    *("flag", "recording", "track", "abeam_s", "abeam_time", "perpendicular_m", "sigma_m", "calls"),
)
_ALIASES = {
    "transect": ("sample_label", "line", "name"),
    "start_time": ("start", "begin", "begin_time"),
    "end_time": ("end", "stop", "stop_time"),
    "region": ("region_label", "stratum"),
    "area_km2": ("area",),
}
_LONGEST_BREAK_S = 600.0  # with no list of transects, a longer break in the effort starts a new one


def is_towed(results: StoredResults) -> bool:
    return bool(results.run["settings"].get("ship") or len(results.groups))


def distance_table(folders: Sequence[StoredResults], transects: Path | None = None) -> pd.DataFrame:
    """Return a row for each group, and one for each transect that has none. `Effort` and `distance` are in metres.

    The effort is the length of the array's path while it was on a transect, audio was analysed and the GPS was logged.
    A group that came abeam at another time has a `flag` and no `distance`, so that Distance leaves it out.
    """
    listed = _read_transects(transects) if transects else None
    legs, groups = [], []
    for results in folders:
        for recording, own_legs, own_groups in _recordings(results, listed):
            prefix = f"{results.folder.name}/" * (len(folders) > 1) + f"{recording}/"
            names = own_legs["Sample.Label"] if listed is not None else prefix + own_legs["Sample.Label"]
            legs.append(own_legs.assign(**{"Sample.Label": names}))
            groups.append(own_groups.assign(**{"Sample.Label": own_groups.pop("leg").map(names)}))
    if not any(each["Effort"].sum() for each in legs):
        raise StenellaError(
            "No audio was analysed on a transect while the GPS was logged. Check their times and zones."
        )
    lines = pd.concat(legs).groupby("Sample.Label", sort=False, as_index=False)
    samples = lines.agg({"Region.Label": "first", "Area": "first", "Effort": "sum"}).query("Effort > 0")
    # A recording that was never on effort has no transect for its flagged groups, so they go under the first.
    passed = (
        pd.concat(groups).astype({"Sample.Label": object}).fillna({"Sample.Label": samples["Sample.Label"].iloc[0]})
    )
    table = samples.merge(passed, "left", "Sample.Label")
    counted = table["track"].notna() & table["flag"].isna()
    numbered = {"object": counted.cumsum().where(counted), "distance": table["perpendicular_m"].where(counted)}
    return table.assign(Effort=table["Effort"].round(1), **numbered).reindex(columns=COLUMNS)


def _read_transects(path: Path) -> Table:
    table = read_table(path, ["transect"], ["start_s", "end_s", *list(_ALIASES)[1:]], aliases=_ALIASES)
    if not any(f"start_{kind}" in table and f"end_{kind}" in table for kind in ("time", "s")):
        raise StenellaError(f"{path} needs each transect's start_time and end_time, or start_s and end_s.")
    return table


def _recordings(results: StoredResults, listed: Table | None) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield each recording's legs and groups. A leg is one window of time on a transect."""
    stored = results.run["settings"]
    settings = SiteSettings(**{name: stored[name] for name in SiteSettings.model_fields if name in stored})
    zone = zone_named(stored["timezone"]) if stored.get("timezone") else None
    likeliest = results.groups.sort_values("weight", ascending=False, kind="stable").drop_duplicates("track")
    for recording in results.run["recordings"]:
        timebase = Timebase(results.origin(recording), zone)
        route = read_site(settings, timebase.origin, zone).hydrophones[0].route
        logged_s = _logged_s(route)
        own = results.effort[results.effort["recording"] == recording]
        # Delays from another program come with no effort, so all of the log counts.
        heard_s = (
            np.column_stack(merged(*own[["start_s", "end_s"]].to_numpy(float).T)) if len(results.effort) else logged_s
        )
        effort_s = _common(heard_s, logged_s)
        legs = _listed_legs(listed, timebase) if listed is not None else _unbroken_legs(effort_s)
        windows_s = legs[["start_s", "end_s"]].to_numpy(float)
        steps_m = np.linalg.norm(np.diff(route.position_m[:, :2], axis=0), axis=1)
        run_m = np.append(0, np.nancumsum(steps_m))
        on_effort_s = (effort_s.clip(*window_s) for window_s in windows_s)
        legs["Effort"] = [np.diff(np.interp(each, route.time_s, run_m)).sum() for each in on_effort_s]
        groups = likeliest[likeliest["recording"] == recording].sort_values("abeam_s")
        abeam_s, used = groups["abeam_s"].to_numpy(float), np.flatnonzero(legs["Effort"] > 0)
        flags = {"outside the GPS log": logged_s, "outside the effort": heard_s, "between transects": windows_s[used]}
        outside = [_away_s(abeam_s, each).min(axis=1, initial=np.inf) > 0 for each in flags.values()]
        flag = np.array([*flags, None], object)[np.argmax([*outside, np.ones(len(groups), bool)], axis=0)]
        nearest = used[_away_s(abeam_s, windows_s[used]).argmin(axis=1)] if len(used) else -1
        yield recording, legs, groups.assign(flag=flag, leg=nearest)


def _listed_legs(listed: Table, timebase: Timebase) -> pd.DataFrame:
    kind = "time" if "start_time" in listed and "end_time" in listed else "s"
    start_s, end_s = (
        timebase.seconds(listed.times(column, required=True), listed.name)
        if kind == "time"
        else listed.numbers(column, required=True)
        for column in (f"start_{kind}", f"end_{kind}")
    )
    listed.check(end_s <= start_s, f"end_{kind}", "is not after the start")
    order, overlaps = np.argsort(start_s, kind="stable"), np.zeros(len(listed), bool)
    overlaps[order[1:]] = start_s[order[1:]] < end_s[order[:-1]]
    listed.check(overlaps, f"start_{kind}", "is before the end of another transect")
    labels = {
        "Sample.Label": listed.text("transect", required=True),
        "Region.Label": listed.text("region", required=True) if "region" in listed else "survey",
        "Area": listed.numbers("area_km2", required=True) if "area_km2" in listed else 0.0,
    }
    return pd.DataFrame({"start_s": start_s, "end_s": end_s, **labels})


def _unbroken_legs(effort_s: np.ndarray) -> pd.DataFrame:
    start_s, end_s = merged(effort_s[:, 0], effort_s[:, 1], _LONGEST_BREAK_S)
    labels = {"Sample.Label": np.arange(1, len(start_s) + 1).astype(str), "Region.Label": "survey", "Area": 0.0}
    return pd.DataFrame({"start_s": start_s, "end_s": end_s, **labels})


def _logged_s(route: Route) -> np.ndarray:
    """The (start, end) of each stretch in which the array's position is known."""
    known = np.isfinite(route.position_m).all(axis=1)
    firsts, stops = np.flatnonzero(np.diff(known, prepend=False, append=False)).reshape(-1, 2).T
    return np.column_stack([route.time_s[firsts], route.time_s[stops - 1]])


def _common(first_s: np.ndarray, second_s: np.ndarray) -> np.ndarray:
    """The (start, end) of the stretches that lie in both sets."""
    clipped_s = np.concatenate([first_s[:0], *(first_s.clip(*each) for each in second_s)])
    return clipped_s[clipped_s[:, 1] > clipped_s[:, 0]]


def _away_s(time_s: np.ndarray, stretches_s: np.ndarray) -> np.ndarray:
    """How far each time is from each stretch: (time, stretch)."""
    return np.abs(time_s[:, None] - time_s[:, None].clip(*stretches_s.T))
