"""Gather a span's contours into calls, strongest first."""

from collections.abc import Sequence

import numpy as np

from stenella.calls.likeness import Shapes
from stenella.calls.listening import Search
from stenella.calls.sounds import ECHO_HOPS, Sound, offset_if_same
from stenella.calls.span import Span, cells
from stenella.delays.sliding import slide
from stenella.positions import Site
from stenella.records import Call, Channel, Contour

_LONGEST_PING_HOPS = 500


def find_calls(channels: Sequence[Channel | None], contours: Sequence[Sequence[Contour]], site: Site) -> list[Call]:
    """Return the calls in one span, in order of their starts. Every contour belongs to exactly one."""
    return _Gathering(Span(channels, site), contours).calls() if any(contours) else []


class _Gathering:
    def __init__(self, span: Span, contours: Sequence[Sequence[Contour]]) -> None:
        self.span, self.contours = span, contours
        self.shapes = {hydrophone: Shapes(channel, contours[hydrophone]) for hydrophone, channel in span.live.items()}
        self.free = {hydrophone: np.ones(len(contours[hydrophone]), bool) for hydrophone in span.live}
        self.sounds: list[Sound] = []

    def calls(self) -> list[Call]:
        seeds = [(hydrophone, number) for hydrophone, free in self.free.items() for number in range(len(free))]
        for hydrophone, number in sorted(seeds, key=lambda seed: -self._strength(*seed)):
            if self.free[hydrophone][number]:
                self._follow(hydrophone, number)
        return sorted((sound.call() for sound in self.sounds), key=lambda call: call.start_s)

    def _strength(self, hydrophone: int, number: int) -> float:
        channel, bins = self.span.live[hydrophone], self.shapes[hydrophone].bins(number)
        snr = channel.snr.take(cells(channel, self.contours[hydrophone][number].start_s, bins), mode="clip")
        return float(np.log1p(snr).sum() - len(snr))

    def _follow(self, hydrophone: int, number: int) -> None:
        seed, hop_s = self.contours[hydrophone][number], self.span.hop_s
        search = Search(self.span, hydrophone, seed)
        for sound in self.sounds:
            if (
                sound.adjoins(hydrophone, seed.start_s, seed.end_s, hop_s)
                and (late_s := self._heard_with(search, sound)) is not None
            ):
                self._claim(sound, hydrophone, number, late_s)
                return
        steady = seed.kind == "machine" and seed.duration_s > _LONGEST_PING_HOPS * hop_s
        lags = {} if steady else search.lags()
        sound = Sound(hydrophone, seed.kind, seed.start_s, seed.end_s, search.template.middle_s if lags else 0, lags)
        self._claim(sound, hydrophone, number, 0.0)
        for other in list(self.sounds) if lags else ():
            kept, dropped = (sound, other) if sound.quality > other.quality else (other, sound)
            if (offset_s := offset_if_same(kept, dropped, self.span)) is not None:
                kept.members += dropped.members
                kept.cover(dropped.start_s - offset_s, dropped.end_s - offset_s)
                self.sounds.remove(other)
                sound = kept
        self.sounds.append(sound)

    def _heard_with(self, search: Search, sound: Sound) -> float | None:
        """Return by how much the search's contour is late, if it lies at the sound's own lags on other hydrophones."""
        lags_s, hop_s, own = sound.lags_s, self.span.hop_s, search.reference
        others = [
            each
            for each in self.span.neighbours[own]
            if each in lags_s and self.span.greatest_s[own, each] > ECHO_HOPS * hop_s
        ]
        if len(others) < 2:
            return None
        late_s = hop_s * np.arange(-1, ECHO_HOPS)
        there = []
        for other in others:
            lag_s = lags_s[other] - lags_s[own] - late_s
            there.append(np.interp(lag_s, *slide(search.contour, self.span.live[other], lag_s[-1], lag_s[0])))
        at = np.median(there, axis=0).argmax()
        best = [max(search.curve(other).score.max(), 5) for other in others]
        agree = np.array(there)[:, at] > 0.8 * np.array(best)
        return max(late_s[at], 0) if agree.sum() >= max(2, 0.6 * len(others)) else None

    def _claim(self, sound: Sound, hydrophone: int, number: int, late_s: float) -> None:
        """Give the sound this contour, and every free copy of it on the hydrophones that heard the sound."""
        contour, lags_s = self.contours[hydrophone][number], sound.lags_s
        bins, start_s = self.shapes[hydrophone].bins(number), contour.start_s - lags_s[hydrophone] - late_s
        self._take(sound, hydrophone, number, lags_s[hydrophone] + late_s)
        for other, lag_s in lags_s.items():
            shapes = self.shapes[other]
            matched, shared, late = shapes.copies(bins, start_s + lag_s, -3, ECHO_HOPS, self.free[other])
            for copy in np.flatnonzero(
                (matched > 0.6 * shapes.frames)
                | ((matched > 0.8 * shared) & (matched > 0.5 * len(bins)) & (matched > 0.4 * shapes.frames))
            ):
                self._take(sound, other, int(copy), lag_s + late[copy] * shapes.hop_s)
            if len(lags_s) > 1:
                self.span.explain(other, start_s + lag_s, bins)

    def _take(self, sound: Sound, hydrophone: int, number: int, lag_s: float) -> None:
        contour = self.contours[hydrophone][number]
        self.free[hydrophone][number] = False
        sound.members.append((hydrophone, number))
        sound.cover(contour.start_s - lag_s, contour.end_s - lag_s)
        if sound.lags:
            self.span.explain(hydrophone, contour.start_s, self.shapes[hydrophone].bins(number))
