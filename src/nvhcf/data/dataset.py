"""From a caller's tables to everything that training needs."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from nvhcf.arrays import distinct
from nvhcf.data.columns import Side, listed
from nvhcf.data.describe import describe_features, describe_log
from nvhcf.data.events.arrays import Events
from nvhcf.data.events.feedback import Feedback
from nvhcf.data.events.logs import read_log
from nvhcf.data.events.roles import assign_roles
from nvhcf.data.events.rules import EventRules
from nvhcf.data.features.catalogue import KeyedTable, combine, read_keyed
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.features.types import FeatureType
from nvhcf.data.files.frames import frame_kind, is_sparse
from nvhcf.data.files.layout import count
from nvhcf.data.files.tables import Table, blaming, several
from nvhcf.data.ids import NULL_WORDS, IdMap, Indices, factorize, spelt_once, unite
from nvhcf.data.report import DataReport, TableReport
from nvhcf.data.schema import FeatureRows, Schema
from nvhcf.data.settings import DataSettings, option
from nvhcf.data.threads import spread
from nvhcf.errors import DataWarning, InputError

_FEW_MATCHES = 0.25
_ROUNDED_ID = r"^[1-9][.,]\d{1,14}E\+[12]\d$"

_Codes = tuple[pl.Series, Indices]  # the distinct ids as written, and each event's position among them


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
    logged: pl.Series  # the distinct ids in the log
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
    source = read_log(interactions, settings)
    with blaming(source.name):
        if source.frame.is_empty():
            raise InputError("It has no events. Give a table with a row for each event.")
        own = {"user_column": "user_id", "item_column": "item_id", "weight_column": "weight"}
        roles = assign_roles(source.frame, settings.model_copy(update=own if is_sparse(interactions) else {}), cautions)
        rules, raw = EventRules.fit(source, roles, settings)
        log = rules.weigh(raw, roles.get("event") or "")
        if log.user_ids is None or not log.user_ids.count():
            raise InputError(f"No row has both a user in {roles['user']!r} and an item in {roles['item']!r}.")
        user_codes, item_codes = spread(_number_ids, (log.user_ids, log.item_ids), len(log))

    n_users, n_items = interactions.shape if is_sparse(interactions) else (0, 0)
    users = _read_side("user", user_codes, n_users, user_features, settings, cautions)
    items = _read_side("item", item_codes, n_items, item_features, settings, cautions)
    keys: dict[Side, list[str]] = {"user": users.keys, "item": items.keys}
    schema = Schema(settings, rules, keys, users.encoder, items.encoder, frame_kind(several(interactions)[0]))
    events = log.indexed(users.event_rows, items.event_rows)
    guest_events = Events.none()
    if raw.basket_ids is not None and log.user_ids.has_nulls():
        is_guest = log.user_ids.is_null().to_numpy()
        guest_events = replace(events[is_guest], user=factorize(raw.basket_ids.filter(is_guest))[1])
        events = events[~is_guest]
    logged: dict[Side, pl.Series] = {"user": users.logged, "item": items.logged}
    log_report = describe_log(source, raw, events, rules, logged, settings.half_life_days)
    name, left_out = source.name, raw.left_out
    del source, raw, log  # the table is as large as the events, and folding them takes as much again
    feedback = schema.feedback(events, len(users.ids), len(items.ids))
    if not (liked := int(np.count_nonzero(feedback.strength))):
        raise InputError(
            f"{name}: No event is a like, so there is nothing to learn. "
            f"Check {option('like_threshold')}, event_weights (--event-weights) and {option('weight_column')}."
        )

    if left_out:
        cautions.append(f"{name}: Left out {count(left_out, 'row')} without a user or an item.")
    report = DataReport(
        [log_report, *users.reports, *items.reports],
        users=len(users.ids),
        items=len(items.ids),
        events=len(events),
        liked_pairs=liked,
        seen_pairs=len(feedback.item) - liked,
        rows_without_ids=left_out,
        like_threshold=rules.like_threshold,
        warnings=cautions,
    )
    for caution in cautions:
        warnings.warn(caution, DataWarning, stacklevel=2)
    return Dataset(schema, users.ids, items.ids, events, feedback, users.rows, items.rows, report, guest_events)


def _number_ids(ids: pl.Series) -> _Codes:
    spellings, codes = factorize(ids)
    if spellings.dtype == pl.String and (rounded := spellings.filter(spellings.str.contains(_ROUNDED_ID)).to_list()):
        raise InputError(
            f"Column {ids.name!r} has ids that a spreadsheet has rounded: {listed(rounded, 3)}. Export them as text."
        )
    return spellings, codes


def _read_side(
    side: Side, event_ids: _Codes, matrix_size: int, features: Table, settings: DataSettings, cautions: list[str]
) -> _Side:
    spellings, codes = event_ids
    logged = spelt_once(spellings)
    if logged.dtype == pl.String and (nulls := logged.filter(logged.is_in(NULL_WORDS)).to_list()):
        cautions.append(f"{listed(nulls)} is read as one {side}'s id. If it stands for no {side}, empty those cells.")

    types: dict[str, FeatureType] = getattr(settings, f"{side}_types")
    absent = features is None or (isinstance(features, list | tuple) and not features)
    tables = [] if absent else read_keyed(features, side, settings, [spellings.name], types, logged)
    matches = _count_matches(tables, side, logged, cautions)
    others = [table.ids for table in tables] + [pl.Series(np.arange(matrix_size))] * bool(matrix_size)
    ids = IdMap((unite([logged, *others]) if others else logged).alias(f"{side}_id"), logged.dtype.is_integer())
    event_rows = codes if ids.series.equals(spellings) else ids.lookup(spellings)[codes]

    frame, names = combine(tables, ids)
    lists: dict[str, FeatureType] = {
        own[name]: "tags" for table, own in zip(tables, names, strict=True) for name in table.gathered
    }
    with blaming(", ".join(table.source.name for table in tables) or f"{side}_types"):
        encoder, matrix = FeatureEncoder.fit(
            frame,
            lists | types,
            settings.text_model,
            rows=len(ids),
            day_first=settings.day_first,
            decimal_comma=settings.decimal_comma,
        )
    if tables and not encoder.width and not types:
        cautions.append(f"No {side} column is of use for learning, so new {side}s will all look alike.")
    reports = [
        describe_features(table, side, list(own.values()), encoder.report, matched, len(logged))
        for table, own, matched in zip(tables, names, matches, strict=True)
    ]
    keys = list(dict.fromkeys([spellings.name, *(table.key for table in tables)]))
    return _Side(ids, logged, event_rows, keys, encoder, FeatureRows(ids.series, encoder.typed(frame), matrix), reports)


def _count_matches(tables: list[KeyedTable], side: Side, logged: pl.Series, cautions: list[str]) -> list[int]:
    """How many of the log's ids each table describes. None is an error, and few a warning."""
    log = IdMap(logged)
    found = [rows[rows >= 0] for rows in (log.lookup(table.ids) for table in tables)]
    described = len(distinct(np.concatenate(found))) if found else 0
    for table, rows in zip(tables, found, strict=True):
        fix = f"Check that both spell ids alike, or name another column with {option(f'{side}_key')}."
        if table.source.frame.is_empty():
            raise InputError(f"{table.source.name}: It has no rows. Export it again, or leave it out.")
        if not len(rows):
            raise InputError(
                f"{table.source.name}: None of the ids in column {table.key!r} ({listed(table.ids.head(3).to_list())}) "
                f"is in the log, whose {side}s are like {listed(logged.head(3).to_list())}. {fix}"
            )
        if described < _FEW_MATCHES * len(logged) or len(rows) < _FEW_MATCHES * min(len(logged), len(table.ids)):
            cautions.append(
                f"{table.source.name}: Only {len(rows):,} of the log's {count(len(logged), side)} match. {fix}"
            )
    return [len(rows) for rows in found]
