"""An inner split of the training data, with the three things that a model meets later: events, users and items."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Flags, Ints
from nvhcf.models.interactions import AtFit, Interactions, Likes
from nvhcf.sparse.csr import row_of_each_entry
from nvhcf.team import ALONE, Team

_SHARE = 0.15  # of the users, of the items, and of the remaining likes
_MOST_USERS = 3000
_MOST_ITEMS = 3000
_MOST_LATEST = 5
_OUT_OF_ORDER = 0.25  # the share of users who lose likes at random, although there are times
_FEWEST_LIKES = 300


@dataclass(frozen=True)
class Holdout:
    """All four sets of likes have the shape of the whole."""

    train: Likes
    later: Likes  # of trained users and items
    asked: Flags  # the users whose likes `later` was drawn from
    of_new_users: Likes
    of_new_items: Likes
    new_items: Ints
    lately: float  # when the newest likes begin

    @property
    def later_share(self) -> float:
        shown = np.diff(self.train.matrix.indptr)[self.asked].sum()
        return float(self.later.matrix.nnz / max(self.later.matrix.nnz + shown, 1))

    def interactions(self, whole: Interactions, team: Team) -> Interactions:
        """What is left of it to train on."""
        at_fit = AtFit.of(self.train, self.train.matrix.indices, team)
        return Interactions(self.train, whole.user_features.matrix(), whole.item_features.matrix(), at_fit)


def hold_out(likes: Likes, random: np.random.Generator, team: Team = ALONE) -> Holdout | None:
    """None where there are too few likes to learn anything from a part of them."""
    matrix = likes.matrix
    if team.each(matrix.nnz).min() < _FEWEST_LIKES:
        return None
    user, item = row_of_each_entry(matrix), matrix.indices
    new_user = _chosen(np.diff(matrix.indptr) > 0, _SHARE, _MOST_USERS, random)
    liked = team.total(np.bincount(item, minlength=matrix.shape[1])) > 0
    new_item = team.leaders({"new": _chosen(liked, _SHARE, _MOST_ITEMS, random)})["new"]

    old = ~new_user[user] & ~new_item[item]
    later = np.zeros_like(old)
    later[old], asked = _latest_or_random(likes.only(old), random)
    train = likes.only(old & ~later)
    if not team.each(train.matrix.nnz).all():
        return None
    trained_user = (np.diff(train.matrix.indptr) > 0)[user]
    trained_item = (team.total(np.bincount(train.matrix.indices, minlength=matrix.shape[1])) > 0)[item]
    return Holdout(
        train,
        likes.only(later & trained_user & trained_item),
        asked,
        likes.only(new_user[user] & trained_item),
        likes.only(new_item[item] & trained_user),
        np.flatnonzero(new_item),
        float(likes.time[likes.lately()].min(initial=np.inf)),
    )


def positions(likes: Likes, random: np.random.Generator) -> Ints:
    """The place of each like among its user's, oldest first. Chance orders those that time does not."""
    matrix = likes.matrix
    user = row_of_each_entry(matrix)
    order = np.lexsort((random.random(matrix.nnz), np.nan_to_num(likes.time, nan=-np.inf), user))
    places = np.empty(matrix.nnz, np.int64)
    places[order] = np.arange(matrix.nnz) - matrix.indptr[user]
    return places


def of_users(likes: Likes, rows: Ints) -> Likes:
    """The sorted `rows` alone."""
    return Likes(likes.matrix[rows], likes.time[np.isin(row_of_each_entry(likes.matrix), rows)])


def some_rows(matrix: csr_array, most: int, random: np.random.Generator) -> Ints:
    """At most `most` of the rows that have entries, sorted."""
    return np.flatnonzero(_chosen(np.diff(matrix.indptr) > 0, 1, most, random))


def _chosen(among: Flags, share: float, most: int, random: np.random.Generator) -> Flags:
    chosen = np.zeros_like(among)
    chosen[random.choice(np.flatnonzero(among), min(int(share * among.sum()), most), replace=False)] = True
    return chosen


def _latest_or_random(likes: Likes, random: np.random.Generator) -> tuple[Flags, Flags]:
    counts = np.diff(likes.matrix.indptr)
    asked = _chosen(counts > 1, 1, 2 * _MOST_USERS, random)
    # A list is for the next click and also for the coming weeks, in which the order of a history says less.
    in_order = (random.random(len(counts)) >= _OUT_OF_ORDER) if likes.timed else np.zeros_like(asked)
    hidden = np.minimum(random.binomial(counts, _SHARE), np.where(in_order, _MOST_LATEST, counts))
    shown, concerned = np.repeat(np.maximum(counts - hidden, 1), counts), np.repeat(asked, counts)
    ordered = Likes(likes.matrix, np.where(np.repeat(in_order, counts), likes.time, np.nan)).only(concerned)
    later = np.zeros(likes.matrix.nnz, np.bool_)
    later[concerned] = positions(ordered, random) >= shown[concerned]
    return later, asked
