"""`nvhcf retrain`"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output, check_outputs
from nvhcf.cli.job import Job, Limits, refuse
from nvhcf.cli.journals import JournalFile, clean_file, journal_of, start_journal
from nvhcf.cli.options import DataOptions, Device, Dim, Epochs, File, ModelFile, Seed, Threads, with_data_options
from nvhcf.errors import InputError
from nvhcf.journal.location import may_exist

if TYPE_CHECKING:
    from nvhcf.journal.writer import Journal
    from nvhcf.runtime.view import ModelView
    from nvhcf.server.retraining import Night

_MAX_DROP = 0.05
_Log = Annotated[str, Option("--log", metavar="TABLES", help="Your tables, as `train` takes them. They are only read.")]


@with_data_options
def retrain(
    data: DataOptions,
    model_file: ModelFile,
    journal: JournalFile = None,
    previous: Annotated[
        File, Option(metavar="FILE", help="Where to keep the present file.", show_default="NAME.previous.nvhcf")
    ] = None,
    gate: Annotated[
        bool, Option(help="Test the new model against the present one, and exit with 3 if it fails.")
    ] = True,
    min_ndcg: Annotated[float | None, Option(min=0, max=1, help="The least held-out NDCG@10 that passes.")] = None,
    max_drop: Annotated[
        float, Option(min=0, max=1, help="The share by which it may fall short of the present model's.")
    ] = _MAX_DROP,
    allow_loss: Annotated[
        bool, Option("--allow-loss", help="Go on even if the tables and the journal lack what the present model has.")
    ] = False,
    seed: Seed = None,
    dim: Dim = None,
    epochs: Epochs = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Train on your tables and the journal, and swap the model.

    The settings are those of MODEL, but for the ones that you give. After an interruption, run it again.
    """
    started = time.perf_counter()
    previous = previous or model_file.with_name(f"{model_file.stem}.previous{model_file.suffix}")
    check_output(model_file, data.paths(), "model file")
    check_outputs({"MODEL": model_file, "--previous": previous}, data.paths())
    location = journal_of(model_file, journal)

    from nvhcf.evaluation.tidy import Tidy
    from nvhcf.server.retraining import Night
    from nvhcf.settings import Settings

    present = _load(model_file)
    if not may_exist(location) and (journal or (present.bookmark and not allow_loss)):
        raise InputError(
            f"There is no journal {location}. Check --journal, or add --allow-loss if it is lost for good."
        )
    given = data.settings(seed=seed, dim=dim, epochs=epochs).model_dump(exclude_unset=True)
    job = Job(Settings(**present.model.settings.model_dump() | given), model_file, threads, device)

    with start_journal(model_file, location) as opened:
        opened.skip_to(present.position_in(opened.id) or 0)
        opened.register(present.checksum)
        _erase(opened, model_file, previous)  # first, so that no refusal holds it up
        own = Tidy.read(*data.tables(), job.settings)
        note(own.report.summary())
        night = Night.combine(own, opened, present)
        del own
        _describe(night)
        if night.bookmark == present.bookmark:
            night.settle(opened, 0)
            note(f"{model_file} was trained on just this, and stays as it is.")
            return
        if not allow_loss and (losses := night.find_losses(_load(model_file), opened)):
            refuse(model_file, f"{' '.join(losses)} Check --log, or add --allow-loss")
        if gate:
            job.gate(
                night.data.tables, night.data.settings, Limits(min_ndcg, max_drop), needs_test=min_ndcg is not None
            )
        _swap(job, night, present, opened, previous)
    note(f"Saved {model_file} after {time.perf_counter() - started:.1f} s. The model before it is {previous}.")


retrain.__annotations__["interactions"] = _Log  # which for other commands is their first argument


def _swap(job: Job, night: "Night", present: "ModelView", journal: "Journal", previous: Path) -> None:
    """Up to the rename at the end, nothing changes what another run would train on."""
    from nvhcf.data.files.layout import count
    from nvhcf.runtime.archive import copy_archive
    from nvhcf.runtime.erasure import leave_out_removed
    from nvhcf.runtime.view import ModelView

    new = ModelView(job.fit(night.dataset(present)))
    new.set_bookmark(night.bookmark)
    _erase(journal, job.out)  # whoever was removed during the training
    leave_out_removed(new, journal)
    copy_archive(job.out, previous)
    if dropped := night.settle(journal, present.position_in(journal.id) or 0):
        note(f"Dropped from the journal {count(dropped, 'event')} that the log holds.")
    job.save(new.model)


def _erase(journal: "Journal", *model_files: Path) -> None:
    for path in model_files:
        if path.exists():
            clean_file(path, journal.location)
    journal.wipe(however_long=True)


def _load(model_file: Path) -> "ModelView":
    from nvhcf import NVHCF
    from nvhcf.runtime.view import ModelView

    return ModelView(NVHCF.load(model_file, journal=False))


def _describe(night: "Night") -> None:
    from nvhcf.data.files.layout import count

    events = night.events
    held = len(events.logged.positions)
    note(f"The journal adds {count(events.added, 'event')}, and has {held:,} that the log holds already.")
    if events.left_out:
        note(f"Left out {count(events.left_out, 'row')} of removed users and items.")
    if night.unreadable:
        note(f"Warning: {night.unreadable:,} of the journal's entries do not fit the tables. They stay there.")
