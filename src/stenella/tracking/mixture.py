"""The three steps of the GM-PHD recursion, on a labelled Gaussian mixture.

Vo and Ma (2006), "The Gaussian mixture probability hypothesis density filter", tables I and II. Each step reads the
first `count` components of one mixture, writes another, and returns how many it wrote.
"""

from typing import NamedTuple

import numpy as np

from stenella.compiled import kernel
from stenella.tracking import kalman

_GATE_SIGMAS = 7.0  # a measurement further than this from a component, on its first axis, is not tried


class Mixture(NamedTuple):
    weight: np.ndarray  # (component,)
    gaussian: np.ndarray  # (component, n + 1, n): the mean, then the covariance
    label: np.ndarray  # (component,) the measurement at which its target was born
    source: np.ndarray  # (component,) the measurement that updated it in this scan, or -1


class Measurements(NamedTuple):
    value: np.ndarray  # (measurement, m)
    covariance: np.ndarray  # (measurement, m, m)
    clutter: np.ndarray  # (measurement,) the intensity of false measurements at each
    birth: np.ndarray  # (measurement,) the intensity of new targets' first measurements at each


def empty_mixture(capacity: int, n: int) -> Mixture:
    return Mixture(np.zeros(capacity), np.zeros((capacity, n + 1, n)), *np.zeros((2, capacity), np.int64))


@kernel
def predict(
    prior: Mixture, count: int, transition: np.ndarray, noise: np.ndarray, survival: float, out: Mixture
) -> int:
    gaussians, moved = prior.gaussian, out.gaussian
    for at in range(count):
        kalman.predict(gaussians[at], transition, noise, moved[at])
        out.weight[at], out.label[at] = prior.weight[at] * survival, prior.label[at]
    return count


@kernel
def update(
    prior: Mixture,
    count: int,
    scan: Measurements,
    first: int,
    stop: int,
    seen: np.ndarray,
    unseen: np.ndarray,
    detection: float,
    prune_below: float,
    out: Mixture,
    work: np.ndarray,
) -> int:
    """Update with measurements `first` to `stop`, each of which may also be a new target, and prune.

    Births are driven by the measurements, as in Ristic et al. (2012), "Adaptive target birth intensity for PHD and
    CPHD filters". `out` needs room for `count + 1` components beyond those kept; the rest are left out.
    """
    weight, gaussian, label, source = out
    kept = 0
    for at in range(count):
        weight[kept] = prior.weight[at] * (1 - detection)
        if weight[kept] > prune_below:
            _copy(prior.gaussian, at, gaussian, kept)
            label[kept], source[kept] = prior.label[at], -1
            kept += 1
    for index in range(first, stop):
        if kept + count + 1 > len(weight):
            break
        value, noise = scan.value[index], scan.covariance[index]
        kalman.begin(seen, value, noise, unseen, gaussian[kept])
        weight[kept], label[kept] = scan.birth[index], index
        total, end = scan.clutter[index] + scan.birth[index], kept + 1
        for at in range(count):
            variance = prior.gaussian[at, 1 + seen[0], seen[0]] + noise[0, 0]
            if (value[0] - prior.gaussian[at, 0, seen[0]]) ** 2 < _GATE_SIGMAS**2 * variance:
                likelihood = kalman.correct(prior.gaussian[at], seen, value, noise, gaussian[end], work)
                weight[end], label[end] = detection * prior.weight[at] * likelihood, prior.label[at]
                total += weight[end]
                end += 1
        for at in range(kept, end):
            if weight[at] > prune_below * total:
                _copy(gaussian, at, gaussian, kept)
                weight[kept], label[kept], source[kept] = weight[at] / total, label[at], index
                kept += 1
    return kept


@kernel
def hand_over(mixture: Mixture, count: int, share: float) -> None:
    """Let a label stand for one target: as far as it took a measurement in this scan, it did not go undetected.

    When detection is rare, the PHD keeps an undetected copy of every target at nearly full weight. That copy lingers,
    spreads, and gives the label to some other target. A `share` of 1 weighs it as the labelled multi-Bernoulli filter
    does (Reuter et al. 2014); less leaves a way back from a wrong measurement.
    """
    weight, _, label, source = mixture
    missed = 0
    while missed < count and source[missed] < 0:  # the undetected come first
        missed += 1
    for at in range(missed):
        taken = 0.0
        for fed in range(missed, count):
            taken += weight[fed] * (label[fed] == label[at])
        weight[at] *= 1 - share * min(taken, 1.0)


@kernel
def merge(mixture: Mixture, count: int, within: float, out: Mixture, work: np.ndarray) -> int:
    """Merge components into the heaviest one near them, whose label they take, until `out` is full.

    Near is a squared Mahalanobis distance up to `within`. Unlike the paper, it must hold in the covariance of each,
    so that a vague component is not pulled into a sharp one far away. Uses up the weights of `mixture`.
    """
    weight, gaussian = mixture.weight, mixture.gaussian
    n, merged = gaussian.shape[2], 0
    while merged < len(out.weight):
        top = 0
        for at in range(count):
            if weight[at] > weight[top]:
                top = at
        if count == 0 or not weight[top] > 0:
            break
        sums, total, source, source_weight = out.gaussian[merged], 0.0, -1, 0.0
        for i in range(n + 1):
            for j in range(n):
                sums[i, j] = 0
        for at in range(count):
            if weight[at] > 0 and (at == top or _near(gaussian, at, top, within, work)):
                for i in range(n):  # moments about the heaviest mean, which keeps them well conditioned
                    apart = gaussian[at, 0, i] - gaussian[top, 0, i]
                    sums[0, i] += weight[at] * apart
                    for j in range(n):
                        spread = apart * (gaussian[at, 0, j] - gaussian[top, 0, j])
                        sums[1 + i, j] += weight[at] * (gaussian[at, 1 + i, j] + spread)
                if mixture.source[at] >= 0 and weight[at] > source_weight:
                    source, source_weight = mixture.source[at], weight[at]
                total += weight[at]
                weight[at] = 0
        for i in range(n):
            for j in range(n):
                sums[1 + i, j] = (sums[1 + i, j] - sums[0, i] * sums[0, j] / total) / total
        for i in range(n):
            sums[0, i] = gaussian[top, 0, i] + sums[0, i] / total
        out.weight[merged], out.label[merged], out.source[merged] = total, mixture.label[top], source
        merged += 1
    return merged


@kernel
def _near(gaussian: np.ndarray, one: int, other: int, within: float, work: np.ndarray) -> bool:
    n = gaussian.shape[2]
    for i in range(n):  # one axis alone rules out most pairs
        narrower = min(gaussian[one, 1 + i, i], gaussian[other, 1 + i, i])
        if (gaussian[one, 0, i] - gaussian[other, 0, i]) ** 2 > within * narrower:
            return False
    for turn in range(2):
        for i in range(n):
            for j in range(n):
                work[i, j] = gaussian[one if turn else other, 1 + i, j]
        kalman.invert(work, n)
        distance = 0.0
        for i in range(n):
            for j in range(n):
                apart = (gaussian[one, 0, i] - gaussian[other, 0, i]) * (gaussian[one, 0, j] - gaussian[other, 0, j])
                distance += apart * work[i, j]
        if distance > within:
            return False
    return True


@kernel
def _copy(gaussians: np.ndarray, source: int, out: np.ndarray, target: int) -> None:
    for i in range(gaussians.shape[1]):
        for j in range(gaussians.shape[2]):
            out[target, i, j] = gaussians[source, i, j]
