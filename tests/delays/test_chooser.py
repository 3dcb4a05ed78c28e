"""From a mixture over lag to a delay, a sigma and a probability."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from scipy import stats

from stenella.delays import chooser
from stenella.delays.chooser import FEATURES, Candidate, choose, table


def chosen(lags, scales, masses):
    """The answer when a network gives these components, with a hop of one second."""
    outputs = np.log(masses)[None, :, None], np.log(scales)[None, :, None], None
    with (
        mock.patch.object(chooser.weights, "session", return_value=SimpleNamespace(run=lambda *_: outputs)),
        mock.patch.object(chooser, "_features_of", return_value=FEATURES),
    ):
        return choose([Candidate(lag, 0.1, {"tonal": 1}) for lag in lags], 1.0, (-50, 50))


def test_the_confidence_is_the_mass_within_three_sigma_and_rivals_keep_theirs():
    lags, scales, masses = np.array([2, 2.05, -7]), np.array([0.01, 0.2, 0.05]), np.array([0.5, 0.2, 0.25])

    found = chosen(lags, scales, masses)

    below, above = (stats.logistic.cdf(2 + side * found.sigma_s, lags, scales) @ masses for side in (-3, 3))
    assert found.delay_s == 2
    assert found.confidence == pytest.approx(above - below, abs=1e-6)
    assert 0.97 * 0.7 < found.confidence < 0.7
    assert found.presence == pytest.approx(0.95)
    assert (found.others[0].delay_s, found.others[0].probability) == pytest.approx((-7, 0.25), abs=0.005)


@pytest.mark.parametrize("scale", [1e-4, 0.01, 0.3])
def test_the_sigma_of_one_component_is_near_its_deviation(scale):
    # Sigma is set by the 90% interval, as if Gaussian, which is 1.3% under a logistic's deviation.
    assert chosen([0.0], [scale], [1.0]).sigma_s == pytest.approx(stats.logistic.std(scale=scale), rel=0.02)


def test_each_candidate_learns_how_many_others_and_how_many_methods_agree_with_it():
    kinds = {0.0: "still", 0.01: "still", 0.02: "pooled", 5.0: "moving"}

    rows = table([Candidate(lag, 0.5, {"tonal": 1, kind: 1}) for lag, kind in kinds.items()], 1.0)

    assert np.exp(rows[:, FEATURES.index("agreeing")]) == pytest.approx([3, 3, 3, 1])
    assert 2 * rows[:, FEATURES.index("doubled")] == pytest.approx([2, 2, 2, 1])
