"""A call while it is being gathered, and the test of whether two such are one."""

import math
from dataclasses import dataclass

import numpy as np

from stenella.calls.pairs import pair_delays
from stenella.calls.span import Span
from stenella.calls.traces import ECHO_HOPS
from stenella.records import Call, Kind, Lag

GAP_HOPS = 35  # the longest silence within a call
_DOPPLER = 0.004  # the fastest that a delay changes between distant hydrophones: 3 m/s towards one, away from another
_TURNING = 0.02  # radians a second, by which the bearing from a short pair changes


@dataclass(eq=False)
class Sound:
    """Times are those on the reference, which is the hydrophone that its first contour was traced on."""

    reference: int
    start_s: float
    end_s: float
    middle_s: float  # when its lags hold
    lags: dict[int, Lag]  # behind the reference

    def __post_init__(self) -> None:
        self.lags_s = {self.reference: 0.0} | {hydrophone: lag.delay_s for hydrophone, lag in self.lags.items()}
        # About the number of hydrophones that heard it, and a little more for sharp delays.
        self.quality = sum(lag.probability - 0.02 * math.log(lag.sigma_s) for lag in self.lags.values())

    def overlap_s(self, hydrophone: int, start_s: float, end_s: float) -> float:
        """Return how long it shares with a stretch on a hydrophone that heard it; minus the gap, if nothing."""
        return min(self.end_s, end_s - self.lags_s[hydrophone]) - max(self.start_s, start_s - self.lags_s[hydrophone])

    def adjoins(self, hydrophone: int, start_s: float, end_s: float, hop_s: float) -> bool:
        return hydrophone in self.lags_s and self.overlap_s(hydrophone, start_s, end_s) > -GAP_HOPS * hop_s

    def cover(self, start_s: float, end_s: float) -> None:
        self.start_s, self.end_s = min(self.start_s, start_s), max(self.end_s, end_s)

    def call(self, members: list[tuple[int, int]], kind: Kind) -> Call:
        delays = pair_delays(self.lags, self.reference, self.middle_s)
        return Call(self.start_s + min(self.lags_s.values()), tuple(members), delays, kind)


def offset_if_same(first: Sound, second: Sound, span: Span) -> float | None:
    """Return what to take from the second's times to get the first's, if they adjoin and come from one place.

    One hydrophone may disagree by an echo's lag.
    """
    shared = [hydrophone for hydrophone in first.lags_s if hydrophone in second.lags_s]
    if len(shared) < 2:
        return None
    lag_s = second.lags_s[shared[0]]
    if not first.adjoins(shared[0], second.start_s + lag_s, second.end_s + lag_s, span.hop_s):
        return None
    offset_s = np.array([first.lags_s[each] - second.lags_s[each] for each in shared])
    if np.diff(np.sort(offset_s)).min() > 10 * span.hop_s:
        return None
    variance = np.array(
        [sum(sound.lags[each].sigma_s ** 2 for sound in (first, second) if each in sound.lags) for each in shared]
    )
    greatest_s = span.greatest_s[shared][:, shared]
    moved_s = np.minimum(_DOPPLER, _TURNING * greatest_s) * abs(second.middle_s - np.median(offset_s) - first.middle_s)
    apart_s = np.abs(offset_s - offset_s[:, None])
    agree = apart_s <= 3 * np.sqrt(variance + variance[:, None]) + moved_s
    count = agree.sum(axis=1)
    best = count.argmax()
    if count[best] < max(2, 0.6 * len(shared)):
        return None
    if count[best] == 2:  # one delay in common, which proves little on a short pair
        if apart_s.max() > ECHO_HOPS * span.hop_s:
            return None
        overlap_s = first.overlap_s(shared[0], second.start_s + lag_s, second.end_s + lag_s)
        if greatest_s[best][agree[best]].max() < ECHO_HOPS * span.hop_s and overlap_s > 0.5 * (
            second.end_s - second.start_s
        ):
            return None
    return float(offset_s[best])
