"""What has been liked lately, and by whom. It is worked out from the stored events, and follows those that arrive."""

import time
from collections import Counter
from collections.abc import Iterator

import numpy as np

from nvhcf.arrays import Array, Flags, Floats, Ints, distinct, grown
from nvhcf.compiled import kernel
from nvhcf.data.events.arrays import Events
from nvhcf.sparse.rows import Rows

DAY = 86_400.0
_LIKE = np.dtype([("time", np.float64), ("user", np.int32), ("item", np.int32), ("kind", np.int16)])
_USERS_A_BLOCK = 65_536

_QUIET_DAYS = 60  # an item is retired when nobody has liked it on so many days of business,
_QUIET_SHARE = 0.05  # nor in this latest share of all likes, which protects the items of a log that has gone quiet

_TREND_SHARE = 0.05  # of all likes, the latest, which make the trend
_TREND_LIKES = (1_000, 50_000)  # at least and at most
_TREND_HALF_LIVES = 3  # that pass within them

_YOUNGEST = 0.03  # a like counts 1 / (this + the share of all likes that came later) towards a user's pace


class Activity:
    def __init__(self, events: Rows) -> None:
        self._events = events  # the model's own, by user
        self._likes_by_day: Counter[int] = Counter()
        self._last_liked = np.zeros(0)  # of each item
        self._is_liked = np.zeros(0, np.bool_)
        self.now = -np.inf  # the time of the newest like that is not in the future
        self._recent = np.zeros(0, _LIKE)  # every like from `_since` on, oldest first
        self._since = np.inf
        self._results: dict[object, Array] = {}
        for likes in self._stored_likes():
            self._count(likes)

    @property
    def has_times(self) -> bool:
        return bool(self._likes_by_day)

    def add(self, events: Events) -> None:
        likes = _likes(events.user, events.item, events.weight, events.time, events.kind)
        self._count(likes)
        self._results.clear()
        likes = likes[likes["time"] >= self._since]
        if len(likes):
            end = len(self._recent)
            first_moved = np.searchsorted(self._recent["time"], likes["time"].min(), "right")
            self._recent = grown(self._recent, end + len(likes))
            self._recent[end:] = likes
            self._recent[first_moved:] = _by_time(self._recent[first_moved:])

    def retired(self) -> Ints:
        """The items that people once liked and no longer do."""
        if "retired" not in self._results:
            days = sorted(self._likes_by_day)
            cutoff = -np.inf
            if len(days) > _QUIET_DAYS:
                cutoff = min(days[-_QUIET_DAYS] * DAY, self._start_of_latest(_QUIET_SHARE * self._likes_by_day.total()))
            self._results["retired"] = np.flatnonzero(self._is_liked & (self._last_liked < cutoff))
        return self._results["retired"]

    def trend(self, n_items: int) -> Floats:
        """For each item, how many users liked it lately, each counting less the more likes have come since."""
        key = ("trend", n_items)
        if key not in self._results:
            window = int(np.clip(_TREND_SHARE * self._likes_by_day.total(), *_TREND_LIKES))
            likes = self.since(self._start_of_latest(window))
            times = np.ascontiguousarray(likes["time"])
            later = len(times) - np.searchsorted(times, times, "right")
            likes, later = likes[later < window][::-1], later[later < window][::-1]
            newest = np.unique(likes["user"].astype(np.int64) << 32 | likes["item"], return_index=True)[1]
            weights = 0.5 ** (_TREND_HALF_LIVES * later[newest] / window)
            self._results[key] = np.bincount(likes["item"][newest], weights, n_items).astype(np.float32)
        return self._results[key]

    def sales(self, days: float, is_purchase: Flags, n_items: int) -> Floats:
        """For each item, its purchases in the last days. `is_purchase` has a flag for each kind of event."""
        key = ("sales", days, n_items)
        if key not in self._results:
            likes = self.since(np.nextafter(self.now - days * DAY, np.inf))
            sold = likes["item"][is_purchase[likes["kind"]]]
            if len(self._results) > 16:
                self._results.clear()
            self._results[key] = np.bincount(sold, minlength=n_items).astype(np.float32)
        return self._results[key]

    def pace(self) -> Floats:
        """For each user, how many items they have come to like, each counting less the longer ago that was."""
        key = ("pace", len(self._events))
        if key not in self._results:
            days = np.array(sorted(self._likes_by_day) or [0])
            counts = np.array([self._likes_by_day[day] for day in days.tolist()])
            later = counts.sum() - counts.cumsum()
            moments = np.column_stack([days, days + 1]).ravel() * DAY
            ages = np.column_stack([later + counts, later]).ravel() / max(counts.sum(), 1)
            start, stop, items, values = self._events.parts
            self._results[key] = _pace(start, stop, items, values["weight"], values["time"], moments, ages)
        return self._results[key]

    def since(self, start: float) -> Array:
        """The time, user, item and kind of every like from `start` on, oldest first."""
        if start < self._since:
            blocks = [likes[likes["time"] >= start] for likes in self._stored_likes()]
            self._recent, self._since = _by_time(np.concatenate([np.zeros(0, _LIKE), *blocks])), start
        return self._recent[np.searchsorted(self._recent["time"], start) :]

    def _start_of_latest(self, count: float) -> float:
        """The start of the day from which on there are at least so many likes."""
        for day in sorted(self._likes_by_day, reverse=True):
            count -= self._likes_by_day[day]
            if count <= 0:
                return day * DAY
        return -np.inf

    def _count(self, likes: Array) -> None:
        if not len(likes):
            return
        times, items = np.ascontiguousarray(likes["time"]), np.ascontiguousarray(likes["item"])
        days, counts = np.unique(times // DAY, return_counts=True)
        self._likes_by_day.update(dict(zip(days.astype(int).tolist(), counts.tolist(), strict=True)))
        self.now = times.max(initial=self.now, where=times < time.time() + DAY)

        self._last_liked = grown(self._last_liked, items.max() + 1)
        self._is_liked = grown(self._is_liked, items.max() + 1)
        liked = distinct(items)
        self._last_liked[liked[~self._is_liked[liked]]] = -np.inf
        self._is_liked[liked] = True
        np.maximum.at(self._last_liked, items, times)

    def _stored_likes(self) -> Iterator[Array]:
        for start in range(0, len(self._events), _USERS_A_BLOCK):
            indptr, items, values = self._events.select(slice(start, start + _USERS_A_BLOCK))
            users = np.arange(start, start + len(indptr) - 1).repeat(np.diff(indptr))
            yield _likes(users, items, values["weight"], values["time"], values["kind"])


@kernel
def _pace(start: Ints, stop: Ints, items: Ints, weight: Floats, times: Array, moments: Array, ages: Array) -> Floats:
    """`ages` is the share of all likes that came after each of the `moments`. A like without a time is middle-aged."""
    pace = np.zeros(len(start), np.float32)
    oldest = np.full(items.max() + 1 if len(items) else 0, -1.0)  # the age of this user's first like of each item
    for user in range(len(start)):
        own = slice(start[user], stop[user])
        own_ages = np.where(np.isnan(times[own]), 0.5, np.interp(times[own], moments, ages))
        for item, like, age in zip(items[own], weight[own], own_ages):  # noqa: B905 (numba has no strict)
            if like > 0:
                oldest[item] = max(oldest[item], age)
        for item in items[own]:
            if oldest[item] >= 0:
                pace[user] += 1 / (_YOUNGEST + oldest[item])
                oldest[item] = -1
    return pace


def _likes(user: Ints, item: Ints, weight: Floats, times: Array, kind: Ints) -> Array:
    """Those with a time."""
    counts = (weight > 0) & ~np.isnan(times)
    likes = np.empty(np.count_nonzero(counts), _LIKE)
    for name, column in (("time", times), ("user", user), ("item", item), ("kind", kind)):
        likes[name] = column[counts]
    return likes


def _by_time(likes: Array) -> Array:
    return likes[np.argsort(likes["time"], kind="stable")]
