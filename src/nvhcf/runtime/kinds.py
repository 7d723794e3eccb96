"""The kinds of list that a placement can show, and the library call behind each."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import polars as pl

from nvhcf.data.files.frames import to_polars
from nvhcf.data.files.tables import Table
from nvhcf.errors import InputError
from nvhcf.runtime.arguments import ids_in
from nvhcf.runtime.query import Rules

if TYPE_CHECKING:
    from nvhcf.runtime.recommender import NVHCF

Kind = Literal["for_you", "buy_again", "similar", "together", "basket", "trending", "rerank"]
KINDS: tuple[Kind, ...] = get_args(Kind)
PERSONAL: set[Kind] = {"for_you", "buy_again", "basket", "rerank"}
NEEDS: dict[Kind, str] = {"similar": "an item", "together": "an item", "basket": "a basket", "rerank": "items"}

_VISITOR = "(visitor)"


class Plan(NamedTuple):
    kind: Kind
    control: bool  # whether it is the list of the control group
    options: dict[str, Any]  # keywords for the call, with the standing rules under "always"

    def run(
        self,
        model: "NVHCF",
        users: Any = None,
        *,
        item: Any = None,
        basket: Any = None,
        items: Any = None,
        history: Table = None,
        user_features: Table = None,
    ) -> pl.DataFrame:
        """item_id, rank and score, after user_id if the kind is personal. Without `users` it is for a stranger.

        Whatever the kind, the list is chosen among `items` if they are given, and never holds the `item` on the page
        or what is in the `basket`.
        """
        keywords = self.keywords(item=item, basket=basket, items=items, history=history, user_features=user_features)
        if self.kind == "trending":
            return to_polars(model.trending(**keywords))
        if self.kind in PERSONAL:
            personal = model.rerank if self.kind == "rerank" else model.recommend
            return to_polars(personal([_VISITOR] if users is None else users, **keywords))
        related = model.similar_items if self.kind == "similar" else model.bought_together
        return to_polars(related([item], **keywords)).drop("item_id").rename({"similar_id": "item_id"})

    def keywords(
        self,
        *,
        item: Any = None,
        basket: Any = None,
        items: Any = None,
        history: Table = None,
        user_features: Table = None,
    ) -> dict[str, Any]:
        """All but the first argument of the call."""
        keywords = dict(self.options)
        among = keywords.pop("items", None)
        given = {"an item": item, "a basket": basket, "items": among if items is None else items}
        if self.kind in NEEDS and given[NEEDS[self.kind]] is None:
            raise InputError(f"A list of the kind {self.kind} needs {NEEDS[self.kind]}.")
        keywords["among" if self.kind in ("similar", "together") else "items"] = given["items"]

        on_screen = [] if item is None else ids_in(item, "item").drop_nulls().to_list()
        if self.kind in PERSONAL:
            keywords |= {"history": history, "user_features": user_features, "basket": basket}
        elif basket is not None:
            on_screen += ids_in(basket, "basket").drop_nulls().to_list()
        if on_screen:
            keywords["always"] = (*keywords["always"], Rules(exclude=on_screen))
        if self.kind == "buy_again":
            keywords["buy_again"] = "only"
        return keywords
