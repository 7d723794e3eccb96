"""Why an item has its score: infer the user again without each like and each feature value, and see how it moves."""

from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Floats, Ints
from nvhcf.errors import InputError
from nvhcf.inference.evidence import Likes
from nvhcf.model.audience import Audience
from nvhcf.model.members import balanced
from nvhcf.model.request import Columns
from nvhcf.model.state import State
from nvhcf.ranking.choosing import largest
from nvhcf.ranking.rows import kept, row_of_each_entry
from nvhcf.ranking.topk import pair_scores

MOST_LIKES = 200  # each costs an inference of the whole history


def explain(state: State, audience: Audience, item_id: Any) -> Columns:
    items = state.items.require([None] if item_id is None else item_id)
    if len(audience) != 1 or len(items) != 1:
        raise InputError("explain takes one user and one item.")
    item, profile, encoder = int(items[0]), audience.profile(0), state.users.encoder
    likes = Likes.of(audience.events(np.zeros(1, np.int32))[1])
    features = balanced(encoder.transform(profile, 1), encoder)

    # Suspects are numbered: items by their rows, and feature columns after them. Trial 0 leaves nothing out.
    names, n_items = list(encoder.readers), len(state.items.ids)
    widths = [block.stop - block.start for block in encoder.blocks]
    suspect_of = np.repeat(np.array([n_items + names.index(block.name) for block in encoder.blocks], int), widths)
    liked = _closest(state, likes.matrix.indices, item)
    columns = np.unique(suspect_of[features.indices] if state.settings.user_prior else suspect_of[:0])
    left_out = np.concatenate([[-1], liked, columns])

    likes = Likes(_copies(likes.matrix, len(left_out)), np.tile(likes.time, len(left_out)))
    likes = likes.only(likes.matrix.indices != left_out[row_of_each_entry(likes.matrix)])
    features = _copies(features, len(left_out))
    features = kept(features, suspect_of[features.indices] != left_out[row_of_each_entry(features)])
    scores = _scores(state, np.repeat(audience.rows, len(left_out)), likes, features, item)

    values = [_named_value(profile[names[column - n_items]]) for column in columns]
    reasons = pl.DataFrame(
        {
            "kind": pl.Series(["history"] * len(liked) + ["feature"] * len(values), dtype=pl.String),
            "name": state.items.ids.take(liked).cast(pl.String).append(pl.Series(values, dtype=pl.String)),
            "effect": scores[0] - scores[1:],
        }
    )
    return dict(reasons.sort("effect", descending=True, maintain_order=True).to_dict())


def _closest(state: State, liked: Ints, item: int) -> Ints:
    """Of a long history, the likes whose vectors point most towards the item's or away from it."""
    vectors = state.scorer.embeddings("item").mean
    return liked[np.sort(largest(np.abs(vectors[liked] @ vectors[item]), MOST_LIKES))]


def _copies(row: csr_array, count: int) -> csr_array:
    return row[np.zeros(count, np.int32)]


def _scores(state: State, rows: Ints, likes: Likes, features: csr_array, item: int) -> Floats:
    scorer, trials = state.scorer, np.arange(len(rows))
    profiles = scorer.inferred(scorer.evidence.supposing(rows, likes, features))
    return pair_scores(*scorer.scores(profiles), trials, np.full_like(trials, item))


def _named_value(column: pl.Series) -> str:
    if column.dtype == pl.Array:
        return column.name
    value = column.list.join(", ")[0] if column.dtype == pl.List else column[0]
    text = f"{value:.10g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else value
    return f"{column.name}={text}".removesuffix(" 00:00:00")
