"""The parts of the autoencoder that have a closed form. They find what would take gradient steps many epochs."""

import numpy as np

from nvhcf.arrays import Floats
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.signals.latent import infer_users
from nvhcf.models.hybrid.training.algebra import ridge
from nvhcf.models.hybrid.vae import Vae, squash
from nvhcf.sparse.csr import scaled


def initial_vae(context: Context) -> Vae:
    data, settings = context.data, context.settings
    views = len(context.config.history.decays) if data.clock.is_timed else 1
    widths = data.user_features.width, data.item_features.width
    return Vae.initial(context.config.vae, settings.dim, views, data.n_items, *widths, settings.seed)


def start_items(context: Context, vae: Vae, directions: Floats) -> None:
    """Point each item along its row of the likes' singular vectors, and give its features what they can explain."""
    data, config = context.data, context.config.start
    items = np.flatnonzero(data.trained_items)
    count = np.maximum(data.likes.columns.lengths(items), 1, dtype=np.float32)
    vectors = directions[items, : context.settings.dim]
    lengths = config.length * np.sqrt(count / (count + config.half_trusted))
    vectors *= (lengths / np.maximum(np.linalg.norm(vectors, axis=1), 1e-12))[:, None]
    latent = np.column_stack([vectors, config.popularity * (np.log1p(count) - np.log1p(count).mean())])
    if context.settings.item_prior and data.item_features.width:
        features, weight = data.item_features.matrix(items), np.sqrt(count / count.mean())
        vae.item_linear[:] = ridge(scaled(features, weight), latent * weight[:, None], config.ridge, config.ridge_steps)
        latent = (latent - features @ vae.item_linear) * config.unexplained
    vae.item_offsets[items] = latent


def fit_user_prior(context: Context, vae: Vae) -> None:
    """Minimise the KL from the users' posteriors to their prior, which for its mean is a ridge regression."""
    data, config = context.data, context.config.vae
    users = np.flatnonzero(data.trained_users)
    users = users[:: len(users) // config.user_prior_sample + 1]
    vectors, _ = squash(vae.item_prior(data.item_features.rows) + vae.item_offsets)
    means = infer_users(context, vae, vectors, users)
    shift = means.mean(axis=0)
    vae.centre += shift
    if context.settings.user_prior and data.user_features.width:
        features = data.user_features.matrix(users)
        vae.user_linear[:] = ridge(features, means - shift, config.user_prior_ridge, config.ridge_steps)
