"""Sparse rows as tensors, so that a batch can be cut, masked and multiplied on whichever device holds them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, from_numpy
from torch.nn.functional import embedding_bag, pad


@dataclass(frozen=True)
class Sparse:
    """Compressed rows. `indptr` and `indices` have one type."""

    indptr: Tensor
    indices: Tensor
    data: Tensor
    width: int

    @classmethod
    def of(cls, matrix: "csr_array | Sparse") -> "Sparse":
        if isinstance(matrix, Sparse):
            return matrix
        indptr = np.asarray(matrix.indptr, matrix.indices.dtype)
        return cls(from_numpy(indptr), from_numpy(matrix.indices), from_numpy(matrix.data), matrix.shape[1])

    def to(self, device: torch.device) -> Self:
        return replace(self, indptr=self.indptr.to(device), indices=self.indices.to(device), data=self.data.to(device))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def lengths(self) -> Tensor:
        return self.indptr.diff()

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.indices))

    def spread(self, of_rows: Tensor) -> Tensor:
        """Its row's value for each entry."""
        return of_rows.index_select(0, self.rows)

    def sums(self, of_entries: Tensor) -> Tensor:
        return torch.segment_reduce(of_entries, "sum", offsets=self.indptr, unsafe=True)

    def scaled(self, factors: Tensor) -> Self:
        """Each row times its factor."""
        return replace(self, data=self.data * self.spread(factors))

    def unit(self) -> Self:
        return self.scaled(self.sums(self.data.square()).clamp(min=1e-30).rsqrt())

    def take(self, rows: Tensor) -> Self:
        starts = self.indptr.index_select(0, rows)
        lengths = self.indptr.index_select(0, rows + 1) - starts
        indptr = _running(lengths, starts.dtype)
        entries = (starts - indptr[:-1]).repeat_interleave(lengths)
        entries += torch.arange(len(entries), dtype=starts.dtype, device=starts.device)
        return self._at(indptr, entries)

    def kept(self, keep: Tensor) -> Self:
        """The entries for which `keep` is true."""
        return self._at(_running(keep, self.indptr.dtype).index_select(0, self.indptr), keep.nonzero()[:, 0])

    def columns(self, *more: Tensor) -> Tensor:
        """Those that have an entry, and `more`, sorted."""
        present = self.indices.new_zeros(self.width, dtype=torch.bool)
        return present.index_fill_(0, torch.cat([self.indices.long(), *more]), True).nonzero()[:, 0]

    def among(self, columns: Tensor) -> Self:
        """With each column numbered by its position in `columns`, which lacks none that has an entry."""
        position = self.indices.new_empty(self.width)
        position[columns] = torch.arange(len(columns), dtype=position.dtype, device=position.device)
        return replace(self, indices=position.index_select(0, self.indices), width=len(columns))

    @cached_property
    def transposed(self) -> "Sparse":
        if self.data.is_cpu:  # SciPy counts where PyTorch sorts, which is ten times as fast
            arrays = self.data.numpy(), self.indices.numpy(), self.indptr.numpy()
            return Sparse.of(csr_array(arrays, shape=(len(self), self.width)).T.tocsr())
        return self.transposed_by_sorting()

    def transposed_by_sorting(self) -> "Sparse":
        order = self.indices.argsort(stable=True)
        indptr = _running(self.indices.bincount(minlength=self.width), self.indptr.dtype)
        return Sparse(indptr, self.rows[order], self.data[order], len(self))

    def __matmul__(self, weight: Tensor) -> Tensor:
        """At a cost that follows the entries."""
        if not len(self.indices):
            return weight.new_zeros(len(self), weight.shape[1])
        product: Tensor = _Product.apply(self, weight)  # type: ignore[no-untyped-call]
        return product

    def _at(self, indptr: Tensor, entries: Tensor) -> Self:
        indices, data = self.indices.index_select(0, entries), self.data.index_select(0, entries)
        return replace(self, indptr=indptr, indices=indices, data=data)


def _running(lengths: Tensor, dtype: torch.dtype) -> Tensor:
    return pad(lengths.cumsum(0, dtype=dtype), (1, 0))


class _Product(torch.autograd.Function):
    """The gradient is the same product with the transpose, which beats `embedding_bag`'s own backward pass."""

    @staticmethod
    def forward(context: Any, matrix: Sparse, weight: Tensor) -> Tensor:
        context.matrix = matrix
        return embedding_bag(
            matrix.indices,
            weight.detach().contiguous(),
            matrix.indptr,
            mode="sum",
            per_sample_weights=matrix.data.to(weight.dtype),
            include_last_offset=True,
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, context.matrix.transposed @ gradient
