"""Tell species apart by the measurements of their whistles, for one whistle or a whole encounter.

The model is Gaussian on two levels (Ioffe 2006, "Probabilistic linear discriminant analysis"): encounters scatter
around their species' mean, and whistles around their encounter's. So a thousand whistles from one school do not make
the answer certain, and a school that is unlike every species is `unknown`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from stenella.errors import StenellaError

UNKNOWN = "unknown"
SHORTEST_S = 0.1  # shorter contours are mostly scraps, and are neither learned from nor named
_LEAST_CHANCE = 0.7
_STRANGE = 0.01  # the share of a species' own encounters that may be called unknown for being unlike it
_PRIOR_BETWEEN, _PRIOR_ENCOUNTERS = 0.05, 6  # before any are seen, encounters scatter by this share of their whistles


def features_of(measurements: Mapping[str, Any]) -> np.ndarray:
    """Columns of whistles.csv, bent to be roughly Gaussian: (whistle, feature)."""
    pitch = [np.log(measurements[f"{name}_hz"]) for name in ("mean", "start", "end", "low", "high")]
    slopes = [np.arcsinh(measurements[f"{name}_slope_hz_s"] / 5000) for name in ("start", "end", "mean_abs")]
    duration, width = np.log(measurements["duration_s"]), np.log(pitch[4] - pitch[3] + 0.02)
    counts = [np.log1p(measurements[name]) for name in ("inflections", "steps")]
    return np.column_stack([duration, width, pitch[0], *(each - pitch[0] for each in pitch[1:]), *slopes, *counts])


@dataclass(frozen=True, slots=True)
class SpeciesModel:
    names: list[str]
    means: np.ndarray  # (species, feature)
    within: np.ndarray  # (species, feature, feature): the covariance of whistles in an encounter
    between: np.ndarray  # (species, feature, feature): that of a new encounter's true mean

    @classmethod
    def fit(cls, encounters: Mapping[str, Sequence[np.ndarray]]) -> "SpeciesModel":
        """Learn from each species' encounters, given as the features of their whistles."""
        if len(encounters) < 2:
            raise StenellaError(f"Give whistles of two species or more; these are all {', '.join(encounters)}.")
        means, within, scatter, freedom = [], [], [], 0.0
        for name, groups in encounters.items():
            sizes, centres = np.array([len(each) for each in groups]), np.array([each.mean(0) for each in groups])
            if sizes.sum() < 30:
                raise StenellaError(f"{name} has {sizes.sum()} whistles of 0.1 s or more. Give at least 30 of each.")
            spread = np.cov(np.concatenate([each - each.mean(0) for each in groups]).T)
            within.append(0.95 * spread + np.diag(0.05 * spread.diagonal() + 1e-3))
            weights = sizes / (sizes + 1 / _PRIOR_BETWEEN)  # an encounter of few whistles says little of its mean
            means.append(weights @ centres / weights.sum())
            scatter.append((centres - means[-1]).T * weights**2 @ (centres - means[-1]))
            freedom += max(weights.sum() - 1, 0)
        prior = _PRIOR_ENCOUNTERS * _PRIOR_BETWEEN * np.mean(within, axis=0)
        between = (sum(scatter) + prior) / (freedom + _PRIOR_ENCOUNTERS)
        doubt = np.array([1 + 1 / len(groups) for groups in encounters.values()])  # the mean itself is estimated
        return cls(list(encounters), np.array(means), np.array(within), doubt[:, None, None] * between)

    def name(self, features: np.ndarray, whistles: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The species, or `unknown`, of each row, which is the mean of so many whistles' features.

        Also the probability of the likeliest species, if all are equally common and it is one of them.
        """
        covariance = self.between + self.within / whistles
        apart = features[:, None] - self.means
        distance = np.einsum("wsi,sij,wsj->ws", apart, np.linalg.inv(covariance), apart)
        chances = special.softmax(-(distance + np.linalg.slogdet(covariance)[1]) / 2, axis=1)
        best, chance = chances.argmax(axis=1), chances.max(axis=1)
        familiar = special.chdtrc(features.shape[1], distance[np.arange(len(best)), best]) > _STRANGE
        return np.where(familiar & (chance >= _LEAST_CHANCE), np.array(self.names, object)[best], UNKNOWN), chance
