"""The paper's scores: Monte Carlo over the posteriors, or over the prior for a side without feedback."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Arrays, Flags, Floats, Ints, grown, under, within
from nvhcf.data.columns import Side
from nvhcf.models.interactions import Histories, Interactions
from nvhcf.models.paper.montecarlo import Draws, MonteCarloScores
from nvhcf.models.paper.spread import dot_variance
from nvhcf.models.scorer import Embeddings, Scorer, Scores
from nvhcf.ranking.dot import DotScores, ItemVectors
from nvhcf.settings import Settings
from nvhcf.sparse.csr import kept, with_values
from nvhcf.workers import Workers

if TYPE_CHECKING:
    from nvhcf.models.paper.network import PaperNetwork

# Each side's weights that have an entry for every member of the other side, and the axis along which they do.
OF_THE_OTHER_SIDE = {"posterior.from_feedback": 0, "decoder.to_logits.weight": 1, "decoder.to_logits.bias": 0}
_SUREST = 1e-7  # float32 cannot tell a probability that is nearer to 1


class PaperScorer(Scorer[Floats]):
    """Posteriors are arrays of rows x (mean, scale) x dimensions."""

    def __init__(
        self, settings: Settings, interactions: Interactions, arrays: Mapping[str, Array], workers: Workers
    ) -> None:
        super().__init__(settings, interactions, arrays, workers)
        self.tables = within("tables", arrays)

    @classmethod
    def untouched(
        cls, settings: Settings, interactions: Interactions, weights: Arrays, workers: Workers
    ) -> "PaperScorer":
        """Trained networks under which nobody is inferred yet."""
        noise = np.random.default_rng(settings.seed).standard_normal((2, settings.prediction_draws, settings.dim))
        tables = {side: np.zeros((0, 2, settings.dim), np.float32) for side in ("user", "item")}
        tables |= {"user_noise": noise[0].astype(np.float32), "item_noise": noise[1].astype(np.float32)}
        return cls(settings, interactions, under("network", weights) | under("tables", tables), workers)

    def refresh(self, users: Ints, items: Ints) -> None:
        interactions, tables = self.interactions, self.tables
        tables["user"], tables["item"] = (
            grown(tables["user"], interactions.n_users),
            grown(tables["item"], interactions.n_items),
        )
        tables["user"][users] = self.inferred(interactions.histories(users))
        tables["item"][items] = self._infer(
            "item", interactions.audiences(items), interactions.item_features.matrix(items)
        )
        vars(self).pop("_item_vectors", None)

    def stored(self, rows: Ints) -> Floats:
        return self.tables["user"][rows]

    def inferred(self, histories: Histories) -> Floats:
        return self._infer("user", histories.likes, histories.features)

    def scores(self, profiles: Floats) -> Scores:
        if self.settings.head == "dot":  # the mean of a product of independent draws is the product of their means
            return Scores(DotScores(profiles[:, 0].copy(), self._item_vectors), [])
        return Scores(self._monte_carlo(profiles, self.tables["item"]), [])

    def described_as(self, profiles: Floats, item: int, features: csr_array) -> Floats:
        trials = np.arange(features.shape[0])
        items = self._infer("item", self.interactions.audiences(np.full_like(trials, item)), features)
        if self.settings.head == "dot":
            products: Floats = items[:, 0] @ profiles[0, 0]
            return products
        return self._monte_carlo(profiles, items).at(np.zeros_like(trials), trials)

    def score_std(self, profiles: Floats, users: Ints, items: Ints) -> Floats:
        if self.settings.head == "dot":
            item = self.tables["item"]
            return np.sqrt(dot_variance((profiles[:, 0], profiles[:, 1]), users, (item[:, 0], item[:, 1]), items))
        return self._monte_carlo(profiles, self.tables["item"]).moments(users, items)[1]

    def drawn(self, profiles: Floats, user: int, width: float, random: np.random.Generator) -> Floats:
        own, items = (
            rows[:, 0] + width * rows[:, 1] * random.standard_normal(rows[:, 0].shape, np.float32)
            for rows in (profiles[user : user + 1], self.tables["item"])
        )
        if self.settings.head == "dot":
            products: Floats = items @ own[0]
            return products
        no_noise = np.zeros((1, self.settings.dim), np.float32)
        exact = self._through_head((own, np.zeros_like(own), no_noise), (items, np.zeros_like(items), no_noise))
        return exact.at(np.zeros(len(items), np.int64), np.arange(len(items)))

    def embeddings(self, side: Side) -> Embeddings:
        return Embeddings(self.tables[side][:, 0], self.tables[side][:, 1])

    def keep(self, users: Flags, items: Flags) -> None:
        for side, other, stay in (("user", "item", users), ("item", "user", items)):
            self.tables[side] = self.tables[side][stay]
            for name, axis in OF_THE_OTHER_SIDE.items():
                weight = self.weights[f"{other}.{name}"]
                self.weights[f"{other}.{name}"] = weight.compress(stay[: weight.shape[axis]], axis)
        for cached in ("_item_vectors", "_network"):
            vars(self).pop(cached, None)

    def arrays(self) -> Arrays:
        return under("network", self.weights) | under("tables", self.tables)

    def to_logits(self, scores: Floats) -> Floats:
        if self.settings.head == "dot":
            return scores
        chances = scores.clip(np.finfo(np.float32).tiny, 1 - _SUREST)
        logits: Floats = np.log(chances) - np.log1p(-chances)
        return logits

    def to_scores(self, logits: Floats) -> Floats:
        scores: Floats = logits if self.settings.head == "dot" else np.exp(-np.logaddexp(0, -logits))
        return scores

    def _monte_carlo(self, user: Floats, item: Floats) -> MonteCarloScores:
        tables = self.tables
        return self._through_head(
            (user[:, 0], user[:, 1], tables["user_noise"]), (item[:, 0], item[:, 1], tables["item_noise"])
        )

    def _through_head(self, user: tuple[Array, Array, Array], item: tuple[Array, Array, Array]) -> MonteCarloScores:
        """Each side is its means, its scales and its noise."""
        head = within("head", self.weights)
        users, items = Draws(*user, **within("from_user", head)), Draws(*item, **within("from_item", head))
        return MonteCarloScores(users, items, head["weight"], float(head["bias"]), self.settings.head == "both")

    @cached_property
    def _item_vectors(self) -> ItemVectors:
        return ItemVectors(self.tables["item"][:, 0].copy())

    @cached_property
    def _network(self) -> "PaperNetwork":
        from nvhcf.models.nn.layers import restored
        from nvhcf.models.paper.network import PaperNetwork

        users, items = (len(self.weights[f"{side}.posterior.from_feedback"]) for side in ("item", "user"))
        widths = self.interactions.user_features.width, self.interactions.item_features.width
        return restored(PaperNetwork(self.settings, users, items, *widths), self.weights)

    def _infer(self, side: Side, likes: csr_array, features: csr_array) -> Floats:
        # The inference networks have an input for each user or item of the fit, and none for later ones.
        trained = self.interactions.at_fit.items if side == "user" else self.interactions.at_fit.users
        posterior = getattr(self._network, side).infer(binary(kept(likes, trained[likes.indices])), features)
        return np.stack([posterior.mean.numpy(), posterior.log_scale.exp().numpy()], axis=1)


def binary(likes: csr_array) -> csr_array:
    return with_values(likes, np.ones(likes.nnz, np.float32))
