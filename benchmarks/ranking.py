"""`recommend` against implicit's, at its default 100 factors and on the same threads, on generated shops.

python benchmarks/ranking.py [ITEMS ...]
"""

import sys
from collections.abc import Callable
from statistics import geometric_mean

import numpy as np
import polars as pl
from data import header, row
from implicit.als import AlternatingLeastSquares
from measuring import median_seconds
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop

USERS = 20_000
EVENTS = 800_000


def seconds(call: Callable[[int], object], runs: int) -> float:
    call(runs)  # to warm up
    return median_seconds(call, runs)


def compare(n_items: int) -> float:
    shop = generate_shop(users=USERS, items=n_items, events=EVENTS, seed=0)
    model = NVHCF(epochs=1).fit(shop.events, shop.users, shop.items)
    users, items = model.user_ids, model.item_ids
    pairs = users.search_sorted(shop.events["user_id"]), items.search_sorted(shop.events["item_id"])
    seen = csr_matrix((np.ones(len(shop.events), np.float32), pairs), shape=(len(users), len(items)))
    peer = AlternatingLeastSquares(iterations=2, random_state=0)
    with threadpool_limits(1, "blas"):
        peer.fit(seen, show_progress=False)

    def best_of_peer(call: Callable[[int], object], runs: int) -> float:
        """implicit advises one BLAS thread, but scores faster with all on some machines."""
        with threadpool_limits(1, "blas"):
            serial = seconds(call, runs)
        return min(serial, seconds(call, runs))

    ids, rows = users.to_list(), [seen[user] for user in range(501)]
    sessions = [pl.DataFrame({"item_id": items.sample(5, seed=run)}) for run in range(501)]
    profile = shop.users.head(1).with_columns(user_id=pl.lit("guest"))
    everyone = seconds(lambda _: model.recommend(), 2)
    one = seconds(lambda run: model.recommend([ids[run]]), 500)
    session = seconds(lambda run: model.recommend(["guest"], history=sessions[run]), 500)
    described = seconds(lambda run: model.recommend(["guest"], history=sessions[run], user_features=profile), 500)
    peer_everyone = best_of_peer(lambda _: peer.recommend(np.arange(len(users)), seen), 2)
    peer_one = best_of_peer(lambda run: peer.recommend(run, rows[run]), 500)
    event = seconds(lambda run: model.update({"user_id": [ids[run]], "item_id": sessions[run]["item_id"][:1]}), 300)
    singly = (f"{1e3 * each:.2f} ms" for each in (one, peer_one, session, described, event))
    row(f"{n_items:,}", f"{everyone:.2f} s", f"{peer_everyone:.2f} s", f"{peer_everyone / everyone:.2f}", *singly)
    return peer_everyone / everyone


if __name__ == "__main__":
    header(
        "items", "all users", "implicit", "ratio", "one user", "implicit", "new session", "with a profile", "an event"
    )
    ratios = [compare(int(size)) for size in sys.argv[1:] or (4000, 40_000, 100_000)]
    print(f"\nAll users: {geometric_mean(ratios):.2f} times as fast as implicit (geometric mean).")
