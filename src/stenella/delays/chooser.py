"""Choose among readings of a delay, and say how far to trust the choice.

A small network sees all of the readings together. It gives each a probability and an error, and keeps some
probability for none being right. That mixture is the posterior of the delay (a mixture density network; Bishop 1994).
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stenella import weights
from stenella.errors import StenellaError
from stenella.records import Curve, Delay, Lag

Features = dict[str, float]

# What the network reads, in order. A reading leaves out those that do not apply to it. All are free of units.
FEATURES = (
    *("sigma", "reach", "deep", "search_nats", "unexplained", "behind", "agreeing", "doubled"),
    *("judged", "machine", "retraced", "unechoed", "echo_misfit", "moved", "onset", "rise", "from_onset"),
    *("tonal", "still", "moving", "evened", "loose", "shape", "pooled", "direct", "broadband"),
    *("frames", "sweep", "slope", "wiggle", "snr", "nats", "purity", "tone_nats", "richness"),
    *("level", "other_level", "other_nats", "same_fading", "before", "other_before", "after", "other_after"),
    *("match_snr", "phase_nats", "whole", "loose_height", "shape_height", "misfit", "shortfall", "of_best"),
    *("doppler_gain", "stretch", "stretch_sigma", "drift", "from_coarse", "from_best", "from_moving"),
    *("pooled_snr", "lead", "excess", "direct_height", "clearance"),
    *("inverted", "events", "other_events", "best_event"),
    *(f"{view}_{what}" for view in ("white", "plain", "gated", "voiced") for what in ("z", "clear", "lead", "share")),
)
_COLUMNS = {name: column for column, name in enumerate(FEATURES)}
_METHODS = [_COLUMNS[name] for name in ("still", "moving", "unechoed", "pooled", "direct", "broadband")]
SHIPPED_MODEL = weights.SHIPPED / "delay.onnx"
UNKNOWN = Delay(np.nan, np.nan, 0.0)

_SAME_HOPS = 1.25  # readings this near are one answer, more or less exact; farther ones are rivals
_AGREEING_HOPS = 0.03
_LEAST_PROBABILITY = 0.005
_RADII = np.geomspace(1e-5, 30, 160)  # hops
_CURVE_POINTS = 2001


class Candidate(NamedTuple):
    """One reading of a delay. Its sigma is what noise alone would give."""

    delay_s: float
    sigma_s: float
    features: Features


class Posterior(NamedTuple):
    """A mixture of logistic distributions over the delay in hops. What the masses lack of 1 is for no delay at all."""

    centre: np.ndarray
    scale: np.ndarray
    mass: np.ndarray

    def below(self, place: np.ndarray) -> np.ndarray:
        return (0.5 + 0.5 * np.tanh((place[..., None] - self.centre) / (2 * self.scale))) @ self.mass

    def within(self, middle: float, radius: np.ndarray) -> np.ndarray:
        return self.below(middle + radius) - self.below(middle - radius)


def reach_of(bounds_s: tuple[float, float], hop_s: float) -> float:
    """The feature for the width of the search."""
    return math.log(min(max((bounds_s[1] - bounds_s[0]) / (2 * hop_s), 0.5), 200))


def table(found: list[Candidate], hop_s: float) -> np.ndarray:
    """The network's input: (reading, feature)."""
    rows = np.zeros((len(found), len(FEATURES)), np.float32)
    for row, (*_, features) in zip(rows, found, strict=True):
        row[_places(tuple(features))] = np.fromiter(features.values(), np.float32, len(features))
    delay, sigma = np.array([each[:2] for each in found]).T / hop_s
    rows[:, _COLUMNS["sigma"]] = np.log(np.clip(sigma, 1e-5, 10))
    agree = np.abs(delay[:, None] - delay) < _AGREEING_HOPS
    rows[:, _COLUMNS["agreeing"]] = np.log(agree.sum(axis=1))
    rows[:, _COLUMNS["doubled"]] = (agree @ rows[:, _METHODS] > 0).sum(axis=1) / 2
    return rows


@cache
def _places(names: tuple[str, ...]) -> np.ndarray:
    return np.array([_COLUMNS[name] for name in names])


def choose(
    found: list[Candidate], hop_s: float, *, model: Path | None = None, curve_to_s: float | None = None
) -> Delay:
    """The likeliest delay and its rivals; with `curve_to_s`, the posterior density out to that lag on each side."""
    if not found:
        return UNKNOWN
    posterior = _posterior(found, hop_s, model or SHIPPED_MODEL)
    answers, left = list[Lag](), posterior
    while not answers or (len(answers) < 6 and left.mass.sum() > _LEAST_PROBABILITY):
        middle, sigma = _likeliest(left)
        answers.append(Lag(middle * hop_s, sigma * hop_s, float(left.within(middle, np.array(3 * sigma)))))
        left = left._replace(mass=left.mass * (np.abs(left.centre - middle) > 3 * sigma))
    others = sorted(
        (lag for lag in answers[1:] if lag.probability > _LEAST_PROBABILITY), key=lambda lag: -lag.probability
    )
    curve = None
    if curve_to_s:
        lag_s, step_s = np.linspace(-curve_to_s, curve_to_s, _CURVE_POINTS, retstep=True)
        curve = Curve(
            lag_s,
            (posterior.below((lag_s + step_s / 2) / hop_s) - posterior.below((lag_s - step_s / 2) / hop_s)) / step_s,
        )
    return Delay(*answers[0], others=tuple(others), curve=curve)


def _posterior(found: list[Candidate], hop_s: float, model: Path) -> Posterior:
    session = weights.session(model)
    if [(each.name, each.shape[-1]) for each in session.get_inputs()] != [("readings", len(FEATURES))]:
        raise StenellaError(f"{model} is not a model from this release's `stenella train delay`. Train it again.")
    log_mass, log_scale, _ = session.run(None, {"readings": table(found, hop_s)[None]})
    centre = np.repeat([each.delay_s / hop_s for each in found], log_mass.shape[-1])
    return Posterior(centre, np.exp(log_scale.ravel(), dtype=float), np.exp(log_mass.ravel(), dtype=float) + 1e-30)


def _likeliest(posterior: Posterior) -> tuple[float, float]:
    """The best reading of the heaviest cluster, and a sigma that covers the cluster's doubts, both in hops."""
    centre, scale, mass = posterior
    apart = np.abs(centre[:, None] - centre)
    cluster = mass * (apart[((apart < _SAME_HOPS) @ (mass / (1 + scale / _SAME_HOPS))).argmax()] < _SAME_HOPS)
    middle = float(centre[(np.sqrt(np.hypot(apart, scale)) @ cluster).argmin()])
    own = cluster > 1e-4 * cluster.max()
    covered = Posterior(centre[own], scale[own], cluster[own] / cluster[own].sum()).within(middle, _RADII)
    most, nearly_all = np.interp([0.9, 0.975], covered, _RADII)
    return middle, float(max(most / 1.645, nearly_all / 3))
