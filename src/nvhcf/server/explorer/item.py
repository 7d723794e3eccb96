"""All that the page shows of one item: as it is stored, or as it would be with other values."""

from copy import copy
from dataclasses import replace

from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from nvhcf.journal.records import Features
from nvhcf.runtime.placements import Placements
from nvhcf.server import answers
from nvhcf.server.bodies import Pair, Person, Question, options_of
from nvhcf.server.browse import rows_of
from nvhcf.server.responses import Reason
from nvhcf.server.served import Served

MAX_TRIAL_MEMBERS = 500_000  # users and items together; lists wait while a model is copied
RANKS = 100  # an item's place is looked for among so many
_NEIGHBOURS = 5
_NEW_ITEM = "\0trial"  # no shop's id begins like this


class ItemReport(TypedDict):
    row: Features
    rank: int | None  # in the list that the question asks for
    reasons: list[Reason]
    liked: list[Features]  # the rows of the items that the reasons name
    similar: list[Features]
    audience: list[Features]
    model: str


def report_on(served: Served, item: str, question: Question, placements: Placements) -> ItemReport:
    person = {name: getattr(question, name) for name in Person.model_fields}
    reasons = answers.explain(served, Pair.model_construct(item_id=item, **person))["reasons"]
    jobs = [
        answers.ListJob("for_you", options_of(question) | {"k": RANKS}, question, placements=placements),
        answers.ListJob("similar", {"k": _NEIGHBOURS}, item=item, placements=placements),
    ]
    listed, similar = (answer["items"] for answer in answers.recommend(served, jobs))
    ranks = {str(entry["item_id"]): rank for rank, entry in enumerate(listed, 1)}
    audience = answers.audience(served, item, _NEIGHBOURS)["users"]
    [row] = rows_of(served, "item", [item])
    return ItemReport(
        row=row,
        rank=ranks.get(str(row["item_id"])),
        reasons=reasons,
        liked=rows_of(served, "item", [reason["name"] for reason in reasons if reason["kind"] == "history"]),
        similar=rows_of(served, "item", [str(entry["item_id"]) for entry in similar]),
        audience=rows_of(served, "user", [str(entry["user_id"]) for entry in audience]),
        model=served.version,
    )


def report_on_trial(
    served: Served, item: str | None, values: Features, question: Question, placements: Placements
) -> ItemReport:
    """The values go into a copy of the model, so the report is the one that saving them would give."""
    if served.count("user") + served.count("item") > MAX_TRIAL_MEMBERS:
        limit = f"{MAX_TRIAL_MEMBERS:,} users and items"
        raise HTTPException(413, f"A trial copies the model, which would hold up the lists of one with over {limit}.")
    item = item or _NEW_ITEM
    row = {"item_id": item, **served.spelt("item", values)}
    model = copy(served.model).update(item_features=[row])
    return report_on(replace(served, model=model), item, question, placements)
