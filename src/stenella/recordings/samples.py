"""Read part of a stretch, across its files, at no more than the rate that the analysis needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import soxr

from stenella.memory import empty_floats
from stenella.recordings.health import AudioFault, Subsample, channel_faults
from stenella.recordings.timeline import Piece, Source, Stretch

LOUDEST = 1e12  # floats beyond this are corrupt, and their power would overflow
_DAMAGE_STEP_S = 0.1  # bad samples closer than this are one damaged stretch


@dataclass(frozen=True, slots=True)
class Excerpt:
    """All that a worker needs to read some of a source. Its start and rate are in true time."""

    pieces: tuple[Piece, ...]
    start_s: float
    rate_hz: float
    channels: dict[int, int]

    @property
    def frames(self) -> int:
        return sum(piece.frames for piece in self.pieces)

    @property
    def end_s(self) -> float:
        return self.start_s + self.frames / self.rate_hz

    @property
    def stated_rate_hz(self) -> float:
        return self.pieces[0].file.rate_hz


class Damage(NamedTuple):
    hydrophone: int
    start_s: float
    end_s: float
    file: str
    problem: str


class ReadSamples(NamedTuple):
    samples: list[np.ndarray]  # for each of the excerpt's hydrophones; zero where damaged
    rate_hz: float
    damage: list[Damage]
    faults: list[AudioFault]  # the damage among them


def excerpt(source: Source, stretch: Stretch, start_s: float, end_s: float) -> Excerpt | None:
    """The part of a stretch between two true times, if it has any."""
    first, last = (
        min(max(round((source.recorder_s(time_s) - stretch.start_s) * stretch.rate_hz), 0), stretch.frames)
        for time_s in (start_s, end_s)
    )
    if last <= first:
        return None
    start_s = source.true_s(stretch.time_s(first))
    length_s = max((last - first) / stretch.rate_hz, 1.0)
    drift = round((source.recorder_s(start_s + length_s) - source.recorder_s(start_s)) / length_s - 1, 9)
    return Excerpt(tuple(stretch.cut(first, last)), start_s, stretch.rate_hz * (1 + drift), source.channels)


def read(excerpt: Excerpt, highest_rate_hz: float) -> ReadSamples:
    """Read an excerpt. Faster audio is brought down block by block, so that it never lies in memory whole."""
    lowering = excerpt.stated_rate_hz > highest_rate_hz
    rate_hz = highest_rate_hz if lowering else excerpt.rate_hz
    damage: list[Damage] = []
    subsample = Subsample(excerpt.start_s, excerpt.rate_hz)
    blocks = subsample.taken_from(_clean_blocks(excerpt, damage))
    if lowering:
        blocks = _lowered(blocks, excerpt.rate_hz, rate_hz, len(excerpt.channels))
    samples = [empty_floats(round(excerpt.frames * rate_hz / excerpt.rate_hz)) for _ in excerpt.channels]
    done = 0
    for block in blocks:
        count = min(len(block), len(samples[0]) - done)
        for column, row in enumerate(samples):
            row[done : done + count] = block[:count, column]
        done += count
    samples = [row[:done] for row in samples]
    return ReadSamples(samples, rate_hz, damage, _faults(excerpt, subsample, samples, damage))


def _faults(
    excerpt: Excerpt, subsample: Subsample, samples: list[np.ndarray], damage: list[Damage]
) -> list[AudioFault]:
    faults = [AudioFault(each.hydrophone, each.start_s, each.end_s, "damaged") for each in damage]
    faults += channel_faults(dict(zip(excerpt.channels, samples, strict=True)), excerpt.start_s, excerpt.end_s)
    for fault in subsample.faults(excerpt.channels):
        middle_s = (fault.start_s + fault.end_s) / 2
        # Damage is filled with zeros, which are not the recorder's silence.
        if fault.kind != "silent" or not any(
            each.hydrophone == fault.hydrophone and each.start_s <= middle_s <= each.end_s for each in damage
        ):
            faults.append(fault)
    return faults


def _lowered(blocks: Iterator[np.ndarray], from_hz: float, to_hz: float, channels: int) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(from_hz, to_hz, channels)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.empty((0, channels), np.float32), last=True)


def _clean_blocks(excerpt: Excerpt, damage: list[Damage]) -> Iterator[np.ndarray]:
    """Yield every frame of the wanted channels, with zeros for what cannot be read, and add that to `damage`."""
    wanted, hydrophones = list(excerpt.channels.values()), list(excerpt.channels)
    done = 0

    def mark(columns: Sequence[int], first: int, last: int, problem: str) -> None:
        times_s = [excerpt.start_s + (done + frame) / excerpt.rate_hz for frame in (first, last)]
        damage.extend(Damage(hydrophones[at], times_s[0], times_s[1], file.shown, problem) for at in columns)

    for file, first, frames, _ in excerpt.pieces:
        may_be_corrupt = not file.pcm or file.pcm.encoding[0] == "f"
        for stored, problem in file.salvaged_blocks(first, frames):
            block = stored if wanted == list(range(file.channels)) else stored[:, wanted]
            if problem:
                mark(range(len(wanted)), 0, len(block), problem)
            elif may_be_corrupt and not -LOUDEST < block.min() <= block.max() < LOUDEST:
                for column, bad_first, bad_last in _zero_bad_runs(block, round(_DAMAGE_STEP_S * file.rate_hz)):
                    mark([column], bad_first, bad_last, "it holds samples that are not numbers (NaN or infinite)")
            yield block
            done += len(block)


def _zero_bad_runs(block: np.ndarray, step: int) -> Iterator[tuple[int, int, int]]:
    for column, samples in enumerate(block.T):
        bad = np.flatnonzero(~(np.abs(samples) < LOUDEST))
        for run in np.split(bad, np.flatnonzero(np.diff(bad) > step) + 1) if len(bad) else ():
            samples[run[0] : run[-1] + 1] = 0
            yield column, int(run[0]), int(run[-1]) + 1
