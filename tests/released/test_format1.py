"""What release 0.1.0 stored, and what its manual showed, must keep working.

The files in `format1` were written by that release. Its networks and its manual come from the git history.
"""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stenella
from stenella import simulation as sim
from stenella.delays.registry import estimator
from stenella.ecology.species import read_model

RELEASE = "391cbd5"
ROOT, STORED = Path(__file__).parents[2], Path(__file__).parent / "format1"
PAGES_WITH_EXAMPLES = (
    "contours delays exchange fixed-array live one-recorder positions python review simulation towed-array training"
)


def released(path):
    shown = subprocess.run(["git", "show", f"{RELEASE}:{path}"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip("the project's git history is absent")
    return shown.stdout


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(STORED / "results", tmp_path / "results"))


@pytest.mark.parametrize("table", ["whistles", "contours", "delays", "positions", "effort", "hydrophones", "timeline"])
def test_every_table_opens_whole(folder, table):
    stored = pd.read_csv(folder / f"{table}.csv")

    opened = stenella.load(folder).read(table)

    assert len(stored)
    numbers = stored.select_dtypes("number").columns
    np.testing.assert_array_equal(opened[numbers].astype(float), stored[numbers].astype(float))


def test_calls_are_derived_and_the_folder_is_left_as_it_was(folder):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}

    results = stenella.load(folder)

    assert results.calls["call"].tolist() == [1, 2]
    assert results.calls["hydrophones"].tolist() == [4, 4]
    assert results.whistles.set_index("whistle").loc[results.calls["whistle"], "harmonic_of"].isna().all()
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_a_call_that_had_delays_and_no_contour_is_counted(folder):
    whistles = pd.read_csv(folder / "whistles.csv")
    whistles[whistles["call"] == 2].to_csv(folder / "whistles.csv", index=False)

    calls = stenella.load(folder).calls.set_index("call")

    assert calls["whistle"].isna().to_dict() == {1: True, 2: False}
    assert calls.loc[1, "hydrophones"] == 4


def test_verdicts_open_on_their_whistles(folder):
    verdicts = stenella.load(folder).verdicts
    assert verdicts[["whistle", "verdict", "sampled"]].to_numpy().tolist() == [
        [1, "whistle", True],
        [14, "noise", False],
    ]


def test_results_are_exported_and_located_again(folder, tmp_path):
    results = stenella.load(folder)
    array = tmp_path / "array.csv"
    results.hydrophones[["hydrophone", "x_m", "y_m", "z_m"]].set_axis(["name", *"xyz"], axis=1).to_csv(
        array, index=False
    )

    (raven,) = stenella.convert(folder, "raven", tmp_path / "table.txt")
    again = stenella.locate(folder / "delays.csv", array=array, sound_speed=1500, water_depth=200)

    assert len(pd.read_csv(raven, sep="\t")) >= (results.whistles["call"] == 1).sum()
    best = [each.positions.sort_values("weight").groupby("call")[["x_m", "y_m"]].last() for each in (results, again)]
    np.testing.assert_allclose(*best, atol=5)  # the array is no longer declared exact


@pytest.mark.parametrize("network", ["cnn2", "delay"])
def test_a_data_set_opens_and_an_estimator_times_it(tmp_path, network):
    for suffix in (".onnx", ".json"):
        (tmp_path / f"mine{suffix}").write_bytes(released(f"src/stenella/weights/{network}{suffix}"))
    (example,) = stenella.dataset(STORED / "clips").split("train")

    found = estimator(tmp_path / "mine.onnx")(example.audio, example.rate_hz, max_delay_s=0.625)

    assert found.delay_s == pytest.approx(example.delays_s[0], abs=0.005)


def test_a_tracer_traces(tmp_path):
    for name in (f"{net}.{suffix}" for net in ("ridges", "joins", "refine", "judge") for suffix in ("onnx", "json")):
        (tmp_path / name).write_bytes(released(f"src/stenella/weights/tracer/{name}"))
    time_s = np.arange(96_000) / 48_000
    sweep = np.sin(2 * np.pi * (6000 * time_s + 2500 * time_s**2)) * (np.abs(time_s - 1) < 0.3)

    (whistle,) = stenella.trace(sweep + np.random.default_rng(0).standard_normal(len(time_s)), 48_000, model=tmp_path)

    assert (whistle.kind, whistle.start_s, whistle.end_s) == (
        "whistle",
        pytest.approx(0.7, abs=0.03),
        pytest.approx(1.3, abs=0.03),
    )


def test_a_species_model_names_a_school():
    rng, rate_hz = np.random.default_rng(1), 48_000
    audio = rng.standard_normal(12 * rate_hz).astype(np.float32)
    for second in range(11):
        contour = sim.random_contour(rng, shape="sweep", band_hz=(11_000, 20_000), duration_s=(0.2, 0.5))
        time_s = np.arange(0, contour.duration_s, 1 / rate_hz)
        phase = 2 * np.pi * np.cumsum(np.interp(time_s, contour.time_s - contour.start_s, contour.freq_hz)) / rate_hz
        audio[second * rate_hz + 9000 :][: len(phase)] += np.sin(phase)

    results = stenella.run(audio, rate_hz=rate_hz, species=STORED / "species.json")

    assert read_model(STORED / "species.json").names == ["looper", "sweeper"]
    assert results.encounters["species"].tolist() == ["sweeper"]


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES.split())
def test_the_released_examples_run(page, manual):
    """Examples that today's manual still shows, word for word, are run by `test_docs.py`."""
    old = manual.examples(released(f"docs/{page}.md").decode())
    now = (manual.examples(path.read_text(encoding="utf-8")) for path in (ROOT / "docs").glob("*.md"))
    assert old
    if not any(each[: len(old)] == old for each in now):
        manual.run(old)
