"""The model being served and its journal, kept in step."""

import logging
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from nvhcf.data.columns import Side
from nvhcf.data.events.rules import LIKED_FROM, LOWEST_RATING
from nvhcf.data.files.output import printable
from nvhcf.data.schema import Schema
from nvhcf.errors import InputError
from nvhcf.server import replay
from nvhcf.server.bodies import Event, Receipt, Sighting, concerning
from nvhcf.server.journal import EVENT, Features, Journal, JournalError
from nvhcf.server.ledger import tally
from nvhcf.server.served import Served

log = logging.getLogger(__name__)

_ROWS_A_TURN = 250  # so that a large write does not hold up lists for seconds
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class Live:
    """Each write is checked, then journalled, then shown to the model.

    Call the methods from one thread. They change the model in `model_thread`, between its answers to questions.
    """

    def __init__(self, served: Served, journal: Path, model_thread: Executor) -> None:
        self._model_thread = model_thread
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(f"{journal.resolve()}.lock", timeout=0, thread_local=False))
            except Timeout:
                raise JournalError(
                    f"Another server is using {journal}. Stop it, or give this one a --journal."
                ) from None
            except OSError as error:
                raise JournalError(f"Cannot write {journal}: {error.strerror}. Choose another --journal.") from error
            self._journal = stack.enter_context(Journal(journal))
            self.adopt(served)
            self.close = stack.pop_all().close

    def adopt(self, served: Served) -> None:
        """Replay the journal on a freshly loaded model, and only then serve it."""
        model, contents = served.model, self._journal.contents()
        replay.replay_removals(model, contents.removals)
        backlog = replay.backlog(model, contents.events)
        unreadable = replay.replay_rows(model, contents.rows) + len(backlog.unreadable)
        if len(pending := backlog.pending):
            # Occurrences now count on from this model's events, which may be fewer than the last one's.
            occurrence = pl.Series("occurrence", tally(served.state, pending).occurrences)
            self._journal.renumber(pending.with_columns(occurrence).filter(occurrence != pending["occurrence"]))
            replay.add_events(model, pending)
        self.served, self.unreadable = served, unreadable
        log.info(f"Loaded model {served.version}. Journal events: {len(pending):,} new, {len(backlog.held):,} known.")
        if unreadable:
            log.warning(printable(f"It cannot read {unreadable:,} entries of {self._journal.path}. They stay there."))

    def add_events(self, requests: list[Sequence[Event]]) -> list[Receipt]:
        """The events of several requests, in one commit and one update. If any is refused, nothing changes."""
        served, journal = self.served, self._journal
        accepted: list[Event] = []
        event_ids: set[str] = set()
        receipts = []
        for events in requests:
            receipt = Receipt(accepted=0, duplicates=0, ignored=0, model=served.version)
            for event in events:
                if event.event_id and (event.event_id in event_ids or journal.has_receipt(event.event_id)):
                    receipt["duplicates"] += 1
                elif journal.is_removed("item", event.item_id):  # a late click must not list the item again
                    receipt["ignored"] += 1
                else:
                    receipt["accepted"] += 1
                    accepted.append(event)
                    event_ids.update([event.event_id] if event.event_id else [])
            receipts.append(receipt)
        if accepted:
            frame = event_frame((event.user_id, event) for event in accepted)
            with concerning("events"):
                _check_ratings(served.state.schema, frame["rating"])
                occurrences = tally(served.state, frame).occurrences
            journal.add_events(frame, occurrences.tolist(), event_ids)
            for part in frame.iter_slices(_ROWS_A_TURN):
                self._model_thread.submit(replay.add_events, served.model, part).result()
        return receipts

    def put(self, side: Side, given: Iterable[tuple[str, Features]]) -> int:
        served = self.served
        rows: dict[str, Features] = {}
        with concerning(f"{side}s"):
            for id_, features in given:
                if side == "item" and id_ not in rows and self._journal.is_removed(side, id_):
                    rows[id_] = dict.fromkeys(served.state.items.encoder.readers)  # or a replay would find old values
                rows[id_] = rows.get(id_, {}) | served.spelt(side, features)
            tables = list(replay.feature_tables(side, rows))
            for table in tables:
                served.state.schema.read_features(table, side)
        self._journal.put(side, rows)
        for table in tables:
            for start in range(0, len(table), _ROWS_A_TURN):
                self._model_thread.submit(replay.put, served.model, side, table[start : start + _ROWS_A_TURN]).result()
        return len(rows)

    def remove(self, side: Side, ids: Sequence[str]) -> int:
        """Unknown ids are noted too, for a later model may have them."""
        served = self.served
        if known := served.known(side, list(dict.fromkeys(ids))):
            # Before the journal, which must never hold a removal that the model refuses.
            self._model_thread.submit(served.model.remove, **{f"{side}s": known}).result()
        self._journal.remove(side, ids)
        return len(known)


def _check_ratings(schema: Schema, ratings: pl.Series) -> None:
    """Training works the scale out from the ratings, so one that is off it would stop the next training."""
    if schema.settings.like_threshold is None and (threshold := schema.rules.like_threshold) and ratings.count():
        lowest, top = LOWEST_RATING, threshold / LIKED_FROM
        if not ratings.is_between(lowest, top).all():
            raise InputError(f"A rating must be from {lowest} to {top:g}, the scale of the model's log.")


def event_frame(events: Iterable[tuple[str, Sighting]]) -> pl.DataFrame:
    """Each user's id with an event of theirs, as the journal holds them. One without a time has just happened."""
    now = time.time_ns() // 1000
    rows = [
        (user, e.item_id, (e.timestamp - _EPOCH) // _MICROSECOND if e.timestamp else now, e.event, e.weight, e.rating)
        for user, e in events
    ]
    return pl.DataFrame(rows, EVENT, orient="row")
