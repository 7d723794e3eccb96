"""What a list must satisfy: the one query type of the library, the command line and HTTP."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, TypedDict, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, StrictBool, ValidationError

from nvhcf.errors import InputError


def _plain(value: Any) -> Any:
    """NumPy's and the frame libraries' values as Python's."""
    convert = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return convert() if convert else value


def _types(value: Any) -> Any:
    return [value] if isinstance(value, str) else _plain(value)


_Plain = BeforeValidator(_plain)
_Count = Annotated[int, Field(ge=1, strict=True), _Plain]
Value = Annotated[StrictBool | Annotated[int, Field(strict=True)] | FiniteFloat | str | datetime | date | None, _Plain]
Values = Annotated[Value | list[Value], _Plain]
Operator = Literal["in", "not", "all", "lt", "le", "gt", "ge"]
Where = dict[str, Values | dict[Operator, Values]]
Conditions = Mapping[str, Any] | None  # a `Where` that is yet to be checked


class Query(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    k: _Count = Field(default=10, description="The length of each list.")
    items: list[int | str] | None = Field(default=None, description="Choose only among these items.")
    exclude: list[int | str] | None = Field(default=None, description="Never these items.")
    where: Where | None = Field(
        default=None,
        description='Conditions on item columns, all of which must hold: {"genre": ["a", "b"], "price": {"lt": 50}}.',
    )
    filter_seen: Annotated[StrictBool | list[str], BeforeValidator(_types)] = Field(
        default=True, description="Leave out what the user has any event with, or an event of one of these types."
    )
    buy_again: bool = Field(default=False, description="Also offer past purchases, by the chance of a repeat.")
    max_per: dict[str, _Count] | None = Field(
        default=None, description='At most so many items with the same value in a column: {"brand": 2}.'
    )
    popularity_penalty: float = Field(
        default=0, ge=0, le=10, description="Divide each item's odds by its number of likes to this power."
    )
    diversity: float = Field(default=0, ge=0, le=1, description="From 0 to 1: how much to avoid items that are alike.")
    explore: float = Field(
        default=0, ge=0, le=10, description="Rank by a draw from the posteriors, this wide: 1 is Thompson sampling."
    )
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = Field(
        default=None, description="Repeats the draws of explore. Without it, each call draws anew."
    )
    details: bool = Field(default=False, description="Add each score's uncertainty and each list's source.")

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """The constructor, with mistakes as an `InputError`."""
        try:
            return cls(**fields)
        except ValidationError as error:
            raise InputError(_complaint(error.errors()[0], fields)) from None

    @property
    def reranks(self) -> bool:
        return bool(self.max_per or self.popularity_penalty or self.diversity or self.explore or self.buy_again)


class Options(TypedDict, total=False):
    """The fields of `Query` that `recommend` takes as they are, for editors and type checkers."""

    where: Conditions
    filter_seen: bool | Sequence[str]
    buy_again: bool
    max_per: Mapping[str, int] | None
    popularity_penalty: float
    diversity: float
    explore: float
    seed: int | None
    details: bool


def _complaint(error: Any, fields: dict[str, Any]) -> str:
    name = error["loc"][0]
    if error["type"] == "extra_forbidden":
        close = get_close_matches(name, Query.model_fields, n=1)
        return f"There is no option {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
    expected = {
        "k": "a whole number of at least 1",
        "filter_seen": "True, False or a list of event types",
        "max_per": "a dict from a column to a whole number of at least 1",
        "where": "a dict from a column to a value, a list of values, or a dict with keys among "
        + ", ".join(get_args(Operator)),
    }
    problem = f" must be {expected[name]}" if name in expected else f": {error['msg']}"
    return f"{name}{problem}, not {fields[name]!r:.200}."
