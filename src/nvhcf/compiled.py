"""Hot loops: serial numba kernels that release the GIL, so that a thread pool can run them side by side."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.dispatcher import Dispatcher

P = ParamSpec("P")
R = TypeVar("R")

# Sums may be reordered for SIMD, but infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first call, and keep the machine code on disk if a folder is writable."""
    # Numba watches only the kernel's own file, and would keep old copies of imported kernels after an upgrade.
    sources = b"".join(Path(file).read_bytes() for file in sorted({__file__, *_files_imported_by(function)}))
    function.__qualname__ += f"_{zlib.crc32(sources):x}"  # which names its file of machine code
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # a read-only install without a home folder compiles in each process
        compiled.enable_caching()
    return cast(Callable[P, R], compiled)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A piece of a kernel that is copied into its callers, so that their loops can still use SIMD."""
    return cast(Callable[P, R], numba.njit(fastmath=_FAST_MATH, error_model="numpy", forceinline=True)(function))


def _files_imported_by(function: Callable[..., Any]) -> set[str]:
    """Those of the kernels that its module imports, directly or not."""
    kernels = [value.py_func for value in function.__globals__.values() if isinstance(value, Dispatcher)]
    imported = [other for other in kernels if other.__module__ != function.__module__]
    return {file for other in imported for file in (other.__code__.co_filename, *_files_imported_by(other))}
