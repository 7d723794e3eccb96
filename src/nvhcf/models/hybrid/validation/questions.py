"""What the validation model is asked."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Ints
from nvhcf.data.events.arrays import Events
from nvhcf.models.clock import Clock
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.interactions import Interactions, UserBatch
from nvhcf.sparse.rows import Rows


class Question(NamedTuple):
    kind: str  # each kind weighs the same in the ranker's loss, unless the config says otherwise
    users: UserBatch
    answers: csr_array  # users x items: the held-out likes
    barred: Rows
    allowed: Ints | None = None


class Validation(ABC):
    data: Interactions  # what is left to train on
    held_out: csr_array  # users x items: likes of trained users and items, by which training knows when to stop

    def __init__(self, context: Context) -> None:
        self._config, self._random = context.config.validation, np.random.default_rng(context.settings.seed)

    @abstractmethod
    def questions(self, scorer: HybridScorer) -> Iterator[Question]:
        """Between questions the scorer may be given held-out events, so each is to be answered before the next."""

    def _some(self, rows: Ints, most: int) -> Ints:
        return np.sort(self._random.permutation(rows)[:most])

    def _ask_known(
        self, scorer: HybridScorer, answers: csr_array, most: int, allowed: Ints | None, suffix: str = ""
    ) -> Iterator[Question]:
        """What will stored users discover, and, in a log with repeats, what will they have at all?"""
        data = self.data
        users = np.flatnonzero((np.diff(answers.indptr) > 0) & (data.likes.rows.lengths() > 0))
        batch = data.stored(self._some(users, most))
        yield Question(f"discover{suffix}", batch, answers[batch.rows], batch.seen, allowed)
        if scorer.context.has_repeats:
            yield Question(f"return{suffix}", batch, answers[batch.rows], Rows.empty(len(batch)), allowed)


def with_events(whole: Interactions, events: Events, guest_events: Events, clock: Clock) -> Interactions:
    """The same users and items, with these events alone."""
    features = whole.user_features.matrix(), whole.item_features.matrix()
    return Interactions.of(whole.schema, events, guest_events, *features, replace(clock))


def pairs_matrix(rows: Ints, items: Ints, shape: tuple[int, int]) -> csr_array:
    """1 for each pair, however often it is named."""
    matrix = csr_array((np.ones(len(rows), np.float32), (rows, items)), shape=shape)
    matrix.data[:] = 1
    return matrix


def likes_among(events: Events, whole: Interactions) -> Events:
    """Those that are not taken back."""
    events = events[events.weight > 0]
    return events[whole.likes.rows.take(events.user).contains(events.item[:, None])[:, 0]]
