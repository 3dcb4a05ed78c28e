from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from stenella.records import Contour
from stenella.simulation.animals import swim_near, whistles_of
from stenella.simulation.recorder import Recorder
from stenella.simulation.scene import Emission, Propagation, Scene
from stenella.simulation.truth import true_contours, true_delays
from stenella.site.geometry import Clock, Route, Site

RATE_HZ = 48_000
NOISE = np.random.default_rng(0).standard_normal(RATE_HZ)
STILL = {"reverberation_db": (-90, -90), "bottom_gain": (0, 0), "fading_db": 0, "wander_rad": 0}
FREE_FIELD = Propagation(surface_gain=(0, 0), **STILL)
SWEEP = Contour(np.linspace(0.1, 0.4, 151), np.linspace(6000, 12_000, 151), kind="machine")
SOURCE = Route.fixed((0, 0, -40))


def site_at(*positions_m, depth_m=200):
    return Site.fixed(positions_m, z_range_m=(-depth_m, 0), water_depth_m=depth_m)


def hear(scene):
    return [Recorder(scene, each, RATE_HZ, NOISE).read(0, RATE_HZ) for each in range(len(scene.site))]


def correlation(first, second):
    return signal.correlation_lags(len(second), len(first)) / RATE_HZ, signal.correlate(second, first)


def test_audio_is_delayed_by_the_path_and_the_clock():
    hydrophones = site_at((150, 0, -40), (0, 450, -40)).with_clocks([Clock(), Clock(offset_s=np.array([0.05]))])
    scene = Scene(hydrophones, [SOURCE], [Emission(0, SWEEP, 50)], FREE_FIELD, 0)

    lag_s, score = correlation(*hear(scene))

    assert lag_s[score.argmax()] == pytest.approx(0.2 + 0.05, abs=0.5 / RATE_HZ)
    assert true_delays(scene, "AB").loc[0, ["time_s", "delay_s"]].tolist() == pytest.approx([0.35, 0.2])


def test_the_surface_echo_is_inverted_and_comes_from_the_image():
    hydrophones = site_at((60, 0, -40))
    direct, both = (
        hear(Scene(hydrophones, [SOURCE], [Emission(0, SWEEP, 50)], water, 0))[0]
        for water in (FREE_FIELD, Propagation(surface_gain=(0.5, 0.5), **STILL))
    )

    lag_s, score = correlation(direct, both - direct)

    assert lag_s[score.argmin()] == pytest.approx((100 - 60) / 1500, abs=1 / RATE_HZ)
    assert score.min() / (direct @ direct) == pytest.approx(-0.5 * 60 / 100, rel=0.02)


def test_shallow_water_adds_the_paths_of_several_bounces():
    site, source = site_at((60, 0, -9), depth_m=10), Route.fixed((0, 0, -4))
    direct, every = (
        hear(Scene(site, [source], [Emission(0, SWEEP, 60)], sea, 0))[0]
        for sea in (FREE_FIELD, Propagation(**STILL | {"surface_gain": (1, 1), "bottom_gain": (1, 1)}))
    )

    lag_s, score = correlation(direct, every)

    direct_m, image_m = np.hypot(60, 5), np.hypot(60, 2 * 10 + 9 - 4)  # by the bottom and then the surface
    assert np.interp((image_m - direct_m) / 1500, lag_s, score) / (direct @ direct) < -0.7


def test_a_closing_animal_and_hydrophone_both_raise_the_pitch():
    animal, towed = (
        Route(np.array([0, 10.0]), np.array([[x, 0, -40], [to, 0, -40]])) for x, to in ((0, 30), (300, 250))
    )
    tone = Contour(SWEEP.time_s, np.full(151, 10_000.0))
    site = site_at((0, 0, 0))
    scene = Scene(
        replace(site, hydrophones=(replace(site.hydrophones[0], route=towed),)),
        [animal],
        [Emission(0, tone, 50)],
        FREE_FIELD,
        0,
    )

    spectrum = np.abs(np.fft.rfft(hear(scene)[0]))

    expected_hz = 10_000 * (1500 + 5) / (1500 - 3)
    assert 9000 + spectrum[9000:11_000].argmax() == pytest.approx(expected_hz, abs=1.5)
    assert next(true_contours(scene, "A"))["freq_hz"] == pytest.approx(expected_hz)


def test_samples_do_not_depend_on_how_they_are_asked_for():
    rng = np.random.default_rng(0)
    hydrophones = site_at((0, 0, -50)).with_clocks([Clock(offset_s=np.array([-0.3]), drift=40e-6)])
    scene = Scene(hydrophones, [swim_near(hydrophones, rng, 3)], whistles_of(0, rng, 3), Propagation(), 0)
    recorder = Recorder(scene, 0, RATE_HZ, NOISE)

    pieces = [recorder.read(first, 36_000) for first in range(0, 144_000, 36_000)]

    assert np.concatenate(pieces) == pytest.approx(recorder.read(0, 144_000), abs=1e-5)
    assert np.concatenate(pieces).std() > 1.2


@pytest.mark.parametrize("depth_m", [8, 3000])
def test_animals_stay_in_the_water_at_a_dolphins_pace(depth_m):
    course = swim_near(site_at((0, 0, -5), depth_m=depth_m), np.random.default_rng(1), 600)

    assert -depth_m < course.position_m[:, 2].min() < course.position_m[:, 2].max() < 0
    assert np.linalg.norm(np.diff(course.position_m, axis=0) / np.diff(course.time_s)[:, None], axis=1).max() < 7
