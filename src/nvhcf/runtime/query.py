"""What a list must satisfy: the one query type of the library, the command line, HTTP and placements."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, TypedDict, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictBool,
    StrictInt,
    ValidationError,
)

from nvhcf.errors import InputError

MAX_BOOSTS = 20
MAX_PINS = 100
MAX_OFFSET = 10_000


def _plain(value: Any) -> Any:
    """NumPy's and the frame libraries' values as Python's."""
    convert = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return convert() if convert else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Mapping) else _plain(value)


def _once_each(pins: dict[int, int | str]) -> dict[int, int | str]:
    if len(set(map(str, pins.values()))) < len(pins):
        raise ValueError("an item is pinned twice")
    return pins


_Plain = BeforeValidator(_plain)
_OneOrMore = BeforeValidator(_as_list)
_Count = Annotated[int, Field(ge=1, strict=True), _Plain]
_Id = Annotated[StrictInt | str, _Plain]
_Position = Annotated[int, Field(ge=1, lt=2**31)]  # not strict, as the keys of JSON and TOML are text
Value = Annotated[StrictBool | StrictInt | FiniteFloat | str | datetime | date | None, _Plain]
Values = Annotated[Value | list[Value], _Plain]
Operator = Literal["in", "not", "all", "contains", "lt", "le", "gt", "ge"]
Where = dict[str, Values | dict[Operator, Values]]
Conditions = Mapping[str, Any] | None  # a `Where` that is yet to be checked


class Boost(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    where: Where = Field(description="Which items to boost.")
    by: float = Field(ge=1e-6, le=1e6, description="The factor on their odds. Below 1 it buries them.")


class Rules(BaseModel):
    """The rules that add up: when several sets of them apply to a list, all of them hold."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    items: list[int | str] | None = Field(default=None, description="Choose only among these items.")
    exclude: list[int | str] | None = Field(default=None, description="Never these items.")
    where: Where | None = Field(
        default=None,
        description='Conditions on item columns, all of which must hold: {"genre": ["a", "b"], "price": {"lt": 50}}.',
    )
    max_per: dict[str, _Count] | None = Field(
        default=None, description='At most so many items with the same value in a column: {"brand": 2}.'
    )
    boost: Annotated[list[Boost], Field(max_length=MAX_BOOSTS), _OneOrMore] | None = Field(
        default=None, description='Multiply the odds of some items: [{"where": {"campaign": "spring"}, "by": 1.5}].'
    )

    @classmethod
    def of(cls, /, **fields: Any) -> Self:
        """The constructor, with mistakes as an `InputError`."""
        try:
            return cls(**fields)
        except ValidationError as error:
            raise InputError(_complaint(cls, error.errors()[0], fields)) from None


class ListQuery(Rules):
    """All that can be asked of any list of items."""

    k: _Count = Field(default=10, description="The length of each list.")
    offset: Annotated[int, Field(ge=0, le=MAX_OFFSET, strict=True), _Plain] = Field(
        default=0, description="Skip so many items, to get a later page."
    )
    pin: Annotated[dict[_Position, _Id], Field(max_length=MAX_PINS), AfterValidator(_once_each)] | None = Field(
        default=None, description='Items to put at fixed positions, counted from 1: {"1": 77}.'
    )
    popularity_penalty: float = Field(
        default=0, ge=0, le=10, description="Divide each item's odds by its number of likes to this power."
    )
    diversity: float = Field(default=0, ge=0, le=1, description="From 0 to 1: how much to avoid items that are alike.")
    explore: float = Field(
        default=0, ge=0, le=10, description="Rank by a draw around each score, this wide: 1 is Thompson sampling."
    )
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = Field(
        default=None, description="Repeats the draws of explore. Without it, each call draws anew."
    )
    columns: Annotated[list[str], _OneOrMore] | None = Field(
        default=None, description='Item columns to add to the answer: ["name", "price"].'
    )


class Query(ListQuery):
    """The same for a list that is made for a user."""

    filter_seen: Annotated[StrictBool | list[str], _OneOrMore] = Field(
        default=True, description="Leave out what the user has seen, or has an event of one of these types with."
    )
    buy_again: bool | Literal["only"] = Field(
        default=False, description='Also offer past purchases, or with "only" nothing else.'
    )
    details: bool | Literal["source"] = Field(
        default=False, description='Add the uncertainty of scores and the source of lists, or only the "source".'
    )


Always = Rules | Sequence[Rules] | None  # standing rules, which hold on top of a query's own


class ListOptions(TypedDict, total=False):
    """The fields of `ListQuery` that the library's calls take as they are, for editors and type checkers."""

    where: Conditions
    max_per: Mapping[str, int] | None
    boost: Sequence[Mapping[str, Any]] | None
    pin: Mapping[int, Any] | None
    offset: int
    popularity_penalty: float
    diversity: float
    explore: float
    seed: int | None
    columns: Sequence[str] | None


class Options(ListOptions, total=False):
    """The same for `Query`."""

    filter_seen: bool | Sequence[str]
    buy_again: bool | Literal["only"]
    details: bool | Literal["source"]


_EXPECTED = {
    "k": "a whole number of at least 1",
    "offset": f"a whole number from 0 to {MAX_OFFSET:,}",
    "filter_seen": "True, False or a list of event types",
    "buy_again": "True, False or 'only'",
    "details": "True, False or 'source'",
    "max_per": "a dict from a column to a whole number of at least 1",
    "where": "a dict from a column to a value, a list of values, or a dict with keys among "
    + ", ".join(get_args(Operator)),
    "boost": f"a list of up to {MAX_BOOSTS} dicts, each with conditions under 'where' and a positive factor under 'by'",
    "pin": f"a dict of up to {MAX_PINS} positions, counted from 1, each with the id of a different item",
    "control": 'a table such as { share = 0.1, kind = "trending" }, with a share between 0 and 1',
    "days": "a number above 0",
    "columns": "a list of item columns",
}


def _complaint(kind: type[Rules], error: Any, fields: dict[str, Any]) -> str:
    name = error["loc"][0]
    if name in kind.model_fields:
        problem = f" must be {_EXPECTED[name]}" if name in _EXPECTED else f": {error['msg']}"
        return f"{name}{problem}, not {fields[name]!r:.200}."
    if kind is ListQuery and name in Query.model_fields:
        return f"{name} is for lists that are made for a user, and this one is not. Leave it out."
    if close := get_close_matches(name, kind.model_fields, n=1):
        return f"There is no option {name!r}. Did you mean {close[0]!r}?"
    return f"There is no option {name!r}. The options are {', '.join(kind.model_fields)}."
