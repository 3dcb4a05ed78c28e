import gc
import os
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile

import stenella
from stenella import StenellaError
from stenella.delays.registry import estimator
from stenella.pipeline import analysis, tabulation


def effort(results):
    return results.effort[["start_s", "end_s"]].round(3).to_numpy().tolist()


def test_each_whistle_is_one_contour_even_across_a_seam(deployment):
    whistles = deployment.results.whistles.query("confidence > 0.95").reset_index()  # noise may add a doubtful scrap
    starts_s, durations_s = np.transpose(deployment.whistles)

    # The sweeps fade in and out over 20 ms, and a frame is 8 ms.
    np.testing.assert_allclose(whistles["start_s"], starts_s, atol=0.04)
    np.testing.assert_allclose(whistles["end_s"], starts_s + durations_s, atol=0.04)
    assert pd.Timestamp(whistles["start_time"][3]).isoformat().startswith("2020-01-01T00:00:59.")
    assert effort(deployment.results) == [[0, 130]]


def test_cutting_the_audio_into_files_changes_nothing_but_the_file_columns(deployment, tmp_path, assert_same):
    results = stenella.run(deployment.cut(tmp_path / "cut", [0, 20.1, 33.9, 60, 61.5, 120.4, 130]), tmp_path / "out")

    assert_same(results, deployment.results, but=["file", "file_offset_s"])
    assert results.whistles["file"][3].endswith("000033.wav")
    assert results.whistles["file_offset_s"][3] == pytest.approx(results.whistles["start_s"][3] - 33.9)


def test_a_gap_is_left_out_of_effort_and_cuts_the_whistle_across_it(tmp_path, sweeps):
    audio = sweeps(10, [(4.4, 1.2)])
    soundfile.write(tmp_path / "20200101_000000.wav", audio[:160_000], 32_000)
    soundfile.write(tmp_path / "20210101_000000.wav", audio[160_000:], 32_000)

    results = stenella.run(tmp_path, timezone="UTC+1")

    year_s = 366 * 86_400
    assert effort(results) == [[0, 5], [year_s, year_s + 5]]
    np.testing.assert_allclose(results.whistles["start_s"], [4.4, year_s], atol=0.04)
    assert results.run["recordings"]["recording"]["start_time"] == "2019-12-31T23:00:00Z"


def test_rates_may_differ_and_the_audio_reads_back(tmp_path, sweeps):
    slow = sweeps(3, [(1, 0.8)])
    soundfile.write(tmp_path / "a_20200101_000000.wav", slow, 32_000)
    soundfile.write(tmp_path / "a_20200101_000003.wav", sweeps(3, [(1, 0.8)], rate_hz=250_000), 250_000)

    results = stenella.run(tmp_path)

    np.testing.assert_allclose(results.whistles[["start_s", "high_hz"]], [[1, 12_400], [4, 12_400]], rtol=0.04)
    assert effort(results) == [[0, 6]]
    samples, rate_hz = results.audio.read("a", "1", -1, 2)
    assert rate_hz == 32_000
    np.testing.assert_array_equal(samples * 2**15, np.r_[np.zeros(32_000), slow[:64_000]])


def test_audio_is_found_again_after_moving_with_its_results(deployment, tmp_path):
    stenella.run(deployment.cut(tmp_path / "old", [0, 2, 4]), tmp_path / "old" / "out")
    (tmp_path / "old").rename(tmp_path / "new")

    samples, _ = stenella.load(tmp_path / "new" / "out").audio.read("buoy", "1", 1, 3)

    np.testing.assert_array_equal(samples * 2**15, deployment.samples[32_000:96_000])


def test_an_array_of_samples_gives_what_its_file_gives(deployment, assert_same):
    results = stenella.run(deployment.samples / np.float32(2**15), rate_hz=deployment.rate_hz)

    assert_same(results, deployment.results, but=assert_same.of_files)
    folder = results.folder
    del results
    gc.collect()
    assert not folder.exists()


def test_damaged_files_are_named_and_the_rest_is_analysed(tmp_path, sweeps):
    audio = np.stack([sweeps(10, [(1, 0.8), (8, 0.8)], seed) / 2**15 for seed in (0, 1)], 1)
    soundfile.write(tmp_path / "cut.flac", audio[::-1, 0], 32_000)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "cut.flac").read_bytes()[:250_000])
    audio[96_000:160_000, 1] = np.nan
    soundfile.write(tmp_path / "nan.wav", audio, 32_000, "FLOAT")
    soundfile.write(tmp_path / "slow.wav", audio[:9000, 0], 2000)
    (tmp_path / "text.wav").write_text("not audio")

    results = stenella.run(tmp_path)

    assert len(results.run["problems"]) == 4
    assert results.files["problem"].notna().all()
    cut, *with_nan = effort(results)
    assert 3 < cut[1] < 7
    assert with_nan == [[0, 10], [0, 3], [5, 10]]
    assert results.whistles["recording"].tolist() == ["cut"] + ["nan"] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid such names")
def test_odd_names_and_odd_audio_are_no_trouble(tmp_path, sweeps):
    with (tmp_path / os.fsdecode(b"=baie_d'\xe9t\xe9.wav")).open("wb") as latin:
        soundfile.write(latin, sweeps(2, [(0.5, 0.8)]), 32_000, format="WAV")
    for name, frames in (("empty", 0), ("one sample", 1), ("silent", 32_000)):
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(frames), 32_000)

    results = stenella.run(tmp_path)

    assert not results.run["problems"]
    assert results.whistles["recording"].tolist() == ["=baie_d'?t?"]
    assert stenella.run(tmp_path / "empty.wav").whistles.empty


def test_a_span_that_fails_is_named_and_tried_again(deployment, tmp_path, monkeypatch, assert_same):
    find_contours = analysis.find_contours
    with monkeypatch.context() as changed:
        changed.setattr(
            analysis,
            "find_contours",
            lambda channel, how: 1 / 0 if 50 < channel.start_s < 70 else find_contours(channel, how),
        )
        results = stenella.run(deployment.path, tmp_path)
    assert "60.0 to 120.0 s failed: ZeroDivisionError" in results.run["problems"][0]
    assert effort(results) == [[0, 60], [120, 130]]

    assert_same(stenella.run(deployment.path, tmp_path), deployment.results)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"band": (20_000, 30_000)}, "nothing above 16000 Hz"),
        ({"band": (9000, 3000)}, "--band cannot be"),
        ({"preset": "bat"}, "--preset cannot be bat"),
        ({"timezone": "Atlantis"}, "not a time zone"),
        ({"array": "absent.csv"}, "does not exist"),
        ({"pinger": (0, 0, 5)}, "give --array"),
        ({"model": "."}, "has no ridges.onnx"),
        ({"workers": 0}, "1 or more"),
        ({"rate_hz": 48_000}, "files state their own"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(deployment, tmp_path, monkeypatch, settings, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StenellaError, match=cause):
        stenella.run(deployment.path, "out", **settings)
    assert not (tmp_path / "out").exists()


def test_samples_the_wrong_way_round_are_refused():
    with pytest.raises(StenellaError, match="transpose"):
        stenella.run(np.zeros((48_000, 2)), rate_hz=48_000)


def test_positions_come_from_a_multichannel_file(star):
    scene, results = star
    truth, found = scene.truth("positions"), results.positions.sort_values("weight").groupby("call").last()

    errors_m = np.linalg.norm(found[["x_m", "y_m"]].to_numpy()[:, None] - truth[["x_m", "y_m"]].to_numpy(), axis=2)
    assert len(found) >= 0.6 * len(truth) >= 2
    assert np.median(errors_m.min(1)) < 10  # wrong wiring would be hundreds of metres


def test_a_new_sound_speed_or_cut_on_a_finished_run_analyses_nothing(star, tmp_path, monkeypatch):
    scene, before = star
    folder = shutil.copytree(before.folder, tmp_path / "results")
    monkeypatch.setattr(analysis, "analyse", None)

    after = stenella.run(scene.audio, folder, **scene.settings | {"sound_speed": 1480, "water_depth": 180})

    assert (after.run["problems"], after.run["sound_speed_m_s"]) == ([], 1480)
    assert after.delays["delay_s"].equals(before.delays["delay_s"])
    assert not after.positions["x_m"].equals(before.positions["x_m"])
    with pytest.raises(StenellaError, match="matched at a sound speed of 1500"):
        stenella.run(scene.audio, folder, **scene.settings | {"sound_speed": 340})

    none = stenella.run(scene.audio, folder, **scene.settings, min_confidence=1)
    assert len(none.calls) < len(before.calls)
    again = stenella.run(scene.audio, folder, **scene.settings)
    assert again.calls.equals(before.calls)
    assert again.positions.equals(before.positions)


@pytest.mark.parametrize("workers", [1, 2])
def test_tables_are_the_same_when_every_span_is_a_batch(deployment, assert_same, tmp_path, monkeypatch, workers):
    folder = shutil.copytree(deployment.results.folder, tmp_path / "results")
    monkeypatch.setattr(tabulation, "_BATCH_BYTES", 0)
    monkeypatch.setattr(tabulation, "workers_for", lambda _: workers)

    again = stenella.run(deployment.path, folder)

    assert_same(again, deployment.results)
    assert again.calls.equals(deployment.results.calls)
    assert again.noise.equals(deployment.results.noise)


def test_a_function_can_be_the_delay_estimator(star):
    scene, default = star

    def rough(audio, rate_hz, **options):
        return replace(estimator("default")(audio, rate_hz, **options), sigma_s=0.002)

    results = stenella.run(scene.audio, method=rough, **scene.settings)

    assert results.run["settings"]["method"].endswith("rough")
    assert results.delays["sigma_s"].min() > 0.0019 > default.delays["sigma_s"].median()


def test_an_array_that_hears_nothing_gives_empty_tables(star, sweeps):
    noise = np.stack([sweeps(2, [], seed) for seed in range(4)])
    results = stenella.run(noise, rate_hz=32_000, **star[0].settings)
    assert (len(results.positions), len(results.hydrophones), results.run["problems"]) == (0, 4, [])


def test_rows_that_do_not_match_the_channels_are_refused(star, deployment):
    with pytest.raises(StenellaError, match=r"has 1 channel, but .* channel 4|has 4 hydrophones"):
        stenella.run(deployment.path, **star[0].settings)


@pytest.fixture
def recorders(star, tmp_path):
    """The same scene as a file for each hydrophone. The second recorder's clock is 0.25 s fast."""
    audio, rate_hz = soundfile.read(star[0].audio[0], dtype="float32")
    array = pd.read_csv(star[0].settings["array"])
    array = array.drop(columns="channel", errors="ignore").assign(clock_sigma_s=1e-5, clock_offset_s=[0, 0.25, 0, 0])
    for column, name in enumerate(array["name"]):
        soundfile.write(
            tmp_path / f"{name}_20200101_000000_{250 * (column == 1):03}.wav", audio[:, column], rate_hz, "FLOAT"
        )
    array.assign(files=array["name"] + "_*").to_csv(tmp_path / "array.csv", index=False)
    return star[0].settings | {"array": tmp_path / "array.csv"}


def test_separate_recorders_are_corrected_for_their_clocks_exactly_once(star, recorders):
    results = stenella.run(**recorders)

    np.testing.assert_allclose(results.delays["delay_s"], star[1].delays["delay_s"], atol=2e-5)
    assert set(results.delays["clock_s"].abs()) == {0, 0.25}
    again = stenella.locate(results.folder / "delays.csv", **recorders)
    for located in (results, again):
        np.testing.assert_allclose(located.positions[["x_m", "y_m"]], star[1].positions[["x_m", "y_m"]], atol=1)


def test_an_array_goes_on_while_one_recorder_is_off(recorders, tmp_path):
    path = sorted(tmp_path.glob("*.wav"))[3]
    audio, rate_hz = soundfile.read(path)
    soundfile.write(path, audio[: 3 * rate_hz], rate_hz)
    soundfile.write(str(path).replace("000000_", "000006_"), audio[6 * rate_hz :], rate_hz)

    results = stenella.run(**recorders)

    assert effort(results) == [[0, 10]] * 3 + [[0, 3], [6, 10]]
    assert (
        not results.whistles.round({"start_s": 1, "mean_hz": -2}).duplicated(["hydrophone", "start_s", "mean_hz"]).any()
    )


def test_recorders_that_cannot_be_lined_up_are_refused(recorders, tmp_path):
    path = sorted(tmp_path.glob("*.wav"))[0]
    undated = shutil.move(path, str(path).replace("20200101_000000_000", "final"))
    with pytest.raises(StenellaError, match="has no start time"):
        stenella.run(**recorders)

    shutil.move(undated, tmp_path / "other.wav")
    with pytest.raises(StenellaError, match="No audio matches"):
        stenella.run(**recorders)
