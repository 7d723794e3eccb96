"""The users, or the items, of a model: their ids and their feature rows as given."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Ints
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.ids import IdMap
from nvhcf.data.schema import FeatureRows
from nvhcf.ranking.rows import grown, with_values

_MOST_CHUNKS = 256


class Members:
    def __init__(self, ids: IdMap, table: pl.DataFrame, encoder: FeatureEncoder) -> None:
        self.ids, self._encoder = ids, encoder
        self._start_from(table)

    def table(self) -> pl.DataFrame:
        """The id column and every stored column, a row for each member."""
        stored = self._stored(np.arange(len(self.ids)))
        return pl.DataFrame([self.ids.series, *(column for column in stored if column.name != self.ids.series.name)])

    def features(self) -> pl.DataFrame:
        return self._stored(np.arange(len(self.ids)))

    def merged(self, given: FeatureRows) -> tuple[pl.DataFrame, csr_array]:
        """The given rows, typed and encoded. A known member keeps its values in the columns that were not given."""
        if not given.absent or not ((rows := self.ids.lookup(given.ids)) >= 0).any():
            return given.table, balanced(given.matrix, self._encoder)
        table = given.table.with_columns(self._stored(rows).select(given.absent))
        return table, balanced(self._encoder.transform(table, len(rows)), self._encoder)

    def put(self, rows: Ints, table: pl.DataFrame) -> None:
        """Rows are appended and pointed to, so that the cost does not follow the size of the table."""
        if not table.width:
            return
        self._line = grown(self._line, len(self.ids))
        self._line[rows] = self._lines.height + np.arange(len(rows))
        self._lines = self._lines.vstack(table)
        if self._lines.n_chunks() > _MOST_CHUNKS:
            self._start_from(self.features())

    def _stored(self, rows: Ints) -> pl.DataFrame:
        self._line = grown(self._line, len(self.ids))
        return self._lines[np.where(rows < 0, 0, self._line[rows])] if self._lines.width else pl.DataFrame()

    def _start_from(self, table: pl.DataFrame) -> None:
        self._lines = pl.concat([table.clear(1), table], rechunk=True) if table.width else table
        self._line = np.arange(1, table.height + 1)  # line 0 is all nulls, for a member without features


def balanced(encoded: csr_array, encoder: FeatureEncoder) -> csr_array:
    """A full row gets unit length, so that the number of columns does not set the strength of the prior."""
    return with_values(encoded, encoded.data / max(len(encoder.blocks), 1) ** 0.5)
