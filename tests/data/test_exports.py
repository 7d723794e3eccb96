"""Event logs as shops and analytics tools write them."""

import json
import warnings
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nvhcf.data.dataset import read_dataset
from nvhcf.data.events.rules import end_of_log
from nvhcf.data.schema import Schema
from nvhcf.data.settings import DataSettings
from nvhcf.errors import DataWarning, InputError
from nvhcf.evaluation.tidy import Tidy
from nvhcf.settings import Settings

ROWS = 360
RNG = np.random.default_rng(0)
USER = np.arange(ROWS) // 12 + 1
ITEM = np.concatenate([RNG.choice(30, 12, replace=False) for _ in range(30)]) + 100
ORDER = np.arange(ROWS) // 3
LOG = pl.DataFrame({"user_id": USER, "item_id": ITEM})
TIMES = pl.Series([datetime(2024, 1, 1) + timedelta(hours=7 * int(n)) for n in RNG.permutation(ROWS)])
STARS = pl.Series(RNG.integers(1, 6, ROWS))
YES = pl.Series(RNG.random(ROWS) < 0.3)
BY_ITEM = pl.Series([datetime(2020, 1, 1) + timedelta(days=int(n)) for n in ITEM])
BY_USER = pl.Series([datetime(1950 + int(n) * 3 // 2, 1, 1) for n in USER])


def read(log, users=None, items=None, **options):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return read_dataset(log, users, items, DataSettings(**options))


def roles(dataset):
    return {role: name for role, name in dataset.schema.rules.columns.items() if name and role not in ("user", "item")}


def liked(dataset):
    return dataset.report.liked_pairs


@pytest.fixture(params=["frame", "csv"])
def saved(request, tmp_path):
    def save(frame):
        if request.param == "frame":
            return frame
        frame.write_csv(tmp_path / "log.csv")
        return tmp_path / "log.csv"

    return save


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"t_dat": TIMES.dt.date()}, {"timestamp": "t_dat"}),
        ({part: getattr(TIMES.dt, part)() for part in ("day", "month", "year")}, {"timestamp": "year-month-day"}),
        ({"zork": TIMES.dt.epoch("ms")}, {"timestamp": "zork"}),
        ({"delivered_date": TIMES + timedelta(days=3), "zork": TIMES}, {"timestamp": "zork"}),
        ({"event_date": TIMES.dt.strftime("%Y%m%d"), "event_timestamp": TIMES}, {"timestamp": "event_timestamp"}),
        ({"date": BY_ITEM, "seen_dt": TIMES}, {"timestamp": "seen_dt"}),
        ({"birth_date": BY_USER, "launched": BY_ITEM, "zork": BY_USER}, {}),
        ({"Book-Rating": STARS}, {"rating": "Book-Rating"}),
        ({"rating:float": STARS}, {"rating": "rating:float"}),
        ({"avg_rating": ITEM % 7 / 2 + 1, "rating": ITEM % 7 / 2 + 1, "position": STARS, "is_mobile": YES}, {}),
        ({"weight": ITEM % 3 + 1, "Lineitem quantity": STARS}, {"weight": "Lineitem quantity"}),
        ({"status": pl.lit("wc-completed")}, {"event": "status"}),
        ({"is_click": YES}, {"weight": "is_click"}),
        ({"recommended": YES}, {"rating": "recommended"}),
        ({"zork": YES.replace_strict({True: "Product Viewed", False: "Order Completed"})}, {"event": "zork"}),
    ],
)
def test_roles_are_found_by_what_columns_hold(saved, columns, expected):
    assert roles(read(saved(LOG.with_columns(**columns)))) == expected


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    name=st.text("bcdfgkqvwxz", min_size=4, max_size=8),
    column=st.sampled_from(
        [
            ("timestamp", TIMES),
            ("timestamp", TIMES.dt.epoch("s")),
            ("timestamp", TIMES.dt.strftime("%d.%m.%Y")),
            ("rating", STARS),
            ("rating", STARS * 2),
            ("rating", STARS * 20),
            ("is_click", YES.cast(pl.Int8)),
            ("liked", YES.replace_strict({True: "yes", False: "no"})),
            ("quantity", pl.Series(np.where(STARS == 1, -1, 2))),
        ]
    ),
)
def test_a_column_under_an_unknown_name_reads_the_same_or_is_named(name, column):
    usual, values = column
    expected = read(LOG.with_columns(values.alias(usual))).events
    try:
        found = read(LOG.with_columns(values.alias(name))).events
    except InputError as error:
        assert f"'{name}'" in str(error)  # noqa: PT017
    else:
        np.testing.assert_array_equal([found.weight, found.time], [expected.weight, expected.time])


def test_every_doubt_and_every_bad_column_is_listed_at_once():
    with pytest.raises(InputError, match=r"'a' holds 1 to 5.*--rating-column.*\n.*'b' holds yes or no"):
        read(LOG.with_columns(a=STARS, b=YES))
    assert liked(read(LOG.with_columns(a=STARS, b=YES), rating_column="none")) == ROWS
    with pytest.raises(InputError, match=r"'rating', row 2.*\n.*'date', row 1"):
        read({"user": [1, 2], "item": [1, 1], "rating": ["5", "good"], "date": ["soon", "2024-01-01"]})


def test_a_message_names_the_row_in_its_own_file(tmp_path):
    (tmp_path / "a.csv").write_text("user,item,rating\n1,1,5\n2,1,4\n")
    (tmp_path / "b.csv").write_text("user,item,rating\n,3,1\n3,1,good\n")
    with pytest.raises(InputError, match=r"b\.csv: Column 'rating', row 2: 'good'"):
        read(tmp_path)


def test_an_unclicked_row_is_only_seen(saved):
    log = pl.concat([LOG.with_columns(clicked=YES), LOG.with_columns(clicked=False)])
    assert liked(read(saved(log))) == YES.sum()


def test_a_value_column_is_a_rating_only_in_rating_events(saved):
    log = LOG.with_columns(EVENT_TYPE=YES.replace_strict({True: "rating", False: "watch"}))
    log = log.with_columns(EVENT_VALUE=pl.when(YES).then(STARS).otherwise(STARS / 10))
    assert liked(read(saved(log))) == ROWS - (YES & (STARS < 4)).sum()


@pytest.mark.parametrize(("top", "mark"), [(1, 0), (2, -1), (2, 0)])
def test_a_mark_for_not_rated_is_no_dislike(top, mark):
    log = LOG.with_columns(rating=pl.when(YES).then(STARS * top).otherwise(mark))
    assert liked(read(log)) == ROWS - (YES & (STARS < 4)).sum()
    assert liked(read(log, unrated_value=99)) == (YES & (STARS >= 4)).sum()


def test_a_rare_zero_out_of_ten_is_a_rating():
    assert liked(read(LOG.with_columns(rating=np.arange(ROWS) % 11))) == (np.arange(ROWS) % 11 >= 8).sum()


@pytest.mark.parametrize(
    ("name", "kept", "returned"),
    [
        ("status", "wc-completed", "wc-refunded"),
        ("State", "partially_refunded", "VOIDED"),
        ("is_returned", "no", "yes"),
    ],
)
def test_a_status_on_an_orders_first_line_holds_for_all_its_lines(saved, name, kept, returned):
    status = pl.Series(name, np.where(ORDER % 4 == 0, returned, kept)).set(pl.Series(np.arange(ROWS) % 3 > 0), None)
    log = LOG.with_columns(status, Name=pl.Series([f"#{number}" for number in ORDER]))
    assert liked(read(saved(log))) == ROWS * 3 // 4


@pytest.mark.parametrize(
    ("columns", "is_liked"),
    [
        ({"quantity": [519, -3]}, True),
        ({"quantity": [3, -3]}, False),
        ({"quantity": [519, 3], "event": ["purchase", "refund"]}, True),
        ({"quantity": [519, 1], "event": ["purchase", "dislike"]}, False),
        ({"quantity": [519, 1], "rating": [5, 1]}, False),
        ({"quantity": [519, -3], "rating": [5, None]}, True),
        ({"quantity": [0, 0, 0, 0, 1, 1], "event": ["view"] * 4 + ["purchase", "return"]}, False),
        ({"weight": [519, -3]}, False),
    ],
)
def test_a_return_takes_back_its_quantity(columns, is_liked):
    size = len(next(iter(columns.values())))
    log = {name: [values[0] or 1, *values] for name, values in columns.items()}
    dataset = read(log | {"user": [1] * (size + 1), "item": [0] + [1] * size, "timestamp": TIMES.sort()[: size + 1]})
    assert (dataset.feedback.strength[1] > 0) == is_liked
    rules, events = dataset.schema.rules, dataset.events
    again = {"user": events.user, "item": events.item, "weight": rules.amounts(events.weight, events.kind)}
    again["event"] = [dataset.schema.event_types[kind] if kind >= 0 else None for kind in events.kind]
    np.testing.assert_allclose(dataset.schema.read_events(again).weight, events.weight, rtol=1e-6)


def test_a_schema_of_format_1_reads_as_it_did():
    state = read({"user": [1, 1], "item": [1, 2], "quantity": [1, 1], "stars": [5, 4]}).schema.to_dict()
    for name in ("cleaning", "unrated", "subtracts_returns", "has_quantity", "has_untyped"):
        del state["rules"][name]
    del state["log_columns"], state["users_are_items"]
    schema = Schema.from_dict(json.loads(json.dumps(state)))
    later = {"user": ["undefined"] * 3, "item": [1, 1, 2], "quantity": [519, -3, 1], "stars": [None, None, 0]}
    events = schema.read_events(later).indexed(np.zeros(3), np.array([0, 0, 1]))
    assert events.weight.tolist() == [519, -1, -1]
    assert not schema.feedback(events, 1, 2).strength.any()


def test_items_within_objects_and_lists(tmp_path):
    lines = [
        {"userId": "a", "event": "Product Viewed", "properties": {"product_id": "x"}},
        {"userId": "b", "event": "Order Completed", "properties": {"products": [{"product_id": i} for i in "yz"]}},
    ]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    for table in (path, lines):
        dataset = read(table)
        assert (dataset.events.user.tolist(), dataset.events.weight.tolist()) == ([0, 1, 1], pytest.approx([0.2, 1, 1]))
        assert dataset.schema.read_events(table).item_ids.to_list() == ["x", "y", "z"]
    orders = [{"user": 1, "lines": [{"ref": 7, "qty": 2}, {"ref": 8, "qty": -2}]}]
    assert read(orders, item_column="lines.ref").events.weight.tolist() == [1, -1]


@pytest.mark.parametrize(("side", "stand_in"), [("user", 0), ("user", "guest"), ("item", "(not set)"), ("item", 0)])
def test_a_stand_in_is_no_id(saved, side, stand_in):
    log = LOG.with_columns(pl.when(YES).then(pl.lit(stand_in)).otherwise(f"{side}_id").alias(f"{side}_id"))
    with pytest.warns(DataWarning, match=f"as no {side}|rows without"):
        dataset = read_dataset(saved(log))
    assert len(dataset.events) == ROWS - YES.sum()
    assert len(read(saved(log), **{f"{side}_placeholders": "none"}).events) == ROWS


def test_an_ordinary_customer_0_is_a_customer():
    assert len(read(LOG.with_columns(pl.col("user_id") - 1)).events) == ROWS


def test_a_log_in_which_nobody_has_two_items_is_refused():
    log = LOG.with_columns(user_id=np.arange(ROWS))
    with pytest.raises(InputError, match=r"'user_id' has two different items.*--user-column"):
        read(log)
    assert liked(read(log, user_column="user_id")) == ROWS


def test_users_who_are_the_items_are_noticed():
    follows = {"follower": USER, "followee": ITEM - 99}
    assert read(follows, user_column="follower", item_column="followee").schema.users_are_items
    assert read({"user": [f"u{n}" for n in USER], "item": [f"u{n}" for n in ITEM - 99]}).schema.users_are_items
    assert not read({"user_id": USER, "item_id": ITEM - 99}).schema.users_are_items


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"user_id": "undefined"}, "stands for no user"),
        ({"item_id": "4.00638E+12"}, "a spreadsheet has rounded"),
        ({"event": "poke"}, "without a weight"),
        ({"rating": 7}, "from -1 to 5"),
    ],
)
def test_an_event_that_would_spoil_a_training_is_refused(event, message):
    schema = read(LOG.with_columns(rating=STARS)).schema
    schema.check_events([{"user_id": "visitor", "item_id": 100, "event": "purchase", "rating": 5}])
    with pytest.raises(InputError, match=message):
        schema.check_events([{"user_id": 1, "item_id": 100} | event])


@pytest.mark.parametrize("years", [1, 20])
@pytest.mark.parametrize("scatter", [0, 70])
def test_dates_far_ahead_do_not_move_the_end_of_a_log(years, scatter):
    year = 365 * 86_400
    real = np.linspace(-years * year, 0, 10_000)
    ahead = 3 * year + np.linspace(0, scatter * year, 20)
    assert -0.002 * years * year < end_of_log(np.append(real, ahead), 30 * 86_400) <= 0


ITEMS = pl.DataFrame({"item_id": np.arange(100, 130)}).with_columns(
    description=pl.format("a {} thing, size {}", pl.col("item_id") % 4, pl.col("item_id") % 3),
    price=pl.col("item_id") % 13 + 0.5,
)
USERS = pl.DataFrame({"user_id": np.arange(1, 31), "country": ["DE", "FR", "IT"] * 10})
ORDERS = LOG.with_columns(order_id=ORDER, date=TIMES.gather(ORDER))
EXPORT = (
    ORDERS.join(ITEMS, on="item_id", maintain_order="left")
    .join(USERS, on="user_id", maintain_order="left")
    .with_columns(
        payment=pl.Series(RNG.choice(["card", "cash"], ROWS)[ORDER]),
        email=pl.format("{}@example.com", "user_id"),
        total=pl.col("price") * 2,
    )
)


def test_one_export_reads_as_its_three_tables(saved):
    export, tables = read(saved(EXPORT)), read(ORDERS, USERS, ITEMS)
    for found, expected in ((export.item_rows, tables.item_rows), (export.user_rows, tables.user_rows)):
        assert found.table.equals(expected.table)
        assert (found.matrix != expected.matrix).nnz == 0
    named = read(saved(EXPORT), item_columns=["Price"], user_columns="none")
    assert (named.item_rows.table.columns, named.user_rows.table.columns) == (["price"], [])


def test_a_later_log_describes_its_new_items():
    dataset = read(EXPORT)
    later = EXPORT.head(2).with_columns(item_id=pl.Series([100, 777]), price=9.5)
    rows = dataset.schema.read_features(dataset.schema.new_in_log(later, "item", dataset.items), "item")
    assert (rows.ids.to_list(), rows.table["price"].to_list()) == ([777], [9.5])


@pytest.mark.parametrize("copy", [EXPORT, EXPORT.select("user_id", "item_id", "country", "price"), EXPORT.tail(100)])
def test_the_log_given_as_a_feature_table_tells_nothing_of_other_rows(copy):
    tidy = Tidy.read(EXPORT, copy, copy, Settings())
    assert tidy.tables.users is tidy.tables.items is None
    assert (tidy.settings.item_columns, tidy.settings.user_columns) == (("description", "price"), ("country",))
    assert read(ORDERS, copy, copy).user_rows.table.columns == ["country"]


def test_columns_of_the_log_that_vary_within_an_id_are_no_feature_table():
    tidy = Tidy.read(EXPORT, EXPORT.select("user_id", "description"), EXPORT.select("item_id", "country"), Settings())
    assert tidy.tables.users is tidy.tables.items is None


def test_tidy_tables_give_the_data_of_the_export_and_a_schema_for_it():
    export = EXPORT.rename({"user_id": "Customer ID", "date": "t_dat"}).with_columns(product_qty=STARS)
    export = export.with_columns(pl.when(pl.col("order_id") % 10 > 0).then("Customer ID"))
    expected, tidy = read(export), Tidy.read(export, None, None, Settings())
    found = tidy.dataset(tidy.tables)
    for events in ("events", "guest_events"):
        np.testing.assert_equal(vars(getattr(found, events)), vars(getattr(expected, events)))
    assert found.item_rows.table.equals(expected.item_rows.table)
    later = export.tail(3)
    assert found.schema.read_events(later).time.tolist() == expected.events.time[-3:].tolist()
