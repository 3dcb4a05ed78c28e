"""Ridges that may be calls, for an array to confirm even where one hydrophone alone could not."""

import numpy as np

from stenella.records import Channel, Contour
from stenella.whistles.pieces import Pieces
from stenella.whistles.ridges import FRAMES_A_ROW

_LEAST_SWEEP_BINS = 3  # engine lines and the ringing of a past call are flat, and are shared by hydrophones too
_LEAST_LOGIT = -1.0


def hints_among(pieces: Pieces, channel: Channel) -> list[Contour]:
    """The tracked pieces that sweep, and that the ridge evidence neither doubts much nor takes for a machine's."""
    if not len(pieces):
        return []
    peaks = pieces.peaks
    sweeping = pieces.max(peaks.bin) + pieces.max(-peaks.bin) >= _LEAST_SWEEP_BINS
    kept = np.flatnonzero(sweeping & (pieces.mean(peaks.logit) > _LEAST_LOGIT) & (pieces.mean(peaks.machine) < 0))
    time_s, freq_hz = channel.start_s + FRAMES_A_ROW * channel.hop_s * peaks.row, peaks.bin * channel.bin_hz
    return [Contour(time_s[part], freq_hz[part]) for part in map(slice, pieces.first[kept], pieces.last[kept] + 1)]
