"""The rules of a query that change scores, or make one choice depend on another. They need every item's score."""

import hashlib
from collections.abc import Sequence

import numpy as np

from nvhcf.arrays import Array, Flags, Floats, Ints
from nvhcf.data.ids import id_key
from nvhcf.ranking.choosing import choose
from nvhcf.ranking.terms import Bar
from nvhcf.runtime.arguments import warn
from nvhcf.runtime.conditions import caps_on
from nvhcf.runtime.query import Query
from nvhcf.runtime.query_users import Group, QueryUsers
from nvhcf.runtime.repeats import Purchases
from nvhcf.runtime.state import State
from nvhcf.sparse.rows import Rows
from nvhcf.workers import serial_blas

_SCORES_A_TASK = 2**21
_FULL_AVERSION = 8.0  # the log-odds that diversity=1 takes from a twin of an item in the list


class Reranking:
    def __init__(self, state: State, query_users: QueryUsers, query: Query) -> None:
        self._state, self._query_users, self._query = state, query_users, query
        self._n_items = len(state.items.ids)  # a stream of batches goes on without later ones
        self._caps = caps_on(state.items, query.max_per)
        self._seed = np.random.SeedSequence(query.seed).generate_state(4).tolist()
        if query.buy_again and not state.repeat_rates.counts[:, 1].any():
            warn("Nobody in the log has bought an item twice, so buy_again has no repeats to learn from.")

    def lists(
        self, group: Group, k: int, allowed: Ints | None, seen: Sequence[Bar], denied: Sequence[Bar]
    ) -> tuple[Ints, Floats]:
        """As `top_k` gives them."""
        scorer, query, n_items = self._state.scorer, self._query, len(self._state.items.ids)
        shift = np.full(n_items, -np.inf, np.float32)
        shift[slice(self._n_items) if allowed is None else allowed] = 0
        if query.popularity_penalty:
            shift -= query.popularity_penalty * np.log1p(scorer.interactions.likes.columns.lengths())
        if query.buy_again:
            self._state.repeat_rates.grow(n_items)
        unranked, vectors = scorer.scores(group.profiles), scorer.embeddings("item").mean

        def rank(part: slice) -> tuple[Ints, Floats]:
            tile = scorer.to_logits(self._drawn(group, part) if query.explore else unranked.of_users(part))
            again = self._repeats(group, part, tile) if query.buy_again else None
            for bar in seen:
                bar.add(part, tile)
            if again:
                tile[again[0], again[1]] = again[2]
            for bar in denied:
                bar.add(part, tile)
            tile += shift
            return choose(tile, k, self._caps, vectors, query.diversity * _FULL_AVERSION)

        with serial_blas():
            parts = scorer.workers.over(len(group.rows), max(_SCORES_A_TASK // n_items, 1), rank)
        best, logits = map(np.concatenate, zip(*parts, strict=True))
        return best, scorer.to_scores(logits)

    def _drawn(self, group: Group, part: slice) -> Floats:
        """A user's draw depends on the seed and the id, and not on who else is in the request."""
        scorer, rows = self._state.scorer, []
        for user, id_ in enumerate(self._query_users.ids.gather(group.positions[part]), part.start):
            own = int.from_bytes(hashlib.blake2b(id_key(id_).encode(), digest_size=16).digest())
            rows.append(
                scorer.drawn(group.profiles, user, self._query.explore, np.random.default_rng([*self._seed, own]))
            )
        return np.stack(rows)

    def _repeats(self, group: Group, part: slice, tile: Floats) -> tuple[Ints, Ints, Array]:
        """The rows, items and log-odds of past purchases, on the scale on which the unseen items share the rest."""
        state = self._state
        events, feedback = self._query_users.events(group.positions[part])
        bought = state.purchases(events)
        strength = Rows(feedback.indptr, feedback.item, feedback.strength).matrix(slice(None), tile.shape[1])
        kept: Flags = strength[bought.user, bought.item] > 0 if len(bought.user) else np.zeros(0, np.bool_)
        bought = Purchases(*(column[kept] for column in bought))

        unseen = tile.copy()
        Bar(group.rows, group.seen).add(part, unseen)
        top = np.maximum(unseen.max(axis=1), tile.min(axis=1))  # finite also for someone who has seen everything
        anything_new = top + np.log(np.maximum(np.exp(unseen - top[:, None]).sum(axis=1), 1))
        return bought.user, bought.item, anything_new[bought.user] + np.log(state.repeat_rates.odds(bought))
