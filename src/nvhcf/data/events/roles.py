"""Which column of an event log plays which role, going by the settings, the names and the values."""

from collections.abc import Sequence
from typing import get_args

import polars as pl

from nvhcf.data.columns import Role, find, missing_column, name_key, named, usual
from nvhcf.data.events.types import by_key, usual_weights
from nvhcf.data.settings import DataSettings, option
from nvhcf.data.values import parse_numbers
from nvhcf.errors import InputError

LOG_ROLES: tuple[Role, ...] = get_args(Role)
ROLES = tuple(role for role in LOG_ROLES if role != "basket")

# Names that may mean anything, and count only if the values agree.
_VAGUE_RATINGS = ("score", "overall", "vote", "liked")
_VAGUE_EVENTS = ("type", "kind", "interaction", "activity", "feedback", "status", "orderstatus", "transactiontype")
_ENOUGH_REPEATS = 30


def assign_roles(frame: pl.DataFrame, settings: DataSettings, warnings: list[str]) -> dict[Role, str | None]:
    """The column for each role that has one, and None for a role that is to stay unused."""
    roles: dict[Role, str | None] = {}
    for role in LOG_ROLES:
        if (name := getattr(settings, f"{role}_column")) is None:
            continue
        roles[role] = named(frame.columns, name)
        if roles[role] is None and (role in ("user", "item") or name.lower() not in ("", "none")):
            raise missing_column(f"column {name!r}", frame.columns, f"{role}_column", "event_header")
    if roles.get("user") and roles["user"] == roles.get("item"):
        raise InputError(f"Column {roles['user']!r} cannot hold both users and items. Set {option('item_column')}.")

    for role in (role for role in LOG_ROLES if role not in roles):
        free = [name for name in frame.columns if name not in roles.values()]
        column = find(free, role) or _by_values(frame.select(free), role, settings)
        if column is None and role in ("user", "item"):
            raise missing_column(f"column of {role} ids", frame.columns, f"{role}_column", "event_header")
        if column and role in ("rating", "weight") and _describes_items(frame, column, roles, role == "rating"):
            roles[role] = None
            warnings.append(
                f"Column {column!r} is the same for everyone who had an item, so it describes items and is not used "
                f"as the {role} of an event. To use it anyway, set {option(f'{role}_column')}."
            )
        elif column and (role != "basket" or _groups_lines(frame[column])):
            roles[role] = column

    needs: dict[str, Role] = {"like_threshold": "rating", "event_weights": "event", "half_life_days": "timestamp"}
    for setting, role in needs.items():
        if getattr(settings, setting) not in (None, {}) and not roles.get(role):
            warnings.append(f"{setting} is set, but the log has no {role} column. Set {option(f'{role}_column')}.")
    return roles


def is_log_header(row: Sequence[str], settings: DataSettings) -> bool:
    users = named(row, settings.user_column) if settings.user_column else usual(tuple(row), "user")
    items = named(row, settings.item_column) if settings.item_column else usual(tuple(row), "item")
    # In a file said to have no header, one word such as "film" is more likely to be data.
    return bool(users and items if settings.event_header else users or items)


def _by_values(frame: pl.DataFrame, role: Role, settings: DataSettings) -> str | None:
    for column in frame:
        if role == "rating" and name_key(column.name) in _VAGUE_RATINGS and not column.dtype.is_nested():
            scores = parse_numbers(column.unique(), strict=False).drop_nulls()
            if len(scores) > 1 and (settings.like_threshold is not None or _is_star_scale(scores)):
                return column.name
        if role == "event" and name_key(column.name) in _VAGUE_EVENTS and not column.dtype.is_nested():
            weights = by_key(settings.event_weights or usual_weights(with_ratings=False))
            found = [weights.get(name_key(str(value))) for value in column.drop_nulls().unique()]
            if found and (None not in found or any(weight and weight < 0 for weight in found)):
                return column.name
    return None


def _groups_lines(ids: pl.Series) -> bool:
    """A "transaction id" that each line has to itself is no basket."""
    return not ids.dtype.is_nested() and ids.drop_nulls().n_unique() < ids.count()


def _is_star_scale(scores: pl.Series) -> bool:
    return bool((scores.is_between(-1, 10) & (scores * 2 % 1 == 0)).all())


def _describes_items(frame: pl.DataFrame, column: str, roles: dict[Role, str | None], is_rating: bool) -> bool:
    """Joined exports carry a product's weight in kilograms, or its mean rating, on every one of its rows."""
    user, item = str(roles["user"]), str(roles["item"])
    if any(frame[name].dtype.is_nested() for name in (user, item, column)):
        return False
    for rows in (frame.head(2_000), frame):  # the first rows nearly always settle it
        if rows.select(item, column).n_unique() > rows[item].n_unique():
            return False
    values = parse_numbers(frame[column].unique(), strict=False).drop_nulls()
    repeats = frame.select(user, item).n_unique() - frame[item].n_unique()
    # People can agree on whole stars, and a negative weight is a dislike whoever gives it.
    could_be_feedback = (values * 2 % 1 == 0).all() if is_rating else (values < 0).any()
    return repeats >= _ENOUGH_REPEATS and len(values) > 3 and not could_be_feedback
