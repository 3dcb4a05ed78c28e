import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stenella
from stenella.pages.spectrogram import Spectrogram, decibels
from stenella.results.activity import covered_s, effort_between, time_edges
from stenella.results.folder import write_csv, write_results
from stenella.results.lookup import read_numbered
from stenella.results.map_lines import hyperbola


@given(
    st.lists(st.integers(1, 200), max_size=60),
    st.sets(st.integers(0, 210), max_size=8),
    st.sampled_from(["r", 'a,"b",7,']),
)
def test_bisecting_a_table_finds_what_reading_it_does(numbers, wanted, name):
    table = pd.DataFrame(
        {"recording": name, "whistle": np.sort(np.array(numbers, int)), "row": np.arange(len(numbers))}
    )
    with tempfile.TemporaryDirectory() as folder:
        write_csv(Path(folder, "a.csv"), table)
        found = read_numbered(Path(folder, "a.csv"), "whistle", wanted)
    assert found["row"].tolist() == table["row"][table["whistle"].isin(wanted)].tolist()


@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(1, 1500)), min_size=1, max_size=5))
def test_effort_agrees_with_counting_minutes(stretches):
    effort = pd.DataFrame(
        [("r", 60.0 * at, 60.0 * (at + n)) for at, n in stretches], columns=["recording", "start_s", "end_s"]
    )
    minutes = np.concatenate([np.arange(at, at + count) for at, count in stretches])
    edges_s = time_edges(0, 60 * 4500, 100)

    assert effort_between(effort, edges_s).tolist() == (60 * np.histogram(60 * minutes + 30, edges_s)[0]).tolist()
    assert covered_s(effort) == {"r": 60 * len(set(minutes))}


@given(st.floats(-900, 900), st.floats(-900, 900))
def test_a_hyperbola_holds_only_places_with_its_delay_and_passes_the_source(x_m, y_m):
    reference, other, source = np.array([[0, 0, -10], [300, 100, -60], [x_m, y_m, -35.0]])

    def farther_m(places):
        return np.linalg.norm(places - other, axis=-1) - np.linalg.norm(places - reference, axis=-1)

    curve = hyperbola(reference, other, farther_m(source), -35, 3000)

    assert farther_m(np.column_stack([curve, np.full(len(curve), -35)])) == pytest.approx(farther_m(source), abs=1e-3)
    assert np.linalg.norm(curve - source[:2], axis=1).min() < 40  # half the spacing of its points


@pytest.mark.parametrize("rate_hz", [44_100, 96_000])
@pytest.mark.parametrize("columns", [100, 1000])
def test_a_pip_shows_at_its_time_and_frequency(rate_hz, columns):
    def read(start_s, end_s):
        time_s = start_s + np.arange(round((end_s - start_s) * rate_hz)) / rate_hz
        pip = np.sin(2 * np.pi * 9060 * time_s) * np.exp(-(((time_s - 101.51) / 0.01) ** 2))
        return (5 + pip + np.random.default_rng(0).normal(0, 0.01, len(time_s))).astype(np.float32), rate_hz

    levels_db = decibels(Spectrogram(read, 0.008, (4000, 30_000)).power(100, 102, columns))

    column, row = np.add(np.unravel_index(levels_db.argmax(), levels_db.shape), 0.5) / levels_db.shape
    assert 100 + 2 * column == pytest.approx(101.51, abs=2 / columns)
    assert 4000 + 26_000 * row == pytest.approx(9060, abs=63)


def test_a_gap_stays_dark_and_leaves_the_noise_level_alone():
    def read(start_s, end_s):
        samples = np.random.default_rng(0).normal(5, 0.01, round((end_s - start_s) * 48_000)).astype(np.float32)
        samples[len(samples) // 5 :] = 0
        return samples, 48_000

    levels_db = decibels(Spectrogram(read, 0.008, (0, 24_000)).power(0, 2, 500))

    assert np.median(levels_db[:90]) == pytest.approx(0, abs=1)
    assert levels_db[110:].max() < -20


def test_tables_are_read_when_used_and_names_stay_text(tmp_path):
    write_results(tmp_path, {"effort": {"recording": ["NA"], "hydrophone": ["007"], "start_s": [0], "end_s": [1]}}, {})
    (tmp_path / "contours.csv").write_bytes(b"\xff not read")
    assert stenella.load(tmp_path).effort.iloc[0].tolist() == ["NA", "007", 0, 1]
    with pytest.raises(stenella.StenellaError, match="not a results folder"):
        stenella.load(tmp_path / "missing")
