import shutil
import signal
import sys

import pytest
import soundfile

import stenella
from stenella import StenellaError
from stenella.pipeline import analysis
from stenella.results.folder import locked

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL and limits on files")

# Runs, and is killed outright when its progress reaches a point.
KILLED = """
import os, signal, sys, stenella
audio, output, point, count = sys.argv[1:]
calls = []
def progress(stage, done, total):
    calls.append(stage)
    if calls.count(point) == int(count):
        os.kill(os.getpid(), signal.SIGKILL)
stenella.run(audio, output, progress=progress)
"""


@pytest.fixture
def analysed(monkeypatch):
    """The starts of the spans that are analysed in this process."""
    starts_s, analyse = [], analysis.analyse
    monkeypatch.setattr(
        analysis, "analyse", lambda task, *how: starts_s.append(task.span.start_s) or analyse(task, *how)
    )
    return starts_s


@posix
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(deployment, tmp_path, python, analysed, assert_same):
    for point in (("Analysing", 1), ("Analysing", 3), ("Writing tables", 1), ("Writing the report", 1)):
        assert python("-c", KILLED, deployment.path, tmp_path, *point).returncode == -signal.SIGKILL

    results = stenella.run(deployment.path, tmp_path)

    assert analysed == []
    assert_same(results, deployment.results)
    assert results.report.exists()
    assert not list(tmp_path.glob(".*.partial"))


@posix
def test_a_commit_torn_by_a_power_cut_is_done_again(deployment, tmp_path, python, analysed, assert_same):
    python("-c", KILLED, deployment.path, tmp_path, "Analysing", 3)
    log = tmp_path / "spans.sqlite-wal"
    log.write_bytes(log.read_bytes()[:-5000] + bytes(3000))

    assert_same(stenella.run(deployment.path, tmp_path), deployment.results)
    assert analysed == [60, 120]


@posix
def test_a_full_disk_gets_a_message_and_the_run_resumes(deployment, tmp_path, python, assert_same):
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000)); import stenella.__main__"
    done = python("-c", limited, "run", deployment.path, "-o", tmp_path)

    assert done.returncode == 2
    assert b"free some space" in done.stderr
    assert b"Traceback" not in done.stderr
    assert_same(stenella.run(deployment.path, tmp_path), deployment.results)


def test_ctrl_c_leaves_the_tables_of_what_was_done(deployment, tmp_path, analysed, assert_same):
    def interrupt(stage, done, total):
        if stage == "Analysing" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stenella.run(deployment.path, tmp_path, progress=interrupt)
    with pytest.warns(stenella.StenellaWarning, match="has not finished"):
        partial = stenella.load(tmp_path)
    assert (partial.run["complete"], partial.effort["end_s"].tolist(), len(partial.whistles)) == (False, [60], 4)

    assert_same(stenella.run(deployment.path, tmp_path), deployment.results)
    assert analysed == [0, 60, 120]


def test_later_files_are_taken_in_without_redoing_the_rest(deployment, tmp_path, analysed, assert_same):
    audio = deployment.cut(tmp_path / "audio", [0, 70, 130])
    later = shutil.move(audio / "buoy_20200101_000110.flac", tmp_path)
    stenella.run(audio, tmp_path / "out")
    shutil.move(later, audio)

    results = stenella.run(audio, tmp_path / "out")

    assert analysed == [0, 60, 60, 120]
    assert_same(results, deployment.results, but=["file", "file_offset_s"])


def test_earlier_files_and_other_recorders_move_neither_the_origin_nor_the_name(deployment, tmp_path, sweeps):
    before = stenella.run(deployment.cut(tmp_path / "north", [15, 25]), tmp_path / "out")
    start_s = before.whistles["start_s"][0]
    deployment.cut(tmp_path / "north", [0, 5])
    (tmp_path / "south").mkdir()
    soundfile.write(tmp_path / "south" / "buoy_20200101_000016.wav", sweeps(2, [], seed=9), 32_000)

    after = stenella.run([tmp_path / "north", tmp_path / "south"], tmp_path / "out")

    assert list(after.run["recordings"]) == ["buoy", "south/buoy"]
    assert after.run["recordings"]["buoy"] == before.run["recordings"]["buoy"]
    assert after.whistles["start_s"].tolist() == [pytest.approx(-13, abs=0.04), start_s]


@pytest.fixture
def finished(deployment, tmp_path):
    stenella.run(deployment.cut(tmp_path / "audio", [0, 5]), tmp_path / "out")
    return tmp_path / "audio", tmp_path / "out"


def test_a_finished_run_is_left_as_the_user_left_it(finished, analysed):
    (finished[1] / "whistles.csv").write_text("edited")
    stenella.run(*finished)
    assert (finished[1] / "whistles.csv").read_text() == "edited"

    (finished[1] / "whistles.csv").unlink()
    assert len(stenella.run(*finished).whistles) == 1
    assert analysed == []


def test_changed_settings_need_overwrite_which_spares_the_users_files(finished):
    (finished[1] / "verdicts.jsonl").write_text("")
    with pytest.raises(StenellaError, match="--band was not given"):
        stenella.run(*finished, band=(3000, 6000))

    assert stenella.run(*finished, band=(3000, 6000), overwrite=True).whistles.empty
    assert (finished[1] / "verdicts.jsonl").exists()


def test_a_changed_array_file_is_a_changed_setting(star, tmp_path):
    scene, results = star
    shutil.copytree(results.folder, tmp_path / "out")
    array = shutil.copy(scene.settings["array"], tmp_path / "moved.csv")
    array.write_text(array.read_text().replace("H1", "North"))
    with pytest.raises(StenellaError, match="--array file has changed"):
        stenella.run(scene.audio, tmp_path / "out", **scene.settings | {"array": array})


def test_other_audio_of_the_same_name_does_not_replace_results(finished, sweeps):
    soundfile.write(next(finished[0].iterdir()), sweeps(5, [], seed=5), 32_000)
    with pytest.raises(StenellaError, match="missing from this run, or has changed"):
        stenella.run(*finished)
    assert len(stenella.load(finished[1]).whistles) == 1


def test_a_table_that_is_not_ours_is_not_replaced(deployment, tmp_path):
    (tmp_path / "whistles.csv").write_text("a year's work")
    with pytest.raises(StenellaError, match=r"holds other results \(whistles.csv\)"):
        stenella.run(deployment.path, tmp_path)
    assert (tmp_path / "whistles.csv").read_text() == "a year's work"


def test_two_runs_cannot_write_one_folder(deployment, tmp_path):
    with locked(tmp_path), pytest.raises(StenellaError, match="Another run is writing"):
        stenella.run(deployment.path, tmp_path, overwrite=True)
