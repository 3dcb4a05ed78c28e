from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pymap3d.vincenty
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella.errors import StenellaError
from stenella.settings.site import SiteSettings
from stenella.site.array import read_wiring
from stenella.site.geography import Geography
from stenella.site.reading import read_site

NOON = datetime(2024, 6, 30, 12, tzinfo=UTC)


@pytest.fixture
def site_of(tmp_path):
    def site_of(array, origin=None, zone=None, **settings):
        for name, text in ({"array": array} | settings).items():
            if isinstance(text, str):
                settings[name] = tmp_path / f"{name}.csv"
                settings[name].write_text(text, encoding="utf-8")
        return read_site(SiteSettings(**settings), origin, zone)

    return site_of


def test_nothing_is_taken_as_exact_and_each_assumption_is_stated(site_of):
    site = site_of("name,x,y,depth\nA,0,0,10\nB,200,0,10\nC,1200,0,10\n")
    assert site.sigma_m == pytest.approx([1, 1, 5])
    assert (site.medium.speed_m_s, site.medium.sigma_m_s) == (1500, 25)
    assert all(word in " ".join(site.assumptions) for word in ("0.5%", "1500 ± 25", "water depth"))
    assert site_of("name,x,y,z\nA,0,0,-1\n", sound_speed=1480).medium.sigma_m_s == pytest.approx(4.44)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ("name,x,y,z\nA,0,0,-1\nB,1,0,-1\nA,2,0,-1\n", "line 4: name 'A' is a duplicate"),
        ("name,time_s,x,y,z\nA,0,0,0,-1\nA,0,1,0,-1\n", "line 3: name 'A' is a duplicate"),
        ("name,lat,lon,depth\nA,20,-156,5\nB,-156.9,20.4,5\n", "line 3: lat .* swapped"),
        ("name,x,y,depth\nA,0,0,50\nB,9,0,250\n", "line 3: depth '250' is below the bottom"),
        ("name,x,y,z\nA,0,0,50\n", "line 2: z '50' is above the surface"),
        ("name,x,y,z\nA,-156.95,20.46,-5\nB,-156.96,20.46,-5\n", "look like degrees"),
        ("name,x,y\nA,0,0\n", "needs a depth column"),
        ("name,x,y,z,channel\nA,0,0,-1,2\nB,9,0,-1,2\n", "line 3: .* same channel"),
        ("name,x,y,z,sigma_m\nA,0,0,-1,-2\n", "line 2: sigma_m '-2' is negative"),
        ("name,astern_m,depth\nA,300,10\n", "--ship"),
        ("name,time,x,y,z\nA,2024-06-30T12:00Z,0,0,-1\n", "nothing says when time_s 0 was"),
        ("name,x,y,z\n", "lists 0 hydrophones"),
    ],
)
def test_a_bad_array_file_is_refused_by_row(site_of, array, message):
    with pytest.raises(StenellaError, match=message):
        site_of(array, water_depth=200)


def test_channels_are_the_rows_in_order_or_the_first_of_each_recorder(tmp_path):
    path = tmp_path / "array.csv"
    path.write_text("name,x,y,z\nA,0,0,-1\nB,9,0,-1\n")
    assert [(wire.channel, wire.files) for wire in read_wiring(path)] == [(1, None), (2, None)]
    path.write_text("name,x,y,z,files,channel\nA,0,0,-1,a/*.wav,\nB,9,0,-1,a/*.wav,2\n")
    assert [(wire.channel, wire.files) for wire in read_wiring(path)] == [(at, f"{tmp_path}/a/*.wav") for at in (1, 2)]


@pytest.mark.parametrize("spelt", ["-17.01;-179.995", "17°0.6'S;179°59'42\"W", "17,01 S;180,005"])
def test_degrees_become_true_metres_across_the_date_line(site_of, spelt):
    site = site_of(f"name;lat;lon;depth\nA;-17;179 E;5\nB;{spelt};5\n")
    distance_m = pymap3d.vincenty.vdist(-17, 179, -17.01, -179.995)[0]
    assert np.linalg.norm(np.diff(site.positions_m(), axis=0)) == pytest.approx(distance_m, rel=5e-5)
    assert site.geography.to_degrees(*site.positions_m()[1, :2]) == pytest.approx((-17.01, -179.995), abs=1e-8)


@given(st.floats(-89, 89), st.floats(-180, 180), st.floats(-5e5, 5e5), st.floats(-5e5, 5e5))
def test_metres_go_to_degrees_and_back_anywhere(lat, lon, x_m, y_m):
    geography = Geography(lat, lon)
    assert geography.to_metres(*geography.to_degrees(x_m, y_m)) == pytest.approx((x_m, y_m), abs=0.01)


def test_a_users_own_grid_is_kept_when_degrees_stand_beside_it(site_of):
    site = site_of("name,x,y,lat,lon,z\nA,5000,7000,0,10,-5\nB,5000,8113.2,0,10.01,-5\n")
    assert site.positions_m()[1] == pytest.approx([5000, 8113.2, -5])
    assert site.geography.to_degrees(5000, 7556.6) == pytest.approx((0, 10.005), abs=1e-6)


def test_a_buoy_drifts_between_its_rows_and_is_unknown_long_after(site_of):
    array = "name,time,x,y,z\nA,2024-06-30 14:00,0,0,-5\nA,2024-06-30 14:01,30,0,-5\nB,,500,0,-5\n"
    site = site_of(array, NOON, timezone(timedelta(hours=2)))
    assert site.positions_m(20)[:, 0] == pytest.approx([10, 500])
    assert np.isnan(site.positions_m(3600)[0, 0])
    assert np.isfinite(site.greatest_delays_s(3600)).all()
    with pytest.raises(StenellaError, match="--timezone"):
        site_of(array, NOON)


def test_a_clock_drifts_from_when_it_was_set(site_of):
    header = "name,x,y,z,clock_offset_s,clock_drift_ppm,clock_set_time\n"
    site = site_of(header + "A,0,0,-5,0,,\nB,99,0,-5,0.5,10,2024-06-29T12:00Z\n", NOON)
    assert site.clock_error_s([0, 1], 1000) == pytest.approx([0, 0.5 + 10e-6 * 87_400])
    assert list(site.clock_sigma_s) == [0.001, 0.001]


def test_sync_times_are_joined_by_straight_lines_and_serve_a_whole_recorder(site_of):
    array = "name,x,y,z,files,channel\nA,0,0,-5,a*,1\nB,99,0,-5,b*,1\nC,99,9,-5,b*,2\n"
    site = site_of(array, sync="name,time_s,clock_offset_s\na,0,0\nB,0,1\nB,1000,1.02\nB,2000,1.02\n")
    assert site.clock_error_s([1, 2, 2], [500, 1500, 3000]) == pytest.approx([1.01, 1.02, 1.03])
    read = (
        "name,time,recorder_time\nA,2024-06-30T12:00Z,2024-06-30T12:00Z\nB,2024-06-30T12:00Z,2024-06-30T12:00:02.5Z\n"
    )
    assert site_of(array, NOON, sync=read).clock_error_s(1, 0) == pytest.approx(2.5)


def test_a_cast_gives_the_speed_of_sound_in_sea_water(site_of):
    site = site_of(
        "name,x,y,depth\nA,0,0,1000\n", profile="Depth (m);Temperature (°C);Salinity (PSU)\n0;25;35\n1000;25;35\n"
    )
    # Mackenzie (1981) gives 1550.744 m/s as his check value; formulas differ by a few tenths.
    assert site.medium.speed_m_s == pytest.approx(1550.744, abs=0.5)


def test_a_towed_hydrophone_follows_the_wake_round_a_corner_whatever_one_wild_fix_says(site_of):
    time_s = np.arange(601)
    x_m, y_m = 5 * np.minimum(time_s, 300), 5 * np.maximum(time_s - 300, 0)
    y_m[100] = 90_000
    ship = "time_s,x,y\n" + "".join(f"{t},{x},{y}\n" for t, x, y in zip(time_s, x_m, y_m, strict=True))
    site = site_of("name,astern_m,depth\nA,325,10\nB,300,12\n", ship=ship)
    assert site.positions_m(0) == pytest.approx(np.array([[-325, 0, -10], [-300, 0, -12]]), abs=0.01)
    assert site.positions_m(160)[1] == pytest.approx([500, 0, -12], abs=0.01)
    assert site.positions_m(500)[1] == pytest.approx([1500, 700, -12], abs=0.01)
    assert site.bearing_deg(1, 0, 0.0167, 160) < 6  # it reached B, which is in front, first


def test_columns_are_found_as_people_name_them(site_of):
    site = site_of("Name,Chan,Lat,N/S,Lon,E/W,Depth,Clock offset (sec)\nA,2,20,S,156,W,5,0\nB,1,20.01,S,156,W,5,0.25\n")
    assert [hydrophone.channel for hydrophone in site.hydrophones] == [2, 1]
    assert (site.geography.lat, site.geography.lon) == (-20, -156)
    assert site.clock_error_s(np.array([1]), np.zeros(1)) == pytest.approx(0.25)


def test_a_misspelt_column_or_a_range_in_the_air_is_refused(site_of):
    with pytest.raises(StenellaError, match="name it clock_offset_s"):
        site_of("name,x,y,z,clok offset\nA,0,0,-1,2\n")
    with pytest.raises(StenellaError, match="Give -200 0"):
        site_of("name,x,y,z\nA,0,0,-1\n", z_range=(0, 200))


def test_an_array_above_sea_level_is_not_silently_given_the_seas_sound_speed(site_of):
    on_land = "name,x,y,z\nA,0,0,738\nB,40,0,739\n"
    with pytest.raises(StenellaError, match="340 in air"):
        site_of(on_land, z_range=(725, 760))
    assert "340 in air" in " ".join(site_of(on_land, z_range=(725, 760), sound_speed=1500).assumptions)
    assert "in air" not in " ".join(site_of(on_land, z_range=(725, 760), sound_speed=340).assumptions)
