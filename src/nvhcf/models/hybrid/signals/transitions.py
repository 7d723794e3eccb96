"""Sequential rules (Ludewig and Jannach 2018): what people have soon after an item, and with it."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.fields import ByItem, ItemsByItems
from nvhcf.models.histories import NO_MOMENT, Timeline
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained
from nvhcf.models.hybrid.terms import Term, Walk, scratch
from nvhcf.models.hybrid.views import UserViews
from nvhcf.models.interactions import Change, UserBatch
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.heap import replace_worst
from nvhcf.sparse.rows import Rows

_ITEMS_A_TASK = 1024
_LARGEST_EXPONENT = 60
_ROUNDING = 1e-4  # a count that subtraction leaves at under this share of itself is gone


@dataclass
class Transitions(Signal):
    """A pair of events d moments apart adds 1 / d, divided by the root of each moment's size. Later pairs add more.

    Each item keeps its largest counts, and the total of all.
    """

    looks_ahead: ClassVar[bool]  # or else it keeps to an event's own moment

    counts: ItemsByItems
    totals: ByItem

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        data = context.data
        has_moments = data.clock.is_timed or (data.has_baskets and not cls.looks_ahead)
        if not (has_moments and context.settings.neighbours):
            return None
        signal = cls(Rows.empty(data.n_items), np.zeros(data.n_items, np.float32))
        for users in data.everyone():
            signal.add_guests(context, users)
        return signal

    def update(self, context: Context, change: Change) -> None:
        before, after = change.before.timeline, change.after.timeline
        first_changed = _first_changed(
            before.indptr, before.item, before.moment, after.indptr, after.item, after.moment
        )
        self._count(context, before, first_changed, sign=-1)
        self._count(context, after, first_changed, sign=1)

    def add_guests(self, context: Context, guests: UserBatch) -> None:
        self._count(context, guests.timeline, np.zeros(len(guests), np.int32), sign=1)

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        config, links = context.config, users.transition_links
        shrinkage = config.transitions.shrinkage * float(self._recency(context, context.data.clock.position))
        weights: Array = links.weights / (self.totals[links.targets, None] + shrinkage)
        links = links._replace(weights=weights)
        columns = [f"{self.name}_{view}" for view in range(links.weights.shape[1])]
        return [
            Walk(
                columns,
                links,
                self.counts,
                len(self.totals),
                config.transitions.floor,
                config.retrieval.graph,
                config.retrieval.sources,
            )
        ]

    def _count(self, context: Context, line: Timeline, first_changed: Ints, sign: int) -> None:
        """Add or subtract the pairs that reach into each user's moments from `first_changed` on."""
        config = context.config.transitions
        reach = config.window if self.looks_ahead else 0
        sources, user = _sources(line.indptr, line.moment, first_changed, reach)
        if not len(sources):
            return
        order = np.argsort(line.item[sources], kind="stable")
        sources, user = sources[order], user[order]
        items, occurrences = np.unique(line.item[sources], return_counts=True)
        bounds = indptr_of(occurrences)
        weight = (
            _shares(line.indptr, line.moment, config.largest_moment) * line.weight**context.config.history.weight_power
        )
        recency = sign * self._recency(context, line.position)
        shape = len(items), min(context.settings.neighbours, len(self.totals))
        index, value = np.zeros(shape, np.int32), np.zeros(shape, np.float32)

        def count(part: slice) -> None:
            sums, _, reached = scratch(len(self.totals))
            found = items[part], bounds[part.start : part.stop + 1], sources, user
            events: tuple[Array, Array, Array, Array, Array] = line.indptr, line.item, line.moment, weight, recency
            counts = *self.counts.parts, self.totals
            _add_pairs(*found, *events, first_changed, reach, *counts, sums, reached, index[part], value[part])

        context.workers.over(len(items), _ITEMS_A_TASK, count)
        rows = Rows.without_zeros(np.arange(len(items) + 1) * shape[1], index.ravel(), value.ravel())
        self.counts.assign(items, *rows.select())

    @staticmethod
    def _recency(context: Context, position: Floats | float) -> Floats:
        half_life = context.config.transitions.half_life if context.data.clock.is_timed else np.inf
        return np.exp2(np.minimum((position - np.float32(1)) / half_life, _LARGEST_EXPONENT), dtype=np.float32)


@dataclass
class Next(Transitions):
    name = "next"
    looks_ahead = True


@dataclass
class Together(Transitions):
    name = "together"
    looks_ahead = False


@kernel
def _first_changed(
    indptr: Ints, item: Ints, moment: Ints, other_indptr: Ints, other_item: Ints, other_moment: Ints
) -> Ints:
    first = np.full(len(indptr) - 1, 2**30, np.int32)
    for user in range(len(first)):
        one, other = indptr[user], other_indptr[user]
        while one < indptr[user + 1] and other < other_indptr[user + 1]:
            if item[one] != other_item[other] or moment[one] != other_moment[other]:
                break
            one, other = one + 1, other + 1
        if one < indptr[user + 1]:
            first[user] = moment[one]
        if other < other_indptr[user + 1]:
            first[user] = min(first[user], other_moment[other])
    return first


@kernel
def _sources(indptr: Ints, moment: Ints, first_changed: Ints, reach: int) -> tuple[Ints, Ints]:
    """The events from which a changed moment can be reached, and their users."""
    events, users, end = np.empty(len(moment), np.int32), np.empty(len(moment), np.int32), 0
    for user in range(len(indptr) - 1):
        if indptr[user + 1] - indptr[user] > 1 and moment[indptr[user + 1] - 1] >= first_changed[user]:
            for event in range(indptr[user], indptr[user + 1]):
                events[end], users[end] = event, user
                end += moment[event] != NO_MOMENT and moment[event] + reach >= first_changed[user]
    return events[:end], users[:end]


@kernel
def _shares(indptr: Ints, moment: Ints, largest: int) -> Floats:
    """One over the root of the size of each event's moment."""
    shares = np.empty(len(moment), np.float32)
    for user in range(len(indptr) - 1):
        start = indptr[user]
        for stop in range(start + 1, indptr[user + 1] + 1):
            if stop == indptr[user + 1] or moment[stop] != moment[start]:
                shares[start:stop] = (stop - start <= largest and moment[start] != NO_MOMENT) / np.sqrt(stop - start)
                start = stop
    return shares


@kernel
def _add_pairs(
    items: Ints,
    bounds: Ints,
    sources: Ints,
    source_user: Ints,
    indptr: Ints,
    item: Ints,
    moment: Ints,
    weight: Floats,
    recency: Floats,
    first_changed: Ints,
    reach: int,
    start: Ints,
    stop: Ints,
    old_index: Ints,
    old_value: Floats,
    totals: Floats,
    sums: Floats,
    reached: Ints,
    index: Ints,
    value: Floats,
) -> None:
    """Each of `items` has the events `sources[bounds[n] : bounds[n + 1]]`, and gets row n of `index` and `value`."""
    for n, source in enumerate(items):
        count, total = 0, 0.0
        for occurrence in range(bounds[n], bounds[n + 1]):
            event, user = sources[occurrence], source_user[occurrence]
            for step in (-1, 1):
                if (reach and step < 0) or not weight[event]:
                    continue
                other = event + step
                while indptr[user] <= other < indptr[user + 1]:
                    distance, later = moment[other] - moment[event], max(event, other)
                    if not 0 <= distance <= reach or not weight[other]:
                        break
                    if (
                        (distance > 0) == (reach != 0)
                        and moment[later] >= first_changed[user]
                        and item[other] != source
                    ):
                        amount = weight[event] * weight[other] * recency[later] / max(distance, 1)
                        reached[count] = item[other]
                        count += sums[item[other]] == 0
                        sums[item[other]] += amount
                        total += amount
                    other += step
        totals[source] = max(totals[source] + total, 0)
        for entry in range(start[source], stop[source]):
            reached[count] = old_index[entry]
            count += sums[old_index[entry]] == 0
            sums[old_index[entry]] += old_value[entry]
            if sums[old_index[entry]] < _ROUNDING * old_value[entry]:
                sums[old_index[entry]] = -1
        for other in reached[:count]:
            if sums[other] > value[n, 0] or (sums[other] == value[n, 0] > 0 and other < index[n, 0]):
                replace_worst(value[n], index[n], value.shape[1], sums[other], other)
            sums[other] = 0
