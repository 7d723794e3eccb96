"""Why an item has its score: leave out each like and each feature value in turn, infer again, and see how it moves."""

from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Floats, Ints
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.errors import InputError
from nvhcf.models.interactions import Likes
from nvhcf.ranking.topk import pair_scores
from nvhcf.runtime.query_users import QueryUsers
from nvhcf.runtime.request import Columns
from nvhcf.runtime.state import State
from nvhcf.sparse.csr import kept, row_of_each_entry

MOST_LIKES = 200  # each costs an inference of the whole history
_LONGEST_VALUE = 60  # characters


def explain(state: State, query_users: QueryUsers, item_id: Any) -> Columns:
    items = state.items.require([None] if item_id is None else item_id)
    if len(query_users) != 1 or len(items) != 1:
        raise InputError("explain takes one user and one item.")
    scorer, settings, item, user = state.scorer, state.settings, int(items[0]), np.zeros(1, np.int32)
    likes = Likes.of(query_users.events(user)[1])
    liked = _closest(state, likes.matrix.indices, item)
    user_values, user_features = _without_each_value(
        state.users.encoder, query_users.profile(0), query_users.features(user), settings.user_prior
    )
    item_values, item_features = _without_each_value(
        state.items.encoder,
        state.items.rows(items),
        scorer.interactions.item_features.matrix(items),
        settings.item_prior,
    )

    # The user's trial 0 leaves nothing out. Then each lacks one like, and then each one value.
    trials = np.arange(1 + len(liked) + len(user_values))
    like_left_out = np.concatenate([[-1], liked, np.full(len(user_values), -1)])
    likes = Likes(_copies(likes.matrix, len(trials)), np.tile(likes.time, len(trials)))
    likes = likes.only(likes.matrix.indices != like_left_out[row_of_each_entry(likes.matrix)])
    features = user_features[np.maximum(trials - len(liked), 0)]
    profiles = scorer.inferred(scorer.interactions.supposing(query_users.rows.repeat(len(trials)), likes, features))

    effects = _losses(pair_scores(*scorer.scores(profiles), trials, np.full_like(trials, item)))
    if item_values:
        effects = np.append(effects, _losses(scorer.described_as(profiles, item, item_features)))
    kinds = ["history"] * len(liked) + ["feature"] * len(user_values) + ["item"] * len(item_values)
    names = state.items.ids.take(liked).cast(pl.String).to_list() + user_values + item_values
    reasons = pl.DataFrame(
        [kinds, names, effects], {"kind": pl.String, "name": pl.String, "effect": pl.Float32}, orient="col"
    )
    return dict(reasons.sort("effect", descending=True, maintain_order=True).to_dict())


def _closest(state: State, liked: Ints, item: int) -> Ints:
    """Of a long history, the likes whose vectors point most towards the item's or away from it."""
    vectors = state.scorer.embeddings("item").mean
    return liked[np.sort(np.argsort(-np.abs(vectors[liked] @ vectors[item]), kind="stable")[:MOST_LIKES])]


def _without_each_value(
    encoder: FeatureEncoder, row: pl.DataFrame, whole: csr_array, counts: bool
) -> tuple[list[str], csr_array]:
    """The values of a feature row, if it counts, and copies of its encoding: the whole, then one without each value."""
    names = list(encoder.readers)
    widths = [block.stop - block.start for block in encoder.blocks]
    source = np.repeat(np.array([names.index(block.name) for block in encoder.blocks], int), widths)
    columns = np.unique(source[whole.indices] if counts else source[:0])
    copies, left_out = _copies(whole, 1 + len(columns)), np.append(-1, columns)
    values = [_named_value(row[names[column]]) for column in columns]
    return values, kept(copies, source[copies.indices] != left_out[row_of_each_entry(copies)])


def _copies(row: csr_array, count: int) -> csr_array:
    return row[np.zeros(count, np.int32)]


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
