"""Reading the tables that change a trained model. A column that it does not have yet is stored, for rules to use."""

from dataclasses import replace
from difflib import get_close_matches

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.features.types import FeatureType
from nvhcf.data.files.tables import Table
from nvhcf.data.schema import FeatureRows, Schema
from nvhcf.runtime.arguments import warn
from nvhcf.runtime.members import Members
from nvhcf.runtime.state import News, State


def update(state: State, interactions: Table, users: Table, items: Table) -> None:
    wider, news = read_news(state, interactions, users, items)
    state.schema, state.users, state.items = wider.schema, wider.users, wider.items
    state.update(*news)


def read_news(state: State, interactions: Table, users: Table, items: Table) -> tuple[State, News]:
    """The tables, and a state that has all of their columns. `state` is left as it is."""
    schema = state.schema
    source = None if interactions is None else schema.read_log(interactions)
    log = None if source is None else schema.read_events(source)
    # An export of orders describes its own new users and items.
    users = schema.new_in_log(source, "user", state.users.ids) if users is None else users
    items = schema.new_in_log(source, "item", state.items.ids) if items is None else items
    user_members, user_rows = _read_rows(schema, state.users, users, "user")
    item_members, item_rows = _read_rows(schema, state.items, items, "item")
    if user_members is not state.users or item_members is not state.items:
        schema = replace(schema, user_encoder=user_members.encoder, item_encoder=item_members.encoder)
        state = replace(state, schema=schema, users=user_members, items=item_members)
    return state, (log, user_rows, item_rows)


def _read_rows(schema: Schema, members: Members, table: Table, side: Side) -> tuple[Members, FeatureRows | None]:
    if table is None:
        return members, None
    rows = schema.read_features(table, side, keep_unknown=True)
    new = pl.DataFrame([column for column in rows.unknown if column.count()])  # an empty column has no type yet
    if not new.width:
        return members, rows

    old, settings = members.encoder, schema.settings
    for name in new.columns:
        if close := get_close_matches(name, old.readers, n=1, cutoff=0.75):
            warn(f"Added {name!r} as a new {side} column. If you meant {close[0]!r}, send the values again under that.")
    types: dict[str, FeatureType] = dict.fromkeys(new.columns, "filter")
    added, _ = FeatureEncoder.fit(new, types, day_first=settings.day_first, decimal_comma=settings.decimal_comma)
    reports = [
        column._replace(left_out="it came after the fit") if column.type == "filter" else column
        for column in added.report
    ]
    encoder = FeatureEncoder(old.readers | added.readers, old.encodings, old.report + reports)
    blanks = [reader.nulls(name, len(members.ids)) for name, reader in added.readers.items()]
    wider = Members(members.ids, pl.DataFrame([*members.features(), *blanks]), encoder)
    return wider, replace(rows, table=pl.DataFrame([*rows.table, *added.typed(new)]))
