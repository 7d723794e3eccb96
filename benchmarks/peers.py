"""Other recommenders behind the calls that the comparison needs. Each gives a dense block of scores for a scenario."""

import numpy as np
import polars as pl
from data import Split
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from nvhcf.data.dataset import read_dataset
from nvhcf.data.ids import IdMap


class Matrices:
    """A split as matrices. The peers get nvhcf's encoding of the features, and are not charged for it."""

    def __init__(self, split: Split) -> None:
        data = read_dataset(split.train, split.users, split.items)
        self.split, self.users, self.items = split, data.users, data.items
        self.new_users = IdMap(split.truth["cold_user"]["user_id"].unique().sort())
        new_items = data.schema.read_features(split.new_items, "item")
        self.new_items, self.new_item_features = IdMap(new_items.ids), sparse.csr_matrix(new_items.matrix)
        self.item_features = sparse.csr_matrix(data.item_rows.matrix)
        self.user_features = sparse.csr_matrix(data.user_rows.matrix)
        self.new_user_features = sparse.csr_matrix((len(self.new_users), 0), dtype=np.float32)
        if split.new_users is not None:
            rows = data.schema.read_features(split.new_users, "user")
            self.new_user_features = sparse.csr_matrix(rows.matrix[IdMap(rows.ids).lookup(self.new_users.series)])
        self.train = self._matrix(split.train, "warm")

    def sides(self, scenario: str) -> tuple[IdMap, IdMap]:
        users = self.new_users if scenario in ("few_shot", "cold_user") else self.users
        return users, self.new_items if scenario in ("cold_item", "fresh_item") else self.items

    def seen(self, scenario: str) -> sparse.csr_matrix:
        return self.train if scenario == "warm" else self._matrix(self.split.history.get(scenario), scenario)

    def lists(self, scenario: str, scores: np.ndarray, k: int) -> pl.DataFrame:
        users, items = self.sides(scenario)
        scores[self.seen(scenario).nonzero()] = -np.inf
        best = np.argpartition(-scores, k, axis=1)[:, :k]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1), axis=1)
        rows, ranks = np.indices(best.shape).reshape(2, -1)
        return pl.DataFrame({"user_id": users.take(rows), "item_id": items.take(best.ravel()), "rank": ranks + 1})

    def _matrix(self, pairs: pl.DataFrame | None, scenario: str) -> sparse.csr_matrix:
        (users, items), pairs = self.sides(scenario), self.split.train.clear() if pairs is None else pairs
        entries = users.lookup(pairs["user_id"]), items.lookup(pairs["item_id"])
        return sparse.csr_matrix((np.ones(len(pairs), np.float32), entries), shape=(len(users), len(items)))


class ALS:
    name, scenarios = "implicit ALS", ("warm", "few_shot", "fresh_item")

    def __init__(self, data: Matrices, threads: int, **settings: float) -> None:
        from implicit.als import AlternatingLeastSquares

        with threadpool_limits(1, "blas"):
            self.data, self.model = data, AlternatingLeastSquares(**settings, num_threads=threads, random_state=0)
            self.model.fit(data.train, show_progress=False)

    def scores(self, scenario: str) -> np.ndarray:
        model, seen = self.model, self.data.seen(scenario)
        users, items = model.user_factors, model.item_factors
        with threadpool_limits(1, "blas"):
            if scenario == "few_shot":
                users = model.recalculate_user(np.arange(seen.shape[0]), seen)
            if scenario == "fresh_item":
                items = model.recalculate_item(np.arange(seen.shape[1]), seen.T.tocsr())
        return users @ items.T


class LightFM:
    name, scenarios = "LightFM", ("warm", "cold_user", "cold_item")

    def __init__(self, data: Matrices, threads: int, epochs: int) -> None:
        import lightfm

        self.data = data
        self.model = lightfm.LightFM(64, loss="warp", item_alpha=1e-5, user_alpha=1e-5, random_state=0)
        self.users, self.items = (
            sparse.hstack([sparse.identity(rows.shape[0]), rows], "csr", np.float32)
            for rows in (data.user_features, data.item_features)
        )
        self.model.fit(
            data.train, user_features=self.users, item_features=self.items, epochs=epochs, num_threads=threads
        )

    def scores(self, scenario: str) -> np.ndarray:
        def without_ids(rows: sparse.csr_matrix, like: sparse.csr_matrix) -> sparse.csr_matrix:
            return sparse.hstack([sparse.csr_matrix((rows.shape[0], like.shape[0])), rows], "csr", np.float32)

        users = without_ids(self.data.new_user_features, self.users) if scenario == "cold_user" else self.users
        items = without_ids(self.data.new_item_features, self.items) if scenario == "cold_item" else self.items
        bias, vectors = self.model.get_item_representations(items)
        return self.model.get_user_representations(users)[1] @ vectors.T + bias


class EASE:
    name, scenarios = "EASE", ("warm", "few_shot")

    def __init__(self, data: Matrices, threads: int, l2: float) -> None:
        self.data, gram = data, (data.train.T @ data.train).toarray()
        gram[np.diag_indices_from(gram)] += l2
        self.weights = linalg.inv(gram, overwrite_a=True, check_finite=False)
        self.weights /= -np.diag(self.weights).copy()
        np.fill_diagonal(self.weights, 0)

    def scores(self, scenario: str) -> np.ndarray:
        return self.data.seen(scenario) @ self.weights


class BiVAE:
    name, scenarios = "Cornac BiVAECF", ("warm",)

    def __init__(self, data: Matrices, threads: int, epochs: int) -> None:
        import cornac

        users, items = data.train.nonzero()
        maps = ({row: row for row in range(size)} for size in data.train.shape)
        train = cornac.data.Dataset(*data.train.shape, *maps, (users, items, np.ones(len(users))))
        self.model = cornac.models.BiVAECF(k=50, encoder_structure=[100], n_epochs=epochs, batch_size=128, seed=0)
        self.model.fit(train)

    def scores(self, scenario: str) -> np.ndarray:
        return self.model.get_user_vectors() @ self.model.get_item_vectors().T
