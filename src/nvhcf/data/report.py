"""How the input was understood, as plain data and as text. It holds no user's or item's id."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nvhcf.data.files.layout import count
from nvhcf.data.files.output import printable

if TYPE_CHECKING:
    from nvhcf.data.events.feedback import Feedback


@dataclass(frozen=True)
class ColumnUse:
    name: str
    use: str  # a role in the log, a feature type, or "left out"
    detail: str = ""


@dataclass(frozen=True)
class TableReport:
    role: str  # "events", "users" or "items"
    name: str
    format: str
    rows: int
    columns: list[ColumnUse]
    notes: list[str]


@dataclass(frozen=True)
class DataReport:
    tables: list[TableReport]
    users: int
    items: int
    events: int
    liked_pairs: int
    seen_pairs: int  # pairs with events and no like
    rows_without_ids: int
    like_threshold: float | None
    warnings: list[str]

    def __str__(self) -> str:
        lines = []
        for table in self.tables:
            lines += [f"{_heading(table)}, {table.format}", *_aligned(table.columns)]
            lines += [*(f"  - {note}" for note in table.notes), ""]
        return _text([*lines, self._totals(), *(f"Warning: {warning}" for warning in self.warnings)])

    def summary(self) -> str:
        """Two lines a table. Warnings are not repeated: they are raised as the data is read."""
        lines = []
        for table in self.tables:
            uses = [f"{column.name} ({self._short_use(column)})" for column in table.columns]
            shown = uses[:16] + [f"and {len(uses) - 16} more"] * (len(uses) > 16)
            lines += [_heading(table), f"  {', '.join(shown)}"]
            lines += [f"  - {note}" for note in table.notes if "left out" in note]
        return _text([*lines, self._totals()])

    def recounted(self, feedback: "Feedback", events: int) -> Self:
        """For other data that were read by the same rules."""
        liked, users = int(np.count_nonzero(feedback.strength)), len(feedback.indptr) - 1
        seen = len(feedback.item) - liked
        return replace(self, users=users, items=feedback.n_items, events=events, liked_pairs=liked, seen_pairs=seen)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        tables = [
            TableReport(**table | {"columns": [ColumnUse(**column) for column in table["columns"]]})
            for table in state["tables"]
        ]
        return cls(**{**state, "tables": tables})

    def _short_use(self, column: ColumnUse) -> str:
        has_threshold = column.use == "rating" and self.like_threshold is not None
        return f"rating, a like from {self.like_threshold:g}" if has_threshold else column.use

    def _totals(self) -> str:
        return (
            f"{count(self.users, 'user')}, {count(self.items, 'item')}, {count(self.events, 'event')}: "
            f"{count(self.liked_pairs, 'liked pair')}, {self.seen_pairs:,} only seen"
        )


def _heading(table: TableReport) -> str:
    return f"{table.role.capitalize()}: {table.name}, {count(table.rows, 'row')}"


def _aligned(columns: Sequence[ColumnUse]) -> list[str]:
    name_width = min(max(len(column.name) for column in columns), 32)
    use_width = max(len(column.use) for column in columns)
    return [f"  {column.name:{name_width}}  {column.use:{use_width}}  {column.detail}".rstrip() for column in columns]


def _text(lines: Sequence[str]) -> str:
    return "\n".join(map(printable, lines))
