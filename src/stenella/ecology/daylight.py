"""Local time and daylight at a site."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

LIGHTS = ("night", "dawn", "day", "dusk")
DAY_S = 86_400
SUNRISE_DEG = -0.833  # of the sun's centre when its upper limb is seen on the horizon
_NIGHT_DEG = -12.0  # the end of nautical twilight
_SUN_STEP_S = 600  # the sun's elevation is interpolated over this time, which moves sunrise by a few seconds

LatLon = tuple[float, float]


@dataclass(frozen=True, slots=True)
class LocalClock:
    """Turns a recording's `time_s` into local time and light.

    `origin` is the clock time of `time_s` 0. If it has no zone, local time is the recorder's own and the light is
    unknown. With no origin, local time is `time_s` itself.
    """

    origin: datetime | None
    zone: tzinfo = UTC
    site: LatLon | None = None

    @property
    def epoch_s(self) -> float:
        """The origin in seconds since 1970. A recorder's own time is counted as if it were UTC."""
        return self.origin.replace(tzinfo=self.origin.tzinfo or UTC).timestamp() if self.origin else 0.0

    @property
    def has_zone(self) -> bool:
        return bool(self.origin and self.origin.tzinfo)

    @property
    def has_light(self) -> bool:
        return self.has_zone and self.site is not None

    def fixed_zone(self) -> tzinfo | None:
        """The offset of local time at the origin, for an axis that must not jump when the clocks change."""
        offset = self.origin.astimezone(self.zone).utcoffset() if self.origin and self.has_zone else None
        return None if offset is None else timezone(offset)

    def local_s(self, time_s: np.ndarray) -> np.ndarray:
        """What a local clock shows at these times, in seconds since it showed the start of 1970."""
        epoch_s = (self.epoch_s + time_s).round(6)
        if not self.has_zone:
            return epoch_s
        whole_s = np.floor(epoch_s).astype(np.int64)
        local = pd.DatetimeIndex(whole_s.astype("datetime64[s]"), tz=UTC).tz_convert(self.zone).tz_localize(None)
        return epoch_s + (local.to_numpy("datetime64[s]").astype(np.int64) - whole_s)

    def midnights_s(self, days: np.ndarray) -> np.ndarray:
        """The `time_s` at which these local days begin. They are counted from 1 January 1970."""
        if not self.has_zone:
            return days * DAY_S - self.epoch_s
        first = datetime(1970, 1, 1, tzinfo=self.zone)
        return np.array([(first + timedelta(days=day)).timestamp() for day in days.tolist()]) - self.epoch_s

    def sun_elevation_deg(self, time_s: np.ndarray) -> np.ndarray:
        """The elevation of the sun's centre, without refraction. It needs `has_light`."""
        from astral import Observer, sun

        assert self.site is not None
        observer, steps = Observer(*self.site), np.unique((self.epoch_s + time_s) // _SUN_STEP_S)
        nodes_s = np.union1d(steps, steps + 1) * _SUN_STEP_S
        moments = (datetime.fromtimestamp(0, UTC) + timedelta(seconds=node_s) for node_s in nodes_s.tolist())
        return np.interp(self.epoch_s + time_s, nodes_s, [sun.elevation(observer, each, False) for each in moments])

    def light(self, time_s: np.ndarray) -> np.ndarray:
        """The index in `LIGHTS` at each time, or -1 where the light is unknown.

        Day lasts from sunrise to sunset. Dawn and dusk are civil and nautical twilight together.
        """
        if not self.has_light:
            return np.full(len(time_s), -1)
        now_deg, soon_deg = self.sun_elevation_deg(np.append(time_s, time_s + 1)).reshape(2, -1)
        cases = {"day": now_deg > SUNRISE_DEG, "night": now_deg < _NIGHT_DEG, "dawn": soon_deg > now_deg}
        return np.select(list(cases.values()), list(map(LIGHTS.index, cases)), LIGHTS.index("dusk"))


def nautical_zone(longitude_deg: float) -> tzinfo:
    """The whole number of hours from UTC that is nearest to solar time."""
    return timezone(timedelta(hours=round(longitude_deg / 15)))
