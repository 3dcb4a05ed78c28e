"""What each span found, committed as it comes. The tables are written from here, so a run can stop at any moment."""

import errno
import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from stenella.errors import StenellaError
from stenella.results.schema import JOURNAL

# The folder's lock admits one process, so the log needs no shared memory and works on network disks. A power cut may
# lose the last commits, which are done again, but cannot corrupt earlier ones.
_SET_UP = """
PRAGMA page_size = 16384;
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS spans (key TEXT PRIMARY KEY, recording TEXT, start_s REAL, whole INTEGER, findings BLOB);
CREATE INDEX IF NOT EXISTS in_order ON spans (recording, start_s);
CREATE TABLE IF NOT EXISTS files (identity TEXT, recording TEXT, frames INTEGER);
"""


class KnownFile(NamedTuple):
    identity: str
    recording: str
    frames: int


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def whole_keys(self) -> set[str]:
        """The spans that were read without fault. The others are tried again, since a fault may pass."""
        return {key for (key,) in self._database.execute("SELECT key FROM spans WHERE whole")}

    def commit(self, key: str, recording: str, start_s: float, findings: bytes, *, whole: bool) -> None:
        with self._database:
            row = (key, recording, start_s, whole, findings)
            self._database.execute("INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?, ?)", row)

    def keep_only(self, keys: Container[str], recordings: Container[str]) -> None:
        """Drop the other spans of these recordings."""
        rows = self._database.execute("SELECT key, recording FROM spans")
        stale = [(key,) for key, recording in rows if recording in recordings and key not in keys]
        with self._database:
            self._database.executemany("DELETE FROM spans WHERE key = ?", stale)

    def size_bytes(self) -> int:
        return self._database.execute("SELECT total(length(findings)) FROM spans").fetchone()[0]

    def findings(self, recording: str) -> Iterator[bytes]:
        rows = self._database.execute("SELECT findings FROM spans WHERE recording = ? ORDER BY start_s", (recording,))
        return (findings for (findings,) in rows)

    def files(self) -> list[KnownFile]:
        return [KnownFile(*row) for row in self._database.execute("SELECT * FROM files")]

    def set_files(self, files: Iterable[KnownFile]) -> None:
        with self._database:
            self._database.execute("DELETE FROM files")
            self._database.executemany("INSERT INTO files VALUES (?, ?, ?)", files)


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    try:
        with closing(sqlite3.connect(folder / JOURNAL)) as database:
            database.executescript(_SET_UP)
            yield Journal(database)
    except sqlite3.OperationalError as error:
        full = error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_FSYNC"))
        raise OSError(errno.ENOSPC if full else errno.EIO, str(error), str(folder / JOURNAL)) from error
    except sqlite3.DatabaseError as error:
        raise StenellaError(f"{folder / JOURNAL} is damaged ({error}). Start again with --overwrite.") from error
