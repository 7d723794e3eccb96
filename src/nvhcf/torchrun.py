"""Forming a team of the processes that torchrun has started."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch.distributed.rendezvous import rendezvous

from nvhcf.team import Team

_PATIENCE = timedelta(hours=12)  # a rank may wait long for the slowest, and torchrun notices a death by itself


@contextmanager
def under_torchrun(device: str) -> Iterator[Team]:
    store, rank, size = next(rendezvous("env://"))
    # torchrun's store outlives a restart, and still holds the addresses of the workers that died.
    store = dist.PrefixStore(f"attempt {agreed_attempt(store, rank, size)}", store)  # type: ignore[attr-defined]
    backend = "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=_PATIENCE)
    try:
        yield (team := Team(device, rank, size))
        team.total(0)  # nobody leaves while another is still receiving
    finally:
        dist.destroy_process_group()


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
