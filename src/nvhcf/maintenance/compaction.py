"""Dropping from a journal what the user's tables hold, going by a model that was trained on them."""

from datetime import UTC, datetime

import polars as pl

from nvhcf.journal.combining import combine_features
from nvhcf.journal.records import EXISTS, LOGGED, SIDES, Changes, Claim, Value
from nvhcf.journal.writer import Journal
from nvhcf.runtime.recommender import NVHCF
from nvhcf.runtime.replay import Follower
from nvhcf.runtime.view import ModelView


def compact(model: NVHCF, journal: Journal, before: datetime | None = None) -> tuple[int, int]:
    """Also drops all that arrived `before`. Returns the numbers of events and of feature rows concerned.

    A model with a bookmark holds entries that no table does, so only those go that were noted as logged. What a table
    has of a removed id never counts, so all that it has gained since coming back stays. This changes `model`.
    """
    view = ModelView(model)
    changes = journal.changes()
    events = changes.events
    claims: list[Claim] = []
    if (position := view.position_in(journal.id)) is None:
        values = _agreeing(view, changes)
        logged, claims = Follower(view, journal).held.select_droppable(set(events["position"]))
    else:
        values = [value for value in changes.values if value.source == LOGGED and value.position <= position]
        logged = events.filter(pl.col("logged"), pl.col("position") <= position)["position"].to_list()

    if before:
        cutoff = before.replace(tzinfo=before.tzinfo or UTC).timestamp()
        returned = changes.removals.among("user", events["user"].unique())
        old = events.filter(pl.col("received") < cutoff, ~pl.col("user").is_in(list(returned)))
        logged += old["position"].to_list()
        early = [value for value in changes.values if value.received < cutoff]
        values += [value for value in early if not changes.removals.among(value.side, [value.id])]
    journal.drop(logged, values, claims)
    journal.wipe(however_long=True)
    return len(set(logged)), len({(value.side, value.id) for value in values if value.name != EXISTS})


def _agreeing(view: ModelView, changes: Changes) -> list[Value]:
    agreeing = []
    for side in SIDES:
        members = view.members(side)
        agreeing += combine_features(side, members.table(), members.encoder, changes, changes.values).logged
    return agreeing
