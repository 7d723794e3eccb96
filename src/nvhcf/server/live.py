"""The model being served and its journal, kept in step."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.files.output import printable
from nvhcf.journal.location import JournalError
from nvhcf.journal.logs import as_log
from nvhcf.journal.records import EVENT, Features, Removals
from nvhcf.journal.writer import Journal
from nvhcf.runtime.erasure import Removed
from nvhcf.runtime.recording import Recorder
from nvhcf.server.bodies import Event, HistoryEvent, concerning
from nvhcf.server.responses import Receipt
from nvhcf.server.served import Served

log = logging.getLogger(__name__)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_FAILURE_SECONDS = 60  # for how long a failed write counts as a problem, if no later one succeeds


class Live:
    """Only what the journal holds reaches the model, in the journal's order, whichever server wrote it.

    Call the methods from one thread. They change the model in `model_thread`, between its answers to questions.
    """

    def __init__(self, served: Served, recorder: Recorder, model_thread: Executor) -> None:
        self.served = served
        self.on_erasure: list[Callable[[list[bytes]], None]] = []
        self.is_stale = False  # a change broke off halfway, so the file must be loaded again
        self._recorder = recorder
        self._model_thread = model_thread
        self._unannounced: list[bytes] = []
        self._read_failure: JournalError | None = None
        self._write_failed_at = -float("inf")
        self._note_erasures(recorder.journal.removals())

    @property
    def is_following(self) -> bool:
        return self._read_failure is None

    def problems(self) -> list[str]:
        """Anyone may see these, so the details are in the log."""
        problems = []
        if self._read_failure:
            problems.append("The journal is gone or cannot be reached, so writes are refused and none arrive.")
        elif time.monotonic() - self._write_failed_at < _FAILURE_SECONDS:
            problems.append("The journal cannot be written, so writes are refused.")
        if unreadable := self._recorder.unreadable:
            problems.append(f"This model cannot read {unreadable:,} of the journal's entries.")
        return problems

    def adopt(self, served: Served, recorder: Recorder) -> None:
        """Serve another model, which lacks only what has arrived since it was prepared."""
        recorder.catch_up()
        self._note_erasures(recorder.journal.removals(self._recorder.position))
        self.served = served
        self._recorder = recorder
        self.is_stale = False

    def follow(self) -> None:
        """Take in what other processes have written."""
        try:
            if self._recorder.journal.position() > self._recorder.position:
                self._catch_up()
            self._announce_erasures()
        except JournalError as error:
            if not self._read_failure:
                log.error(printable(str(error)))
            self._read_failure = error
        else:
            if self._read_failure:
                log.info("The journal can be reached again.")
                self._write_failed_at = -float("inf")
            self._read_failure = None

    def add_events(self, requests: list[Sequence[Event]]) -> list[tuple[Receipt, list[Event]]]:
        """The events of several requests, in one commit and one update. If any is refused, nothing changes.

        Returns each request's receipt, and its events that were accepted.
        """
        events = [event for request in requests for event in request]
        outcomes = []
        if events:
            with concerning("events"):
                schema = self.served.schema
                schema.check_events(as_log(schema, event_frame((event.user_id, event) for event in events)))
            with self._writing():
                outcomes = self._recorder.add_events(_as_sent(events))
        results, remaining = [], iter(outcomes)
        for request in requests:
            receipt = Receipt(accepted=0, duplicates=0, ignored=0, model=self.served.version)
            accepted = []
            for event, outcome in zip(request, remaining, strict=False):
                receipt[outcome] += 1
                if outcome == "accepted":
                    accepted.append(event)
            results.append((receipt, accepted))
        return results

    def put(self, side: Side, given: Iterable[tuple[str, Features]], new_columns: Sequence[str] = ()) -> int:
        rows: dict[str, Features] = {}
        with concerning(f"{side}s"), self._writing():
            for id_, features in given:
                rows[id_] = rows.get(id_, {}) | self.served.spelt(side, features, new_columns)
            self._recorder.put(side, rows)
        return len(rows)

    def merge(self, user: str, account: str) -> bool:
        self.follow()  # the visitor's latest events may have come through another server
        with self._writing():
            return self._recorder.merge(user, account)

    def remove(self, side: Side, ids: Sequence[str]) -> int:
        """Returns how many of the ids the model knew. The removal is in force even if the wiping then fails."""
        self.follow()
        known = self.served.known(side, list(dict.fromkeys(ids)))
        with self._writing():
            ids = self._recorder.remove(side, ids)
            self._catch_up(Removed(ids, []) if side == "user" else Removed([], ids))
            self._announce_erasures()
            self._recorder.journal.wipe()
        return len(known)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except JournalError:
            self._write_failed_at = time.monotonic()
            raise
        self._write_failed_at = -float("inf")
        with suppress(JournalError):  # the write is safe, and a refusal would have it sent again
            self._catch_up()

    def _catch_up(self, removed: Removed | None = None) -> None:
        try:
            changes = self._recorder.catch_up(lambda change: self._model_thread.submit(change).result(), removed)
        except JournalError:
            raise
        except Exception:
            log.exception("A change to the model broke off, so its file will be loaded again.")
            self.is_stale = True
        else:
            self._note_erasures(changes.removals)

    def _note_erasures(self, removals: Removals) -> None:
        self._unannounced += removals.marks["user"]

    def _announce_erasures(self) -> None:
        if self._unannounced:
            for listener in self.on_erasure:
                listener(self._unannounced)
            self._unannounced = []


def prepare(served: Served, model_file: Path, journal: Journal) -> Recorder:
    """Replay the journal on a freshly loaded model. Any thread may, as nobody uses that model yet."""
    recorder = Recorder(served, model_file, journal)
    known = len(recorder.held.positions)
    log.info(f"Loaded model {served.version}. Journal events: {recorder.replayed:,} new, {known:,} known.")
    if recorder.unreadable:
        log.warning(printable(f"It cannot read {recorder.unreadable:,} entries of {journal}. They stay there."))
    return recorder


def event_frame(events: Iterable[tuple[str, HistoryEvent]]) -> pl.DataFrame:
    """Each user's id with an event of theirs. One without a time has just happened."""
    now = time.time_ns() // 1000
    rows = [(user, e.item_id, _microseconds(e, now), e.event, e.weight, e.rating, None, None) for user, e in events]
    return pl.DataFrame(rows, EVENT, orient="row")


def _as_sent(events: Iterable[Event]) -> pl.DataFrame:
    rows = [
        (e.user_id, e.item_id, _microseconds(e, None), e.event, e.weight, e.rating, e.basket_id, e.event_id)
        for e in events
    ]
    return pl.DataFrame(rows, EVENT, orient="row")


def _microseconds(event: HistoryEvent, default: int | None) -> int | None:
    return (event.timestamp - _EPOCH) // _MICROSECOND if event.timestamp else default
