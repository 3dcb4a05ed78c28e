"""Two spans hear the same sounds where they meet. Keep each once, and join those that outlast the margin."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from stenella.records import Call, Contour
from stenella.results.findings import Findings
from stenella.settings.tracing import Scale

_SAME_BINS = 1.5  # two tracings of one sound lie this close
_CUT_FRAMES = 12  # a contour that ends this near the end of its audio was cut off there
_FEWEST_POINTS = 10  # in what remains of a contour, for that to stand alone

Member = tuple[int, int]  # a hydrophone, and an index in its list of contours


def stitched(spans: Iterable[Findings], scale: Scale) -> Iterator[Findings]:
    """Yield one recording's spans with nothing repeated. Only one is held back, so an endless tone comes in lengths."""
    held: Findings | None = None
    passed: list[tuple[int, Contour]] = []
    for findings in spans:
        if held:
            passed = _Seam(held, findings, passed, scale).close() if held.end_s == findings.start_s else []
            yield held
        held = findings
    if held:
        yield held


class _Seam:
    """`passed` holds contours of the span before `earlier`, already written, that were joined right through it."""

    def __init__(self, earlier: Findings, later: Findings, passed: list[tuple[int, Contour]], scale: Scale) -> None:
        self._earlier, self._later, self._scale = earlier, later, scale
        self._joined: list[tuple[int, Contour]] = []
        self._remains: list[Call] = []
        self._rivals: list[list[tuple[int | None, Contour]]] = [[] for _ in earlier.contours]
        from_s = min((contour.start_s for each in later.contours for contour in each), default=np.inf)
        for hydrophone, contour in passed:
            self._rivals[hydrophone].append((None, contour))
        for call in earlier.calls:
            for hydrophone, index in call.contours:
                if (contour := earlier.contours[hydrophone][index]).end_s >= from_s:
                    self._rivals[hydrophone].append((index, contour))

    def close(self) -> list[tuple[int, Contour]]:
        """Change both spans in place, and return the contours that were joined."""
        heard_to_s = max(self._earlier.heard_to_s)
        calls = [self._kept(call) if call.start_s < heard_to_s else call for call in self._later.calls]
        self._later.calls = sorted([*filter(None, calls), *self._remains], key=lambda call: call.start_s)
        return self._joined

    def _kept(self, call: Call) -> Call | None:
        new = tuple(member for member in call.contours if not self._absorbed(member))
        if 2 * len(new) <= len(call.contours):
            return None
        # The spans may disagree on which side of the seam a call starts, and then the earlier has let it go.
        first = min(
            (self._later.contours[hydrophone][index] for hydrophone, index in new), key=lambda each: each.start_s
        )
        mostly_later = first.start_s + first.end_s >= 2 * self._later.start_s
        return replace(call, contours=new) if mostly_later else None

    def _absorbed(self, member: Member) -> bool:
        """Whether the earlier span has this contour. If so, whatever that span could not hear of it is saved."""
        hydrophone, index = member
        contour, heard_to_s = self._later.contours[hydrophone][index], self._earlier.heard_to_s[hydrophone]
        shared = int(np.searchsorted(contour.time_s, heard_to_s + self._scale.hop_s / 2))
        rivals = [rival for rival in self._rivals[hydrophone] if rival[1].end_s >= contour.start_s]
        if contour.kind == "other":  # boxes may overlap, so only the very same box is a repeat
            return any(_box(each) == _box(contour) for _, each in rivals)
        if not shared or not rivals:
            return False
        time_s, freq_hz = contour.time_s[:shared], contour.freq_hz[:shared]
        on_rival = np.array([np.interp(time_s, each.time_s, each.freq_hz, np.inf, np.inf) for _, each in rivals])
        close = np.abs(on_rival - freq_hz) < _SAME_BINS / self._scale.frame_s
        if close.any(0).mean() <= 0.5:
            return False
        if shared < len(contour.time_s):
            last = int(np.flatnonzero(close.any(0))[-1])
            self._save_rest(member, rivals[int((close.sum(1) * close[:, last]).argmax())], float(time_s[last]))
        return True

    def _save_rest(self, member: Member, rival: tuple[int | None, Contour], agreed_to_s: float) -> None:
        (hydrophone, index), (rival_index, first_part) = member, rival
        contours = self._later.contours[hydrophone]
        rest = _part(contours[index], contours[index].time_s > agreed_to_s + self._scale.hop_s / 2)
        was_cut = agreed_to_s >= self._earlier.heard_to_s[hydrophone] - _CUT_FRAMES * self._scale.frame_s
        if was_cut and rival_index is not None and self._earlier.contours[hydrophone][rival_index] is first_part:
            start = _part(first_part, first_part.time_s <= agreed_to_s + self._scale.hop_s / 2)
            time_s, freq_hz, snr_db = (
                np.concatenate([getattr(start, name), getattr(rest, name)]) for name in ("time_s", "freq_hz", "snr_db")
            )
            whole = replace(start, time_s=time_s, freq_hz=freq_hz, snr_db=snr_db)
            self._earlier.contours[hydrophone][rival_index] = whole
            self._joined.append((hydrophone, whole))
        elif len(rest.time_s) >= _FEWEST_POINTS:
            contours[index] = rest
            self._remains.append(Call(rest.start_s, (member,), (), rest.kind))


def _box(contour: Contour) -> tuple[object, ...]:
    return contour.start_s, contour.band_hz, contour.label


def _part(contour: Contour, points: np.ndarray) -> Contour:
    assert contour.snr_db is not None  # unpacked findings always have it
    return replace(
        contour, time_s=contour.time_s[points], freq_hz=contour.freq_hz[points], snr_db=contour.snr_db[points]
    )
