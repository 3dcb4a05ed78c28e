"""A results folder for a notebook: DataFrames that plot themselves."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from stenella.results.corrections import verdict_table
from stenella.results.loading import StoredResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Results(StoredResults):
    """The tables of a results folder, each read when first used, and their plots. `run` holds run.json."""

    @property
    def verdicts(self) -> pd.DataFrame:
        """The verdicts given in the viewer, each with the `whistle` that it now belongs to, if any."""
        return verdict_table(StoredResults(self.folder, as_traced=True))

    def plot(self) -> "Figure":
        """Draw the first seconds with whistles, the whistles over time, and the delays and map if there are any."""
        from stenella.pages import plots

        return plots.overview(self)

    def plot_spectrogram(
        self,
        start_s: float | None = None,
        end_s: float | None = None,
        *,
        recording: str | None = None,
        hydrophone: str | int | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw contours over the spectrogram; by default, a few seconds from the first whistle."""
        from stenella.pages import plots

        return plots.spectrogram(self, *self.choose(recording, hydrophone), start_s, end_s, ax)

    def plot_activity(self, *, recording: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw whistles a minute of effort, over time."""
        from stenella.pages import plots

        return plots.activity(self, self.choose(recording)[0], ax)

    def plot_delays(self, *, recording: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw each pair's delays over time."""
        from stenella.pages import plots

        return plots.delays(self, self.choose(recording)[0], ax)

    def plot_map(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw hydrophones, positions with their 95% ellipses, and tracks."""
        from stenella.pages import plots

        return plots.chart(self, ax)


def load(folder: str | Path) -> Results:
    """Open the folder that `run`, `live`, `locate`, `demo` or `convert` wrote."""
    return Results(folder)


def made_in(output: str | os.PathLike[str] | None, make: Callable[[Path], None]) -> Results:
    """Have `make` fill the folder `output`. With none, it fills one that lasts as long as the returned object."""
    if output is not None:
        make(Path(output))
        return Results(Path(output))
    folder = Path(tempfile.mkdtemp(prefix="stenella-"))
    try:
        make(folder)
        results = Results(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(results, shutil.rmtree, folder, ignore_errors=True)
    return results
