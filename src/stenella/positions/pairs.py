"""From delays on any pairs to one arrival time on each hydrophone.

A call's delays share its arrivals, so they are correlated: six pairs of four hydrophones hold three facts, not six.
Solving for the arrivals first counts each once, and shows up any delay that fails to close a loop.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from stenella.positions.solver import Arrivals

_OPEN_LOOP_SIGMAS = 4.5
_MOST_CELLS = 2_000_000  # in one batch of small matrices


@dataclass(frozen=True, slots=True)
class Delays:
    """A row for each call on each pair. Calls and hydrophones are counted from 0."""

    call: np.ndarray
    time_s: np.ndarray
    reference: np.ndarray
    hydrophone: np.ndarray
    delay_s: np.ndarray
    sigma_s: np.ndarray  # NaN if unknown

    def where(self, keep: np.ndarray) -> "Delays":
        return Delays(*(getattr(self, column.name)[keep] for column in fields(self)))


class Joined(NamedTuple):
    arrivals: Arrivals
    lateness_s: np.ndarray  # (delay,) how far after the call's common instant each was measured
    closure: float  # the typical misfit round loops, in sigmas; NaN if there are too few loops to tell


def join(delays: Delays, calls: int, *, strict: bool = True) -> Joined:
    """Solve each call's graph of delays by least squares, dropping those that the rest contradict if `strict`."""
    width = int(max(delays.reference.max(initial=0), delays.hydrophone.max(initial=0))) + 1
    nodes, ends = np.unique(
        np.tile(delays.call, 2) * width + np.r_[delays.reference, delays.hydrophone], return_inverse=True
    )
    graph = _Graph(nodes // width, ends.reshape(2, -1), delays, calls)
    used = np.ones(len(delays.call), bool)
    graph.solve(used)
    in_loops = graph.misfit[np.isfinite(graph.misfit)]
    closure = float(np.median(in_loops) / 0.6745) if len(in_loops) >= 15 else np.nan
    while strict and (open_loop := used & (graph.misfit > _OPEN_LOOP_SIGMAS * np.fmax(closure, 1))).any():
        worst = np.zeros(calls)
        np.maximum.at(worst, delays.call[open_loop], graph.misfit[open_loop])
        used &= ~(open_loop & (graph.misfit > worst[delays.call] * (1 - 1e-3)))  # all of a loop, if none stands out
        graph.solve(used & (worst[delays.call] > 0))

    start, end = graph.ends[:, used]
    heard = np.isin(np.arange(len(nodes)), graph.ends[:, used])
    call_s, lateness_s = _instants(delays, graph.after_s[graph.ends[0]], calls)
    arrivals = Arrivals(call_s, graph.call, nodes % width, graph.after_s, graph.variance, _islands(graph, start, end))
    arrivals = arrivals.where(heard)
    # Error that shows round loops belongs to single pairs, and averages down over the spare ones.
    own = min(np.nan_to_num(closure) ** 2, 1.0)
    spare = arrivals.delay_counts / np.bincount(delays.call[used], minlength=calls).clip(1)
    arrivals.variance[:] *= 1 - own + own * spare[arrivals.call]
    return Joined(arrivals, lateness_s, closure)


class _Graph:
    """Arrivals are the nodes and delays the edges. Calls with equally many nodes are solved as one batch."""

    def __init__(self, call: np.ndarray, ends: np.ndarray, delays: Delays, calls: int) -> None:
        self.call, self.ends, self.delays = call, ends, delays
        self.counts = np.bincount(call, minlength=calls)
        self.first = np.cumsum(self.counts) - self.counts
        self.after_s, self.variance = np.zeros((2, len(call)))
        self.misfit = np.full(len(delays.call), np.nan)  # in sigmas; NaN for an edge in no loop

    def solve(self, chosen: np.ndarray) -> None:
        edges = np.flatnonzero(chosen)
        edges = edges[np.argsort(self.delays.call[edges], kind="stable")]
        sizes = self.counts[self.delays.call[edges]]
        for size in np.unique(sizes):
            alike = edges[sizes == size]
            place = np.unique(self.delays.call[alike], return_inverse=True)[1]
            batch = place // (_MOST_CELLS // size**2 + 1)
            for part in np.split(alike, np.flatnonzero(np.diff(batch)) + 1):
                self._solve_batch(part, size)

    def _solve_batch(self, edges: np.ndarray, size: int) -> None:
        calls, which = np.unique(self.delays.call[edges], return_inverse=True)
        start, end = self.ends[:, edges] - self.first[calls][which]
        delay_s, variance = self.delays.delay_s[edges], self.delays.sigma_s[edges] ** 2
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
        matrix[:, diagonal, diagonal] = matrix[:, diagonal, diagonal] * (1 + 1e-10) + 1e-12  # pins each island's time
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


def _islands(graph: _Graph, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    island = np.arange(len(graph.call))
    while (island[start] != island[end]).any():
        np.minimum.at(island, np.r_[start, end], np.tile(np.minimum(island[start], island[end]), 2))
    return island - graph.first[graph.call]


def _instants(delays: Delays, reference_after_s: np.ndarray, calls: int) -> tuple[np.ndarray, np.ndarray]:
    """When each call's arrivals count from, and each delay's lateness. One time on all rows is no lateness."""
    rows = np.bincount(delays.call, minlength=calls).clip(1)
    own_s = delays.time_s - reference_after_s
    call_s = np.bincount(delays.call, own_s, calls) / rows
    mean_s = np.bincount(delays.call, delays.time_s, calls) / rows
    timed = np.bincount(delays.call, np.abs(delays.time_s - mean_s[delays.call]), calls) > 1e-6
    return call_s, (own_s - call_s[delays.call]) * timed[delays.call]
