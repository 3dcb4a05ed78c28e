"""Kalman steps on one Gaussian, as plain loops that allocate nothing.

A Gaussian is an (n + 1, n) array: its mean, then the rows of its covariance. `work` is (n, n) scratch.
"""

import math

import numpy as np

from stenella.compiled import kernel


@kernel
def invert(matrix: np.ndarray, size: int) -> float:
    """Invert the positive definite `matrix[:size, :size]` in place by Gauss-Jordan; return its determinant."""
    determinant = 1.0
    for pivot in range(size):
        determinant *= matrix[pivot, pivot]
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for column in range(size):
            matrix[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return determinant


@kernel
def predict(gaussian: np.ndarray, transition: np.ndarray, noise: np.ndarray, out: np.ndarray) -> None:
    """m' = F m and P' = F P Fᵀ + Q."""
    n = gaussian.shape[1]
    for i in range(n):
        out[0, i] = 0
        for j in range(n):
            out[0, i] += transition[i, j] * gaussian[0, j]
            total = noise[i, j]
            for k in range(n):
                if transition[i, k] != 0:
                    for h in range(n):
                        total += transition[i, k] * gaussian[1 + k, h] * transition[j, h]
            out[1 + i, j] = total


@kernel
def correct(
    gaussian: np.ndarray, seen: np.ndarray, value: np.ndarray, noise: np.ndarray, out: np.ndarray, work: np.ndarray
) -> float:
    """Update with a measurement `value` of the state's components `seen`, and return its likelihood."""
    n, m = gaussian.shape[1], len(seen)
    inverse = work
    for a in range(m):
        for b in range(m):
            inverse[a, b] = gaussian[1 + seen[a], seen[b]] + noise[a, b]
    determinant = invert(inverse, m)
    for i in range(n + 1):
        for j in range(n):
            out[i, j] = gaussian[i, j]
    distance = 0.0
    for a in range(m):
        miss = value[a] - gaussian[0, seen[a]]
        determinant *= 2 * math.pi
        for b in range(m):
            distance += miss * inverse[a, b] * (value[b] - gaussian[0, seen[b]])
        for i in range(n):
            gain = 0.0
            for b in range(m):
                gain += gaussian[1 + i, seen[b]] * inverse[b, a]
            out[0, i] += gain * miss
            for j in range(i + 1):
                out[1 + i, j] -= gain * gaussian[1 + seen[a], j]
                out[1 + j, i] = out[1 + i, j]
    return math.exp(-distance / 2) / math.sqrt(determinant)


@kernel
def begin(seen: np.ndarray, value: np.ndarray, noise: np.ndarray, unseen: np.ndarray, out: np.ndarray) -> None:
    """A new target, from its first measurement."""
    for i in range(len(unseen)):
        out[0, i] = 0
        for j in range(len(unseen)):
            out[1 + i, j] = unseen[i, j]
    for a in range(len(seen)):
        out[0, seen[a]] = value[a]
        for b in range(len(seen)):
            out[1 + seen[a], seen[b]] += noise[a, b]
