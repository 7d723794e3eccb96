import os
import signal
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
import torch
from nvhcf.models.hybrid.train import MaskedTrainer
from nvhcf.team import Team

from nvhcf import NVHCF, InputError, Settings
from nvhcf.data.dataset import read_dataset
from nvhcf.data.shop import generate_shop
from nvhcf.models.interactions import Likes
from nvhcf.ranking.gpu import top_k_on
from nvhcf.ranking.terms import Bar
from nvhcf.ranking.topk import top_k
from nvhcf.runtime.learning import interactions_in
from nvhcf.workers import Workers

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU"))]
PAIR = ["user_id", "item_id"]


@pytest.fixture(scope="module")
def shop():
    """With a catalogue large enough for the sampled softmax."""
    return generate_shop(3000, 5000, 90_000, seed=0)


@pytest.fixture(scope="module")
def whole(shop):
    return NVHCF().fit(*shop)


def trainer_of(shop, device="cpu"):
    data = read_dataset(*shop, Settings())
    interactions = interactions_in(data, Likes.of(data.feedback))
    return MaskedTrainer(Settings(), interactions, Team(device)), interactions


@contextmanager
def ctrl_c_at(step, monkeypatch):
    """Yields a list of the steps that are taken."""
    taken, real = [], MaskedTrainer.step

    def counted(self, rate):
        taken.append(rate)
        if len(taken) == step:
            os.kill(os.getpid(), signal.SIGINT)
        return real(self, rate)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it
    try:
        with monkeypatch.context() as patch:
            patch.setattr(MaskedTrainer, "step", counted)
            yield taken
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_a_step_changes_only_the_rows_of_its_batch(shop):
    trainer, _ = trainer_of(shop)
    trainer.offsets.weight[:] = 1
    trainer.step(1.0)
    assert 0.1 < (trainer.offsets.weight != 1).any(dim=1).float().mean() < 0.8


@pytest.mark.parametrize("step", [3, 33])
def test_ctrl_c_leaves_a_checkpoint_that_resumes_to_the_same_model(shop, whole, step, tmp_path, monkeypatch):
    with ctrl_c_at(step, monkeypatch) as before, pytest.raises(KeyboardInterrupt):
        NVHCF(threads=1).fit(*shop, checkpoint=tmp_path / "progress")
    with ctrl_c_at(None, monkeypatch) as after:
        resumed = NVHCF().fit(*shop, checkpoint=tmp_path / "progress")
    assert resumed.recommend().equals(whole.recommend())
    assert len(before) + len(after) == 2 * 10 * len(whole.training.rounds)


def test_a_checkpoint_of_other_data_is_not_taken_up_and_another_file_is_left_alone(log, tmp_path):
    path = tmp_path / "progress"
    NVHCF().fit(log, checkpoint=path)
    assert NVHCF().fit(log[50:], checkpoint=path).recommend().equals(NVHCF().fit(log[50:]).recommend())
    content = path.read_bytes()
    for damaged in (content[:-9], content[:-9] + b"123456789", b"user_id,item_id\n"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="not a checkpoint"):
            NVHCF().fit(log[50:], checkpoint=path)
        assert path.read_bytes() == damaged


def test_a_bot_and_an_item_that_everyone_has_seen_spoil_no_list(shop, whole):
    events, users, items = shop
    bot = items.select("item_id", user_id=pl.lit(-1)).sample(100_000, with_replacement=True, seed=0)
    flyer = events.select("user_id", item_id=pl.lit(-1)).unique()
    extra = [part.cast(dict(events.select(PAIR).schema)) for part in (bot, flyer)]
    extra = [part.with_columns(timestamp=events["timestamp"].min()) for part in extra]
    lists = NVHCF().fit(pl.concat([events, *extra], how="diagonal_relaxed"), users, items).recommend(whole.user_ids)
    other_seed = NVHCF(seed=1).fit(*shop).recommend()
    overlap, usual = (len(each.join(whole.recommend(), on=PAIR)) for each in (lists, other_seed))
    assert lists["score"].is_finite().all()
    assert overlap > 0.8 * usual


def test_a_step_makes_no_tensor_off_its_device(shop):
    """What would be left on the CPU under CUDA lands on the meta device here, and fails."""
    trainer, interactions = trainer_of(shop)
    trainer.validate_on(interactions, interactions.likes.matrix())
    with torch.device("meta"):
        assert np.isfinite([trainer.step(1.0), trainer.step(1.0), trainer.validate()]).all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("allowed", [None, np.arange(0, 5000, 7), np.arange(10)])
def test_ranking_in_pytorch_gives_the_same_lists(whole, device, allowed):
    scorer, users = whole._state.scorer, np.arange(1500)
    dense, terms = scorer.scores(scorer.stored(users))
    arguments = dense, [*terms, Bar(users, whole._state.seen)], 10, allowed
    with torch.device("meta"):
        best, scores = top_k_on(device, *arguments)
    expected = top_k(*arguments, Workers(1))
    np.testing.assert_allclose(scores, expected[1], atol=1e-4)
    assert (best == expected[0]).mean() > 0.999


@pytest.mark.parametrize("device", DEVICES)
def test_ranking_in_pytorch_filters_by_event_type(default, device, monkeypatch):
    expected = default.recommend(filter_seen=["purchase"])
    monkeypatch.setattr("nvhcf.models.scorer.top_k", lambda *arguments: top_k_on(device, *arguments[:-1]))
    np.testing.assert_allclose(default.recommend(filter_seen=["purchase"])["score"], expected["score"], atol=1e-4)


@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_model_from_a_gpu_loads_on_a_cpu(shop, whole, device, tmp_path):
    NVHCF(device=device).fit(*shop).fit_partial(shop.events[:100]).save(tmp_path / "model")
    assert len(NVHCF.load(tmp_path / "model").recommend().join(whole.recommend(), on=PAIR)) > 10_000


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA GPU")
def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused(log):
    assert NVHCF(device="auto").fit(log).recommend().equals(NVHCF().fit(log).recommend())
    with pytest.raises(InputError, match="no CUDA GPU"):
        NVHCF(device="cuda")
