"""A pod that swims and whistles around any array."""

from collections.abc import Sequence

import numpy as np

from stenella.records import Contour
from stenella.simulation.draws import smooth_noise
from stenella.simulation.scene import Emission
from stenella.simulation.shapes import random_contour, scale_contour, vary_contour
from stenella.site.geometry import Route, Site

_REACH_M = (400, 900)  # how far animals stray from a group of hydrophones, for the smallest and the largest arrays
_SIGNATURE_SHARE = 0.5  # about that of wild bottlenose dolphins' whistles
_SILENCE_S = 3  # on average, between one animal's whistles
_PING_EVERY_S = 4


def swim_near(site: Site, rng: np.random.Generator, duration_s: float) -> Route:
    """Return a course that turns, dives and changes pace, and at some time passes among or near the hydrophones."""
    time_s = np.arange(0, duration_s + 1, 0.5)
    heading = rng.uniform(0, 2 * np.pi) + 0.6 * smooth_noise(rng, time_s, 45)
    speed_m_s = rng.uniform(0.8, 3.5) * np.exp(0.15 * smooth_noise(rng, time_s, 30))
    swum_m = np.cumsum(0.5 * speed_m_s[:, None] * np.stack([np.cos(heading), np.sin(heading)], axis=1), axis=0)
    deepest_m = min(80, -0.9 * site.z_range_m[0])
    height_m = -deepest_m * (0.52 + 0.48 * np.tanh(rng.normal(-0.2, 0.6) + 0.3 * smooth_noise(rng, time_s, 40)))

    passing = rng.integers(len(time_s))
    positions_m = site.positions_m(time_s[passing])[:, :2]
    group_m = positions_m[np.argsort(np.linalg.norm(positions_m - rng.choice(positions_m), axis=1))[:4]]
    centre_m = group_m.mean(axis=0)
    reach_m = np.clip(np.linalg.norm(group_m - centre_m, axis=1).max(), *_REACH_M) * np.sqrt(rng.uniform(0.05, 1))
    bearing = rng.uniform(0, 2 * np.pi)
    level_m = swum_m - swum_m[passing] + centre_m + reach_m * np.array([np.cos(bearing), np.sin(bearing)])
    return Route(time_s, np.column_stack([level_m, height_m]))


def whistles_of(
    source: int,
    rng: np.random.Generator,
    last_s: float,
    *,
    snr_db: float = 22,
    slower: float = 1,
    higher: float = 1,
    shapes: Sequence[Contour] = (),
) -> list[Emission]:
    """Return one animal's whistles that end by `last_s`, many of them its signature.

    They are made up, or vary the given `shapes`. Levels spread 6 dB either way.
    """

    def another(longest_s: float) -> Contour:
        if shapes:
            return shapes[int(rng.integers(len(shapes)))]
        made_up = random_contour(rng, duration_s=(0.25, max(0.3, min(1.5, longest_s / slower))))
        return scale_contour(made_up, slower=slower, higher=higher)

    signature, emissions = another(last_s / 2), []
    start_s = rng.uniform(0.05, max(0.1, min(slower * _SILENCE_S, last_s / 3)))
    while start_s < last_s:
        shape = signature if rng.random() < _SIGNATURE_SHARE else another(last_s - start_s)
        contour = scale_contour(vary_contour(shape, rng), start_s=start_s)
        if contour.end_s <= last_s:
            emissions.append(Emission(source, contour, snr_db + rng.uniform(-6, 6)))
        start_s = contour.end_s + slower * (0.2 + rng.exponential(_SILENCE_S))
    return emissions


def pings_of(source: int, last_s: float, *, slower: float = 1, higher: float = 1) -> list[Emission]:
    """Return a pinger's loud sweeps from 9 to 12 kHz, all alike and evenly spaced."""
    ping = Contour(np.linspace(0, 0.2, 101), np.linspace(9000, 12_000, 101), kind="machine")
    return [
        Emission(source, scale_contour(ping, start_s=start_s, slower=slower, higher=higher), 30)
        for start_s in np.arange(0.5, last_s - slower * ping.duration_s, _PING_EVERY_S)
    ]
