"""How likely people are to buy again what they have bought."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nvhcf.arrays import Array, Flags, Ints, grown
from nvhcf.data.events.arrays import Events

_PRIOR_PURCHASES = 2  # how many purchases the wider rate is worth, against an item's or a person's own


class Purchases(NamedTuple):
    """On how many occasions each user has bought each item, for the pairs with any. Sorted by user."""

    user: Ints
    item: Ints
    times: Ints

    @classmethod
    def among(cls, events: Events, decisive: Flags) -> Self:
        """A purchase is a like of the strongest type, or of no type. Lines with one timestamp are one occasion."""
        bought = events[(events.weight > 0) & decisive[events.kind]]
        pair = bought.user.astype(np.int64) << 32 | bought.item
        order = np.lexsort((bought.time, pair))
        pair, time = pair[order], bought.time[order]
        distinct = (np.diff(pair, prepend=-1) != 0) | (np.diff(time, prepend=np.nan) != 0)
        pairs, times = np.unique(pair[distinct], return_counts=True)
        return cls(pairs >> 32, pairs & 0xFFFFFFFF, times)


@dataclass
class RepeatRates:
    """For each item, its purchases and how many of them were repeats."""

    counts: Array

    def grow(self, n_items: int) -> None:
        self.counts = grown(self.counts, n_items)

    def add(self, purchases: Purchases, n_items: int, sign: int = 1) -> None:
        self.grow(n_items)
        np.add.at(self.counts[:, 0], purchases.item, sign * purchases.times)
        np.add.at(self.counts[:, 1], purchases.item, sign * (purchases.times - 1))

    @property
    def overall(self) -> float:
        purchases, repeats = self.counts.sum(axis=0)
        return float((repeats + 0.5) / (purchases + 1))

    def odds(self, purchases: Purchases) -> Array:
        """That a user's next purchase is this one again, against that it is anything new.

        The chance is the item's share of the user's purchases times the pair's rate of repeats. That rate leans on
        the item's, and the item's on the shop's, so milk bought once comes back and a sofa does not.
        """
        bought, repeats = self.counts[purchases.item].T
        of_item = (repeats + _PRIOR_PURCHASES * self.overall) / (bought + _PRIOR_PURCHASES)
        of_pair = (purchases.times - 1 + _PRIOR_PURCHASES * of_item) / (purchases.times + _PRIOR_PURCHASES)
        chance = of_pair * purchases.times / np.bincount(purchases.user, purchases.times)[purchases.user]
        odds: Array = chance / (1 - np.bincount(purchases.user, chance)[purchases.user])
        return odds
