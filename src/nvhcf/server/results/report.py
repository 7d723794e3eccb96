"""What `GET /results` and `nvhcf results` say. The database does the counting."""

import time
from collections import defaultdict
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, Double, Select, Subquery, case, cast, func, inspect, literal, select
from typing_extensions import TypedDict

from nvhcf.server.results.lift import Group, Verdict, lift_of
from nvhcf.server.results.tables import NO_ITEMS, credits, first_id_at, lists, purchases

Measure = Literal["clicks per list", "purchases per list", "all purchases per user"]


class Counts(TypedDict):
    placement: str
    model: str
    control: Annotated[bool, Field(description="Whether these are the control group's lists.")]
    lists: int
    empty_lists: int
    clicks: int
    purchases: int


class Comparison(TypedDict):
    placement: str
    measure: Measure
    users: int
    control_users: int
    value: float | None
    control_value: float | None
    lift: Annotated[float | None, Field(description="0.1 is a tenth more than the control group.")]
    low: Annotated[float | None, Field(description="The lower end of the lift's 95% interval.")]
    high: float | None
    verdict: Verdict


class Results(TypedDict):
    days: Annotated[float | None, Field(description="The period, or null for all that is kept.")]
    rows: list[Counts]
    lifts: list[Comparison]


def report(db: Connection, days: float | None = None) -> Results:
    if not inspect(db).has_table(lists.name):
        return Results(days=days, rows=[], lifts=[])
    served = _lists_with_credits(first_id_at(time.time() - days * 86_400 if days else 0))
    return Results(days=days, rows=_counts(db, served), lifts=_comparisons(db, served))


def _lists_with_credits(first_id: str) -> Subquery:
    clicks = _count_if(~credits.c.is_purchase).label("clicks")
    bought = _count_if(credits.c.is_purchase).label("purchases")
    credited = select(credits.c.list_id, clicks, bought).where(credits.c.list_id >= first_id)
    per_list = credited.group_by(credits.c.list_id).subquery()
    counts = [func.coalesce(per_list.c[name], 0).label(name) for name in ("clicks", "purchases")]
    joined = lists.outerjoin(per_list, per_list.c.list_id == lists.c.id)
    return select(lists, *counts).select_from(joined).where(lists.c.id >= first_id).subquery()


def _counts(db: Connection, served: Subquery) -> list[Counts]:
    keys = served.c.placement, served.c.model, served.c.control.is_(True)
    empty = _count_if(served.c.item_lines == NO_ITEMS)
    query = select(*keys, func.count(), empty, func.sum(served.c.clicks), func.sum(served.c.purchases))
    rows = db.execute(query.group_by(*keys).order_by(served.c.placement, func.min(served.c.id)))
    return [
        Counts(
            placement=placement,
            model=model,
            control=control,
            lists=n_lists,
            empty_lists=n_empty,
            clicks=int(clicks),
            purchases=int(bought),
        )
        for placement, model, control, n_lists, n_empty, clicks, bought in rows
    ]


def _comparisons(db: Connection, served: Subquery) -> list[Comparison]:
    user = _users_in_experiments(served).subquery().c
    measures: dict[Measure, tuple[Any, Any]] = {
        "clicks per list": (user.lists, user.clicks),
        "purchases per list": (user.lists, user.purchases),
        "all purchases per user": (literal(1), user.all_purchases),
    }
    sums = [total for x, y in measures.values() for total in _group_sums(x, y)]
    query = select(user.placement, user.control, *sums).group_by(user.placement, user.control).order_by(user.placement)

    size = len(Group._fields)
    groups: dict[tuple[str, Measure], dict[bool, Group]] = defaultdict(lambda: {False: Group(), True: Group()})
    for placement, control, *totals in db.execute(query):
        for n, measure in enumerate(measures):
            groups[placement, measure][control] = Group(*totals[n * size : (n + 1) * size])
    return [_compare(placement, measure, pair[False], pair[True]) for (placement, measure), pair in groups.items()]


def _users_in_experiments(served: Subquery) -> Select[Any]:
    keys = served.c.placement, served.c.control, served.c.person
    totals = [func.sum(served.c[name]).label(name) for name in ("clicks", "purchases")]
    query = select(*keys, func.count().label("lists"), func.min(served.c.id).label("first_id"), *totals)
    user = query.where(served.c.control.is_not(None)).group_by(*keys).subquery()
    since = select(func.count()).where(purchases.c.person == user.c.person, purchases.c.id > user.c.first_id)
    return select(user, since.scalar_subquery().label("all_purchases"))


def _group_sums(x: ColumnElement[Any], y: ColumnElement[Any]) -> list[ColumnElement[Any]]:
    """The fields of a `Group`."""
    x, y = cast(x, Double), cast(y, Double)
    return [func.count(), _count_if(y > 0), *map(func.sum, (x, y, x * x, x * y, y * y))]


def _compare(placement: str, measure: Measure, treated: Group, control: Group) -> Comparison:
    lift, low, high, verdict = lift_of(treated, control)
    return Comparison(
        placement=placement,
        measure=measure,
        users=treated.users,
        control_users=control.users,
        value=treated.rate,
        control_value=control.rate,
        lift=lift,
        low=low,
        high=high,
        verdict=verdict,
    )


def _count_if(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return func.count(case((condition, 1)))
