"""Options that commands share. Each field of `DataSettings` becomes an option, so that the two cannot drift apart."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

from typer import Argument, Option

from nvhcf.cli.files import path_or_url, tables_in
from nvhcf.data.settings import DataSettings
from nvhcf.errors import InputError

if TYPE_CHECKING:
    from nvhcf.data.dataset import Dataset
    from nvhcf.settings import Settings


def _limit_polars(threads: int | None) -> int | None:
    """Its pool of threads is sized once, when it is imported, and only from the environment."""
    if threads and "polars" not in sys.modules:
        os.environ["POLARS_MAX_THREADS"] = str(threads)
    return threads


Threads = Annotated[
    int | None, Option(min=1, metavar="N", help="How many cores to use.", show_default="all", callback=_limit_polars)
]
Values = list[str] | None
File = Path | None
Location = Path | str  # of a table: text is a URL
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by `nvhcf train`.")]
Length = Annotated[int, Option("-k", min=1, metavar="N", help="The length of each list.")]
Index = Annotated[bool, Option("--index", help="Search a faiss index: faster for a huge catalogue, and approximate.")]
Device = Annotated[Literal["cpu", "cuda", "auto"], Option(help="Where the heavy arithmetic runs.")]
Paper = Annotated[bool, Option("--paper", help="The paper's model in place of the default.")]
Seed = Annotated[int | None, Option(help="The same seed and data give the same result.")]
Dim = Annotated[int | None, Option(help="The length of user and item vectors.")]
Epochs = Annotated[int | None, Option(help="Passes over the data. Without it, training stops by itself.")]

# How a setting of each type is typed on the command line, and shown in help. Any other is a number.
_SPELLINGS: dict[object, tuple[Any, str | None]] = {
    str: (str, "NAME"),
    bool: (bool, None),
    tuple: (str, "NAME,..."),
    dict: (list[str], "NAME=VALUE,..."),
}


@dataclass(frozen=True)
class DataOptions:
    """Which tables to read, and how."""

    interactions: Location
    users: list[Location]
    items: list[Location]
    config: Path | None
    overrides: dict[str, Any]

    def paths(self) -> list[Location | None]:
        """Everything that must survive the command, even a table of a folder that an option stands in for."""
        in_folder = tables_in(self.interactions).values()
        return [*(in_folder or [self.interactions]), *self.users, *self.items, self.config]

    def settings(self, paper: bool = False, **more: Any) -> "Settings":
        """The settings file, overridden by each option that was given."""
        from nvhcf.settings import Settings

        more["architecture"] = "paper" if paper else None
        given = {name: value for name, value in (self.overrides | more).items() if value is not None}
        return Settings.from_toml(self.config, **given) if self.config else Settings(**given)

    def tables(self) -> tuple[Location, list[Location] | Path | None, list[Location] | Path | None]:
        found = tables_in(self.interactions)
        interactions = found.get("interactions", self.interactions)
        return interactions, self.users or found.get("users"), self.items or found.get("items")

    def read(self, settings: DataSettings) -> "Dataset":
        from nvhcf.data.dataset import read_dataset

        return read_dataset(*self.tables(), settings)


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the data options on a command whose first parameter takes them as one `DataOptions`."""

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(
        interactions: Annotated[
            str, Argument(help="The event log: a file, glob, URL, or folder of parts or of interactions, users, items.")
        ],
        users: Annotated[Values, Option(metavar="FILE", help="What is known of users. Repeatable.")] = None,
        items: Annotated[Values, Option(metavar="FILE", help="What is known of items. Repeatable.")] = None,
        config: Annotated[Path | None, Option(metavar="FILE", help="Settings in TOML. Options override them.")] = None,
        **others: Any,
    ) -> None:
        overrides = {name: _setting_value(name, others.pop(name)) for name in DataSettings.model_fields}
        user_tables, item_tables = (list(map(path_or_url, texts or [])) for texts in (users, items))
        command(DataOptions(path_or_url(interactions), user_tables, item_tables, config, overrides), **others)

    tables = list(signature(run, follow_wrapped=False).parameters.values())[:-1]
    own = list(signature(command).parameters.values())[1:]
    parameters = [*tables, *own, *map(_setting_option, DataSettings.model_fields)]
    # Typer reads a command's options from its signature.
    vars(run)["__signature__"] = Signature([parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters])
    return run


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def at_most_one(**options: object) -> None:
    if len(given := [flag(name) for name, value in options.items() if value]) > 1:
        raise InputError(f"{' and '.join(given)} cannot be combined. Give one of them.")


def parse_pairs(option: str, pairs: Iterable[str]) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals) or name in parsed:
            raise InputError(f"{option} takes NAME=VALUE, with each name once; got {pair!r}.")
        parsed[name] = value
    return parsed


def _setting_kind(name: str) -> object:
    """The setting's type without its `| None` and its parameters."""
    annotation = DataSettings.model_fields[name].annotation
    if type(None) in get_args(annotation):
        annotation = get_args(annotation)[0]
    return get_origin(annotation) or annotation


def _setting_option(name: str) -> Parameter:
    typed, metavar = _SPELLINGS.get(_setting_kind(name), (float, "NUMBER"))
    option = Option(help=DataSettings.model_fields[name].description, metavar=metavar)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[typed | None, option])


def _setting_value(name: str, given: Any) -> Any:
    if given is not None and _setting_kind(name) is tuple:
        return tuple(part.strip() for part in given.split(","))
    if given is not None and _setting_kind(name) is dict:
        return parse_pairs(flag(name), ",".join(given).split(","))
    return given
