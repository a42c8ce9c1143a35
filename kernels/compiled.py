"""Compilation with Numba. Importing it takes time and memory, so only Viola-Jones's modules do."""

from collections.abc import Callable
from typing import cast

import numba


def compiled[Function: Callable[..., object]](function: Function) -> Function:
    """Compile at the first call. The result is kept beside the source or in the user's cache, if either is writable.

    Compiled code checks no bounds. It widens integers to 64 bits and tests signed indices for a minus sign, so loops
    that should become 32-bit vector code cast each step back, and index slices from zero.
    """
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:
        return cast(Function, numba.njit(nogil=True, error_model="numpy")(function))
