"""Removing users and items, and training on."""

import copy
import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import NVHCF, DataWarning, InputError, NVHCFError
from nvhcf.models.histories import EVENT
from nvhcf.runtime.archive import read_archive

c = pl.col


def saved(model, path):
    model.save(path)
    return read_archive(path)[0]


def text_of(arrays):
    tables = [
        pl.read_parquet(io.BytesIO(array.tobytes())) for name, array in arrays.items() if name.endswith(".parquet")
    ]
    return str([table.rows() for table in tables]) + arrays["about.json"].tobytes().decode()


def holders_of(vector, arrays):
    wide = {name: array for name, array in arrays.items() if array.ndim > 1 and array.shape[-1] >= len(vector)}
    return {
        name for name, array in wide.items() if (np.abs(array[..., : len(vector)] - vector).max(axis=-1) < 1e-4).any()
    }


@pytest.mark.parametrize("make", [NVHCF, NVHCF.paper])
def test_a_removed_user_leaves_nothing_in_the_file(make, log, people, catalogue, tmp_path):
    name = pl.when(c("user_id") == 7).then(pl.lit("leaver")).otherwise(c("user_id").cast(pl.String)).alias("user_id")
    country = pl.when(c("user_id") == 7).then(pl.lit("Tuvalu")).otherwise("country").alias("country")
    model = make(epochs=2).fit(log.with_columns(name), people.with_columns(name, country), catalogue)
    fitted = saved(model, tmp_path / "model")
    row = model.user_ids.index_of("leaver")
    vectors = [model.user_embeddings("leaver").mean[0]]
    if make is NVHCF:
        assert holders_of(vectors[0], fitted) == {"scorer.signals.latent.user_means"}
    else:
        vectors.append(fitted["scorer.network.item.posterior.from_feedback"][row])
    model.update(
        {"user_id": ["leaver"], "item_id": [5], "timestamp": [1_900_000_001]},
        {"user_id": ["leaver"], "segment": ["secret"]},
    )
    vectors.append(model.user_embeddings("leaver").mean[0])
    assert all(word in text_of(saved(model, tmp_path / "model")) for word in ("leaver", "Tuvalu", "secret"))

    model.update(user_features={"user_id": ["leaver"], "country": ["Tuvalu"]}).remove(users="leaver")
    arrays = saved(model, tmp_path / "model")
    assert not any(word in text_of(arrays) for word in ("leaver", "Tuvalu", "secret"))
    assert not set().union(*(holders_of(vector, arrays) for vector in vectors))
    assert sorted(arrays["interactions.events.value"].view(EVENT)["time"].ravel()) == sorted(
        log.filter(c("user_id") != 7)["timestamp"]
    )
    assert model.recommend("leaver", details=True)["source"][0] == "fallback"
    assert "leaver" not in model.similar_users(k=1000)["similar_id"]


def test_removal_keeps_everyone_else_in_place(model, log):
    """Rows are numbered anew, so any table that was left out would move the scores."""
    pairs = pl.DataFrame({"user_id": range(100, 450)}).join(pl.DataFrame({"item_id": range(100, 180)}), how="cross")
    before, kept = model.predict(pairs)["score"], model.events(range(100, 450)).filter(c("item_id") != 90)
    model.remove(users=["3"], items=[90])
    assert np.corrcoef(model.predict(pairs)["score"], before)[0, 1] > 0.995
    assert_frame_equal(model.events(range(100, 450)), kept)
    assert model.item_table.filter(item_id=91)["genre"].item() == "B"
    assert set(model.item_ids) - set(model.recommend(4, 1000)["item_id"]) == set(log.filter(user_id=4)["item_id"]) - {
        90
    }
    assert 3 not in model.user_ids
    assert 90 not in model.item_ids


def test_after_removal_a_live_model_goes_on_as_a_reloaded_one_does(model):
    model.update({"user_id": [900, 1], "item_id": [900, 900]}).recommend(1, explore=1)
    reloaded = copy.deepcopy(model.remove(users=[0, 900], items=[1, 2]))
    for each in (model, reloaded):
        each.update({"user_id": [0, 5], "item_id": [1, 900]})
    assert model.events(0)["item_id"].to_list() == [1]
    for options in ({"details": True}, {"explore": 1, "seed": 0}):
        assert_frame_equal(
            model.recommend([0, 1, 5], **options), reloaded.recommend([0, 1, 5], **options), abs_tol=1e-5
        )


def test_the_limits_of_removal(model):
    with pytest.warns(DataWarning, match="1 user in users: 'nobody'"):
        model.remove(users=["nobody"])
    with pytest.raises(InputError, match="at least one item"):
        model.remove(users=[0], items=model.item_ids)
    assert 0 in model.user_ids

    batches = model.recommend_batches()
    model.remove(users=model.user_ids)
    with pytest.raises(NVHCFError, match="were removed"):
        next(batches)
    assert len(copy.deepcopy(model).recommend("guest", history=[1])) == 10


def day_two():
    """Sixty new users who like thirty new items of a new brand, which also has two items that nobody has bought."""
    random = np.random.default_rng(1)
    items = np.concatenate([random.choice(np.arange(1000, 1030), 8, replace=False) for _ in range(60)])
    events = pl.DataFrame({"user_id": np.repeat(np.arange(1000, 1060), 8), "item_id": items})
    users = pl.DataFrame({"user_id": range(1000, 1061), "segment": "D"})
    return (
        events.with_columns(event=pl.lit("purchase")),
        users,
        pl.DataFrame({"item_id": range(1000, 1032), "brand": "new"}),
    )


def own_group_share(model):
    lists = model.recommend(range(450))
    return ((lists["item_id"] % 3 == lists["user_id"] % 3) & (lists["item_id"] < 1000)).mean()


def test_day_two_brings_new_users_items_and_a_brand(model):
    before, rows = own_group_share(model), len(model.events())
    model.fit_partial(*day_two())
    assert own_group_share(model) >= 0.98 * before > 0.8
    assert len(model.events()) == model.data_report.events == rows + 480
    assert (model.recommend([1000, 1060])["item_id"] >= 1000).all()  # user 1060 is known only by the new segment
    assert (model.similar_items(1031, 5)["similar_id"] >= 1000).all()  # and item 1031 only by the new brand
    assert_frame_equal(copy.deepcopy(model).recommend([0, 1060]), model.recommend([0, 1060]))


def test_untouched_users_keep_their_hits(log, people, catalogue):
    later = pl.int_range(pl.len()).over("user_id") % 4 == 0
    model = NVHCF().fit(log.remove(later), people, catalogue)

    def gain():
        hits = model.recommend(range(450)).join(log.filter(later), on=["user_id", "item_id"])
        return (1 / (hits["rank"] + 1).log(2)).sum()

    before = gain()
    model.fit_partial(*day_two())
    assert gain() >= 0.98 * before > 0


def test_training_on_starts_from_the_present_weights(model):
    before = model.item_embeddings().mean
    after = model.fit_partial(epochs=1).item_embeddings().mean
    assert 0.9 < np.corrcoef(before.ravel(), after.ravel())[0, 1] < 1


def test_a_column_that_was_constant_counts_once_it_varies(log):
    model = NVHCF(epochs=1).fit(log, {"user_id": list(range(450)), "plan": ["free"] * 450, "age": list(range(450))})
    model.fit_partial(user_features={"user_id": list(range(0, 450, 3)), "plan": ["pro"] * 150}, epochs=1)
    assert "plan=pro" in model.explain(0, 1)["name"]


def test_a_column_kept_for_filtering_stays_so(log, people):
    model = NVHCF(epochs=1, user_types={"Seg-ment": "filter"}).fit(log, people).fit_partial(epochs=1)
    assert model.explain(0, 1).filter(kind="feature")["name"].to_list() == ["country=DE"]


def test_a_refused_table_changes_nothing(model):
    before = model.recommend([0, 1])
    with pytest.raises(InputError, match="'cheap'"):
        model.fit_partial({"user_id": [0], "item_id": [999]}, item_features={"item_id": [1], "price": ["cheap"]})
    assert 999 not in model.item_ids
    assert_frame_equal(model.recommend([0, 1]), before)
