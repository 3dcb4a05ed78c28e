import numpy as np
import pandas as pd
import pytest

from stenella.pipeline.localization import locate_delays, locate_run
from stenella.site.geometry import Site


def swim(rng, animals, duration_s, wander=0.05, spread_m=700):
    """Calls every 4 s or so, from animals whose velocities wander with this variance a second."""
    grid_s, calls = np.arange(0, duration_s, 0.1), []
    for animal in range(animals):
        velocity = rng.normal(0, 1.5, 3) + np.cumsum(rng.normal(0, np.sqrt(0.1 * wander), (len(grid_s), 3)), 0)
        path_m = np.r_[rng.uniform(-spread_m, spread_m, 2), -30] + 0.1 * np.cumsum(velocity * [1, 1, 0.1], 0)
        path_m[:, 2] = path_m[:, 2].clip(-59, -1)
        at = np.cumsum(10 + rng.geometric(1 / 30, 500))
        at = at[at < len(grid_s)]
        calls.append(np.c_[np.full(len(at), animal), grid_s[at], path_m[at]])
    calls = np.vstack(calls)
    return calls[:, 0], calls[:, 1], calls[:, 2:]


@pytest.fixture
def star(sea):
    return Site.fixed(sea.star_m, z_range_m=(-60, 0))


def test_each_animal_has_one_track_through_a_minutes_silence(sea, rng, star):
    animal, time_s, position_m = swim(rng, 6, 180)
    heard = (time_s < 60) | (time_s > 120)
    table = sea.delays(sea.arrive(time_s[heard], position_m[heard], sea.star_m), rng)
    best = sea.judged(locate_delays(table, star).tables["positions"], position_m[heard])
    shared = pd.crosstab(animal[heard][best.index], best["track"].to_numpy())
    assert shared.shape == (6, 6)
    assert shared.max(axis=1).sum() >= heard.sum() - 2


@pytest.mark.parametrize(
    ("wander", "spread_m"),
    [(0.0, 700), (0.05, 700), (0.5, 700), (0.05, 15)],
    ids=["straight", "usual", "agile", "tight pod"],
)
def test_ellipses_stay_true_however_the_animals_swim(sea, rng, star, wander, spread_m):
    _, time_s, position_m = swim(rng, 10, 100, wander, spread_m)
    table = sea.delays(sea.arrive(time_s, position_m, sea.star_m), rng, 3e-4)
    best = sea.judged(locate_delays(table, star).tables["positions"], position_m)
    assert 0.9 < best["inside"].mean() < 0.995
    assert best["depth_inside"].mean() > 0.87


def test_a_call_has_the_same_solution_on_a_track_as_alone(sea, rng, star):
    _, time_s, position_m = swim(rng, 4, 100, wander=0)
    table = sea.delays(sea.arrive(time_s, position_m, sea.star_m), rng, 1e-4).assign(sigma_s=3e-4)
    tracked = locate_delays(table, star).tables["positions"]
    alone = locate_delays(table.assign(time_s=table["time_s"] + 5000 * table["call"]), star).tables["positions"]
    assert tracked["track"].notna().all()
    assert alone["track"].isna().all()
    columns = ["x_m", "y_m", "z_m", "sigma_x_m", "sigma_y_m", "sigma_z_m"]
    pd.testing.assert_frame_equal(tracked[columns], alone[columns], atol=1e-3)


def test_ellipses_stay_true_when_errors_last(sea, rng, star):
    animal, time_s, position_m = swim(rng, 40, 40)
    arrival_s = sea.arrive(time_s, position_m, sea.star_m) + rng.normal(0, 2e-4, (40, 4))[animal.astype(int)]
    table = sea.delays(arrival_s, rng, 1e-5).assign(sigma_s=np.sqrt(2) * 2e-4)
    assert sea.judged(locate_delays(table, star).tables["positions"], position_m)["inside"].mean() > 0.85


@pytest.mark.parametrize(("preset", "every_s"), [("dolphin", 120), ("baleen", 600)])
def test_an_animal_that_calls_seldom_has_one_track(sea, rng, star, preset, every_s):
    time_s = every_s * np.arange(8.0)
    position_m = [-700, 100, -20] + np.linspace(0, 1400, 8)[:, None] * [1, 0, 0] + rng.normal(0, [30, 30, 5], (8, 3))
    table = sea.delays(sea.arrive(time_s, position_m, sea.star_m), rng)
    assert list(locate_delays(table, star, preset=preset).tables["positions"]["track"]) == [1] * 8


def test_tracks_that_one_animal_could_have_made_count_as_one_animal(sea, rng, star):
    time_s = np.r_[0:20:2.0, 1:21:2.0, 3000:3020:2.0]
    position_m = np.repeat([[0, 0, -20], [500, 0, -20], [0, 500, -20.0]], 10, axis=0)
    found = locate_delays(sea.delays(sea.arrive(time_s, position_m, sea.star_m), rng), star)
    assert (found.tables["tracks"]["track"].nunique(), found.facts["least_animals"]) == (3, 2)


def test_a_track_shows_up_an_echo_that_four_hydrophones_cannot(sea, rng, star):
    _, time_s, position_m = swim(rng, 5, 100)
    arrival_s = sea.arrive(time_s, position_m, sea.star_m)
    echoes = np.arange(4, len(time_s), 10)
    arrival_s[echoes, rng.integers(4, size=len(echoes))] += rng.uniform(0.005, 0.03, len(echoes))
    best = sea.judged(locate_delays(sea.delays(arrival_s, rng), star).tables["positions"], position_m)
    assert (best["error_m"].reindex(echoes) < 3).mean() > 0.7  # left alone, they are 5 to 30 m out
    assert best["inside"].reindex(echoes).mean() > 0.8
    assert (best["hydrophones"].drop(echoes, errors="ignore") == 4).mean() > 0.97


@pytest.mark.parametrize("used", [slice(4), slice(1, 4)], ids=["four", "three"])
def test_smoothed_tracks_have_true_sigmas_and_speeds(sea, rng, used):
    errors = []
    for _ in range(8):
        time_s = np.arange(0, 100, 2.0)
        position_m = sea.scattered(rng, 1, 300)[1] + time_s[:, None] * [2, 0, 0]
        really_m = sea.star_m[used] + rng.normal(0, 1, sea.star_m[used].shape)
        site = Site.fixed(sea.star_m[used], z_range_m=(-60, 0), sigma_m=1)
        tracks = locate_delays(sea.delays(sea.arrive(time_s, position_m, really_m), rng), site).tables["tracks"]
        assert tracks["speed_m_s"].median() == pytest.approx(2, abs=0.1)
        errors.append(
            (tracks[["x_m", "y_m", "z_m"]] - position_m) / tracks[["sigma_x_m", "sigma_y_m", "sigma_z_m"]].to_numpy()
        )
    assert np.sqrt(np.mean(np.square(errors), (0, 1))) == pytest.approx([1, 1, 1], abs=0.65)


def test_pairs_timed_at_different_moments_of_a_moving_animals_call_widen_its_ellipse(sea, rng, star):
    time_s, velocity = np.arange(0, 120, 3.0), np.array([4.0, 2.0, 0])
    position_m = np.array([-200, -100, -30]) + time_s[:, None] * velocity
    table = pd.concat(
        sea.delays(sea.arrive(time_s + late_s, position_m + late_s * velocity, sea.star_m), rng, 1e-5, [(0, other)])
        for other, late_s in ((1, -0.4), (2, 0.0), (3, 0.4))
    )
    best = sea.judged(locate_delays(table, star).tables["positions"], position_m)
    assert best["inside"].mean() > 0.9  # taken as simultaneous, none would be


def test_given_tracks_are_kept(sea, rng, star):
    animal, time_s, position_m = swim(rng, 2, 60)
    table = sea.delays(sea.arrive(time_s, position_m, sea.star_m), rng)
    tables = locate_delays(table.assign(track=70 + animal[table["call"]]), star).tables
    assert list(tables["positions"]["track"]) == list(70 + animal[tables["positions"]["call"]])
    assert set(tables["tracks"]["track"]) == {70, 71}


def test_six_animals_15_m_apart_have_six_tracks_though_the_array_is_known_to_5_m(sea, rng):
    animal, time_s, _ = swim(rng, 6, 180)
    abreast_m = np.c_[15 * (animal % 3) + np.sin(time_s / 9 + animal), 15 * (animal // 3), -15 - 2 * animal]
    position_m = np.c_[2 * time_s, 30 * np.sin(time_s / 50), 0 * time_s] + abreast_m
    table = sea.delays(sea.arrive(time_s, position_m, rng.normal(sea.star_m, 5)), rng, 1e-4)
    found = locate_delays(table, Site.fixed(sea.star_m, z_range_m=(-60, 0), sigma_m=5))
    best = sea.judged(found.tables["positions"], position_m)
    shared = pd.crosstab(animal[best.index], best["track"].to_numpy())
    assert (shared.shape, found.facts["least_animals"]) == ((6, 6), 6)
    assert shared.max(axis=1).sum() > 0.95 * len(time_s)


def test_five_animals_on_16_hydrophones_keep_five_tracks_through_half_an_hour(sea, rng):
    grid_m = np.array([[x, y, -rng.uniform(40, 150)] for x in range(0, 4000, 1000) for y in range(0, 4000, 1000)])
    time_s, animal = np.sort(rng.uniform(0, 1920, 2000)), rng.integers(5, size=2000)
    circle_m = 200 * np.c_[np.cos(time_s / 100 + animal), np.sin(time_s / 100 + animal)]
    position_m = np.c_[rng.uniform(600, 2400, (5, 2))[animal] + circle_m, -10 - 8 * animal]
    arrival_s = rng.normal(sea.arrive(time_s, position_m, grid_m), 5e-5)
    call, hydrophone = np.indices(arrival_s.shape).reshape(2, -1)  # as a run has them: 240,000 pairs
    columns = {"call": call, "kind": "whistle", "hydrophone": hydrophone, "time_s": arrival_s.ravel()}
    arrivals = pd.DataFrame(columns).assign(sigma_s=5e-5, probability=1.0)
    positions = locate_run({"": arrivals}, {"": Site.fixed(grid_m, z_range_m=(-60, 0), sigma_m=1)}).tables["positions"]
    shared = pd.crosstab(animal[positions["call"]], positions["track"].to_numpy())
    assert (shared.shape, shared.max(axis=1).sum()) == ((5, 5), 2000)


def test_a_depth_from_echoes_resolves_what_three_hydrophones_leave_open(sea, rng):
    time_s, position_m = sea.scattered(rng, 200, 300)
    table = sea.delays(sea.arrive(time_s, position_m, sea.star_m[1:]), rng)
    table = table.assign(echo_z_m=rng.normal(position_m[:, 2], 2)[table["call"]], echo_sigma_m=2.0)
    positions = locate_delays(table, Site.fixed(sea.star_m[1:], z_range_m=(-60, 0))).tables["positions"]
    best = sea.judged(positions, position_m)
    assert set(best["depth_status"]) == {"resolved"}
    assert best[["inside", "depth_inside"]].mean().between(0.9, 0.99).all()
