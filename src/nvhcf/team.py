"""The processes that train one model together, each on its own share of the users. Rank 0 leads.

Every rank runs the same code, and must make these calls in the same order. Alone, as is usual, nothing is exchanged.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import ArrayLike
from safetensors.numpy import load, save
from scipy.sparse import csr_array, vstack
from torch import Tensor

from nvhcf.arrays import Array, Arrays


class Team:
    def __init__(self, device: str = "cpu", rank: int = 0, size: int = 1) -> None:
        # With its number, as each new thread would take the first GPU.
        self.device = torch.device(f"cuda:{torch.cuda.current_device()}" if device == "cuda" else device)
        self.rank, self.size = rank, size

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def own_run(self, count: int) -> slice:
        """This rank's part of work that any rank could do."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add_up(self, tensor: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def total(self, values: ArrayLike) -> Array:
        return np.asarray(values) if self.size == 1 else self.add_up(torch.from_numpy(np.array(values))).numpy()

    def mean(self, values: ArrayLike) -> Array:
        mean: Array = self.total(values) / self.size
        return mean

    def each(self, values: ArrayLike) -> Array:
        """Every rank's values, a row for each."""
        own = np.asarray(values)
        rows = np.zeros((self.size, *own.shape), own.dtype)
        rows[self.rank] = own
        return self.total(rows)

    def leaders(self, arrays: Arrays) -> Arrays:
        """The leader's, whatever the others give."""
        if self.size == 1:
            return arrays
        content = _packed(arrays if self.leads else {})
        size = int(self.each(len(content))[0])
        dist.broadcast(content := content if self.leads else torch.empty(size, dtype=torch.uint8), 0)
        return _unpacked(content)

    def at_leader(self, array: Array) -> Iterator[Array]:
        """Gives the leader every rank's array, one after the other. The others call `to_leader`."""
        yield array
        for rank in range(1, self.size):
            dist.recv(size := torch.zeros(1, dtype=torch.int64), rank)
            dist.recv(content := torch.empty(int(size), dtype=torch.uint8), rank)
            yield _unpacked(content)["array"]

    def to_leader(self, array: Array) -> None:
        content = _packed({"array": array})
        dist.send(torch.tensor([len(content)]), 0)
        dist.send(content, 0)

    def own_rows_of_sum(self, matrix: csr_array) -> csr_array:
        """This rank's run of the rows of the sum of all ranks' matrices. The runs hold about as many entries each."""
        before = self.total(matrix.indptr.astype(np.int64))
        cuts = [*np.searchsorted(before, before[-1] * np.arange(self.size) // self.size), matrix.shape[0]]
        return self.summed([matrix[start:stop] for start, stop in pairwise(cuts)])

    def summed(self, matrices: Sequence[csr_array]) -> csr_array:
        """Rank n gets the sum of all ranks' nth matrices."""
        first, *rest = self.exchanged(matrices)
        return sum(rest, first)

    def stacked(self, matrix: csr_array) -> csr_array:
        """Every rank's rows, in the order of the ranks."""
        return matrix if self.size == 1 else vstack(self.exchanged([matrix] * self.size), format="csr")

    def average(self, gradients: Iterable[Tensor | None]) -> None:
        """In place, and in one message."""
        if self.size > 1:
            parts = [gradient for gradient in gradients if gradient is not None]
            joined = self.add_up(torch.cat([part.flatten() for part in parts]) / self.size)
            for part, mean in zip(parts, torch.split(joined, [part.numel() for part in parts]), strict=True):
                part.copy_(mean.view_as(part))

    def union(self, rows: Tensor, height: int) -> Tensor:
        """Of all ranks' sorted rows of a table. If each takes these, their gradients add up as dense tensors."""
        if self.size == 1:
            return rows
        taken = rows.new_zeros(height, dtype=torch.uint8).index_fill_(0, rows, 1)
        dist.all_reduce(taken, dist.ReduceOp.MAX)
        return taken.nonzero()[:, 0]

    def exchanged(self, matrices: Sequence[csr_array]) -> list[csr_array]:
        """Sends rank n the nth matrix, and returns what each rank sent here."""
        parcels = [_packed({name: np.asarray(getattr(each, name)) for name in (*_CSR, "shape")}) for each in matrices]
        sent = [len(parcel) for parcel in parcels]
        coming = self.each(sent)[:, self.rank].tolist()
        received = torch.empty(sum(coming), dtype=torch.uint8)
        dist.all_to_all_single(received, torch.cat(parcels), coming, sent)
        return [
            csr_array(tuple(arrays[name] for name in _CSR), shape=tuple(arrays["shape"]))
            for arrays in map(_unpacked, torch.split(received, coming))
        ]


ALONE = Team()
_CSR = ("data", "indices", "indptr")


def _packed(arrays: Mapping[str, Array]) -> Tensor:
    content = save({name: np.asarray(array, order="C") for name, array in arrays.items()})
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def _unpacked(content: Tensor) -> Arrays:
    return load(content.numpy().tobytes())
