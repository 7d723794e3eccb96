"""Several weightings of each user's likes: all alike, and fading with age at a few speeds."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.hybrid.config import HistoryConfig
from nvhcf.models.interactions import Interactions, UserBatch


class Links(NamedTuple):
    """Compressed rows from users to something else, with several weights for each entry."""

    indptr: Ints
    targets: Ints
    weights: Floats  # entries x views

    def pool(self, vectors: Floats, dim: int) -> Floats:
        """Users x (views x dim): each view's weighted sum of the first `dim` columns of `vectors`."""
        return _pool(*self, vectors, dim).reshape(len(self.indptr) - 1, self.weights.shape[1] * dim)

    def views(self, views: slice | tuple[int, ...]) -> "Links":
        return Links(self.indptr, self.targets, np.ascontiguousarray(self.weights[:, views]))


class UserViews:
    """A batch of users as the signals read it. What several of them need is worked out once."""

    def __init__(self, batch: UserBatch, data: Interactions, config: HistoryConfig) -> None:
        self.batch, self._clock, self._config = batch, data.clock, config
        self._indptr, self._items, self._strength = batch.likes.select()
        self.count = (self._indptr[1:] - self._indptr[:-1]).astype(np.float32)

    def __len__(self) -> int:
        return len(self.count)

    @cached_property
    def history(self) -> Links:
        """View 0 weighs likes by their strength. With times, a view for each decay follows. All have unit length."""
        decays = np.array(self._config.decays if self._clock.is_timed else (), np.float32)
        weights = np.zeros((len(self._items), 1 + len(decays)), np.float32)
        _unit_length(self._indptr, self._strength, weights)
        if len(decays):
            line = self.batch.timeline
            event_weights = line.weight**self._config.weight_power
            _fade(self._indptr, line.indptr, line.like, line.moment, event_weights, decays, weights)
        return Links(self._indptr, self._items, weights)

    @cached_property
    def graph_links(self) -> Links:
        return self.history.views(self._config.graph_views) if self._clock.is_timed else self.history

    @cached_property
    def transition_links(self) -> Links:
        return self.history.views(self._config.transition_views) if self._clock.is_timed else self.history

    @cached_property
    def encoder_links(self) -> Links:
        return self.history.views(slice(1, None)) if self._clock.is_timed else self.history

    @cached_property
    def latest(self) -> tuple[Array, Floats]:
        """The time and the position of each user's last like, which for a user without any are now."""
        line, is_active = self.batch.timeline, self.count > 0
        time, position = np.full(len(self), self._clock.time), np.full(len(self), self._clock.position, np.float32)
        last = line.indptr[1:][is_active] - 1
        time[is_active], position[is_active] = line.time[last], line.position[last]
        return time, position

    @cached_property
    def now(self) -> tuple[Array, Floats]:
        """The time and the position that each user's list is for."""
        time, position = self.latest
        present = np.fmax(time, self._clock.time), np.maximum(position, np.float32(self._clock.position))
        if (backdated := self.batch.backdated) is None:
            return present
        return np.where(backdated, time, present[0]), np.where(backdated, position, present[1])


@kernel
def _unit_length(indptr: Ints, strength: Floats, weights: Floats) -> None:
    for user in range(len(indptr) - 1):
        squares = 1e-30
        for entry in range(indptr[user], indptr[user + 1]):
            squares += np.float64(strength[entry]) ** 2
        for entry in range(indptr[user], indptr[user + 1]):
            weights[entry, 0] = strength[entry] / np.sqrt(squares)


@kernel
def _fade(
    like_indptr: Ints, indptr: Ints, like: Ints, moment: Ints, weight: Floats, decays: Floats, weights: Floats
) -> None:
    for user in range(len(indptr) - 1):
        own = weights[like_indptr[user] : like_indptr[user + 1]]
        for view in range(len(decays)):
            faded, squares = np.float32(1), np.float32(1e-30)
            for event in range(indptr[user + 1] - 1, indptr[user] - 1, -1):
                if event + 1 < indptr[user + 1] and moment[event] != moment[event + 1]:
                    faded *= decays[view]
                    if faded < 0.01:
                        break
                own[like[event], view + 1] += faded * weight[event]
                squares += (faded * weight[event]) ** 2
            scale = 1 / np.sqrt(squares)
            for entry in range(len(own)):
                own[entry, view + 1] *= scale


@kernel
def _pool(indptr: Ints, index: Ints, weights: Floats, vectors: Floats, dim: int) -> Floats:
    pooled = np.zeros((len(indptr) - 1, weights.shape[1], dim), np.float32)
    for user in range(len(pooled)):
        for entry in range(indptr[user], indptr[user + 1]):
            vector = vectors[index[entry]]
            for view in range(weights.shape[1]):
                weight, total = weights[entry, view], pooled[user, view]
                for column in range(dim if weight else 0):
                    total[column] += weight * vector[column]
    return pooled
