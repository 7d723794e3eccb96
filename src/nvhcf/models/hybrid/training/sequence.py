"""Batches for a log with times: windows on the users' timelines, in which each event is predicted from earlier ones."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nvhcf.arrays import Array, Flags, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.training.batches import Batch, Batches

_EPOCH, _STEP = range(2)  # each has random numbers of its own


@dataclass
class SequenceBatch(Batch):
    events: Tensor  # windows x events: their items
    weights: Tensor  # windows x (events x views) x events: how much each view before an event has of each other one
    negatives: Tensor
    log_chances: Tensor  # of each of the batch's items to be drawn as a negative

    def pool(self, vectors: Tensor) -> Tensor:
        pooled = self.weights @ vectors.index_select(0, self.events.view(-1)).view(*self.events.shape, -1)
        return pooled.view(self.events.numel(), -1)

    def log_likelihood(self, users: Tensor, vectors: Tensor, bias: Tensor) -> Tensor:
        """A sampled softmax with the log-Q correction."""
        targets, bias = self.events.view(-1), bias - self.log_chances
        own = (users * vectors.index_select(0, targets)).sum(1) + bias.index_select(0, targets)
        rivals = torch.addmm(bias[self.negatives], users, vectors[self.negatives].T)
        return torch.cat([own[:, None], rivals], dim=1).log_softmax(1)[:, 0].sum()


class SequenceBatches(Batches):
    """All timelines lie end to end, and each epoch cuts them into windows at other places."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        data, history = context.data, context.config.history
        self._config, self._decays = context.config.sequence, np.array(history.decays, np.float32)
        line = data.stored(np.arange(data.n_users)).timeline
        self._indptr, self._item, self._moment = line.indptr, line.item, line.moment
        self._weight = line.weight**history.weight_power
        self.optimiser, self.histories = self._config.optimiser, len(line.item)
        self._windows = -(-self.histories // self._config.window)
        # A small log gets smaller batches, so that a round is still about one epoch.
        windows = np.clip(self._windows // self.optimiser.round_steps[0], *self._config.windows)
        self.steps_an_epoch = -(-self._windows // int(windows))
        odds = np.bincount(line.item, minlength=data.n_items) ** self._config.negative_power
        self._cumulative_odds = odds.cumsum()
        self._log_chances = np.log(np.maximum(odds, 1) / odds.sum(), dtype=np.float32)
        self._epoch, self._starts = -1, list[Ints]()

    def batch(self, step: int, generator: torch.Generator) -> SequenceBatch:
        config, random = self._config, self._random(_STEP, step)
        events = (self._window_starts(step)[:, None] + np.arange(config.window)) % self.histories
        user = np.searchsorted(self._indptr, events, "right") - 1
        is_early = np.less(random.random(events.shape, np.float32), 0.5)
        weights, count = _view_weights(user, self._moment[events], is_early, self._weight[events], self._decays)

        drawn = random.uniform(0, self._cumulative_odds[-1], config.negatives)
        used = np.concatenate([self._item[events].ravel(), np.searchsorted(self._cumulative_odds, drawn)])
        items, places = np.unique(used, return_inverse=True)
        own, negatives = places[: events.size].reshape(events.shape), places[events.size :]
        profiles = self._user_features.take(self._tensor(user.ravel()))
        arrays: list[Array] = [count, own, weights, negatives, self._log_chances[items]]
        tensors = map(self._tensor, arrays)
        return SequenceBatch(*self._described(self._tensor(items)), profiles, *tensors)

    def _window_starts(self, step: int) -> Ints:
        epoch, place = divmod(step, self.steps_an_epoch)
        if epoch != self._epoch:
            random, window = self._random(_EPOCH, epoch), self._config.window
            starts = random.permutation(self._windows) * window + random.integers(window)
            self._epoch, self._starts = epoch, np.array_split(starts, self.steps_an_epoch)
        return self._starts[place]


@kernel
def _view_weights(user: Ints, moment: Ints, is_early: Flags, weight: Floats, decays: Floats) -> tuple[Floats, Floats]:
    """The views of `views.UserViews` as they stood before each event, and the number of events in them.

    Half of a moment's events also see the other half, as when a basket is to be completed.
    """
    windows, width = user.shape
    weights = np.zeros((windows, width, len(decays), width), np.float32)
    count, powers = np.zeros((windows, width), np.float32), np.ones((len(decays), width), np.float32)
    for distance in range(1, width):
        powers[:, distance] = powers[:, distance - 1] * decays
    powers = np.where(powers < 0.01, np.float32(0), powers)
    visible, steps = np.empty(width, np.float32), np.empty(width, np.uint32)
    for window in range(windows):
        users, moments, first = user[window], moment[window], 0
        for event in range(width):
            first = (
                event if event and (users[event] != users[event - 1] or moments[event] < moments[event - 1]) else first
            )
            end = event + 1
            while end < width and users[end] == users[event] and moments[end] == moments[event]:
                end += 1
            latest = -2
            for other in range(first, end):
                is_before = moments[other] < moments[event] or is_early[window, other] > is_early[window, event]
                visible[other] = weight[window, other] * is_before
                latest = moments[other] if visible[other] else latest
                count[window, event] += visible[other] > 0
            for other in range(first, end):
                steps[other] = min(max(latest - moments[other], 0), width - 1)
            for view in range(len(decays)):
                own, squares = weights[window, event, view], np.float32(1e-30)
                for other in range(first, end):
                    own[other] = visible[other] * powers[view, steps[other]]
                    squares += own[other] ** 2
                scale = np.float32(1 / np.sqrt(squares))
                for other in range(first, end):
                    own[other] *= scale
    return weights.reshape(windows, width * len(decays), width), count.reshape(-1)
