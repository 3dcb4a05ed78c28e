"""From time differences of arrival (TDOAs) on any pairs to one time of arrival on each hydrophone.

A call's TDOAs share its arrivals, so they are correlated: the six pairs of four hydrophones give three independent
TDOAs. Solving for the arrivals first counts each once, and exposes any TDOA that fails to close a loop.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stenella.positions.arrivals import Arrivals

_OPEN_LOOP_SIGMAS = 4.5
_MOST_CELLS = 2_000_000  # in one batch of small matrices


@dataclass(frozen=True, slots=True)
class Pairs:
    """A row for each call on each pair. Calls and hydrophones are counted from 0."""

    call: np.ndarray
    time_s: np.ndarray
    reference: np.ndarray
    hydrophone: np.ndarray
    delay_s: np.ndarray
    sigma_s: np.ndarray


def arrivals_from(pairs: Pairs, calls: int, delay_rate: np.ndarray) -> Arrivals:
    """Solve each call's graph of TDOAs by least squares, dropping those that the rest contradict.

    Pairs that were timed at different moments of a call disagree, because the animal moved. `delay_rate` is the sigma
    of the rate at which that changes each TDOA, in seconds a second.
    """
    width = int(max(pairs.reference.max(initial=0), pairs.hydrophone.max(initial=0))) + 1
    nodes, ends = np.unique(
        np.tile(pairs.call, 2) * width + np.r_[pairs.reference, pairs.hydrophone], return_inverse=True
    )
    graph = _Graph(nodes // width, ends.reshape(2, -1), pairs, calls)
    used = np.ones(len(pairs.call), bool)
    graph.solve(used)
    motion_s = delay_rate * _call_times(pairs, graph.after_s[graph.ends[0]], calls)[1]
    graph.pairs = replace(pairs, sigma_s=np.hypot(pairs.sigma_s, motion_s))
    graph.solve(np.isin(pairs.call, pairs.call[np.abs(motion_s) > 0.1 * pairs.sigma_s]))

    in_loops = graph.misfit[np.isfinite(graph.misfit)]
    closure = max(np.median(in_loops) / 0.6745, 1) if len(in_loops) >= 15 else 1  # the typical misfit, in sigmas
    while (open_loop := used & (graph.misfit > _OPEN_LOOP_SIGMAS * closure)).any():
        worst = np.zeros(calls)
        np.maximum.at(worst, pairs.call[open_loop], graph.misfit[open_loop])
        used &= ~(open_loop & (graph.misfit > worst[pairs.call] * (1 - 1e-3)))  # all of a loop, if none stands out
        graph.solve(used & (worst[pairs.call] > 0))

    links = coo_array((np.ones(used.sum(), bool), tuple(graph.ends[:, used])), shape=(len(nodes), len(nodes)))
    component = connected_components(links, directed=False)[1]
    component = component - component[graph.first[graph.call]]
    call_s = _call_times(pairs, graph.after_s[graph.ends[0]], calls)[0]
    arrivals = Arrivals(call_s, graph.call, nodes % width, graph.after_s, closure**2 * graph.variance, component)
    return arrivals.where(np.bincount(graph.ends[:, used].ravel(), minlength=len(nodes)) > 0)


class _Graph:
    """Arrivals are the nodes and delays the edges. Calls with equally many nodes are solved as one batch."""

    def __init__(self, call: np.ndarray, ends: np.ndarray, pairs: Pairs, calls: int) -> None:
        self.call, self.ends, self.pairs = call, ends, pairs
        self.counts = np.bincount(call, minlength=calls)
        self.first = np.cumsum(self.counts) - self.counts
        self.after_s, self.variance = np.zeros((2, len(call)))
        self.misfit = np.full(len(pairs.call), np.nan)  # in sigmas; NaN for an edge in no loop

    def solve(self, chosen: np.ndarray) -> None:
        edges = np.flatnonzero(chosen)
        edges = edges[np.argsort(self.pairs.call[edges], kind="stable")]
        sizes = self.counts[self.pairs.call[edges]]
        for size in np.unique(sizes):
            alike = edges[sizes == size]
            index = np.unique(self.pairs.call[alike], return_inverse=True)[1]
            batch = index // (_MOST_CELLS // size**2 + 1)
            for part in np.split(alike, np.flatnonzero(np.diff(batch)) + 1):
                self._solve_batch(part, size)

    def _solve_batch(self, edges: np.ndarray, size: int) -> None:
        calls, which = np.unique(self.pairs.call[edges], return_inverse=True)
        start, end = self.ends[:, edges] - self.first[calls][which]
        delay_s, variance = self.pairs.delay_s[edges], self.pairs.sigma_s[edges] ** 2
        nodes, diagonal = self.first[calls][:, None] + np.arange(size), np.arange(size)

        def normal_equations(weight: np.ndarray, value: np.ndarray, sign: int) -> tuple[np.ndarray, np.ndarray]:
            """Of node[end] + sign × node[start] = value."""
            links = np.bincount((which * size + start) * size + end, weight, len(calls) * size**2)
            links = links.reshape(-1, size, size) + links.reshape(-1, size, size).swapaxes(1, 2)
            matrix = sign * links
            matrix[:, diagonal, diagonal] = links.sum(2)
            known = np.bincount(
                np.r_[which * size + end, which * size + start],
                np.r_[weight * value, sign * weight * value],
                nodes.size,
            )
            return matrix, known.reshape(-1, size, 1)

        matrix, known = normal_equations(1 / variance, delay_s, -1)
        matrix[:, diagonal, diagonal] = (
            matrix[:, diagonal, diagonal] * (1 + 1e-10) + 1e-12
        )  # fixes each component's time
        inverse = np.linalg.inv(matrix)
        after_s = np.linalg.solve(matrix, known)
        after_s = (after_s + np.linalg.solve(matrix, known - matrix @ after_s))[..., 0]
        explained = (
            inverse[which, start, start]
            + inverse[which, end, end]
            - inverse[which, start, end]
            - inverse[which, end, start]
        )
        left = np.where(variance - explained > 1e-3 * variance, variance - explained, np.nan)
        self.misfit[edges] = np.abs(delay_s - after_s[which, end] + after_s[which, start]) / np.sqrt(left)
        self.after_s[nodes] = after_s

        # A delay's variance is the sum of its arrivals'. Where that leaves a choice, the best pair shares equally.
        half = np.full(nodes.shape, 1.0)
        np.minimum.at(half, (np.tile(which, 2), np.r_[start, end]), np.tile(variance / 2, 2))
        matrix, known = normal_equations(variance**-2, variance, 1)
        matrix[:, diagonal, diagonal] += 1e-3 / half**2
        shares = np.linalg.solve(matrix, known + 1e-3 / half[..., None])[..., 0]
        self.variance[nodes] = shares.clip(0.05 * half, 2 * half)


def _call_times(pairs: Pairs, reference_after_s: np.ndarray, calls: int) -> tuple[np.ndarray, np.ndarray]:
    """Return when each call's arrivals count from, and how much later in the call each pair was timed.

    A call that has one time on all its rows was timed at one moment.
    """
    rows = np.bincount(pairs.call, minlength=calls).clip(1)
    own_s = pairs.time_s - reference_after_s
    call_s = np.bincount(pairs.call, own_s, calls) / rows
    mean_s = np.bincount(pairs.call, pairs.time_s, calls) / rows
    timed = np.bincount(pairs.call, np.abs(pairs.time_s - mean_s[pairs.call]), calls) > 1e-6
    return call_s, (own_s - call_s[pairs.call]) * timed[pairs.call]
