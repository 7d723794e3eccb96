"""How much each signal counts, by how much is known of the user and of the item.

A gate is a line through a few knots in the number of likes. Training fits the knots on held-out users,
items and events, starting from the values here.
"""

from dataclasses import dataclass

import numpy as np

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.models.hybrid.signals import CLUES

_USER_KNOTS = np.log1p([0, 3, 15, 100])
_HALFWAY = 4  # likes that take an item halfway from its first knot to its second
_USUAL_EXPOSURE = 0.27
YOUTH = 0.04  # an item is young until the likes of all items have grown by this share of those at the fit

USER_GATES = {
    "history": (0.6, 0.6, 0.48, 0.34),
    "recent": (0.1, 0.1, 0.1, 0.1),
    "profile": (0.56, 0.36, 0.13, 0.02),
    "base": (0.23, 0.44, 0.51, 0.4),
    "popularity": (0.39, 0.18, -0.09, -0.02),
    "trend": (0.2, 0.2, 0.2, 0.2),
    "history_by_likes": (2, 2, 14, 11),
    "history_by_features": (16, 16, 45, 60),
    "recent_by_likes": (2, 2, 2, 2),
    "recent_by_features": (1, 1, 1, 1),
    "peers_by_likes": (6, 6, 4, 0.9),
    "peers_by_features": (0.56, 0.55, 0.59, 0.36),
    "spectral": (0.2, 0.2, 0.5, 1),
}
# These weigh an item that came after the fit. A trained item's signals count in full, and it needs no clues.
ITEM_GATES = {
    "anchor": (1.2, 1.6),
    "shift": (1.4, 1.6),
    "by_likes": (3.2, 0.4),
    "by_features": (1.4, 0.81),
    "offset": (-1.2, -2.1),
    "log_likes": (0.49, 0.88),
    "prior_bias": (0.36, -0.55),
    "prior_reach": (-0.16, -0.66),
    "gained_reach": (-0.57, -0.68),
    "appeal": (0.07, 0.24),
    "predicted_likes": (0.24, 0.07),
    "peer_likes": (-0.04, -0.09),
}
TRAINED = np.array([name not in CLUES for name in ITEM_GATES], np.float32)


@dataclass(frozen=True)
class Gates:
    """`user` and `item` are knots x gates."""

    user: Floats
    item: Floats
    head_start: Floats  # one number: what an item gains while it is too young for a lack of likes to count against it

    @classmethod
    def initial(cls) -> "Gates":
        user, item = (np.array(list(gates.values()), np.float32).T for gates in (USER_GATES, ITEM_GATES))
        return cls(user, item, np.zeros(1, np.float32))

    def of_users(self, count: Ints) -> dict[str, Floats]:
        return dict(zip(USER_GATES, (user_knots(count) @ self.user).T, strict=True))

    def of_items(self, count: Ints, trained: Flags) -> dict[str, Floats]:
        values = np.where(trained[:, None], TRAINED, item_knots(count) @ self.item)
        return dict(zip(ITEM_GATES, values.T, strict=True))


def user_knots(count: Ints) -> Floats:
    """Each count's weights on the knots."""
    position = np.interp(np.log1p(count), _USER_KNOTS, np.arange(len(_USER_KNOTS)))
    weights: Floats = np.maximum(1 - np.abs(position[:, None] - np.arange(len(_USER_KNOTS))), 0).astype(np.float32)
    return weights


def item_knots(count: Ints) -> Floats:
    share = count / (count + _HALFWAY)
    return np.stack([1 - share, share], axis=1, dtype=np.float32)


def exposure_discount(new_likes: Ints, typical_likes: float) -> float:
    """The gates take a new item's likes for a small share of what it would have had in the training period.

    New items that have been on show for longer have more likes for that alone, and this takes the excess off their
    scores. It compares how many other likes the item of an average like has, which grows in step with exposure.
    """
    likes = new_likes.astype(np.float64)
    exposure = likes @ (likes - 1) / max(likes.sum(), 1) / max(typical_likes - 1, 1)
    return float(np.log(np.clip(exposure, _USUAL_EXPOSURE, 1) / _USUAL_EXPOSURE))
