"""One stretch of time on the whole array, and what is still unexplained in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenella.calls.earshot import neighbours
from stenella.positions import Site
from stenella.records import Channel

_ACROSS_BINS = np.arange(-2, 3)[:, None]  # the main lobe of a Hann window
_NEUTRAL_SNR = 1.55  # speaks neither for a tone nor against it


class Span:
    def __init__(self, channels: Sequence[Channel | None], site: Site) -> None:
        self.site = site
        self.live = {hydrophone: channel for hydrophone, channel in enumerate(channels) if channel is not None}
        first = next(iter(self.live.values()))
        self.hop_s = first.hop_s
        ends_s = first.start_s, first.start_s + len(first.samples) / first.rate_hz
        self.greatest_s = np.maximum(*map(site.greatest_delays_s, ends_s))
        self.neighbours = neighbours(self.greatest_s, np.array([channel is not None for channel in channels]))
        self.unexplained = dict(self.live)  # the same channels, less the calls that have been found

    def explain(self, hydrophone: int, time_s: np.ndarray, bins: np.ndarray) -> None:
        """Blank a call's arrival, so that no similar call is taken for it."""
        channel = self.unexplained[hydrophone]
        if channel is self.live[hydrophone]:
            channel = self.unexplained[hydrophone] = replace(channel, snr=channel.snr.copy())
        channel.snr.put(cells(channel, time_s, bins) + _ACROSS_BINS, _NEUTRAL_SNR, mode="clip")


def cells(channel: Channel, time_s: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Return the places of these points in the flattened spectrogram."""
    return (np.rint((time_s - channel.start_s) / channel.hop_s) * channel.snr.shape[1] + np.rint(bins)).astype(int)
