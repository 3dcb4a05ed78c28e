"""The log that SoundTrap Host writes beside each WAV file: the start, the dropouts and the count of samples."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from stenella.phrases import counted
from stenella.recordings import limits
from stenella.recordings.segments import Segment
from stenella.times import Stamp

_GAP = re.compile(r"Sampling Gap (\d{1,12}) us at sample (\d{1,12})")
_FILL = re.compile(r"added \d+ zeros")
_DRIFT = 200e-6  # CumulativeSamplingGap also counts the drift between the recorder's two clocks, which is under this
_LOCALE_FORMS = [f"{date} {time}" for date in ("%d/%m/%Y", "%m/%d/%Y") for time in ("%H:%M:%S", "%I:%M:%S %p")]


class SoundTrapLog(NamedTuple):
    stamp: Stamp | None
    segments: tuple[Segment, ...]
    notes: list[str]


class _Entries(NamedTuple):
    """What the log says of the continuous audio, and not of the click snippets."""

    values: dict[str, str]
    messages: list[str]
    rate_hz: float
    is_whole: bool


def read_log(audio: Path, rate_hz: float, frames: int) -> SoundTrapLog | None:
    """Read the log beside an audio file, if it has one. The audio may have been decimated since it was logged."""
    if not (entries := _entries(audio.with_suffix(".log.xml"))):
        return None
    stamp, scale = _stamp(entries.values, audio.stem), rate_hz / (entries.rate_hz or rate_hz)
    notes = [] if entries.is_whole else ["its log is cut short or damaged"]
    if entries.is_whole and not stamp:
        notes.append("no start time can be read from its log")

    gaps: list[tuple[int, float]] = []
    filled_s = 0.0
    for message in entries.messages:
        if gap := _GAP.search(message):
            gaps.append((round(int(gap[2]) * scale), int(gap[1]) / 1e6))
        elif _FILL.search(message) and gaps:  # the gap is in the audio as zeros, so later times are right
            filled_s += gaps.pop()[1]
    gaps = sorted(gap for gap in gaps if 0 < gap[0] < frames)
    segments, first, missing_s = [], 0, 0.0
    for frame, gap_s in [*gaps, (frames, 0.0)]:
        segments += [Segment(first, frame - first, first / rate_hz + missing_s)] * (frame > first)
        first, missing_s = frame, missing_s + gap_s
    if gaps:
        notes.append(f"the recorder logged {counted(len(gaps), 'sampling gap')}, of {missing_s:.3f} s in all")
    if filled_s:
        notes.append(f"dropouts of {filled_s:.3f} s in all were filled with zeros")
    unplaced_s = (_whole_number(entries.values, "CumulativeSamplingGap") or 0) / 1e6 - missing_s - filled_s
    if unplaced_s > 0.01 + _DRIFT * frames / rate_hz:
        notes.append(
            f"times within it may be early by {unplaced_s:.3f} s, which its log gives as missing without saying where"
        )
    if (logged := _whole_number(entries.values, "SampleCount")) is not None:
        logged = round(logged % 2**32 * scale)  # the count is kept in 32 bits
        if abs(logged - frames % 2**32) > 1:
            notes.append(f"its samples number {frames:,}, but its log counts {logged:,}")
    return SoundTrapLog(stamp, tuple(segments), notes)


def _entries(log: Path) -> _Entries | None:
    if not log.is_file():
        return None
    streams: dict[str | None, float] = {}
    events: list[tuple[str | None, dict[str, str]]] = []
    is_whole = False
    with suppress(OSError, ElementTree.ParseError, ValueError, LookupError), log.open("rb") as file:
        if log.stat().st_size > limits.METADATA_BYTES:
            return _Entries({}, [], 0, is_whole=True)
        for _, element in ElementTree.iterparse(file):  # this gives all that comes before any damage
            suffix = element.findtext("SUFFIX") or element.get("SUFFIX", "")
            if element.tag == "CFG" and suffix.strip().lower() == "wav":
                streams[element.get("ID")] = _whole_number({"FS": element.findtext("FS", "")}, "FS") or 0
            elif element.tag == "PROC_EVENT":
                events += [(element.get("ID"), handler.attrib) for handler in element.iter("WavFileHandler")]
        is_whole = True
    own = [attributes for stream, attributes in events if stream in streams]
    values = {name: text for attributes in reversed(own) for name, text in attributes.items()}
    return _Entries(
        values, [each["Info"] for each in own if "Info" in each], max(streams.values(), default=0), is_whole
    )


def _whole_number(values: dict[str, str], name: str) -> int | None:
    found = re.fullmatch(r"\s*(-?\d{1,15})\s*(?:us)?\s*", values.get(name, ""))
    return int(found[1]) if found else None


def _stamp(values: dict[str, str], stem: str) -> Stamp | None:
    """Older logs write dates in the computer's locale. The reading within a day of the file's name is the right one."""
    text = values.get("SamplingStartTimeUTC", "").strip().removesuffix(" UTC")
    starts = []
    with suppress(ValueError):
        starts.append(datetime.fromisoformat(text))
    for form in _LOCALE_FORMS:
        with suppress(ValueError):
            start = datetime.strptime(re.sub(r"(?<=\d)[.-]", "/", text).replace(".", ""), form)
            if abs(start - datetime.strptime(stem[-12:], "%y%m%d%H%M%S")) < timedelta(days=1):
                starts.append(start)
    if not starts:
        return None
    start = starts[0].replace(tzinfo=starts[0].tzinfo or UTC)
    fraction_us = _whole_number(values, "SamplingStartTimeSubS")
    if fraction_us is None or not 0 <= fraction_us < 1_000_000:
        return Stamp(start, "SoundTrap log", bool(start.microsecond))
    return Stamp(start.replace(microsecond=fraction_us), "SoundTrap log", fine=True)
