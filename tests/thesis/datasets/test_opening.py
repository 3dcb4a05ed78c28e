import itertools
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile

import stenella
from stenella import StenellaError
from stenella.delays.gcc import gcc
from stenella.thesis.datasets import RECIPES
from stenella.thesis.datasets.noises import NoiseRecording, draw_noise
from stenella.thesis.datasets.recipes import changed
from stenella.thesis.datasets.segments import STAR
from stenella.thesis.datasets.whistles import reconstructed


@pytest.fixture(scope="module")
def made():
    base = stenella.dataset(1, synthetic=100, waveform="direct", examples=(20, 20, 20))
    return lambda **changes: replace(base, recipe=changed(base.recipe, changes))


def write_contours(path, spans_s, seed=0):
    rng = np.random.default_rng(seed)
    tables = [
        pd.DataFrame({"whistle": at, "time_s": np.linspace(*span_s), "freq_hz": np.linspace(*rng.uniform(6e3, 9e3, 2))})
        for at, span_s in enumerate(spans_s)
    ]
    path.parent.mkdir(exist_ok=True)
    pd.concat(tables).to_csv(path, index=False)
    return path


def write_noise(folder, count):
    folder.mkdir()
    for seed in range(count):
        soundfile.write(folder / f"{seed}.wav", np.random.default_rng(seed).normal(0, 0.1, 48_000), 48_000)
    return folder


def test_the_recipes_are_table_3_3():
    assert [RECIPES[name].snr_db for name in "12345"] == [(0, 0), (-6, -6), (-9, -9), (-12, -12), (-18, 18)]
    assert [sum(RECIPES[name].examples) for name in "15"] == [46_100, 45_140]


def test_an_example_follows_from_the_seed_and_its_number_alone(made):
    third = list(itertools.islice(made().split("train"), 3))[2]

    np.testing.assert_array_equal(made().split("train")[2].audio, third.audio)
    assert replace(made(), seed=1).split("train")[2].delays_s != third.delays_s


@pytest.mark.parametrize(
    "changes",
    [
        {"waveform": "griffin-lim"},
        {"waveform": "varied"},
        {"channels": 4},
        {"channels": 4, "delays": "positions"},
        {"propagation": "multipath"},
        {"propagation": "reverberant"},
    ],
    ids=str,
)
def test_the_stated_delay_is_the_one_in_the_sound(made, changes):
    example = made(snr_db=90, **changes).split("test")[1]

    assert example.audio.shape == (changes.get("channels", 2), 192_000)
    assert np.abs(example.audio).max() == 1
    loud = np.abs(example.audio) > 0.03 * np.abs(example.audio).max(axis=1, keepdims=True)
    arrivals_s = example.offset_s + np.append(0, example.delays_s)
    np.testing.assert_allclose(loud.argmax(axis=1) / 96_000, arrivals_s, atol=0.004)  # onsets are ramps
    if "propagation" not in changes:
        for audio, delay_s in example.pairs():
            assert gcc(audio, 96_000, max_delay_s=0.625, weighting="xcorr").delay_s == pytest.approx(delay_s, abs=1e-6)


def test_the_snr_is_that_of_equation_3_6(made):
    noisy, clean = (made(snr_db=snr_db).split("test")[0].audio.astype(float) for snr_db in (-6, 90))

    for mixture, whistle in zip(noisy, clean, strict=True):
        first, last = np.flatnonzero(np.abs(whistle) > 0.01 * whistle.max())[[0, -1]]
        mixture, whistle = mixture[first:last], whistle[first:last]
        heard = whistle * (mixture @ whistle) / (whistle @ whistle)
        assert 20 * np.log10(heard.std() / (mixture - heard).std()) == pytest.approx(-6, abs=0.3)


@pytest.mark.parametrize("limit_cases", [False, True])
def test_whistles_leave_the_segment_only_as_limit_cases(made, limit_cases):
    examples = made(snr_db=90, limit_cases=limit_cases).split("train")

    at_an_edge = [np.abs(each.audio[:, np.r_[:12, -12:0]]).max() > 0.2 for each in examples]

    assert any(at_an_edge) == limit_cases


def test_delays_from_positions_are_those_of_one_place(made):
    for example in itertools.islice(made(channels=4, delays="positions").split("test"), 5):
        extra = example.delays_s / 0.625  # each arm's range less the centre's, in arms
        # (range + extra)² = range² - 2 source . hydrophone + 1, which is linear in the source and its range.
        east, north, distance = np.linalg.solve(2 * np.column_stack([STAR[1:, :2], extra]), 1 - extra**2)
        assert -0.01 < distance**2 - east**2 - north**2 < 1 / 9 + 0.01


def test_no_whistle_or_noise_recording_is_in_two_splits(made):
    splits = [list(made().split(name)) for name in ("train", "validation", "test")]

    for one, other in itertools.combinations(splits, 2):
        assert not {each.whistle for each in one} & {each.whistle for each in other}
        assert not {name for each in one for name in each.noise} & {name for each in other for name in each.noise}
    assert all(each.noise[0] != each.noise[1] for split in splits for each in split)


def test_copies_of_files_stay_in_the_split_of_the_original(tmp_path):
    contours = write_contours(tmp_path / "contours" / "a.csv", [(at, at + 0.3) for at in range(30)])
    shutil.copy(contours, contours.with_name("copy.csv"))
    noise = write_noise(tmp_path / "noise", 3)
    shutil.copy(noise / "0.wav", noise / "copy.wav")

    data = stenella.dataset(5, contours=contours.parent, noise=noise)

    splits = [whistle.split for whistle in data.whistles]
    assert splits[:30] == splits[30:]
    assert len(set(splits)) == len(data.noises) == 3


def test_channels_that_must_share_a_recording_share_none_of_its_samples():
    one = [NoiseRecording("only", np.random.default_rng(0).standard_normal(8000).astype(np.float32))]

    first, second = (samples for _, samples in draw_noise(one, np.random.default_rng(1), 2, 4000))

    assert np.abs(np.correlate(first, second, "full")).max() < 0.1 * (first @ first)


def test_the_first_four_recipes_keep_to_bottlenose_dolphins(tmp_path):
    write_contours(tmp_path / "Bottlenose" / "a.csv", [(0, 0.3), (1, 1.3)])
    write_contours(tmp_path / "common" / "b.csv", [(0, 0.3), (1, 1.3), (2, 3.5)])
    noise = write_noise(tmp_path / "noise", 3)

    first, fifth = (stenella.dataset(name, contours=tmp_path, noise=noise).describe() for name in (1, 5))

    assert (first["contours"], fifth["contours"]) == (["a.csv"], ["a.csv", "b.csv"])
    assert fifth["whistles"] == 4  # the one of 1.5 s is a limit case


def test_a_recording_gives_griffin_lim_its_phase(tmp_path):
    time_s = np.arange(48_000) / 48_000
    soundfile.write(tmp_path / "pod.wav", 0.1 * np.sin(2 * np.pi * 8000 * time_s + 1), 48_000)
    (tmp_path / "pod.csv").write_text("whistle,time_s,freq_hz\n1,0.25,8000\n1,0.35,8000\n1,0.45,8000\n")

    [whistle] = stenella.dataset(5, contours=tmp_path / "pod.csv", audio=tmp_path / "pod.wav").whistles

    wave = reconstructed(whistle)
    assert np.corrcoef(wave, np.sin(2 * np.pi * 8000 * (0.25 + np.arange(len(wave)) / 96_000) + 1))[0, 1] > 0.99


def test_real_annotations_and_noise_make_examples(data):
    real = stenella.dataset(
        2, contours=data / "train/contours/bottlenose", noise=sorted(data.glob("train/noise/*"))[:4]
    )

    example = real.split("train")[0]

    assert ".bin#" in example.whistle
    assert np.isfinite(example.audio).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "6"}, "neither a recipe"),
        ({"channels": 3}, "channels"),
        ({"snr_db": (5, -5)}, "lowest SNR"),
        ({"contours": "absent"}, "no contour files"),
        ({"species": "orca", "synthetic": 1}, "folder named 'orca'"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(StenellaError, match=message):
        stenella.dataset(**options)


def test_too_few_or_silent_noise_recordings_are_refused(tmp_path):
    noise = write_noise(tmp_path / "noise", 2)
    with pytest.raises(StenellaError, match="at least 3"):
        stenella.dataset(noise=noise, synthetic=20).split("train")

    soundfile.write(noise / "silent.wav", np.zeros(48_000), 48_000)
    with pytest.raises(StenellaError, match=r"silent\.wav"):
        stenella.dataset(noise=noise, synthetic=20)
