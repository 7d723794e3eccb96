"""A file from which a training that was cut short goes on, to the result that it would have had."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from xxhash import xxh3_128

from nvhcf.arrays import Array, Arrays, bytes_of
from nvhcf.data.files.output import replacing
from nvhcf.errors import InputError
from nvhcf.models.training.loop import AfterRound
from nvhcf.models.training.record import Round

_FORMAT = "nvhcf checkpoint"
_SECONDS_APART = 2.0
_SHARE_OF_TIME = 0.05  # that writing may take


class Checkpoint:
    def __init__(self, path: Path, run: str) -> None:
        """It is taken up only by the same `run`, a digest of the settings and the data."""
        self.path, self._run = path, run
        self._due, self._interrupted = time.monotonic() + _SECONDS_APART, False

    def read(self) -> Arrays:
        """Empty if there is nothing to go on from."""
        if not self.path.exists():
            return {}
        foreign = f"{self.path} is cut off or is not a checkpoint. Delete it, or choose another path."
        try:
            with np.load(self.path) as file:  # a zip archive, which has checksums
                if file["format"] != _FORMAT:
                    raise InputError(foreign)
                return {name: file[name] for name in file.files} if file["run"] == self._run else {}
        except (BadZipFile, EOFError, KeyError, OSError, TypeError, ValueError) as error:
            raise InputError(foreign) from error

    def write(self, arrays: Arrays) -> None:
        started = time.monotonic()
        content: dict[str, Any] = {"format": _FORMAT, "run": self._run, **arrays}
        try:
            with replacing(self.path) as file:
                np.savez(file, **content)
        except OSError as error:
            raise InputError(f"Cannot write the checkpoint {self.path}: {error.strerror}.") from error
        self._due = time.monotonic() + max(_SECONDS_APART, (time.monotonic() - started) / _SHARE_OF_TIME)

    @contextmanager
    def keeping(self, state: Callable[[list[Round]], Arrays]) -> Iterator[AfterRound]:
        """Yields what to call after each round. A first Ctrl-C waits for that, as half a step cannot be resumed."""

        def after_round(rounds: list[Round], last: bool) -> None:
            if last or self._interrupted or time.monotonic() >= self._due:
                self.write(state(rounds))
            if self._interrupted:
                raise KeyboardInterrupt

        def on_interrupt(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        ours = threading.current_thread() is threading.main_thread()
        if ours := ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, on_interrupt)
        try:
            yield after_round
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._interrupted:
            raise KeyboardInterrupt


def digest(text: str, arrays: Iterable[Array]) -> str:
    hashed = xxh3_128(text.encode())
    for array in arrays:
        hashed.update(str(array.shape).encode())
        hashed.update(bytes_of(array))
    return hashed.hexdigest()
