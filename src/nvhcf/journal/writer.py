"""Writing to a journal. A method that returns has put its change on disk, in one transaction."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import polars as pl
from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from nvhcf.data.columns import Side
from nvhcf.errors import InputError
from nvhcf.journal import layout
from nvhcf.journal.database import empty_write_ahead_log, reporting, rewrite, upsert
from nvhcf.journal.location import Location
from nvhcf.journal.reader import JournalReader, as_entries, in_parts, select_in
from nvhcf.journal.records import ANY_TIME, EXISTS, LOGGED, PUT, Claim, Features, Value

Outcome = Literal["accepted", "duplicates", "ignored"]

_RETRY_SECONDS = 7 * 86_400  # how long an event id is remembered, at the least
_QUICK_REWRITE_BYTES = 100 * 2**20
_ROWS_A_STATEMENT = 2**15

_ADVANCE = (
    layout.head.update().values(position=layout.head.c.position + bindparam("count")).returning(layout.head.c.position)
)
_SAME_VALUE = [layout.values.c[name] == bindparam(f"own_{name}") for name in ("side", "id", "name", "position")]


class Journal(JournalReader):
    def __init__(self, location: Location, *, create: bool = False) -> None:
        super().__init__(location, create=create, read_only=False)

    def add_events(self, events: pl.DataFrame, earlier: Callable[[pl.DataFrame], pl.Series]) -> list[Outcome]:
        """Add those of some events that are new, and return what became of each.

        Args:
            events: With the columns of `EVENT`, and `received`.
            earlier: Gives the column of that name, for events whose users have been replaced by their accounts.
        """
        with self._writing(len(events)) as (db, last):
            if accounts := _accounts(db, events["user"].to_list()):
                events = events.with_columns(pl.col("user").replace(accounts))
            outcomes, receipts = self._sort_out(db, events["event_id"].to_list(), events["item"].to_list())
            positions = pl.Series("position", range(last - len(events) + 1, last + 1))
            entries = events.hstack([positions, earlier(events)])
            if set(outcomes) != {"accepted"}:
                entries = entries.filter(pl.Series(outcomes, dtype=pl.String) == "accepted")
            for part in entries.iter_slices(_ROWS_A_STATEMENT):
                db.execute(layout.events.insert(), part.to_dicts())
            if receipts:
                now = time.time()
                db.execute(layout.receipts.insert(), [{"mark": mark, "received": now} for mark in receipts])
        return outcomes

    def put(self, side: Side, rows: Mapping[str, Features], source: str = PUT) -> None:
        """Putting a removed item lists it again. Its past stays removed, as a user's does."""
        with self._writing() as (db, position):
            accounts = _accounts(db, list(rows)) if side == "user" else {}
            latest = {
                (accounts.get(id_, id_), name): value
                for id_, features in rows.items()
                for name, value in ({EXISTS: None} | features).items()
            }
            common = {"side": side, "position": position, "received": time.time(), "source": source}
            values = [common | {"id": id_, "name": name, "json": json.dumps(v)} for (id_, name), v in latest.items()]
            upsert(db, layout.values, values)
            if side == "item":
                relist = layout.removals.update().where(layout.removals.c.side == side).values(relisted=True)
                for marks in in_parts([self.mark(id_) for id_ in rows]):
                    db.execute(relist.where(layout.removals.c.mark.in_(marks)))

    def merge(self, user: str, account: str, earlier: Callable[[pl.DataFrame, str, str], pl.Series]) -> bool:
        """Make all of a user's events, past and future, the account's. False if they are already.

        Args:
            earlier: Gives the column of that name anew, for the entries of the user and the account.
        """
        events, merges = layout.events, layout.merges
        with self._writing() as (db, position):
            accounts = _accounts(db, [user, account])
            account = accounts.get(account, account)
            if accounts.get(user, user) == account:
                return False
            if user in accounts:
                raise InputError("This user was merged into another account already. Give each visitor a new id.")
            entries = as_entries(select_in(db, events.c.user, [user, account]))
            renewed = entries.select(own_position="position", user=pl.lit(account))
            renewed = renewed.with_columns(earlier(entries, user, account))
            if len(renewed):
                db.execute(events.update().where(events.c.position == bindparam("own_position")), renewed.to_dicts())
            db.execute(merges.update().where(merges.c.account == user).values(account=account))
            db.execute(merges.insert(), {"user": user, "account": account, "position": position})
            _delete_in(db, layout.claims.c.user, [user])
        return True

    def remove(self, side: Side, ids: Sequence[str]) -> list[str]:
        """Keep only a mark of each id, by which to leave it out of every model. Call `wipe` after removing users.

        Returns the ids, with those of the visitors who were merged into them, and who go too.
        """
        with self._writing() as (db, position):
            if side == "user":
                ids = [*ids, *(row.user for row in select_in(db, layout.merges.c.account, ids))]
                _delete_in(db, layout.merges.c.user, ids)
            ids = list(dict.fromkeys(ids))
            common = {"side": side, "position": position, "received": time.time(), "relisted": False}
            upsert(db, layout.removals, [common | {"mark": self.mark(id_)} for id_ in ids])
            _delete_in(db, layout.values.c.id, ids, layout.values.c.side == side)
            _delete_in(db, layout.events.c[side], ids)
            _delete_in(db, layout.claims.c[side], ids)
        return ids

    def wipe(self, *, however_long: bool = False) -> None:
        """Leave no byte of the removed users. Only a small SQLite file is rewritten unasked, as writers must wait."""
        head, removals = layout.head, layout.removals
        with self._transaction() as db:
            unwiped = removals.c.position > select(head.c.wiped).scalar_subquery()
            latest = db.scalar(select(func.max(removals.c.position)).where(removals.c.side == "user", unwiped))
        if latest is None:
            return
        is_quick = isinstance(self.location, Path) and self.location.stat().st_size < _QUICK_REWRITE_BYTES
        with reporting(self.location):
            if not (is_quick or however_long):
                empty_write_ahead_log(self._engine)
                return
            rewrite(self._engine, [layout.events, layout.values, layout.merges, layout.claims])
        with self._writing(0) as (db, _):
            db.execute(head.update().values(wiped=latest))

    def allow_again(self, side: Side, ids: Iterable[str]) -> int:
        """Later models may have the past of these ids again. Returns how many of them had been removed."""
        with self._writing(0) as (db, _):
            return _delete_in(db, layout.removals.c.mark, list(map(self.mark, ids)), layout.removals.c.side == side)

    def register(self, checksum: str, position: int | None = None) -> None:
        """Note that a model file is used with this journal, from now or from an earlier position."""
        with self._writing(0) as (db, now):
            if not select_in(db, layout.models.c.checksum, [checksum]):
                first = now if position is None else position
                db.execute(layout.models.insert(), {"checksum": checksum, "position": first})

    def skip_to(self, position: int) -> None:
        """After a restore from a backup, give out no position that a model file has read already."""
        with self._writing(0) as (db, _):
            db.execute(layout.head.update().where(layout.head.c.position < position).values(position=position))

    def note_logged(self, events: Sequence[int], values: Sequence[Value]) -> None:
        """The user's tables hold these. A value that was put again in the meantime is not meant."""
        with self._writing(0) as (db, _):
            for part in in_parts(events):
                db.execute(layout.events.update().where(layout.events.c.position.in_(part)).values(logged=True))
            if values:
                db.execute(layout.values.update().where(*_SAME_VALUE).values(source=LOGGED), _identities(values))

    def drop(self, events: Sequence[int], values: Sequence[Value], claims: Sequence[Claim] = ()) -> None:
        """A value that was put again in the meantime stays."""
        with self._writing(0) as (db, _):
            claims = _without_erased(db, claims, events)
            upsert(db, layout.claims, [claim._asdict() | {"received": time.time()} for claim in claims])
            _delete_in(db, layout.events.c.position, events)
            if values:
                db.execute(layout.values.delete().where(*_SAME_VALUE), _identities(values))
            oldest = db.scalar(select(layout.events.c.received).order_by(layout.events.c.position).limit(1))
            expiry = min(oldest or float("inf"), time.time() - _RETRY_SECONDS)
            db.execute(layout.receipts.delete().where(layout.receipts.c.received < expiry))
            is_timed = layout.claims.c.second != ANY_TIME  # without times, any later event may be mistaken for the row
            db.execute(layout.claims.delete().where(is_timed, layout.claims.c.received < expiry))

    def move_to(self, other: "Journal", once_copied: Callable[[], None]) -> None:
        """Copy everything to an unused journal, which becomes this one, and delete this one's file."""
        assert isinstance(self.location, Path)
        with self._writing(0) as (source, _):
            with other._writing(0) as (target, position):
                if position and other.id != self.id:  # the same id is that of a move which was interrupted
                    raise InputError(f"{other} holds another journal. Choose an empty database.")
                if position > source.execute(select(layout.head.c.position)).scalar_one():
                    raise InputError(f"{other} is a later copy of this journal. Use it, and delete {self}.")
                for table in layout.metadata.sorted_tables:
                    target.execute(table.delete())
                    for rows in source.execute(select(table)).mappings().partitions(_ROWS_A_STATEMENT):
                        target.execute(table.insert(), list(map(dict, rows)))
            once_copied()
            # Under the lock, so that a server which still has the file open acknowledges nothing more.
            path = self.location.resolve()
            for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm"), self.location):
                file.unlink(missing_ok=True)

    def _sort_out(
        self, db: Connection, event_ids: list[str | None], items: list[str]
    ) -> tuple[list[Outcome], list[bytes]]:
        """Each event's outcome, and the new receipts."""
        removals = layout.removals
        item_of = {self.mark(item): item for item in set(items)}
        unlisted = select_in(db, removals.c.mark, list(item_of), removals.c.side == "item", ~removals.c.relisted)
        removed = {item_of[row.mark] for row in unlisted}
        marks = [self.mark(id_) if id_ else None for id_ in event_ids]
        seen = {row.mark for row in select_in(db, layout.receipts.c.mark, list(filter(None, marks)))}
        outcomes: list[Outcome] = []
        receipts = []
        for mark, item in zip(marks, items, strict=True):
            if mark in seen:
                outcomes.append("duplicates")
            elif item in removed:  # a late click must not list the item again
                outcomes.append("ignored")
            else:
                outcomes.append("accepted")
                if mark:
                    seen.add(mark)
                    receipts.append(mark)
        return outcomes, receipts

    @contextmanager
    def _writing(self, count: int = 1) -> Iterator[tuple[Connection, int]]:
        """A transaction that no other writer overlaps, and the last of the `count` positions that it may use."""
        with self._transaction(writes=True) as db:
            last = db.execute(_ADVANCE, {"count": count}).scalar_one()
            self._check_file()  # again, as the wait for the lock may have been long
            yield db, last


def _accounts(db: Connection, users: list[str]) -> dict[str, str]:
    return {row.user: row.account for row in select_in(db, layout.merges.c.user, list(set(users)))}


def _without_erased(db: Connection, claims: Sequence[Claim], positions: Sequence[int]) -> list[Claim]:
    """A user who was erased since the events were read must not be written down again."""
    if not claims:
        return []
    pairs = {(row.user, row.item) for row in select_in(db, layout.events.c.position, positions)}
    return [claim for claim in claims if (claim.user, claim.item) in pairs]


def _delete_in(db: Connection, column: Any, unwanted: Sequence[Any], *conditions: ColumnElement[bool]) -> int:
    statement = column.table.delete().where(*conditions)
    return sum(db.execute(statement.where(column.in_(part))).rowcount for part in in_parts(unwanted))


def _identities(values: Sequence[Value]) -> list[dict[str, Any]]:
    return [{"own_side": v.side, "own_id": v.id, "own_name": v.name, "own_position": v.position} for v in values]
