"""The likes by which the paper's model knows when to stop training."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Flags
from nvhcf.models.interactions import Interactions
from nvhcf.sparse.csr import indptr_of, kept, row_lengths, row_of_each_entry

_SHARE = 0.15  # of the users, of the items, and of the remaining likes
_MOST = 3000  # users, and items
_MOST_LATEST = 5
_OUT_OF_ORDER = 0.25  # the share of users who lose likes at random, although there are times
_FEWEST_LIKES = 300


class Holdout(NamedTuple):
    """Both have the shape of the whole."""

    train: csr_array
    later: csr_array  # of users and items that have likes in `train`


def hold_out(data: Interactions, random: np.random.Generator) -> Holdout | None:
    """None where there are too few likes to learn anything from a part of them."""
    likes = data.likes.matrix()
    if likes.nnz < _FEWEST_LIKES:
        return None
    user, item = row_of_each_entry(likes), likes.indices
    is_new_user = _chosen(row_lengths(likes) > 0, _SHARE, _MOST, random)
    is_new_item = _chosen(np.bincount(item, minlength=data.n_items) > 0, _SHARE, _MOST, random)
    line, time = data.stored(np.arange(data.n_users)).timeline, np.full(likes.nnz, np.nan)
    np.fmax.at(time, likes.indptr[line.user] + line.like, line.time)

    is_old = ~is_new_user[user] & ~is_new_item[item]
    is_later = np.zeros_like(is_old)
    is_later[is_old] = _latest_or_random(kept(likes, is_old), time[is_old], random)
    train = kept(likes, is_old & ~is_later)
    is_trained = (row_lengths(train) > 0)[user] & (np.bincount(train.indices, minlength=data.n_items) > 0)[item]
    return Holdout(train, kept(likes, is_later & is_trained)) if train.nnz else None


def _chosen(among: Flags, share: float, most: int, random: np.random.Generator) -> Flags:
    chosen = np.zeros_like(among)
    chosen[random.choice(np.flatnonzero(among), min(int(share * among.sum()), most), replace=False)] = True
    return chosen


def _latest_or_random(likes: csr_array, time: Array, random: np.random.Generator) -> Flags:
    counts = row_lengths(likes)
    is_asked = _chosen(counts > 1, 1, 2 * _MOST, random)
    is_timed = np.fmin.reduce(time, initial=np.inf) < np.fmax.reduce(time, initial=-np.inf)
    in_order = (random.random(len(counts)) >= _OUT_OF_ORDER) if is_timed else np.zeros_like(is_asked)
    hidden = np.minimum(random.binomial(counts, _SHARE), np.where(in_order, _MOST_LATEST, counts))
    shown = np.maximum(counts - hidden, 1)

    entries = np.flatnonzero(is_asked.repeat(counts))
    user = row_of_each_entry(likes)[entries]
    when = np.where(in_order[user], np.nan_to_num(time[entries], nan=-np.inf), -np.inf)
    order = np.lexsort((random.random(len(entries)), when, user))
    is_later = np.zeros(likes.nnz, np.bool_)
    is_later[entries[order]] = np.arange(len(entries)) - indptr_of(counts * is_asked)[user] >= shown[user]
    return is_later
