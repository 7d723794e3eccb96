from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest


@pytest.fixture(params=[24, 600])
def catalogue(request):
    """A generated shop with a column of every type, and three that are useless."""
    rng, rows = np.random.default_rng(0), request.param
    looks = ["red", "blue", "warm", "light", "classic", "slim", "woollen", "cotton"]
    things = ["shirt", "coat", "scarf", "hat", "sock"]
    return pl.DataFrame(
        {
            "price": rng.lognormal(3, 1, rows).round(2),
            "brand": rng.choice(["Acme", "North Peak", "Björk & Co", "NA", "Zed"], rows),
            "moods": [
                list(rng.choice(["Cosy", "Smart casual", "Sport", "Retro"], n, False)) for n in rng.integers(1, 4, rows)
            ],
            "headline": [" ".join([*rng.choice(looks, 3, False), rng.choice(things)]) for _ in range(rows)],
            "on_sale": rng.random(rows) < 0.3,
            "listed": [date(2020, 1, 1) + timedelta(int(days)) for days in rng.integers(0, 1500, rows)],
            "photo": rng.normal(size=(rows, 16)).round(4).tolist(),
            "currency": ["EUR"] * rows,
            "ref": [f"AB-{number:05}" for number in range(rows)],
            "page": [f"https://shop.example/p/{number}?a=1,2" for number in range(rows)],
        }
    )
