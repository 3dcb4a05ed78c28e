"""Group paths into calls, and say what each call is and how surely.

A graph network gives every pair of neighbouring paths the odds that they are one call, and corrects the judge's opinion
of each path by its company. The calls are then found by greedy additive edge contraction: Keuper et al. (2015),
"Efficient decomposition of image and mesh graphs by lifted multicuts".
"""

import heapq
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from stenella import weights
from stenella.whistles.graph import Graph

CLASSES = (None, "whistle", "machine", "pulsed")  # of a path; None is noise, an echo or a second trace of a line
_LINK_BIAS = 1.5  # added to each link's logit, since a call counted twice is worse than two counted once
_PULSED_BIAS = 1.5  # added for a path that touches a pulsed call, since real ones have more parts than simulated ones
_NOISE_BIAS = 0.45  # added to the logit that a path is nothing, since calls are rarer at sea than in training
_SUREST_LOGIT = 4.0
_ONE_LINE_LOGIT = 3.0  # two paths that touch, with a link this sure, are one contour; tuned on simulated choruses


class Groups(NamedTuple):
    call: np.ndarray  # (path,) a number that the paths of one call share
    line: np.ndarray  # (path,) a number shared by paths that surely run on into each other, across a step or a fade
    probabilities: np.ndarray  # (path, class)


def group_paths(graph: Graph, model: Path) -> Groups:
    classes, links = weights.session(model).run(None, graph._asdict())
    probabilities = softmax(classes + np.array([_NOISE_BIAS, 0, 0, 0]), axis=1)
    trust = 1.05 - probabilities[:, 0]
    pulsed = probabilities[graph.stronger, CLASSES.index("pulsed")] * graph.touching()
    gain = (
        (links + _LINK_BIAS + _PULSED_BIAS * pulsed).clip(-_SUREST_LOGIT, _SUREST_LOGIT)
        * trust[graph.stronger]
        * trust[graph.weaker]
    )
    sure = graph.touching() & (links > _ONE_LINE_LOGIT)
    line = _components(len(classes), graph.stronger[sure], graph.weaker[sure])
    return Groups(contract_edges(len(classes), graph.stronger, graph.weaker, gain), line, probabilities)


def _components(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return connected_components(coo_array((np.ones(len(one)), (one, other)), (count, count)))[1]


def contract_edges(count: int, one: np.ndarray, other: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Label `count` nodes by merging the two groups whose edges add up to most, while that is positive."""
    attract = gain > 0
    component = _components(count, one[attract], other[attract])
    inside = (component[one] == component[other]) & (one != other)
    doubtful = np.isin(component, component[one[inside & ~attract]])  # The other components stay whole.
    edges = np.flatnonzero(inside & doubtful[one])
    between: dict[int, dict[int, float]] = defaultdict(dict)
    queue = list(zip((-gain[edges]).tolist(), one[edges].tolist(), other[edges].tolist(), strict=True))
    for loss, first, second in queue:
        between[first][second] = between[second][first] = -loss
    heapq.heapify(queue)
    label = np.arange(count)
    while queue and queue[0][0] < 0:
        loss, first, second = heapq.heappop(queue)
        if between[first].get(second) == -loss:
            kept, gone = (first, second) if len(between[first]) >= len(between[second]) else (second, first)
            label[gone] = kept
            for third, added in between.pop(gone).items():
                del between[third][gone]
                if third != kept:
                    total = between[kept][third] = between[third][kept] = between[kept].get(third, 0) + added
                    heapq.heappush(queue, (-total, kept, third))
    while (label != label[label]).any():
        label = label[label]
    return np.where(doubtful, label, count + component)
