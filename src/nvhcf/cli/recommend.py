"""`nvhcf recommend`"""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nvhcf.cli.console import note, on_terminal, show_table
from nvhcf.cli.files import check_output, read_ids
from nvhcf.cli.options import Threads, flag, parse_pairs
from nvhcf.errors import InputError

if TYPE_CHECKING:
    import polars as pl

VISITOR = "(visitor)"
TERMINAL_ROWS = 500
Values = list[str] | None
File = Path | None


def recommend(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A file written by `nvhcf train`.")],
    user: Annotated[Values, Option("--user", "-u", metavar="ID", help="A user, known or new. Repeatable.")] = None,
    user_list: Annotated[File, Option(metavar="FILE", help="The users in a file.")] = None,
    everyone: Annotated[bool, Option("--all", help="Every known user, streamed.")] = False,
    liked: Annotated[Values, Option(metavar="ID", help="An item that the one user just liked. Repeatable.")] = None,
    history: Annotated[File, Option(metavar="FILE", help="Events that the model has not seen.")] = None,
    feature: Annotated[Values, Option(metavar="NAME=VALUE", help="A feature of the one user. Repeatable.")] = None,
    profiles: Annotated[File, Option(metavar="FILE", help="A user table that the model has not seen.")] = None,
    item: Annotated[Values, Option(metavar="ID", help="Choose only among these items. Repeatable.")] = None,
    item_list: Annotated[File, Option(metavar="FILE", help="Choose only among the items in a file.")] = None,
    exclude: Annotated[Values, Option(metavar="ID", help="Never this item. Repeatable.")] = None,
    exclude_list: Annotated[File, Option(metavar="FILE", help="Never the items in a file.")] = None,
    exclude_pairs: Annotated[File, Option(metavar="FILE", help="Never these pairs of a user and an item.")] = None,
    keep_seen: Annotated[bool, Option("--keep-seen", help="Allow what a user has already seen.")] = False,
    k: Annotated[int, Option("-k", min=1, metavar="N", help="The length of each list.")] = 10,
    details: Annotated[bool, Option("--details", help="Add each score's uncertainty and source.")] = False,
    out: Annotated[File, Option("--out", "-o", metavar="FILE", help="Write .csv, .tsv, .parquet or .jsonl.")] = None,
    threads: Threads = None,
) -> None:
    """Recommend items: a table on a terminal, CSV when piped."""
    from nvhcf.data.output import check_target, write_parts

    _at_most_one(user=user, user_list=user_list, all=everyone)
    _at_most_one(liked=liked, history=history)
    _at_most_one(feature=feature, profiles=profiles)
    _at_most_one(item=item, item_list=item_list)
    _at_most_one(exclude=exclude, exclude_list=exclude_list, exclude_pairs=exclude_pairs)
    features = parse_pairs("--feature", feature or [])
    if liked or features:
        if everyone or user_list or len(user := user or [VISITOR]) > 1:
            raise InputError("--liked and --feature describe one user. For several, use --history and --profiles.")
    elif not (user or user_list or everyone):
        raise InputError("Say for whom: --user ID, --user-list FILE or --all, or --liked or --feature for a visitor.")
    if out:
        check_target(out)
        check_output(out, [model_file, user_list, history, profiles, item_list, exclude_list, exclude_pairs])

    from nvhcf import NVHCF

    model = NVHCF.load(model_file, threads=threads)
    batches = model.recommend_batches(
        read_ids(user_list, "user") if user_list else user,
        k,
        history={"user_id": (user or []) * len(liked), "item_id": liked} if liked else history,
        user_features={"user_id": user} | _profile(features, model.user_table.columns) if features else profiles,
        items=read_ids(item_list, "item") if item_list else item,
        exclude=read_ids(exclude_list, "item") if exclude_list else exclude or exclude_pairs,
        filter_seen=not keep_seen,
        details=details or bool(user),
    )
    if user:
        batches = _pointing_out_strangers(batches, details)
    if out:
        note(f"Wrote {write_parts(batches, out):,} rows to {out}.")
    elif on_terminal():
        _show_lists(batches, model.item_table)
    else:
        write_parts(batches, sys.stdout.buffer)


def _at_most_one(**options: object) -> None:
    if len(given := [flag(name) for name, value in options.items() if value]) > 1:
        raise InputError(f"{' and '.join(given)} cannot be combined. Give one of them.")


def _profile(features: dict[str, str], columns: list[str]) -> dict[str, Any]:
    from nvhcf.data.columns import named

    known = sorted(set(columns) - {"user_id"})
    if unknown := [name for name in features if not named(known, name)]:
        raise InputError(f"The model has no user feature {unknown[0]!r}. It has {', '.join(known) or 'none'}.")
    return {named(known, name) or name: [value] for name, value in features.items()}


def _pointing_out_strangers(batches: Iterable["pl.DataFrame"], details: bool) -> Iterator["pl.DataFrame"]:
    """A mistyped id gets a list too, and nothing in that list shows that it is not personal."""
    for batch in batches:
        for user in batch.filter(source="fallback", rank=1)["user_id"]:
            note(f"Warning: Nothing is known about user {user!r}, so their list is a general one.")
        yield batch if details else batch.drop("score_std", "source")


def _show_lists(batches: Iterable["pl.DataFrame"], items: "pl.DataFrame") -> None:
    import polars as pl

    taken = []
    for batch in batches:
        taken.append(batch)
        if sum(map(len, taken)) > TERMINAL_ROWS:
            break
    lists = pl.concat(taken)
    if name := _name_column(items.select(pl.selectors.string(include_categorical=True)).columns):
        names = lists["item_id"].replace_strict(items["item_id"], items[name], default=None)
        lists = lists.insert_column(2, names.alias("name"))
    show_table(lists.head(TERMINAL_ROWS))
    if len(lists) > TERMINAL_ROWS:
        note(f"These are the first {TERMINAL_ROWS} rows. For all of them, add --out FILE or pipe the output.")


def _name_column(columns: list[str]) -> str | None:
    pattern = r"(item|product|article|movie|film|book|artist|track|song|display)?[\W_]?(name|title)"
    return next((column for column in columns if re.fullmatch(pattern, column, re.IGNORECASE)), None)
