"""From one arrival on each hydrophone to a delay on each pair."""

import math
from itertools import combinations

from stenella.records import Delay, Lag, PairDelay


def pair_delays(lags: dict[int, Lag], reference: int, time_s: float) -> tuple[PairDelay, ...]:
    """Return every pair's delay from `lags` behind the reference, which the call's middle reached at `time_s`.

    Loops close exactly. The reference is the loudest, so it is given half the variance of its best pair.
    """
    if not lags:
        return ()
    own = min(lag.sigma_s for lag in lags.values()) ** 2 / 2
    arrivals = {hydrophone: (lag.delay_s, lag.sigma_s**2 - own, lag.probability) for hydrophone, lag in lags.items()}
    arrivals[reference] = (0.0, own, 1.0)
    return tuple(
        PairDelay(first, second, time_s + a[0], Delay(b[0] - a[0], math.sqrt(a[1] + b[1]), a[2] * b[2]))
        for (first, a), (second, b) in combinations(sorted(arrivals.items()), 2)
    )
