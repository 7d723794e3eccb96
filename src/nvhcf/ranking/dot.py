"""The largest dot products, exactly, without computing most of them.

Item vectors lie close to a few principal directions. Those coordinates, a byte each, and the Cauchy-Schwarz bound on
the rest give a ceiling for every score. Only the items whose ceiling reaches the list so far are scored in full.
"""

from typing import NamedTuple

import numpy as np

from nvhcf.arrays import Array, Floats, Ints, grown, pair_products
from nvhcf.compiled import inlined, kernel
from nvhcf.sparse.heap import Id, replace_worst, sort_best_first, worse

RUN = 64  # items whose ceilings are computed together, and passed over together
_WIDTH = 24  # of a sketch: the coordinates, then the length of what they leave out
_LARGEST = 100  # in bytes, which leaves room for later items
_ROUNDING = 0.51  # the most by which a byte is off, with a little for floating point
_LOWEST = np.finfo(np.float32).min
_SAMPLE = 4096
_TILE_SCORES = 2**17


class ItemVectors:
    """Vectors with their sketches. The last `verbatim` columns, few and large, are coordinates as they are."""

    def __init__(self, vectors: Floats, verbatim: int = 0) -> None:
        width = vectors.shape[1]
        latent = vectors[:: len(vectors) // _SAMPLE + 1, : width - verbatim].astype(np.float64)
        principal = np.linalg.eigh(latent.T @ latent)[1][:, ::-1][:, : _WIDTH - 1 - verbatim].T
        self.axes = np.zeros((_WIDTH - 1, width), np.float32)
        self.axes[:verbatim, width - verbatim :] = np.eye(verbatim)
        self.axes[verbatim : verbatim + len(principal), : width - verbatim] = principal
        self.steps, self.sketches = np.zeros(_WIDTH, np.float32), np.zeros((0, _WIDTH, RUN), np.int8)
        self.refresh(vectors, np.arange(len(vectors)))

    def refresh(self, vectors: Floats, changed: Ints) -> None:
        self.vectors, self.sketches = vectors, grown(self.sketches, -(-len(vectors) // RUN))
        sketches = _sketch(vectors[changed], self.axes)
        if not self.steps.all() or (np.abs(sketches) > 127 * self.steps).any():
            if len(changed) < len(vectors):
                changed, sketches = np.arange(len(vectors)), _sketch(vectors, self.axes)
            self.steps = np.maximum(np.abs(sketches).max(axis=0) / _LARGEST, np.float32(1e-6))
        self.sketches[changed // RUN, :, changed % RUN] = np.rint(sketches / self.steps)


class DotScores(NamedTuple):
    users: Floats
    items: ItemVectors

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items.vectors)

    @property
    def tile_users(self) -> int:
        return max(_TILE_SCORES // len(self.items.vectors), 2)

    def select(self, part: slice, tile: Floats, best: Ints, scores: Floats) -> None:
        items = self.items
        _select(self.users[part], items.vectors, items.axes, items.steps, items.sketches, tile, best, scores)

    def at(self, users: Ints, items: Ints) -> Floats:
        return pair_products(self.users, users, self.items.vectors, items)


@kernel
def _select(
    users: Floats, items: Floats, axes: Floats, steps: Floats, sketches: Array, tile: Floats, best: Ints, scores: Floats
) -> None:
    """`tile` holds what is to be added to the products, with `RUN` columns for each run of sketches."""
    user_sketches, flat, k = _sketch(users, axes), sketches.reshape(len(sketches), -1), best.shape[1]
    peaks, ceilings = np.empty(len(flat), np.float32), np.empty((len(flat), RUN), np.float32)
    heights, likeliest = np.empty(k, np.float32), np.empty(k, np.int32)
    for user in range(len(users)):
        own, added, list_scores, list_items = user_sketches[user], tile[user], scores[user], best[user]
        slack = np.float32(0)
        for axis in range(_WIDTH):
            own[axis] *= steps[axis]
            slack += _ROUNDING * abs(own[axis])
        _ceilings(own, flat, added, ceilings, peaks.view(np.int32))

        # The k highest runs go first, so that the rest meet a threshold that is nearly the final one.
        heights[:], likeliest[:] = -np.inf, -1
        for run in range(len(peaks)):
            if peaks[run] > heights[0]:
                replace_worst(heights, likeliest, k, peaks[run], np.int32(run))
        sort_best_first(heights, likeliest)
        for turn in range(k + len(peaks)):
            run = likeliest[turn] if turn < k else turn - k
            if run < 0 or peaks[run] + slack < list_scores[0] or peaks[run] == -np.inf:
                continue
            peaks[run] = -np.inf
            threshold = max(list_scores[0] - slack, _LOWEST)
            for n in range(RUN):
                if ceilings[run, n] >= threshold:
                    item = np.int32(run * RUN + n)
                    score = dot(users, user, items, item) + added[item]
                    if worse(list_scores[0], list_items[0], score, item):
                        replace_worst(list_scores, list_items, k, score, item)
        sort_best_first(list_scores, list_items)


@kernel
def _ceilings(own: Floats, flat: Array, added: Floats, ceilings: Floats, peak_bits: Ints) -> None:
    """And the highest of each run. Floats order as integers once the negative ones are flipped, which suits SIMD."""
    for run in range(len(flat)):
        peak = np.int32(-(2**31))
        for n in range(RUN):
            total = added[np.uint64(run * RUN + n)]
            for axis in range(_WIDTH):
                total += own[axis] * np.float32(flat[run, axis * RUN + n])
            ceilings[run, n] = total
            bits = np.float32(total).view(np.int32)
            peak = max(peak, np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF)))
        peak_bits[run] = peak ^ (peak >> 31 & 0x7FFFFFFF)


@inlined
def dot(left: Floats, row: int, right: Floats, other: Id) -> np.float32:
    total = np.float32(0)
    for d in range(left.shape[1]):
        total += left[row, d] * right[other, d]
    return total


@kernel
def _sketch(vectors: Floats, axes: Floats) -> Floats:
    sketches, rest = np.empty((len(vectors), _WIDTH), np.float32), np.empty((1, vectors.shape[1]), np.float32)
    for n in range(len(vectors)):
        for d in range(vectors.shape[1]):
            rest[0, d] = vectors[n, d]
        for axis in range(_WIDTH - 1):
            along = sketches[n, axis] = dot(vectors, n, axes, axis)
            for d in range(vectors.shape[1]):
                rest[0, d] -= along * axes[axis, d]
        sketches[n, -1] = np.sqrt(dot(rest, 0, rest, 0))
    return sketches
