"""`stenella convert`."""

import tempfile
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from stenella.errors import StenellaError, StenellaWarning
from stenella.exchange.exporting import Format, export
from stenella.exchange.importing import import_marks
from stenella.pages.notebook import Results
from stenella.pages.report import write_report
from stenella.results.folder import check_spared, full_disk_explained
from stenella.results.loading import StoredResults
from stenella.results.schema import RUN


def convert(
    source: Results | str | Path,
    to: Format,
    output: str | Path,
    *,
    origin: tuple[float, float] | None = None,
    calls: Sequence[int] = (),
    labels: Sequence[str] = (),
    types: Sequence[str] = (),
    overwrite: bool = False,
) -> Results | list[Path]:
    """Write results or annotations in another tool's format, and return the files written.

    With `to="csv"`, read a PAMGuard, silbido, ROCCA, Raven or Audacity file, or a folder of them, into a results
    folder, and return that. `origin` is the latitude and longitude of x = y = 0, for GeoJSON of an array in x and y.
    `calls`, `labels` and `types` choose calls by their number, their label or their type in the catalogue; by default
    all are written.
    """
    source, output = source.folder if isinstance(source, Results) else Path(source), Path(output)
    if to not in get_args(Format):
        raise StenellaError(f"There is no format {to!r}. Choose one of {', '.join(get_args(Format))}.")
    if source.resolve() == output.resolve() and (to == "csv" or source.is_file()):
        raise StenellaError(f"The output would replace {source}. Name another.")
    if to == "csv" and (source / RUN).exists():
        raise StenellaError(f"{source} is a results folder, whose tables are CSV already.")
    if to == "csv" and (len(calls) or len(labels) or len(types)):
        raise StenellaError("--to csv reads every sound. Choose calls when converting its results to another format.")
    write = partial(
        export, to=to, output=output, origin=origin, calls=calls, labels=labels, types=types, overwrite=overwrite
    )
    with full_disk_explained(output, "Free some space, and convert again with --overwrite."):
        if (source / RUN).exists():
            return write(StoredResults(source))
        if to == "csv":
            check_spared(output, [source])
            import_marks(source, output, overwrite=overwrite)
            write_report(output)
            return Results(output)
        with tempfile.TemporaryDirectory() as folder:
            import_marks(source, Path(folder))
            between = StoredResults(folder)
            for problem in between.run["problems"]:
                warnings.warn(problem, StenellaWarning, stacklevel=2)
            return write(between, inputs=[source])
