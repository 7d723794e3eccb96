"""`nvhcf remove`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output, read_ids, save_model
from nvhcf.cli.journals import JournalFile, journal_of, leave_out_removed, open_journal
from nvhcf.cli.options import File, ModelFile, Values, at_most_one
from nvhcf.errors import InputError

if TYPE_CHECKING:
    from nvhcf.data.columns import Side


def remove(
    model_file: ModelFile,
    user: Annotated[Values, Option("--user", "-u", metavar="ID", help="Erase this user. Repeatable.")] = None,
    user_list: Annotated[File, Option(metavar="FILE", help="Erase the users in a file.")] = None,
    item: Annotated[Values, Option("--item", "-i", metavar="ID", help="Remove this item. Repeatable.")] = None,
    item_list: Annotated[File, Option(metavar="FILE", help="Remove the items in a file.")] = None,
    also: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Another model file to clean, such as a backup. Repeatable.")
    ] = None,
    allow_again: Annotated[
        bool, Option("--allow-again", help="Remove nothing, and let later models have these ids again.")
    ] = False,
    journal: JournalFile = None,
) -> None:
    """Erase users or items from a model and its journal.

    The journal keeps a hash of each id, by which later models leave them out too. Without ids, the model file loses
    those that a server has removed.
    """
    at_most_one(user=user, user_list=user_list)
    at_most_one(item=item, item_list=item_list)
    at_most_one(also=also, allow_again=allow_again)
    given: dict[Side, list[str]] = {"user": _keys("user", user, user_list), "item": _keys("item", item, item_list)}
    ids = {side: keys for side, keys in given.items() if keys}
    if journal and not journal.is_file():  # starting one under a mistyped name would leave the real one as it is
        raise InputError(f"There is no journal {journal}. Check --journal.")
    journal = journal_of(model_file, journal)
    if not ids and (allow_again or not journal.is_file()):
        raise InputError("Say which: --user ID, --user-list FILE, --item ID or --item-list FILE.")
    if allow_again:
        _allow_again(ids, journal)
        return
    for path in (model_file, *(also or [])):
        if not path.is_file():
            raise InputError(f"There is no model file {path}. Check the path.")
        check_output(path, option="model file")
    if ids:
        _remove(ids, journal, model_file)
    else:
        _clean(model_file, journal)
    for path in also or []:
        _clean(path, journal)


def _keys(side: "Side", typed: Values, file: File) -> list[str]:
    from nvhcf.data.ids import id_key

    return [id_key(id_) for id_ in (read_ids(file, side) if file else typed or [])]


def _remove(ids: dict["Side", list[str]], journal: Path, model_file: Path) -> None:
    from nvhcf import NVHCF
    from nvhcf.server.journal import Journal

    # Before the journal, which must never hold a removal that the model refuses.
    model = NVHCF.load(model_file).remove(ids.get("user"), ids.get("item"))
    if not journal.exists():
        note(f"Starting {journal}. Keep it: it keeps the removed out of later models.")
    with Journal(journal) as opened:
        for side, keys in ids.items():
            opened.remove(side, keys)
    leave_out_removed(model, journal)
    save_model(model, model_file)  # even if it is unchanged: a new file is what tells a running server


def _clean(model_file: Path, journal: Path) -> None:
    from nvhcf import NVHCF

    if leave_out_removed(model := NVHCF.load(model_file), journal):
        save_model(model, model_file)
    else:
        note(f"{model_file} holds nothing that was removed.")


def _allow_again(ids: dict["Side", list[str]], journal: Path) -> None:
    from nvhcf.data.files.layout import count

    with open_journal(journal) as opened:
        lifted = [count(opened.allow_again(side, keys), side) for side, keys in ids.items()]
    note(f"Later models may have {' and '.join(lifted)} again.")
