"""Stored frames to float32, a block at a time. Full scale is 1."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from stenella.recordings.wav import Pcm

READ_ERRORS = (OSError, soundfile.SoundFileError)

_BLOCK_SAMPLES = 1 << 16  # small enough to stay in the processor's cache
_MP3_RUN_IN = 8 * 1152  # a frame draws on those before it, so decoding starts early
_SALVAGE_FRAMES = 1024  # the edges of damage are found to within this
_STANDARD_ERROR = threading.Lock()


class LostFrames(NamedTuple):
    """Frames that cannot be read. With no `error`, the file ends before them."""

    frames: int
    error: Exception | None


class Decoder(soundfile.SoundFile):
    """A file that libsndfile decodes straight through: soundfile seeks after each read, which upsets MP3 decoding."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            may_be_mp3 = file.read(4).startswith((b"ID3", b"\xff"))
        with _mp3_reports_hidden() if may_be_mp3 else nullcontext():
            super().__init__(os.fsencode(path) if os.name == "posix" else str(path))

    def seekable(self) -> bool:
        return False


@contextmanager
def _mp3_reports_hidden() -> Iterator[None]:
    """libmpg123 reports on standard error whenever it looks for a frame, and has no switch for it in libsndfile.

    Windows gets the reports, because redirecting standard error there closes a handle that others still hold.
    """
    if os.name != "posix":
        yield
        return
    with _STANDARD_ERROR, Path(os.devnull).open("wb") as nowhere:
        saved = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def decode(path: Path, pcm: Pcm | None, channels: int, first: int, frames: int) -> Iterator[np.ndarray]:
    """Yield blocks of (frame, channel), which fall short of `frames` if the file does."""
    block_frames = max(_BLOCK_SAMPLES // channels, 2048)
    sizes = (min(block_frames, frames - done) for done in range(0, frames, block_frames))
    for block in _plain(path, pcm, channels, first, sizes) if pcm else _packed(path, first, sizes):
        if not len(block):
            return
        yield block


def salvage(
    blocks: Callable[[int, int], Iterator[np.ndarray]], first: int, frames: int
) -> Iterator[np.ndarray | LostFrames]:
    """Account for every frame from `first` on, as a block from `blocks(first, frames)` or as lost."""
    end = first + frames
    most = frames
    while first < end:
        error, wanted_end = None, min(first + most, end)
        try:
            for block in blocks(first, wanted_end - first):
                yield block
                first += len(block)
        except READ_ERRORS as caught:
            error = caught
        if first == wanted_end:
            continue
        if wanted_end - first > _SALVAGE_FRAMES:  # close in on the damage, which took a whole block with it
            most = max(min(wanted_end - first, _BLOCK_SAMPLES) // 2, _SALVAGE_FRAMES)
            continue
        resumed = _next_readable(blocks, first, end)
        yield LostFrames(resumed - first, error)
        first, most = resumed, frames


def _next_readable(blocks: Callable[[int, int], Iterator[np.ndarray]], bad: int, end: int) -> int:
    """Find the end of the damage at frame `bad`, by doubling steps and then bisection."""

    def is_readable(first: int) -> bool:
        try:
            return any(len(block) for block in blocks(first, min(_SALVAGE_FRAMES, end - first)))
        except READ_ERRORS:
            return False

    step = _SALVAGE_FRAMES
    while (good := min(bad + step, end)) < end and not is_readable(good):
        bad, step = good, 2 * step
    while good - bad > _SALVAGE_FRAMES:
        middle = (bad + good) // 2
        bad, good = (bad, middle) if is_readable(middle) else (middle, good)
    return good


def _plain(path: Path, pcm: Pcm, channels: int, first: int, sizes: Iterator[int]) -> Iterator[np.ndarray]:
    frame_bytes = channels * pcm.width
    with path.open("rb") as file:
        file.seek(pcm.offset + first * frame_bytes)
        for size in sizes:
            stored = np.empty(8 + size * frame_bytes + 1, np.uint8)
            count = file.readinto(stored[8:-1].data) // frame_bytes * channels
            yield _floats(stored, count, pcm).reshape(-1, channels)


def _floats(stored: np.ndarray, count: int, pcm: Pcm) -> np.ndarray:
    """Convert `count` samples, which start 8 bytes into `stored` and have a spare byte after them."""
    if pcm.encoding == "i3":  # read each as the top of 32 bits, with a neighbouring byte, then shift that byte away
        values = np.ndarray(count, f"{pcm.order}i4", stored, 7 if pcm.order == "<" else 8, (3,)).astype(np.int32)
        values >>= 8
    else:
        values = np.frombuffer(stored.data, pcm.order + pcm.encoding, count, 8)
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(np.float32)
    if pcm.encoding == "u1":
        floats -= 128
    if pcm.encoding[0] != "f":
        floats *= 2.0 ** (1 - 8 * pcm.width)
    return floats


def _packed(path: Path, first: int, sizes: Iterator[int]) -> Iterator[np.ndarray]:
    with Decoder(path) as file:
        if first:
            run_in = min(first, _MP3_RUN_IN) if file.format == "MP3" else 0
            with _mp3_reports_hidden() if run_in else nullcontext():
                file.seek(first - run_in)
                file.read(run_in, "float32")
        for size in sizes:
            yield file.read(size, "float32", always_2d=True)
