"""What is known of users and items, as sparse matrices."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Arrays, Flags, Floats, Ints, grown, under, within
from nvhcf.compiled import kernel
from nvhcf.data.events.feedback import Feedback
from nvhcf.sparse.csr import kept, with_values
from nvhcf.sparse.rows import Rows, TwoWay

if TYPE_CHECKING:
    from nvhcf.team import Team

LATELY = 0.1  # the newest share of all likes, from which trends are read
_DEGREE_DAMPING = -0.5
_AGE_OFFSET, _AGE_DAMPING = 2.0, -1.5
_MATRICES, _WEIGHTS = ("likes", "user_features", "item_features"), ("user_weight", "item_weight")


@dataclass(frozen=True)
class Likes:
    """Users x items, with the time of each entry: NaN if unknown."""

    matrix: csr_array
    time: Array

    @classmethod
    def of(cls, feedback: Feedback) -> Self:
        shape = len(feedback.indptr) - 1, feedback.n_items
        narrow = feedback.indptr.astype(np.int32) if feedback.indptr[-1] < 2**31 else feedback.indptr
        pairs = cls(csr_array((feedback.strength, feedback.item, narrow), shape=shape), feedback.time)
        return pairs if feedback.strength.all() else pairs.only(feedback.strength > 0)

    @property
    def timed(self) -> bool:
        return bool(np.fmin.reduce(self.time, initial=np.inf) < np.fmax.reduce(self.time, initial=-np.inf))

    def only(self, keep: Flags) -> Self:
        return type(self)(kept(self.matrix, keep), self.time[keep])

    def ages(self) -> Floats:
        """How many of its user's likes are newer than each. Ties share a rank, and an unknown time is the oldest."""
        return _ages(self.matrix.indptr.astype(np.int64), np.where(np.isnan(self.time), -np.inf, self.time))

    def recent(self) -> csr_array:
        return with_values(self.matrix, self.matrix.data * (_AGE_OFFSET + self.ages()) ** _AGE_DAMPING)

    def lately(self) -> Flags:
        late: Flags = self.time > (np.nanquantile(self.time, 1 - LATELY) if self.timed else np.inf)
        return late


@dataclass(frozen=True)
class Histories:
    """Some users as inference sees them. `rows` is -1 for a user whom the model does not hold."""

    rows: Ints
    likes: csr_array
    recent: csr_array | None
    features: csr_array


@dataclass(frozen=True)
class AtFit:
    """Who and what the networks were trained on."""

    users: Flags
    items: Flags
    likes: Floats  # of each item
    likes_lately: Floats
    typical_degrees: Floats  # the likes of the user, and of the item, of an average like
    timed: Flags

    @classmethod
    def of(cls, likes: Likes, seen_items: Ints, team: "Team") -> Self:
        """`users` are this rank's. All else is of the whole team."""
        matrix, n_items = likes.matrix, likes.matrix.shape[1]

        def counted(items: Ints) -> Array:
            return team.total(np.bincount(items, minlength=n_items))

        of_user, of_item = np.diff(matrix.indptr).astype(np.float64), counted(matrix.indices)
        return cls(
            of_user > 0,
            counted(seen_items) > 0,
            of_item.astype(np.float32),
            counted(matrix.indices[likes.lately()]).astype(np.float32),
            np.array([team.total(of_user @ of_user), of_item @ of_item], np.float32) / np.float32(of_item.sum()),
            team.total([int(likes.timed)]) > 0,
        )


class Interactions:
    def __init__(self, likes: Likes, user_features: csr_array, item_features: csr_array, at_fit: AtFit) -> None:
        self.at_fit = at_fit
        self.likes = TwoWay.of(likes.matrix)
        self.recent = Rows.of(likes.recent()) if at_fit.timed[0] else None
        self.user_features, self.item_features = TwoWay.of(user_features), TwoWay.of(item_features)
        # Sharing a rare item says more about two users than sharing a bestseller, and likewise for two items.
        self.user_weight = self._damping(0, self.likes.rows.lengths())
        self.item_weight = self._damping(1, at_fit.likes)

    @classmethod
    def restored(cls, stored: Arrays) -> Self:
        """From what `stored` gave, with nothing computed or copied."""
        interactions = object.__new__(cls)
        interactions.at_fit = AtFit(**within("at_fit", stored))
        interactions.recent = Rows.restored(within("recent", stored)) if interactions.at_fit.timed[0] else None
        vars(interactions).update({name: TwoWay.restored(within(name, stored)) for name in _MATRICES})
        vars(interactions).update({name: stored[name] for name in _WEIGHTS})
        return interactions

    def stored(self) -> Arrays:
        arrays = under("at_fit", vars(self.at_fit)) | {name: getattr(self, name) for name in _WEIGHTS}
        for name in _MATRICES if self.recent is None else (*_MATRICES, "recent"):
            arrays |= under(name, getattr(self, name).stored())
        return arrays

    @property
    def n_users(self) -> int:
        return len(self.likes.rows)

    @property
    def n_items(self) -> int:
        return self.likes.width

    def histories(self, rows: Ints) -> Histories:
        recent = None if self.recent is None else self.recent.matrix(rows, self.n_items)
        return Histories(rows, self.likes.matrix(rows), recent, self.user_features.matrix(rows))

    def supposing(self, rows: Ints, likes: Likes, features: csr_array) -> Histories:
        return Histories(rows, likes.matrix, None if self.recent is None else likes.recent(), features)

    def audiences(self, items: Ints) -> csr_array:
        return self.likes.columns.matrix(items, self.n_users)

    def grow(self, users: int, items: int) -> None:
        self.likes.grow(users, items)
        self.user_features.grow(users, self.user_features.width)
        self.item_features.grow(items, self.item_features.width)
        if self.recent is not None:
            self.recent.grow(users)
        self.user_weight, self.item_weight = grown(self.user_weight, users), grown(self.item_weight, items)
        old = self.at_fit
        of_items = (grown(array, items) for array in (old.items, old.likes, old.likes_lately))
        self.at_fit = AtFit(grown(old.users, users), *of_items, old.typical_degrees, old.timed)  # type: ignore[call-arg]

    def put_likes(self, users: Ints, likes: Likes) -> None:
        items = np.union1d(self.likes.rows.select(users)[1], likes.matrix.indices)
        self.likes.put_rows(users, likes.matrix)
        if self.recent is not None:
            self.recent.put(users, likes.recent())
        self.user_weight[users] = self._damping(0, self.likes.rows.lengths(users))
        self.item_weight[items] = self._damping(1, self.likes.columns.lengths(items))

    def keep(self, users: Flags, items: Flags) -> None:
        """Drop the other users and items, and number the rest anew."""
        self.likes = self.likes.only(users, items)
        self.recent = None if self.recent is None else self.recent.only(users, items)
        self.user_features, self.item_features = self.user_features.only(users), self.item_features.only(items)
        old, likes = self.at_fit, self.likes.columns.lengths().astype(np.float32)
        self.at_fit = replace(
            old,
            users=old.users[users],
            items=old.items[items],
            likes=np.minimum(old.likes[items], likes),
            likes_lately=np.minimum(old.likes_lately[items], likes),
        )
        self.user_weight = self._damping(0, self.likes.rows.lengths())
        self.item_weight = self._damping(1, self.likes.columns.lengths())

    def _damping(self, side: int, degrees: Array) -> Floats:
        relative: Floats = np.maximum(degrees, 1).astype(np.float32) / self.at_fit.typical_degrees[side]
        return relative ** np.float32(_DEGREE_DAMPING)


@kernel
def _ages(indptr: Ints, time: Array) -> Floats:
    ages = np.empty(len(time), np.float32)
    for user in range(len(indptr) - 1):
        own = time[indptr[user] : indptr[user + 1]]
        order, first = np.argsort(-own), 0
        for end in range(1, len(own) + 1):
            if end == len(own) or own[order[end]] != own[order[first]]:
                for tied in order[first:end]:
                    ages[indptr[user] + tied] = (first + end - 1) / 2
                first = end
    return ages
