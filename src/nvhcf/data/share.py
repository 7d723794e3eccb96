"""One rank's share of a dataset: the users whose ids hash to it, and every item.

Each rank goes through all the files, one at a time, and keeps its own users' rows. It also keeps a sample of the users,
the same on each rank, to which the rules and the encoders are fitted. So the ranks need not talk to agree on them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from nvhcf.arrays import Ints
from nvhcf.data.dataset import Dataset, read_dataset
from nvhcf.data.events.logs import log_hints
from nvhcf.data.events.roles import assign_roles
from nvhcf.data.features.catalogue import key_column, keyed_hints
from nvhcf.data.files.layout import Source
from nvhcf.data.files.tables import Table, blaming, id_column, join_parts, read_parts, several
from nvhcf.data.ids import IdMap, id_keys, unite
from nvhcf.data.schema import FeatureRows
from nvhcf.data.settings import DataSettings

SAMPLED_ROWS = 1_000_000  # of one table, at most
_HASH = "\0hash"  # no table has a column of this name
_ALL = 2**64 - 1


class Share(NamedTuple):
    data: Dataset  # whose report describes the sample, and counts the share
    layout: Ints  # the same on all ranks, if they have read the same


@dataclass
class _Sieve:
    """What a rank keeps of one table."""

    name: str
    rank: int
    ranks: int
    cut: int = _ALL  # users whose hash is no higher are in the sample
    checksum: int = 0  # of the users of all rows
    own_parts: list[Source] = field(default_factory=list)
    sampled_parts: list[Source] = field(default_factory=list)

    def pour(self, part: Source, users: pl.Series) -> None:
        keys = id_keys(users).cast(pl.String)
        if keys.null_count():  # rows without a user are spread out, and reported when they are read
            keys = keys.fill_null(pl.int_range(len(keys), eager=True).cast(pl.String))
        hashes = keys.hash().alias(_HASH)
        self.checksum += int((hashes % 2**20).sum())
        self.own_parts.append(replace(part, frame=part.frame.filter(hashes % self.ranks == self.rank)))
        self.sampled_parts.append(replace(part, frame=part.frame.with_columns(hashes)))
        self.narrow(self.cut)
        while sum(len(sampled.frame) for sampled in self.sampled_parts) > SAMPLED_ROWS:
            self.narrow(self.cut // 2)

    def narrow(self, cut: int) -> None:
        self.cut = cut
        for part in self.sampled_parts:
            part.frame = part.frame.filter(pl.col(_HASH) <= pl.lit(cut, pl.UInt64))

    def own(self) -> Source:
        return replace(join_parts(self.own_parts, self.name), name=f"rank {self.rank}'s share of {self.name}")

    def sample(self) -> Source:
        joined = join_parts([replace(part, frame=part.frame.drop(_HASH)) for part in self.sampled_parts], self.name)
        return replace(joined, name=self.name if self.cut == _ALL else f"a sample of {self.name}")


def read_share(
    interactions: PathLike[str],
    user_features: Table,
    item_features: Table,
    settings: DataSettings,
    rank: int,
    ranks: int,
) -> Share:
    """The log and the user tables are paths."""
    log = _Sieve(fspath(interactions), rank, ranks)
    user_column, logged_items = _sift_log(log, settings)
    profiles = [_Sieve(fspath(path), rank, ranks) for path in several(user_features)] if user_features else []
    logged_users = unite([id_column(log.sample(), user_column).drop_nulls()])
    for table in profiles:
        _sift_profiles(table, settings, user_column, logged_users)
    cut = min(table.cut for table in (log, *profiles))
    for table in (log, *profiles):
        table.narrow(cut)
    sample = read_dataset(log.sample(), [table.sample() for table in profiles], item_features, settings)

    schema, own = sample.schema, sample.schema.read_events(log.own())
    checksum = sum(table.checksum for table in (log, *profiles))
    del log, table
    assert own.user_ids is not None
    nobody = FeatureRows(own.user_ids.clear(), sample.user_rows.table.clear(), sample.user_rows.matrix[:0])
    described = schema.read_features([table.own() for table in profiles], "user") if profiles else nobody
    users = IdMap(unite([own.user_ids, described.ids]).alias("user_id"))
    items = IdMap(unite([sample.items.series, *logged_items]))
    events = own.indexed(users.lookup(own.user_ids), items.lookup(own.item_ids))
    feedback = schema.feedback(events, len(users), len(items))
    report = sample.report.recounted(feedback, len(events))
    rows = _rows_for(users, described), _rows_for(items, sample.item_rows)
    layout = np.array([checksum, len(items), schema.user_encoder.width, rows[1].matrix.nnz])
    return Share(Dataset(schema, users, items, events, feedback, *rows, report), layout)


def _sift_log(log: _Sieve, settings: DataSettings) -> tuple[str, Sequence[pl.Series]]:
    """Returns the name of the column of users, and the items that anybody has an event with."""
    items: list[pl.Series] = []
    for part in read_parts(log.name, log_hints(settings), "interactions"):
        with blaming(part.name):
            roles = assign_roles(part.frame.clear(), settings, [])
            user_ids, item_ids = id_column(part, str(roles["user"])), id_column(part, str(roles["item"]))
        log.pour(part, user_ids)
        items = [unite([*items, item_ids.filter(user_ids.is_not_null()).drop_nulls().unique()])]
    return str(roles["user"]), items


def _sift_profiles(table: _Sieve, settings: DataSettings, user_column: str, logged: pl.Series) -> None:
    known = [settings.user_key, user_column] if settings.user_key else [user_column]
    for part in read_parts(table.name, keyed_hints("user", settings, known), "user_features"):
        with blaming(part.name):
            table.pour(part, id_column(part, key_column(part, "user", known, logged)))


def _rows_for(ids: IdMap, given: FeatureRows) -> FeatureRows:
    """With an empty row for each id that `given` lacks."""
    rows = IdMap(given.ids).lookup(ids.series)  # -1 finds the row that is added at the end
    table = pl.concat([given.table, given.table.clear(1)])[rows] if given.table.width else given.table
    matrix = vstack([given.matrix, csr_array((1, given.matrix.shape[1]), dtype=np.float32)], format="csr")
    return FeatureRows(ids.series, table, matrix[rows])
