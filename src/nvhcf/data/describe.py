"""Putting into words what was made of each table."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from nvhcf.data.columns import Role, Side
from nvhcf.data.events.fitting import FittedLog
from nvhcf.data.events.logs import Floats
from nvhcf.data.features.catalogue import KeyedTable
from nvhcf.data.features.types import ColumnReport
from nvhcf.data.files.layout import count
from nvhcf.data.report import ColumnUse, TableReport


def describe_log(fitted: FittedLog, features: dict[Side, list[str]], half_life: float | None) -> TableReport:
    source, log, rules = fitted.source, fitted.raw, fitted.rules
    uses: dict[Role, tuple[str, str]] = {side: (f"{side} id", _ids(ids.distinct)) for side, ids in fitted.ids.items()}
    if log.rating is not None:
        likes = "" if rules.like_threshold is None else f"; {rules.like_threshold:g} and above is a like"
        marks = [mark for mark in rules.unrated if (log.rating == mark).any()]
        unrated = "".join(f"; {mark:g} is not rated" for mark in marks)
        uses["rating"] = "rating", _span(log.rating) + likes + unrated + _blanks(log.rating, "count as plain events")
    if log.amount is not None:
        uses["weight"] = "weight", f"{_span(log.amount)}; {rules.weight_scale:g} is an ordinary event"
    if log.type_codes is not None:
        counts = zip(rules.event_weights.items(), np.bincount(fitted.events.kind + 1)[1:].tolist(), strict=False)
        uses["event"] = "event type", ", ".join(f"{name} = {weight:g} ({n:,})" for (name, weight), n in counts if n)
    if rules.columns.get("timestamp"):
        decay = f"; half-life {half_life:g} days" if half_life else ""
        blanks = _blanks(log.time, "count as fresh" if half_life else "have no known time")
        uses["timestamp"] = "time", _span(log.time, as_dates=True) + decay + blanks

    if log.basket_ids is not None:
        uses["basket"] = "basket", f"{log.basket_ids.drop_nulls().n_unique():,} distinct"

    by_column = {rules.columns[role]: use for role, use in uses.items()}
    by_column |= {name: (f"{side} feature", "") for side, names in features.items() for name in names}
    columns = [ColumnUse(name, *by_column.get(name, ("left out", "no role in a log"))) for name in source.frame.columns]
    notes = source.notes + [f"left out {count(log.left_out, 'row')} without a user or an item"] * bool(log.left_out)
    if log.user_ids is not None and (guests := log.user_ids.null_count()):
        notes.append(f"{count(guests, 'line')} without a user count by their basket, and make no user")
    return TableReport("events", source.name, source.format, len(source.frame), columns, notes)


def describe_features(
    table: KeyedTable, side: Side, names: list[str], reports: list[ColumnReport], matched: int, logged: int
) -> TableReport:
    """`names` are the table's columns as the encoder knows them."""
    by_name = {report.name: report for report in reports}
    columns = [ColumnUse(table.key, f"{side} id", _ids(table.ids))]
    for report in (by_name[name] for name in names):
        unwanted = report.left_out and report.type == "filter"
        columns.append(
            ColumnUse(report.name, "filter only" if unwanted else report.type, report.left_out or report.detail)
        )
    notes = [
        *(["folded from the log: each id's commonest value"] if table.from_log else table.source.notes),
        *[f"left out {count(table.without_id, 'row')} without an id"] * bool(table.without_id),
        f"describes {matched:,} of the log's {count(logged, side)} ({matched / logged:.0%}), "
        f"and {len(table.ids) - matched:,} without events",
    ]
    return TableReport(f"{side}s", table.source.name, table.source.format, len(table.source.frame), columns, notes)


def _ids(distinct: pl.Series) -> str:
    return f"{len(distinct):,} distinct, {'integers' if distinct.dtype.is_integer() else 'text'}"


def _span(values: Floats, as_dates: bool = False) -> str:
    ends = [float(np.fmin.reduce(values)), float(np.fmax.reduce(values))]
    return "empty" if np.isnan(ends[0]) else " to ".join(_date(end) if as_dates else f"{end:g}" for end in ends)


def _date(seconds: float) -> str:
    return f"{datetime(1970, 1, 1) + timedelta(seconds=min(max(seconds, -6e10), 2.534e11)):%Y-%m-%d}"


def _blanks(values: Floats, meaning: str) -> str:
    blanks = np.count_nonzero(np.isnan(values))
    return f"; {blanks:,} empty, which {meaning}" if blanks else ""
