"""The users, or the items, of a model: their ids and their feature rows as given."""

from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Flags, Ints, grown
from nvhcf.data.columns import listed, named
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.features.reading import Reader
from nvhcf.data.ids import IdMap
from nvhcf.data.schema import FeatureRows
from nvhcf.errors import InputError
from nvhcf.runtime.arguments import ids_in, warn_of_unknown
from nvhcf.sparse.csr import with_values

_MOST_CHUNKS = 256
_MOST_DERIVED = 64
T = TypeVar("T")


class Members:
    _lines: pl.DataFrame
    _line: Array  # of each member

    def __init__(self, ids: IdMap, table: pl.DataFrame, encoder: FeatureEncoder) -> None:
        self.ids, self.encoder = ids, encoder
        self.noun = ids.series.name.removesuffix("_id")
        self._derived: dict[Hashable, Any] = {}
        self._start_from(table)

    def everyone(self) -> Ints:
        return np.arange(len(self.ids), dtype=np.int32)

    def find(self, given: Any, argument: str) -> Ints:
        """The rows of the known ids, in the order given, with a warning of the others. None is everyone."""
        if given is None:
            return self.everyone()
        ids = ids_in(given, argument)
        rows = self.ids.lookup(ids)
        warn_of_unknown(ids, rows < 0, argument, self.noun)
        return rows[rows >= 0]

    def require(self, given: Any) -> Ints:
        """As `find`, but an unknown id is an error."""
        if given is None:
            return self.everyone()
        ids = ids_in(given, f"{self.noun}s")
        rows = self.ids.lookup(ids)
        if (rows < 0).any():
            unknown = listed(ids.filter(rows < 0).head(50).to_list(), 5)
            raise InputError(f"The model knows no {self.noun} {unknown}. Check the spelling, or add it with update.")
        return rows

    def column(self, name: str, option: str) -> tuple[pl.Series, Reader]:
        """The stored column that `option` names, however it spells it."""
        readers = self.encoder.readers
        if (own := named(readers, name)) is None:
            raise InputError(
                f"{option}: The model has no {self.noun} column {name!r:.60}. It has {listed(list(readers), 30)}."
            )
        self._line = grown(self._line, len(self.ids))
        return self._lines[own].gather(self._line), readers[own]

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute`, which is kept until a member is added or changed."""
        key = (key, len(self.ids))
        result: T = self._derived.pop(key) if key in self._derived else compute()
        self._derived[key] = result  # the least recently used comes first
        if len(self._derived) > _MOST_DERIVED:
            del self._derived[next(iter(self._derived))]
        return result

    def only(self, keep: Flags) -> Self:
        """A copy that holds nothing of the others."""
        return type(self)(self.ids.only(keep), self.rows(np.flatnonzero(keep)), self.encoder)

    def table(self) -> pl.DataFrame:
        """The id column and every stored column, a row for each member."""
        ids = self.ids.series
        return pl.DataFrame([ids, *(column for column in self.features() if column.name != ids.name)])

    def features(self) -> pl.DataFrame:
        return self.rows(self.everyone())

    def merged(self, given: FeatureRows) -> tuple[pl.DataFrame, csr_array]:
        """The given rows, typed and encoded. A known member keeps its values in the columns that were not given."""
        if not given.absent or not ((rows := self.ids.lookup(given.ids)) >= 0).any():
            return given.table, balanced(given.matrix, self.encoder)
        table = given.table.with_columns(self.rows(rows).select(given.absent))
        return table, balanced(self.encoder.transform(table, len(rows)), self.encoder)

    def put(self, rows: Ints, table: pl.DataFrame) -> None:
        """Rows are appended and pointed to, so that the cost does not follow the size of the table."""
        self._derived.clear()
        if not table.width:
            return
        self._line = grown(self._line, len(self.ids))
        self._line[rows] = self._lines.height + np.arange(len(rows))
        self._lines = self._lines.vstack(table)
        if self._lines.n_chunks() > _MOST_CHUNKS:
            self._start_from(self.features())

    def rows(self, rows: Ints) -> pl.DataFrame:
        """The stored columns of these members, with nulls for row -1."""
        self._line = grown(self._line, len(self.ids))
        return self._lines[np.where(rows < 0, 0, self._line[rows])] if self._lines.width else pl.DataFrame()

    def _start_from(self, table: pl.DataFrame) -> None:
        self._lines = pl.concat([table.clear(1), table], rechunk=True) if table.width else table
        self._line = np.arange(1, table.height + 1)  # line 0 is all nulls, for a member without features


def balanced(encoded: csr_array, encoder: FeatureEncoder) -> csr_array:
    """A full row gets unit length, so that the number of columns does not set the strength of the prior."""
    return with_values(encoded, encoded.data / max(len(encoder.blocks), 1) ** 0.5)
