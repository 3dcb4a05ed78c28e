"""Matplotlib figures of spectrograms, delays and positions. `Results` offers each as a method."""

from datetime import datetime
from numbers import Real

import numpy as np
import pandas as pd

from stenella.ecology.daylight import LocalClock
from stenella.errors import StenellaError
from stenella.pages.canvas import Axes, Figure, clock_axis, matplotlib, new_axes, pyplot
from stenella.pages.presence_plots import Plotted, activity
from stenella.pages.spectrogram import PALETTE, RANGE_DB, Spectrogram, decibels
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.results.map_lines import track_rows

_ELLIPSE_SIGMAS = 2.4477  # holds 95% of a two-dimensional Gaussian
_OPENING_FRAMES, _MOST_FRAMES = 750, 75_000
_MOST_PAIRS = 10


def overview(results: StoredResults, plotted: Plotted) -> Figure:
    busiest = plotted.survey.calls["recording"].mode()
    recording = busiest.iloc[0] if len(busiest) else next(iter(results.run["recordings"]), "")
    panels = {
        "spectrogram": len(results.timeline),
        "activity": len(results.effort) or len(results.whistles),
        "delays": len(results.delays),
        "map": len(results.positions) or len(results.hydrophones),
    }
    rows = [name for name in ("spectrogram", "activity", "delays") if panels[name]] or ["delays"]
    figure, axes = pyplot.subplot_mosaic(
        [[name, "map"] if panels["map"] else [name] for name in rows],
        figsize=(13 if panels["map"] else 9, max(2.5 * len(rows), 5)),
        layout="constrained",
    )
    if "spectrogram" in axes:
        spectrogram(results, *results.choose(recording), None, None, axes["spectrogram"])
    if "activity" in axes:
        activity(plotted, recording, axes["activity"])
    if "delays" in axes:
        delays(results, recording, plotted.clock(recording), axes["delays"])
    if "map" in axes:
        chart(results, axes["map"])
    return figure


def spectrogram(
    results: StoredResults, recording: str, hydrophone: str, start: object, end: object, ax: Axes | None
) -> Axes:
    start_s, end_s = (_time_s(each, results.origin(recording)) for each in (start, end))
    whistles, frame_s = results.whistles, results.scale.frame_s
    whistles = whistles[(whistles["recording"] == recording) & (whistles["hydrophone"] == hydrophone)]
    if start_s is None:
        start_s = max(whistles["start_s"].min() - 25 * frame_s, 0) if len(whistles) else 0.0
    if end_s is None:
        last_s = results.effort["end_s"][results.effort["recording"] == recording].max()
        end_s = float(np.fmin(start_s + _OPENING_FRAMES * frame_s, last_s))
    if not frame_s <= end_s - start_s <= _MOST_FRAMES * frame_s:
        raise StenellaError(f"Choose a stretch of {frame_s:g} to {_MOST_FRAMES * frame_s:g} s. The viewer shows any.")
    ax = ax or new_axes(9, 3.2)
    top_hz = results.highest_hz(recording)
    if len(results.timeline):
        sound = Spectrogram.of(results, recording, hydrophone, (0, top_hz))
        levels_db = decibels(sound.power(start_s, end_s, int(min(4 * (end_s - start_s) / frame_s, 2000))))
        extent = (start_s, end_s, 0, top_hz / 1000)
        colours = matplotlib.colors.ListedColormap(PALETTE / 255)
        ax.imshow(levels_db.T, colours, aspect="auto", origin="lower", extent=extent, clim=RANGE_DB)
    shown = whistles[(whistles["end_s"] > start_s) & (whistles["start_s"] < end_s)]
    machines = set(shown["whistle"][shown["kind"] == "machine"])
    for number, contour in results.contours_of(shown["whistle"]).items():
        ax.plot(contour.time_s, contour.freq_hz / 1000, color="#f27be0" if number in machines else "#ff7a29", lw=1)
    ax.set(xlim=(start_s, end_s), ylim=(0, top_hz / 1000), xlabel="Time (s)", ylabel="Frequency (kHz)")
    return ax


def delays(results: StoredResults, recording: str, clock: LocalClock, ax: Axes | None) -> Axes:
    ax = ax or new_axes(9, 3.5)
    pairs = rows_by(own := results.delays[results.delays["recording"] == recording], "reference", "hydrophone")
    on_axis = clock_axis(ax, clock)
    for pair, indices in pairs.items():
        rows = own.iloc[indices]
        ax.plot(
            on_axis(rows["time_s"].to_numpy(float)),
            1000 * rows["delay_s"],
            ".",
            markersize=4,
            label=_plain(" to ".join(pair)),
        )
    if 0 < len(pairs) <= _MOST_PAIRS:
        ax.legend(fontsize="x-small", ncols=3)
    ax.set(ylabel="Delay (ms)")
    return ax


def chart(results: StoredResults, ax: Axes | None) -> Axes:
    ax = ax or new_axes(7, 7)
    positions = results.positions.dropna(subset=["x_m", "y_m"])
    points_m = positions[["x_m", "y_m"]].to_numpy(float)
    colours = [_colour(track) for track in positions["track"].to_numpy(float, na_value=np.nan)]
    if len(positions):
        sigma_x, sigma_y, correlation = np.nan_to_num(
            positions[["sigma_x_m", "sigma_y_m", "corr_xy"]].to_numpy(float)
        ).T
        across = correlation * sigma_x * sigma_y
        variances, directions = np.linalg.eigh(np.array([[sigma_x**2, across], [across, sigma_y**2]]).T)
        short_m, long_m = 2 * _ELLIPSE_SIGMAS * np.sqrt(variances.clip(0)).T
        angles = np.degrees(np.arctan2(directions[:, 1, 1], directions[:, 0, 1]))
        looks = {"facecolors": "none", "edgecolors": colours, "linewidths": 0.6, "alpha": 0.4}
        ellipses = matplotlib.collections.EllipseCollection(
            long_m, short_m, angles, units="xy", offsets=points_m, offset_transform=ax.transData, **looks
        )
        ax.add_collection(ellipses, autolim=False)
        ax.scatter(
            points_m[:, 0],
            points_m[:, 1],
            s=8,
            c=colours,
            alpha=0.2 + 0.8 * positions["weight"].fillna(1).to_numpy(float),
        )
    for rows in track_rows(results.tracks):
        track = results.tracks.iloc[rows].sort_values("time_s")
        ax.plot(track["x_m"], track["y_m"], color=_colour(track["track"].iloc[0]))
    for name, rows in rows_by(results.hydrophones, "hydrophone").items():
        x_m, y_m = results.hydrophones[["x_m", "y_m"]].to_numpy(float)[rows].T
        ax.plot(x_m, y_m, "k^--", markevery=[-1], lw=0.7)
        ax.annotate(_plain(name), (x_m[-1], y_m[-1]), xytext=(7, -3), textcoords="offset points")
    ax.margins(0.08)
    ax.set_aspect("equal", "datalim")
    ax.set(xlabel="East (m)", ylabel="North (m)")
    return ax


def _time_s(time: object, origin: datetime | None) -> float | None:
    """Seconds as they are given, or those from the origin to a clock time."""
    if time is None or isinstance(time, Real):
        return None if time is None else float(time)
    if origin is None:
        raise StenellaError("This recording has no date. Give seconds from its start.")
    try:
        stamp = pd.Timestamp(time)
    except (ValueError, TypeError):
        raise StenellaError(f"{time!r} is neither seconds nor a clock time such as 2024-06-30T14:05:00Z.") from None
    if bool(stamp.tzinfo) != bool(origin.tzinfo):
        wanted = "a zone, such as a final Z for UTC" if origin.tzinfo else "no zone, as the recorder's is unknown"
        raise StenellaError(f"Give {time} with {wanted}.")
    return (stamp - origin).total_seconds()


def _colour(track: float) -> str:
    return "0.6" if np.isnan(track) else f"C{(int(track) - 1) % 10}"


def _plain(name: str) -> str:
    """Stop matplotlib from reading a name as mathematics."""
    return name.replace("$", r"\$")
