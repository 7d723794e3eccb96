"""`nvhcf recommend`"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nvhcf.cli import asking
from nvhcf.cli.console import note
from nvhcf.cli.files import read_ids
from nvhcf.cli.options import Device, File, Index, Length, ModelFile, Threads, Values, at_most_one, parse_pairs
from nvhcf.cli.ranks import Rank
from nvhcf.errors import InputError
from nvhcf.runtime.query import Query

if TYPE_CHECKING:
    import polars as pl


def _field(name: str, metavar: str) -> Any:
    return Option(metavar=metavar, help=Query.model_fields[name].description)


def recommend(
    model_file: ModelFile,
    user: Annotated[Values, Option("--user", "-u", metavar="ID", help="A user, known or new. Repeatable.")] = None,
    user_list: Annotated[File, Option(metavar="FILE", help="The users in a file.")] = None,
    everyone: Annotated[bool, Option("--all", help="Every known user, streamed.")] = False,
    liked: asking.Liked = None,
    history: asking.History = None,
    feature: asking.Features = None,
    profiles: asking.Profiles = None,
    item: Annotated[Values, Option(metavar="ID", help="Choose only among these items. Repeatable.")] = None,
    item_list: Annotated[File, Option(metavar="FILE", help="Choose only among the items in a file.")] = None,
    exclude: Annotated[Values, Option(metavar="ID", help="Never this item. Repeatable.")] = None,
    exclude_list: Annotated[File, Option(metavar="FILE", help="Never the items in a file.")] = None,
    exclude_pairs: Annotated[File, Option(metavar="FILE", help="Never these pairs of a user and an item.")] = None,
    where: asking.Conditions = None,
    keep_seen: Annotated[bool, Option("--keep-seen", help="Allow what a user has already seen.")] = False,
    filter_seen: Annotated[
        Values, Option(metavar="TYPE", help="Only this event type counts as seen. Repeatable.")
    ] = None,
    buy_again: Annotated[bool, Option("--buy-again", help=Query.model_fields["buy_again"].description)] = False,
    max_per: Annotated[
        Values, Option(metavar="COLUMN=N", help="A cap on each value, such as brand=2. Repeatable.")
    ] = None,
    popularity_penalty: Annotated[float, _field("popularity_penalty", "NUMBER")] = 0,
    diversity: Annotated[float, _field("diversity", "NUMBER")] = 0,
    explore: Annotated[float, _field("explore", "NUMBER")] = 0,
    seed: Annotated[int | None, _field("seed", "N")] = None,
    k: Length = 10,
    details: Annotated[bool, Option("--details", help="Add each score's uncertainty and source.")] = False,
    index: Index = False,
    out: asking.Out = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Recommend items: a table on a terminal, CSV when piped."""
    at_most_one(user=user, user_list=user_list, all=everyone)
    at_most_one(liked=liked, history=history)
    at_most_one(feature=feature, profiles=profiles)
    at_most_one(item=item, item_list=item_list)
    at_most_one(exclude=exclude, exclude_list=exclude_list, exclude_pairs=exclude_pairs)
    at_most_one(keep_seen=keep_seen, filter_seen=filter_seen)
    if liked or feature:
        if everyone or user_list or len(user := user or [asking.VISITOR]) > 1:
            raise InputError("--liked and --feature describe one user. For several, use --history and --profiles.")
    elif not (user or user_list or everyone):
        raise InputError("Say for whom: --user ID, --user-list FILE or --all, or --liked or --feature for a visitor.")
    features, caps = parse_pairs("--feature", feature or []), parse_pairs("--max-per", max_per or [])
    query = Query.of(
        k=k,
        where=asking.parse_conditions(where),
        filter_seen=filter_seen or not keep_seen,
        buy_again=buy_again,
        max_per={name: int(most) if most.isdecimal() else most for name, most in caps.items()},
        popularity_penalty=popularity_penalty,
        diversity=diversity,
        explore=explore,
        seed=seed,
        details=details or bool(user),
    )

    if rank := Rank.own():
        if not (out and (everyone or user_list)):
            raise InputError("Under torchrun, give --all or --user-list, and --out with a folder for the parts.")
        out, threads = rank.part_in(out), threads or rank.threads()
        device = rank.take(device)

    model = asking.load(
        model_file, out, [user_list, history, profiles, item_list, exclude_list, exclude_pairs], threads, device
    )
    if index:
        note(f"The index keeps {model.build_index():.1%} of the exact top 10, for a sample of the users.")
    batches = model.recommend_batches(
        read_ids(user_list, "user") if user_list else user,
        items=read_ids(item_list, "item") if item_list else item,
        exclude=read_ids(exclude_list, "item") if exclude_list else exclude or exclude_pairs,
        share=(rank.number, rank.of) if rank else (0, 1),
        **asking.told(model, user or [], liked, history, features, profiles),
        **query.model_dump(exclude_unset=True),
    )
    if user:
        batches = _pointing_out_strangers(batches, details)
    asking.deliver(batches, out, lambda lists: asking.with_names(lists, model))


def _pointing_out_strangers(batches: Iterable["pl.DataFrame"], details: bool) -> Iterator["pl.DataFrame"]:
    """A mistyped id gets a list too, and nothing in that list shows that it is not personal."""
    for batch in batches:
        for user in batch.filter(source="fallback", rank=1)["user_id"]:
            note(f"Warning: Nothing is known about user {user!r}, so their list is a general one.")
        yield batch if details else batch.drop("score_std", "source")
