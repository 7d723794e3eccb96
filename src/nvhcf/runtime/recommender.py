"""The public class: making, changing and storing a model. `Questions` has the calls that ask it something."""

from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import Any, Self, get_args

import polars as pl

from nvhcf.data.columns import listed
from nvhcf.data.dataset import Dataset, read_dataset
from nvhcf.data.files.frames import FrameKind
from nvhcf.data.files.tables import Table
from nvhcf.data.forks import refuse_after_fork
from nvhcf.data.report import DataReport
from nvhcf.errors import InputError
from nvhcf.journal.location import parse
from nvhcf.models.training.record import TrainingRecord
from nvhcf.runtime.archive import read_archive
from nvhcf.runtime.erasure import keep_to_journals
from nvhcf.runtime.indexing import build_index
from nvhcf.runtime.merging import merge_users
from nvhcf.runtime.news import read_news, update
from nvhcf.runtime.questions import Questions
from nvhcf.runtime.storage import packed, save, unpacked
from nvhcf.runtime.view import ModelView
from nvhcf.settings import Settings
from nvhcf.workers import Device, Workers


class NVHCF(Questions):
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
        self._workers = Workers(threads, device)
        self._progress = progress
        self._lock = RLock()
        self._fitted = None
        self._merged_away = set()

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
        refuse_after_fork()
        if isinstance(interactions, Dataset):  # the model will add to its ids
            data = replace(interactions, users=interactions.users.copy(), items=interactions.items.copy())
        else:
            data = read_dataset(interactions, user_features, item_features, self.settings)
        from nvhcf.runtime.learning import fitted

        self._fitted = fitted(self.settings, data, self._workers, self._progress, checkpoint)
        self._merged_away = set()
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
            state, news = read_news(self._state, interactions, user_features, item_features)
            self._fitted = continued(state, news, epochs, self._progress)
        return self

    def update(self, interactions: Table = None, user_features: Table = None, item_features: Table = None) -> Self:
        """Add events, add or change feature rows, and infer the users and items concerned again, without training.

        A column that a table lacks keeps its stored values, and a new one is stored for rules to use. If any table is
        refused, nothing changes.
        """
        with self._turn(tidy=False):
            update(self._state, interactions, user_features, item_features)
        return self

    def remove(self, users: Any = None, items: Any = None) -> Self:
        """Forget these ids with their events, features and vectors. It copies the model's tables, so remove in bulk."""
        with self._turn():
            state = self._state
            user_rows = state.users.find([] if users is None else users, "users")
            item_rows = state.items.find([] if items is None else items, "items")
            state.remove(user_rows, item_rows)
        return self

    def merge_users(self, users: Any, into: Any) -> Self:
        """Give the events of these users to the account `into`, known or new, and forget them.

        `into` may also name an account for each user. An account keeps its own feature values, and takes theirs
        where it has none. An unknown user is passed over, so a second merge changes nothing.
        """
        with self._turn(tidy=False):
            self._merged_away |= merge_users(self._state, users, into)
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
        refuse_after_fork()
        model = cls(threads=threads, device=device)
        arrays, origin = read_archive(Path(path), mapped)
        model._fitted = unpacked(arrays, model._workers, origin)
        model.settings = model._fitted.settings
        if journal is not False:
            keep_to_journals(ModelView(model), Path(path), None if journal is True else parse(journal))
        return model

    @property
    def user_ids(self) -> pl.Series:
        with self._turn():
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
        with self._turn(tidy=False):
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
        refuse_after_fork()
        NVHCF.__init__(self, state["settings"], **{name: state[name] for name in ("threads", "device", "progress")})
        self._fitted = state["arrays"] and unpacked(state["arrays"], self._workers)

    def __deepcopy__(self, memo: object) -> Self:
        """The default would copy every array a second time."""
        return copy(self)
