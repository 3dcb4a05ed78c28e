"""Annotations meet a run's audio: in `score`, and in `run --contours`."""

import shutil

import numpy as np
import pandas as pd
import pytest

import stenella
from stenella import StenellaError
from stenella.evaluation.positions import score_positions
from stenella.exchange import read_marks
from stenella.exchange.placing import place
from stenella.exchange.silbido import write_silbido
from stenella.records import Contour
from stenella.results.folder import write_table


def silbido_file(path, *sweeps):
    time_s = np.linspace(0, 0.5, 251)
    with path.open("wb") as file:
        write_silbido(file, [Contour(start_s + time_s, low_hz + 8000 * time_s) for start_s, low_hz in sweeps])
    return path


def test_a_file_named_after_its_audio_is_scored_on_that_file_and_hydrophone_alone(sweeps, tmp_path):
    truth = silbido_file(tmp_path / sweeps.files[1].replace(".wav", ".ann"), (2.0, 7000))

    right, wrong = (stenella.score(sweeps.results, truth, hydrophone=name).loc["strict"] for name in "21")

    assert right[["whistles", "false", "f1", "whole"]].tolist() == [1, 0, 1, 1]
    assert right["deviation_hz"] < 30
    assert wrong[["whistles", "false", "recall"]].tolist() == [1, 1, 0]


def test_times_with_no_file_run_through_the_files_end_to_end(sweeps, tmp_path):
    truth = silbido_file(tmp_path / "mine.ann", (1.0, 6000), (4.5, 12_000))
    assert stenella.score(sweeps.results, truth)["f1"].tolist() == [1, 1]


def test_silbido_does_not_expect_a_whistle_too_faint_to_see(sweeps, tmp_path):
    scores = stenella.score(
        sweeps.results, silbido_file(tmp_path / "mine.ann", (1.0, 6000), (4.5, 12_000), (3, 15_000))
    )
    assert scores["recall"].tolist() == pytest.approx([1, 2 / 3])


def test_an_empty_annotation_file_makes_its_detections_false(sweeps, tmp_path):
    scores = stenella.score(sweeps.results, silbido_file(tmp_path / sweeps.files[0].replace(".wav", ".ann")))
    assert scores.loc["strict", ["whistles", "false"]].tolist() == [0, 1]


def test_other_labels_count_neither_way(sweeps, tmp_path):
    (tmp_path / "mine.txt").write_text("1\t1.5\tDolphin\n2\t3\tboat\n4.5\t5\tunsure\n")
    scores = stenella.score(sweeps.results, tmp_path / "mine.txt", labels=["dolphin"])
    assert scores.loc["silbido", ["whistles", "false", "recall"]].tolist() == [1, 0, 1]


def test_annotations_of_other_audio_are_refused(sweeps, tmp_path):
    (tmp_path / "a.txt").write_text("Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\n1\t2\tother.wav\t1\n")
    with pytest.raises(StenellaError, match=r"other\.wav"):
        stenella.score(sweeps.results, tmp_path / "a.txt")


def test_two_tools_are_compared_without_audio(tmp_path):
    detections = silbido_file(tmp_path / "theirs.det", (1, 6020), (9, 6000))
    scores = stenella.score(detections, silbido_file(tmp_path / "mine.ann", (1, 6000), (3, 6000)))
    assert scores.loc["silbido", ["precision", "recall", "deviation_hz"]].tolist() == pytest.approx([0.5, 0.5, 20])


def test_harmonics_are_false_only_if_they_are_scored(sweeps, tmp_path):
    results = stenella.load(shutil.copytree(sweeps.results.folder, tmp_path / "results"))
    write_table(results.folder, "whistles", results.whistles.assign(harmonic_of=[np.nan, np.nan, 1, np.nan]))
    truth = silbido_file(tmp_path / "mine.ann", (1.0, 6000))
    assert [stenella.score(results, truth, harmonics=on).loc["strict", "false"] for on in (True, False)] == [1, 0]


@pytest.fixture(scope="module")
def pod(tmp_path_factory):
    return stenella.simulate(tmp_path_factory.mktemp("pod") / "scene", duration_s=8, animals=2, snr_db=28, seed=3)


@pytest.mark.parametrize("form", ["contours", "boxes"])
def test_sounds_marked_on_one_hydrophone_are_located(pod, tmp_path, form):
    points = pod.truth("contours")
    points = points[(points["hydrophone"] == points["hydrophone"].iloc[0])][["whistle", "time_s", "freq_hz"]]
    time_s, freq_hz = (points.groupby("whistle")[name] for name in ("time_s", "freq_hz"))
    boxes = {
        "start_s": time_s.min(),
        "end_s": time_s.max(),
        "low_hz": freq_hz.min() - 300,
        "high_hz": freq_hz.max() + 300,
    }
    (points if form == "contours" else pd.DataFrame(boxes)).to_csv(tmp_path / "marks.csv", index=False)

    results = stenella.run(pod.audio, tmp_path / "results", contours=tmp_path / "marks.csv", workers=1, **pod.settings)

    errors = score_positions(results.positions, pod.scene)
    assert errors["placed"] >= 0.7 * errors["calls"] > 0


def placed_s(tmp_path, rows):
    """Where a Raven table with no File Offset lands among a.wav, b.wav and c.wav, which last 10 s in every 100."""
    files = {"file": ["a.wav", "b.wav", "c.wav"], "path": "a.wav", "start_s": [0, 100, 200], "end_s": [10, 110, 210]}
    same = {"recording": "r", "hydrophone": "1", "channel": 1, "file_offset_s": 0, "frames": 10, "rate_hz": 1}
    lines = [f"{begin_s}\t{begin_s + 1}\t{file}\n" for file, begin_s in rows]
    (tmp_path / "mine.txt").write_text("".join(["Begin Time (s)\tEnd Time (s)\tBegin File\n", *lines]))
    placed = place(read_marks(tmp_path / "mine.txt"), pd.DataFrame(files | same), {"r": None})
    return [mark.sound.start_s for mark in placed["r", "1"].marks]


@pytest.mark.parametrize(
    "rows",
    [[("b.wav", 2), ("c.wav", 3)], [("b.wav", 12), ("c.wav", 23)], [("b.wav", 2), ("c.wav", 13), ("z.wav", 25)]],
    ids=["from each file", "from the first file", "from the second file"],
)
def test_a_mark_lands_in_its_begin_file_even_with_no_file_offset(tmp_path, rows):
    assert placed_s(tmp_path, rows) == [102, 203]


def test_times_that_cannot_lie_in_their_begin_file_are_refused(tmp_path):
    with pytest.raises(StenellaError, match="File Offset"):
        placed_s(tmp_path, [("b.wav", 55)])
