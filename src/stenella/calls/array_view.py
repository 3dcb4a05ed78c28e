"""One stretch of time on the whole array, and what is still unexplained in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenella.calls.neighbours import neighbours
from stenella.delays.registry import Estimator, chooser_of, is_default
from stenella.delays.sliding import slide
from stenella.delays.template import Template
from stenella.records import Channel, Contour, Curve, Delay
from stenella.site.geometry import Site

_ACROSS_BINS = np.arange(-2, 3)[:, None]  # the main lobe of a Hann window
_NEUTRAL_SNR = 1.55  # speaks neither for a tone nor against it
# With cells cut down to this, a faint copy of a whole call outscores a loud call that shares a part of its shape.
# Among 20 simulated animals the right lag then comes first 92% of the time, against 75%.
_LOUDEST_SNR = 6.0


class ArrayView:
    def __init__(self, channels: Sequence[Channel | None], site: Site, method: Estimator) -> None:
        self.site, self._method, self.times_by_default = site, method, is_default(method)
        self.live = {hydrophone: channel for hydrophone, channel in enumerate(channels) if channel is not None}
        first = next(iter(self.live.values()))
        self.hop_s = first.hop_s
        ends_s = first.start_s, first.start_s + len(first.samples) / first.rate_hz
        self.greatest_s = np.maximum(*map(site.greatest_delays_s, ends_s))
        self.neighbours = neighbours(self.greatest_s, np.array([channel is not None for channel in channels]))
        self.reach_s = float(self.greatest_s.max())
        self._explained = {hydrophone: np.zeros(channel.snr.shape, bool) for hydrophone, channel in self.live.items()}

    def delay(self, template: Template, hydrophone: int, bounds_s: tuple[float, float], near_s: float | None) -> Delay:
        """Time a sound on a hydrophone by the run's method: near a coarse lag, or anywhere within the bounds."""
        if self.times_by_default:
            return template.delay(self.live[hydrophone], bounds_s, near_s, model=chooser_of(self._method))
        return template.delay_by(self._method, self.live[hydrophone], bounds_s, near_s)

    def explain(self, hydrophone: int, time_s: np.ndarray, bins: np.ndarray) -> None:
        """Blank a call's arrival, so that no similar call is taken for it."""
        self._explained[hydrophone].put(cells(self.live[hydrophone], time_s, bins) + _ACROSS_BINS, True, mode="clip")

    def slide(self, contour: Contour, hydrophone: int, low_s: float, high_s: float, *, blanked: bool = False) -> Curve:
        """Slide a contour over a hydrophone's evidence, or over what is left of it once found calls are `blanked`."""
        channel = self.live[hydrophone]
        first = max(int((contour.start_s + low_s - channel.start_s) / self.hop_s) - 1, 0)
        last = max(int((contour.end_s + high_s - channel.start_s) / self.hop_s) + 3, 0)
        low = max(int(contour.freq_hz.min() / channel.bin_hz), 0)
        part = slice(first, last), slice(low, int(contour.freq_hz.max() / channel.bin_hz) + 2)
        snr = np.minimum(channel.snr[part], _LOUDEST_SNR)
        if blanked:
            snr[self._explained[hydrophone][part]] = _NEUTRAL_SNR
        lowered = Contour(contour.time_s, contour.freq_hz - low * channel.bin_hz)
        return slide(lowered, replace(channel, snr=snr, start_s=channel.start_s + first * self.hop_s), low_s, high_s)


def cells(channel: Channel, time_s: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Return the indices of points in the flattened spectrogram. Those above a slow recorder's band take its top."""
    width, frames = channel.snr.shape[1], np.rint((time_s - channel.start_s) / channel.hop_s)
    return (frames * width + np.minimum(np.rint(bins), width - 1)).astype(int)
