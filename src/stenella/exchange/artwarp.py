"""ARTwarp's .ctr files: MATLAB files that each hold one contour, sampled evenly in time."""

from typing import BinaryIO

import numpy as np

from stenella.records import Contour


def write_artwarp(file: BinaryIO, loops: list[Contour], step_s: float) -> None:
    """Write `freqContour` in hertz, and `tempres` and `ctrlength` in seconds. Loops are laid end to end."""
    from scipy.io import savemat

    freq_hz = np.concatenate(
        [
            np.interp(np.arange(each.start_s, each.end_s + step_s / 2, step_s), each.time_s, each.freq_hz)
            for each in loops
        ]
    )
    savemat(file, {"freqContour": freq_hz, "tempres": step_s, "ctrlength": step_s * len(freq_hz)})
