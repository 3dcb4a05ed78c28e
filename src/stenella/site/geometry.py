"""The hydrophones, their clocks and the water, as the solver sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from stenella.site.geography import Geography
from stenella.site.medium import Medium

SHORT_BASELINE_M = 100.0  # most animals are many such lengths away, so a delay on it is a bearing
SEARCHABLE_CLOCK_S = 0.25  # calls can be matched between recorders whose clocks are known this well
_SLACK_SIGMAS = 3.0
_DEEPEST_ECHO_M = 3000.0  # where no water depth is given


@dataclass(frozen=True, slots=True)
class Route:
    """Positions joined by straight lines in time. A single one is fixed, and NaN marks an unknown stretch."""

    time_s: np.ndarray
    position_m: np.ndarray  # (time, 3)

    @classmethod
    def fixed(cls, position_m: ArrayLike) -> "Route":
        return cls(np.zeros(1), np.asarray(position_m, float).reshape(1, 3))

    def at(self, time_s: ArrayLike) -> np.ndarray:
        """Shape (..., 3). The ends hold beyond the first and last times."""
        time_s = np.asarray(time_s, float)
        if len(self.time_s) == 1:
            return np.broadcast_to(self.position_m[0], (*time_s.shape, 3))
        after = np.searchsorted(self.time_s, time_s).clip(1, len(self.time_s) - 1)
        share = ((time_s - self.time_s[after - 1]) / (self.time_s[after] - self.time_s[after - 1])).clip(0, 1)
        return self.position_m[after - 1] + share[..., None] * (self.position_m[after] - self.position_m[after - 1])


@dataclass(frozen=True, slots=True)
class Clock:
    """A recorder's clock minus true time: linear between checks, and running on at `drift` beyond them."""

    time_s: np.ndarray = field(default_factory=lambda: np.zeros(1))
    offset_s: np.ndarray = field(default_factory=lambda: np.zeros(1))
    drift: float = 0.0  # seconds gained in a second
    sigma_s: float = 0.0

    def error_s(self, time_s: ArrayLike) -> np.ndarray:
        time_s = np.asarray(time_s, float)
        beyond_s = time_s - time_s.clip(self.time_s[0], self.time_s[-1])
        return np.interp(time_s, self.time_s, self.offset_s) + self.drift * beyond_s


@dataclass(frozen=True, slots=True)
class Hydrophone:
    name: str
    route: Route
    sigma_m: float = 0.0  # along each axis
    channel: int = 1  # in its files, from 1
    files: str | None = None  # an absolute glob, for a separate recorder
    recorder: int = 0  # hydrophones on one recorder share its clock's error
    clock: Clock = field(default_factory=Clock)
    full_scale_db: float | None = None  # the level of a sample of 1.0, in dB re 1 µPa


@dataclass(frozen=True)
class Site:
    """Hydrophones are counted from 0 in the array file's order. Times are true `time_s`, after clock corrections."""

    hydrophones: tuple[Hydrophone, ...]
    medium: Medium
    z_range_m: tuple[float, float]  # where animals can be
    depth_scale_m: float = np.inf  # the prior is 1 / (1 + depth below the top / this)²
    water_depth_m: float | None = None
    geography: Geography | None = None
    origin: datetime | None = None  # the clock time of `time_s` 0
    ship: Route | None = None
    pinger_m: np.ndarray | None = None
    heading_sigma_deg: float = 0.0
    animal_speed_m_s: float = 1.0
    assumptions: tuple[str, ...] = ()  # sentences on whatever was assumed and not given

    @classmethod
    def fixed(
        cls,
        positions_m: ArrayLike,
        *,
        z_range_m: tuple[float, float],
        water_depth_m: float | None = None,
        sound_speed: float = 1500.0,
        sound_speed_sigma: float = 0.0,
        sigma_m: float = 0.0,
        names: Sequence[str] | None = None,
    ) -> "Site":
        """Moored hydrophones of shape (hydrophone, 3) on one recorder, in uniform water."""
        hydrophones = tuple(
            Hydrophone(names[at] if names else f"H{at + 1}", Route.fixed(position_m), sigma_m, channel=at + 1)
            for at, position_m in enumerate(np.asarray(positions_m, float))
        )
        return cls(hydrophones, Medium.uniform(sound_speed, sound_speed_sigma), z_range_m, water_depth_m=water_depth_m)

    def with_clocks(self, clocks: Iterable[Clock], recorders: Iterable[int] | None = None) -> "Site":
        """The same site with these clocks, one for each hydrophone, and perhaps on other recorders."""
        columns = zip(self.hydrophones, clocks, self.recorders if recorders is None else recorders, strict=True)
        hydrophones = (replace(each, clock=clock, recorder=int(recorder)) for each, clock, recorder in columns)
        return replace(self, hydrophones=tuple(hydrophones))

    def __len__(self) -> int:
        return len(self.hydrophones)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(hydrophone.name for hydrophone in self.hydrophones)

    @cached_property
    def sigma_m(self) -> np.ndarray:
        return np.array([hydrophone.sigma_m for hydrophone in self.hydrophones], float)

    @cached_property
    def clock_sigma_s(self) -> np.ndarray:
        return np.array([hydrophone.clock.sigma_s for hydrophone in self.hydrophones], float)

    @cached_property
    def recorders(self) -> np.ndarray:
        return np.array([hydrophone.recorder for hydrophone in self.hydrophones])

    @cached_property
    def corrects_clocks(self) -> bool:
        return any(hydrophone.clock.offset_s.any() or hydrophone.clock.drift for hydrophone in self.hydrophones)

    @cached_property
    def has_unknown_clocks(self) -> bool:
        """Whether the clocks must be found before calls can be matched between recorders."""
        return bool(self.recorders.any() and self.clock_sigma_s.max() > SEARCHABLE_CLOCK_S)

    @property
    def latest_echo_s(self) -> float:
        """The longest lag of an echo from the bottom. There is none on land."""
        depth_m = self.water_depth_m or max(_DEEPEST_ECHO_M, -self.z_range_m[0]) * (self.z_range_m[0] < 0)
        return 2 * depth_m / self.medium.slowest_m_s

    @property
    def depth_sigma_m(self) -> float:
        """Half the width of the middle 68% of the prior on depth."""
        return float(np.ptp(self.depth_quantiles_m(np.array([0.16, 0.84])))) / 2

    @cached_property
    def moving(self) -> bool:
        return any(len(hydrophone.route.time_s) > 1 for hydrophone in self.hydrophones)

    @cached_property
    def _first_positions_m(self) -> np.ndarray:
        return np.array([hydrophone.route.position_m[0] for hydrophone in self.hydrophones])

    def depth_quantiles_m(self, share: np.ndarray) -> np.ndarray:
        """Depths below the top of `z_range_m`, above which these shares of calls are expected."""
        low_m, high_m = self.z_range_m
        return share / (1 / max(high_m - low_m, 0.01) + (1 - share) / self.depth_scale_m)

    def positions_m(self, time_s: ArrayLike = 0.0) -> np.ndarray:
        """Every hydrophone's position, of shape (..., hydrophone, 3). NaN where its track does not cover the time."""
        if not self.moving:
            return np.broadcast_to(self._first_positions_m, (*np.shape(time_s), len(self), 3))
        return np.stack([hydrophone.route.at(time_s) for hydrophone in self.hydrophones], -2)

    def position_m(self, hydrophone: ArrayLike, time_s: ArrayLike) -> np.ndarray:
        """The position of each of these hydrophones at its own time, of shape (..., 3)."""
        hydrophone, time_s = np.broadcast_arrays(hydrophone, time_s)
        position_m = np.array(self._first_positions_m[hydrophone])
        for one in np.unique(hydrophone) if self.moving else ():
            position_m[hydrophone == one] = self.hydrophones[one].route.at(time_s[hydrophone == one])
        return position_m

    def clock_error_s(self, hydrophone: ArrayLike, time_s: ArrayLike) -> np.ndarray:
        """Each of these hydrophones' clocks minus true time, at its own time."""
        hydrophone, time_s = np.broadcast_arrays(hydrophone, time_s)
        error_s = np.zeros(time_s.shape)
        for one in np.unique(hydrophone):
            error_s[hydrophone == one] = self.hydrophones[one].clock.error_s(time_s[hydrophone == one])
        return error_s

    def in_true_time(
        self,
        reference: np.ndarray,
        hydrophone: np.ndarray,
        time_s: np.ndarray,
        delay_s: np.ndarray,
        clock_s: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Times and delays with the clocks' errors taken off, and how much that is of each delay.

        `clock_s` is what was taken off these delays before, if anything, so that no correction counts twice. A site
        that knows of no errors leaves it off.
        """
        if clock_s is not None and not self.corrects_clocks:
            return time_s, delay_s, clock_s
        read_s = delay_s if clock_s is None else delay_s + clock_s
        if clock_s is None:
            time_s = time_s - self.clock_error_s(reference, time_s - self.clock_error_s(reference, time_s))
        reference_s = self.clock_error_s(reference, time_s)
        delay_s = read_s - self.clock_error_s(hydrophone, time_s) + reference_s
        clock_s = self.clock_error_s(hydrophone, time_s + np.nan_to_num(delay_s)) - reference_s
        return time_s, read_s - clock_s, clock_s

    def travel_s(self, source_m: ArrayLike, time_s: ArrayLike = 0.0) -> np.ndarray:
        """Travel times of shape (..., hydrophone) from sources of shape (..., 3)."""
        return self.medium.travel_s(np.asarray(source_m, float)[..., None, :], self.positions_m(time_s))

    def layout_m(self, time_s: float = 0.0) -> np.ndarray:
        """Every hydrophone's position at one time or, if that is unknown, at the nearest time when it is known."""
        positions_m = np.array(self.positions_m(time_s))
        for lost in np.flatnonzero(np.isnan(positions_m[:, 0])):
            route = self.hydrophones[lost].route
            known = np.flatnonzero(np.isfinite(route.position_m[:, 0]))
            positions_m[lost] = route.position_m[known[np.abs(route.time_s[known] - time_s).argmin()]]
        return positions_m

    def greatest_delays_s(self, time_s: float = 0.0) -> np.ndarray:
        """The greatest delay on each pair, of shape (hydrophone, hydrophone), with room for every declared error."""
        layout_m = self.layout_m(time_s)
        reference, hydrophone = np.indices((len(self), len(self)))
        return self.greatest_delay_s(reference, hydrophone, np.linalg.norm(layout_m[:, None] - layout_m, axis=-1))

    def greatest_delay_s(self, reference: np.ndarray, hydrophone: np.ndarray, baseline_m: np.ndarray) -> np.ndarray:
        travel_s = baseline_m / self.medium.slowest_m_s
        variance = self.set_up_variance(reference, hydrophone) + (self.medium.relative_sigma * travel_s) ** 2
        return travel_s + _SLACK_SIGMAS * np.sqrt(variance)

    def set_up_variance(self, reference: np.ndarray, hydrophone: np.ndarray) -> np.ndarray:
        """What the errors of two hydrophones' positions and clocks add to a delay between them, in s²."""
        apart = self.recorders[reference] != self.recorders[hydrophone]
        places = (self.sigma_m[reference] ** 2 + self.sigma_m[hydrophone] ** 2) / self.medium.speed_m_s**2
        clocks = self.clock_sigma_s[reference] ** 2 + self.clock_sigma_s[hydrophone] ** 2
        return (reference != hydrophone) * places + apart * clocks

    def bearing_deg(
        self, reference: ArrayLike, hydrophone: ArrayLike, delay_s: ArrayLike, time_s: ArrayLike
    ) -> np.ndarray:
        """The angle between the sound and a short pair's axis; NaN on a long pair.

        0° is beyond the hydrophone that is towed in front, or else beyond the one listed first in the array file.
        """
        axis_m = self.position_m(reference, time_s) - self.position_m(hydrophone, time_s)
        baseline_m = np.linalg.norm(axis_m, axis=-1)
        sign = np.sign(np.subtract(hydrophone, reference))
        if self.moving:
            step_m = self.position_m(reference, np.add(time_s, 5.0)) - self.position_m(
                reference, np.subtract(time_s, 5.0)
            )
            along = np.sum(axis_m * step_m, -1)
            sign = np.where(np.abs(along) > baseline_m, np.sign(along), sign)  # over 0.1 m/s along the pair
        short = (baseline_m > 0) & (baseline_m <= SHORT_BASELINE_M)
        cosine = sign * np.asarray(delay_s) * self.medium.speed_m_s / np.where(short, baseline_m, np.nan)
        return np.degrees(np.arccos(np.clip(cosine, -1, 1)))
