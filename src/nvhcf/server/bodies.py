"""What requests hold. These types check the input and write the OpenAPI document."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictBool,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from nvhcf.data.files.limits import MAX_ID_BYTES
from nvhcf.data.ids import id_key
from nvhcf.errors import InputError
from nvhcf.runtime.query import MAX_OFFSET, ListQuery, Query, Where

MAX_BODY_BYTES = 4 * 2**20
MAX_K = 1_000
MAX_HISTORY = 1_000
MAX_ROWS = 10_000  # events or feature rows in one request
MAX_IDS = 1_000  # in one URL
MAX_CANDIDATES = 50_000  # ids in `items` or `exclude`
MAX_VALUES = 5_000  # in any other field of a question, or keys in one object


@contextmanager
def concerning(field: str) -> Iterator[None]:
    """Begin an InputError with a field of the request, in place of the library's name for the table."""
    try:
        yield
    except InputError as error:
        table, _, rest = str(error).partition(": ")
        is_labelled = table in ("interactions", "user_features", "item_features")
        raise InputError(f"{field}: {rest if is_labelled else error}") from error


def _as_id(value: Any) -> str:
    if type(value) not in (int, str) or not 0 < len((key := id_key(value)).encode()) <= MAX_ID_BYTES:
        raise ValueError(f"an id is an integer, or a text of 1 to {MAX_ID_BYTES:,} bytes")
    return key


def _plausible(moment: datetime) -> datetime:
    if not 1900 <= moment.year < 2200:
        raise ValueError("the year must be from 1900 to 2199")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _as_event(value: Any) -> Any:
    return value if isinstance(value, dict) else {"item_id": value}


_TEXT_ID = {"type": "string", "minLength": 1, "maxLength": MAX_ID_BYTES}
_ANY_ID = {"anyOf": [_TEXT_ID, {"type": "integer"}]}
Id = Annotated[str, BeforeValidator(_as_id), WithJsonSchema(_ANY_ID)]
_RuleId = Annotated[int | str, BeforeValidator(_as_id), WithJsonSchema(_ANY_ID)]  # as `Rules` declares its ids
UrlId = Annotated[str, BeforeValidator(_as_id), WithJsonSchema(_TEXT_ID)]
K = Annotated[int, Field(ge=1, le=MAX_K, description="The length of the list.")]
_Scalar = str | bool | Annotated[int, Field(gt=-(2**63), lt=2**63)] | FiniteFloat
Value = _Scalar | Annotated[list[_Scalar], Field(fail_fast=True)] | None
Days = Annotated[float, Field(gt=0, le=100_000, description="A period up to now.")]
_OPTIONS = {*Query.model_fields, "days"}
Candidates = Annotated[list[_RuleId], Field(max_length=MAX_CANDIDATES, fail_fast=True)]


def _count_values(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count_values, inner))


class Bounded(BaseModel):
    """Pydantic describes every mistake that it finds, at about 1 kB each, so the room for mistakes is limited first."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and len(fields) > MAX_VALUES:
            raise ValueError(f"an object may have at most {MAX_VALUES:,} keys")
        return fields

    @field_validator(
        "features", "where", "filter_seen", "max_per", "boost", "pin", "columns", mode="before", check_fields=False
    )
    @classmethod
    def _check_values(cls, value: Any) -> Any:
        if _count_values(value) > MAX_VALUES:
            raise ValueError(f"it may hold at most {MAX_VALUES:,} values")
        return value


class Strict(Bounded):
    model_config = ConfigDict(extra="forbid", frozen=True)


class HistoryEvent(Strict):
    """An event of the user in question."""

    item_id: Id
    event: str | None = Field(None, min_length=1, max_length=200, description="Its type, such as view or purchase.")
    weight: FiniteFloat | None = Field(None, description="A count, in the unit of the log's weight column.")
    rating: FiniteFloat | None = Field(None, description="On the scale of the log's ratings.")
    timestamp: Annotated[datetime, AfterValidator(_plausible)] | None = Field(
        None, description="ISO 8601, in UTC unless it has an offset, or seconds since 1970. Now, if left out."
    )


class Event(HistoryEvent):
    user_id: Id
    basket_id: Id | None = Field(None, description="The order that it is a line of.")
    event_id: Id | None = Field(None, description="Unique to this event. A second event with it is not counted.")
    list_id: str | None = Field(None, max_length=200, description="Of the placement's list that led to it.")


class Events(Strict):
    events: list[Event] = Field(max_length=MAX_ROWS, fail_fast=True)


class _Row(Bounded):
    """An id, and values for any of the model's columns. The others keep theirs, and null erases one."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Value]


class UserRow(_Row):
    user_id: Id


class ItemRow(_Row):
    item_id: Id


class _Rows(Strict):
    new_columns: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field(
        [], max_length=20, description="Columns to add for rules, if the model lacks them."
    )


class Users(_Rows):
    users: list[UserRow] = Field(max_length=MAX_ROWS, fail_fast=True)


class Items(_Rows):
    items: list[ItemRow] = Field(max_length=MAX_ROWS, fail_fast=True)


class Person(Strict):
    """Whom a question is about. Nothing here is stored."""

    user_id: Id | None = Field(default=None, description="Known or not. Leave it out for an anonymous visitor.")
    history: list[Annotated[HistoryEvent, BeforeValidator(_as_event, json_schema_input_type=Id | HistoryEvent)]] = (
        Field(
            default_factory=list,
            max_length=MAX_HISTORY,
            fail_fast=True,
            description="Item ids or events, to count on top of the stored ones.",
        )
    )
    features: dict[str, Value] = Field(
        default_factory=dict, description="Feature values to use in place of the stored ones."
    )


class Shopper(Person):
    basket: list[Id] | None = Field(
        default=None, max_length=MAX_HISTORY, fail_fast=True, description="What is in the basket now."
    )


class ItemQuestion(ListQuery, Strict):
    """The rules for a list of items."""

    k: K = 10
    items: Candidates | None = Field(default=None, description="Choose only among these items.")
    exclude: Candidates | None = Field(default=None, description="Never these items.")


class TrendingQuestion(ItemQuestion):
    days: Days | None = None


class Question(ItemQuestion, Query, Shopper):
    """A person, and the rules for their list."""


class RerankQuestion(Question):
    items: Candidates = Field(description="The items to put in order.")
    k: K | None = Field(default=None, description="All of them, if left out.")  # type: ignore[assignment]


class PlacementQuestion(Question):
    k: K | None = Field(default=None, description="The placement's own, if left out.")  # type: ignore[assignment]
    item_id: Id | None = Field(default=None, description="The item on the page.")
    preview: bool = Field(default=False, description="Record nothing, and never give the control group's list.")


class Length(Strict):
    k: K = 10


class AudienceQuestion(Length):
    where: Where | None = Field(default=None, description="Conditions on user columns.")
    filter_seen: StrictBool = Field(default=True, description="Leave out those who have an event with the item.")


class Pair(Person):
    item_id: Id


class Page(Strict):
    """The rules that fit in a URL. They have no defaults here, which would override those of a placement."""

    k: K | None = Field(default=None, description="The length of the list: 10, or the placement's own.")
    offset: int | None = Field(
        default=None, ge=0, le=MAX_OFFSET, description="Skip so many items, to get a later page."
    )
    columns: list[str] | None = Field(default=None, max_length=MAX_IDS, description="Item columns to add. Repeatable.")


class TrendingPage(Page):
    days: Days | None = None


class Details(Page):
    details: bool | None = Field(default=None, description="Add each score's uncertainty.")


def options_of(request: ItemQuestion | Page) -> dict[str, Any]:
    """The rules that a request has set, as the library's keywords."""
    names = sorted(request.model_fields_set & _OPTIONS)
    return {name: value for name in names if (value := getattr(request, name)) is not None}
