"""A user's annotations and verdicts, as real scenes to learn from and to test on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from stenella import dsp
from stenella.errors import StenellaError
from stenella.exchange import read_marks
from stenella.recordings import find_audio, read_audio
from stenella.records import Channel, Contour, Kind, main_contour
from stenella.results.review_stretches import annotated_stretches
from stenella.results.schema import VERDICTS
from stenella.results.verdicts import read_verdicts
from stenella.settings.tracing import MIN_CONFIDENCE, Scale
from stenella.training.tracer.stage import Ridge, TracerScene
from stenella.whistles import confident_contours, learned
from stenella.whistles.combs import harmonic_share
from stenella.whistles.harmonics import link_harmonics
from stenella.whistles.tracer import renumbered

_BLOCK_FRAMES = 1000  # recordings are cut into blocks of this many frame lengths: 8 s for dolphins
_MARGIN_FRAMES = 250  # of sound beyond a block, for a verdict's context
_HELD_BACK = 4  # one block in this many is kept for the test


class Answer(NamedTuple):
    """What a person made of one sound."""

    contour: Contour
    is_call: bool  # otherwise it is noise, or a machine if that is the contour's kind


@dataclass(frozen=True, slots=True)
class Block:
    """A few seconds of a recording that someone has looked at. Times count from the start of the file."""

    path: Path
    channel: int  # counted from 1
    start_s: float
    end_s: float
    answers: list[Answer]
    contours: list[Contour] | None = None  # every true contour, if the block is fully annotated

    def read(self, scale: Scale) -> Channel:
        margin_s = _MARGIN_FRAMES * scale.frame_s * (self.contours is None)
        audio, rate_hz = read_audio(self.path, start_s := max(self.start_s - margin_s, 0), self.end_s + margin_s)
        if self.channel > len(audio) or not audio.size:
            raise StenellaError(
                f"{self.path} has no sound on channel {self.channel} at {self.start_s:.1f} s, where it is annotated."
            )
        return dsp.prepare(np.nan_to_num(audio[self.channel - 1]), rate_hz, scale, start_s=start_s)

    def scene(self, scale: Scale) -> TracerScene:
        """The scene of a fully annotated block. Contours that come with no links are grouped by the shipped tracer."""
        channel, contours = self.read(scale), self.contours or []
        owners, truth = np.full(channel.snr.shape, -1, np.int16), []
        if all(each.harmonic_of is None and each.part_of is None for each in contours):
            contours = link_harmonics(contours, channel)
        frame_s = channel.start_s + channel.hop_s * np.arange(len(owners))
        for index, contour in enumerate(contours):
            freq_hz = np.interp(frame_s, contour.time_s, contour.freq_hz, np.nan, np.nan)
            frames = np.flatnonzero((freq_hz > channel.band_hz[0]) & (freq_hz < channel.band_hz[1]))
            if len(frames) > 2 and contour.kind != "other":  # a box has no line to learn
                truth.append(Ridge(frames * channel.hop_s, freq_hz[frames], kind=contour.kind))
                bins = np.rint(freq_hz[frames, None] / channel.bin_hz).astype(int) + np.arange(-2, 3)
                owners[frames[:, None], bins.clip(0, channel.snr.shape[1] - 1)] = main_contour(contours, index)
        return TracerScene(replace(channel, start_s=0.0), scale, truth, owners)

    def answered_rightly(self, scale: Scale, model: Path) -> list[bool]:
        """For each answer, whether the model lists an animal's call there just when the person did."""
        channel = self.read(scale)
        listed = confident_contours(learned.trace_channel(channel, scale, model)[0], MIN_CONFIDENCE)
        animals = [each for each in listed if each.kind != "machine"]
        return [
            any(lies_on(each, answer.contour, channel) or lies_on(answer.contour, each, channel) for each in animals)
            == answer.is_call
            for answer in self.answers
        ]


def lies_on(line: Contour, sound: Contour, channel: Channel) -> bool:
    """Whether most of the line lies on the sound's contour or on one of its harmonics."""
    below_hz = np.interp(line.time_s, sound.time_s, sound.freq_hz, np.nan, np.nan)
    shared = below_hz > 0
    bins, fundamental = line.freq_hz[shared] / channel.bin_hz, below_hz[shared] / channel.bin_hz
    return bool(shared.any() and shared.mean() * harmonic_share(bins, fundamental) > 0.4)


class Reviewed(NamedTuple):
    """The blocks to learn from, and those that are held back to test on."""

    taught: list[Block]
    held_back: list[Block]

    @classmethod
    def read(cls, annotations: Iterable[Path], audio: Sequence[Path], scale: Scale) -> Self:
        """Read contour files, each named after its recording in `audio`, and results folders with verdicts."""
        block_s, blocks = _BLOCK_FRAMES * scale.frame_s, list[Block]()
        for path in map(Path, annotations):
            blocks += _reviewed_blocks(path, block_s) if path.is_dir() else _traced_blocks(path, audio, block_s)
        # Blocks of the same sound, as on two hydrophones of one file, go to the same side.
        sounds = sorted({(block.path, block.start_s // block_s) for block in blocks})
        held = set(sounds[_HELD_BACK - 1 :: _HELD_BACK])
        sides: tuple[list[Block], list[Block]] = [], []
        for block in blocks:
            sides[(block.path, block.start_s // block_s) in held].append(block)
        return cls(*sides)


def _reviewed_blocks(folder: Path, block_s: float) -> Iterator[Block]:
    if not (folder / VERDICTS).exists():
        raise StenellaError(f"{folder} holds no verdicts. Review it first, with `stenella view`.")
    stretches = annotated_stretches(folder)
    for stretch in stretches:
        yield from _cut(stretch.path, stretch.channel, stretch.start_s, stretch.end_s, stretch.contours, block_s)
    answers = defaultdict(list)
    for verdict in read_verdicts(folder):
        if verdict.answer in ("whistle", "machine", "noise") and verdict.contour.kind != "other":
            animal: Kind = "pulsed" if verdict.contour.kind == "pulsed" else "whistle"
            contour = replace(verdict.contour, kind="machine" if verdict.answer == "machine" else animal)
            answer = Answer(contour, verdict.answer == "whistle")
            answers[verdict.path, verdict.channel, verdict.contour.start_s // block_s].append(answer)
    for (path, channel, number), given in answers.items():
        yield Block(path, channel, number * block_s, (number + 1) * block_s, given)


def _traced_blocks(path: Path, audio: Sequence[Path], block_s: float) -> Iterator[Block]:
    recordings = {each.stem.lower(): each for each in (find_audio(audio) if audio else [])}
    traced = defaultdict(list)
    for mark in read_marks(path):
        if isinstance(mark.sound, Contour):
            if (recording := recordings.get(mark.recording.lower())) is None:
                raise StenellaError(f"{path} annotates {mark.recording}. Give the recording of that name with --audio.")
            traced[recording, mark.channel or 1].append(replace(mark.sound, harmonic_of=None, part_of=None))
    if not traced:
        raise StenellaError(f"{path} holds neither contours nor verdicts. Boxes cannot teach the tracer.")
    for (recording, channel), contours in traced.items():
        end_s = (max(each.start_s for each in contours) // block_s + 1) * block_s
        yield from (block for block in _cut(recording, channel, 0, end_s, contours, block_s) if block.answers)


def _cut(
    path: Path, channel: int, start_s: float, end_s: float, contours: list[Contour], block_s: float
) -> Iterator[Block]:
    """A fully annotated stretch as blocks. Each call is an answer in the block where it starts."""
    calls = np.array([main_contour(contours, index) for index in range(len(contours))], int)
    starts_s, ends_s = np.array([(each.start_s, each.end_s) for each in contours]).reshape(-1, 2).T
    for number in range(int(start_s // block_s), int(-(-end_s // block_s))):
        from_s, to_s = max(number * block_s, start_s), min((number + 1) * block_s, end_s)
        kept = np.flatnonzero(np.isin(calls, calls[(ends_s > from_s) & (starts_s < to_s)])).tolist()
        inside = renumbered(contours, kept)
        mains = [contours[at] for at in kept if calls[at] == at and from_s <= starts_s[at] < to_s]
        mains = [each for each in mains if each.kind != "other"]
        if to_s - from_s > block_s / 100:
            yield Block(path, channel, from_s, to_s, [Answer(each, each.kind != "machine") for each in mains], inside)
