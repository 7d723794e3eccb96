"""Whatever `fit` takes, as plain frames whose events can be split or added to, and then read again from scratch."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from nvhcf.data.columns import SIDES, Role, Side, named
from nvhcf.data.dataset import Dataset, read_dataset
from nvhcf.data.events.fitting import FittedLog, fit_log
from nvhcf.data.events.logs import read_log
from nvhcf.data.events.roles import LOG_ROLES
from nvhcf.data.features.catalogue import KeyedTable, combine
from nvhcf.data.features.sides import own_tables
from nvhcf.data.files.frames import frame_kind, is_sparse
from nvhcf.data.files.tables import Table, Tables, several
from nvhcf.data.ids import IdMap
from nvhcf.data.report import DataReport
from nvhcf.data.schema import Schema
from nvhcf.data.values import as_times
from nvhcf.errors import DataWarning
from nvhcf.settings import Settings

_FEWEST_RATINGS = 100  # a lone star would pass for the top of a scale from 0 to 1
_NAMES: dict[Role, tuple[str, ...]] = {
    "user": ("user_id",),
    "item": ("item_id",),
    "rating": ("rating",),
    "weight": ("quantity", "weight"),
    "event": ("event",),
    "timestamp": ("timestamp",),
    "basket": ("basket_id",),
}
_RESERVED = {"is_like", "event_id", *(name for names in _NAMES.values() for name in names)}


@dataclass(frozen=True)
class Tidy:
    """Values are parsed, and nothing is weighed, folded or encoded. Only `is_like` has seen the whole log.

    The events have `user_id` (null for a guest), `item_id` and `is_like`; as far as the log has them, `event`,
    `rating`, `weight` or `quantity`, `timestamp`, `basket_id` and `event_id`; and the columns that describe items and
    users, a value on each row. So whichever rows are read, their features come from those rows alone.
    """

    tables: Tables
    settings: Settings  # the caller's, with the columns as they are now called
    report: DataReport
    schema: Schema  # of the tables as the caller has them

    @classmethod
    def read(cls, interactions: Table, user_features: Table, item_features: Table, settings: Settings) -> Self:
        source = interactions if is_sparse(interactions) else read_log(interactions, settings)
        whole = read_dataset(source, user_features, item_features, settings.model_copy(update={"text_model": None}))
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            log = fit_log(source, settings, [])
        events = _events(log, whole)
        # The marks for "not rated" are now blanks, so no part of the log must find others.
        changes: dict[str, Any] = _roles(events) | {"event_header": None, "unrated_value": -1e9}
        features = []
        for side, given in zip(SIDES, (user_features, item_features), strict=True):
            described = {name: _unreserved(name) for name in whole.schema.log_columns[side]}
            own = log.source.frame.select(pl.col(old).alias(new) for old, new in described.items())
            events = events.with_columns(own if log.raw.kept is None or not own.width else own.filter(log.raw.kept))
            table, types = _features(own_tables(log, given, side, settings), side, whole)
            features.append(table)
            changes |= {
                f"{side}_key": None if table is None else f"{side}_id",
                f"{side}_header": None,
                f"{side}_types": {described.get(named(described, name) or "", name): types[name] for name in types},
                f"{side}_columns": tuple(described.values()),
                f"{side}_placeholders": (),
            }
        schema = replace(whole.schema, settings=settings, frame_kind=frame_kind(several(interactions)[0]))
        return cls(Tables(events, *features), settings.model_copy(update=changes), whole.report, schema)

    def part(self, tables: Tables) -> Self:
        """Some of the events. If too few are rated to show the scale of the ratings, the whole log gives it."""
        settings, events = self.settings, tables.events
        if "rating" in events.columns and (events["rating"] != 0).sum() < _FEWEST_RATINGS:
            settings = settings.model_copy(update={"like_threshold": self.report.like_threshold})
        return replace(self, tables=tables, settings=settings)

    def dataset(self, tables: Tables) -> Dataset:
        """These tables, which may have gained rows and roles, as data for a model that reads the caller's tables."""
        events = tables.events.drop("is_like", "event_id", strict=False)
        settings = self.settings.model_copy(update=_roles(events))
        data = read_dataset(events, tables.users, tables.items, settings)
        own, new = self.schema, data.schema
        columns = {role: name for role, name in new.rules.columns.items() if name} | own.rules.columns
        rules = replace(
            new.rules,
            columns=columns | {role: name for role, name in new.rules.columns.items() if name and not columns[role]},
            cleaning=own.rules.cleaning,
            unrated=own.rules.unrated,
            day_first=own.rules.day_first,
            decimal_comma=own.rules.decimal_comma,
        )
        schema = replace(own, rules=rules, user_encoder=new.user_encoder, item_encoder=new.item_encoder)
        return replace(data, schema=schema, report=self.report.recounted(data.feedback, len(data.events)))


def _unreserved(name: str) -> str:
    return f"{name} (2)" if name in _RESERVED else name


def _roles(events: pl.DataFrame) -> dict[str, str]:
    return {f"{role}_column": next((n for n in _NAMES[role] if n in events.columns), "none") for role in LOG_ROLES}


def _events(log: FittedLog, whole: Dataset) -> pl.DataFrame:
    raw = log.raw
    columns = [_spelt_as_in(whole.users, log, "user"), _spelt_as_in(whole.items, log, "item")]
    if raw.rating is not None:
        ratings = np.where(np.isin(raw.rating, log.rules.unrated), np.nan, raw.rating)
        columns.append(pl.Series("rating", ratings, nan_to_null=True))
    if raw.amount is not None:
        columns.append(pl.Series("quantity" if log.rules.has_quantity else "weight", raw.amount, nan_to_null=True))
    if raw.type_codes is not None:
        columns.append(pl.Series("event", raw.types).gather(raw.type_codes))
    if not np.isnan(raw.time).all():
        columns.append(as_times(raw.time))
    if raw.basket_ids is not None:
        columns.append(raw.basket_ids.alias("basket_id"))
    if name := named(log.source.frame.columns, "event_id"):
        ids = log.source.frame[name].alias("event_id")
        columns.append(ids if raw.kept is None else ids.filter(raw.kept))
    return pl.DataFrame(columns).with_columns(is_like=log.events.weight > 0)


def _spelt_as_in(ids: IdMap, log: FittedLog, side: Side) -> pl.Series:
    distinct, codes = log.ids[side]
    return ids.take(ids.lookup(distinct)).extend_constant(None, 1).gather(codes)  # the code -1 finds the null


def _features(tables: list[KeyedTable], side: Side, whole: Dataset) -> tuple[pl.DataFrame | None, dict[str, Any]]:
    """One side's tables as one, and the types that read it."""
    chosen = getattr(whole.schema.settings, f"{side}_types")
    if not tables:
        return None, chosen
    ids = whole.users if side == "user" else whole.items
    described = IdMap(ids.take(np.unique(np.concatenate([ids.lookup(table.ids) for table in tables]))))
    frame, names = combine(tables, described)
    types = {own[name]: "tags" for table, own in zip(tables, names, strict=True) for name in table.gathered}
    types |= {named(frame.columns, name) or name: type_ for name, type_ in chosen.items()}
    if (key := f"{side}_id") in frame.columns:  # a mere feature of that name, in a table with another key
        frame = frame.rename({key: f"{key} (2)"})
        types = {f"{key} (2)" if name == key else name: type_ for name, type_ in types.items()}
    return pl.DataFrame([described.series.alias(key), *frame]), types
