"""The baselines that their own libraries train. They need the `baselines` extra."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, diags_array, hstack

from nvhcf.baselines.base import Baseline, Side, TrainingSet, optional
from nvhcf.baselines.scorers import Scorer, dot
from nvhcf.sparse.csr import kept, row_of_each_entry

_FEATURES = 2000


@dataclass(kw_only=True, eq=False)
class ALS(Baseline):
    """Weighted matrix factorisation (Hu, Koren and Volinsky 2008), by `implicit`. A zero has confidence 1."""

    dim: int = 64
    confidence: float = 8.0
    l2: float = 50.0
    epochs: int = 15

    search = ({"confidence": 8.0, "l2": 50.0}, {"confidence": 3.0, "l2": 20.0}, {"confidence": 30.0, "l2": 50.0})

    def learn(self, data: TrainingSet) -> Scorer:
        model = optional("implicit.cpu.als").AlternatingLeastSquares(
            factors=self.dim,
            regularization=self.l2,
            alpha=self.confidence,
            iterations=self.epochs,
            num_threads=data.workers.threads,
            random_state=self.seed,
        )
        model.fit(csr_matrix(data.users.likes), show_progress=False)
        return dot(model.user_factors, model.item_factors)


@dataclass(kw_only=True, eq=False)
class LightFM(Baseline):
    """Factors that are sums over an id and its features (Kula 2015), with the WARP loss, by `lightfm-next`."""

    dim: int = 64
    l2: float = 1e-5
    features: int = 4  # the heaviest of each row, as every step visits them all
    epochs: int = 5

    cold_users = cold_items = True
    search = ({"features": 4, "l2": 1e-5}, {"features": 4, "l2": 1e-4}, {"features": 8, "l2": 1e-5})

    def learn(self, data: TrainingSet) -> Scorer:
        warm = data.items.warm  # an item that nobody could have liked yet is no negative
        users, items = (self._columns(side) for side in (data.users, data.items))
        model = optional("lightfm").LightFM(
            self.dim, loss="warp", user_alpha=self.l2, item_alpha=self.l2, random_state=self.seed
        )
        # On one thread, because its threads race and no two runs would agree.
        model.fit(data.users.likes[:, warm], user_features=users, item_features=items[warm], epochs=self.epochs)
        bias, v = model.get_item_representations(items)
        u = model.get_user_representations(users)[1]
        return dot(np.column_stack([u, np.ones(len(u))]), np.column_stack([v, bias]))

    def _columns(self, side: Side) -> csr_matrix:
        """One for each id, then the features. A row without likes leaves its id out."""
        features = side.commonest_features(_FEATURES)
        rows = row_of_each_entry(features)
        place = np.lexsort((-features.data, rows)).argsort() - features.indptr[rows]
        ids = diags_array(side.warm.astype(np.float32))
        return csr_matrix(hstack([ids, kept(features, place < self.features)]))
