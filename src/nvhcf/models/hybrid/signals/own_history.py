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
_COLUMNS = ("own_priority", "own", "own_count", "own_weight", "own_steps", "own_hours", "own_due", "own_span")


@dataclass
class OwnHistory(Signal):
    name = "own_history"
    reason = "repeat"

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        return cls() if context.has_repeats else None

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        line, (indptr, items, views) = users.batch.timeline, users.history
        own = _describe(indptr, line.indptr, line.like, line.weight, line.time, line.moment, users.now[0])
        own[:, 0] = own[:, 2] + views.sum(axis=1)
        values = np.hstack([own, np.log1p(10 * views[:, 1:])])
        columns = [*_COLUMNS, *(f"own_{view}" for view in range(1, views.shape[1]))]
        return [Lookup(columns, Links(indptr, items, values), context.data.n_items, context.config.retrieval.own)]


@kernel
def _describe(
    like_indptr: Ints, indptr: Ints, like: Ints, weight: Floats, time: Array, moment: Ints, now: Array
) -> Floats:
    """Likes x `_COLUMNS`, but for the first."""
    values = np.zeros((like_indptr[-1], 8), np.float32)
    count = np.zeros(like_indptr[-1], np.int32)
    first, last = np.zeros(like_indptr[-1], np.int64), np.zeros(like_indptr[-1], np.int64)
    for user in range(len(now)):
        for event in range(indptr[user], indptr[user + 1]):
            entry = like_indptr[user] + like[event]
            first[entry] = first[entry] if count[entry] else event
            last[entry] = event
            count[entry] += 1
            values[entry, 3] = max(values[entry, 3], weight[event])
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
    return values
