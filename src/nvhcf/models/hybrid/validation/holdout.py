"""Validation for a log without times. It holds out the three things that a model meets later: events, users, items."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Flags, Ints, distinct
from nvhcf.data.events.arrays import Events
from nvhcf.models.histories import events_in
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.validation.questions import Question, Validation, likes_among, pairs_matrix, with_events
from nvhcf.sparse.csr import row_of_each_entry


class Holdout(Validation):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        whole, share, most = context.data, self._config.share, self._config.most_held_out
        self._shape = whole.n_users, whole.n_items
        events = events_in(*whole.events.select())
        is_new_user = self._chosen(whole.trained_users, share, most)
        is_new_item = self._chosen(whole.likes.columns.lengths() > 0, share, most)
        is_new_item[whole.support.argmax()] = False  # or the ranker might never see what a bestseller is worth
        self._is_asked = self._chosen(~is_new_user & (whole.likes.rows.lengths() > 1), 1, 2 * most)
        is_later = self._is_asked[events.user] & (self._random.random(len(events)) < share)
        is_held_out = is_new_user[events.user] | is_new_item[events.item] | is_later
        self.data = data = with_events(
            whole, events[~is_held_out], events_in(*whole.guest_events.select()), whole.clock
        )

        self._new_items = np.flatnonzero(is_new_item)
        likes = likes_among(events[is_held_out], whole)
        is_trained_user, is_trained_item = data.trained_users[likes.user], data.trained_items[likes.item]
        self._arrivals = likes[is_new_user[likes.user] & is_trained_item]
        self._launches = likes[is_trained_user & is_new_item[likes.item]]
        later = likes[is_trained_user & is_trained_item]
        self.held_out = pairs_matrix(later.user, later.item, self._shape)

    def questions(self, scorer: HybridScorer) -> Iterator[Question]:
        """Lists of new and old items together put the two on one scale, and lists of new ones alone order them."""
        data, config = self.data, self._config
        old_items = np.flatnonzero(data.trained_items)
        yield from self._ask_new_users(old_items)
        yield from self._ask_known(scorer, self.held_out, config.holdout_lists, old_items)

        exposure = self._random.uniform(*config.exposure, data.n_items)
        is_early = self._random.random(len(self._launches)) < exposure[self._launches.item]
        for stage, early in (("cold", np.zeros_like(is_early)), ("fresh", is_early)):
            scorer.update(data.add(self._launches[early]))
            later = self._launches[~early]
            batch = data.stored(self._some(distinct(later.user), config.holdout_lists // 2))
            answers = pairs_matrix(later.user, later.item, self._shape)[batch.rows]
            yield Question(f"{stage}_item", batch, answers, batch.seen, self._new_items)

            later = later[self._is_asked[later.user] & (self._random.random(len(later)) < config.share)]
            answers = self.held_out + pairs_matrix(later.user, later.item, self._shape)
            allowed = np.union1d(old_items, self._new_items)
            yield next(self._ask_known(scorer, answers, config.holdout_lists // 4, allowed, "_among_new"))

    def _ask_new_users(self, allowed: Ints) -> Iterator[Question]:
        data, config = self.data, self._config
        users = self._some(distinct(self._arrivals.user), config.holdout_lists)
        likes = pairs_matrix(self._arrivals.user, self._arrivals.item, self._shape)[users]
        strangers, profiles = np.full(len(users), -1), data.user_features.rows.take(users)
        batch = data.supposing(strangers, Events.none(), profiles)
        yield Question("newcomer", batch, likes, batch.seen, allowed)

        for _ in range(min(config.holdout_lists // max(len(users), 1), 4)):
            yield self._ask_few(users, likes, allowed)

    def _ask_few(self, users: Ints, likes: csr_array, allowed: Ints) -> Question:
        data, config = self.data, self._config
        strangers, profiles = np.full(len(users), -1), data.user_features.rows.take(users)
        user, counts = row_of_each_entry(likes), np.diff(likes.indptr)
        place = np.empty(likes.nnz, np.int64)
        place[np.lexsort((self._random.random(likes.nnz), user))] = np.arange(likes.nnz) - likes.indptr[user]
        is_shown = place < np.minimum(self._random.integers(1, config.few_likes + 1, len(users)), counts - 1)[user]
        shown = pairs_matrix(user[is_shown], likes.indices[is_shown], likes.shape)
        events = self._arrivals[np.isin(self._arrivals.user, users)]
        events = replace(events, user=np.searchsorted(users, events.user).astype(np.int32))
        batch = data.supposing(
            strangers, events[shown[events.user, events.item] > 0] if len(events) else events, profiles
        )
        return Question("few_likes", batch, likes, batch.seen, allowed)

    def _chosen(self, among: Flags, share: float, most: int) -> Flags:
        chosen = np.zeros_like(among)
        chosen[self._some(np.flatnonzero(among), min(int(share * among.sum()), most))] = True
        return chosen
