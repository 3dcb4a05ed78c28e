import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella import Contour
from stenella.whistles import measure

TIME_S = np.linspace(2, 3, 251)


def measured(freq_hz):
    return {name: column[0] for name, column in measure([Contour(TIME_S, freq_hz)]).items()}


def test_a_sweep():
    ends = {"start_hz": 8000, "end_hz": 12_000, "low_hz": 8000, "high_hz": 12_000, "mean_hz": 10_000}
    slopes = dict.fromkeys([f"{name}_slope_hz_s" for name in ("start", "end", "mean", "mean_abs")], 4000)
    assert measured(4000 * TIME_S) == pytest.approx(ends | slopes | {"duration_s": 1, "inflections": 0, "steps": 0})


@given(st.integers(1, 5), st.integers(0, 100))
def test_loops_are_counted_and_jitter_is_not(loops, seed):
    jitter_hz = np.random.default_rng(seed).normal(0, 15, len(TIME_S))
    found = measured(10_000 + 2000 * np.sin(2 * np.pi * loops * TIME_S) + jitter_hz)
    assert (found["inflections"], found["steps"]) == (2 * loops, 0)


def test_steps_are_counted():
    assert measured(8000 + 500 * TIME_S + 900 * (TIME_S > 2.3) + 1200 * (TIME_S > 2.7))["steps"] == 2


def test_one_point_has_no_slope():
    found = measure([Contour(np.array([1.0]), np.array([5000.0]))])
    assert found["mean_hz"][0] == 5000
    assert np.isnan(found["mean_slope_hz_s"][0])
