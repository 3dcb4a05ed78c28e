import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stenella.pipeline.localization import locate_delays
from stenella.site.geometry import Clock, Site


def site_with(hydrophones_m, clocks=None):
    site = Site.fixed(hydrophones_m, z_range_m=(-60, 0), sigma_m=0.3, sound_speed_sigma=1)
    if clocks is None:
        return site
    own = (replace(each, recorder=at, clock=clocks[at]) for at, each in enumerate(site.hydrophones))
    return replace(site, hydrophones=tuple(own))


def spoilt(sea, fault, time_s, position_m, hydrophones_m):
    hydrophones_m = hydrophones_m.copy()
    hydrophones_m[2, 0] += 40 * (fault == "place")
    arrival_s = sea.arrive(time_s, position_m, hydrophones_m, 1460 if fault == "speed" else 1500)
    arrival_s[:, 2] += {"clock": 0.03, "drift": 0.01 + 1e-6 * time_s, "dead": np.nan}.get(fault, 0)
    return arrival_s[:, [2, 1, 0, *range(3, len(hydrophones_m))]] if fault == "swap" else arrival_s


@pytest.mark.parametrize("count", [5, 6])
@pytest.mark.parametrize(
    ("fault", "statement"),
    [
        ("swap", "It looks as if the channels of H1 and H3 are swapped"),
        ("place", r"It looks as if H3's position is wrong.* (39|40)[.\d]* m east"),
        ("clock", r"It looks as if H3's clock is (29|30)\.\d ms ahead:"),
        ("drift", r"It looks as if H3's clock .* gains 1\.0 ppm"),
        ("speed", r"It looks as if the sound speed is nearer 14(59|60|61)"),
        ("dead", "H3 has delays for only 0 .* dead channel"),
    ],
)
def test_a_fault_is_named_and_the_ellipses_cover_it(sea, rng, count, fault, statement):
    time_s, position_m = sea.scattered(rng, 80)
    table = sea.delays(spoilt(sea, fault, time_s, position_m, sea.six_m[:count]), rng)
    found = locate_delays(table, site_with(sea.six_m[:count]))
    assert len(found.faults) == 1
    assert re.match(statement, found.faults[0])
    assert sea.judged(found.tables["positions"], position_m)["inside"].mean() > 0.8


@pytest.mark.parametrize("fault", ["swap", "clock", "dead"])
def test_four_hydrophones_still_say_that_something_is_wrong(sea, rng, fault):
    table = sea.delays(spoilt(sea, fault, *sea.scattered(rng, 80), sea.star_m), rng)
    assert "H3" in " ".join(locate_delays(table, site_with(sea.star_m)).faults)


def test_residuals_show_the_hydrophone_whose_clock_is_out(sea, rng):
    table = sea.delays(spoilt(sea, "clock", *sea.scattered(rng, 80), sea.six_m), rng)
    residual_ms = locate_delays(table, site_with(sea.six_m)).tables["hydrophones"]["residual_ms"]
    assert list(residual_ms) == pytest.approx([0, 0, 30, 0, 0, 0], abs=0.5)


def test_a_hydrophone_that_hears_whistles_is_not_called_dead(sea, rng):
    table = sea.delays(spoilt(sea, "dead", *sea.scattered(rng, 40), sea.star_m), rng)
    whistles = pd.DataFrame({"hydrophone": ["H1", "H2", "H3", "H4"] * 40, "call": 99, "start_s": 0.0})
    found = locate_delays(table, site_with(sea.star_m), whistles)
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
    time_s, position_m = rng.uniform(0, 20_000, 200), sea.scattered(rng, 200)[1]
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
    assert re.search(r"H2 has a clock_offset_s of 0\.(2999|3000).* of 10\.00", " ".join(found.notes))
    assert "could not set" in locate_delays(table, site).notes[0]
