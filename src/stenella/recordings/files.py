"""What one file holds, and when it starts."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo
from hashlib import blake2b
from pathlib import Path

import numpy as np
import soundfile

from stenella.errors import StenellaError
from stenella.recordings import limits, metadata, soundtrap
from stenella.recordings.containers import flac_chunks, read_aiff_or_caf
from stenella.recordings.dating import date_files
from stenella.recordings.decoding import READ_ERRORS, Decoder, LostFrames, decode, salvage
from stenella.recordings.search import PACKED
from stenella.recordings.segments import Segment, read_harp_table, triggered_segments
from stenella.recordings.wav import Pcm, read_wav
from stenella.times import Stamp

_TRIGGERED = re.compile(r"(\d{6}|[\dA-F]{8})_?T\.(?i:wav|flac)$")
_READING = re.compile(r"_\d+\.\d+V(?=_|$)")  # Loggerhead's names hold the battery's voltage
_HEADER_BYTES = 16_384  # more than any header of a file that holds no samples
_DIGEST_SAMPLES = 16_384
_LOST_BLOCK_FRAMES = 16_384
_UNKNOWN_FRAMES = 1 << 62  # libsndfile's count for a FLAC that was never finished


@dataclass(frozen=True, slots=True)
class AudioFile:
    path: Path  # absolute, since workers may start in other folders
    rate_hz: float = 0
    channels: int = 0
    frames: int = 0
    duration_s: float = 0  # from its start to its end, with any gaps inside it
    segments: tuple[Segment, ...] = ()  # none if it cannot be used
    pcm: Pcm | None = None
    lossy: bool = False
    stamp: Stamp | None = None
    label: str | None = None  # its name without the time, if the name holds one
    repeats: int = 0  # frames at its start that end the file before it too
    digest: str = ""  # of its first samples, by which it is known again in another place or format
    version: tuple[int, int] = (0, 0)  # its size and time of change
    shown: str = ""  # its path as the user gave it
    failed: bool = False  # some or all of its audio is lost
    problem: str = ""  # why it failed, or why it has no time
    note: str = ""

    @property
    def identity(self) -> str:
        return f"{printable(self.path.name)}:{self.digest}"

    @property
    def stored_frames(self) -> int:
        """`frames` also counts the silence that a trigger left out."""
        return self.segments[-1].first + self.segments[-1].frames if self.segments else 0

    @property
    def family(self) -> str:
        """What its name shares with its recorder's other files. Digits in a name with no time only count files."""
        shared = re.sub(r"[-_. ]*\d+", "", self.path.stem) if self.label is None else _READING.sub("", self.label)
        return re.sub(r"(?i)[-_ ]*(\bcopy( \d+)?|\(\d*\))$", "", shared)  # as file managers mark a copy

    def blocks(self, first: int, frames: int) -> Iterator[np.ndarray]:
        """Yield stored frames in blocks of (frame, channel)."""
        return decode(self.path, self.pcm, self.channels, first, frames)

    def salvaged_blocks(self, first: int, frames: int) -> Iterator[tuple[np.ndarray, str]]:
        """Yield blocks with all these frames. One that cannot be read is zero, and comes with the reason."""
        for part in salvage(self.blocks, first, frames):
            if isinstance(part, LostFrames):
                problem = reason(part.error) if part.error else "it ends before its stated length"
                for done in range(0, part.frames, _LOST_BLOCK_FRAMES):
                    yield np.zeros((min(part.frames - done, _LOST_BLOCK_FRAMES), self.channels), np.float32), problem
            else:
                yield part, ""

    def read(self, first: int, frames: int) -> np.ndarray:
        """Return stored frames as (channel, sample), or as many as there are."""
        audio, done = np.empty((self.channels, frames), np.float32), 0
        for block in self.blocks(first, frames):
            audio[:, done : done + len(block)] = block.T
            done += len(block)
        return audio[:, :done]

    def noting(self, *notes: str) -> "AudioFile":
        return replace(self, note=printable("; ".join(filter(None, (self.note, *notes)))))

    def unusable(self, problem: str) -> "AudioFile":
        return replace(self, segments=(), failed=True, problem=problem)


def read_audio(
    path: str | os.PathLike[str], start_s: float = 0, end_s: float | None = None
) -> tuple[np.ndarray, float]:
    """Return a file's samples as float32 (channel, sample), and their rate. Times count the frames as stored."""
    try:
        file = _opened(Path(path))
        stored = file.stored_frames
        first = min(max(round(start_s * file.rate_hz), 0), stored)
        last = stored if end_s is None else min(max(round(end_s * file.rate_hz), first), stored)
        return file.read(first, last - first), file.rate_hz
    except (StenellaError, *READ_ERRORS) as error:
        raise StenellaError(f"{path}: {reason(error)}.") from error


def probe(path: Path, zone: tzinfo | None = None, name_pattern: str | None = None) -> AudioFile:
    """Describe a file from its header and name. One that cannot be read comes back with its problem."""
    return date_files([read_header(path)], zone, name_pattern)[0]


def read_header(path: Path) -> AudioFile:
    """As `probe`, but with only the start that the metadata gives, for `date_files` to settle."""
    try:
        file = _opened(path.absolute())
        head = list(file.salvaged_blocks(0, min(file.stored_frames, _DIGEST_SAMPLES // file.channels)))
    except (StenellaError, *READ_ERRORS) as error:
        return AudioFile(path.absolute(), shown=printable(path)).unusable(reason(error))
    samples = np.concatenate([np.empty((0, file.channels), np.float32), *(block for block, _ in head)])
    return replace(file, shown=printable(path), digest=blake2b(samples.T.tobytes(), digest_size=12).hexdigest())


def printable(text: str | Path) -> str:
    """Names on an old disk may not be valid Unicode."""
    return str(text).encode(errors="replace").decode()


def reason(error: Exception) -> str:
    if isinstance(error, soundfile.LibsndfileError):
        return f"it is damaged, or is not WAV, FLAC, AIFF or MP3 audio ({error.error_string.rstrip('.')})"
    return (error.strerror or str(error)).lower() if isinstance(error, OSError) else str(error)


def _opened(path: Path) -> AudioFile:
    if tool := PACKED.get(path.suffix.lower()):
        raise StenellaError(f"it is packed in a format that stenella cannot read: convert it to WAV with {tool}")
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise StenellaError("it is a folder" + " that cannot be opened" * (not os.access(path, os.R_OK)))
    if not stat.S_ISREG(status.st_mode):
        raise StenellaError("it is not an ordinary file: for a stream, use `stenella live`")
    if not status.st_size:
        raise StenellaError("it is empty")
    with path.open("rb") as stored:
        layout = read_wav(stored, status.st_size) or read_aiff_or_caf(stored, status.st_size)
        chunks, samples_offset = (layout.chunks, 0) if layout else flac_chunks(stored)
    if layout and layout.pcm:
        file, comment = AudioFile(path, layout.rate_hz, layout.channels, layout.frames, pcm=layout.pcm), b""
        samples_offset = layout.pcm.offset
        if file.frames and file.frames != layout.declared_frames:
            said = f"its header says {layout.declared_frames:,} frames"
            file = file.noting(f"{said}, as after a power loss, so it is read to its end")
    else:
        file, comment = _packed(path)
    if not file.frames and not file.pcm and status.st_size > _HEADER_BYTES:
        raise StenellaError(f"none of its {status.st_size:,} bytes can be decoded, as after a power loss")
    file = replace(
        file if file.frames else file.noting("it holds no samples"), version=(status.st_size, status.st_mtime_ns)
    )
    return _with_metadata(file, chunks, chunks.get(b"LIST", b"") + comment, samples_offset)


def _with_metadata(file: AudioFile, chunks: dict[bytes, bytes], comment: bytes, samples_offset: int) -> AudioFile:
    """Add the true rate, the gaps and the most trusted start. A start with a zone comes before any without."""
    guano, wamd = metadata.guano_fields(chunks.get(b"guan", b"")), metadata.wamd_fields(chunks.get(b"wamd", b""))
    rate_hz, frames, harp = file.rate_hz * metadata.time_expansion(wamd | guano), file.frames, None
    segments: tuple[Segment, ...] = (Segment(0, frames, 0.0),) if frames else ()
    if b"harp" in chunks and samples_offset:
        width = file.pcm.width if file.pcm else (int.from_bytes(chunks.get(b"fmt ", b"")[14:16], "little") + 7) // 8
        harp = read_harp_table(chunks[b"harp"], samples_offset, file.channels * (width or 2), file.channels, frames)
        file = replace(file.noting(harp.note), problem=harp.problem, failed=bool(harp.problem))
        rate_hz, segments = harp.rate_hz, harp.segments
    elif file.path.stem.lower().endswith(".x"):
        file = file.noting("no HARP table is in it, despite its name, so the gaps of any duty cycle are unknown")
    check_limits(rate_hz, file.channels)
    if log := soundtrap.read_log(file.path, rate_hz, frames):
        file, segments = file.noting(*log.notes), log.segments
    duration_s = segments[-1].offset_s + segments[-1].frames / rate_hz if segments else 0
    if _TRIGGERED.search(file.path.name) and file.channels == 1 and not file.lossy:
        segments, frames = triggered_segments(file.read, frames, rate_hz)
        duration_s = frames / rate_hz
    stamps = (
        harp.stamp if harp else None,
        metadata.audiomoth_stamp(comment),
        metadata.timestamp(guano, "GUANO"),
        metadata.timestamp(wamd, "wamd"),
        metadata.rtsys_stamp(chunks.get(b"conf", b"")),
        metadata.bwf_stamp(chunks.get(b"bext", b""), rate_hz),
        log.stamp if log else None,
    )
    possible = [stamp for stamp in stamps if stamp and limits.YEARS[0] <= stamp.time.year <= limits.YEARS[1]]
    stamp = min(possible, key=lambda stamp: stamp.time.tzinfo is None, default=None)
    return replace(file, rate_hz=rate_hz, frames=frames, duration_s=duration_s, segments=segments, stamp=stamp)


def _packed(path: Path) -> tuple[AudioFile, bytes]:
    with Decoder(path) as decoder:
        lossy = not decoder.subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ALAC"))
        file = AudioFile(path, decoder.samplerate, decoder.channels, decoder.frames, lossy=lossy)
        comment = decoder.comment
    if file.frames >= _UNKNOWN_FRAMES:
        file = file.noting("its header gives no length, as after a power loss, so it is read to its end")
    if file.frames >= _UNKNOWN_FRAMES or (decoder.format == "MP3" and not _reaches_its_end(file)):
        file = replace(file, frames=_counted_frames(file))
    return file, comment.encode()


def _reaches_its_end(file: AudioFile) -> bool:
    """The length of an MP3 with no index is only an estimate."""
    try:
        return file.read(max(file.frames - 1, 0), 1).size > 0
    except soundfile.SoundFileError:
        return False


def _counted_frames(file: AudioFile) -> int:
    frames = 0
    try:
        for block in file.blocks(0, _UNKNOWN_FRAMES):
            frames += len(block)
    except soundfile.SoundFileError:  # it breaks off in the middle of a frame
        pass
    return frames


def check_limits(rate_hz: float, channels: int, subject: str = "it") -> None:
    low_hz, high_hz = limits.RATE_HZ
    if not low_hz <= rate_hz <= high_hz:
        raise StenellaError(f"{subject} has a rate of {rate_hz:,.0f} Hz; the limits are {low_hz} and {high_hz:,}")
    if not 1 <= channels <= limits.CHANNELS:
        raise StenellaError(f"{subject} has {channels} channels; the limits are 1 and {limits.CHANNELS}")
