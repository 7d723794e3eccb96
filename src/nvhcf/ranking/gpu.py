"""The largest dot products in PyTorch. A GPU has the arithmetic to score every item, so nothing is skipped."""

import numpy as np
import torch

from nvhcf.arrays import Floats, Ints
from nvhcf.sparse.rows import Rows


def best_on(device: str, queries: Floats, vectors: Floats, count: int, offsets: Floats, barred: Rows) -> Ints:
    """Of items that tie for the last place, any may be taken."""
    indptr, items, _ = barred.select()
    users = np.arange(len(queries)).repeat(np.diff(indptr))
    arrays = offsets, queries, vectors, users, items.astype(np.int64)
    added, left, right, rows, columns = (torch.from_numpy(array).to(device) for array in arrays)
    tile = torch.addmm(added, left, right.T)
    tile[rows, columns] = -torch.inf
    scores, best = tile.topk(count)
    return best.masked_fill(scores == -torch.inf, -1).int().cpu().numpy()
