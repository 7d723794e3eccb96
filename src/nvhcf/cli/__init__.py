"""The `nvhcf` command. Each command imports polars, SciPy or PyTorch only when it runs, so that help is instant."""

import io
import sys
from collections.abc import Callable

import typer

from nvhcf.cli.compact import compact
from nvhcf.cli.console import reporting
from nvhcf.cli.datasets import datasets
from nvhcf.cli.demo import demo
from nvhcf.cli.evaluate import evaluate
from nvhcf.cli.explain import explain
from nvhcf.cli.export import export
from nvhcf.cli.inspect import inspect
from nvhcf.cli.merge import merge
from nvhcf.cli.move_journal import move_journal
from nvhcf.cli.recommend import recommend
from nvhcf.cli.remove import remove
from nvhcf.cli.reproduce import reproduce
from nvhcf.cli.results import results
from nvhcf.cli.retrain import retrain
from nvhcf.cli.serve import serve
from nvhcf.cli.similar import similar
from nvhcf.cli.train import train
from nvhcf.cli.trending import trending
from nvhcf.cli.tune import tune
from nvhcf.cli.update import update

app = typer.Typer(
    name="nvhcf",
    help="Recommendations for regulars, newcomers and new products, from an event log and what you know about them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
COMMANDS: list[Callable[..., None]] = [
    demo,
    inspect,
    train,
    retrain,
    evaluate,
    tune,
    recommend,
    similar,
    trending,
    explain,
    update,
    remove,
    merge,
    serve,
    results,
    export,
    compact,
    move_journal,
    datasets,
    reproduce,
]
for command in COMMANDS:
    app.command()(reporting(command))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a code page that lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    # Globs are for our reader: expanded on Windows, they would turn into surplus arguments.
    app(prog_name="nvhcf", windows_expand_args=False)
