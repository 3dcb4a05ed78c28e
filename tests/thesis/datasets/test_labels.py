import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella.thesis.datasets.labels import gaussian_labels, q_kl
from stenella.thesis.datasets.small import chirps, sinusoids


@given(delay_s=st.floats(-0.625, 0.625), bins=st.sampled_from([251, 126, 51]))
def test_a_label_is_a_distribution_around_the_nearest_lag(delay_s, bins):
    lag_s = np.linspace(-0.625, 0.625, bins)

    label = gaussian_labels(np.array(delay_s), 0.625, bins)

    assert label.sum() == pytest.approx(1)
    assert abs(lag_s[label.argmax()] - delay_s) <= 0.625 / (bins - 1) + 1e-9
    assert np.sort(label)[-2] / label.max() == pytest.approx(np.exp(-0.5))  # one bin is one sigma


def test_without_a_delay_every_lag_is_as_likely():
    np.testing.assert_allclose(gaussian_labels(np.array([np.nan]), 0.625, 51), np.full((1, 51), 1 / 51))


def test_q_kl_runs_from_zero_to_the_13_82_of_table_2_3():
    curves = np.array([[0, 7, -1], [1, 0, 0], [1, 1, 0]], float)

    assert q_kl(curves, np.array([1, 1, 1])) == pytest.approx([0, 13.82, np.log(1e6) / 4], abs=0.01)


def test_a_chirps_replica_is_its_reference_delayed():
    for (reference, replica), delay in zip(*chirps(np.random.default_rng(0), 20, (np.inf, np.inf)), strict=True):
        np.testing.assert_array_equal(replica[delay:], reference[: 256 - delay])


def test_a_sinusoids_replica_lags_by_its_delay():
    audio, delays = sinusoids(np.random.default_rng(0), 20, noise=(0, 0))

    phases = np.fft.rfft(audio[..., 128:])[..., 4]  # four whole periods, once the filter has settled
    np.testing.assert_allclose(np.angle(phases[:, 0] / phases[:, 1]) * 32 / (2 * np.pi), delays, atol=0.05)
