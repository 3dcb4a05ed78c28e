"""One hydrophone's contours, and which sound each of their points belongs to.

Points are owned one by one because a tracer can run from one whistle onto another, and can break one into pieces.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from stenella.calls.array_view import cells
from stenella.compiled import kernel
from stenella.records import Channel, Contour, main_contour

FREE, MARKED = -1, -2  # a user's box is timed apart, and no traced sound can claim it
FEWEST_POINTS = 15  # in a part of a contour, for it to count on its own: 60 ms for dolphins
ECHO_HOPS = 50  # the latest that a copy is taken for an echo by its shape alone: 0.2 s for dolphins
DOPPLER = 0.004  # the greatest stretch between hydrophones: 3 m/s towards one and away from another

_RATIOS = np.array([1, 2, 1 / 2, 3, 3 / 2, 4, 2 / 3, 1 / 3, 5, 6])  # the original may itself be a second or third
_LOUD_SNR = 40  # beyond this, length does more for a delay than loudness does
_CLEAR_SNR = 10
_DIRECT_HOPS = 2
_WITHIN_BINS = 1.0


class Traces:
    """The contours' points lie end to end in flat arrays, one point to a frame."""

    def __init__(self, channel: Channel, contours: Sequence[Contour]) -> None:
        self.channel, self.contours = channel, contours
        counts = np.array([round(contour.duration_s / channel.hop_s) + 1 for contour in contours], np.int64)
        self._first = np.concatenate([[0], np.cumsum(counts)])
        self._start_s = np.array([contour.start_s for contour in contours])
        self._number = np.repeat(np.arange(len(contours)), counts)
        self.time_s = self._start_s[self._number] + channel.hop_s * (
            np.arange(counts.sum()) - self._first[self._number]
        )
        self.bins = np.empty(len(self.time_s), np.float32)
        for contour, points in zip(contours, self.wholes(), strict=True):
            self.bins[points] = np.interp(self.time_s[points], contour.time_s, contour.freq_hz) / channel.bin_hz
        self._level = np.log1p(
            channel.snr.take(cells(channel, self.time_s, self.bins), mode="clip").clip(max=_LOUD_SNR)
        )
        self.owner = np.full(len(self.bins), FREE)
        self.main = np.array([main_contour(contours, index) for index in range(len(contours))], np.int64)
        for contour, points in zip(contours, self.wholes(), strict=True):
            self.owner[points] = MARKED if contour.band_hz else FREE

    def main_of(self, points: slice) -> int:
        """Return the index of the main contour of the group that the tracer put these points in."""
        return int(self.main[self._number[points.start]])

    def group(self, points: slice) -> list[Contour]:
        return [self.contours[index] for index in np.flatnonzero(self.main == self.main_of(points)).tolist()]

    def group_points(self, points: slice) -> list[slice]:
        members = np.flatnonzero(self.main == self.main_of(points))
        return list(map(slice, self._first[members].tolist(), self._first[members + 1].tolist()))

    def group_is_owned(self, points: slice) -> bool:
        """Whether another contour of their group already belongs to a sound."""
        others = (each for each in self.group_points(points) if not each.start <= points.start < each.stop)
        return any(self.owner[each].max() > FREE for each in others)

    def wholes(self) -> Iterator[slice]:
        return map(slice, self._first[:-1].tolist(), self._first[1:].tolist())

    def free_parts(self, points: slice) -> list[slice]:
        """Return these points if none is owned, or else the free runs among them that are long enough."""
        free = self.owner[points] == FREE
        if free.all():
            return [points]
        edges = points.start + np.flatnonzero(np.diff(free, prepend=False, append=False)) if free.any() else []
        return [slice(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if b - a >= FEWEST_POINTS]

    def strength(self, points: slice) -> float:
        """Return the sum of log(1 + SNR) − 1, which is about zero for the faintest traced contours."""
        return float(self._level[points].sum()) - (points.stop - points.start)

    def contour(self, points: slice) -> Contour:
        kind = self.contours[self._number[points.start]].kind
        return Contour(self.time_s[points], self.bins[points] * np.float64(self.channel.bin_hz), kind=kind)

    def claim(self, owner: int, start_s: float, bins: np.ndarray) -> np.ndarray:
        """Give `owner` the free points that copy an arrival, as itself, a harmonic or an echo. Return those points."""
        starts = np.rint((self._start_s - start_s) / self.channel.hop_s).astype(np.int64)
        near = np.flatnonzero((starts + np.diff(self._first) > 0) & (starts < len(bins) + ECHO_HOPS))
        taken = [np.zeros(0, int)]
        for number in near:
            points = slice(self._first[number], self._first[number + 1])
            low, high = _copied(bins, self.bins[points], self.owner[points], starts[number])
            if high > low:
                taken.append(points.start + low + np.flatnonzero(self.owner[points][low:high] == FREE))
        self.owner[copies := np.concatenate(taken)] = owner
        return copies

    def clear_copy(self, start_s: float, bins: np.ndarray) -> tuple[int, int] | None:
        """Return the longest run of an arrival that one contour follows, if it is too loud to have faded."""
        at = np.rint((self.time_s - start_s) / self.channel.hop_s).astype(int)
        points = np.flatnonzero((at >= 0) & (at < len(bins)))
        room = _WITHIN_BINS + DOPPLER * bins + np.abs(np.gradient(bins))
        points = points[np.abs(self.bins[points] - bins[at[points]]) < room[at[points]]]
        if len(points) < FEWEST_POINTS:
            return None
        points = points[self._number[points] == np.bincount(self._number[points]).argmax()]
        clear = len(points) >= FEWEST_POINTS and self._level[points].mean() > np.log1p(_CLEAR_SNR)
        return (int(at[points[0]]), int(at[points[-1]]) + 1) if clear else None

    def owners(self) -> list[int]:
        """Return the owner of most of each contour's owned points, or else of most of its group's.

        Delays that differ may part a whistle's group, since they show two animals. A pulsed call is never parted.
        """
        owned, width = self.owner > FREE, self.owner.max(initial=0) + 1
        counts, of_group = np.zeros((2, len(self.contours), width), int)
        np.add.at(counts, (self._number[owned], self.owner[owned]), 1)
        np.add.at(of_group, self.main, counts)
        pulsed = np.array([self.contours[main].kind == "pulsed" for main in self.main], bool)
        counts = np.where((counts.any(axis=1) & ~pulsed)[:, None], counts, of_group[self.main])
        return np.where(counts.any(axis=1), counts.argmax(axis=1), FREE).tolist()


@kernel
def _lies_on(original: np.ndarray, at: int, ratio: np.float32, value: np.float32) -> bool:
    """Shifts are whole hops, so a steep contour is given more room."""
    steep = ratio * abs(original[at + 1] - original[at])
    return (
        abs(ratio * original[at] - value)
        < np.float32(_WITHIN_BINS) + np.float32(DOPPLER) * value + np.float32(0.6) * steep
    )


@kernel
def _copied(original: np.ndarray, bins: np.ndarray, owner: np.ndarray, start: int) -> tuple[int, int]:
    """Return the run of `bins`, which begin `start` hops after the original, that copies it; empty if none does.

    A part of a contour can copy the direct arrival, but only most of one can be an echo, since any lag is tried.
    """
    free, lowest, highest = 0, original[0], original[0]
    for each in owner:
        free += each == FREE
    for value in original:
        lowest, highest = min(lowest, value), max(highest, value)
    best, best_low, best_high = 0.0, 0, 0
    for ratio in _RATIOS:
        inside = 0
        for value in bins:
            inside += ratio * lowest - 2 < value < ratio * highest + 2
        for late in range(-_DIRECT_HOPS, ECHO_HOPS + 1 if free else -_DIRECT_HOPS):
            direct = late <= _DIRECT_HOPS
            needed = max(
                best, min(0.5 * len(bins), FEWEST_POINTS * (1 if ratio == 1 else 2)) if direct else 0.7 * len(bins)
            )
            low, high = max(late - start, 0), min(len(bins), len(original) - 1 + late - start)
            if min(high - low, inside) <= needed:
                continue
            run, begins = 0.0, low
            for at in range(low, high):
                run += 1.0 if _lies_on(original, at + start - late, np.float32(ratio), bins[at]) else -1.0
                if run <= 0:
                    run, begins = 0.0, at + 1
                    if high - begins <= needed:
                        break
                elif run > needed:
                    needed, best, best_low, best_high = run, run, begins, at + 1
    return best_low, best_high
