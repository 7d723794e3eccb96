"""Where a model's journal is. Nothing here opens one, so that a model without a journal loads no database library."""

import os
import re
from contextlib import suppress
from pathlib import Path

from nvhcf.errors import InputError, NVHCFError

Location = Path | str  # a SQLite file, or the URL of a PostgreSQL database

VARIABLE = "NVHCF_JOURNAL"
_BESIDE = ".journal"
_POINTER = ".journal-location"
_URL = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]+)://")
_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")


class JournalError(NVHCFError):
    """The journal cannot be read or written."""


class NotAJournalError(JournalError):
    """The file is another program's."""


def parse(given: str | os.PathLike[str]) -> Location:
    text = os.fspath(given)
    if not (url := _URL.match(text)):
        return Path(text)
    if url["scheme"] not in _SCHEMES:
        raise InputError(f"A journal is a file or a postgresql:// URL, not {url['scheme']}://.")
    if text.count("@") > 1:  # part of the password would be taken for the host, and appear in messages
        raise InputError("The journal's URL has more than one @. Write the one in the password as %40.")
    return text


def shown(location: Location) -> str:
    """The location without any password."""
    if isinstance(location, Path):
        return str(location)
    public = re.sub(r"(://[^:/@]*):.*@", r"\1@", location, flags=re.DOTALL)
    address, _, query = public.partition("?")
    options = [option for option in query.split("&") if option and "password" not in option.partition("=")[0].lower()]
    return f"{address}?{'&'.join(options)}" if options else address


def may_exist(location: Location) -> bool:
    return isinstance(location, str) or location.is_file()


def journal_of(model_file: Path, given: str | os.PathLike[str] | None = None) -> Location:
    """The journal that is named, or else the one that this file has, or else where one would be started."""
    if given := given or os.environ.get(VARIABLE):
        return parse(given)
    return next(iter(journals_beside(model_file)), _with_suffix(model_file, _BESIDE))


def journals_beside(model_file: Path) -> list[Location]:
    """Those of the file's name and, if it is a symbolic link, of its target's."""
    found: list[Location] = []
    for path in dict.fromkeys([model_file, model_file.resolve() if model_file.is_symlink() else model_file]):
        if (beside := _with_suffix(path, _BESIDE)).is_file():
            found.append(beside)
        if (pointer := _with_suffix(path, _POINTER)).is_file():
            found.append(_follow(pointer))
    return found


def journals_near(model_file: Path) -> list[Location]:
    """Those of all models in the file's folder, for it may be a copy of one of them."""
    found: list[Location] = []
    for folder in dict.fromkeys([model_file.parent.resolve(), model_file.resolve().parent]):
        found += sorted(path for path in folder.glob(f"*{_BESIDE}") if path.is_file())
        found += map(_follow, sorted(folder.glob(f"*{_POINTER}")))
    return found


def point_to(model_file: Path, location: Location) -> None:
    """Note beside a model that its journal is elsewhere. A read-only folder has to do without."""
    from nvhcf.data.files.output import replacing

    place = location.resolve() if isinstance(location, Path) else shown(location)
    if place not in (own.resolve() if isinstance(own, Path) else own for own in journals_beside(model_file)):
        with suppress(OSError), replacing(_with_suffix(model_file, _POINTER)) as file:
            file.write(f"{place}\n".encode())


def _follow(pointer: Path) -> Location:
    location = parse(pointer.read_text("utf-8").strip())
    return pointer.parent / location if isinstance(location, Path) else location


def _with_suffix(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
