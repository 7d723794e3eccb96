"""Facts about the user, by which the ranker tells how far to trust each of the other signals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained
from nvhcf.models.hybrid.terms import OfUsers, Term
from nvhcf.models.hybrid.views import UserViews

_HOUR = 3600.0


@dataclass
class Activity(Signal):
    name = "activity"

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self:
        return cls()

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        terms: list[Term] = [OfUsers(["user_likes"], [np.log1p(users.count)])]
        if context.data.clock.is_timed:
            line, floor = users.batch.timeline, context.config.trend.age_floor
            facts = _facts(
                line.indptr,
                line.time,
                line.position,
                line.moment,
                *users.now,
                floor,
                context.config.trend.half_lives[2],
            )
            terms.append(
                OfUsers(
                    ["idle", "idle_hours", "tenure", "last_size", "last_gap", "moments", "recent_likes"], list(facts)
                )
            )
        return terms


@kernel
def _facts(
    indptr: Ints,
    time: Array,
    position: Floats,
    moment: Ints,
    now: Array,
    now_position: Floats,
    floor: float,
    recent: float,
) -> Floats:
    facts = np.zeros((7, len(now)), np.float32)
    for user in range(len(now)):
        first, last = indptr[user], indptr[user + 1] - 1
        if last < first:
            continue
        earlier = last
        while earlier >= first and moment[earlier] == moment[last]:
            earlier -= 1
        facts[0, user] = np.log1p(max(now_position[user] - position[last], 0) / floor)
        facts[1, user] = np.log1p(np.fmax(now[user] - time[last], 0) / _HOUR)
        facts[2, user] = np.log1p(max(now_position[user] - position[first], 0) / floor)
        facts[3, user] = np.log(last - earlier)
        facts[4, user] = np.log1p(np.fmax(time[last] - time[max(earlier, first)], 0) / 60)
        facts[5, user] = np.log(moment[last] + 2)
        facts[6, user] = np.log1p((now_position[user] - position[first : last + 1] < recent).sum())
    return facts
