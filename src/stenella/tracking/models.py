"""Linear Gaussian models of how a target moves and how it is measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class LinearModel:
    """x' = F x + noise of covariance Q, measured as z = H x + noise."""

    motion: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # time steps (k,) -> F and Q, each (k, n, n)
    observation: np.ndarray  # H, (m, n); each row picks one component of the state
    unseen_covariance: np.ndarray  # (n, n): a new target's covariance in what its first measurement leaves open

    def steps(self, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """F and Q for each distinct step, and which of them leads up to each time."""
        step_s, which = np.unique(np.round(np.diff(time_s, prepend=time_s[:1]).clip(0), 7), return_inverse=True)
        transition, noise = self.motion(step_s)
        return np.ascontiguousarray(transition, float), np.ascontiguousarray(noise, float), which


def constant_velocity(
    acceleration_density: Sequence[float], speed_sigma: Sequence[float], *, speed_measured: bool = False
) -> LinearModel:
    """Nearly constant velocity on independent axes. The state is every position, then every velocity.

    An axis's velocity wanders with variance `acceleration_density` per unit time, and starts at 0 ± `speed_sigma`.
    """
    axes = len(acceleration_density)

    def motion(step_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        one, zero = np.ones_like(step_s), np.zeros_like(step_s)
        transition = np.moveaxis(np.array([[one, step_s], [zero, one]]), 2, 0)
        noise = np.moveaxis(np.array([[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]]), 2, 0)
        return np.kron(transition, np.eye(axes)), np.kron(noise, np.diag(acceleration_density))

    unseen = np.diag([0.0] * axes + [0.0 if speed_measured else sigma**2 for sigma in speed_sigma])
    return LinearModel(motion, np.eye(2 * axes if speed_measured else axes, 2 * axes), unseen)
