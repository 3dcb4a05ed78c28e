"""A sound on one hydrophone, ready to be timed on others. Clips and arrays both measure their delays through this."""

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from stenella.delays import fine, masked
from stenella.delays.baseband import samples_from
from stenella.delays.chooser import UNKNOWN, Candidate, choose
from stenella.delays.sliding import slide
from stenella.errors import StenellaError
from stenella.records import Channel, Contour, Delay
from stenella.whistles.boxes import Box

_NEAR_HOPS = 4  # to each side of a coarse lag, within which a fine one is sought
_ASSUMED_CYCLES, _ASSUMED_CONFIDENCE = 0.25, 0.97  # the sigma is this many cycles of the sound's bandwidth


class Template:
    """A sound is a contour, a box of time and frequency, or both. Each gives its own candidates for a delay."""

    def __init__(self, channel: Channel, contour: Contour | None = None, box: Box | None = None) -> None:
        self.channel, self.contour, self.box = channel, contour, box

    @cached_property
    def _tonal(self) -> fine.TonalTemplate | None:
        return fine.cut_template(self.channel, self.contour) if self.contour else None

    @cached_property
    def _masked(self) -> masked.MaskedTemplate | None:
        return masked.cut_template(self.channel, self.box) if self.box else None

    @property
    def middle_s(self) -> float:
        """When the middle of the sound reached this hydrophone. Its delays hold at that time."""
        if cut := self._tonal or self._masked:
            return cut.middle_s
        return (self.box.start_s + self.box.end_s) / 2 if self.box else self.channel.start_s

    def candidates(self, other: Channel, bounds_s: tuple[float, float], near_s: float | None = None) -> list[Candidate]:
        """Estimates of the arrival at `other` minus the arrival here.

        A box is sought throughout the bounds, and at `near_s` too. A contour is sought within 4 hops of `near_s`, or of
        its best coarse lag. `bounds_s` are the least and greatest delay possible. They also say how far apart the
        hydrophones are, and so how much Doppler to expect.
        """
        found = masked.candidates(self._masked, other, bounds_s, self.middle_s, near_s) if self._masked else []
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

    def delay_by(
        self, method: Callable[..., Delay], other: Channel, bounds_s: tuple[float, float], near_s: float | None = None
    ) -> Delay:
        """The delay that any estimator for clips finds in a clip of this sound, cut from both hydrophones.

        Where the method states no sigma or confidence, which a position needs, they are assumed.
        """
        box, own = self.box or Box.around([self.contour] if self.contour else []), self.channel
        low_s, high_s = bounds_s
        if near_s is not None:
            low_s, high_s = max(near_s - _NEAR_HOPS * own.hop_s, low_s), min(near_s + _NEAR_HOPS * own.hop_s, high_s)
        if low_s >= high_s:
            return UNKNOWN
        margin_s = (high_s - low_s) / 2 + 2 * _NEAR_HOPS * own.hop_s
        first = round((box.start_s - margin_s - own.start_s) * own.rate_hz)
        start_s, count = own.start_s + first / own.rate_hz, round((box.duration_s + 2 * margin_s) * own.rate_hz)
        other_first = round((start_s + (low_s + high_s) / 2 - other.start_s) * own.rate_hz)
        clip = np.stack([samples_from(own, first, count), samples_from(other, other_first, count)])
        found = method(clip, own.rate_hz, max_delay_s=(high_s - low_s) / 2)
        if not isinstance(found, Delay):
            raise StenellaError(f"A method must return a stenella.records.Delay, not {found!r}.")
        if not math.isfinite(found.delay_s):
            return UNKNOWN
        shift_s, band_hz = (
            other.start_s + other_first / own.rate_hz - start_s,
            min(box.high_hz, own.band_hz[1]) - box.low_hz,
        )
        return Delay(
            found.delay_s + shift_s,
            found.sigma_s if found.sigma_s > 0 else max(_ASSUMED_CYCLES / (band_hz + own.bin_hz), 0.5 / own.rate_hz),
            found.confidence if math.isfinite(found.confidence) else _ASSUMED_CONFIDENCE,
            tuple(lag._replace(delay_s=lag.delay_s + shift_s) for lag in found.others),
        )
