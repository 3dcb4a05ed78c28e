from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stonesoup.hypothesiser.distance import DistanceHypothesiser
from stonesoup.hypothesiser.gaussianmixture import GaussianMixtureHypothesiser
from stonesoup.measures import Mahalanobis
from stonesoup.mixturereducer.gaussianmixture import GaussianMixtureReducer
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.detection import Detection
from stonesoup.types.state import TaggedWeightedGaussianState
from stonesoup.updater.kalman import KalmanUpdater
from stonesoup.updater.pointprocess import PHDUpdater

from stenella import tracking
from stenella.tracking import mixture

START = datetime(2020, 1, 1)
MODEL = tracking.constant_velocity([0.3], [2.0])
PREDICTOR = KalmanPredictor(ConstantVelocity(0.3))


def ours(weights, means, covariances):
    made = mixture.empty_mixture(64, 2)
    made.weight[: len(weights)], made.label[: len(weights)] = weights, np.arange(len(weights))
    made.gaussian[: len(weights)] = np.concatenate([np.array(means)[:, None], covariances], axis=1)
    return made


def theirs(weights, means, covariances):
    return [
        TaggedWeightedGaussianState(mean[:, None], covariance, timestamp=START, weight=weight, tag=f"t{tag}")
        for tag, (weight, mean, covariance) in enumerate(zip(weights, np.array(means), covariances, strict=True))
    ]


def assert_same(found, count, expected, weights=None):
    weights = weights or [float(each.weight) for each in expected]
    assert count == len(expected)
    for mine, other in zip(np.argsort(found.weight[:count]), np.argsort(weights), strict=True):
        assert found.weight[mine] == pytest.approx(weights[other], rel=1e-9)
        np.testing.assert_allclose(found.gaussian[mine, 0], np.ravel(expected[other].state_vector), atol=1e-9)
        np.testing.assert_allclose(found.gaussian[mine, 1:], expected[other].covar, atol=1e-9)


@pytest.fixture
def components():
    rng = np.random.default_rng(0)
    roots = rng.normal(0, 0.5, (4, 2, 2))
    return rng.uniform(0.1, 1, 4), rng.normal(0, 1, (4, 2)), roots @ roots.mT + np.eye(2)


def predicted(components, survival):
    transition, noise = MODEL.motion(np.array([2.0]))
    out = mixture.empty_mixture(64, 2)
    return out, mixture.predict(ours(*components), 4, transition[0].copy(), noise[0].copy(), survival, out)


def test_prediction_agrees_with_stone_soup(components):
    expected = [PREDICTOR.predict(each, timestamp=START + timedelta(seconds=2)) for each in theirs(*components)]
    assert_same(*predicted(components, 0.9), expected, list(0.9 * components[0]))


def test_update_agrees_with_stone_soup(components):
    values, now = np.array([[0.5], [-2.0], [3.0]]), START + timedelta(seconds=2)
    sensor = LinearGaussian(2, (0,), np.array([[0.4]]))
    updater = KalmanUpdater(sensor)
    pairing = DistanceHypothesiser(PREDICTOR, updater, Mahalanobis(), missed_distance=100)
    detections = {Detection(value[:, None], timestamp=now, measurement_model=sensor) for value in values}
    hypotheses = GaussianMixtureHypothesiser(pairing, order_by_detection=True).hypothesise(
        theirs(*components), detections, now
    )
    expected = PHDUpdater(updater, clutter_spatial_density=0.05, prob_detection=0.8, prob_survival=0.9)

    scan = mixture.Measurements(values, np.full((3, 1, 1), 0.4), np.full(3, 0.05), np.zeros(3))
    out, seen = mixture.empty_mixture(64, 2), np.array([0])
    count = mixture.update(*predicted(components, 0.9), scan, 0, 3, seen, np.eye(2), 0.8, 0.0, out, np.empty((2, 2)))

    assert_same(out, count, list(expected.update(hypotheses)))


def test_merge_agrees_with_stone_soup():
    # Two tight clusters and a loner, for which the distance in either covariance gives the same answer.
    means = [[0, 0], [0.5, 0.2], [-0.3, 0.4], [9, 1], [9.4, 0.6], [-8, 3.0]]
    given = [0.4, 0.2, 0.1, 0.3, 0.25, 0.05], means, [np.array([[1 + at / 5, 0.2], [0.2, 1]]) for at in range(6)]
    expected = GaussianMixtureReducer(merge_threshold=4, pruning=False, truncating=False).merge(theirs(*given))
    out = mixture.empty_mixture(64, 2)

    count = mixture.merge(ours(*given), 6, 4.0, out, np.empty((2, 2)))

    assert_same(out, count, list(expected))
    assert list(out.label[:count]) == [0, 3, 5]


def follow(model, scan, value, covariance):
    options = {"detection": 0.9, "survival": 0.99, "clutter": 1e-4, "birth": 1e-5}
    return tracking.track(model, np.arange(scan.max() + 1.0), scan, value, covariance, **options)


@given(st.integers(0, 1000))
def test_crossing_targets_keep_their_labels(seed):
    scan = np.repeat(np.arange(40), 2)
    value = np.tile([2.0, -2.0], 40) * (scan - 19.5) + np.random.default_rng(seed).normal(0, 0.1, 80)

    found = follow(tracking.constant_velocity([0.001], [2.0]), scan, value, [[0.02]])

    assert list(found.label) == [0, 1] * 40
    assert found.weight[10:].min() > 0.5


def test_a_target_in_three_dimensions_outlasts_a_missed_scan():
    scan = np.delete(np.arange(20), 9)
    found = follow(tracking.constant_velocity([0.01] * 3, [2.0] * 3), scan, np.outer(scan, [1, -2, 0.5]), np.eye(3) / 9)

    assert set(found.label) == {0}
    np.testing.assert_allclose(found.state[-1], [19, -38, 9.5, 1, -2, 0.5], atol=0.05)


def test_the_smoother_equals_conditioning_the_joint_gaussian():
    rng = np.random.default_rng(1)
    time_s, value = np.cumsum(rng.uniform(0.2, 2, 7)).round(3), rng.normal(0, 2, 7)
    value[3] = np.nan
    transitions, noises = MODEL.motion(np.diff(time_s))
    mixing, driving = np.eye(14), np.zeros((14, 14))
    driving[:2, :2] = np.diag([0.5, 4.0])
    for at, (transition, noise) in enumerate(zip(transitions, noises, strict=True), 1):
        mixing[2 * at : 2 * at + 2] += transition @ mixing[2 * at - 2 : 2 * at]
        driving[2 * at : 2 * at + 2, 2 * at : 2 * at + 2] = noise
    joint, seen = mixing @ driving @ mixing.T, np.array([1, 2, 4, 5, 6])
    gain = joint[:, 2 * seen] @ np.linalg.inv(joint[np.ix_(2 * seen, 2 * seen)] + 0.5 * np.eye(5))
    mean = np.tile([value[0], 0], 7) + gain @ (value[seen] - value[0])

    # Given twice, as two tracks, which must not disturb each other.
    found, covariance = tracking.smooth(MODEL, np.tile(time_s, 2), np.tile(value, 2), [[0.5]], np.repeat([4, 9], 7))

    np.testing.assert_allclose(found.ravel(), np.tile(mean, 2), atol=1e-8)
    variance = np.diag(joint - gain @ joint[2 * seen])
    np.testing.assert_allclose(np.einsum("kii->ki", covariance).ravel(), np.tile(variance, 2), atol=1e-8)
