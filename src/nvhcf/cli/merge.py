"""`nvhcf merge`"""

from typing import Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output, save_model
from nvhcf.cli.journals import JournalFile, journal_of, recording
from nvhcf.cli.options import ModelFile
from nvhcf.errors import InputError


def merge(
    model_file: ModelFile,
    user: Annotated[list[str], Option("--user", "-u", metavar="ID", help="A visitor who signed in. Repeatable.")],
    into: Annotated[str, Option(metavar="ID", help="Their account, known or new.")],
    journal: JournalFile = None,
) -> None:
    """Give a visitor's events to an account."""
    if not all([*user, into]):
        raise InputError("An id is empty. Give --user and --into one each.")
    check_output(model_file, option="model file")

    from nvhcf import NVHCF
    from nvhcf.data.files.layout import count
    from nvhcf.data.ids import id_key

    model = NVHCF.load(model_file, journal=False)
    merged = 0
    with recording(model, model_file, journal_of(model_file, journal)) as recorder:
        for visitor in user:
            merged += recorder.merge(id_key(visitor), id_key(into))
            recorder.catch_up()
    note(f"Merged {count(merged, 'user')} into {into}.")
    save_model(model, model_file)
