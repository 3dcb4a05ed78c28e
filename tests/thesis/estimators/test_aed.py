import numpy as np
import pytest

from stenella import simulation as sim
from stenella.delays.gcc import gcc
from stenella.thesis.estimators.aed import aed, blind_responses


def through(responses, count=8000):
    source = np.random.default_rng(1).standard_normal(count)
    return np.stack([np.convolve(source, response) for response in responses])


def echoing_paths():
    responses = np.zeros((2, 80))
    responses[0, [10, 35, 60]] = 1, -0.6, 0.3
    responses[1, [27, 41, 77]] = 1, 0.5, -0.4
    return responses


def test_it_finds_the_direct_paths_among_echoes():
    assert aed(through(echoing_paths()), 1000, max_delay_s=0.1).delay_s == pytest.approx(0.017, abs=1e-4)


def test_the_responses_come_to_satisfy_the_cross_relation():
    audio = through(echoing_paths())

    first, second = blind_responses(audio, 50, 100)

    one_way, other_way = np.convolve(audio[0], second / audio[0].std()), np.convolve(audio[1], first / audio[1].std())
    assert np.hypot(np.linalg.norm(first), np.linalg.norm(second)) == pytest.approx(1, abs=1e-5)
    assert np.std(one_way - other_way) < 0.05 * np.std(one_way)  # at the start the two sides share nothing


def test_the_level_of_a_channel_changes_nothing():
    audio = through(echoing_paths())

    quiet = aed(audio * [[1e-6], [1e3]], 1000, max_delay_s=0.1)

    assert quiet.delay_s == pytest.approx(aed(audio, 1000, max_delay_s=0.1).delay_s, abs=1e-6)


def test_it_beats_phat_where_early_echoes_rival_the_direct_path():
    right = np.zeros(2)
    for seed in range(20):
        rng, responses = np.random.default_rng(seed), np.zeros((2, 700))
        for response, start in zip(responses, (0, 24), strict=True):
            response[start : start + 640] = sim.diffuse_tail(rng, 8000, level_db=0, decay_s=0.02)
            response[start + rng.integers(3, 200, 6)] += rng.choice([-1, 1], 6) * rng.uniform(0.4, 1.1, 6)
        audio = through(responses, 12_000)[:, 700:-700] + 0.1 * rng.standard_normal((2, 11_299))
        right += [abs(method(audio, 8000, max_delay_s=0.01).delay_s - 0.003) < 2e-4 for method in (aed, gcc)]

    assert right[0] >= right[1] + 3
