"""What a model is trained on, and the tests that this one fit then takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.files.tables import Tables
from nvhcf.evaluation.lists import score_lists
from nvhcf.evaluation.recommender import Recommender
from nvhcf.evaluation.sampled import sampled_ranks, score_ranks, with_negatives
from nvhcf.evaluation.splits import PAIR, cold_samples, leave_latest_out, newcomers
from nvhcf.reproduction.corpus import Corpus

_CUT_OFFS = (5, 10)
_MOST_COLD_SAMPLES = 10_000

Test = Callable[[Recommender], pl.DataFrame]  # HR and NDCG at each cut-off, a row for each sample or user


@dataclass(frozen=True)
class Protocol:
    train: Tables
    tests: dict[str, Test]


def _latest(corpus: Corpus) -> Protocol:
    split = leave_latest_out(corpus.likes)
    return Protocol(split.train, {"latest": partial(_sampled, with_negatives(split.test, corpus.touched))})


def _validation(corpus: Corpus) -> Protocol:
    split = leave_latest_out(leave_latest_out(corpus.likes).train, seed=1)
    return Protocol(split.train, {"validation": partial(_sampled, with_negatives(split.test, corpus.touched, seed=1))})


def _cold(corpus: Corpus) -> Protocol:
    """Both sides hold out the same fifth of the likes. Half of that is the paper's validation set, and goes unused."""
    sides: tuple[Side, Side] = "user", "item"
    features = list[pl.DataFrame | None]()
    tests = dict[str, Test]()
    for side in sides:
        split = cold_samples(corpus.likes, side, share=0.2)
        test = split.test.sample(min(len(split.test) // 2, _MOST_COLD_SAMPLES), seed=0)
        key = f"{side}_id"
        table = split.train.features(side)
        needed = pl.concat([corpus.touched[key], test[key]]).unique().implode()
        features.append(None if table is None else table.filter(pl.col(key).is_in(needed)))
        tests[f"cold {side}s"] = partial(_sampled, with_negatives(test, corpus.touched))
    return Protocol(Tables(split.train.events, *features), tests)


def _strict(corpus: Corpus) -> Protocol:
    users = newcomers(corpus.likes, "user")
    items = newcomers(users.train, "item")
    events = items.train.events
    arrivals = users.test.join(events, on="item_id", how="semi")
    launches = items.test.join(events, on="user_id", how="semi")
    tests: dict[str, Test] = {
        "new users": partial(_ranked, arrivals, events["item_id"].unique().sort()),
        "new items": partial(_ranked, launches, items.among),
    }
    return Protocol(items.train, tests)


PROTOCOLS = {"validation": _validation, "latest": _latest, "cold": _cold, "strict": _strict}


def _sampled(test: pl.DataFrame, model: Recommender) -> pl.DataFrame:
    return _measures(partial(score_ranks, sampled_ranks(model, test)))


def _ranked(truth: pl.DataFrame, among: pl.Series | None, model: Recommender) -> pl.DataFrame:
    lists = model.recommend(truth["user_id"].unique().sort(), max(_CUT_OFFS), items=among)
    return _measures(partial(score_lists, lists, truth.select(PAIR)))


def _measures(at: Callable[[int], pl.DataFrame]) -> pl.DataFrame:
    scores = {k: at(k) for k in _CUT_OFFS}
    return pl.DataFrame({f"{name}@{k}": scores[k][name.lower()] for k in _CUT_OFFS for name in ("HR", "NDCG")})
