"""Gather a span's contours into calls, strongest first."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np

from stenella.calls.array_view import ArrayView
from stenella.calls.echoes import with_echoes_resolved
from stenella.calls.hypotheses import GAP_HOPS, CallHypothesis, offset_if_same
from stenella.calls.marked import marked_calls
from stenella.calls.search import Search
from stenella.calls.support import confirmed_part, echo_lag_s, matches_lags
from stenella.calls.traces import FEWEST_POINTS, FREE, Traces
from stenella.delays.registry import Method, estimator
from stenella.records import Call, Channel, Contour, Kind, Lag
from stenella.settings.tracing import MIN_CONFIDENCE
from stenella.site.geometry import Site
from stenella.whistles.boxes import Box

_LONGEST_PING_HOPS = 500  # a longer machine sound is an engine's line, which has no delay to speak of
_MOSTLY = 0.8  # a contour of which less was heard elsewhere is split, and its parts are measured afresh
# Strengths; 100 is about 0.2 s at 13 dB. During a found call, a scrap is nearly always of that call and is not worth a
# search. A clear contour may be a companion's a few metres away, which only its fine delays can show.
_SCRAP, _CLEAR = 35.0, 100.0
_FAINTEST_HINT = 8.0
_CONFIRMING, _CONFIRMED = 3, 0.8  # how many other hydrophones must hear a hint, and with what probability

Contours = Sequence[Sequence[Contour]]  # by hydrophone


def find_calls(
    channels: Sequence[Channel | None],
    contours: list[list[Contour]],
    site: Site,
    hints: Contours = (),
    method: Method = "default",
    *,
    min_confidence: float = MIN_CONFIDENCE,
) -> list[Call]:
    """Return the calls that two or more hydrophones heard in one span, in order of their starts.

    No contour is in two calls, and one that no other hydrophone heard is in none. `method` measures the delays: a
    name, a model file or a function, as for `stenella.delays.registry.estimator`.

    `hints` are ridges too brief or blurred to be reported as contours, and a contour under `min_confidence` counts as
    one. A hint that three other hydrophones confirm makes a call. It is then appended to its hydrophone's `contours`
    if the call has no other contour, or else the call's contour takes the confidence of that confirmation.
    """
    if not (any(contours) or any(hints)):
        return []
    view = ArrayView(channels, site, estimator(method))
    association = _Association(view, contours, min_confidence)
    association.follow_contours()
    if len(view.live) > _CONFIRMING:
        association.follow_hints(hints)
    association.merge_linked()
    return sorted(association.calls(contours) + marked_calls(view, contours), key=lambda call: call.start_s)


class _Association:
    def __init__(self, view: ArrayView, contours: Contours, min_confidence: float) -> None:
        self.view, self.min_confidence = view, min_confidence
        self.traces = {hydrophone: Traces(channel, contours[hydrophone]) for hydrophone, channel in view.live.items()}
        self.sounds: dict[int, CallHypothesis] = {}  # by the number with which each owns points
        self.waiting: list[tuple[float, int, int, int]] = []
        self.weak: list[tuple[int, slice]] = []
        self.searched: set[tuple[int, int]] = set()  # pulsed calls, by hydrophone and main contour

    def follow_contours(self) -> None:
        for hydrophone, traces in self.traces.items():
            for contour, points in zip(traces.contours, traces.wholes(), strict=True):
                main = traces.contours[traces.main_of(points)]
                if contour is main and contour.kind == "pulsed" and len(traces.group(points)) > 1:
                    continue  # its line is the pulse rate, on which there may be no sound
                if main.confidence >= self.min_confidence:
                    self._queue(hydrophone, points)
                elif contour is main:
                    self.weak.append((hydrophone, points))
        while self.waiting:
            _, hydrophone, start, stop = heapq.heappop(self.waiting)
            parts = self.traces[hydrophone].free_parts(slice(start, stop))
            if parts == [slice(start, stop)]:
                parts = self._follow(hydrophone, parts[0])
            for part in parts:
                self._queue(hydrophone, part)

    def follow_hints(self, hints: Contours) -> None:
        found = [
            (traces.strength(points), hydrophone, traces.contour(points))
            for hydrophone, points in self.weak
            if (traces := self.traces[hydrophone]).free_parts(points) == [points]
        ]
        for hydrophone, ridges in enumerate(hints):
            if alone := [ridge for ridge in ridges if not self._adjoining(hydrophone, ridge)]:
                traces = Traces(self.view.live[hydrophone], alone)
                found += [(traces.strength(points), hydrophone, traces.contour(points)) for points in traces.wholes()]
        for strength, hydrophone, seed in sorted(found, key=lambda hint: -hint[0]):
            if strength >= _FAINTEST_HINT and not self._adjoining(hydrophone, seed):
                search = Search(self.view, hydrophone, seed)
                lags = {other: lag for other, lag in search.lags().items() if lag.probability > _CONFIRMED}
                if len(lags) >= _CONFIRMING:
                    self._add(
                        CallHypothesis(hydrophone, seed.start_s, seed.end_s, search.template.middle_s, lags, seed), seed
                    )

    def merge_linked(self) -> None:
        """Join sounds whose delays agree, if the tracer grouped them on at least half of the hydrophones with both."""
        linked, traced_on = Counter[tuple[int, int]](), defaultdict[int, set[int]](set)
        for hydrophone, traces in self.traces.items():
            groups = defaultdict[int, set[int]](set)
            for main, owner in zip(traces.main.tolist(), traces.owners(), strict=True):
                groups[main] |= {owner} - {FREE}
                traced_on[owner].add(hydrophone)
            linked.update({pair for owners in groups.values() for pair in combinations(sorted(owners), 2)})
        now = {owner: owner for owner in self.sounds}
        for (one, other), count in sorted(linked.items()):
            if 2 * count >= len(traced_on[one] & traced_on[other]) and now[one] != now[other]:
                kept = self._merged(now[one], now[other], linked=True)
                now = {owner: its if its in self.sounds else kept for owner, its in now.items()}

    def calls(self, contours: list[list[Contour]]) -> list[Call]:
        members = defaultdict(list)
        for hydrophone, traces in self.traces.items():
            for number, owner in enumerate(traces.owners()):
                members[owner].append((hydrophone, number))
        sounds, calls = [], []
        for owner, sound in self.sounds.items():
            confirmation = max(lag.probability for lag in sound.lags.values())
            if not members[owner]:
                if sound.seed.kind == "pulsed":
                    continue  # its bands went to the call that has most of them
                seed, channel = sound.seed, self.view.live[sound.reference]
                members[owner].append((sound.reference, len(contours[sound.reference])))
                snr_db = channel.snr_db_at(seed.time_s, seed.freq_hz)
                contours[sound.reference].append(Contour(seed.time_s, seed.freq_hz, snr_db, confirmation))
            heard = [contours[hydrophone][number] for hydrophone, number in members[owner]]
            if max(each.confidence for each in heard) < self.min_confidence:
                hydrophone, number = members[owner][0]
                contours[hydrophone][number] = replace(heard[0], confidence=max(heard[0].confidence, confirmation))
            calls.append(sound.call(members[owner], _kind(heard)))
            sounds.append(sound)
        calls = with_echoes_resolved(self.view, sounds, calls) if self.view.times_by_default else calls
        return [sound.at_middle(call, contours, self.view) for sound, call in zip(sounds, calls, strict=True)]

    def _queue(self, hydrophone: int, points: slice) -> None:
        heapq.heappush(self.waiting, (-self.traces[hydrophone].strength(points), hydrophone, points.start, points.stop))

    def _follow(self, hydrophone: int, points: slice) -> list[slice]:
        """Find the sound that these points belong to, and return any that turn out not to."""
        traces, hop_s = self.traces[hydrophone], self.view.hop_s
        seed, strength = traces.contour(points), traces.strength(points)
        if seed.kind == "machine" and seed.duration_s > _LONGEST_PING_HOPS * hop_s:
            return []
        main, box = traces.main_of(points), None
        pulsed = traces.contours[main].kind == "pulsed"
        if (hydrophone, main) in self.searched or ((pulsed or strength < _CLEAR) and traces.group_is_owned(points)):
            return []
        if pulsed:  # it is timed once, by its strongest band and by all the sound between its bands
            self.searched.add((hydrophone, main))
            seed, box = replace(seed, kind="pulsed"), _around_bands(traces.group(points), traces.channel)
        search, adjoining = Search(self.view, hydrophone, seed, box), self._adjoining(hydrophone, seed)
        for owner, sound in adjoining:
            if strength < _CLEAR or sound.overlap_s(hydrophone, seed.start_s, seed.end_s) < seed.duration_s / 2:
                lags_s = sound.lags_from(hydrophone)
                if matches_lags(search, lags_s):
                    heard = self._one_sound(hydrophone, points, lags_s)
                    if not sound.adjoins(hydrophone, traces.time_s[heard.start], traces.time_s[heard.stop - 1], hop_s):
                        return _cut(points, heard)  # the same animal's last call or its next
                    traces.owner[heard] = owner
                    self._claim(owner, hydrophone, traces.contour(heard))
                    return traces.free_parts(points)
        if adjoining and strength < _SCRAP:
            return []
        if late_s := echo_lag_s(search):
            for owner, _ in self._adjoining(hydrophone, replace(seed, time_s=seed.time_s - late_s))[:1]:
                traces.owner[points] = owner
                return []
        if not (lags := search.lags()) or (adjoining and not _sharp(lags, hop_s)):
            return []
        if box:
            owner = self._add(
                CallHypothesis(hydrophone, box.start_s, box.end_s, search.template.middle_s, lags, seed), seed
            )
            traces.owner[points] = owner
            for band in traces.group_points(points):
                self._claim(owner, hydrophone, traces.contour(band))
            return []
        heard = self._one_sound(hydrophone, points, {other: lag.delay_s for other, lag in lags.items()})
        shape = traces.contour(heard)
        if len(shape.time_s) < _MOSTLY * len(seed.time_s):
            return _cut(points, heard)
        traces.owner[heard] = self._add(
            CallHypothesis(hydrophone, shape.start_s, shape.end_s, search.template.middle_s, lags, shape), shape
        )
        return traces.free_parts(points)

    def _one_sound(self, hydrophone: int, points: slice, lags_s: dict[int, float]) -> slice:
        """Return the run of these points that the other hydrophones hear, and that most of them traced as one sound."""
        seed, bins = self.traces[hydrophone].contour(points), self.traces[hydrophone].bins[points]
        start, stop, _ = confirmed_part(self.view, seed, lags_s).indices(len(bins))
        copies = (self.traces[other].clear_copy(seed.start_s + lag_s, bins) for other, lag_s in lags_s.items())
        if len(runs := [run for run in copies if run]) >= 2:
            first, last = np.median(runs, axis=0).astype(int).tolist()
            start = first if start + 2 * FEWEST_POINTS <= first <= stop - FEWEST_POINTS else start
            stop = last if start + FEWEST_POINTS <= last <= stop - 2 * FEWEST_POINTS else stop
        return slice(points.start + start, points.start + stop)

    def _adjoining(self, hydrophone: int, contour: Contour) -> list[tuple[int, CallHypothesis]]:
        """Return the sounds that a contour overlaps or nearly touches."""
        stretch_s = contour.start_s, contour.end_s
        return [each for each in self._around(*stretch_s) if each[1].adjoins(hydrophone, *stretch_s, self.view.hop_s)]

    def _around(self, start_s: float, end_s: float) -> list[tuple[int, CallHypothesis]]:
        """Return the sounds that could adjoin this stretch on some hydrophone, oldest first."""
        reach_s = self.view.reach_s + GAP_HOPS * self.view.hop_s
        low_s, high_s = start_s - reach_s, end_s + reach_s
        return [
            (owner, sound) for owner, sound in self.sounds.items() if sound.end_s > low_s and sound.start_s < high_s
        ]

    def _claim(self, owner: int, hydrophone: int, shape: Contour) -> None:
        """Give a sound the copies of a shape, which it had on this hydrophone, on every hydrophone that heard it."""
        sound = self.sounds[owner]
        time_s = shape.time_s - sound.lags_s[hydrophone]
        bins = (shape.freq_hz / self.view.live[hydrophone].bin_hz).astype(np.float32)
        sound.cover(float(time_s[0]), float(time_s[-1]))
        for other, lag_s in sound.lags_s.items():
            traces = self.traces[other]
            copies = traces.claim(owner, time_s[0] + lag_s, bins)
            self.view.explain(
                other, np.append(time_s + lag_s, traces.time_s[copies]), np.append(bins, traces.bins[copies])
            )

    def _add(self, sound: CallHypothesis, shape: Contour) -> int:
        """Join a new sound with any that adjoin it from the same position. Return its number."""
        around, owner = self._around(sound.start_s, sound.end_s), max(self.sounds, default=0) + 1
        self.sounds[owner] = sound
        self._claim(owner, sound.reference, shape)
        for other, _ in around:
            owner = self._merged(owner, other)
        return owner

    def _merged(self, owner: int, other: int, *, linked: bool = False) -> int:
        """Make two sounds one if they are, keeping the better lags. Return the number that the first now has."""
        kept, dropped = sorted((owner, other), key=lambda each: -self.sounds[each].quality)
        if (offset_s := offset_if_same(self.sounds[kept], self.sounds[dropped], self.view, linked=linked)) is None:
            return owner
        gone = self.sounds.pop(dropped)
        self.sounds[kept].cover(gone.start_s - offset_s, gone.end_s - offset_s)
        for traces in self.traces.values():
            traces.owner[traces.owner == dropped] = kept
        return kept


def _around_bands(group: list[Contour], channel: Channel) -> Box:
    """The box of a pulsed call, which reaches above and below its traced bands for those that were too faint."""
    box = Box.around(group)
    return replace(box, low_hz=max(box.low_hz / 2, channel.band_hz[0] / 2), high_hz=1.5 * box.high_hz)


def _kind(contours: Sequence[Contour]) -> Kind:
    """The kind that holds most of the contours' confidence."""
    votes: defaultdict[Kind, float] = defaultdict(float)
    for contour in contours:
        votes[contour.kind] += contour.confidence
    return max(votes, key=votes.__getitem__)


def _sharp(lags: dict[int, Lag], hop_s: float) -> bool:
    """Whether some lag is sure and within half a hop. A contour drawn through reverberation has none such."""
    return any(lag.sigma_s < hop_s / 2 and lag.probability > _CONFIRMED for lag in lags.values())


def _cut(points: slice, part: slice) -> list[slice]:
    edges = pairwise((points.start, part.start, part.stop, points.stop))
    return [slice(start, stop) for start, stop in edges if FEWEST_POINTS <= stop - start < points.stop - points.start]
