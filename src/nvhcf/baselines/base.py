"""What all baselines share: reading the tables, mapping ids, ranking and filtering. A model only has to learn."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from importlib import import_module
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Flags, Floats, Ints
from nvhcf.baselines.scorers import Scorer, same_for_all
from nvhcf.data.dataset import Dataset, read_dataset
from nvhcf.data.files.frames import to_frame
from nvhcf.data.files.tables import Table
from nvhcf.data.ids import IdMap
from nvhcf.data.schema import Schema
from nvhcf.errors import InputError, NotFittedError, NVHCFError
from nvhcf.models.interactions import is_impression
from nvhcf.ranking.terms import Bar
from nvhcf.ranking.topk import pair_scores, top_k
from nvhcf.runtime.arguments import ids_in, warn_of_unknown
from nvhcf.runtime.query import Query
from nvhcf.sparse.csr import kept, row_lengths
from nvhcf.sparse.rows import Rows
from nvhcf.workers import Workers, serial_blas

Search = tuple[dict[str, Any], ...]


class Side(NamedTuple):
    """Users or items: a row for each, with a one for each like."""

    likes: csr_array
    features: csr_array

    @property
    def size(self) -> int:
        return int(self.likes.shape[0])

    @property
    def warm(self) -> Flags:
        return row_lengths(self.likes) > 0

    def commonest_features(self, count: int) -> csr_array:
        used = np.bincount(self.features[self.warm].indices, minlength=self.features.shape[1])
        return self.features[:, np.sort(np.argsort(-used, kind="stable")[:count])]


class TrainingSet(NamedTuple):
    users: Side
    items: Side
    time: Array  # of each entry of `users.likes`, NaN if unknown
    random: np.random.Generator
    workers: Workers

    def initial_factors(self, dim: int) -> list[Floats]:
        """Small random factors for the users and for the items."""
        return [0.03 * self.random.standard_normal((side.size, dim), np.float32) for side in (self.users, self.items)]


class _Fitted(NamedTuple):
    schema: Schema
    users: IdMap
    items: IdMap
    seen: Rows
    served: Flags  # the users of whom the model knows something; row -1, like that of `seen`, is any unknown user's
    scorer: Scorer
    fallback: Scorer

    def groups(self, users: Ints) -> Iterator[tuple[Ints, Scorer]]:
        """Positions in `users`, and what scores them."""
        served = self.served[users]
        for chosen, scorer in ((served, self.scorer), (~served, self.fallback)):
            if chosen.any():
                yield np.flatnonzero(chosen), scorer


@dataclass(kw_only=True, eq=False)
class Baseline(ABC):
    """A model's settings are its fields. A user of whom it knows nothing gets the most liked items."""

    seed: int = 0
    threads: int | None = None

    search: ClassVar[Search] = ({},)  # the settings to choose among on validation data; the first is the default
    cold_users: ClassVar[bool] = False  # whether features alone can stand for a user
    cold_items: ClassVar[bool] = False
    personal: ClassVar[bool] = True  # if not, its one list serves unknown users too

    def __post_init__(self) -> None:
        self._fitted: _Fitted | None = None
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None or field.default is not None:
                _check_setting(field.name, value, whole=field.type is not float)

    @abstractmethod
    def learn(self, data: TrainingSet) -> Scorer:
        """The model itself."""

    def fit(self, interactions: Table | Dataset, user_features: Table = None, item_features: Table = None) -> Self:
        """Train afresh. Every like counts once, whatever its strength."""
        if isinstance(interactions, Dataset):
            data = interactions
        else:
            data = read_dataset(interactions, user_features, item_features)
        feedback = data.feedback
        shape = len(data.users), len(data.items)
        is_like = feedback.strength > 0
        pairs = csr_array((np.ones(len(is_like), np.float32), feedback.item, feedback.indptr), shape)
        likes = _with_narrow_indices(kept(pairs, is_like))
        users = Side(likes, data.user_rows.matrix)
        items = Side(likes.T.tocsr(), data.item_rows.matrix)
        random = np.random.default_rng(self.seed)
        with serial_blas():
            scorer = self.learn(TrainingSet(users, items, feedback.time[is_like], random, Workers(self.threads)))
        seen = _seen_items(data)
        served = np.append(users.warm | (self.cold_users & (row_lengths(users.features) > 0)), False)
        fallback = same_for_all(row_lengths(items.likes)) if self.personal else scorer
        self._fitted = _Fitted(data.schema, data.users, data.items, seen, served, scorer, fallback)
        return self

    def recommend(self, users: Any = None, k: int = 10, *, items: Any = None, filter_seen: bool = True) -> Any:
        """The best k of `items` for each user, as a frame of user_id, item_id, rank and score. None means all."""
        state = self._state
        k = Query.of(k=k).k
        if not isinstance(filter_seen, bool):
            raise InputError(f"A baseline takes True or False for filter_seen, not {filter_seen!r}.")
        ids = state.users.series if users is None else ids_in(users, "users")
        rows = state.users.lookup(ids)
        allowed = None
        if items is not None:
            allowed = state.items.lookup(wanted := ids_in(items, "items"))
            warn_of_unknown(wanted, allowed < 0, "items")
            allowed = np.unique(allowed[allowed >= 0])
        k = min(k, len(state.items if allowed is None else allowed))
        best = np.empty((len(rows), k), np.int32)
        scores = np.empty((len(rows), k), np.float32)
        with serial_blas():
            for at, scorer in state.groups(rows):
                dense, terms = scorer(rows[at])
                bars = [Bar(rows[at], state.seen)] * filter_seen
                best[at], scores[at] = top_k(dense, [*terms, *bars], k, allowed, Workers(self.threads))
        user, slot = (filled := best >= 0).nonzero()
        pairs = {"user_id": ids[user], "item_id": state.items.take(best[filled])}
        return to_frame({**pairs, "rank": slot + 1, "score": scores[filled]}, state.schema.frame_kind)

    def predict(self, pairs: Table) -> Any:
        """user_id, item_id and score for each pair, in order. An item that the model does not know gets a null."""
        state = self._state
        user_ids, item_ids = state.schema.read_pairs(pairs)
        users = state.users.lookup(user_ids)
        items = state.items.lookup(item_ids)
        warn_of_unknown(item_ids, items < 0, "the pairs, which get no score")
        known = np.flatnonzero(items >= 0)
        known = known[np.argsort(users[known], kind="stable")]
        scores = np.full(len(items), np.nan, np.float32)
        with serial_blas():
            for at, scorer in state.groups(users[known]):
                distinct, of_pair = np.unique(users[known[at]], return_inverse=True)
                scores[known[at]] = pair_scores(*scorer(distinct), of_pair, items[known[at]])
        columns = {"user_id": user_ids, "item_id": item_ids, "score": pl.Series(scores, nan_to_null=True)}
        return to_frame(columns, state.schema.frame_kind)

    @property
    def _state(self) -> _Fitted:
        if self._fitted is None:
            raise NotFittedError("This model is not trained yet. Call fit(...).")
        return self._fitted


def _seen_items(data: Dataset) -> Rows:
    """Of each user, and last of any unknown one. To have been shown an item is not to have seen it."""
    events = data.events[~is_impression(data.schema)[data.events.kind]]
    shape = len(data.users) + 1, len(data.items)
    return Rows.of(csr_array((np.ones(len(events), np.float32), (events.user, events.item)), shape))


def _with_narrow_indices(matrix: csr_array) -> csr_array:
    """In 32 bits where they fit, which is all that implicit and LightFM take."""
    if matrix.nnz >= 2**31:
        return matrix
    return csr_array((matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape)


def _check_setting(name: str, value: Any, *, whole: bool) -> None:
    least = 1 if whole and name != "seed" else 0
    limit = 1 if name == "dropout" else np.inf
    if not (isinstance(value, Integral if whole else Real) and least <= float(value) < limit):
        kind = "a whole number" if whole else "a number"
        below = f" and below {limit}" if limit < np.inf else ""
        raise InputError(f"{name} must be {kind} of at least {least}{below}, not {value!r}.")


def optional(module: str) -> Any:
    """A module of the `baselines` extra."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise NVHCFError(f"This baseline needs {error.name}. In a clone, run: pip install '.[baselines]'") from error
