"""What a signal is: one source of inputs for the ranker."""

from dataclasses import dataclass
from typing import ClassVar, Self

from nvhcf.arrays import Floats, Ints
from nvhcf.models.hybrid.config import HybridConfig
from nvhcf.models.hybrid.terms import Term
from nvhcf.models.hybrid.vae import Vae
from nvhcf.models.hybrid.views import UserViews
from nvhcf.models.interactions import Change, Interactions, UserBatch
from nvhcf.settings import Settings
from nvhcf.sparse.rows import Rows
from nvhcf.workers import Workers

Values = dict[str, Floats]


@dataclass(frozen=True)
class Context:
    settings: Settings
    config: HybridConfig
    data: Interactions
    workers: Workers

    @property
    def has_repeats(self) -> bool:
        return self.data.repeat_share >= self.config.fewest_repeats

    def views(self, users: UserBatch) -> UserViews:
        return UserViews(users, self.data, self.config.history)


@dataclass(frozen=True)
class Trained:
    """What training leaves for the signals."""

    vae: Vae
    svd_factors: Floats  # items x rank
    is_final: bool  # the validation model need not store what it can work out for the few users that it is asked about


@dataclass
class Signal:
    """A subclass declares its state as fields with the types of `models.fields`, which grow, erase and save it.

    The names of its values are unique among all signals, and the same at every call. One that starts with
    "newcomer_" counts only for users without likes.
    """

    name: ClassVar[str]  # in the model file
    reason: ClassVar[str | None] = None  # under which `explain` lists what its values add

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        """None where the data give it nothing to say."""
        raise NotImplementedError

    def update(self, context: Context, change: Change) -> None:
        """Follow the data, which has changed already. The fields have grown. `change.items` are due for a refresh."""

    def add_guests(self, context: Context, guests: UserBatch) -> None:
        """Count baskets that belong to no user."""

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        """Its values that depend on the user."""
        return []

    def item_values(self, context: Context, items: Ints) -> Values:
        """Its values that do not."""
        return {}

    def rankings(self, context: Context) -> list[Floats]:
        """Positive numbers for every item. The best by each are candidates for all users."""
        return []

    def boost(self, context: Context) -> Floats | None:
        """A factor for every item, by which the other signals' proposals should favour it."""
        return None

    def supposed_values(self, context: Context, user: UserViews, item: int, features: Rows) -> Values:
        """Its values that depend on an item's features, for one user and one item with each of these rows."""
        return {}

    def forget_user_features(self, columns: Ints) -> None:
        """Erase what was learned of these columns."""
