"""The paper's scores: Monte Carlo over the posteriors, or over the prior for a side without feedback."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.inference.evidence import Evidence, Histories
from nvhcf.inference.scorer import Arrays, Scorer, Scores, under, within
from nvhcf.inference.spread import dot_variance
from nvhcf.ranking.dot import DotScores, ItemVectors
from nvhcf.ranking.montecarlo import Draws, MonteCarloScores
from nvhcf.ranking.rows import grown, kept, with_values
from nvhcf.settings import Settings
from nvhcf.workers import Workers

if TYPE_CHECKING:
    from nvhcf.networks.paper import PaperNetwork

Side = Literal["user", "item"]


class PaperScorer(Scorer[Floats]):
    """Posteriors are arrays of rows x (mean, scale) x dimensions."""

    def __init__(self, settings: Settings, evidence: Evidence, arrays: Mapping[str, Array], workers: Workers) -> None:
        super().__init__(settings, evidence, arrays, workers)
        self.tables = within("tables", arrays)

    @classmethod
    def untouched(cls, settings: Settings, evidence: Evidence, weights: Arrays, workers: Workers) -> "PaperScorer":
        """Trained networks under which nobody is inferred yet."""
        noise = np.random.default_rng(settings.seed).standard_normal((2, settings.prediction_draws, settings.dim))
        tables = {side: np.zeros((0, 2, settings.dim), np.float32) for side in ("user", "item")}
        tables |= {"user_noise": noise[0].astype(np.float32), "item_noise": noise[1].astype(np.float32)}
        return cls(settings, evidence, under("network", weights) | under("tables", tables), workers)

    def refresh(self, users: Ints, items: Ints) -> None:
        evidence, tables = self.evidence, self.tables
        tables["user"], tables["item"] = (
            grown(tables["user"], evidence.n_users),
            grown(tables["item"], evidence.n_items),
        )
        tables["user"][users] = self.inferred(evidence.histories(users))
        tables["item"][items] = self._infer("item", evidence.audiences(items), evidence.item_features.matrix(items))
        vars(self).pop("_item_vectors", None)

    def stored(self, rows: Ints) -> Floats:
        return self.tables["user"][rows]

    def inferred(self, histories: Histories) -> Floats:
        return self._infer("user", histories.likes, histories.features)

    def scores(self, profiles: Floats) -> Scores:
        if self.settings.head == "dot":  # the mean of a product of independent draws is the product of their means
            return Scores(DotScores(profiles[:, 0].copy(), self._item_vectors), [])
        return Scores(self._monte_carlo(profiles), [])

    def score_std(self, profiles: Floats, users: Ints, items: Ints) -> Floats:
        if self.settings.head == "dot":
            item = self.tables["item"]
            return np.sqrt(dot_variance((profiles[:, 0], profiles[:, 1]), users, (item[:, 0], item[:, 1]), items))
        return self._monte_carlo(profiles).moments(users, items)[1]

    def arrays(self) -> Arrays:
        return under("network", self.weights) | under("tables", self.tables)

    def _monte_carlo(self, profiles: Floats) -> MonteCarloScores:
        head = within("head", self.weights)
        users, items = (
            Draws(rows[:, 0], rows[:, 1], self.tables[f"{side}_noise"], **within(f"from_{side}", head))
            for side, rows in (("user", profiles), ("item", self.tables["item"]))
        )
        return MonteCarloScores(users, items, head["weight"], float(head["bias"]), self.settings.head == "both")

    @cached_property
    def _item_vectors(self) -> ItemVectors:
        return ItemVectors(self.tables["item"][:, 0].copy())

    @cached_property
    def _network(self) -> "PaperNetwork":
        from nvhcf.networks.layers import restored
        from nvhcf.networks.paper import PaperNetwork

        sizes = (len(self.weights[f"{side}.posterior.from_feedback"]) for side in ("item", "user"))
        widths = self.evidence.user_features.width, self.evidence.item_features.width
        return restored(PaperNetwork(self.settings, *sizes, *widths), self.weights)

    def _infer(self, side: Side, likes: csr_array, features: csr_array) -> Floats:
        # The inference networks have an input for each user or item of the fit, and none for later ones.
        trained = self.evidence.at_fit.items if side == "user" else self.evidence.at_fit.users
        posterior = getattr(self._network, side).infer(binary(kept(likes, trained[likes.indices])), features)
        return np.stack([posterior.mean.numpy(), posterior.log_scale.exp().numpy()], axis=1)


def binary(likes: csr_array) -> csr_array:
    return with_values(likes, np.ones(likes.nnz, np.float32))
