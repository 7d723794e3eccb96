"""Finding each user's candidates: the union of what the signals propose among the eligible items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.models.hybrid.signals.base import Context, Signal
from nvhcf.models.hybrid.signals.latent import Latent
from nvhcf.models.hybrid.terms import Eligible, Lookup, Pairs, Term, best_of_rows, union
from nvhcf.ranking.search import Shortlist
from nvhcf.sparse.heap import largest
from nvhcf.sparse.rows import Rows

_SPARE = 4  # a ranking's list is so many times as long as its proposals, since a user may be barred from some


@dataclass(frozen=True)
class Search:
    """What is the same for all the users of a query."""

    allowed: Flags
    boost: Floats
    log_boost: Floats
    shortlist: Shortlist | None
    depth: int
    shared: list[tuple[Ints, Floats, int]]  # lists of items with their priorities, and how many to take from each
    is_exhaustive: bool

    def candidates(self, terms: list[Term], barred: Rows) -> Pairs:
        eligible = Eligible(self.allowed, self.boost, self.log_boost, barred, self.shortlist, self.depth)
        proposals = [
            best_of_rows(Rows.repeated(items, priority, len(barred)), eligible, count)
            for items, priority, count in self.shared
        ]
        asked = [term for term in terms if isinstance(term, Lookup)] if self.is_exhaustive else terms
        proposals += [items for term in asked if (items := term.propose(eligible)) is not None]
        return union(np.hstack(proposals), len(self.boost))


class Retrieval:
    def __init__(self, context: Context, signals: list[Signal], latent: Latent) -> None:
        self._context, self._signals, self._latent = context, signals, latent
        self.listed: Flags | None = None  # if set, the other items are candidates only for those who have had them

    def forget(self) -> None:
        """The signals have changed."""
        for cached in ("_boost", "_rankings", "_usual_search"):
            vars(self).pop(cached, None)

    def search(self, k: int, allowed: Ints | None) -> Search:
        """For lists of k items. Whatever the filters, there are k candidates if so many items are eligible."""
        depth = -(-k // self._context.config.retrieval.latent)
        return self._usual_search if allowed is None and depth == 1 else self._search(depth, allowed)

    @cached_property
    def _usual_search(self) -> Search:
        return self._search(1, None)

    def _search(self, depth: int, allowed: Ints | None) -> Search:
        config, n_items = self._context.config.retrieval, self._context.data.n_items
        is_allowed = np.ones(n_items, np.bool_) if allowed is None else np.bincount(allowed, minlength=n_items) > 0
        is_offered = is_allowed if self.listed is None else is_allowed & self.listed
        items = np.flatnonzero(is_offered).astype(np.int32)
        boost, log_boost = self._boost
        if len(items) < n_items:
            boost, log_boost = boost * is_offered, np.where(is_offered, log_boost, np.float32(-np.inf))
        if len(items) <= config.score_all * depth:
            everything = items, np.ones(len(items), np.float32), max(len(items), 1)
            return Search(is_allowed, boost, log_boost, None, depth, [everything], is_exhaustive=True)
        count = config.ranking * depth
        places, heights = largest(self._rankings if len(items) == n_items else self._rankings[:, items], _SPARE * count)
        shared = [(items[own], height, count) for own, height in zip(places, heights, strict=True)]
        # With times, what is active now is a small part of the catalogue, and the graphs reach the rest.
        is_timed = self._context.data.clock.is_timed
        shortlist = Shortlist(self._latent.item_means, log_boost, config.shortlist * depth) if is_timed else None
        return Search(is_allowed, boost, log_boost, shortlist, depth, shared, is_exhaustive=False)

    @cached_property
    def _boost(self) -> tuple[Floats, Floats]:
        boost = np.ones(self._context.data.n_items, np.float32)
        for signal in self._signals:
            if (own := signal.boost(self._context)) is not None:
                boost *= own
        return boost, np.log(boost)

    @cached_property
    def _rankings(self) -> Floats:
        return np.array([ranking for signal in self._signals for ranking in signal.rankings(self._context)])
