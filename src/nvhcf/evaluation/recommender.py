"""What a recommender must offer to be evaluated."""

from typing import Any, Protocol

from nvhcf.data.files.tables import Table


class Recommender(Protocol):
    def fit(self, interactions: Table, user_features: Table = None, item_features: Table = None) -> Any: ...

    def recommend(self, users: Any, k: int, *, items: Any = None, filter_seen: bool = True) -> Table:
        """user_id, item_id, and rank or score. `items` is an allow list, and some users may be unknown."""

    def predict(self, pairs: Table) -> Table:
        """The pairs in order, with score. Only sampled negatives need it."""
