"""Matplotlib figures of presence, noise and recall over time. `Results` and `Summary` offer them as methods."""

from dataclasses import dataclass

import numpy as np

from stenella.ecology.daylight import LocalClock
from stenella.ecology.detectability import fit_detectability
from stenella.ecology.levels import level_unit
from stenella.ecology.survey import Survey
from stenella.ecology.time_series import TimeSeries, conditions, diel_pattern, time_series
from stenella.errors import StenellaError
from stenella.pages.canvas import Axes, Figure, clock_axis, matplotlib, new_axes, pyplot

_KINDS = {"whistle": ("Whistles", "#0d7f8c"), "pulsed": ("Pulsed calls", "#8fbf2e"), "other": ("Other", "#7459c9")}
_UNRECORDED, _DEAF, _SUN = "#d5dade", "#fbd9c9", "#e8a200"
_STEPS = 200


@dataclass(frozen=True, slots=True)
class Plotted:
    """What the figures are drawn from. `level_db` is the received level whose recall is shown."""

    survey: Survey
    clocks: dict[str, LocalClock]
    level_db: float | None

    def clock(self, recording: str) -> LocalClock:
        return self.clocks.get(recording, LocalClock(None))

    def choose(self, recording: str | None) -> str:
        """Check a recording's name; by default, give the first."""
        if recording is not None and recording not in self.clocks:
            raise StenellaError(
                f"There is no recording named {recording!r}. There are: {', '.join(self.clocks)[:300]}."
            )
        return next(iter(self.clocks), "") if recording is None else recording


def overview(plotted: Plotted, recording: str | None) -> Figure:
    survey, recording = plotted.survey, plotted.choose(recording)
    clock = plotted.clock(recording)
    series = time_series(survey, recording, clock, _STEPS)
    model = fit_detectability(survey.noise, survey.probes)
    heard = series and conditions(survey, recording, series.edges_s, model, plotted.level_db)
    has_days = bool(series and clock.origin and series.effort_s.any() and np.ptp(series.edges_s) > 86_400)
    panels = {"diel": 2.0 * has_days, "calls": 1.3, "noise": 1.0 * bool(heard), "recall": 1.0 * bool(heard and model)}
    heights = {name: height for name, height in panels.items() if height}
    figure, axes = pyplot.subplot_mosaic(
        [[name] for name in heights],
        height_ratios=list(heights.values()),
        figsize=(8, 1 + 1.3 * sum(heights.values())),
        sharex=True,
        layout="constrained",
    )
    if has_days:
        diel(plotted, recording, axes["diel"])
    activity(plotted, recording, axes["calls"])
    if series and heard:
        edges = clock_axis(axes["noise"], clock)(series.edges_s)
        axes["noise"].stairs(heard.noise_db, edges, baseline=None, color="k", label="Noise")
        axes["noise"].set_ylabel(level_unit(heard.db_re))
        if model:
            half_db, level_db = heard.recall["half_recall_db"], np.fmax.reduce(heard.recall["recall_level_db"])
            axes["noise"].stairs(half_db, edges, baseline=None, color="#c4478f", label="Half of whistles found")
            axes["recall"].stairs(100 * heard.recall["recall"], edges, baseline=None, color="k")
            axes["recall"].set(ylim=(0, 105), ylabel=f"Recall (%)\nat {level_db:.0f} dB".replace("\nat nan dB", ""))
            _shade(axes["recall"], edges, heard.recall["deaf"] == 1, _DEAF, "Much deafer than usual")
        for name in heights.keys() & {"noise", "recall"}:
            _shade(axes[name], edges, series.effort_s == 0, _UNRECORDED, None)
            _legend(axes[name])
    for ax in axes.values():
        clock_axis(ax, clock)
        ax.label_outer()
    return figure


def activity(plotted: Plotted, recording: str | None, ax: Axes | None) -> Axes:
    ax, recording = ax or new_axes(9, 3), plotted.choose(recording)
    clock = plotted.clock(recording)
    series = time_series(plotted.survey, recording, clock, _STEPS)
    if series:
        _stacked_rates(ax, series, clock_axis(ax, clock)(series.edges_s))
    ax.set_ylabel("Calls a minute" if series and series.effort_s.any() else "Calls")
    return ax


def diel(plotted: Plotted, recording: str | None, ax: Axes | None) -> Axes:
    recording = plotted.choose(recording)
    clock = plotted.clock(recording)
    pattern = diel_pattern(plotted.survey, recording, clock)
    if not pattern:
        raise StenellaError(
            f"{recording or 'This'} cannot be drawn by day and hour: its date or its effort is unknown."
        )
    ax = ax or new_axes(9, 3.5)
    on_axis, days = clock_axis(ax, clock), np.arange(pattern.days[0], pattern.days[-1] + 2)
    rates = np.full((24, len(days) - 1), np.nan)
    rates[:, pattern.days - days[0]] = pattern.rates().T
    colours = matplotlib.colors.LinearSegmentedColormap.from_list("presence", ["white", "#064b54"])
    square_root = matplotlib.colors.PowerNorm(0.5, 0, np.nanmax(rates) or 1)
    edges = on_axis(clock.midnights_s(days))
    mesh = ax.pcolormesh(edges, np.arange(25), rates, cmap=colours, norm=square_root)
    ax.figure.colorbar(mesh, ax=ax, label="Calls a minute", pad=0.015)
    if len(pattern.sun_days):
        day = (pattern.sun_days - days[0]).astype(int).clip(0, len(days) - 2)
        ax.hlines(pattern.sun_hours, edges[day], edges[day + 1], _SUN, lw=2, label="Sunrise and sunset")
    ax.set(facecolor=_UNRECORDED, ylabel="Hour of day", yticks=range(0, 25, 6))
    _legend(ax)
    return ax


def _stacked_rates(ax: Axes, series: TimeSeries, edges: np.ndarray) -> None:
    below = np.zeros(len(edges) - 1)
    for kind, rates in series.rates().items():
        if series.calls[kind].any() or kind == "whistle":
            label, colour = _KINDS[kind]
            ax.stairs(below + rates, edges, baseline=below, fill=True, color=colour, label=label)
            below = below + np.nan_to_num(rates)
    if series.effort_s.any():
        _shade(ax, edges, series.effort_s == 0, _UNRECORDED, "Not recorded")
    ax.set(xlim=(edges[0], edges[-1]), ylim=(0, None))
    _legend(ax)


def _shade(ax: Axes, edges: np.ndarray, chosen: np.ndarray, colour: str, label: str | None) -> None:
    """Colour the background of the chosen steps."""
    for index, (first, last) in enumerate(np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)):
        ax.axvspan(edges[first], edges[last], color=colour, lw=0, zorder=0, label=None if index else label)


def _legend(ax: Axes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize="small", borderaxespad=0)
