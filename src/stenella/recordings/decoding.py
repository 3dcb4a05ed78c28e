"""Stored frames to float32, a block at a time. Full scale is 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import soundfile

from stenella.recordings.wav import Pcm

_BLOCK_SAMPLES = 1 << 16  # small enough to stay in the processor's cache
_MP3_RUN_IN = 8 * 1152  # a frame draws on those before it, so decoding starts early


class Decoder(soundfile.SoundFile):
    """A file that libsndfile decodes straight through: soundfile seeks after each read, which upsets MP3 decoding."""

    def __init__(self, path: Path) -> None:
        with _silenced():
            super().__init__(os.fsencode(path) if os.name == "posix" else str(path))

    def seekable(self) -> bool:
        return False


@contextmanager
def _silenced() -> Iterator[None]:
    """libmpg123 reports on standard error whenever it looks for a frame, and has no switch for it in libsndfile."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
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


def _plain(path: Path, pcm: Pcm, channels: int, first: int, sizes: Iterator[int]) -> Iterator[np.ndarray]:
    frame_bytes = channels * pcm.width
    with path.open("rb") as file:
        file.seek(pcm.offset + first * frame_bytes)
        for size in sizes:
            stored = np.empty(8 + size * frame_bytes, np.uint8)
            count = file.readinto(stored[8:].data) // frame_bytes * channels
            yield _floats(stored, count, pcm).reshape(-1, channels)


def _floats(stored: np.ndarray, count: int, pcm: Pcm) -> np.ndarray:
    """Convert `count` samples, which start 8 bytes into `stored`."""
    if pcm.encoding == "i3":  # read each as the top of 32 bits, with the byte before it, then shift that byte away
        values = np.ndarray(count, "<i4", stored, 7, (3,)).copy()
        values >>= 8
    else:
        values = np.frombuffer(stored.data, f"<{pcm.encoding}", count, 8)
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
            with _silenced() if run_in else nullcontext():
                file.seek(first - run_in)
                file.read(run_in, "float32")
        for size in sizes:
            yield file.read(size, "float32", always_2d=True)
