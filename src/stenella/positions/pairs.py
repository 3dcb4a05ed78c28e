"""From time differences of arrival (TDOAs) on any pairs to one time of arrival on each hydrophone.

A call's TDOAs share its arrivals, so they are correlated: the six pairs of four hydrophones give three independent
TDOAs. Solving for the arrivals first counts each once, and exposes any TDOA that fails to close a loop.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from stenella.positions.arrivals import Arrivals

_OPEN_LOOP_SIGMAS = 4.5


class Pairs(NamedTuple):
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
    nodes, ends = np.unique(pairs.call * width + np.stack([pairs.reference, pairs.hydrophone]), return_inverse=True)
    call, ends, count = nodes // width, ends.reshape(2, -1), len(pairs.call)
    edges = np.tile([-1.0, 1.0], count), ends.T.ravel(), 2 * np.arange(count + 1)
    graph, rows = sparse.csr_array(edges, shape=(count, len(nodes))), np.bincount(pairs.call, minlength=calls).clip(1)

    after_s = _least_squares(graph, pairs.delay_s, np.ones(count))
    began_s = pairs.time_s - after_s[ends[0]]
    call_s, mean_s = (np.bincount(pairs.call, each, calls) / rows for each in (began_s, pairs.time_s))
    timed = np.bincount(pairs.call, np.abs(pairs.time_s - mean_s[pairs.call]), calls) > 1e-6  # or all at one moment
    variance = pairs.sigma_s**2 + (delay_rate * (began_s - call_s[pairs.call]) * timed[pairs.call]) ** 2

    used, closure = np.ones(count, bool), 0.0
    while True:
        after_s = _least_squares(graph, pairs.delay_s, used / variance, after_s)
        component = connected_components(graph[used].T @ graph[used], directed=False)[1]
        edge_count = np.bincount(component[ends[0]], used, len(nodes))[component[ends[0]]]
        loops = edge_count - np.bincount(component)[component[ends[0]]] + 1
        misfit = np.abs(pairs.delay_s - graph @ after_s) * np.sqrt(used * edge_count / loops.clip(1) / variance)
        closure = closure or (max(np.median(misfit[loops > 0]) / 0.6745, 1) if np.sum(loops > 0) >= 15 else 1)
        worst = np.full(calls, _OPEN_LOOP_SIGMAS * closure)
        np.maximum.at(worst, pairs.call, misfit)
        rival = np.where(loops == 1, 0, 0.999) * worst[pairs.call]  # no TDOA stands out in a lone loop, so all go
        if not (wrong := misfit > np.maximum(rival, _OPEN_LOOP_SIGMAS * closure)).any():
            break
        used &= ~wrong

    # A delay's variance is the sum of its arrivals'. Where that leaves a choice, the best pair shares equally.
    half = np.ones(len(nodes))
    np.minimum.at(half, ends.ravel(), np.tile(variance / 2, 2))
    shares = _least_squares(abs(graph), variance, used / variance**2, half, 1e-3).clip(0.05 * half, 2 * half)
    component -= component[np.searchsorted(call, call)]
    arrivals = Arrivals(call_s, call, nodes % width, after_s, closure**2 * shares, component)
    return arrivals.where(abs(graph).T @ used > 0)


def _least_squares(
    graph: sparse.csr_array, value: np.ndarray, weight: np.ndarray, start: np.ndarray | None = None, pull: float = 1e-9
) -> np.ndarray:
    """Solve `graph @ x = value`. A slight `pull` towards `start` settles what the equations leave open."""
    normal = graph.T @ (graph * weight[:, None]).tocsr()
    start = np.zeros(graph.shape[1]) if start is None else start
    normal = (normal + sparse.diags_array(pull * normal.diagonal() + 1e-30)).tocsc()
    return start + splu(normal, "NATURAL").solve(graph.T @ (weight * (value - graph @ start)))
