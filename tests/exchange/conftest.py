from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import stenella

RATE_HZ = 48_000
# Two files of 4 s, a minute apart. Each sweep lasts 0.5 s and rises by 4 kHz.
FILES = ("=rec_20240501T120000Z.wav", "=rec_20240501T120100Z.wav")
SWEEPS = [
    (0, 1, 1.0, 6000),
    (0, 2, 2.5, 9000),
    (1, 1, 0.5, 12_000),
    (1, 2, 2.0, 7000),
]  # file, channel, offset_s, low_hz


@pytest.fixture(scope="session")
def sweeps(tmp_path_factory):
    """A run on a duty-cycled stereo recorder, whose four sweeps are known."""
    folder = tmp_path_factory.mktemp("sweeps")
    audio = np.random.default_rng(0).normal(0, 0.01, (2, 4 * RATE_HZ, 2))
    time_s = np.arange(RATE_HZ // 2) / RATE_HZ
    for file, channel, offset_s, low_hz in SWEEPS:
        wave = 0.02 * np.sin(2 * np.pi * (low_hz * time_s + 4000 * time_s**2))
        audio[file, round(offset_s * RATE_HZ) :, channel - 1][: len(wave)] += wave
    (folder / "audio").mkdir()
    for name, samples in zip(FILES, audio, strict=True):
        soundfile.write(folder / "audio" / name, samples, RATE_HZ)
    results = stenella.run(folder / "audio", folder / "results", workers=1)
    assert len(results.whistles) == len(SWEEPS)
    return SimpleNamespace(results=results, audio=folder / "audio", files=FILES, truth=SWEEPS)
