"""calls.csv, the one table that everything counts from, and the totals of a results folder."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from stenella.results.schema import CALL_MEASUREMENTS, COLUMNS

# What `calls_table` takes from whistles.csv and from delays.csv.
OF_WHISTLES = (
    *("recording", "whistle", "hydrophone", "call", "kind", "harmonic_of", "part_of", "start_s", "end_s"),
    *("start_time", "snr_db", "level_db", "db_re", "confidence", "label", *CALL_MEASUREMENTS),
)
OF_DELAYS = ("recording", "call", "time_s", "reference", "hydrophone", "kind", "confidence")

_ECHO_DB = 8.0  # a part this much fainter than its call's clearest contour is taken for an echo, and not a loop
_MOST_OVERLAP = 0.25  # of a part's duration; one that lies more beside another is a sideband or a second voice


def calls_table(whistles: pd.DataFrame, delays: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each call in these rows of whistles.csv and delays.csv, which must hold their calls whole.

    A call is described as the hydrophone with its clearest contour heard it. One that is known only by its delays has
    no contour and no duration. Machines are not calls.
    """
    whistles = whistles.reindex(columns=OF_WHISTLES).dropna(subset="call").astype({"call": int})
    delays = delays.reindex(columns=OF_DELAYS).astype({"call": int})
    traced = _traced(whistles)
    timed = _timed(delays[~delays["call"].isin(whistles["call"])])
    calls = pd.concat([part for part in (traced, timed) if len(part)] or [traced]).sort_index()
    ends = [(whistles, "hydrophone"), (delays, "reference"), (delays, "hydrophone")]
    heard = pd.DataFrame(
        {
            "call": np.concatenate([table["call"] for table, _ in ends]),
            "hydrophone": np.concatenate([table[name].to_numpy(object) for table, name in ends]),
        }
    )
    calls["hydrophones"] = heard.groupby("call")["hydrophone"].nunique()
    return calls[calls["kind"] != "machine"].reset_index().reindex(columns=COLUMNS["calls"])


def _traced(whistles: pd.DataFrame) -> pd.DataFrame:
    secondary = whistles["harmonic_of"].notna() | whistles["part_of"].notna()
    energy_db = whistles["snr_db"] + 10 * np.log10((whistles["end_s"] - whistles["start_s"]).clip(lower=1e-3))
    ranked = whistles.assign(machine=whistles["kind"] == "machine", secondary=secondary, energy_db=energy_db)
    ranked = ranked.sort_values(["machine", "secondary", "energy_db"], ascending=[True, True, False], kind="stable")
    clearest = ranked.drop_duplicates("call").set_index("call")
    own = whistles[whistles["hydrophone"].to_numpy() == clearest["hydrophone"].reindex(whistles["call"]).to_numpy()]
    first = own.sort_values("start_s", kind="stable").drop_duplicates("call").set_index("call")
    end_s = own.groupby("call")["end_s"].max()
    energy = (10 ** (own["level_db"] / 10) * (own["end_s"] - own["start_s"])).groupby(own["call"]).sum(min_count=1)
    return clearest[["recording", "kind", "whistle", "db_re"]].assign(
        start_s=first["start_s"],
        end_s=end_s,
        start_time=first["start_time"],
        confidence=whistles[~secondary].groupby("call")["confidence"].max().combine_first(clearest["confidence"]),
        snr_db=own.groupby("call")["snr_db"].max(),
        level_db=10 * np.log10((energy / (end_s - first["start_s"])).where(energy > 0)),
        label=ranked.groupby("call")["label"].first(),
        **_measured(loops_of(own, clearest)),
    )


def loops_of(whistles: pd.DataFrame, clearest: pd.DataFrame) -> pd.DataFrame:
    """The rows of whistles.csv that follow one another to make up each call's fundamental, in order of time.

    `clearest` has the row of each call's clearest contour, indexed by `call`.
    """
    best = clearest.reindex(whistles["call"]).set_axis(whistles.index)
    room_s, is_best = _MOST_OVERLAP * (whistles["end_s"] - whistles["start_s"]), whistles["whistle"] == best["whistle"]
    beside_s = np.minimum(whistles["end_s"], best["end_s"]) - np.maximum(whistles["start_s"], best["start_s"])
    apart = whistles["harmonic_of"].isna() & (
        whistles["hydrophone"].astype(object) == best["hydrophone"].astype(object)
    )
    apart &= (beside_s < room_s) & ~(whistles["snr_db"] < best["snr_db"] - _ECHO_DB)
    loops = whistles[is_best | apart].sort_values(["call", "start_s"], kind="stable")
    after_s = loops.groupby("call")["end_s"].cummax().groupby(loops["call"]).shift()
    return loops[is_best[loops.index] | ~(after_s - loops["start_s"] > room_s[loops.index])]


def _measured(loops: pd.DataFrame) -> dict[str, pd.Series]:
    """Each call's fundamental, measured over all its loops."""
    values = loops[list(CALL_MEASUREMENTS)].astype(float).assign(weight=(loops["end_s"] - loops["start_s"]) + 1e-9)
    by_call = values.assign(area=values["mean_hz"] * values["weight"]).groupby(loops["call"])
    return {
        "loops": by_call["mean_hz"].count(),
        "low_hz": by_call["low_hz"].min(),
        "high_hz": by_call["high_hz"].max(),
        "start_hz": by_call["start_hz"].first(),
        "end_hz": by_call["end_hz"].last(),
        "mean_hz": by_call["area"].sum(min_count=1) / by_call["weight"].sum(),
        "inflections": by_call["inflections"].sum(min_count=1),
        "steps": by_call["steps"].sum(min_count=1),
    }


def _timed(delays: pd.DataFrame) -> pd.DataFrame:
    calls = delays.groupby("call")
    first = calls[["recording", "kind"]].first().astype({"kind": object}).fillna({"kind": "whistle"})
    return first.assign(start_s=calls["time_s"].min(), confidence=calls["confidence"].max())


def standing(calls: pd.DataFrame) -> pd.DataFrame:
    """The rows of calls.csv that count: all but those that a person has rejected."""
    return calls[~calls["verdict"].isin(["noise", "machine"])]


def count_calls(chunks: Iterable[pd.DataFrame]) -> dict[str, int]:
    """Count the parts of calls.csv: `calls` in all, and `whistle_calls` and the like for each kind."""
    kinds: Counter[str] = Counter()
    for chunk in chunks:
        kinds.update(standing(chunk)["kind"].value_counts().to_dict())
    return {"calls": kinds.total()} | {f"{kind}_calls": kinds[kind] for kind in ("whistle", "pulsed", "other")}


def count_located(positions: pd.DataFrame, tracks: pd.DataFrame) -> dict[str, int]:
    """Count the calls that have a position, and the tracks in tracks.csv. A mirror image is not counted again."""
    return {"calls_placed": positions.dropna(subset="x_m")["call"].nunique(), "tracks": tracks["track"].nunique()}
