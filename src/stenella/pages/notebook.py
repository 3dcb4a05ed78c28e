"""Results and summaries for a notebook: DataFrames that plot themselves."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from stenella.ecology.summary_settings import SummarySettings, read_summary, survey_with_clocks
from stenella.results.corrections import verdict_table
from stenella.results.csvtext import read_csv
from stenella.results.loading import StoredResults
from stenella.results.schema import REPORT

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from stenella.pages.presence_plots import Plotted

Time: TypeAlias = float | datetime | str  # a `time_s`, or a clock time

_CLOCK_COLUMNS = ("start_time", "end_time", "time", "abeam_time", "local_time", "date")


class Results(StoredResults):
    """The tables of a results folder, each read when first used, and their plots. `run` holds run.json.

    Clock times are datetimes: in UTC where the zone is known, and otherwise naive.
    """

    def read(self, name: str, columns: Iterable[str] | None = None) -> pd.DataFrame:
        """Read a table afresh, or those of `columns` that it has. A table that the folder lacks is empty."""
        return _with_datetimes(super().read(name, columns))

    @property
    def verdicts(self) -> pd.DataFrame:
        """The verdicts given in the viewer, each with the `whistle` that it now belongs to, if any."""
        return verdict_table(StoredResults(self.folder, as_traced=True))

    def plot(self) -> "Figure":
        """Draw the first seconds with calls, the calls over time, and the delays and map if there are any."""
        from stenella.pages import plots

        return plots.overview(self, self._plotted)

    def plot_spectrogram(
        self,
        start_s: Time | None = None,
        end_s: Time | None = None,
        *,
        recording: str | None = None,
        hydrophone: str | int | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw contours over the spectrogram; by default, a few seconds from the first whistle.

        The start and the end are values of `time_s`, or clock times such as those of the `start_time` column.
        """
        from stenella.pages import plots

        return plots.spectrogram(self, *self.choose(recording, hydrophone), start_s, end_s, ax)

    def plot_activity(self, *, recording: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw calls a minute of effort, over local time. Time that was not recorded is grey."""
        from stenella.pages import presence_plots

        return presence_plots.activity(self._plotted, recording, ax)

    def plot_diel(self, *, recording: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw presence by day and hour. Sunrise and sunset are drawn once `summarize` has been given the site."""
        from stenella.pages import presence_plots

        return presence_plots.diel(self._plotted, recording, ax)

    def plot_delays(self, *, recording: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw each pair's delays over time."""
        from stenella.pages import plots

        recording = self.choose(recording)[0]
        return plots.delays(self, recording, self._plotted.clock(recording), ax)

    def plot_map(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw hydrophones, positions with their 95% ellipses, and tracks."""
        from stenella.pages import plots

        return plots.chart(self, ax)

    @property
    def _plotted(self) -> "Plotted":
        return _plotted(self.folder, [self.folder])


class Summary:
    """The tables that `summarize` wrote in `folder`, each read when first used. `facts` holds summary.json."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        self.facts: dict[str, Any] = read_summary(self.folder)
        self.report = self.folder / REPORT

    def __repr__(self) -> str:
        return f"Summary({str(self.folder)!r})"

    @cached_property
    def presence(self) -> pd.DataFrame:
        """Calls, effort, noise and recall for each hydrophone and bin of time."""
        return self._read("presence")

    @cached_property
    def diel(self) -> pd.DataFrame:
        """Calls and effort for each hydrophone, local date and light."""
        return self._read("diel")

    @cached_property
    def bands(self) -> pd.DataFrame:
        """The noise in decidecade bands, for each hydrophone and bin of time."""
        return self._read("bands")

    @cached_property
    def encounters(self) -> pd.DataFrame:
        """Runs of calls, each ended by a long silence."""
        return self._read("encounters")

    @cached_property
    def distances(self) -> pd.DataFrame:
        """A towed survey's groups and transects, for distance sampling. It is empty for other results."""
        return self._read("distances") if (self.folder / "distances.csv").exists() else pd.DataFrame()

    def plot(self, *, recording: str | None = None) -> "Figure":
        """Draw presence by day and hour, above the calling rate, the noise and the recall."""
        from stenella.pages import presence_plots

        return presence_plots.overview(_plotted(self.folder, self.facts["folders"] or [self.folder]), recording)

    def _read(self, name: str) -> pd.DataFrame:
        return _with_datetimes(read_csv(self.folder / f"{name}.csv"))


def _plotted(folder: Path, sources: Iterable[str | Path]) -> "Plotted":
    from stenella.pages.presence_plots import Plotted

    settings = read_summary(folder).get("settings") or SummarySettings()
    return Plotted(*survey_with_clocks(list(map(StoredResults, sources)), settings), settings.level_db)


def _with_datetimes(table: pd.DataFrame) -> pd.DataFrame:
    """A column that mixes times in UTC with recorders' own holds Timestamp objects of both kinds."""
    for name in table.columns.intersection(_CLOCK_COLUMNS):
        texts = table[name].astype("string")
        times, zoned = pd.to_datetime(texts, format="ISO8601", utc=True), texts.str.endswith("Z")
        if not zoned.any():
            times = times.dt.tz_localize(None)
        elif not zoned.all():
            times = times.astype(object).where(zoned.fillna(True), times.dt.tz_localize(None))
        table[name] = times
    return table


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
