import subprocess
import sys

import polars as pl
import pytest

from nvhcf import NVHCF, InputError


@pytest.fixture(scope="module")
def path(default, tmp_path_factory):
    default.save(path := tmp_path_factory.mktemp("scale") / "model")
    return path


@pytest.fixture
def as_rank(monkeypatch):
    def become(number, of):
        for name, value in {
            "TORCHELASTIC_RUN_ID": "x",
            "RANK": number,
            "WORLD_SIZE": of,
            "LOCAL_WORLD_SIZE": 1,
        }.items():
            monkeypatch.setenv(name, str(value))

    return become


def under_torchrun(*command):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    job = subprocess.run([*torchrun, *loopback, "-m", "nvhcf", *command], capture_output=True, text=True, timeout=300)
    assert job.returncode == 0, job.stderr
    return job.stderr


def test_two_ranks_train_one_model(log, tmp_path):
    log.write_parquet(events := tmp_path / "log.parquet")
    assert under_torchrun("train", events, "--epochs", "1", "--out", tmp_path / "model").count("Saved") == 1
    assert len(NVHCF.load(tmp_path / "model").events()) == len(log)


def test_the_parts_of_two_ranks_are_one_process_s_output(default, path, tmp_path):
    under_torchrun("recommend", path, "--all", "--out", tmp_path / "lists")
    assert sorted(part.name for part in (tmp_path / "lists").iterdir()) == [
        "part-00000-of-00002.parquet",
        "part-00001-of-00002.parquet",
    ]
    assert pl.read_parquet(tmp_path / "lists").equals(default.recommend())


def test_more_ranks_than_users_and_another_format(nvhcf, as_rank, path, tmp_path):
    (tmp_path / "users").write_text("user_id\n7\n3\n")
    arguments = "recommend", path, "--user-list", tmp_path / "users", "--max-per", "brand=2", "--out"
    nvhcf(*arguments, tmp_path / "whole.csv")
    for number in range(3):
        as_rank(number, 3)
        nvhcf(*arguments, tmp_path / "lists.csv")
    parts = [pl.read_csv(part, infer_schema=False) for part in sorted((tmp_path / "lists.csv").iterdir())]
    assert [len(part) for part in parts] == [0, 10, 10]
    assert pl.concat(parts).drop("score").equals(pl.read_csv(tmp_path / "whole.csv", infer_schema=False).drop("score"))


def test_a_rank_refuses_what_would_give_a_wrong_whole(refusal, as_rank, path, tmp_path):
    as_rank(0, 2)
    (tmp_path / "part-00002-of-00003.parquet").touch()
    assert "would be read with the parts" in refusal("recommend", path, "--all", "--out", tmp_path)
    assert "Under torchrun" in refusal("recommend", path, "--all")
    assert "as a folder" in refusal("recommend", path, "--all", "--out", path)
    with pytest.raises(InputError, match="share takes"):
        NVHCF.load(path).recommend_batches(share=(2, 2))


def test_a_rank_variable_without_torchrun_changes_nothing(nvhcf, path, monkeypatch):
    whole = nvhcf("recommend", path, "--all").stdout
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert nvhcf("recommend", path, "--all").stdout == whole


def test_the_index_tells_its_recall(nvhcf, default, path, tmp_path):
    assert "keeps 100.0%" in nvhcf("recommend", path, "--all", "--index", "--out", tmp_path / "lists.parquet").stderr
    assert pl.read_parquet(tmp_path / "lists.parquet").drop("score").equals(default.recommend().drop("score"))
