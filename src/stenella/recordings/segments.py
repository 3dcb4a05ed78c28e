"""Files that hide gaps: HARPs store duty cycles back to back, and triggered AudioMoths leave out silence."""

import re
import struct
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from stenella.errors import StenellaError
from stenella.phrases import counted
from stenella.recordings import limits
from stenella.times import Stamp

_HARP_HEAD, _HARP_ROW = 56, 32
_HARP_SLACK_S = 0.002  # its times are rounded to the millisecond
_HARP_STEP_S = 2.0  # a clock that is corrected steps back by less than this
_MARKER_FRAMES = 256
_SCAN_FRAMES = 1 << 21


class Segment(NamedTuple):
    """Frames that were recorded without a break."""

    first: int  # as stored
    frames: int
    offset_s: float  # in real time, from the file's start


class HarpTable(NamedTuple):
    stamp: Stamp
    rate_hz: int
    segments: tuple[Segment, ...]
    note: str
    problem: str  # why some of the audio is left out


def read_harp_table(table: bytes, samples_offset: int, frame_bytes: int, channels: int, frames: int) -> HarpTable:
    """Read a `harp` chunk, and cut its segments to the frames that the file holds.

    A segment that starts just before the end of the last is joined to it. One whose time cannot be right is left out.
    """
    extra = 4 * channels if table[:1] in (b"\x02", b"2") else 0  # version 2 adds a number for each channel
    try:
        (count,) = struct.unpack_from("<H", table, 36)
        offsets = (_HARP_HEAD + extra + row * (_HARP_ROW + extra) for row in range(count))
        rows = [struct.unpack_from("<6BHIIII", table, offset) for offset in offsets]
        timed = [(start, row[7], row[8], row[10]) for row in rows if (start := _harp_time(*row[:7]))]
        (rate_hz,) = {row[-1] for row in timed}
    except (struct.error, ValueError):
        raise StenellaError("its HARP segment table is damaged") from None
    starts = [row[0] for row in timed]
    # Drop a segment that is dated after its successor, since it would put all the later ones out of order.
    timed = [
        row
        for row, before, after in zip(timed, [starts[0], *starts[:-1]], [*starts[1:], starts[-1]], strict=True)
        if not before < after < row[0]
    ]
    segments: list[Segment] = []
    left_out, steps_s = count - len(timed), []
    for start, offset, size, _ in timed:
        first, offset_s = (offset - samples_offset) // frame_bytes, (start - starts[0]).total_seconds()
        last = segments[-1] if segments else Segment(0, 0, 0.0)
        late_s = offset_s - last.offset_s - last.frames / max(rate_hz, 1)
        if first < last.first + last.frames or late_s <= -_HARP_STEP_S:
            left_out += 1
        elif (held := min(size // frame_bytes, frames - first)) > 0:
            steps_s += [-late_s] * (late_s < -_HARP_SLACK_S)
            if segments and late_s <= _HARP_SLACK_S and first == last.first + last.frames:
                segments[-1] = last._replace(frames=last.frames + held)
            else:
                segments.append(Segment(first, held, offset_s - min(late_s, 0)))
    note = f"the HARP table steps back by {max(steps_s):.3f} s, where samples are counted on" if steps_s else ""
    problem = f"{counted(left_out, 'segment')} of its HARP table had an impossible time, and went unanalysed"
    stamp = Stamp(starts[0], "HARP", True, re.sub(rb"[^\w-]", b"", table[11:15]).decode())
    return HarpTable(stamp, rate_hz, tuple(segments), note, problem * bool(left_out))


def _harp_time(year: int, month: int, day: int, hour: int, minute: int, second: int, ms: int) -> datetime | None:
    try:
        return datetime(2000 + year, month, day, hour, minute, second, tzinfo=UTC) + timedelta(milliseconds=ms)
    except ValueError:
        return None


def triggered_segments(
    read: Callable[[int, int], np.ndarray], frames: int, rate_hz: float
) -> tuple[tuple[Segment, ...], int]:
    """Return the sound between an AudioMoth's markers of silence, and the frames that the file stands for.

    A marker is a block of 256 samples: 32 of ±1, which count silent blocks lowest bit first, and then zeros.
    """
    segments: list[Segment] = []
    first = left_out = 0
    for marker, blocks in _markers(read, frames):
        if len(segments) >= limits.SEGMENTS:
            raise StenellaError(f"it was triggered more than {limits.SEGMENTS:,} times, which is the limit")
        segments.append(Segment(first, marker - first, (first + left_out) / rate_hz))
        left_out += (max(blocks, 1) - 1) * _MARKER_FRAMES
        first = marker + _MARKER_FRAMES
    segments.append(Segment(first, frames - first, (first + left_out) / rate_hz))
    return tuple(segment for segment in segments if segment.frames), frames + left_out


def _markers(read: Callable[[int, int], np.ndarray], frames: int) -> Iterator[tuple[int, int]]:
    """Yield each marker's first frame and its count, wherever the header's length has put the blocks."""
    for start in range(0, frames - _MARKER_FRAMES + 1, _SCAN_FRAMES):
        samples = read(start, min(_SCAN_FRAMES + _MARKER_FRAMES - 1, frames - start))[0] * 2**15
        sizes = np.abs(samples)
        firsts = np.flatnonzero(sizes[: max(len(samples) - _MARKER_FRAMES + 1, 0)] == 1)
        for step in range(_MARKER_FRAMES):
            firsts = firsts[sizes[firsts + step] == (step < 32)]
        counts = (samples[firsts[:, None] + np.arange(32)] == 1) @ 2 ** np.arange(32)
        yield from zip((start + firsts).tolist(), counts.tolist(), strict=True)
