"""Where a towed hydrophone is: in the ship's wake, a cable's length back along its track."""

import numpy as np

from stenella.errors import StenellaError
from stenella.site.geometry import Route

_LONGEST_GAP_S = 600.0  # a ship can go round a corner in a longer one
_FASTEST_M_S = 25.0
_STEP_S = 2.0
_SMOOTHING_S = 10.0  # evens out GPS jitter, which would swing a short array's heading; a cable cuts corners as much
_OVERRUN_S = 10.0


def ship_route(time_s: np.ndarray, x_m: np.ndarray, y_m: np.ndarray, source: str) -> Route:
    """A smooth track without wild fixes, unknown in long gaps and beyond its ends."""
    time_s, first = np.unique(time_s, return_index=True)
    position_m = (x_m + 1j * y_m)[first]
    if len(time_s) > 4:
        near = np.lib.stride_tricks.sliding_window_view(np.pad(np.arange(len(time_s)), 2, mode="reflect"), 5)
        leaps = (
            np.abs(position_m[near] - position_m[:, None]) > _FASTEST_M_S * np.abs(time_s[near] - time_s[:, None]) + 20
        )
        time_s, position_m = time_s[leaps.sum(1) < 3], position_m[leaps.sum(1) < 3]
    gaps = np.flatnonzero(np.diff(time_s) > _LONGEST_GAP_S) + 1
    legs = [
        _smooth(*leg) for leg in zip(np.split(time_s, gaps), np.split(position_m, gaps), strict=True) if len(leg[0]) > 1
    ]
    if not legs:
        raise StenellaError(
            f"{source} has {len(time_s)} usable GPS fixes; a track needs at least two within {_LONGEST_GAP_S:.0f} s"
        )
    time_s, position_m = (np.concatenate(part) for part in zip(*legs, strict=True))
    return Route(time_s, np.stack([position_m.real, position_m.imag, 0 * position_m.real], 1))


def _smooth(time_s: np.ndarray, position_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One leg on an even grid, run on a little at each end and then closed by NaN."""
    grid_s, step_s = np.linspace(time_s[0], time_s[-1], int(np.ptp(time_s) / _STEP_S) + 2, retstep=True)
    reach, overrun = int(3 * _SMOOTHING_S / _STEP_S), min(int(_OVERRUN_S / step_s), 20) + 1
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) * _STEP_S / _SMOOTHING_S) ** 2)
    padded_m = np.pad(np.interp(grid_s, time_s, position_m), reach + overrun, mode="reflect", reflect_type="odd")
    smooth_m = np.convolve(padded_m, weights / weights.sum(), "valid")
    smooth_m[[0, -1]] = complex(np.nan, np.nan)
    return time_s[0] + step_s * np.arange(-overrun, len(grid_s) + overrun), smooth_m


def towed_route(ship: Route, astern_m: float, z_m: float) -> Route:
    """Before the ship has run a cable's length, the cable lies straight back along its first heading."""
    ship_m = ship.position_m[:, 0] + 1j * ship.position_m[:, 1]
    position_m = ship_m.copy()
    for start, end in np.flatnonzero(np.diff(np.isfinite(ship_m))).reshape(-1, 2) + 1:
        leg_m = ship_m[start:end]
        run_m = np.r_[0, np.cumsum(np.abs(np.diff(leg_m)))]
        heading = np.exp(1j * np.angle(np.interp(100.0, run_m, leg_m) - leg_m[0]))
        position_m[start:end] = np.interp(run_m - astern_m, run_m, leg_m) + heading * np.minimum(run_m - astern_m, 0)
    return Route(ship.time_s, np.stack([position_m.real, position_m.imag, z_m + 0 * position_m.real], 1))
