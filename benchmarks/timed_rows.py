"""The rows of the timing table. They run in this order, so whatever removes users or items comes last."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from measuring import megabytes, serving
from timed_shop import TimedShop

from nvhcf import NVHCF, Settings, evaluation
from nvhcf.data.shop import generate_shop


class Job(NamedTuple):
    """What a row has to go through, and how many times larger that is in a shop of ten times the size."""

    name: str
    growth: int


CONSTANT = Job("constant", 1)
CATALOGUE = Job("the catalogue", 10)
USERS = Job("the users", 10)
LOG = Job("the log", 10)
MODEL = Job("the model", 10)
PAIRS = Job("users x items", 100)
ITEM_PAIRS = Job("items x items", 100)


class Row(NamedTuple):
    subject: str
    case: str
    job: Job
    run: Callable[[TimedShop], Any]
    once: bool = False  # too slow to repeat


_WHERE = {"genre": ["Art", "Pets"], "price": {"lt": 50}}


def _for_one(case: str, **options: Any) -> Row:
    return Row("recommend", case, CATALOGUE, lambda s: s.model.recommend(s.user(), **options))


def _visit(s: TimedShop) -> object:
    return s.model.recommend("guest", history=s.session(), user_features={"segment": "Art", "age": 30})


def _read_properties(s: TimedShop) -> object:
    return s.model.user_ids, s.model.item_ids, s.model.data_report, s.model.training, s.model.frame_kind


def _serve(s: TimedShop) -> float:
    with serving(s.file, s.folder / s.new_path(".journal")) as server:
        server.ask("GET", "/recommend/1")
        return megabytes("VmHWM", server.pid)


def _command(name: str, case: str, job: Job, arguments: Callable[[TimedShop], str], once: bool = False) -> Row:
    return Row(f"nvhcf {name}", case, job, lambda s: s.run(f"{name} {arguments(s)}"), once)


def _rules(s: TimedShop) -> object:
    return {"where": _WHERE}


def _user_rules(s: TimedShop) -> object:
    return {"where": {"segment": "Art"}}


def _basket(s: TimedShop) -> object:
    return {"user_id": s.user(), "basket": s.session()}


def _account(s: TimedShop) -> object:
    return {"into": s.user()}


def _route(route: str, case: str, job: Job, url: Callable[[TimedShop], str] | None = None, body: Any = None) -> Row:
    method, path = route.split()
    return Row(route, case, job, lambda s: s.server.ask(method, url(s) if url else path, body and body(s)))


CALLS = [
    Row("NVHCF, Settings", "", CONSTANT, lambda s: NVHCF(Settings(seed=1))),
    Row("generate_shop", "", LOG, lambda s: generate_shop(*map(len, (s.users, s.items, s.events)))),
    Row("fit", "", LOG, lambda s: NVHCF(progress=False).fit(*s.tables), once=True),
    Row(
        "paper", "one epoch, a tenth of the shop", PAIRS, lambda s: NVHCF.paper(epochs=1, progress=False).fit(*s.tenth)
    ),
    Row("paper", "a list from that model", CATALOGUE, lambda s: s.paper.recommend(1)),
    Row("load", "", MODEL, lambda s: NVHCF.load(s.file)),
    Row("save", "", MODEL, lambda s: s.model.save(s.folder / "saved.nvhcf")),
    Row("copy.deepcopy", "", MODEL, lambda s: copy.deepcopy(s.model)),
    _for_one("one user"),
    _for_one("with details", details=True),
    _for_one("with where", where=_WHERE),
    _for_one("with max_per and diversity", max_per={"brand": 2}, diversity=0.3),
    _for_one("with popularity_penalty", popularity_penalty=0.5),
    _for_one("with explore", explore=1),
    _for_one("with buy_again", buy_again=True),
    _for_one("with buy_again only", buy_again="only"),
    _for_one("with a boost, a pin and columns", boost=[{"where": _WHERE, "by": 2}], pin={1: 1}, columns=["name"]),
    Row("recommend", "a basket of five", CATALOGUE, lambda s: s.model.recommend(s.user(), basket=s.session())),
    Row("rerank", "five items", CATALOGUE, lambda s: s.model.rerank(s.user(), s.session())),
    Row("trending", "", CATALOGUE, lambda s: s.model.trending()),
    Row("bought_together", "one item", CATALOGUE, lambda s: s.model.bought_together(s.item())),
    Row("recommend", "a visitor's five likes and profile", CATALOGUE, _visit),
    Row("recommend", "all users", PAIRS, lambda s: s.model.recommend()),
    Row("recommend_batches", "all users", PAIRS, lambda s: sum(map(len, s.model.recommend_batches()))),
    Row("build_index", "", CATALOGUE, lambda s: s.indexed.build_index()),
    Row("build_index", "a list from the index", CATALOGUE, lambda s: s.indexed.recommend(s.user())),
    Row("predict", "one pair", CONSTANT, lambda s: s.model.predict([s.event()])),
    Row("predict", "every pair of the log", LOG, lambda s: s.model.predict(s.events)),
    Row("similar_items", "one item", CATALOGUE, lambda s: s.model.similar_items(s.item())),
    Row("similar_items", "all items", ITEM_PAIRS, lambda s: s.model.similar_items()),
    Row("similar_users", "one user", USERS, lambda s: s.model.similar_users(s.user())),
    Row("recommend_users", "one item", USERS, lambda s: s.model.recommend_users(s.item())),
    Row("explain", "", CONSTANT, lambda s: s.model.explain(s.user(), s.item())),
    Row("user_embeddings", "all", USERS, lambda s: s.model.user_embeddings()),
    Row("item_embeddings", "all", CATALOGUE, lambda s: s.model.item_embeddings()),
    Row("events", "one user's", CONSTANT, lambda s: s.model.events(s.user())),
    Row("events", "all", LOG, lambda s: s.model.events()),
    Row("user_table", "", USERS, lambda s: s.model.user_table),
    Row("item_table", "", CATALOGUE, lambda s: s.model.item_table),
    Row("user_ids, item_ids, data_report, training, frame_kind", "", CONSTANT, _read_properties),
    Row("evaluate", "", PAIRS, lambda s: evaluation.evaluate(*s.tables).to_json(), once=True),
    Row("tune", "one trial", PAIRS, lambda s: evaluation.tune(*s.tables, trials=1), once=True),
    Row("by_time", "", LOG, lambda s: evaluation.by_time(s.whole)),
    Row("at_random", "", LOG, lambda s: evaluation.at_random(s.whole)),
    Row("leave_latest_out", "", LOG, lambda s: evaluation.leave_latest_out(s.whole)),
    Row("newcomers", "", LOG, lambda s: evaluation.newcomers(s.whole, "user")),
    Row("cold_samples", "", LOG, lambda s: evaluation.cold_samples(s.whole, "user")),
    Row("with_negatives", "", LOG, lambda s: evaluation.with_negatives(s.test.drop("negatives"), s.events)),
    Row("sampled_ranks", "", USERS, lambda s: evaluation.sampled_ranks(s.model, s.test)),
    Row("score_ranks", "", USERS, lambda s: evaluation.score_ranks(s.ranks, 10)),
    Row("score_lists", "", USERS, lambda s: evaluation.score_lists(s.lists, s.test)),
    Row("bootstrap", "", USERS, lambda s: evaluation.bootstrap(s.ranks)),
    Row("paired_bootstrap", "", USERS, lambda s: evaluation.paired_bootstrap(s.ranks, s.ranks[::-1])),
    Row("update", "one event", CONSTANT, lambda s: s.model.update([s.event()])),
    Row("update", "a new user", CONSTANT, lambda s: s.model.update(user_features=[s.new_user()])),
    Row("update", "a new item", CONSTANT, lambda s: s.model.update(item_features=[s.new_item()])),
    Row("update", "a day's events", LOG, lambda s: s.model.update(s.today)),
    Row("fit_partial", "a day's events", LOG, lambda s: s.model.fit_partial(s.today), once=True),
    Row("merge_users", "", MODEL, lambda s: s.model.merge_users(s.user(), into=s.user())),
    Row("remove", "one user", MODEL, lambda s: s.model.remove(users=s.user())),
    Row("remove", "one item", MODEL, lambda s: s.model.remove(items=s.leaving_item())),
]

COMMANDS = [
    _command("--help", "", CONSTANT, lambda s: ""),
    _command("datasets", "the list", CONSTANT, lambda s: ""),
    _command("inspect", "CSV files", LOG, lambda s: "shop"),
    _command("train", "", LOG, lambda s: "shop --out saved.nvhcf", once=True),
    _command("evaluate", "with a report", PAIRS, lambda s: f"shop --report {s.new_path('.html')}", once=True),
    _command("tune", "one trial", PAIRS, lambda s: f"shop --trials 1 --out {s.new_path('.toml')}", once=True),
    _command("recommend", "one user", MODEL, lambda s: f"shop.nvhcf --user {s.user()}"),
    _command("recommend", "a visitor", MODEL, lambda s: f"shop.nvhcf --liked {s.item()}"),
    _command("recommend", "all users", PAIRS, lambda s: f"shop.nvhcf --all --out {s.new_path('.parquet')}"),
    _command("similar", "one item", MODEL, lambda s: f"shop.nvhcf --item {s.item()}"),
    _command("trending", "", MODEL, lambda s: "shop.nvhcf"),
    _command("explain", "", MODEL, lambda s: f"shop.nvhcf --user {s.user()} --item {s.item()}"),
    _command("update", "a day's events", MODEL, lambda s: "shop.nvhcf today.csv --out saved.nvhcf"),
    _command("export", "with the log", LOG, lambda s: f"shop.nvhcf --journal {s.journal} --log shop -o {s.new_path()}"),
    _command("retrain", "", PAIRS, lambda s: f"{s.spare} --log shop", once=True),
    _command("compact", "", MODEL, lambda s: f"shop.nvhcf --journal {s.journal}"),
    _command("merge", "", MODEL, lambda s: f"{s.spare} --user {s.user()} --into {s.user()}"),
    _command("remove", "one user", MODEL, lambda s: f"{s.spare} --user {s.user()}"),
    _command("results", "a list for each event of a day", LOG, lambda s: f"shop.nvhcf --journal {s.results}"),
    Row("nvhcf serve", "until the first list", MODEL, _serve),
]

ROUTES = [
    _route("GET /recommend/{user_id}", "", CATALOGUE, lambda s: f"/recommend/{s.user()}"),
    _route("POST /recommend", "five likes", CATALOGUE, body=lambda s: {"history": s.session()}),
    _route("GET /items/{item_id}/similar", "", CATALOGUE, lambda s: f"/items/{s.item()}/similar"),
    _route("GET /items/{item_id}/audience", "", USERS, lambda s: f"/items/{s.item()}/audience"),
    _route("POST /items/{item_id}/similar", "where", CATALOGUE, lambda s: f"/items/{s.item()}/similar", _rules),
    _route("GET /items/{item_id}/together", "", CATALOGUE, lambda s: f"/items/{s.item()}/together"),
    _route("POST /items/{item_id}/together", "where", CATALOGUE, lambda s: f"/items/{s.item()}/together", _rules),
    _route("POST /items/{item_id}/audience", "where", USERS, lambda s: f"/items/{s.item()}/audience", _user_rules),
    _route("GET /trending", "", CATALOGUE),
    _route("POST /trending", "where", CATALOGUE, body=_rules),
    _route("POST /rerank", "five items", CATALOGUE, body=lambda s: {"user_id": s.user(), "items": s.session()}),
    _route("GET /placements", "", CONSTANT),
    _route("GET /placements/{name}", "for you", CATALOGUE, lambda s: f"/placements/for_you?user_id={s.user()}"),
    _route("POST /placements/{name}", "a basket", CATALOGUE, lambda s: "/placements/basket", _basket),
    _route("GET /results", "of the lists above", CONSTANT),
    _route("GET /explain", "", CONSTANT, lambda s: f"/explain?user_id={s.user()}&item_id={s.item()}"),
    _route("POST /explain", "five likes", CONSTANT, body=lambda s: {"history": s.session(), "item_id": s.item()}),
    _route("GET /items", "by id", CONSTANT, lambda s: f"/items?id={s.item()}"),
    _route("GET /items", "a search", CATALOGUE, lambda s: "/items?search=blue+tent"),
    _route("GET /users", "by id", CONSTANT, lambda s: f"/users?id={s.user()}"),
    _route("GET /users", "a search", USERS, lambda s: "/users?search=art"),
    _route("GET /users/{user_id}/events", "", CONSTANT, lambda s: f"/users/{s.user()}/events"),
    _route("GET /about", "", USERS),
    _route("GET /health", "", CONSTANT),
    _route("GET /ready", "", CONSTANT),
    _route("GET /metrics", "", CONSTANT),
    _route("GET /", "", CONSTANT),
    _route("GET /explorer/access", "", CONSTANT),
    _route("GET /explorer/values", "", CATALOGUE, lambda s: "/explorer/values?side=item&column=brand&search=a"),
    _route("POST /explorer/readings", "", CONSTANT, body=lambda s: {"side": "item", "values": {"price": "12.50"}}),
    _route("GET /explorer/history", "", CONSTANT, lambda s: f"/explorer/history?user_id={s.user()}"),
    _route("POST /explorer/item", "", USERS, body=lambda s: {"item_id": s.item(), "question": {"user_id": s.user()}}),
    _route("POST /explorer/trial", "", MODEL, body=lambda s: {"values": {"genre": "Art"}, "question": {}}),
    _route("GET /docs", "", CONSTANT),
    _route("GET /openapi.json", "", CONSTANT),
    _route("POST /events", "one", CONSTANT, body=lambda s: {"events": [s.event()]}),
    _route("PUT /users", "one", CONSTANT, body=lambda s: {"users": [s.new_user()]}),
    _route("PUT /items", "one", CONSTANT, body=lambda s: {"items": [s.new_item()]}),
    _route("POST /users/{user_id}/merge", "", MODEL, lambda s: f"/users/{s.user()}/merge", _account),
    _route("DELETE /users/{user_id}", "", MODEL, lambda s: f"/users/{s.user()}"),
    _route("DELETE /users", "two", MODEL, lambda s: f"/users?id={s.user()}&id={s.user()}"),
    _route("DELETE /items/{item_id}", "", MODEL, lambda s: f"/items/{s.leaving_item()}"),
    _route("DELETE /items", "two", MODEL, lambda s: f"/items?id={s.leaving_item()}&id={s.leaving_item()}"),
]

# These take no shop of ours.
ALONE = [
    _command("demo", "", CONSTANT, lambda s: ""),
    Row(
        "nvhcf demo", "with nothing compiled yet", CONSTANT, lambda s: s.run("demo", NUMBA_CACHE_DIR=str(s.new_path()))
    ),
]
ELSEWHERE = {"nvhcf reproduce": "[paper.md](paper.md)"}
NOT_TIMED = {"nvhcf move-journal": "it needs a PostgreSQL server"}
