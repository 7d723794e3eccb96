"""Ids of a log that cannot be what they seem."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nvhcf.data.columns import Side, listed, says
from nvhcf.data.ids import NULL_WORDS, IdMap, Indices, factorize, integers_if_all
from nvhcf.data.settings import DataSettings, option
from nvhcf.errors import InputError

# Programs write these for a missing value, and nobody is called so.
NO_ID = [*NULL_WORDS, "(not set)", "(none)", "(null)", "<NA>", "#N/A", "[object Object]"]
_is_rounded = re.compile(r"[1-9][.,]\d{1,14}E\+[12]\d").fullmatch
_FEW = 256  # for the few events of a live request, plain Python is quicker
_SUSPECTS: dict[Side, str] = {  # stand-ins in some logs, and ids in others
    "user": r"(?i)^([-0]+|-1|9{4,}|guest|gast|anon|anonymous|unknown|walk.?in|none|n/?a|\?)$",
    "item": r"(?i)^([-0]+|-1|unknown|none|n/a|\?)$",
}
_NUMBERS: dict[Side, list[int]] = {"user": [-1, 0, *(10**digits - 1 for digits in range(4, 13))], "item": [-1, 0]}
_TIMES_THE_NEXT = 5
_FEWEST_EVENTS = 20
_FEWEST_USERS = 100
_PEOPLE = r"follow\w*|friend\w*|trust\w*|contact|sender|receiver|recipient|source|target|src|dst|from|to|user\w*"


class Numbered(NamedTuple):
    distinct: pl.Series  # as written
    codes: Indices  # each event's position among them, -1 for none


def number_ids(ids: pl.Series) -> Numbered:
    distinct, codes = factorize(ids)
    refuse_rounded(distinct)
    return Numbered(distinct, codes)


def refuse_rounded(ids: pl.Series) -> None:
    if ids.dtype != pl.String:
        return
    candidates = ids if len(ids) <= _FEW else ids.filter(ids.str.contains("E+", literal=True))
    if rounded := [id_ for id_ in candidates.to_list() if id_ and _is_rounded(id_)]:
        raise InputError(
            f"Column {ids.name!r} has ids that a spreadsheet has rounded: {listed(rounded, 3)}. Export them as text."
        )


def placeholders_among(ids: pl.Series, placeholders: list[str]) -> list[int | str]:
    """As `ids` spells them."""
    if len(ids) > _FEW:
        typed = pl.Series(placeholders, dtype=pl.String).cast(ids.dtype, strict=False).drop_nulls()
        ids = ids.filter(ids.is_in(typed.implode()))
    return [id_ for id_ in dict.fromkeys(ids.to_list()) if id_ is not None and str(id_) in placeholders]


def find_placeholders(ids: Numbered, side: Side, settings: DataSettings) -> list[str]:
    """The ids that stand for none. Customer 0 does if no real customer comes near it."""
    if (given := getattr(settings, f"{side}_placeholders")) is not None:
        return list(given)
    distinct = ids.distinct
    numbers = distinct.cast(pl.Int64, strict=False)
    is_suspect = (
        distinct.str.contains(_SUSPECTS[side]) if distinct.dtype == pl.String else numbers.is_in(_NUMBERS[side])
    )
    if side == "item" and numbers.is_between(1, 9).any():
        is_suspect &= numbers.ne_missing(0)  # the items are numbered from 0, and the first may be a bestseller
    rows = is_suspect.arg_true().to_numpy()
    least = max(_FEWEST_EVENTS, 2 * len(ids.codes) / max(len(distinct), 1))
    if not any(np.count_nonzero(ids.codes == int(row)) >= least for row in rows):
        return NO_ID
    counts = np.bincount(ids.codes + 1, minlength=len(distinct) + 1)[1:]
    busiest_real = np.delete(counts, rows).max(initial=0)
    factor = _TIMES_THE_NEXT if side == "user" else 1
    found = rows[(counts[rows] >= least) & (counts[rows] > factor * busiest_real)]
    return NO_ID + distinct.gather(found).cast(pl.String).to_list()


def check_repeat_users(users: Numbered, items: Numbered) -> None:
    """Where nobody has two items, the "users" are most likely the numbers of rows or of events."""
    if len(users.distinct) < _FEWEST_USERS or (users.codes < 0).any():
        return
    last_item = np.zeros(len(users.distinct), np.int32)
    for size in (100_000, len(users.codes)):  # the first rows nearly always settle it
        last_item[users.codes[:size]] = items.codes[:size]
        if (last_item[users.codes[:size]] != items.codes[:size]).any():
            return
    raise InputError(
        f"No user in column {users.distinct.name!r} has two different items, so nothing shows what goes together. "
        f"Set {option('user_column')} to the column of users; naming this one accepts it."
    )


def users_are_items(users: pl.Series, items: pl.Series) -> bool:
    """As in a log of who follows whom. Integers overlap by chance, so for those the names must say so."""
    both_named_so = says(users.name, _PEOPLE) and says(items.name, _PEOPLE) and not says(items.name, "item|product")
    if not both_named_so and integers_if_all(items).dtype.is_integer():
        return False
    shared = np.count_nonzero(IdMap(users).lookup(items.gather_every(1 + len(items) // 200)) >= 0)
    return bool(shared * (1 + len(items) // 200) >= min(len(users), len(items)) / 2)
