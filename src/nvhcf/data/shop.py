"""A generated shop of any size, for the demo and the benchmarks.

Items sit in a tree: genre > product > style > collection. Each user has two tastes, each a leaf of that tree, and
picks popular items from the leaf or from one of the branches above it. Features reveal a part of this: `segment` is
usually the genre of a user's main taste and `age` hints at its style; an item's name, brand and tags show its
genre, product and (mostly) style. Collections show only in the events.
"""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.errors import InputError

PRODUCTS = {
    "Camping": ["Tent", "Sleeping Bag", "Stove", "Headlamp", "Rucksack"],
    "Kitchen": ["Frying Pan", "Chef's Knife", "Kettle", "Coffee Grinder", "Mixing Bowl"],
    "Music": ["Guitar", "Headphones", "Turntable", "Keyboard", "Microphone"],
    "Garden": ["Spade", "Planter", "Watering Can", "Pruning Shears", "Bird Feeder"],
    "Cycling": ["Helmet", "Saddle", "Bike Light", "Pannier", "Tyre Pump"],
    "Art": ["Sketchbook", "Easel", "Brush Set", "Watercolours", "Fountain Pen"],
    "Pets": ["Dog Lead", "Cat Tree", "Feeding Dish", "Chew Toy", "Aquarium"],
    "Games": ["Chess Set", "Jigsaw", "Card Game", "Dartboard", "Dice Set"],
}
_PRODUCTS_PER_GENRE = 5
_STYLES = ["Starter", "Compact", "Pro", "Classic"]
_BRANDS = ["Alder", "Basalt", "Cirrus", "Dune", "Ember", "Fjord", "Granite", "Heron", "Isle", "Juniper", "Kelp", "Lark"]
_COLOURS = ["black", "blue", "green", "grey", "red", "white"]
_COUNTRIES = ["DE", "FR", "GB", "NL", "US"]

_COLLECTION_SIZE = 25
_LEVEL_SHARES = [0.15, 0.2, 0.2, 0.2, 0.25]  # of events drawn from the whole shop, a genre, ..., a collection
_MAIN_TASTE_SHARE = 0.75
_HONEST_FEATURE_SHARE = 0.8
_BUSIEST_USER = 2000  # times the activity of the quietest
_OPENING, _SECONDS_OPEN = datetime(2025, 1, 1), 365 * 86_400
_EVENTS_PER_BLOCK = 1 << 20

Indices = NDArray[np.int64]


class Shop(NamedTuple):
    """The three tables of a shop, in the order that `fit` takes them."""

    events: pl.DataFrame  # user_id, item_id, timestamp; oldest first; a pair can repeat
    users: pl.DataFrame  # user_id, segment, age, country
    items: pl.DataFrame  # item_id, name, genre, brand, price, tags


class _Tree(NamedTuple):
    """Each item's branch at each level, numbered across the whole shop so that sorting by leaf groups them all."""

    genre: Indices
    product: Indices
    style: Indices
    collection: Indices


def generate_shop(users: int = 3000, items: int = 800, events: int = 60_000, seed: int = 0) -> Shop:
    """Make a shop with exactly these numbers of rows. Ids count from 1, and the same seed gives the same shop."""
    if min(users, items, events) < 1:
        raise InputError(f"A shop needs at least one user, item and event; got {users}, {items} and {events}.")
    rng = np.random.default_rng(seed)
    tree = _plant_tree(rng, items)
    # A taste is named by one item of its leaf, so it is never an empty branch.
    tastes = rng.integers(items, size=(users, 2))
    return Shop(
        events=_draw_events(rng, tree, tastes, events),
        users=_describe_users(rng, tree, tastes[:, 0]),
        items=_describe_items(rng, tree),
    )


def _plant_tree(rng: np.random.Generator, items: int) -> _Tree:
    styles = len(PRODUCTS) * _PRODUCTS_PER_GENRE * len(_STYLES)
    collections_per_style = max(1, items // (styles * _COLLECTION_SIZE))
    collection = rng.integers(styles * collections_per_style, size=items)
    style = collection // collections_per_style
    product = style // len(_STYLES)
    return _Tree(product // _PRODUCTS_PER_GENRE, product, style, collection)


def _draw_activity(rng: np.random.Generator, users: int, items: int, events: int) -> Indices:
    """Events for each user: a truncated power law, and at least one each if there are enough to go round."""
    exponent, busiest = 0.6, min(_BUSIEST_USER, items + 1)
    extra = (1 - rng.random(users) * (1 - busiest**-exponent)) ** (-1 / exponent) - 1
    least = int(events >= users)
    return least + rng.multinomial(events - least * users, extra / extra.sum())


def _draw_events(rng: np.random.Generator, tree: _Tree, tastes: Indices, events: int) -> pl.DataFrame:
    users, items = len(tastes), len(tree.genre)
    # With the items in tree order every branch is one stretch of the cumulative popularity, so that a draw from
    # any branch is one uniform number and one binary search.
    order = np.argsort(tree.collection, kind="stable")
    edges = np.append(0, np.cumsum((rng.permutation(items) + 5.0) ** -0.9))
    levels = [np.zeros(items, np.int64), *tree]
    start = edges[[np.searchsorted(branch[order], branch, "left") for branch in levels]]
    width = edges[[np.searchsorted(branch[order], branch, "right") for branch in levels]] - start

    user = np.repeat(np.arange(users), _draw_activity(rng, users, items, events))
    rng.shuffle(user)
    item = np.empty_like(user)
    for first in range(0, events, _EVENTS_PER_BLOCK):  # keeps the temporary arrays small
        block = slice(first, first + _EVENTS_PER_BLOCK)
        size = len(user[block])
        taste = tastes[user[block], (rng.random(size) > _MAIN_TASTE_SHARE).astype(np.int64)]
        level = rng.choice(len(levels), size, p=_LEVEL_SHARES)
        point = start[level, taste] + rng.random(size) * width[level, taste]
        item[block] = order[np.searchsorted(edges[1:-1], point, "right")]

    seconds = np.sort(rng.integers(_SECONDS_OPEN, size=events, dtype=np.int32))
    return pl.DataFrame({"user_id": user, "item_id": item, "timestamp": seconds}).with_columns(
        pl.col("user_id", "item_id") + 1, timestamp=_OPENING + pl.duration(seconds="timestamp")
    )


def _describe_users(rng: np.random.Generator, tree: _Tree, main_taste: Indices) -> pl.DataFrame:
    users = len(main_taste)
    age = rng.normal(26 + 10 * (tree.style[main_taste] % len(_STYLES)), 7).clip(18, 90)
    return pl.DataFrame(
        {
            "user_id": np.arange(1, users + 1),
            "segment": _words(list(PRODUCTS), _blur(rng, tree.genre[main_taste], len(PRODUCTS))),
            "age": age.astype(np.int64),
            "country": _words(_COUNTRIES, rng.integers(len(_COUNTRIES), size=users)),
        }
    )


def _describe_items(rng: np.random.Generator, tree: _Tree) -> pl.DataFrame:
    items = len(tree.genre)
    products = [product for shelf in PRODUCTS.values() for product in shelf]
    style = _blur(rng, tree.style % len(_STYLES), len(_STYLES))
    brand = _blur(rng, rng.integers(len(_BRANDS), size=tree.style.max() + 1)[tree.style], len(_BRANDS))
    log_price = rng.normal(3.2, 0.6, len(products))[tree.product] + 0.25 * style + rng.normal(0, 0.2, items)
    parts = pl.DataFrame(
        {
            "item_id": np.arange(1, items + 1),
            "genre": _words(list(PRODUCTS), tree.genre),
            "brand": _words(_BRANDS, brand),
            "price": (np.ceil(np.exp(log_price)) - 0.01).round(2),
            "product": _words(products, tree.product),
            "style": _words(_STYLES, style),
            "colour": _words(_COLOURS, rng.integers(len(_COLOURS), size=items)),
            "model": rng.integers(10, 1000, size=items),
        }
    )
    return parts.select(
        "item_id",
        pl.concat_str("brand", "style", "product", "model", separator=" ").alias("name"),
        "genre",
        "brand",
        "price",
        tags=pl.concat_list(pl.col("product", "style", "colour").str.to_lowercase()),
    )


def _blur(rng: np.random.Generator, truth: Indices, choices: int) -> Indices:
    """Mostly the truth, otherwise any of the choices."""
    return np.where(rng.random(len(truth)) < _HONEST_FEATURE_SHARE, truth, rng.integers(choices, size=len(truth)))


def _words(vocabulary: list[str], indices: Indices) -> pl.Series:
    return pl.Series(vocabulary).gather(indices)
