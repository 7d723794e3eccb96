"""A shop of three taste groups. Item n and user n belong to group "ABC"[n % 3], and low item numbers are popular."""

import copy
import os
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from nvhcf import NVHCF
from nvhcf.cli import app
from nvhcf.cli.files import write_tables
from nvhcf.data.shop import generate_shop

USERS, ITEMS = 450, 180
PUBLIC_DATA = Path(os.environ.get("NVHCF_DATA", os.devnull)).resolve()  # before any test changes the working folder


@pytest.fixture(scope="session")
def catalogue():
    n = np.arange(ITEMS)
    return pl.DataFrame(
        {
            "item_id": n,
            "genre": ["ABC"[i % 3] for i in n],
            "brand": [None if i % 50 == 49 else f"brand {i // 3 % 6}" for i in n],
            "price": [None if i == 7 else i * 7 % 100 + 0.5 for i in n],
            "in_stock": n % 7 != 0,
            "tags": [[tag for tag, step in (("eco", 4), ("sale", 5)) if i % step == 0] for i in n],
            "listed": [datetime(2024, 1, 1) + timedelta(days=int(i * 11 % ITEMS)) for i in n],
        }
    )


@pytest.fixture(scope="session")
def people():
    n = np.arange(USERS)
    return pl.DataFrame({"user_id": n, "segment": ["ABC"[i % 3] for i in n], "country": ["DE", "FR"] * (USERS // 2)})


@pytest.fixture(scope="session")
def log():
    """Every tenth user is four times as active as the others, and buys across the groups."""
    random, n, rows = np.random.default_rng(0), np.arange(ITEMS), []
    for user in range(USERS):
        busy = user % 10 == 9
        odds = np.where(n % 3 == user % 3, 1, 0.3 if busy else 0.02) / (n + 30)
        items = random.choice(n, 48 if busy else 12, replace=False, p=odds / odds.sum())
        rows += [(user, item, "view" if turn % 2 else "purchase") for turn, item in enumerate(items.tolist())]
    return pl.DataFrame(rows, ["user_id", "item_id", "event"], orient="row").with_columns(
        timestamp=1_700_000_000 + 60 * pl.Series(random.permutation(len(rows)))
    )


@pytest.fixture(scope="session")
def default(log, people, catalogue):
    return NVHCF().fit(log, people, catalogue)


@pytest.fixture(scope="session")
def paper(log, people, catalogue):
    return NVHCF.paper(dim=16, epochs=40, prediction_draws=8).fit(log, people, catalogue)


@pytest.fixture(params=["default", "paper"])
def model(request):
    """A copy of either architecture, which a test may change."""
    return copy.deepcopy(request.getfixturevalue(request.param))


@pytest.fixture(scope="session")
def nvhcf():
    """Run a command in this process and check its exit status. An exception that escapes it fails the test."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def small_shop():
    return generate_shop(users=600, items=200, events=9000)


@pytest.fixture(scope="session")
def shop_folder(small_shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_tables(small_shop, folder, ".csv")
    return folder


@pytest.fixture(scope="session")
def shop_model(nvhcf, shop_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "shop.nvhcf"
    nvhcf("train", shop_folder, "--out", path)
    return path


@pytest.fixture(scope="session")
def published():
    """A public data set, as its publisher ships it or as "tables", from the folder that NVHCF_DATA names."""

    def folder(name, form="original"):
        if not (PUBLIC_DATA / name / form).is_dir():
            pytest.skip(f"NVHCF_DATA has no {name}/{form}")
        return PUBLIC_DATA / name / form

    return folder
