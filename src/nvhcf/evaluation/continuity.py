"""Whether a log goes on from the one that the present model was trained on, or something has broken on the way.

A model learns a log with swapped columns or shifted ids as well as a sound one, so its own score cannot tell. The
earlier events can: the new log must hold them, and they must predict its later ones.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from nvhcf.data.files.tables import Tables
from nvhcf.data.ids import unite
from nvhcf.evaluation.figures import FEWEST_USERS
from nvhcf.evaluation.lists import spelt_as
from nvhcf.evaluation.plan import has_times
from nvhcf.evaluation.replay import Slice
from nvhcf.evaluation.rivals import RIVALS, Ranker
from nvhcf.evaluation.scenarios import Questioner
from nvhcf.evaluation.splits import PAIR, at_random
from nvhcf.metrics.intervals import Interval, bootstrap

_LEAST_KEPT = 0.5  # of the present model's likes
_MOST_LATER = 0.1  # of them, after the log's end
_COLLAPSE = 0.5  # periods differ by more than chance, so only a fall of this size says that one is broken
_END = 0.999  # the quantile of the times at which a log ends, so that a stray date far ahead does not count
_WINDOWS = 5
_SHORTEST_WINDOW = 500  # likes
_MOST_USERS = 2000
_PREDICTOR = RIVALS["ItemKNN"]
_CAUSES = "Look for swapped columns, changed ids or a partial export."


class Check(NamedTuple):
    passed: bool
    finding: str


def continuity_checks(stored: pl.DataFrame, events: pl.DataFrame, threads: int | None) -> Iterator[Check]:
    """Of the present model's events and the log's, both as `Tidy` has them."""
    timed = has_times(stored) and has_times(events)
    old, new = _likes_in_one_spelling(stored, events, timed)
    if len(new) < _LEAST_KEPT * len(old):
        yield Check(False, f"The log has {len(new):,} likes, and the present model {len(old):,}. {_CAUSES}")
    yield from _timed_checks(old, new, threads) if timed else _untimed_checks(old, new, threads)


def _timed_checks(old: pl.DataFrame, new: pl.DataFrame, threads: int | None) -> Iterator[Check]:
    time = pl.col("timestamp")
    start, end = new["timestamp"][0], new["timestamp"][int(_END * len(new))]
    later = len(old.filter(time > end)) / len(old)
    if later > _MOST_LATER:
        yield Check(False, f"The log ends at {end}, and {later:.0%} of the present model's likes are later.")
    shared_period = old.filter(time.is_between(start, end))
    if len(shared_period) >= FEWEST_USERS:
        yield _check_kept(shared_period, new, " from the period that it covers")

    old_end = old["timestamp"][int(_END * len(old))]
    past, news = old.filter(time <= old_end), new.filter(time > old_end)
    if len(news) < _SHORTEST_WINDOW:
        return
    # Windows of one size, each predicted from all that came before it, are equally hard until something breaks.
    size = min(max(len(news) // _WINDOWS, _SHORTEST_WINDOW), len(past) // (2 * _WINDOWS))
    if size < FEWEST_USERS:
        return
    log = pl.concat([past, news.head(_WINDOWS * size)])
    ranker = Ranker(log, 10, threads)
    earlier = _predict_windows(ranker, log, len(past) - _WINDOWS * size, len(past), size)
    newer = _predict_windows(ranker, log, len(past), len(log), size)
    if earlier and newer:
        worst_start = min(newer, key=lambda start: newer[start].high)
        yield _check_predictable(newer[worst_start], min(earlier.values()), f"The log's events from {worst_start} on")


def _untimed_checks(old: pl.DataFrame, new: pl.DataFrame, threads: int | None) -> Iterator[Check]:
    """Without times, a log of other events may be a later window of a sound one. Then the old must predict it."""
    old_split = at_random(Tables(old))
    usual = _predict(old_split.train.events, old_split.test, threads)
    kept = _check_kept(old, new, "")
    if kept.passed:
        yield kept
        split = at_random(Tables(new))
        found = _predict(split.train.events, split.test, threads)
    else:
        others = new.join(old_split.train.events, on=PAIR, how="anti").sort(PAIR)
        sample = others.sample(min(len(others), len(old_split.test)), seed=0)
        found = _predict(old_split.train.events, sample, threads)
    if usual and found:
        yield _check_predictable(found, usual, "The log's events")


def _check_kept(old: pl.DataFrame, new: pl.DataFrame, period: str) -> Check:
    share = len(old.join(new, on=PAIR, how="semi")) / len(old)
    finding = f"The log holds {share:.0%} of the present model's {len(old):,} likes{period}."
    return Check(True, finding) if share >= _LEAST_KEPT else Check(False, f"{finding} {_CAUSES}")


def _check_predictable(found: Interval, usual: Interval, what: str) -> Check:
    finding = f"{what} can be predicted with an NDCG@10 of {found.mean:.4f}, and the present model's {usual.mean:.4f}."
    if found.high >= _COLLAPSE * usual.mean:
        return Check(True, finding)
    return Check(False, f"{finding} {_CAUSES}")


def _predict_windows(ranker: Ranker, log: pl.DataFrame, begin: int, stop: int, size: int) -> dict[datetime, Interval]:
    """NDCG in each window of some rows of the log that has enough to ask about, by the time at which it begins."""
    times = log["timestamp"]
    found = {}
    for start in range(begin, stop - size + 1, size):
        first = times.search_sorted(times[start], "left")
        end = times.search_sorted(times[start + size - 1], "right")
        if interval := _ndcg(ranker, log[:first], log[first:end]):
            found[times[start]] = interval
    return found


def _predict(known: pl.DataFrame, wanted: pl.DataFrame, threads: int | None) -> Interval | None:
    """NDCG on some likes without times, given others."""
    known = known.with_columns(timestamp=pl.lit(datetime(2000, 1, 1)))
    wanted = wanted.with_columns(timestamp=pl.lit(datetime(2000, 1, 2)))
    return _ndcg(Ranker(pl.concat([known, wanted]), 10, threads), known, wanted)


def _ndcg(ranker: Ranker, past: pl.DataFrame, window: pl.DataFrame) -> Interval | None:
    questions = Questioner(past, window, window, _MOST_USERS, seed=0).questions(repeats=False)
    if past.is_empty() or sum(len(question.users) for question in questions) < FEWEST_USERS:
        return None
    prepared = ranker.prepare(Slice(window["timestamp"][0], window, questions))
    return bootstrap(np.concatenate([lists.ndcg(_PREDICTOR, _PREDICTOR.choices[0]) for lists in prepared]))


def _likes_in_one_spelling(stored: pl.DataFrame, events: pl.DataFrame, timed: bool) -> list[pl.DataFrame]:
    columns = ["timestamp", *PAIR] if timed else PAIR
    likes = [each.filter("is_like").select(columns).drop_nulls() for each in (stored, events)]
    users, items = (unite([each[key].unique() for each in likes]) for key in PAIR)
    return [
        spelt_as(each, users, items).unique().sort(columns).with_columns(is_like=True, is_seen=True) for each in likes
    ]
