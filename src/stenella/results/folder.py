"""Writing a results folder safely: one writer at a time, whole files only, and nothing overwritten unasked."""

import errno
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import pandas as pd

from stenella import __version__
from stenella.errors import StenellaError, StenellaWarning
from stenella.recordings.search import is_audio
from stenella.results import csvtext, edits
from stenella.results.calls import calls_table
from stenella.results.schema import ALL_TABLES, COLUMNS, FORMAT_VERSION, JOURNAL, REPORT, RUN, VERDICTS

# All that --overwrite removes. Reviews, saved audio and the user's own files are never touched. run.json goes last,
# so a folder that was half cleared is still known for what it is.
_TRACED = ("calls", "whistles", "contours", "delays", "positions", "bearings", "unplaced", "tracks")  # before review
_OURS = (
    *(JOURNAL, f"{JOURNAL}-wal", f"{JOURNAL}-journal"),
    *dict.fromkeys(f"{name}.csv" for name in (*ALL_TABLES, "types")),
    *(f"{name}.traced.csv" for name in _TRACED),
    *("summary.json", "catalog.json", REPORT, RUN),
)
_LOCK_WAIT_S = 3.0  # the viewer holds the lock for a moment after each edit


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder and hold it against other writers. The system lifts the lock if the process dies."""
    if folder.exists() and not folder.is_dir():
        raise StenellaError(f"{folder} is a file. Name a folder for the results.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=_LOCK_WAIT_S)
    except filelock.Timeout:
        raise StenellaError(f"Another run is writing {folder}. Wait for it to end, or name another folder.") from None
    try:
        yield
    finally:
        lock.release()
        if is_new and set(folder.iterdir()) <= {folder / ".lock"}:  # a refusal leaves nothing behind
            (folder / ".lock").unlink(missing_ok=True)
            folder.rmdir()


def check_free(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder in which results would replace something, unless that was asked for."""
    if not overwrite and (taken := [name for name in _OURS if (folder / name).exists()]):
        raise StenellaError(
            f"{folder} holds other results ({taken[-1]}). Name another folder, or replace them with --overwrite."
        )
    check_closed(folder)


def check_closed(folder: Path) -> None:
    """Refuse to start on results that Windows would not let be replaced, because another program has them open."""
    if held := [str(folder / name) for name in _OURS if not name.startswith(JOURNAL) and _is_held(folder / name)]:
        raise _held_error(" and ".join(held))


def _is_held(path: Path) -> bool:
    try:
        path.replace(path)  # this changes nothing, but needs the same access as deleting the file
    except PermissionError:
        return True
    except FileNotFoundError:
        return False
    return os.name == "nt" and not os.access(path, os.W_OK)


def _held_error(names: str) -> StenellaError:
    return StenellaError(
        f"{names} cannot be replaced: it is open in another program, such as Excel, or is read-only. "
        "Close it, and give the same command again. Nothing has been lost."
    )


def check_spared(folder: Path, inputs: Iterable[object]) -> None:
    """Refuse a folder in which results would replace one of the paths among `inputs`, even with --overwrite."""
    ours = {(folder / name).resolve() for name in _OURS}
    for path in inputs:
        if isinstance(path, Path) and path.resolve() in ours:
            raise StenellaError(f"The results would replace {path}, which is an input. Name another folder with -o.")


def check_file_free(path: Path, inputs: Iterable[Path] = (), *, overwrite: bool) -> None:
    """Refuse an output file that would replace another unasked, or ever replace audio or anything within `inputs`."""
    if path.is_dir() or is_audio(path):
        raise StenellaError(f"{path} cannot be the output, as it names {'a folder' if path.is_dir() else 'audio'}.")
    if path.exists() and any(path.resolve().is_relative_to(each.resolve()) for each in inputs):
        raise StenellaError(f"The output would replace {path}, which is part of the input. Name another.")
    if path.exists() and not overwrite:
        raise StenellaError(f"{path} already exists. Name another output, or replace it with --overwrite.")
    if path.exists() and _is_held(path):
        raise _held_error(str(path))


def own_files(folder: Path) -> list[Path]:
    """The files that make up a results folder."""
    return [folder / name for name in (*_OURS, VERDICTS)]


def clear(folder: Path, *, overwrite: bool) -> None:
    """Make way for new results."""
    check_free(folder, overwrite=overwrite)
    for name in _OURS:
        (folder / name).unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all, even across a power cut."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        try:
            partial.replace(path)
        except PermissionError:
            raise _held_error(str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def full_disk_explained(place: Path, remedy: str) -> Iterator[None]:
    """Turn a full disk or quota into a refusal that names the place, and says what to do next."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise StenellaError(f"There is no room to write in {place} ({error.strerror}). {remedy}") from error


def write_csv(path: Path, table: csvtext.Columns, first: tuple[str, ...] = ()) -> None:
    """Write any table: the columns in `first`, blank where it lacks them, and then its others."""
    columns = list(dict.fromkeys([*first, *table]))
    with replacing(path) as file:
        csvtext.write_header(file, columns)
        csvtext.write_rows(file, table, columns)


def write_table(folder: Path, name: str, table: csvtext.Columns) -> None:
    write_csv(folder / f"{name}.csv", table, COLUMNS.get(name, ()))


def write_run(folder: Path, run: Mapping[str, Any]) -> None:
    """Write run.json, adding the versions of the format and the product."""
    with replacing(folder / RUN) as file:
        versions = {"format": FORMAT_VERSION, "stenella": __version__}
        file.write(json.dumps(versions | dict(run) | versions, indent=2, default=str).encode() + b"\n")


def read_run(folder: Path) -> dict[str, Any]:
    try:
        run = json.loads((folder / RUN).read_bytes())
        newer = run["format"] > FORMAT_VERSION
    except (FileNotFoundError, NotADirectoryError):
        raise StenellaError(f"{folder} is not a results folder: it has no {RUN}.") from None
    except (ValueError, KeyError, TypeError):
        raise StenellaError(f"{folder / RUN} is damaged, or was not written by stenella.") from None
    if newer:
        raise StenellaError(f"{folder} is in results format {run['format']}, from a newer stenella. Upgrade to use it.")
    return run


def check_finished(folder: Path, run: Mapping[str, Any]) -> None:
    """Refuse a run that has no tables yet, and warn of one whose tables hold only a part of it."""
    if run.get("complete", True):
        return
    remedy = "Repeat its command to finish it."
    if run.get("command") == "live":
        remedy = f'Analyse its audio with: stenella run "{folder / "audio"}" -o OTHER'
    if not run.get("tables"):
        raise StenellaError(f"The run in {folder} has not finished, and has not yet written its tables. {remedy}")
    message = f"The run in {folder} has not finished, so its tables hold only the part in effort.csv. {remedy}"
    warnings.warn(message, StenellaWarning, stacklevel=3)


def write_results(
    folder: Path, tables: Mapping[str, csvtext.Columns], run: Mapping[str, Any], *, overwrite: bool = False
) -> None:
    """Write a whole results folder but for its report. Tables that are not given are written empty.

    `run` goes into run.json: `command`, `settings`, `notes` (sentences for people), and `recordings`, which maps each
    name to its `start_time` (the clock time of `time_s` 0, or None) and its `hydrophones`.
    """
    whistles, delays = (pd.DataFrame(tables.get(name, {})) for name in ("whistles", "delays"))
    tables = {"calls": calls_table(whistles, delays), **tables}
    with locked(folder):
        clear(folder, overwrite=overwrite)
        for name in {**COLUMNS, **tables}:
            write_table(folder, name, tables.get(name, {}))
        finished = {"complete": True, "tables": edits.digests(folder)}
        write_run(folder, {"settings": {}, "recordings": {}, "notes": [], **run, **finished})
