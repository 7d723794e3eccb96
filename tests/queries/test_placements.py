"""Named lists with standing rules."""

import copy
import io
import random
from collections import Counter

import polars as pl
import pytest

from nvhcf import DataWarning, InputError, Placements
from nvhcf.runtime.batches import placement_batches
from nvhcf.runtime.kinds import KINDS

ALWAYS = """
[always]
where = { in_stock = true, price = { lt = 90 } }
exclude = [1, "2", "POSTAGE"]
max_per = { brand = 3 }
"""
SHOP = f"""{ALWAYS}
[placements.email]
kind = "for_you"
k = 4
where = {{ genre = ["A", "B"] }}
pin = {{ 1 = 3 }}
columns = ["genre"]
control = {{ share = 0.2, kind = "trending" }}

[placements.product]
kind = "together"
k = 6
"""


@pytest.fixture
def read(tmp_path):
    def placements(text):
        (tmp_path / "placements.toml").write_text(text, encoding="utf-8-sig")
        return Placements.from_toml(tmp_path / "placements.toml")

    return placements


def random_rules(rng):
    """Most of them try to bring in what `ALWAYS` forbids."""
    rules = {
        "k": rng.randint(1, 40),
        "offset": rng.randint(0, 3),
        "where": rng.choice([{"in_stock": [True, False]}, {"price": {"gt": 50}}, {"genre": {"not": "A"}}]),
        "exclude": rng.sample(range(180), 3),
        "max_per": {rng.choice(["brand", "Brand", "genre"]): rng.randint(2, 50)},
        "boost": [{"where": rng.choice([{"in_stock": False}, {"brand": "brand 0"}]), "by": 1e6}],
        "pin": dict(enumerate(rng.sample([1, 2, 7, 14, 13, 18, 19, 20, 36, 37], 7), 1)),
        "diversity": rng.random(),
        "popularity_penalty": rng.random(),
        "explore": 3,
        "seed": rng.randrange(99),
    }
    return {name: value for name, value in rules.items() if rng.random() < 0.5}


@pytest.mark.parametrize("kind", KINDS)
def test_no_list_breaks_an_always_rule(default, catalogue, read, kind):
    placements, rng = read(ALWAYS), random.Random(kind)
    fit = catalogue.filter("in_stock", pl.col("price") < 90, ~pl.col("item_id").is_in([1, 2]))
    brands, listed = dict(fit.select(pl.col("item_id").cast(str), "brand").rows()), 0
    for _ in range(15):
        rules, users = random_rules(rng), [rng.randrange(450), 999]
        inputs = {"items": [*range(rng.randint(60, 180)), *(["POSTAGE", "new"] if kind == "rerank" else [])]}
        if kind in ("similar", "together"):
            lists = placements.plan(kind, **rules).run(default, item=rng.randrange(180), **inputs)
            lists = lists.with_columns(user_id=0)
        else:
            inputs["basket"] = {"user_id": users, "item_id": [4, 5]} if kind == "basket" else None
            lists = pl.concat(placement_batches(default, placements, kind, users, **inputs, **rules))
        for own in lists.partition_by("user_id"):
            items = own["item_id"].cast(str).to_list()
            assert set(items) <= brands.keys()
            assert len(set(items)) == len(items)
            assert all(count <= 3 for brand, count in Counter(map(brands.get, items)).items() if brand)
            listed += len(items)
    assert listed > 30


def test_a_request_narrows_a_placement_and_replaces_its_length(default, read):
    placements = read(SHOP)
    user = next(user for user in range(99) if not placements.in_control("email", user))
    lists = placements.plan("email", user, k=7, where={"genre": ["A", "C"]}).run(default, [user], item=6)
    assert lists["genre"].to_list() == ["A"] * 7
    assert lists["item_id"][0] == 3
    assert 6 not in lists["item_id"]
    with pytest.raises(InputError, match="needs an item"):
        placements.plan("product").run(default)


def test_the_control_group_is_fixed_by_the_user(read):
    placements = read(SHOP)
    control = [user for user in range(5000) if placements.in_control("email", user)]
    assert len(control) == pytest.approx(1000, abs=90)
    assert control[:4] == [3, 4, 5, 12]  # a release that moved them would spoil every running test
    assert placements.plan("email", f"{control[0]}.0")[:2] == ("trending", True)
    assert placements.plan("email", None)[:2] == ("for_you", False)


def test_a_batch_gives_each_user_the_list_of_their_group(default, nvhcf, read, tmp_path):
    placements = read(SHOP)
    default.save(tmp_path / "m.nvhcf")
    options = ["--placements", tmp_path / "placements.toml", "--placement"]
    printed = nvhcf("recommend", tmp_path / "m.nvhcf", "--all", *options, "email", "--details").stdout
    lists = pl.read_csv(io.StringIO(printed))
    assert len(lists) == 4 * 450
    for user in range(20):
        plan, own = placements.plan("email", user), lists.filter(user_id=user)
        assert own["item_id"].equals(plan.run(default, [user])["item_id"])
        assert own["control"].to_list() == [plan.control] * 4
    together = pl.read_csv(io.StringIO(nvhcf("similar", tmp_path / "m.nvhcf", "-i", 4, *options, "product").stdout))
    assert together["similar_id"].equals(placements.plan("product").run(default, item=4)["item_id"])


def test_a_later_change_of_the_catalogue_does_not_fail_a_standing_rule(default, read):
    placements, model = read('[always]\nwhere = { genre = { not = "gone" } }'), copy.deepcopy(default)
    model.update(item_features={"item_id": 0, "genre": "Gone"})
    assert len(model.trending(always=placements.always)) == 10
    with pytest.raises(InputError, match=r"\[always\].*it has 'Gone'"):
        placements.check(model)


def test_unknown_ids_are_pointed_out_at_the_check(default, read):
    with pytest.warns(DataWarning, match="POSTAGE"):
        read(SHOP).check(default)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("[always", "placements.toml: Expected"),
        ("[placement.a]\nkind = 'similar'", "'placement', where"),
        ("always = 1", "must be a table"),
        ("[always]\nk = 3", r"\[always\]: There is no option 'k'"),
        ("[always]\nwhere = { stock = true }", r"\[always\].*no item column 'stock'"),
        ("[placements.a]\nk = 3", r"\[placements.a\]: kind must be one of"),
        ("[placements.'a/b']\nkind = 'similar'", "A name has"),
        ("[placements.a]\nkind = 'similar'\nmax_pre = { brand = 1 }", "Did you mean 'max_per'"),
        ("[placements.a]\nkind = 'similar'\nbuy_again = true", "made for a user"),
        ("[placements.a]\nkind = 'similar'\ndays = 7", "days is for"),
        ("[placements.a]\nkind = 'for_you'\ncontrol = { share = 10 }", "between 0 and 1"),
        ("[placements.a]\nkind = 'for_you'\ncontrol = { share = 0.1, kind = 'similar' }", "needs an item"),
        ("[placements.a]\nkind = 'for_you'\ncolumns = ['nmae']", r"\[placements.a\].*'nmae'"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_place(default, read, text, message):
    with pytest.raises(InputError, match=message):
        read(text).check(default)
