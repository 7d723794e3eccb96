"""Questions to the model, and its frames as response bodies."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import polars as pl
from starlette.exceptions import HTTPException

from nvhcf.data.ids import id_key
from nvhcf.errors import InputError
from nvhcf.journal.logs import as_log
from nvhcf.runtime.kinds import PERSONAL, Kind, Plan
from nvhcf.runtime.placements import Placements
from nvhcf.server.bodies import Pair, Person, Shopper, concerning
from nvhcf.server.jsonable import json_ids, json_rows
from nvhcf.server.live import event_frame
from nvhcf.server.responses import Explanation, ItemList, ScoredItem, Source, UserList
from nvhcf.server.served import Served

NOBODY = Shopper()
_VISITOR = "\0visitor {}"  # no shop's id begins like this
_OWN_COLUMNS = {"user_id", "item_id", "rank", "score", "score_std", "source"}
_NEEDS_FIELD = {"similar": "item_id", "together": "item_id", "basket": "basket", "rerank": "items"}


class ListJob(NamedTuple):
    kind: Kind
    options: dict[str, Any]  # the rules that the request set
    person: Shopper = NOBODY
    item: str | None = None  # the one on the page
    placements: Placements = Placements()
    placement: str | None = None
    control: bool = False

    def plan(self) -> Plan:
        if self.placement:
            return self.placements.plan_for_group(self.placement, self.control, **self.options)
        return Plan(self.kind, False, self.options | {"always": (self.placements.always,)})

    def batch_key(self) -> Hashable | None:
        """Jobs with the same key can be one call. A history in it would count for all requests about that user."""
        person = self.person
        is_own_history = not person.history or (person.user_id is None and _is_plain(person))
        if person.features or person.basket is not None or not is_own_history or self._explores():
            return None
        return self.kind, self.placement, self.control, self.item, id(self.placements), repr(self.options)

    def _explores(self) -> bool:
        return bool(self.options.get("explore") or (self.placement and self.placements[self.placement].explore))


def needed_field(kind: Kind) -> str | None:
    return _NEEDS_FIELD.get(kind)


def recommend(served: Served, jobs: list[ListJob]) -> list[ItemList]:
    """Jobs with the same rules become one call."""
    batches: dict[Hashable, list[int]] = defaultdict(list)
    for position, job in enumerate(jobs):
        batches[job.batch_key() or position].append(position)
    answers: dict[int, ItemList] = {}
    for positions in batches.values():
        answers.update(zip(positions, _answer_batch(served, [jobs[n] for n in positions]), strict=True))
    return [answers[position] for position in range(len(jobs))]


def explain(served: Served, pair: Pair) -> Explanation:
    require_item(served, pair.item_id)
    users, told = _describe(served, [pair])
    return Explanation(reasons=served.model.explain(users[0], pair.item_id, **told).to_dicts(), model=served.version)


def audience(served: Served, /, item: str, k: int, **options: Any) -> UserList:
    require_item(served, item)
    found = served.model.recommend_users([item], k, **options).select("user_id", "score")
    users: Any = json_rows(found, user_id=served.members("user").ids)
    return UserList(users=users, model=served.version)


def require_item(served: Served, item: str) -> None:
    if not served.known("item", [item]):
        raise HTTPException(404, f"The model knows no item with the item_id {item!r:.60}.")


def _answer_batch(served: Served, jobs: list[ListJob]) -> list[ItemList]:
    first = jobs[0]
    given = {"item_id": first.item, "basket": first.person.basket, "items": first.options.get("items")}
    if (needed := needed_field(first.kind)) and given[needed] is None:
        raise InputError(f"{needed}: A list of the kind {first.kind} needs this.")
    plan = first.plan()
    answer = _personal_lists if plan.kind in PERSONAL else _general_lists
    lists = answer(served, plan, jobs)
    for job, own in zip(jobs, lists, strict=True):
        if unknown := _unknown_items(served, job):
            own["unknown_items"] = unknown
    return lists


def _general_lists(served: Served, plan: Plan, jobs: list[ListJob]) -> list[ItemList]:
    """One list, which is the same for whoever asks."""
    item = jobs[0].item
    items = _scored_items(served, plan.run(served.model, item=item, basket=jobs[0].person.basket), details=False)
    source: Source = "fallback"
    if item and plan.kind != "trending" and served.known("item", [item]):
        source = "history" if served.has_likes(item) else "features"
    return [ItemList(items=items, source=source, model=served.version) for _ in jobs]


def _personal_lists(served: Served, plan: Plan, jobs: list[ListJob]) -> list[ItemList]:
    first = jobs[0]
    users, told = _describe(served, [job.person for job in jobs])
    basket = None if first.person.basket is None else served.known("item", first.person.basket)
    details = plan.options.get("details") or "source"
    detailed = plan._replace(options=plan.options | {"details": details})
    frame = detailed.run(served.model, list(dict.fromkeys(users)), item=first.item, basket=basket, **told)

    items = _scored_items(served, frame, details is True)
    owners, sources = frame["user_id"].to_list(), frame["source"].to_list()
    starts = [row for row, owner in enumerate(owners) if not row or owner != owners[row - 1]]
    spans = zip(starts, [*starts[1:], len(items)], strict=False)
    lists = {id_key(owners[start]): (items[start:end], sources[start]) for start, end in spans}

    answers = []
    for user, job in zip(users, jobs, strict=True):
        own, source = lists.get(user, ([], None))
        answers.append(ItemList(items=own, source=source or _source(served, job.person), model=served.version))
    return answers


def _scored_items(served: Served, frame: pl.DataFrame, details: bool) -> list[ScoredItem]:
    ids = json_ids(served.members("item").ids, frame["item_id"])
    items: list[Any] = [
        {"item_id": id_, "score": score} for id_, score in zip(ids, frame["score"].to_list(), strict=True)
    ]
    if details:
        for item, spread in zip(items, frame["score_std"], strict=True):
            item["score_std"] = spread
    if asked := [name for name in frame.columns if name not in _OWN_COLUMNS]:
        for item, values in zip(items, json_rows(frame[asked]), strict=True):
            item["columns"] = values
    return items


def _source(served: Served, person: Person) -> Source:
    """An empty list has no row to tell it."""
    users, told = _describe(served, [person])
    frame = served.model.recommend(users, 1, **told, filter_seen=False, details="source")
    return frame["source"].first() or "fallback"


def _unknown_items(served: Served, job: ListJob) -> list[str]:
    person = job.person
    if not (person.history or person.basket or job.item):
        return []
    named = [*(event.item_id for event in person.history), *(person.basket or ()), *([job.item] if job.item else ())]
    known = set(served.known("item", named))
    return [id_ for id_ in dict.fromkeys(named) if id_ not in known]


def _describe(served: Served, people: Sequence[Person]) -> tuple[list[str], dict[str, Any]]:
    """Their ids, and the arguments that tell the library of their histories and features."""
    users = [person.user_id or _VISITOR.format(n) for n, person in enumerate(people)]
    events = [(user, event) for user, person in zip(users, people, strict=True) for event in person.history]
    if events:
        known = set(served.known("item", [event.item_id for _, event in events]))
        events = [(user, event) for user, event in events if event.item_id in known]

    told: dict[str, Any] = {}
    first = people[0]  # only a person who is asked about alone has more than item ids
    if events and _is_plain(first):
        told["history"] = {"user_id": [user for user, _ in events], "item_id": [event.item_id for _, event in events]}
    elif events:
        told["history"] = as_log(served.schema, event_frame(events))
        with concerning("history"):
            served.schema.read_events(told["history"])
    if first.features:
        with concerning("features"):
            told["user_features"] = [{"user_id": users[0], **served.spelt("user", first.features)}]
            served.schema.read_features(told["user_features"], "user")
    return users, told


def _is_plain(person: Person) -> bool:
    return all(event.model_fields_set == {"item_id"} for event in person.history)
