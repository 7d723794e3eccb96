"""A stretch of a file as bytes that may be changed, with room behind them in which `grown` can extend them in place.

The room is address space, and takes no memory until it is used.
"""

import ctypes
import mmap
import os
from collections.abc import Callable
from functools import cache
from io import BufferedReader

import numpy as np

from nvhcf.arrays import Array

CAN_MAP = os.name == "posix"  # Windows would also refuse to replace a mapped file

_MAP_FIXED = 0x10


def copied_from(file: BufferedReader, offset: int, length: int) -> Array:
    content = np.empty(_room(length), np.uint8)[:length]  # zeroing could make the unused room take memory
    file.seek(offset)
    file.readinto(content.data)
    return content


def mapped_from(file: BufferedReader, offset: int, length: int) -> Array:
    """Copy-on-write, so the file never changes.

    Python's mmap ends where the file does. So it only reserves the room, and the file is laid over its beginning.
    """
    lead, private = offset % mmap.PAGESIZE, mmap.MAP_PRIVATE
    room = np.frombuffer(mmap.mmap(-1, lead + _room(length), flags=private), np.uint8, offset=lead)
    address, access = room.ctypes.data - lead, mmap.PROT_READ | mmap.PROT_WRITE
    if _mmap()(address, lead + length, access, private | _MAP_FIXED, file.fileno(), offset - lead) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return room[:length]


def _room(length: int) -> int:
    """A pool of rows more than doubles before it is closed up. Windows would count the room as used memory."""
    return (3 if CAN_MAP else 1) * length + 2**12


@cache
def _mmap() -> Callable[..., int]:
    function = ctypes.CDLL(None, use_errno=True).mmap
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    function.restype = ctypes.c_void_p
    return function
