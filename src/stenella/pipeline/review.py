"""`view`, and the writing of a folder's tables, summary, catalogue and report after a review has changed them."""

import threading
import webbrowser
from pathlib import Path
from typing import Any

from stenella.ecology.catalog import CATALOG, write_types
from stenella.ecology.species import read_model, write_species
from stenella.pages.report import write_report
from stenella.pages.viewer import Viewer
from stenella.pipeline.summary import refresh_summary
from stenella.results import edits
from stenella.results.folder import locked, read_run, write_run
from stenella.results.loading import StoredResults
from stenella.results.review_tables import apply_review
from stenella.results.schema import SPECIES_TABLES, SUMMARY_TABLES

_DERIVED = (*SPECIES_TABLES, *SUMMARY_TABLES, "types")


def view(results: StoredResults | str | Path, *, port: int = 0, browser: bool = True) -> Viewer:
    """Start the viewer in the background, on any free port by default, and open it in the web browser."""
    viewer = Viewer(results, port, save_review)
    if browser:
        threading.Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()
    return viewer


def save_review(folder: Path) -> None:
    """Apply the review to the tables, and write again all that is worked out from them."""
    with locked(folder):
        run: dict[str, Any] = {"tables": {}, "notes": []} | read_run(folder)
        apply_review(StoredResults(folder, being_written=True, as_traced=True), run)
        derived = {name: run["tables"].pop(name) for name in _DERIVED if name in run["tables"]}
        run["notes"] += edits.keep_edited(folder, derived)
        write_run(folder, run)
        results, counts = StoredResults(folder, being_written=True), run.get("counts", {})
        counts |= {name: count for name, count in results.counts().items() if name in counts}
        if (model := run["settings"].get("species")) and Path(model).exists():
            counts["encounters"] = write_species(folder, read_model(Path(model)))["species"].value_counts().to_dict()
        if (folder / CATALOG).exists():
            write_types(folder)
        refresh_summary(results)
        paths = {name: path for name in _DERIVED if (path := folder / f"{name}.csv").exists()}
        run["tables"] |= {name: edits.digest(path) for name, path in paths.items()}
        write_run(folder, run)
        write_report(folder)
