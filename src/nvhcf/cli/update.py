"""`nvhcf update`"""

from typing import Annotated

from typer import Argument, Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output, path_or_url, save_model, tables_in
from nvhcf.cli.journals import JournalFile, journal_of, leave_out_removed, recording
from nvhcf.cli.options import File, ModelFile, Threads, Values
from nvhcf.errors import InputError
from nvhcf.journal.location import journals_beside


def update(
    model_file: ModelFile,
    events: Annotated[
        str | None, Argument(help="Events that the model does not hold yet, or a folder of interactions, users, items.")
    ] = None,
    users: Annotated[Values, Option(metavar="FILE", help="New or changed users. Repeatable.")] = None,
    items: Annotated[Values, Option(metavar="FILE", help="New or changed items. Repeatable.")] = None,
    train: Annotated[bool, Option("--train", help="Also train on, so that new feature values count.")] = False,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="Passes over the data for --train.")] = None,
    out: Annotated[File, Option("--out", "-o", metavar="FILE", help="The file to write.", show_default="MODEL")] = None,
    threads: Threads = None,
    journal: JournalFile = None,
) -> None:
    """Add events, users and items to a model file and its journal."""
    if not (events or users or items or train):
        raise InputError("Say what has changed: a file of events, --users or --items.")
    if epochs and not train:
        raise InputError("--epochs is for training. Add --train, or leave it out.")
    log = path_or_url(events) if events else None
    user_tables, item_tables = (list(map(path_or_url, texts or [])) for texts in (users, items))
    found = tables_in(log) if log else {}
    out = out or model_file
    check_output(out, [*(found.values() or [log]), *user_tables, *item_tables])

    from nvhcf import NVHCF
    from nvhcf.maintenance.updating import read_events, record_tables
    from nvhcf.runtime.view import ModelView

    tables = found.get("interactions", log), user_tables or found.get("users"), item_tables or found.get("items")
    model = NVHCF.load(model_file, threads=threads, journal=False)
    is_in_place = out.resolve() == model_file.resolve()
    if any(tables) and (is_in_place or journal or journals_beside(out)):
        new_events = read_events(ModelView(model), tables[0])  # so that a mistake in them starts no journal
        with recording(model, out if out.exists() else model_file, journal_of(out, journal)) as recorder:
            record_tables(recorder, new_events, *tables[1:])
    else:
        model.update(*tables)
    for path in dict.fromkeys([model_file, out]):
        leave_out_removed(model, path, journal)
    if train:
        note(model.fit_partial(epochs=epochs).training.summary())
    save_model(model, out)
