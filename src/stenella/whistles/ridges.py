"""Ridge evidence: a small network finds tonal ridges in the spectrogram, and their peaks are the measurements.

The network sees about a second around each point, so it adds evidence along a ridge before any threshold. It was
taught to mark first arrivals only, and to pass over clicks and bands of noise. Here time is counted in rows, which are
every second frame, and frequency in bins.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stenella import weights
from stenella.compiled import kernel
from stenella.records import Channel
from stenella.whistles.screening import BLOCK_BINS, BLOCK_FRAMES, Region, regions

FRAMES_A_ROW = 2
CELL = 4  # the network answers for cells of this many frames and bins
# A cell's outputs: 2 rows × 4 bins of ridge logits, then 2 rows × 2 halves each of asinh(slope) and machine logits.
SLOPE_AT, MACHINE_AT, OUTPUTS = 8, 12, 16

_WEAKEST_LOGIT = -2.6
_WIDTH_BINS, _WIDTH_ROWS = 2.0, 1.2  # a ridge is this wide to each side, and wider by what it sweeps in so many rows


class Peaks(NamedTuple):
    row: np.ndarray  # rising
    bin: np.ndarray
    slope: np.ndarray  # bins a row
    logit: np.ndarray  # that a ridge passes here
    machine: np.ndarray  # logit that a machine made it


def picture(channel: Channel) -> tuple[np.ndarray, int]:
    """The band's SNR, and the bin of its first column."""
    first = max(math.floor(channel.band_hz[0] / channel.bin_hz), 1)
    return channel.snr[:, first:], first


def compress(snr: np.ndarray) -> np.ndarray:
    """The network's input: nearly linear in faint sound, logarithmic in loud sound, and zero on average in noise."""
    level = snr + np.float32(3)
    np.log(level, out=level)
    level -= np.float32(1.36)
    return level


def level_at(snr: np.ndarray, frame: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """The compressed SNR in the bins nearest to `bins`."""
    return compress(snr[frame.clip(0, len(snr) - 1), (bins + 0.5).astype(int).clip(0, snr.shape[1] - 1)])


def find_peaks(channel: Channel, model: Path, screen: Path | None = None) -> Peaks:
    """Peaks across frequency of the ridge evidence, in the regions that the `screen` passes, or everywhere."""
    snr, first_bin = picture(channel)
    found = [np.empty((5, 0))]
    found += [_peaks_in(snr, each, model) for each in regions(snr, screen) if each.bins.start + 1 < snr.shape[1]]
    peaks = np.concatenate(found, axis=1)
    row, bins, *rest = peaks.take(np.lexsort(peaks[1::-1]), axis=1)
    return Peaks(row.astype(np.int64), first_bin + bins, *rest)


def _peaks_in(snr: np.ndarray, region: Region, model: Path) -> np.ndarray:
    """The columns of `Peaks` for one region of the picture: (5, peak)."""
    part, begin = compress(snr[region.seen_frames, region.bins]), region.seen_frames.start
    image = np.zeros((1, 1, _rounded_up(len(part), BLOCK_FRAMES), _rounded_up(part.shape[1], BLOCK_BINS)), "f4")
    image[0, 0, : len(part), : part.shape[1]] = part
    cells = weights.session(model).run(None, {"level": image})[0][0]
    first_row = (region.frames.start - begin) // FRAMES_A_ROW
    stop_row = (min(region.frames.stop, len(snr) + 1) - begin) // FRAMES_A_ROW
    peaks = np.empty((5, (stop_row - first_row) * (part.shape[1] // 2 + 1)))
    count = _pick(cells, first_row, stop_row, part.shape[1], peaks)
    peaks[0, :count] += begin // FRAMES_A_ROW
    peaks[1, :count] += region.bins.start
    return peaks[:, :count][:, _are_highest(peaks, count)]


def _rounded_up(count: int, block: int) -> int:
    return -(-count // block) * block


@kernel
def _pick(cells: np.ndarray, first_row: int, stop_row: int, bins: int, peaks: np.ndarray) -> int:
    count, logits = 0, np.empty(CELL * cells.shape[2] + 2, np.float32)
    for row in range(first_row, stop_row):
        step, half = row // 2, row % 2
        for offset in range(CELL):
            across = cells[CELL * half + offset, step]
            for cell in range(len(across)):
                logits[1 + CELL * cell + offset] = across[cell]
        logits[0], logits[bins + 1] = logits[2], logits[bins - 1]
        for at in range(bins):
            top = logits[at + 1]
            if top > _WEAKEST_LOGIT and top > logits[at] and top >= logits[at + 2]:
                # The network draws a Gaussian across the ridge, which is a parabola in log probability.
                below = math.log1p(math.exp(-logits[at])) - math.log1p(math.exp(-top))
                above = math.log1p(math.exp(-logits[at + 2])) - math.log1p(math.exp(-top))
                cell, part = at // CELL, 2 * half + at % CELL // 2
                peaks[0, count], peaks[1, count] = row, at + 0.5 * (below - above) / (below + above + 1e-12)
                peaks[2, count] = math.sinh(cells[SLOPE_AT + part, step, cell])
                peaks[3, count], peaks[4, count] = top, cells[MACHINE_AT + part, step, cell]
                count += 1
    return count


@kernel
def _are_highest(peaks: np.ndarray, count: int) -> np.ndarray:
    """Non-maximum suppression: a steep or rough ridge has several peaks across it, which all slope alike."""
    row, bins, slope, logit, highest = peaks[0], peaks[1], peaks[2], peaks[3], np.ones(count, np.bool_)
    for one in range(count):
        for other in range(max(one - 3, 0), min(one + 4, count)):
            near = abs(bins[one] - bins[other]) < _WIDTH_BINS + _WIDTH_ROWS * abs(slope[other])
            alike = abs(slope[one] - slope[other]) < 0.5 + 0.6 * abs(slope[other])
            if row[one] == row[other] and logit[other] > logit[one] and near and alike:
                highest[one] = False
    return highest
