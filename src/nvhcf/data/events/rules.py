"""The rules that turn the rows of a log into weighted events. Fixed at fit, they hold for every later table."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.data.columns import Role, find, listed, name_key
from nvhcf.data.events import types as event_types
from nvhcf.data.events.arrays import EventLog
from nvhcf.data.events.baskets import hash_baskets
from nvhcf.data.events.logs import Floats, RawLog, parse_log
from nvhcf.data.events.roles import LOG_ROLES
from nvhcf.data.files.layout import Source, count
from nvhcf.data.settings import DataSettings, option
from nvhcf.data.values import is_day_first, uses_decimal_comma
from nvhcf.errors import DataWarning, InputError

LOWEST_RATING = -1
LIKED_FROM = 0.75  # of the top of a rating scale
_RATING_SCALES = (1, 5, 10, 100)
_WEIGHT_RANGE = 1e-12, 1e12  # keeps every weight, and every sum of them, inside float32


@dataclass(frozen=True)
class EventRules:
    columns: dict[Role, str | None]  # None for a role that stays unused
    like_threshold: float | None
    weight_scale: float  # the weight column's value for an ordinary event
    event_weights: dict[str, float]
    event_scale: float  # the type weight of an ordinary event
    reference_time: float | None  # ages count back from here
    day_first: bool | None
    decimal_comma: bool | None
    has_untyped: bool = False  # the log has types, but not for all of its events

    @classmethod
    def fit(cls, source: Source, columns: dict[Role, str | None], settings: DataSettings) -> tuple[Self, RawLog]:
        used = {role: name for role, name in columns.items() if name}
        log = parse_log(source, used, settings, guests=True)
        threshold = settings.like_threshold
        if threshold is None and log.rating is not None:
            threshold = _like_threshold(log.rating, used["rating"])
        types = [name for name in log.types if name_key(name) != event_types.UNTYPED]
        weights = _event_weights(types, settings, with_ratings=log.rating is not None)
        event_scale = 1.0
        if log.type_codes is not None:
            by_key = event_types.by_key(weights) | {event_types.UNTYPED: 1.0}
            event_scale = _typical(np.array([by_key.get(name_key(name), 0) for name in log.types])[log.type_codes])
        reference_time = None
        if settings.half_life_days and not np.isnan(log.time).all():
            # Not the very latest, or one date in the year 9999 would make all the others ancient.
            reference_time = float(np.nanquantile(log.time, 0.999, method="higher"))

        text = {role: column for role, name in used.items() if (column := source.frame[name]).dtype == pl.String}
        day_first, decimal_comma = settings.day_first, settings.decimal_comma
        if day_first is None and "timestamp" in text:
            day_first = is_day_first(text["timestamp"].filter(text["timestamp"].str.contains(r"^\s*\d\d?[-/.]")))
        if decimal_comma is None and "weight" in text:
            decimal_comma = uses_decimal_comma(text["weight"].filter(text["weight"].str.contains("[.,]")))
        weight_scale = 1.0 if log.amount is None else _typical(log.amount)
        has_untyped = len(types) < len(log.types)
        return cls(
            columns,
            threshold,
            weight_scale,
            weights,
            event_scale,
            reference_time,
            day_first,
            decimal_comma,
            has_untyped,
        ), log

    def locate(self, source: Source, roles: tuple[Role, ...], required: tuple[Role, ...]) -> dict[Role, str]:
        """The columns of a later table, under the names that they had at fit or under usual ones."""
        free, found = source.frame.columns, {}
        for role in roles:
            if self.columns.get(role, "") is not None and (column := find(free, role, self.columns.get(role))):
                found[role] = column
                free.remove(column)
            elif role in required:
                raise InputError(
                    f"There is no column of {role} ids among its columns: {listed(source.frame.columns)}. "
                    f"Call it {' or '.join(map(repr, dict.fromkeys([self.columns[role], f'{role}_id'])))}."
                )
        return found

    def read(self, source: Source, need_user: bool) -> EventLog:
        columns = self.locate(source, LOG_ROLES, ("user", "item") if need_user else ("item",))
        log = parse_log(source, columns, self._spelling)
        if log.left_out:
            message = f"{source.name}: Left out {count(log.left_out, 'row')} without a user or an item."
            warnings.warn(message, DataWarning, stacklevel=2)
        return self.weigh(log, columns.get("event", ""))

    def weigh(self, log: RawLog, event_column: str) -> EventLog:
        size = len(log.item_ids)
        weight, kind = np.ones(size, np.float32), np.full(size, -1, np.int16)
        if log.type_codes is not None:
            kind = self._kinds(log, log.type_codes, event_column)
            weight = self._type_weights[kind]
        if log.amount is not None:
            amount = np.nan_to_num(_bounded(log.amount / self.weight_scale), nan=1)
            either_negative = (weight < 0) | (amount < 0)  # a return of -1 pieces is still a return
            weight = np.where(either_negative, -np.maximum(abs(weight), 1), weight * amount)
        if log.rating is not None:
            low = self._is_low(log.rating, beside_types=log.type_codes is not None)
            weight *= ~low  # arithmetic, as np.where is slow on a random mask
            weight -= low
        return EventLog(
            log.user_ids,
            log.item_ids,
            weight.astype(np.float32, copy=False),
            log.time,
            kind,
            np.zeros(size, np.uint32) if log.basket_ids is None else hash_baskets(log.basket_ids),
        )

    @cached_property
    def decisive(self) -> NDArray[np.bool_]:
        return np.array(event_types.decisive(self.event_weights))

    @cached_property
    def _spelling(self) -> DataSettings:
        return DataSettings(day_first=self.day_first, decimal_comma=self.decimal_comma)

    @cached_property
    def _type_weights(self) -> NDArray[np.float32]:
        """The last is for an event without a type."""
        return _bounded(np.array([*self.event_weights.values(), self.event_scale]) / self.event_scale)

    @cached_property
    def _kind_of(self) -> dict[str, int]:
        return {name_key(name): kind for kind, name in enumerate(self.event_weights)} | {event_types.UNTYPED: -1}

    def _kinds(self, log: RawLog, codes: NDArray[np.int32], column: str) -> NDArray[np.int16]:
        kinds = [self._kind_of.get(name_key(name)) for name in log.types]
        if None in kinds:
            unknown = [name for name, kind in zip(log.types, kinds, strict=True) if kind is None]
            raise event_types.unmapped(column, unknown, log.table_row(int(np.argmax(codes == kinds.index(None)))))
        return np.array(kinds, np.int16)[codes]

    def _is_low(self, rating: Floats, beside_types: bool) -> NDArray[np.bool_]:
        if self.like_threshold is None:
            if np.isnan(rating).all():
                return np.zeros(len(rating), np.bool_)
            raise InputError(
                "It has ratings, but the model was fitted without any and does not know their scale. "
                f"Leave the column out, or fit with {option('like_threshold')}."
            )
        low = rating < self.like_threshold
        # Logs with event types fill the rating of a view or a purchase with 0.
        return low & (rating != 0) if beside_types and self.like_threshold > 1 else low


def _like_threshold(ratings: Floats, column: str) -> float | None:
    """The start of the top quarter of the scale, if the ratings clearly lie on a usual one."""
    if not len(ratings) or np.isnan(high := np.fmax.reduce(ratings)):
        return None
    low = np.fmin.reduce(ratings)
    for smaller, top in zip((-np.inf, *_RATING_SCALES), _RATING_SCALES, strict=False):
        if LIKED_FROM * top <= high <= top and low >= LOWEST_RATING:
            # A few stray 10s do not make five stars a scale of ten.
            beyond_smaller = np.count_nonzero(ratings > smaller) / np.count_nonzero(ratings > 0)
            if beyond_smaller >= 0.05:
                return LIKED_FROM * top
    raise InputError(
        f"Column {column!r} has ratings from {low:g} to {high:g}, which is not clearly a scale up to 1, 5, 10 or 100. "
        f"Set {option('like_threshold')} to the lowest rating that is a like, or {option('rating_column')} to 'none'."
    )


def _event_weights(types: list[str], settings: DataSettings, with_ratings: bool) -> dict[str, float]:
    """The given weights, or else the usual ones, with the log's own types first."""
    weights = settings.event_weights or event_types.usual_weights(with_ratings)
    by_key = event_types.by_key(weights)
    if len(by_key) < len(weights):
        raise InputError(f"event_weights spells one type in two ways among {listed(list(weights))}. Keep one.")
    own = {name_key(name): name.strip().casefold() for name in types}
    if len(own) == 1 and not settings.event_weights:
        by_key.setdefault(next(iter(own)), 1.0)  # the only type there is has nothing to be weighed against
    given = {name_key(name): name for name in weights}
    names = own | given if settings.event_weights else own | given | own
    return {name: by_key[key] for key, name in names.items() if key in by_key}


def _typical(values: Floats) -> float:
    positive = values[values > 0]
    return float(np.quantile(positive, 0.5, method="lower", overwrite_input=True)) if len(positive) else 1.0


def _bounded(weights: Floats) -> NDArray[np.float32]:
    least, most = _WEIGHT_RANGE
    return np.asarray(np.sign(weights) * np.minimum(np.maximum(abs(weights), least), most), np.float32)
