"""What a live model's changes and queries cost, and whether exploration finds good new items sooner.

python benchmarks/live.py changes MODEL   # trains a model of 100,000 users and 40,000 items there, if there is none
python benchmarks/live.py exploration
"""

import copy
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop

USERS, ITEMS, EVENTS = 100_000, 40_000, 3_000_000

DAYS, VISITS_A_DAY, ARRIVALS_A_DAY, SEEDS = 30, 300, 4, 5
GROUPS, SHOPPERS, STOCK = 3, 1500, 240
GOOD_SHARE = 0.2
GOOD, POOR = 0.4, 0.03  # the chance that a shopper of an item's own group buys it when it is shown
ELSEWHERE = 0.05  # of that chance, for the other groups
FOUND = 5  # purchases


def report(name: str, call: Callable[[int], object], runs: int = 200) -> None:
    times = []
    for run in range(runs + 1):
        started = time.perf_counter()
        call(run)
        times.append(1e3 * (time.perf_counter() - started))
    median, slow = np.percentile(times[1:], [50, 99])
    print(f"| {name} | {median:.1f} ms | {slow:.1f} ms | {times[0]:,.0f} ms |", flush=True)


def changes(path: Path) -> None:
    if not path.exists():
        NVHCF(epochs=1).fit(*generate_shop(USERS, ITEMS, EVENTS)).save(path)
    model, random = NVHCF.load(path), np.random.default_rng(0)
    users = model.user_ids.sample(201, seed=0).to_list()
    # Items as often as they are bought, for a bestseller costs more than the average item.
    items = random.choice(model.events(users)["item_id"], 201).tolist()
    rows = model.item_table.sample(201, seed=0).with_columns(item_id=ITEMS + 1 + pl.int_range(201))

    print("| call | median | 99th percentile | first call |\n|---|---|---|---|")
    report("`update`, one event", lambda n: model.update({"user_id": [users[n]], "item_id": [items[n]]}))
    report("`update`, a new user's event", lambda n: model.update({"user_id": [-n - 1], "item_id": [items[n]]}))
    report("`update`, one new item", lambda n: model.update(item_features=rows[n]))
    report("`where`", lambda n: model.recommend(users[n], where={"genre": ["Art", "Pets"], "price": {"lt": 50}}))
    report("`max_per` and `diversity`", lambda n: model.recommend(users[n], max_per={"brand": 2}, diversity=0.3))
    report("`explore`", lambda n: model.recommend(users[n], explore=1))
    report("`buy_again`", lambda n: model.recommend(users[n], buy_again=True))
    report("`similar_items`", lambda n: model.similar_items(items[n]))
    report("`recommend_users`", lambda n: model.recommend_users(items[n]), 30)
    report("`explain`", lambda n: model.explain(users[n], items[n]), 100)
    report("`remove`, one user", lambda n: model.remove(users=users[n]), 5)


def simulate(model: NVHCF, appeal: np.ndarray, explore: float, seed: int) -> list[float]:
    """Each day brings new items whose features do not show whether they are good, and the day's purchases are added."""
    random, model = np.random.default_rng(seed), copy.deepcopy(model)
    sales = np.zeros((DAYS, len(appeal)))
    for day in range(DAYS):
        model.update(item_features=catalogue(STOCK + day * ARRIVALS_A_DAY + np.arange(ARRIVALS_A_DAY)))
        lists = model.recommend(random.choice(SHOPPERS, VISITS_A_DAY, replace=False), explore=explore, seed=day)
        bought = purchases(lists["user_id"].to_numpy(), lists["item_id"].to_numpy(), appeal, random)
        sales[day] = np.bincount(bought["item_id"], minlength=len(appeal))
        model.update(bought)

    good = np.flatnonzero(appeal[STOCK : STOCK + DAYS // 2 * ARRIVALS_A_DAY] == GOOD)  # those that had time
    waits = (sales[:, STOCK + good].cumsum(axis=0) < FOUND).sum(axis=0) - good // ARRIVALS_A_DAY + 1
    return [(waits <= DAYS // 2).mean(), np.minimum(waits, DAYS // 2).mean(), sales.sum()]


def catalogue(items: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame({"item_id": items, "genre": [f"genre {group}" for group in items % GROUPS]})


def purchases(users: np.ndarray, items: np.ndarray, appeal: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
    chance = appeal[items] * np.where(users % GROUPS == items % GROUPS, 1, ELSEWHERE)
    return pl.DataFrame({"user_id": users, "item_id": items}).filter(random.random(len(items)) < chance)


def exploration() -> None:
    results: dict[float, list[list[float]]] = {0: [], 1: [], 2: []}
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        appeal = np.where(random.random(STOCK + DAYS * ARRIVALS_A_DAY) < GOOD_SHARE, GOOD, POOR)
        past = purchases(*np.indices((SHOPPERS, STOCK)).reshape(2, -1), appeal, random)
        model = NVHCF(seed=seed).fit(past, item_features=catalogue(np.arange(STOCK)))
        for explore, runs in results.items():
            runs.append(simulate(model, appeal, explore, seed))
    print(f"| `explore` | found in {DAYS // 2} days | days until found | all purchases |\n|---|---|---|---|")
    for explore, runs in results.items():
        (found, days, sold), error = np.mean(runs, axis=0), np.std(runs, axis=0, ddof=1) / SEEDS**0.5
        cells = f"{found:.0%} ± {error[0]:.0%}", f"{days:.1f} ± {error[1]:.1f}", f"{sold:,.0f} ± {error[2]:,.0f}"
        print(f"| {explore} | {' | '.join(cells)} |")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["changes", path]:
            changes(Path(path))
        case ["exploration"]:
            exploration()
        case _:
            sys.exit(__doc__)
