"""A generated shop of any size, for the demo and the benchmarks.

Items sit in a tree: genre > product > style > collection. Each also has a season, and a flavour of 16 dimensions that
cuts across the tree. Users have a flavour too, a main interest, which is a leaf of the tree, and more interests the
more active they are. They come in visits, each of which is one order with one timestamp. A visit follows one interest,
and for each line the user is shown a few popular items from that leaf or a branch above it, and picks one by flavour,
season and chance.

Three habits replace some of those picks. Each user buys one supply of their main genre again and again. An order often
starts with the next style of the product that started the order before. And each item has a companion, of the next
product in its genre, that often joins an order which it starts.

Features reveal a part of this. `segment` is usually the genre of a user's main interest and `age` hints at its style.
An item's name, brand and tags show its genre, product and mostly its style, and its description a little of its
flavour and sometimes its collection.
"""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.arrays import Array, Flags, Floats
from nvhcf.errors import InputError

PRODUCTS = {  # the last of each genre is a supply, which gets used up
    "Camping": ["Tent", "Sleeping Bag", "Stove", "Headlamp", "Gas Cartridge"],
    "Kitchen": ["Frying Pan", "Chef's Knife", "Kettle", "Coffee Grinder", "Coffee Beans"],
    "Music": ["Guitar", "Headphones", "Turntable", "Keyboard", "Record Cleaner"],
    "Garden": ["Spade", "Planter", "Watering Can", "Pruning Shears", "Bird Seed"],
    "Cycling": ["Helmet", "Saddle", "Bike Light", "Pannier", "Inner Tube"],
    "Art": ["Sketchbook", "Easel", "Brush Set", "Watercolours", "Ink Bottle"],
    "Pets": ["Dog Lead", "Cat Tree", "Feeding Dish", "Chew Toy", "Pet Food"],
    "Games": ["Chess Set", "Jigsaw", "Card Game", "Dartboard", "Score Pad"],
}
_PRODUCTS_PER_GENRE = 5
_STYLES = ["Starter", "Compact", "Pro", "Classic"]
_BRANDS = ["Alder", "Basalt", "Cirrus", "Dune", "Ember", "Fjord", "Granite", "Heron", "Isle", "Juniper", "Kelp", "Lark"]
_COLOURS = ["black", "blue", "green", "grey", "red", "white"]
_COUNTRIES = ["DE", "FR", "GB", "NL", "US"]
_FLAVOURS = str.split(  # the two ends of each dimension
    "light heavy plain ornate quiet bold rustic modern soft firm matte glossy small large handmade industrial "
    "warm cool playful serious slim chunky natural synthetic local imported simple technical pale dark round square"
)
_SYLLABLES = [consonant + vowel for consonant in "bdfklmnprstv" for vowel in "aeiou"]

_COLLECTION_SIZE = 25
_LEVEL_SHARES = [0.15, 0.2, 0.2, 0.2, 0.25]  # of items shown from the whole shop, a genre, ..., a collection
_SIDE_INTEREST_SHARES = [0.2, 0.5, 0.3]  # anywhere, in the main interest's genre, in a product that goes with it
_SHOWN = 4
_FLAVOUR_PULL, _SEASON_PULL = 2.0, 4.0  # in log-odds: of a typical match, and of being a year off
_EVENTS_PER_VISIT = 3
_SUPPLY_SHARE = 0.1  # of all lines
_SEQUEL_SHARE = 0.3  # of the first lines of orders
_COMPANION_SHARE = 0.2  # of the other lines
_HONEST_FEATURE_SHARE = 0.8
_BUSIEST_USER = 2000  # times the activity of the quietest
_OPENING, _SECONDS_OPEN = datetime(2025, 1, 1), 365 * 86_400
_EVENTS_PER_BLOCK = 1 << 16

Indices = NDArray[np.int64]


class Shop(NamedTuple):
    """The three tables of a shop, in the order that `fit` takes them."""

    events: pl.DataFrame  # user_id, item_id, timestamp; oldest first; the lines of an order share a timestamp
    users: pl.DataFrame  # user_id, segment, age, country
    items: pl.DataFrame  # item_id, name, genre, brand, price, tags, description


class _Tree(NamedTuple):
    """Each item's branch at each level, numbered across the whole shop so that sorting by leaf groups them all."""

    genre: Indices
    product: Indices
    style: Indices
    collection: Indices


class _Shelves:
    """With the items in tree order every branch is one stretch of the cumulative popularity, so that a draw from any
    branch is one uniform number and one binary search."""

    def __init__(self, tree: _Tree, popularity: Array) -> None:
        self._order = order = np.argsort(tree.collection, kind="stable")
        self._edges = edges = np.append(0, np.cumsum(popularity))
        levels = [np.zeros_like(order), *tree]
        self._start = edges[[np.searchsorted(branch[order], branch, "left") for branch in levels]]
        self._width = edges[[np.searchsorted(branch[order], branch, "right") for branch in levels]] - self._start

    def draw(self, rng: np.random.Generator, level: Indices, near: Indices, count: int = 1) -> Array:
        """`count` items from the branch at each `level` that holds each item in `near`. Level 0 is the whole shop."""
        points = self._start[level, near, None] + rng.random((len(near), count)) * self._width[level, near, None]
        return np.asarray(self._order[np.searchsorted(self._edges[1:-1], points, "right")])


class _Visits(NamedTuple):
    """A row for each event, by user and then by time."""

    user: Array
    interest: Array
    second: Array
    begins: Flags  # whether it is the first line of its order


def generate_shop(users: int = 3000, items: int = 800, events: int = 60_000, seed: int = 0) -> Shop:
    """Make a shop with exactly these numbers of rows. Ids count from 1, and the same seed gives the same shop."""
    if min(users, items, events) < 1:
        raise InputError(f"A shop needs at least one user, item and event; got {users}, {items} and {events}.")
    rng = np.random.default_rng(seed)
    tree = _plant_tree(rng, items)
    shelves = _Shelves(tree, (rng.permutation(items) + 5.0) ** -0.9)
    # An interest is named by one item of its leaf, so it is never an empty branch.
    main = rng.integers(items, size=users)
    flavours = [rng.standard_normal((count, len(_FLAVOURS) // 2), np.float32) for count in (users, items)]
    visits = _draw_visits(rng, tree, shelves, main, _draw_activity(rng, users, items, events))
    bought = _draw_picks(rng, shelves, visits, *flavours)
    _add_habits(rng, tree, shelves, main, visits, bought)
    return Shop(
        events=_as_log(visits, bought),
        users=_describe_users(rng, tree, main),
        items=_describe_items(rng, tree, flavours[1]),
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


def _draw_visits(rng: np.random.Generator, tree: _Tree, shelves: _Shelves, main: Indices, activity: Indices) -> _Visits:
    counts = 2 + np.sqrt(activity / 4).astype(np.int64)
    firsts, near = counts.cumsum() - counts, main.repeat(counts)
    kind = rng.choice(len(_SIDE_INTEREST_SHARES), len(near), p=_SIDE_INTEREST_SHARES)  # which is also the level
    goes_with = rng.integers(len(tree.genre), size=tree.style.max() + 1)
    interests = shelves.draw(rng, kind, np.where(kind == 2, goes_with[tree.style[near]], near))[:, 0]
    interests[firsts] = main

    user = np.arange(len(main), dtype=np.int32).repeat(activity)
    begins = rng.random(len(user), np.float32) < 1 / _EVENTS_PER_VISIT
    begins[(activity.cumsum() - activity)[activity > 0]] = True
    visitor, lengths = user[begins], np.diff(np.flatnonzero(begins), append=len(user))
    rank = ((counts[visitor] + 1) ** rng.random(len(visitor)) ** 1.5).astype(np.int64) - 1  # the first ones most often
    stay = rng.random(len(main)) ** (10 / np.maximum(activity, 1))  # the share of the year: regulars stay longer
    arrival = rng.random(len(main)) * (1 - stay)
    progress = np.sort(visitor + rng.random(len(visitor))) - visitor  # through the stay, and rising for each user
    second = ((arrival[visitor] + stay[visitor] * progress) * _SECONDS_OPEN).astype(np.int32)
    interest = interests[firsts[visitor] + rank].astype(np.int32)
    return _Visits(user, interest.repeat(lengths), second.repeat(lengths), begins)


def _draw_picks(
    rng: np.random.Generator, shelves: _Shelves, visits: _Visits, of_users: Floats, of_items: Floats
) -> Array:
    season = rng.random(len(of_items))
    item = np.empty_like(visits.user)
    for first in range(0, len(item), _EVENTS_PER_BLOCK):  # keeps the temporary arrays small
        block = slice(first, first + _EVENTS_PER_BLOCK)
        user, interest, second = visits.user[block], visits.interest[block], visits.second[block]
        shown = shelves.draw(rng, rng.choice(len(_LEVEL_SHARES), len(user), p=_LEVEL_SHARES), interest, _SHOWN)
        match = np.einsum("ed,esd->es", of_users[user], of_items.take(shown, axis=0)) / of_items.shape[1] ** 0.5
        appeal = _FLAVOUR_PULL * match - _SEASON_PULL * np.abs(season[shown] - second[:, None] / _SECONDS_OPEN)
        item[block] = shown[np.arange(len(user)), (appeal + rng.gumbel(size=shown.shape)).argmax(axis=1)]
    return item


def _add_habits(
    rng: np.random.Generator, tree: _Tree, shelves: _Shelves, main: Indices, visits: _Visits, bought: Array
) -> None:
    def one_of(level: int, branches: Indices) -> Array:
        """An item of each branch, or any item where a small shop has none in it."""
        member = np.zeros(max(branches.max(), tree[level - 1].max()) + 1, np.int64)
        member[tree[level - 1]] = np.arange(len(tree.genre))
        return shelves.draw(rng, level * np.isin(branches, tree[level - 1]), member[branches])[:, 0]

    supply = one_of(2, (tree.genre[main] + 1) * _PRODUCTS_PER_GENRE - 1)
    companion = one_of(2, tree.genre * _PRODUCTS_PER_GENRE + (tree.product + 1) % _PRODUCTS_PER_GENRE)
    sequel = one_of(3, tree.product * len(_STYLES) + (tree.style + 1) % len(_STYLES))

    is_supply = rng.random(len(bought), np.float32) < _SUPPLY_SHARE
    bought[is_supply] = supply[visits.user[is_supply]]

    firsts = np.flatnonzero(visits.begins)
    follows = (np.diff(visits.user[firsts]) == 0) & (rng.random(len(firsts) - 1) < _SEQUEL_SHARE)
    bought[firsts[1:][follows]] = sequel[bought[firsts[:-1][follows]]]

    joining = np.flatnonzero(~visits.begins & (rng.random(len(bought), np.float32) < _COMPANION_SHARE))
    bought[joining] = companion[bought[firsts[np.searchsorted(firsts, joining) - 1]]]


def _as_log(visits: _Visits, bought: Array) -> pl.DataFrame:
    return (
        pl.DataFrame({"user_id": visits.user, "item_id": bought, "timestamp": visits.second})
        .sort("timestamp", maintain_order=True)
        .select(pl.col("user_id", "item_id").cast(pl.Int64) + 1, timestamp=_OPENING + pl.duration(seconds="timestamp"))
    )


def _describe_users(rng: np.random.Generator, tree: _Tree, main: Indices) -> pl.DataFrame:
    users = len(main)
    age = rng.normal(26 + 10 * (tree.style[main] % len(_STYLES)), 7).clip(18, 90)
    return pl.DataFrame(
        {
            "user_id": np.arange(1, users + 1),
            "segment": _words(list(PRODUCTS), _blur(rng, tree.genre[main], len(PRODUCTS))),
            "age": age.astype(np.int64),
            "country": _words(_COUNTRIES, rng.integers(len(_COUNTRIES), size=users)),
        }
    )


def _describe_items(rng: np.random.Generator, tree: _Tree, flavour: Floats) -> pl.DataFrame:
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
            "looks": _describe_flavour(rng, flavour),
            "range": _name_ranges(rng, tree.collection),
        }
    )
    return parts.select(
        "item_id",
        pl.concat_str("brand", "style", "product", "model", separator=" ").alias("name"),
        "genre",
        "brand",
        "price",
        tags=pl.concat_list(pl.col("product", "style", "colour").str.to_lowercase()),
        description=pl.format("This {} is {}. It is part of the {} range.", "product", "looks", "range"),
    )


def _describe_flavour(rng: np.random.Generator, flavour: Floats) -> pl.Series:
    """The three traits that strike a careless copywriter most."""
    seen = flavour + rng.standard_normal(flavour.shape, np.float32)
    traits = np.argsort(-np.abs(seen), axis=1)[:, :3]
    words = 2 * traits + (np.take_along_axis(seen, traits, axis=1) > 0)
    return pl.select(pl.format("{}, {} and {}", *(_words(_FLAVOURS, column) for column in words.T))).to_series()


def _name_ranges(rng: np.random.Generator, collection: Indices) -> pl.Series:
    """An invented word for each collection, which half of its items carry. The others carry any."""
    names = ["".join(name).title() for name in rng.choice(_SYLLABLES, (collection.max() + 1, 3))]
    return _words(names, np.where(rng.random(len(collection)) < 0.5, collection, rng.permutation(collection)))


def _blur(rng: np.random.Generator, truth: Indices, choices: int) -> Indices:
    """Mostly the truth, otherwise any of the choices."""
    return np.where(rng.random(len(truth)) < _HONEST_FEATURE_SHARE, truth, rng.integers(choices, size=len(truth)))


def _words(vocabulary: list[str], indices: Indices) -> pl.Series:
    return pl.Series(vocabulary).gather(indices)
