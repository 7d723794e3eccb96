"""A visitor who signs in becomes one with their account."""

from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Ints
from nvhcf.data.events.arrays import EventLog
from nvhcf.data.ids import id_key
from nvhcf.data.schema import FeatureRows
from nvhcf.errors import InputError
from nvhcf.runtime.arguments import ids_in
from nvhcf.runtime.state import State, events_in


def merge_users(state: State, visitors: Any, into: Any) -> None:
    account, visitor_ids = ids_in(into, "into"), ids_in(visitors, "users")
    if len(account) != 1 or account.null_count() or visitor_ids.null_count():
        raise InputError("merge_users takes the ids of the users to merge, and under into the id of one account.")
    rows = state.users.ids.lookup([id_ for id_ in visitor_ids if id_key(id_) != id_key(account[0])])
    rows = np.unique(rows[rows >= 0])
    if not len(rows):
        return
    events = events_in(*state.events.select(rows))
    owner = account.new_from_index(0, len(events))
    log = EventLog(owner, state.items.ids.take(events.item), events.weight, events.time, events.kind, events.basket)
    state.update(log, _profile(state, account, rows), None)
    state.remove(rows, rows[:0])


def _profile(state: State, account: pl.Series, visitors: Ints) -> FeatureRows:
    """The account's own values, and a visitor's where it has none."""
    profiles = state.users.rows(np.append(state.users.ids.lookup(account), visitors))
    table = profiles.select(pl.all().drop_nulls().first())
    return FeatureRows(account, table, state.users.encoder.transform(table, 1))
