"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Callable[[str, float], None]]:
    """Yields a function of what is going on and the share done. `None` shows it on a terminal or in a notebook."""
    console = Console(stderr=True)
    shown = console.is_terminal or console.is_jupyter if wanted is None else wanted
    if not shown:
        yield lambda doing, done: None
        return
    columns = TextColumn("Training"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=wanted is None, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1.05)
        yield lambda doing, done: bar.update(task, description=doing, completed=max(done, bar.tasks[0].completed))
