"""A model's own data and the news, as one dataset to train on."""

from dataclasses import replace

import numpy as np

from nvhcf.data.dataset import Dataset
from nvhcf.data.events.rules import end_of_log
from nvhcf.data.schema import FeatureRows
from nvhcf.errors import InputError
from nvhcf.models.histories import events_in, joined
from nvhcf.runtime.members import Members
from nvhcf.runtime.state import News, State
from nvhcf.runtime.vocabulary import relearned

_DAY = 86_400.0


def extended(state: State, news: News) -> Dataset:
    """`state` is left as it is. Its users and items keep their rows."""
    log, schema, settings = news[0], state.schema, state.settings
    users, items = _described(state.users, news[1]), _described(state.items, news[2])
    events = events_in(*state.events.select())
    if log is not None and log.user_ids is not None and len(log):
        events = joined(events, state.timed(log).indexed(users.ids.add(log.user_ids), items.ids.add(log.item_ids)))

    rules = schema.rules
    if rules.reference_time is not None and not np.isnan(events.time).all():  # ages count back from the new end
        rules = replace(rules, reference_time=end_of_log(events.time, (settings.half_life_days or 0) * _DAY))
    encoders, rows = [], []
    for members, chosen in ((users, settings.user_types), (items, settings.item_types)):
        encoder = relearned(members.encoder, members.features(), chosen)
        table = encoder.typed(members.features())
        encoders.append(encoder)
        rows.append(FeatureRows(members.ids.series, table, encoder.transform(table, len(members.ids))))
    schema = replace(schema, rules=rules, user_encoder=encoders[0], item_encoder=encoders[1])

    feedback = schema.feedback(events, len(users.ids), len(items.ids))
    report = state.report.recounted(feedback, len(events))
    if not report.liked_pairs:
        raise InputError("No event is a like, so there is nothing to learn. Give fit_partial some events.")
    guest_events = events_in(*state.scorer.interactions.guest_events.select())
    return Dataset(schema, users.ids, items.ids, events, feedback, rows[0], rows[1], report, guest_events)


def _described(members: Members, given: FeatureRows | None) -> Members:
    copy = Members(members.ids.copy(), members.features(), members.encoder)
    if given is not None and len(given.ids):
        table, _ = copy.merged(given)
        copy.put(copy.ids.add(given.ids), table)
    return copy
