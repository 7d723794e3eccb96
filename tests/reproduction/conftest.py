"""Small planted data in the shape of the paper's data sets."""

import numpy as np
import polars as pl
import pytest

from nvhcf.reproduction.corpus import load_corpus

USERS, ITEMS, GROUPS = 60, 150, 3


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    """A user rates films of their own group 5 and others 1, and listens to artists of that group."""
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    user, item = np.nonzero(random.random((USERS, ITEMS)) < 0.25)
    pairs = pl.DataFrame({"user_id": user, "item_id": item})
    liked = user % GROUPS == item % GROUPS
    users, items = pl.DataFrame({"user_id": range(USERS)}), pl.DataFrame({"item_id": range(ITEMS)})
    user_group, item_group = (pl.format("group {}", pl.col(key) % GROUPS) for key in pairs.columns)
    tables = {
        "ml-100k": {
            "interactions": pairs.with_columns(
                rating=1 + 4 * liked, timestamp=10**9 + 999 * random.permutation(len(user))
            ),
            "users": users.with_columns(gender=pl.lit("F"), age=30, occupation=user_group, zip=pl.lit("00501")),
            "items": items.with_columns(title=pl.lit("Film"), year=1990, genres=pl.concat_list(item_group), cast=1),
        },
        "lastfm-2k": {
            "interactions": pairs.filter(liked).with_columns(weight=7),
            "users": users.with_columns(friends=pl.concat_list(user_group)),
            "items": items.with_columns(name=pl.lit("Artist"), tags=pl.concat_list(item_group)),
        },
    }
    for name, of_role in tables.items():
        (folder / name).mkdir()
        for role, table in of_role.items():
            table.write_parquet(folder / name / f"{role}.parquet")
    return folder


@pytest.fixture(scope="session")
def corpus(data_folder):
    return load_corpus("ml-100k", data_folder)
