"""`nvhcf train`"""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output
from nvhcf.cli.job import Job, Limits
from nvhcf.cli.journals import leave_out_removed, without_removed_users
from nvhcf.cli.options import DataOptions, Device, Dim, Epochs, Paper, Seed, Threads, with_data_options
from nvhcf.cli.ranks import Rank


@with_data_options
def train(
    data: DataOptions,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The model file to write, such as shop.nvhcf.")],
    paper: Paper = False,
    seed: Seed = None,
    dim: Dim = None,
    epochs: Epochs = None,
    min_ndcg: Annotated[
        float | None, Option(min=0, max=1, help="Save nothing, and exit with 3, if held-out NDCG@10 is under this.")
    ] = None,
    max_drop: Annotated[
        float | None,
        Option(min=0, max=1, help="The same if it is under that of the model in --out by more than this share."),
    ] = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Train a model on an event log and any feature tables. Run again after an interruption, it resumes."""
    started = time.perf_counter()
    rank = Rank.own()
    if rank and rank.number:
        rank.wait_for_rank_0()
        return
    check_output(out, data.paths())
    job = Job(data.settings(paper, seed=seed, dim=dim, epochs=epochs), out, threads, device)
    dataset = data.read(job.settings)
    note(dataset.report.summary())
    if (min_ndcg, max_drop) != (None, None):
        job.check_promotion(data.tables(), job.settings, Limits(min_ndcg, max_drop))
    model = job.fit(without_removed_users(dataset, out))
    leave_out_removed(model, out)
    job.save(model)
    note(f"Saved {out} ({out.stat().st_size / 1e6:.1f} MB) after {time.perf_counter() - started:.1f} s.")
    if rank:
        rank.release_others()
