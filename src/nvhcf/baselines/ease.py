"""The embarrassingly shallow autoencoder (Steck 2019)."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from nvhcf.arrays import Floats
from nvhcf.baselines.base import Baseline, TrainingSet
from nvhcf.baselines.scorers import Scorer, by_row
from nvhcf.errors import InputError

MAX_SIDE = 30_000  # the inverse takes 4 bytes times the square of this


@dataclass(kw_only=True, eq=False)
class EASE(Baseline):
    """Scores X B with B = I - P / diag(P) and P = (X'X + l2 I)^-1: each item regressed on all the others."""

    l2: float = 300.0

    search = ({"l2": 300.0}, {"l2": 50.0}, {"l2": 1500.0})

    def learn(self, data: TrainingSet) -> Scorer:
        x = data.users.likes
        xt = data.items.likes
        if min(x.shape) > MAX_SIDE:
            raise InputError(f"EASE takes at most {MAX_SIDE:,} items, or else as many users. Use ALS or ItemKNN.")
        if data.items.size <= data.users.size:
            p = self._inverse_gram(xt)
            b = np.ascontiguousarray(p / -p.diagonal())
            np.fill_diagonal(b, 0)
            return by_row(lambda users: x[users] @ b, data.items.size)
        # With fewer users than items, Woodbury's identity gives X P and diag(P) from the smaller inverse.
        xp = (xt @ self._inverse_gram(x)).T
        diagonal = (1 - x.multiply(xp).sum(0)) / self.l2
        return by_row(lambda users: x[users].toarray() - xp[users] / diagonal, data.items.size)

    def _inverse_gram(self, rows: csr_array) -> Floats:
        gram = (rows @ rows.T).toarray()
        gram[np.diag_indices_from(gram)] += self.l2
        inverse: Floats = linalg.inv(gram, overwrite_a=True, check_finite=False)
        return inverse
