"""How often and how lately this user has had this item."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained
from nvhcf.models.hybrid.terms import Lookup, Term
from nvhcf.models.hybrid.views import Links, UserViews

_HOUR = 3600.0
_COLUMNS = (
    "own_priority",  # among the user's own items, for retrieval
    "own",
    "own_count",
    "own_weight",  # of its strongest event
    "own_steps",  # the moments since its last event, and
    "own_hours",  # the time
    "own_due",  # that time over the usual time between its events
    "own_span",  # the time from its first event to its last
    "own_share",  # of the user's moments
    "own_follows",  # how often it has come straight after the user's present item
    "own_lately",  # its events, fading fast, and
    "own_slowly",  # slowly
)


@dataclass
class OwnHistory(Signal):
    name = "own_history"
    reason = "repeat"

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        return cls() if context.has_repeats else None

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        line, (indptr, items, views) = users.batch.timeline, users.history
        half_lives = np.array(context.config.trend.half_lives[1::2])
        events = line.indptr, line.like, line.weight, line.time, line.position, line.moment
        own = _describe(indptr, *events, *users.now, half_lives)
        own[:, 0] = own[:, 2] + views.sum(axis=1)
        values = np.hstack([own, np.log1p(10 * views[:, 1:])])
        columns = [*_COLUMNS, *(f"own_{view}" for view in range(1, views.shape[1]))]
        return [Lookup(columns, Links(indptr, items, values), context.data.n_items, context.config.retrieval.own)]


@kernel
def _describe(
    like_indptr: Ints,
    indptr: Ints,
    like: Ints,
    weight: Floats,
    time: Array,
    position: Floats,
    moment: Ints,
    now: Array,
    now_position: Floats,
    half_lives: Array,
) -> Floats:
    """Likes x `_COLUMNS`, but for the first."""
    values = np.zeros((like_indptr[-1], len(_COLUMNS)), np.float32)
    count = np.zeros(like_indptr[-1], np.int32)
    first, last = np.zeros(like_indptr[-1], np.int64), np.zeros(like_indptr[-1], np.int64)
    for user in range(len(now)):
        for event in range(indptr[user], indptr[user + 1]):
            entry = like_indptr[user] + like[event]
            first[entry] = first[entry] if count[entry] else event
            last[entry] = event
            count[entry] += 1
            values[entry, 3] = max(values[entry, 3], weight[event])
            if event > indptr[user] and moment[event - 1] < moment[event]:
                values[entry, 9] += like[event - 1] == like[indptr[user + 1] - 1]
            for speed in range(2):
                values[entry, 10 + speed] += np.exp2(min(position[event] - now_position[user], 0) / half_lives[speed])
        for entry in range(like_indptr[user], like_indptr[user + 1]):
            since = np.fmax(now[user] - time[last[entry]], 0) / _HOUR
            span = np.fmax(time[last[entry]] - time[first[entry]], 0) / _HOUR
            values[entry, 1] = 1
            values[entry, 2] = np.log(count[entry])
            values[entry, 3] = np.log(values[entry, 3])
            values[entry, 4] = np.log1p(moment[indptr[user + 1] - 1] - moment[last[entry]])
            values[entry, 5] = np.log1p(since)
            if count[entry] > 1:  # the time since the last one, over the usual time between them
                values[entry, 6] = np.log((since + 1) / (span / (count[entry] - 1) + 1))
            values[entry, 7] = np.log1p(span)
            values[entry, 8] = np.log1p(100 * count[entry] / (moment[indptr[user + 1] - 1] + 4))
            for column in range(9, 12):
                values[entry, column] = np.log1p(5 * values[entry, column])
    return values
