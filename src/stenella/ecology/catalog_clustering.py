"""Group outlines into types: agglomerative clustering with average linkage, cut where groups stand out most.

No one distance parts types from one-offs. Simple sweeps form a continuum, in which close neighbours mean nothing, while
an elaborate whistle is recognised at a far greater distance. So a type is a branch of the dendrogram whose members are
much closer to each other than to the calls around them, as with the stable clusters of HDBSCAN (Campello et al., 2013).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stenella.ecology.catalog_distance import Outlines, nearest

ALIKE = 1.0  # the greatest mean distance between two parts of a type of simple sweeps
_LOOSEST = 1.4  # that of an elaborate type; real renditions of one pilot whale call lie up to 1.3 apart
_STAGES = (0.35, 0.5, 0.6, 0.7, 0.8, 0.9, 1.05, 1.2, 1.4, 1.6, 1.8)  # closer groups merge first
_ISOLATED = 1.9  # the distance to its surroundings of a group that never merges; one with none so near is set aside
_NEIGHBOURS = 12
_PAIRS = 8
_SAME = 0.5  # closer than this, distances say no more than the tracer's errors
_LEAST_CONTRAST = 0.2  # groups in a continuum show this much by chance
_LEAST_EVIDENCE = 0.45  # so a pair must be about twice as close to each other as to anything else


class Merge(NamedTuple):
    """A node of the dendrogram. The calls are nodes 0 to n - 1, and merges are numbered on from there."""

    first: int
    second: int
    distance: float


def cluster(outlines: Outlines, tolerance: float = 1.0) -> list[np.ndarray]:
    """Return the members of each group, the largest first. A call that is like no other is a group of one."""
    return cut(dendrogram(outlines, tolerance), outlines.sweeps())


def greatest_distance(sweeps: float) -> float:
    """How far apart the parts of a type may be. The more sweeps a contour has, the less likely is a chance likeness."""
    return min(ALIKE * sweeps**0.5, _LOOSEST)


def dendrogram(outlines: Outlines, tolerance: float) -> list[Merge]:
    """Merge groups in rounds, at a cost near linear. Distances are in units of `tolerance`.

    A group is compared only with its nearest neighbours in `Outlines.embedding`, and by a few pairs of their members.
    """
    rng, points = np.random.default_rng(0), outlines.embedding()
    groups = {index: np.array([index]) for index in range(len(points))}
    centres, active, known = dict(enumerate(points)), list(groups), dict[tuple[int, int], float]()
    stages, merges = list(_STAGES), list[Merge]()
    while stages and len(active) > 1:
        located = np.array([centres[each] for each in active])
        others = np.array(active)[nearest(located, located, _NEIGHBOURS + 1)]
        pairs = {(min(a, b), max(a, b)) for a, row in zip(active, others.tolist(), strict=True) for b in row if a != b}
        new = sorted(pairs - known.keys())
        linkages = _linkage(outlines, [(groups[a], groups[b]) for a, b in new], rng) / tolerance
        known |= dict(zip(new, linkages.tolist(), strict=True))
        hopeful, before = {each for pair in known if known[pair] < _ISOLATED for each in pair}, len(merges)
        for distance, (a, b) in sorted((each, pair) for pair, each in known.items() if each <= stages[0]):
            if a in groups and b in groups:
                node = len(points) + len(merges)
                groups[node] = np.concatenate([groups.pop(a), groups.pop(b)])
                centres[node] = points[groups[node]].mean(axis=0)
                merges.append(Merge(a, b, distance))
                hopeful.add(node)
        known = {(a, b): each for (a, b), each in known.items() if a in groups and b in groups}
        active = [each for each in groups if each in hopeful]
        if len(merges) - before <= len(active) // 100:  # stragglers can wait for the next stage
            stages.pop(0)
    return merges


def cut(merges: Sequence[Merge], sweeps: np.ndarray) -> list[np.ndarray]:
    """Choose the disjoint branches with the most evidence in all, and return their calls and each other call alone.

    A branch of n calls has the evidence (n - 1) log(distance to its surroundings / mean distance within it). Its
    surroundings are where it has merged with as many calls again. `sweeps` has an entry for each call.
    """
    count, nodes = len(sweeps), len(sweeps) + len(merges)
    sizes, summed, swept, parents = [1] * count, [0.0] * count, sweeps.tolist(), [-1] * nodes
    for node, (first, second, distance) in enumerate(merges, count):
        sizes.append(sizes[first] + sizes[second])
        summed.append(summed[first] + summed[second] + distance * sizes[first] * sizes[second])
        swept.append(swept[first] + swept[second])
        parents[first] = parents[second] = node
    best, is_type = [0.0] * nodes, [False] * nodes
    for node, (first, second, distance) in enumerate(merges, count):
        size, around = sizes[node], parents[node]
        while around >= 0 and sizes[around] < 2 * size:
            around = parents[around]
        outside = merges[around - count].distance if around >= 0 else _ISOLATED
        contrast = np.log(np.hypot(outside, _SAME) / np.hypot(2 * summed[node] / size / (size - 1), _SAME))
        is_alike = distance <= greatest_distance(swept[node] / size)
        evidence = (size - 1) * (contrast - _LEAST_CONTRAST) - _LEAST_EVIDENCE if is_alike else -np.inf
        is_type[node], best[node] = evidence > best[first] + best[second], max(evidence, best[first] + best[second])
    labels = np.arange(nodes)
    for node in range(nodes - 1, -1, -1):
        if parents[node] >= 0 and is_type[labels[parents[node]]]:
            labels[node] = labels[parents[node]]
    order = np.argsort(labels[:count], kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if count else []
    return sorted(groups, key=lambda each: (-len(each), each[0]))


def match(
    outlines: Outlines, groups: Sequence[np.ndarray], types: Sequence[np.ndarray], tolerance: float
) -> np.ndarray:
    """The index of the type that each group is nearest to, or -1 if it is like none."""
    if not (groups and types):
        return np.full(len(groups), -1)
    points = outlines.embedding()
    of_types, of_groups = (np.array([points[members].mean(axis=0) for members in each]) for each in (types, groups))
    rivals = nearest(of_types, of_groups, _NEIGHBOURS // 2)
    pairs = [(group, types[each]) for group, row in zip(groups, rivals, strict=True) for each in row]
    distances = _linkage(outlines, pairs, np.random.default_rng(0)).reshape(rivals.shape)
    sweeps = outlines.sweeps()
    limits = [tolerance * greatest_distance(sweeps[members].mean()) for members in groups]
    return np.where(distances.min(axis=1) <= limits, rivals[np.arange(len(groups)), distances.argmin(axis=1)], -1)


def distances_within(
    outlines: Outlines, groups: Sequence[np.ndarray], company: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """For each group, its members' average distances from the calls in its `company`, other than themselves."""
    pairs = []
    for group, others in zip(groups, company, strict=True):
        some = others[:: len(others) // (2 * _PAIRS) + 1]
        pairs += [(np.array([call]), some[some != call]) for call in group]
    distances = _linkage(outlines, pairs, np.random.default_rng(0))
    return np.split(distances, np.cumsum([len(each) for each in groups]))[:-1]


def _linkage(
    outlines: Outlines, pairs: Sequence[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator
) -> np.ndarray:
    """The mean distance between the members of each pair of groups: of all, or of `_PAIRS` spread evenly over them."""
    if not pairs:
        return np.empty(0)
    sizes = np.array([(len(first), len(second)) for first, second in pairs])
    starts = (np.cumsum(sizes) - sizes.ravel()).reshape(-1, 2)
    members = np.concatenate([group for pair in pairs for group in pair])
    counts = np.minimum(sizes.prod(axis=1), _PAIRS)
    owner = np.arange(len(pairs)).repeat(counts)
    nth = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    # Systematic sampling from the table of all their pairs, which takes each once if there are few.
    cell = ((nth + rng.random(len(owner))) * (sizes.prod(axis=1) / counts)[owner]).astype(int)
    rows, columns = np.divmod(cell, sizes[owner, 1])
    distances = outlines.distances(members[starts[owner, 0] + rows], members[starts[owner, 1] + columns])
    return np.bincount(owner, distances) / counts
