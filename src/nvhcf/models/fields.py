"""Growing, erasing and saving a dataclass, from the types of its fields.

A field whose type names users or items follows them as they come and go. Any other is only saved.
"""

from copy import copy
from dataclasses import fields, is_dataclass
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from nvhcf.arrays import Array, Arrays, Flags, as_json, from_json, grown, under, within
from nvhcf.sparse.rows import Rows, TwoWay

State = TypeVar("State")


class Axes(NamedTuple):
    """What the rows and the columns stand for: "user", "item" or neither."""

    rows: str | None = None
    columns: str | None = None
    record: np.dtype[Any] | None = None  # the type of a sparse matrix's values, if they have several parts


ByUser = Annotated[Array, Axes("user")]
ByItem = Annotated[Array, Axes("item")]
UsersByItems = Annotated[Rows, Axes("user", "item")]
UsersByUsers = Annotated[Rows, Axes("user", "user")]
ItemsByItems = Annotated[Rows, Axes("item", "item")]
NOT_SAVED = {"saved": False}  # a field's metadata
_LAYOUTS: dict[type, list[tuple[str, Any, Axes]]] = {}


def grow(state: Any, sizes: dict[str, int]) -> None:
    """Add zero rows, up to so many users and items."""
    for name, kind, axes in _layout(type(state)):
        value = getattr(state, name)
        if is_dataclass(kind):
            grow(value, sizes)
        elif axes.rows is None:
            continue
        elif kind is TwoWay:
            value.grow(sizes[axes.rows], sizes[axes.columns] if axes.columns else value.width)
        elif kind is Rows:
            value.grow(sizes[axes.rows])
        else:
            setattr(state, name, grown(value, sizes[axes.rows]))


def keep(state: Any, staying: dict[str, Flags]) -> None:
    """Drop all that belongs to the other users and items, and number the rest anew."""
    leaving = {side for side, stay in staying.items() if not stay.all()}
    for name, kind, axes in _layout(type(state)):
        value = getattr(state, name)
        if is_dataclass(kind):
            keep(value, staying)
        elif leaving & {axes.rows, axes.columns}:
            rows = staying[axes.rows] if axes.rows else np.ones(len(value), np.bool_)
            columns = staying[axes.columns] if axes.columns else None
            setattr(state, name, value.only(rows, columns) if kind in (Rows, TwoWay) else value[rows])


def twin(state: State) -> State:
    """A copy that shares the arrays, and may grow without changing the original."""
    state = copy(state)
    for name, kind, _ in _layout(type(state)):
        if is_dataclass(kind) or kind in (Rows, TwoWay):
            value = getattr(state, name)
            setattr(state, name, twin(value) if is_dataclass(kind) else copy(value))
    return state


def to_arrays(state: Any) -> Arrays:
    """The large arrays are the state's own, not copies."""
    arrays: Arrays = {}
    for name, kind, axes in _layout(type(state)):
        value = getattr(state, name)
        if is_dataclass(kind):
            arrays |= under(name, to_arrays(value))
        elif kind in (Rows, TwoWay):
            arrays |= under(name, value.stored())
            if axes.record:
                arrays[f"{name}.value"] = value.value.view(np.uint8).reshape(-1, axes.record.itemsize)
        elif isinstance(value, np.ndarray):
            arrays[name] = value
        else:
            arrays[f"{name}.json"] = as_json(value)
    return arrays


def from_arrays(state_type: type[State], arrays: Arrays, **values: Any) -> State:
    """It takes the arrays over. `values` are the fields that were not saved."""
    for name, kind, axes in _layout(state_type):
        parts = within(name, arrays)
        if isinstance(kind, type) and is_dataclass(kind):
            values[name] = from_arrays(kind, parts)
        elif kind in (Rows, TwoWay):
            if axes.record:
                parts["value"] = parts["value"].reshape(-1).view(axes.record)
            values[name] = kind.restored(parts)
        else:
            values[name] = arrays[name] if name in arrays else from_json(parts["json"])
    return state_type(**values)


def _layout(state_type: type) -> list[tuple[str, Any, Axes]]:
    """The name, type and axes of each saved field."""
    if state_type not in _LAYOUTS:
        hints, layout = get_type_hints(state_type, include_extras=True), []
        for field in fields(state_type):
            hint = hints[field.name]
            kind, axes = get_args(hint) if get_origin(hint) is Annotated else (hint, Axes())
            layout += [] if field.metadata == NOT_SAVED else [(field.name, kind, axes)]
        _LAYOUTS[state_type] = layout
    return _LAYOUTS[state_type]
