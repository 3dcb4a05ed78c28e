"""Gather a span's contours into calls, strongest first."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stenella.calls.listening import Search
from stenella.calls.sounds import GAP_HOPS, Sound, offset_if_same
from stenella.calls.span import Span
from stenella.calls.support import heard_part, plainly_at
from stenella.calls.traces import FEWEST_POINTS, Traces
from stenella.positions import Site
from stenella.records import Call, Channel, Contour, Kind

_LONGEST_PING_HOPS = 500  # a longer machine sound is an engine's line, which has no delay to speak of
_MOSTLY = 0.7  # a contour of which less was heard elsewhere is split, and its parts are measured afresh
# Strengths; 100 is about 0.2 s at 13 dB. During a found call, a scrap is nearly always of that call and is not worth a
# search. A clear contour may be a companion's a few metres away, which only its fine delays can show.
_SCRAP, _CLEAR = 35.0, 100.0


def find_calls(channels: Sequence[Channel | None], contours: Sequence[Sequence[Contour]], site: Site) -> list[Call]:
    """Return the calls that two or more hydrophones heard in one span, in order of their starts.

    No contour is in two calls. One that no other hydrophone heard is in none.
    """
    return _Gathering(Span(channels, site), contours).calls() if any(contours) else []


class _Gathering:
    def __init__(self, span: Span, contours: Sequence[Sequence[Contour]]) -> None:
        self.span = span
        self.traces = {hydrophone: Traces(channel, contours[hydrophone]) for hydrophone, channel in span.live.items()}
        self.sounds: dict[int, Sound] = {}  # by the number with which each owns points
        self.waiting: list[tuple[float, int, int, int]] = []

    def calls(self) -> list[Call]:
        for hydrophone, traces in self.traces.items():
            for points in traces.wholes():
                self._queue(hydrophone, points)
        while self.waiting:
            _, hydrophone, start, stop = heapq.heappop(self.waiting)
            parts = self.traces[hydrophone].free_parts(slice(start, stop))
            if parts == [slice(start, stop)]:
                parts = self._follow(hydrophone, parts[0])
            for part in parts:
                self._queue(hydrophone, part)
        members = defaultdict(list)
        for hydrophone, traces in self.traces.items():
            for number, owner in enumerate(traces.owners()):
                members[owner].append((hydrophone, number))
        return sorted(
            (sound.call(members[owner], self._kind(members[owner])) for owner, sound in self.sounds.items()),
            key=lambda call: call.start_s,
        )

    def _kind(self, members: list[tuple[int, int]]) -> Kind:
        contours = (self.traces[hydrophone].contours[number] for hydrophone, number in members)
        vote = sum(contour.confidence * (1 if contour.kind == "machine" else -1) for contour in contours)
        return "machine" if vote > 0 else "whistle"

    def _queue(self, hydrophone: int, points: slice) -> None:
        heapq.heappush(self.waiting, (-self.traces[hydrophone].strength(points), hydrophone, points.start, points.stop))

    def _follow(self, hydrophone: int, points: slice) -> list[slice]:
        """Find the sound that these points belong to, and return any that turn out not to."""
        traces, hop_s = self.traces[hydrophone], self.span.hop_s
        seed, strength = traces.contour(points), traces.strength(points)
        if seed.kind == "machine" and seed.duration_s > _LONGEST_PING_HOPS * hop_s:
            return []
        search, stretch = Search(self.span, hydrophone, seed), (hydrophone, seed.start_s, seed.end_s)
        amid = [(owner, sound) for owner, sound in self._around(*stretch[1:]) if sound.adjoins(*stretch, hop_s)]
        for owner, sound in amid:
            if strength < _CLEAR or sound.overlap_s(*stretch) < seed.duration_s / 2:
                lags_s = sound.lags_from(hydrophone)
                if plainly_at(search, lags_s):
                    return self._claim(owner, hydrophone, points, heard_part(self.span, seed, lags_s))
        if (amid and strength < _SCRAP) or not (lags := search.lags()):
            return []
        heard = heard_part(self.span, seed, {other: lag.delay_s for other, lag in lags.items()})
        if heard.stop - heard.start < _MOSTLY * len(seed.time_s):
            return _split(points, heard)
        start_s, end_s = seed.time_s[heard][[0, -1]].tolist()
        owner = max(self.sounds, default=0) + 1
        self.sounds[owner] = Sound(hydrophone, start_s, end_s, search.template.middle_s, lags)
        rest = self._claim(owner, hydrophone, points, heard)
        self._merge(owner)
        return rest

    def _around(self, start_s: float, end_s: float) -> list[tuple[int, Sound]]:
        """Return the sounds that could adjoin this stretch on some hydrophone, oldest first."""
        reach_s = self.span.reach_s + GAP_HOPS * self.span.hop_s
        low_s, high_s = start_s - reach_s, end_s + reach_s
        return [
            (owner, sound) for owner, sound in self.sounds.items() if sound.end_s > low_s and sound.start_s < high_s
        ]

    def _claim(self, owner: int, hydrophone: int, points: slice, heard: slice) -> list[slice]:
        """Give a sound the `heard` part of these points, and its copies on every hydrophone that heard the sound."""
        sound, own = self.sounds[owner], self.traces[hydrophone]
        time_s, bins = own.time_s[points][heard] - sound.lags_s[hydrophone], own.bins[points][heard]
        own.owner[points][heard] = owner
        sound.cover(float(time_s[0]), float(time_s[-1]))
        for other, lag_s in sound.lags_s.items():
            traces = self.traces[other]
            copies = traces.claim(owner, time_s[0] + lag_s, bins)
            self.span.explain(
                other, np.append(time_s + lag_s, traces.time_s[copies]), np.append(bins, traces.bins[copies])
            )
        return own.free_parts(points)

    def _merge(self, owner: int) -> None:
        """Join a new sound with those that adjoin it and come from the same place, keeping the best measurement."""
        for other, _ in self._around(self.sounds[owner].start_s, self.sounds[owner].end_s)[:-1]:
            kept, dropped = sorted((owner, other), key=lambda each: -self.sounds[each].quality)
            if (offset_s := offset_if_same(self.sounds[kept], self.sounds[dropped], self.span)) is not None:
                sound, owner = self.sounds.pop(dropped), kept
                self.sounds[kept].cover(sound.start_s - offset_s, sound.end_s - offset_s)
                for hydrophone in self.traces:
                    owners = self.traces[hydrophone].owner
                    owners[owners == dropped] = kept


def _split(points: slice, heard: slice) -> list[slice]:
    edges = points.start, points.start + heard.start, points.start + heard.stop, points.stop
    return [slice(start, stop) for start, stop in pairwise(edges) if stop - start >= FEWEST_POINTS]
