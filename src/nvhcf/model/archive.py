"""One safetensors file with a format version and a checksum. Nothing in it is code."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nvhcf.arrays import Array
from nvhcf.data.output import replacing
from nvhcf.errors import ModelFileError

FORMAT = "nvhcf"
VERSION = 1


def write_archive(path: Path, arrays: Mapping[str, Array]) -> None:
    # safetensors would write the wrong values of an array that is not contiguous.
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    content = save(arrays, {"format": FORMAT, "version": str(VERSION), "sha256": _checksum(arrays)})
    try:
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        raise ModelFileError(f"Cannot write {path}: {error.strerror}. Any earlier file there is untouched.") from error


def read_archive(path: Path) -> dict[str, Array]:
    damaged = f"{path} is cut off, altered, or not a model file. Copy it again, or train a new one."
    if not path.is_file():
        raise ModelFileError(f"There is no model file {path}. `nvhcf train` or `NVHCF.save` writes one.")
    try:
        with safe_open(path, framework="numpy", backend="pread") as file:
            header = file.metadata() or {}
            if header.get("format") != FORMAT:
                raise ModelFileError(f"{path} is not an nvhcf model file. `nvhcf train` or `NVHCF.save` writes one.")
            if (version := int(header.get("version", 0))) > VERSION:
                raise ModelFileError(
                    f"{path} has format version {version}, newer than this release's {VERSION}. Upgrade nvhcf."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error}.") from error
    except (SafetensorError, ValueError, TypeError) as error:
        raise ModelFileError(damaged) from error
    if version != VERSION or header.get("sha256") != _checksum(arrays):
        raise ModelFileError(damaged)
    return arrays


def _checksum(arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
