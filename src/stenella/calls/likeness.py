"""Find the contours that are copies of another: its pieces, harmonics and echoes, on any hydrophone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stenella.compiled import kernel
from stenella.records import Channel, Contour

_RATIOS = np.array([1, 2, 1 / 2, 3, 3 / 2, 4, 2 / 3, 1 / 3, 5, 6])  # the original may itself be a second or third
_WITHIN_BINS = 1.0
_DOPPLER = 0.004  # of the frequency: 3 m/s towards one hydrophone and away from another


class Copies(NamedTuple):
    """For each contour of a hydrophone, the best way to lay the original on it."""

    matched: np.ndarray  # frames in which the two agree
    shared: np.ndarray  # frames in which both sound
    late_hops: np.ndarray  # by which the original was delayed


class Shapes:
    """One hydrophone's contours, with a point in every frame, packed for the kernel."""

    def __init__(self, channel: Channel, contours: Sequence[Contour]) -> None:
        self.hop_s = channel.hop_s
        self.start_s = np.array([contour.start_s for contour in contours])
        self.frames = np.array([round(contour.duration_s / self.hop_s) + 1 for contour in contours], np.int64)
        self._first = np.concatenate([[0], np.cumsum(self.frames)])
        self._bins = np.empty(self._first[-1], np.float32)
        for number, contour in enumerate(contours):
            time_s = contour.start_s + self.hop_s * np.arange(self.frames[number])
            self.bins(number)[:] = np.interp(time_s, contour.time_s, contour.freq_hz) / channel.bin_hz

    def bins(self, number: int) -> np.ndarray:
        return self._bins[self._first[number] : self._first[number + 1]]

    def copies(self, bins: np.ndarray, start_s: float, earliest: int, latest: int, among: np.ndarray) -> Copies:
        """Lay an original that starts at `start_s` on the contours marked in `among`, delayed by a range of hops."""
        found = np.zeros((3, len(self.frames)), np.int64)
        starts = np.rint((self.start_s - start_s) / self.hop_s).astype(np.int64)
        near = np.flatnonzero(among & (starts + self.frames > earliest) & (starts < len(bins) + latest))
        if len(near):
            _lay(bins, self._bins, self._first, starts, near, earliest, latest, found)
        return Copies(*found)


@kernel
def _lay(
    original: np.ndarray,
    bins: np.ndarray,
    first: np.ndarray,
    starts: np.ndarray,
    near: np.ndarray,
    earliest: int,
    latest: int,
    found: np.ndarray,
) -> None:
    lowest = highest = original[0]
    for value in original:
        lowest, highest = min(lowest, value), max(highest, value)
    for number in near:
        copy = bins[first[number] : first[number + 1]]
        for ratio in _RATIOS:
            inside = 0
            for value in copy:
                inside += ratio * lowest - 2 < value < ratio * highest + 2
            if inside <= found[0, number] or inside < 0.4 * min(len(copy), len(original)):
                continue
            gain, slack = np.float32(ratio), np.float32(_WITHIN_BINS * max(ratio, 1) ** 0.5)
            for late in range(earliest, latest + 1):
                offset = starts[number] - late
                low, high = max(offset, 0), min(offset + len(copy), len(original) - 1)
                if high - low <= found[0, number]:
                    continue
                here, after, there = (
                    original[low:high],
                    original[low + 1 : high + 1],
                    copy[low - offset : high - offset],
                )
                matched = np.int32(0)
                for at in range(len(here)):
                    room = slack + np.float32(_DOPPLER) * there[at] + np.float32(0.6) * gain * abs(after[at] - here[at])
                    matched += abs(gain * here[at] - there[at]) < room
                if matched > found[0, number]:
                    found[0, number], found[1, number], found[2, number] = matched, high - low, late
