"""Start times in file names. A name with two possible readings gives neither, unless its recorder's others decide."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

from stenella.errors import StenellaError
from stenella.recordings.limits import YEARS
from stenella.times import OFFSET, Stamp, UnclearTimeError, fixed_zone

_FIELDS = {"Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "b": "[A-Za-z]{3}", "s": r"\d{10}", "z": r"Z|[+-]\d\d:?\d\d"}
_FIELDS |= dict.fromkeys("ymdHMS", r"\d\d") | {"I": r"\d\d?", "p": "[AaPp][Mm]"}

# Three digits after an underscore are PAMGuard's milliseconds, and six are OSmOSE's microseconds.
_FRACTION = r"(?:(?:\.(?=\d{1,6}(?!\d))|_(?=(?:\d{3}|\d{6})(?![\dA-Ya-z])))(?P<f>\d+))?"
_ZONE = rf"(?:(?P<z>[_ ]?UTC(?:{OFFSET})?|Z|[+-](?:0\d|1[0-4]):?(?:00|30|45))(?![\dA-Za-z]))?"
_FULL = re.compile(
    r"(?<!\d)(?P<Y>(?:19|20)\d\d)(?P<dash>[-_.]?)(?P<m>\d\d)(?P=dash)(?P<d>\d\d)[-_.$T ]{0,2}"
    rf"(?P<H>\d\d)[-_.:h]?(?P<M>\d\d)[-_.:m]?(?P<S>\d\d)(?:s|(?P<ms>\d{{3}}))?(?!\d){_FRACTION}{_ZONE}"
)
_HALF_OF_DAY = re.compile(r"([\s_-]?)([AP])M(?![\dA-Z])", re.IGNORECASE)

# Digits whose order the name does not show, with the orders in use. Writers known to put the year first come first.
_SHORT: tuple[tuple[str, tuple[str, ...]], ...] = (
    (r"(?<![\dA-Za-z])\d{3,10}\.(\d{12})(?!\d)", ("%y%m%d%H%M%S",)),  # SoundTrap, after its serial
    (r"(?:(?:^SanctSound_.*|ST|SoundTrap)_?\d{3,10}|_\d{8,10})_(\d{12})(?!\d)", ("%y%m%d%H%M%S",)),  # and renamed
    (r"_(\d{6}_\d{6})(?=.*\.x$)", ("%y%m%d_%H%M%S",)),  # HARP
    (r"sample_(\d{6}_\d{6})(?!\d)", ("%y%m%d_%H%M%S",)),  # OSmOSE
    (r"(?i)^(?:qx-|palmyra|cc\d{4}-|mms-).*?(?<=-)(\d{6}-\d{6})(?!\d)", ("%y%m%d-%H%M%S",)),  # DCLDE 2011
    (r"(?<!\d)(\d{12})(?!\d)", ("%y%m%d%H%M%S", "%d%m%y%H%M%S", "%m%d%y%H%M%S", "%Y%m%d%H%M")),
    (r"(?<!\d)(\d{6}[-_T]\d{6})(?!\d)", ("%y%m%d_%H%M%S", "%d%m%y_%H%M%S", "%m%d%y_%H%M%S")),
    (r"(?<!\d)(\d{8}[-_T]\d{6})(?!\d)", ("%d%m%Y_%H%M%S", "%m%d%Y_%H%M%S")),
    (r"(?<!\d)((?:19|20)\d{6}[-_T]\d{4})(?=Z?$)", ("%Y%m%d_%H%M",)),
)
_HEX_YEARS = (2016, 2026)  # when AudioMoths named their files by Unix time


class NameTime(NamedTuple):
    stamp: Stamp
    rest: str  # the name without its time, which tells one recorder from another


def time_in_name(
    path: Path, duration_s: float, pattern: str | None = None, orders: Collection[str] | None = None
) -> NameTime | None:
    """Read the start by the user's strftime-style pattern where it fits, and otherwise by the common ones.

    `orders` are those that `open_orders` left for this file.
    """
    stem = path.stem
    if pattern and (found := compiled_pattern(pattern).search(path.name)):
        with suppress(ValueError):
            return _named(stem, found.span(), _time(found), bool(found.groupdict().get("f")))
        raise UnclearTimeError(f"{found[0]} is no date by the pattern {pattern}")
    named = _full(stem, duration_s) or _short(stem, orders) or _hexadecimal(path)
    if named and stem.startswith("SanctSound_") and not named.stamp.time.tzinfo:  # the project keeps all times in UTC
        return named._replace(stamp=named.stamp._replace(time=named.stamp.time.replace(tzinfo=UTC)))
    return named


def open_orders(paths: Iterable[Path]) -> dict[Path, set[str]]:
    """For each name that does not show its order of day, month and year, the orders that suit all its recorder's."""
    recorders: dict[object, dict[Path, dict[str, NameTime]]] = defaultdict(dict)
    for path in paths:
        if not _FULL.search(path.stem) and (readings := _short_readings(path.stem)[1]):
            recorders[next(iter(readings.values())).rest or path.parent][path] = readings
    settled: dict[Path, set[str]] = {}
    for files in recorders.values():
        orders = set.intersection(*map(set, files.values()))
        # Read with day and year exchanged, a run of days becomes the same date in a run of years.
        dates = {order: {readings[order].stamp.time.date() for readings in files.values()} for order in orders}
        yearly = {
            order for order, days in dates.items() if len(days) > 1 == len({(day.month, day.day) for day in days})
        }
        if orders:
            settled |= dict.fromkeys(files, orders - yearly or orders)
    return settled


@cache
def compiled_pattern(pattern: str) -> re.Pattern[str]:
    """Fields are as in strftime. A star stands for a part that changes from file to file, such as a counter."""
    parts = re.split("%(.)", pattern)
    fields = set(parts[1::2])
    dated = fields & set("Yy") and ("j" in fields or ("d" in fields and fields & set("mb")))
    whole = "s" in fields or (dated and ("H" in fields or fields >= set("Ip")))
    if not whole or fields - set(_FIELDS) or len(fields) < len(parts[1::2]):
        raise StenellaError(
            f"The name pattern {pattern!r} must give a date and an hour, as in %d%m%y_%H%M%S, "
            f"using each of {' '.join('%' + field for field in _FIELDS)} once at most."
        )
    body = "".join(
        f"(?P<{part}>{_FIELDS[part]})" if index % 2 else re.sub(r"(\\\*)+", "[^_.]*", re.escape(part))
        for index, part in enumerate(parts)
    )
    return re.compile((r"(?<!\d)" if not parts[0] else "") + body + (r"(?!\d)" if not parts[-1] else ""))


def _full(stem: str, duration_s: float) -> NameTime | None:
    times = []
    for found in _FULL.finditer(stem):
        with suppress(ValueError):
            times.append((_time(found), found))
    if not times:
        return None
    (start, first), (end, last) = times[0], times[-1]
    apart_s = (end.replace(tzinfo=None) - start.replace(tzinfo=None)).total_seconds()
    if apart_s and abs(apart_s - duration_s) > 2:  # not a start and an end: perhaps a clip and its parent
        raise UnclearTimeError("the name holds two times: say which is the start with --name-pattern")
    end_index = last.end()
    if half := _HALF_OF_DAY.match(stem, first.end()):
        hour = start.hour % 12 + 12 * (half[2].upper() == "P") if 1 <= start.hour <= 12 else start.hour
        if half[1].isspace():
            start, end_index = start.replace(hour=hour), max(end_index, half.end())
        elif hour != start.hour:
            raise UnclearTimeError(f"{half[0]} may be a label or the half of the day: say which with --name-pattern")
    return _named(stem, (first.start(), end_index), start, bool(first["f"] or first["ms"]))


def _short(stem: str, orders: Collection[str] | None) -> NameTime | None:
    digits, readings = _short_readings(stem)
    times = {named.stamp.time: order for order, named in readings.items() if not orders or order in orders}
    if len(times) > 1:
        choices = " or ".join(f"{time} ({order})" for time, order in times.items())
        raise UnclearTimeError(f"{digits} could be {choices}: choose with --name-pattern")
    return readings[next(iter(times.values()))] if times else None


def _short_readings(stem: str) -> tuple[str, dict[str, NameTime]]:
    """The digits, and their reading in each order that gives a date. A future date serves only as a last resort."""
    for where, orders in _SHORT:
        if not (found := re.search(where, stem)):
            continue
        zoned, readings = stem[found.end(1) :].startswith("Z"), {}
        for order in orders:
            order = order.replace("_", re.sub(r"\d", "", found[1]))
            with suppress(ValueError):
                if fields := compiled_pattern(order).fullmatch(found[1]):
                    start = _time(fields).replace(tzinfo=UTC if zoned else None)
                    readings[order] = _named(stem, (found.start(1), found.end(1) + zoned), start)
        if readings:
            latest = datetime.now(UTC) + timedelta(days=2)
            past = {order: named for order, named in readings.items() if named.stamp.time.replace(tzinfo=UTC) < latest}
            return found[1], past or readings
    return "", {}


def _hexadecimal(path: Path) -> NameTime | None:
    if re.fullmatch(r"(?=.*[A-F].*\.)[\dA-F]{8}\.WAV", path.name):
        start = datetime.fromtimestamp(int(path.stem, 16), UTC)
        if _HEX_YEARS[0] <= start.year <= _HEX_YEARS[1]:
            return _named("", (0, 0), start)
    return None


def _time(found: re.Match[str]) -> datetime:
    """Raises ValueError where the fields make no date."""
    fields = {name: text for name, text in found.groupdict().items() if text and name != "dash"}
    fraction_us = int(fields.pop("ms", fields.pop("f", "0")).ljust(6, "0"))
    if "s" in fields:
        return datetime.fromtimestamp(int(fields["s"]), UTC).replace(microsecond=fraction_us)
    zone = fields.pop("z", None)
    time = datetime.strptime(" ".join(fields.values()), " ".join(f"%{name}" for name in fields))
    if not YEARS[0] <= time.year <= YEARS[1]:
        raise ValueError(time.year)
    return time.replace(microsecond=fraction_us, tzinfo=fixed_zone(zone.strip("_ ZUTC")) if zone else None)


def _named(stem: str, span: tuple[int, int], time: datetime, fine: bool = False) -> NameTime:
    before, after = stem[: span[0]].rstrip("-_. "), stem[span[1] :].lstrip("-_. ")
    return NameTime(Stamp(time, "name", fine), "_".join(filter(None, (before, after))))
