"""`nvhcf retrain`"""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output, check_outputs
from nvhcf.cli.job import Job, Limits, refuse
from nvhcf.cli.journals import JournalFile, clean_file, journal_of, read_journal, start_journal
from nvhcf.cli.options import DataOptions, Device, Dim, Epochs, File, ModelFile, Seed, Threads, with_data_options
from nvhcf.errors import InputError
from nvhcf.journal.location import VARIABLE, Location, journals_beside, may_exist

if TYPE_CHECKING:
    from nvhcf.journal.writer import Journal
    from nvhcf.maintenance.retraining import Retraining
    from nvhcf.runtime.view import ModelView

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

    from nvhcf.evaluation.tidy import Tidy
    from nvhcf.maintenance.retraining import Retraining
    from nvhcf.settings import Settings

    present = _load(model_file)
    location = _find_journal(model_file, journal, present, allow_loss)
    given = data.settings(seed=seed, dim=dim, epochs=epochs).model_dump(exclude_unset=True)
    job = Job(Settings(**present.model.settings.model_dump() | given), model_file, threads, device)

    with start_journal(model_file, location) as opened:
        opened.skip_to(present.position_in(opened.id) or 0)
        opened.register(present.checksum)
        _erase(opened, model_file, previous)  # first, so that no refusal holds it up
        own = Tidy.read(*data.tables(), job.settings)
        note(own.report.summary())
        retraining = Retraining.combine(own, opened, present)
        del own
        _describe(retraining)
        if retraining.bookmark == present.bookmark:
            retraining.compact(opened, 0)
            note(f"{model_file} was trained on just this, and stays as it is.")
            return
        if not allow_loss and (losses := retraining.find_losses(_load(model_file), opened)):
            refuse(model_file, f"{' '.join(losses)} Check --log, or add --allow-loss")
        if gate:
            job.check_promotion(
                retraining.data.tables,
                retraining.data.settings,
                Limits(min_ndcg, max_drop),
                needs_test=min_ndcg is not None,
            )
        _swap(job, retraining, present, opened, previous)
    note(f"Saved {model_file} after {time.perf_counter() - started:.1f} s. The model before it is {previous}.")


retrain.__annotations__["interactions"] = _Log  # which for other commands is their first argument


def _find_journal(model_file: Path, given: str | None, present: "ModelView", allow_loss: bool) -> Location:
    """With the wrong journal, posted events would be lost and erased users would return."""
    location = journal_of(model_file, given)
    rivals = {path.resolve() if isinstance(path, Path) else path for path in journals_beside(model_file)}
    if len(rivals) > 1 and not (given or os.environ.get(VARIABLE)):
        raise InputError(f"{model_file} has the journals {' and '.join(map(str, rivals))}. Name one with --journal.")
    if not may_exist(location) and (given or (present.bookmark and not allow_loss)):
        raise InputError(f"There is no journal {location}. Check --journal, or add --allow-loss if it is lost.")
    if present.bookmark and not allow_loss:
        with read_journal(location) as journal:
            if journal.id != present.bookmark.journal:
                raise InputError(
                    f"{model_file} was made with another journal than {journal}. "
                    "Check --journal, or add --allow-loss if that one is lost."
                )
    return location


def _swap(job: Job, retraining: "Retraining", present: "ModelView", journal: "Journal", previous: Path) -> None:
    """Up to the rename at the end, nothing changes what another run would train on."""
    from nvhcf.data.files.layout import count
    from nvhcf.runtime.archive import copy_archive
    from nvhcf.runtime.erasure import leave_out_removed
    from nvhcf.runtime.view import ModelView

    new = ModelView(job.fit(retraining.dataset(present)))
    new.set_bookmark(retraining.bookmark)
    _erase(journal, job.out)  # whoever was removed during the training
    leave_out_removed(new, journal)
    copy_archive(job.out, previous)
    if dropped := retraining.compact(journal, present.position_in(journal.id) or 0):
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


def _describe(retraining: "Retraining") -> None:
    from nvhcf.data.files.layout import count

    events = retraining.events
    held = len(events.logged.positions)
    note(f"The journal adds {count(events.added, 'event')}, and has {held:,} that the log holds already.")
    if events.left_out:
        note(f"Left out {count(events.left_out, 'row')} of removed users and items.")
    if retraining.unreadable:
        note(f"Warning: {retraining.unreadable:,} of the journal's entries do not fit the tables. They stay there.")
