from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import soundfile
from typer.testing import CliRunner

import stenella
from stenella.cli.main import app
from stenella.evaluation.positions import score_positions

QUICK = {"duration_s": 4, "animals": 2, "rate_hz": 48_000}


def test_a_seed_fixes_the_scene(tmp_path):
    first, again, other = (
        stenella.simulate(tmp_path / name, layout="single", seed=seed, **QUICK).audio[0].read_bytes()
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )

    assert first == again != other
    assert soundfile.info(tmp_path / "a" / "audio.wav").frames == 4 * 48_000


def test_locate_finds_the_true_positions_from_the_true_delays_on_separate_clocks(tmp_path):
    made = stenella.simulate(tmp_path, layout="buoys", **QUICK)

    errors = score_positions(stenella.locate(tmp_path / "truth" / "delays.csv", **made.settings).positions, made.scene)

    assert errors["placed"] == errors["calls"] > 0
    assert errors["median_error_m"] < 1


def test_recorders_that_nobody_synchronized_are_calibrated_from_their_audio(tmp_path):
    made = stenella.simulate(tmp_path, layout="recorders", duration_s=24, animals=6, rate_hz=48_000)

    results = stenella.run(made.audio, workers=1, **made.settings)

    errors, fitted = score_positions(results.positions, made.scene), results.hydrophones
    assert "clock" not in (tmp_path / "array.csv").read_text()
    assert list(fitted["clock_offset_s"]) == pytest.approx([0, 2.4, -1.7, 0.8, -3.1, 1.3], abs=0.002)
    assert errors["placed"] > 0.65 * errors["calls"] > 20  # the first and last calls miss some recorders
    assert errors["median_error_m"] < 1.5
    assert errors["inside_ellipse"] > 0.8


def test_a_users_array_keeps_its_names_degrees_and_clocks_through_a_run(tmp_path):
    (tmp_path / "mine.csv").write_text(
        "name;lat;lon;depth;files;clock_offset_s;clock_sigma_s;sigma_m\n"
        "north;-17,000;179,999;150;n/*.flac;0;0,0001;0\n"
        "east;-17,004;-179,997;60;e/*.flac;0,2;0,0001;0\n"
        "west;-17,004;179,995;120;w/*.flac;-0,1;0,0001;0\n"
        "south;-17,008;179,999;30;s/*.flac;0,05;0,0001;0\n"
    )
    made = stenella.simulate(tmp_path / "scene", array=tmp_path / "mine.csv", start=datetime(2026, 6, 1, 8), **QUICK)

    results = stenella.run(made.audio, **made.settings)

    assert score_positions(results.positions, made.scene)["placed"] >= len(made.scene.emissions) - 1 > 0
    assert set(results.whistles["hydrophone"]) == {"north", "east", "west", "south"}
    assert results.positions["lat"].between(-17.02, -16.99).all()
    assert (pd.to_datetime(results.positions["time"]).dt.floor("10s") == pd.Timestamp("2026-06-01T08:00Z")).all()


def test_score_accepts_the_truth_of_a_run_with_no_array(tmp_path):
    made = stenella.simulate(tmp_path, layout="towed", snr_db=12, **QUICK)

    scores = stenella.score(stenella.run(made.audio), tmp_path / "truth" / "contours.csv")

    assert scores.loc["strict", "recall"] > 0.6


def test_given_noise_and_contours_are_used(tmp_path):
    hum = np.sin(2 * np.pi * 1000 * np.arange(16_000) / 16_000)
    soundfile.write(tmp_path / "hum.wav", 0.1 * hum, 16_000)
    (tmp_path / "flat.csv").write_text("whistle,time_s,freq_hz\n1,0,9000\n1,0.3,9100\n")

    made = stenella.simulate(
        tmp_path / "scene", layout="single", noise=tmp_path / "hum.wav", contours=[tmp_path / "flat.csv"], **QUICK
    )

    assert np.abs(np.fft.rfft(soundfile.read(made.audio[0])[0])).argmax() / 4 == pytest.approx(1000, abs=3)
    assert made.truth("contours")["freq_hz"].between(8000, 10_000).all()


def test_only_overwrite_replaces_a_scene_and_it_spares_other_files(tmp_path):
    stenella.simulate(tmp_path, layout="buoys", duration_s=1)
    (tmp_path / "B9.wav").write_text("the user's")

    with pytest.raises(stenella.StenellaError, match="--overwrite"):
        stenella.simulate(tmp_path, duration_s=1)
    with pytest.raises(stenella.StenellaError, match="which it is made from"):
        stenella.simulate(tmp_path, array=tmp_path / "array.csv", duration_s=1, overwrite=True)
    stenella.simulate(tmp_path, duration_s=1, animals=0, overwrite=True)

    assert sorted(path.name for path in tmp_path.glob("*.wav")) == ["B9.wav", "audio.wav"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"duration_s": float("nan")}, "--duration"),
        ({"duration_s": 80_000, "animals": 20}, "--animals"),
        ({"rate_hz": 8000}, "--rate"),
        ({"layout": "ring"}, "no layout"),
        ({"layout": "star", "array": "array.csv"}, "not both"),
        ({"ship": "ship.csv"}, "astern_m"),
    ],
)
def test_impossible_scenes_are_refused_before_anything_is_written(tmp_path, given, cause):
    with pytest.raises(stenella.StenellaError, match=cause):
        stenella.simulate(tmp_path / "scene", **given)

    assert not (tmp_path / "scene").exists()


def test_the_demo_says_that_it_is_simulated_and_how_wrong_it_was(tmp_path):
    done = CliRunner().invoke(app, ["demo", "-o", str(tmp_path)], catch_exceptions=False)

    run = stenella.load(tmp_path).run
    assert run["simulated"]
    assert "This is a simulation" in done.output
    assert f"{run['errors']['placed']} of {run['errors']['calls']} calls were placed" in done.output
    assert run["errors"]["placed"] > 0.8 * run["errors"]["calls"]
    assert "This is a simulation" in (tmp_path / "report.html").read_text(encoding="utf-8")
