"""An item's events, fading at several speeds, and its age."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.fields import ByItem
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained, Values
from nvhcf.models.interactions import Change, UserBatch

_DISCOVERY, _ARRIVAL, _REPEAT = range(3)  # a known user's first time with an item, a new user's first moment, the rest
_LARGEST_EXPONENT = 20


@dataclass
class Trend(Signal):
    """An event adds 2 ** ((its position - origin) / half-life). Nothing has to be touched as time goes by."""

    name = "trend"
    reason = "trend"

    counts: ByItem  # items x kinds of event x half-lives
    totals: Array  # kinds x half-lives
    latest: ByItem  # the position of its last event
    origin: float
    most_arrivals: float  # for each discovery

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        data, config = context.data, context.config.trend
        if not data.clock.is_timed:
            return None
        shape = 3, len(config.half_lives)
        latest = np.zeros(data.n_items, np.float32)
        signal = cls(np.zeros((data.n_items, *shape)), np.zeros(shape), latest, data.clock.position, np.inf)
        for users in data.everyone():
            signal._count(context, users, sign=1)
        usual = signal.totals[_ARRIVAL, -1] / max(signal.totals[_DISCOVERY, -1], 1)
        signal.most_arrivals = max(config.newcomers_share, 2 * float(usual))
        return signal

    def update(self, context: Context, change: Change) -> None:
        if context.data.clock.position - self.origin > _LARGEST_EXPONENT * min(context.config.trend.half_lives):
            fading = self._fading(context)
            self.counts *= fading
            self.totals *= fading
            self.origin = context.data.clock.position
        self._count(context, change.before, sign=-1)
        self._count(context, change.after, sign=1)

    def add_guests(self, context: Context, guests: UserBatch) -> None:
        self._count(context, guests, sign=1, first_kind=_DISCOVERY)

    def item_values(self, context: Context, items: Ints) -> Values:
        config, now = context.config.trend, np.float32(context.data.clock.position)
        counts = self.counts[items] * self._fading(context)
        kinds = {
            "trend": counts[:, _DISCOVERY] + counts[:, _ARRIVAL] * self._arrival_weights(context),
            "newcomer_trend": counts[:, _ARRIVAL],
            "repeat_trend": counts[:, _REPEAT, 1::2],
        }
        values: Values = {}
        for kind, own in kinds.items():
            logs = np.log1p(own.clip(0).T / config.floor, dtype=np.float32)
            values |= {f"{kind}_{speed}": column for speed, column in enumerate(logs)}
        for name, position in (("age", context.data.listed), ("quiet", self.latest)):
            values[name] = np.log((now - position[items]).clip(0) + config.age_floor)
        return values

    def rankings(self, context: Context) -> list[Floats]:
        data = context.data
        fast, medium, _, slow = (self.counts[:, _DISCOVERY] + self.counts[:, _ARRIVAL]).T
        youngest = data.listed * (data.clock.position - data.listed < context.config.trend.half_lives[1])
        return [ranking.astype(np.float32) for ranking in (fast, medium, slow, youngest)]

    def boost(self, context: Context) -> Floats:
        config = context.config.trend
        recent, usual = (self.counts[:, _DISCOVERY, 1::2] * self._fading(context)[1::2]).astype(np.float32).T
        expected = usual * np.float32(config.half_lives[1] / config.half_lives[3])
        boost: Floats = ((recent.clip(0) + config.floor) / (expected.clip(0) + config.floor)) ** config.boost_power
        return boost

    def _fading(self, context: Context) -> Array:
        fading: Array = np.exp2((self.origin - context.data.clock.position) / np.array(context.config.trend.half_lives))
        return fading

    def _arrival_weights(self, context: Context) -> Array:
        """A flood of passers-by counts for less than the site's usual newcomers."""
        discoveries, arrivals, _ = self.totals * self._fading(context) + 1
        weights: Array = np.minimum(self.most_arrivals * discoveries / arrivals, 1) ** context.config.trend.flood_power
        return weights

    def _count(self, context: Context, users: UserBatch, sign: int, first_kind: int = _ARRIVAL) -> None:
        line, speeds = users.timeline, 1 / np.array(context.config.trend.half_lives)
        events = line.indptr, line.item, line.like, line.moment, line.position
        _add_events(*events, self.origin, speeds, sign, first_kind, self.counts, self.totals, self.latest)


@kernel
def _add_events(
    indptr: Ints,
    item: Ints,
    like: Ints,
    moment: Ints,
    position: Floats,
    origin: float,
    speeds: Array,
    sign: int,
    first_kind: int,
    counts: Array,
    totals: Array,
    latest: Floats,
) -> None:
    for user in range(len(indptr) - 1):
        had = np.zeros(indptr[user + 1] - indptr[user], np.bool_)
        for event in range(indptr[user], indptr[user + 1]):
            kind = _REPEAT if had[like[event]] else first_kind if moment[event] == moment[indptr[user]] else _DISCOVERY
            had[like[event]] = True
            if kind != _ARRIVAL:
                latest[item[event]] = max(latest[item[event]], position[event])
            for speed in range(len(speeds)):
                exponent = (position[event] - origin) * speeds[speed]
                amount = sign * np.exp2(exponent) if exponent > -60 else 0.0
                counts[item[event], kind, speed] += amount
                totals[kind, speed] += amount
