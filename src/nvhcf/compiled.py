"""Hot loops: serial numba kernels that release the GIL, so that a thread pool can run them side by side."""

from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")

# Sums may be reordered for SIMD, but infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first call, and keep the machine code on disk if a folder is writable."""
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install without a home folder compiles in each process
        compiled.enable_caching()
    return cast(Callable[P, R], compiled)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A piece of a kernel that is copied into its callers, so that their loops can still use SIMD."""
    return cast(Callable[P, R], numba.njit(fastmath=_FAST_MATH, error_model="numpy", forceinline=True)(function))
