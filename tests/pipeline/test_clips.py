import sys

import numpy as np
import pandas as pd
import pytest
import soundfile

import stenella
from stenella.cli.main import main
from stenella.pipeline import clips

RATE_HZ = 16_000


def audio(lags=(0, 24), count=8000):
    rng = np.random.default_rng(0)
    sound = rng.standard_normal(count)
    return 0.1 * (np.stack([np.roll(sound, lag) for lag in lags]) + rng.standard_normal((len(lags), count)))


def save(path, samples):
    soundfile.write(path, samples.T, RATE_HZ, "FLOAT")
    return path


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["stenella", "delay", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return run


@pytest.mark.parametrize("method", ["default", "phat"])
def test_each_later_channel_gets_a_row(method):
    table = stenella.delay(audio((0, 24, -40)), RATE_HZ, max_delay_s=0.01, method=method)

    assert list(table["hydrophone"]) == [2, 3]
    assert list(table["delay_s"] * RATE_HZ) == pytest.approx([24, -40], abs=0.1)


def test_bad_clips_are_named_while_the_others_go_on(tmp_path, command):
    save(tmp_path / "a-good.wav", audio())
    save(tmp_path / "b-mono.wav", audio((0,)))
    save(tmp_path / "c-short.wav", audio(count=100))
    (tmp_path / "d-text.wav").write_text("not audio")
    save(tmp_path / "e-silent.wav", 0 * audio())

    status, said = command(tmp_path, "--max-delay", 0.01, "-o", tmp_path / "out" / "delays.csv")

    table = pd.read_csv(tmp_path / "out" / "delays.csv")
    assert status == 1
    assert list(table["problem"].notna()) == [False, True, True, True, False]
    assert table["delay_s"][0] == pytest.approx(24 / RATE_HZ, abs=1e-5)
    assert (table["confidence"][0] > 0.9, table["confidence"][4]) == (True, 0)
    assert "b-mono.wav: It has one channel" in said
    assert "c-short.wav: It lasts 0.00625 s, so --max-delay" in said
    assert "d-text.wav" in said


def test_nothing_is_overwritten_unasked_and_audio_never(tmp_path, command):
    clip, table = save(tmp_path / "clip.wav", audio()), tmp_path / "delays.csv"
    table.write_text("mine")
    before = clip.read_bytes()

    assert command(clip, "--max-delay", 0.01, "-o", table)[0] == 2
    assert command(clip, "--max-delay", 0.01, "-o", clip, "--overwrite")[0] == 2
    assert (table.read_text(), clip.read_bytes()) == ("mine", before)
    assert command(clip, "--max-delay", 0.01, "-o", table, "--overwrite")[0] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--max-delay", "0"], "--max-delay"),
        (["--max-delay", "nan"], "--max-delay"),
        (["--method", "guess"], "no method"),
        (["--band", "5000", "100"], "--band"),
        (["--preset", "seal"], "--preset"),
        (["--method", "phat", "--preset", "orca"], "only to the default"),
        (["--workers", "0"], "--workers"),
    ],
)
def test_impossible_options_are_refused(tmp_path, command, options, cause):
    status, said = command(save(tmp_path / "a.wav", audio()), "--max-delay", 0.01, "-o", tmp_path / "d.csv", *options)

    assert (status, cause in said, (tmp_path / "d.csv").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(audio().T, "channel, sample"), (audio()[0], "one channel"), (audio() * np.nan, "not finite")],
    ids=["transposed", "mono", "nan"],
)
def test_a_bad_array_is_refused(samples, cause):
    with pytest.raises(stenella.StenellaError, match=cause):
        stenella.delay(samples, RATE_HZ, max_delay_s=0.01)


def test_a_long_recording_is_sent_to_run(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros((200 * (clips.LONGEST_S + 5), 2)), 200)

    assert "stenella run" in stenella.delay(tmp_path / "long.wav", max_delay_s=1)["problem"][0]


def test_a_band_picks_one_of_two_sounds():
    low, high = (np.fft.rfft(audio(lags)) for lags in ((0, 24), (0, -40)))
    mixed = np.fft.irfft(np.hstack([low[:, :1000], high[:, 1000:]]))

    found = [stenella.delay(mixed, RATE_HZ, max_delay_s=0.01, band=band) for band in ((200, 1900), (2500, 8000))]

    assert [table["delay_s"][0] * RATE_HZ for table in found] == pytest.approx([24, -40], abs=0.3)


def test_workers_give_the_same_table_in_the_same_order(tmp_path):
    paths = [save(tmp_path / f"{lag}.wav", audio((0, lag))) for lag in (9, 3, 7)]

    alone, shared = (stenella.delay(paths, max_delay_s=0.01, method="scot", workers=count) for count in (1, 2))

    pd.testing.assert_frame_equal(alone, shared)
    assert list(np.round(shared["delay_s"] * RATE_HZ)) == [9, 3, 7]
