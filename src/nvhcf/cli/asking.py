"""What the commands that question a model share: how people are described, and where answers go."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nvhcf.cli.console import note, on_terminal, show_table
from nvhcf.cli.files import check_output
from nvhcf.cli.options import Device, File, Values

if TYPE_CHECKING:
    import polars as pl

    from nvhcf import NVHCF

VISITOR = "(visitor)"
TERMINAL_ROWS = 500

Out = Annotated[File, Option("--out", "-o", metavar="FILE", help="Write .csv, .tsv, .parquet or .jsonl.")]
Candidates = Annotated[Values, Option(metavar="ID", help="Choose only among these items. Repeatable.")]
CandidateList = Annotated[File, Option(metavar="FILE", help="Choose only among the items in a file.")]
Liked = Annotated[Values, Option(metavar="ID", help="An item that the one user just liked. Repeatable.")]
History = Annotated[File, Option(metavar="FILE", help="Events that the model has not seen.")]
Features = Annotated[Values, Option(metavar="NAME=VALUE", help="A feature of the one user. Repeatable.")]
Profiles = Annotated[File, Option(metavar="FILE", help="A user table that the model has not seen.")]


def told(
    model: "NVHCF", users: list[str], liked: Values, history: File, features: dict[str, str], profiles: File
) -> dict[str, Any]:
    """The library's `history` and `user_features`. --liked and --feature are about the one user in `users`."""
    from nvhcf.data.columns import under_own_names

    arguments: dict[str, Any] = {"history": history, "user_features": profiles}
    if liked:
        arguments["history"] = {"user_id": users * len(liked), "item_id": liked}
    if features:
        profile = under_own_names(features, sorted(model.user_table.columns[1:]), "user")
        arguments["user_features"] = [{"user_id": users[0], **profile}]
    return arguments


def load(
    model_file: Path, out: File, inputs: Iterable[File] = (), threads: int | None = None, device: Device = "cpu"
) -> "NVHCF":
    """The model, once it is clear that its answer can be written."""
    from nvhcf.data.files.output import check_target

    if out:
        check_target(out)
        check_output(out, [model_file, *inputs])

    from nvhcf import NVHCF

    model = NVHCF.load(model_file, threads=threads, device=device)
    model.frame_kind = "polars"
    return model


def deliver(batches: Iterable["pl.DataFrame"], out: File, readable: Callable[["pl.DataFrame"], "pl.DataFrame"]) -> None:
    """To a file, to a pipe as CSV, or to a terminal as a table, which `readable` may add to."""
    import polars as pl

    from nvhcf.data.files.output import write_parts

    if out:
        note(f"Wrote {write_parts(batches, out):,} rows to {out}.")
    elif not on_terminal():
        write_parts(batches, sys.stdout.buffer)
    else:
        taken = []
        for batch in batches:
            taken.append(batch)
            if sum(map(len, taken)) > TERMINAL_ROWS:
                break
        show_table(readable(pl.concat(taken).head(TERMINAL_ROWS)))
        if sum(map(len, taken)) > TERMINAL_ROWS:
            note(f"These are the first {TERMINAL_ROWS} rows. For all of them, add --out FILE or pipe the output.")


def with_names(frame: "pl.DataFrame", model: "NVHCF", ids: str, title: str = "name") -> "pl.DataFrame":
    """With the items' name or title after the column of their `ids`, unless the frame has it already."""
    import polars as pl

    from nvhcf.data.columns import title_column

    items = model.item_table
    texts = items.select(pl.selectors.string(include_categorical=True)).columns
    name = title_column(texts)
    if not name or title in frame.columns or name in frame.columns[frame.columns.index(ids) + 1 :]:
        return frame
    names = frame[ids].cast(pl.String).replace_strict(items["item_id"].cast(pl.String), items[name], default=None)
    return frame.insert_column(frame.columns.index(ids) + 1, names.alias(title))
