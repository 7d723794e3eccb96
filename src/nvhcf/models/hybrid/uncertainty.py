"""How far a score is likely to move when ten more likes arrive, of its user or of its item."""

import numpy as np

from nvhcf.arrays import Floats, Ints, pair_products
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.signals.latent import Latent
from nvhcf.models.interactions import UserBatch


def score_std(context: Context, latent: Latent, profiles: UserBatch, users: Ints, items: Ints) -> Floats:
    """Each side's variance falls as one over its likes, as its posterior's does, and grows with the other's vector."""
    config = context.config.uncertainty
    asked, place = np.unique(users, return_inverse=True)
    views = context.views(profiles[asked])
    means = latent.user_vectors(views)[:, 0]
    product = pair_products(means, place, latent.item_means[:, :-1], items)
    length = np.linalg.norm(means, axis=1)[place] / latent.vae.output_scale

    is_new = (latent.trained_likes[items] == 0).astype(np.int64)
    of_user = np.array(config.user)[is_new] * (1 + np.abs(product)) ** config.product_power
    of_item = np.array(config.item)[is_new] * (length + config.length_floor) ** config.length_power
    variance = of_user**2 / (1 + views.count[place]) + of_item**2 / (1 + context.data.support[items])
    std: Floats = np.sqrt(variance).astype(np.float32)
    return std
