"""What each type of event, or status of an order, says about a user's taste."""

from collections.abc import Collection, Mapping, Sequence

from nvhcf.data.columns import name_key, words

UNTYPED = "untyped"  # how a log with types writes an event that has none
_RATINGS = ["rate", "rated", "rating", "review", "reviewed"]
_RETURNS = "return returned refund refunded cancel canceled cancelled cancellation void voided chargeback"
_NEVER_HAPPENED = "remove removed failed declined rejected expired unavailable"
_USUAL = {
    0.0: f"impression shown remove_from_cart skip skipped view_item_list view_promotion {_NEVER_HAPPENED}",
    1.0: "view viewed page_view pv view_item product_view detail_view visit click clicked select_item open "
    "play played listen listened watch watched read select_promotion",
    3.0: "cart add_to_cart added_to_cart basket add_to_basket checkout begin_checkout wishlist add_to_wishlist "
    "save saved bookmark share shared comment download follow fav favorite favourite "
    "add added add_shipping_info add_payment_info",
    5.0: "purchase purchased buy bought order ordered transaction sale paid shipped delivered completed booking "
    "subscribe like liked thumbs_up checkout_completed "
    "complete pending processing on_hold authorized approved confirmed invoiced fulfilled",
    -5.0: f"{_RETURNS} dislike disliked unlike thumbs_down hide not_interested",
}
_WEIGHTS = {name: weight for weight, names in _USUAL.items() for name in names.split()} | dict.fromkeys(_RATINGS, 5.0)
_BY_KEY = {name_key(name): name for name in _WEIGHTS}
# Words that may stand around a usual type and leave its meaning alone.
_NEUTRAL = set("wc event type status product item content page detail list user to from payment started buyer".split())  # noqa: SIM905


def usual_weights(with_ratings: bool) -> dict[str, float]:
    """A "review" may be praise or a complaint, so it has a usual weight only beside a rating."""
    return {name: weight for name, weight in _WEIGHTS.items() if with_ratings or name not in _RATINGS}


def usual_type(name: str, neutral: Collection[str] = ()) -> str | None:
    """The usual type that a name such as `wc-refunded` or `Product Viewed` stands for."""
    if found := _BY_KEY.get(name_key(name)):
        return found
    own = [word for word in words(name).split() if word not in _NEUTRAL and word not in neutral]
    if returns := [word for word in own if word in _RETURNS.split()]:
        return "purchase" if {"partial", "partially", "not", "no"} & set(own) else returns[0]
    if found := _BY_KEY.get("".join(own)):
        return found
    own = [word for word in own if word not in ("partial", "partially")]
    return min(own, key=_WEIGHTS.__getitem__) if own and set(own) <= _WEIGHTS.keys() else None


def usual_types(names: Sequence[str]) -> list[str | None]:
    """For the types of one column, which may share a prefix or a suffix of their own."""
    own_words = [set(words(name).split()) for name in names]
    shared = set.intersection(*own_words) if len(names) > 1 else set()
    return [usual_type(name, shared - _WEIGHTS.keys()) for name in names]


def is_rating(name: str) -> bool:
    return usual_type(name) in _RATINGS


def is_return(name: str) -> bool:
    return usual_type(name) in _RETURNS.split()


def by_key(weights: Mapping[str, float]) -> dict[str, float]:
    return {name_key(name): weight for name, weight in weights.items()}


def decisive(weights: Mapping[str, float]) -> list[bool]:
    """For each type, and last for none: whether it undoes an earlier dislike. A purchase does, a view does not."""
    strongest = max(weights.values(), default=0)
    return [weight == strongest or name_key(name) in _RATINGS for name, weight in weights.items()] + [True]
