"""The array types that the layers hand to each other, and what all of them do with arrays."""

import json
from collections.abc import Mapping
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Array = NDArray[Any]
Arrays = dict[str, Array]
T = TypeVar("T")


def under(prefix: str, arrays: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, T]) -> dict[str, T]:
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


def distinct(values: Ints) -> Ints:
    """Sorted. From NumPy 2.3 on `np.unique` hashes, which is many times slower when most values differ."""
    ordered = np.sort(values)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


def grown(array: Array, length: int) -> Array:
    """`array` with zero rows added up to `length`. Room is reserved behind it, so that growing is cheap on average."""
    if length <= len(array):
        return array
    room, size = array.base, length * prod(array.shape[1:]) * array.itemsize
    is_room = isinstance(room, np.ndarray) and room.dtype == np.uint8 and room.ctypes.data == array.ctypes.data
    if isinstance(room, np.ndarray) and is_room and array.flags.c_contiguous and len(room) >= size:
        longer = room[:size].view(array.dtype).reshape(length, *array.shape[1:])
        longer[len(array) :] = 0
    else:
        longer = np.zeros(size + size // 4 + 256, np.uint8)[:size].view(array.dtype).reshape(length, *array.shape[1:])
        longer[: len(array)] = array
    return longer


def pair_products(left: Floats, left_rows: Ints, right: Floats, right_rows: Ints) -> Floats:
    """The dot product of each pair of rows, in pieces that stay in the cache."""
    products = np.empty(len(left_rows), np.float32)
    for start in range(0, len(products), 1024):
        piece = slice(start, start + 1024)
        np.einsum("nd,nd->n", left[left_rows[piece]], right[right_rows[piece]], out=products[piece])
    return products


def bytes_of(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def as_json(value: Any) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_json(content: Array) -> Any:
    return json.loads(content.tobytes())
