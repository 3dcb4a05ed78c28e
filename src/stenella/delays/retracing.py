"""A second opinion on a sighting from the whistle tracer, which is shown both hydrophones' spectrograms at once.

It follows faint and steep parts that a ridge search drops, and those are the parts that time a call best.
"""

from dataclasses import replace

import numpy as np

from stenella.delays.search import Heard, Sighting
from stenella.records import Contour
from stenella.settings.tracing import Scale
from stenella.whistles import learned

_ROOM_FRAMES, _ROOM_BINS = 64, 40
_NEAR_BINS, _LEAST_SHARE = 3, 0.3  # of the sighting, that a contour must follow


def retraced(sighting: Sighting, pair: tuple[Heard, Heard], scale: Scale) -> Contour | None:
    """The tracer's contour for this sound, in the louder hydrophone's time, if it finds one."""
    own, other, rough = pair[sighting.louder].channel, pair[1 - sighting.louder].channel, sighting.contour
    lag, first = round(sighting.lag_s / own.hop_s), round((rough.start_s - own.start_s) / own.hop_s)
    start = max(first - _ROOM_FRAMES, 0, -lag)
    stop = min(first + len(rough.time_s) + _ROOM_FRAMES, len(own.snr), len(other.snr) - lag)
    if stop - start < _ROOM_FRAMES // 4:
        return None
    room_hz = _ROOM_BINS * own.bin_hz
    band_hz = max(rough.freq_hz.min() - room_hz, own.band_hz[0]), min(rough.freq_hz.max() + room_hz, own.band_hz[1])
    bins = int(band_hz[1] / own.bin_hz) + 1
    total = own.snr[start:stop, :bins] + other.snr[start + lag : stop + lag, :bins]
    joint = replace(
        own,
        samples=own.samples[start * round(own.hop_s * own.rate_hz) :],
        start_s=own.start_s + start * own.hop_s,
        band_hz=band_hz,
        snr=total - np.log1p(total),  # makes the sum of two noises exponential again, as the tracer expects
    )

    def share(contour: Contour) -> float:
        freq_hz = np.interp(rough.time_s, contour.time_s, contour.freq_hz, np.inf, np.inf)
        return float(np.mean(np.abs(freq_hz - rough.freq_hz) < _NEAR_BINS * own.bin_hz))

    best = max(learned.trace_channel(joint, scale, learned.SHIPPED)[0], key=share, default=None)
    return best if best and share(best) > _LEAST_SHARE else None
