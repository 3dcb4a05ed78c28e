"""Run the labelled GM-PHD filter over a series of scans."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stenella.compiled import kernel
from stenella.tracking.mixture import Measurements, Mixture, empty_mixture, hand_over, merge, predict, update
from stenella.tracking.models import LinearModel


@dataclass(frozen=True, slots=True)
class Reduction:
    """How the mixture is kept small. The defaults are those of Vo and Ma (2006)."""

    prune_below: float = 1e-5
    merge_within: float = 4.0  # squared Mahalanobis distance
    most_components: int = 100


class Estimates(NamedTuple):
    """What the filter made of each measurement. A target takes at most one measurement from each scan."""

    label: np.ndarray  # (measurement,) the index of its target's first measurement; its own if it joined none
    weight: np.ndarray  # (measurement,) the weight of that target's component just after it
    state: np.ndarray  # (measurement, n) that component's mean; NaN where none survived


def track(
    model: LinearModel,
    scan_s: np.ndarray,
    scan: np.ndarray,
    value: np.ndarray,
    covariance: ArrayLike,
    *,
    detection: ArrayLike,
    survival: ArrayLike,
    clutter: ArrayLike,
    birth: ArrayLike,
    handed_over: float = 0.0,
    reduction: Reduction = Reduction(),
) -> Estimates:
    """Sort measurements into targets with the GM-PHD filter (Vo and Ma 2006), labelled as in Panta et al. (2009).

    `scan_s` holds the rising times of the scans, empty ones too, and `scan` the rising number of each measurement's
    scan. `value` is (measurement, m) and `covariance` (m, m) or (measurement, m, m). The probabilities `detection`
    and `survival` are one number or one for each scan. `clutter` and `birth` are intensities in measurement space
    for one scan: one number, or one for each measurement, through which its strength can count.

    Set `handed_over` near 1 where detection is rare, as with animals that call one at a time: see `hand_over`.
    """
    count, (m, n) = len(scan), model.observation.shape

    def each(given: ArrayLike, *shape: int) -> np.ndarray:
        return np.array(np.broadcast_to(given, shape), float, order="C")

    measurements = Measurements(
        each(np.reshape(value, (count, m)), count, m),
        each(covariance, count, m, m),
        each(clutter, count),
        each(birth, count),
    )
    found = Estimates(np.arange(count), np.zeros(count), np.full((count, n), np.nan))
    if not count:
        return found
    firsts = np.searchsorted(scan, np.arange(len(scan_s) + 1))
    most = reduction.most_components
    room = 2 * most + 1 + int(np.diff(firsts).max()) * min(most + 1, 32)
    _filter(
        *model.steps(np.asarray(scan_s, float)),
        each(survival, len(scan_s)),
        each(detection, len(scan_s)),
        firsts,
        measurements,
        model.observation.argmax(axis=1),
        each(model.unseen_covariance, n, n),
        float(handed_over),
        float(reduction.prune_below),
        float(reduction.merge_within),
        (empty_mixture(most, n), empty_mixture(most, n), empty_mixture(room, n)),
        np.empty((n, n)),
        np.full(count, -1),
        found,
    )
    return found


@kernel
def _filter(
    transition: np.ndarray,
    noise: np.ndarray,
    step: np.ndarray,
    survival: np.ndarray,
    detection: np.ndarray,
    firsts: np.ndarray,
    measurements: Measurements,
    seen: np.ndarray,
    unseen: np.ndarray,
    handed_over: float,
    prune_below: float,
    merge_within: float,
    mixtures: tuple[Mixture, Mixture, Mixture],
    work: np.ndarray,
    last_fed: np.ndarray,
    found: Estimates,
) -> None:
    posterior, predicted, updated = mixtures
    count = firsts[0]  # zero, but not as a literal, which would compile each step twice
    for scan in range(len(step)):
        first, stop = firsts[scan], firsts[scan + 1]
        if count == 0 and first == stop:
            continue
        count = predict(posterior, count, transition[step[scan]], noise[step[scan]], survival[scan], predicted)
        count = update(
            predicted, count, measurements, first, stop, seen, unseen, detection[scan], prune_below, updated, work
        )
        if handed_over > 0:
            hand_over(updated, count, handed_over)
        count = merge(updated, count, merge_within, posterior, work)
        for at in range(count):  # heaviest first, so the likeliest pairing of target and measurement wins
            source, label = posterior.source[at], posterior.label[at]
            if source < 0 or found.weight[source] > 0:
                continue
            if last_fed[label] == scan:  # the target has branched: the lesser branch is a new one
                label = posterior.label[at] = source
            last_fed[label] = scan
            found.label[source], found.weight[source] = label, posterior.weight[at]
            for axis in range(len(unseen)):
                found.state[source, axis] = posterior.gaussian[at, 0, axis]
