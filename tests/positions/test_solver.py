from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stenella.pipeline.localization import locate_delays
from stenella.positions import fit_arrivals
from stenella.site.geometry import Clock, Route, Site

SHALLOW = {"z_range_m": (-60.0, 0.0)}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(-5000, 5000), st.floats(-5000, 5000), st.floats(-199, -1))
def test_the_global_optimum_is_found_inside_and_outside_the_array(sea, x_m, y_m, z_m):
    position_m = np.array([[x_m, y_m, z_m]])
    fit = fit_arrivals(Site.fixed(sea.six_m, z_range_m=(-200, 0)), sea.arrive(np.zeros(1), position_m, sea.six_m), 1e-7)
    assert fit.position_m == pytest.approx(position_m, abs=0.05)


def test_arrivals_from_one_place_are_far_likelier_than_a_mixture(sea, rng):
    arrival_s = sea.arrive(np.zeros(50), sea.scattered(rng, 50)[1], sea.six_m)
    site = Site.fixed(sea.six_m, **SHALLOW)
    right = fit_arrivals(site, arrival_s, 1e-4)
    wrong = fit_arrivals(site, np.c_[arrival_s[:, :3], arrival_s[::-1, 3:]], 1e-4)
    assert right.log_density.min() > 0 > wrong.log_density.max()


@pytest.mark.parametrize(
    "pairs", [None, [(0, 1), (0, 2), (0, 3)], [(1, 0), (1, 2), (3, 2)]], ids=["all", "star", "chain"]
)
def test_ellipses_are_true_however_many_pairs_share_the_arrivals(sea, rng, pairs):
    time_s, position_m = sea.scattered(rng, 600)
    table = sea.delays(sea.arrive(time_s, position_m, sea.star_m), rng, pairs=pairs)
    best = sea.judged(locate_delays(table, Site.fixed(sea.star_m, **SHALLOW)).tables["positions"], position_m)
    assert len(best) > 595
    assert 0.925 < best["inside"].mean() < 0.975  # three standard errors
    assert 0.925 < best["depth_inside"].mean() < 0.98
    assert best["time_s"].to_numpy() == pytest.approx(time_s[best.index], abs=0.005)


@pytest.mark.parametrize("layout", ["star_m", "six_m"])
def test_ellipses_stay_true_over_deployments_that_are_as_wrong_as_declared(sea, rng, layout):
    hydrophones_m, inside = getattr(sea, layout), []
    site = Site.fixed(hydrophones_m, sigma_m=2, sound_speed_sigma=5, **SHALLOW)
    own = (replace(each, recorder=at // 2, clock=Clock(sigma_s=1e-3)) for at, each in enumerate(site.hydrophones))
    site = replace(site, hydrophones=tuple(own))
    for _ in range(16):
        time_s, position_m = 15.0 * np.arange(25), sea.scattered(rng, 25)[1]
        arrival_s = sea.arrive(time_s, position_m, rng.normal(hydrophones_m, 2), rng.normal(1500, 5))
        found = locate_delays(sea.delays(arrival_s + rng.normal(0, 1e-3, 3)[site.recorders], rng), site)
        assert not found.faults
        inside += list(sea.judged(found.tables["positions"], position_m)["inside"])
    assert len(inside) > 390
    assert 0.87 < np.mean(inside) < 0.999  # a deployment's calls share their errors, so these are few draws


@pytest.mark.parametrize(("used", "reach_m"), [(slice(1, 4), 400), (slice(4), 4000)], ids=["three", "far outside"])
def test_ellipses_stay_true_where_the_geometry_is_poor(sea, rng, used, reach_m):
    time_s, position_m = sea.scattered(rng, 600, reach_m)
    table = sea.delays(sea.arrive(time_s, position_m, sea.star_m[used]), rng, 1e-3)
    best = sea.judged(locate_delays(table, Site.fixed(sea.star_m[used], **SHALLOW)).tables["positions"], position_m)
    assert len(best) > 570
    assert 0.9 < best["inside"].mean() < 0.99
    assert best["z_m"].between(-60, 0).all()


def test_a_line_of_hydrophones_gives_two_mirror_solutions_of_equal_weight(sea, rng):
    line_m = np.array([[x_m, 0, -50] for x_m in (-600, -200, 200, 600)])
    table = sea.delays(sea.arrive(np.zeros(1), np.array([[100, 400, -30]]), line_m), rng)
    positions = locate_delays(table, Site.fixed(line_m, **SHALLOW)).tables["positions"]
    assert sorted(positions["y_m"]) == pytest.approx([-400, 400], abs=3)
    assert list(positions["weight"]) == pytest.approx([0.5, 0.5], abs=0.02)


def test_the_bottom_removes_a_level_arrays_mirror_in_depth(sea, rng):
    level_m = sea.six_m * [1, 1, 0] + [0, 0, -150]
    table = sea.delays(sea.arrive(np.zeros(1), np.array([[100, 50, -30]]), level_m), rng)
    for bottom_m, depths_m in ((400, [30, 270]), (200, [30])):
        positions = locate_delays(table, Site.fixed(level_m, z_range_m=(-bottom_m, 0))).tables["positions"]
        assert sorted(-positions["z_m"]) == pytest.approx(depths_m, abs=1)


@pytest.mark.parametrize("fault", ["arrival", "pair"])
def test_a_bad_delay_is_rejected(sea, rng, fault):
    hydrophones_m = sea.six_m if fault == "arrival" else sea.star_m
    time_s, position_m = sea.scattered(rng, 120)
    arrival_s = sea.arrive(time_s, position_m, hydrophones_m)
    arrival_s[np.arange(0, 120, 4), rng.integers(len(hydrophones_m), size=30)] += 0.05 * (fault == "arrival")
    table = sea.delays(arrival_s, rng)
    table.loc[120 * rng.integers(6, size=30) + np.arange(0, 120, 4), "delay_s"] += 0.05 * (fault == "pair")
    found = locate_delays(table, Site.fixed(hydrophones_m, **SHALLOW))
    best = sea.judged(found.tables["positions"], position_m)
    assert len(best) >= 118
    assert best["error_m"].max() < 1.5
    assert found.tables["hydrophones"]["left_out"].sum() == pytest.approx(30 * (fault == "arrival"), abs=2)


def test_each_call_without_a_position_has_its_reason(sea, rng):
    time_s, position_m = sea.scattered(rng, 40)
    position_m[3, 2] = 400  # in the air
    arrival_s = sea.arrive(time_s, position_m, sea.star_m)
    arrival_s[0, 2:] = arrival_s[1, 2:] = arrival_s[2, 3] = np.nan
    arrival_s[1, 1] += 5
    table = sea.delays(arrival_s, rng)
    table.loc[2, "delay_s"] += 0.05
    reasons = locate_delays(table, Site.fixed(sea.star_m, **SHALLOW)).tables["unplaced"]["reason"]
    assert len(reasons) == 4
    for reason, words in zip(reasons, ("two hydrophones", "longer than", "contradict", "no place"), strict=True):
        assert words in reason


def test_a_compact_array_gives_a_direction_and_two_of_them_a_place(sea, rng):
    small_m = np.array([[0, 0, -30], [2, 0, -30], [1, 1.7, -30], [1, 0.6, -28.4]])
    both_m, position_m = np.vstack([small_m, small_m + np.array([600, 0, 0])]), np.array([[400, 400, -20.0]])
    arrival_s = sea.arrive(np.zeros(1), position_m, both_m)
    tables = locate_delays(sea.delays(arrival_s[:, :4], rng, 2e-6), Site.fixed(small_m, **SHALLOW)).tables
    assert tables["positions"].empty
    assert tables["bearings"]["azimuth_deg"][0] == pytest.approx(45, abs=1)
    table = sea.delays(arrival_s, rng, 2e-6, pairs=[(hub, hub + step) for hub in (0, 4) for step in (1, 2, 3)])
    best = sea.judged(locate_delays(table, Site.fixed(both_m, **SHALLOW)).tables["positions"], position_m)
    assert best["error_m"][0] < 5


def test_32_hydrophones_over_30_km_place_calls_that_each_reach_a_few(sea, rng):
    grid_m = np.array([[x, y, -rng.uniform(50, 400)] for x in range(0, 32_000, 4000) for y in range(0, 16_000, 4000)])
    time_s, position_m = 100.0 * np.arange(200), rng.uniform([0, 0, -60], [28_000, 12_000, 0], (200, 3))
    arrival_s = sea.arrive(time_s, position_m, grid_m)
    arrival_s[arrival_s - time_s[:, None] > 4] = np.nan
    found = locate_delays(sea.delays(arrival_s, rng, 2e-4), Site.fixed(grid_m, **SHALLOW))
    best = sea.judged(found.tables["positions"], position_m)
    assert len(best) == 200
    assert best["inside"].mean() > 0.9
    assert not found.faults


def test_drifting_buoys_are_taken_where_they_were_when_the_sound_arrived(sea, rng):
    drift_m_s = np.c_[rng.normal(0.4, 0.2, (6, 2)), np.zeros(6)]
    site, ends_s = Site.fixed(sea.six_m, **SHALLOW), np.array([0.0, 1000.0])
    routes = [Route(ends_s, start + ends_s[:, None] * drift) for start, drift in zip(sea.six_m, drift_m_s, strict=True)]
    site = replace(site, hydrophones=tuple(replace(h, route=r) for h, r in zip(site.hydrophones, routes, strict=True)))
    time_s, position_m = np.linspace(0, 900, 40), sea.scattered(rng, 40)[1]
    arrival_s = sea.arrive(time_s, position_m, lambda at_s: sea.six_m + at_s[..., None] * drift_m_s)
    best = sea.judged(locate_delays(sea.delays(arrival_s, rng, 1e-6), site).tables["positions"], position_m)
    assert len(best) == 40
    assert best["error_m"].max() < 0.03


@pytest.mark.parametrize(("layout", "said"), [("six_m", "estimated from the residuals"), ("star_m", "1 ms: assumed")])
def test_a_missing_sigma_is_estimated_or_stated(sea, rng, layout, said):
    time_s, position_m = sea.scattered(rng, 300)
    table = sea.delays(sea.arrive(time_s, position_m, getattr(sea, layout)), rng, 3e-4).drop(columns="sigma_s")
    found = locate_delays(table, Site.fixed(getattr(sea, layout), **SHALLOW))
    assert said in found.notes[0]
    assert (
        0.9 < sea.judged(found.tables["positions"], position_m)["inside"].mean() < (0.98 if layout == "six_m" else 1.01)
    )


def test_sigmas_that_are_far_too_small_are_widened_to_the_residuals(sea, rng):
    time_s, position_m = sea.scattered(rng, 300)
    table = sea.delays(sea.arrive(time_s, position_m, sea.six_m), rng, 5e-4).assign(sigma_s=2e-5)
    found = locate_delays(table, Site.fixed(sea.six_m, **SHALLOW))
    assert "was added to each delay's sigma" in " ".join(found.notes)
    assert sea.judged(found.tables["positions"], position_m)["inside"].mean() > 0.9
