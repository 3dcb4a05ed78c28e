from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from stenella.calls.choice import choose_lags
from stenella.calls.hypotheses import CallHypothesis
from stenella.calls.neighbours import neighbours
from stenella.records import Lag
from stenella.site.geometry import Site

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(5, 12))
def test_lags_that_fit_one_place_beat_likelier_ones_that_do_not(seed, count):
    rng = np.random.default_rng(seed)
    site = Site.fixed(rng.uniform([-1000, -1000, -190], [1000, 1000, -20], (count, 3)), z_range_m=(-200, 0))
    travel_s = site.travel_s([*rng.uniform(-600, 600, 2), -30])
    options = {each: [Lag(travel_s[each] - travel_s[0], 1e-4, 0.4)] for each in range(1, count)}
    for each in (1, 3):
        options[each].insert(0, Lag(options[each][0].delay_s + rng.choice([-1, 1]) * rng.uniform(0.1, 0.4), 1e-4, 0.55))

    chosen = choose_lags(SimpleNamespace(site=site, greatest_s=site.greatest_delays_s()), 0, 0.0, options, {})

    assert {each: at for each, (at, _) in chosen.items()} == {each: len(lags) - 1 for each, lags in options.items()}


def test_a_doubtful_lag_on_a_lone_pair_is_not_chosen():
    site = Site.fixed([(0, 0, -10), (25, 0, -10)], z_range_m=(-200, 0))
    view = SimpleNamespace(site=site, greatest_s=site.greatest_delays_s())

    assert choose_lags(view, 0, 0.0, {1: [Lag(0.01, 1e-4, 0.3)]}, {}) == {}
    assert choose_lags(view, 0, 0.0, {1: [Lag(0.01, 1e-4, 0.8)]}, {}) == {1: (0, pytest.approx(0.8))}


@given(seeds)
def test_neighbours_join_every_live_hydrophone_however_they_cluster(seed):
    rng = np.random.default_rng(seed)
    places_m = rng.uniform(0, 20_000, (4, 2)).repeat(8, axis=0) + rng.uniform(0, 5, (32, 2))
    live = rng.random(32) < 0.95

    found = neighbours(np.linalg.norm(places_m[:, None] - places_m, axis=2), live)

    joined = np.array([np.isin(np.arange(32), each) for each in found])
    assert not joined[:, ~live].any()
    assert connected_components(joined[live][:, live], connection="strong")[0] == 1
    assert joined.sum(axis=1).max() < 16


def test_arrivals_keep_the_measured_sigmas():
    lags = {0: Lag(0.2, 1e-4, 0.9), 1: Lag(-0.1, 3e-4, 0.8), 3: Lag(0.05, 2e-4, 1.0)}

    arrivals = CallHypothesis(2, 9.8, 10.2, 10.0, lags, None).arrivals()

    assert [each.time_s for each in arrivals] == pytest.approx([10.2, 9.9, 10.0, 10.05])
    assert [each.probability for each in arrivals] == [0.9, 0.8, 1.0, 1.0]
    for hydrophone, lag in lags.items():
        assert np.hypot(arrivals[hydrophone].sigma_s, arrivals[2].sigma_s) == pytest.approx(lag.sigma_s)
