"""How every numba kernel in the package is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered, which lets loops vectorise, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk: beside the source, or in the user's cache if that is read-only."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # where nothing is writable, as in some containers, each process compiles for itself
        compiled.enable_caching()
    return cast(Function, compiled)
