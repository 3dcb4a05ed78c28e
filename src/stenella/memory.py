"""Two ways to work with glibc's allocator, which do no harm under any other.

It keeps freed blocks in its heap if they are no larger than the largest that it has freed so far, up to 32 MB.
"""

import math

import numpy as np

_HEAP_BYTES = 32 << 20


def empty_floats(*shape: int) -> np.ndarray:
    """A float32 array that, if large, goes back to the system when freed. Spans would otherwise riddle the heap."""
    count, least = math.prod(shape), _HEAP_BYTES // 4
    return np.empty(max(count, least) if count > least // 4 else count, np.float32)[:count].reshape(shape)


def keep_small_blocks() -> None:
    """Have the arrays of one clip reused for the next, which spares a page fault for every 4 kB."""
    np.empty(_HEAP_BYTES * 3 // 4, np.uint8)
