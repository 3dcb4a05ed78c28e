import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import stenella
from stenella.recordings import find_audio, samples
from stenella.recordings.files import AudioFile, probe
from stenella.recordings.recorders import sort_files
from stenella.recordings.segments import Segment
from stenella.recordings.timeline import Source, lay_out
from stenella.times import Stamp

START = datetime(2020, 1, 1)


def stretches_s(starts_s, lengths_s, *, fine=False, origin=START):
    """Lay out files that exist only as headers."""
    files = []
    for start_s, length_s in zip(starts_s, lengths_s, strict=True):
        frames, stamp = round(1000 * length_s), Stamp(START + timedelta(seconds=float(start_s)), "name", fine)
        files.append(AudioFile(Path("a"), 1000, 1, frames, frames / 1000, (Segment(0, frames, 0),), stamp=stamp))
    return [(round(each.start_s, 6), round(each.end_s, 6)) for each in lay_out(files, origin)]


def recorders(folder):
    found = sort_files([probe(path) for path in find_audio(folder)]).recorders
    return sorted([file.path.relative_to(folder).as_posix() for file in files] for files in found)


def whole(folder):
    (files,) = sort_files([probe(path) for path in find_audio(folder)]).recorders
    (stretch,) = lay_out(files, START)
    return samples.excerpt(Source([stretch], {0: 0}), stretch, 0, 1e9)


@settings(max_examples=200)
@given(st.lists(st.integers(1500, 90_000), min_size=2, max_size=30), st.integers(0, 999))
def test_contiguous_files_are_joined_though_their_names_are_rounded(lengths_ms, first_ms):
    starts_s = (first_ms + np.cumsum([0, *lengths_ms[:-1]])) // 1000
    assert stretches_s(starts_s, np.array(lengths_ms) / 1000) == [(0, sum(lengths_ms) / 1000)]


@pytest.mark.parametrize("length_s", [55, 59, 59.5, 59.8])
def test_a_duty_cycle_is_never_bridged_however_short_its_pause(length_s):
    starts_s = np.arange(8) * 60
    assert stretches_s(starts_s, [length_s] * 8) == [(start_s, start_s + length_s) for start_s in starts_s]


def test_a_short_gap_counts_where_names_have_milliseconds():
    assert stretches_s([0, 10.001, 20.2], [10] * 3, fine=True) == [(0, 20), (20.2, 30.2)]


def test_a_slow_sample_clock_is_brought_back_to_the_names():
    found = stretches_s(np.arange(100) * 3600, [3599.97] * 100)
    assert len(found) == 3
    assert abs(found[-1][1] - 360_000) < 1.03


def test_a_fast_sample_clock_loses_no_audio():
    assert stretches_s(np.arange(100) * 3600, [3600.03] * 100) == [(0, 360_003)]


def test_an_earlier_file_does_not_move_the_one_at_the_origin():
    assert stretches_s([-10, 0], [10.4, 5]) == [(-10.4, 5)]


def test_recorders_in_one_folder_are_kept_apart(tmp_path, save, noise):
    names = ["5441.200101000000.wav", "5441.200101000002.wav", "5442.200101000004.wav", "clip1.wav", "clip2.wav"]
    for name in names:
        save(name, noise(2000))
    assert recorders(tmp_path) == [names[:2], [names[2]], [names[3]], [names[4]]]


def test_folders_of_days_are_one_recorder_and_folders_of_sites_are_two(tmp_path, save, noise):
    north = ["north/day1/20200101_000000.wav", "north/day2/20200102_000000.wav"]
    south = ["south/day1/20200101_003000.wav", "south/day2/20200102_003000.wav"]
    for name in north + south:
        save(name, noise(2000))
    assert recorders(tmp_path) == [north, south]


def test_a_clock_set_back_starts_another_recording(tmp_path, save, noise):
    names = [f"20200101_0000{second:02}.wav" for second in (0, 10, 20, 13, 23)]
    for name in names:
        save(name, noise(10_000))
    assert recorders(tmp_path) == [names[:3], names[3:]]


def test_copies_conversions_and_excerpts_count_once(tmp_path, save, noise):
    first, second, clip = noise(80_000), noise(80_000), noise(3000)
    save("card/20200101_000000.wav", first, 8000)
    save("card/20200101_000000.mp3", first, 8000)
    save("card/20200101_000010.wav", second, 8000)
    save("card/20200101_000010 (1).flac", second, 8000)
    save("best/20200101_000003.wav", first[27_000:45_000], 8000)
    shutil.copy(save("clip.wav", clip), tmp_path / "same clip.wav")
    shutil.copy(tmp_path / "card/20200101_000000.wav", tmp_path / "renamed.wav")

    assert recorders(tmp_path) == [["card/20200101_000000.wav", "card/20200101_000010.wav"], ["clip.wav"]]


def test_files_that_only_begin_alike_are_not_copies(tmp_path, save, noise):
    for name in ("a.wav", "b.wav"):
        save(name, np.r_[np.zeros(20_000, np.int16), noise(10)])
    assert recorders(tmp_path) == [["a.wav"], ["b.wav"]]


def test_audio_that_two_files_share_is_read_once(tmp_path, save, noise):
    audio = noise(20_000)
    save("20200101_000000.wav", audio[:12_000])
    save("20200101_000008.flac", audio[8400:])
    np.testing.assert_array_equal(samples.read(whole(tmp_path), 1000).samples[0] * 2**15, audio)


def test_fast_audio_is_lowered_across_files_as_if_it_were_whole(tmp_path, save, noise):
    audio = noise(400_000)
    save("20200101_000000.wav", audio[:200_001], 200_000)
    save("20200101_000001.wav", audio[200_001:], 200_000)

    sound = samples.read(whole(tmp_path), 48_000)

    assert sound.rate_hz == 48_000
    np.testing.assert_allclose(sound.samples[0], soxr.resample(audio / 2**15, 200_000, 48_000), atol=1e-5)


def test_a_clocks_offset_and_drift_become_the_start_and_the_rate(tmp_path, save, noise):
    (stretch,) = lay_out([probe(save("a.wav", noise(100_000)))], None)
    source = Source([stretch], {0: 0}, lambda true_s: 2 + 1e-4 * true_s)

    excerpt = samples.excerpt(source, stretch, 50, 60)

    assert excerpt.pieces[0].first == 52_005
    assert excerpt.start_s == pytest.approx(50, abs=1e-9)
    assert excerpt.rate_hz == pytest.approx(1000.1, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "length_s", "recording"),
    [
        ("20240101T0000{second:02}_1712345678_2.0dB_3.{volts}V_ver2.00.wav", 4, "1712345678_2.0dB_ver2.00"),
        ("rec7_{second:04}_20240101_0000{second:02}.wav", 10, "rec7"),
    ],
)
def test_a_voltage_or_a_counter_in_the_names_is_no_other_recorder(tmp_path, save, noise, name, length_s, recording):
    for number in range(6):
        save(name.format(second=10 * number, volts=9 - number // 2), noise(1000 * length_s))
    assert stenella.info(tmp_path)["recording"].tolist() == [recording] * 6


@pytest.mark.parametrize(
    ("folders", "later", "recordings", "note"),
    [
        (("reef", "harbour"), "20200601_000000", ["harbour/recording", "reef/recording"], "another recording starts"),
        (("card1", "card2"), "20200101_030000", ["recording"], "one recording goes on"),
        (("card1", "card2"), "20200101_000002", ["recording"], ""),
        (("2020-01", "2020-06"), "20200601_000000", ["recording"], ""),
    ],
)
def test_folders_are_never_joined_across_a_pause_without_a_word(
    tmp_path, save, noise, folders, later, recordings, note
):
    for folder, name in zip(folders, ("20200101_000000", later), strict=True):
        save(f"{folder}/{name}.wav", noise(2000))

    files = stenella.info(tmp_path)

    assert sorted(set(files["recording"])) == recordings
    assert "".join(files["note"].dropna())[: len(note) or None] == note
