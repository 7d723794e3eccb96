"""How far a score is likely to move when ten more likes arrive, of its user or of its item."""

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.signals.latent import Latent
from nvhcf.models.interactions import UserBatch


def score_std(context: Context, latent: Latent, profiles: UserBatch, users: Ints, items: Ints) -> Floats:
    of_user, of_item = profiles.likes.lengths(users), context.data.support[items]
    std: Floats = np.sqrt(1 / (of_user + 1) + 1 / (of_item + 1)).astype(np.float32)
    return std
