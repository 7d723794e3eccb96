"""Which column is which, going by its name."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from nvhcf.data.settings import option
from nvhcf.errors import InputError

Side = Literal["user", "item"]
SIDES: tuple[Side, Side] = ("user", "item")
Role = Literal["user", "item", "rating", "weight", "event", "timestamp", "basket"]

_USERS = "user|customer|cust|client|visitor|member|shopper|buyer|reviewer|reader|listener|subscriber|player"
_ITEMS = "item|product|prod|article|movie|film|book|artist|track|song|video|game|anime|content|recipe|listing|business"
_BASKETS = "basket|order|invoice|receipt|transaction|txn|purchase|cart|checkout"
_ID = "(id|ids|no|nr|num|number|code|key|uuid|idx)"

# For each role, patterns from the surest to the least sure. The first that matches a column decides.
_PATTERNS: dict[Role, tuple[str, ...]] = {
    "user": ("userid", f"({_USERS}){_ID}|uid", f"({_USERS})(name)?|(account|person|profile){_ID}"),
    "item": ("itemid", f"({_ITEMS}|sku|stock){_ID}|(product|item)?sku|isbn|asin|iid", f"{_ITEMS}|ean|upc|gtin"),
    "rating": ("rating", f"({_USERS}|{_ITEMS}|review|star|my|overall)?(ratings?|stars)|reviewscore"),
    "weight": ("weight", "(play|listen|view|click|purchase|event)?counts?|plays|listens", "quantity|qty"),
    "event": ("event|eventtype", "eventname|(action|interaction|behaviou?r|activity|feedback)type|action|behaviou?r"),
    "timestamp": (
        "timestamp",
        "(event|unix|epoch)(time|timestamp|date|ts)(utc|ms)?|datetime|ts|timestamp(utc|ms)",
        "(order|purchase|invoice|transaction|review|rating|unixreview)(date|time|timestamp|datetime)",
        "(created|occurred|ordered|purchased|viewed|rated|played|watched|clicked)(at|on)",
        "date",
        "time",
    ),
    "basket": ("basket(id)?", "orderid", f"({_BASKETS})({_ID}|ref|reference|name)|invoice|receipt"),
}

# Usual names among prefixes and suffixes, matched against a name's words. They count only if no usual name is there.
_LIKELY: dict[Role, tuple[str, ...]] = {
    "user": (
        rf"\b(({_USERS})( (unique|pseudo|external))? ?{_ID}|uid)( hash(ed)?)?$",
        r"\be ?mail( address)?$",
        rf"\b(anonymous|cookie|device) ?{_ID}$",
        rf"\b(session|visit)( ?{_ID})?$",
    ),
    "item": (
        rf"(?<!order )(?<!line )\b({_ITEMS}|stock)s? ?{_ID}$",
        r"\b(sku|asin|isbn ?1?[03]?)( id| code)?$",
        rf"\b(lineitem|{_ITEMS})s? ?(name|title)$",
    ),
    "rating": (r"\b(ratings?|stars?|bewertung)\b",),
    "weight": (
        r"\b(qty|quantity) ordered$",
        r"\b(qty|quantity|units|pieces|menge)\b",
        r"\b((play|listen|view|click) ?counts?|plays|listens)$",
    ),
}


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """A name in lower case, with single spaces between its words, and without a type such as RecBole's `:token`."""
    name = re.sub(r":(token|float)(_seq)?$", "", name)
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def says(name: str, pattern: str) -> bool:
    """Whether `name` has one of the words that `pattern` matches."""
    return bool(re.search(rf"\b({pattern})\b", words(name)))


def names_side(name: str, side: Side) -> bool:
    return says(name, _USERS if side == "user" else _ITEMS)


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What is left of a name without its letter case, spaces and punctuation."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    if not any(map(str.isalpha, folded)):  # -1 is not 1
        return folded
    return "".join(char for char in folded if unicodedata.category(char)[0] in "LMN")


def named(columns: Iterable[str], name: str) -> str | None:
    """The column called `name`, however it is spelt."""
    alike = [column for column in columns if name_key(column) == name_key(name)]
    return name if name in alike else next(iter(alike), None)


def under_own_names(values: Mapping[str, Any], columns: Sequence[str], side: Side) -> dict[str, Any]:
    """Typed feature values under a model's names for them. A value for no column would be lost, so it is refused."""
    names = {name: name if name in columns else named(columns, name) for name in values}
    if unknown := [name for name, own in names.items() if own is None]:
        raise InputError(f"The model has no {side} column {listed(unknown)}. It has {listed(columns, 30)}.")
    return {str(names[name]): value for name, value in values.items()}


@lru_cache(maxsize=256)
def usual(columns: tuple[str, ...], role: Role) -> tuple[str, ...]:
    """The columns with the surest of the usual names for `role`."""
    for pattern in _PATTERNS[role]:
        if found := tuple(column for column in columns if re.fullmatch(pattern, name_key(column))):
            return found
    return ()


@lru_cache(maxsize=256)
def likely(columns: tuple[str, ...], role: Role) -> tuple[str, ...]:
    """As `usual`, but failing a usual name, the columns that have one among other words."""
    if found := usual(columns, role):
        return found
    if found := tuple(column for column in columns if usual((words(column),), role)):
        return found
    for pattern in _LIKELY.get(role, ()):
        if found := tuple(column for column in columns if re.search(pattern, words(column))):
            return found
    return ()


def find(columns: Sequence[str], role: Role, known: str | None = None) -> str | None:
    """The column called `known`, or else the only one with a usual name for `role`."""
    if known and (column := known if known in columns else named(columns, known)):
        return column
    return only(usual(tuple(columns), role), role)


def only(found: Sequence[str], role: Role) -> str | None:
    if len(found) > 1 and role != "basket":  # an order's id and its number say the same
        raise InputError(f"Each of {listed(found)} could be the {role} column. Set {option(f'{role}_column')}.")
    return next(iter(found), None)


def title_column(columns: Iterable[str]) -> str | None:
    """The column by which people know an item."""
    pattern = f"({_ITEMS}|display)?(name|title)"
    return next((column for column in columns if re.fullmatch(pattern, name_key(column))), None)


def missing_column(what: str, columns: Sequence[str], setting: str, header_setting: str) -> InputError:
    return InputError(
        f"There is no {what} among its columns: {listed(columns)}. Name the column with {option(setting)}, "
        f"or, if the file has no header, name them all with {option(header_setting)}."
    )


def listed(values: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(f"{value!r:.60}" for value in values[:most]) or "none"
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")
