"""The best k items of each user among those that an index proposes and those that the sparse terms touch.

Every score is exact, and so is every filter. All that can go wrong is that the index overlooks an item.
"""

from collections.abc import Sequence
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.compiled import inlined, kernel
from nvhcf.ranking.dot import DotScores, dot
from nvhcf.ranking.terms import Bar, Term, add_term
from nvhcf.ranking.topk import top_k
from nvhcf.sparse.heap import Id, empty_lists, replace_worst, sort_best_first, worse
from nvhcf.sparse.prefetch import prefetch
from nvhcf.sparse.rows import Rows
from nvhcf.workers import Workers

if TYPE_CHECKING:
    from nvhcf.ranking.index import ItemIndex

TUNED_LENGTH = 10
_USERS_A_TASK = 256
_SPARE = 24  # proposals beyond twice the length of a list
_DEPTHS = (1, 8)  # whoever is still short of proposals after these tries is ranked exactly
_NARROW = 0.25  # a filter that admits less of the catalogue is served exactly
_FEW_USERS = 8  # and so is any filter for fewer users, as telling the index of it would take longer
_WANTED_RECALL = 0.98
_NO_BAR = Rows.empty(1)


class Shortlisting:
    def __init__(self, index: "ItemIndex") -> None:
        self.index, self.probes = index, 2
        self._spare_sums: SimpleQueue[Floats] = SimpleQueue()  # clearing a new one would take longer than a list

    def tune(self, dense: DotScores, terms: Sequence[Term | Bar], workers: Workers) -> None:
        """Probe as few cells as give these users nearly all of their exact lists."""
        exact = top_k(dense, terms, TUNED_LENGTH, None, workers)[0]
        while self.probes < self.index.cells:
            if recall(self.top_k(dense, terms, TUNED_LENGTH, None, workers)[0], exact) >= _WANTED_RECALL:
                return
            self.probes += self.probes // 2

    def top_k(
        self, dense: DotScores, terms: Sequence[Term | Bar], k: int, allowed: Ints | None, workers: Workers
    ) -> tuple[Ints, Floats]:
        """As `topk.top_k`."""
        n_users, n_items = dense.shape
        share = 1 if allowed is None else len(allowed) / n_items
        if share < _NARROW or (allowed is not None and n_users < _FEW_USERS) or not 0 < k < share * n_items:
            return top_k(dense, terms, k, allowed, workers)
        flags, admitted = np.zeros(0, np.bool_), None
        if allowed is not None:
            flags = np.bincount(allowed, minlength=n_items) > 0
            admitted = self.index.admitting(flags)
        best, scores = empty_lists(n_users, k)

        def rank(part: slice) -> None:
            users = np.arange(part.start, part.stop)
            for depth in _DEPTHS:
                own = dense._replace(users=dense.users[users])
                probes = int(self.probes * (depth * max(k / TUNED_LENGTH, 1)) ** 0.5 / share**2)
                proposed, floor = self.index.search(own.users, depth * (2 * k + _SPARE), probes, admitted)
                best[users], scores[users] = self._rescored(own, _of(terms, users), k, flags, proposed, floor)
                # An item that is neither proposed nor touched scores at most `floor`.
                if not len(users := users[(scores[users, -1] < floor) | (proposed[:, -1] < 0)]):
                    return
            own = dense._replace(users=dense.users[users])
            best[users], scores[users] = top_k(own, _of(terms, users), k, allowed, Workers(1))

        workers.over(n_users, _USERS_A_TASK, rank)
        return best, scores

    def _rescored(
        self, dense: DotScores, terms: Sequence[Term | Bar], k: int, allowed: Flags, proposed: Ints, floor: Floats
    ) -> tuple[Ints, Floats]:
        n_users, n_items = dense.shape
        try:
            sums = self._spare_sums.get_nowait()
        except Empty:
            sums = np.zeros(0, np.float32)
        sums = sums if len(sums) >= n_items else np.zeros(n_items + n_items // 8, np.float32)
        added = tuple((t.users.astype(np.int32), *t.links.parts, *t.reach.parts) for t in terms if isinstance(t, Term))
        bars = [bar for bar in terms if isinstance(bar, Bar)]
        bars += [Bar(np.zeros(n_users, np.int32), _NO_BAR)] * (2 - len(bars))  # numba compiles for each length
        barred = tuple((bar.rows.astype(np.int32), *bar.barred.parts[:3]) for bar in bars)
        best, scores = empty_lists(n_users, k)
        _rescore(dense.users, dense.items.vectors, added, barred, allowed, proposed, floor, sums, best, scores)
        self._spare_sums.put(sums)
        return best, scores


def recall(found: Ints, exact: Ints) -> float:
    is_found = (exact[:, :, None] == found[:, None, :]).any(axis=2)
    return float(is_found[exact >= 0].mean()) if (exact >= 0).any() else 1.0


def _of(terms: Sequence[Term | Bar], users: Ints) -> list[Term | Bar]:
    return [t._replace(users=t.users[users]) if isinstance(t, Term) else t._replace(rows=t.rows[users]) for t in terms]


@kernel
def _rescore(
    users: Floats,
    items: Floats,
    terms: Any,
    bars: Any,
    allowed: Flags,
    proposed: Ints,
    floor: Floats,
    sums: Floats,
    best: Ints,
    scores: Floats,
) -> None:
    """`sums` is zeros before and after: each is cleared as it is read, so no item is offered twice."""
    flat, width = items.reshape(-1), items.shape[1]
    for user in range(len(users)):
        for links_of, link_start, link_stop, link_row, link_weight, start, stop, reached, value in terms:
            own = links_of[user : user + 1]
            add_term(
                sums.reshape(1, -1), own, link_start, link_stop, link_row, link_weight, start, stop, reached, value
            )
        for item in proposed[user]:
            for column in range(0, width, 16):
                prefetch(flat, max(item, 0) * width + column)
        _set_barred(user, bars, sums, -np.inf)

        list_scores, list_items = scores[user], best[user]
        for item in proposed[user]:
            if item >= 0:
                _offer(users, user, items, item, sums[item], allowed, list_scores, list_items)
                sums[item] = 0
        # The product of any other item is at most `floor`, so few sums are large enough to matter.
        needed = max(list_scores[0] - floor[user], np.float32(0))
        for links_of, link_start, link_stop, link_row, _, start, stop, reached, _ in terms:
            for row in link_row[link_start[links_of[user]] : link_stop[links_of[user]]]:
                for entry in range(np.uint64(start[row]), np.uint64(stop[row])):
                    at = np.uint32(reached[entry])
                    total, sums[at] = sums[at], 0
                    if total > needed:
                        _offer(users, user, items, np.int32(at), total, allowed, list_scores, list_items)
                        needed = max(list_scores[0] - floor[user], np.float32(0))
        _set_barred(user, bars, sums, 0.0)
        sort_best_first(list_scores, list_items)


@inlined
def _offer(
    users: Floats, user: int, items: Floats, item: Id, total: Any, allowed: Flags, scores: Floats, best: Ints
) -> None:
    """`total` is the sum of the sparse terms."""
    score = dot(users, user, items, item) + total
    if total > -np.inf and worse(scores[0], best[0], score, item) and (not len(allowed) or allowed[item]):
        replace_worst(scores, best, len(best), score, item)


@inlined
def _set_barred(user: int, bars: Any, sums: Floats, value: float) -> None:
    for rows, start, stop, barred in bars:
        for item in barred[start[rows[user]] : stop[rows[user]]]:
            sums[item] = value
