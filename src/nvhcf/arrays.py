"""The array types that the layers hand to each other, and what all of them do with arrays."""

from collections.abc import Mapping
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


def bytes_of(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
