"""Why an item has its score: leave out each like and each feature value in turn, infer again, and see how it moves."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Floats, Ints
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.errors import InputError
from nvhcf.models.histories import events_in
from nvhcf.runtime.query_users import QueryUsers
from nvhcf.runtime.request import Columns
from nvhcf.runtime.state import State
from nvhcf.sparse.csr import kept, row_of_each_entry
from nvhcf.sparse.rows import Rows

MOST_LIKES = 200  # each costs an inference of the whole history
_LONGEST_VALUE = 60  # characters
_REASONS = {
    "popularity": "how many like it",
    "trend": "how it has done lately",
    "repeat": "you had this before",
    "shown": "shown to you lately",
}


def explain(state: State, query_users: QueryUsers, item_id: Any) -> Columns:
    items = state.items.require([None] if item_id is None else item_id)
    if len(query_users) != 1 or len(items) != 1:
        raise InputError("explain takes one user and one item.")
    scorer, settings, item, first = state.scorer, state.settings, int(items[0]), np.zeros(1, np.int32)
    data, user = scorer.interactions, query_users.batch(first)
    liked = _closest(state, user.likes.select()[1], item)
    user_values, user_features = _without_each_value(
        state.users.encoder, query_users.profile(0), user.features, data.user_features.width, settings.user_prior
    )
    item_values, item_features = _without_each_value(
        state.items.encoder,
        state.items.rows(items),
        data.item_features.rows.take(items),
        data.item_features.width,
        settings.item_prior,
    )

    # The user's trial 0 leaves nothing out. Then each lacks one like, and then each one value.
    trials = np.arange(1 + len(liked) + len(user_values))
    left_out = np.concatenate([[-1], liked, np.full(len(user_values), -1)])
    copies = user[np.zeros_like(trials)]
    indptr, event_items, values = copies.events.select()
    events = events_in(indptr, event_items, values)
    stays = events.item != left_out[events.user]
    features = user_features.take(np.maximum(trials - len(liked), 0))
    batch = data.batch_of(copies.rows, events[stays], values["position"][stays], features)
    profiles = scorer.profiles(replace(batch, backdated=copies.backdated, are_regulars=len(liked) > 0))

    effects = _losses(scorer.pair_scores(profiles, trials, np.full_like(trials, item))).tolist()
    if item_values:
        effects += _losses(scorer.described_as(profiles, item, item_features)).tolist()
    kinds = ["history"] * len(liked) + ["feature"] * len(user_values) + ["item"] * len(item_values)
    names = state.items.ids.take(liked).cast(pl.String).to_list() + user_values + item_values
    others = [(kind, _REASONS.get(kind, kind), effect) for kind, effect in scorer.reasons(profiles, item).items()]
    rows = [*zip(kinds, names, effects, strict=True), *others]
    reasons = pl.DataFrame(rows, {"kind": pl.String, "name": pl.String, "effect": pl.Float32}, orient="row")
    return dict(reasons.sort("effect", descending=True, maintain_order=True).to_dict())


def _closest(state: State, liked: Ints, item: int) -> Ints:
    """Of a long history, the likes whose vectors point most towards the item's or away from it."""
    vectors = state.scorer.means("item")
    return liked[np.sort(np.argsort(-np.abs(vectors[liked] @ vectors[item]), kind="stable")[:MOST_LIKES])]


def _without_each_value(
    encoder: FeatureEncoder, row: pl.DataFrame, encoded: Rows, width: int, counts: bool
) -> tuple[list[str], Rows]:
    """The values of a feature row, if it counts, and copies of its encoding: the whole, then one without each value."""
    names = list(encoder.readers)
    widths = [block.stop - block.start for block in encoder.blocks]
    source = np.repeat(np.array([names.index(block.name) for block in encoder.blocks], int), widths)
    columns = np.unique(source[encoded.select()[1]] if counts else source[:0])
    copies, left_out = encoded.matrix(np.zeros(1 + len(columns), np.int32), width), np.append(-1, columns)
    values = [_named_value(row[names[column]]) for column in columns]
    return values, Rows.of(kept(copies, source[copies.indices] != left_out[row_of_each_entry(copies)]))


def _losses(scores: Floats) -> Floats:
    losses: Floats = scores[0] - scores[1:]
    return losses


def _named_value(column: pl.Series) -> str:
    if column.dtype == pl.Array:
        return column.name
    value = column.list.join(", ")[0] if column.dtype == pl.List else column[0]
    text = f"{value:.10g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else value
    text = str(text).removesuffix(" 00:00:00")
    return f"{column.name}={text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + '...'}"
