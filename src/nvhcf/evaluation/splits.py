"""Ways to hold events out of training. None depends on the order of the rows.

Events are a frame of user_id and item_id, perhaps with timestamp and is_like. Other columns are carried along.
A guest's events have a null user.
"""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.files.tables import Tables
from nvhcf.data.ids import IdMap, factorize, unite
from nvhcf.errors import InputError

PAIR = ["user_id", "item_id"]
_COLD_SHARE = 0.3


@dataclass(frozen=True)
class Split:
    train: Tables
    test: pl.DataFrame
    among: pl.Series | None = None  # the only items to rank
    since: datetime | float | None = None  # where the test period begins, if there is one


def by_time(tables: Tables, share: float = 0.2, since: datetime | float | None = None) -> Split:
    """Hold out the latest events. One without a time could belong to either part, so it is in neither."""
    times = tables.events.select(_time(tables.events).drop_nulls()).to_series().sort()
    if times.is_empty() or times[0] == times[-1]:
        raise InputError(
            "A split by time needs events at two times at least. Name the time column, or split at random."
        )
    if since is None:
        since = times[max(min(int(len(times) * (1 - share)), len(times) - 1), int((times == times[0]).sum()))]
    return _split_by(tables, pl.col("timestamp") >= since, since=since)


def at_random(tables: Tables, share: float = 0.2, seed: int = 0, *, repeats: bool = False) -> Split:
    """Hold out pairs with all their events or, with `repeats`, single events."""
    events = tables.events
    if repeats:
        events = events.sort(events.columns)
        return _split_by(tables._replace(events=events), pl.lit(_random_mask(len(events), share, seed)))
    pairs, pair = np.unique(_pair_keys(events), return_inverse=True)
    return _split_by(tables, pl.lit(_random_mask(len(pairs), share, seed).gather(pair)))


def leave_latest_out(tables: Tables, seed: int = 0, *, repeats: bool = False) -> Split:
    """Hold out the liked item that each user met last or, with `repeats`, their last like, and all they did after it.

    Ties fall at random, so without timestamps the item is a random one. A user keeps one like for training.
    """
    events = tables.events
    liked = pl.col("is_like") if "is_like" in events.columns else pl.lit(True)
    keyed = events.select(pair=_pair_keys(events), at=_time(events), liked=liked).with_columns(
        user=pl.col("pair") // 2**32
    )
    at = pl.when("liked").then("at").max() if repeats else pl.col("at").min()
    # Sorted keys are grouped without hashing, which misses the cache in a large log.
    pairs = keyed.sort("pair").group_by("pair", maintain_order=True).agg(at, pl.col("liked").any()).filter("liked")
    latest = (
        pairs.with_columns(
            user=(pl.col("pair") // 2**32).set_sorted(), tie_break=np.random.default_rng(seed).random(len(pairs))
        )
        .group_by("user")
        .agg(pl.col("pair", "at").sort_by("at", "tie_break").last().name.prefix("last_"), pl.len())
        .filter(pl.col("len") > 1, pl.col("user") >= 0)
    )
    same = (pl.col("pair") == pl.col("last_pair")) & (pl.col("at") >= pl.col("last_at")).fill_null(True)
    held = keyed.join(latest, on="user", how="left", maintain_order="left").select(
        (same | (pl.col("at") > pl.col("last_at"))).fill_null(False)
    )
    return _split_by(tables, pl.lit(held.to_series()))


def newcomers(tables: Tables, side: Side, share: float = 0.2, seed: int = 0) -> Split:
    """Hold out users, or items, with all their events. New items are ranked among themselves."""
    ids = tables.events[f"{side}_id"].drop_nulls().unique().sort()
    new = ids.filter(_random_mask(len(ids), share, seed))
    is_new = pl.col(ids.name).is_in(new.implode()).fill_null(False)
    return _split_by(tables, is_new, among=new if side == "item" else None)


def cold_samples(tables: Tables, side: Side, share: float = 0.1, seed: int = 0) -> Split:
    """The paper's cold start: a random split in which 30% of the test pairs get a fresh id with the same features.

    The real user or item stays in training. The test rows gain `cold`, and the real id as `real_<side>_id`.
    """
    key = f"{side}_id"
    table = tables.features(side)
    known = unite([tables.events[key].drop_nulls(), *([] if table is None else [table[key]])])
    wide = pl.col(key).cast(known.dtype if known.dtype in (pl.String, pl.UInt64) else pl.Int64)
    split = at_random(tables._replace(events=tables.events.with_columns(wide)), share, seed)
    pairs = split.test.select(PAIR).drop_nulls().unique().sort(PAIR)
    pairs = pairs.with_columns(cold=_random_mask(len(pairs), _COLD_SHARE, seed + 1))
    real = pairs.filter("cold")[key].unique().sort()
    unused = np.flatnonzero(IdMap(known).lookup(np.arange(len(known) + len(real))) < 0)
    fresh = pl.col(key).replace(real, pl.Series(unused[: len(real)]).cast(real.dtype))
    labelled = split.test.join(pairs, on=PAIR, how="left", maintain_order="left")
    test = labelled.with_columns(
        pl.col("cold").fill_null(False),
        pl.when("cold").then(fresh).otherwise(key).alias(key),
        pl.col(key).alias(f"real_{key}"),
    )
    if table is not None:
        table = table.with_columns(wide)
        table = pl.concat([table, table.filter(pl.col(key).is_in(real.implode())).with_columns(fresh)])
    return Split(split.train._replace(users=table) if side == "user" else split.train._replace(items=table), test)


def _pair_keys(events: pl.DataFrame) -> pl.Series:
    """They sort as the pairs do. The upper 32 bits stand for the user."""
    user, item = (factorize(events[key])[1].astype(np.int64) for key in PAIR)
    return pl.Series(user << 32 | item)


def _time(events: pl.DataFrame) -> pl.Expr:
    return pl.col("timestamp") if "timestamp" in events.columns else pl.lit(None, pl.Int64)


def _random_mask(count: int, share: float, seed: int) -> pl.Series:
    return pl.Series(np.random.default_rng(seed).permutation(count) < round(share * count))


def _split_by(
    tables: Tables, held: pl.Expr, among: pl.Series | None = None, since: datetime | float | None = None
) -> Split:
    return Split(
        tables._replace(events=tables.events.filter(~held)), tables.events.filter(held).sort(PAIR), among, since
    )
