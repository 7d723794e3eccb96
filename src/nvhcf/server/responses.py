"""What responses hold. These types write the OpenAPI document too."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

Source = Literal["history", "features", "fallback"]


class ScoredItem(TypedDict):
    item_id: int | str
    score: Annotated[float | None, Field(description="Null for a re-ranked item that the model does not know.")]
    score_std: NotRequired[float | None]
    columns: NotRequired[dict[str, Any]]


class ScoredUser(TypedDict):
    user_id: int | str
    score: float


class ItemList(TypedDict):
    items: list[ScoredItem]
    source: Source
    model: str
    unknown_items: NotRequired[Annotated[list[str], Field(description="Those of the request that the model lacks.")]]


class PlacementList(ItemList):
    placement: str
    control: Annotated[bool, Field(description="Whether this is the control group's list.")]
    list_id: Annotated[str | None, Field(description="Null if the list is not recorded.")]


class UserList(TypedDict):
    users: list[ScoredUser]
    model: str


class Reason(TypedDict):
    kind: Annotated[str, Field(description="history, feature (the user's), item, trend, popularity or repeat.")]
    name: Annotated[str, Field(description="Such as an item id, or column=value.")]
    effect: float


class Explanation(TypedDict):
    reasons: list[Reason]
    model: str


class Receipt(TypedDict):
    accepted: int
    duplicates: Annotated[int, Field(description="Events whose event_id has been counted already.")]
    ignored: Annotated[int, Field(description="Events with a removed item.")]
    model: str


class Stored(TypedDict):
    stored: int


class Removed(TypedDict):
    removed: Annotated[int, Field(description="How many of the ids the model knew.")]


class Health(TypedDict):
    status: Literal["ok", "degraded"]
    model: Annotated[str, Field(description="The start of the model file's checksum.")]
    model_age_seconds: Annotated[int, Field(description="Since the model file was written.")]
    problems: list[str]


class Complaint(TypedDict):
    loc: list[int | str]
    msg: str


class Refusal(TypedDict):
    detail: list[Complaint]
