"""Ranking each held-out item among a few that its user never touched."""

import warnings

import numpy as np
import polars as pl

from nvhcf.arrays import Ints, distinct
from nvhcf.data.files.frames import to_polars
from nvhcf.data.ids import IdMap
from nvhcf.errors import DataWarning, InputError
from nvhcf.evaluation.recommender import Recommender
from nvhcf.metrics.ranking import accuracy

_ROWS_A_BATCH = 20_000


def with_negatives(
    test: pl.DataFrame, touched: pl.DataFrame, count: int = 99, seed: int = 0, among: pl.Series | None = None
) -> pl.DataFrame:
    """`test` with the list `negatives`: distinct items of `among`, or of `touched`, that the user has no row with.

    A user with fewer than `count` such items gets them all.
    """
    own = test.select(
        pl.col(f"real_{key}" if f"real_{key}" in test.columns else key).alias(key) for key in ("user_id", "item_id")
    )
    users = IdMap(own["user_id"].unique().sort())
    items = IdMap((touched["item_id"] if among is None else among).unique().sort())
    user, item = (
        np.concatenate([ids.lookup(frame[key]) for frame in (touched, own)], dtype=np.int64)
        for ids, key in ((users, "user_id"), (items, "item_id"))
    )
    width = len(items) + 1
    asker = user[len(touched) :]
    taken = distinct((user * width + item)[(user >= 0) & (item >= 0)])
    starts = np.searchsorted(taken, np.arange(len(users) + 1) * width)
    nth = _distinct_draws(len(items) - np.diff(starts)[asker], count, np.random.default_rng(seed))
    # The nth free item lies as far beyond n as there are taken items with at most n free ones before them.
    free_before = taken - (np.arange(len(taken)) - starts[taken // width])
    drawn = nth + np.searchsorted(free_before, asker[:, None] * width + nth, side="right") - starts[asker, None]
    ids = items.series.gather(pl.Series(np.where(nth < 0, -1, drawn).ravel()).replace(-1, None))
    return test.with_columns(negatives=ids.reshape((len(test), count)).arr.to_list().list.drop_nulls())


def sampled_ranks(model: Recommender, test: pl.DataFrame, seed: int = 0) -> Ints:
    """Of each row's item among its `negatives`, from 1. Ties fall at random, and an item without a score comes last."""
    ahead, level = np.hstack([_count_ahead(model, batch) for batch in test.iter_slices(_ROWS_A_BATCH)])
    ranks: Ints = 1 + ahead + np.random.default_rng(seed).integers(level + 1)
    return ranks


def score_ranks(ranks: Ints, k: int) -> pl.DataFrame:
    """The metrics of lists with one relevant item each, which stands at these ranks."""
    return pl.DataFrame(accuracy(ranks[:, None] == np.arange(1, k + 1), np.ones(len(ranks), np.int64)))


def _count_ahead(model: Recommender, test: pl.DataFrame) -> Ints:
    """For each row, how many negatives score higher than its item, and how many the same."""
    pairs = (
        test.select("user_id", item_id=pl.concat_list("item_id", "negatives"))
        .with_row_index("row")
        .explode("item_id")
        .with_columns(right=pl.col("row").is_first_distinct())
        .sort("row", "item_id")  # so that its place does not give the answer away
    )
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # of the items that it does not know
        scored = to_polars(model.predict(pairs.select("user_id", "item_id")))
    if len(scored) != len(pairs) or "score" not in scored.columns:
        raise InputError(f"{type(model).__name__}.predict must return each pair, in order, with a score.")
    scores = scored["score"].cast(pl.Float64).fill_nan(None).fill_null(-np.inf).to_numpy()
    row = pairs["row"].to_numpy()
    own = scores[pairs["right"].to_numpy()][row]
    ahead, level = (np.bincount(row[mask], minlength=len(test)) for mask in (scores > own, scores == own))
    return np.stack([ahead, level - 1])


def _distinct_draws(sizes: Ints, count: int, random: np.random.Generator) -> Ints:
    """Floyd's algorithm on all rows at once: `count` distinct numbers under the row's size, or -1 once it is spent."""
    draws = np.empty((count, len(sizes)), np.int32)
    for step in range(count):
        top = sizes - count + step
        drawn = random.integers(np.maximum(top, 0) + 1, dtype=np.int32)
        draws[step] = np.where(top < 0, -1, np.where((draws[:step] == drawn).any(axis=0), top, drawn))
    return draws.T
