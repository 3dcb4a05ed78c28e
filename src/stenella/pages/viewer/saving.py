"""Bring a folder's tables and report into line with its review, in the background, so that no click waits for them."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from stenella.errors import StenellaError

_REST = 3  # after a write, further edits wait this many times as long as it took


class Saver:
    """Runs `save` on a thread of its own, once for any number of steps that came while it was busy."""

    def __init__(self, folder: Path, save: Callable[[Path], None]) -> None:
        self.folder, self._write = folder, save
        self.problem = ""  # why the last attempt failed
        self._due, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._pending = False

    def request(self) -> None:
        self._pending = True
        self._due.set()
        if self._thread.ident is None:
            self._thread.start()

    def finish(self) -> None:
        self._closing.set()
        self._due.set()
        if self._thread.is_alive():
            self._thread.join()
        if self._pending:
            self._save()

    def _work(self) -> None:
        while self._due.wait() and not self._closing.is_set():
            self._due.clear()
            started_s = time.monotonic()
            self._save()
            if self._closing.wait(_REST * (time.monotonic() - started_s)):
                return

    def _save(self) -> None:
        self._pending, self.problem = False, ""
        try:
            self._write(self.folder)
        except (StenellaError, OSError) as error:  # as when a table is open in a spreadsheet
            self._pending = True
            self.problem = f"Your edits are saved, but the tables in {self.folder} do not show them yet: {error}"
