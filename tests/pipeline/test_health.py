"""What is wrong with the audio reaches effort.csv, health.csv and the summary."""

import os
import sys

import numpy as np
import pytest
import soundfile

import stenella
from stenella.pages.report.page import read_content

RATE_HZ = 32_000


def test_faults_are_named_and_only_what_could_be_heard_is_effort(sweeps, tmp_path):
    audio = np.stack([sweeps(12, [(1, 0.8), (10, 0.8)], seed) for seed in range(5)], 1)
    audio[3 * RATE_HZ : 9 * RATE_HZ, 0] = 0
    audio[:, 1] = np.random.default_rng(0).integers(-2, 3, len(audio))
    audio[:, 2] = audio[:, 2].clip(-2000, 2000)
    audio[:, 4] = audio[:, 3]
    soundfile.write(tmp_path / "a.wav", audio, RATE_HZ)

    results = stenella.run(tmp_path / "a.wav", tmp_path / "results", band=(2500, 16_000))

    health = results.health.fillna({"same_as": ""}).round(1)[["hydrophone", "start_s", "end_s", "fault", "same_as"]]
    assert health.to_numpy().tolist() == [
        ["1", 3, 9, "silent", ""],
        ["2", 0, 12, "dead", ""],
        ["3", 0, 12, "clipped", ""],
        ["5", 0, 12, "duplicate", "4"],
    ]
    effort_s = (results.effort["end_s"] - results.effort["start_s"]).groupby(results.effort["hydrophone"]).sum()
    assert effort_s.round(1).to_dict() == {"1": 6, "3": 12, "4": 12, "5": 12}
    assert results.whistles[results.whistles["hydrophone"] == "1"]["start_s"].round().tolist() == [1, 10]
    for words, note in zip(
        ("digital silence for 6", "dead", "clipped", "5 of a repeats 4"), results.run["notes"], strict=False
    ):
        assert words in note
    assert not results.run["problems"]


def test_audio_that_is_all_zero_is_no_effort_and_a_low_rate_is_named(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(5 * RATE_HZ), RATE_HZ)

    results = stenella.run(tmp_path / "a.wav", tmp_path / "results", sound_speed=1520)

    assert results.effort.empty
    assert results.health.set_index("fault")["high_hz"].fillna(0).to_dict() == {"silent": 0, "low rate": 16_000}
    for words in ("digital silence for 5 s", "cuts the band at 16 kHz", "--sound-speed"):
        assert words in " ".join(results.run["notes"])
    assert "digital silence" in results.report.read_text(encoding="utf-8")


def test_a_whistle_after_damage_in_a_flac_is_found_and_can_be_heard(sweeps, tmp_path):
    audio = sweeps(10, [(7, 0.8)])
    soundfile.write(path := tmp_path / "a.flac", audio, RATE_HZ)
    content = path.read_bytes()
    path.write_bytes(content[:100_000] + bytes(5000) + content[105_000:])

    results = stenella.run(path, tmp_path / "results")

    assert results.whistles["start_s"].round().tolist() == [7]
    assert 9.5 < (results.effort["end_s"] - results.effort["start_s"]).sum() < 9.9
    assert "damaged" in results.run["problems"][0]
    np.testing.assert_array_equal(results.audio.read("a", "1", 0, 10)[0][-5 * RATE_HZ :] * 2**15, audio[-5 * RATE_HZ :])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_audio_whose_name_is_not_utf8_is_found_again(sweeps, tmp_path):
    soundfile.write(tmp_path / "a.wav", sweeps(2, []), RATE_HZ)
    path = (tmp_path / "a.wav").rename(tmp_path / os.fsdecode(b"bou\xe9e [1].wav"))

    results = stenella.run(path, tmp_path / "results")

    assert results.audio.read(*results.choose(), 0, 1)[0].any()
    assert read_content(results.report)["scene"]["pictures"][0]["image"]
