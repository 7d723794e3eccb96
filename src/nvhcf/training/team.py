"""The processes that train one model together. Rank 0 leads: it deals out the users, validates and keeps the result."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from safetensors.torch import load, save
from torch import Tensor
from torch.distributed.rendezvous import rendezvous

Tensors = dict[str, Tensor]
_PATIENCE = timedelta(hours=12)  # the others wait while the leader reads, and torchrun notices a death by itself


class Team:
    """With one member, which is the usual case, nothing is exchanged."""

    def __init__(self, device: str = "cpu", rank: int = 0, size: int = 1) -> None:
        # With its number, as each new thread would take the first GPU.
        self.device = torch.device(f"cuda:{torch.cuda.current_device()}" if device == "cuda" else device)
        self.rank, self.size = rank, size

    @classmethod
    @contextmanager
    def under_torchrun(cls, device: str) -> Iterator["Team"]:
        store, rank, size = next(rendezvous("env://"))
        # torchrun's store outlives a restart, and still holds the addresses of the workers that died.
        store = dist.PrefixStore(f"attempt {agreed_attempt(store, rank, size)}", store)  # type: ignore[attr-defined]
        dist.init_process_group(
            "nccl" if device == "cuda" else "gloo", store=store, rank=rank, world_size=size, timeout=_PATIENCE
        )
        try:
            yield cls(device, rank, size)
        finally:
            dist.destroy_process_group()

    def send(self, tensors: Tensors, rank: int) -> None:
        content = torch.frombuffer(bytearray(save(packable(tensors))), dtype=torch.uint8)
        dist.send(torch.tensor([len(content)], device=self.device), rank)
        dist.send(content.to(self.device), rank)

    def receive(self) -> Tensors:
        """What the leader sent."""
        dist.recv(size := torch.zeros(1, dtype=torch.int64, device=self.device), 0)
        dist.recv(content := torch.empty(int(size), dtype=torch.uint8, device=self.device), 0)
        return load(content.cpu().numpy().tobytes())

    def total(self, value: float) -> float:
        if self.size == 1:
            return value
        dist.all_reduce(total := torch.tensor(value, dtype=torch.float64, device=self.device))
        return total.item()

    def average(self, gradients: Iterable[Tensor | None]) -> None:
        """In place, and in one message."""
        if self.size > 1:
            parts = [gradient for gradient in gradients if gradient is not None]
            dist.all_reduce(joined := torch.cat([part.flatten() for part in parts]) / self.size)
            for part, mean in zip(parts, torch.split(joined, [part.numel() for part in parts]), strict=True):
                part.copy_(mean.view_as(part))

    def average_rows(self, rows: Tensor, gradient: Tensor, height: int) -> tuple[Tensor, Tensor]:
        """Of a table's gradient, given and returned as the sorted rows that have one. NCCL has no sparse sum."""
        touched = rows.new_zeros(height, dtype=torch.uint8).index_fill_(0, rows, 1)
        dist.all_reduce(touched, dist.ReduceOp.MAX)
        union = touched.nonzero()[:, 0]
        mean = gradient.new_zeros(len(union), gradient.shape[1])
        dist.all_reduce(mean.index_copy_(0, torch.searchsorted(union, rows), gradient / self.size))
        return union, mean


def agreed_attempt(store: Any, rank: int, size: int) -> int:
    """A new number at each start, the same for all ranks. torchrun's count of restarts differs between machines."""
    if rank:
        attempt = int(store.get(f"answer {store.add('questions', 1)}"))
        store.add(f"heard {attempt}", 1)
        return attempt
    attempt, answered = int(store.add("attempts", 1)), 0
    while store.add(f"heard {attempt}", 0) < size - 1:  # some who asked may be dead
        if answered < store.add("questions", 0):
            store.set(f"answer {(answered := answered + 1)}", str(attempt))
        else:
            time.sleep(0.01)
    return attempt


def packable(tensors: Tensors) -> Tensors:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
