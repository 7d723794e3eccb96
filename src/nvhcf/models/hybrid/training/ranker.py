"""Fitting a ranker: minimise the cross-entropy of the held-out items among each list's candidates."""

from dataclasses import replace

import numpy as np
import torch

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.hybrid.config import RankerConfig
from nvhcf.models.hybrid.ranker import Ranker
from nvhcf.models.hybrid.validation.lists import Lists
from nvhcf.models.training.adam import Adam, Group

_SAMPLED_PAIRS = 20_000  # from which the inputs' ranges are read


def fit_ranker(lists: Lists, start: Ranker, config: RankerConfig, seed: int) -> Ranker:
    """`start` is a linear ranker, which too few lists leave as it is."""
    if len(lists) < config.fewest_lists:
        return start
    random = np.random.default_rng(seed)
    sample = lists.values[:: len(lists.values) // _SAMPLED_PAIRS + 1].astype(np.float32)
    low, high = lists.values.min(axis=0).astype(np.float32), lists.values.max(axis=0).astype(np.float32)
    mean = sample.mean(axis=0)
    # A value that is rarely anything but zero would be blown up by its small deviation.
    scale = (high > low) / np.maximum(np.maximum(sample.std(axis=0), (high - low) / 12), 1e-6)

    def parameter(values: Array) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, requires_grad=True)

    shape = config.hidden, len(mean)
    network = replace(
        start,
        linear=parameter(start.linear * (scale > 0) / np.maximum(scale, 1e-6)),
        hidden=parameter(random.standard_normal(shape) * 0.5 / np.sqrt(len(mean))),
        bias=parameter(np.zeros((config.hidden, 1))),
        output=parameter(np.zeros(config.hidden)),
    )
    groups = [
        Group([network.linear, network.bias], config.rate),
        Group([network.hidden, network.output], config.rate, config.decay / len(lists)),
    ]
    first_linear = network.linear.detach().clone()
    optimiser = Adam(groups, momentum=0.9, decoupled=True)
    steps = min(config.steps, config.most_epochs * -(-len(lists) // config.lists))
    order = np.concatenate([random.permutation(len(lists)) for _ in range(steps * config.lists // len(lists) + 1)])
    n_item = start.columns.index("latent")
    noise = (
        random.standard_normal((4099, len(mean)), np.float32)
        * np.where(np.arange(len(mean)) < n_item, config.item_noise, config.noise).astype(np.float32)
        * (scale > 0)
    )
    for step, batch in enumerate(order[: steps * config.lists].reshape(steps, -1)):
        scores = network.forward(
            torch.from_numpy(_inputs(batch, lists.indptr, lists.values, mean, scale, noise, step)).T
        )
        slope = _slope(batch, lists.indptr, lists.offset, lists.gain, scores.detach().numpy(), config.top)
        penalty = config.linear_penalty * (network.linear - first_linear).square().sum()
        optimiser.descend(scores @ torch.from_numpy(slope) + penalty, min(1, 2 * (1 - step / steps)))

    # The standardisation is folded into the weights.
    linear, hidden, bias, output = (
        getattr(network, name).detach().numpy() for name in ("linear", "hidden", "bias", "output")
    )
    hidden = hidden * scale
    return Ranker(
        start.columns,
        linear * scale,
        hidden,
        bias - hidden @ mean[:, None],
        output,
        low[:, None],
        high[:, None],
        start.usual,
    )


@kernel
def _inputs(batch: Ints, indptr: Ints, values: Floats, mean: Floats, scale: Floats, noise: Floats, step: int) -> Floats:
    inputs, end = np.empty(((indptr[batch + 1] - indptr[batch]).sum(), len(mean)), np.float32), 0
    for number in batch:
        for pair in range(indptr[number], indptr[number + 1]):
            own = noise[(end + 977 * step) % len(noise)]
            for column in range(len(mean)):
                inputs[end, column] = (values[pair, column] - mean[column]) * scale[column] + own[column]
            end += 1
    return inputs


@kernel
def _slope(batch: Ints, indptr: Ints, offset: Floats, gain: Floats, scores: Floats, top: float) -> Floats:
    """The gradient of the batch's mean cross-entropy, for each score."""
    slope, end = np.empty(len(scores), np.float32), 0
    for number in batch:
        pairs, start = slice(indptr[number], indptr[number + 1]), end
        end += indptr[number + 1] - indptr[number]
        logits = scores[start:end] + offset[pairs]
        odds = np.exp(logits - logits.max())
        odds /= odds.sum()
        own = gain[pairs].copy()
        for n in range(len(own)):
            if own[n]:
                own[n] *= (100 * odds[n] / np.exp(offset[indptr[number] + n])) ** top
        slope[start:end] = (odds * own.sum() - own) / len(batch)
    return slope
