"""`nvhcf recommend`"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nvhcf.cli import asking
from nvhcf.cli.console import note
from nvhcf.cli.files import read_ids
from nvhcf.cli.options import Device, File, Index, ModelFile, Threads, Values, at_most_one, parse_pairs
from nvhcf.cli.ranks import Rank
from nvhcf.cli.rules import ListArguments, with_list_options
from nvhcf.errors import InputError

if TYPE_CHECKING:
    import polars as pl


@with_list_options
def recommend(
    rules: ListArguments,
    model_file: ModelFile,
    user: Annotated[Values, Option("--user", "-u", metavar="ID", help="A user, known or new. Repeatable.")] = None,
    user_list: Annotated[File, Option(metavar="FILE", help="The users in a file.")] = None,
    everyone: Annotated[bool, Option("--all", help="Every known user, streamed.")] = False,
    liked: asking.Liked = None,
    history: asking.History = None,
    feature: asking.Features = None,
    profiles: asking.Profiles = None,
    basket: Annotated[Values, Option(metavar="ID", help="An item in the one user's basket. Repeatable.")] = None,
    baskets: Annotated[File, Option(metavar="FILE", help="Pairs of a user and an item in their basket.")] = None,
    item: asking.Candidates = None,
    item_list: asking.CandidateList = None,
    rerank: Annotated[bool, Option("--rerank", help="Return all of those items, also seen and unknown ones.")] = False,
    exclude_pairs: Annotated[File, Option(metavar="FILE", help="Never these pairs of a user and an item.")] = None,
    keep_seen: Annotated[bool, Option("--keep-seen", help="Allow what a user has already seen.")] = False,
    filter_seen: Annotated[
        Values, Option(metavar="TYPE", help="Only this event type counts as seen. Repeatable.")
    ] = None,
    buy_again: Annotated[bool, Option("--buy-again", help="Also offer past purchases.")] = False,
    buy_again_only: Annotated[bool, Option("--buy-again-only", help="Offer past purchases alone.")] = False,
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
    at_most_one(basket=basket, baskets=baskets)
    at_most_one(item=item, item_list=item_list)
    at_most_one(exclude=rules.exclude, exclude_list=rules.exclude_list, exclude_pairs=exclude_pairs)
    at_most_one(keep_seen=keep_seen, filter_seen=filter_seen)
    at_most_one(buy_again=buy_again, buy_again_only=buy_again_only)
    at_most_one(rerank=rerank, buy_again_only=buy_again_only, placement=rules.placement)
    if liked or feature or basket:
        user = user or [asking.VISITOR]
        if everyone or user_list or len(user) > 1:
            raise InputError(
                "--liked and --feature describe one user, as --basket does. "
                "For several, use --history, --profiles and --baskets."
            )
    elif not (user or user_list or everyone):
        raise InputError(
            "Say for whom: --user ID, --user-list FILE or --all, or --liked, --feature or --basket for a visitor."
        )
    features = parse_pairs("--feature", feature or [])
    options: dict[str, Any] = dict(rules.options)
    if keep_seen or filter_seen:
        options["filter_seen"] = filter_seen or False
    if buy_again:
        options["buy_again"] = True

    if rank := Rank.own():
        if not (out and (everyone or user_list)):
            raise InputError("Under torchrun, give --all or --user-list, and --out with a folder for the parts.")
        out = rank.part_in(out)
        threads = threads or rank.threads()
        device = rank.take(device)

    from nvhcf.runtime.batches import placement_batches
    from nvhcf.runtime.kinds import PERSONAL, Kind

    kind: Kind = "rerank" if rerank else "buy_again" if buy_again_only else "for_you"
    placements, name = rules.placements(kind, *PERSONAL, "trending")
    shown = details or placements[name].details
    if shown or user:
        options["details"] = shown or "source"
    inputs = [user_list, history, profiles, baskets, item_list, exclude_pairs, *rules.paths()]
    model = asking.load(model_file, out, inputs, threads, device)
    placements.check(model)
    if index:
        note(f"The index keeps {model.build_index():.1%} of the exact top 10, for a sample of the users.")
    batches = placement_batches(
        model,
        placements,
        name,
        read_ids(user_list, "user") if user_list else user,
        share=(rank.number, rank.of) if rank else (0, 1),
        basket=basket or baskets,
        items=read_ids(item_list, "item") if item_list else item,
        exclude=exclude_pairs or rules.excluded(),
        **asking.told(model, user or [], liked, history, features, profiles),
        **options,
    )
    if user:
        batches = _pointing_out_strangers(batches, bool(shown))
    asking.deliver(batches, out, lambda lists: asking.with_names(lists, model, "item_id"))


def _pointing_out_strangers(batches: Iterable["pl.DataFrame"], details: bool) -> Iterator["pl.DataFrame"]:
    """A mistyped id gets a list too, and nothing in that list shows that it is not personal."""
    for batch in batches:
        for user in batch.filter(source="fallback")["user_id"].unique(maintain_order=True):
            note(f"Warning: Nothing is known about user {user!r}, so their list is a general one.")
        yield batch if details else batch.drop("source")
