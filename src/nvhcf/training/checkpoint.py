"""A file from which a training that was cut short goes on, to the result that it would have had."""

import hashlib
import json
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from nvhcf.arrays import Array, bytes_of
from nvhcf.data.output import replacing
from nvhcf.errors import InputError
from nvhcf.training.loop import AfterRound
from nvhcf.training.record import Round
from nvhcf.training.team import Tensors, packable

_FORMAT = "nvhcf checkpoint"
_SECONDS_APART = 2.0
_SHARE_OF_TIME = 0.05  # that writing may take


class Checkpoint:
    def __init__(self, path: Path, about: str, data: Iterable[Array]) -> None:
        """It is taken up only by a training with the same `about` and `data`."""
        self.path, self._run = path, _digest(about, data)
        self._due, self._interrupted = time.monotonic() + _SECONDS_APART, False

    def read(self) -> tuple[Tensors, list[Round]] | None:
        if not self.path.exists():
            return None
        foreign = f"{self.path} is cut off or is not a checkpoint. Delete it, or choose another path."
        try:
            with safe_open(self.path, framework="pt") as file:
                header = file.metadata() or {}
                if header.get("format") != _FORMAT:
                    raise InputError(foreign)
                if header.get("run") != self._run:
                    return None
                tensors = {name: file.get_tensor(name).clone() for name in sorted(file.keys())}
        except (SafetensorError, OSError) as error:
            raise InputError(foreign) from error
        if header.get("sha256") != _checksum(tensors, header.get("rounds", "")):
            raise InputError(foreign)
        return tensors, [Round(*values) for values in json.loads(header["rounds"])]

    def write(self, tensors: Tensors, rounds: list[Round]) -> None:
        started, tensors, history = time.monotonic(), packable(tensors), json.dumps(rounds)
        header = {"format": _FORMAT, "run": self._run, "rounds": history, "sha256": _checksum(tensors, history)}
        try:
            with replacing(self.path) as file:
                file.write(save(tensors, header))
        except OSError as error:
            raise InputError(f"Cannot write the checkpoint {self.path}: {error.strerror}.") from error
        self._due = time.monotonic() + max(_SECONDS_APART, (time.monotonic() - started) / _SHARE_OF_TIME)

    @contextmanager
    def keeping(self, state: Callable[[], Tensors]) -> Iterator[AfterRound]:
        """Yields what to call after each round. A first Ctrl-C waits for that, as half a step cannot be resumed."""

        def after_round(rounds: list[Round], last: bool) -> None:
            if last or self._interrupted or time.monotonic() >= self._due:
                self.write(state(), rounds)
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


def _checksum(tensors: Tensors, rounds: str) -> str:
    return _digest(rounds, (tensors[name].numpy() for name in sorted(tensors)))


def _digest(text: str, arrays: Iterable[Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for array in arrays:
        digest.update(str(array.shape).encode())
        digest.update(bytes_of(array))
    return digest.hexdigest()
