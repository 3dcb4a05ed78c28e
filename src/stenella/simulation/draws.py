"""Random draws that the simulator's parts share."""

import numpy as np


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(rng: np.random.Generator, along: np.ndarray, spacing: float) -> np.ndarray:
    """Return a smooth random curve of zero mean and about unit variance, which forgets itself within `spacing`."""
    position = (along - along.min()) / spacing + rng.random()
    knot = position.astype(int)
    values = 1.16 * rng.standard_normal(knot.max() + 2)  # blending two knots loses a quarter of the variance
    blend = np.sin(np.pi / 2 * (position - knot)) ** 2
    return values[knot] + blend * (values[knot + 1] - values[knot])
