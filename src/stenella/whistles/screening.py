"""The first stage of a cascade: a very small network says where the ridge network is needed.

A deployment is nearly all silence, and even in a chorus most of the band is empty. The screen costs a fifteenth of
the ridge network. Its threshold lets noise through about twice a second, so it misses little that could be traced.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from stenella import weights
from stenella.compiled import kernel

BLOCK_FRAMES, BLOCK_BINS = 16, 8  # the screen answers for blocks of this size
_LEAST_LOGIT = -2.0  # chosen on simulated whistles of 4 to 6 dB in real noise
_MARGIN_BLOCKS = (2, 1)  # in time and frequency, for a call's faint ends and for the ridge network's context
_CONTEXT_BLOCKS = 2  # that the ridge network sees beyond a cut through a sound
_LONGEST_BLOCKS = 128  # of a region, so that it stays in the processor's cache
_CALL_BLOCKS = 10  # starting the ridge network costs as much as this many blocks
_CHUNK_BLOCKS, _OVERLAP_BLOCKS = 256, 4  # for the screen itself


class Region(NamedTuple):
    """A rectangle in which to seek ridges, and the frames that the ridge network must see for that."""

    frames: slice
    bins: slice
    seen_frames: slice


def regions(snr: np.ndarray, model: Path | None) -> Iterator[Region]:
    """Separate rectangles of a (frame, bin) picture, in whole blocks, outside which the screen sees no ridge."""
    if model:
        size = [2 * margin + 1 for margin in _MARGIN_BLOCKS]
        wanted = ndimage.maximum_filter(block_logits(snr, model) > _LEAST_LOGIT, size)
    else:
        wanted = np.ones(-(-np.array(snr.shape) // (BLOCK_FRAMES, BLOCK_BINS)), bool)
    for start, stop in pairwise(_cheapest_cuts(wanted)):
        if not wanted[start].any():
            continue
        edges = np.diff(wanted[start:stop].any(axis=0), prepend=False, append=False)
        for low, high in np.flatnonzero(edges).reshape(-1, 2):
            inside = start + np.flatnonzero(wanted[start:stop, low:high].any(axis=1))
            first, last = inside[0], inside[-1] + 1
            before = _CONTEXT_BLOCKS * wanted[max(first - 1, 0) : first, low:high].any()
            after = _CONTEXT_BLOCKS * wanted[last : last + 1, low:high].any()
            seen = slice(max(first - before, 0) * BLOCK_FRAMES, (last + after) * BLOCK_FRAMES)
            frames = slice(first * BLOCK_FRAMES, last * BLOCK_FRAMES)
            yield Region(frames, slice(low * BLOCK_BINS, high * BLOCK_BINS), seen)


def block_logits(snr: np.ndarray, model: Path) -> np.ndarray:
    """The logit that a ridge passes through each block: (block of frames, block of bins)."""
    network, parts = weights.session(model), []
    for first in range(0, -(-len(snr) // BLOCK_FRAMES), _CHUNK_BLOCKS):
        begin = max(first - _OVERLAP_BLOCKS, 0)
        image = screen_input(snr[begin * BLOCK_FRAMES : (first + _CHUNK_BLOCKS + _OVERLAP_BLOCKS) * BLOCK_FRAMES])
        parts.append(network.run(None, {"level": image[None, None]})[0][0, 0, first - begin :][:_CHUNK_BLOCKS])
    return np.concatenate(parts)[: -(-len(snr) // BLOCK_FRAMES), : -(-snr.shape[1] // BLOCK_BINS)]


def screen_input(snr: np.ndarray) -> np.ndarray:
    """Pairs of frames, summed and compressed to be zero on average in noise, and padded to even numbers of blocks."""
    pairs_of_blocks = -(-np.array(snr.shape) // (2 * BLOCK_FRAMES, 2 * BLOCK_BINS))
    image = np.zeros(pairs_of_blocks * (BLOCK_FRAMES, 2 * BLOCK_BINS), np.float32)
    _pool(snr, image)
    return image


@kernel
def _cheapest_cuts(wanted: np.ndarray) -> np.ndarray:
    """Cut time into stretches, by dynamic programming, so that the bands wanted in each cover the fewest blocks."""
    count = len(wanted)
    cost, previous = np.zeros(count + 1), np.arange(-1, count)
    bands = np.empty(wanted.shape[1], np.bool_)
    for stop in range(1, count + 1):
        cost[stop] = cost[stop - 1]
        if wanted[stop - 1].any():
            cost[stop], bands[:], width, rectangles = np.inf, False, 0, 0
            for start in range(stop - 1, max(stop - _LONGEST_BLOCKS, 0) - 1, -1):
                cut = False
                for at in range(len(bands)):
                    if wanted[start, at]:
                        cut = cut or (start > 0 and wanted[start - 1, at])
                        if not bands[at]:
                            rectangles += 1 - (at > 0 and bands[at - 1]) - (at + 1 < len(bands) and bands[at + 1])
                            bands[at], width = True, width + 1
                total = cost[start] + width * (stop - start + 2 * _CONTEXT_BLOCKS * cut) + _CALL_BLOCKS * rectangles
                if total < cost[stop] and wanted[start].any():
                    cost[stop], previous[stop] = total, start
    cuts = [count]
    while cuts[-1] > 0:
        cuts.append(previous[cuts[-1]])
    return np.array(cuts[::-1])


@kernel
def _pool(snr: np.ndarray, image: np.ndarray) -> None:
    for row in range(len(snr) // 2):
        early, late, out = snr[2 * row], snr[2 * row + 1], image[row]
        for at in range(len(early)):
            out[at] = np.float32(6.9) - np.float32(100) / (early[at] + late[at] + np.float32(12.6))
