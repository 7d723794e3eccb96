"""What the live model asks of either architecture."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.inference.evidence import Evidence, Histories
from nvhcf.ranking.terms import Term
from nvhcf.ranking.topk import DenseScores
from nvhcf.settings import Settings
from nvhcf.workers import Workers

Profiles = TypeVar("Profiles")
Arrays = dict[str, Array]


@dataclass(frozen=True)
class Scores:
    """Some users' scores for every item, not yet computed."""

    dense: DenseScores
    terms: list[Term]


class Scorer(ABC, Generic[Profiles]):
    """Holds the posteriors of every user and item. `Profiles` are those of the users in one request."""

    def __init__(self, settings: Settings, evidence: Evidence, arrays: Mapping[str, Array], workers: Workers) -> None:
        self.settings, self.evidence, self.workers = settings, evidence, workers
        self.weights = within("network", arrays)

    @abstractmethod
    def refresh(self, users: Ints, items: Ints) -> None:
        """Infer these sorted, distinct rows again from the evidence, which may have grown."""

    @abstractmethod
    def stored(self, rows: Ints) -> Profiles: ...

    @abstractmethod
    def inferred(self, histories: Histories) -> Profiles: ...

    @abstractmethod
    def scores(self, profiles: Profiles) -> Scores: ...

    @abstractmethod
    def score_std(self, profiles: Profiles, users: Ints, items: Ints) -> Floats:
        """For pairs that are sorted by user, where `users` are positions in `profiles`."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that the constructor needs to make this scorer again."""


def under(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
