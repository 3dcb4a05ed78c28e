"""Whistle contours: made-up ones of the shapes that dolphins use, and variations on given ones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stenella.records import Contour
from stenella.simulation.draws import log_uniform, smooth_noise

# A shape is a curve of any height over the share of the whistle that has passed, from 0 to 1.
Shape = Callable[[np.random.Generator, np.ndarray, float], np.ndarray]

_STEEPEST_PER_S = 14  # in natural logs of frequency: 140 kHz/s at 10 kHz, about the steepest in traced whistles


def _sweep(rng: np.random.Generator, share: np.ndarray, duration_s: float) -> np.ndarray:
    bend = rng.uniform(-4, 4)
    return rng.choice([1, 1, -1]) * np.expm1(bend * share) / bend


def _arch(rng: np.random.Generator, share: np.ndarray, duration_s: float) -> np.ndarray:
    from_turn = np.hypot(share - rng.uniform(0.2, 0.8), log_uniform(rng, 0.02, 0.3))
    return rng.choice([1, -1]) * from_turn ** rng.uniform(0.7, 2.5)


def _loops(rng: np.random.Generator, share: np.ndarray, duration_s: float) -> np.ndarray:
    turns = max(1.0, duration_s * rng.uniform(1.5, 6))
    angle = 2 * np.pi * (turns * share + rng.random() + 0.1 * smooth_noise(rng, share, 0.5))
    return np.sin(angle + rng.uniform(-0.7, 0.7) * np.sin(angle)) + rng.normal(0, 0.8) * share


def _trill(rng: np.random.Generator, share: np.ndarray, duration_s: float) -> np.ndarray:
    angle = 2 * np.pi * (rng.uniform(8, 30) * duration_s * share + 0.2 * smooth_noise(rng, share, 0.4))
    depth = np.clip(1 + 0.5 * smooth_noise(rng, share, 0.5), 0, None)
    return depth * np.sin(angle) + rng.uniform(0, 5) * smooth_noise(rng, share, 0.8)


def _meander(rng: np.random.Generator, share: np.ndarray, duration_s: float) -> np.ndarray:
    spacing = rng.uniform(0.08, 0.5) / duration_s
    return smooth_noise(rng, share, spacing) + smooth_noise(rng, share, 1.7 * spacing) + rng.normal() * share


# Name -> curve, how often it is drawn, and the range of its height in natural logs of frequency.
_SHAPES: dict[str, tuple[Shape, float, tuple[float, float]]] = {
    "sweep": (_sweep, 0.24, (0.1, 1.1)),
    "arch": (_arch, 0.18, (0.1, 1.0)),
    "loops": (_loops, 0.14, (0.15, 1.0)),
    "trill": (_trill, 0.06, (0.05, 0.4)),
    "meander": (_meander, 0.2, (0.1, 1.0)),
    "steps": (_meander, 0.1, (0.05, 0.5)),
    "flat": (_meander, 0.08, (0.01, 0.07)),
}
SHAPES = tuple(_SHAPES)


def random_contour(
    rng: np.random.Generator,
    *,
    shape: str | None = None,
    duration_s: tuple[float, float] = (0.15, 1.6),
    band_hz: tuple[float, float] = (4000, 24_000),
    step_s: float = 0.002,
) -> Contour:
    """Return a whistle of one of `SHAPES` that starts at time 0 and stays inside the band.

    Its pace is a dolphin's. For a slower species, pass the result through `scale_contour`.
    """
    shape = shape or str(rng.choice(SHAPES, p=[often for _, often, _ in _SHAPES.values()]))
    curve, _, heights = _SHAPES[shape]
    time_s = step_s * np.arange(max(3, round(log_uniform(rng, *duration_s) / step_s) + 1))
    share = time_s / time_s[-1]
    pitch = curve(rng, share, time_s[-1])
    pitch *= min(log_uniform(rng, *heights) / np.ptp(pitch), _STEEPEST_PER_S * step_s / np.abs(np.diff(pitch)).max())
    if shape == "steps":
        for at in rng.uniform(0.1, 0.9, rng.integers(1, 5)):
            pitch += rng.choice([1, 1, -1]) * rng.uniform(0.04, 0.2) * (share > at)
    if rng.random() < 0.25:  # a hook at the onset
        pitch += rng.normal(0, 0.1) * np.exp(-time_s / rng.uniform(0.015, 0.04))
    pitch += log_uniform(rng, 0.0005, 0.005) * smooth_noise(rng, time_s, rng.uniform(0.01, 0.04))

    room = np.log(band_hz[1] / band_hz[0])
    pitch = (pitch - pitch.min()) * min(1, 0.999 * room / np.ptp(pitch))
    return Contour(time_s, band_hz[0] * np.exp(pitch + rng.beta(1.6, 1.6) * (room - pitch.max())))


def resample_contour(contour: Contour, step_s: float = 0.002) -> Contour:
    """Return the contour on an even grid of times. Its points may come in any order, or twice."""
    time_s, first = np.unique(contour.time_s, return_index=True)
    grid_s = np.linspace(time_s[0], time_s[-1], max(2, round((time_s[-1] - time_s[0]) / step_s) + 1))
    return Contour(grid_s, np.interp(grid_s, time_s, contour.freq_hz[first]), kind=contour.kind)


def scale_contour(contour: Contour, *, start_s: float | None = None, slower: float = 1, higher: float = 1) -> Contour:
    """Return the contour moved to a new start, with its duration and its frequencies multiplied."""
    time_s = (contour.time_s - contour.start_s) * slower + (contour.start_s if start_s is None else start_s)
    return replace(contour, time_s=time_s, freq_hz=contour.freq_hz * higher)


def roughen_contour(contour: Contour, rng: np.random.Generator, step_s: float, scatter_hz: float) -> Contour:
    """Straight between scattered points, with corners such as real whistles and their tracings have."""
    knots_s = np.linspace(contour.start_s, contour.end_s, 2 + int(contour.duration_s / step_s))
    knots_hz = np.interp(knots_s, contour.time_s, contour.freq_hz) + rng.normal(0, scatter_hz, len(knots_s))
    return Contour(contour.time_s, np.interp(contour.time_s, knots_s, knots_hz))


def vary_contour(contour: Contour, rng: np.random.Generator, amount: float = 0.05) -> Contour:
    """Return another rendition with the same start: about `amount` faster or slower, and unevenly so.

    An animal repeats its signature whistle within 0.05. At 0.3 a traced whistle becomes a new one.
    """
    share = (contour.time_s - contour.start_s) / contour.duration_s
    pace = np.exp(amount * (rng.normal() + 0.7 * smooth_noise(rng, share[1:], 0.5)))
    time_s = contour.start_s + np.concatenate([[0], np.cumsum(np.diff(contour.time_s) * pace)])
    pitch = np.log(contour.freq_hz)
    pitch += amount * (0.5 * rng.normal() + rng.normal() * (pitch - pitch.mean()))
    pitch += 0.15 * amount * smooth_noise(rng, share, 0.6)
    return Contour(time_s, np.exp(pitch), kind=contour.kind)


def repeat_contour(contour: Contour, rng: np.random.Generator, count: int) -> list[Contour]:
    """Return a bout of a signature whistle: `count` renditions with short, nearly even silences between."""
    silence_s = log_uniform(rng, 0.1, 1.5) * contour.duration_s
    bout = [contour]
    for _ in range(count - 1):
        start_s = bout[-1].end_s + silence_s * rng.uniform(0.8, 1.25)
        bout.append(scale_contour(vary_contour(contour, rng, 0.03), start_s=start_s))
    return bout
