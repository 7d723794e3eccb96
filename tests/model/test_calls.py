"""What holds for every call, whatever the model has learned."""

import os
import subprocess
import sys
from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import threadpoolctl
import torch
from polars.testing import assert_frame_equal
from scipy.sparse import csr_array

from nvhcf import NVHCF, DataWarning, InputError, NotFittedError, Settings

PAIR = ["user_id", "item_id"]


def assert_same(left, right):
    assert_frame_equal(left, right, abs_tol=1e-5)


def test_single_batch_stream_and_predict_agree(model):
    lists = model.recommend([7, 3, 7])
    assert lists.columns == ["user_id", "item_id", "rank", "score"]
    assert lists["rank"].to_list() == list(range(1, 11)) * 3
    assert_same(lists, pl.concat([model.recommend(user) for user in (7, 3, 7)]))
    assert_same(lists[:10], model.recommend().filter(user_id=7))
    assert_same(lists, pl.concat(model.recommend_batches([7, 3, 7])))
    assert_same(lists.drop("rank").reverse(), model.predict(lists.reverse()))


def test_a_history_gives_what_an_update_would(default):
    events, profile = (
        pl.DataFrame({"user_id": 5000, "item_id": [1, 4]}),
        pl.DataFrame({"user_id": 5000, "segment": "B"}),
    )
    supposed = default.recommend(5000, history=events, user_features=profile)
    stored = deepcopy(default).update(events, profile).recommend(5000)
    assert len(set(supposed["item_id"]) & set(stored["item_id"])) >= 9  # the update also moves the two items


def test_filters_shorten_a_list_and_never_pad_it(model, log):
    seen = log.filter(user_id=0)["item_id"].to_list()
    unseen = [item for item in range(180) if item not in seen][:4]
    assert set(model.recommend(0, items=[seen[0], *unseen], exclude=unseen[:1])["item_id"]) == set(unseen[1:])
    assert len(model.recommend(0, items=seen, filter_seen=False)) == 10
    assert model.recommend(0, items=[]).is_empty()
    assert model.recommend([]).is_empty()
    denied = model.recommend(
        [0, 1], items=unseen, exclude=pl.DataFrame({"user_id": 0, "item_id": unseen}), filter_seen=False
    )
    assert denied["user_id"].to_list() == [1] * 4


def test_a_user_who_saw_everything_does_not_stop_the_batch(model):
    model.update(pl.DataFrame({"user_id": 1, "item_id": range(180)}))
    assert model.recommend([0, 1, 2])["user_id"].to_list() == [0] * 10 + [2] * 10


def test_an_unknown_item_gets_no_score(model):
    with pytest.warns(DataWarning, match="4242"):
        scores = model.predict(pl.DataFrame({"user_id": [0, 0, 4242], "item_id": [1, 4242, 1]}))["score"]
    assert scores.is_null().to_list() == [False, True, False]


def test_an_update_keeps_the_columns_that_it_does_not_mention(model):
    model.update(item_features={"item_id": 4, "price": 1.5})
    assert model.item_table.filter(item_id=4).select("genre", "price").row(0) == ("B", 1.5)


def test_a_refused_update_changes_nothing(model):
    before = model.recommend()
    with pytest.raises(InputError):
        model.update(pl.DataFrame({"user_id": 5000, "item_id": 1}), item_features={"item_id": 4, "price": "dear"})
    assert model.recommend().equals(before)


@pytest.mark.parametrize(
    ("convert", "kind"), [(pl.DataFrame.to_pandas, pd.DataFrame), (pl.DataFrame.to_arrow, pa.Table)]
)
def test_results_are_frames_of_the_kind_given(convert, kind, default, log, people, catalogue, tmp_path):
    NVHCF().fit(*map(convert, (log, people, catalogue))).save(tmp_path / "model")
    lists = NVHCF.load(tmp_path / "model").recommend()
    assert isinstance(lists, kind)
    assert_same(pl.DataFrame(lists), default.recommend())


def test_a_sparse_matrix_is_an_event_log():
    lists = NVHCF().fit(csr_array(np.array([[1, 1, 0], [1, 1, 1], [0, 0, 0]]))).recommend([0, 1])
    assert lists.select(PAIR).rows() == [(0, 2)]


@pytest.mark.parametrize("ids", [[0, 2**63 - 1, 10], ["007", "7", "NA", "a/é", "10"]])
def test_ids_keep_their_type_and_spelling(ids, tmp_path):
    pl.DataFrame({"user_id": ids, "item_id": ids}).write_csv(tmp_path / "log.csv")
    NVHCF().fit(tmp_path / "log.csv").save(tmp_path / "model")
    model = NVHCF.load(tmp_path / "model")
    for id_ in ids:
        lists = model.recommend([id_])
        assert (set(lists["user_id"]), set(lists["item_id"])) == ({id_}, set(ids) - {id_})
    assert set(model.recommend("10", details=True)["source"]) == {"history"}


@pytest.mark.parametrize("make", [NVHCF, partial(NVHCF.paper, dim=4, epochs=2, prediction_draws=2)])
@pytest.mark.parametrize(
    ("users", "items", "each"), [(1, 1, 1), (1, 400, 400), (400, 1, 1), (400, 400, 1), (30, 30, 30)]
)
def test_degenerate_logs_give_finite_scores(make, users, items, each):
    user, step = np.indices((users, each)).reshape(2, -1)
    model = make(user_column="user_id").fit(pl.DataFrame({"user_id": user, "item_id": (user + step) % items}))
    model.update(pl.DataFrame({"user_id": [0, 7000], "item_id": [7000, 0]}))
    lists = model.recommend([0, 7000, 8000], filter_seen=False, details=True)
    assert len(lists) == 3 * min(items + 1, 10)
    assert np.isfinite(lists.select("score", "score_std").to_numpy()).all()


def test_wild_and_missing_features_give_finite_scores(log, people, catalogue):
    catalogue = catalogue.with_columns(price=pl.Series([0.0, 9.99, 1e9, float("nan")] * 45), nothing=None)
    model = NVHCF().fit(log, people[50:], catalogue)
    model.update(item_features={"item_id": 999, "brand": "unheard of", "price": -1e30})
    lists = model.recommend(range(60), k=181, filter_seen=False, details=True)
    assert len(lists) == 60 * 181
    assert np.isfinite(lists.select("score", "score_std").to_numpy()).all()


def test_a_nan_weight_is_an_error_that_names_its_row():
    with pytest.raises(InputError, match=r"(?i)row 2"):
        NVHCF().fit(pl.DataFrame({"user_id": [1, 2], "item_id": [1, 2], "weight": [1.0, float("nan")]}))


def test_the_seed_alone_fixes_the_lists(default, log, people, catalogue, tmp_path):
    """Another process, hash seed, row order and number of threads."""
    for name, table in {"log": log, "people": people, "catalogue": catalogue}.items():
        table.sample(fraction=1, shuffle=True, seed=1).write_parquet(tmp_path / f"{name}.parquet")
    script = (
        "from nvhcf import NVHCF;"
        "NVHCF(threads=1).fit('log.parquet', 'people.parquet', 'catalogue.parquet').recommend().write_parquet('lists')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "42"}, check=True)
    assert pl.read_parquet(tmp_path / "lists").equals(default.recommend())
    assert not NVHCF(seed=1).fit(log, people, catalogue).recommend().equals(default.recommend())


def test_fit_leaves_the_process_as_it_was(log):
    def state():
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return torch.get_num_threads(), pools, torch.random.get_rng_state().tolist(), dict(os.environ)

    NVHCF(epochs=1).fit(log)
    before = state()
    with torch.no_grad():
        NVHCF(epochs=1, threads=1).fit(log)
    assert state() == before


def test_progress_goes_to_standard_error(log, capsys):
    NVHCF(epochs=2, progress=True).fit(log)
    printed = capsys.readouterr()
    assert (printed.out, "Training" in printed.err) == ("", True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: NVHCF(sead=1), "Did you mean 'seed'"),
        (lambda model: NVHCF(dim=0), "dim"),
        (lambda model: NVHCF(head="dot"), "no effect"),
        (lambda model: NVHCF(threads=0), "threads"),
        (lambda model: model.recommend(k=0), "k"),
        (lambda model: model.recommend([1, None]), "empty id"),
    ],
)
def test_mistakes_are_named(default, call, message):
    with pytest.raises(InputError, match=message):
        call(default)


def test_an_untrained_model_says_so():
    with pytest.raises(NotFittedError, match="fit"):
        NVHCF().recommend()


def test_the_papers_settings(tmp_path):
    settings = NVHCF.paper().settings
    assert (settings.dim, settings.negatives, settings.prediction_draws, settings.head) == (128, 5, 128, "mlp")
    (tmp_path / "settings.toml").write_text('architecture = "paper"\nseed = 3\n', encoding="utf-8-sig")
    assert Settings.from_toml(tmp_path / "settings.toml") == NVHCF.paper(seed=3).settings
