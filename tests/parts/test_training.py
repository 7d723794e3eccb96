import numpy as np
import pytest
import torch
from nvhcf.models.hybrid.algebra import leading_directions, ridge
from nvhcf.models.hybrid.gates import USER_GATES, Gates, exposure_discount
from nvhcf.models.hybrid.gating import Lists, fit_gates
from nvhcf.models.hybrid.trials import Trial
from nvhcf.models.training.holdout import hold_out
from scipy.sparse import csr_array

from nvhcf import NVHCFError
from nvhcf.models.interactions import Likes
from nvhcf.models.nn.sparse import Sparse
from nvhcf.models.training.loop import Run, Schedule, train
from nvhcf.workers import Workers


def trial(users=30, exposure=None, strength=1.0):
    """The held-out item is drawn by the first signal alone."""
    random = np.random.default_rng(0)
    keys = [("history", "anchor"), ("profile", "anchor"), ("base", None), *[(None, "log_likes")] * bool(exposure)]
    signals = {key: random.standard_normal((users, 12), np.float32) for key in keys}
    noisy = strength * signals[keys[0]] + random.gumbel(size=(users, 12))
    gain = (noisy == noisy.max(axis=1, keepdims=True)).astype(np.float32)
    candidates = random.integers(0, 20, (users, 12), np.int64)
    return Trial(signals, candidates, gain, random.integers(0, 50, users), random.integers(0, 9, 20), exposure)


@pytest.mark.parametrize("exposure", [None, 0.8])
def test_the_gates_gradient_matches_finite_differences(exposure):
    lists, initial, random = Lists(trial(exposure=exposure)), Gates.initial(), np.random.default_rng(1)
    gates = initial.user.astype(float), initial.item.astype(float)
    step = [0.01 * random.standard_normal(table.shape) for table in gates]
    ahead, behind = (lists.likelihood([g + sign * s for g, s in zip(gates, step, strict=True)])[0] for sign in (1, -1))
    expected = sum((slope * s).sum() for slope, s in zip(lists.likelihood(gates)[1], step, strict=True))
    assert (ahead - behind) / 2 == pytest.approx(expected, rel=0.01)


def test_gates_find_the_signal_that_works():
    gates = dict(zip(USER_GATES, fit_gates({"warm": trial(5000, strength=1.5)}, 0.15).user.T, strict=True))
    assert gates["history"][2] == pytest.approx(1.5, abs=0.15)
    assert gates["profile"][2] == pytest.approx(0, abs=0.1)


def test_longer_exposure_is_discounted_and_a_usual_one_is_not():
    random = np.random.default_rng(0)
    likes = random.zipf(1.8, 5000).clip(max=500)
    discounts = [
        exposure_discount(random.binomial(likes, share), likes @ likes / likes.sum()) for share in (0.2, 0.4, 0.8)
    ]
    assert discounts[0] == 0
    assert discounts[2] - discounts[1] == pytest.approx(np.log(2), abs=0.05)


def test_the_hold_out_shares_nothing_with_training_and_lies_after_it_for_most_users():
    random = np.random.default_rng(0)
    matrix = csr_array((random.random((200, 80)) < 0.2).astype(np.float32))
    parts = hold_out(Likes(matrix, random.random(matrix.nnz)), random)
    shown = parts.train.matrix.toarray()
    assert (shown + (parts.later.matrix + parts.of_new_users.matrix + parts.of_new_items.matrix).toarray()).max() == 1
    assert not shown[parts.of_new_users.matrix.sum(axis=1) > 0].any()
    assert not shown[:, parts.new_items].any()
    assert len(parts.new_items) == 12
    newest = np.maximum.reduceat(np.append(parts.train.time, 0), parts.train.matrix.indptr[:-1])
    owners = parts.later.matrix.nonzero()[0]
    out_of_order = np.unique(owners[parts.later.time < newest[owners]])
    assert len(out_of_order) / len(np.unique(owners)) == pytest.approx(0.25, abs=0.1)


class Scripted:
    steps_an_epoch = 2

    def __init__(self, losses=()):
        self.losses, self.rates = iter(losses), []

    def step(self, rate):
        self.rates.append(rate)
        return 1.0

    def validate(self):
        return next(self.losses)


def run(scout, epochs=None):
    kept = Scripted()
    train(
        kept,
        scout,
        Schedule((2, 2), 3, 40, tolerance=0.1, patience=2, cooling=0.5),
        epochs,
        Run(Workers(2), lambda *_: None),
    )
    return kept.rates


def test_training_cools_down_once_the_hold_out_stops_improving():
    assert run(Scripted([9, 8, 7, 6, *[5.99] * 9])) == pytest.approx([1] * 12 + [1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6])
    assert len(run(Scripted([9] * 9))) == 10
    assert len(run(Scripted([9] * 9), epochs=7)) == 14


def test_the_closed_forms_agree_with_numpy():
    random = np.random.default_rng(0)
    array = (random.standard_normal((60, 3)) * [9, 6, 4] @ random.standard_normal((3, 8))).astype(np.float32)
    rows, targets = Sparse.of(csr_array(array)), random.standard_normal((60, 2), np.float32)
    expected = np.linalg.solve(array.T @ array + 50 * np.eye(8), array.T @ targets)
    np.testing.assert_allclose(ridge(rows, torch.from_numpy(targets), 50, steps=20), expected, atol=1e-4)
    directions, sizes = (found.numpy() for found in leading_directions(rows, 5, torch.Generator().manual_seed(0)))
    np.testing.assert_allclose(array @ directions @ directions.T, array, atol=1e-2)
    np.testing.assert_allclose(sizes[:3], np.linalg.svd(array)[1][:3] ** 2, rtol=1e-2)
    assert not directions[:, 3:].any()


def test_divergence_is_an_error():
    with pytest.raises(NVHCFError, match="diverged"):
        run(Scripted([np.nan]))


def test_the_share_of_later_likes_does_not_shrink_with_the_number_of_users():
    random = np.random.default_rng(0)
    matrices = (csr_array((random.random((users, 50)) < 0.2).astype(np.float32)) for users in (2000, 40_000))
    few, many = (hold_out(Likes(each, np.full(each.nnz, np.nan)), random).later_share for each in matrices)
    assert many == pytest.approx(few, rel=0.1)
