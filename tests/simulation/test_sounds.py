import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from stenella import simulation as sim
from stenella.records import Contour
from stenella.simulation.noise import endless

RATE_HZ = 48_000
seeds = st.integers(0, 2**32 - 1)


def sweep(low_hz=6000, high_hz=12_000, duration_s=0.5):
    return Contour(np.array([0, duration_s]), np.array([low_hz, high_hz], float))


def power_near(sound, freq_hz):
    freqs_hz, power = signal.periodogram(sound, RATE_HZ, "hann")
    return power[np.abs(freqs_hz - freq_hz) < 200].sum()


@given(seeds, st.sampled_from(sim.SHAPES))
def test_contours_keep_to_their_band_and_duration(seed, shape):
    contour = sim.random_contour(np.random.default_rng(seed), shape=shape, duration_s=(0.2, 0.9), band_hz=(7e3, 11e3))

    assert 7e3 <= contour.freq_hz.min() < contour.freq_hz.max() <= 11e3
    assert 0.199 < contour.duration_s < 0.901


@given(seeds)
def test_a_bout_repeats_one_shape_without_overlap(seed):
    rng = np.random.default_rng(seed)
    first, second, third = sim.repeat_contour(sim.random_contour(rng, shape="arch"), rng, 3)

    assert first.end_s < second.start_s < second.end_s < third.start_s
    assert 0 < np.abs(np.log(second.freq_hz / first.freq_hz)).max() < 0.15
    assert (np.diff(second.time_s) > 0).all()


def test_resampling_mends_times_that_step_back_or_repeat():
    time_s = np.array([0, 0.02, 0.01, 0.02, 0.05])

    even = sim.resample_contour(Contour(time_s, 5000 + 1e4 * time_s), 0.01)

    assert even.freq_hz == pytest.approx([5000, 5100, 5200, 5300, 5400, 5500])


@pytest.mark.parametrize(("delay_s", "stretch"), [(0, 1), (0.123456, 1), (0.0400001, 1.002)])
def test_a_delayed_and_stretched_sweep_matches_its_formula(delay_s, stretch):
    voice = sim.make_voice(sweep(), np.random.default_rng(0))

    first, sound = sim.sound_of(voice, RATE_HZ, delay_s=delay_s, stretch=stretch)

    emitted_s = 0.25 + ((first + np.arange(len(sound))) / RATE_HZ - 0.25 - delay_s) / stretch
    expected = np.sqrt(2) * np.sin(2 * np.pi * (6000 * emitted_s + 6000 * emitted_s**2) + voice.phases[0])
    assert sound[300:-300] == pytest.approx(expected[300:-300], abs=0.015)  # the ramps take 0.7% of the level


def test_harmonics_have_their_level_and_never_alias():
    voice = sim.make_voice(sweep(10_000, 10_000), np.random.default_rng(0), harmonics=(0.5, 1))

    _, sound = sim.sound_of(voice, RATE_HZ)

    assert power_near(sound, 20_000) / power_near(sound, 10_000) == pytest.approx(0.25, rel=0.01)
    assert power_near(sound, RATE_HZ - 30_000) < 1e-6 * power_near(sound, 10_000)


def test_wander_destroys_coherence_but_not_the_shape():
    rng = np.random.default_rng(0)
    voice = sim.make_voice(sweep(duration_s=2), rng)
    strayed = sim.wander(voice, rng, 3)

    first, second = (signal.hilbert(sim.sound_of(each, RATE_HZ)[1]) for each in (voice, strayed))

    assert abs(np.vdot(first, second)) < 0.5 * np.vdot(first, first).real
    assert np.abs(strayed.freq_hz - voice.freq_hz).max() < 60


def test_the_direct_path_stays_at_lag_zero():
    rng = np.random.default_rng(0)
    sound, response = rng.standard_normal(500), sim.random_echoes(rng, RATE_HZ)

    assert response[0] == 1
    assert sim.convolve(sound, response) == pytest.approx(np.convolve(sound, response), abs=1e-6)


def test_a_tone_stands_the_asked_height_above_coloured_noise():
    rng = np.random.default_rng(0)
    noise, tone = sim.coloured_noise(rng, 4 * RATE_HZ, db_per_octave=-5), sweep(10_000, 10_000, 4)

    sound = sim.gain_for_snr(noise, RATE_HZ, tone, 15) * sim.sound_of(sim.make_voice(tone, rng), RATE_HZ)[1]

    tone_power, noise_power = (signal.welch(each, RATE_HZ, nperseg=384)[1][80] for each in (sound, noise))
    assert 10 * np.log10(tone_power / noise_power) == pytest.approx(15, abs=1)  # a median of 200 frames


def test_whitening_flattens_a_slope():
    flat = sim.whiten(sim.coloured_noise(np.random.default_rng(0), 4 * RATE_HZ, db_per_octave=-6))

    assert np.ptp(10 * np.log10(signal.welch(flat, nperseg=64)[1][2:-1])) < 1.5


@given(seeds, st.integers(1000, 30_000))
def test_noises_have_the_asked_length_and_unit_level(seed, count):
    rng = np.random.default_rng(seed)

    for noise in (sim.sea_noise(rng, count, RATE_HZ), sim.excerpt([7 + 0.01 * rng.standard_normal(5000)], rng, count)):
        assert (noise.shape, noise.dtype) == ((count,), np.float32)
        assert np.median(np.abs(noise)) == pytest.approx(0.6745, rel=0.05)


def test_endless_noise_has_no_dips_at_its_seams():
    noise = endless(np.random.default_rng(0).standard_normal(40_000), 1, 0, 200_000)

    assert noise.reshape(-1, 1000).std(axis=1) == pytest.approx(1, abs=0.1)
