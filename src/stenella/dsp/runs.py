"""Where in a series a sound lasts."""

import numpy as np


def best_run(gains: np.ndarray) -> slice:
    """The run of consecutive gains that adds up to most. It is empty if none is positive."""
    total = np.append(0, np.cumsum(gains))
    stop = int((total - np.minimum.accumulate(total)).argmax())
    return slice(int(total[: stop + 1].argmin()), stop)
