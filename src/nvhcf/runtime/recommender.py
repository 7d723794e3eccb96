"""The public class."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import Any, Self, Unpack, get_args

import polars as pl

from nvhcf.data.columns import Side, listed
from nvhcf.data.dataset import Dataset, read_dataset
from nvhcf.data.files.frames import FrameKind, to_frame
from nvhcf.data.files.tables import Table
from nvhcf.data.report import DataReport
from nvhcf.errors import InputError, NotFittedError
from nvhcf.journal.location import parse
from nvhcf.models.scorer import Embeddings
from nvhcf.models.training.record import TrainingRecord
from nvhcf.runtime import lookups
from nvhcf.runtime.archive import read_archive
from nvhcf.runtime.audiences import top_users
from nvhcf.runtime.erasure import keep_to_journals
from nvhcf.runtime.explaining import explain
from nvhcf.runtime.given import rerank
from nvhcf.runtime.indexing import build_index
from nvhcf.runtime.merging import merge_users
from nvhcf.runtime.query import Always, Conditions, ListOptions, ListQuery, Options, Query
from nvhcf.runtime.query_users import QueryUsers
from nvhcf.runtime.request import Columns, Request, predict
from nvhcf.runtime.rules import ItemRules
from nvhcf.runtime.state import News, State
from nvhcf.runtime.storage import packed, save, unpacked
from nvhcf.runtime.view import ModelView
from nvhcf.settings import Settings
from nvhcf.workers import Device, Workers


class NVHCF:
    """A hybrid recommender for known and new users and items.

    Keyword arguments other than `threads`, `device` and `progress` are fields of `Settings`. A model may be shared
    between threads: its calls take turns.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        threads: int | None = None,
        device: Device = "cpu",
        progress: bool | None = None,
        **values: Any,
    ) -> None:
        if not isinstance(settings, Settings | None):
            raise InputError(f"Give a Settings object, or settings by name as in NVHCF(seed=0), not {settings!r}.")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError(f"threads must be a whole number of at least 1, not {threads!r}.")
        self.settings = Settings(**(settings.model_dump(exclude_unset=True) if settings else {}) | values)
        if self.settings.architecture == "paper" and device == "cuda":
            raise InputError("The paper's model runs on the CPU only. Leave the device out, or use 'auto'.")
        self._workers, self._progress, self._lock = Workers(threads, device), progress, RLock()
        self._fitted: State | None = None

    @classmethod
    def paper(cls, settings: Settings | None = None, **values: Any) -> Self:
        """The model as Xiao, Liang, Shen and Meng describe it."""
        values["architecture"] = "paper"
        return cls(settings, **values)

    def fit(
        self,
        interactions: Table | Dataset,
        user_features: Table = None,
        item_features: Table = None,
        *,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """Train afresh, until the hold-out says to stop. The result has learned from every event.

        Args:
            checkpoint: A file to keep the progress in. A fit with the same data and settings goes on from there.
        """
        if isinstance(interactions, Dataset):  # the model will add to its ids
            data = replace(interactions, users=interactions.users.copy(), items=interactions.items.copy())
        else:
            data = read_dataset(interactions, user_features, item_features, self.settings)
        from nvhcf.runtime.learning import fitted

        self._fitted = fitted(self.settings, data, self._workers, self._progress, checkpoint)
        return self

    def fit_partial(
        self,
        interactions: Table = None,
        user_features: Table = None,
        item_features: Table = None,
        *,
        epochs: int | None = None,
    ) -> Self:
        """Add the tables as `update` does, then train briefly on all that the model holds, from its present weights.

        Give only events that it does not hold yet. If anything fails, nothing changes. An untrained model is fitted.
        """
        epochs = Settings(epochs=epochs).epochs
        from nvhcf.runtime.learning import continued

        with self._turn():
            if self._fitted is None and interactions is not None and epochs is None:
                return self.fit(interactions, user_features, item_features)
            news = self._read(interactions, user_features, item_features)
            self._fitted = continued(self._state, news, epochs, self._progress)
        return self

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Table = None,
        user_features: Table = None,
        basket: Table = None,
        items: Any = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[Options],
    ) -> Any:
        """The best k items for each user, as a frame of user_id, item_id, rank and score. It changes nothing.

        Args:
            users: One id or several, known or not. None is every known user.
            history: Events to count on top of the stored ones. For one user, a list of item ids will do.
            user_features: Feature rows to use in place of the stored values. For one user, a dict will do.
            basket: What is in the user's basket now, in the same form as `history`. The list then completes it.
            items: Choose only among these ids.
            exclude: Never these item ids, or never the pairs in this table.
            always: Standing rules, which hold as well as those of this call.
            options: The other fields of `Query`, such as where, max_per, boost, pin and offset.
        """
        query = Query.of(k=k, **options)
        with self._turn():
            query_users = QueryUsers(self._state, users, history, user_features, basket)
            return self._frame(Request(self._state, query_users, query, always, items, exclude).all_lists())

    def recommend_batches(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Table = None,
        user_features: Table = None,
        basket: Table = None,
        items: Any = None,
        exclude: Any = None,
        always: Always = None,
        share: tuple[int, int] = (0, 1),
        **options: Unpack[Options],
    ) -> Iterator[pl.DataFrame]:
        """`recommend` in bounded memory, as polars frames of whole lists.

        With `share=(n, m)`, only the nth of m equal runs of the users, counted from 0.
        """
        if not (isinstance(share, tuple) and list(map(type, share)) == [int, int] and 0 <= share[0] < share[1]):
            raise InputError(f"share takes (n, m) for the nth of m shares, counted from 0, not {share!r}.")
        query = Query.of(k=k, **options)
        with self._turn():
            query_users = QueryUsers(self._state, users, history, user_features, basket)
            request = Request(self._state, query_users, query, always, items, exclude)

        def batch(part: slice) -> pl.DataFrame:
            with self._turn():
                return request.batch(part)

        return map(batch, request.parts(share))

    def rerank(
        self,
        users: Any,
        items: Any,
        k: int | None = None,
        *,
        history: Table = None,
        user_features: Table = None,
        basket: Table = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[Options],
    ) -> Any:
        """The given items in the best order for each user. The seen ones stay, and unknown ones come last."""
        with self._turn():
            query_users = QueryUsers(self._state, users, history, user_features, basket)
            return self._frame(rerank(self._state, query_users, items, k, always, exclude, dict(options)))

    def predict(self, pairs: Table) -> Any:
        """user_id, item_id and score for each pair, in order. An item that the model does not know gets a null."""
        with self._turn():
            return self._frame(predict(self._state, pairs))

    def similar_items(
        self,
        items: Any = None,
        k: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[ListOptions],
    ) -> Any:
        """item_id, similar_id, rank and score: the cosine of the two embeddings. None is every item.

        Items that no longer sell are left out, unless `among` names the items to choose from.
        """
        query = ListQuery.of(k=k, **options)
        with self._turn():
            return self._frame(lookups.similar_items(ItemRules(self._state, query, always, among, exclude), items))

    def bought_together(
        self,
        items: Any = None,
        k: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[ListOptions],
    ) -> Any:
        """item_id, similar_id, rank and score: what most often joins each item in a basket. None is every item."""
        query = ListQuery.of(k=k, **options)
        with self._turn():
            return self._frame(lookups.bought_together(ItemRules(self._state, query, always, among, exclude), items))

    def trending(
        self,
        k: int = 10,
        *,
        days: float | None = None,
        items: Any = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[ListOptions],
    ) -> Any:
        """item_id, rank and score: what most people liked lately, or with `days` the bestsellers of the last days."""
        query = ListQuery.of(k=k, **options)
        with self._turn():
            return self._frame(lookups.trending(ItemRules(self._state, query, always, items, exclude), days))

    def similar_users(self, users: Any = None, k: int = 10, *, where: Conditions = None) -> Any:
        """user_id, similar_id, rank and score. `where` names user columns."""
        query = ListQuery.of(k=k, where=where)
        with self._turn():
            return self._frame(lookups.similar_users(self._state, users, query))

    def recommend_users(self, items: Any, k: int = 10, *, where: Conditions = None, filter_seen: bool = True) -> Any:
        """item_id, user_id, rank and score: who is likeliest to want each item soon. `where` names user columns."""
        if not isinstance(filter_seen, bool):
            raise InputError(f"recommend_users takes True or False for filter_seen, not {filter_seen!r}.")
        query = Query.of(k=k, where=where, filter_seen=filter_seen)
        with self._turn():
            return self._frame(top_users(self._state, items, query))

    def explain(self, user: Any, item: Any, *, history: Table = None, user_features: Table = None) -> Any:
        """kind, name and effect: by how much the score would fall without each like and each feature value.

        The kinds are "history", "feature" for the user's values and "item" for the item's. The largest effect comes
        first, and what speaks against the item, with a negative effect, last.
        """
        with self._turn():
            query_users = QueryUsers(self._state, [None] if user is None else user, history, user_features)
            return self._frame(explain(self._state, query_users, item))

    def user_embeddings(self, ids: Any = None) -> Embeddings:
        """The posteriors' means and standard deviations, a row for each id. None is all, in the order of user_ids."""
        return self._embeddings("user", ids)

    def item_embeddings(self, ids: Any = None) -> Embeddings:
        """As `user_embeddings`."""
        return self._embeddings("item", ids)

    def events(self, users: Any = None) -> pl.DataFrame:
        """The stored events: user_id, item_id, weight (1 is an ordinary like), timestamp and event."""
        with self._turn():
            return lookups.stored_events(self._state, users)

    def update(self, interactions: Table = None, user_features: Table = None, item_features: Table = None) -> Self:
        """Add events, add or change feature rows, and infer the users and items concerned again, without training.

        A column that a table lacks keeps its stored values. If any table is refused, nothing changes.
        """
        with self._turn():
            self._state.update(*self._read(interactions, user_features, item_features))
        return self

    def remove(self, users: Any = None, items: Any = None) -> Self:
        """Forget these ids with their events, features and vectors. It copies the model's tables, so remove in bulk."""
        with self._turn():
            state = self._state
            of_users = state.users.find([] if users is None else users, "users")
            state.remove(of_users, state.items.find([] if items is None else items, "items"))
        return self

    def merge_users(self, users: Any, into: Any) -> Self:
        """Give the events of these users to the account `into`, known or new, and forget them.

        The account keeps its own feature values, and takes theirs where it has none. An unknown user is passed over,
        so a second merge changes nothing.
        """
        with self._turn():
            merge_users(self._state, users, into)
        return self

    def build_index(self) -> float:
        """Make `recommend` search a faiss index, which is faster for a very large catalogue but may overlook an item.

        Returns the share of the exact top 10 that it keeps, for a sample of the users. The index follows `update` and
        `remove`. It is not saved or copied, and training ends it.
        """
        with self._turn():
            return build_index(self._state)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file with all that serving needs. An earlier file is replaced only once the new one is whole."""
        with self._turn():
            save(self._state, Path(path))

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        threads: int | None = None,
        device: Device = "cpu",
        mapped: bool | None = None,
        journal: str | PathLike[str] | bool = True,
    ) -> Self:
        """Read a file that `save` wrote.

        Args:
            mapped: Map the file into memory, or else copy it there. By default a file of 256 MB or more is mapped.
                A mapped file may be replaced or deleted, but must not be overwritten in place.
            journal: Whoever it has as removed is left out. By default it is looked for beside the file. Give its path
                or URL if it is elsewhere, or False for the file just as it is.
        """
        model, (arrays, origin) = cls(threads=threads, device=device), read_archive(Path(path), mapped)
        model._fitted = unpacked(arrays, model._workers, origin)
        model.settings = model._fitted.settings
        if journal is not False:
            keep_to_journals(ModelView(model), Path(path), None if journal is True else parse(journal))
        return model

    @property
    def user_ids(self) -> pl.Series:
        return self._state.users.ids.series.clone()

    @property
    def item_ids(self) -> pl.Series:
        return self._state.items.ids.series.clone()

    @property
    def user_table(self) -> pl.DataFrame:
        with self._turn():
            return self._state.users.table()

    @property
    def item_table(self) -> pl.DataFrame:
        with self._turn():
            return self._state.items.table()

    @property
    def frame_kind(self) -> FrameKind:
        """The library of the results: "polars", "pandas" or "arrow". It starts as that of the table given to `fit`."""
        return self._state.schema.frame_kind

    @frame_kind.setter
    def frame_kind(self, kind: FrameKind) -> None:
        if kind not in get_args(FrameKind):
            raise InputError(f"frame_kind is one of {listed(get_args(FrameKind))}, not {kind!r}.")
        with self._turn():
            self._state.schema = replace(self._state.schema, frame_kind=kind)

    @property
    def data_report(self) -> DataReport:
        """How the tables given to `fit` were understood. Print it."""
        return self._state.report

    @property
    def training(self) -> TrainingRecord:
        return self._state.training

    def __repr__(self) -> str:
        state = self._fitted
        size = f"{len(state.users.ids):,} users, {len(state.items.ids):,} items" if state else "not fitted"
        return f"<NVHCF, {self.settings.architecture} architecture, {size}>"

    def __getstate__(self) -> dict[str, Any]:
        """For `copy` and process pools."""
        with self._turn():
            arrays = self._fitted and {name: array.copy() for name, array in packed(self._fitted).items()}
        return {
            "settings": self.settings,
            "threads": self._workers.threads,
            "device": "cpu" if self._workers.device == "cpu" else "auto",
            "progress": self._progress,
            "arrays": arrays,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        NVHCF.__init__(self, state["settings"], **{name: state[name] for name in ("threads", "device", "progress")})
        self._fitted = state["arrays"] and unpacked(state["arrays"], self._workers)

    def __deepcopy__(self, memo: object) -> Self:
        """The default would copy every array a second time."""
        return copy(self)

    @property
    def _state(self) -> State:
        if self._fitted is None:
            raise NotFittedError("This model is not trained yet. Call fit(...), or NVHCF.load(path).")
        return self._fitted

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One call at a time, and no answer from a mapped file that was overwritten before it or during it."""
        with self._lock:
            if origin := self._fitted and self._fitted.origin:
                origin.check()
            yield
            if origin:
                origin.check()

    def _frame(self, columns: Columns) -> Any:
        return to_frame(columns, self._state.schema.frame_kind)

    def _read(self, interactions: Table, users: Table, items: Table) -> News:
        schema = self._state.schema
        return (
            None if interactions is None else schema.read_events(interactions),
            None if users is None else schema.read_features(users, "user"),
            None if items is None else schema.read_features(items, "item"),
        )

    def _embeddings(self, side: Side, ids: Any) -> Embeddings:
        with self._turn():
            rows = self._state.members(side).require(ids)
            return Embeddings(
                *(table[rows].astype("float32", copy=False) for table in self._state.scorer.embeddings(side))
            )
