"""`nvhcf trending`"""

from typing import Annotated

from typer import Option

from nvhcf.cli import asking
from nvhcf.cli.files import read_ids
from nvhcf.cli.options import ModelFile, at_most_one
from nvhcf.cli.rules import ListArguments, with_list_options


@with_list_options
def trending(
    rules: ListArguments,
    model_file: ModelFile,
    days: Annotated[float | None, Option(metavar="N", help="The bestsellers of the last days, instead.")] = None,
    item: asking.Candidates = None,
    item_list: asking.CandidateList = None,
    out: asking.Out = None,
) -> None:
    """List what most people liked lately."""
    at_most_one(item=item, item_list=item_list)
    placements, name = rules.placements("trending")
    model = asking.load(model_file, out, [item_list, *rules.paths()])
    placements.check(model)
    options = placements.plan(name, **rules.options).options
    if days is not None:
        options["days"] = days
    items = read_ids(item_list, "item") if item_list else item
    frame = model.trending(items=items, exclude=rules.excluded(), **options)
    asking.deliver([frame], out, lambda frame: asking.with_names(frame, model, "item_id"))
