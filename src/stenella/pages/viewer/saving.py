"""Bring a folder's tables and report into line with its review, in the background, so that no click waits for them."""

import threading
import time
from pathlib import Path

from stenella.ecology.species import read_model, write_species
from stenella.errors import StenellaError
from stenella.pages.report import write_report
from stenella.results import edits
from stenella.results.folder import locked, read_run, write_run
from stenella.results.loading import StoredResults
from stenella.results.review_tables import apply_review

_REST = 3  # after a write, further edits wait this many times as long as it took


def save_review(folder: Path) -> None:
    """Write the tables, run.json's counts and the report."""
    with locked(folder):
        run = {"tables": {}, "notes": []} | read_run(folder)
        apply_review(StoredResults(folder, being_written=True, as_traced=True), run)
        counts = run.get("counts", {})
        counts |= {
            name: count for name, count in StoredResults(folder, being_written=True).counts().items() if name in counts
        }
        if (model := run["settings"].get("species")) and Path(model).exists():
            written = {name: run["tables"][name] for name in run["tables"].keys() & {"species", "encounters"}}
            run["notes"] += edits.keep_edited(folder, written)
            counts["encounters"] = write_species(folder, read_model(Path(model)))["species"].value_counts().to_dict()
            run["tables"] |= {name: edits.digest(folder / f"{name}.csv") for name in written}
        write_run(folder, run)
        write_report(folder)


class Saver:
    """Runs `save_review` on a thread of its own, once for any number of steps that came while it was busy."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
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
            save_review(self.folder)
        except (StenellaError, OSError) as error:  # as when a table is open in a spreadsheet
            self._pending = True
            self.problem = f"Your edits are saved, but the tables in {self.folder} do not show them yet: {error}"
