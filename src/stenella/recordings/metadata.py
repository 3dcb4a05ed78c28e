"""Start times that recorders write inside their files."""

import math
import re
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from stenella.times import OFFSET, Stamp, fixed_zone

_AUDIOMOTH = re.compile(
    rf"Recorded at (\d\d:\d\d:\d\d)(\.\d{{1,6}})? (\d\d)/(\d\d)/(\d{{4}}) \(UTC({OFFSET})?\)".encode()
)
_TIMESTAMP = re.compile(rf"(?P<time>[\d-]+[T ]\d\d:[\d:.]+) ?(?P<utc>Z|UTC)?(?P<offset>{OFFSET})?")
_WAMD_NAMES = {0x02: "Serial", 0x05: "Timestamp", 0x0F: "TE"}
_MOST_WAMD_ENTRIES = 200
_RTSYS_EPOCHS_S = (1e9, 4e9)  # 2001 to 2096; any other number is not a time


def audiomoth_stamp(comment: bytes) -> Stamp | None:
    with suppress(ValueError):
        if found := _AUDIOMOTH.search(comment):
            time, fraction, day, month, year, offset = (part.decode() for part in found.groups(b""))
            start = datetime.fromisoformat(f"{year}-{month}-{day}T{time}{fraction}").replace(tzinfo=fixed_zone(offset))
            serial = re.search(rb"AudioMoth ([\dA-F]{16})", comment)
            return Stamp(start, "AudioMoth", bool(fraction), serial[1].decode() if serial else "")
    return None


def guano_fields(chunk: bytes) -> dict[str, str]:
    lines = (line.partition(":") for line in chunk.decode(errors="replace").split("\n"))
    return {key.strip(): value.strip(" \t\r\0") for key, _, value in lines}


def wamd_fields(chunk: bytes) -> dict[str, str]:
    """Wildlife Acoustics' metadata under GUANO's names. Each entry is a 16-bit id, a 32-bit size and the value."""
    fields, offset = {}, 0
    for _ in range(_MOST_WAMD_ENTRIES):
        if offset + 6 > len(chunk):
            break
        number, size = struct.unpack_from("<HI", chunk, offset)
        value, offset = chunk[offset + 6 : offset + 6 + size], offset + 6 + size
        if name := _WAMD_NAMES.get(number):
            text = str(int.from_bytes(value[:2], "little")) if name == "TE" else value.decode(errors="replace")
            fields[name] = text.strip(" \0")
    return fields


def timestamp(fields: dict[str, str], source: str) -> Stamp | None:
    """The start among GUANO's or wamd's fields. Song Meters write offsets such as +1:00, which ISO 8601 forbids."""
    with suppress(ValueError):
        if found := _TIMESTAMP.fullmatch(fields.get("Timestamp", "")):
            zone = fixed_zone(found["offset"]) if found["offset"] else UTC if found["utc"] else None
            start = datetime.fromisoformat(found["time"]).replace(tzinfo=zone)
            return Stamp(start, source, "." in found["time"], fields.get("Serial", "")[:64])
    return None


def rtsys_stamp(conf: bytes) -> Stamp | None:
    """RTSys recorders keep the Unix time as a 64-bit float, 8 bytes into their `conf` chunk."""
    if len(conf) >= 16 and _RTSYS_EPOCHS_S[0] < (epoch_s := struct.unpack_from("<d", conf, 8)[0]) < _RTSYS_EPOCHS_S[1]:
        return Stamp(datetime.fromtimestamp(epoch_s, UTC), "RTSys", epoch_s % 1 > 0)
    return None


def time_expansion(fields: dict[str, str]) -> float:
    """How many times slower than life the file plays."""
    with suppress(ValueError):
        if math.isfinite(factor := float(fields.get("TE", 1))) and factor > 0:
            return factor
    return 1


def bwf_stamp(bext: bytes, rate_hz: float) -> Stamp | None:
    """The origination time, refined by the count of samples since midnight where the two agree."""
    found = re.fullmatch(rb"(\d{4})\D(\d\d)\D(\d\d)(\d\d)\D(\d\d)\D(\d\d)", bext[320:338])
    if not found or len(bext) < 346:
        return None
    year, month, day, hour, minute, second = map(int, found.groups())
    (since_midnight,) = struct.unpack_from("<Q", bext, 338)
    with suppress(ValueError, OverflowError):
        start = datetime(year, month, day, hour, minute, second)
        late_s = since_midnight / rate_hz - (3600 * hour + 60 * minute + second)
        fine = since_midnight > 0 and abs(late_s) < 1
        return Stamp(start + timedelta(seconds=late_s) if fine else start, "BWF", fine and late_s != 0)
    return None
