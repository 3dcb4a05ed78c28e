"""A results folder's catalogue: catalog.json holds the groups that were found, and types.csv their names as corrected.

People's names and corrections are in verdicts.jsonl, on a few calls of each type, so they outlast a new catalogue.
"""

import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from stenella.ecology.catalog_clustering import ALIKE, cluster, distances_within, match
from stenella.ecology.catalog_distance import Outlines
from stenella.ecology.encounters import number_encounters
from stenella.ecology.signature import signature_types
from stenella.errors import StenellaError
from stenella.results.call_loops import call_loops
from stenella.results.calls import standing
from stenella.results.corrections import Corrections, Corrector
from stenella.results.folder import replacing, write_csv
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.results.verdicts import ReviewLog, Verdict

CATALOG, FORMAT_VERSION = "catalog.json", 1
COLUMNS = ("recording", "call", "type", "similarity", "signature")
# A faint contour under 25 frames (0.2 s for dolphins) is usually a fragment of a longer call, and is given no type. A
# loud one is the whole call, and needs only 12.
_FEWEST_FRAMES, _FEWEST_FRAMES_IF_LOUD, _LOUD_DB = 25, 12, 15.0
_MOST_KNOWN = 24  # calls that stand for each type of another run


def write_catalog(results: StoredResults, known: StoredResults | None, tolerance: float) -> None:
    """Group the calls, and name each group after the `known` type that it is like, or else T1, T2 and so on."""
    numbers, outlines = _outlines(results, standing(results.calls))
    groups = cluster(outlines, tolerance)
    names: list[str | None] = [None] * len(groups)
    company, taken = list(groups), {each.call_type for each in ReviewLog(results.folder).verdicts.values()}
    if known:
        types, theirs = _known_types(known, first_index=len(numbers))
        outlines = Outlines(*map(np.concatenate, zip(outlines, theirs, strict=True)))
        for index, nearest in enumerate(match(outlines, groups, list(types.values()), tolerance).tolist()):
            if nearest >= 0:
                names[index], company[index] = list(types.items())[nearest]
        taken |= set(known.types["type"])
    unused = (name for number in itertools.count(1) if (name := f"T{number}") not in taken)
    kept = [index for index, members in enumerate(groups) if names[index] or len(members) > 1]
    distances = distances_within(outlines, [groups[index] for index in kept], [company[index] for index in kept])
    found = [
        {"name": names[index] or next(unused), "calls": numbers[groups[index]], "similarity": _similarity(each)}
        for index, each in zip(kept, distances, strict=True)
    ]
    stored = {"format": FORMAT_VERSION, "known": known and str(known.folder), "tolerance": tolerance, "groups": found}
    with replacing(results.folder / CATALOG) as file:
        file.write(orjson.dumps(stored, option=orjson.OPT_SERIALIZE_NUMPY))


def read_groups(folder: Path) -> pd.DataFrame:
    """The grouped calls of catalog.json, indexed by call: `group`, its first `name`, and `similarity`."""
    try:
        stored = orjson.loads((folder / CATALOG).read_bytes())
        rows = [
            (call, number, group["name"], similarity)
            for number, group in enumerate(stored["groups"])
            for call, similarity in zip(group["calls"], group["similarity"], strict=True)
        ]
    except (orjson.JSONDecodeError, KeyError, TypeError):
        raise StenellaError(f"{folder / CATALOG} cannot be read. Make it again with `stenella catalog`.") from None
    return pd.DataFrame(rows, columns=["call", "group", "name", "similarity"]).set_index("call")


def typed_by_hand(verdicts: Mapping[int, Verdict], corrections: Corrections) -> dict[int, Verdict]:
    """The verdict that gives each call's type, for those that have one."""
    return {
        corrections.rows[whistle]["call"]: verdicts[number]
        for number, whistles in sorted(corrections.whistles_of.items())
        for whistle in whistles
        if verdicts[number].call_type is not None
    }


def types_table(
    calls: pd.DataFrame, effort: pd.DataFrame, groups: pd.DataFrame, by_hand: Mapping[int, Verdict]
) -> pd.DataFrame:
    """The standing calls, with the columns of types.csv and `group`. A group takes the name of most of its votes."""
    calls = standing(calls).join(groups, "call")
    votes = calls["call"].map({call: each.call_type for call, each in by_hand.items() if each.names_type}).dropna()
    names = votes.groupby(calls["group"]).agg(lambda own: own.value_counts().index[0])
    grouped = calls["group"].map(names).astype(object).fillna(calls["name"])
    given = calls["call"].map({call: each.call_type for call, each in by_hand.items()}).astype(object)
    types = given.fillna(grouped).replace("", None)
    calls = calls.assign(type=types, similarity=calls["similarity"].astype(float).where(types == grouped))
    signatures = signature_types(calls.assign(encounter=number_encounters(calls, effort)))
    return calls.assign(signature=types.isin(signatures).astype(int))


def write_types(folder: Path) -> None:
    """Write types.csv from catalog.json and the review."""
    results, verdicts = StoredResults(folder, being_written=True), ReviewLog(folder).verdicts
    traced = StoredResults(folder, being_written=True, as_traced=True)
    by_hand = typed_by_hand(verdicts, Corrector.around(traced, verdicts.values()).apply(verdicts)) if verdicts else {}
    table = types_table(results.calls, results.effort, read_groups(folder), by_hand)
    write_csv(folder / "types.csv", table[list(COLUMNS)])


def _similarity(distances: np.ndarray) -> np.ndarray:
    """1 for the same contour, and a half at the distance where simple sweeps stop being alike."""
    return (1 / (1 + (distances / ALIKE) ** 2)).round(3)


def _known_types(known: StoredResults, first_index: int) -> tuple[dict[str, np.ndarray], Outlines]:
    """Another run's types, each as the indices of some of its calls among the outlines, which count from there."""
    if not (known.folder / "types.csv").exists():
        raise StenellaError(f"{known.folder} has no catalogue. Make one first: stenella catalog {known.folder}")
    types = known.types.dropna(subset="type").sample(frac=1, random_state=0).groupby("type").head(_MOST_KNOWN)
    numbers, outlines = _outlines(known, known.calls[known.calls["call"].isin(types["call"])])
    named = types.set_index("call").loc[numbers]
    return {name: first_index + rows for name, rows in rows_by(named, "type").items()}, outlines


def _outlines(results: StoredResults, calls: pd.DataFrame) -> tuple[np.ndarray, Outlines]:
    """The numbers and outlines of those of these calls that have enough of a contour."""
    numbers, parts, loud = [], [Outlines.of([])], set(calls["call"][calls["snr_db"] >= _LOUD_DB])
    for call, loops in call_loops(results, calls):
        frames = sum(each.duration_s for each in loops) / results.scale.frame_s
        if frames >= (_FEWEST_FRAMES_IF_LOUD if call in loud else _FEWEST_FRAMES):
            numbers.append(call)
            parts.append(Outlines.of([loops]))
    return np.array(numbers, int), Outlines(*map(np.concatenate, zip(*parts, strict=True)))
