"""What every recommender must do, on the shop of three groups. The last users and items have no events."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import NVHCF, DataWarning, InputError, NotFittedError
from nvhcf.baselines import BASELINES
from nvhcf.data.dataset import read_dataset

MODELS = BASELINES | {"NVHCF": NVHCF}
PERSONAL = [name for name in MODELS if "Popularity" not in name]
OLD_USERS, NEW_USERS, OLD_ITEMS, NEW_ITEMS = range(420), range(420, 450), range(150), range(150, 180)

everyone = pytest.mark.parametrize("name", MODELS)


def having(path):
    return pytest.mark.parametrize("name", [name for name in MODELS if getattr(MODELS[name], path, True)])


@pytest.fixture(autouse=True)
def lightfm_if_installed(request):
    """It may need a compiler, so the `dev` extra leaves it out."""
    if "[LightFM" in request.node.name:
        pytest.importorskip("lightfm")


@pytest.fixture(scope="module")
def events(log):
    old = log.filter(pl.col("user_id").is_in(OLD_USERS), pl.col("item_id").is_in(OLD_ITEMS))
    return old.drop("event").with_columns(held_out=pl.int_range(pl.len()).over("user_id") == 3)


@pytest.fixture(scope="module")
def train(events):
    return events.filter(~pl.col("held_out")).drop("held_out")


@pytest.fixture(scope="module")
def fitted(train, people, catalogue):
    data = read_dataset(train, people, catalogue)
    return cache(lambda name: MODELS[name](seed=0, threads=1).fit(data))


def share_in_own_group(lists):
    return (lists["user_id"] % 3 == lists["item_id"] % 3).mean()


@everyone
def test_lists_are_full_ordered_and_unseen(name, fitted, train):
    lists = fitted(name).recommend([5, 0, 17], 7)
    assert lists.columns == ["user_id", "item_id", "rank", "score"]
    assert lists["user_id"].to_list() == [5] * 7 + [0] * 7 + [17] * 7
    assert lists["rank"].to_list() == [1, 2, 3, 4, 5, 6, 7] * 3
    assert (np.diff(lists["score"].to_numpy().reshape(3, 7)) <= 0).all()
    assert not lists.select("user_id", "item_id").is_duplicated().any()
    assert lists.join(train, on=["user_id", "item_id"]).is_empty()


@everyone
def test_only_the_given_items_are_ranked(name, fitted, train):
    seen = train.filter(user_id=0)["item_id"].to_list()
    assert fitted(name).recommend(0, 50, items=seen).is_empty()
    assert sorted(fitted(name).recommend(0, 50, items=seen, filter_seen=False)["item_id"]) == sorted(seen)


@everyone
def test_lists_hold_the_best_predictions_whoever_else_is_asked_for(name, fitted):
    model = fitted(name)
    pairs = pl.DataFrame({"user_id": [8, 3] * 180, "item_id": np.arange(180).repeat(2)})
    predicted = model.predict(pairs)
    assert_frame_equal(predicted.drop("score"), pairs)
    best = predicted.filter(user_id=3)["score"].sort(descending=True).head(10)
    for users in (3, None):
        lists = model.recommend(users, 10, filter_seen=False).filter(user_id=3)
        np.testing.assert_allclose(lists["score"], best, atol=1e-4)
        np.testing.assert_allclose(model.predict(lists.select("user_id", "item_id"))["score"], best, atol=1e-4)


@everyone
def test_unknown_users_get_lists_and_unknown_items_no_score(name, fitted):
    assert fitted(name).recommend([9999, 0], 4)["user_id"].to_list() == [9999] * 4 + [0] * 4
    with pytest.warns(DataWarning, match="9999"):
        scores = fitted(name).predict(pl.DataFrame({"user_id": [0, 9999, 430], "item_id": [9999, 0, 170]}))["score"]
    assert scores.is_null().to_list() == [True, False, False]


@everyone
def test_the_order_of_rows_changes_nothing(name, fitted, train, people, catalogue):
    again = MODELS[name](seed=0, threads=1).fit(train.reverse(), people.reverse(), catalogue.reverse())
    assert_frame_equal(again.recommend(None, 5), fitted(name).recommend(None, 5))


@everyone
def test_three_events_without_features_are_enough(name):
    model = MODELS[name](threads=1).fit(pl.DataFrame({"user_id": ["a", "a", "b"], "item_id": ["x", "y", "y"]}))
    lists = model.recommend(["a", "b"], 5)
    assert lists.select("user_id", "item_id").rows() == [("b", "x")]
    assert lists["score"].is_finite().all()


@everyone
def test_mistakes_are_named(name, fitted):
    with pytest.raises(NotFittedError, match="fit"):
        MODELS[name]().recommend(0)
    with pytest.raises(InputError, match="threads"):
        MODELS[name](threads=0)
    with pytest.raises(InputError, match="k"):
        fitted(name).recommend(0, -1)


@pytest.mark.parametrize("name", PERSONAL)
def test_it_beats_popularity(name, fitted, events):
    def hits(model):
        return len(model.recommend(OLD_USERS, 20).join(events.filter("held_out"), on=["user_id", "item_id"]))

    assert hits(fitted(name)) > 1.3 * hits(fitted("Popularity"))


@having("cold_items")
def test_new_items_reach_their_group(name, fitted):
    assert share_in_own_group(fitted(name).recommend(OLD_USERS, 5, items=NEW_ITEMS)) > 0.7  # chance is a third


@having("cold_users")
def test_new_users_get_their_groups_items(name, fitted):
    assert share_in_own_group(fitted(name).recommend(NEW_USERS, 5, items=OLD_ITEMS)) > 0.7
