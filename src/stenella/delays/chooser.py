"""The posterior of a delay, from candidates of every kind: tonal, masked and broadband.

A small network sees all of the candidates together. It gives each a probability and an error, and keeps some
probability for none being right. That mixture is the posterior (a mixture density network; Bishop 1994).
"""

import json
import math
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stenella import weights
from stenella.compiled import kernel
from stenella.errors import StenellaError
from stenella.records import Curve, Delay, Lag

if TYPE_CHECKING:
    import onnxruntime

Features = dict[str, float]

# What the network reads, in order. A candidate leaves out those that do not apply to it. All are free of units.
FEATURES = (
    *("sigma", "reach", "deep", "search_nats", "unexplained", "behind", "agreeing", "doubled"),
    *("retraced", "unechoed", "echo_misfit", "moved", "onset", "rise", "from_onset"),
    *("tonal", "still", "moving", "evened", "loose", "shape", "pooled", "direct", "broadband"),
    *("frames", "sweep", "slope", "wiggle", "snr", "nats", "purity", "tone_nats", "richness"),
    *("level", "other_level", "other_nats", "same_fading", "before", "other_before", "after", "other_after"),
    *("match_snr", "phase_nats", "whole", "loose_height", "shape_height", "misfit", "shortfall", "of_best"),
    *("doppler_gain", "stretch", "stretch_sigma", "drift", "from_coarse", "from_best", "from_moving"),
    *("pooled_snr", "lead", "excess", "direct_height", "clearance"),
    *("inverted", "events", "other_events", "best_event"),
    *(f"{view}_{what}" for view in ("white", "plain", "gated", "voiced") for what in ("z", "clear", "lead", "share")),
    *("print_z", "print_share", "masked", "envelope", "carrier", "cells", "cells_z", "coherence", "likeness"),
    *("own_snr", "other_snr", "bandwidth", "centroid", "duration", "slip", "cycles", "ambiguity", "from_envelope"),
    *("peak_share", "peak_lead", "peak_z", "peak_order", "carrier_lead", "moving_gain", "searched"),
)
KINDS = ("tonal", "broadband", "masked")  # every candidate has one of these features
_METHODS = ("still", "moving", "unechoed", "pooled", "direct", "broadband")
_COMPARED = ("sigma", "agreeing", "doubled")
SHIPPED_MODEL = weights.SHIPPED / "delay.onnx"
UNKNOWN = Delay(np.nan, np.nan, 0.0)

_SAME_HOPS = 1.25  # candidates this near are one answer, more or less exact; farther ones are rivals
_SAME_SHARE = 0.15  # of the lags that are possible, if that is less
_AGREEING_HOPS = 0.03
_LEAST_PROBABILITY = 0.005
_LEAST_RADIUS, _MOST_RADIUS = 1e-5, 30  # hops
_MOST_ANSWERS = 6
_CURVE_POINTS = 2001


class Candidate(NamedTuple):
    """One estimate of a delay. Its sigma is what noise alone would give."""

    delay_s: float
    sigma_s: float
    features: Features


@dataclass(frozen=True, slots=True)
class ChosenDelay(Delay):
    """A delay from the chooser, which tells a wrong lag from a right one that is more than 3 sigma out."""

    presence: float = 1.0  # the probability that any of the candidates is right, within 3 sigma or beyond


class Posterior(NamedTuple):
    """A mixture of logistic distributions over the delay in hops. What the masses lack of 1 is for no delay at all."""

    centre: np.ndarray
    scale: np.ndarray
    mass: np.ndarray

    def below(self, lag: np.ndarray) -> np.ndarray:
        return (0.5 + 0.5 * np.tanh((lag[..., None] - self.centre) / (2 * self.scale))) @ self.mass


def reach_of(bounds_s: tuple[float, float], hop_s: float) -> float:
    """The feature for the width of the search."""
    return math.log(min(max((bounds_s[1] - bounds_s[0]) / (2 * hop_s), 0.5), 200))


def table(found: list[Candidate], hop_s: float, names: tuple[str, ...] = FEATURES) -> np.ndarray:
    """The input of a network that reads these features: (candidate, feature)."""
    rows = np.zeros((len(found), len(names) + 1), np.float32)
    for row, (*_, features) in zip(rows, found, strict=True):
        row[_columns(names, tuple(features))] = np.fromiter(features.values(), np.float32, len(features))
    delay, sigma = np.array([each[:2] for each in found]).T / hop_s
    _compare(delay.copy(), sigma.copy(), _columns(names, _METHODS), _columns(names, _COMPARED), rows)
    return rows[:, :-1]


@kernel
def _compare(delay: np.ndarray, sigma: np.ndarray, methods: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> None:
    """Fill in each candidate's sigma, and how many candidates and how many methods agree with it."""
    for row in range(len(rows)):
        agreeing = doubled = 0
        for other in range(len(rows)):
            agreeing += abs(delay[row] - delay[other]) < _AGREEING_HOPS
        for method in methods:
            for other in range(len(rows)):
                if rows[other, method] > 0 and abs(delay[row] - delay[other]) < _AGREEING_HOPS:
                    doubled += 1
                    break
        rows[row, columns[0]] = math.log(min(max(sigma[row], 1e-5), 10))
        rows[row, columns[1]], rows[row, columns[2]] = math.log(agreeing), doubled / 2


@cache
def _columns(names: tuple[str, ...], wanted: tuple[str, ...]) -> np.ndarray:
    """A feature that the network does not read goes to a spare last column."""
    return np.array([names.index(name) if name in names else len(names) for name in wanted])


@lru_cache(maxsize=8)
def _features_of(session: "onnxruntime.InferenceSession") -> tuple[str, ...]:
    return tuple(json.loads(session.get_modelmeta().custom_metadata_map.get("recipe", "{}")).get("features", ()))


def choose(
    found: list[Candidate],
    hop_s: float,
    bounds_s: tuple[float, float],
    *,
    model: Path | None = None,
    curve: bool = False,
) -> Delay:
    """The likeliest delay and its rivals; with `curve`, also the posterior density between the bounds.

    A model sees only the kinds of candidate and the features that it was trained on.
    """
    session = weights.session(model or SHIPPED_MODEL)
    if not (kinds := [kind for kind in KINDS if kind in _features_of(session)]):
        raise StenellaError(f"{model} is not a model from `stenella train delay`.")
    if not (found := [each for each in found if any(kind in each.features for kind in kinds)]):
        return UNKNOWN
    log_mass, log_scale, _ = session.run(None, {"readings": table(found, hop_s, _features_of(session))[None]})
    centre = np.repeat([each.delay_s / hop_s for each in found], log_mass.shape[-1])
    posterior = Posterior(centre, np.exp(log_scale.ravel(), dtype=float), np.exp(log_mass.ravel(), dtype=float) + 1e-30)

    same = min(_SAME_HOPS, _SAME_SHARE * (bounds_s[1] - bounds_s[0]) / hop_s + 1e-9)
    rows = np.empty((_MOST_ANSWERS, 3))
    count = _answers(centre, posterior.scale, posterior.mass.copy(), same, rows)
    answers = [Lag(middle * hop_s, sigma * hop_s, probability) for middle, sigma, probability in rows[:count].tolist()]
    others = sorted(
        (lag for lag in answers[1:] if lag.probability > _LEAST_PROBABILITY), key=lambda lag: -lag.probability
    )
    density = None
    if curve:
        lag_s, step_s = np.linspace(*bounds_s, _CURVE_POINTS, retstep=True)
        edges = np.append(lag_s - step_s / 2, lag_s[-1] + step_s / 2) / hop_s
        density = Curve(lag_s, np.diff(posterior.below(edges)) / step_s)
    return ChosenDelay(*answers[0], tuple(others), density, float(posterior.mass.sum()))


@kernel
def _answers(centre: np.ndarray, scale: np.ndarray, mass: np.ndarray, same: float, out: np.ndarray) -> int:
    """Take the heaviest cluster from `mass` again and again, as rows of lag, sigma and probability. Return how many.

    The lag is the cluster's most central candidate, and the sigma covers the cluster's spread.
    """
    cluster = np.empty(len(mass))
    for count in range(len(out)):
        heaviest, most, left = 0, -1.0, 0.0
        for at in range(len(mass)):
            weight, left = 0.0, left + mass[at]
            for other in range(len(mass)):
                weight += mass[other] / (1 + scale[other] / same) * (abs(centre[at] - centre[other]) < same)
            if weight > most:
                heaviest, most = at, weight
        if count and left <= _LEAST_PROBABILITY:
            return count
        total, middle, least = 0.0, centre[heaviest], np.inf
        for at in range(len(mass)):
            cluster[at] = mass[at] * (abs(centre[at] - centre[heaviest]) < same)
            total += cluster[at]
        for at in range(len(mass)):
            cost = 0.0
            for other in range(len(mass)):
                cost += cluster[other] * math.sqrt(math.sqrt((centre[at] - centre[other]) ** 2 + scale[other] ** 2))
            if cost < least:
                middle, least = centre[at], cost
        sigma = max(
            _radius(centre, scale, cluster, middle, 0.9 * total) / 1.645,
            _radius(centre, scale, cluster, middle, 0.975 * total) / 3,
        )
        out[count, 0], out[count, 1], out[count, 2] = (
            middle,
            sigma,
            _within(centre, scale, mass, middle, 3 * sigma, 0.0),
        )
        for at in range(len(mass)):
            mass[at] *= abs(centre[at] - middle) > 3 * sigma
    return len(out)


@kernel
def _within(centre: np.ndarray, scale: np.ndarray, mass: np.ndarray, lag: float, radius: float, least: float) -> float:
    """The mass within a radius of a lag, of the components that weigh more than `least`."""
    total = 0.0
    for at in range(len(mass)):
        if mass[at] > least:
            above, below = (centre[at] - lag - radius) / scale[at], (centre[at] - lag + radius) / scale[at]
            total += mass[at] * (1 / (1 + math.exp(above)) - 1 / (1 + math.exp(below)))
    return total


@kernel
def _radius(centre: np.ndarray, scale: np.ndarray, mass: np.ndarray, lag: float, wanted: float) -> float:
    """The radius about a lag that holds the wanted mass, to 0.1%, by bisection of its logarithm."""
    low, high = _LEAST_RADIUS, float(_MOST_RADIUS)
    for _ in range(14):
        radius = math.sqrt(low * high)
        if _within(centre, scale, mass, lag, radius, 1e-4 * wanted) < wanted:
            low = radius
        else:
            high = radius
    return high
