"""The figures on calls in docs/validation.md: calls placed in simulated scenes, their confidence, and their cost.

python benchmarks/calls.py [SCENE...]
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import stenella
import stenella.calls
from stenella.evaluation.positions import score_positions

RIGHT_S = 0.001
SCENES = {
    "quiet": {"duration_s": 60, "animals": 0},
    "pod": {"duration_s": 60, "animals": 5},
    "crowd": {"duration_s": 60, "animals": 20},
    "towed": {"layout": "towed", "duration_s": 60, "animals": 5},
    "buoys": {"layout": "buoys", "duration_s": 60, "animals": 5},
    "grid": {"duration_s": 24, "animals": 8, "rate_hz": 48_000, "snr_db": 28},
}


def grid(path):
    """32 hydrophones 3 km apart, over 22 by 8 km."""
    row, column = np.divmod(np.arange(32), 8)
    places = {"x": 3000 * (column + row % 2 / 2), "y": 2598 * row, "depth": 60 + 40 * (column % 4)}
    pd.DataFrame({"name": [f"G{at + 1}" for at in range(32)], **places, "sigma_m": 0}).to_csv(path, index=False)
    return path


def delay_errors_s(delays, scene, names):
    """Each delay's least error against any call that was reaching its reference at its time."""
    emitted_s = [each.contour.time_s[[0, -1]] + [-0.2, 0.2] for each in scene.emissions]
    arrived_s = np.array([
        [scene.arrival_s(each.source, at, ends_s) for at in range(len(names))]
        for each, ends_s in zip(scene.emissions, emitted_s, strict=True)
    ]).reshape(-1, len(names), 2)  # fmt: skip
    errors_s = []
    for row in delays.itertuples():
        (start_s, end_s), other = arrived_s[:, names.index(row.reference)].T, arrived_s[:, names.index(row.hydrophone)]
        share = (row.time_s - start_s) / (end_s - start_s)
        true_s = other[:, 0] + share * (other[:, 1] - other[:, 0]) - row.time_s
        errors_s.append(np.abs(row.delay_s - true_s)[(share > 0) & (share < 1)].min(initial=np.inf))
    return pd.Series(errors_s, delays.index, float)


def measure(name, folder):
    array = grid(folder / "grid.csv") if name == "grid" else None
    made = stenella.simulate(folder / name, array=array, seed=7, **SCENES[name])
    find_calls, spent_s = stenella.calls.find_calls, []

    def timed(*given, **options):
        began_s = time.process_time()
        calls = find_calls(*given, **options)
        spent_s.append(time.process_time() - began_s)
        return calls

    began_s = time.process_time()
    with mock.patch.object(stenella.calls, "find_calls", timed):
        results = stenella.run(made.audio, workers=1, **made.settings)
    run_s, channel_s = time.process_time() - began_s, results.run["counts"]["effort_s"]
    errors_s = delay_errors_s(results.delays, made.scene, next(iter(results.run["recordings"].values()))["hydrophones"])
    sure = results.delays["confidence"] >= 0.9
    return score_positions(results.positions, made.scene) | {
        "with_delays": results.delays["call"].nunique(),
        "within_1_ms": (errors_s < RIGHT_S).mean(),
        "median_ms": 1e3 * errors_s.median(),
        "within_3_sigma": (errors_s < 3 * results.delays["sigma_s"]).mean(),
        "stated_if_sure": results.delays["confidence"][sure].mean(),
        "right_if_sure": (errors_s < 3 * results.delays["sigma_s"])[sure].mean(),
        "association_ms_per_channel_s": 1e3 * sum(spent_s) / channel_s,
        "run_ms_per_channel_s": 1e3 * run_s / channel_s,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        warm = stenella.simulate(Path(scratch, "warm"), duration_s=4)
        stenella.run(warm.audio, workers=1, **warm.settings)
        print(
            pd.DataFrame({name: measure(name, Path(scratch)) for name in sys.argv[1:] or SCENES}).round(3).to_string()
        )
