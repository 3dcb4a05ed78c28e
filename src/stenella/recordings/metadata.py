"""Start times that recorders write inside their files, or beside them."""

import math
import re
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree

from stenella.recordings import limits
from stenella.times import OFFSET, Stamp, fixed_zone

_AUDIOMOTH = re.compile(
    rf"Recorded at (\d\d:\d\d:\d\d)(\.\d{{1,6}})? (\d\d)/(\d\d)/(\d{{4}}) \(UTC({OFFSET})?\)".encode()
)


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


def guano_stamp(fields: dict[str, str]) -> Stamp | None:
    text = fields.get("Timestamp", "")
    with suppress(ValueError):
        if ":" in text:  # a date alone is no start
            start = datetime.fromisoformat(text)
            return Stamp(start, "GUANO", bool(start.microsecond) or "." in text, fields.get("Serial", "")[:64])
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


def soundtrap_stamp(audio: Path) -> Stamp | None:
    """Read the log beside the file. One that is cut short, or whose dates follow a locale, leaves it to the name."""
    log = audio.with_suffix(".log.xml")
    with suppress(OSError, ElementTree.ParseError, ValueError, LookupError):
        if log.stat().st_size > limits.METADATA_BYTES:
            return None
        root = ElementTree.parse(log).getroot()
        streams = {
            stream.get("ID")
            for stream in root.iter("CFG")
            if (stream.findtext("SUFFIX") or stream.get("SUFFIX", "")).strip().lower() == "wav"
        }
        for event in root.iter("PROC_EVENT"):
            for handler in event.iter("WavFileHandler") if event.get("ID") in streams else ():
                if text := handler.get("SamplingStartTimeUTC"):
                    start = datetime.fromisoformat(text.strip())
                    return Stamp(start.replace(tzinfo=start.tzinfo or UTC), "SoundTrap log", bool(start.microsecond))
    return None
