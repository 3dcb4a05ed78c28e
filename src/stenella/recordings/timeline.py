"""A recording: its files laid end to end in unbroken stretches, with the gaps between them left open."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from stenella.recordings.files import AudioFile
from stenella.recordings.recorders import end_s, start_s, tolerance_s

_DRIFT = 200e-6  # more than any recorder's sample clock strays from the clock that names its files


class Piece(NamedTuple):
    """Frames of one file."""

    file: AudioFile
    first: int
    frames: int
    slip_s: float = 0.0  # the file's stated time minus its time on the timeline, once that is more than rounding


@dataclass(slots=True)
class Stretch:
    """Pieces that follow each other without a missing sample. Times are by the recorder's clock."""

    start_s: float
    rate_hz: float
    pieces: list[Piece] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])  # each piece's first frame in the stretch, then the end

    @property
    def frames(self) -> int:
        return self.starts[-1]

    @property
    def end_s(self) -> float:
        return self.time_s(self.frames)

    def time_s(self, frame: int) -> float:
        return self.start_s + frame / self.rate_hz

    def add(self, piece: Piece) -> None:
        self.pieces.append(piece)
        self.starts.append(self.frames + piece.frames)

    def cut(self, first: int, last: int) -> Iterator[Piece]:
        """The pieces that hold frames `first` up to `last`."""
        for index in range(bisect_right(self.starts, first) - 1, len(self.pieces)):
            piece, start = self.pieces[index], self.starts[index]
            if start >= last:
                return
            skipped = max(first - start, 0)
            yield piece._replace(first=piece.first + skipped, frames=min(last - start, piece.frames) - skipped)


@dataclass(frozen=True, slots=True)
class Source:
    """Hydrophones that share files and a clock."""

    stretches: list[Stretch]
    channels: dict[int, int]  # each hydrophone's index in the recording's list, and its channel from 0
    clock_error_s: Callable[[float], Any] | None = None  # the recorder's clock minus true time, at a true time

    def recorder_s(self, true_s: float) -> float:
        return true_s + float(self.clock_error_s(true_s)) if self.clock_error_s else true_s

    def true_s(self, recorder_s: float) -> float:
        true_s = recorder_s
        # Fixed-point iteration: each pass multiplies the error by the drift, which is 1e-4 or less.
        for _ in range(4 if self.clock_error_s else 0):
            true_s += recorder_s - self.recorder_s(true_s)
        return true_s


@dataclass(frozen=True, slots=True)
class Recording:
    name: str
    origin: datetime | None  # the clock time of `time_s` 0
    hydrophones: tuple[str, ...]
    sources: tuple[Source, ...]


def lay_out(files: Sequence[AudioFile], origin: datetime | None) -> list[Stretch]:
    """Lay one recorder's files, which are in order, on the timeline that starts at `origin`."""
    stretches: list[Stretch] = []
    for file, (file_start_s, slip_s) in zip(files, _laid_starts_s(files, origin), strict=True):
        light = replace(file, segments=())  # pieces go to workers, and a file may have thousands of segments
        for first, frames, offset_s in file.segments:
            begin_s = file_start_s + offset_s + file.repeats / file.rate_hz
            last = stretches[-1] if stretches else None
            if not last or last.rate_hz != file.rate_hz or abs(begin_s - last.end_s) > 0.5 / file.rate_hz:
                stretches.append(Stretch(begin_s, file.rate_hz))
            stretches[-1].add(Piece(light, first + file.repeats, frames - file.repeats, slip_s))
    return stretches


def gaps_s(files: Sequence[AudioFile]) -> list[float]:
    """The time that is missing before each file but the first: 0 where it is joined to the one before.

    Stated starts are rounded, so a file is joined while one true start explains the stated starts of the whole chain.
    Small gaps that recur, as when a recorder takes half a second to open each file, add up to more than rounding or
    drift can explain, and are all kept.
    """
    pairs = list(pairwise(files))
    stated_s = [0.0 if later.repeats else start_s(later) - end_s(earlier) for earlier, later in pairs]
    tolerances_s = [tolerance_s(*pair) for pair in pairs]
    certain = [gap_s >= tolerance for gap_s, tolerance in zip(stated_s, tolerances_s, strict=True)]
    for small, indices in groupby(range(len(pairs)), lambda index: not certain[index] and stated_s[index] > 1e-4):
        run = list(indices)
        total_s = sum(stated_s[index] for index in run)
        if small and total_s >= max(tolerances_s[run[0]], _DRIFT * sum(files[index].duration_s for index in run)):
            certain[run[0] : run[-1] + 1] = [True] * len(run)

    # `late_s` is a file's stated start minus its start if it is joined to those before, and `least_s` its minimum.
    gaps, late_s, least_s = [], 0.0, 0.0
    for gap_s, tolerance, is_gap in zip(stated_s, tolerances_s, certain, strict=True):
        late_s += gap_s
        if is_gap or (late_s - least_s >= tolerance and late_s > 0):
            gaps.append(late_s if late_s > 1e-4 else gap_s)
            late_s = least_s = late_s - gaps[-1]
        else:
            gaps.append(0.0)
            least_s = min(least_s, late_s)
    return gaps


def _laid_starts_s(files: Sequence[AudioFile], origin: datetime | None) -> list[tuple[float, float]]:
    """Each file's start on the timeline, and its slip."""
    stated_s = [(file.stamp.time - origin).total_seconds() if file.stamp and origin else 0.0 for file in files]
    laid_s, chains = [stated_s[0]], [0]
    for (earlier, later), gap_s, said_s in zip(pairwise(files), gaps_s(files), stated_s[1:], strict=True):
        at_s = laid_s[-1] + earlier.duration_s + gap_s - later.repeats / later.rate_hz
        laid_s.append(said_s if gap_s and abs(at_s - said_s) < 1e-4 else at_s)
        chains.append(chains[-1] + (gap_s > 0))
    if 0 in stated_s:  # the file that fixed the origin keeps `time_s` 0 when earlier files are added
        anchor = stated_s.index(0)
        shift_s = laid_s[anchor] if abs(laid_s[anchor]) < 1 else 0
        laid_s = [at_s - shift_s * (chain == chains[anchor]) for at_s, chain in zip(laid_s, chains, strict=True)]
    slips_s = (said_s - at_s for said_s, at_s in zip(stated_s, laid_s, strict=True))
    return [
        (at_s, slip_s if abs(slip_s) > tolerance_s(file) else 0.0)
        for file, at_s, slip_s in zip(files, laid_s, slips_s, strict=True)
    ]
