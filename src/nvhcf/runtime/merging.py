"""A visitor who signs in becomes one with their account."""

from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Ints
from nvhcf.data.ids import IdMap, id_key, unite
from nvhcf.data.schema import FeatureRows
from nvhcf.errors import InputError
from nvhcf.runtime.arguments import ids_in
from nvhcf.runtime.state import State


def merge_users(state: State, users: Any, into: Any) -> set[str]:
    """Returns the ids that it has left without events and features, for `remove_empty`."""
    visitors, accounts = ids_in(users, "users"), ids_in(into, "into")
    if len(accounts) not in (1, len(visitors)) or accounts.null_count() or visitors.null_count():
        raise InputError("merge_users takes the ids of the users to merge, and under into one account or one for each.")
    if len(accounts) == 1:
        accounts = accounts.new_from_index(0, len(visitors))
    final = _final_accounts(visitors, accounts)
    rows = state.users.ids.lookup(list(final))
    rows, owners = rows[rows >= 0], accounts.gather(np.array(list(final.values()), np.uint32)[rows >= 0])
    if not len(rows):
        return set()
    state.update(None, _profiles(state, rows, owners), None)
    for source, target in zip(rows.tolist(), state.users.ids.lookup(owners).tolist(), strict=True):
        state.move_events(source, target)
    emptied = state.users.ids.take(rows)
    blank = state.users.rows(np.full(len(rows), -1))
    state.update(None, FeatureRows(emptied, blank, state.users.encoder.transform(blank, len(rows))), None)
    return set(map(id_key, emptied))


def remove_empty(state: State, users: set[str]) -> None:
    """Those of them who have not come back since, with an event or a feature value."""
    rows = state.users.ids.lookup(list(users))
    rows = rows[rows >= 0]
    is_empty = state.events.lengths(rows) == 0
    for column in state.users.rows(rows):
        is_empty &= column.is_null().to_numpy()
    state.remove(rows[is_empty], rows[:0])


def _final_accounts(visitors: pl.Series, accounts: pl.Series) -> dict[str, int]:
    """For each visitor, the position of the account where their events end up if the pairs are merged in order."""
    final: dict[str, int] = {}
    pairs = list(enumerate(zip(map(id_key, visitors), map(id_key, accounts), strict=True)))
    for position, (visitor, account) in reversed(pairs):
        if visitor != account:
            final[visitor] = final.get(account, position)
    ends = {id_key(accounts[position]) for position in final.values()}
    if circle := ends & final.keys():
        raise InputError(f"User {min(circle)!r} is merged away and is then an account again. Make that two calls.")
    return final


def _profiles(state: State, visitors: Ints, owners: pl.Series) -> FeatureRows:
    """Each account's own values, and a visitor's where it has none."""
    accounts = unite([owners])
    account = IdMap(accounts).lookup(owners)
    rows = state.users.rows(np.append(state.users.ids.lookup(accounts), visitors))
    if rows.width:
        group = pl.Series("\0account", np.append(np.arange(len(accounts)), account))
        rows = rows.group_by(group, maintain_order=True).agg(pl.all().drop_nulls().first()).drop(group.name)
    return FeatureRows(accounts, rows, state.users.encoder.transform(rows, len(accounts)))
