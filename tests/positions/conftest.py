"""Delays with known truth, made by straight lines and nothing from the solver."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

STAR_M = np.array([[0, 0, -150], [0, 1000, -100], [866, -500, -180], [-866, -500, -120]], float)
SIX_M = np.vstack([STAR_M, [[700, 600, -20], [-700, 500, -60]]])


def scattered(rng, count, reach_m=800, depth_m=60):
    """Calls of different animals, too far apart in time for any track."""
    return 1000.0 * np.arange(count), rng.uniform([-reach_m, -reach_m, -depth_m], [reach_m, reach_m, 0], (count, 3))


def arrive(time_s, position_m, hydrophones_m, speed_m_s=1500):
    """Arrival times (call, hydrophone). `hydrophones_m` may be a function of each hydrophone's own time."""
    arrival_s = np.asarray(time_s)[:, None]
    for _ in range(3):
        where_m = hydrophones_m(arrival_s) if callable(hydrophones_m) else hydrophones_m
        arrival_s = time_s[:, None] + np.linalg.norm(position_m[:, None] - where_m, axis=-1) / speed_m_s
    return arrival_s


def delays(arrival_s, rng, sigma_s=5e-5, pairs=None):
    """A table of every pair, from arrivals that each have this error. NaN is unheard."""
    arrival_s = arrival_s + rng.normal(0, sigma_s, arrival_s.shape)
    rows = [
        {"call": np.arange(len(arrival_s)), "time_s": arrival_s[:, i], "reference": f"H{i + 1}"}
        | {"hydrophone": f"H{j + 1}", "delay_s": arrival_s[:, j] - arrival_s[:, i], "sigma_s": np.sqrt(2) * sigma_s}
        for i, j in pairs or combinations(range(arrival_s.shape[1]), 2)
    ]
    return pd.concat(map(pd.DataFrame, rows), ignore_index=True).dropna()


def judged(positions, position_m):
    """Each call's likeliest position, with its error and whether the truth is within its bounds."""
    best = positions.sort_values("weight").drop_duplicates("call", keep="last").set_index("call").sort_index()
    miss_m = best[["x_m", "y_m", "z_m"]].to_numpy() - position_m[best.index]
    east, north, up = (miss_m / best[["sigma_x_m", "sigma_y_m", "sigma_z_m"]].to_numpy()).T
    chi2 = (east**2 - 2 * best["corr_xy"] * east * north + north**2) / (1 - best["corr_xy"] ** 2)
    return best.assign(error_m=np.hypot(*miss_m.T[:2]), inside=chi2 < 5.99, depth_inside=np.abs(up) < 2)


@pytest.fixture
def sea():
    helpers = {each.__name__: each for each in (scattered, arrive, delays, judged)}
    return SimpleNamespace(star_m=STAR_M.copy(), six_m=SIX_M.copy(), **helpers)


@pytest.fixture
def rng():
    return np.random.default_rng(1)
