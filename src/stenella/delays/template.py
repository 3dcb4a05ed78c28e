"""A sound on one hydrophone, ready to be timed on others. Clips and arrays both measure their delays through this."""

from functools import cached_property
from pathlib import Path

from stenella.delays import fine, masked
from stenella.delays.chooser import Candidate, choose
from stenella.delays.sliding import slide
from stenella.records import Channel, Contour, Delay
from stenella.whistles.boxes import Box


class Template:
    """A sound is a contour, a box of time and frequency, or both. Each gives its own candidates for a delay."""

    def __init__(self, channel: Channel, contour: Contour | None = None, box: Box | None = None) -> None:
        self.channel, self.contour, self.box = channel, contour, box

    @cached_property
    def _tonal(self) -> fine.TonalTemplate | None:
        return self.contour and fine.cut_template(self.channel, self.contour)

    @cached_property
    def _masked(self) -> masked.MaskedTemplate | None:
        return self.box and masked.cut_template(self.channel, self.box)

    @property
    def middle_s(self) -> float:
        """When the middle of the sound reached this hydrophone. Its delays hold at that time."""
        if cut := self._tonal or self._masked:
            return cut.middle_s
        return (self.box.start_s + self.box.end_s) / 2 if self.box else self.channel.start_s

    def candidates(self, other: Channel, bounds_s: tuple[float, float], near_s: float | None = None) -> list[Candidate]:
        """Estimates of the arrival at `other` minus the arrival here.

        A box is sought throughout the bounds. A contour is sought within 4 hops of `near_s`, or of its best coarse lag.
        `bounds_s` are the least and greatest delay possible. They also say how far apart the hydrophones are, and so
        how much Doppler to expect.
        """
        found = masked.candidates(self._masked, other, bounds_s, self.middle_s) if self._masked else []
        if self._tonal:
            if near_s is None:
                lag_s, score = slide(self._tonal.contour, other, *bounds_s)
                near_s = float(lag_s[score.argmax()])
            found += fine.candidates(self._tonal, other, near_s, bounds_s)
        return found

    def delay(
        self, other: Channel, bounds_s: tuple[float, float], near_s: float | None = None, *, model: Path | None = None
    ) -> Delay:
        """The posterior's best answer among the `candidates`. `model` is a chooser from `stenella train delay`."""
        return choose(self.candidates(other, bounds_s, near_s), other.hop_s, bounds_s, model=model)
