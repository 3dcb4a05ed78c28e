"""Smooth finished tracks backwards."""

import numpy as np
from numpy.typing import ArrayLike

from stenella.compiled import kernel
from stenella.tracking import kalman
from stenella.tracking.models import LinearModel


def smooth(
    model: LinearModel, time_s: np.ndarray, value: np.ndarray, covariance: ArrayLike, label: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The Rauch-Tung-Striebel (1965) mean (point, n) and covariance (point, n, n) at each of a track's times.

    `value` is (point, m), NaN where a point is wanted but was not measured; a track's first point must be measured.
    Many tracks can be given one after another, told apart by `label`.
    """
    count, (m, n) = len(time_s), model.observation.shape
    starts = np.arange(count) == 0
    if label is not None:
        starts[1:] = label[1:] != label[:-1]
    gaussians = np.empty((count, n + 1, n))
    if count:
        elapsed_s = np.cumsum(np.where(starts, 0, np.diff(time_s, prepend=time_s[0])), dtype=float)
        _smooth(
            *model.steps(elapsed_s),
            starts,
            np.array(np.reshape(value, (count, m)), float, order="C"),
            np.array(np.broadcast_to(covariance, (count, m, m)), float, order="C"),
            model.observation.argmax(axis=1),
            np.array(model.unseen_covariance, float, order="C"),
            gaussians,
            np.empty_like(gaussians),
            np.empty((n, n)),
            np.empty((n, n)),
        )
    return gaussians[:, 0], gaussians[:, 1:]


@kernel
def _smooth(
    transition: np.ndarray,
    noise: np.ndarray,
    step: np.ndarray,
    starts: np.ndarray,
    value: np.ndarray,
    covariance: np.ndarray,
    seen: np.ndarray,
    unseen: np.ndarray,
    out: np.ndarray,
    ahead: np.ndarray,
    work: np.ndarray,
    gain: np.ndarray,
) -> None:
    n = len(unseen)
    for at in range(len(value)):
        if starts[at]:
            kalman.begin(seen, value[at], covariance[at], unseen, out[at])
        elif np.isnan(value[at, 0]):
            kalman.predict(out[at - 1], transition[step[at]], noise[step[at]], ahead[at])
            kalman.predict(out[at - 1], transition[step[at]], noise[step[at]], out[at])
        else:
            kalman.predict(out[at - 1], transition[step[at]], noise[step[at]], ahead[at])
            kalman.correct(ahead[at], seen, value[at], covariance[at], out[at], work)
    for at in range(len(value) - 1, 0, -1):
        if starts[at]:
            continue
        for i in range(n):
            for j in range(n):
                work[i, j] = ahead[at, 1 + i, j]
        kalman.invert(work, n)
        for i in range(n):  # gain = P Fᵀ P_ahead⁻¹
            for j in range(n):
                gain[i, j] = 0
            for k in range(n):
                crossed = 0.0
                for h in range(n):
                    crossed += out[at - 1, 1 + i, h] * transition[step[at], k, h]
                for j in range(n):
                    gain[i, j] += crossed * work[k, j]
        for i in range(n):
            for k in range(n):
                out[at - 1, 0, i] += gain[i, k] * (out[at, 0, k] - ahead[at, 0, k])
                for h in range(n):
                    change = gain[i, k] * (out[at, 1 + k, h] - ahead[at, 1 + k, h])
                    for j in range(n):
                        out[at - 1, 1 + i, j] += change * gain[j, h]
