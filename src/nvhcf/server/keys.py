"""The API keys: the operator's own, or one that is made and kept beside the model."""

import logging
import os
import secrets
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Self

from nvhcf.errors import InputError

log = logging.getLogger(__name__)


def _new_key() -> str:
    return secrets.token_urlsafe(24)


@dataclass(frozen=True)
class Keys:
    full: str = field(default_factory=_new_key, repr=False)
    read_only: str | None = field(default=None, repr=False)
    is_made: bool = False  # the operator set none, so programs on this machine may ask for lists and post events

    @classmethod
    def from_environment(cls, host: str) -> Self | None:
        """None if no key is set, which is allowed only on a loopback address."""
        full = os.environ.get("NVHCF_API_KEY") or None
        read_only = os.environ.get("NVHCF_READ_KEY") or None
        if read_only and full in (None, read_only):
            raise InputError("NVHCF_READ_KEY needs a different NVHCF_API_KEY beside it, for writing.")
        if not all(_fits_a_header(key) for key in (full, read_only) if key):
            raise InputError("An API key must be printable ASCII without spaces at its ends, to fit in a header.")
        if not full and not is_loopback(host):
            raise InputError(f"Other machines could reach the address {host!r}. Set NVHCF_API_KEY to serve on it.")
        return cls(full, read_only) if full else None

    @classmethod
    def kept_in(cls, path: Path) -> Self:
        """The key in a file that only its owner can read. The first server makes it."""
        try:
            if not path.exists() or not path.stat().st_size:
                # Servers that start together each append a key, and all of them then use the first.
                with open(path, "a", encoding="ascii", opener=_open_private) as file:
                    file.write(f"{_new_key()}\n")
            key = path.read_text(encoding="utf-8-sig", errors="replace").partition("\n")[0].strip()
        except OSError as error:
            log.warning(f"Cannot keep a key in {path}: {error.strerror}. This one lasts until the server stops.")
            return cls(is_made=True)
        if not (key and _fits_a_header(key)):
            raise InputError(f"The first line of {path} is not a key. Delete the file, and a new key is made.")
        return cls(key, is_made=True)


def key_file_of(model_file: Path) -> Path:
    return model_file.with_name(f"{model_file.name}.key")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _fits_a_header(key: str) -> bool:
    return key.isascii() and key.isprintable() and key == key.strip()


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
