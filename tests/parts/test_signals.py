"""Histories and the signals that count them, against plain loops over a small log with baskets and repeats."""

import copy
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from nvhcf import NVHCF
from nvhcf.data.events.arrays import Events
from nvhcf.models.fields import ByItem, ByUser
from nvhcf.models.hybrid import scorer as scoring
from nvhcf.models.hybrid.signals.base import Signal
from nvhcf.models.hybrid.training.sequence import _view_weights
from nvhcf.models.hybrid.validation.lists import collect_lists
from nvhcf.models.hybrid.validation.questions import Question

USERS, ITEMS, START = 40, 30, 1_700_000_000


def orders(users, seed, start=START):
    """The lines of one order are a second apart, and some are views."""
    random, rows = np.random.default_rng(seed), []
    for user in users:
        for number in range(random.integers(1, 13)):
            at = start + int(random.integers(10**6)) * 10
            for line, item in enumerate(random.choice(ITEMS, random.integers(1, 4), replace=False).tolist()):
                rows.append((user, item, f"{seed} {user} {number}", at + line, random.choice(["view", "purchase"])))
    return pl.DataFrame(rows, ["user_id", "item_id", "order_id", "timestamp", "event"], orient="row")


LOG = orders(range(USERS), seed=0)


@pytest.fixture(scope="module")
def fitted():
    return NVHCF(epochs=1, dim=8).fit(LOG)


@pytest.fixture(scope="module", params=["as fitted", "after changes"])
def scorer(fitted, request):
    """Among the changes are events in the middle of a history, a return, a merge and a removal."""
    if request.param == "as fitted":
        return fitted._state.scorer
    model = copy.deepcopy(fitted).update(orders([1, 2, 50], seed=1)).update(orders([2, 3], 2, START + 10**7))
    model.update(LOG.filter(user_id=4).head(1).with_columns(event=pl.lit("return"), timestamp=START + 3 * 10**7))
    return model.merge_users(5, into=6).remove(users=[7])._state.scorer


def signal_of(scorer, name):
    return next(signal for signal in scorer.signals if signal.name == name)


def histories(scorer):
    """For each user, the item, weight, position and moment of each event."""
    line = next(scorer.interactions.everyone()).timeline
    events = list(zip(line.item, line.weight, line.position, line.moment, strict=True))
    return [events[start:stop] for start, stop in zip(line.indptr, line.indptr[1:], strict=False)]


def test_a_moment_is_an_order_and_moments_follow_the_time(fitted):
    first_lines = LOG.with_columns(at=pl.col("timestamp").min().over("order_id"))
    expected = first_lines.select("user_id", pl.col("at").rank("dense").over("user_id") - 1, "item_id")
    own = enumerate(histories(fitted._state.scorer))
    assert [(user, moment, item) for user, events in own for item, _, _, moment in events] == sorted(expected.rows())


def faded(events, decay, power):
    """One view of a history, for every item."""
    weights = np.zeros((len(events), ITEMS))
    for row, (item, weight, _, moment) in zip(weights, events, strict=True):
        fading = decay ** float(events[-1][3] - moment)
        row[item] = weight**power * fading * (fading >= 0.01)
    return weights.sum(axis=0) / np.sqrt(np.square(weights).sum() + 1e-30)


def test_the_views_of_a_history_fade_by_moments(scorer):
    config, users = scorer.context.config.history, next(scorer.interactions.everyone())
    indptr, items, weights = scorer.context.views(users).history
    dense = [csr_array((view.copy(), items, indptr), shape=(len(users), ITEMS)).toarray() for view in weights.T]
    likes = scorer.interactions.likes.matrix().toarray()
    np.testing.assert_allclose(dense[0], likes / np.linalg.norm(likes, axis=1, keepdims=True), rtol=1e-5)
    for view, decay in zip(dense[1:], config.decays, strict=True):
        np.testing.assert_allclose(
            view, [faded(own, decay, config.weight_power) for own in histories(scorer)], atol=1e-5
        )


def test_training_reads_a_history_as_serving_does(fitted):
    """Two users share a window, and the early lines of a basket are shown to its others."""
    scorer = fitted._state.scorer
    config, pair = scorer.context.config.history, sorted(histories(scorer), key=len)[-2:]
    events, user = [*pair[0], *pair[1]], np.repeat([0, 1], list(map(len, pair)))
    item, weight, _, moment = map(np.array, zip(*events, strict=True))
    is_early = np.random.default_rng(0).random(len(events)) < 0.5
    window = user[None], moment[None], is_early[None], (weight**config.weight_power)[None]
    weights, count = _view_weights(*window, np.float32(config.decays))
    views = (weights[0] @ np.eye(ITEMS)[item]).reshape(len(events), len(config.decays), ITEMS)
    for n in range(len(events)):
        is_shown = (moment < moment[n]) | ((moment == moment[n]) & is_early & ~is_early[n])
        shown = [events[other] for other in np.flatnonzero(is_shown & (user == user[n]))]
        assert count[n] == len(shown)
        np.testing.assert_allclose(views[n], [faded(shown, d, config.weight_power) for d in config.decays], atol=1e-5)


@pytest.mark.parametrize(("name", "direction"), [("next", 1), ("together", 0)])
def test_transitions_count_the_pairs_of_each_history(scorer, name, direction):
    config, power = scorer.context.config.transitions, scorer.context.config.history.weight_power
    expected = np.zeros((ITEMS, ITEMS))
    for events in histories(scorer):
        sizes = np.bincount([moment for *_, moment in events])
        for (a, a_weight, _, a_moment), (b, b_weight, _, b_moment) in product(events, events):
            distance = b_moment - a_moment
            if a != b and np.sign(distance) == direction and abs(distance) <= config.window:
                *_, position = max(
                    (moment, item, at)
                    for item, _, at, moment in events
                    if (item, moment) in ((a, a_moment), (b, b_moment))
                )
                amount = (a_weight * b_weight) ** power / np.sqrt(sizes[a_moment] * sizes[b_moment])
                expected[a, b] += amount * 2 ** ((position - 1) / config.half_life) / max(abs(distance), 1)
    signal = signal_of(scorer, name)
    np.testing.assert_allclose(signal.counts.matrix(slice(None), ITEMS).toarray(), expected, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(signal.totals, expected.sum(axis=1), rtol=1e-3)


def test_bought_together_counts_the_shared_baskets_on_top_of_the_trend(fitted):
    trend = fitted.trending(ITEMS).sort("item_id")["score"].to_numpy()
    expected = np.tile(2 * trend / trend.max(), (ITEMS, 1))
    for events in histories(fitted._state.scorer):
        for (a, _, position, a_moment), (b, _, _, b_moment) in product(events, events):
            expected[a, b] += (a_moment == b_moment) * 4.0 ** (position - 1)
    found = fitted.bought_together(k=ITEMS, pin={1: 3})
    assert len(found) == ITEMS * (ITEMS - 1)
    np.testing.assert_allclose(found["score"], expected[found["item_id"], found["similar_id"]], rtol=1e-4)


def test_guests_baskets_count_as_bought_together():
    guests = pl.DataFrame({"item_id": [0, 900] * 20, "order_id": [f"guest {n // 2}" for n in range(40)]})
    log = pl.concat(
        [LOG, guests.with_columns(timestamp=START + 10**7, event=pl.lit("purchase"))], how="diagonal_relaxed"
    )
    assert NVHCF(epochs=1, dim=4).fit(log).bought_together([0, 900], 1)["similar_id"].to_list() == [900, 0]


def trend_at(scorer, position):
    trend, half_lives = signal_of(scorer, "trend"), np.array(scorer.context.config.trend.half_lives)
    return trend.counts * 2 ** ((trend.origin - position) / half_lives)


def test_the_trend_and_the_repeats_count_each_event_by_its_kind(scorer):
    now, half_lives = scorer.interactions.clock.position, np.array(scorer.context.config.trend.half_lives)
    expected, times = np.zeros((ITEMS, 3, len(half_lives))), np.zeros((len(histories(scorer)), ITEMS))
    for had, events in zip(times, histories(scorer), strict=True):
        for item, _, position, moment in events:
            expected[item, 2 if had[item] else int(moment == 0)] += 2 ** ((position - now) / half_lives)
            had[item] += 1
    np.testing.assert_allclose(trend_at(scorer, now), expected, rtol=1e-3, atol=1e-6)
    times = times[times.sum(axis=1) > 1]  # a passer-by has had no chance to repeat
    tally = np.stack([times > 0, times > 1, (times - 1).clip(0)], axis=2).sum(axis=0)
    np.testing.assert_array_equal(signal_of(scorer, "repeat_rates").tally, tally)


def test_a_user_who_came_and_went_leaves_the_counts_as_they_were(fitted):
    def counts(scorer):
        graphs = (signal_of(scorer, name).counts.matrix(slice(None), ITEMS) for name in ("next", "together"))
        others = scorer.interactions.support, signal_of(scorer, "repeat_rates").tally, trend_at(scorer, 1)[:, :, 1:]
        return np.concatenate([each.ravel() for each in (*(graph.toarray() for graph in graphs), *others)])

    model = copy.deepcopy(fitted).update(orders([50], 3, START + 10**7))
    assert not np.allclose(counts(model._state.scorer), counts(fitted._state.scorer), atol=1e-3)
    np.testing.assert_allclose(counts(model.remove(users=50)._state.scorer), counts(fitted._state.scorer), atol=1e-3)


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_ranker_is_fitted_on_the_values_that_are_served(default, is_stored):
    scorer, rows = default._state.scorer, np.arange(20)
    users = scorer.interactions.stored(rows)
    if not is_stored:
        users = replace(scorer.interactions.supposing(rows, Events.none(), users.features), backdated=None)
    best = default.recommend(rows, 1)
    answers = csr_array((np.ones(20), (rows, best["item_id"].to_numpy())), shape=(20, 180))
    [lists] = collect_lists(scorer, [Question("discover", users, answers, users.seen)]).values()
    scores = scorer.rankers["known"].score(lists.values[lists.gain > 0].T)
    np.testing.assert_allclose(scores, best["score"], atol=1e-4)


@dataclass
class Toy(Signal):
    name = "toy"
    reason = "toy"

    events: ByUser
    squared_likes: ByItem

    @classmethod
    def fit(cls, context, trained):
        return cls(context.data.events.lengths(), context.data.likes.columns.lengths() ** 2)

    def update(self, context, change):
        self.events[change.after.rows] = change.after.events.lengths()
        self.squared_likes[change.items] = context.data.likes.columns.lengths(change.items) ** 2

    def item_values(self, context, items):
        return {"toy": self.squared_likes[items].astype(np.float32)}


def test_a_new_signal_is_fitted_updated_erased_saved_and_explained(log, monkeypatch, tmp_path):
    monkeypatch.setattr(scoring, "SIGNALS", [*scoring.SIGNALS, Toy])
    model = NVHCF(epochs=1, dim=8).fit(log).update({"user_id": [0, 900], "item_id": [900, 900]})
    model.remove(users=[1], items=[2]).save(tmp_path / "model")
    loaded = NVHCF.load(tmp_path / "model")
    toy = signal_of(loaded._state.scorer, "toy")
    assert toy.events.tolist() == loaded.events()["user_id"].unique_counts().to_list()
    assert (len(toy.squared_likes), toy.squared_likes[-1]) == (180, 4)
    assert loaded.recommend().equals(model.recommend())
    assert loaded.explain(0, 0).filter(kind="toy")["effect"].item() != 0
