"""Results are noted in memory as requests are answered, and written behind them, a batch at a time."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import groupby
from threading import Lock
from typing import Any, NamedTuple

from sqlalchemy import Connection

from nvhcf.data.columns import name_key
from nvhcf.data.events.rules import EventRules
from nvhcf.data.events.types import by_key
from nvhcf.data.ids import id_key
from nvhcf.errors import NVHCFError
from nvhcf.journal.database import empty_write_ahead_log, lock_layout, reporting, transaction
from nvhcf.journal.location import JournalError, Location
from nvhcf.server.bodies import MAX_K, Event
from nvhcf.server.metrics import Metrics
from nvhcf.server.responses import PlacementList
from nvhcf.server.results import store
from nvhcf.server.results.report import Results, report
from nvhcf.server.results.store import Action, Credit, ServedList
from nvhcf.server.results.tables import as_lines, connect_to_results, first_id_at, id_at, is_id, metadata, results_of

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 0.25
_SETTLE_SECONDS = 2  # by when another server has written the list that an event follows
_EXPIRY_SECONDS = 60
_MOST_WAITING = 200_000  # while the database is away; later ones are dropped


@dataclass(frozen=True)
class ResultsSettings:
    keep_days: float = 30  # 0 records nothing
    window_hours: float = 24


class _Merge(NamedTuple):
    visitor: bytes
    account: bytes


class ResultsRecorder:
    """The `note_` methods only append to a queue, so no request waits for the database."""

    def __init__(
        self, journal: Location, mark: Callable[[str], bytes], metrics: Metrics, settings: ResultsSettings
    ) -> None:
        self._location = results_of(journal)
        self._engine = connect_to_results(journal)
        self._mark = mark
        self._metrics = metrics
        self._settings = settings
        self._lists: deque[ServedList] = deque()
        self._sequels: deque[tuple[float, Action | _Merge]] = deque()  # each with the time when it was noted
        self._erased: list[bytes] = []
        self._writing = Lock()
        self._has_tables = False
        self._must_wipe = False
        self._next_expiry = 0.0
        self.is_failing = False

    def note_list(self, answer: PlacementList, user: str | None, in_experiment: bool) -> str | None:
        """Returns the list's id."""
        placement, model, items = answer["placement"], answer["model"], answer["items"]
        self._metrics.count_result("lists", placement, model, answer["control"])
        if not items:
            self._metrics.count_result("empty_lists", placement, model, answer["control"])
        if not self._settings.keep_days:
            return None
        list_id = id_at(time.time())
        if self._has_room(self._lists):
            lines = as_lines([_key(item["item_id"]) for item in items[:MAX_K]])
            control = answer["control"] if in_experiment else None
            self._lists.append(
                ServedList(list_id, self._mark(user) if user else None, placement, model, control, lines)
            )
        return list_id

    def note_events(self, events: Sequence[Event], rules: EventRules) -> None:
        if not self._settings.keep_days:
            return
        now = time.time()
        weights = by_key(rules.event_weights)
        for event in events:
            weight = weights.get(name_key(event.event), 0) if event.event else None
            if _shows_interest(event, weight, rules.like_threshold) and self._has_room(self._sequels):
                is_purchase = weight is not None and weight >= weights.get("purchase", max(weights.values()))
                self._sequels.append((now, self._action(event, is_purchase, now)))

    def note_merge(self, visitor: str, account: str) -> None:
        self._sequels.append((time.time(), _Merge(self._mark(visitor), self._mark(account))))

    def erase(self, people: Sequence[bytes]) -> None:
        """At once, or as soon as the database is back."""
        with self._writing:
            self._erased += people
        self.flush()

    def report(self, days: float | None) -> Results:
        self.flush()
        with reporting(self._location), transaction(self._engine, writes=False) as db:
            return report(db, days)

    def flush(self, settle_seconds: float = 0) -> None:
        """Write what has been noted, in one transaction. If that fails, it all stays for the next time."""
        with self._writing:
            now = time.time()
            settled = now - (0 if self._erased else settle_seconds)
            sequels = [sequel for noted, sequel in list(self._sequels) if noted <= settled]
            served = list(self._lists)
            if not (served or sequels or self._erased or self._is_time_to_expire(now)):
                return
            try:
                credits = self._write(served, sequels, now)
            except NVHCFError as error:
                if not self.is_failing:
                    log.error(f"Results are waiting in memory. {error}")
                self.is_failing = True
                self._has_tables = False
                return
            self.is_failing = False
            _drop_first(self._lists, len(served))
            _drop_first(self._sequels, len(sequels))
            self._must_wipe |= bool(self._erased)
            self._erased.clear()
        for placement, model, control, is_purchase in credits:
            self._metrics.count_result("purchases" if is_purchase else "clicks", placement, model, control)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        flushing = asyncio.create_task(self._keep_flushing())
        try:
            yield
        finally:
            flushing.cancel()
            await asyncio.to_thread(self.flush)
            self._engine.dispose()

    async def _keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            await asyncio.to_thread(self.flush, _SETTLE_SECONDS)
            if self._must_wipe:
                await asyncio.to_thread(self._wipe)

    def _wipe(self) -> None:
        """Erased rows linger in SQLite's log. Emptying it waits for any report, so no `DELETE` waits for this."""
        self._must_wipe = False
        try:
            with reporting(self._location):
                empty_write_ahead_log(self._engine)
        except JournalError:
            self._must_wipe = True

    def _write(self, served: list[ServedList], sequels: list[Action | _Merge], now: float) -> list[Credit]:
        with reporting(self._location), transaction(self._engine, writes=True) as db:
            if not self._has_tables:
                lock_layout(db)
                metadata.create_all(db)
            store.add_lists(db, served)
            credits = _apply(db, sequels)
            store.erase(db, self._erased)
            if self._is_time_to_expire(now):
                store.expire(db, now - self._settings.keep_days * 86_400)
                self._next_expiry = now + _EXPIRY_SECONDS
        self._has_tables = True
        return credits

    def _is_time_to_expire(self, now: float) -> bool:
        return self._settings.keep_days > 0 and now >= self._next_expiry

    def _action(self, event: Event, is_purchase: bool, now: float) -> Action:
        moment = now
        if event.timestamp:  # a time in whole seconds may mean any moment of that second
            moment = min(event.timestamp.timestamp() + (not event.timestamp.microsecond), now)
        list_id = event.list_id if event.list_id and is_id(event.list_id) else ""
        window_start = first_id_at(moment - self._settings.window_hours * 3600)
        person = self._mark(event.user_id)
        return Action(id_at(moment), person, as_lines([event.item_id]), is_purchase, list_id, window_start)

    def _has_room(self, queue: deque[Any]) -> bool:
        if len(queue) >= _MOST_WAITING:
            self._metrics.unrecorded.inc()
            return False
        return True


def _apply(db: Connection, sequels: list[Any]) -> list[Credit]:
    """In order, for a merge decides whose lists the actions after it can follow."""
    credits = []
    for kind, run in groupby(sequels, type):
        if kind is Action:
            credits += store.add_actions(db, list(run))
        else:
            for merge in run:
                store.merge(db, *merge)
    return credits


def _shows_interest(event: Event, type_weight: float | None, like_threshold: float | None) -> bool:
    """An impression, a return or a low rating does not."""
    is_low_rating = event.rating is not None and like_threshold is not None and event.rating < like_threshold
    return not is_low_rating and all(weight is None or weight > 0 for weight in (type_weight, event.weight))


def _key(id_: int | str) -> str:
    return str(id_) if isinstance(id_, int) else id_key(id_)


def _drop_first(queue: deque[Any], count: int) -> None:
    for _ in range(count):
        queue.popleft()
