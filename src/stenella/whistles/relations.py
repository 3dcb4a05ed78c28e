"""What the judge is told of each path's neighbours: duplicates, echoes, repeats, harmonics and parallel lines."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stenella.compiled import kernel
from stenella.whistles.combs import LEAST_SHARE, harmonic_share
from stenella.whistles.pieces import Pieces

_ECHO_ROWS = 45  # the latest echo that is looked for: 360 ms for dolphins
_CONTEXT_ROWS = 750  # and how far away another path still tells something: 6 s


class Relations(NamedTuple):
    """For each path, how the others bear on it."""

    covered: np.ndarray  # the share of it that lies on stronger paths
    echo_share: np.ndarray  # the most of it that lies on one earlier path, delayed;
    echo_of: np.ndarray  # that path, or itself;
    echo_rows: np.ndarray  # and the delay
    twin_miss: np.ndarray  # the least mean difference in bins from a path at another time, laid on it,
    twin: np.ndarray  # and that path, or itself
    harmonic_of: np.ndarray  # the lowest path of which it is a harmonic, or itself
    parallels: np.ndarray  # the number of paths that begin and end with it


def relate(paths: Pieces) -> Relations:
    """`paths` must be filled, and in order of their start."""
    zeros, own = np.zeros((4, len(paths))), np.tile(np.arange(len(paths)), (4, 1))
    found = Relations(zeros[0], zeros[1], own[0], zeros[2], zeros[3] + 8, own[1], own[2], 0 * own[3])
    covered, strength = np.zeros(len(paths.peaks.row)), paths.sum(expit(paths.peaks.logit))
    leeway = 1 + 0.8 * np.abs(paths.peaks.slope)  # bins; an echo's delay is not a whole number of rows
    _relate(paths.peaks.row[paths.first], paths.bounds, paths.peaks.bin, leeway, strength, covered, found)
    return found._replace(covered=paths.mean(covered))


@kernel
def _relate(
    start: np.ndarray,
    bounds: np.ndarray,
    bins: np.ndarray,
    leeway: np.ndarray,
    strength: np.ndarray,
    covered: np.ndarray,
    out: Relations,
) -> None:
    first = 0
    for one in range(len(start)):
        mine, room = bins[bounds[one] : bounds[one + 1]], leeway[bounds[one] : bounds[one + 1]]
        highest = 1.5
        while start[first] + bounds[first + 1] - bounds[first] < start[one] - _CONTEXT_ROWS:
            first += 1
        for other in range(first, len(start)):
            ahead = start[one] - start[other]  # my point `at` is in the row of their point `at + ahead`
            if -ahead > len(mine) + _CONTEXT_ROWS:
                break
            if other == one:
                continue
            theirs = bins[bounds[other] : bounds[other + 1]]
            low, high = max(-ahead, 0), min(len(mine), len(theirs) - ahead)
            if high <= low and abs(len(mine) - len(theirs)) <= 2 + len(mine) // 4:
                miss = 0.0
                for at in range(min(len(mine), len(theirs))):
                    miss += abs(mine[at] - theirs[at]) / min(len(mine), len(theirs))
                if miss < out.twin_miss[one]:
                    out.twin_miss[one], out.twin[one] = miss, other
            if high > low:
                if high - low > 0.7 * max(len(mine), len(theirs)):
                    out.parallels[one] += 1
                upper, lower = mine[low:high], theirs[low + ahead : high + ahead]
                ratio = upper[len(upper) // 2] / lower[len(upper) // 2]
                enough = len(upper) >= max(5, min(len(mine), len(theirs)) / 2)
                if enough and ratio > highest and harmonic_share(upper, lower) > LEAST_SHARE:
                    highest, out.harmonic_of[one] = ratio, other
                for at in range(low, high if strength[other] > strength[one] else low):
                    if abs(mine[at] - theirs[at + ahead]) < 2.5:
                        covered[bounds[one] + at] = 1
            for lag in range(max(ahead - len(theirs), 2), min(ahead + len(mine), _ECHO_ROWS)):
                low, high = max(lag - ahead, 0), min(len(mine), len(theirs) + lag - ahead)
                middle, near = (low + high) // 2, 0.0
                if high > low and abs(mine[middle] - theirs[middle + ahead - lag]) < 1.3 * room[middle]:
                    for at in range(low, high):
                        near += max(1 - ((mine[at] - theirs[at + ahead - lag]) / room[at]) ** 2, 0) / len(mine)
                if near > out.echo_share[one]:
                    out.echo_share[one], out.echo_of[one], out.echo_rows[one] = near, other, lag
