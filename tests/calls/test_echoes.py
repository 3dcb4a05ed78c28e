"""Shallow water, depth from echoes, and crosstalk."""

from dataclasses import replace

import numpy as np
import pytest

from stenella import dsp
from stenella.calls.crosstalk import without_crosstalk
from stenella.settings.tracing import PRESETS
from stenella.simulation.scene import Propagation
from stenella.site.images import Boundaries, paths_between

BAY_M = [(-100, -80, -13), (120, -110, -7), (90, 130, -14), (-110, 90, -10)]
SAND = Propagation(surface_gain=(0.7, 0.9), bottom_gain=(0.3, 0.4), critical_deg=22, wave_height_m=0.05)


def test_the_first_paths_are_those_of_plain_geometry_and_their_slopes_are_right():
    def extra_m(source_z=-5.0, hydrophone_z=-18.0, range_m=100.0, depth_m=20.0):
        return paths_between((range_m, 0, source_z), (0, 0, hydrophone_z), depth_m, Boundaries(0.8, 0.3), 3)

    paths = extra_m()

    assert paths.extra_m[:5] == pytest.approx(np.hypot(100, [13, 23, 17, 27, 53]) - np.hypot(100, 13))
    assert list(np.sign(paths.gain)) == [1, -1, 1, -1, -1, 1, -1]
    moved = extra_m(-4.999), extra_m(hydrophone_z=-17.999), extra_m(range_m=100.001), extra_m(depth_m=20.001)
    for slope, other in zip(paths[2:6], moved, strict=True):
        assert slope == pytest.approx((other.extra_m - paths.extra_m) / 0.001, abs=1e-3)


@pytest.fixture
def bay(stage, whistle):
    places_m = [(-60, 20, -3), (70, -50, -11), (10, 90, -6), (-20, -70, -9), (50, 40, -13), (0, 0, -8)]
    calls = [(at_m, whistle(0.4 + 0.9 * n, 7 + n, 13, 11, duration_s=0.5), 4) for n, at_m in enumerate(places_m)]
    return stage(calls, BAY_M, propagation=SAND, depth_m=15, duration_s=6), np.array(places_m)


@pytest.mark.parametrize("declared_m", [15, 16.5], ids=["true depth", "at another tide"])
def test_in_a_bay_the_direct_paths_are_timed_and_the_echoes_give_the_depth(bay, declared_m):
    made, places_m = bay
    made.site = replace(made.site, water_depth_m=declared_m)

    found = made.find()

    # The loudest paths, which a plain correlation finds, are about a millisecond apart.
    assert np.median([made.error_s(call, number) for number, call in enumerate(found)]) < 0.0003
    z_m, sigma_m = np.array([(call.echo_z_m, call.echo_sigma_m) for call in found], float).T
    assert np.sum(np.abs(z_m - places_m[:, 2]) < 3 * sigma_m) >= 5
    assert np.nanmedian(sigma_m) < 1.5


@pytest.mark.parametrize("surface_gain", [0.7, 0], ids=["calm", "too rough for an echo"])
def test_the_surface_echo_gives_the_depth_that_three_hydrophones_cannot(stage, whistle, surface_gain):
    sea = Propagation(surface_gain=(surface_gain, surface_gain))
    three_m = [(0, 600, -80), (500, -300, -80), (-500, -300, -80)]

    (call,) = stage([((250, -60, -24), whistle(0.5, 7, 14, 10), 20)], three_m, propagation=sea, depth_m=1000).find()

    if surface_gain:
        assert abs(call.echo_z_m + 24) < 2 * call.echo_sigma_m < 10
    else:
        assert call.echo_z_m is None


def test_a_z_range_does_not_turn_the_bottoms_echo_into_a_second_call(stage, whistle):
    sea = Propagation(surface_gain=(0.1, 0.1), bottom_gain=(0.6, 0.6), reverberation_db=(-35, -35))
    made = stage([((50, 50, -20), whistle(0.3, 7, 14, 10), 20)], propagation=sea, depth_m=600)
    made.site = replace(made.site, z_range_m=(-40, 0))
    paths = paths_between((50, 50, -20), made.site.layout_m(), 600, Boundaries(1, 1), 1)
    late_s = paths.extra_m[:, 2] / 1500

    (call,) = made.find({at: [made.traced(0, at), made.traced(0, at, late_s=late_s[at])] for at in range(4)})

    assert len(call.contours) == 8


def test_a_contour_that_runs_on_to_the_animals_next_call_does_not_join_the_two(stage, whistle):
    made = stage([((100, 50, -20), whistle(0.3, 7, 14)), ((100, 50, -20), whistle(1.2, 8, 15, 9, duration_s=0.7), 20)])
    contours = {at: [made.traced(0, at), made.traced(1, at)] for at in range(4)}
    first = contours[0][0]
    time_s = first.start_s + 0.004 * np.arange(len(first.time_s) + 100)
    contours[0][0] = replace(first, time_s=time_s, freq_hz=np.interp(time_s, first.time_s, first.freq_hz))

    assert len(made.find(contours)) == 2


def wired(made, mixing):
    samples = np.float32(mixing) @ np.stack([channel.samples for channel in made.channels])
    channels = [dsp.prepare(each, made.channels[0].rate_hz, PRESETS["dolphin"]) for each in samples]
    return without_crosstalk(channels, made.site, PRESETS["dolphin"])


def test_crosstalk_of_minus_50_db_is_named_and_subtracted(stage, whistle):
    made = stage([((5, 505, -80), whistle(0.5, 7, 14, 10), 30)])
    leak = made.traced(0, 1)

    cleaned, faults = wired(made, np.eye(4) + 0.003 * (1 - np.eye(4)))

    assert faults == ["H2 leaks into other channels of its recorder. That crosstalk was subtracted."]
    assert np.median(cleaned[3].snr_db_at(leak.time_s[:40], leak.freq_hz[:40])) < 3
    assert wired(made, np.eye(4))[1] == []


def test_a_dead_channel_that_picks_up_its_neighbour_is_the_one_dropped(stage, whistle):
    mixing = np.eye(4)
    mixing[3] = 0, 0, 0.03, 0

    cleaned, (fault,) = wired(stage([((100, 50, -20), whistle(0.5, 7, 14, 10))]), mixing)

    assert [each is None for each in cleaned] == [False, False, False, True]
    assert fault.startswith("H4 holds only a faint copy of H3")
