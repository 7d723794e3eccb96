import gzip
import io
import shutil

import polars as pl
import pytest

import nvhcf as library
from nvhcf.cli.files import tables_in, write_tables
from nvhcf.data.shop import Shop

QUICK = ("--epochs", 2)


@pytest.fixture(scope="module")
def lists_from(nvhcf, tmp_path_factory):
    """Train briefly on the given data, and return everyone's recommendations."""

    def run(*data):
        path = tmp_path_factory.mktemp("trained") / "model.nvhcf"
        nvhcf("train", *data, *QUICK, "--out", path)
        return nvhcf("recommend", path, "--all", "-k", 3).stdout.splitlines()

    return run


@pytest.fixture(scope="module")
def clean_lists(lists_from, shop_folder):
    return lists_from(shop_folder)


def test_train_says_what_it_read_on_standard_error(nvhcf, shop_folder, tmp_path):
    result = nvhcf("train", shop_folder, *QUICK, "--out", tmp_path / "shop.nvhcf")
    assert result.stdout == ""
    assert "9,000" in result.stderr
    assert "shop.nvhcf" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["shop.nvhcf"]


def test_a_folder_is_its_three_tables(lists_from, clean_lists, shop_folder):
    events, users, items = (shop_folder / f"{name}.csv" for name in ("interactions", "users", "items"))
    assert lists_from(events, "--users", users, "--items", items) == clean_lists
    assert lists_from(events) != clean_lists


def test_a_model_and_its_checkpoint_are_no_tables_of_their_folder(tmp_path):
    for name in ("interactions.csv", "items.csv", "items.nvhcf", "items.nvhcf.checkpoint", "users.nvhcf.checkpoint"):
        (tmp_path / name).touch()
    assert [path.name for path in tables_in(tmp_path).values()] == ["interactions.csv", "items.csv"]


def test_several_item_files_are_one_table(lists_from, clean_lists, shop_folder, tmp_path):
    items = pl.read_csv(shop_folder / "items.csv")
    items.drop("price", "tags").write_csv(first := tmp_path / "catalogue.csv")
    items.select("item_id", "price", "tags").reverse().write_csv(second := tmp_path / "prices.csv")
    assert lists_from(shop_folder, "--items", first, "--items", second) == clean_lists


def test_options_override_the_settings_file(lists_from, clean_lists, shop_folder, tmp_path):
    (config := tmp_path / "settings.toml").write_text("seed = 5\n")
    assert lists_from(shop_folder, "--config", config) == lists_from(shop_folder, "--seed", 5) != clean_lists
    assert lists_from(shop_folder, "--config", config, "--seed", 0) == clean_lists


def test_paper_is_the_librarys_paper_model(lists_from, shop_folder):
    tables = (shop_folder / f"{name}.csv" for name in ("interactions", "users", "items"))
    expected = library.NVHCF.paper(epochs=2).fit(*tables).recommend(k=3)
    lists = pl.read_csv(io.StringIO("\n".join(lists_from(shop_folder, "--paper"))))
    assert lists.drop("score").rows() == expected.drop("score").rows()


def as_csv(table, **dialect):
    return table.write_csv(**dialect)


VARIANTS = {
    "excel utf-8": (".csv", lambda table: as_csv(table, line_terminator="\r\n").encode("utf-8-sig")),
    "unicode text": (".txt", lambda table: as_csv(table, separator="\t").encode("utf-16")),
    "decimal commas": (".csv", lambda table: as_csv(table, separator=";", decimal_comma=True).encode("cp1252")),
    "title and gaps": (".csv", lambda table: f"Shop export\n\n{as_csv(table)}\n\n".encode()),
    "trailing separator": (".csv", lambda table: as_csv(table, line_terminator=",\n").encode()),
    "all quoted": (".csv", lambda table: as_csv(table, quote_style="always").encode()),
    "capital headers": (".csv", lambda table: as_csv(table.rename(str.upper)).encode()),
    "ids as floats": (".csv", lambda table: as_csv(table.with_columns(pl.col("^.*_id$").cast(float))).encode()),
    "gzip": (".csv.gz", lambda table: gzip.compress(as_csv(table).encode())),
    "json lines": (".jsonl", lambda table: table.write_ndjson().encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them_give_the_clean_lists(lists_from, clean_lists, shop_folder, tmp_path, variant):
    suffix, save = VARIANTS[variant]
    for clean in shop_folder.iterdir():
        (tmp_path / clean.name).with_suffix(suffix).write_bytes(save(pl.read_csv(clean)))
    assert lists_from(tmp_path) == clean_lists


def test_parquet_gives_the_lists_of_csv(lists_from, clean_lists, small_shop, tmp_path):
    write_tables(small_shop, tmp_path, ".parquet")
    assert lists_from(tmp_path) == clean_lists


def test_awkward_ids_survive_csv_save_and_load(nvhcf, tmp_path):
    ids = ["0", str(2**63 - 1), "007", "7", "NA", "a/é", "10"]
    rows = [(user, ids[(row + step) % len(ids)]) for row, user in enumerate(ids) for step in range(3)]
    pl.DataFrame(rows, schema=["user_id", "item_id"], orient="row").write_csv(tmp_path / "events.csv")
    nvhcf("train", tmp_path / "events.csv", *QUICK, "--out", tmp_path / "m")
    output = nvhcf("recommend", tmp_path / "m", *(f"--user={user}" for user in ids)).stdout
    lists = pl.read_csv(io.StringIO(output), infer_schema=False)
    assert lists["user_id"].unique(maintain_order=True).to_list() == ids
    assert set(lists.select("user_id", "item_id").rows()) == {(user, item) for user in ids for item in ids} - set(rows)


def test_hash_seed_and_row_order_change_nothing(nvhcf, nvhcf_process, small_shop, tmp_path):
    outputs = []
    for seed in (1, 2):
        (folder := tmp_path / str(seed)).mkdir()
        write_tables(Shop(*(table.sample(fraction=1, shuffle=True, seed=seed) for table in small_shop)), folder, ".csv")
        nvhcf_process("train", folder, *QUICK, "--out", folder / "m", PYTHONHASHSEED=str(seed))
        outputs.append(nvhcf("recommend", folder / "m", "--all").stdout.splitlines())
    assert len(outputs[0]) > 5000
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("out", ["absent/shop.nvhcf", "file/shop.nvhcf", "."])
def test_an_unwritable_output_is_found_before_the_data_is_read(refusal, tmp_path, out):
    (tmp_path / "file").touch()
    assert "Cannot write" in refusal("train", "absent.csv", "--out", tmp_path / out)


@pytest.mark.parametrize(
    ("arguments", "out"),
    [
        (["data"], "data/items.csv"),
        (["data", "--items", "data/users.csv"], "data/items.csv"),
        (["data/interactions.csv"], "data/../data/interactions.csv"),
        (["data/inter*.csv"], "data/interactions.csv"),
        (["data/interactions.csv", "--users", "data/users.csv"], "data/users.csv"),
        (["data/interactions.csv", "--users", "data"], "data/users.csv"),
        (["data/interactions.csv", "--config", "data/users.csv"], "data/users.csv"),
    ],
)
def test_an_input_is_never_overwritten(refusal, shop_folder, tmp_path, monkeypatch, arguments, out):
    data = shutil.copytree(shop_folder, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    assert "input" in refusal("train", *arguments, "--out", out)
    assert all(path.read_bytes() == (shop_folder / path.name).read_bytes() for path in data.iterdir())


def test_bad_data_leaves_the_previous_model(refusal, tmp_path):
    (events := tmp_path / "events.csv").write_text("user_id,item_id,weight\n1,2,1\n1,3,lots\n")
    (out := tmp_path / "shop.nvhcf").write_text("last night's")
    message = refusal("train", events, "--out", out)
    assert all(part in message for part in ("events.csv", "weight", "lots"))
    assert out.read_text() == "last night's"
