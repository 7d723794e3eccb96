"""The commands that the docs show, run as they stand."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
REAL_DATA = Path(os.environ.get("NVHCF_DATA", ROOT.parent / "shared/data"))
EVENTS = {"ml-100k": 100_000, "ml-1m": 1_000_209, "ml-latest-small": 100_836, "lastfm-2k": 92_834}


def blocks(page, language, heading=""):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text[text.index(heading) :], re.DOTALL)


def commands(block):
    return [shlex.split(line, comments=True)[1:] for line in block.replace("\\\n", "").splitlines()]


def briefly(command):
    return [*command, "--epochs", 1] if command[0] == "train" else command


def test_the_first_session(nvhcf, shop_folder, tmp_path, monkeypatch):
    shutil.copytree(shop_folder, tmp_path / "shop")
    monkeypatch.chdir(tmp_path)
    for command in commands("".join(blocks("cli.md", "sh"))):
        result = nvhcf(*briefly(command))
        assert Path(command[-1]).is_file() if "--out" in command else result.stdout


def test_the_settings_file(nvhcf, tmp_path):
    (config := tmp_path / "settings.toml").write_text(*blocks("cli.md", "toml"))
    (events := tmp_path / "events.csv").write_text(
        "customer,sku,event,date\n1,a,view,2024-01-30\n2,b,purchase,2024-03-15\n"
    )
    (items := tmp_path / "items.csv").write_text("sku,stock\na,0\nb,4\n")
    assert "filter" in nvhcf("inspect", events, "--items", items, "--config", config).stdout


@pytest.mark.parametrize("name", EVENTS)
def test_the_publishers_files_train_as_they_are(nvhcf, tmp_path, monkeypatch, name):
    [command] = commands(blocks("datasets.md", "sh", f"### {name}\n")[0])
    folder = REAL_DATA / name / "original"
    if not (folder / command[1]).is_file():
        pytest.skip(f"NVHCF_DATA has no {name}/original/{command[1]}")
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / name))
    Path().chmod(0o700)  # the copy of a read-only folder is read-only
    assert f"{EVENTS[name]:,}" in nvhcf(*briefly(command)).stderr
    assert len(nvhcf("recommend", command[-1], "--user", 2).stdout.splitlines()) == 11
