"""From a caller's tables to everything that training needs."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from nvhcf.data.columns import SIDES, Side
from nvhcf.data.describe import describe_features, describe_log
from nvhcf.data.events.arrays import Events
from nvhcf.data.events.feedback import Feedback
from nvhcf.data.events.fitting import FittedLog, fit_log
from nvhcf.data.events.identities import Numbered, check_repeat_users, users_are_items
from nvhcf.data.features.catalogue import KeyedTable, combine, locating, warn_of_strays
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.features.keys import count_matches
from nvhcf.data.features.sides import log_columns, log_table, own_tables
from nvhcf.data.features.types import FeatureType
from nvhcf.data.files.frames import frame_kind, is_sparse
from nvhcf.data.files.layout import count
from nvhcf.data.files.tables import Table, blaming, several
from nvhcf.data.ids import IdMap, Indices, factorize, spelt_once, unite
from nvhcf.data.report import DataReport, TableReport
from nvhcf.data.schema import FeatureRows, Schema
from nvhcf.data.settings import DataSettings, option
from nvhcf.errors import DataWarning, InputError


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    users: IdMap
    items: IdMap
    events: Events
    feedback: Feedback
    user_rows: FeatureRows
    item_rows: FeatureRows
    report: DataReport
    guest_events: Events = field(default_factory=Events.none)  # lines without a user; `user` numbers their baskets

    def with_id_types_of(self, users: IdMap, items: IdMap) -> Self:
        """For a model that replaces another, whose clients must go on getting ids of the same types."""
        return replace(self, users=self.users.typed_like(users), items=self.items.typed_like(items))

    def without_events_of(self, users: pl.Series) -> Self:
        if users.is_empty():
            return self
        events = self.events[~np.isin(self.events.user, self.users.lookup(users))]
        feedback = self.schema.feedback(events, len(self.users), len(self.items))
        if not feedback.strength.any():
            raise InputError("Every like is of a removed user, so there is nothing to learn. Give a later log.")
        return replace(self, events=events, feedback=feedback)


@dataclass(frozen=True)
class _Side:
    ids: IdMap
    event_rows: Indices
    keys: list[str]
    encoder: FeatureEncoder
    rows: FeatureRows
    reports: list[TableReport]


def read_dataset(
    interactions: Table, user_features: Table = None, item_features: Table = None, settings: DataSettings | None = None
) -> Dataset:
    settings = settings or DataSettings()
    cautions: list[str] = []
    log = fit_log(interactions, settings, cautions)
    given: dict[Side, Table] = {"user": user_features, "item": item_features}
    tables = {side: own_tables(log, given[side], side, settings) for side in SIDES}
    columns = log_columns(log, tables, settings)
    if not (settings.user_column or tables["user"] or is_sparse(interactions)):
        with blaming(log.source):
            check_repeat_users(log.ids["user"], log.ids["item"])
    shape = interactions.shape if is_sparse(interactions) else (0, 0)
    users, items = (
        _encode_side(side, log.ids[side], size, tables[side] + log_table(log, columns[side], side), settings, cautions)
        for side, size in zip(SIDES, shape, strict=True)
    )
    schema = Schema(
        settings,
        log.rules,
        {"user": users.keys, "item": items.keys},
        users.encoder,
        items.encoder,
        frame_kind(several(interactions)[0]),
        columns,
        users_are_items(log.ids["user"].distinct, log.ids["item"].distinct),
    )
    events, guest_events = _split_off_guests(log, log.events.indexed(users.event_rows, items.event_rows))
    log_report = describe_log(log, columns, settings.half_life_days)
    left_out = log.raw.left_out
    del log, tables  # the table is as large as the events, and folding them takes as much again

    feedback = schema.feedback(events, len(users.ids), len(items.ids))
    if not (liked := int(np.count_nonzero(feedback.strength))):
        raise InputError(
            f"{log_report.name}: No event is a like, so there is nothing to learn. "
            f"Check {option('like_threshold')}, event_weights (--event-weights) and {option('weight_column')}."
        )
    if left_out:
        cautions.append(f"{log_report.name}: Left out {count(left_out, 'row')} without a user or an item.")
    report = DataReport(
        [log_report, *users.reports, *items.reports],
        users=len(users.ids),
        items=len(items.ids),
        events=len(events),
        liked_pairs=liked,
        seen_pairs=len(feedback.item) - liked,
        rows_without_ids=left_out,
        like_threshold=schema.rules.like_threshold,
        warnings=cautions,
    )
    for caution in cautions:
        warnings.warn(caution, DataWarning, stacklevel=2)
    return Dataset(schema, users.ids, items.ids, events, feedback, users.rows, items.rows, report, guest_events)


def _split_off_guests(log: FittedLog, events: Events) -> tuple[Events, Events]:
    if log.raw.basket_ids is None or not (is_guest := log.ids["user"].codes < 0).any():
        return events, Events.none()
    _, baskets = factorize(log.raw.basket_ids.filter(is_guest))
    return events[~is_guest], replace(events[is_guest], user=baskets)


def _encode_side(
    side: Side,
    numbered: Numbered,
    matrix_size: int,
    tables: list[KeyedTable],
    settings: DataSettings,
    cautions: list[str],
) -> _Side:
    spellings, codes = numbered
    logged = spelt_once(spellings)
    matches = count_matches(tables, side, logged, settings, cautions)
    others = [table.ids for table in tables] + [pl.Series(np.arange(matrix_size))] * bool(matrix_size)
    ids = IdMap((unite([logged, *others]) if others else logged).alias(f"{side}_id"), logged.dtype.is_integer())
    event_rows = codes if ids.series.equals(spellings) else ids.lookup(spellings)[codes]

    frame, names = combine(tables, ids)
    types: dict[str, FeatureType] = getattr(settings, f"{side}_types")
    lists: dict[str, FeatureType] = {
        own[name]: "tags" for table, own in zip(tables, names, strict=True) for name in table.gathered
    }
    with locating(tables, names, ids.series, f"{side}_types"):
        encoder, matrix = FeatureEncoder.fit(
            frame,
            lists | types,
            settings.text_model,
            rows=len(ids),
            day_first=settings.day_first,
            decimal_comma=settings.decimal_comma,
        )
        typed = encoder.typed(frame)
    warn_of_strays(encoder.strays(frame, typed), tables, names, ids.series)
    if not encoder.width and not types and not all(table.from_log for table in tables):
        cautions.append(f"No {side} column is of use for learning, so new {side}s will all look alike.")
    reports = [
        describe_features(table, side, list(own.values()), encoder.report, matched, len(logged))
        for table, own, matched in zip(tables, names, matches, strict=True)
    ]
    # Later tables are keyed by the first of these that they have.
    overruled = [table.key for table in tables if spellings.name in table.frame.columns]
    keys = list(dict.fromkeys([*overruled, spellings.name, *(table.key for table in tables)]))
    return _Side(ids, event_rows, keys, encoder, FeatureRows(ids.series, typed, matrix), reports)
