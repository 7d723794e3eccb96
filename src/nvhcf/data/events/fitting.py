"""The log of a fit: its roles are found, its rules fixed and its ids numbered."""

from dataclasses import dataclass, replace

from nvhcf.data.columns import SIDES, Role, Side, listed
from nvhcf.data.events.arrays import EventLog
from nvhcf.data.events.cleaning import Cleaning
from nvhcf.data.events.identities import Numbered, find_placeholders, number_ids, placeholders_among
from nvhcf.data.events.logs import RawLog, read_log
from nvhcf.data.events.roles import assign_roles
from nvhcf.data.events.rules import EventRules
from nvhcf.data.files.frames import is_sparse
from nvhcf.data.files.layout import Source
from nvhcf.data.files.tables import Table, blaming
from nvhcf.data.settings import DataSettings, option
from nvhcf.data.threads import spread
from nvhcf.errors import InputError

_MATRIX = {"user_column": "user_id", "item_column": "item_id", "weight_column": "weight"}


@dataclass(frozen=True)
class FittedLog:
    source: Source  # cleaned
    rules: EventRules
    raw: RawLog
    events: EventLog  # a guest's line has a null user
    ids: dict[Side, Numbered]

    @property
    def columns(self) -> dict[Role, str]:
        return {role: name for role, name in self.rules.columns.items() if name}


def fit_log(interactions: Table, settings: DataSettings, cautions: list[str]) -> FittedLog:
    source = read_log(interactions, settings)
    if is_sparse(interactions):
        settings = settings.model_copy(update=_MATRIX | {"user_placeholders": (), "item_placeholders": ()})
    with blaming(source):
        if source.frame.is_empty():
            raise InputError("It has no events. Give a table with a row for each event.")
        cautions_before: list[str] = []
        log = _read(source, settings, {}, cautions_before)
        placeholders = {side: find_placeholders(log.ids[side], side, settings) for side in SIDES}
        present = {side: placeholders_among(log.ids[side].distinct, placeholders[side]) for side in SIDES}
        if not any(present.values()):
            cautions += cautions_before
            assert log.rules.cleaning is not None
            cleaning = replace(log.rules.cleaning, placeholders=placeholders)
            return replace(log, rules=replace(log.rules, cleaning=cleaning))
        cautions += [
            f"{source.name}: Read {listed(ids)} in column {log.columns[side]!r} as no {side}. "
            f"If that is a real id, set {option(f'{side}_placeholders')} to 'none'."
            for side, ids in present.items()
            if ids
        ]
        return _read(source, settings, placeholders, cautions)


def _read(
    source: Source, settings: DataSettings, placeholders: dict[Side, list[str]], cautions: list[str]
) -> FittedLog:
    roles = assign_roles(source.frame, settings, cautions)
    used = {role: name for role, name in roles.items() if name}
    cleaning = replace(Cleaning.fit(source.frame, used, settings), placeholders=placeholders)
    source = cleaning.apply(source, used)
    rules, raw = EventRules.fit(source, roles, settings, cleaning)
    events = rules.weigh(raw, used.get("event", ""))
    if events.user_ids is None or not events.user_ids.count():
        raise InputError(f"No row has both a user in {roles['user']!r} and an item in {roles['item']!r}.")
    users, items = spread(number_ids, (events.user_ids, events.item_ids), len(events))
    return FittedLog(source, rules, raw, events, {"user": users, "item": items})
