import copy
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import NVHCF, InputError, NVHCFError
from nvhcf.data.shop import generate_shop
from nvhcf.ranking.search import VectorSearch

PAIR = ["user_id", "item_id"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Without times, as only then is the search without an index exact."""
    path = tmp_path_factory.mktemp("index") / "model"
    events, users, items = generate_shop(600, 6000, 20_000)
    NVHCF(epochs=3, dim=16, neighbours=15).fit(events.select(PAIR), users, items).save(path)
    return path


@pytest.fixture
def models(path):
    exact, indexed = NVHCF.load(path), NVHCF.load(path)
    assert indexed.build_index() > 0.95
    return exact, indexed


def kept(exact, indexed, **rules):
    """The share of the exact lists that the index keeps. Whatever it offers has its exact score."""
    truth, found = exact.recommend(**rules), indexed.recommend(**rules)
    assert found["user_id"].equals(truth["user_id"])
    assert not found.select(PAIR).is_duplicated().any()
    np.testing.assert_allclose(found["score"], exact.predict(found.select(PAIR))["score"], atol=1e-4)
    return len(found.join(truth, PAIR)) / len(truth)


def test_a_part_of_the_catalogue_gives_nearly_the_exact_lists(models, monkeypatch):
    exact, indexed = models
    search, searched_exactly = indexed._state.scorer.latent.search, []

    def exactly(queries, *rest):
        searched_exactly.extend(queries)
        return VectorSearch._exactly(search, queries, *rest)

    monkeypatch.setattr(search, "_exactly", exactly)
    assert search.index.probes < search.index.cells / 2
    assert kept(exact, indexed) > 0.95
    assert len(searched_exactly) < 30
    assert kept(exact, indexed, k=200) > 0.9


def test_with_every_cell_probed_the_lists_are_exact(models):
    exact, indexed = models
    indexed._state.scorer.latent.search.index.probes = 10**4
    assert kept(exact, indexed) == 1
    visitor = {"users": "guest", "history": [3, 50, 700], "details": True}
    assert_frame_equal(indexed.recommend(**visitor), exact.recommend(**visitor))


@pytest.mark.parametrize("genres", [["Art"], ["Art", "Pets", "Music"], ["Art", "Pets", "Music", "Games", "Garden"]])
def test_filters_hold_and_lists_stay_full(models, genres):
    exact, indexed = models
    denied = exact.recommend(k=60, where={"genre": genres}).select(PAIR)
    rules = {"where": {"genre": genres}, "exclude": denied}
    assert kept(exact, indexed, **rules) > 0.9
    found = indexed.recommend(**rules)
    assert set(found.join(exact.item_table, "item_id")["genre"]) == set(genres)
    assert found.join(pl.concat([denied, exact.events().select(PAIR)]), PAIR).is_empty()


def test_the_index_follows_updates_and_removals(models):
    exact, indexed = models
    favourites = exact.recommend()["item_id"].mode().min(), 17
    for model in models:
        model.remove(items=list(favourites))
        model.update({"user_id": range(1, 301), "item_id": [9000] * 300}, item_features={"item_id": [9000, 9001]})
        model.remove(items=[5]).update({"user_id": range(1, 301), "item_id": [40] * 300})
    rules = {"users": range(1, 301), "filter_seen": False}
    offers = [model.recommend(**rules)["item_id"] for model in models]
    assert (offers[1] == 9000).sum() >= 0.95 * (offers[0] == 9000).sum() > 0
    assert not offers[1].is_in([*favourites, 5]).any()
    assert kept(exact, indexed) > 0.95
    assert kept(exact, indexed, where={"price": {"gt": 15}}) > 0.95


def test_with_times_the_shortlist_gives_nearly_the_lists_of_the_whole_catalogue():
    shortlisted = NVHCF(epochs=1, dim=16, neighbours=15).fit(*generate_shop(600, 6000, 20_000))
    whole = copy.deepcopy(shortlisted)
    whole.build_index()
    whole._state.scorer.latent.search.index.probes = 10**4
    assert kept(whole, shortlisted) > 0.95


def test_two_openmp_runtimes_on_macos_are_refused_before_faiss_runs(default, monkeypatch):
    monkeypatch.setattr("nvhcf.ranking.index._IS_MACOS", True)
    monkeypatch.setattr("nvhcf.ranking.index.threadpool_info", lambda: [{"user_api": "openmp"}] * 2)
    with pytest.raises(NVHCFError, match="process that does not train"):
        copy.deepcopy(default).build_index()


def test_what_cannot_have_an_index_says_so(paper, path, monkeypatch):
    with pytest.raises(InputError, match="default architecture"):
        paper.build_index()
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.delitem(sys.modules, "nvhcf.ranking.index", raising=False)
    with pytest.raises(NVHCFError, match="pip install faiss-cpu"):
        NVHCF.load(path).build_index()
