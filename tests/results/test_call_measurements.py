import numpy as np
import pandas as pd
import pytest

from stenella.results.calls import calls_table

COLUMNS = ["whistle", "hydrophone", "start_s", "end_s", "start_hz", "end_hz", "snr_db", "harmonic_of", "part_of"]


def test_a_call_is_measured_over_its_loops_and_over_nothing_else():
    whistles = pd.DataFrame(
        [
            (1, "A", 1.0, 1.2, 7000, 9000, 20, np.nan, 2),  # an earlier loop
            (2, "A", 1.3, 1.9, 6000, 14_000, 22, np.nan, np.nan),
            (3, "A", 1.3, 1.9, 12_000, 28_000, 25, 2, np.nan),  # a harmonic
            (4, "A", 1.5, 1.8, 5000, 5500, 19, np.nan, 2),  # a sideband
            (5, "A", 2.0, 2.3, 3000, 4000, 8, np.nan, 2),  # an echo
            (6, "B", 2.4, 2.9, 2000, 30_000, 12, np.nan, np.nan),  # another hydrophone
        ],
        columns=COLUMNS,
    )
    ends = whistles[["start_hz", "end_hz"]]
    whistles = whistles.assign(low_hz=ends.min(axis=1), high_hz=ends.max(axis=1), mean_hz=ends.mean(axis=1))

    [call] = calls_table(whistles.assign(call=1, kind="whistle", inflections=1, steps=0), pd.DataFrame()).itertuples()

    assert (call.whistle, call.loops, call.inflections, call.steps) == (2, 2, 2, 0)
    assert (call.start_hz, call.end_hz, call.low_hz, call.high_hz) == (7000, 14_000, 6000, 14_000)
    assert call.mean_hz == pytest.approx((0.2 * 8000 + 0.6 * 10_000) / 0.8)
