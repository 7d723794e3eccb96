"""`nvhcf update`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nvhcf.cli.asking import File, ModelFile, Values, at_most_one
from nvhcf.cli.console import note
from nvhcf.cli.files import check_output, read_ids, tables_in
from nvhcf.cli.options import Threads
from nvhcf.errors import InputError

Tables = list[Path] | None


def update(
    model_file: ModelFile,
    events: Annotated[
        File, Argument(help="Events that the model does not hold yet, or a folder of interactions, users, items.")
    ] = None,
    users: Annotated[Tables, Option(metavar="FILE", help="New or changed users. Repeatable.")] = None,
    items: Annotated[Tables, Option(metavar="FILE", help="New or changed items. Repeatable.")] = None,
    remove_user: Annotated[Values, Option(metavar="ID", help="Forget this user. Repeatable.")] = None,
    remove_user_list: Annotated[File, Option(metavar="FILE", help="Forget the users in a file.")] = None,
    remove_item: Annotated[Values, Option(metavar="ID", help="Forget this item. Repeatable.")] = None,
    remove_item_list: Annotated[File, Option(metavar="FILE", help="Forget the items in a file.")] = None,
    train: Annotated[bool, Option("--train", help="Also train on, so that new feature values count.")] = False,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="Passes over the data for --train.")] = None,
    out: Annotated[File, Option("--out", "-o", metavar="FILE", help="The file to write.", show_default="MODEL")] = None,
    threads: Threads = None,
) -> None:
    """Add events, users and items to a model file, or remove users and items from it."""
    at_most_one(remove_user=remove_user, remove_user_list=remove_user_list)
    at_most_one(remove_item=remove_item, remove_item_list=remove_item_list)
    if not any([events, users, items, remove_user, remove_user_list, remove_item, remove_item_list, train]):
        raise InputError("Say what has changed: a file of events, --users, --items, --remove-user or --remove-item.")
    if epochs and not train:
        raise InputError("--epochs is for training. Add --train, or leave it out.")
    found, out = tables_in(events) if events else {}, out or model_file
    check_output(
        out, [*(found.values() or [events]), *(users or []), *(items or []), remove_user_list, remove_item_list]
    )
    tables = found.get("interactions", events), users or found.get("users"), items or found.get("items")
    leavers = {
        "users": read_ids(remove_user_list, "user") if remove_user_list else remove_user,
        "items": read_ids(remove_item_list, "item") if remove_item_list else remove_item,
    }

    from nvhcf import NVHCF

    model = NVHCF.load(model_file, threads=threads)
    model.update(*tables).remove(**leavers)  # in this order, so that the new tables cannot bring anyone back
    if train:
        note(model.fit_partial(epochs=epochs).training.summary())
    model.save(out)
    note(f"Saved {out}, with {len(model.user_ids):,} users and {len(model.item_ids):,} items.")
