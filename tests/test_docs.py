"""The examples of every page run as they stand, and every link leads somewhere.

A page is one session, from top to bottom, in a folder with `shop/`, `shop.nvhcf`, `today.csv` and `new-items.csv`.
Its `python` blocks share their names, and a `toml` block must hold valid settings, or placements, which become
`placements.toml`. An `sh` block runs line by line, or whole if it starts with `#!`.
`nvhcf serve` gets a free port, which stands in for `localhost:8000` from then on.
A block that cannot run here has `<!-- needs WHAT -->` on the line above it. Its syntax and options are still checked.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.main import get_command

from nvhcf import Placements, Settings
from nvhcf.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
FENCE = re.compile(r"^(?:<!-- needs ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NOT_RUN = "pip", "make", "pytest", "python", "torchrun"  # they install, or take minutes
BRIEFLY = {"train": ["--epochs", 1], "evaluate": ["--epochs", 1], "tune": ["--epochs", 1, "--trials", 2]}
PUBLISHED_EVENTS = {"ml-100k": 100_000, "ml-1m": 1_000_209, "ml-latest-small": 100_836, "lastfm-2k": 92_834}


class Block(NamedTuple):
    needs: str
    language: str
    text: str

    def lines(self):
        joined = self.text.replace("\\\n", "").splitlines()
        return [line for line in joined if shlex.split(line, comments=True)]


def blocks(page):
    return [Block(*found) for found in FENCE.findall(PAGES[page].read_text(encoding="utf-8"))]


def prose(path):
    return FENCE.sub("", path.read_text(encoding="utf-8"))


class Session:
    """A reader's terminal and interpreter. A plain `nvhcf` command runs in this process, which saves its start-up."""

    def __init__(self, nvhcf, stack):
        self.nvhcf, self.stack, self.names, self.address = nvhcf, stack, {}, None

    def run(self, block):
        if block.language == "python":
            if "LightFM(" in block.text:
                pytest.importorskip("lightfm")
            exec(block.text, self.names)
        elif block.language == "toml" and re.search(r"^\[(always|placements)", block.text, re.MULTILINE):
            Path("placements.toml").write_text(block.text, encoding="utf-8")
            Placements.from_toml("placements.toml")
        elif block.language == "toml":
            Settings(**tomllib.loads(block.text))
        elif block.language == "sh" and block.text.startswith("#!"):
            self.shell(block.text)
        elif block.language == "sh":
            for line in block.lines():
                self.command(line)

    def command(self, line):
        program, *arguments = shlex.split(line, comments=True)
        if program in NOT_RUN:
            return None
        if program == "nvhcf" and arguments[0] == "serve":
            return self.serve([word for word in arguments if word != "&"])
        if program == "nvhcf" and not {"|", ">", "&&", "||"} & set(arguments):
            return self.nvhcf(*arguments, *BRIEFLY.get(arguments[0], []))
        return self.shell(line)

    def serve(self, arguments):
        self.stack.close()  # a journal has one server
        command = [sys.executable, "-m", "nvhcf", *arguments, "--port", "0"]
        server = self.stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8"))
        self.stack.callback(server.kill)
        said = ""
        while not (address := re.search(r"http://(\S+)", said)):
            line = server.stderr.readline()
            assert line, said
            said += line
        self.address = address[1]

    def shell(self, script):
        if "curl" in script:
            assert self.address, "The page has started no server."
            script, found = re.subn(r"(localhost|127\.0\.0\.1):8000", self.address, script)
            assert found, "An example may ask only the page's own server."
            script = f'curl() {{ command curl --noproxy "*" --fail-with-body "$@"; }}\n{script}'
        done = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], capture_output=True, encoding="utf-8")
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"


@pytest.fixture
def session(nvhcf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("Mark this block as needing the network."))
    for key in ("NVHCF_API_KEY", "NVHCF_READ_KEY"):
        monkeypatch.delenv(key, raising=False)
    with ExitStack() as stack:
        yield Session(nvhcf, stack)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, session, shop_folder, shop_model):
    shutil.copytree(shop_folder, "shop")
    shutil.copy(shop_model, "shop.nvhcf")
    Path("today.csv").write_text("user_id,item_id\n42,1\n")
    Path("new-items.csv").write_text("item_id,name,genre\n9001,Alder Pro Tent,Camping\n")
    for block in blocks(page):
        assert block.language, f"Name the language of this block:\n{block.text}"
        if not block.needs:
            session.run(block)
        elif block.language == "python":
            compile(block.text, page, "exec")


@pytest.mark.parametrize("name", PUBLISHED_EVENTS)
def test_the_publishers_files_train_as_they_are(name, published, session, monkeypatch):
    [[line]] = [block.lines() for block in blocks("datasets.md") if block.needs == f"the files of {name}"]
    _, _, log, *_, model = shlex.split(line)
    if not ((folder := published(name)) / log).is_file():
        pytest.skip(f"NVHCF_DATA has no {name}/original/{log}")
    monkeypatch.chdir(shutil.copytree(folder, name))
    Path().chmod(0o700)  # the copy of a read-only folder is read-only
    assert f"{PUBLISHED_EVENTS[name]:,}" in session.command(line).stderr
    assert len(session.nvhcf("recommend", model, "--user", 2).stdout.splitlines()) == 11


@pytest.mark.parametrize("page", PAGES)
def test_every_command_that_is_shown_has_those_options(page):
    text, commands = PAGES[page].read_text(encoding="utf-8").replace("\\\n", ""), get_command(app).commands
    for name, rest in re.findall(r"\bnvhcf ([a-z]+) ([^`|#;&\n]*)", text):
        if options := set(re.findall(r"(?<!\S)--[a-z-]+", rest)) - {"--help"}:
            assert options <= {flag for each in commands[name].params for flag in each.opts + each.secondary_opts}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(PAGES[page])):
        target = PAGES[page].parent / (file or page)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_source_files_that_are_named_exist(page):
    for path in re.findall(r"\b\w+/[\w/]+\.py\b", PAGES[page].read_text(encoding="utf-8")):
        assert (ROOT / path).is_file() or (ROOT / "src/nvhcf" / path).is_file(), path


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\(docs/([\w-]+\.md)", prose(ROOT / "README.md"))
    assert set(linked) == {page.name for page in ROOT.glob("docs/*.md")}
