"""Runs that stop, disks that fill, and results that another program holds open."""

import errno
import gc
import io
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import soundfile

import stenella
from stenella import StenellaError
from stenella.cli.main import main
from stenella.errors import StenellaWarning
from stenella.weights import session


@pytest.fixture
def command(monkeypatch, capsys):
    """Run a command in this process, and give its exit status and standard error."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(gc, "set_threshold", lambda _: None)

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["stenella", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, capsys.readouterr().err

    return command


@pytest.fixture
def audio(sweeps, tmp_path):
    """Two short recordings, and so two spans."""
    (tmp_path / "audio").mkdir()
    for seed, name in enumerate("ab"):
        soundfile.write(tmp_path / "audio" / f"{name}.wav", sweeps(2, [(0.5, 0.8)], seed), 32_000)
    return tmp_path / "audio"


def stop(audio, folder, how):
    def progress(stage, done, total):
        if stage == "Analysing" and done:
            raise how

    with pytest.raises(how):
        stenella.run(audio, folder, progress=progress)
    return folder


@contextmanager
def held_open(path, monkeypatch):
    """Windows refuses to delete or replace a file that is open. Other systems are made to refuse it too."""

    def refusing(original):
        def method(*paths, **options):
            if path in paths:
                raise PermissionError(errno.EACCES, "The file is being used by another process")
            return original(*paths, **options)

        return method

    with path.open("rb"), monkeypatch.context() as changed:
        for name in ("replace", "unlink") if os.name != "nt" else ():
            changed.setattr(Path, name, refusing(getattr(Path, name)))
        yield


def test_nothing_reads_a_killed_run_as_if_it_had_found_nothing(audio, tmp_path, command):
    folder = stop(audio, tmp_path / "results", SystemExit)
    (tmp_path / "truth.txt").write_text("0.5\t1.3\tw\n")

    with pytest.raises(StenellaError, match="has not finished"):
        stenella.load(folder)
    for words in (
        ("convert", folder, "--to", "raven", "-o", tmp_path / "r.txt"),
        ("score", folder, "--truth", tmp_path / "truth.txt"),
    ):
        status, said = command(*words)
        assert (status, "has not finished" in said) == (2, True)
    assert not (tmp_path / "r.txt").exists()


def test_the_half_that_ctrl_c_leaves_is_read_with_a_warning(audio, tmp_path, command):
    folder = stop(audio, tmp_path / "results", KeyboardInterrupt)

    with pytest.warns(StenellaWarning, match="has not finished"):
        assert len(stenella.load(folder).whistles) == 1
    status, said = command("convert", folder, "--to", "raven", "-o", tmp_path / "half.txt")
    assert (status, said.count("has not finished")) == (1, 1)

    stenella.run(audio, folder)
    assert command("convert", folder, "--to", "raven", "-o", tmp_path / "whole.txt") == (0, "")


@pytest.mark.parametrize("overwrite", [True, False])
def test_a_table_that_is_open_in_excel_is_named_before_anything_is_lost(audio, tmp_path, monkeypatch, overwrite):
    folder = stenella.run(audio / "a.wav", tmp_path / "results").folder
    before = {path.name: path.read_bytes() for path in folder.glob("*.*") if path.suffix in (".csv", ".json", ".html")}
    stages = []

    with held_open(folder / "whistles.csv", monkeypatch), pytest.raises(StenellaError, match=r"whistles\.csv.*Excel"):
        stenella.run(audio, folder, overwrite=overwrite, progress=lambda stage, *_: stages.append(stage))

    assert "Analysing" not in stages
    assert {name: (folder / name).read_bytes() for name in before} == before
    assert len(stenella.run(audio, folder, overwrite=overwrite).whistles) == 2


def test_a_full_disk_is_named_with_what_to_do(audio, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "labels.txt").write_text("1\t2\tw\n")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StenellaError, match=r"no room to write in .*out.*Free some space"):
        stenella.convert(tmp_path / "labels.txt", "raven", tmp_path / "out.txt")
    with pytest.raises(StenellaError, match=r"no room to write in .*live.*stenella run"):
        stenella.live(tmp_path / "live", io.BytesIO((audio / "a.wav").read_bytes()))


def test_a_broken_onnxruntime_is_one_refusal_that_deletes_nothing(audio, tmp_path, monkeypatch, command):
    folder = stenella.run(audio, tmp_path / "results").folder
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    session.cache_clear()

    status, said = command("run", audio, "-o", folder, "--overwrite")

    assert (status, said.count("\n"), "onnxruntime" in said) == (2, 1, True)
    assert len(stenella.load(folder).whistles) == 2


def test_a_config_file_may_give_the_start(star, tmp_path, command):
    scene, results = star
    shutil.copy(results.folder / "delays.csv", tmp_path)
    (tmp_path / "a.toml").write_text(f"start = 2024-06-30T14:05:00Z\narray = '{scene.settings['array']}'\n")

    assert command("locate", tmp_path / "delays.csv", "--config", tmp_path / "a.toml", "-o", tmp_path / "out")[0] == 0
    assert set(stenella.load(tmp_path / "out").positions["time"].dt.strftime("%Y-%m-%d %H:%M %Z")) == {
        "2024-06-30 14:05 UTC"
    }
