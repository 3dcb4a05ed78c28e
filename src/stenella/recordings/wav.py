"""The layout of WAV and RF64 files.

libsndfile believes a size that a recorder never updated, and shows none of the recorders' own chunks, so the chunks are
walked here.
"""

import re
import struct
from typing import BinaryIO, NamedTuple

from stenella.errors import StenellaError
from stenella.recordings import limits

_METADATA = frozenset({b"fmt ", b"ds64", b"LIST", b"bext", b"guan", b"harp", b"wamd", b"conf"})
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_ENCODINGS = {(_PCM, 1): "u1", (_PCM, 2): "i2", (_PCM, 3): "i3", (_PCM, 4): "i4", (_FLOAT, 4): "f4", (_FLOAT, 8): "f8"}
_SIZE_IN_DS64 = 0xFFFFFFFF
_CHUNK_ID = re.compile(rb"[A-Za-z_][\w ]{3}")
_TAG = re.compile(rb"ID3[\x02-\x04]\x00")  # music players append these with no chunk around them


class Pcm(NamedTuple):
    """Where a file's plain samples lie."""

    offset: int
    encoding: str  # unsigned, integer or float, and the size in bytes
    order: str = "<"  # of the bytes, as NumPy writes it

    @property
    def width(self) -> int:
        return int(self.encoding[1])


class Wav(NamedTuple):
    rate_hz: int
    channels: int
    frames: int
    declared_frames: int
    pcm: Pcm | None  # None for packed samples, which are left to libsndfile
    chunks: dict[bytes, bytes]


def read_wav(file: BinaryIO, file_bytes: int) -> Wav | None:
    """Return the layout, or None if the file does not begin as a WAV."""
    head = file.read(12)
    if head[:4] not in (b"RIFF", b"RF64", b"BW64") or head[8:] != b"WAVE":
        return None
    chunks: dict[bytes, bytes] = {}
    samples: tuple[int, int, int] | None = None  # their offset, true size and declared size
    position: int | None = 12
    for _ in range(limits.CHUNKS):
        if position is None or position + 8 > file_bytes:
            break
        file.seek(position)
        name, size = struct.unpack("<4sI", file.read(8))
        body = position + 8
        if name == b"data" and not samples:
            if size == _SIZE_IN_DS64 and len(chunks.get(b"ds64", b"")) >= 16:
                (size,) = struct.unpack_from("<Q", chunks[b"ds64"], 8)
            position = _chunk_after_samples(file, body + size, size, file_bytes)
            whole = position is not None or 0 <= file_bytes - (body + size) <= size % 2
            samples = (body, size if whole else file_bytes - body, size)
            continue
        if name in _METADATA:
            if size > limits.METADATA_BYTES:
                raise StenellaError(f"its {name.decode()} chunk claims {size:,} bytes; the limit is 8 MiB")
            chunks[name] = (chunks.get(name, b"") + file.read(size))[: limits.METADATA_BYTES]
        position = _after(file, body + size, size)
    if not samples or len(chunks.get(b"fmt ", b"")) < 16:
        raise StenellaError(f"its WAV header is damaged: no {'fmt' if samples else 'data'} chunk was found")
    return _layout(chunks, *samples)


def _layout(chunks: dict[bytes, bytes], offset: int, size: int, declared: int) -> Wav:
    form = chunks[b"fmt "]
    tag, channels, rate_hz, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", form)
    if tag == _EXTENSIBLE and len(form) >= 26:
        (tag,) = struct.unpack_from("<H", form, 24)
    width = (bits + 7) // 8
    if width == 3 and frame_bytes == 4 * channels:  # 24 bits at the top of 32
        width = 4
    if not channels or (tag, width) not in _ENCODINGS:
        return Wav(rate_hz, channels, 0, 0, None, chunks)
    frame_bytes = width * channels  # some writers get the header's own figure wrong
    return Wav(
        rate_hz, channels, size // frame_bytes, declared // frame_bytes, Pcm(offset, _ENCODINGS[tag, width]), chunks
    )


def _after(file: BinaryIO, end: int, size: int) -> int:
    """Step over the pad byte after a chunk of odd size, unless the writer left it out."""
    file.seek(end)
    return end + (size % 2 == 1 and not _CHUNK_ID.match(file.read(4)))


def _chunk_after_samples(file: BinaryIO, end: int, size: int, file_bytes: int) -> int | None:
    """Find the chunk after the declared end. Where there is none, the size is stale and the samples go on."""
    if end + 8 > file_bytes:
        return None
    position = _after(file, end, size)
    file.seek(position)
    head = file.read(8)
    if _TAG.match(head) or (head[:3] == b"TAG" and file_bytes - position == 128):
        return file_bytes
    if len(head) < 8 or not _CHUNK_ID.match(head):
        return None
    if head[:4] in _METADATA:
        return position
    # Samples can spell a name by chance, so an unknown chunk must also end at another, or at the end of the file.
    (next_size,) = struct.unpack_from("<I", head, 4)
    next_end = position + 8 + next_size
    at_end = 0 <= file_bytes - next_end < 8
    file.seek(_after(file, next_end, next_size))
    return position if at_end or _CHUNK_ID.match(file.read(4)) else None


def wav_header(rate_hz: int, channels: int, encoding: str, size: int) -> bytes:
    """The header for `size` bytes of samples. A size of 0 reads as all that follows it."""
    tag, width = next(key for key, known in _ENCODINGS.items() if known == encoding)
    form = struct.pack("<HHIIHH", tag, channels, rate_hz, rate_hz * channels * width, channels * width, 8 * width)
    body = b"WAVEfmt " + struct.pack("<I", len(form)) + form
    body += b"data" + struct.pack("<I", size)
    return b"RIFF" + struct.pack("<I", len(body) + size) + body
