"""Neighbours, audiences, embeddings, stored events and explanations."""

import copy
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_matrix

from nvhcf import NVHCF, DataWarning, InputError
from nvhcf.runtime import audiences, explaining, sources

OF_THE_USER = pl.col("kind").is_in(["history", "feature"])
NEW_B = {"item_id": [901], "genre": ["B"], "brand": ["brand 1"], "price": [20], "in_stock": [True]}


def test_a_new_item_has_neighbours_and_an_audience_in_its_group(model):
    model.update(item_features=NEW_B)
    neighbours, audience = model.similar_items([901])["similar_id"], model.recommend_users([901], 30)["user_id"]
    assert len(neighbours) == 10
    assert 901 not in neighbours
    assert (neighbours % 3 == 1).all()
    loyal = audience.filter(audience % 10 != 9)  # the busy users buy across the groups
    assert len(loyal) > 5
    assert (loyal % 3 == 1).mean() >= 0.9


@pytest.mark.parametrize("side", ["user", "item"])
def test_neighbours_are_the_highest_cosines(model, side, monkeypatch):
    monkeypatch.setattr(sources, "_VECTORS_A_BLOCK", 64)
    mean, std = getattr(model, f"{side}_embeddings")()
    unit = mean / np.linalg.norm(mean, axis=1, keepdims=True)
    cosines = unit[[5, 2]] @ unit.T
    found = getattr(model, f"similar_{side}s")([5, "2"], 4)
    assert found.columns == [f"{side}_id", "similar_id", "rank", "score"]
    assert found[f"{side}_id"].to_list() == [5] * 4 + [2] * 4
    assert found["score"].to_numpy() == pytest.approx(-np.sort(-cosines)[:, 1:5].ravel(), abs=1e-5)
    assert found["score"].to_numpy() == pytest.approx(cosines[np.repeat([0, 1], 4), found["similar_id"]], abs=1e-5)
    assert std.shape == mean.shape
    assert (std > 0).all()


def test_an_audience_is_everyone_who_has_not_seen_the_item(model, log):
    model.update({"user_id": [0, 999], "item_id": [170, 1]})
    found = model.recommend_users(4, 1000)
    assert set(found["user_id"]) == set(model.user_ids) - set(log.filter(item_id=4)["user_id"])
    assert found["score"].is_sorted(descending=True)
    assert len(model.recommend_users(4, 1000, filter_seen=False)) == len(model.user_ids)


def test_an_audience_weighs_the_score_by_how_active_each_user_still_is(default, monkeypatch):
    start, end = 1_600_000_000, 1_700_500_000
    visits = {"gone": ([1, 7], start), "back": ([1, 7], end), "loyal": ([1, 7, 7, 7], end), "busy": ([1, 7, 10], end)}
    rows = [{"user_id": user, "item_id": item, "timestamp": at} for user, (own, at) in visits.items() for item in own]
    model = copy.deepcopy(default).update(rows)
    audience = dict(model.recommend_users(4, 1000).select("user_id", "score").rows())
    scores = model.predict({"user_id": list(visits), "item_id": [4] * 4})
    gain = {user: audience[user] - score for user, _, score in scores.rows()}
    assert gain["gone"] + 2 < gain["back"] < gain["busy"]
    assert gain["loyal"] == pytest.approx(gain["back"], abs=1e-3)

    monkeypatch.setattr(audiences, "_CANDIDATES", 100)
    few = model.recommend_users(4, 5)
    assert few["score"].to_list() == pytest.approx([audience[str(user)] for user in few["user_id"]], abs=1e-4)


def test_conditions_speak_of_the_side_that_is_listed(default):
    assert set(default.similar_items(0, where={"genre": "C"})["similar_id"] % 3) == {2}
    assert set(default.similar_users(0, where={"country": "FR"})["similar_id"] % 2) == {1}
    assert set(default.recommend_users(0, where={"segment": "B"})["user_id"] % 3) == {1}


def test_unknown_ids_are_named(default):
    with pytest.warns(DataWarning, match="'nothing'"):
        assert default.similar_items(["nothing", 1])["item_id"].to_list() == [1] * 10
    with pytest.raises(InputError, match="no user 'nobody'"):
        default.user_embeddings(["nobody"])
    with pytest.raises(InputError, match="no item 900"):
        default.explain(0, 900)
    with pytest.raises(InputError, match="one user and one item"):
        default.explain([0, 1], 2)


def test_results_are_frames_of_the_chosen_kind(model):
    model.frame_kind = "pandas"
    for frame in (model.similar_items(1), model.recommend_users(1), model.explain(1, 1), model.recommend(1)):
        assert isinstance(frame, pd.DataFrame)
        assert len(frame)


def test_stored_events_come_back(default, log):
    own = log.filter(user_id=7)
    expected = [
        (item, event, datetime.fromtimestamp(time, UTC).replace(tzinfo=None)) for _, item, event, time in own.rows()
    ]
    assert sorted(default.events([7]).select("item_id", "event", "timestamp").rows()) == sorted(expected)


@pytest.mark.parametrize("history", [[0, 3, 6, 1], [4, 9, 12, 15]])
def test_the_one_b_item_explains_a_b_recommendation(model, history):
    [b_item] = [item for item in history if item % 3 == 1]
    item = model.recommend("guest", 1, history=history, where={"genre": "B"})["item_id"][0]
    reasons = model.explain("guest", item, history=history).filter(OF_THE_USER)
    assert reasons.row(0)[:2] == ("history", str(b_item))
    assert reasons["effect"][0] > max(0, reasons["effect"][1])


def test_each_effect_is_what_the_score_loses_without_it(model):
    history = pl.DataFrame({"item_id": [0, 3, 1, 2], "timestamp": [1_800_000_000 + n for n in range(4)]})
    profile = {"segment": "B", "country": "FR"}

    def score(history, profile):
        return model.recommend("guest", items=[7], history=history, user_features=profile)["score"][0]

    without = {str(item): score(history.remove(item_id=item), profile) for item in history["item_id"]}
    without |= {f"{name}={value}": score(history, profile | {name: None}) for name, value in profile.items()}
    reasons = model.explain("guest", 7, history=history, user_features=profile).filter(OF_THE_USER)
    expected = {name: score(history, profile) - rest for name, rest in without.items()}
    assert dict(reasons.select("name", "effect").rows()) == pytest.approx(expected, abs=1e-4)
    assert reasons["effect"].is_sorted(descending=True)


def test_a_stored_user_is_explained_by_stored_likes_and_features(model, log):
    reasons = model.explain(1, 4).filter(OF_THE_USER)
    assert set(reasons["name"]) == {*map(str, log.filter(user_id=1)["item_id"]), "segment=B", "country=FR"}
    blanked = model.recommend(1, items=[4], user_features={"segment": None}, filter_seen=False)["score"][0]
    stored = model.predict({"user_id": [1], "item_id": [4]})["score"][0]
    assert reasons.filter(name="segment=B")["effect"][0] == pytest.approx(stored - blanked, abs=2e-3)


@pytest.mark.parametrize("item", [4, 901])
def test_an_items_value_is_worth_what_the_score_loses_when_it_is_erased(model, item):
    def score(**values):
        changed = copy.deepcopy(model).update(item_features={"item_id": item, "price": 20} | values)
        return changed.predict({"user_id": [1], "item_id": [item]})["score"][0]

    before = model.update(item_features=NEW_B | {"item_id": [item]}).recommend(1)
    effects = dict(model.explain(1, item).filter(kind="item").select("name", "effect").rows())
    assert effects["genre=B"] > 0
    for column, name in {"genre": "genre=B", "brand": "brand=brand 1", "price": "price=20"}.items():
        assert effects[name] == pytest.approx(score() - score(**{column: None}), abs=1e-4)
    assert model.recommend(1).equals(before)


@pytest.mark.parametrize("argument", ["users", "history", "items", "exclude"])
def test_pairs_and_matrices_are_not_taken_for_ids(default, argument):
    if argument != "users":
        with pytest.raises(InputError, match=f"{argument} takes ids.*name their columns"):
            default.recommend(1, **{argument: [(1, 2)]})
    with pytest.raises(InputError, match=f"{argument} takes ids, not a sparse matrix"):
        default.recommend(**{"users": 1, argument: csr_matrix([[0, 1]])})


def test_a_long_history_is_cut_to_its_closest_likes(default, monkeypatch):
    whole = default.explain(9, 4)
    monkeypatch.setattr(explaining, "MOST_LIKES", 5)
    part = default.explain(9, 4).filter(kind="history").join(whole, on="name")
    assert len(part) == 5
    assert part["effect"].to_numpy() == pytest.approx(part["effect_right"].to_numpy(), abs=1e-5)


def test_a_model_without_features_answers_everything(log):
    model = NVHCF(epochs=1).fit(log)
    assert set(model.explain(0, 1)["kind"]) == {"history", "popularity", "trend"}
    assert set(model.explain("guest", 1)["kind"]) == {"popularity", "trend"}
    assert len(model.remove(users=0, items=0).fit_partial(epochs=1).recommend(1, diversity=0.5)) == 10
