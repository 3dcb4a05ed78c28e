"""The first stage of a cascade: a very small network says where the ridge network is needed.

A deployment is nearly all silence, and even in a chorus most of the band is empty. The screen costs a fifteenth of
the ridge network. Its threshold lets noise through about twice a second, so it misses little that could be traced.
"""

from pathlib import Path

import numpy as np
from scipy import ndimage

from stenella import weights
from stenella.compiled import kernel

BLOCK_FRAMES, BLOCK_BINS = 16, 8  # the screen answers for blocks of this size
_LEAST_LOGIT = -2.0  # chosen on simulated whistles of 4 to 6 dB in real noise
_MARGIN_BLOCKS = (2, 1)  # in time and frequency, for a call's faint ends and for the ridge network's context
_CHUNK_BLOCKS, _CONTEXT_BLOCKS = 256, 4


def regions(snr: np.ndarray, model: Path) -> list[tuple[slice, slice]]:
    """Separate rectangles of a (frame, bin) picture, in whole blocks, outside which there is no ridge."""
    size = [2 * margin + 1 for margin in _MARGIN_BLOCKS]
    wanted = ndimage.maximum_filter(block_logits(snr, model) > _LEAST_LOGIT, size)
    while True:  # A component's bounding box may take in other components, and then grows.
        boxes = ndimage.find_objects(ndimage.label(wanted)[0])
        if all(wanted[box].all() for box in boxes):
            return [(_times(frames, BLOCK_FRAMES), _times(bins, BLOCK_BINS)) for frames, bins in boxes]
        for box in boxes:
            wanted[box] = True


def block_logits(snr: np.ndarray, model: Path) -> np.ndarray:
    """The logit that a ridge passes through each block: (block of frames, block of bins)."""
    network, parts = weights.session(model), []
    for first in range(0, -(-len(snr) // BLOCK_FRAMES), _CHUNK_BLOCKS):
        begin = max(first - _CONTEXT_BLOCKS, 0)
        image = screen_input(snr[begin * BLOCK_FRAMES : (first + _CHUNK_BLOCKS + _CONTEXT_BLOCKS) * BLOCK_FRAMES])
        parts.append(network.run(None, {"level": image[None, None]})[0][0, 0, first - begin :][:_CHUNK_BLOCKS])
    return np.concatenate(parts)[: -(-len(snr) // BLOCK_FRAMES), : -(-snr.shape[1] // BLOCK_BINS)]


def screen_input(snr: np.ndarray) -> np.ndarray:
    """Pairs of frames, summed and compressed to be zero on average in noise, and padded to even numbers of blocks."""
    pairs_of_blocks = -(-np.array(snr.shape) // (2 * BLOCK_FRAMES, 2 * BLOCK_BINS))
    image = np.zeros(pairs_of_blocks * (BLOCK_FRAMES, 2 * BLOCK_BINS), np.float32)
    _pool(snr, image)
    return image


def _times(blocks: slice, size: int) -> slice:
    return slice(blocks.start * size, blocks.stop * size)


@kernel
def _pool(snr: np.ndarray, image: np.ndarray) -> None:
    for row in range(len(snr) // 2):
        early, late, out = snr[2 * row], snr[2 * row + 1], image[row]
        for at in range(len(early)):
            out[at] = np.float32(6.9) - np.float32(100) / (early[at] + late[at] + np.float32(12.6))
