"""Servers on one machine map one copy of a large model file, and so share its memory.

They cannot map the file itself, because people `cp` the next model over it.
"""

import logging
import sys
from collections.abc import Callable
from pathlib import Path

from nvhcf.errors import ModelFileError
from nvhcf.runtime.archive import copy_archive, read_checksum
from nvhcf.runtime.recommender import NVHCF

log = logging.getLogger(__name__)

SHARED_FROM = 2**26  # bytes. A smaller model is not worth a second file.


def load_shared(path: Path, threads: int) -> NVHCF:
    """Or into this server's own memory, if the file is small or its folder is read-only."""

    def load(file: Path, mapped: bool) -> NVHCF:
        return NVHCF.load(file, threads=threads, mapped=mapped, journal=False)

    if sys.platform == "win32" or not path.is_file() or path.stat().st_size < SHARED_FROM:
        return load(path, False)
    try:
        return _load_copy(path, load)
    except (OSError, ValueError, ModelFileError) as error:
        model = load(path, False)  # which names the fault, if it is the file's
        log.warning(f"This server shares no memory with others: {error}")
        return model


def _load_copy(path: Path, load: Callable[[Path, bool], NVHCF]) -> NVHCF:
    """The copy is named as a draft is, so every save and erasure in that folder deletes it. Its mappings stay whole."""
    import fcntl

    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # servers notice a new file together, and only the first should copy it
        copy = path.resolve().with_name(f".{read_checksum(path)[:16]}.tmp")
        if not copy.exists():
            copy_archive(path, copy)
    try:
        return load(copy, True)
    except ModelFileError:
        copy.unlink(missing_ok=True)
        raise
