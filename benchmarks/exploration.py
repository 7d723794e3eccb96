"""Does exploration find good new items sooner? A simulated shop, with and without it.

python benchmarks/exploration.py
"""

import copy

import numpy as np
import polars as pl
from data import header, row

from nvhcf import NVHCF

DAYS, VISITS_A_DAY, ARRIVALS_A_DAY, SEEDS = 30, 300, 4, 5
GROUPS, SHOPPERS, STOCK = 3, 1500, 240
GOOD_SHARE = 0.2
GOOD, POOR = 0.4, 0.03  # the chance that a shopper of an item's own group buys it when it is shown
ELSEWHERE = 0.05  # of that chance, for the other groups
FOUND = 5  # purchases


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


def main() -> None:
    results: dict[float, list[list[float]]] = {0: [], 1: [], 2: []}
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        appeal = np.where(random.random(STOCK + DAYS * ARRIVALS_A_DAY) < GOOD_SHARE, GOOD, POOR)
        past = purchases(*np.indices((SHOPPERS, STOCK)).reshape(2, -1), appeal, random)
        model = NVHCF(seed=seed).fit(past, item_features=catalogue(np.arange(STOCK)))
        for explore, runs in results.items():
            runs.append(simulate(model, appeal, explore, seed))
    header("`explore`", f"found in {DAYS // 2} days", "days until found", "all purchases")
    for explore, runs in results.items():
        (found, days, sold), error = np.mean(runs, axis=0), np.std(runs, axis=0, ddof=1) / SEEDS**0.5
        row(explore, f"{found:.0%} ± {error[0]:.0%}", f"{days:.1f} ± {error[1]:.1f}", f"{sold:,.0f} ± {error[2]:,.0f}")


if __name__ == "__main__":
    main()
