"""From joined pieces to paths with a point in every row, which a second look along the sound then corrects."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from stenella import tracking, weights
from stenella.records import Channel
from stenella.whistles.pieces import Pieces, group
from stenella.whistles.ridges import Peaks
from stenella.whistles.strips import strips

OUTPUTS = ("on", "change", "shift", "machine")  # of the second look, for each row; all but the shift are logits

_ROUGH_LOGIT, _END_LOGIT = -2.3, -0.7  # ends are trimmed while the evidence there is, on balance, weaker than these
_FEWEST_PEAKS = 4
_MISSING_LOGIT = -3.0
_MARGIN_ROWS = 8  # the second look goes this far beyond each end
_CHANGE_PROBABILITY = 0.33
_SILENT_ROWS, _SILENT_LOGIT = 5, -1.3  # a path is also cut where it lies on nothing
_SMOOTH = tracking.constant_velocity([0.15], [4.0])  # bins and rows
_CHUNK_ROWS = 8192


def fill(chains: Pieces) -> Pieces:
    """Smooth each chain backwards, bridge its gaps, and carry it on a little way at each end."""
    chains = trim(chains, _ROUGH_LOGIT)
    peaks, first, last = chains.peaks, chains.first, chains.last
    sizes = peaks.row[last] - peaks.row[first] + 1 + 2 * _MARGIN_ROWS
    bounds, owner = np.concatenate([[0], np.cumsum(sizes)]), np.repeat(np.arange(len(sizes)), sizes)
    shift = peaks.row[first] - _MARGIN_ROWS - bounds[:-1]
    row, seen = np.arange(bounds[-1]) + shift[owner], peaks.row - shift[chains.owner]
    bins, variance, logit, machine = np.array([[np.nan], [1], [_MISSING_LOGIT], [0]]).repeat(len(row), axis=1)
    bins[seen], logit[seen], machine[seen] = peaks.bin, peaks.logit, peaks.machine
    variance[seen] = 0.01 + 0.15 * expit(-peaks.logit)
    bins[bounds[:-1]], variance[bounds[:-1]] = peaks.bin[first], 1e6  # the smoother needs a start, however vague
    state, _ = tracking.smooth(_SMOOTH, row, bins, variance[:, None, None], owner)
    return Pieces(Peaks(row, state[:, 0].clip(0.5), state[:, 1].copy(), logit, machine), bounds)


def refine(paths: Pieces, channel: Channel, model: Path) -> Pieces:
    """Move each path onto its sound, cut it where it passes to another, and trim it to where the sound lasts.

    The paths come back in order of their start.
    """
    if not len(paths):
        return paths
    network, peaks = weights.session(model), paths.peaks
    answers = [network.run(None, {"strips": strips(part, channel)[None]})[0][0] for part in paths.chunks(_CHUNK_ROWS)]
    on, change, shift, machine = np.concatenate(answers).T.astype(float, order="C")
    first_bin, last_bin = (hz / channel.bin_hz for hz in channel.band_hz)
    inside = (
        (peaks.row >= 0) & (2 * peaks.row < len(channel.snr)) & (peaks.bin > first_bin - 1) & (peaks.bin < last_bin)
    )
    bins = (peaks.bin + shift).clip(0.5)
    probability = np.convolve(expit(change), [0.25, 0.5, 0.25], "same")
    cuts = (
        (probability > _CHANGE_PROBABILITY)
        & (probability > np.roll(probability, 1))
        & (probability >= np.roll(probability, -1))
    )
    cuts |= np.convolve(on, np.ones(_SILENT_ROWS) / _SILENT_ROWS, "same") < _SILENT_LOGIT
    cuts[paths.first] = True
    moved = Peaks(peaks.row, bins, peaks.slope, np.where(inside, on.clip(-6, 6), -99), machine)
    parts = trim(Pieces(moved, np.append(np.flatnonzero(cuts), len(cuts))), _END_LOGIT)
    rank = np.argsort(np.argsort(parts.peaks.row[parts.first], kind="stable"))
    return group(parts.peaks, rank[parts.owner])


def trim(chains: Pieces, least_logit: float) -> Pieces:
    """Keep the run of each chain in which the evidence adds up to most."""
    gain, owner, at = chains.peaks.logit - least_logit, chains.owner, np.arange(len(chains.peaks.row))
    before = np.cumsum(gain) - gain
    before -= owner * (np.ptp(before, axis=0) + 1 if len(at) else 0)  # so that each chain begins with a new minimum
    total = before + gain - np.minimum.accumulate(before)
    stop = chains.max(np.where(total == chains.max(total)[owner], at, -1))
    start = chains.max(np.where((before == np.minimum.accumulate(before)) & (at <= stop[owner]), at, -1))
    return chains.where((at >= start[owner]) & (at <= stop[owner]) & (stop - start + 1 >= _FEWEST_PEAKS)[owner])
