"""What the stages hand each other.

Audio is `(channel, sample)`. Seconds, hertz and metres throughout; x is east, y north and z up. A delay is the
arrival at a hydrophone minus the arrival at the reference, at the middle of the call.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

# A `pulsed` call is a stack of bands whose spacing is its pulse rate. `other` is a marked sound with no contour.
Kind = Literal["whistle", "pulsed", "other", "machine"]


@dataclass(frozen=True, slots=True)
class Channel:
    """One hydrophone's sound over one stretch of time, ready for analysis.

    Frame k is a Hann window of two hops, centred at `start_s + k * hop_s`. Bin b lies at `b * bin_hz`.
    """

    samples: np.ndarray  # (sample,) float32 at `rate_hz`, the first at `start_s`
    rate_hz: float
    start_s: float
    hop_s: float
    band_hz: tuple[float, float]  # the part of the wanted band that the recorder could hold
    snr: np.ndarray  # (frame, bin) float32 power over the background; noise alone is near unit exponential
    noise: np.ndarray  # (bin,) mean |rfft(hann * frame)|² of the background

    @property
    def bin_hz(self) -> float:
        return 0.5 / self.hop_s

    def snr_db_at(self, time_s: np.ndarray, freq_hz: np.ndarray) -> np.ndarray:
        """The SNR in the nearest cells, no lower than -10 dB."""
        frame = np.rint((time_s - self.start_s) / self.hop_s).astype(int).clip(0, len(self.snr) - 1)
        bins = np.rint(freq_hz / self.bin_hz).astype(int).clip(0, self.snr.shape[1] - 1)
        return 10 * np.log10(np.maximum(self.snr[frame, bins], 0.1), dtype=float)


@dataclass(frozen=True, slots=True)
class Contour:
    """A tonal sound's frequency over time. A traced one has a point at the centre of every frame that it spans."""

    time_s: np.ndarray
    freq_hz: np.ndarray
    snr_db: np.ndarray | None = None  # in one bin, at each point; unknown for imported and simulated contours
    confidence: float = 1.0  # the probability that it lies on a real sound of its kind
    kind: Kind = "whistle"
    harmonic_of: int | None = None  # the fundamental's index in the same list of contours
    part_of: int | None = None  # for a later loop, a sideband or an echo, the index of its call's main contour
    label: str = ""  # what a user called it, if it was imported
    band_hz: tuple[float, float] | None = None  # of the box that a user drew round it
    level_db: float | None = None  # rms over the contour, in dB re full scale

    @property
    def start_s(self) -> float:
        return float(self.time_s[0])

    @property
    def end_s(self) -> float:
        return float(self.time_s[-1])

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


def main_contour(contours: Sequence[Contour], index: int) -> int:
    """The index of the contour that stands for the call to which this one belongs."""
    for _ in range(3):  # at most, it is a harmonic of a part of the main contour
        contour = contours[index]
        index = next((link for link in (contour.part_of, contour.harmonic_of) if link is not None), index)
    return index


class Lag(NamedTuple):
    """One possible delay."""

    delay_s: float
    sigma_s: float
    probability: float


class Curve(NamedTuple):
    """An estimator's score at each lag, in its own units; higher is likelier."""

    lag_s: np.ndarray
    score: np.ndarray


@dataclass(frozen=True, slots=True)
class Delay:
    """Arrival time at a hydrophone minus arrival time at the reference. NaN is unknown."""

    delay_s: float
    sigma_s: float
    confidence: float  # the probability that both hold the same sound and the delay is right within 3 sigma
    others: tuple[Lag, ...] = ()  # other good lags, likeliest first
    curve: Curve | None = None  # only when asked for


class Arrival(NamedTuple):
    """The time of arrival of the middle of a call at one hydrophone, which is counted from 0 in the array's order.

    Only the differences between a call's arrivals, its TDOAs, are precise. The variance of each is the sum of its two
    arrivals' variances.
    """

    hydrophone: int
    time_s: float
    sigma_s: float
    probability: float  # that this is the call's direct path, and right within 3 sigma


@dataclass(frozen=True, slots=True)
class Call:
    """One sound from one source, with its harmonics and echoes, on every hydrophone that heard it."""

    start_s: float  # its first arrival anywhere, which decides the span that owns it
    contours: tuple[tuple[int, int], ...]  # (hydrophone, index in that hydrophone's list of contours); at least one
    arrivals: tuple[Arrival, ...] = ()  # in order of hydrophone; none if only one heard it
    kind: Kind = "whistle"
    echo_z_m: float | None = None  # the source's z, where the lags of its echoes give it
    echo_sigma_m: float | None = None


@dataclass(frozen=True, slots=True)
class Positions:
    """A row for each solution of each call. Calls are counted from 0, and a call's weights sum to 1."""

    call: np.ndarray
    time_s: np.ndarray  # when the sound left the animal
    position_m: np.ndarray  # (row, 3)
    covariance: np.ndarray  # (row, 3, 3), from every error
    own_covariance: np.ndarray  # the part that is due to this call's timing; nearby calls share the rest
    weight: np.ndarray


@dataclass(frozen=True, slots=True)
class Tracks:
    """A row for each smoothed point of each animal's track."""

    track: np.ndarray
    call: np.ndarray
    time_s: np.ndarray
    position_m: np.ndarray  # (row, 3)
    sigma_m: np.ndarray  # (row, 3)
    velocity_m_s: np.ndarray  # (row, 3)
    weight: np.ndarray
    solution: np.ndarray  # 1, or more on a mirror image of the track
