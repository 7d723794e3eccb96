"""`nvhcf train`"""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output
from nvhcf.cli.options import DataOptions, Threads, with_data_options


@with_data_options
def train(
    data: DataOptions,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The model file to write, such as shop.nvhcf.")],
    paper: Annotated[bool, Option("--paper", help="Train the paper's model in place of the default.")] = False,
    seed: Annotated[int | None, Option(help="The same seed and data give the same model.")] = None,
    dim: Annotated[int | None, Option(help="The length of user and item vectors.")] = None,
    epochs: Annotated[int | None, Option(help="Passes over the data. Without it, training stops by itself.")] = None,
    threads: Threads = None,
) -> None:
    """Train a model on an event log and any feature tables."""
    started = time.perf_counter()
    check_output(out, data.paths())
    settings = data.settings(seed=seed, dim=dim, epochs=epochs)
    dataset = data.read(settings)
    note(dataset.report.summary())

    from nvhcf import NVHCF  # only now, so that a mistake in the data is reported without waiting for PyTorch

    model = (NVHCF.paper if paper else NVHCF)(settings, threads=threads).fit(dataset)
    model.save(out)
    note(model.training.summary())
    note(f"Saved {out} ({out.stat().st_size / 1e6:.1f} MB) after {time.perf_counter() - started:.1f} s.")
