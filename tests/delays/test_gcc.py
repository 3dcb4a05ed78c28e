import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyroomacoustics.experimental.localization import tdoa
from scipy import signal

from stenella.delays.gcc import WEIGHTINGS, correlation, gcc

RATE_HZ = 8000


def shared_noise(lag, seed=0, count=4000, noise=1.0):
    rng = np.random.default_rng(seed)
    sound = rng.standard_normal(count + 400)
    return np.stack([sound[200:-200], np.roll(sound, lag)[200:-200]]) + noise * rng.standard_normal((2, count))


def test_the_plain_correlation_is_scipys():
    audio = shared_noise(17)
    expected = signal.correlate(audio[1], audio[0])[4000 - 1 - 100 : 4000 + 100]

    found = correlation(audio, 100, "xcorr")

    # Up to a gain, and single precision.
    assert found / found.max() == pytest.approx(expected / expected.max(), abs=1e-5)


@given(st.integers(-150, 150), st.integers(0, 99))
def test_phat_finds_the_lag_that_pyroomacoustics_does(lag, seed):
    audio = shared_noise(lag, seed)

    found = gcc(audio, RATE_HZ, max_delay_s=0.02)

    assert round(found.delay_s * RATE_HZ) == tdoa(audio[1], audio[0]) == lag


@pytest.mark.parametrize("weighting", ["roth", "scot", "ml"])
def test_averaged_weightings_agree_with_welchs_spectra(weighting):
    audio = signal.lfilter([1], [1, -0.8], shared_noise(5, count=64_000))
    welch = {"nperseg": 256, "detrend": False}
    cross, first, second = (signal.csd(audio[i], audio[j], **welch)[1] for i, j in ((0, 1), (0, 0), (1, 1)))
    coherence = np.abs(cross) ** 2 / (first * second).real
    weights = {"roth": 1 / first, "scot": (first * second) ** -0.5, "ml": coherence / np.abs(cross) / (1 - coherence)}
    expected = np.roll(np.fft.irfft(cross * weights[weighting]), 20)[:41]

    found = correlation(audio, 20, weighting)

    # The two average in different ways, and so differ by their own noise.
    assert found / found.max() == pytest.approx(expected / expected.max(), abs=0.03)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("level", [1e-12, 1e12])
def test_the_level_of_the_recording_does_not_matter(weighting, level):
    found = gcc(shared_noise(-40) * level, RATE_HZ, max_delay_s=0.02, weighting=weighting)

    assert found.delay_s * RATE_HZ == pytest.approx(-40, abs=0.2)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_silence_has_no_delay(weighting):
    assert np.isnan(gcc(np.zeros((2, 1000)), RATE_HZ, max_delay_s=0.02, weighting=weighting).delay_s)
