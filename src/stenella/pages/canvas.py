"""Matplotlib, which is an extra, and what its figures share."""

from collections.abc import Callable

import numpy as np

from stenella.ecology.daylight import LocalClock
from stenella.errors import StenellaError, install_hint

try:
    import matplotlib
    from matplotlib import dates, pyplot
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise StenellaError(f"Plots need matplotlib: {install_hint('plot')}.") from error

__all__ = ["Axes", "Figure", "clock_axis", "matplotlib", "new_axes", "pyplot"]


def new_axes(width: float, height: float) -> Axes:
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def clock_axis(ax: Axes, clock: LocalClock) -> Callable[[np.ndarray], np.ndarray]:
    """Make the x axis show local time, if the recording has a date. Returns the function from `time_s` to x.

    Its values are the clock times of the tables, so those can be drawn on it too.
    """
    if clock.origin is None:
        ax.set_xlabel("Time (s)")
        return np.asarray
    zone = clock.zone if clock.has_zone else None
    locator = dates.AutoDateLocator(zone, minticks=3, maxticks=9)
    ax.xaxis.set_major_locator(locator)
    formatter = dates.ConciseDateFormatter(locator, zone)
    formatter.offset_formats[2] = "%Y"  # beside days it would name the last tick's month, which may be barely drawn
    ax.xaxis.set_major_formatter(formatter)
    ax.set_xlabel(f"Time ({zone})" if zone else "The recorder's time")
    return lambda time_s: (1e6 * (clock.epoch_s + time_s)).astype("datetime64[us]")
