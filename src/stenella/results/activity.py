"""Which contours count, and arithmetic on stretches of time, such as how much was analysed when."""

import numpy as np
import pandas as pd

from stenella.results.lookup import rows_by

_STEPS_S = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)
_DAY_S = 86_400


def counted(whistles: pd.DataFrame) -> pd.DataFrame:
    """Leave out machines, rejected contours, and a call's harmonics and parts, for which its main contour stands."""
    optional = whistles.reindex(columns=["harmonic_of", "part_of", "verdict"])
    linked = optional[["harmonic_of", "part_of"]].notna().any(axis=1)
    return whistles[(whistles["kind"] != "machine") & ~linked & (optional["verdict"] != "noise")]


def time_edges(start_s: float, end_s: float, most: int, epoch_s: float = 0.0) -> np.ndarray:
    """Return the edges of about `most` steps or fewer, at round times of a clock that shows `epoch_s` at 0."""
    rough_s = (end_s - start_s) / most
    step_s = next((step for step in _STEPS_S if step >= rough_s), _DAY_S * np.ceil(rough_s / _DAY_S))
    first_s = start_s - (start_s + epoch_s) % step_s
    return first_s + step_s * np.arange(max(np.ceil((end_s - first_s) / step_s - 1e-6), 1) + 1)


def time_covered(start_s: np.ndarray, end_s: np.ndarray, until_s: np.ndarray) -> np.ndarray:
    """Return the seconds of these stretches that lie before each of `until_s`. Overlapping stretches add up."""

    def time_since(moments_s: np.ndarray) -> np.ndarray:
        ordered_s = np.sort(moments_s)
        passed = np.searchsorted(ordered_s, until_s)
        return passed * until_s - np.append(0, np.cumsum(ordered_s))[passed]

    return time_since(start_s) - time_since(end_s)


def effort_between(effort: pd.DataFrame, edges_s: np.ndarray) -> np.ndarray:
    """Return the seconds analysed between each two edges, summed over hydrophones."""
    return np.diff(time_covered(effort["start_s"].to_numpy(float), effort["end_s"].to_numpy(float), edges_s)).round(3)


def merged(start_s: np.ndarray, end_s: np.ndarray, within_s: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Join stretches that overlap, or follow within `within_s`, and return the starts and ends in order."""
    order = np.argsort(start_s, kind="stable")
    start_s, reach_s = start_s[order], np.maximum.accumulate(end_s[order])
    breaks = np.flatnonzero(start_s[1:] > reach_s[:-1] + within_s)
    return np.append(start_s[:1], start_s[breaks + 1]), np.append(reach_s[breaks], reach_s[-1:])


def ranges(firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every whole number in these half-open ranges, after the index of the range that it comes from."""
    sizes = (stops - firsts).clip(0)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (firsts + sizes - np.cumsum(sizes))[owners]


def split_at_steps(
    start_s: np.ndarray, end_s: np.ndarray, first_s: float, step_s: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut stretches at even steps, of which number 0 starts at `first_s`.

    Returns each piece's stretch, step and length in seconds. Pieces of under a millisecond are rounding, and left out.
    """
    start_s, end_s = start_s - first_s, end_s - first_s
    stretches, steps = ranges(np.floor(start_s / step_s).astype(int), np.ceil(end_s / step_s).astype(int))
    seconds = np.minimum(end_s[stretches], (steps + 1) * step_s) - np.maximum(start_s[stretches], steps * step_s)
    return stretches[seconds > 1e-3], steps[seconds > 1e-3], seconds[seconds > 1e-3]


def covered_s(effort: pd.DataFrame) -> dict[str, float]:
    """Return the time for which each recording was analysed on any hydrophone."""
    stretches_s = effort[["start_s", "end_s"]].to_numpy(float)
    joined = {name: merged(*stretches_s[rows].T) for name, rows in rows_by(effort, "recording").items()}
    return {name: float((end_s - start_s).sum()) for name, (start_s, end_s) in joined.items()}
