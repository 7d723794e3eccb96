import json
from dataclasses import astuple
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from xxhash import xxh32_intdigest

from nvhcf.data.dataset import read_dataset
from nvhcf.data.events.arrays import Events
from nvhcf.data.events.feedback import MAX_STRENGTH, fold
from nvhcf.data.schema import Schema
from nvhcf.data.settings import DataSettings
from nvhcf.errors import DataWarning, InputError

DAY, NOW = 86_400, 1_700_000_000


def read(options=None, **columns):
    """One user's log, with another item in each row unless items are given."""
    size = len(next(iter(columns.values())))
    return read_dataset({"user": [1] * size, "item": range(size)} | columns, settings=DataSettings(**options or {}))


def strengths(options=None, **columns):
    return read(options, **columns).feedback.strength.tolist()


def likes(options=None, **columns):
    return [strength > 0 for strength in strengths(options, **columns)]


@pytest.mark.parametrize("weights", [{}, {"view": 0.01, "purchase": 0.05}])
def test_a_purchase_outweighs_a_view(weights):
    view, purchase, other_view = strengths({"event_weights": weights}, event=["view", "Purchase", " VIEW"])
    assert view == other_view == 1 < purchase


def test_event_types_can_be_codes():
    assert likes({"event_weights": {"1": 1, "-1": -1}}, event=[1, -1]) == [True, False]


def test_repeats_saturate():
    once, five, five_hundred = strengths(item=[1] + [2] * 5 + [3] * 500)
    assert once == 1 < five < five_hundred < min(2 * five, MAX_STRENGTH)


def test_the_unit_of_a_weight_does_not_matter():
    plays = np.array([1, 30, 200, 1e6, 1e300])
    assert strengths(plays=plays) == pytest.approx(strengths(weight=plays / 3600))
    assert 1 / MAX_STRENGTH < min(strengths(plays=plays)) < max(strengths(plays=plays)) < MAX_STRENGTH


def test_an_event_one_half_life_old_weighs_half():
    times = [NOW, NOW - 30 * DAY, NOW, NOW - 30 * DAY, NOW - 9000 * DAY]
    found = strengths({"half_life_days": 30}, event=["view", "view", "buy", "buy", "view"], timestamp=times)
    assert found[:4] == pytest.approx([1, 0.5, found[2], found[2] / 2])
    assert found[4] > 0


@pytest.mark.parametrize(
    "written", [NOW, NOW * 1000, str(NOW), "2023-11-14T22:13:20Z", datetime(2023, 11, 14, 22, 13, 20)]
)
def test_timestamps_in_any_form(written):
    assert np.array_equal(read(created_at=[written, None]).events.time, [NOW, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    ("ratings", "expected"),
    [
        ([1, 3, 3.5, 4, 5], [0, 0, 0, 1, 1]),
        ([4, 5], [1, 1]),
        ([4, 4], [1, 1]),
        ([2, 7, 8, 10], [0, 0, 1, 1]),
        ([20, 74, 90], [0, 0, 1]),
        ([-1, 0, 1], [0, 0, 1]),
        ([False, True], [0, 1]),
        ([1, None, 5], [0, 1, 1]),
    ],
)
def test_the_top_quarter_of_the_scale_are_likes(ratings, expected):
    assert likes(rating=ratings) == expected


@pytest.mark.parametrize("ratings", [[1, 2, 3], [1, 7], [3, 20], [5, 800], [-9, 9], [3, 4, 5] * 20 + [10]])
def test_an_unclear_scale_names_the_option(ratings):
    with pytest.raises(InputError, match="like_threshold"):
        read(rating=ratings)
    assert likes({"like_threshold": max(ratings)}, rating=ratings) == [rating == max(ratings) for rating in ratings]


@pytest.mark.parametrize(
    ("history", "liked"),
    [
        ([("purchase", 1), ("return", 2)], False),
        ([("purchase", 1), ("return", 2), ("view", 3), ("view", 4)], False),
        ([("purchase", 1), ("return", 2), ("purchase", 3)], True),
        ([("purchase", 1), ("return", 1)], False),
        ([("purchase", 2), ("return", None)], False),
        ([("purchase", None), ("return", 1)], False),
        ([("view", 1), ("impression", 2)], True),
        ([("impression", 1)], False),
    ],
)
def test_a_return_is_seen_and_never_liked(history, liked):
    events, days = zip(("view", 0), *history, strict=True)
    times = [None if day is None else NOW + day * DAY for day in days]
    assert likes(item=[0] + [1] * len(history), action=events, timestamp=times) == [True, liked]


def test_the_latest_rating_stands():
    assert likes(item=[1, 1, 2, 2], rating=[5, 1, 1, 5], timestamp=[NOW, NOW + 1] * 2) == [False, True]


def test_negative_amounts_are_returns_whatever_the_type():
    assert likes(item=[1, 1, 2], Quantity=[2, -2, 1]) == [False, True]
    assert likes(event=["return", "buy", "view", "view"], qty=[-1, -1, None, 0]) == [False, False, True, True]


def test_ratings_beside_event_types():
    found = likes(item=[1, 1, 2, 3], event=["buy", "review", "buy", "review"], rating=[None, 1, 0, 5])
    assert found == [False, True, True]


def test_vague_names_count_when_their_values_agree():
    assert likes(status=["delivered", "returned"]) == likes(score=[5, 1]) == [True, False]
    assert strengths(type=["book", "film"], score=[0.37, 812.0]) == [1, 1]


@pytest.mark.parametrize(("name", "values"), [("weight", [0.2, 1, 3, 12]), ("rating", [3.1, 3.6, 4.2, 4.7])])
def test_a_product_attribute_is_not_feedback(name, values):
    log = {"user": np.arange(48) // 4, "item": np.arange(48) % 4, name: values * 12}
    with pytest.warns(DataWarning, match=f"'{name}' is the same for everyone"):
        dataset = read(**log)
    assert set(dataset.feedback.strength) == set(dataset.schema.read_events(log).weight) == {1}
    assert len(set(strengths({f"{name}_column": name}, **log))) > 1


def test_a_column_can_be_turned_off():
    assert strengths({"rating_column": "none"}, rating=["PG", "R"]) == [1, 1]


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({}, {"weight": [1, 2, float("nan")]}, "'weight', row 3"),
        ({}, {"user": [None, 1, 1], "weight": [None, 2, None]}, "'weight', row 3"),
        ({}, {"rating": ["5", "PG"]}, "'rating', row 2: 'PG'.*--rating-column"),
        ({}, {"event": ["view", "poke"]}, "row 2: 'poke' is an event type without a weight"),
        ({}, {"event": ["view", None]}, "'event', row 2"),
        ({"event_weights": {"view": 1}}, {"event": ["view", "purchase"]}, "'purchase'.*event_weights"),
        ({}, {"date": ["01/02/2024"]}, "day_first"),
        ({}, {"event": ["return"]}, "No event is a like"),
        ({}, {"sku": [1], "product_id": [2]}, "'sku', 'product_id'.*--item-column"),
        ({"user_column": "buyer"}, {"n": [1]}, "no column 'buyer'"),
    ],
)
def test_what_cannot_be_read_names_the_cause(options, columns, message):
    with pytest.raises(InputError, match=message):
        read(options, **columns)


def test_rows_without_ids_are_counted():
    with pytest.warns(DataWarning, match="2 rows without"):
        dataset = read(user=["a", None, "b", "c"], item=["x", "y", "", "z"], rating=["5", "stars", "1", "1"])
    assert (dataset.report.rows_without_ids, dataset.events.weight.tolist()) == (2, [1, -1])


def test_later_tables_follow_the_rules_of_the_fit():
    log = {"Who": [1, 1, 2], "sku": [1, 2, 2], "stars": [10, 2, 8], "plays": [10] * 3, "date": ["25/01/2024"] * 3}
    fitted = read_dataset(log, settings=DataSettings(user_column="who")).schema
    schema = Schema.from_dict(json.loads(json.dumps(fitted.to_dict(), sort_keys=True)))
    later = schema.read_events({"Who": [3, 3], "item_id": [1, 2], "stars": [5, 9], "plays": [10, 20]})
    assert later.weight.tolist() == [-1, 2]
    history = schema.read_events([{"sku": "1", "event": "return", "date": "02/01/1970"}], need_user=False)
    assert (history.user_ids, history.time.tolist()) == (None, [DAY])
    assert history.weight[0] < 0
    assert schema.event_types[history.kind[0]] == "return"
    assert len(schema.read_events([])) == 0
    with pytest.raises(InputError, match="'Who' or 'user_id'"):
        schema.read_events({"sku": [1]})


def test_ratings_of_an_unknown_scale_are_refused_later():
    with pytest.raises(InputError, match="like_threshold"):
        read(item=[1]).schema.read_events({"user": [1], "item": [1], "rating": [1]})


def test_pairs_keep_every_row_in_order():
    schema = read(item=[1]).schema
    users, items = schema.read_pairs({"user_id": [2, 1, 2], "item_id": ["b", "a", "b"], "rating": ["?", "x", "y"]})
    assert (users.to_list(), items.to_list()) == ([2, 1, 2], ["b", "a", "b"])
    with pytest.raises(InputError, match="row 2"):
        schema.read_pairs({"user_id": [2, None], "item_id": [1, 1]})


def test_a_sparse_matrix_keeps_its_shape():
    dataset = read_dataset(csr_array([[0, 2, 0], [0, 0, 0], [-1, 2, 0]]))
    assert (len(dataset.users), len(dataset.items)) == (3, 3)
    assert [array.tolist() for array in astuple(dataset.feedback)[:3]] == [[0, 1, 1, 3], [1, 0, 1], [1, 0, 1]]


@pytest.mark.parametrize(("size", "n_users"), [(0, 3), (300, 1), (3_000, 40), (450_000, 4_096)])
def test_folding_matches_plain_arithmetic_in_any_order(size, n_users):
    rng = np.random.default_rng(size)
    user, item = rng.integers(0, n_users, size, np.int32), rng.integers(0, 64, size, np.int32)
    weight = rng.choice(np.float32([-1, 0, 0.3, 1, 1, 5]), size)
    events = Events(
        user,
        item,
        weight,
        rng.integers(0, 50, size).astype(float),
        np.full(size, -1, np.int16),
        np.zeros(size, np.uint32),
    )
    found, shuffled = (
        fold(ordered, n_users, 64, np.array([True]), 49.0, 20.0) for ordered in (events, events[rng.permutation(size)])
    )

    counts = (pl.col("weight") > 0) & (pl.col("time") > pl.col("disliked_at").fill_null(-1))
    freshness = 0.5 ** ((49 - pl.col("time")) / 20)
    excess = (pl.col("total") / freshness).log()
    expected = (
        pl.DataFrame({"user": user, "item": item, "weight": weight, "time": events.time})
        .with_columns(disliked_at=pl.when(pl.col("weight") < 0).then("time").max().over("user", "item"))
        .with_columns(total=pl.when(counts).then(pl.col("weight") * freshness), time=pl.when(counts).then("time"))
        .group_by("user", "item")
        .agg(pl.col("total").sum(), pl.col("time").max())
        .with_columns(strength=(freshness * MAX_STRENGTH ** (excess / (excess.abs() + 2))).fill_null(0))
        .sort("user", "item")
    )
    assert np.array_equal(np.repeat(np.arange(n_users), np.diff(found.indptr)), expected["user"])
    assert np.array_equal(found.item, expected["item"])
    assert np.array_equal(found.time, expected["time"].to_numpy(), equal_nan=True)
    np.testing.assert_allclose(found.strength, expected["strength"], rtol=1e-5)
    assert np.array_equal(found.strength, shuffled.strength)


@pytest.mark.parametrize("name", ["order_id", "InvoiceNo", "Invoice", "BASKET_ID", "transactionid"])
def test_a_basket_has_one_hash_in_every_table(name):
    dataset = read(**{name: [17, 17, 5, None]})
    assert dataset.events.basket.tolist() == [xxh32_intdigest(b"17")] * 2 + [xxh32_intdigest(b"5"), 0]
    later = dataset.schema.read_events({"user": [2, 2], "item": [1, 2], "basket_id": ["17", ""]})
    assert later.basket.tolist() == [dataset.events.basket[0], 0]


def test_lines_without_a_customer_count_by_their_order():
    with pytest.warns(DataWarning, match="1 row without"):
        dataset = read(user=[1, None, None, None, None], order_id=["a", "c", "b", "c", None])
    assert (dataset.users.series.to_list(), dataset.events.item.tolist()) == ([1], [0])
    assert (dataset.guest_events.user.tolist(), dataset.guest_events.item.tolist()) == ([1, 0, 1], [1, 2, 3])
