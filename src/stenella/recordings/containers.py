"""What libsndfile leaves out of FLAC, AIFF and CAF files: a FLAC's WAV chunks, and samples past a stale size."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from stenella.recordings import limits
from stenella.recordings.wav import Pcm, Wav

_APPLICATION, _LAST_BLOCK = 2, 0x80
_AIFC_TYPES = {
    **dict.fromkeys((b"NONE", b"TWOS", b"IN24", b"IN32"), ("i", ">")),
    **dict.fromkeys((b"SOWT", b"42NI", b"42N1", b"23NI"), ("i", "<")),
    **dict.fromkeys((b"FL32", b"FL64"), ("f", ">")),
}
_ENCODINGS = ("i1", "i2", "i3", "i4", "f4", "f8")
_CAF_FLOAT, _CAF_LITTLE_ENDIAN = 1, 2


def flac_chunks(file: BinaryIO) -> tuple[dict[bytes, bytes], int]:
    """Return the chunks that `flac --keep-foreign-metadata` saved from a WAV, and where that WAV's samples began.

    Each is in an APPLICATION block with the id `riff`. The `data` chunk's block holds only its header.
    """
    chunks: dict[bytes, bytes] = {}
    wav_offset = samples_offset = 0
    file.seek(0)
    for _ in range(limits.CHUNKS if file.read(4) == b"fLaC" else 0):
        if len(head := file.read(4)) < 4:
            break
        size = int.from_bytes(head[1:])
        end = file.tell() + size
        if head[0] & ~_LAST_BLOCK == _APPLICATION and size >= 12 and file.read(4) == b"riff":
            name, length = file.read(4), int.from_bytes(file.read(4), "little")
            wav_offset += size - 4
            if name == b"data":
                samples_offset = wav_offset
            else:
                chunks[name] = (chunks.get(name, b"") + file.read(min(length, size - 12)))[: limits.METADATA_BYTES]
        if head[0] & _LAST_BLOCK:
            break
        file.seek(end)
    return chunks, samples_offset


def read_aiff_or_caf(file: BinaryIO, file_bytes: int) -> Wav | None:
    """Return the layout of plain samples, or None for any other file."""
    file.seek(0)
    head = file.read(12)
    try:
        if head[:4] == b"FORM" and head[8:] in (b"AIFF", b"AIFC"):
            return _aiff(file, file_bytes, compressed=head[8:] == b"AIFC")
        return _caf(file, file_bytes) if head[:4] == b"caff" else None
    except (struct.error, KeyError, OverflowError, ValueError):
        return None  # libsndfile says what is wrong with it


def _aiff(file: BinaryIO, file_bytes: int, *, compressed: bool) -> Wav | None:
    chunks = dict(_chunks(file, 12, ">4sI", file_bytes))
    file.seek(chunks[b"COMM"][0])
    channels, _, bits, exponent, mantissa = struct.unpack(">HIHHQ", file.read(18))
    kind, order = _AIFC_TYPES[file.read(4).upper() if compressed else b"NONE"]
    rate_hz = round(mantissa * 2.0 ** (exponent - 16383 - 63))  # an 80-bit float
    body, size = chunks[b"SSND"]
    file.seek(body)
    skipped = 8 + int.from_bytes(file.read(4))
    pcm = Pcm(body + skipped, f"{kind}{(bits + 7) // 8}", order)
    return _layout(file, rate_hz, channels, pcm, size - skipped, ">4sI", file_bytes)


def _caf(file: BinaryIO, file_bytes: int) -> Wav | None:
    chunks = dict(_chunks(file, 8, ">4sq", file_bytes))
    file.seek(chunks[b"desc"][0])
    rate_hz, codec, flags, frame_bytes, _, channels, bits = struct.unpack(">d4s5I", file.read(32))
    if codec != b"lpcm" or 8 * frame_bytes != channels * bits:
        return None
    body, size = chunks[b"data"]
    pcm = Pcm(body + 4, f"{'f' if flags & _CAF_FLOAT else 'i'}{bits // 8}", "<" if flags & _CAF_LITTLE_ENDIAN else ">")
    size = file_bytes - body if size == -1 else size  # the format's own way to say that the samples run to the end
    return _layout(file, round(rate_hz), channels, pcm, size - 4, ">4sq", file_bytes)


def _chunks(file: BinaryIO, offset: int, layout: str, file_bytes: int) -> Iterator[tuple[bytes, tuple[int, int]]]:
    """Yield each chunk's name, with the offset and size of its body, for as long as the names are text."""
    head_bytes = struct.calcsize(layout)
    for _ in range(limits.CHUNKS):
        if not 0 < offset <= file_bytes - head_bytes:
            return
        file.seek(offset)
        name, size = struct.unpack(layout, file.read(head_bytes))
        if not re.fullmatch(rb"[A-Za-z(][\w )]{3}", name):
            return
        yield name, (offset + head_bytes, size)
        offset += head_bytes + max(size, 0) + (size % 2 if layout == ">4sI" else 0)


def _layout(
    file: BinaryIO, rate_hz: int, channels: int, pcm: Pcm, declared: int, layout: str, file_bytes: int
) -> Wav | None:
    """The declared size holds if whole chunks fill the rest of the file. Otherwise the samples go on to its end."""
    if not channels or pcm.encoding not in _ENCODINGS or pcm.offset > file_bytes:
        return None
    declared = max(declared, 0)
    end = pcm.offset + declared
    after = _chunks(file, end + (declared % 2 if layout == ">4sI" else 0), layout, file_bytes)
    is_whole = any(0 <= file_bytes - body - size <= 1 for body, size in [(end, 0), *(chunk for _, chunk in after)])
    frame_bytes = channels * pcm.width
    frames = (declared if is_whole else file_bytes - pcm.offset) // frame_bytes
    return Wav(rate_hz, channels, frames, declared // frame_bytes, pcm, {})
