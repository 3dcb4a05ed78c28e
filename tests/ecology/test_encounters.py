import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from stenella.ecology.encounters import number_encounters


def stretches(starts_s, length_s, recording="r"):
    starts_s = np.array(starts_s, float)
    return pd.DataFrame({"recording": recording, "start_s": starts_s, "end_s": starts_s + length_s})


def test_calls_in_successive_files_of_a_duty_cycle_are_one_encounter():
    hours_s = 3600 * np.arange(15)

    assert set(number_encounters(stretches(hours_s + 100, 1), stretches(hours_s, 300))) == {1}


def test_a_silent_file_or_an_outage_ends_an_encounter():
    effort = stretches(3600 * np.array([0, 1, 2, 3, 4, 5, 30, 31]), 300)
    calls = stretches(3600 * np.array([0, 1, 3, 4, 5, 30, 31]) + 100, 1)

    assert number_encounters(calls, effort).tolist() == [1, 1, 2, 2, 2, 3, 3]


def test_files_days_apart_are_no_duty_cycle():
    days_s = 86_400 * np.arange(3)

    assert number_encounters(stretches(days_s + 1, 1), stretches(days_s, 60)).tolist() == [1, 2, 3]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 5000)), max_size=30), st.integers(1, 1000))
def test_on_a_continuous_recording_the_gap_alone_decides_in_any_order(rows, gap_s):
    calls = stretches([start_s for _, start_s in rows], 0, [name for name, _ in rows])

    calls["encounter"] = number_encounters(calls, stretches([0, 0], 5000, ["a", "b"]), gap_s)

    ordered = calls.sort_values(["recording", "start_s"])
    is_new = ~(ordered.groupby("recording")["start_s"].diff() < gap_s)
    assert (ordered["encounter"].diff() != 0).tolist() == is_new.tolist()
    assert sorted(set(calls["encounter"])) == list(range(1, is_new.sum() + 1))
