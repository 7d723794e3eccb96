"""What the live model asks of either architecture."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, Self, TypeVar

from nvhcf.arrays import Array, Arrays, Flags, Floats, Ints
from nvhcf.data.columns import Side
from nvhcf.models.interactions import Change, Interactions, UserBatch
from nvhcf.ranking.terms import Bar
from nvhcf.settings import Settings
from nvhcf.sparse.rows import Rows
from nvhcf.workers import Workers

Profiles = TypeVar("Profiles")


class Embeddings(NamedTuple):
    """Posteriors, a row for each id."""

    mean: Array
    std: Array


class Scorer(ABC, Generic[Profiles]):
    """`Profiles` is the form in which it takes the users of one request. Pairs name users by their place in that."""

    def __init__(self, settings: Settings, interactions: Interactions, workers: Workers) -> None:
        self.settings, self.interactions, self.workers = settings, interactions, workers

    @abstractmethod
    def profiles(self, users: UserBatch) -> Profiles: ...

    def stored(self, rows: Ints) -> Profiles:
        return self.profiles(self.interactions.stored(rows))

    @abstractmethod
    def top_k(self, profiles: Profiles, k: int, allowed: Ints | None, bars: Sequence[Bar]) -> tuple[Ints, Floats]:
        """Items and scores, users x k, best first. A slot that nothing can fill has item -1."""

    @abstractmethod
    def pair_scores(self, profiles: Profiles, users: Ints, items: Ints) -> Floats:
        """For pairs that are sorted by user."""

    @abstractmethod
    def score_std(self, profiles: Profiles, users: Ints, items: Ints) -> Floats:
        """For pairs that are sorted by user."""

    @abstractmethod
    def described_as(self, profiles: Profiles, item: int, features: Rows) -> Floats:
        """The first user's score for an item, if the item had each of these rows of features."""

    def reasons(self, profiles: Profiles, item: int) -> dict[str, float]:
        """What else adds to the first user's score for an item, beside likes and features."""
        return {}

    @abstractmethod
    def means(self, side: Side) -> Floats:
        """Of every row's posterior, as a view."""

    @abstractmethod
    def scales(self, side: Side, rows: Ints) -> Floats:
        """The standard deviations of some rows' posteriors."""

    @abstractmethod
    def update(self, change: Change) -> None:
        """Follow the interactions, which have changed and may have grown."""

    @property
    def ranks_repeats(self) -> bool:
        """Whether it has learned what people have again, which it can tell of any item that they have had."""
        return False

    def with_blank_items(self, n_items: int) -> Self:
        """A twin with more items, of which nothing is known. Each is offered only to a user who has had it."""
        raise NotImplementedError

    @abstractmethod
    def keep(self, users: Flags, items: Flags) -> None:
        """Drop all that belongs to the other users and items, and number the rest anew, as the interactions have."""

    @abstractmethod
    def forget_user_features(self, columns: Ints) -> None:
        """Erase what the networks learned of these columns. Call it before `keep`."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that it takes to make this scorer again."""

    def to_logits(self, scores: Floats) -> Floats:
        """Rules are applied to log-odds, which most scores are already."""
        return scores

    def to_scores(self, logits: Floats) -> Floats:
        return logits
