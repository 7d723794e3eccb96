"""Constants under tuning."""

from typing import Any, TypeVar

T = TypeVar("T")
VALUES: dict[str, Any] = {}


def K(name: str, default: T) -> T:
    value: T = VALUES.get(name, default)
    return value
