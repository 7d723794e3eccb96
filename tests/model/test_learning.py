"""What the model learns from the shop of three groups."""

import copy

import numpy as np
import polars as pl
import pytest

from nvhcf import NVHCF, DataWarning

A, B, C = range(3)
PAIR = ["user_id", "item_id"]


def share_of(group, lists):
    return (lists["item_id"] % 3 == group).mean()


def test_known_users_get_unseen_items_of_their_group(model, log):
    lists = model.recommend()
    assert (lists["item_id"] % 3 == lists["user_id"] % 3).mean() > 0.85
    assert lists.join(log, on=PAIR).is_empty()


def test_a_new_user_is_served_from_a_profile(model):
    lists = model.recommend("guest", user_features={"segment": "B"}, details=True)
    assert share_of(B, lists) >= 0.8
    assert set(lists["source"]) == {"features"}


def test_a_stranger_gets_popular_items_marked_as_a_fallback(default):
    lists = default.recommend("stranger", details=True)
    assert set(lists["source"]) == {"fallback"}
    assert lists["item_id"].median() < 30


def test_new_items_outrank_other_groups_in_the_whole_catalogue(default):
    model, new = copy.deepcopy(default), np.arange(901, 913, 3)
    model.update(item_features=pl.DataFrame({"item_id": new, "genre": "B", "brand": "brand 1"}))
    lists = model.recommend([user for user in range(B, 90, 3) if user % 10 != 9], k=200)
    ranks = lists.group_by("user_id").agg(
        new=pl.col("rank").filter(pl.col("item_id") > 900).max(),
        other=pl.col("rank").filter(pl.col("item_id") % 3 == A).min(),
    )
    assert (ranks["new"] < ranks["other"]).mean() >= 0.9


def test_a_few_likes_place_a_new_item_that_has_no_features(default):
    model = copy.deepcopy(default).update(pl.DataFrame({"user_id": range(C, 30, 3), "item_id": 999}))
    scores = model.predict(pl.DataFrame({"user_id": range(30, 330), "item_id": 999}))
    assert (scores.top_k(50, by="score")["user_id"] % 3 == C).mean() > 0.9


def test_bestsellers_and_a_common_country_do_not_make_lists_alike(log, people, catalogue):
    hits = pl.DataFrame({"user_id": range(450)}).join(pl.DataFrame({"item_id": [0, 1, 2]}), how="cross")
    hits = hits.sample(fraction=0.7, seed=0)
    people = people.with_columns(
        country=pl.when(pl.col("user_id") % 20 == 0).then(pl.lit("FR")).otherwise(pl.lit("DE"))
    )
    model = NVHCF().fit(pl.concat([log.select(PAIR), hits]), people, catalogue)
    guests = pl.DataFrame({"user_id": list("abc"), "segment": list("ABC"), "country": "DE"})
    for lists in (model.recommend([A, B, C]), model.recommend(list("abc"), user_features=guests)):
        a, b, c = (set(part["item_id"]) for part in lists.partition_by("user_id"))
        assert max(len(a & b), len(a & c), len(b & c)) < 5


def test_a_history_counts_at_once_and_changes_nothing(default):
    before = default.recommend()
    with pytest.warns(DataWarning, match="4242"):
        lists = default.recommend("guest", history=[2, 5, 8, 4242], details=True)
    assert share_of(C, lists) >= 0.9
    assert not set(lists["item_id"]) & {2, 5, 8}
    assert set(lists["source"]) == {"history"}
    assert default.recommend().equals(before)


def test_a_one_star_rating_is_seen_and_never_liked(log):
    model = NVHCF().fit(log.select(*PAIR, rating=pl.lit(5)))
    history = pl.DataFrame({"item_id": [1, 4, 0, 3, 6, 9], "rating": [5, 5, 1, 1, 1, 1]})
    lists = model.recommend("guest", history=history)
    assert share_of(B, lists) >= 0.9
    assert not set(model.recommend("guest", k=180, history=history)["item_id"]) & {0, 3, 6, 9}


def test_uncertainty_falls_with_evidence(default):
    histories = [list(range(B, 3 * count, 3)) for count in (0, 3, 30)]
    for items in (None, range(100, 180)):
        spreads = [
            default.recommend("guest", history=likes, items=items, details=True)["score_std"] for likes in histories
        ]
        assert spreads[0].mean() > spreads[1].mean() > spreads[2].mean() > 0


def test_a_new_items_uncertainty_falls_with_evidence(default):
    model, spreads = copy.deepcopy(default).update(item_features={"item_id": 999, "genre": "B"}), []
    for count in (0, 3, 30):
        model.update(pl.DataFrame({"user_id": np.arange(1, count + 1) * 3 + B, "item_id": 999}))
        spreads.append(model.recommend(B, items=[999], details=True)["score_std"].item())
    assert spreads[0] > spreads[1] > spreads[2]


def test_training_stops_by_itself_and_keeps_what_it_validated_on(default, log):
    curves = default.training.curves
    assert curves["validation"].null_count() == 0
    assert curves["loss"][-1] < curves["loss"][0]
    assert len(curves) < 40
    assert "validation" in default.training.summary()
    scorer = default._state.scorer
    assert scorer.interactions.trained_users.all()
    assert scorer.latent.trained_likes.sum() == len(log)


@pytest.mark.parametrize("make", [NVHCF, lambda **values: NVHCF.paper(dim=8, prediction_draws=4, **values)])
def test_a_standard_prior_ignores_the_features(make, log, people, catalogue):
    model = make(user_prior=False, item_prior=False, epochs=2, training_draws=2).fit(log, people, catalogue)
    a, b = (model.recommend("guest", user_features={"segment": segment}) for segment in "AB")
    assert a.equals(b)
    model.update(item_features=pl.DataFrame({"item_id": [900, 901], "genre": ["A", "B"]}))
    a, b = model.predict(pl.DataFrame({"user_id": 0, "item_id": [900, 901]}))["score"]
    assert a == pytest.approx(b)


@pytest.mark.parametrize("head", ["dot", "both"])
def test_the_other_heads_learn_too(head, log):
    lists = NVHCF.paper(head=head, dim=8, epochs=40, prediction_draws=8).fit(log).recommend(details=True)
    assert (lists["item_id"] % 3 == lists["user_id"] % 3).mean() > 0.8
    assert (lists["score_std"] > 0).all()


def test_item_vectors_stay_in_the_unit_ball_over_many_updates(default):
    """New items move their new users, who move the items in turn."""
    model, random = copy.deepcopy(default), np.random.default_rng(0)
    for _ in range(30):
        model.update({"user_id": random.integers(1000, 1200, 60), "item_id": random.integers(900, 912, 60)})
    assert np.linalg.norm(model.item_embeddings().mean, axis=1).max() <= 1
