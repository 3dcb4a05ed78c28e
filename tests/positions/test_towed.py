from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from stenella.pipeline.localization import locate_delays
from stenella.settings.site import SiteSettings
from stenella.site.reading import read_site


@pytest.fixture
def towed(tmp_path):
    """A site behind a ship that steams east at 5 m/s, and turns north by this angle at 500 s."""

    def towed(turn_deg=0, astern_m=(300, 325)):
        time_s = np.arange(-100, 1500, 5.0)
        ship_m = 5 * (np.minimum(time_s, 500) + np.maximum(time_s - 500, 0) * np.exp(1j * np.radians(turn_deg)))
        pd.DataFrame({"time_s": time_s, "x": ship_m.real, "y": ship_m.imag}).to_csv(tmp_path / "ship.csv", index=False)
        (tmp_path / "array.csv").write_text(
            "name,astern_m,depth\n" + "".join(f"H{n},{m},10\n" for n, m in enumerate(astern_m, 1))
        )
        files = {name: tmp_path / f"{name}.csv" for name in ("array", "ship")}
        return read_site(SiteSettings(**files, sound_speed=1500, z_range=(-30, 0)))

    return towed


@pytest.fixture
def passing(sea, rng):
    def passing(site, *groups, strays=0, silent=(0, 0)):
        """Groups of (x, y) at 500 s, with a velocity or none, 15 m across, that each call 200 times."""
        time_s = rng.uniform(100, 1000, 200 * len(groups) + strays)
        time_s = np.where((time_s > silent[0]) & (time_s < silent[1]), time_s - silent[1] + silent[0], time_s)
        position_m = np.c_[
            rng.uniform(-3000, 3000, (len(time_s), 2)) + time_s[:, None] * [5, 0], np.full(len(time_s), -15)
        ]
        for rows, group in zip(np.arange(200 * len(groups)).reshape(-1, 200), groups, strict=True):
            velocity = np.array(group[2:] or (0, 0))
            position_m[rows, :2] = group[:2] + (time_s[rows, None] - 500) * velocity + rng.normal(0, 5, (200, 2))
        arrival_s = sea.arrive(time_s, position_m, lambda at_s: site.position_m(np.arange(len(site)), at_s))
        return sea.delays(arrival_s, rng), position_m

    return passing


@pytest.mark.parametrize("astern_m", [(300, 325), (300, 303, 330, 333)])
def test_a_straight_leg_gives_each_group_once_on_both_sides(towed, passing, astern_m):
    site = towed(astern_m=astern_m)
    table, _ = passing(site, (1500, 200), (2500, -900), (3300, 1800), strays=100, silent=(600, 700))
    tables = locate_delays(table, site).tables
    groups = tables["groups"].sort_values(["abeam_s", "side"]).sort_values("perpendicular_m")
    assert list(groups["perpendicular_m"]) == pytest.approx([200, 200, 900, 900, 1800, 1800], rel=0.06)
    assert list(groups["abeam_s"][::2]) == pytest.approx([363, 563, 723], abs=5)
    assert list(groups["weight"]) == pytest.approx([0.5] * 6, abs=0.02)
    assert list(groups["side"] == "port") == list(groups["y_m"] > 0)
    assert tables["positions"].groupby("call")["weight"].sum().to_numpy() == pytest.approx(1)
    assert tables["positions"]["call"].nunique() > 540


@pytest.mark.parametrize("seed", range(3))
def test_two_animals_that_come_abeam_6_s_apart_are_two_groups(towed, sea, seed):
    site, rng = towed(), np.random.default_rng(seed)
    position_m = np.repeat([[1188, 137, -15], [1218, 316, -15]], 60, axis=0)
    arrival_s = sea.arrive(rng.uniform(180, 420, 120), position_m, lambda at_s: site.position_m(np.arange(2), at_s))
    groups = locate_delays(sea.delays(arrival_s, rng), site).tables["groups"].query("side == 'port'")
    assert sorted(groups["perpendicular_m"]) == pytest.approx([137, 316], rel=0.05)


def test_a_turn_settles_the_side(towed, passing):
    site = towed(turn_deg=30)
    best = locate_delays(passing(site, (2000, -700))[0], site).tables["groups"].iloc[0]
    assert (best["side"], best["weight"]) == ("starboard", pytest.approx(1, abs=0.01))
    assert (best["x_m"], best["y_m"], best["perpendicular_m"]) == pytest.approx((2000, -700, 700), abs=40)


def test_distances_and_ellipses_stay_true_for_groups_that_swim(towed, passing, rng, sea):
    site, scores, inside = towed(), [], []
    for _ in range(25):
        y_m, velocity = rng.uniform(300, 2000), rng.normal(0, np.sqrt(0.5), 2)
        table, position_m = passing(site, (2200, y_m, *velocity))
        tables = locate_delays(table, site).tables
        (group,) = tables["groups"].query("side == 'port'").itertuples()
        scores.append((group.perpendicular_m - y_m - velocity[1] * (group.abeam_s - 500)) / group.sigma_m)
        port = tables["positions"].groupby("call")["y_m"].idxmax()
        inside.append(sea.judged(tables["positions"].loc[port], position_m)["inside"].mean())
    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.4)
    assert np.mean(inside) > 0.85


def test_a_group_that_calls_only_every_quarter_of_a_minute_is_found(towed, passing):
    site = towed()
    groups = locate_delays(passing(site, (2000, 400))[0][:60], site).tables["groups"]
    assert list(groups["perpendicular_m"]) == pytest.approx([400, 400], rel=0.05)
    assert groups["calls"].min() > 54


def test_stray_bearings_make_no_group(towed, passing):
    site = towed()
    tables = locate_delays(passing(site, strays=800)[0], site).tables
    assert tables["groups"].empty
    assert len(tables["unplaced"]) == 800


def test_swapped_channels_make_no_group_and_are_named(towed, passing):
    site = towed()
    table = passing(site, (2000, 600))[0]
    found = locate_delays(table.assign(delay_s=-table["delay_s"]), site)
    assert found.tables["groups"].empty
    assert "swapped" in found.faults[0]


@pytest.fixture
def hiceas(data, tmp_path):
    folder = data / "field" / "towed-array"
    (tmp_path / "array.csv").write_text("name,astern_m,depth\nH1,335,9\nH2,360.59,12\n")
    settings = SiteSettings(array=tmp_path / "array.csv", ship=folder / "GPSandPosition_table.csv", sound_speed=1500)
    site = read_site(settings, pd.Timestamp("2017-09-12T16:58:26.960Z"))

    def locate(time_s, delay_s):
        columns = {"call": time_s.index, "time_s": time_s, "reference": "H2", "hydrophone": "H1", "delay_s": delay_s}
        return locate_delays(pd.DataFrame(columns), site).tables

    return folder, locate


def test_43_real_tracks_come_back_without_their_numbers(hiceas):
    folder, locate = hiceas
    truth = pd.read_csv(folder / "delay_tracks.csv")
    tables = locate(truth["time_s"], truth["tdoa_s"])
    bearings = tables["bearings"].set_index("call")
    assert set(bearings["track"].dropna()) == set(tables["tracks"]["track"])
    truth["found"] = bearings["track"].fillna(-bearings["tracklet"])
    assert truth["found"].notna().mean() > 0.95
    spans = truth.groupby("track")["time_s"].agg(["min", "max"])
    for _, merged in truth.groupby("found")["track"].unique().items():
        for one, other in combinations(merged, 2):
            assert spans["min"][[one, other]].max() > spans["max"][[one, other]].min()


def test_real_whistle_delays_give_the_published_group(hiceas):
    folder, locate = hiceas
    whistles = pd.read_csv(folder / "pamguard_whistle_delays.csv")
    largest = locate(whistles["time"] - 1800, -whistles["tdoa"])["groups"].nlargest(2, "calls")
    assert list(largest["perpendicular_m"]) == pytest.approx([627, 627], abs=60)  # by plain least squares on its track
