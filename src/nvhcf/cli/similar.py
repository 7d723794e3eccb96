"""`nvhcf similar`"""

from typing import Annotated

from typer import Option

from nvhcf.cli import asking
from nvhcf.cli.files import read_ids
from nvhcf.cli.options import File, Length, ModelFile, Threads, Values, at_most_one
from nvhcf.errors import InputError

_ROWS_A_BATCH = 2**16


def similar(
    model_file: ModelFile,
    item: Annotated[Values, Option("--item", "-i", metavar="ID", help="Items like this one. Repeatable.")] = None,
    item_list: Annotated[File, Option(metavar="FILE", help="Items like those in a file.")] = None,
    everything: Annotated[bool, Option("--all", help="Items like each of the model's, streamed.")] = False,
    user: Annotated[Values, Option("--user", "-u", metavar="ID", help="Users like this one. Repeatable.")] = None,
    audience: Annotated[bool, Option("--audience", help="List the users who would like the items, instead.")] = False,
    where: asking.Conditions = None,
    k: Length = 10,
    out: asking.Out = None,
    threads: Threads = None,
) -> None:
    """List similar items, similar users, or an item's audience."""
    at_most_one(item=item, item_list=item_list, all=everything, user=user)
    at_most_one(user=user, audience=audience)
    if not (item or item_list or everything or user):
        raise InputError("Say like what: --item ID, --item-list FILE, --all or --user ID.")
    conditions = asking.parse_conditions(where)
    model = asking.load(model_file, out, [item_list], threads)

    if typed := user or item:  # a typing mistake is an error, while a file may be a little out of date
        (model.user_embeddings if user else model.item_embeddings)(typed)
    ids = typed or (read_ids(item_list, "item") if item_list else model.item_ids)
    lists = model.similar_users if user else model.recommend_users if audience else model.similar_items
    size = _ROWS_A_BATCH // k + 1
    batches = (lists(ids[start : start + size], k, where=conditions) for start in range(0, len(ids) or 1, size))
    asking.deliver(batches, out, lambda frame: frame if user or audience else asking.with_names(frame, model))
