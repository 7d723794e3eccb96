"""What each type of event says about a user's taste."""

from collections.abc import Mapping, Sequence

from nvhcf.data.columns import listed, name_key
from nvhcf.errors import InputError

UNTYPED = "untyped"  # how a log with types writes an event that has none
_RATINGS = ["rate", "rated", "rating", "review", "reviewed"]
_USUAL = {
    0.0: "impression shown remove_from_cart skip skipped",
    1.0: "view viewed page_view pv view_item product_view detail_view visit click clicked select_item open "
    "play played listen listened watch watched read",
    3.0: "cart add_to_cart added_to_cart basket add_to_basket checkout begin_checkout wishlist add_to_wishlist "
    "save saved bookmark share shared comment download follow fav favorite favourite",
    5.0: "purchase purchased buy bought order ordered transaction sale paid shipped delivered completed booking "
    "subscribe like liked thumbs_up",
    -5.0: "return returned refund refunded cancel canceled cancelled cancellation dislike disliked unlike "
    "thumbs_down hide not_interested",
}


def usual_weights(with_ratings: bool) -> dict[str, float]:
    """A "review" may be praise or a complaint, so it has a usual weight only beside a rating."""
    weights = {name: weight for weight, names in _USUAL.items() for name in names.split()}
    return weights | dict.fromkeys(_RATINGS if with_ratings else (), 5.0)


def by_key(weights: Mapping[str, float]) -> dict[str, float]:
    return {name_key(name): weight for name, weight in weights.items()}


def decisive(weights: Mapping[str, float]) -> list[bool]:
    """For each type, and last for none: whether it undoes an earlier dislike. A purchase does, a view does not."""
    strongest = max(weights.values(), default=0)
    return [weight == strongest or name_key(name) in _RATINGS for name, weight in weights.items()] + [True]


def unmapped(column: str, types: Sequence[str], row: int) -> InputError:
    return InputError(
        f"Column {column!r}, row {row + 1}: no weight is set for the event type {listed(types)}. Give every type one "
        "with event_weights (--event-weights view=1,return=-1; 0 means only seen), "
        "or set event_column (--event-column) to 'none'."
    )
