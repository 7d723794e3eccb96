"""The options that every command which lists items shares, and how conditions, boosts and pins are typed."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nvhcf.cli.files import read_ids
from nvhcf.cli.options import File, Values, at_most_one, parse_pairs
from nvhcf.errors import InputError
from nvhcf.runtime.query import ListQuery

if TYPE_CHECKING:
    from nvhcf.runtime.kinds import Kind
    from nvhcf.runtime.placements import Placements

_SIGNS = {"==": "in", "!=": "not", "<=": "le", ">=": "ge", "=": "in", "<": "lt", ">": "gt", "~": "contains"}
_CONDITION = re.compile(rf"([^<=>~]+?)({'|'.join(_SIGNS)})(?![<=>])(.*)", re.DOTALL)
_UNNAMED = "command"  # the placement of a command that names none


@dataclass(frozen=True)
class ListArguments:
    options: dict[str, Any]  # the fields of `ListQuery` that were given
    exclude: Values
    exclude_list: File
    placements_file: File
    placement: str | None

    def paths(self) -> list[File]:
        return [self.exclude_list, self.placements_file]

    def excluded(self) -> Any:
        return read_ids(self.exclude_list, "item") if self.exclude_list else self.exclude

    def placements(self, kind: "Kind", *others: "Kind") -> tuple["Placements", str]:
        """The standing rules and the name of the one placement to serve, which is of `kind` unless it was named.

        `others` are the further kinds that the command can serve.
        """
        from nvhcf.runtime.placements import Placement, Placements

        placements = Placements.from_toml(self.placements_file) if self.placements_file else Placements()
        if self.placement is None:
            return Placements(placements.always, {_UNNAMED: Placement(kind=kind)}), _UNNAMED
        placement = placements[self.placement]
        if placement.kind not in (kind, *others):
            command = "similar" if placement.kind in ("similar", "together") else "recommend"
            raise InputError(f"The placement {self.placement} is of the kind {placement.kind}. Use `nvhcf {command}`.")
        return Placements(placements.always, {self.placement: placement}), self.placement


def _field(name: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=ListQuery.model_fields[name].description)


def _repeatable(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=f"{help} Repeatable.")


def with_list_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the rules on a command whose first parameter takes them as one `ListArguments`."""

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(
        k: Annotated[int | None, Option("-k", min=1, metavar="N", help="The length of each list.")] = None,
        offset: Annotated[int | None, _field("offset", "N")] = None,
        exclude: Annotated[Values, _repeatable("ID", "Never this item.")] = None,
        exclude_list: Annotated[File, Option(metavar="FILE", help="Never the items in a file.")] = None,
        where: Annotated[Values, _repeatable("CONDITION", "Such as 'price<50', brand!=B or name~tent.")] = None,
        max_per: Annotated[Values, _repeatable("COLUMN=N", "A cap on each value, such as brand=2.")] = None,
        boost: Annotated[Values, _repeatable("CONDITION:FACTOR", "Such as campaign=spring:1.5.")] = None,
        pin: Annotated[Values, _repeatable("POSITION=ID", "An item at a fixed position, such as 1=77.")] = None,
        popularity_penalty: Annotated[float | None, _field("popularity_penalty", "NUMBER")] = None,
        diversity: Annotated[float | None, _field("diversity", "NUMBER")] = None,
        explore: Annotated[float | None, _field("explore", "NUMBER")] = None,
        seed: Annotated[int | None, _field("seed", "N")] = None,
        column: Annotated[Values, _repeatable("NAME", "An item column to add to the answer.")] = None,
        placements: Annotated[File, Option(metavar="FILE", help="Standing rules in TOML. Its `always` holds.")] = None,
        placement: Annotated[str | None, Option(metavar="NAME", help="Make this placement's list.")] = None,
        **others: Any,
    ) -> None:
        at_most_one(exclude=exclude, exclude_list=exclude_list)
        caps = parse_pairs("--max-per", max_per or [])
        fields = {
            "k": k,
            "offset": offset,
            "where": parse_conditions(where or [], "--where") or None,
            "max_per": {name: int(most) if most.isdecimal() else most for name, most in caps.items()} or None,
            "boost": list(map(_parse_boost, boost or [])) or None,
            "pin": parse_pairs("--pin", pin or []) or None,
            "popularity_penalty": popularity_penalty,
            "diversity": diversity,
            "explore": explore,
            "seed": seed,
            "columns": column or None,
        }
        options = {name: value for name, value in fields.items() if value is not None}
        ListQuery.of(**options)  # a mistake is reported before the model is loaded
        command(ListArguments(options, exclude, exclude_list, placements, placement), **others)

    shared = list(signature(run, follow_wrapped=False).parameters.values())[:-1]
    own = list(signature(command).parameters.values())[1:]
    # Typer reads a command's options from its signature.
    vars(run)["__signature__"] = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in [*own, *shared]])
    return run


def parse_conditions(conditions: list[str], option: str) -> dict[str, dict[str, list[str | None]]]:
    """Several `=` on one column allow any of their values. Nothing after the sign stands for a missing value."""
    where: dict[str, dict[str, list[str | None]]] = {}
    for condition in conditions:
        if not (match := _CONDITION.fullmatch(condition.strip())):
            raise InputError(f"{option} takes a column, one of = != < <= > >= ~, and a value; got {condition!r}.")
        name, sign, value = map(str.strip, match.groups())
        where.setdefault(name, {}).setdefault(_SIGNS[sign], []).append(value or None)
    return where


def _parse_boost(boost: str) -> dict[str, Any]:
    condition, _, factor = boost.rpartition(":")
    if not (condition and re.fullmatch(r"\s*[0-9]*\.?[0-9]+\s*", factor)):
        raise InputError(
            f"--boost takes a condition, a colon and a factor, such as campaign=spring:1.5; got {boost!r}."
        )
    return {"where": parse_conditions([condition], "--boost"), "by": float(factor)}
