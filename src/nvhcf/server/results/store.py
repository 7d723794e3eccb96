"""The statements that write results. Each may be run again after a failure, and changes nothing twice."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import (
    Connection,
    CursorResult,
    Integer,
    LargeBinary,
    Table,
    Text,
    column,
    delete,
    func,
    select,
    update,
    values,
)

from nvhcf.server.results.tables import credits, first_id_at, lists, purchases

T = TypeVar("T")

_ROWS_A_STATEMENT = 200


class ServedList(NamedTuple):
    """A row of the table `lists`."""

    id: str
    person: bytes | None
    placement: str
    model: str
    control: bool | None
    item_lines: str


class Action(NamedTuple):
    """A click or a purchase."""

    id: str  # which tells its time
    person: bytes
    item_line: str
    is_purchase: bool
    list_id: str  # as the event named it, or empty
    window_start: str  # the first id of the lists that are recent enough


class Credit(NamedTuple):
    placement: str
    model: str
    control: bool | None
    is_purchase: bool


def add_lists(db: Connection, served: Sequence[ServedList]) -> None:
    for part in _parts(served):
        _insert_new(db, lists, part)


def add_actions(db: Connection, actions: Sequence[Action]) -> list[Credit]:
    """Returns the credits that are new."""
    for bought in _parts([(action.id, action.person) for action in actions if action.is_purchase]):
        _insert_new(db, purchases, bought)
    return [credit for part in _parts(actions) for credit in _credit(db, part)]


def merge(db: Connection, visitor: bytes, account: bytes) -> None:
    for table in (lists, credits, purchases):
        db.execute(update(table).where(table.c.person == visitor).values(person=account))


def erase(db: Connection, people: Sequence[bytes]) -> None:
    for part in _parts(people):
        their_lists = select(lists.c.id).where(lists.c.person.in_(part))
        db.execute(delete(credits).where(credits.c.list_id.in_(their_lists)))
        for table in (lists, credits, purchases):
            db.execute(delete(table).where(table.c.person.in_(part)))


def expire(db: Connection, before: float) -> None:
    for key in (lists.c.id, credits.c.list_id, purchases.c.id):
        db.execute(delete(key.table).where(key < first_id_at(before)))


def copy(source: Connection, target: Connection) -> None:
    for table in (lists, credits, purchases):
        for part in source.execute(select(table)).partitions(_ROWS_A_STATEMENT):
            _insert_new(target, table, [tuple(row) for row in part])


def _credit(db: Connection, actions: Sequence[Action]) -> list[Credit]:
    found = zip(actions, _lists_behind(db, actions), strict=True)
    rows = [(list_id, action.item_line, action.is_purchase, action.person) for action, list_id in found if list_id]
    if not rows:
        return []
    new: Sequence[Any] = _insert_new(db, credits, rows, "RETURNING list_id, is_purchase").all()
    described = select(lists.c.id, lists.c.placement, lists.c.model, lists.c.control)
    described = described.where(lists.c.id.in_([list_id for list_id, _ in new]))
    labels = {list_id: label for list_id, *label in db.execute(described)}
    return [Credit._make([*labels[list_id], bool(is_purchase)]) for list_id, is_purchase in new if list_id in labels]


def _lists_behind(db: Connection, actions: Sequence[Action]) -> Sequence[str | None]:
    """For each action the list that it names, or else its user's latest one in the window that held the item."""
    texts = [column(name, Text) for name in ("id", "item_line", "list_id", "window_start")]
    rows = [(n, a.person, a.id, a.item_line, a.list_id, a.window_start) for n, a in enumerate(actions)]
    action = values(column("n", Integer), column("person", LargeBinary), *texts).data(rows).cte("actions").c

    named = select(lists.c.id).where(lists.c.id == action.list_id)
    holds_item = func.replace(lists.c.item_lines, action.item_line, "") != lists.c.item_lines  # LIKE may ignore case
    in_window = lists.c.id.between(action.window_start, action.id)
    latest = select(lists.c.id).where(lists.c.person == action.person, in_window, holds_item)
    latest = latest.order_by(lists.c.id.desc()).limit(1)
    either = func.coalesce(named.scalar_subquery(), latest.scalar_subquery())
    return db.scalars(select(either, action.n).order_by(action.n)).all()


def _insert_new(db: Connection, table: Table, rows: Sequence[tuple[Any, ...]], ending: str = "") -> CursorResult[Any]:
    """In one statement, because a driver's executemany competes with the requests for the GIL at every row."""
    marker = "?" if db.dialect.paramstyle == "qmark" else "%s"
    row = f"({', '.join([marker] * len(table.columns))})"
    statement = f"INSERT INTO {table.name} VALUES {', '.join([row] * len(rows))} ON CONFLICT DO NOTHING {ending}"
    return db.exec_driver_sql(statement, tuple(chain.from_iterable(rows)))


def _parts(rows: Sequence[T]) -> Iterator[Sequence[T]]:
    return (rows[start : start + _ROWS_A_STATEMENT] for start in range(0, len(rows), _ROWS_A_STATEMENT))
