"""Whistles against effort: what counts as one whistle, and how much time was analysed when."""

import numpy as np
import pandas as pd

_STEPS_S = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)
_DAY_S, _HOUR_S = 86_400, 3600


def counted(whistles: pd.DataFrame) -> pd.DataFrame:
    """Leave out machines, and the harmonics and other parts of a call, for which its main contour stands."""
    links = whistles.reindex(columns=["harmonic_of", "part_of"]).notna().to_numpy()
    return whistles[(whistles["kind"] != "machine").to_numpy() & ~links.any(axis=1)]


def time_edges(start_s: float, end_s: float, most: int, epoch_s: float = 0.0) -> np.ndarray:
    """Return the edges of about `most` steps or fewer, at round times of a clock that shows `epoch_s` at 0."""
    rough_s = (end_s - start_s) / most
    step_s = next((step for step in _STEPS_S if step >= rough_s), _DAY_S * np.ceil(rough_s / _DAY_S))
    first_s = start_s - (start_s + epoch_s) % step_s
    return first_s + step_s * np.arange(max(np.ceil((end_s - first_s) / step_s - 1e-6), 1) + 1)


def effort_between(effort: pd.DataFrame, edges_s: np.ndarray) -> np.ndarray:
    """Return the seconds analysed between each two edges, summed over hydrophones."""

    def time_since(moments_s: pd.Series) -> np.ndarray:
        ordered_s = np.sort(moments_s.to_numpy(float))
        passed = np.searchsorted(ordered_s, edges_s)
        return passed * edges_s - np.append(0, np.cumsum(ordered_s))[passed]

    return np.diff(time_since(effort["start_s"]) - time_since(effort["end_s"])).round(3)


def effort_by_hour(start_epoch_s: np.ndarray, end_epoch_s: np.ndarray) -> np.ndarray:
    """Return the seconds of these stretches of clock time that fall in each hour of the day."""

    def in_hour(epoch_s: np.ndarray, hour: int) -> np.ndarray:
        return epoch_s // _DAY_S * _HOUR_S + np.clip(epoch_s % _DAY_S - hour * _HOUR_S, 0, _HOUR_S)

    return np.array([(in_hour(end_epoch_s, hour) - in_hour(start_epoch_s, hour)).sum() for hour in range(24)])


def covered_s(effort: pd.DataFrame) -> dict[str, float]:
    """Return the time for which each recording was analysed on any hydrophone."""
    ordered = effort.sort_values(["recording", "start_s"])
    totals_s: dict[str, float] = {}
    reach_s = -np.inf
    for name, start_s, end_s in zip(
        *(ordered[each].tolist() for each in ("recording", "start_s", "end_s")), strict=True
    ):
        reach_s = max(reach_s if name in totals_s else -np.inf, start_s)
        totals_s[name] = totals_s.get(name, 0.0) + max(end_s - reach_s, 0)
        reach_s = max(reach_s, end_s)
    return totals_s
