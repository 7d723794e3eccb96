"""A process that torchrun started."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

from nvhcf.cli.options import Device
from nvhcf.errors import InputError

_DONE = "nvhcf/rank 0 is done"
_PATIENCE = timedelta(days=7)  # torchrun notices a death by itself


class Rank(NamedTuple):
    number: int
    of: int
    on_this_machine: int

    @classmethod
    def own(cls) -> Self | None:
        """RANK and WORLD_SIZE alone may be meant for another program, and must not cut an output short."""
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return None
        return cls(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")))

    def wait_for_rank_0(self) -> None:
        """On another machine, torchrun would give up on rank 0 five minutes after its own ranks had left."""
        _store().wait([_DONE])

    def release_others(self) -> None:
        _store().set(_DONE, "")

    def threads(self) -> int:
        from nvhcf.workers import Workers

        return max(Workers().threads // self.on_this_machine, 1)

    def take(self, device: Device) -> Device:
        """Each rank of a machine gets a GPU of its own."""
        from nvhcf.workers import Workers

        if Workers(device=device).device == "cpu":
            return "cpu"
        import torch

        if self.on_this_machine > (gpus := torch.cuda.device_count()):
            raise InputError(f"{self.on_this_machine} ranks need as many GPUs, and this machine has {gpus}.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        return "cuda"

    def part_in(self, folder: Path) -> Path:
        """The folder's ending, as in lists.csv, chooses the format, which is otherwise Parquet."""
        from nvhcf.data.files.output import FORMATS

        suffix = folder.suffix.lower() if folder.suffix.lower() in FORMATS else ".parquet"
        names = [f"part-{number:05}-of-{self.of:05}{suffix}" for number in range(self.of)]
        try:
            folder.mkdir(exist_ok=True)
            others = sorted({path.name for path in folder.iterdir() if not path.name.startswith(".")} - set(names))
        except OSError as error:
            raise InputError(f"Cannot use {folder} as a folder: {error.strerror}. Choose another --out.") from error
        if others:
            raise InputError(f"{folder} holds {others[0]}, which would be read with the parts. Choose an empty folder.")
        return folder / names[self.number]


def _store() -> Any:
    from torch.distributed.rendezvous import rendezvous

    store, _, _ = next(rendezvous("env://", timeout=_PATIENCE))
    return store
