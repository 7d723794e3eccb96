"""`nvhcf train`"""

import time
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output
from nvhcf.cli.journals import journal_of, leave_out_removed
from nvhcf.cli.options import DataOptions, Device, Dim, Epochs, Paper, Seed, Threads, with_data_options
from nvhcf.cli.ranks import Rank
from nvhcf.errors import InputError

if TYPE_CHECKING:
    from nvhcf.settings import Settings
    from nvhcf.training.team import Team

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
    if not (rank and rank.number):  # only the leader touches the files
        check_output(out, data.paths())
    settings = data.settings(paper, seed=seed, dim=dim, epochs=epochs)
    is_paper, is_gated = settings.architecture == "paper", (min_ndcg, max_drop) != (None, None)
    if rank and (is_paper or is_gated):
        raise InputError("--paper, --min-ndcg and --max-drop work in one process only. Run them without torchrun.")
    device = rank.take(device) if rank else device
    with _joined(rank, device) as team:
        if team and team.rank:
            from nvhcf.training.twins import follow

            follow(settings, team)
            return
        dataset = data.read(settings)
        note(dataset.report.summary())
        if is_gated and not _passes_gate(data, settings, out, min_ndcg, max_drop, threads, device):
            note(f"Refused: the new model is not good enough, so nothing was written to {out}.")
            raise Exit(REFUSED)

        from nvhcf import NVHCF  # only now, so that a mistake in the data is reported without waiting for PyTorch

        checkpoint = None if is_paper else out.with_name(f"{out.name}.checkpoint")
        try:
            model = NVHCF(settings, threads=threads, device=device).fit(dataset, checkpoint=checkpoint, team=team)
        except KeyboardInterrupt:
            if checkpoint and checkpoint.exists():
                note(f"Interrupted. The same command goes on from {checkpoint}.")
            raise
    leave_out_removed(model, journal_of(out))
    model.save(out)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    note(model.training.summary())
    note(f"Saved {out} ({out.stat().st_size / 1e6:.1f} MB) after {time.perf_counter() - started:.1f} s.")


def _joined(rank: Rank | None, device: str) -> AbstractContextManager["Team | None"]:
    if rank is None:
        return nullcontext()
    from nvhcf.training.team import Team

    return Team.under_torchrun(device)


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
