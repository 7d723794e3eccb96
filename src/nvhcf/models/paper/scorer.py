"""The paper's scores: Monte Carlo over the posteriors, or over the prior for a side without feedback."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Arrays, Flags, Floats, Ints, grown, under, within
from nvhcf.data.columns import Side
from nvhcf.models.interactions import Change, Interactions, UserBatch
from nvhcf.models.paper.montecarlo import Draws, MonteCarloScores
from nvhcf.models.paper.spread import dot_variance
from nvhcf.models.scorer import Scorer
from nvhcf.ranking.dot import DotScores, ItemVectors
from nvhcf.ranking.terms import Bar
from nvhcf.ranking.topk import DenseScores, top_k
from nvhcf.settings import Settings
from nvhcf.sparse.csr import kept, with_values
from nvhcf.sparse.rows import Rows
from nvhcf.workers import Workers

if TYPE_CHECKING:
    from nvhcf.models.paper.network import PaperNetwork

# Each side's weights that have an entry for every member of the other side, and the axis along which they do.
OF_THE_OTHER_SIDE = {"posterior.from_feedback": 0, "decoder.to_logits.weight": 1, "decoder.to_logits.bias": 0}
OF_FEATURES = ("prior.first", "posterior.from_features")  # those that have a row for each feature column
_SUREST = 1e-7  # float32 cannot tell a probability that is nearer to 1


class PaperScorer(Scorer[Floats]):
    """Posteriors are arrays of rows x (mean, scale) x dimensions."""

    def __init__(self, settings: Settings, data: Interactions, arrays: Mapping[str, Array], workers: Workers) -> None:
        super().__init__(settings, data, workers)
        self.weights, self.tables = within("network", arrays), within("tables", arrays)

    @classmethod
    def of(cls, settings: Settings, data: Interactions, weights: Arrays, workers: Workers) -> Self:
        """From trained networks."""
        noise = np.random.default_rng(settings.seed).standard_normal((2, settings.prediction_draws, settings.dim))
        tables = {side: np.zeros((0, 2, settings.dim), np.float32) for side in ("user", "item")}
        tables |= {"user_noise": noise[0].astype(np.float32), "item_noise": noise[1].astype(np.float32)}
        scorer = cls(settings, data, under("network", weights) | under("tables", tables), workers)
        everyone, items = data.stored(np.arange(data.n_users)), np.arange(data.n_items)
        scorer.update(Change(everyone, everyone, items, items))
        return scorer

    def update(self, change: Change) -> None:
        data, tables, items = self.interactions, self.tables, change.items
        tables["user"], tables["item"] = grown(tables["user"], data.n_users), grown(tables["item"], data.n_items)
        tables["user"][change.after.rows] = self._infer("user", change.after.likes, change.after.features)
        tables["item"][items] = self._infer("item", data.likes.columns.take(items), data.item_features.rows.take(items))
        vars(self).pop("_item_vectors", None)

    def profiles(self, users: UserBatch) -> Floats:
        return self.tables["user"][users.rows] if users.is_stored else self._infer("user", users.likes, users.features)

    def top_k(self, profiles: Floats, k: int, allowed: Ints | None, bars: Sequence[Bar]) -> tuple[Ints, Floats]:
        return top_k(self._scores(profiles), bars, k, allowed, self.workers)

    def pair_scores(self, profiles: Floats, users: Ints, items: Ints) -> Floats:
        return self._scores(profiles).at(users, items)

    def described_as(self, profiles: Floats, item: int, features: Rows) -> Floats:
        trials = np.arange(len(features))
        items = self._infer("item", self.interactions.likes.columns.take(np.full_like(trials, item)), features)
        if self.settings.head == "dot":
            products: Floats = items[:, 0] @ profiles[0, 0]
            return products
        return self._monte_carlo(profiles, items).at(np.zeros_like(trials), trials)

    def score_std(self, profiles: Floats, users: Ints, items: Ints) -> Floats:
        if self.settings.head == "dot":
            item = self.tables["item"]
            return np.sqrt(dot_variance((profiles[:, 0], profiles[:, 1]), users, (item[:, 0], item[:, 1]), items))
        return self._monte_carlo(profiles, self.tables["item"]).moments(users, items)[1]

    def means(self, side: Side) -> Floats:
        return self.tables[side][:, 0]

    def scales(self, side: Side, rows: Ints) -> Floats:
        scales: Floats = self.tables[side][rows, 1]
        return scales

    def forget_user_features(self, columns: Ints) -> None:
        for name in self.weights.keys() & {f"user.{layer}" for layer in OF_FEATURES}:
            self.weights[name][columns] = 0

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

    def _scores(self, profiles: Floats) -> DenseScores:
        if self.settings.head == "dot":  # the mean of a product of independent draws is the product of their means
            return DotScores(profiles[:, 0].copy(), self._item_vectors)
        return self._monte_carlo(profiles, self.tables["item"])

    def _monte_carlo(self, user: Floats, item: Floats) -> MonteCarloScores:
        head = within("head", self.weights)
        users = Draws(user[:, 0], user[:, 1], self.tables["user_noise"], **within("from_user", head))
        items = Draws(item[:, 0], item[:, 1], self.tables["item_noise"], **within("from_item", head))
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

    def _infer(self, side: Side, like_rows: Rows, feature_rows: Rows) -> Floats:
        # The inference networks have an input for each user or item of the fit, and none for later ones.
        data = self.interactions
        trained = data.trained_items if side == "user" else data.trained_users
        likes = like_rows.matrix(slice(None), len(trained))
        features = feature_rows.matrix(
            slice(None), (data.user_features if side == "user" else data.item_features).width
        )
        from nvhcf.models.training.loop import serial_torch  # stored users are served without PyTorch

        with serial_torch():
            posterior = getattr(self._network, side).infer(binary(kept(likes, trained[likes.indices])), features)
        return np.stack([posterior.mean.numpy(), posterior.log_scale.exp().numpy()], axis=1)


def binary(likes: csr_array) -> csr_array:
    return with_values(likes, np.ones(likes.nnz, np.float32))
