"""Placements: the named spots of a site, each with its kind of list and its standing rules, from one TOML file."""

import hashlib
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

from nvhcf.data.columns import listed
from nvhcf.data.ids import id_key
from nvhcf.errors import InputError
from nvhcf.runtime.kinds import KINDS, NEEDS, PERSONAL, Kind, Plan
from nvhcf.runtime.query import ListQuery, Query, Rules

if TYPE_CHECKING:
    from nvhcf.runtime.recommender import NVHCF

_NAME = re.compile(r"[\w-]{1,64}")
_ABOUT_A_USER = Query.model_fields.keys() - ListQuery.model_fields.keys()


class Control(BaseModel):
    """A share of the users get another kind of list, against which the placement is measured."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    share: float = Field(gt=0, lt=1)
    kind: Kind = "trending"


class Placement(Query):
    kind: Kind
    control: Control | None = None
    days: Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)] | None = None

    @property
    def kinds(self) -> set[Kind]:
        return {self.kind, self.control.kind} if self.control else {self.kind}


def _one_of_each_kind() -> dict[str, Placement]:
    return {kind: Placement(kind=kind) for kind in KINDS}


@dataclass(frozen=True)
class Placements:
    """Without a file there are no standing rules, and each kind of list is there under its own name."""

    always: Rules = field(default_factory=Rules)
    placements: Mapping[str, Placement] = field(default_factory=_one_of_each_kind)

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        with _blaming(str(path)):
            try:
                tables = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            except UnicodeError:
                raise InputError("It is not UTF-8, as TOML must be. Save it in that encoding.") from None
            except (OSError, ValueError) as error:
                raise InputError(getattr(error, "strerror", None) or str(error)) from None
            if strays := sorted(tables.keys() - {"always", "placements"}):
                raise InputError(f"It has {listed(strays)}, where [always] and [placements.NAME] belong.")
            if not tables:  # as it is for a moment while an editor saves it
                raise InputError("It is empty. Give it [always] or [placements.NAME].")
            with _blaming("[always]"):
                always = Rules.of(**_table(tables.get("always", {})))
            with _blaming("[placements]"):
                named = _table(tables.get("placements", {}))
            return cls(always, {name: _placement(name, table) for name, table in named.items()} or _one_of_each_kind())

    def check(self, model: "NVHCF") -> None:
        """Raise an `InputError` for a rule that this model cannot apply, and warn of the ids that it does not know."""
        with _blaming("[always]"):
            model.recommend([], **_set_fields(self.always, Rules))
        for name, placement in self.placements.items():
            with _blaming(f"[placements.{name}]"):
                model.recommend([], **_set_fields(placement, Query))
                if placement.days:
                    model.trending(1, days=placement.days)

    def plan(self, name: str, user: Any = None, **options: Any) -> Plan:
        """How to make this placement's list for a user, or for nobody in particular.

        Among the `options`, filters, caps and boosts add to the standing ones, and the others replace the placement's.
        """
        return self.plan_for_group(name, self.in_control(name, user), **options)

    def plan_for_group(self, name: str, control: bool, **options: Any) -> Plan:
        placement = self[name]
        kind = placement.control.kind if control and placement.control else placement.kind
        defaults = {key: value for key, value in _set_fields(placement, Query).items() if key not in Rules.model_fields}
        options = defaults | options | {"always": (self.always, placement)}
        if kind not in PERSONAL:
            options = {key: value for key, value in options.items() if key not in _ABOUT_A_USER}
        if kind == "trending" and placement.days:
            options["days"] = placement.days
        return Plan(kind, control, options)

    def in_control(self, name: str, user: Any) -> bool:
        """It depends on the placement's name and the user's id alone, so it is the same on every server and day."""
        control = self[name].control
        if control is None or user is None:
            return False
        digest = hashlib.blake2b(f"{name} {id_key(user)}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) < control.share * 2**64

    def __getitem__(self, name: str) -> Placement:
        if name not in self.placements:
            raise InputError(f"There is no placement {name!r:.70}. There are {listed(list(self.placements), 30)}.")
        return self.placements[name]


def _placement(name: str, table: Any) -> Placement:
    with _blaming(f"[placements.{name}]"):
        if not _NAME.fullmatch(name):
            raise InputError("A name has up to 64 letters, digits, hyphens and underscores.")
        if _table(table).get("kind") not in KINDS:
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {table.get('kind')!r:.60}.")
        placement = Placement.of(**table)
        if not placement.kinds & PERSONAL and (unused := sorted(_ABOUT_A_USER & placement.model_fields_set)):
            raise InputError(f"{unused[0]} is for lists that are made for a user, and {placement.kind} is not.")
        if placement.days and "trending" not in placement.kinds:
            raise InputError("days is for the kind trending. Leave it out.")
        if placement.control and NEEDS.get(placement.control.kind) not in (None, NEEDS.get(placement.kind)):
            raise InputError(
                f"A control of the kind {placement.control.kind} needs {NEEDS[placement.control.kind]}, which requests "
                f"for {placement.kind} do not bring. Use trending or for_you."
            )
        return placement


def _table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"It must be a table, not {value!r:.60}.")
    return value


def _set_fields(rules: Rules, kind: type[Rules]) -> dict[str, Any]:
    return {name: getattr(rules, name) for name in rules.model_fields_set & kind.model_fields.keys()}


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
