"""Anyone's table of delays, checked and put in the form of delays.csv."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stenella.tables import Table, TableSource, read_table

_REQUIRED = ("call", "time_s", "reference", "hydrophone", "delay_s")
_OPTIONAL = ("recording", "sigma_s", "confidence", "kind", "track", "clock_s", "echo_z_m", "echo_sigma_m")
_ALIASES = {
    "call": ("call_id",),
    "time_s": ("time_sec", "seconds"),
    "reference": ("ref", "reference_hydrophone"),
    "delay_s": ("tdoa_s", "delay_sec"),
    "sigma_s": ("sigma_sec",),
}
_SAME_MOMENT_S, _LONGEST_CALL_S = 2.0, 15.0  # between rows of one call: on one pair, and on any


def read_delays(source: TableSource, names: Sequence[str], recording: str) -> pd.DataFrame:
    """Rows in order of call. `recording` names those that have none.

    Calls and tracks keep their numbers if those are whole and unique to a recording. Otherwise they are numbered
    afresh, and what they were called is kept in `call_name` and `track_name`.
    """
    table = read_table(source, _REQUIRED, _OPTIONAL, aliases=_ALIASES)
    reference, hydrophone = table.choices("reference", names), table.choices("hydrophone", names)
    table.check(reference == hydrophone, "hydrophone", "is its own reference; a delay is between two hydrophones")
    recordings = table.text("recording")
    delays = pd.DataFrame(
        {
            "recording": np.where(recordings == "", recording, recordings),
            "time_s": table.numbers("time_s", required=True),
            "reference": np.array(names, object)[reference],
            "hydrophone": np.array(names, object)[hydrophone],
            **{column: table.numbers(column) for column in ("delay_s", "sigma_s", "confidence")},
        }
    )
    table.check(np.abs(delays["time_s"].to_numpy()) > 1e10, "time_s", "is over three centuries; give seconds")
    table.check(delays["sigma_s"].to_numpy() < 0, "sigma_s", "is negative")
    table.text("call", required=True)
    for column in ("call", "track") if "track" in table else ("call",):
        delays = delays.assign(**_numbered(table, column, delays["recording"]))
    if "clock_s" in table:
        delays["clock_s"] = np.nan_to_num(table.numbers("clock_s"))
    if "echo_z_m" in table:
        delays["echo_z_m"], delays["echo_sigma_m"] = table.numbers("echo_z_m"), table.numbers("echo_sigma_m")
        unstated = delays["echo_z_m"].notna() & ~(delays["echo_sigma_m"] > 0)
        table.check(unstated.to_numpy(), "echo_z_m", "needs an echo_sigma_m above 0, which says how well it is known")
    if "kind" in table:
        machine = pd.Series(table.text("kind"), dtype=str).str.lower().isin(["machine", "pinger", "ping"])
        delays["kind"] = np.where(machine, "machine", "whistle")

    calls = delays.groupby("call")
    # Rows with different references differ by as much as their delays, which holds the clocks' offsets too.
    reach_s = delays["delay_s"].abs().groupby(delays["call"]).transform("max").fillna(0)
    for keys, allowed_s in (
        (["call", "reference", "hydrophone"], _SAME_MOMENT_S),
        (["call", "reference"], _LONGEST_CALL_S),
        (["call"], _LONGEST_CALL_S + 2 * reach_s),
    ):
        apart_s = (delays["time_s"] - delays.groupby(keys)["time_s"].transform("first")).abs()
        table.check(
            (apart_s > allowed_s).to_numpy(),
            "call",
            "is also used at another time; number each call once, or tell them apart by a recording column",
        )
    if "track" in delays:
        differs = delays["track"].notna() & (delays["track"] != calls["track"].transform("first"))
        table.check(differs.to_numpy(), "track", "differs from an earlier row of the same call")
    return delays.sort_values("call", kind="stable", ignore_index=True)


def _numbered(table: Table, column: str, recording: pd.Series) -> dict[str, np.ndarray]:
    label = pd.Series(table.text(column), dtype=str)
    label = label.mask(label.str.lower().isin(["", "na", "nan"]))
    fresh = label.groupby([recording, label], sort=False).ngroup() + 1
    whole = label.str.fullmatch(r"\d{1,15}(?:[.,]0*)?") | label.isna()
    if whole.all():
        own = label.str.replace(r"[.,]0*$", "", regex=True).astype(float)
        if own.groupby(own).size().size == own.groupby([recording, own]).ngroups:
            return {column: own.to_numpy(float if column == "track" else int)}
    return {column: fresh.to_numpy(), f"{column}_name": label.to_numpy(object)}
