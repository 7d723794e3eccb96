"""The training loop, the closed-form fits, the rankers and what they are validated on."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from nvhcf import NVHCFError, Settings
from nvhcf.data.dataset import read_dataset
from nvhcf.models.hybrid.config import HybridConfig, RankerConfig
from nvhcf.models.hybrid.ranker import Ranker
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.training.algebra import leading_directions, ridge
from nvhcf.models.hybrid.training.ranker import _USUAL_LENGTH, _slope, fit_ranker
from nvhcf.models.hybrid.validation.holdout import Holdout
from nvhcf.models.hybrid.validation.lists import Lists
from nvhcf.models.hybrid.validation.replay import Replay
from nvhcf.models.paper.holdout import hold_out
from nvhcf.models.training.loop import Run, Schedule, train
from nvhcf.runtime.learning import interactions_in
from nvhcf.workers import Workers


def lists_by(score, count):
    """Lists of twelve pairs with three values each, whose held-out pair is drawn by `score` of the values."""
    random = np.random.default_rng(0)
    values = random.standard_normal((count * 12, 3), np.float32)
    noisy = score(values.T).reshape(count, 12) + random.gumbel(size=(count, 12))
    gain = (noisy == noisy.max(axis=1, keepdims=True)).astype(np.float32).ravel()
    return Lists(np.arange(count + 1) * 12, values, np.zeros(len(values), np.float32), gain, item_columns=0)


def test_the_rankers_gradient_is_that_of_its_loss():
    lists, random = lists_by(lambda x: x[0], 5), np.random.default_rng(1)
    offset, gain = random.standard_normal(60, np.float32), lists.gain * random.random(60, np.float32)
    scores, batch = torch.tensor(random.standard_normal((2, 12), np.float32), requires_grad=True), np.array([3, 1])
    own_offset, own_gain = (torch.from_numpy(each.reshape(5, 12)[batch]) for each in (offset, gain))
    chances = (scores - (scores + own_offset).logsumexp(1, keepdim=True)).exp()
    (-(own_gain * (_USUAL_LENGTH * chances) ** 0.3 / 0.3).sum() / 2).backward()
    slope = _slope(batch, lists.indptr, offset, gain, scores.detach().numpy().ravel(), 0.3)
    np.testing.assert_allclose(slope, scores.grad.ravel(), atol=1e-5)


def test_a_ranker_finds_what_works_even_where_it_is_not_linear():
    def truth(x):
        return 1.5 * x[0] + np.abs(x[1])

    lists = lists_by(truth, 4000)
    ranker = fit_ranker(lists, Ranker.of_weights(list("abc"), {"c": 1}), RankerConfig(focus=0.01), seed=0)
    assert np.std(ranker.score(lists.values.T) - truth(lists.values.T)) < 0.25


def test_a_ranker_ignores_new_columns_and_takes_missing_ones_as_usual():
    lists = lists_by(lambda x: x[0] * x[1], 200)
    ranker = fit_ranker(lists, Ranker.of_weights(list("abc"), {}, np.float32([0, 0.5, 0])), RankerConfig(), seed=0)
    a, b, c = lists.values.T
    moved = ranker.reading(Ranker.of_weights(list("cda"), {})).score(np.stack([c, b, a]))
    assert np.std(moved - ranker.score(np.stack([a, np.full_like(b, 0.5), c]))) < 1e-5 < np.std(moved)


def context_of(log):
    return Context(Settings(), HybridConfig(), interactions_in(read_dataset(log, None, None, Settings())), Workers(1))


def test_a_replay_trains_on_nothing_that_it_asks_about_or_that_came_later(log):
    context = context_of(log)
    replay = Replay(context)
    times = replay.data.events.value["time"]
    assert (log["timestamp"] > times.max()).mean() == pytest.approx(context.config.validation.share, abs=0.01)
    assert replay.data.clock.time <= times.max() + 600
    assert replay.held_out.nnz > 100
    assert not replay.held_out.multiply(replay.data.likes.matrix()).count_nonzero()


def test_without_times_the_hold_out_takes_events_users_and_items(log):
    context = context_of(log.drop("timestamp"))
    holdout, share = Holdout(context), context.config.validation.share
    assert not holdout.held_out.multiply(holdout.data.likes.matrix()).count_nonzero()
    assert holdout.held_out.nnz / holdout.data.likes.rows.entries == pytest.approx(share / (1 - share), rel=0.2)
    assert 1 - holdout.data.trained_users.mean() == pytest.approx(share, abs=0.01)
    assert 1 - holdout.data.trained_items.mean() == pytest.approx(share, abs=0.01)


def test_the_papers_hold_out_shares_nothing_with_training_and_lies_after_it_for_most_users(log):
    parts = hold_out(context_of(log).data, np.random.default_rng(0))
    times = csr_array((log["timestamp"].to_numpy(), (log["user_id"].to_numpy(), log["item_id"].to_numpy()))).toarray()
    shown, later = parts.train.toarray() > 0, parts.later.toarray() > 0
    assert not (shown & later).any()
    is_out_of_order = (later & (times < (times * shown).max(axis=1, keepdims=True))).any(axis=1)
    assert is_out_of_order[later.any(axis=1)].mean() == pytest.approx(0.25, abs=0.1)


class Scripted:
    steps_an_epoch = 2

    def __init__(self, losses=()):
        self.losses, self.rates = iter(losses), []

    def step(self, rate):
        self.rates.append(rate)
        return 1.0

    def validate(self):
        return next(self.losses)


def run(validation, epochs=None):
    final = Scripted()
    train(
        final,
        validation,
        Schedule((2, 2), 3, 40, tolerance=0.1, patience=2, cooling=0.5),
        epochs,
        Run(Workers(2), lambda *_: None),
    )
    return final.rates


def test_training_cools_down_once_the_hold_out_stops_improving():
    assert run(Scripted([9, 8, 7, 6, *[5.99] * 9])) == pytest.approx([1] * 12 + [1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6])
    assert len(run(Scripted([9] * 9))) == 10
    assert len(run(Scripted([9] * 9), epochs=7)) == 14


def test_the_closed_forms_agree_with_numpy():
    random = np.random.default_rng(0)
    array = (random.standard_normal((60, 3)) * [9, 6, 4] @ random.standard_normal((3, 8))).astype(np.float32)
    rows, targets = csr_array(array), random.standard_normal((60, 2), np.float32)
    expected = np.linalg.solve(array.T @ array + 50 * np.eye(8), array.T @ targets)
    np.testing.assert_allclose(ridge(rows, targets, 50, steps=20), expected, atol=1e-4)
    directions, sizes = leading_directions(rows, 5, steps=6, seed=0)
    np.testing.assert_allclose(array @ directions @ directions.T, array, atol=1e-2)
    np.testing.assert_allclose(sizes[:3], np.linalg.svd(array)[1][:3] ** 2, rtol=1e-2)
    assert not directions[:, 3:].any()


def test_divergence_is_an_error():
    with pytest.raises(NVHCFError, match="diverged"):
        run(Scripted([np.nan]))
