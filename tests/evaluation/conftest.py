import polars as pl
import pytest

from nvhcf import Settings, evaluate


@pytest.fixture(scope="session")
def replayed(small_shop):
    """The generated shop's default evaluation. Its items have long names that look like markup."""
    items = small_shop.items.with_columns(name="<img/src=x/onerror=window.ran=1>" + pl.col("name") + "W" * 60)
    return evaluate(small_shop.events, small_shop.users, items, settings=Settings(epochs=1, dim=8), k=30)
