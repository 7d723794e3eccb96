"""Questions to the model, and its frames as response bodies."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, cast

import polars as pl
from starlette.exceptions import HTTPException

from nvhcf.data.ids import id_key
from nvhcf.journal.logs import as_log
from nvhcf.runtime.query import Query
from nvhcf.server.bodies import Explanation, ItemList, Pair, Person, Question, ScoredItem, UserList, concerning
from nvhcf.server.live import event_frame
from nvhcf.server.served import Served

_VISITOR = "\0visitor {}"  # no shop's id begins like this
_QUERY_FIELDS = set(Query.model_fields)


def recommend(served: Served, questions: list[Question]) -> list[ItemList]:
    """Questions with the same rules become one call."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for position, question in enumerate(questions):
        rules = question.model_dump_json(include=_QUERY_FIELDS & question.model_fields_set)
        groups[rules if _can_share(question) else position].append(position)
    answers: dict[int, ItemList] = {}
    for positions in groups.values():
        answers.update(zip(positions, _lists(served, [questions[n] for n in positions]), strict=True))
    return [answers[position] for position in range(len(questions))]


def _can_share(question: Question) -> bool:
    """A user's history in a shared call would also count for another request about the same user."""
    if question.features or question.explore:
        return False
    return not question.history or (question.user_id is None and _is_plain(question))


def _lists(served: Served, questions: list[Question]) -> list[ItemList]:
    users, told, unknown = _people(served, questions)
    first = questions[0]
    rules = {name: getattr(first, name) for name in _QUERY_FIELDS & first.model_fields_set}
    rules["details"] = True  # for the source
    frame = served.model.recommend(list(dict.fromkeys(users)), **told, **rules)

    fields = ["item_id", "score", "score_std"] if first.details else ["item_id", "score"]
    items = cast(list[ScoredItem], [dict(zip(fields, row, strict=True)) for row in _rows(frame, *fields)])
    starts = [row for row, rank in enumerate(frame["rank"].to_list()) if rank == 1]
    ids, sources = frame["user_id"].to_list(), frame["source"].to_list()
    lists = {id_key(ids[a]): (items[a:b], sources[a]) for a, b in zip(starts, [*starts[1:], len(items)], strict=False)}

    answers = []
    for user, question, left_out in zip(users, questions, unknown, strict=True):
        own, source = lists.get(user) or ([], _source(served, question))
        answers.append(ItemList(items=own, source=source, model=served.version))
        if left_out:
            answers[-1]["unknown_items"] = left_out
    return answers


def _source(served: Served, person: Person) -> Any:
    """An empty list has no row to tell it."""
    users, told, _ = _people(served, [person])
    return served.model.recommend(users, 1, **told, filter_seen=False, details=True)["source"].first() or "fallback"


def explain(served: Served, pair: Pair) -> Explanation:
    _require_item(served, pair.item_id)
    users, told, _ = _people(served, [pair])
    return Explanation(reasons=served.model.explain(users[0], pair.item_id, **told).to_dicts(), model=served.version)


def similar(served: Served, item: str, k: int) -> ItemList:
    _require_item(served, item)
    found = served.model.similar_items([item], k).select(item_id="similar_id", score="score")
    is_liked = served.state.scorer.interactions.likes.columns.lengths(served.state.items.ids.lookup([item])).any()
    return ItemList(items=found.to_dicts(), source="history" if is_liked else "features", model=served.version)


def audience(served: Served, item: str, k: int) -> UserList:
    _require_item(served, item)
    found = served.model.recommend_users([item], k).select("user_id", "score")
    return UserList(users=found.to_dicts(), model=served.version)


def _people(served: Served, people: Sequence[Person]) -> tuple[list[str], dict[str, Any], list[list[str]]]:
    """Their ids, the arguments that tell the library of them, and each one's history items that the model lacks."""
    users = [person.user_id or _VISITOR.format(n) for n, person in enumerate(people)]
    events, unknown = [], []
    for user, person in zip(users, people, strict=True):
        known = set(served.known("item", [event.item_id for event in person.history])) if person.history else set()
        events += [(user, event) for event in person.history if event.item_id in known]
        unknown.append(list(dict.fromkeys(event.item_id for event in person.history if event.item_id not in known)))

    told: dict[str, Any] = {}
    schema, first = served.state.schema, people[0]  # only a person who is asked about alone has more than item ids
    if events and _is_plain(first):
        told["history"] = {"user_id": [user for user, _ in events], "item_id": [event.item_id for _, event in events]}
    elif events:
        told["history"] = as_log(schema, event_frame(events))
        with concerning("history"):
            schema.read_events(told["history"])
    if first.features:
        with concerning("features"):
            told["user_features"] = [{"user_id": users[0], **served.spelt("user", first.features)}]
            schema.read_features(told["user_features"], "user")
    return users, told, unknown


def _is_plain(person: Person) -> bool:
    return all(event.model_fields_set == {"item_id"} for event in person.history)


def _require_item(served: Served, item: str) -> None:
    if not served.known("item", [item]):
        raise HTTPException(404, f"The model knows no item with the item_id {item!r:.60}.")


def _rows(frame: pl.DataFrame, *columns: str) -> "zip[tuple[Any, ...]]":
    return zip(*(frame[name].to_list() for name in columns), strict=True)
