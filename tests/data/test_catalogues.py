"""Tables of items as shops write them."""

import json

import numpy as np
import polars as pl
import pytest

from nvhcf.data.dataset import read_dataset
from nvhcf.data.settings import DataSettings
from nvhcf.errors import DataWarning, InputError

N = 24
KINDS = ["garden", "kitchen", "camping"] * 8


def read(items, logged=range(N), **options):
    log = {"user_id": [1] * len(logged), "item_id": list(logged)}
    return read_dataset(log, None, items, DataSettings(**options))


def stored(dataset):
    return pl.DataFrame([dataset.item_rows.ids, *dataset.item_rows.table])


def with_variants(variants):
    """A product's values are on its first row. The last row of each holds only an image."""
    rows = []
    for n in range(N):
        rows.append({"Handle": f"p{n}", "Type": KINDS[n], "Variant SKU": f"S{n}", "Variant Price": 20, "Image": "a"})
        rows += [{"Handle": f"p{n}", "Variant SKU": f"S{n}-L", "Variant Price": 30}] * (n < variants)
        rows += [{"Handle": f"p{n}", "Image": "b"}] * (n == 0)
    return rows


@pytest.mark.parametrize("variants", [1, N])
def test_products_with_variants_are_keyed_either_way(variants):
    by_sku = stored(read(with_variants(variants), ["S0-L", *(f"S{n}" for n in range(N))]))
    assert by_sku.filter(item_id="S0-L").select("Type", "Variant Price").row(0) == ("garden", 30)
    assert by_sku["Type"].to_list() == [KINDS[int(handle[1:])] for handle in by_sku["Handle"]]
    by_handle = stored(read(with_variants(variants), [f"p{n}" for n in range(N)]))
    assert by_handle.filter(item_id="p0").select("Type", "Variant Price").row(0) == ("garden", 25)


def test_variations_that_name_their_parent():
    parents = [{"ID": n, "Category": KINDS[n]} for n in range(N)]
    variations = [{"ID": 100 + n, "Parent": f"id:{n}", "Price": n + 0.5} for n in range(N)]
    for logged in (range(N), range(100, 100 + N)):
        table = stored(read(parents + variations, logged))
        assert table["item_id"].to_list() == list(logged)
        assert table.select("Category", "Price").row(1) == ("kitchen", 1.5)


def test_a_long_table_gives_a_column_for_each_property():
    rows = [(n, name, str(value), 1) for n in range(N) for name, value in (("genre", KINDS[n]), ("available", n % 2))]
    table = pl.DataFrame([*rows, (0, "available", "1", 2)], ["itemid", "property", "value", "timestamp"], orient="row")
    dataset = read(table)
    assert stored(dataset).row(0, named=True) == {"item_id": 0, "available": True, "genre": "garden"}
    later = dataset.schema.read_features({"itemid": 5, "property": "genre", "value": "toys"}, "item")
    assert (later.table["genre"][0], later.absent) == ("toys", ("available",))


@pytest.mark.parametrize("write", [json.dumps, repr, lambda value: value])
def test_objects_in_cells_become_columns(write):
    cells = {
        "genres": [write([{"name": kind}, {"name": "it's"}]) for kind in KINDS],
        "details": [write({"size": {"width": n}, "specs": [{"name": "Colour", "value": "red"}]}) for n in range(N)],
        "categories": [write([["Home", kind], ["Sale"]]) for kind in KINDS],
        "description": [write([f"A fine thing for the {kind}, [new].", "It lasts for years."]) for kind in KINDS],
    }
    assert stored(read({"id": range(N)} | cells)).row(1, named=True) == {
        "item_id": 1,
        "categories": ["Home", "kitchen", "Sale"],
        "description": "A fine thing for the kitchen, [new]. It lasts for years.",
        "details.size.width": 1,
        "details.specs.Colour": ["red"],
        "genres.name": ["kitchen", "it's"],
    }


@pytest.mark.parametrize("nested", [True, False])
def test_thousands_of_sparse_keys_share_a_column(tmp_path, nested):
    keys = [{"brand": KINDS[n % N], f"key{n}": 1, f"key{n + 1}": 1} for n in range(2_000)]
    rows = [{"id": n} | ({"more": own} if nested else own) for n, own in enumerate(keys)]
    (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    dataset = read(tmp_path / "items.jsonl")
    assert dataset.item_rows.table.width <= 102
    assert dataset.item_rows.table["more.other"][900].to_list() == ["key900=1", "key901=1"]
    later = dataset.schema.read_features([{"id": 1, "more": {"key900": 1}}], "item")
    assert later.table["more.other"].to_list() == [["key900=1"]]


@pytest.mark.parametrize(
    ("path", "levels"),
    [
        ("Home/{}", {"Home", "garden", "Home/garden"}),
        ("home.{}", {"home", "garden", "home.garden"}),
        ("Home, Garden & DIY > {}", {"Home, Garden & DIY", "garden"}),
        ("Home > {}, Home > Sale", {"Home", "garden", "Sale"}),
    ],
)
def test_a_category_path_gives_its_levels(path, levels):
    assert set(stored(read({"id": range(N), "category": list(map(path.format, KINDS))}))["category"][0]) == levels


def test_codes_that_look_like_numbers_are_categories():
    codes = np.arange(N) % 6 + 250
    names = {"product_type_no": "category", "department": "category", "categoryid": "category", "pages": "number"}
    report = read({"id": range(N)} | dict.fromkeys(names, codes)).schema.item_encoder.report
    assert {column.name: column.type for column in report} == names


def test_a_table_from_another_numbering_is_refused():
    logged = np.random.default_rng(0).choice(2_000, 200, replace=False).tolist()
    with pytest.raises(InputError, match=r"by chance.*--item-key"):
        read({"id": range(200), "kind": ["a", "b"] * 100}, logged)
    with pytest.raises(InputError, match=r"'id', 'ref' could hold"):
        read({"id": range(200), "ref": logged}, logged)
    with pytest.warns(DataWarning, match="Only 20 of"):
        read({"id": logged[:20], "kind": ["a", "b"] * 10}, logged)


def test_a_message_names_the_file_the_row_and_the_id_once(tmp_path):
    prices = ["call us", *(f"{n}.5" for n in range(N - 1))]
    pl.DataFrame({"id": range(N)[::-1], "price": prices, "kg": prices[::-1]}).write_csv(path := tmp_path / "items.csv")
    with pytest.warns(DataWarning) as caught:
        read(path)
    assert [str(warning.message).partition(" is not")[0] for warning in caught] == [
        f"{path}: Column 'kg', row 24 (id 0): 'call us'",
        f"{path}: Column 'price', row 1 (id 23): 'call us'",
    ]
    with pytest.raises(InputError, match=r"'kg', row 24 \(id 0\).*\n.*items.csv: Column 'price', row 1 \(id 23\)"):
        read(path, item_types={"price": "number", "kg": "number"})
