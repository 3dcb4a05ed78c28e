import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stenella.pipeline.localization import locate_delays, locate_run
from stenella.site.geometry import Clock, Site


def site_with(hydrophones_m, clocks=None, sigma_m=0.3):
    site = Site.fixed(hydrophones_m, z_range_m=(-60, 0), sigma_m=sigma_m, sound_speed_sigma=1)
    return site if clocks is None else site.with_clocks(clocks, range(len(site)))


def unsynchronized(hydrophones_m, sigma_m=0.3):
    return site_with(hydrophones_m, [Clock(sigma_s=60)] * len(hydrophones_m), sigma_m)


def arrival_table(arrival_s, rng, sigma_s=5e-5):
    call, hydrophone = np.nonzero(np.isfinite(arrival_s))
    columns = {"call": call, "kind": "whistle", "hydrophone": hydrophone, "sigma_s": sigma_s, "probability": 1.0}
    return {"": pd.DataFrame(columns).assign(time_s=rng.normal(arrival_s[call, hydrophone], sigma_s))}


def spoilt(sea, fault, time_s, position_m, hydrophones_m):
    hydrophones_m = hydrophones_m.copy()
    hydrophones_m[2, 0] += 40 * (fault == "position")
    speed_m_s = {"speed": 1460, "sign": -1500, "air": 343}.get(fault, 1500)
    arrival_s = sea.arrive(time_s, position_m, hydrophones_m, speed_m_s)
    arrival_s[:, 2] += {"clock": 0.03, "drift": 0.01 + 1e-6 * time_s, "dead": np.nan}.get(fault, 0)
    return arrival_s[:, [2, 1, 0, *range(3, len(hydrophones_m))]] if fault == "swap" else arrival_s


@pytest.mark.parametrize("count", [5, 6])
@pytest.mark.parametrize(
    ("fault", "statement"),
    [
        ("swap", "It looks as if the channels of H1 and H3 are swapped"),
        ("position", r"It looks as if H3's position is wrong.* (39|40)[.\d]* m east"),
        ("clock", r"It looks as if H3's clock is (29|30)\.\d ms ahead\."),
        ("drift", r"It looks as if H3's clock .* gains 1\.0 ppm"),
        ("speed", r"It looks as if the sound speed is nearer 14(59|60|61) m/s than 1500 m/s\."),
        ("dead", "H3 has delays for only 0 .* dead channel"),
    ],
)
def test_a_fault_is_named_and_the_calls_are_placed_in_spite_of_it(sea, rng, count, fault, statement):
    time_s, position_m = sea.scattered(rng, 80)
    table = sea.delays(spoilt(sea, fault, time_s, position_m, sea.six_m[:count]), rng)
    found = locate_delays(table, site_with(sea.six_m[:count]))
    assert len(found.faults) == 1
    assert re.match(statement, found.faults[0])
    best = sea.judged(found.tables["positions"], position_m)
    assert len(best) > 70
    assert best["inside"].mean() > 0.8
    assert best["error_m"].median() < 3


@pytest.mark.parametrize(("fault", "words"), [("sign", "wrong sign"), ("air", "in air")])
def test_a_mistake_that_spoils_every_delay_is_named_and_no_position_is_given(sea, rng, fault, words):
    found = locate_delays(sea.delays(spoilt(sea, fault, *sea.scattered(rng, 40), sea.six_m), rng), site_with(sea.six_m))
    assert words in found.faults[0]
    assert found.tables["positions"].empty


def test_a_set_up_that_fits_nothing_gives_no_position(sea, rng):
    time_s, position_m = sea.scattered(rng, 60)
    table = sea.delays(sea.arrive(time_s, position_m, sea.six_m) + rng.normal(0, 0.08, (60, 6)), rng)
    found = locate_delays(table, site_with(sea.six_m))
    assert "No set-up near the declared one fits" in found.faults[0]
    assert found.tables["positions"].empty


def test_four_hydrophones_say_that_they_could_not_check_the_set_up(sea, rng):
    for hydrophones_m, unchecked in ((sea.star_m, True), (sea.six_m, False)):
        table = sea.delays(sea.arrive(*sea.scattered(rng, 20), hydrophones_m), rng)
        notes = " ".join(locate_delays(table, site_with(hydrophones_m)).notes)
        assert ("could not be checked" in notes) == unchecked


@pytest.mark.parametrize("fault", ["swap", "clock", "dead"])
def test_four_hydrophones_still_notice_a_gross_fault(sea, rng, fault):
    table = sea.delays(spoilt(sea, fault, *sea.scattered(rng, 80), sea.star_m), rng)
    assert locate_delays(table, site_with(sea.star_m)).faults


def test_channels_of_one_file_are_never_blamed_for_their_clocks(sea, rng):
    arrival_s = spoilt(sea, "speed", *sea.scattered(rng, 80), sea.six_m)
    found = locate_run(arrival_table(arrival_s, rng), {"": site_with(sea.six_m)})
    assert "sound speed" in found.faults[0]
    assert found.facts["sound_speed_m_s"] == pytest.approx(1460, abs=1)
    assert found.tables["hydrophones"]["clock_offset_s"].isna().all()


def test_a_hydrophone_that_hears_whistles_is_not_called_dead(sea, rng):
    arrivals = arrival_table(spoilt(sea, "dead", *sea.scattered(rng, 40), sea.star_m), rng)
    heard = pd.DataFrame({"recording": "", "hydrophone": ["H1", "H2", "H3", "H4"] * 40, "call": 99, "start_s": 0.0})
    found = locate_run(arrivals, {"": site_with(sea.star_m)}, heard)
    assert "match no others" in found.faults[0]
    assert found.tables["unplaced"].set_index("call")["reason"][99] == "heard on one hydrophone only"


def test_a_known_clock_error_is_taken_off_exactly_once(sea, rng):
    clocks = [
        Clock(offset_s=np.array([offset_s]), drift=drift)
        for offset_s, drift in ((40, 0), (-3, 2e-5), (0, 0), (7, -4e-5))
    ]
    site = site_with(sea.star_m, clocks)
    time_s, position_m = sea.scattered(rng, 20)
    arrival_s = sea.arrive(time_s, position_m, sea.star_m)
    error_s = np.array([40, -3, 0, 7]) + np.array([0, 2e-5, 0, -4e-5]) * arrival_s
    as_read, corrected = sea.delays(arrival_s + error_s, rng, 1e-7), sea.delays(arrival_s, rng, 1e-7)
    corrected["clock_s"] = as_read["delay_s"] - corrected["delay_s"]
    for table, known in ((as_read, site), (corrected, site), (corrected, site_with(sea.star_m))):
        best = sea.judged(locate_delays(table, known).tables["positions"], position_m)
        assert best["error_m"].median() < 0.05
        assert best["time_s"].to_numpy() == pytest.approx(time_s, abs=0.002)


def test_a_pinger_sets_the_clocks_among_other_machines(sea, rng):
    pinger_m = np.array([100, 50, -40.0])
    site = replace(site_with(sea.star_m, [Clock(sigma_s=0.25)] * 4), pinger_m=pinger_m)
    time_s, position_m = rng.uniform(0, 2000, 200), sea.scattered(rng, 200)[1]
    position_m[100:160] = pinger_m
    arrival_s = sea.arrive(time_s, position_m, sea.star_m)
    arrival_s += np.array([0, 0.3, -0.2, 0.1]) + np.array([0, 1e-5, -5e-6, 0]) * arrival_s
    arrival_s[100:130, 3] = arrival_s[130:160, 0] = np.nan  # so the last is set through the others
    table = sea.delays(arrival_s, rng)
    found = locate_delays(table.assign(kind=np.where(table["call"] < 100, "whistle", "machine")), site)
    best = sea.judged(found.tables["positions"], position_m)
    assert list(best.index) == list(range(100))
    assert best["error_m"].median() < 0.5
    assert best["inside"].mean() > 0.9
    second = found.tables["hydrophones"].iloc[1]
    assert second["clock_offset_s"] == pytest.approx(0.3, abs=0.001)
    assert second["clock_drift_ppm"] == pytest.approx(10, abs=0.2)


OFFSET_S, DRIFT = np.array([0, 95, -130, 4, 61, -17]), 1e-6 * np.array([0, 12, -25, 3, 18, -7])


def test_calls_alone_find_clocks_that_are_minutes_apart_and_the_moorings(sea, rng):
    time_s, position_m = np.sort(rng.uniform(0, 1000, 120)), sea.scattered(rng, 120)[1]
    arrival_s = sea.arrive(time_s, position_m, sea.six_m) * (1 + DRIFT) + OFFSET_S
    found = locate_delays(sea.delays(arrival_s, rng), unsynchronized(rng.normal(sea.six_m, 4), 4))
    best, fitted = sea.judged(found.tables["positions"], position_m), found.tables["hydrophones"]
    assert len(best) == 120
    assert best["error_m"].median() < 5  # the whole array may lie 4 / √6 m off along each axis, and turned
    assert best["inside"].mean() > 0.8
    assert best["time_s"].to_numpy() == pytest.approx(time_s, abs=0.01)
    assert np.all(np.abs(fitted["clock_offset_s"] - OFFSET_S) <= 4 * fitted["clock_offset_sigma_s"])
    assert fitted["clock_offset_sigma_s"].max() < 0.002
    assert list(fitted["clock_drift_ppm"]) == pytest.approx(1e6 * DRIFT, abs=0.5)
    assert fitted["moved_m"].min() > 0.5


def test_clocks_that_wander_and_drop_samples_are_followed(sea, rng):
    time_s, position_m = np.sort(rng.uniform(0, 7200, 500)), sea.scattered(rng, 500)[1]
    arrival_s = sea.arrive(time_s, position_m, sea.six_m) * (1 + DRIFT) + OFFSET_S
    arrival_s[:, 1] += 0.002 * np.sin(time_s / 2000)
    arrival_s[:, 3] -= 0.35 * (time_s > 3000)
    found = locate_run(arrival_table(arrival_s, rng), {"": unsynchronized(sea.six_m)})
    best = sea.judged(found.tables["positions"], position_m)
    assert len(best) > 495
    assert best["error_m"].quantile(0.9) < 0.6
    ((name, jump_s),) = re.findall(r"(\w+)'s clock jumps by (\S+) s", " ".join(found.notes))
    assert (name, float(jump_s)) == ("H4", pytest.approx(-0.35, abs=0.001))


def test_one_animal_that_stays_put_settles_no_clock(sea, rng):
    time_s = 3.0 * np.arange(40)
    arrival_s = sea.arrive(time_s, np.tile([200, 300, -20.0], (40, 1)), sea.six_m) * (1 + DRIFT) + OFFSET_S
    found = locate_delays(sea.delays(arrival_s, rng), unsynchronized(sea.six_m))
    assert "cannot settle" in found.faults[0]
    assert found.tables["positions"].empty
    assert set(found.tables["unplaced"]["reason"]) == {"heard on recorders whose clocks are not known"}


def test_depth_is_not_resolved_where_it_is_only_the_prior(sea, rng):
    time_s, position_m = sea.scattered(rng, 20, 300)
    for used, status in ((slice(1, 4), "not resolved"), (slice(4), "resolved")):
        table = sea.delays(sea.arrive(time_s, position_m, sea.star_m[used]), rng, 1e-5)
        positions = locate_delays(table, site_with(sea.star_m[used], sigma_m=0)).tables["positions"]
        assert (positions["depth_status"] == status).mean() > 0.9


def test_one_false_call_far_away_does_not_bend_the_sound_speed(sea, rng):
    time_s, position_m = np.sort(rng.uniform(0, 100, 120)), sea.scattered(rng, 8, 500)[1][np.arange(120) % 8]
    arrival_s = sea.arrive(time_s, position_m, sea.six_m)
    arrival_s[60] = sea.arrive(time_s[60:61], np.array([[7000, 4000, -30]]), sea.six_m, 1450)
    site = Site.fixed(sea.six_m, z_range_m=(-60, 0), sigma_m=3, sound_speed_sigma=25)
    site = site.with_clocks([Clock(sigma_s=60)] * 6, range(6))
    found = locate_run(arrival_table(arrival_s + OFFSET_S, rng, 3e-4), {"": site})
    assert found.facts["sound_speed_m_s"] == pytest.approx(1500, abs=3)
