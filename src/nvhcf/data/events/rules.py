"""The rules that turn the rows of a log into weighted events. Fixed at fit, they hold for every later table."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.data.columns import Role, find, listed, name_key, says
from nvhcf.data.events import types as event_types
from nvhcf.data.events.arrays import EventLog
from nvhcf.data.events.baskets import hash_baskets
from nvhcf.data.events.cleaning import Cleaning
from nvhcf.data.events.identities import refuse_rounded
from nvhcf.data.events.logs import Floats, RawLog, parse_log
from nvhcf.data.events.names import QUANTITY
from nvhcf.data.events.ratings import like_threshold, unrated_marks
from nvhcf.data.events.roles import LOG_ROLES
from nvhcf.data.faults import BadValues, Fault
from nvhcf.data.files.layout import Source, count
from nvhcf.data.settings import DataSettings, option
from nvhcf.data.values import is_day_first, uses_decimal_comma
from nvhcf.errors import DataWarning, InputError

Weights = NDArray[np.float32]

DAY = 86_400.0
_WEIGHT_RANGE = 1e-12, 1e12  # keeps every weight, and every sum of them, inside float32
_EVERYTHING = 1e6  # the weight of a dislike among returns: more than anyone has bought


@dataclass(frozen=True)
class EventRules:
    """The defaults are those of model files of format 1, which lack these fields and read tables without them."""

    columns: dict[Role, str | None]  # None for a role that stays unused
    like_threshold: float | None
    weight_scale: float  # the weight column's value for an ordinary event
    event_weights: dict[str, float]
    event_scale: float  # the type weight of an ordinary event
    reference_time: float | None  # ages count back from here
    day_first: bool | None
    decimal_comma: bool | None
    has_untyped: bool = False  # the log has types, but not for all of its events
    cleaning: Cleaning | None = None
    unrated: list[float] = field(default_factory=list)  # ratings that stand for none
    subtracts_returns: bool = False  # or else any return is a dislike
    has_quantity: bool = False  # the weight counts pieces, so a negative one is a return

    @classmethod
    def fit(
        cls, source: Source, columns: dict[Role, str | None], settings: DataSettings, cleaning: Cleaning
    ) -> tuple[Self, RawLog]:
        """`source` has had its `cleaning`."""
        used = {role: name for role, name in columns.items() if name}
        has_quantity = says(used.get("weight", ""), QUANTITY)
        log = parse_log(source, used, settings, guests=True, quantity=has_quantity)

        threshold = settings.like_threshold
        unrated = [] if settings.unrated_value is None else [settings.unrated_value]
        if log.rating is not None:
            ratings = log.rating[log.rating != unrated[0]] if unrated else log.rating
            threshold = like_threshold(ratings, used["rating"]) if threshold is None else threshold
            unrated = unrated or unrated_marks(ratings, threshold or 0)

        types = [name for name in log.types if name_key(name) != event_types.UNTYPED]
        weights = _event_weights(types, settings, with_ratings=log.rating is not None)
        event_scale = 1.0
        if log.type_codes is not None:
            by_key = event_types.by_key(weights) | {event_types.UNTYPED: 1.0}
            event_scale = _typical(np.array([by_key.get(name_key(name), 0) for name in log.types])[log.type_codes])

        text = {role: column for role, name in used.items() if (column := source.frame[name]).dtype == pl.String}
        day_first, decimal_comma = settings.day_first, settings.decimal_comma
        if day_first is None and "timestamp" in text:
            day_first = is_day_first(text["timestamp"].filter(text["timestamp"].str.contains(r"^\s*\d\d?[-/.]")))
        if decimal_comma is None and "weight" in text:
            decimal_comma = uses_decimal_comma(text["weight"].filter(text["weight"].str.contains("[.,]")))
        rules = cls(
            columns=columns,
            like_threshold=threshold,
            weight_scale=1.0 if log.amount is None else _typical(log.amount),
            event_weights=weights,
            event_scale=event_scale,
            reference_time=end_of_log(log.time, settings.half_life_days * DAY) if settings.half_life_days else None,
            day_first=day_first,
            decimal_comma=decimal_comma,
            has_untyped=len(types) < len(log.types),
            cleaning=cleaning,
            unrated=unrated,
            subtracts_returns=True,
            has_quantity=has_quantity,
        )
        return rules, log

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"event_weights": [*map(list, self.event_weights.items())]}  # their order matters

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        cleaning = Cleaning(**state["cleaning"]) if state.get("cleaning") else None
        return cls(**{**state, "event_weights": dict(state["event_weights"]), "cleaning": cleaning})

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
        """A later table, in which an empty column is none and an empty event type is an event without one."""
        columns = self.locate(source, LOG_ROLES, ("user", "item") if need_user else ("item",))
        frame = source.frame
        for role in ("event", "weight"):
            if role in columns and frame[columns[role]].null_count() == len(frame):
                del columns[role]
        source = self.cleaning.apply(source, columns) if self.cleaning else source
        if "event" in columns and (events := source.frame[columns["event"]]).has_nulls():
            filled = events.cast(pl.String).fill_null(event_types.UNTYPED)
            source = replace(source, frame=source.frame.with_columns(filled))
        log = self.parse(source, columns)
        if self.cleaning:
            for ids in (log.user_ids, log.item_ids):
                if ids is not None:
                    refuse_rounded(ids)
        if log.left_out:
            message = f"{source.name}: Left out {count(log.left_out, 'row')} without a user or an item."
            warnings.warn(message, DataWarning, stacklevel=2)
        return self.weigh(log, columns.get("event", ""))

    def parse(self, source: Source, columns: Mapping[Role, str], *, guests: bool = False) -> RawLog:
        quantity = self.has_quantity and columns.get("weight") == self.columns.get("weight")
        return parse_log(source, columns, self._spelling, guests=guests, quantity=quantity)

    def weigh(self, log: RawLog, event_column: str) -> EventLog:
        size = len(log.item_ids)
        weight = np.ones(size, np.float32)
        kind = np.full(size, -1, np.int16)
        if log.type_codes is not None:
            kind = self._kinds(log, log.type_codes, event_column)
            weight = self._type_weights[kind]
        if log.amount is not None:
            weight = self._scaled(weight, kind, np.nan_to_num(_bounded(log.amount / self.weight_scale), nan=1))
        elif self.subtracts_returns and log.type_codes is not None:
            weight = np.where(self._type_weights < 0, -self._negative_units, self._type_weights)[kind]
        if log.rating is not None:
            low = self._is_low(log.rating, beside_types=log.type_codes is not None)
            weight *= ~low  # arithmetic, as np.where is slow on a random mask
            weight -= low * np.float32(_EVERYTHING) if self.has_quantity else low
        baskets = np.zeros(size, np.uint32) if log.basket_ids is None else hash_baskets(log.basket_ids)
        return EventLog(log.user_ids, log.item_ids, weight.astype(np.float32, copy=False), log.time, kind, baskets)

    def amounts(self, weight: Weights, kind: NDArray[np.int16]) -> Floats:
        """The inverse of `weigh`: the values of a weight column that give events of these kinds these weights."""
        unit = np.where(weight < 0, self._negative_units[kind], self._type_weights[kind]).astype(np.float64)
        return np.divide(weight, unit, out=np.ones(len(weight)), where=unit != 0) * self.weight_scale

    @cached_property
    def decisive(self) -> NDArray[np.bool_]:
        return np.array(event_types.decisive(self.event_weights))

    @cached_property
    def returns(self) -> NDArray[np.bool_]:
        """For each type, and last for none: whether a negative event of it takes back only so many pieces."""
        weights = self.event_weights.items()
        by_type = [event_types.is_return(name) if weight < 0 else self.has_quantity for name, weight in weights]
        return np.logical_and([*by_type, self.has_quantity], self.subtracts_returns).astype(np.bool_)

    @cached_property
    def _spelling(self) -> DataSettings:
        return DataSettings(day_first=self.day_first, decimal_comma=self.decimal_comma)

    @cached_property
    def _type_weights(self) -> Weights:
        """The last is for an event without a type."""
        return _bounded(np.array([*self.event_weights.values(), self.event_scale]) / self.event_scale)

    @cached_property
    def _negative_units(self) -> Weights:
        """What one negative event of each kind weighs. A returned piece weighs as much as a bought one."""
        units = np.maximum(abs(self._type_weights), 1)
        units[:-1][self.returns[:-1]] = self._type_weights.max()
        return units

    @cached_property
    def _kind_of(self) -> dict[str, int]:
        return {name_key(name): kind for kind, name in enumerate(self.event_weights)} | {event_types.UNTYPED: -1}

    def _scaled(self, weight: Weights, kind: NDArray[np.int16], amount: Weights) -> Weights:
        is_negative = (weight < 0) | (amount < 0)  # a return of -1 pieces is still a return
        if not is_negative.any():
            return weight * amount
        pieces = np.where(amount == 0, 1, abs(amount)) if self.subtracts_returns else 1
        return np.where(is_negative, -self._negative_units[kind] * pieces, weight * amount)

    def _kinds(self, log: RawLog, codes: NDArray[np.int32], column: str) -> NDArray[np.int16]:
        kinds = [self._kind(name) for name in log.types]
        if None in kinds:
            unknown = [name for name, kind in zip(log.types, kinds, strict=True) if kind is None]
            row = log.table_row(int(np.argmax(codes == kinds.index(None))))
            problem = (
                f"is an event type without a weight{f', as are {listed(unknown[1:])}' if unknown[1:] else ''}. "
                "Give every type one with event_weights (--event-weights view=1,return=-1; 0 means only seen), "
                f"or set {option('event_column')} to 'none'."
            )
            raise BadValues([Fault(column, row, unknown[0], problem)])
        return np.array(kinds, np.int16)[codes]

    def _kind(self, name: str) -> int | None:
        if (kind := self._kind_of.get(name_key(name))) is None and self.cleaning:
            return self._kind_of.get(name_key(event_types.usual_type(name) or name))
        return kind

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
        for mark in self.unrated + [0] * (beside_types and self.like_threshold > 1):
            low &= rating != mark
        return low


def end_of_log(times: Floats, slack: float) -> float | None:
    """The time at which a log ends, whatever few rows are dated far ahead. None if it has no times.

    A row is far ahead if it comes `slack` seconds, and six times as long as the log's pace would have it, after the
    95th or the 99th percentile.
    """
    times = times[~np.isnan(times)]
    if not len(times):
        return None
    p85, p95, p97, p99 = np.quantile(times, [0.85, 0.95, 0.97, 0.99], method="higher")
    fence = min(p95 + 3 * (p95 - p85), p99 + 3 * (p99 - p97)) + slack
    return float(np.quantile(times[times <= fence], 0.999, method="higher"))


def _event_weights(types: list[str], settings: DataSettings, with_ratings: bool) -> dict[str, float]:
    """The given weights, or else the usual ones, with the log's own types first."""
    weights = settings.event_weights or event_types.usual_weights(with_ratings)
    by_key = event_types.by_key(weights)
    if len(by_key) < len(weights):
        raise InputError(f"event_weights spells one type in two ways among {listed(list(weights))}. Keep one.")
    own = {name_key(name): name.strip().casefold() for name in types}
    if not settings.event_weights:
        for name, usual in zip(types, event_types.usual_types(types), strict=True):
            if usual in weights:
                by_key.setdefault(name_key(name), weights[usual])
        if len(own) == 1:
            by_key.setdefault(next(iter(own)), 1.0)  # the only type there is has nothing to be weighed against
    given = {name_key(name): name for name in weights}
    names = own | given if settings.event_weights else own | given | own
    return {name: by_key[key] for key, name in names.items() if key in by_key}


def _typical(values: Floats) -> float:
    positive = values[values > 0]
    return float(np.quantile(positive, 0.5, method="lower", overwrite_input=True)) if len(positive) else 1.0


def _bounded(weights: Floats) -> Weights:
    least, most = _WEIGHT_RANGE
    return np.asarray(np.sign(weights) * np.minimum(np.maximum(abs(weights), least), most), np.float32)
