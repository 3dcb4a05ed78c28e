"""The tables of a reviewed folder: what the tracer found, with the verdicts and edits applied.

Before a table is first changed, the tracer's version is copied to NAME.traced.csv. The tables can then be made again at
any time from those copies and verdicts.jsonl. run.json's `review` says how much of the log they hold.
"""

import hashlib
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from stenella.results import csvtext, edits
from stenella.results.corrections import CHANGED, Corrections, Corrector
from stenella.results.folder import replacing, write_run
from stenella.results.schema import COLUMNS
from stenella.results.verdicts import ReviewLog, log_bytes

if TYPE_CHECKING:
    from stenella.results.loading import StoredResults

_OF_CALLS = ("delays", "positions", "bearings", "unplaced")
REVIEWED_TABLES = ("calls", "whistles", "contours", *_OF_CALLS, "tracks")


class _Patch(NamedTuple):
    """How one table differs from the tracer's."""

    key: str
    dropped: set[int]
    changed: pd.DataFrame = pd.DataFrame()  # new values for rows that stay, indexed by `key`
    added: pd.DataFrame = pd.DataFrame()  # these come last, as their numbers are the highest

    @property
    def digest(self) -> str:
        """Blank if it changes nothing."""
        if not (self.dropped or len(self.changed) or len(self.added)):
            return ""
        text = f"{sorted(self.dropped)}{self.changed.to_csv()}{self.added.to_csv(index=False)}"
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def traced_copy(folder: Path, name: str) -> Path:
    return folder / f"{name}.traced.csv"


def discard_traced_copies(folder: Path) -> None:
    """Call this before the tracer's tables are written afresh."""
    for name in REVIEWED_TABLES:
        traced_copy(folder, name).unlink(missing_ok=True)


def is_behind(folder: Path, run: dict[str, Any]) -> bool:
    """Whether the log holds steps that the folder's tables do not."""
    return log_bytes(folder) != run.get("review", {}).get("log_bytes", 0)


def reviewed_copies(traced: "StoredResults", into: Path) -> dict[str, Path]:
    """Return the path of each table as the review leaves it. Those that it changes are written `into` a folder.

    A folder in format 1 opens whole: its rejected calls are marked, but keep their rows until it is next written.
    """
    paths = {name: traced.path(name) for name in REVIEWED_TABLES}
    for name, patch in _patches(traced, ReviewLog(traced.folder)).items():
        if traced.run["format"] == 1 and name in (*_OF_CALLS, "tracks"):
            patch = _Patch(patch.key, set())
        if patch.digest or not paths[name].is_relative_to(traced.folder):  # a temporary one goes with `traced`
            paths[name] = into / f"{name}.csv"
            _write(traced, name, patch, paths[name])
    return paths


def apply_review(traced: "StoredResults", run: dict[str, Any]) -> None:
    """Bring the folder's tables into line with its log, and enter that in `run`. The caller holds the folder's lock.

    Only the tables whose corrections have changed are written. Of any that had been saved from a spreadsheet, a copy is
    kept.
    """
    folder, log = traced.folder, ReviewLog(traced.folder)
    if not (log.size or "review" in run):
        return
    patches, applied = _patches(traced, log), run.get("review", {}).get("patches", {})
    digests = {name: patch.digest for name, patch in patches.items()}
    due = [name for name in patches if digests[name] != applied.get(name, "") or not (folder / f"{name}.csv").exists()]
    due = [name for name in due if traced.path(name).exists()]
    written = run.get("tables", {})
    run.setdefault("notes", []).extend(
        edits.keep_edited(folder, {name: written[name] for name in written.keys() & due})
    )
    for name in due:
        if not (copy := traced_copy(folder, name)).exists():
            partial = copy.with_name(f".{copy.name}.partial")
            Path(shutil.copy2(traced.path(name), partial)).replace(copy)  # with its time, by which the viewer knows it
    run["tables"] = {name: digest for name, digest in written.items() if name not in due}
    run["review"] = {"log_bytes": -1, "patches": applied | dict.fromkeys(due, "unknown")}
    write_run(folder, run)  # so that tables which a crash leaves half done are made again
    for name in due:
        _write(traced, name, patches[name], folder / f"{name}.csv")
        run["tables"][name] = edits.digest(folder / f"{name}.csv")
    run["review"] = {"log_bytes": log.size, "patches": digests}
    write_run(folder, run)


def _patches(traced: "StoredResults", log: ReviewLog) -> dict[str, _Patch]:
    corrections = Corrector.around(traced, log.verdicts.values()).apply(log.verdicts)
    whistles, calls = corrections.whistles.sort_values("whistle"), corrections.calls
    is_drawn, is_traced = whistles["whistle"].isin(corrections.drawn), calls["call"].isin(corrections.traced_calls)
    withdrawn = corrections.withdrawn_calls
    located = pd.concat(traced.read(name, ("call", "track")) for name in ("positions", "bearings"))
    left = located.reindex(columns=["call", "track"]).dropna()
    return {
        "calls": _Patch(
            "call", corrections.traced_calls - set(calls["call"]), calls[is_traced].set_index("call"), calls[~is_traced]
        ),
        "whistles": _Patch(
            "whistle", corrections.removed, whistles[~is_drawn].set_index("whistle")[list(CHANGED)], whistles[is_drawn]
        ),
        "contours": _Patch("whistle", corrections.removed, added=_points(corrections)),
        **{name: _Patch("call", _listed(traced, name, withdrawn)) for name in _OF_CALLS},
        "tracks": _Patch("track", set(left["track"]) - set(left["track"][~left["call"].isin(withdrawn)])),
    }


def _listed(traced: "StoredResults", name: str, calls: set[int]) -> set[int]:
    """Those of these calls that have rows in a table."""
    chunks = traced.chunks(name, ["call"]) if calls else ()
    return {call for chunk in chunks for call in chunk["call"][chunk["call"].isin(calls)].tolist()}


def _points(corrections: Corrections) -> pd.DataFrame:
    parts = [
        pd.DataFrame(
            {name: corrections.rows[whistle][name] for name in COLUMNS["contours"][:3]}
            | {name: getattr(contour, name) for name in COLUMNS["contours"][3:]}
        ).astype({"snr_db": float})
        for whistle, contour in sorted(corrections.drawn.items())
    ]
    return pd.concat(parts) if parts else pd.DataFrame()


def _write(traced: "StoredResults", name: str, patch: _Patch, path: Path) -> None:
    columns = list(csvtext.read_csv(traced.path(name), nrows=0))
    columns += [each for each in ("part_of", "label", "verdict") if name == "whistles" and each not in columns]
    with replacing(path) as file:
        csvtext.write_header(file, columns)
        for chunk in traced.chunks(name):
            chunk = chunk[~chunk[patch.key].isin(patch.dropped)]
            rows = patch.changed.index.get_indexer(chunk[patch.key]) if len(patch.changed) else np.empty(0)
            if (rows >= 0).any():
                new = patch.changed.iloc[rows[rows >= 0]].set_axis(chunk.index[rows >= 0])
                old = chunk[rows >= 0].drop(columns=new.columns, errors="ignore")
                chunk = _stacked(chunk[rows < 0], old.join(new)).sort_index()
            csvtext.write_rows(file, chunk, columns)
        if len(patch.added):
            csvtext.write_rows(file, patch.added, columns)


def _stacked(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Concatenate two tables, keeping numbers numeric where one of them has only blanks."""
    return pd.concat([each.dropna(axis=1, how="all") for each in (first, second) if len(each)])
