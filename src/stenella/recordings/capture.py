"""Record a stream to dated WAV files as it comes.

The analysis reads those files as it would any others. So it may fall behind, or be killed, and nothing is lost.
"""

import errno
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from stenella.recordings.files import AudioFile, printable, probe, reason
from stenella.recordings.segments import Segment
from stenella.recordings.streams import Stream
from stenella.recordings.wav import Pcm, wav_header
from stenella.times import Stamp

_FILE_S = 600
_FILE_BYTES = 1 << 30
_LEAST_GAP_S = 0.02  # twice what joining files allows for


class Capture:
    """A thread that writes until the stream ends or `close` is called. `on_gap` gets each gap's start and length."""

    def __init__(self, stream: Stream, folder: Path, stall_s: float, on_gap: Callable[[float, float], None]) -> None:
        self.origin = datetime.now(UTC)  # of the first sample, once that has come
        self.ended = threading.Event()
        self.problem = ""  # why the recording ended early
        self._stream, self._folder, self._stall_s, self._on_gap = stream, folder, stall_s, on_gap
        self._frame_bytes = stream.channels * Pcm(0, stream.encoding).width
        self._lock = threading.Lock()
        self._files: list[AudioFile] = []
        self._open: BinaryIO | None = None
        self._file_start_s = self._end_s = 0.0
        self._last_block_s = time.monotonic()
        threading.Thread(target=self._record, daemon=True).start()

    def files(self) -> list[AudioFile]:
        """Those that hold samples, with the open one as far as it has been written."""
        with self._lock:
            return [file for file in self._files if file.frames]

    @property
    def is_stalled(self) -> bool:
        return time.monotonic() - self._last_block_s > self._stall_s

    def close(self) -> None:
        with self._lock:
            self.ended.set()
            try:
                self._close_file()
            except OSError as error:
                self._note(error)

    def discard(self, before_s: float = math.inf) -> None:
        """Delete the files that end before a time, and their folder once it is empty."""
        for file in self.files():
            if file.stamp and (file.stamp.time - self.origin).total_seconds() + file.duration_s < before_s:
                file.path.unlink(missing_ok=True)
        if self.ended.is_set():
            with suppress(OSError):
                self._folder.rmdir()

    def _record(self) -> None:
        odd_bytes = b""  # of a frame that came in two reads
        try:
            for block, dropped in self._stream.blocks:
                waited_s = time.monotonic() - self._last_block_s
                block = odd_bytes + block
                whole = len(block) - len(block) % self._frame_bytes
                block, odd_bytes = block[:whole], block[whole:]
                with self._lock:
                    if self.ended.is_set():
                        return
                    self._take(block, waited_s, dropped)
                self._last_block_s = time.monotonic()
        except OSError as error:
            self._note(error)
        finally:
            self.close()

    def _note(self, error: OSError) -> None:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        self.problem = self.problem or (f"there is no room for more audio in {self._folder}" if full else reason(error))

    def _take(self, block: bytes, waited_s: float, dropped: bool) -> None:
        rate_hz = self._stream.rate_hz
        length_s = len(block) / self._frame_bytes / rate_hz
        if not self._files:
            now = datetime.now(UTC) - timedelta(seconds=length_s)
            self.origin = now.replace(microsecond=now.microsecond // 1000 * 1000)
        elif dropped or waited_s - length_s > self._stall_s:
            gap_s = max(round(waited_s - length_s, 3), _LEAST_GAP_S)
            self._on_gap(self._end_s, gap_s)
            self._close_file()
            self._end_s += gap_s
        most_frames = min(_FILE_S * rate_hz, _FILE_BYTES // self._frame_bytes)
        while block:
            stored = self._open or self._new_file()
            file = self._files[-1]
            frames = min(file.frames + len(block) // self._frame_bytes, most_frames)
            size = (frames - file.frames) * self._frame_bytes
            stored.write(block[:size])
            stored.flush()
            block, duration_s = block[size:], frames / rate_hz
            self._files[-1] = replace(file, frames=frames, duration_s=duration_s, segments=(Segment(0, frames, 0.0),))
            self._end_s = self._file_start_s + duration_s
            if frames == most_frames:
                self._close_file()

    def _new_file(self) -> BinaryIO:
        rate_hz, channels, encoding, _ = self._stream
        self._file_start_s, start = self._end_s, self.origin + timedelta(seconds=self._end_s)
        self._folder.mkdir(exist_ok=True)
        path = self._folder / f"live_{start:%Y%m%dT%H%M%S.%f}Z.wav"
        self._open = path.open("xb")
        pcm = Pcm(self._open.write(wav_header(rate_hz, channels, encoding, 0)), encoding)
        stamp = Stamp(start, "name", fine=True)
        self._files.append(AudioFile(path.absolute(), rate_hz, channels, pcm=pcm, stamp=stamp, shown=printable(path)))
        return self._open

    def _close_file(self) -> None:
        if self._open:
            with self._open as stored:
                self._open, file = None, self._files[-1]
                stored.seek(0)
                stored.write(wav_header(*self._stream[:3], file.frames * self._frame_bytes))
            self._files[-1] = replace(file, digest=probe(file.path).digest)
