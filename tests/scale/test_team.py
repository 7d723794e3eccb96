"""Training in which each rank holds only its share of the users."""

import copy
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from nvhcf import NVHCF, InputError, Settings
from nvhcf.data.dataset import read_dataset
from nvhcf.data.share import read_share
from nvhcf.data.shop import generate_shop
from nvhcf.evaluation import score_lists
from nvhcf.torchrun import agreed_attempt

PAIR = ["user_id", "item_id"]


def torchrun(ranks, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(ranks), "--max-restarts", "1"]
    loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    return [*launcher, *loopback, "-m", "nvhcf", "train", *arguments]


@pytest.fixture(scope="module")
def files(log, people, catalogue, tmp_path_factory):
    """A log in parts that spell ids in two ways, with a stranger and an unlisted item in the last."""
    folder = tmp_path_factory.mktemp("parts")
    (folder / "log").mkdir()
    log[:3000].write_csv(folder / "log" / "1.csv")
    log[3000:].with_columns(pl.col("user_id").cast(pl.Float64)).write_csv(folder / "log" / "2.csv")
    log[:2].with_columns(user_id=pl.lit("guest"), item_id=999).write_csv(folder / "log" / "3.csv")
    pl.concat([people[5:], people[:1].with_columns(user_id=pl.lit(9000, pl.Int64))]).write_csv(folder / "users.csv")
    catalogue.write_parquet(folder / "items.parquet")
    return folder / "log", folder / "users.csv", folder / "items.parquet"


def events_of(data):
    events = data.events
    ids = {"user": data.users.take(events.user).cast(pl.String), "item": data.items.take(events.item)}
    return pl.DataFrame(vars(events) | ids)


@pytest.mark.parametrize("sampled", [10**6, 1500])
def test_the_shares_make_up_the_whole_under_the_same_rules(files, sampled, monkeypatch):
    monkeypatch.setattr("nvhcf.data.share.SAMPLED_ROWS", sampled)
    whole, shares = read_dataset(*files), [read_share(*files, Settings(), rank, 3) for rank in range(3)]
    for data, layout in shares:
        assert len(data.users) == pytest.approx(len(whole.users) / 3, rel=0.25)
        assert data.items.series.equals(whole.items.series)
        assert data.schema.to_dict() == shares[0].data.schema.to_dict()
        assert (layout == shares[0].layout).all()
        assert data.user_rows.table.equals(whole.user_rows.table[whole.users.lookup(data.users.series)])
        assert ("a sample of" in data.report.summary()) == (sampled == 1500)
    assert sum(len(data.users) for data, _ in shares) == len(whole.users)
    assert_frame_equal(pl.concat(events_of(data) for data, _ in shares), events_of(whole), check_row_order=False)


@pytest.mark.filterwarnings("ignore:.*match")
def test_a_share_may_have_no_profile_and_no_event(log, people, tmp_path):
    log.filter(user_id=0).write_csv(tmp_path / "log.csv")
    people[:2].write_csv(tmp_path / "users.csv")
    shares = [read_share(tmp_path / "log.csv", tmp_path / "users.csv", None, Settings(), n, 5).data for n in range(5)]
    assert sum(len(data.users) for data in shares) == sum(len(data.user_rows.table) for data in shares) == 2


def test_a_share_names_the_row_of_a_bad_value(tmp_path):
    (tmp_path / "log.csv").write_text("user_id,item_id,weight\n1,1,2\n2,1,3\n3,2,many\n")
    with pytest.raises(InputError, match=r"log\.csv: Column 'weight', row 3"):
        read_share(tmp_path / "log.csv", None, None, Settings(), 1, 2)


@pytest.fixture(scope="module")
def joined(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("joined") / "model"
    job = subprocess.run(
        torchrun(3, files[0], "--users", files[1], "--items", files[2], "--out", out), capture_output=True, text=True
    )
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("Saved") == 1
    return NVHCF.load(out)


def test_the_joined_file_holds_all_that_one_process_would(joined, files):
    one = NVHCF().fit(*files)
    assert str(joined.data_report).splitlines()[-1] == str(one.data_report).splitlines()[-1]
    ours, theirs = joined._state, one._state
    assert_frame_equal(ours.users.table(), theirs.users.table(), check_row_order=False)
    assert (ours.clock, ours.kinds) == (theirs.clock, theirs.kinds)
    assert (ours.repeat_rates.counts == theirs.repeat_rates.counts).all()
    order, width = theirs.users.ids.lookup(ours.users.ids.series), len(ours.items.ids)
    assert all(map(np.array_equal, ours.events.select(), theirs.events.select(order)))
    assert (ours.seen.matrix(slice(None), width) != theirs.seen.matrix(order, width)).nnz == 0
    for name in ("likes", "user_features"):
        own, other = (getattr(state.scorer.interactions, name) for state in (ours, theirs))
        assert (own.matrix() != other.matrix(order)).nnz == 0
        assert (own.columns.matrix(slice(None), len(order)) != own.matrix().T).nnz == 0


def test_the_ranks_infer_what_one_process_infers_from_their_weights(joined):
    scorer, again = joined._state.scorer, copy.deepcopy(joined)._state.scorer
    users, items = np.arange(scorer.interactions.n_users), np.arange(scorer.interactions.n_items)
    again.refresh(users, items)
    np.testing.assert_allclose(scorer.tables["user_vector"], again.tables["user_vector"], atol=1e-3)
    trained = scorer.interactions.at_fit.items
    np.testing.assert_allclose(scorer.tables["item_vector"][trained], again.tables["item_vector"][trained], atol=1e-3)
    for graph in ("likes", "features"):
        pooled, alone = (each.graphs[graph].matrix() for each in (scorer, again))
        assert abs(pooled - alone).sum() < 0.15 * alone.sum()  # each solver stops about 7% short of the solution
    likes = scorer.interactions.likes.matrix()
    pooled, alone = (each.links["peers"].matrix(users, len(users)) @ likes for each in (scorer, again))
    assert abs(pooled - alone).sum() < 0.01 * abs(alone).sum()


def test_ranks_agree_on_a_new_attempt_whatever_earlier_ones_left_in_the_store():
    store = torch.distributed.HashStore()
    with ThreadPoolExecutor(3) as pool:
        for attempt, order in enumerate([(0, 1, 2), (2, 1, 0), (1, 0, 2)], 1):
            assert list(pool.map(lambda rank: agreed_attempt(store, rank, 3), order)) == [attempt] * 3
            store.add("questions", 1)  # by a worker that died before its answer came


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
def test_two_ranks_resume_after_one_is_killed_and_match_one_process(tmp_path):
    # Many users, or chance alone would part the two models by 1%.
    pairs = generate_shop(20_000, 1500, 500_000, seed=0).events.select(PAIR).unique().sort(PAIR)
    test = pairs.sample(fraction=0.25, seed=0)
    pairs.join(test, on=PAIR, how="anti").write_parquet(events := tmp_path / "events.parquet")
    command = torchrun(2, events, "--epochs", "6", "--out", tmp_path / "model")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        while job.poll() is None and not (tmp_path / "model.checkpoint").exists():
            time.sleep(0.02)
        workers = [
            pid for tasks in Path(f"/proc/{job.pid}/task").glob("*/children") for pid in tasks.read_text().split()
        ]
        os.kill(int(workers[-1]), signal.SIGKILL)
        log = job.communicate(timeout=600)[1]
    assert job.returncode == 0, log
    assert "Resuming from" in log
    assert not (tmp_path / "model.checkpoint").exists()
    models = NVHCF.load(tmp_path / "model"), NVHCF(epochs=6).fit(events)
    two, one = (score_lists(model.recommend(), test)["ndcg"].mean() for model in models)
    assert two == pytest.approx(one, rel=0.01)
