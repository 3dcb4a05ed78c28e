import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import soundfile

import stenella

RATE_HZ = 32_000
FOUND = ("whistles", "contours", "delays", "effort", "positions", "tracks")
OF_FILES = ["recording", "file", "file_offset_s", "start_time", "time"]


def sweeps(length_s, whistles, seed=0, rate_hz=RATE_HZ):
    """16-bit noise with a clear, wavering upsweep at each (start, duration)."""
    audio = np.random.default_rng(seed).standard_normal(round(length_s * rate_hz), np.float32)
    for number, (start_s, duration_s) in enumerate(whistles):
        time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
        freq_hz = 7000 + 300 * (number % 5) + 5000 * time_s / duration_s + 500 * np.sin(9 * time_s)
        wave = (
            1.5
            * np.sin(2 * np.pi * np.cumsum(freq_hz) / rate_hz)
            * np.minimum(1, 50 * np.minimum(time_s, time_s[::-1]))
        )
        into = audio[round(start_s * rate_hz) :][: len(wave)]
        into += wave[: len(into)]
    return (1000 * audio).astype(np.int16)


class Deployment:
    """Three spans of one hydrophone, with whistles across both seams, and the results of an unbroken run on it."""

    rate_hz = RATE_HZ
    whistles = ((2, 0.8), (19.7, 0.8), (41, 0.6), (59.6, 0.9), (75, 0.7), (100.2, 0.5), (119.998, 0.7), (127, 1.0))

    def __init__(self, folder):
        self.samples = sweeps(130, self.whistles)
        self.path = folder / "buoy_20200101_000000.wav"
        soundfile.write(self.path, self.samples, RATE_HZ)
        self.results = stenella.run(self.path, folder / "results")

    def cut(self, folder, edges_s):
        """Save the audio between the edges, in files whose names are rounded down to the second."""
        folder.mkdir(exist_ok=True)
        for number, (start_s, end_s) in enumerate(pairwise(edges_s)):
            name = f"buoy_20200101_00{int(start_s) // 60:02}{int(start_s) % 60:02}.{'flac' if number % 2 else 'wav'}"
            soundfile.write(folder / name, self.samples[round(start_s * RATE_HZ) : round(end_s * RATE_HZ)], RATE_HZ)
        return folder


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    return Deployment(tmp_path_factory.mktemp("deployment"))


@pytest.fixture(scope="session")
def star(tmp_path_factory):
    """A short simulated scene on four hydrophones, and its results."""
    folder = tmp_path_factory.mktemp("star")
    scene = stenella.simulate(folder / "scene", duration_s=10, animals=2, rate_hz=48_000, snr_db=28, seed=3)
    return scene, stenella.run(scene.audio, folder / "results", **scene.settings)


@pytest.fixture(scope="session", name="sweeps")
def sweeps_fixture():
    return sweeps


@pytest.fixture(scope="session")
def assert_same():
    """Compare all that two runs found, exactly, leaving out the columns that `but` names."""

    def assert_same(one, other, but=()):
        assert len(one.read("contours")) > 100
        for name in FOUND:
            tables = [results.read(name).drop(columns=list(but), errors="ignore") for results in (one, other)]
            assert tables[0].equals(tables[1]), name

    assert_same.of_files = OF_FILES
    return assert_same


@pytest.fixture(scope="session")
def python():
    def python(*words, **options):
        return subprocess.run([sys.executable, *map(str, words)], capture_output=True, timeout=600, **options)

    return python
