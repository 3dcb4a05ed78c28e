"""What the field measures on a whistle's contour."""

from collections.abc import Sequence

import numpy as np

from stenella.compiled import kernel
from stenella.records import Contour

MEASUREMENTS = (
    "duration_s",
    "start_hz",
    "end_hz",
    "mean_hz",
    "start_slope_hz_s",
    "end_slope_hz_s",
    "mean_slope_hz_s",
    "mean_abs_slope_hz_s",
    "inflections",
    "steps",
)
_COUNTS = ("inflections", "steps")
_END_SHARE = 0.15  # of the duration, over which the slope at each end is taken
_TURN_SHARE = 0.015  # a reversal must move the frequency by this share to count as an inflection
_STEP_SHARE = 0.04  # a step moves the frequency by this share within `_STEP_SPAN` of the duration,
_STEP_SPAN = 0.02
_STEP_CONTRAST = 4.0  # and this many times as far as the stretches on either side


def measure(contours: Sequence[Contour]) -> dict[str, np.ndarray]:
    """Each of `MEASUREMENTS`, and `low_hz` and `high_hz`, for every contour.

    An inflection is a change between rising and falling, as in Oswald et al. (2003), "Acoustic identification of
    nine delphinid species in the eastern tropical Pacific Ocean". A step is an abrupt jump between gentler parts.
    """
    table = np.empty((len(contours), len(MEASUREMENTS) + 2))
    for contour, row in zip(contours, table, strict=True):
        _measure(np.array(contour.time_s, float), np.array(contour.freq_hz, float), row)
    columns = zip((*MEASUREMENTS, "low_hz", "high_hz"), table.T, strict=True)
    return {name: column.astype(int) if name in _COUNTS else column for name, column in columns}


@kernel
def _measure(time_s: np.ndarray, freq_hz: np.ndarray, row: np.ndarray) -> None:
    last = len(time_s) - 1
    duration_s, low, high, area, travel = time_s[last] - time_s[0], freq_hz[0], freq_hz[0], 0.0, 0.0
    turns, heading, extreme = 0, 0, freq_hz[0]
    for at in range(1, last + 1):
        here = freq_hz[at]
        low, high = min(low, here), max(high, here)
        area += (here + freq_hz[at - 1]) / 2 * (time_s[at] - time_s[at - 1])
        travel += abs(here - freq_hz[at - 1])
        if heading * (here - extreme) > 0:
            extreme = here
        elif abs(here - extreme) > _TURN_SHARE * extreme:
            turns += heading != 0
            heading, extreme = (1 if here > extreme else -1), here
    span, steps = max(round(_STEP_SPAN * last), 3), 0
    at = span
    while at + 2 * span <= last:
        jump = abs(freq_hz[at + span] - freq_hz[at])
        beside = max(abs(freq_hz[at] - freq_hz[at - span]), abs(freq_hz[at + 2 * span] - freq_hz[at + span]))
        is_step = jump > _STEP_SHARE * freq_hz[at] and jump > _STEP_CONTRAST * beside
        steps += is_step
        at += span if is_step else 1
    end = min(max(round(_END_SHARE * last), 1), last)
    row[0], row[1], row[2], row[3] = duration_s, freq_hz[0], freq_hz[last], area / duration_s if duration_s else low
    row[4] = (freq_hz[end] - freq_hz[0]) / (time_s[end] - time_s[0])
    row[5] = (freq_hz[last] - freq_hz[last - end]) / (time_s[last] - time_s[last - end])
    row[6], row[7] = (freq_hz[last] - freq_hz[0]) / duration_s, travel / duration_s
    row[8], row[9], row[10], row[11] = turns, steps, low, high
