"""The distributions of the whistles' measurements."""

import numpy as np
import pandas as pd

from stenella.ecology.levels import level_unit
from stenella.pages.report.shapes import Json

# Column, name, unit.
MEASUREMENTS = (
    ("duration_s", "Duration", "s"),
    ("low_hz", "Lowest frequency", "Hz"),
    ("high_hz", "Highest frequency", "Hz"),
    ("mean_hz", "Mean frequency", "Hz"),
    ("start_hz", "Start frequency", "Hz"),
    ("end_hz", "End frequency", "Hz"),
    ("mean_slope_hz_s", "Mean slope", "Hz/s"),
    ("mean_abs_slope_hz_s", "Mean absolute slope", "Hz/s"),
    ("inflections", "Inflections", ""),
    ("steps", "Steps", ""),
    ("snr_db", "Signal to noise", "dB"),
    ("level_db", "Received level", "dB"),
    ("confidence", "Confidence", ""),
)


def histograms(sample: pd.DataFrame) -> list[Json]:
    """One for each of `MEASUREMENTS` that these rows of whistles.csv have."""
    references = sample["db_re"].dropna().unique() if "db_re" in sample else []
    units = {"level_db": level_unit(references[0]) if len(references) == 1 else None}
    found = (
        _histogram(sample, column, label, unit)
        for column, label, usual in MEASUREMENTS
        if (unit := units.get(column, usual)) is not None
    )
    return list(filter(None, found))


def _histogram(sample: pd.DataFrame, column: str, label: str, unit: str) -> Json | None:
    values = sample[column].to_numpy(float) if column in sample else np.empty(0)
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return None
    if unit.startswith("Hz") and np.abs(values).max() > 3000:
        values, unit = values / 1000, f"k{unit}"
    trimmed = len(values) // 200  # a few extremes would squeeze the rest into one bar
    low, high = values[trimmed], values[-1 - trimmed]
    whole = column in ("inflections", "steps")
    if whole:
        edges = np.arange(0, max(high, 5) + 2) - 0.5
    else:
        span = (0, 1) if column == "confidence" else (low, high)
        edges = np.histogram_bin_edges(values, int(np.clip(1.5 * np.sqrt(len(values)), 10, 32)), span)
    return {
        "label": label,
        "unit": unit,
        "whole": whole,
        "first": edges[0],
        "step": edges[1] - edges[0],
        "counts": np.histogram(values, edges)[0],
        "quartiles": np.quantile(values, [0.25, 0.5, 0.75]),
    }
