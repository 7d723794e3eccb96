"""One safetensors file with a format version and a checksum. Nothing in it is code.

The library of that name copies every array, both ways, so the layout is written and read here.
"""

import json
import os
import shutil
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from xxhash import xxh3_128

from nvhcf.arrays import Array, bytes_of
from nvhcf.data.files.output import replacing
from nvhcf.errors import ModelFileError
from nvhcf.runtime.mapping import CAN_MAP, copied_from, mapped_from

FORMAT = "nvhcf"
VERSION = 2
MAPPED_FROM = 2**28  # bytes. A smaller file is read in a moment, and then nothing depends on it.

_LITTLE = 2**12  # bytes. Such arrays are copied, because `fit_partial` hands some on to the next model.
_LONGEST_HEADER = 2**24
_OPENING = b'{"__metadata__":{"format":"nvhcf"'
_DRAFTS = f".{'[0-9a-f]' * 16}.tmp"  # as `replacing` names them
_TYPES = {"BOOL": np.dtype(np.bool_)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in {"u": (1, 2, 4, 8), "i": (1, 2, 4, 8), "f": (2, 4, 8)}.items()
    for size in sizes
}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}


class Deferred(NamedTuple):
    """An array that is made, in pieces, only when its turn to be written comes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    pieces: Callable[[], Iterable[Array]]


class Bookmark(NamedTuple):
    """A model holds every entry of one journal up to a position, and no later one."""

    journal: str
    position: int
    inputs: str = ""  # a hash of the tables and settings, while the model is as `retrain` wrote it


class Origin:
    """The file that a model was loaded from."""

    def __init__(self, path: Path, checksum: str, version: int, mapped: BufferedReader | None) -> None:
        self.path = path
        self.checksum = checksum
        self.version = version  # of the format
        self._descriptor = None if mapped is None else os.dup(mapped.fileno())
        if self._descriptor is not None:
            weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._present_stamp()

    def check(self) -> None:
        """A file that was renamed, replaced or deleted is still whole. One that was written to is not."""
        if self._present_stamp() != self._stamp:
            raise ModelFileError(
                f"{self.path} was overwritten while this model was reading from it. Load it again. "
                "Next time replace the file by renaming, as `mv` and `save` do, or load it with mapped=False."
            )

    def _present_stamp(self) -> tuple[int, int] | None:
        status = None if self._descriptor is None else os.fstat(self._descriptor)
        return status and (status.st_size, status.st_mtime_ns)


def in_file_order(arrays: Mapping[str, Array | Deferred]) -> list[str]:
    """The widest types come first, which aligns them all."""
    return sorted(arrays, key=lambda name: (-arrays[name].dtype.itemsize, name))


def write_archive(path: Path, arrays: Mapping[str, Array | Deferred], origin: Origin | None = None) -> None:
    layout, end = {}, 0
    for name in in_file_order(arrays):
        dtype, shape = arrays[name].dtype, arrays[name].shape
        start, end = end, end + dtype.itemsize * prod(shape)
        layout[name] = {"dtype": _TYPE_NAMES[dtype], "shape": shape, "data_offsets": (start, end)}
    digest = xxh3_128(_as_json(layout))
    with _drafting(path) as file:
        file.write(_header(layout, digest.hexdigest()))
        for name in layout:
            array = arrays[name]
            for piece in array.pieces() if isinstance(array, Deferred) else [array]:
                content = bytes_of(piece)
                digest.update(content)
                file.write(content)
        if origin:  # or a good checksum could vouch for bytes of another file
            origin.check()
        file.seek(0)
        file.write(_header(layout, digest.hexdigest()))


def copy_archive(source: Path, target: Path) -> None:
    """With its permissions and its date."""
    with _drafting(target) as file, source.open("rb") as original:
        shutil.copymode(source, file.name)
        shutil.copyfileobj(original, file)
    shutil.copystat(source, target)


@contextmanager
def _drafting(path: Path) -> Iterator[IO[bytes]]:
    try:
        delete_drafts(path.resolve().parent)
        with ExitStack() as until_renamed, replacing(path) as file:
            _lock(until_renamed.enter_context(os.fdopen(os.dup(file.fileno()), "wb")))
            yield file
    except OSError as error:
        raise ModelFileError(f"Cannot write {path}: {error.strerror}. Any earlier file there is untouched.") from error


def delete_drafts(folder: Path) -> None:
    """Delete what interrupted saves left of model files, since no erasure would ever reach it.

    A save that is still going on keeps its draft locked.
    """
    for draft in folder.glob(_DRAFTS):
        with suppress(OSError):
            with draft.open("rb") as file:
                if not file.read(64)[8:].startswith(_OPENING):
                    continue
                _lock(file)
            draft.unlink()


def _lock(file: IO[bytes]) -> None:
    """Raises OSError if someone else has the lock. Windows needs none, as it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def read_archive(path: Path, mapped: bool | None = None) -> tuple[dict[str, Array], Origin]:
    damaged = f"{path} is cut off, altered, or not a model file. Copy it again, or train a new one."
    if not path.is_file():
        raise ModelFileError(f"There is no model file {path}. `nvhcf train` or `NVHCF.save` writes one.")
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            mapped = CAN_MAP and (size >= MAPPED_FROM if mapped is None else mapped)
            layout, checksum, version = _read_header(file, path)
            origin = Origin(path, checksum, version, file if mapped else None)
            digest = xxh3_128(_as_json(layout))
            arrays = {}
            offset = file.tell()
            for name, entry in layout.items():
                dtype, shape = _TYPES[entry["dtype"]], entry["shape"]
                if not 0 <= (length := dtype.itemsize * prod(shape)) <= size - offset:
                    raise ModelFileError(damaged)
                content = (mapped_from if mapped and length > _LITTLE else copied_from)(file, offset, length)
                digest.update(content.data)
                arrays[name] = content.view(dtype).reshape(shape)
                offset += length
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror}.") from error
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ModelFileError(damaged) from error
    if offset != size or checksum != digest.hexdigest():
        raise ModelFileError(damaged)
    return arrays, origin


def read_checksum(path: Path) -> str:
    """As the header of a sound file gives it."""
    with path.open("rb") as file:
        return _read_header(file, path)[1]


def _header(layout: Mapping[str, Any], checksum: str) -> bytes:
    text = _as_json({"__metadata__": {"format": FORMAT, "version": str(VERSION), "xxh3": checksum}, **layout})
    text += b" " * (-(8 + len(text)) % 64)
    return len(text).to_bytes(8, "little") + text


def _read_header(file: BufferedReader, path: Path) -> tuple[dict[str, Any], str, int]:
    layout = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), _LONGEST_HEADER)))
    about = layout.pop("__metadata__", {})
    if about.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not an nvhcf model file. `nvhcf train` or `NVHCF.save` writes one.")
    if (version := int(about["version"])) > VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, newer than this release's {VERSION}. Upgrade nvhcf."
        )
    if version < 1:
        raise ValueError("No release wrote this version.")
    return layout, about["xxh3"], version


def _as_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
