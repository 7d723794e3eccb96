"""`relu(from_user[:, users] + from_item[:, items]) @ weight`, without a hidden vector in memory for each pair.

`from_user` and `from_item` are draws x rows x width. Serving needs this too, so it does without PyTorch.
"""

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.compiled import kernel


@kernel
def pair_logits(from_user: Floats, from_item: Floats, weight: Floats, users: Ints, items: Ints) -> Floats:
    """Draws x pairs."""
    logits = np.empty((len(from_user), len(users)), np.float32)
    for draw in range(len(logits)):
        for pair in range(len(users)):
            user, item, logit = users[pair], items[pair], np.float32(0)
            for unit in range(len(weight)):
                first = from_user[draw, user, unit] + from_item[draw, item, unit]
                logit += weight[unit] * (first if first > 0 else np.float32(0))
            logits[draw, pair] = logit
    return logits


@kernel
def pair_gradients(
    outer: Floats, from_user: Floats, from_item: Floats, weight: Floats, users: Ints, items: Ints
) -> tuple[Floats, Floats, Floats]:
    """Of `(outer * pair_logits(...)).sum()`, by `from_user`, `from_item` and `weight`."""
    of_user, of_item = np.zeros_like(from_user), np.zeros_like(from_item)
    for draw in range(len(outer)):
        for pair in range(len(users)):
            user, item, slope = users[pair], items[pair], outer[draw, pair]
            for unit in range(len(weight)):
                passed = slope if from_user[draw, user, unit] + from_item[draw, item, unit] > 0 else np.float32(0)
                of_user[draw, user, unit] += passed
                of_item[draw, item, unit] += passed
    of_weight = (of_user * from_user).sum(0).sum(0) + (of_item * from_item).sum(0).sum(0)
    return of_user * weight, of_item * weight, of_weight
