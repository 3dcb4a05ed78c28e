import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

import stenella
from stenella import Contour, StenellaError, dsp
from stenella import simulation as sim
from stenella.records import main_contour
from stenella.settings.tracing import PRESETS
from stenella.whistles import learned
from stenella.whistles.harmonics import link_harmonics
from stenella.whistles.matching import score_contours

RATE = 48_000


def shape(start_s, duration_s, curve):
    time_s = np.arange(0, duration_s, 0.002)
    return Contour(start_s + time_s, curve(time_s / duration_s) + 0 * time_s)


def arch(start_s, duration_s=0.6, low_hz=7000):
    return shape(start_s, duration_s, lambda share: low_hz + 4000 * np.sin(2.4 * share))


def scene(contours, snr_db=16, seconds=4, rate_hz=RATE, echoes=(), **voice):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(round(seconds * rate_hz)).astype(np.float32)
    samples = noise.copy()
    for contour in contours:
        made, gain = sim.make_voice(contour, rng, **voice), sim.gain_for_snr(noise, rate_hz, contour, snr_db)
        for delay_s, echo in [(0, 1), *echoes]:
            sim.mix_in(samples, *sim.sound_of(made, rate_hz, delay_s=delay_s), gain * echo)
    return samples


def whistles(samples, rate_hz=RATE, **settings):
    return [each for each in stenella.trace(samples, rate_hz, **settings) if each.kind == "whistle"]


def assert_traced_whole(found, truth, **scale):
    score = score_contours(found, truth, **scale)
    assert score.whole == [True] * len(truth)
    assert len(found) == len(truth)


def test_a_whistle_is_traced_from_its_start_to_its_end():
    (found,) = whistles(scene([truth := arch(1)]))
    assert (found.start_s, found.end_s) == pytest.approx((truth.start_s, truth.end_s), abs=0.02)
    assert np.abs(found.freq_hz - np.interp(found.time_s, truth.time_s, truth.freq_hz)).mean() < 20
    assert np.diff(found.time_s) == pytest.approx(0.004)
    assert found.confidence > 0.9
    assert np.median(found.snr_db) == pytest.approx(16, abs=2)


def test_crossing_whistles_keep_their_identity():
    truth = [
        shape(1, 0.8, lambda share: 8000 + 6000 * share**1.3),
        shape(1.1, 0.7, lambda share: 14e3 - 6e3 * share**0.8),
    ]
    assert_traced_whole(whistles(scene(truth, fading_db=2)), truth)


@pytest.mark.parametrize("step_hz", [900, -1500, 2000])
def test_a_fade_a_click_and_a_step_do_not_cut_a_whistle(step_hz):
    truth = shape(1, 1, lambda share: 9000 + 3000 * np.sin(2 * share) + step_hz * (share > 0.65))
    samples, quiet = scene([truth], fading_db=2), scene([])
    samples[60_000:61_200] = quiet[60_000:61_200]
    samples[72_000] += 500
    assert_traced_whole(whistles(samples), [truth])


def test_echoes_are_not_traced_again():
    truth = [arch(0.5), arch(2, 0.9, 10_000)]
    assert_traced_whole(whistles(scene(truth, 26, echoes=[(0.012, -0.6), (0.11, 0.3)])), truth)


def test_whistles_in_the_first_and_last_instant_are_found():
    first, last = whistles(scene([arch(-0.3), arch(3.7)]))
    assert first.start_s < 0.02
    assert last.end_s > 3.98


@pytest.mark.parametrize("second", [0.4, 2.0])
def test_harmonics_point_to_their_fundamental(second):
    found = stenella.trace(scene([arch(1, low_hz=6000)], 18, rate_hz=96_000, harmonics=(second, 0.5)), 96_000)
    (fundamental,) = [index for index, each in enumerate(found) if each.harmonic_of is None]
    assert found[fundamental].freq_hz.max() == pytest.approx(10_000, abs=100)
    assert [each.harmonic_of for each in found].count(fundamental) == 2


MACHINES = {
    "pinger": [shape(0.3 + at, 0.3, lambda share: 10_000) for at in range(6)],
    "sonar": [shape(1, 1, lambda share: 3100 + 400 * share), shape(2.1, 0.8, lambda share: 3800)],
    "echosounder": [shape(0.5 + 1.5 * at, 0.06, lambda share: 12_000) for at in range(4)],
    "calibration": [shape(0.3 * at, 0.3, lambda share, at=at: 3000 + 1000 * at) for at in range(7)],
    "engine": [shape(2, 1.8, lambda share, n=n: 700 * n * (1 + 0.003 * share)) for n in (8, 9, 11, 12, 14)],
}


@pytest.mark.parametrize("name", MACHINES)
def test_machines_are_listed_as_machines(name):
    assert {each.kind for each in stenella.trace(scene(MACHINES[name], 20, seconds=6), RATE)} == {"machine"}


def test_flat_and_repeated_whistles_are_whistles():
    flat = shape(0.3, 0.6, lambda share: 11_000 + 120 * np.sin(5 * share))
    truth = [flat, *(arch(1.5 + at) for at in range(4))]
    assert_traced_whole(whistles(scene(truth, seconds=6, fading_db=3)), truth)


def test_a_sweep_without_any_noise_is_one_whistle():
    truth, samples = shape(0.5, 0.8, lambda share: 8000 + 6000 * share), np.zeros(2 * RATE, np.float32)
    sim.mix_in(samples, *sim.sound_of(sim.make_voice(truth, np.random.default_rng(0)), RATE))
    assert_traced_whole(whistles(samples), [truth])


@pytest.mark.parametrize(("rate_hz", "gain"), [(48_000, 1), (192_000, 1), (500_000, 1), (96_000, 1e-3)])
def test_rate_and_level_do_not_change_the_contours(rate_hz, gain):
    samples = scene([arch(0.3), arch(1.2, 0.4, 12_000), arch(1.4, 0.9)], 12, 3, 96_000, fading_db=3)
    expected, found = whistles(samples, 96_000), whistles(gain * soxr.resample(samples, 96_000, rate_hz), rate_hz)
    assert len(found) == len(expected) == 3
    for one, other in zip(found, expected, strict=True):
        assert (one.start_s, one.end_s) == pytest.approx((other.start_s, other.end_s), abs=0.0081)  # one row
        assert np.abs(np.interp(one.time_s, other.time_s, other.freq_hz) - one.freq_hz).mean() < 5


@pytest.mark.parametrize(
    ("slower", "settings"), [(2, {"preset": "orca"}), (8, {"preset": "baleen"}), (8, {"band": (30, 1500)})]
)
def test_presets_and_bands_scale_time_and_frequency(slower, settings):
    truth = sim.scale_contour(arch(1, low_hz=2000), slower=slower, higher=1 / slower, start_s=slower)
    found = whistles(scene([arch(1, low_hz=2000)], fading_db=2), RATE / slower, **settings)
    assert_traced_whole(found, [truth], tolerance_hz=350 / slower)


@pytest.mark.parametrize("samples", [scene([], seconds=20), np.zeros(RATE), np.ones(10), np.empty(0)])
def test_noise_and_silence_give_nothing(samples):
    assert stenella.trace(samples, RATE) == []


def test_bad_input_is_refused():
    with pytest.raises(StenellaError, match="one channel"):
        stenella.trace(np.zeros((2, RATE)), RATE)
    with pytest.raises(StenellaError, match="--band"):
        stenella.trace(np.zeros(RATE), RATE, band=(9000, 4000))
    with pytest.raises(StenellaError, match="each peak"):
        stenella.track_peaks([1, 2], [5000], hop_s=0.004)


def test_ahmeds_method_traces_a_clear_whistle():
    truth = [arch(1)]
    score = score_contours(whistles(scene(truth, 22), tracer="ahmed"), truth)
    assert score.found == [True]
    assert score.strict["precision"] == 1


def test_own_peaks_are_tracked_through_clutter_in_any_order():
    rng, truth = np.random.default_rng(0), arch(101)
    time_s = np.concatenate([truth.time_s[::2], 100 + 0.004 * rng.integers(750, size=2000)])
    freq_hz = np.concatenate([truth.freq_hz[::2] + rng.normal(0, 8, 150), rng.uniform(2000, 30_000, 2000)])
    order = rng.permutation(len(time_s))
    assert_traced_whole(stenella.track_peaks(time_s[order], freq_hz[order], hop_s=0.004), [truth])


def test_real_peaks_are_tracked_about_as_well_as_by_grudens_gm_phd_filter(data):
    peaks, traced = (pd.read_csv(data / "field" / "peaks" / f"{name}.csv") for name in ("peaks", "truth"))
    whistle = traced.groupby("whistle")
    truth = [Contour(each["time_s"].to_numpy(), each["freq_hz"].to_numpy()) for _, each in whistle]
    found = stenella.track_peaks(peaks["frame"] * 1024 / 192_000, peaks["freq_hz"], hop_s=1024 / 192_000)
    long = [each for each in found if each.kind == "whistle" and each.duration_s >= 0.15]
    assert score_contours(long, truth, expected=list(whistle["expected"].first() == 1)).silbido["f1"] > 0.87


def test_every_real_whistle_clip_gives_a_contour(data):
    clips = sorted((data / "train" / "whistles").glob("*.flac"))
    assert [max(each.duration_s for each in whistles(*soundfile.read(path))) > 0.4 for path in clips] == [True] * 4


def test_a_brief_whistle_at_the_very_start_is_found():
    (found,) = whistles(scene([arch(0, 0.16)], 22))
    assert found.duration_s > 0.13


def test_a_band_in_kilohertz_is_refused_unless_infrasound_is_meant():
    with pytest.raises(StenellaError, match="2000 20000"):
        stenella.trace(scene([]), RATE, band=(2, 20))
    assert stenella.trace(scene([]), 500, band=(10, 40), preset="Baleen") == []


def calls(samples, rate_hz=RATE, **settings):
    found = stenella.trace(samples, rate_hz, **settings)
    return [each for index, each in enumerate(found) if main_contour(found, index) == index and each.kind != "machine"]


@pytest.mark.parametrize(("pulse_hz", "numbers"), [(950, range(7, 12)), (600, range(20, 34)), (1700, range(2, 8))])
def test_a_stack_of_bands_is_one_pulsed_call_whose_contour_is_its_pulse_rate(pulse_hz, numbers):
    stack = [shape(1, 0.5, lambda share, n=n: pulse_hz * n * (1 + 0.1 * np.sin(3 * share))) for n in numbers]
    main, *bands = stenella.trace(scene(stack, 20, seconds=2.5, fading_db=2), RATE)
    assert main.kind == "pulsed"
    assert main.freq_hz.max() == pytest.approx(1.1 * pulse_hz, rel=0.01)
    assert main.duration_s == pytest.approx(0.5, abs=0.04)
    assert len(bands) > len(stack) / 2
    assert {each.harmonic_of for each in bands} == {0}


def test_a_whistle_that_is_clipped_hard_is_one_call():
    samples = scene([truth := arch(1)], 55, fading_db=2)
    assert_traced_whole(calls(samples.clip(-0.1 * samples.max(), 0.1 * samples.max())), [truth])


@pytest.mark.parametrize("band", [None, (2500, 20_000), (2500, 19_999)])
def test_a_loud_low_sweep_is_one_whistle_wherever_the_band_ends(band):
    truth = shape(1, 0.6, lambda share: 2700 + 1000 * share)
    assert_traced_whole(whistles(scene([truth], 35), band=band), [truth])


def test_a_flat_whistle_that_fills_a_short_clip_is_one_call():
    truth = shape(0.04, 0.42, lambda share: 3800 + 400 * np.exp(-12 * share) - 60 * share)
    assert_traced_whole(calls(scene([truth], 28, seconds=0.5, harmonics=(0.4, 0.2), fading_db=3)), [truth])


def test_a_minute_of_noise_compressed_as_mp3_gives_hardly_a_call(tmp_path):
    noise = sim.coloured_noise(np.random.default_rng(0), 60 * RATE, db_per_octave=-6)
    soundfile.write(tmp_path / "noise.mp3", noise / 10, RATE, compression_level=0.6)
    assert len(calls(*soundfile.read(tmp_path / "noise.mp3"))) <= 1


def test_blue_whale_calls_are_found_with_their_fundamental(data):
    found = calls(*soundfile.read(next(data.glob("train/noise/*bluewhale*"))), preset="blue")
    assert [np.median(each.freq_hz) for each in found] == pytest.approx([14.4, 14.4], abs=0.7)


def test_a_lower_cut_adds_only_weaker_calls():
    samples = scene([arch(0.2 + 0.5 * at, 0.2, 5000 + 700 * (at % 5)) for at in range(20)], 2, seconds=11)
    few, many = (calls(samples, min_confidence=cut) for cut in (0.95, 0.3))
    assert len(few) < len(many)
    assert [each.start_s for each in few] == [each.start_s for each in many if each.confidence >= 0.95]


def test_a_model_without_a_grouping_network_takes_the_shipped_one(tmp_path):
    for name in learned.MODELS:
        shutil.copy(learned.SHIPPED / name, tmp_path)
    assert len(calls(scene([arch(1)], 20, harmonics=(0.5,)), model=tmp_path)) == 1


@pytest.mark.parametrize("start_s", [0, 600])
@pytest.mark.parametrize("audible", [True, False])
def test_contours_from_elsewhere_are_linked_to_their_fundamentals(start_s, audible):
    low, other = arch(1), arch(1.2, 0.5, 9000)
    given = [other, low, Contour(low.time_s[20:], 2 * low.freq_hz[20:])]
    channel = dsp.prepare(scene(given if audible else []), RATE, PRESETS["dolphin"], start_s=start_s)
    linked = link_harmonics([Contour(each.time_s + start_s, each.freq_hz) for each in given], channel)
    assert [(each.harmonic_of, each.part_of) for each in linked] == [(None, None), (0, None), (None, None)]
    assert link_harmonics([], channel) == []
