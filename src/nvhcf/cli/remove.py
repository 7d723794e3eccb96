"""`nvhcf remove`"""

from itertools import chain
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
    ids: dict[Side, list[str]] = {"user": _keys("user", user, user_list), "item": _keys("item", item, item_list)}
    journal = journal_of(model_file, journal)
    if allow_again and not any(ids.values()):
        raise InputError("Say whom to allow again: --user, --user-list, --item or --item-list.")
    if not (any(ids.values()) or journal.is_file()):
        raise InputError("Say what to remove: --user, --user-list, --item or --item-list.")
    if allow_again:
        _allow_again(ids, journal)
    else:
        _remove(ids, journal, model_file, also or [])


def _keys(side: "Side", typed: Values, file: File) -> list[str]:
    from nvhcf.data.ids import id_key

    return [id_key(id_) for id_ in (read_ids(file, side) if file else typed or [])]


def _remove(ids: dict["Side", list[str]], journal: Path, model_file: Path, also: list[Path]) -> None:
    from nvhcf import NVHCF
    from nvhcf.server.journal import Journal

    for path in (model_file, *also):
        if not path.is_file():
            raise InputError(f"There is no model file {path}. Check the path.")
        check_output(path, option="model file")
    # Before the journal, which must never hold a removal that the model refuses.
    first = NVHCF.load(model_file).remove(ids["user"], ids["item"])
    with Journal(journal) as opened:
        for side, own in ids.items():
            opened.remove(side, own)
    others = ((path, NVHCF.load(path)) for path in also)
    for path, model in chain([(model_file, first)], others):
        leave_out_removed(model, journal)
        save_model(model, path)
    note(f"Keep {journal}: it keeps them out of later models.")


def _allow_again(ids: dict["Side", list[str]], journal: Path) -> None:
    from nvhcf.data.layout import count

    with open_journal(journal) as opened:
        lifted = [count(opened.allow_again(side, own), side) for side, own in ids.items()]
    note(f"Later models may have {' and '.join(lifted)} again.")
