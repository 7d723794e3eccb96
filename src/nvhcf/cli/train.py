"""`nvhcf train`"""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from warnings import catch_warnings

from typer import Exit, Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output
from nvhcf.cli.journals import journal_of, leave_out_removed
from nvhcf.cli.options import DataOptions, Device, Dim, Epochs, Paper, Seed, Threads, with_data_options
from nvhcf.cli.ranks import Rank
from nvhcf.errors import InputError

if TYPE_CHECKING:
    from nvhcf import NVHCF
    from nvhcf.data.dataset import Dataset
    from nvhcf.settings import Settings
    from nvhcf.training.record import TrainingRecord

REFUSED = 3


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
    started, rank = time.perf_counter(), Rank.own()
    settings = data.settings(paper, seed=seed, dim=dim, epochs=epochs)
    is_paper, is_gated = settings.architecture == "paper", (min_ndcg, max_drop) != (None, None)
    if rank and (is_paper or is_gated):
        raise InputError("--paper, --min-ndcg and --max-drop work in one process only. Run them without torchrun.")
    checkpoint = None if is_paper else out.with_name(f"{out.name}.checkpoint")
    if rank and rank.number:  # only the leader writes, and reports
        with catch_warnings(action="ignore"):
            _train_share(data, settings, out, checkpoint, rank, threads, device)
        return

    check_output(out, data.paths())
    if rank:
        training = _train_share(data, settings, out, checkpoint, rank, threads, device)
    else:
        dataset = data.read(settings)
        note(dataset.report.summary())
        if is_gated and not _passes_gate(data, settings, out, min_ndcg, max_drop, threads, device):
            note(f"Refused: the new model is not good enough, so nothing was written to {out}.")
            raise Exit(REFUSED)
        training = _train_whole(dataset, settings, out, checkpoint, threads, device)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    note(training.summary())
    note(f"Saved {out} ({out.stat().st_size / 1e6:.1f} MB) after {time.perf_counter() - started:.1f} s.")


def _train_whole(
    dataset: "Dataset", settings: "Settings", out: Path, checkpoint: Path | None, threads: int | None, device: Device
) -> "TrainingRecord":
    from nvhcf import NVHCF

    try:
        model = NVHCF(settings, threads=threads, device=device).fit(dataset, checkpoint=checkpoint)
    except KeyboardInterrupt:
        if checkpoint and checkpoint.exists():
            note(f"Interrupted. The same command goes on from {checkpoint}.")
        raise
    _save(model, out)
    return model.training


def _train_share(
    data: DataOptions,
    settings: "Settings",
    out: Path,
    checkpoint: Path | None,
    rank: Rank,
    threads: int | None,
    device: Device,
) -> "TrainingRecord":
    from nvhcf.data.share import read_share
    from nvhcf.model.joining import as_team, save_together
    from nvhcf.model.learning import fitted
    from nvhcf.training.torchrun import under_torchrun
    from nvhcf.workers import Workers

    workers = Workers(threads or rank.threads(), rank.take(device))
    with under_torchrun(workers.device) as team:
        dataset = as_team(read_share(*data.tables(), settings, team.rank, team.size), team)
        if team.leads:
            note(dataset.report.summary())
        share = fitted(settings, dataset, workers, None if team.leads else False, checkpoint, team)
        del dataset  # for its memory
        # Only the whole model can be kept to a journal's removals.
        joined = out.with_name(f".{out.name}.joined") if team.leads and journal_of(out).is_file() else out
        save_together(share, joined, team)
    training = share.training
    del share
    if joined != out:
        from nvhcf import NVHCF

        try:
            _save(NVHCF.load(joined), out)
        finally:
            joined.unlink()
    return training


def _save(model: "NVHCF", out: Path) -> None:
    leave_out_removed(model, journal_of(out))
    model.save(out)


def _passes_gate(
    data: DataOptions,
    settings: "Settings",
    out: Path,
    min_ndcg: float | None,
    max_drop: float | None,
    threads: int | None,
    device: Device,
) -> bool:
    from nvhcf import NVHCF
    from nvhcf.evaluation.course import quietly
    from nvhcf.evaluation.gate import check
    from nvhcf.evaluation.tidy import Tidy

    present = NVHCF.load(out, threads=threads, device=device) if max_drop is not None and out.exists() else None
    if present is None and max_drop is not None:
        note(f"There is no {out} to compare with yet.")
        if min_ndcg is None:
            return True
    with quietly():
        tidy = Tidy.read(*data.tables(), settings)
    untrained = partial(NVHCF, threads=threads, device=device)
    for passed, finding in check(tidy, min_ndcg, present, max_drop or 0, untrained):
        note(f"{'Passed' if passed else 'Failed'}: {finding}")
        if not passed:
            return False
    return True
