"""Which column of an event log plays which role, going by the settings, the names and the values.

Where one reading is clear it is taken. Where a column could change what counts as a like, or when it happened, and
nothing shows whether it does, the log is refused with the name of the column and of the setting.
"""

from collections.abc import Callable, Sequence
from typing import get_args

import polars as pl

from nvhcf.data.columns import (
    Role,
    Side,
    likely,
    listed,
    missing_column,
    name_key,
    named,
    names_side,
    only,
    says,
    usual,
)
from nvhcf.data.events import names
from nvhcf.data.events import types as event_types
from nvhcf.data.events.contents import Contents, is_fixed_by
from nvhcf.data.settings import DataSettings, option
from nvhcf.errors import InputError

LOG_ROLES: tuple[Role, ...] = get_args(Role)

_FEWEST_ROWS = 20  # below this, any few numbers look like a scale


def assign_roles(frame: pl.DataFrame, settings: DataSettings, warnings: list[str]) -> dict[Role, str | None]:
    """The column for each role that has one, and None for a role that is to stay unused."""
    search = _Search(frame, settings, warnings)
    search.run()
    needs: dict[str, Role] = {"like_threshold": "rating", "event_weights": "event", "half_life_days": "timestamp"}
    for setting, role in needs.items():
        if getattr(settings, setting) not in (None, {}) and not search.roles.get(role):
            warnings.append(f"{setting} is set, but the log has no {role} column. Set {option(f'{role}_column')}.")
    return search.roles


def is_log_header(row: Sequence[str], settings: DataSettings) -> bool:
    known = usual if settings.event_header else likely
    cells = tuple(
        cell for cell in row if not cell[-1:].isdigit() or cell.lower().startswith("isbn")
    )  # the rest are data
    users = named(row, settings.user_column) if settings.user_column else known(cells, "user")
    items = named(row, settings.item_column) if settings.item_column else known(cells, "item")
    # In a file said to have no header, one word such as "film" is more likely to be data.
    return bool(users and items if settings.event_header else users or items)


def _named_roles(columns: Sequence[str], settings: DataSettings) -> dict[Role, str | None]:
    roles: dict[Role, str | None] = {}
    for role in LOG_ROLES:
        if (name := getattr(settings, f"{role}_column")) is None:
            continue
        roles[role] = named(columns, name)
        if roles[role] is None and (role in ("user", "item") or name.lower() not in ("", "none")):
            raise missing_column(f"column {name!r}", columns, f"{role}_column", "event_header")
    if roles.get("user") and roles["user"] == roles.get("item"):
        raise InputError(f"Column {roles['user']!r} cannot hold both users and items. Set {option('item_column')}.")
    return roles


class _Search:
    """Gives each role that the settings leave open to one of the columns that are still free."""

    def __init__(self, frame: pl.DataFrame, settings: DataSettings, warnings: list[str]) -> None:
        self.frame = frame
        self.settings = settings
        self.warnings = warnings
        self.roles = _named_roles(frame.columns, settings)
        self.doubts: list[str] = []
        features = [*(settings.item_columns or ()), *(settings.user_columns or ())]
        taken = [*self.roles.values(), *(named(frame.columns, name) for name in features)]
        self.free = {column.name: Contents(column) for column in frame if column.name not in taken}

    def run(self) -> None:
        finders: dict[Role, Callable[[], str | None]] = {
            "user": lambda: self._ids("user"),
            "item": lambda: self._ids("item"),
            "basket": self._basket,
            "event": self._event,
            "rating": self._rating,
            "weight": self._weight,
            "timestamp": self._time,
        }
        for role, find in finders.items():
            if role not in self.roles and (column := find()):
                self.roles[role] = column
                del self.free[column]
        self._doubt_the_rest()
        if self.doubts:
            raise InputError("\n".join(self.doubts))

    def _ids(self, side: Side) -> str:
        column = only(likely(tuple(self.free), side), side)
        if column is None:
            raise missing_column(f"column of {side} ids", self.frame.columns, f"{side}_column", "event_header")
        if 2 * self.frame[column].null_count() > len(self.frame):
            others = likely(tuple(name for name in self.free if name != column), side)
            fuller = [name for name in others if self.frame[name].count() > 2 * self.frame[column].count()]
            if fuller and not self.frame[column].count():
                return str(only(fuller, side))
            if fuller:
                raise InputError(
                    f"Column {column!r} is mostly empty, and {listed(fuller)} could hold the {side} ids as well. "
                    f"Set {option(f'{side}_column')}."
                )
        return column

    def _basket(self) -> str | None:
        user = str(self.roles["user"])
        for name in likely(tuple(self.free), "basket"):
            ids = self.frame[name].drop_nulls()
            if not ids.dtype.is_nested() and ids.n_unique() < len(ids):  # an id for each line is no basket
                return name
        for name in (name for name in self.free if name_key(name) in names.VAGUE_BASKETS):
            if is_fixed_by(self.frame, name, str(self.roles["item"]), user):
                is_numbered = self.frame[name].cast(pl.String).str.starts_with("#").all()
                if is_numbered or not self._describes("user", name):
                    return name
        return None

    def _event(self) -> str | None:
        by_name = only(usual(tuple(self.free), "event"), "event")
        weights = {name: found for name in self.free if name != by_name and (found := self._type_weights(name))}
        with_returns = [name for name, found in weights.items() if min(found) < 0]
        if by_name and with_returns and len(self.free[by_name].labels) == 1:
            return only(with_returns, "event")
        if by_name:
            return only([by_name, *with_returns], "event")
        varied = [name for name, found in weights.items() if len(found) > 1]
        return only(with_returns or varied, "event") or next((n for n in weights if self.free[n].filled == 1), None)

    def _type_weights(self, name: str) -> set[float]:
        """The weights of a column's values, if they are event types or the statuses of orders."""
        column, given = self.free[name], self.settings.event_weights
        if says(name, names.RETURNED) and column.is_yes_or_no and not given:
            return {1, -1}
        is_vague = says(name, names.VAGUE_EVENT)
        if (not is_vague and column.holds_numbers) or not column.labels:
            return set()
        weights = event_types.by_key(given or event_types.usual_weights(with_ratings=True))
        types = column.labels if given else event_types.usual_types(column.labels)
        known = [weights[key] for type_ in types if (key := name_key(type_ or "")) in weights]
        if min(known, default=0) < 0:
            fits = is_vague or 2 * len(known) > len(types)
        else:
            fits = len(known) == len(types) and (is_vague or len(set(known)) > 1)
        return set(known) if fits and (len(types) == 1 or not self._describes("item", name)) else set()

    def _rating(self) -> str | None:
        if found := self._by_name("rating"):
            return found
        event = self.roles.get("event")
        has_rating_events = event and any(map(event_types.is_rating, Contents(self.frame[event]).labels))
        found_by_values = [
            name
            for name, column in self.free.items()
            if (says(name, names.VALUE) and has_rating_events and len(column.numbers))
            or (
                says(name, names.VAGUE_RATING)
                and not says(name, f"{names.SUMMARY}|counts?")
                and self._holds_scores(column)
            )
            or (says(name, names.VERDICT) and column.is_yes_or_no and not event)
        ]
        return only([name for name in found_by_values if not self._describes_either(name)], "rating")

    def _holds_scores(self, column: Contents) -> bool:
        low, high = column.span
        is_stars = low >= -1 and high <= 10 and bool((column.numbers * 2 % 1 == 0).all())
        return low < high and (is_stars or self.settings.like_threshold is not None)

    def _weight(self) -> str | None:
        if found := self._by_name("weight"):
            return found
        outcomes = self._outcomes()
        return None if self.roles.get("rating") and len(outcomes) > 1 else only(outcomes, "weight")

    def _outcomes(self) -> list[str]:
        """Columns such as `is_click`, in which a no means only seen."""
        named_so = [name for name, column in self.free.items() if says(name, names.OUTCOME) and column.is_yes_or_no]
        return [name for name in named_so if not says(name, names.CONTEXT) and not self._describes_either(name)]

    def _by_name(self, role: Role) -> str | None:
        """A rating or a weight. Joined exports carry a product's mean rating, or its kilograms, on each of its rows."""
        free = list(self.free)
        left_out = None
        while found := likely(tuple(free), role):
            if own := [name for name in found if self._is_feedback(name, role)]:
                return only(own, role)
            left_out = left_out or next((name for name in found if usual((name,), role)), None)
            free = [name for name in free if name not in found]
        if left_out:
            self.roles[role] = None  # or a later table would be read by that name
            self.warnings.append(
                f"Column {left_out!r} is the same for everyone who had an item, so it describes items and is not used "
                f"as the {role} of an event. To use it anyway, set {option(f'{role}_column')}."
            )
        return None

    def _is_feedback(self, name: str, role: Role) -> bool:
        column = self.free[name]
        if not usual((name,), role):
            is_summary = says(name, f"{names.SUMMARY}|{'counts?' if role == 'rating' else names.RETURNED}")
            if is_summary or not len(column.numbers):
                return False
            return not self._describes_either(name) or (role == "weight" and column.span[0] == column.span[1])
        if not self._describes("item", name):
            return True
        # People can agree on whole stars, and a negative weight is a dislike whoever gives it.
        values = column.numbers.unique()
        if role == "rating":
            return len(values) < 2 or bool((values % 1 == 0).all())
        return len(values) < 2 or bool((values < 0).any())

    def _time(self) -> str | None:
        by_name = usual(tuple(self.free), "timestamp")
        if len(self.free) == len(by_name) == 1:
            return by_name[0]
        dated = [name for name in self.free if self._may_be_the_time(name)]
        unclear = [name for name in dated if self._describes("user", name) and not says(name, names.TIME_OF_EVENT[0])]
        own = [name for name in dated if name not in unclear]
        first = [name for name in own if name in by_name or not says(name, names.TIME_AFTERWARDS)]
        choices = [
            usual(tuple(first), "timestamp"),
            *([name for name in first if says(name, pattern)] for pattern in names.TIME_OF_EVENT),
            first,
            by_name,
            [name for name in own if self.free[name].filled > 0.9],
        ]
        if found := next(filter(None, choices), None):
            return only(self._finest(found), "timestamp")
        for name in unclear:
            if not (names_side(name, "user") or says(name, "first|last") or self.free[name].spans_a_lifetime):
                self._doubt(name, "holds one date for each user, which may be the time of their events", "timestamp")
        return None

    def _may_be_the_time(self, name: str) -> bool:
        column = self.free[name]
        if says(name, f"{names.TIME_OF_MEMBER}|{names.CODE}") or column.filled < 0.2:
            return False
        return column.holds_times(named_so=says(name, names.TIME)) and not self._describes("item", name)

    def _finest(self, columns: Sequence[str]) -> Sequence[str]:
        """Of columns that tell one time, such as a date and a timestamp, the one that tells it best."""
        if len(columns) < 2 or not all(
            self.free[name].filled == 1 and self.free[name].times.count() for name in columns
        ):
            return columns
        days = pl.DataFrame({name: self.free[name].times.dt.epoch("d") for name in columns})
        apart = days.max_horizontal() - days.min_horizontal()
        distinct = [self.frame[name].n_unique() for name in columns]
        return [columns[distinct.index(max(distinct))]] if (apart <= 1).all() else columns

    def _doubt_the_rest(self) -> None:
        """Columns under unknown names that hold what feedback holds."""
        weight = self.roles.get("weight")
        may_be_rated = not self.roles.get("rating") and self.settings.rating_column is None
        may_be_weighed = self.settings.weight_column is None
        is_order_export = bool(self.roles.get("basket"))
        for name, column in self.free.items():
            if column.filled * len(self.frame) < _FEWEST_ROWS:
                continue
            is_unknown = not says(name, names.CONTEXT)
            tops = (5, 10) if is_order_export else (5, 10, 100)
            if is_unknown and column.is_yes_or_no:
                if may_be_rated and may_be_weighed and not is_order_export:
                    self._doubt(name, "holds yes or no, which may say whether a row is a like", "weight")
            elif is_unknown and may_be_rated and any(map(column.is_rating_scale, tops)) and not column.looks_counted:
                self._doubt(name, "holds {:g} to {:g}, which may be ratings".format(*column.span), "rating")
            elif may_be_weighed and not (weight and says(weight, names.QUANTITY)) and self._may_hold_returns(column):
                self._doubt(name, "has negative values, which may be returns", "weight")

    def _may_hold_returns(self, column: Contents) -> bool:
        if self.roles.get("rating") or says(column.name, f"{names.SIGNED_MEASURE}|{names.CODE}|x|y"):
            return False
        event = self.roles.get("event")
        if event and any(map(event_types.is_return, Contents(self.frame[event]).labels)):
            return False
        return 0 < 2 * (column.numbers < 0).sum() < (column.numbers > 0).sum()

    def _doubt(self, name: str, reason: str, role: Role) -> None:
        if role == "timestamp" or not self._describes_either(name):
            self.doubts.append(f"Column {name!r} {reason}. Set {option(f'{role}_column')} to it, or to 'none'.")

    def _describes(self, side: Side, name: str) -> bool:
        other: Side = "item" if side == "user" else "user"
        return is_fixed_by(self.frame, str(self.roles[side]), str(self.roles[other]), name)

    def _describes_either(self, name: str) -> bool:
        return self._describes("item", name) or self._describes("user", name)
