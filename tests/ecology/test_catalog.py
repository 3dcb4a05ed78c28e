import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stenella
from stenella import simulation as sim
from stenella.ecology.catalog_clustering import ALIKE, Merge, cluster, cut
from stenella.ecology.catalog_distance import Outlines
from stenella.ecology.signature import signature_types
from stenella.records import Contour
from stenella.results.folder import write_results


def distance(first, second):
    return Outlines.of([first, second]).distances(np.array([0]), np.array([1])).item()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0.85, 1.2), st.floats(0.9, 1.1))
def test_distance_is_symmetric_and_allows_for_pace_and_pitch(seed, slower, higher):
    rng = np.random.default_rng(seed)
    one, other = sim.random_contour(rng), sim.random_contour(rng)
    assert distance([one], [one]) == 0
    assert distance([one], [sim.scale_contour(one, slower=slower, higher=higher)]) < ALIKE / 2
    assert distance([one], [other]) == pytest.approx(distance([other], [one]), rel=0.02)  # ties may break differently


def test_a_whistle_in_loops_is_like_the_same_one_unbroken_and_unlike_its_mirror():
    time_s = np.linspace(0, 1, 200)
    whole = Contour(time_s, 10_000 + 2000 * np.sin(4 * np.pi * time_s) + 3000 * time_s)
    loops = [Contour(time_s[:100], whole.freq_hz[:100]), Contour(time_s[100:] + 0.2, whole.freq_hz[100:])]
    assert distance([whole], loops) < 0.2
    assert distance([whole], [Contour(time_s, whole.freq_hz[::-1])]) > 1.5 * ALIKE


def test_eight_signatures_are_found_among_one_offs():
    rng = np.random.default_rng(0)
    shapes = [sim.random_contour(rng, duration_s=(0.5, 1.5)) for _ in range(108)]
    animals = np.append(np.arange(8).repeat(12), np.arange(8, 108))

    groups = cluster(Outlines.of([[sim.vary_contour(shapes[each], rng, 0.07)] for each in animals]))

    def pairs(counts):
        return np.sum(np.multiply(counts, np.subtract(counts, 1)))

    right = sum(pairs(np.bincount(animals[each])) for each in groups)
    assert 2 * right / (pairs(np.bincount(animals)) + pairs(list(map(len, groups)))) > 0.9
    assert sum(len(each) == 1 for each in groups) > 80


@pytest.mark.parametrize(("turns", "is_type"), [(1, False), (4, True)])
def test_elaborate_calls_may_differ_more_than_simple_sweeps(turns, is_type):
    time_s = np.linspace(0, 1, 200)
    outlines = Outlines.of([[Contour(time_s, 10_000 * 1.4 ** np.cos(turns * np.pi * time_s))]] * 4)
    merges = [Merge(0, 1, 1.1), Merge(2, 3, 1.1), Merge(4, 5, 1.2)]

    assert len(cut(merges, outlines.sweeps())) == (1 if is_type else 4)


@pytest.mark.parametrize(
    ("starts_s", "passes"),
    [
        ([0, 3, 6, 9], True),
        ([0, 3, 6, 100], True),  # three in four
        ([0, 3, 6, 9, 100, 200, 300], True),  # it passed once
        ([0, 3, 6], False),  # too few
        ([0, 3, 100, 200], False),
        ([0, 1.5, 3, 4.5], False),  # under 1 s apart, as loops are
        ([0, 12, 24, 36], False),
    ],
)
def test_the_sigid_rule(starts_s, passes):
    calls = pd.DataFrame(
        {"start_s": starts_s, "end_s": np.add(starts_s, 1), "type": "a", "encounter": 1, "kind": "whistle"}
    )
    assert signature_types(calls) == ({"a"} if passes else set())


@pytest.mark.parametrize(("snr_db", "typed"), [(25, 4), (8, 0)])
def test_a_brief_loop_has_a_type_only_if_it_is_loud(snr_db, typed, tmp_path):
    share, numbers = np.linspace(-1, 1, 20), np.arange(1, 5)
    whistles = pd.DataFrame({"whistle": numbers, "call": numbers, "start_s": 1.0 * numbers, "end_s": numbers + 0.15})
    points = pd.DataFrame({"time_s": 0.075 * (share + 1), "freq_hz": 7500 + 6000 * share**2})
    contours = pd.concat(points.assign(whistle=each, time_s=points["time_s"] + each) for each in numbers)
    common = {"recording": "r", "hydrophone": "1", "snr_db": snr_db}
    tables = {"whistles": whistles.assign(kind="whistle", **common), "contours": contours.assign(**common)}
    write_results(tmp_path, tables, {"recordings": {"r": {"start_time": None, "hydrophones": ["1"]}}})

    assert stenella.catalog(tmp_path)["type"].count() == typed
