"""How to read the tables. Every setting is optional: left alone, it is worked out from the data."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator

from nvhcf.data.features.types import FeatureType


class DataSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    user_column: str | None = Field(default=None, description="The column of user ids in the event log.")
    item_column: str | None = Field(default=None, description="The column of item ids in the event log.")
    rating_column: str | None = Field(default=None, description="The column of ratings, or 'none' to use none.")
    weight_column: str | None = Field(
        default=None, description="The column of counts or weights, or 'none' to use none."
    )
    event_column: str | None = Field(default=None, description="The column of event types, or 'none' to use none.")
    timestamp_column: str | None = Field(default=None, description="The column of event times, or 'none' to use none.")
    basket_column: str | None = Field(
        default=None, description="The column of order or basket ids, or 'none' to use none."
    )
    item_columns: tuple[str, ...] | None = Field(
        default=None, description="The columns of the log that describe the item, or 'none' to use none."
    )
    user_columns: tuple[str, ...] | None = Field(
        default=None, description="The columns of the log that describe the user, or 'none' to use none."
    )
    user_key: str | None = Field(default=None, description="The column of ids in the user tables.")
    item_key: str | None = Field(default=None, description="The column of ids in the item tables.")
    user_placeholders: tuple[str, ...] | None = Field(
        default=None, description="The ids in the log that stand for no user, such as 0."
    )
    item_placeholders: tuple[str, ...] | None = Field(
        default=None, description="The ids in the log that stand for no item, such as '(not set)'."
    )

    like_threshold: FiniteFloat | None = Field(default=None, description="The lowest rating that counts as a like.")
    unrated_value: FiniteFloat | None = Field(default=None, description="The rating that stands for not rated.")
    event_weights: dict[str, FiniteFloat] = Field(
        default={}, description="A weight for each event type: 0 is only seen, and a negative weight takes a like back."
    )
    half_life_days: FiniteFloat | None = Field(default=None, gt=0, description="The age at which an event weighs half.")

    event_header: tuple[str, ...] | None = Field(
        default=None, description="Column names for an event log without a header."
    )
    user_header: tuple[str, ...] | None = Field(
        default=None, description="Column names for a user table without a header."
    )
    item_header: tuple[str, ...] | None = Field(
        default=None, description="Column names for an item table without a header."
    )
    encoding: str | None = Field(
        default=None, description="The encoding of text files, if not Unicode or Windows-1252."
    )
    day_first: bool | None = Field(default=None, description="Whether 01/02/2024 is the first of February.")
    decimal_comma: bool | None = Field(default=None, description="Whether 1,234 is a little over one.")

    user_types: dict[str, FeatureType] = Field(
        default={}, description="Types for user columns, overriding the recognised."
    )
    item_types: dict[str, FeatureType] = Field(
        default={}, description="Types for item columns, overriding the recognised."
    )
    text_model: str | None = Field(
        default=None, description="A sentence-transformers model to embed text columns with."
    )

    @field_validator("item_columns", "user_columns", "user_placeholders", "item_placeholders", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        values = [value] if isinstance(value, str | int) else value
        return () if isinstance(values, list | tuple) and list(values) in (["none"], [""]) else values


def option(name: str) -> str:
    """A setting as messages name it, for readers in Python and at the command line."""
    return f"{name} (--{name.replace('_', '-')})"
