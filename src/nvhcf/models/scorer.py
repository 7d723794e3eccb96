"""What the live model asks of either architecture."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Arrays, Flags, Floats, Ints, within
from nvhcf.data.columns import Side
from nvhcf.models.interactions import Histories, Interactions
from nvhcf.ranking.shortlist import Shortlisting
from nvhcf.ranking.terms import Bar, Term
from nvhcf.ranking.topk import DenseScores, pair_scores, top_k
from nvhcf.settings import Settings
from nvhcf.workers import Workers

Profiles = TypeVar("Profiles")

# The weights, of either side's networks, that have a row for each feature column.
OF_FEATURES = ("prior.skip", "prior.first", "posterior.from_features")


class Embeddings(NamedTuple):
    """Posteriors, a row for each id."""

    mean: Array
    std: Array


class _Dense(DenseScores, Protocol):
    def of_users(self, part: slice) -> Floats: ...

    def of_item(self, item: int) -> Floats: ...


class Scores(NamedTuple):
    """Some users' scores for every item, not yet computed."""

    dense: _Dense
    terms: list[Term]

    def of_users(self, part: slice) -> Floats:
        """Some users x every item."""
        tile = self.dense.of_users(part)
        for term in self.terms:
            term.add(part, tile)
        return tile

    def of_item(self, item: int) -> Floats:
        """Every user's score for it."""
        return sum((term.of_item(item) for term in self.terms), self.dense.of_item(item))


class Scorer(ABC, Generic[Profiles]):
    """Holds the posteriors of every user and item. `Profiles` are those of the users in one request."""

    def __init__(
        self, settings: Settings, interactions: Interactions, arrays: Mapping[str, Array], workers: Workers
    ) -> None:
        self.settings, self.interactions, self.workers = settings, interactions, workers
        self.weights = within("network", arrays)
        self.shortlisting: Shortlisting | None = None  # if it has an index

    def top_k(self, profiles: Profiles, k: int, allowed: Ints | None, bars: Sequence[Bar]) -> tuple[Ints, Floats]:
        """Items and scores, users x k, best first. A slot that nothing can fill has item -1."""
        dense, terms = self.scores(profiles)
        rank: Any = self.shortlisting.top_k if self.shortlisting else top_k
        lists: tuple[Ints, Floats] = rank(dense, [*terms, *bars], k, allowed, self.workers)
        return lists

    def pair_scores(self, profiles: Profiles, users: Ints, items: Ints) -> Floats:
        """For pairs that are sorted by user, where `users` are positions in `profiles`."""
        return pair_scores(*self.scores(profiles), users, items)

    @abstractmethod
    def refresh(self, users: Ints, items: Ints) -> None:
        """Infer these sorted, distinct rows again from the interactions, which may have grown."""

    @abstractmethod
    def stored(self, rows: Ints) -> Profiles: ...

    @abstractmethod
    def inferred(self, histories: Histories) -> Profiles: ...

    @abstractmethod
    def scores(self, profiles: Profiles) -> Scores: ...

    @abstractmethod
    def described_as(self, profiles: Profiles, item: int, features: csr_array) -> Floats:
        """The first user's score for an item, up to a constant, if the item had each of these rows of features."""

    @abstractmethod
    def score_std(self, profiles: Profiles, users: Ints, items: Ints) -> Floats:
        """For pairs that are sorted by user, where `users` are positions in `profiles`."""

    @abstractmethod
    def drawn(self, profiles: Profiles, user: int, width: float, random: np.random.Generator) -> Floats:
        """One user's scores for every item under one draw from the posteriors, whose scales are times `width`."""

    @abstractmethod
    def embeddings(self, side: Side) -> Embeddings:
        """Of every row, as views."""

    def means(self, side: Side) -> Floats:
        """Of every row's posterior, as a view."""
        return self.embeddings(side).mean

    def scales(self, side: Side, rows: Ints) -> Floats:
        """The standard deviations of some rows' posteriors."""
        return self.embeddings(side).std[rows].astype(np.float32)

    @abstractmethod
    def keep(self, users: Flags, items: Flags) -> None:
        """Drop all that belongs to the other users and items, and number the rest anew.."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that the constructor needs to make this scorer again."""

    def forget_user_features(self, columns: Ints) -> None:
        """Erase what the networks learned of these columns. Call it before `keep`, which has them built again."""
        for name in self.weights.keys() & {f"user.{layer}" for layer in OF_FEATURES}:
            self.weights[name][columns] = 0

    def to_logits(self, scores: Floats) -> Floats:
        """Rules are applied to log-odds, which most scores are already."""
        return scores

    def to_scores(self, logits: Floats) -> Floats:
        return logits
