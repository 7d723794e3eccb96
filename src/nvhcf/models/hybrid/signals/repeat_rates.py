"""How often people have an item again, and how given the user is to repeats."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.fields import ByItem
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained, Values
from nvhcf.models.hybrid.terms import OfUsers, Term
from nvhcf.models.hybrid.views import UserViews
from nvhcf.models.interactions import Change, UserBatch


@dataclass
class RepeatRates(Signal):
    name = "repeat_rates"

    tally: ByItem  # its users, those of them who have had it again, and all its repeats
    usual_rate: float  # the share of all likes that were had again

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        if not context.has_repeats:
            return None
        signal = cls(np.zeros((context.data.n_items, 3), np.float32), 0)
        for users in context.data.everyone():
            signal._count(users, sign=1)
        likes, repeated, _ = signal.tally.sum(axis=0, dtype=np.float64).tolist()
        signal.usual_rate = (repeated + 1) / (likes + 1)
        return signal

    def update(self, context: Context, change: Change) -> None:
        self._count(change.before, sign=-1)
        self._count(change.after, sign=1)

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        return [OfUsers(["user_repeats"], [np.log((users.batch.timeline.lengths + 1) / (users.count + 1))])]

    def item_values(self, context: Context, items: Ints) -> Values:
        likes, repeated, repeats = self.tally[items].T
        prior = context.config.repeat_prior
        rate = (repeated + prior * self.usual_rate) / (likes + prior)
        return {"item_repeat_rate": np.log(rate), "item_repeats": np.log1p(repeats / (likes + prior))}

    def _count(self, users: UserBatch, sign: int) -> None:
        line = users.timeline
        _tally(line.indptr, line.item, line.like, sign, self.tally)


@kernel
def _tally(indptr: Ints, item: Ints, like: Ints, sign: int, tally: Floats) -> None:
    for user in range(len(indptr) - 1):
        if indptr[user + 1] - indptr[user] < 2:  # a passer-by has had no chance to repeat
            continue
        had = np.zeros(indptr[user + 1] - indptr[user], np.int32)
        for event in range(indptr[user], indptr[user + 1]):
            times = had[like[event]]
            tally[item[event], 0] += sign * (times == 0)
            tally[item[event], 1] += sign * (times == 1)
            tally[item[event], 2] += sign * (times > 0)
            had[like[event]] += 1
