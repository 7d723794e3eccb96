"""Ranked lists, whoever made them: reading them, and scoring them against what people went on to like."""

import numpy as np
import polars as pl

from nvhcf.data.columns import find, listed, named
from nvhcf.data.events.roles import is_log_header
from nvhcf.data.faults import value_error
from nvhcf.data.files.layout import Hints
from nvhcf.data.files.tables import Table, blaming, id_column, read_source
from nvhcf.data.ids import IdMap, unite
from nvhcf.data.settings import DataSettings
from nvhcf.data.values import parse_numbers
from nvhcf.errors import InputError
from nvhcf.evaluation.splits import PAIR
from nvhcf.metrics.ranking import accuracy

_ORDERS = {"rank": 1, "position": 1, "score": -1, "prediction": -1}  # columns that can order a list, and which way


def read_lists(table: Table, settings: DataSettings | None = None, seed: int = 0) -> pl.DataFrame:
    """user_id, item_id, rank from 1, and any score. Ties fall at random, whatever the order of the rows."""
    settings = settings or DataSettings()
    hints = Hints(
        None, lambda row: is_log_header(row, settings) or is_log_header(row, DataSettings()), settings.encoding
    )
    source = read_source(table, hints, "lists")
    frame = source.frame
    with blaming(source.name):
        user = find(frame.columns, "user", settings.user_column)
        item = find(frame.columns, "item", settings.item_column)
        orders = {name: frame[own] for name in _ORDERS if (own := named(frame.columns, name))}
        if not (user and item and orders):
            raise InputError(
                f"Lists need user_id, item_id, and rank or score. Its columns are {listed(frame.columns)}."
            )
        users = id_column(source, user)
        items = id_column(source, item)
        name, written = next(iter(orders.items()))
        order = parse_numbers(written, settings.decimal_comma).cast(pl.Float64).fill_nan(None) * _ORDERS[name]
        for column, values in ((frame[user], users), (frame[item], items), (written, order)):
            if values.null_count():
                raise value_error(column, values.is_null(), "is empty", "Fill it in, or remove the row.")
        lists = pl.DataFrame({"user_id": _one_spelling(users), "item_id": _one_spelling(items), "order": order})
        if (again := lists.select(~pl.struct(PAIR).is_first_distinct()).to_series()).any():
            raise value_error(frame[item], again, "is in this user's list twice", "Give one list for each user.")
    if "score" in orders:
        lists = lists.with_columns(score=parse_numbers(orders["score"], settings.decimal_comma, strict=False))
    place = pl.int_range(1, pl.len() + 1)
    gaps = (pl.col("order").clip(0, 2**31).cast(pl.Int64) - place).clip(0).cum_max() if _ORDERS[name] > 0 else 0
    return (
        lists.sort(PAIR)
        .with_columns(tie_break=np.random.default_rng(seed).random(len(lists)))
        .sort("user_id", "order", "tie_break")
        .with_columns(rank=(place + gaps).over("user_id"))
        .select(*PAIR, "rank", pl.col("^score$"))
    )


def score_lists(lists: Table, truth: pl.DataFrame, k: int = 10) -> pl.DataFrame:
    """The metrics of each user in `truth`, a frame of pairs, in the order of their ids. No list scores 0."""
    truth = truth.select(PAIR).unique()
    ranked = spelt_as(read_lists(lists), truth["user_id"].unique(), truth["item_id"].unique())
    return score_ranked(ranked, truth, k, ["user_id"])


def score_ranked(lists: pl.DataFrame, truth: pl.DataFrame, k: int, keys: list[str]) -> pl.DataFrame:
    """The metrics of each list that has distinct items in `truth`, in the order of the `keys` that name it."""
    asked = truth.group_by(keys).len("relevant").sort(keys).with_row_index("list")
    right = lists.filter(pl.col("rank") <= k).join(truth, on=[*keys, "item_id"], how="semi").join(asked, on=keys)
    found = np.zeros((len(asked), k), np.bool_)
    found[right["list"].to_numpy(), right["rank"].to_numpy() - 1] = True
    return asked.select(keys).with_columns(**accuracy(found, asked["relevant"].to_numpy()))


def spelt_as(pairs: pl.DataFrame, users: pl.Series, items: pl.Series) -> pl.DataFrame:
    """`pairs` with its ids in the type and spelling of these distinct ones. Any other id becomes null."""
    return pairs.with_columns(_respelt(pairs["user_id"], users), _respelt(pairs["item_id"], items))


def _respelt(ids: pl.Series, known: pl.Series) -> pl.Series:
    if ids.dtype == known.dtype and ids.is_in(known.implode()).all():
        return ids
    return known.gather(pl.Series(IdMap(known).lookup(ids)).replace(-1, None)).alias(ids.name)


def _one_spelling(ids: pl.Series) -> pl.Series:
    return _respelt(ids, unite([ids])) if ids.dtype == pl.String else ids
