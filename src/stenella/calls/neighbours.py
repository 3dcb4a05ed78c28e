"""Which hydrophones to try next, once one has heard a call."""

import numpy as np

_NEAREST = 6  # on a hexagonal grid, the whole first ring


def neighbours(apart: np.ndarray, live: np.ndarray) -> list[list[int]]:
    """Return each hydrophone's live neighbours, nearest first, from the distances (hydrophone, hydrophone) between all.

    They are its six nearest, and any with no third hydrophone in the circle between the two (Gabriel and Sokal 1969).
    The second kind always joins the whole array, however it is clustered.
    """
    squared = np.where(live & live[:, None], apart**2, np.inf)
    np.fill_diagonal(squared, np.inf)
    found = []
    for row in squared:
        order = np.argsort(row, kind="stable")[: np.isfinite(row).sum()]
        unblocked = (row + squared[order]).min(axis=1, initial=np.inf) >= row[order]
        found.append(order[unblocked | (np.arange(len(order)) < _NEAREST)].tolist())
    return found
