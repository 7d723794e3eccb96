"""Each user's events in order. Those of one time, or of one basket, are one moment, within which there is no order."""

from typing import NamedTuple, Self

import numpy as np

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.data.events.arrays import Events
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.rows import Rows

EVENT = np.dtype(
    [("weight", np.float32), ("time", np.float64), ("kind", np.int16), ("basket", np.uint32), ("position", np.float32)]
)
NO_MOMENT = -1  # of an event with neither a time nor a basket


def by_user(events: Events, n_users: int, positions: Floats | None = None) -> Rows:
    """Users x items, with a value of type EVENT for each event, oldest first."""
    indptr = indptr_of(np.bincount(events.user, minlength=n_users))
    items, values = np.empty(len(events), np.int32), np.empty(len(events), EVENT)
    positions = np.zeros(len(events), np.float32) if positions is None else positions
    columns = events.user, events.item, events.weight, events.time, events.kind, events.basket, positions
    _deal(indptr[:-1].copy(), *columns, items, values)
    _sort(indptr, items, values)
    return Rows(indptr, items, values)


def events_in(indptr: Ints, index: Array, value: Array) -> Events:
    user = np.arange(len(indptr) - 1, dtype=np.int32).repeat(indptr[1:] - indptr[:-1])
    return Events(user, index, *(value[name].copy() for name in ("weight", "time", "kind", "basket")))


def joined(first: Events, second: Events) -> Events:
    return Events(*map(np.concatenate, zip(vars(first).values(), vars(second).values(), strict=True)))


class Timeline(NamedTuple):
    """The events behind some users' likes, oldest first, as compressed rows. A moment has each item once."""

    indptr: Ints
    item: Ints
    like: Ints  # which of the user's likes it is, counted from 0
    weight: Floats
    time: Array
    position: Floats
    moment: Ints  # counted from 0 for each user

    @classmethod
    def of(cls, events: Rows, likes: Rows) -> Self:
        return cls(*_timeline(*events.parts, *likes.parts[:3]))

    @property
    def lengths(self) -> Ints:
        lengths: Ints = self.indptr[1:] - self.indptr[:-1]
        return lengths

    @property
    def user(self) -> Ints:
        return np.arange(len(self.indptr) - 1).repeat(self.lengths)


@kernel
def _deal(
    free: Ints,
    user: Ints,
    item: Ints,
    weight: Array,
    time: Array,
    kind: Ints,
    basket: Ints,
    position: Floats,
    items: Ints,
    values: Array,
) -> None:
    for event in range(len(user)):
        at = free[user[event]]
        free[user[event]] += 1
        items[at] = item[event]
        own = values[at]
        own["weight"], own["time"], own["kind"] = weight[event], time[event], kind[event]
        own["basket"], own["position"] = basket[event], position[event]


@kernel
def _sort(indptr: Ints, items: Ints, values: Array) -> None:
    """By time, then basket, then item. A basket stands at the time of its first line."""
    for user in range(len(indptr) - 1):
        first, count = indptr[user], indptr[user + 1] - indptr[user]
        if count < 2:
            continue
        own_items, own = items[first : first + count].copy(), values[first : first + count].copy()
        keys = np.empty(count, np.int64)
        for n in range(count):
            keys[n] = np.int64(own[n]["basket"]) << 31 | own_items[n]
        by_basket = np.argsort(keys, kind="mergesort")
        start = 0
        while start < count:
            basket, time, stop = own[by_basket[start]]["basket"], own[by_basket[start]]["time"], start + 1
            while basket and stop < count and own[by_basket[stop]]["basket"] == basket:
                time, stop = np.fmin(time, own[by_basket[stop]]["time"]), stop + 1
            keys[start:stop] = -(2**63) if np.isnan(time) else np.int64(np.rint(time * 1e6))
            start = stop
        for n, place in enumerate(np.argsort(keys, kind="mergesort")):
            items[first + n], values[first + n] = own_items[by_basket[place]], own[by_basket[place]]


@kernel
def _timeline(
    start: Ints, stop: Ints, items: Ints, values: Array, like_start: Ints, like_stop: Ints, liked: Ints
) -> tuple[Ints, Ints, Ints, Floats, Array, Floats, Ints]:
    size, indptr = (stop - start).sum(), np.zeros(len(start) + 1, np.int64)
    item, like, moment = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)
    weight, time, position = np.empty(size, np.float32), np.empty(size), np.empty(size, np.float32)
    end = 0
    for user in range(len(start)):
        own_likes, moments, basket, when = liked[like_start[user] : like_stop[user]], 0, np.uint32(0), np.nan
        for entry in range(start[user], stop[user]):
            event, place = values[entry], np.searchsorted(own_likes, items[entry])
            if event["weight"] <= 0 or place == len(own_likes) or own_likes[place] != items[entry]:
                continue
            has_moment = event["basket"] != 0 or not np.isnan(event["time"])
            continues = has_moment and event["basket"] == basket and (basket != 0 or event["time"] == when)
            basket, when = event["basket"], event["time"]
            if continues and item[end - 1] == items[entry]:
                weight[end - 1] = max(weight[end - 1], event["weight"])
                time[end - 1] = np.fmax(time[end - 1], when)
                position[end - 1] = max(position[end - 1], event["position"])
                continue
            moments += has_moment and not continues
            item[end], like[end], moment[end] = items[entry], place, moments - 1 if has_moment else NO_MOMENT
            weight[end], time[end], position[end] = event["weight"], when, event["position"]
            end += 1
        indptr[user + 1] = end
    return indptr, item[:end], like[:end], weight[:end], time[:end], position[:end], moment[:end]
