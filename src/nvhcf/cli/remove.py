"""`nvhcf remove`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.files import check_output, read_ids
from nvhcf.cli.journals import JournalFile, clean_file, journal_of, open_journal, read_journal, start_journal
from nvhcf.cli.options import File, ModelFile, Values, at_most_one
from nvhcf.errors import InputError
from nvhcf.journal.location import Location, journals_near, may_exist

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
    location = journal_of(model_file, journal)
    if journal:  # it must exist: starting one under a mistyped name would leave the real one as it is
        read_journal(location).close()
    if not ids and (allow_again or not (may_exist(location) or journals_near(model_file))):
        raise InputError("Say which: --user ID, --user-list FILE, --item ID or --item-list FILE.")
    if allow_again:
        _allow_again(ids, location)
        return
    for path in (model_file, *(also or [])):
        if not path.is_file():
            raise InputError(f"There is no model file {path}. Check the path.")
        check_output(path, option="model file")
    if ids:
        _remove(ids, location, model_file)
    for path in (model_file, *(also or [])):
        if not clean_file(path, location):
            note(f"{path} holds nothing that was removed.")


def _keys(side: "Side", typed: Values, file: File) -> list[str]:
    from nvhcf.data.ids import id_key

    return [id_key(id_) for id_ in (read_ids(file, side) if file else typed or [])]


def _remove(ids: dict["Side", list[str]], location: Location, model_file: Path) -> None:
    from nvhcf import NVHCF
    from nvhcf.runtime.recording import check_removal
    from nvhcf.runtime.view import ModelView
    from nvhcf.server.results.offline import erase_results

    view = ModelView(NVHCF.load(model_file, journal=False))
    for side, keys in ids.items():
        check_removal(view, side, keys)
        view.members(side).find(keys, f"{side}s")  # which warns of unknown ones
    with start_journal(model_file, location) as journal:
        journal.register(view.checksum)
        for side, keys in ids.items():
            removed = journal.remove(side, keys)
            if side == "user":
                erase_results(location, [journal.mark(id_) for id_ in removed])
        journal.wipe()


def _allow_again(ids: dict["Side", list[str]], journal: Location) -> None:
    from nvhcf.data.files.layout import count

    with open_journal(journal) as opened:
        lifted = [count(opened.allow_again(side, keys), side) for side, keys in ids.items()]
    note(f"Later models may have {' and '.join(lifted)} again.")
