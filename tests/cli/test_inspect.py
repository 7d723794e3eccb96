import shutil

import pytest

from nvhcf.data.dataset import read_dataset
from nvhcf.data.settings import DataSettings

EVENTS = "who,what,event\n1,a,view\n1,b,buy\n2,a,buy\n2,c,return\n"


@pytest.fixture
def events(tmp_path):
    (path := tmp_path / "events.csv").write_text(EVENTS)
    return path


def test_inspect_prints_the_librarys_report(nvhcf, shop_folder):
    tables = (shop_folder / f"{name}.csv" for name in ("interactions", "users", "items"))
    assert nvhcf("inspect", shop_folder).stdout == f"{read_dataset(*tables, DataSettings()).report}\n"


def test_options_and_the_settings_file_say_the_same(nvhcf, events, tmp_path):
    (config := tmp_path / "settings.toml").write_text(
        'user_column = "who"\nitem_column = "what"\nseed = 3\n[event_weights]\nview = 0.5\nbuy = 7\nreturn = -1\n'
    )
    columns = ["--user-column", "who", "--item-column", "what"]
    report = nvhcf("inspect", events, "--config", config).stdout
    assert report == nvhcf("inspect", events, *columns, "--event-weights", "view=0.5, buy=7,return=-1").stdout
    repeated = [f"--event-weights={pair}" for pair in ("view=0.5", "buy=7", "return=-1")]
    assert report == nvhcf("inspect", events, *columns, *repeated).stdout
    assert report != nvhcf("inspect", events, "--config", config, "--event-weights", "view=1,buy=2,return=0").stdout


def test_a_file_without_a_header_takes_names(nvhcf, refusal, tmp_path):
    (path := tmp_path / "log.dat").write_text("1::10::5\n1::11::2\n2::10::4\n")
    assert "--event-header" in refusal("inspect", path)
    assert "stars" in nvhcf("inspect", path, "--event-header", "user, item, stars").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--user-column"),
        (["--user-column", "whom"], "whom"),
        (["--event-weights", "view"], "NAME=VALUE"),
        (["--event-weights", "view=1,view=2"], "once"),
        (["--event-weights", "view=lots"], "event_weights"),
        (["--item-types", "zip=postcode"], "category"),
        (["--half-life-days", 0], "half_life_days"),
        (["--config", "absent.toml"], "absent.toml"),
    ],
)
def test_a_mistake_gets_one_message(refusal, events, arguments, cause):
    assert cause in refusal("inspect", events, *arguments)


@pytest.mark.parametrize(("text", "cause"), [('user_colum = "who"', "user_colum"), ("seed = ", "settings.toml")])
def test_a_mistake_in_the_settings_file_is_named(refusal, events, tmp_path, text, cause):
    (config := tmp_path / "settings.toml").write_text(text)
    assert cause in refusal("inspect", events, "--config", config)


def test_a_folder_with_two_readings_is_refused(refusal, shop_folder, tmp_path):
    folder = shutil.copytree(shop_folder, tmp_path / "shop")
    shutil.copy(folder / "interactions.csv", folder / "interactions-2.csv")
    assert "interactions-2.csv" in refusal("inspect", folder)


def test_a_folder_of_parts_is_one_log(nvhcf, small_shop, tmp_path):
    for number, part in enumerate(small_shop.events.iter_slices(4000)):
        part.write_csv(tmp_path / f"interactions-{number}.csv")
    assert "9,000" in nvhcf("inspect", tmp_path).stdout
