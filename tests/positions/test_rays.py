from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

from stenella.positions import fit_arrivals
from stenella.site.geometry import Site
from stenella.site.rays import bent_medium


def along_arcs_s(source_m, hydrophone_m, surface_m_s, gradient):
    """The closed form for a speed that is linear in depth."""
    speeds = (surface_m_s - gradient * source_m[..., 2]) * (surface_m_s - gradient * hydrophone_m[..., 2])
    return np.arccosh(1 + gradient**2 * np.sum((source_m - hydrophone_m) ** 2, -1) / (2 * speeds)) / abs(gradient)


def linear(gradient, hydrophone_z_m):
    depth_m = np.array([0.0, 1000.0])
    return bent_medium(depth_m, 1500 + gradient * depth_m, hydrophone_z_m, (-1000, 0))


@pytest.mark.parametrize("gradient", [0.017, 0.1, -0.1])
def test_times_agree_with_the_closed_form_within_a_tenth_of_a_millisecond_at_2_km(rng, gradient):
    hydrophone_m = np.array([0, 0, -300.0])
    source_m = np.c_[np.r_[np.full(200, 2000), rng.uniform(0, 2000, 200)], np.zeros(400), rng.uniform(-900, -50, 400)]
    time_s = linear(gradient, hydrophone_m[2:]).travel_s(source_m, hydrophone_m)
    assert time_s == pytest.approx(along_arcs_s(source_m, hydrophone_m, 1500, gradient), abs=2e-5)


@pytest.mark.parametrize(("range_m", "depth_m"), [(300, 10), (1500, 70), (2000, 250), (3000, 20)])
def test_times_through_a_thermocline_are_those_of_the_quickest_path(range_m, depth_m):
    depths_m, speeds_m_s = np.array([0, 30, 80, 300.0]), np.array([1535, 1536, 1500, 1490.0])
    medium = bent_medium(depths_m, speeds_m_s, np.array([-150.0]), (-300, 0))

    def path_ms(inner_m):
        path_m = np.interp(np.linspace(0, 31, 311), np.arange(32), np.r_[150, inner_m, depth_m])
        speed_m_s = np.interp((path_m[1:] + path_m[:-1]) / 2, depths_m, speeds_m_s)
        return 1e3 * np.sum(np.hypot(range_m / 310, np.diff(path_m)) / speed_m_s)

    starts = np.linspace(150, depth_m, 30), np.full(30, 30.0)
    quickest_ms = min(optimize.minimize(path_ms, start, bounds=[(0, 300)] * 30).fun for start in starts)
    found_s = medium.travel_s(np.array([range_m, 0, -depth_m]), np.array([0, 0, -150.0]))
    assert 1e3 * found_s == pytest.approx(quickest_ms, abs=0.1)


def test_bent_rays_place_calls_that_straight_ones_misplace(sea, rng):
    hydrophones_m = sea.six_m * [1, 1, 4]
    position_m = rng.uniform([-800, -800, -500], [800, 800, -50], (40, 3))
    arrival_s = along_arcs_s(position_m[:, None], hydrophones_m, 1500, -0.05)
    straight = Site.fixed(hydrophones_m, z_range_m=(-1000, 0), sound_speed=1483)
    bent = replace(straight, medium=linear(-0.05, hydrophones_m[:, 2]))
    errors_m = [
        np.linalg.norm(fit_arrivals(site, arrival_s, 1e-5).position_m - position_m, axis=1) for site in (bent, straight)
    ]
    assert errors_m[0].max() < 0.1 < 3 < np.median(errors_m[1])
