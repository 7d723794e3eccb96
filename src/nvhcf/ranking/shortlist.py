"""The best k items of each user among those that an index proposes and those that the sparse terms touch.

Every score is exact, and so is every filter. All that can go wrong is that the index overlooks an item.
"""

from collections.abc import Sequence
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.ranking.dot import DotScores, dot
from nvhcf.ranking.heap import replace_worst, sort_best_first, worse
from nvhcf.ranking.prefetch import prefetch
from nvhcf.ranking.rows import Rows
from nvhcf.ranking.terms import Bar, Term
from nvhcf.ranking.topk import top_k
from nvhcf.workers import Workers

if TYPE_CHECKING:
    from nvhcf.ranking.index import ItemIndex

_USERS_A_TASK = 256
_SPARE = 24  # proposals beyond twice the length of a list
_DEPTHS = (1, 8)  # whoever is still short of proposals after these tries is ranked exactly
_NARROW = 0.25  # a filter that admits less of the catalogue is served exactly
_WANTED_RECALL = 0.98
_TINY = np.float32(1e-30)  # stands for a sum of 0, as 0 says that an item is untouched
_NO_BAR = Rows.empty(1)


class Shortlisting:
    def __init__(self, index: "ItemIndex") -> None:
        self.index, self.probes = index, 4
        self._spare_sums: SimpleQueue[Floats] = SimpleQueue()  # clearing a new one would take longer than a list

    def tune(self, dense: DotScores, terms: Sequence[Term | Bar], workers: Workers) -> None:
        """Probe as few cells as give these users nearly all of their exact top 10."""
        exact = top_k(dense, terms, 10, None, workers)[0]
        while self.probes < self.index.cells:
            if recall(self.top_k(dense, terms, 10, None, workers)[0], exact) >= _WANTED_RECALL:
                return
            self.probes += self.probes // 2

    def top_k(
        self, dense: DotScores, terms: Sequence[Term | Bar], k: int, allowed: Ints | None, workers: Workers
    ) -> tuple[Ints, Floats]:
        """As `topk.top_k`."""
        n_users, n_items = dense.shape
        share = 1 if allowed is None else len(allowed) / n_items
        if share < _NARROW or not 0 < k < share * n_items:
            return top_k(dense, terms, k, allowed, workers)
        flags, admitted = np.zeros(0, np.bool_), None
        if allowed is not None:
            flags = np.bincount(allowed, minlength=n_items) > 0
            admitted = self.index.admitting(flags)
        best, scores = np.empty((n_users, k), np.int32), np.empty((n_users, k), np.float32)

        def rank(part: slice) -> None:
            users = np.arange(part.start, part.stop)
            for depth in _DEPTHS:
                own, probes = dense._replace(users=dense.users[users]), int(self.probes * depth**0.5 / share**2)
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
        best, scores = np.full((n_users, k), -1, np.int32), np.full((n_users, k), -np.inf, np.float32)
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
    """`sums` is zeros before and after. In between, minus infinity marks an item that is barred or dealt with."""
    met, flat, k = np.empty(len(items) + 1, np.int32), items.reshape(-1), best.shape[1]
    for user in range(len(users)):
        count, list_scores, list_items = 0, scores[user], best[user]
        for item in proposed[user]:
            if item >= 0:
                met[count], sums[item], count = item, _TINY, count + 1
                for column in range(0, items.shape[1], 16):
                    prefetch(flat, item * items.shape[1] + column)
        n_proposed = count
        for term in terms:
            count = _touch(user, term, sums, met, count)
        for rows, start, stop, barred in bars:
            for item in barred[start[rows[user]] : stop[rows[user]]]:
                sums[item] = -np.inf if sums[item] else 0

        for n in range(count):
            item = met[n]
            added, sums[item] = sums[item], 0
            # The product of an item that the index did not propose is at most `floor`.
            if added == -np.inf or (n >= n_proposed and floor[user] + added < list_scores[0]):
                continue
            score = dot(users, user, items, item) + added
            if worse(list_scores[0], list_items[0], score, item) and (not len(allowed) or allowed[item]):
                replace_worst(list_scores, list_items, k, score, item)
        sort_best_first(list_scores, list_items)


@kernel
def _touch(user: int, term: Any, sums: Floats, met: Ints, count: int) -> int:
    """Add the term to `sums`, list the items that it touches first in `met`, and return the new length of that list."""
    users, link_start, link_stop, link_row, link_weight, start, stop, item, value = term
    last = link_stop[users[user]]
    for link in range(link_start[users[user]], last):
        ahead = link_row[min(link + 2, last - 1)]
        for entry in range(start[ahead], min(stop[ahead], start[ahead] + 128), 16):
            prefetch(item, entry)
            prefetch(value, entry)
        row, weight = link_row[link], link_weight[link]
        for entry in range(np.uint64(start[row]), np.uint64(stop[row])):
            at = np.uint32(item[entry])
            before = sums[at]
            met[count], after = at, before + weight * value[entry]
            sums[at], count = after if after else _TINY, count + (before == 0)
    return count
