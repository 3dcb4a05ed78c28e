"""The unit of work: a span of time on all hydrophones, read with a margin on each side.

Spans lie on a fixed grid of `time_s`, so results do not depend on how the audio is cut into files, on the number of
workers, or on where a run was stopped.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from stenella import dsp
from stenella.recordings.samples import Excerpt, excerpt
from stenella.recordings.timeline import Recording, Source, Stretch
from stenella.settings.tracing import Scale

if TYPE_CHECKING:
    from stenella.site.geometry import Site

# In frames, of 8 ms for dolphins. Margins are analysed twice, so they are short: `seams` joins what outlasts them.
_SPAN_FRAMES = 7500
_STEP_FRAMES = 125  # a span is a whole number of these
_SHORTEST_FRAMES = 500
_LEAD_FRAMES = 62
_TAIL_FRAMES = 188
_CONTEXT_FRAMES = 1000  # the least audio from which noise is estimated, where there is that much
_SAMPLES_HELD = 18_000_000  # on all hydrophones; their spectrograms take as much again


@dataclass(frozen=True, slots=True)
class Span:
    """It owns the calls that begin in it."""

    recording: str
    hydrophones: tuple[str, ...]
    start_s: float
    end_s: float
    excerpts: tuple[Excerpt, ...]

    @property
    def key(self) -> str:
        """Changes whenever the audio that the span reads does, but not when its files move."""
        reads = [
            (round(each.start_s, 7), each.rate_hz, each.channels, file.identity, file.version, first, frames)
            for each in self.excerpts
            for file, first, frames, _ in each.pieces
        ]
        return blake2b(repr((self.recording, self.start_s, self.end_s, reads)).encode(), digest_size=12).hexdigest()

    @property
    def channel_s(self) -> float:
        return sum(
            len(each.channels) * (min(self.end_s, each.end_s) - max(self.start_s, each.start_s))
            for each in self.excerpts
        )


class _Heard(NamedTuple):
    """A stretch in true time."""

    start_s: float
    end_s: float
    source: Source
    stretch: Stretch


@dataclass(frozen=True, slots=True)
class SpanGrid:
    frame_s: float
    span_s: float
    reach_s: Callable[[float], float]  # the greatest delay across the array, at a time

    @classmethod
    def fitting(
        cls, scale: Scale, samples_per_s: float, reach_s: Callable[[float], float] = lambda _: 0.0
    ) -> "SpanGrid":
        """The longest spans whose audio fits in a worker's memory."""
        reach = reach_s(0) / scale.frame_s
        room = _SAMPLES_HELD / samples_per_s / scale.frame_s - _LEAD_FRAMES - _TAIL_FRAMES - 2 * reach
        frames = max(min(room, _SPAN_FRAMES) // _STEP_FRAMES * _STEP_FRAMES, _SHORTEST_FRAMES)
        frames = max(frames, math.ceil((2 * reach + _TAIL_FRAMES) / _STEP_FRAMES) * _STEP_FRAMES)
        return cls(scale.frame_s, round(frames * scale.frame_s, 6), reach_s)

    def margins_s(self, time_s: float) -> tuple[float, float]:
        reach = math.ceil(self.reach_s(time_s) / self.frame_s)
        return (_LEAD_FRAMES + reach) * self.frame_s, (_TAIL_FRAMES + reach) * self.frame_s

    def spans(self, recording: Recording, after_s: float = -math.inf) -> Iterator[Span]:
        """The spans that hold audio, in order, leaving out those that end by `after_s`."""
        least_s = _TAIL_FRAMES * self.frame_s  # a sliver at the edge of the audio joins the span beside it
        for start_s, end_s, heard in _blocks(recording):
            first = math.floor((max(start_s + least_s, after_s - self.span_s)) / self.span_s) + 1
            lines = (line * self.span_s for line in range(first, math.ceil((end_s - least_s) / self.span_s)))
            for from_s, to_s in pairwise((start_s, *lines, end_s)):
                if to_s > after_s and (span := self._span(recording, from_s, to_s, heard)):
                    yield span

    def is_closed(self, span: Span, heard_s: float) -> bool:
        """Whether audio after `heard_s` can no longer change the span, or what it reads."""
        return heard_s > max(span.end_s, span.start_s + self._context_s) + 2 * self.margins_s(span.start_s)[1]

    def provisional(self, recording: Recording, after_s: float) -> Iterator[Span]:
        """Spans off the grid, from `after_s` to the end of the audio."""
        for start_s, end_s, heard in _blocks(recording):
            if end_s > after_s and (
                span := self._span(recording, max(start_s, self._on_frames(after_s)), end_s, heard)
            ):
                yield span

    @property
    def _context_s(self) -> float:
        return min(_CONTEXT_FRAMES * self.frame_s, self.span_s)

    def _span(self, recording: Recording, start_s: float, end_s: float, heard: list[_Heard]) -> Span | None:
        (lead_s, tail_s), context_s = self.margins_s(start_s), self._context_s
        excerpts = []
        for each in heard:
            if each.start_s < end_s and each.end_s > start_s:
                from_s = max(min(start_s - lead_s, self._on_frames(each.end_s - context_s)), each.start_s)
                to_s = min(max(end_s + tail_s, from_s + context_s), each.end_s)
                excerpts.append(excerpt(each.source, each.stretch, from_s, to_s))
        found = tuple(filter(None, excerpts))
        return Span(recording.name, recording.hydrophones, start_s, end_s, found) if found else None

    def _on_frames(self, time_s: float) -> float:
        return math.floor(time_s / self.frame_s) * self.frame_s


def _blocks(recording: Recording) -> Iterator[tuple[float, float, list[_Heard]]]:
    """Cut time where all hydrophones fall silent or one starts again, so that no span has a gap inside it."""
    everything = (
        _Heard(source.true_s(stretch.start_s), source.true_s(stretch.end_s), source, stretch)
        for source in recording.sources
        for stretch in source.stretches
    )
    block: list[_Heard] = []
    start_s = end_s = -math.inf
    for heard in sorted(everything, key=lambda heard: heard.start_s):
        if heard.start_s >= end_s or any(other.source is heard.source for other in block):
            if block:
                yield start_s, min(end_s, heard.start_s), block
            block = [other for other in block if other.end_s > heard.start_s and other.source is not heard.source]
            start_s = heard.start_s
        block.append(heard)
        end_s = max(end_s, heard.end_s)
    if block:
        yield start_s, end_s, block


def grid_for(recording: Recording, site: "Site | None", scale: Scale) -> SpanGrid:
    rate_hz = max(stretch.rate_hz for source in recording.sources for stretch in source.stretches)
    samples_per_s = len(recording.hydrophones) * dsp.working_rate(rate_hz, scale)
    if not site:  # each spectrogram is dropped once it is traced
        return SpanGrid.fitting(scale, samples_per_s / 2)
    return SpanGrid.fitting(scale, samples_per_s, lambda time_s: float(site.greatest_delays_s(time_s).max()))
