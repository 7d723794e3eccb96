"""The columns of a log that describe its items or its users, folded into a table with one row an id."""

from collections.abc import Mapping, Sequence

import polars as pl

from nvhcf.data.columns import SIDES, Role, Side, missing_column, name_key, named, names_side, says
from nvhcf.data.events.logs import Floats
from nvhcf.data.features.catalogue import KeyedTable, one_row_an_id
from nvhcf.data.files.layout import Source
from nvhcf.data.settings import DataSettings

_SAMPLED_ROWS = 50_000
_FEWEST_IDS = 10
_MOSTLY = 0.5
# A name decides where the values cannot: a price changes, and many customers have a single order.
_NAMES: dict[Side, str] = {
    "item": r"price|description|title|brand|categor\w*|genres?|colou?r",
    "user": "country|city|gender|age|segment",
}
_OF_THE_ORDER = r"(sub)?totals?|amount|revenue|sales|profit|tax\w*|discount|qty|quantity|eventid|event id"
_PERSONAL = r"e ?mail|phone|mobile|tel|name|surname|street|address\d?|ip|notes?|password|card|iban"


def describing_columns(
    frame: pl.DataFrame, roles: Mapping[Role, str], settings: DataSettings, in_tables: Mapping[Side, Sequence[str]]
) -> dict[Side, list[str]]:
    """The columns that the settings name, or else those found. One that the side's own tables have is left to them."""
    chosen: dict[Side, list[str]] = {}
    for side in SIDES:
        if (names := getattr(settings, f"{side}_columns")) is not None:
            if missing := [name for name in names if named(frame.columns, name) is None]:
                raise missing_column(f"column {missing[0]!r}", frame.columns, f"{side}_columns", "event_header")
            chosen[side] = [str(named(frame.columns, name)) for name in names]
    found: dict[Side, list[str]] = {side: [] for side in SIDES if side not in chosen}
    taken = {*roles.values(), *(name for names in chosen.values() for name in names)}
    free = [name for name in frame.columns if name not in taken]
    if found and free and not any(frame[roles[side]].dtype.is_nested() for side in SIDES):
        samples = {side: _sample(frame, roles[side]) for side in SIDES}
        for name in free:
            typed: list[Side] = [side for side in found if named(getattr(settings, f"{side}_types"), name)]
            side_ = typed[0] if typed else _described_side(name, samples, roles)
            if side_ in found and not named(in_tables[side_], name):
                found[side_].append(name)
    return chosen | found


def fold_columns(source: Source, ids: pl.Series, names: Sequence[str], time: Floats, side: Side) -> KeyedTable:
    """Each id's commonest value in each column, and among equals the latest. `ids` and `time` follow the rows."""
    folded = ids.drop_nulls().unique().to_frame()
    for name in names:
        rows = pl.DataFrame({"id": ids, "value": source.frame[name], "time": time}, nan_to_null=True)
        tally = rows.drop_nulls(["id", "value"]).group_by("id", "value").agg(pl.len(), pl.col("time").max())
        tie_break = [] if tally["value"].dtype.is_nested() else [pl.col("value").cast(pl.String)]
        best = tally.sort("len", "time", *tie_break).unique("id", keep="last")
        folded = folded.join(best.select(pl.col("id").alias(ids.name), pl.col("value").alias(name)), ids.name, "left")
    table = one_row_an_id(Source(folded, source.format, source.untyped), ids.name, side, {})
    return KeyedTable(source, table.key, table.ids, table.frame, [], 0, from_log=True)


def describes(frame: pl.DataFrame, side: Side, keys: Mapping[Role, str]) -> list[str]:
    """Which columns of a copy of the log describe `side`."""
    samples = {own: _sample(frame, keys[own]) for own in SIDES}
    free = [name for name in frame.columns if name not in keys.values()]
    return [name for name in free if _described_side(name, samples, keys) == side]


def _sample(frame: pl.DataFrame, key: str) -> pl.DataFrame:
    """All the rows of some of the ids."""
    if (parts := 1 + len(frame) // _SAMPLED_ROWS) == 1:
        return frame
    ids = frame[key].drop_nulls().unique()
    return frame.filter(frame[key].is_in(ids.gather(ids.cast(pl.String).arg_sort()[::parts]).implode()))


def _described_side(name: str, samples: Mapping[Side, pl.DataFrame], roles: Mapping[Role, str]) -> Side | None:
    column = samples["item"][name]
    if column.dtype in (pl.Object, pl.Binary) or says(name, _OF_THE_ORDER) or name_key(name) == "islike":
        return None
    # The lines of one order agree in all that describes the order, so a user's are compared across orders.
    occasion = roles.get("basket") or roles.get("timestamp") or roles["item"]
    agreement: dict[Side, float | None] = {
        "item": _agreement(samples["item"], roles["item"], roles["user"], name),
        "user": _agreement(samples["user"], roles["user"], occasion, name),
    }
    by_name = [side for side in SIDES if names_side(name, side)] or [s for s in SIDES if says(name, _NAMES[s])]
    by_values = [side for side in SIDES[::-1] if (agreement[side] or 0) >= _MOSTLY]
    side: Side | None = None
    if by_values:
        ranks = [(round(agreement[own] or 0, 2), own in by_name) for own in by_values]
        side = by_values[ranks.index(max(ranks))]
    elif by_name and (agreement[by_name[0]] is None or says(name, "price")):
        side = "item" if says(name, "price") else by_name[0]
    return None if side == "user" and says(name, f"{_PERSONAL}|^(year|month|week|day|hour)$") else side


def _agreement(frame: pl.DataFrame, key: str, occasion: str, name: str) -> float | None:
    """Cohen's kappa: how much more often than chance an id has one value on two occasions. None if too few ids tell."""
    rows = frame.select(id=key, occasion=occasion, value=name).drop_nulls(["id", "value"]).unique()
    shares = rows["value"].value_counts()["count"].to_numpy() / max(len(rows), 1)
    chance = float((shares**2).sum())
    if len(shares) < 2:
        return 0.0
    size = pl.col("len").cast(pl.Float64)
    agreeing = (size * (size - 1)).sum() / (size.sum() * (size.sum() - 1))
    by_id = rows.group_by("id", "value").len().group_by("id").agg(agreeing)["len"].drop_nans().to_numpy()
    return None if len(by_id) < _FEWEST_IDS else float((by_id.mean() - chance) / (1 - chance))
