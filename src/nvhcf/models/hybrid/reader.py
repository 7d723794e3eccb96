"""Runs the default model's networks and neighbour regressions on the interactions."""

from bisect import bisect
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Flags, Floats, Ints
from nvhcf.models.hybrid.signals import CLUES, ItemSignals, UserSignals
from nvhcf.models.hybrid.vae import HybridNetwork
from nvhcf.models.interactions import LATELY, Histories, Interactions
from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.nn.layers import restored, sparse_product
from nvhcf.settings import Settings
from nvhcf.sparse.csr import scaled, unit_rows, with_values
from nvhcf.sparse.neighbours import Space, neighbour_weights
from nvhcf.sparse.rows import Rows, TwoWay
from nvhcf.sparse.team_neighbours import among_all_rows, over_all_columns
from nvhcf.team import ALONE, Team
from nvhcf.workers import Workers

_LIKES_RIDGE = 60.0
_USER_FEATURE_RIDGE = 2.0
_ITEM_FEATURE_RIDGE = 1.2
_FEATURE_BUDGET = 4096  # rare values find the neighbours, and common ones only break ties
_CROWDS = (65_536, 262_144)  # users
_ITEMS_A_BLOCK = 4096


class Reader:
    """`tables` holds each user's "taste", each item's "anchor" and "offset" from its prior, and the levels' moments."""

    def __init__(
        self,
        settings: Settings,
        interactions: Interactions,
        weights: Mapping[str, Array],
        tables: dict[str, Array],
        workers: Workers,
    ) -> None:
        self.settings, self.interactions, self.tables, self.workers = settings, interactions, tables, workers
        widths = interactions.user_features.width, interactions.item_features.width
        self.network = restored(HybridNetwork(settings, *widths, len(weights["panel"])), weights)

    def anchor(self, items: Ints) -> None:
        self.tables["anchor"][items] = self._anchors(items, self.interactions.item_features.matrix(items))

    @torch.inference_mode()
    def users(self, users: Histories, team: Team = ALONE) -> UserSignals:
        """Under a team, peers are found on all ranks, and numbered as in the model file."""
        network, interactions = self.network, self.interactions
        prior: Gaussian = network.user.prior(users.features)
        count, anchors = np.diff(users.likes.indptr), torch.from_numpy(self.tables["anchor"])
        histories = {"history": unit_rows(users.likes)}
        if users.recent is not None:
            histories["recent"] = unit_rows(users.recent)
        posteriors = {name: network.user_posterior(row, anchors, prior.log_scale) for name, row in histories.items()}
        tastes = {name: (q.mean - network.centre).numpy() * (count > 0)[:, None] for name, q in posteriors.items()}

        # In a crowd there are look-alikes at every turn, so a short search and a few of them will do.
        crowding, trained = bisect(_CROWDS, int(team.total(interactions.n_users))), interactions.at_fit.users
        searches = {
            "likes": (
                users.likes,
                _likes_space(interactions.likes.rows, interactions.likes.columns, trained, interactions.item_weight),
            )
        }
        if self.settings.user_prior:
            searches["features"] = (
                users.features,
                _feature_space(interactions.user_features, trained, _USER_FEATURE_RIDGE),
            )
        k, budget = self.settings.neighbours // 3 // 2**crowding, Space.budget // 4**crowding
        peers = {
            name: among_all_rows(
                rows, users.rows, replace(space, budget=min(budget, space.budget)), k, self.workers, team
            )
            for name, (rows, space) in searches.items()
        }
        scale = posteriors["history"].log_scale.exp().numpy()
        spectral = histories["history"] @ self.tables["spectral"]
        return UserSignals(count, tastes | {"profile": prior.mean.numpy()}, spectral, scale, histories, peers)

    def items(self, rows: Ints, team: Team = ALONE) -> ItemSignals:
        """Under a team, an item's audience lies on all ranks, and each rank gets the same result."""
        return self._items(rows, self.interactions.item_features.matrix(rows), self.tables["anchor"][rows], team)

    def supposed_items(self, rows: Ints, features: csr_array) -> ItemSignals:
        """If they had these features. It leaves out their neighbours by likes, which features do not change."""
        return self._items(rows, features, self._anchors(rows, features), ALONE, with_likes=False)

    def _items(
        self, rows: Ints, features: csr_array, anchors: Floats, team: Team, with_likes: bool = True
    ) -> ItemSignals:
        at_fit, audiences, k = self.interactions.at_fit, self.interactions.audiences(rows), self.settings.neighbours
        count, trained = team.total(np.diff(audiences.indptr)), at_fit.items[rows]
        alike = self._items_alike(rows, features, k * self.settings.item_prior, team)
        peers = {
            "likes": self._items_liked_together(rows, audiences, k * with_likes, team),
            # Having liked a bestseller says little about a liking for things that resemble it.
            "features": with_values(alike, alike.data * (at_fit.likes[alike.indices] + 2) ** -0.3),
        }

        blocks = [slice(start, start + _ITEMS_A_BLOCK) for start in range(0, max(len(rows), 1), _ITEMS_A_BLOCK)]
        parts = [
            self._posteriors(rows[block], audiences[block], features[block], anchors[block], team) for block in blocks
        ]
        read = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        (base_mean, base_std), (likes_mean, likes_std) = self.tables["moments"]
        read["prior_reach"] -= likes_mean
        read |= {
            "offset": np.ones(len(rows)),
            "log_likes": np.log1p(count),
            "predicted_likes": features @ self.tables["popularity_weights"],
            "peer_likes": np.log1p(alike @ at_fit.likes) - likes_mean,
        }
        base = read["appeal"] + read["prior_bias"] + self.tables["offset"][rows, -1] - base_mean
        # A new item's few likes are no measure of its popularity, so its base stands in.
        popularity = np.where(trained, np.log1p(count) - likes_mean, base * likes_std / base_std)
        lately = at_fit.likes_lately[rows] + np.maximum(count - at_fit.likes[rows], 0)
        trend = np.log((lately + 1) / (LATELY * count + 1)) * (trained & at_fit.timed)
        return ItemSignals(
            rows,
            count,
            trained,
            {"anchor": anchors, "shift": read["shift"]},
            read["scale"],
            np.stack([base, popularity, trend], axis=1, dtype=np.float32),
            np.stack([read[name] for name in CLUES], axis=1, dtype=np.float32),
            peers,
        )

    def _items_alike(self, rows: Ints, features: csr_array, k: int, team: Team) -> csr_array:
        space = _feature_space(self.interactions.item_features, self.interactions.at_fit.items, _ITEM_FEATURE_RIDGE)
        own = team.own_run(len(rows))
        return team.stacked(neighbour_weights(features[own], rows[own], space, k, self.workers))

    def _items_liked_together(self, rows: Ints, audiences: csr_array, k: int, team: Team) -> csr_array:
        interactions = self.interactions
        space = _likes_space(
            interactions.likes.columns, interactions.likes.rows, interactions.at_fit.items, interactions.user_weight
        )
        if team.total(interactions.n_users) >= _CROWDS[0]:  # audiences overlap little, so the regression settles early
            space = replace(space, sweeps=2)
        return over_all_columns(audiences, rows, space, k, self.workers, team)

    @torch.inference_mode()
    def _anchors(self, rows: Ints, features: csr_array) -> Floats:
        anchors: Floats = self.network.item_prior(features)[0].mean.numpy() + self.tables["offset"][rows, :-1]
        return anchors

    @torch.inference_mode()
    def _posteriors(
        self, rows: Ints, audiences: csr_array, features: csr_array, anchors: Floats, team: Team
    ) -> dict[str, Floats]:
        network, at_fit = self.network, self.interactions.at_fit
        prior, bias = network.item_prior(features)
        count = team.add_up(torch.from_numpy(audiences.indptr).diff().float())
        anchor = torch.from_numpy(anchors)
        scale = network.item.posterior(torch.zeros_like(anchor), count, prior).log_scale.exp()

        # The fit has used the earlier likes already, so an item moves by the share that came after it.
        later = (1 - torch.from_numpy(at_fit.likes[rows]) / count.clamp(min=1)).clamp(min=0) * (count > 0)
        shift, moved = torch.zeros_like(anchor), later.nonzero()[:, 0]
        if len(moved):
            audience = mean_audience(audiences[moved.numpy()], self.tables["taste"], team) + network.centre
            start = Gaussian(anchor[moved], prior.log_scale[moved])
            guess = network.item_posterior(audience, count[moved], start).mean
            shift[moved] = later[moved, None] * (network.refine(guess, audience, count[moved], start) - start.mean)

        new, reach = torch.from_numpy(~at_fit.items[rows]), torch.zeros(2, len(rows))
        reach[:, new] = network.log_reach(torch.stack([anchor[new], (anchor + shift)[new]]))
        read = {
            "shift": shift,
            "scale": scale,
            "prior_bias": bias,
            "prior_reach": reach[0],
            "gained_reach": reach[1] - reach[0],
            "appeal": (anchor + shift) @ network.centre,
        }
        return {name: tensor.numpy() for name, tensor in read.items()}


def mean_audience(audiences: csr_array, tastes: Floats, team: Team = ALONE) -> torch.Tensor:
    shares = scaled(audiences, 1 / np.maximum(team.total(audiences.sum(axis=1)), 1e-30))
    return team.add_up(sparse_product(shares, torch.from_numpy(tastes)))


def _likes_space(rows: Rows, columns: Rows, trained: Flags, column_weight: Floats) -> Space:
    return Space(rows, columns, trained, column_weight, ridge=_LIKES_RIDGE, relative_ridge=0.5)


def _feature_space(features: TwoWay, trained: Flags, ridge: float) -> Space:
    weights = np.ones(features.width, np.float32)
    return Space(features.rows, features.columns, trained, weights, ridge, relative_ridge=0, budget=_FEATURE_BUDGET)
