"""Fitting a ranker, by a softmax over each list's candidates.

The loss of a held-out item with probability p is -p ** focus / focus. Unlike -log p, which is its limit, it cares less
for an item that is far down its list whatever the ranker does, and so more for the top.
"""

from dataclasses import replace

import numpy as np
import torch

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.hybrid.config import RankerConfig
from nvhcf.models.hybrid.ranker import Ranker
from nvhcf.models.hybrid.validation.lists import Lists
from nvhcf.models.training.adam import Adam, Group

_SAMPLED_PAIRS = 20_000  # from which the inputs' means and deviations are read
_SAMPLED_LISTS = 200
_NOISE_ROWS = 4099
_USUAL_LENGTH = 100  # of a list. It keeps the size of the gradient as it is for -log p.


def fit_ranker(lists: Lists, start: Ranker, config: RankerConfig, seed: int) -> Ranker:
    """`start` is a linear ranker, which too few lists leave as it is."""
    if len(lists) < config.fewest_lists:
        return start
    random = np.random.default_rng(seed)
    inputs = _Inputs(lists, config.item_noise, random)
    first_linear = _tensor(start.linear * inputs.deviation)
    network = replace(
        start,
        linear=first_linear.clone().requires_grad_(),
        hidden=_tensor(random.normal(0, 0.5 / len(first_linear) ** 0.5, (config.hidden, len(first_linear)))),
        bias=torch.zeros(config.hidden, 1, requires_grad=True),
        output=torch.zeros(config.hidden, requires_grad=True),
    )
    decayed = Group([network.hidden.requires_grad_(), network.output], config.rate, config.decay / len(lists))
    optimiser = Adam([Group([network.linear, network.bias], config.rate), decayed], momentum=0.9, decoupled=True)

    epochs = min(config.most_epochs, -(-config.most_lists // len(lists)))
    order = np.concatenate([random.permutation(len(lists)) for _ in range(epochs)])
    batches = np.array_split(order, -(-len(order) // config.lists))
    for step, batch in enumerate(batches):
        scores = network.forward(inputs.of(batch).T)
        slope = _slope(batch, lists.indptr, lists.offset, lists.gain, scores.detach().numpy(), config.focus)
        penalty = config.linear_penalty / len(lists) * (network.linear - first_linear).square().sum()
        optimiser.descend(scores @ torch.from_numpy(slope) + penalty, min(1, 2 * (1 - step / len(batches))))
    ranker = inputs.folded_into(network)
    sample = (slice(*lists.indptr[number : number + 2]) for number in order[:_SAMPLED_LISTS])
    totals = [np.logaddexp.reduce(ranker.score(lists.values[own].T) + lists.offset[own]) for own in sample]
    return replace(ranker, intercept=-float(np.median(totals)))


class _Inputs:
    """Standardised, and with noise on the values of the item alone, by which a ranker could learn items by heart."""

    def __init__(self, lists: Lists, item_noise: float, random: np.random.Generator) -> None:
        self._lists, self._random = lists, random
        sample = lists.values[:: len(lists.values) // _SAMPLED_PAIRS + 1]
        self._mean, self._low, self._high = sample.mean(axis=0), lists.values.min(axis=0), lists.values.max(axis=0)
        # A value that is rarely anything but zero would be blown up by its small deviation.
        self.deviation = np.maximum(sample.std(axis=0), (self._high - self._low) / 12)
        self._scale = (self._high - self._low > 1e-5) / np.maximum(self.deviation, 1e-6)
        self._noise = random.standard_normal((_NOISE_ROWS, len(self._mean)), np.float32) * np.float32(item_noise)
        self._noise[:, lists.item_columns :] = 0
        self._noise[:, self._scale == 0] = 0

    def of(self, batch: Ints) -> torch.Tensor:
        """Pairs x columns."""
        lists, first_noise = self._lists, int(self._random.integers(_NOISE_ROWS))
        inputs = _gather(batch, lists.indptr, lists.values, self._mean, self._scale, self._noise, first_noise)
        return torch.from_numpy(inputs)

    def folded_into(self, network: Ranker) -> Ranker:
        """The ranker that takes the values as they come."""
        hidden = network.hidden.detach().numpy() * self._scale
        return replace(
            network,
            linear=network.linear.detach().numpy() * self._scale,
            hidden=hidden,
            bias=network.bias.detach().numpy() - hidden @ self._mean[:, None],
            output=network.output.detach().numpy(),
            low=self._low[:, None],
            high=self._high[:, None],
        )


def _tensor(values: Array) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)


@kernel
def _gather(
    batch: Ints, indptr: Ints, values: Floats, mean: Floats, scale: Floats, noise: Floats, first_noise: int
) -> Floats:
    inputs, end = np.empty(((indptr[batch + 1] - indptr[batch]).sum(), len(mean)), np.float32), 0
    for number in batch:
        for pair in range(indptr[number], indptr[number + 1]):
            own = noise[(first_noise + end) % len(noise)]
            for column in range(len(mean)):
                inputs[end, column] = (values[pair, column] - mean[column]) * scale[column] + own[column]
            end += 1
    return inputs


@kernel
def _slope(batch: Ints, indptr: Ints, offset: Floats, gain: Floats, scores: Floats, focus: float) -> Floats:
    """The gradient of the batch's mean loss, for each score."""
    slope, end = np.zeros(len(scores), np.float32), 0
    for number in batch:
        first, start = indptr[number], end
        end += indptr[number + 1] - first
        own, own_scores = slope[start:end], scores[start:end]
        odds = np.exp(own_scores - own_scores.max() + offset[first : first + len(own)])
        total, pull = odds.sum(), 0.0
        for n in range(len(own)):
            if gain[first + n]:
                chance = odds[n] / total / np.exp(offset[first + n])
                own[n] = -gain[first + n] * (_USUAL_LENGTH * chance) ** focus
                pull -= own[n]
        for n in range(len(own)):
            own[n] = (own[n] + pull * odds[n] / total) / len(batch)
    return slope
