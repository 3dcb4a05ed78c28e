import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from stenella import StenellaError, dsp
from stenella.settings.tracing import PRESETS, scale_for

DOLPHIN = PRESETS["dolphin"]


def noise(seconds, rate_hz=48_000, seed=0):
    return np.random.default_rng(seed).standard_normal(round(seconds * rate_hz)).astype(np.float32)


def test_power_agrees_with_scipy():
    samples = noise(0.5)
    expected = signal.ShortTimeFFT(signal.get_window("hann", 384), 192, 48_000).spectrogram(samples, p0=0, p1=126).T
    # The end frames are padded differently, and float32 leaves errors of about a millionth of the mean power.
    np.testing.assert_allclose(dsp.power_spectrogram(samples, 192, 193)[1:-1], expected[1:-1], rtol=1e-3, atol=1e-3)


@given(st.floats(-140, 60), st.floats(0, 0.95), st.sampled_from([44_100, 48_000, 96_000, 192_000]))
def test_noise_is_unit_exponential_at_any_level_tilt_and_rate(level_db, pole, rate_hz):
    channel = dsp.prepare(signal.lfilter([10 ** (level_db / 20)], [1, -pole], noise(3, rate_hz)), rate_hz, DOLPHIN)
    snr = channel.snr[2:-2, 20:150]
    assert snr.mean() == pytest.approx(1, abs=0.08)
    assert np.mean(snr > 4) == pytest.approx(np.exp(-4), rel=0.35)


def test_clicks_and_steady_tones_vanish_and_a_sweep_stays():
    samples, time_s = noise(6), np.arange(288_000) / 48_000
    samples += 3 * np.sin(2 * np.pi * 5000 * time_s)
    samples[48_000] += 300
    samples[144_000:168_000] += signal.chirp(time_s[:24_000], 10_000, 0.5, 15_000)

    channel = dsp.prepare(samples, 48_000, DOLPHIN)

    assert channel.snr[250, 20:].mean() < 2
    assert channel.snr[:, 40].mean() < 1.2
    along = channel.snr_db_at(3 + time_s[2000:22_000], 10_000 + 10_000 * time_s[2000:22_000])
    assert along.mean() == pytest.approx(10 * np.log10(0.5 * 384 / 3), abs=1.5)


def test_a_dropout_does_not_change_the_background():
    samples = signal.lfilter([1], [1, -0.9], noise(8))
    samples[48_000:240_000] = 0
    snr = dsp.prepare(samples, 48_000, DOLPHIN).snr[1300:]
    assert snr[:, 20:40].mean() == pytest.approx(1, abs=0.15)
    assert snr[:, 150:170].mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("count", [0, 1, 100, 5000])
def test_silence_and_scraps_give_finite_spectrograms(count):
    for samples in (np.zeros(count), noise(count / 48_000)):
        assert np.isfinite(dsp.prepare(samples, 48_000, DOLPHIN).snr).all()


def test_a_band_above_the_nyquist_frequency_is_refused():
    with pytest.raises(StenellaError, match="nothing above 1000 Hz"):
        dsp.prepare(noise(1, 2000), 2000, DOLPHIN)


@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_band_alone_gives_its_time_scale(name):
    preset = PRESETS[name]
    assert scale_for(preset.low_hz, preset.high_hz) == preset


def test_the_inverse_stft_restores_the_samples_between_the_first_and_last_hop():
    samples = np.random.default_rng(0).standard_normal((2, 640))
    restored = dsp.istft(dsp.stft(samples, dsp.hann(64), 32), 32)
    assert restored[:, 32:-32] == pytest.approx(samples[:, 32:-32], abs=1e-5)
