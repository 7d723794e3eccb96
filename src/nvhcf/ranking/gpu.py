"""`top_k` in PyTorch. A GPU has the arithmetic to score every item, so nothing is skipped."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from nvhcf.arrays import Floats, Ints
from nvhcf.models.nn.sparse import Sparse
from nvhcf.ranking.dot import DotScores
from nvhcf.ranking.terms import Bar, Term

_TILE_SCORES = 2**27
_TILE_USERS = 1024  # bounds the entries that their histories reach


def top_k_on(
    device: str, dense: DotScores, terms: Sequence[Term | Bar], k: int, allowed: Ints | None
) -> tuple[Ints, Floats]:
    """Of items that tie for the last place of a list, any may be taken."""
    (n_users, n_items), place = dense.shape, torch.device(device)
    users, items = (torch.from_numpy(vectors).to(place) for vectors in (dense.users, dense.items.vectors))
    blank = items.new_full((n_items,), 0 if allowed is None else -torch.inf)
    if allowed is not None:
        blank[torch.from_numpy(allowed).to(place)] = 0
    products = [_factors(term, n_items, place) for term in terms if isinstance(term, Term)]
    bars = [_barred(bar, n_items).to(place) for bar in terms if isinstance(bar, Bar)]

    def rank(part: Tensor) -> tuple[Tensor, Tensor]:
        tile = torch.addmm(blank, users[part], items.T)
        for all_links, reach in products:
            links = all_links.take(part)
            reached = reach.take(links.indices).scaled(links.data)
            tile.view(-1).index_add_(0, reached.spread(links.rows).long() * n_items + reached.indices, reached.data)
        for barred in (bar.take(part) for bar in bars):
            tile[barred.rows, barred.indices] = -torch.inf
        by_id = tile.topk(k).indices.sort().values
        scores, order = tile.gather(1, by_id).sort(descending=True, stable=True)
        return by_id.gather(1, order).masked_fill(scores == -torch.inf, -1), scores

    parts = torch.split(torch.arange(n_users, device=place), int(np.clip(_TILE_SCORES // n_items, 1, _TILE_USERS)))
    best, scores = map(torch.cat, zip(*map(rank, parts), strict=True))
    return best.int().cpu().numpy(), scores.cpu().numpy()


def _barred(bar: Bar, n_items: int) -> Sparse:
    """Without its values, which may be of a type that PyTorch lacks."""
    indptr, items, _ = bar.barred.select(bar.rows)
    return Sparse.of(csr_array((np.ones(len(items), np.bool_), items, indptr), shape=(len(bar.rows), n_items)))


def _factors(term: Term, n_items: int, device: torch.device) -> tuple[Sparse, Sparse]:
    """Only the rows of `reach` that these users link to travel to the device."""
    links = Sparse.of(term.links.matrix(term.users, len(term.reach)))
    needed = links.columns()
    return links.among(needed).to(device), Sparse.of(term.reach.matrix(needed.numpy(), n_items)).to(device)
