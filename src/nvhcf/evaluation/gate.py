"""Whether a newly trained model may take the place of the present one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl

from nvhcf.data.columns import named
from nvhcf.data.settings import DataSettings
from nvhcf.errors import InputError
from nvhcf.evaluation.course import Course, quietly
from nvhcf.evaluation.exam import Exam, NothingToTestError
from nvhcf.evaluation.lists import spelt_as
from nvhcf.evaluation.plan import Plan
from nvhcf.evaluation.splits import PAIR
from nvhcf.evaluation.tidy import Tidy
from nvhcf.metrics.intervals import bootstrap, paired_bootstrap
from nvhcf.runtime.recommender import NVHCF
from nvhcf.settings import Settings

_ENOUGH_USERS = 200
_COLLAPSE = 0.5  # two logs differ by more than chance, so only a fall of this size says that one is broken

Maker = Callable[[Settings], NVHCF]  # of untrained models, with the caller's threads and device


class Check(NamedTuple):
    passed: bool
    finding: str


def check(
    data: Tidy, min_ndcg: float | None, present: NVHCF | None, max_drop: float, untrained: Maker
) -> Iterator[Check]:
    """Test a model with the settings of `data` on held-out events, against a floor and against the present model."""
    try:
        exam = Exam(data, Plan())
    except NothingToTestError as error:
        raise InputError(
            "The gate has nothing to test on: no held-out event is a like of an item that is new to its user. "
            "Leave out --min-ndcg and --max-drop until the log has more events."
        ) from error
    ours = exam.ndcg(untrained(exam.settings))
    quality = bootstrap(ours)
    if min_ndcg is not None:
        finding = f"NDCG@10 is {quality.mean:.4f} on {len(ours):,} users, against the least allowed, {min_ndcg:g}."
        yield Check(quality.mean >= min_ndcg, finding)
    if present is None:
        return

    stored = _stored(present)
    if fresh := _unseen_by(stored, data, exam):
        mine = ours if fresh is exam else fresh.ndcg(untrained(fresh.settings))
        yield _duel(mine, _sit(fresh, present), max_drop, "on events newer than any it holds")
    else:
        theirs = _sit(exam, _retrained(stored, exam, untrained))
        yield _duel(ours, theirs, max_drop, "trained again without the held-out events")

    # A broken log is a poor judge, so the present model's own log is asked too.
    try:
        own = Exam(stored, Plan())
    except NothingToTestError:
        return
    if own.plan.split == exam.plan.split:
        before = bootstrap(theirs := own.ndcg(untrained(own.settings)))
        finding = f"NDCG@10 is {quality.mean:.4f} on this log, and was {before.mean:.4f} on the present model's."
        yield Check(quality.mean >= _COLLAPSE * before.mean or quality.high >= before.low, finding)
        if exam.plan.split == "time" and _newest(data) < _newest(stored):
            mine = _sit(own, _retrained(data, own, untrained))
            yield _duel(mine, theirs, max_drop, "on its own log, which ends later than this one")


def _stored(model: NVHCF) -> Tidy:
    """The data in a model file. Its events are already weighed."""
    values = model.settings.model_dump(exclude=set(DataSettings.model_fields) - {"half_life_days", "text_model"})
    tables = {"user": model.user_table, "item": model.item_table}
    for side, table in tables.items():
        types = getattr(model.settings, f"{side}_types")
        values[f"{side}_types"] = {name: type_ for name, type_ in types.items() if named(table.columns, name)}
    users, items = (table if table.width > 1 else None for table in tables.values())
    with quietly():
        return Tidy.read(model.events().drop("event"), users, items, Settings(**values, weight_column="weight"))


def _unseen_by(stored: Tidy, data: Tidy, exam: Exam) -> Exam | None:
    """An exam on events that are all newer than the stored ones, if there are enough."""
    old = stored.tables.events
    if exam.plan.split != "time" or "timestamp" not in old.columns or old.filter("is_like")["timestamp"].has_nulls():
        return None
    if (clock := _newest(stored)) < exam.split.since:
        return exam
    times = data.tables.events.filter(pl.col("timestamp") > clock)["timestamp"].sort()
    if len(times) >= _ENOUGH_USERS:
        with suppress(NothingToTestError):  # the new model learns from the earlier half of the news
            fresh = Exam(data, Plan(since=times[len(times) // 2]))
            return fresh if len(fresh.users) >= _ENOUGH_USERS else None
    return None


def _newest(data: Tidy) -> Any:
    return data.tables.events["timestamp"].max()


def _retrained(data: Tidy, exam: Exam, untrained: Maker) -> NVHCF:
    """The model of another log, as it would be had it never seen the exam's answers."""
    events, held = data.tables.events, exam.tested
    if exam.plan.split == "time" and "timestamp" in events.columns:
        events, held = events.filter(pl.col("timestamp") < exam.split.since), exam.truth
    events = events.join(spelt_as(held, *(events[key].unique() for key in PAIR)), on=PAIR, how="anti")
    if events.is_empty():
        raise InputError(
            "The log and the present model cannot be compared: one has no event before the other's test period. "
            "Check that the log is the latest, or leave out --max-drop."
        )
    model = untrained(data.settings)
    Course(data.part(data.tables._replace(events=events))).teach(model)
    return model


def _sit(exam: Exam, model: NVHCF) -> pl.Series:
    """NDCG by user of a model from another log, which is told what this one's users have seen."""
    return exam.mark(exam.ask(model, exclude=exam.seen.select(PAIR)))["ndcg"]


def _duel(ours: pl.Series, theirs: pl.Series, max_drop: float, how: str) -> Check:
    lead, present = paired_bootstrap(ours, theirs), theirs.to_numpy().mean()
    finding = (
        f"NDCG@10 is {present + lead.mean:.4f}, against {present:.4f} for the present model {how} "
        f"({len(ours):,} users; 95% interval of the difference {lead.low:+.4f} to {lead.high:+.4f})."
    )
    return Check(lead.high >= 0 or -lead.mean <= max_drop * present, finding)
