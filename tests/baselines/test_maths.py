"""Each short cut against a few plain lines that compute the same."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from scipy.sparse import csr_array

from nvhcf import InputError, NVHCFError
from nvhcf.baselines import ALS, BASELINES, EASE, VAECF, ItemKNN, LightFM, Popularity, RecentPopularity, ease
from nvhcf.baselines.autograd import pair_dots, rows_of, squared_error
from nvhcf.baselines.base import Side, TrainingSet
from nvhcf.baselines.least_squares import als_step
from nvhcf.baselines.negative_sampling import epochs_of_pairs


def likes(users, items):
    x = (np.random.default_rng(0).random((users, items)) < 0.3).astype(np.float32)
    x[0] = x[:, 0] = 1
    return x


def all_scores(model, x):
    def pairs(cells):
        return pl.DataFrame(np.argwhere(cells), ["user_id", "item_id"], orient="row")

    return model.fit(pairs(x)).predict(pairs(np.ones_like(x)))["score"].to_numpy().reshape(x.shape)


@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
def test_ease_is_its_closed_form_from_either_side(shape):
    x = likes(*shape)
    p = np.linalg.inv(x.T @ x + 3 * np.eye(shape[1]))
    np.testing.assert_allclose(all_scores(EASE(l2=3), x), x @ (np.eye(shape[1]) - p / p.diagonal()), atol=1e-4)


def test_ease_refuses_what_it_cannot_hold(monkeypatch):
    monkeypatch.setattr(ease, "MAX_SIDE", 10)
    with pytest.raises(InputError, match="at most 10 items"):
        all_scores(EASE(), likes(30, 12))


def test_itemknn_sums_the_shrunk_cosines_of_the_nearest():
    x = likes(200, 15)
    cosine = x.T @ x / (np.sqrt(np.outer(x.sum(0), x.sum(0))) + 2)
    np.fill_diagonal(cosine, 0)
    np.put_along_axis(cosine, np.argsort(-cosine, kind="stable")[:, 4:], 0, axis=1)
    np.testing.assert_allclose(all_scores(ItemKNN(neighbours=4, shrink=2), x), x @ cosine.T, atol=1e-5)


def test_recent_popularity_follows_the_newest_likes():
    log = pl.DataFrame({"user_id": range(10), "item_id": list("aaaaabbbcc"), "timestamp": np.arange(10) + 1.7e9})

    def order(model, events):
        return "".join(model.fit(events).recommend("new", 3)["item_id"])

    assert order(Popularity(), log) == order(RecentPopularity(), log.drop("timestamp")) == "abc"
    assert order(RecentPopularity(share=0.1), log) == "cab"


def test_an_item_that_was_only_shown_is_still_offered():
    log = pl.DataFrame({"user_id": [1, 1, 1, 2], "item_id": [*"abcd"], "event": ["buy", "shown", "dislike", "buy"]})
    assert Popularity().fit(log).recommend(1)["item_id"].to_list() == ["d", "b"]


def test_an_als_step_reaches_weighted_least_squares():
    x, random = likes(8, 20), np.random.default_rng(1)
    u, v, pull = (random.standard_normal((rows, 5), np.float32) for rows in (8, 20, 8))
    for _ in range(10):
        als_step(u, v, csr_array(x), 4, 2 * np.eye(5), pull)
    exact = [np.linalg.solve(v.T * (1 + 3 * x[n]) @ v + 2 * np.eye(5), 4 * x[n] @ v + pull[n]) for n in range(8)]
    np.testing.assert_allclose(u, exact, atol=1e-4)


def test_an_epoch_has_each_like_once_with_unliked_candidates():
    x = csr_array(likes(21, 40)[1:])
    data = TrainingSet(Side(x, x), Side(x.T.tocsr(), x), np.zeros(0), np.random.default_rng(0), None)
    users, items = next(epochs_of_pairs(data, 3, np.arange(10, 40)))
    assert sorted(zip(users, items[:, 0], strict=True)) == list(zip(*x.nonzero(), strict=True))
    assert set(items[:, 1:].ravel()) == set(range(10, 40))
    assert x.toarray()[users[:, None], items[:, 1:]].mean() < 0.01


X = likes(6, 9) * np.float32(0.5)
USERS, ITEMS = np.array([4, 0, 4], np.int32), np.array([[1, 1], [8, 2], [0, 1]], np.int32)
TARGET = torch.from_numpy(X)


@pytest.mark.parametrize(
    ("quick", "plain"),
    [
        (lambda u, v: rows_of(v, ITEMS) * u[0], lambda u, v: v[ITEMS] * u[0]),
        (lambda u, v: pair_dots(u, v, USERS, ITEMS), lambda u, v: (u[USERS, None] * v[ITEMS]).sum(2)),
        (
            lambda u, v: squared_error(csr_array(X), u, v),
            lambda u, v: ((TARGET - u @ v.T).square() - TARGET.square()).sum(),
        ),
    ],
    ids=["rows_of", "pair_dots", "squared_error"],
)
def test_values_and_gradients_are_pytorchs(quick, plain):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(rows, 4, generator=generator, requires_grad=True) for rows in X.shape]
    ours, theirs = ((value := f(*inputs), *torch.autograd.grad(value.square().sum(), inputs)) for f in (quick, plain))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", BASELINES.values())
def test_a_search_starts_at_the_defaults(kind):
    first, *others = (repr(replace(kind(), **settings)) for settings in kind.search)
    assert first == repr(kind())
    assert first not in others


@pytest.mark.parametrize("settings", [{"dim": 0}, {"dim": 2.5}, {"beta": -1}, {"beta": np.nan}, {"dropout": 1}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} must be"):
        VAECF(**settings)


@pytest.mark.parametrize(("kind", "module"), [(ALS, "implicit.cpu.als"), (LightFM, "lightfm")])
def test_a_missing_library_names_the_extra(kind, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(NVHCFError, match=r"\.\[baselines\]"):
        all_scores(kind(), likes(5, 5))


def test_the_simple_baselines_load_no_heavy_library():
    code = "import sys, nvhcf.baselines; print({'torch', 'implicit', 'lightfm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
