"""What one process needs for the default model's main training: some of the users, and all of the items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nvhcf.arrays import under, within
from nvhcf.inference.evidence import Evidence
from nvhcf.networks.sparse import Sparse
from nvhcf.training.team import Tensors


@dataclass(frozen=True)
class Share:
    likes: Sparse  # a row for each of its users
    features: Sparse
    items: Tensor  # those to train
    popularity: Tensor  # each item's likes among the users of all shares
    all_users: int
    user_columns: int  # of their features

    @classmethod
    def of(cls, evidence: Evidence, rank: int = 0, ranks: int = 1) -> Self:
        users, at_fit = np.flatnonzero(evidence.at_fit.users), evidence.at_fit
        return cls(
            Sparse.of(evidence.likes.matrix(users[rank::ranks])),
            Sparse.of(evidence.item_features.matrix()),
            torch.from_numpy(np.flatnonzero(at_fit.items)),
            torch.from_numpy(at_fit.likes),
            len(users),
            evidence.user_features.width,
        )

    def to(self, device: torch.device) -> Self:
        parts = (part.to(device) for part in (self.likes, self.features, self.items, self.popularity))
        return type(self)(*parts, self.all_users, self.user_columns)  # type: ignore[arg-type,call-arg]

    def tensors(self) -> Tensors:
        sizes = torch.tensor([self.all_users, self.user_columns, self.features.width])
        tensors = {"items": self.items, "popularity": self.popularity, "sizes": sizes}
        for name, rows in (("likes", self.likes), ("features", self.features)):
            tensors |= under(name, {"indptr": rows.indptr, "indices": rows.indices, "data": rows.data})
        return tensors

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        (all_users, user_columns, item_columns), popularity = tensors["sizes"].tolist(), tensors["popularity"]
        likes = Sparse(**within("likes", tensors), width=len(popularity))
        features = Sparse(**within("features", tensors), width=item_columns)
        return cls(likes, features, tensors["items"], popularity, all_users, user_columns)
