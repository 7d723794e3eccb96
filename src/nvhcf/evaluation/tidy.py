"""Whatever `fit` takes, as plain frames that can be split by rows and then read again from scratch."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from nvhcf.data.columns import Side, named
from nvhcf.data.dataset import Dataset, read_dataset
from nvhcf.data.events.logs import parse_log, read_log
from nvhcf.data.events.roles import ROLES
from nvhcf.data.features.catalogue import combine, read_keyed
from nvhcf.data.files.tables import Table, Tables
from nvhcf.data.ids import IdMap
from nvhcf.data.report import DataReport
from nvhcf.data.values import as_times
from nvhcf.settings import Settings

_FEWEST_RATINGS = 100  # a lone star would pass for the top of a scale from 0 to 1


@dataclass(frozen=True)
class Tidy:
    """Values are parsed and nothing is judged or encoded. Only `is_like`, for choosing what to hold out, saw it all."""

    tables: Tables
    settings: Settings  # the caller's, with the columns as they are now called
    report: DataReport

    @classmethod
    def read(cls, interactions: Table, user_features: Table, item_features: Table, settings: Settings) -> Self:
        whole = read_dataset(
            interactions, user_features, item_features, settings.model_copy(update={"text_model": None})
        )
        log = _log(interactions, whole)
        users, user_settings = _features(user_features, "user", whole.users, whole)
        items, item_settings = _features(item_features, "item", whole.items, whole)
        roles = {f"{role}_column": log[role].name if role in log else "none" for role in ROLES}
        changes = roles | user_settings | item_settings | {"event_header": None}
        events = pl.DataFrame(list(log.values())).with_columns(is_like=whole.events.weight > 0)
        return cls(Tables(events, users, items), settings.model_copy(update=changes), whole.report)

    def part(self, tables: Tables) -> Self:
        """Some of the events. If too few are rated to show the scale of the ratings, the whole log gives it."""
        settings, events = self.settings, tables.events
        if "rating" in events.columns and (events["rating"] != 0).sum() < _FEWEST_RATINGS:
            settings = settings.model_copy(update={"like_threshold": self.report.like_threshold})
        return replace(self, tables=tables, settings=settings)


def _log(interactions: Table, whole: Dataset) -> dict[str, pl.Series]:
    """The column for each role that has one."""
    settings, events = whole.schema.settings, whole.events
    columns = {role: name for role, name in whole.schema.rules.columns.items() if name}
    columns.pop("timestamp", None)  # parsed already
    raw = parse_log(read_log(interactions, settings), columns, settings)
    log = {"user": whole.users.take(events.user), "item": whole.items.take(events.item)}
    if raw.rating is not None:
        log["rating"] = pl.Series("rating", raw.rating, nan_to_null=True)
    if raw.amount is not None:  # only a quantity may be blank
        log["weight"] = pl.Series("quantity" if np.isnan(raw.amount).any() else "weight", raw.amount, nan_to_null=True)
    if raw.type_codes is not None:
        log["event"] = pl.Series("event", raw.types).gather(raw.type_codes)
    if not np.isnan(events.time).all():
        log["timestamp"] = as_times(events.time)
    return log


def _features(given: Table, side: Side, ids: IdMap, whole: Dataset) -> tuple[pl.DataFrame | None, dict[str, Any]]:
    """One side's tables as one, and the settings that read it."""
    if given is None or (isinstance(given, list | tuple) and not given):
        return None, {}
    key, settings = f"{side}_id", whole.schema.settings
    chosen = getattr(settings, f"{side}_types")
    logged = ids.take(np.unique(getattr(whole.events, side)))
    tables = read_keyed(given, side, settings, whole.schema.keys[side][:1], chosen, logged)
    described = IdMap(ids.take(np.unique(np.concatenate([ids.lookup(table.ids) for table in tables]))))
    frame, names = combine(tables, described)
    types = {own[name]: "tags" for table, own in zip(tables, names, strict=True) for name in table.gathered}
    types |= {named(frame.columns, name) or name: type_ for name, type_ in chosen.items()}
    if key in frame.columns:  # a mere feature of that name, in a table with another key
        frame, types = (
            frame.rename({key: f"{key} (2)"}),
            {f"{key} (2)" if name == key else name: types[name] for name in types},
        )
    reading = {f"{side}_key": key, f"{side}_header": None, f"{side}_types": types}
    return pl.DataFrame([described.series.alias(key), *frame]), reading
