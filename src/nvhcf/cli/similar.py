"""`nvhcf similar`"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nvhcf.cli import asking
from nvhcf.cli.files import read_ids
from nvhcf.cli.options import File, ModelFile, Threads, Values, at_most_one
from nvhcf.cli.rules import ListArguments, with_list_options
from nvhcf.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_ROWS_A_BATCH = 2**16


@with_list_options
def similar(
    rules: ListArguments,
    model_file: ModelFile,
    item: Annotated[Values, Option("--item", "-i", metavar="ID", help="Items like this one. Repeatable.")] = None,
    item_list: Annotated[File, Option(metavar="FILE", help="Items like those in a file.")] = None,
    everything: Annotated[bool, Option("--all", help="Items like each of the model's, streamed.")] = False,
    user: Annotated[Values, Option("--user", "-u", metavar="ID", help="Users like this one. Repeatable.")] = None,
    together: Annotated[bool, Option("--together", help="List what is bought with the items, instead.")] = False,
    audience: Annotated[bool, Option("--audience", help="List the users who would like the items, instead.")] = False,
    among: asking.Candidates = None,
    among_list: asking.CandidateList = None,
    out: asking.Out = None,
    threads: Threads = None,
) -> None:
    """List what is alike or bought together, or an audience."""
    at_most_one(item=item, item_list=item_list, all=everything, user=user)
    at_most_one(user=user, audience=audience, together=together, placement=rules.placement)
    at_most_one(among=among, among_list=among_list)
    if not (item or item_list or everything or user):
        raise InputError("Say like what: --item ID, --item-list FILE, --all or --user ID.")
    lists_users = bool(user or audience)
    about_items = [*(rules.options.keys() - {"k", "where"}), among, among_list, rules.exclude, *rules.paths()]
    if lists_users and any(about_items):
        raise InputError("A list of users takes only -k and --where. The other rules are for lists of items.")
    placements, name = rules.placements("together" if together else "similar", "similar", "together")
    model = asking.load(model_file, out, [item_list, among_list, *rules.paths()], threads)
    placements.check(model)

    if typed := user or item:  # a typing mistake is an error, while a file may be a little out of date
        (model.user_embeddings if user else model.item_embeddings)(typed)
    ids = typed or (read_ids(item_list, "item") if item_list else model.item_ids)
    if lists_users:
        batches = _in_batches(model.similar_users if user else model.recommend_users, ids, rules.options)
        asking.deliver(batches, out, lambda frame: frame)
        return
    plan = placements.plan(name, **rules.options)
    call = partial(
        model.bought_together if plan.kind == "together" else model.similar_items,
        among=read_ids(among_list, "item") if among_list else among,
        exclude=rules.excluded(),
    )
    asking.deliver(
        _in_batches(call, ids, plan.options), out, lambda frame: asking.with_names(frame, model, "similar_id")
    )


def _in_batches(call: Callable[..., "pl.DataFrame"], ids: Any, options: dict[str, Any]) -> Iterator["pl.DataFrame"]:
    size = _ROWS_A_BATCH // options.get("k", 10) + 1
    return (call(ids[start : start + size], **options) for start in range(0, len(ids) or 1, size))
