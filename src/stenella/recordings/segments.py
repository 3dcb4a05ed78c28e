"""Files that hide gaps: HARPs store duty cycles back to back, and triggered AudioMoths leave out silence."""

import re
import struct
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import BinaryIO, NamedTuple

import numpy as np

from stenella.errors import StenellaError
from stenella.recordings import limits
from stenella.recordings.wav import Pcm
from stenella.times import Stamp

_HARP_HEAD, _HARP_ROW = 56, 32
_HARP_SLACK_S = 0.002  # its times are rounded to the millisecond
_MARKER_FRAMES = 256
_SCAN_FRAMES = 1 << 21


class Segment(NamedTuple):
    """Frames that were recorded without a break."""

    first: int  # as stored
    frames: int
    offset_s: float  # in real time, from the file's start


def harp_segments(table: bytes, pcm: Pcm, channels: int, frames: int) -> tuple[Stamp, int, tuple[Segment, ...]]:
    """Return the start, the rate and the segments that a `harp` chunk lists, cut to the frames that the file holds."""
    extra = 4 * channels if table[:1] in (b"\x02", b"2") else 0  # version 2 adds a number for each channel
    frame_bytes = channels * pcm.width
    try:
        (count,) = struct.unpack_from("<H", table, 36)
        places = (_HARP_HEAD + extra + row * (_HARP_ROW + extra) for row in range(count))
        rows = [struct.unpack_from("<6BHIIII", table, place) for place in places]
        starts = [_harp_time(*row[:7]) for row in rows]
        (rate_hz,) = {row[10] for row in rows}
    except (struct.error, ValueError):
        raise StenellaError("its HARP segment table is damaged") from None
    segments: list[Segment] = []
    for start, (*_, offset, size, _, _) in zip(starts, rows, strict=True):
        first, offset_s = (offset - pcm.offset) // frame_bytes, (start - starts[0]).total_seconds()
        last = segments[-1] if segments else Segment(0, 0, 0.0)
        late_s = offset_s - last.offset_s - last.frames / max(rate_hz, 1)
        if first < last.first + last.frames or late_s < -_HARP_SLACK_S:
            raise StenellaError(f"its HARP segment table steps backwards at {start:%Y-%m-%d %H:%M:%S}")
        if (held := min(size // frame_bytes, frames - first)) <= 0:
            continue
        if segments and late_s <= _HARP_SLACK_S and first == last.first + last.frames:
            segments[-1] = last._replace(frames=last.frames + held)
        else:
            segments.append(Segment(first, held, offset_s))
    instrument = re.sub(rb"[^\w-]", b"", table[11:15]).decode()
    return Stamp(starts[0], "HARP", True, instrument), rate_hz, tuple(segments)


def _harp_time(year: int, month: int, day: int, hour: int, minute: int, second: int, ms: int) -> datetime:
    return datetime(2000 + year, month, day, hour, minute, second, tzinfo=UTC) + timedelta(milliseconds=ms)


def triggered_segments(file: BinaryIO, pcm: Pcm, frames: int, rate_hz: float) -> tuple[tuple[Segment, ...], int]:
    """Return the sound between an AudioMoth's markers of silence, and the frames that the file stands for.

    A marker is a block of 256 samples: 32 of ±1, which count silent blocks lowest bit first, and then zeros.
    """
    segments: list[Segment] = []
    first = left_out = 0
    for marker, blocks in _markers(file, pcm, frames):
        if len(segments) >= limits.SEGMENTS:
            raise StenellaError(f"it was triggered more than {limits.SEGMENTS:,} times, which is the limit")
        segments.append(Segment(first, marker - first, (first + left_out) / rate_hz))
        left_out += (max(blocks, 1) - 1) * _MARKER_FRAMES
        first = marker + _MARKER_FRAMES
    segments.append(Segment(first, frames - first, (first + left_out) / rate_hz))
    return tuple(segment for segment in segments if segment.frames), frames + left_out


def _markers(file: BinaryIO, pcm: Pcm, frames: int) -> Iterator[tuple[int, int]]:
    """Yield each marker's first frame and its count, wherever the header's length has put the blocks."""
    for start in range(0, frames - _MARKER_FRAMES + 1, _SCAN_FRAMES):
        file.seek(pcm.offset + 2 * start)
        samples = np.frombuffer(file.read(2 * min(_SCAN_FRAMES + _MARKER_FRAMES - 1, frames - start)), "<i2")
        sizes = np.abs(samples)
        places = np.flatnonzero(sizes[: len(samples) - _MARKER_FRAMES + 1] == 1)
        for step in range(_MARKER_FRAMES):
            places = places[sizes[places + step] == (step < 32)]
        counts = (samples[places[:, None] + np.arange(32)] == 1) @ 2 ** np.arange(32)
        yield from zip((start + places).tolist(), counts.tolist(), strict=True)
