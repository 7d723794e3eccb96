"""`nvhcf explain`"""

from typing import Annotated

from typer import Option

from nvhcf.cli import asking
from nvhcf.cli.console import note
from nvhcf.cli.options import ModelFile, at_most_one, parse_pairs
from nvhcf.errors import InputError


def explain(
    model_file: ModelFile,
    item: Annotated[str, Option("--item", "-i", metavar="ID", help="The item whose score to explain.")],
    user: Annotated[str | None, Option("--user", "-u", metavar="ID", help="A user, known or new.")] = None,
    liked: asking.Liked = None,
    history: asking.History = None,
    feature: asking.Features = None,
    profiles: asking.Profiles = None,
    out: asking.Out = None,
) -> None:
    """Show which likes and features moved an item's score."""
    at_most_one(liked=liked, history=history)
    at_most_one(feature=feature, profiles=profiles)
    if not (user or liked or feature):
        raise InputError("Say for whom: --user ID, or --liked or --feature for a visitor.")
    features = parse_pairs("--feature", feature or [])
    model, user = asking.load(model_file, out, [history, profiles]), user or asking.VISITOR
    reasons = model.explain(user, item, **asking.told(model, [user], liked, history, features, profiles))
    if not reasons["kind"].is_in(["history", "feature"]).any():
        note(f"Warning: Nothing is known about user {user!r}, so the score is a general one.")
    asking.deliver([reasons], out, lambda frame: asking.with_names(frame, model, "name", "title"))
