"""Gather a span's contours into calls, strongest first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stenella.calls.likeness import Shapes
from stenella.calls.listening import Search, Span
from stenella.calls.pairs import pair_delays
from stenella.positions import Site
from stenella.records import Call, Channel, Contour, Lag

_ECHO_HOPS = 50
_GAP_HOPS = 25
_LONGEST_PING_HOPS = 500


@dataclass
class _Sound:
    """A call while it is being gathered. Its lags are behind the hydrophone on which its seed was traced."""

    reference: int
    seed: Contour
    middle_s: float
    lags: dict[int, Lag]
    start_s: float  # of all its parts, on the reference
    end_s: float
    members: list[tuple[int, int]] = field(default_factory=list)

    @property
    def lags_s(self) -> dict[int, float]:
        return {self.reference: 0.0} | {hydrophone: lag.delay_s for hydrophone, lag in self.lags.items()}


def find_calls(channels: Sequence[Channel | None], contours: Sequence[Sequence[Contour]], site: Site) -> list[Call]:
    """Return the calls in one span, in order of their starts. Every contour belongs to exactly one."""
    return _Gathering(Span(channels, site), contours).calls()


class _Gathering:
    def __init__(self, span: Span, contours: Sequence[Sequence[Contour]]) -> None:
        self.span, self.contours = span, contours
        self.shapes = {hydrophone: Shapes(channel, contours[hydrophone]) for hydrophone, channel in span.live.items()}
        self.free = {hydrophone: np.ones(len(contours[hydrophone]), bool) for hydrophone in span.live}
        self.sounds: list[_Sound] = []

    def calls(self) -> list[Call]:
        seeds = [(hydrophone, number) for hydrophone, free in self.free.items() for number in range(len(free))]
        for hydrophone, number in sorted(seeds, key=lambda seed: -self._strength(*seed)):
            if self.free[hydrophone][number]:
                self._follow(hydrophone, number)
        return sorted(map(_call, self.sounds), key=lambda call: call.start_s)

    def _strength(self, hydrophone: int, number: int) -> float:
        channel, bins = self.span.live[hydrophone], self.shapes[hydrophone].bins(number)
        first = round((self.contours[hydrophone][number].start_s - channel.start_s) / channel.hop_s)
        frames = np.arange(first, first + len(bins))
        cells = channel.snr.take(frames * channel.snr.shape[1] + np.rint(bins).astype(int), mode="clip")
        return float(np.log1p(cells).sum() - len(cells))

    def _follow(self, hydrophone: int, number: int) -> None:
        seed, hop_s = self.contours[hydrophone][number], self.span.live[hydrophone].hop_s
        search = Search(self.span, hydrophone, seed)
        for sound in self._sounding(hydrophone, seed):
            if (late_s := self._heard_with(search, sound)) is not None:
                self._claim(sound, hydrophone, number, late_s)
                return
        steady = seed.kind == "machine" and seed.duration_s > _LONGEST_PING_HOPS * hop_s
        lags = {} if steady else search.lags()
        middle_s = search.template.middle_s if lags else seed.start_s
        self.sounds.append(_Sound(hydrophone, seed, middle_s, lags, seed.start_s, seed.end_s))
        self._claim(self.sounds[-1], hydrophone, number, 0.0)

    def _sounding(self, hydrophone: int, seed: Contour) -> list[_Sound]:
        gap_s = _GAP_HOPS * self.span.live[hydrophone].hop_s
        return [
            sound
            for sound in self.sounds
            if hydrophone in sound.lags or hydrophone == sound.reference
            if sound.start_s - gap_s < seed.end_s - (lag_s := sound.lags_s[hydrophone])
            and seed.start_s - lag_s < sound.end_s + gap_s
        ]

    def _heard_with(self, search: Search, sound: _Sound) -> float | None:
        """Return by how much the search's contour is late, if it lies at the sound's own lags on other hydrophones."""
        lags_s, hop_s = sound.lags_s, self.span.live[search.reference].hop_s
        others = [each for each in self.span.neighbours[search.reference] if each in lags_s]
        if not others:
            return None
        late_s = hop_s * np.arange(-2, _ECHO_HOPS)
        there, best = np.zeros(len(late_s)), 0.0
        for other in others:
            lag_s, score = search.curve(other)
            there += np.interp(lags_s[other] - lags_s[search.reference] - late_s, lag_s, score).clip(0)
            best += max(score.max(), 0)
        at = there.argmax()
        return max(late_s[at], 0) if there[at] > 5 and there[at] > 0.7 * best else None

    def _claim(self, sound: _Sound, hydrophone: int, number: int, late_s: float) -> None:
        """Give the sound this contour, and every free copy of it on the hydrophones that heard the sound."""
        contour, lags_s = self.contours[hydrophone][number], sound.lags_s
        bins, start_s = self.shapes[hydrophone].bins(number), contour.start_s - lags_s[hydrophone] - late_s
        self._take(sound, hydrophone, number, lags_s[hydrophone] + late_s)
        for other, lag_s in lags_s.items():
            shapes = self.shapes[other]
            matched, shared, late = shapes.copies(bins, start_s + lag_s, -3, _ECHO_HOPS, self.free[other])
            for copy in np.flatnonzero(
                (matched > 0.6 * shapes.frames)
                | ((matched > 0.8 * shared) & (matched > 0.5 * len(bins)) & (matched > 0.4 * shapes.frames))
            ):
                self._take(sound, other, int(copy), lag_s + late[copy] * shapes.hop_s)

    def _take(self, sound: _Sound, hydrophone: int, number: int, lag_s: float) -> None:
        contour = self.contours[hydrophone][number]
        self.free[hydrophone][number] = False
        sound.members.append((hydrophone, number))
        sound.start_s, sound.end_s = (
            min(sound.start_s, contour.start_s - lag_s),
            max(sound.end_s, contour.end_s - lag_s),
        )


def _call(sound: _Sound) -> Call:
    delays = pair_delays(sound.lags, sound.reference, sound.middle_s)
    return Call(sound.start_s + min(sound.lags_s.values()), tuple(sorted(sound.members)), delays, sound.seed.kind)
