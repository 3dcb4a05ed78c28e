import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import stenella
from stenella.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder that holds two dated files, and give its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    Path("audio").mkdir()
    for seed, name in enumerate(("a_20200101_000000.wav", "a_20200101_000100.wav")):
        soundfile.write(f"audio/{name}", np.random.default_rng(seed).normal(0, 0.1, 48_000), 48_000)

    def command(line):
        monkeypatch.setattr(sys, "argv", ["stenella", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    return command


def test_the_status_is_0_when_done_1_when_some_input_failed_and_2_when_refused(command):
    status, printed = command("run audio -o out")
    assert (status, "report.html" in printed) == (0, True)

    Path("audio/b.sud").write_text("packed")
    status, printed = command("run audio -o out")
    assert (status, "b.sud" in printed, "SoundTrap Host" in printed) == (1, True, True)

    assert command("run absent.wav -o other") == (2, "stenella: absent.wav does not exist.\n")
    assert command("run audio/b.sud -o other")[0] == 2


def test_info_shows_starts_sources_and_gaps(command):
    status, printed = command("info audio --timezone UTC-8 -o files.csv")

    assert status == 0
    assert "2020-01-01T08:01:00Z (from name)  48,000 Hz  1 s  after a gap of 59 s" in printed
    assert "48000,1,48000,2020-01-01T08:00:00Z,name," in Path("files.csv").read_text()
    assert command("info audio -o files.csv")[0] == 2


def test_a_config_file_gives_defaults_with_paths_relative_to_itself(command):
    Path("audio/site.toml").write_text(
        '\ufeffaudio = "."\r\noutput = "../out"\r\nband = [3000, 9000]\r\nTimezone = "UTC"\r\nwater-depth = 80\r\n',
        "utf-8",
    )
    assert command("run --config audio/site.toml --timezone UTC+1")[0] == 0

    settings = stenella.load("out").run["settings"]
    assert (settings["band"], settings["timezone"], settings["water_depth"]) == ([3000, 9000], "UTC+1", 80)
    assert command("info --config audio/site.toml")[0] == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [("bnad = 1", "bnad, which is no option"), ("band = 3", "a list of 2"), ("preset = orca", "not valid TOML")],
)
def test_a_faulty_config_file_is_refused(command, text, cause):
    Path("bad.toml").write_text(text)
    status, printed = command("run audio -o out --config bad.toml")
    assert (status, cause in printed) == (2, True)


def test_one_hydrophone_imports_nothing_slow_or_needless(command):
    script = "import sys, stenella.cli.main, stenella; stenella.run('audio', 'out'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    slow = {"scipy.signal", "scipy.stats", "matplotlib", "distributed", "loky", "torch", "stenella.positions"}
    assert not {*slow, "scipy.cluster"} & set(modules)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's cache folder")
def test_compiling_is_announced_once_and_cached_elsewhere_when_the_package_is_read_only(tmp_path):
    package = shutil.copytree(Path(stenella.__file__).parent, tmp_path / "stenella", ignore=lambda *_: ["__pycache__"])
    for folder in (package, *(path for path in package.rglob("*") if path.is_dir())):
        (folder / "__pycache__").touch()  # a file in the cache's place stops even root from writing it
    script = """
import numpy as np
from stenella import dsp
from stenella.cli.progress import compiling_announced
with compiling_announced():
    dsp.power_spectrogram(np.zeros(99, np.float32), 8, 4)
"""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path)}

    runs = [
        subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment, check=True) for _ in "12"
    ]

    assert [run.stderr.count(b"Compiling") for run in runs] == [1, 0]
