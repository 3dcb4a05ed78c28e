"""A call while it is being gathered, and the test of whether two such are one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenella.calls.array_view import ArrayView
from stenella.calls.traces import DOPPLER, ECHO_HOPS
from stenella.records import Arrival, Call, Contour, Kind, Lag

GAP_HOPS = 35  # the longest silence within a call
_NEAR_HOPS = 10  # delays further apart than this never agree, whatever their sigmas
_SHARP_HOPS = 1.5
_MOST_OF_CALL = 0.6  # a part that lasts this share of its call has about the same middle
_TURNING = 0.02  # radians a second, by which the bearing from a short pair changes


@dataclass(eq=False)
class CallHypothesis:
    """Times are those on the reference, which is the hydrophone that its first contour was traced on."""

    reference: int
    start_s: float
    end_s: float
    middle_s: float  # when its lags hold
    lags: dict[int, Lag]  # behind the reference
    seed: Contour  # the shape that was searched for

    def __post_init__(self) -> None:
        self.lags_s = {self.reference: 0.0} | {hydrophone: lag.delay_s for hydrophone, lag in self.lags.items()}
        # About the number of hydrophones that heard it, and a little more for sharp delays.
        self.quality = sum(lag.probability - 0.02 * math.log(lag.sigma_s) for lag in self.lags.values())

    def lags_from(self, hydrophone: int) -> dict[int, float]:
        return {other: lag_s - self.lags_s[hydrophone] for other, lag_s in self.lags_s.items() if other != hydrophone}

    def variance(self, hydrophone: int) -> float:
        return self.lags[hydrophone].sigma_s ** 2 if hydrophone in self.lags else 0.0

    def overlap_s(self, hydrophone: int, start_s: float, end_s: float) -> float:
        """Return how long it shares with a stretch on a hydrophone that heard it; minus the gap, if nothing."""
        return min(self.end_s, end_s - self.lags_s[hydrophone]) - max(self.start_s, start_s - self.lags_s[hydrophone])

    def adjoins(self, hydrophone: int, start_s: float, end_s: float, hop_s: float) -> bool:
        return hydrophone in self.lags_s and self.overlap_s(hydrophone, start_s, end_s) > -GAP_HOPS * hop_s

    def cover(self, start_s: float, end_s: float) -> None:
        self.start_s, self.end_s = min(self.start_s, start_s), max(self.end_s, end_s)

    def call(self, members: list[tuple[int, int]], kind: Kind) -> Call:
        return Call(self.start_s + min(self.lags_s.values()), tuple(members), self.arrivals(), kind)

    def at_middle(self, call: Call, contours: Sequence[Sequence[Contour]], view: ArrayView) -> Call:
        """Date a call that was timed by one of its parts at its own middle, allowing for the animal's motion since."""
        starts_s = (contours[each][at].start_s - self.lags_s[each] for each, at in call.contours if each in self.lags_s)
        start_s = min(self.start_s, *starts_s, self.seed.start_s)
        if self.seed.duration_s > _MOST_OF_CALL * (self.end_s - start_s):
            return call
        shift_s = (start_s + self.end_s) / 2 - self.middle_s
        moved_s = min(DOPPLER, _TURNING * view.reach_s) * shift_s / 4
        arrivals = (
            each._replace(time_s=each.time_s + shift_s, sigma_s=math.hypot(each.sigma_s, moved_s))
            for each in call.arrivals
        )
        return replace(call, arrivals=tuple(arrivals))

    def arrivals(self) -> tuple[Arrival, ...]:
        """The reference is the loudest, so it is given half the variance of its best pair."""
        own = min(lag.sigma_s for lag in self.lags.values()) ** 2 / 2
        others = (
            Arrival(hydrophone, self.middle_s + lag.delay_s, math.sqrt(lag.sigma_s**2 - own), lag.probability)
            for hydrophone, lag in self.lags.items()
        )
        return tuple(sorted([Arrival(self.reference, self.middle_s, math.sqrt(own), 1.0), *others]))


def offset_if_same(
    first: CallHypothesis, second: CallHypothesis, view: ArrayView, *, linked: bool = False
) -> float | None:
    """Return what to take from the second's times to get the first's, if they adjoin and come from one position.

    Sounds that the tracer has `linked` as parts of one call need not adjoin.

    A minority of the hydrophones may disagree, since either sound may have taken an echo there.
    """
    shared = [hydrophone for hydrophone in first.lags_s if hydrophone in second.lags_s]
    if len(shared) < 2:
        return None
    stretch = shared[0], second.start_s + second.lags_s[shared[0]], second.end_s + second.lags_s[shared[0]]
    if not (linked or first.adjoins(*stretch, view.hop_s)):
        return None
    offset_s = np.array([first.lags_s[each] - second.lags_s[each] for each in shared])
    if np.diff(np.sort(offset_s)).min() > _NEAR_HOPS * view.hop_s:
        return None
    variance = np.array([first.variance(each) + second.variance(each) for each in shared])
    greatest_s = view.greatest_s[shared][:, shared]
    moved_s = np.minimum(DOPPLER, _TURNING * greatest_s) * abs(second.middle_s - np.median(offset_s) - first.middle_s)
    apart_s = np.abs(offset_s - offset_s[:, None])
    agree = apart_s <= 3 * np.sqrt(variance + variance[:, None]) + moved_s
    if not agree.all(axis=1).any():  # a vague agreement cannot outvote a dissent
        agree &= apart_s < _SHARP_HOPS * view.hop_s
    best = agree.sum(axis=1).argmax()
    if (count := agree[best].sum()) < max(2, 0.6 * len(shared)):
        return None
    # One delay in common proves little beside a gross misfit, or on a short pair, where animals share bearings.
    short = greatest_s[best][agree[best]].max() < ECHO_HOPS * view.hop_s
    at_once = first.overlap_s(*stretch) > (second.end_s - second.start_s) / 2
    if count == 2 and (apart_s.max() > ECHO_HOPS * view.hop_s or (short and at_once and not linked)):
        return None
    return float(offset_s[best])
