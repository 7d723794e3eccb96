import subprocess
import sys
import warnings

import polars as pl
import pytest
import typer

from nvhcf.cli.console import reporting, show_table
from nvhcf.data.settings import DataSettings
from nvhcf.errors import DataWarning, InputError


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "nvhcf", "--help"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "recommend" in result.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "scipy", "numba", "torch"}


def test_help_cuts_no_description_short(nvhcf):
    assert "..." not in nvhcf("--help").stdout.partition("Commands:")[2]


@pytest.mark.parametrize("command", ["train", "inspect"])
def test_every_data_setting_is_an_option(nvhcf, command):
    text = nvhcf(command, "--help").stdout
    assert all(f"--{name.replace('_', '-')}" in text for name in DataSettings.model_fields)


def test_warnings_and_errors_are_plain_and_cannot_steer_the_terminal(capsys):
    def command():
        warnings.warn("odd \x1b[2J", DataWarning, stacklevel=1)
        raise InputError("bad \x1b[2J\nFix it.")

    before = warnings.showwarning
    with pytest.raises(typer.Exit) as stop:
        reporting(command)()
    assert stop.value.exit_code == 2
    assert capsys.readouterr() == ("", "Warning: odd \\x1b[2J\nError: bad \\x1b[2J\nFix it.\n")
    assert warnings.showwarning is before


def test_a_fault_of_ours_is_not_passed_off_as_the_users():
    with pytest.raises(ZeroDivisionError):
        reporting(lambda: 1 / 0)()


def test_table_cells_stay_text(capsys):
    show_table(pl.DataFrame({"[red]name": ["[/bold] :smile: \x1b[2J", None], "score": [0.12345, 1.0]}))
    header, _, first, second = map(str.split, capsys.readouterr().out.splitlines())
    assert (header, first, second) == (["[red]name", "score"], ["[/bold]", ":smile:", "\\x1b[2J", "0.123"], ["1.000"])
