"""The catalogue as sheets of spectrograms, and the steps that name, merge and correct its types."""

import contextlib

import pandas as pd

from stenella.ecology.catalog import CATALOG, read_groups, typed_by_hand, types_table
from stenella.errors import StenellaError
from stenella.pages.report import shapes
from stenella.pages.report.shapes import Json
from stenella.pages.viewer.calls import picture
from stenella.pages.viewer.editing import Edit
from stenella.pages.viewer.index import Index
from stenella.results.lookup import rows_by

_VOTES = 3  # calls of a group that carry its name
_COLUMNS = 150


def listed(index: Index) -> Json:
    """Each type's calls, the most typical first, and the calls of no type. There are none before `catalog` is run."""
    if not (index.traced.folder / CATALOG).exists():
        return {"types": None}
    table = _table(index).sort_values("similarity", ascending=False, kind="stable")
    calls, is_signature = table["call"].to_numpy(), table["signature"].to_numpy(bool)
    types = [
        {"name": name, "calls": calls[rows], "signature": bool(is_signature[rows[0]])}
        for name, rows in rows_by(table, "type").items()
    ]
    alone = table[table["type"].isna()].sort_values("snr_db", ascending=False)["call"]
    return {
        "types": sorted(types, key=lambda each: (-len(each["calls"]), len(each["name"]), each["name"])),
        "alone": alone.tolist(),
    }


def thumbnail(index: Index, call: int) -> Json:
    """A small picture of a call on the hydrophone that heard it best."""
    row = index.call(call)
    whistle, members = index.whistle(row["whistle"]), index.members(call)
    own = members[(members["hydrophone"] == whistle["hydrophone"]) & members["harmonic_of"].isna()]
    box = {name: own[name].min() for name in ("start_s", "low_hz")} | {
        name: own[name].max() for name in ("end_s", "high_hz")
    }
    lane = shapes.close_up(index.traced, whistle | (box if own["low_hz"].notna().any() else {}))
    lane["whistles"] = shapes.outlines(
        shapes.records(own, shapes.WHISTLE_COLUMNS), index.contours_of(own["whistle"]), 1e-9
    )
    with contextlib.suppress(StenellaError):  # without its audio, the contour still shows
        lane["image"] = picture(index.traced, row["recording"], lane | {"hydrophone": whistle["hydrophone"]}, _COLUMNS)
    return lane | {"recording": row["recording"]}


def rename(index: Index, edit: Edit, call_type: str, name: str) -> None:
    """Give a type a name. If that is another type's, the two become one."""
    table = _table(index)
    if not (table["type"] == call_type).any():
        raise StenellaError(f"There is no type named {call_type!r}.")
    _pin(index, edit, table[table["type"] == name], name)
    _pin(index, edit, table[table["type"] == call_type], name)


def move(index: Index, edit: Edit, calls: list[int], call_type: str) -> None:
    """Put calls in a type, which may be new, or with a blank name in none."""
    table = _table(index)
    moved, others = table[table["call"].isin(calls)], table[~table["call"].isin(calls)]
    for name in {*moved["type"].dropna(), call_type}:
        _pin(index, edit, others[others["type"] == name], name)
    for whistle in moved["whistle"].dropna():
        edit.describe(whistle, call_type=call_type, names_type=False)


def _pin(index: Index, edit: Edit, members: pd.DataFrame, name: str) -> None:
    """Tie a name to a type's calls: to those typed by hand, and to the most typical of each of its groups."""
    by_hand = typed_by_hand(index.log.verdicts, index.corrections)
    typical = (
        members.dropna(subset="similarity").sort_values("similarity", ascending=False).groupby("group").head(_VOTES)
    )
    for call, whistle in members[["call", "whistle"]].itertuples(index=False):
        old = by_hand.get(call)
        votes = call in typical["call"].to_numpy() or bool(old and old.names_type)
        if (old or votes) and not (old and (old.call_type, old.names_type) == (name, votes)):
            edit.describe(whistle, call_type=name, names_type=votes)


def _table(index: Index) -> pd.DataFrame:
    if not (index.traced.folder / CATALOG).exists():
        raise StenellaError("These results have no catalogue. Make one with `stenella catalog`.")
    by_hand = typed_by_hand(index.log.verdicts, index.corrections)
    calls = index.calls.dropna(subset="whistle")
    return types_table(calls, index.traced.effort, read_groups(index.traced.folder), by_hand)
