"""The paper's model is trained on tiles of the feedback matrix."""

import numpy as np
import pytest
import torch

from nvhcf import Settings
from nvhcf.data.dataset import read_dataset
from nvhcf.models.paper.train import PairTrainer
from nvhcf.runtime.learning import interactions_in


def test_an_epochs_tiles_add_up_to_the_whole_bound(monkeypatch):
    random = np.random.default_rng(0)
    dense = (random.random((30, 1500)) < 0.3).astype(np.float32)
    dense[0] = dense[:, 0] = 0  # these are cold, so training leaves them out
    dense[1, 1:] = 1
    users, items = dense.nonzero()
    tables = ({f"{side}_id": range(count)} for side, count in zip(("user", "item"), dense.shape, strict=True))
    data = interactions_in(read_dataset({"user_id": users, "item_id": items}, *tables, Settings()))
    trainer = PairTrainer(Settings(architecture="paper", dim=4), data, data.likes.matrix(), data.trained_items)
    cells, liked, negatives = np.zeros((3, *dense.shape))
    user_kl, item_kl = map(np.zeros, dense.shape)

    def count(users, items, likes, sampled, generator):
        cells[np.ix_(users.rows, items.rows)] += 1
        user_kl[users.rows] += users.share
        item_kl[items.rows] += items.share
        for tally, (user, item) in ((liked, likes), (negatives, sampled)):
            np.add.at(tally, (users.rows[user], items.rows[item]), 1)
        return torch.zeros((), requires_grad=True)

    monkeypatch.setattr(trainer.network, "elbo", count)
    for _ in range(trainer.steps_an_epoch):
        trainer.step(1)
    assert trainer.steps_an_epoch > 1
    assert (cells == np.outer(dense.any(1), dense.any(0))).all()
    assert (liked == dense).all()
    assert (user_kl, item_kl) == (pytest.approx(dense.any(1) * 1.0), pytest.approx(dense.any(0) * 1.0))
    assert not (negatives * dense).any()
    assert negatives[2:].sum(1) == pytest.approx(5 * dense[2:].sum(1), rel=0.02)
