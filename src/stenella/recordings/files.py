"""What one file holds, and when it starts."""

import math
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
from stenella.recordings import limits, metadata
from stenella.recordings.decoding import READ_ERRORS, Decoder, Lost, decode, salvage
from stenella.recordings.names import Named, time_in_name
from stenella.recordings.search import PACKED
from stenella.recordings.segments import Segment, harp_segments, triggered_segments
from stenella.recordings.wav import Pcm, read_wav
from stenella.times import Stamp, UnclearTimeError, in_utc

_TRIGGERED = re.compile(r"(\d{6}|[\dA-F]{8})_?T\.(?i:wav)$")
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
    def family(self) -> str:
        """What its name shares with its recorder's other files. Digits in a name with no time only count files."""
        shared = re.sub(r"[-_. ]*\d+", "", self.path.stem) if self.label is None else self.label
        return re.sub(r"(?i)[-_ ]*(\bcopy( \d+)?|\(\d*\))$", "", shared)  # as file managers mark a copy

    def blocks(self, first: int, frames: int) -> Iterator[np.ndarray]:
        """Yield stored frames in blocks of (frame, channel)."""
        return decode(self.path, self.pcm, self.channels, first, frames)

    def salvaged_blocks(self, first: int, frames: int) -> Iterator[tuple[np.ndarray, str]]:
        """Yield blocks with all these frames. One that cannot be read is zero, and comes with the reason."""
        for part in salvage(self.blocks, first, frames):
            if isinstance(part, Lost):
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

    def noting(self, note: str) -> "AudioFile":
        return replace(self, note="; ".join(filter(None, (self.note, printable(note)))))

    def unusable(self, problem: str) -> "AudioFile":
        return replace(self, segments=(), failed=True, problem=problem)


def read_audio(
    path: str | os.PathLike[str], start_s: float = 0, end_s: float | None = None
) -> tuple[np.ndarray, float]:
    """Return a file's samples as float32 (channel, sample), and their rate. Times count the frames as stored."""
    try:
        file, _ = _opened(Path(path))
        stored = file.segments[-1].first + file.segments[-1].frames if file.segments else 0
        first = min(max(round(start_s * file.rate_hz), 0), stored)
        last = stored if end_s is None else min(max(round(end_s * file.rate_hz), first), stored)
        return file.read(first, last - first), file.rate_hz
    except (StenellaError, *READ_ERRORS) as error:
        raise StenellaError(f"{path}: {reason(error)}.") from error


def probe(path: Path, zone: tzinfo | None = None, name_pattern: str | None = None) -> AudioFile:
    """Describe a file from its header and name. One that cannot be read comes back with its problem."""
    try:
        file, stamps = _opened(path.absolute())
        head = file.read(0, min(file.frames, _DIGEST_SAMPLES // file.channels))
    except (StenellaError, *READ_ERRORS) as error:
        return AudioFile(path.absolute(), shown=printable(path)).unusable(reason(error))
    file = replace(file, shown=printable(path), digest=blake2b(head.tobytes(), digest_size=12).hexdigest())
    try:
        return _dated(file, [*stamps, metadata.soundtrap_stamp(path)], zone, name_pattern)
    except UnclearTimeError as error:
        return replace(file, problem="; ".join(filter(None, (file.problem, f"taken as undated, since {error}"))))


def printable(text: str | Path) -> str:
    """Names on an old disk may not be valid Unicode."""
    return str(text).encode(errors="replace").decode()


def reason(error: Exception) -> str:
    if isinstance(error, soundfile.LibsndfileError):
        return f"it is damaged, or is not WAV, FLAC, AIFF or MP3 audio ({error.error_string.rstrip('.')})"
    return (error.strerror or str(error)).lower() if isinstance(error, OSError) else str(error)


def _opened(path: Path) -> tuple[AudioFile, list[Stamp | None]]:
    """Read the header. The stamps are those that the file holds, the most trusted first."""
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
        wav = read_wav(stored, status.st_size)
    chunks = wav.chunks if wav else {}
    if wav and wav.pcm:
        file, comment = AudioFile(path, wav.rate_hz, wav.channels, wav.frames, pcm=wav.pcm), chunks.get(b"LIST", b"")
        file = _size_checked(file, wav.declared_frames)
    else:
        file, comment = _packed(path)
    guano = metadata.guano_fields(chunks.get(b"guan", b""))
    rate_hz, frames, harp = file.rate_hz * metadata.time_expansion(guano), file.frames, None
    segments: tuple[Segment, ...] = (Segment(0, frames, 0.0),) if frames else ()
    if b"harp" in chunks and file.pcm:
        harp, rate_hz, segments = harp_segments(chunks[b"harp"], file.pcm, file.channels, frames)
    check_limits(rate_hz, file.channels)
    duration_s = segments[-1].offset_s + segments[-1].frames / rate_hz if segments else 0
    if _TRIGGERED.search(path.name) and file.pcm and (file.pcm.encoding, file.channels) == ("i2", 1):
        with path.open("rb") as stored:
            segments, frames = triggered_segments(stored, file.pcm, frames, rate_hz)
        duration_s = frames / rate_hz
    version = (status.st_size, status.st_mtime_ns)
    file = replace(file, rate_hz=rate_hz, frames=frames, duration_s=duration_s, segments=segments, version=version)
    bwf = metadata.bwf_stamp(chunks.get(b"bext", b""), rate_hz)
    return file, [harp, metadata.audiomoth_stamp(comment), metadata.guano_stamp(guano), bwf]


def _size_checked(file: AudioFile, declared_frames: int) -> AudioFile:
    if not file.frames:
        return file.noting("it holds no samples")
    if file.frames != declared_frames:
        return file.noting(f"its header says {declared_frames:,} frames, as after a power loss; it is read to its end")
    return file


def _packed(path: Path) -> tuple[AudioFile, bytes]:
    with Decoder(path) as decoder:
        lossy = not decoder.subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ALAC"))
        file, comment = (
            AudioFile(path, decoder.samplerate, decoder.channels, decoder.frames, lossy=lossy),
            decoder.comment,
        )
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


def _dated(file: AudioFile, stamps: list[Stamp | None], zone: tzinfo | None, name_pattern: str | None) -> AudioFile:
    """Take the start from metadata before the name, and from metadata with a zone before that without."""
    held = [stamp for stamp in stamps if stamp and limits.YEARS[0] <= stamp.time.year <= limits.YEARS[1]]
    stamp = min(held, key=lambda stamp: stamp.time.tzinfo is None, default=None)
    named: Named | None = None
    try:
        named = time_in_name(file.path, file.duration_s, name_pattern)
    except UnclearTimeError:
        if not stamp:
            raise
    if stamp and named:
        apart_s = (named.stamp.time.replace(tzinfo=None) - stamp.time.replace(tzinfo=None)).total_seconds()
        if abs(apart_s) < 1 and not stamp.time.tzinfo:
            stamp = stamp._replace(time=stamp.time.replace(tzinfo=named.stamp.time.tzinfo))
        elif abs(math.remainder(apart_s, 900)) > 2 or abs(apart_s) > 14 * 3600:  # no time zone explains it
            file = file.noting(f"its name says {named.stamp.time}, but its {stamp.source} time is used")
    if not (stamp := stamp or (named.stamp if named else None)):
        return file
    return replace(file, stamp=stamp._replace(time=in_utc(stamp.time, zone)), label=named.rest if named else None)
