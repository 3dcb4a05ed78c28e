"""The catalogue of a results folder, its correction in the viewer, and the exports of chosen calls."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.io import loadmat

import stenella
from stenella import StenellaError
from stenella import simulation as sim
from stenella.exchange.exporting import export
from stenella.pages.viewer.app import App
from stenella.pages.viewer.saving import Saver
from stenella.pipeline.catalog import catalog
from stenella.pipeline.review import save_review

RATE_HZ = 48_000


def recorded(folder, animals, seed):
    """A run on whistles that come every 2 s, each given as its contour. An animal's number decides its shape."""
    rng, rows = np.random.default_rng(seed), []
    for number, animal in enumerate(animals):
        shape = sim.random_contour(
            np.random.default_rng(animal), shape="meander", duration_s=(0.5, 0.7), band_hz=(5000, 18_000)
        )
        contour = sim.scale_contour(sim.vary_contour(shape, rng, 0.03), start_s=2 * number + 0.5)
        rows.append(pd.DataFrame({"whistle": number, "time_s": contour.time_s, "freq_hz": contour.freq_hz}))
    folder.mkdir()
    pd.concat(rows).to_csv(folder / "bay.csv", index=False)
    soundfile.write(folder / "bay.wav", rng.normal(0, 0.01, (2 * len(animals) + 1) * RATE_HZ), RATE_HZ)
    return stenella.run(folder / "bay.wav", folder / "results", contours=folder / "bay.csv", workers=1).folder


@pytest.fixture(scope="module")
def bay(tmp_path_factory):
    folder = recorded(tmp_path_factory.mktemp("catalog") / "bay", [1, 1, 2, 1, 1, 1, 3, 4, 2, 2], seed=0)
    catalog(folder)
    return folder


@pytest.fixture
def folder(bay, tmp_path):
    return shutil.copytree(bay, tmp_path / "results")


def types_of(folder):
    return stenella.load(folder).types["type"].fillna("-").tolist()


def test_repeated_whistles_are_types_and_those_in_bouts_are_signatures(bay):
    assert types_of(bay) == ["T1", "T1", "T2", "T1", "T1", "T1", "-", "-", "T2", "T2"]
    types = stenella.load(bay).types
    assert types["signature"].tolist() == (types["type"] == "T1").astype(int).tolist()
    assert (types["similarity"] > 0.5).tolist() == types["type"].notna().tolist()


def test_names_and_corrections_outlast_a_new_catalogue_and_pass_to_another_run(folder, tmp_path):
    saver = Saver(folder, save_review)
    app = App(saver)
    app.name_type("T1", "Nicklo")
    app.move_calls([1], "")
    app.move_calls([7], "T2")
    app.verdict(app.call(call=10)["whistle"]["whistle"], "noise")
    app.name_type("T2", "Nicklo")
    assert [each["name"] for each in app.types()["types"]] == ["Nicklo"]
    app.undo()
    saver.finish()
    corrected = ["-", "Nicklo", "T2", "Nicklo", "Nicklo", "Nicklo", "T2", "-", "T2"]
    assert types_of(folder) == corrected

    catalog(folder, tolerance=0.9)
    assert types_of(folder) == corrected

    later = recorded(tmp_path / "later", [5, 1, 6, 5, 5], seed=1)
    catalog(later, known=folder)
    assert types_of(later) == ["T1", "Nicklo", "-", "T1", "T1"]


def test_chosen_calls_are_written_as_clips_and_for_artwarp_and_rocca(bay, tmp_path):
    results = stenella.load(bay)
    call = results.calls.iloc[2]
    whistle = results.whistles.set_index("whistle").loc[call["whistle"]]

    clips = export(results, "clips", tmp_path / "clips", types=["T2"], calls=[7])
    contour = loadmat(export(results, "artwarp", tmp_path / "artwarp", calls=[3])[0])
    measured = pd.read_csv(export(results, "rocca-stats", tmp_path / "stats.csv")[0]).set_index("call").loc[3]

    assert [each.stem for each in clips] == [
        "T2-bay-call000003",
        "bay-call000007",
        "T2-bay-call000009",
        "T2-bay-call000010",
    ]
    samples, whole = soundfile.read(clips[0])[0], soundfile.read(results.timeline["path"].item())[0]
    assert np.array_equal(samples, whole[round((call["start_s"] - 0.2) * RATE_HZ) :][: len(samples)])
    assert contour["freqContour"].max() == pytest.approx(whistle["high_hz"], rel=0.01)
    assert contour["ctrlength"].item() == pytest.approx(whistle["duration_s"], abs=0.02)
    expected = whistle[["low_hz", "high_hz", "start_hz", "duration_s"]].tolist()
    assert measured[["FREQMIN", "FREQMAX", "FREQBEG", "DURATION"]].tolist() == pytest.approx(expected, rel=0.015)
    with pytest.raises(StenellaError, match="never replaced"):
        export(results, "clips", tmp_path / "clips", overwrite=True)
    with pytest.raises(StenellaError, match="--type T9"):
        export(results, "raven", tmp_path / "raven.txt", types=["T9"])


def test_a_run_with_no_calls_has_an_empty_catalogue(tmp_path):
    results = stenella.run(np.random.default_rng(0).normal(0, 0.01, (1, RATE_HZ)), tmp_path / "quiet", rate_hz=RATE_HZ)
    with pytest.raises(StenellaError, match="no catalogue"):
        catalog(results, known=results)
    assert catalog(results).empty
    assert catalog(results, known=results).empty
