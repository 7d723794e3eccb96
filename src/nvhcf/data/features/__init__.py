"""Feature tables to sparse matrices. The encoder loads on first use, so that settings can name types cheaply."""

from typing import TYPE_CHECKING

from nvhcf.data.features.types import Block, ColumnReport, FeatureType

if TYPE_CHECKING:
    from nvhcf.data.features.encoder import FeatureEncoder

__all__ = ["Block", "ColumnReport", "FeatureEncoder", "FeatureType"]


def __getattr__(name: str) -> object:
    if name != "FeatureEncoder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from nvhcf.data.features.encoder import FeatureEncoder

    return FeatureEncoder
