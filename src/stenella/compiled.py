"""How every numba kernel in the package is compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered, which lets loops vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk: beside the source, or in the user's cache if that is read-only."""
    return cast(Function, numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy", nogil=True)(function))
