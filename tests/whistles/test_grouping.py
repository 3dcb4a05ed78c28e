import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella.whistles.fundamentals import Line, call_contours
from stenella.whistles.grouping import contract_edges

GRID = (0.0, 0.004, 125.0)
PITCH = 40 + 10 * np.sin(np.arange(200) / 40)


def line(first, stop, ratio=1.0, offset=0.0):
    return Line(first, ratio * PITCH[first:stop] + offset, np.full(stop - first, 20.0), (1, 2, 3, 4))


def test_one_strong_link_does_not_merge_groups_that_repel_each_other():
    one, other, gain = np.array([(0, 1, 4), (2, 3, 4), (1, 2, 3), (0, 2, -2), (0, 3, -2), (3, 4, 1)]).T
    label = contract_edges(6, one, other, gain.astype(float))
    assert label[0] == label[1] != label[2] == label[3] == label[4] != label[5]


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 7), st.integers(0, 7)).map(sorted).map(tuple), st.integers(-4, 4), min_size=1
    )
)
def test_no_two_groups_that_are_left_attract_each_other(gains):
    (one, other), gain = np.array(list(gains)).T, np.array(list(gains.values()), float)
    _, label = np.unique(contract_edges(8, one, other, gain), return_inverse=True)
    between = np.zeros((8, 8))
    np.add.at(between, (label[one], label[other]), gain)
    assert np.triu(between + between.T, 1).max() <= 0


def test_a_harmonic_carries_the_fundamental_through_its_fade():
    main, harmonic = call_contours([line(0, 80), line(40, 200, 2), line(150, 200)], "whistle", 0.9, GRID, 5)
    assert main.freq_hz == pytest.approx(125 * PITCH)
    assert (main.part_of, main.harmonic_of, harmonic.harmonic_of) == (None, None, 5)


def test_the_second_and_third_harmonics_give_a_fundamental_that_was_not_traced():
    main, *harmonics = call_contours([line(0, 200, 3), line(0, 200, 2)], "whistle", 0.9, GRID, 0)
    assert main.freq_hz == pytest.approx(125 * PITCH)
    assert [each.harmonic_of for each in harmonics] == [0, 0]


def test_a_sideband_and_a_loop_after_a_silence_are_parts_of_the_call():
    found = call_contours([line(0, 120), line(10, 100, offset=5.3), line(150, 200)], "whistle", 0.9, GRID, 0)
    assert [(each.part_of, round(each.start_s, 2)) for each in found] == [(None, 0), (0, 0.6), (0, 0.04)]
