"""Clock times. An aware datetime is in UTC; a naive one is the recorder's own time, in a zone that nobody has given."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from stenella.errors import StenellaError

OFFSET = r"[+-]\d\d?(?::?\d\d)?"


class Stamp(NamedTuple):
    """When a file starts, and who says so."""

    time: datetime
    source: str
    fine: bool = False  # given to a fraction of a second
    recorder: str = ""  # a serial number, where the source has one


class UnclearTimeError(Exception):
    """A time has two readings or none. The message says which, and how to settle it."""


def fixed_zone(offset: str) -> tzinfo:
    """Read `+2`, `-3:30` or `+0200`. No offset is UTC."""
    if not (parts := re.fullmatch(r"([+-])(\d\d??):?([0-5]\d)?", offset or "+0")):
        raise ValueError(f"{offset} is not an offset")
    ahead = timedelta(hours=int(parts[2]), minutes=int(parts[3] or 0))
    return timezone(ahead if parts[1] == "+" else -ahead)


def zone_named(name: str) -> tzinfo:
    try:
        if offset := re.fullmatch(rf"(?:UTC|GMT|Z)? *({OFFSET})?", name.strip().upper()):
            return fixed_zone(offset[1] or "")
        # `localtime` is the computer's zone, which says nothing about a recorder's.
        return ZoneInfo({zone.lower(): zone for zone in available_timezones() - {"localtime"}}[name.strip().lower()])
    except (KeyError, ValueError):
        raise StenellaError(
            f"{name!r} is not a time zone. Give an offset such as UTC-8, or a name such as Europe/Paris."
        ) from None


def in_utc(time: datetime, zone: tzinfo | None) -> datetime:
    """Convert to UTC, taking a naive time to be in `zone`. Without a zone it stays naive."""
    if time.tzinfo is None:
        if zone is None:
            return time
        time = time.replace(tzinfo=zone)
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            raise UnclearTimeError(
                f"{time:%Y-%m-%d %H:%M} came twice or not at all in {zone}, as the clocks changed: "
                "give the recorder's fixed offset, such as --timezone UTC+1"
            )
    return time.astimezone(UTC)


def start_time(given: datetime | str | None, zone: tzinfo | None) -> datetime | None:
    """The value of a --start option."""
    try:
        return in_utc(datetime.fromisoformat(str(given)), zone) if given else None
    except (ValueError, UnclearTimeError) as error:
        raise StenellaError(f"--start must be a time such as 2024-06-30T14:05:00Z: {error}.") from None


def iso(time: datetime | None) -> str | None:
    """ISO 8601 with no more decimals than it needs, ending in Z where the zone is known."""
    if time is None:
        return None
    time = in_utc(time, None)
    digits = "seconds" if not time.microsecond else "microseconds" if time.microsecond % 1000 else "milliseconds"
    return time.replace(tzinfo=None).isoformat(timespec=digits) + ("Z" if time.tzinfo else "")


def clock_times(origin: datetime | None, time_s: np.ndarray) -> np.ndarray:
    """ISO 8601 text, to the millisecond, for seconds after `origin`. It is blank where either is unknown."""
    time_s = np.asarray(time_s, float)
    if origin is None:
        return np.full(time_s.shape, "")
    known = np.isfinite(time_s)
    after_us = np.round(np.where(known, time_s, 0) * 1e6) + 500  # printing to the millisecond rounds down
    times = np.datetime64(in_utc(origin, None).replace(tzinfo=None), "us") + after_us.astype("timedelta64[us]")
    return np.where(known, np.datetime_as_string(times, "ms", "UTC" if origin.tzinfo else "naive"), "")
