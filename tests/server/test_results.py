"""Served lists, the events that they earn, and the lift over a control group."""

import json
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sqlalchemy import func, select

from nvhcf.server.metrics import Metrics
from nvhcf.server.results import store
from nvhcf.server.results.lift import Group, lift_of
from nvhcf.server.results.recorder import ResultsRecorder, ResultsSettings
from nvhcf.server.results.report import report
from nvhcf.server.results.store import Action, ServedList
from nvhcf.server.results.tables import as_lines, connect_to_results, id_at, metadata

COUNTS = "lists", "empty_lists", "clicks", "purchases"


def counts(client):
    return {row["placement"]: tuple(row[name] for name in COUNTS) for row in client.ok("GET", "/results")["rows"]}


def shown(client, name, **request):
    answer = client.ok("POST", f"/placements/{name}", request)
    return answer["list_id"], [item["item_id"] for item in answer["items"]]


@pytest.fixture
def client(serving, model_file, journal):
    with serving(model_file, journal=journal) as client:
        yield client


def test_events_are_credited_by_list_id_or_by_user_and_item(client, model_file, nvhcf):
    first, _ = shown(client, "rerank", user_id=5, items=[1, 2, 3, 4, 11, "NA"])
    shown(client, "trending", user_id=5, items=[2, 3])
    anonymous, _ = shown(client, "similar", item_id=7, items=[8])
    shown(client, "for_you", user_id=5, items=[])
    shown(client, "for_you", user_id=5, preview=True)
    before_the_list = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    events = [
        {"item_id": 1, "event": "click"},
        {"item_id": 1, "event": "add_to_cart"},  # the same item of the same list
        {"item_id": 1, "event": "purchase", "timestamp": int(time.time()), "event_id": "order"},
        {"item_id": 2},  # the later of two lists
        {"item_id": 3, "list_id": first},  # the one that it names
        {"item_id": 4, "list_id": "undefined"},
        {"item_id": 8, "list_id": anonymous, "user_id": 6, "event": "purchase"},
        # None of these earns anything.
        {"item_id": 11, "event": "purchase", "event_id": "order"},
        {"item_id": 11, "event": "impression"},
        {"item_id": 11, "event": "return"},
        {"item_id": 11, "timestamp": before_the_list},
        {"item_id": 11, "user_id": 6},
        {"item_id": "na"},
    ]
    client.tell(*({"user_id": 5} | event for event in events))
    expected = {"rerank": (1, 0, 3, 1), "trending": (1, 0, 1, 0), "similar": (1, 0, 0, 1), "for_you": (1, 1, 0, 0)}
    assert counts(client) == expected

    metrics, model = client.get("/metrics").text, client.ok("GET", "/health")["model"]
    for placement, numbers in expected.items():
        for name, number in zip(COUNTS, numbers, strict=True):
            line = f'nvhcf_placement_{name}_total{{group="main",model="{model}",placement="{placement}"}} {number}.0'
            assert (line in metrics) == bool(number)
    assert json.loads(nvhcf("results", model_file, "--json").stdout) == client.ok("GET", "/results")
    assert "trending" in nvhcf("results", model_file).stdout


def test_results_follow_a_merge_and_go_with_their_user(client):
    for user in ("visitor-9", 6, 7):
        shown(client, "rerank", user_id=user, items=[1])
    client.ok("POST", "/users/visitor-9/merge", {"into": 5})
    client.tell({"user_id": 5, "item_id": 1, "event": "purchase"}, {"user_id": 6, "item_id": 1})
    assert counts(client) == {"rerank": (3, 0, 1, 1)}
    client.ok("DELETE", "/users/5")
    assert counts(client) == {"rerank": (2, 0, 1, 0)}


@pytest.mark.parametrize("moves", [False, True])
def test_the_commands_move_and_erase_results(moves, serving, model_file, nvhcf, request):
    with serving(model_file) as client:
        shown(client, "for_you", user_id=6)
        shown(client, "for_you", user_id=7)
    if moves:
        nvhcf("move-journal", model_file, "--to", request.getfixturevalue("postgres_url"))
        assert not list(model_file.parent.glob("*.results*"))
    nvhcf("remove", model_file, "--user", 6)
    assert json.loads(nvhcf("results", model_file, "--json").stdout)["rows"][0]["lists"] == 1


@pytest.fixture
def db(journal):
    engine = connect_to_results(journal)
    with engine.begin() as db:
        metadata.create_all(db)
        yield db
    engine.dispose()


def sizes(db):
    return [db.scalar(select(func.count()).select_from(table)) for table in metadata.tables.values()]


def test_the_window_expiry_and_erasure(db):
    day, line = 86_400, as_lines(["1"])
    now = time.time()
    store.add_lists(db, [ServedList(id_at(now - age * day), b"a", "home", "m", None, line) for age in (40, 3)])
    assert not store.add_actions(db, [Action(id_at(now), b"a", line, True, "", id_at(now - day))])
    late = Action(id_at(now - 39.5 * day), b"a", line, True, "", id_at(now - 40.5 * day))
    assert len(store.add_actions(db, [late, Action(id_at(now), b"a", line, True, "", id_at(now - 4 * day))])) == 2
    assert [report(db, days)["rows"][0]["lists"] for days in (7, None)] == [1, 2]
    store.expire(db, now - 30 * day)
    assert sizes(db) == [1, 1, 2]
    store.erase(db, [b"a"])
    assert sizes(db) == [0, 0, 0]


def test_lists_wait_while_the_database_is_away(tmp_path):
    recorder = ResultsRecorder(tmp_path / "later" / "journal", str.encode, Metrics(), ResultsSettings())
    recorder.note_list({"placement": "home", "model": "m", "items": [], "control": False}, "5", False)
    recorder.flush()
    assert recorder.is_failing
    (tmp_path / "later").mkdir()
    assert recorder.report(None)["rows"][0]["lists"] == 1
    assert not recorder.is_failing


def traffic(rng, users, lift):
    """Each user's lists and clicks. Users differ widely in both, so that their lists are far from independent."""
    lists = rng.geometric(1 / 6, users)
    keenness = rng.beta(0.5, 4.5, users) * 0.8
    return lists, rng.binomial(lists, keenness * (1 + lift))


def group(x, y):
    return Group(len(x), np.count_nonzero(y), x.sum(), y.sum(), x @ x, x @ y, y @ y)


def test_the_report_has_the_lift_of_its_users(db):
    rng, line, now = np.random.default_rng(0), as_lines(["1"]), time.time()
    groups = {False: traffic(rng, 300, 0.2), True: traffic(rng, 150, 0)}
    served, actions = [ServedList(id_at(now), None, "home", "m", None, line)], []
    for control, (lists, clicks) in groups.items():
        for user, (n_lists, n_clicks) in enumerate(zip(lists, clicks, strict=True)):
            person = f"{control} {user}".encode()
            own = [ServedList(id_at(now), person, "home", "m", control, line) for _ in range(n_lists)]
            served += own
            actions += [Action(id_at(now + 1), person, line, False, one.id, "") for one in own[:n_clicks]]
            # One purchase before any list, and some after them that no list held.
            moments = [now - 1] + [now + 1] * (user % 3)
            actions += [Action(id_at(moment), person, as_lines(["2"]), True, "", "") for moment in moments]
    store.add_lists(db, served)
    store.add_actions(db, actions)

    clicks, credited, bought = report(db)["lifts"]
    expected = lift_of(group(*groups[False]), group(*groups[True]))
    assert (clicks["users"], clicks["control_users"]) == (300, 150)
    assert [clicks[name] for name in ("lift", "low", "high")] == pytest.approx(expected[:3])
    assert (credited["verdict"], credited["lift"]) == ("too early to say", None)
    assert (bought["value"], bought["control_value"], bought["verdict"]) == (1, 1, "no clear difference")


@pytest.mark.parametrize("control_users", [100, 1000])
@pytest.mark.parametrize("lift", [0, 0.2])
def test_the_interval_covers_a_planted_lift_95_times_in_100(lift, control_users):
    rng = np.random.default_rng(1)
    runs = [lift_of(group(*traffic(rng, 2000, lift)), group(*traffic(rng, control_users, 0))) for _ in range(1000)]
    decided = [run for run in runs if run.verdict != "too early to say"]
    covered = np.mean([run.low <= lift <= run.high for run in decided])
    claimed = np.mean([run.verdict in ("better", "worse") for run in decided])
    print(f"{len(decided)} runs had enough users. Covered: {covered:.1%}. Claimed a difference: {claimed:.1%}.")
    assert len(decided) > 800
    assert 0.925 < covered < 0.975
    assert lift or 0.025 < claimed < 0.075
