"""Each fast path against a few plain lines that compute the same."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch.distributions import Bernoulli, Normal, kl_divergence

from nvhcf import Settings
from nvhcf.models.hybrid.config import VaeConfig
from nvhcf.models.hybrid.training.softmax import softmax_log_likelihood
from nvhcf.models.hybrid.vae import Vae
from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.nn.layers import sparse_product
from nvhcf.models.nn.sparse import Sparse
from nvhcf.models.paper.network import PaperNetwork, SideBatch
from nvhcf.models.paper.priors import PriorNetwork


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def sparse(rows):
    return csr_array(np.array(rows, np.float32))


def scrambled(network):
    for seed, parameter in enumerate(network.parameters()):
        parameter.data = (0.1 * randn(*parameter.shape, seed=seed)).float()
    return network


def test_kl_agrees_with_torch_distributions():
    q, p = Gaussian(randn(5, 3), randn(5, 3, seed=1)), Gaussian(randn(5, 3, seed=2), randn(5, 3, seed=3))
    expected = kl_divergence(Normal(q.mean, q.log_scale.exp()), Normal(p.mean, p.log_scale.exp())).sum(1)
    torch.testing.assert_close(q.kl(p), expected)


def test_draws_have_the_mean_and_scale():
    draws = Gaussian(torch.tensor([[3.0]]), torch.tensor([[2.0]]).log()).draw(20_000, torch.Generator().manual_seed(0))
    assert (draws.mean().item(), draws.std().item()) == pytest.approx((3, 2), abs=0.05)


def test_sparse_product_and_its_gradient():
    matrix, weight = sparse([[1, 0, 2], [0, 0, 0], [0, 3, 0], [4, 0, 0]]), randn(3, 2).requires_grad_()
    torch.testing.assert_close(sparse_product(matrix, weight), torch.from_numpy(matrix.toarray()).double() @ weight)
    assert torch.autograd.gradcheck(lambda w: sparse_product(matrix, w), weight)


def dense(rows):
    return (rows @ torch.eye(rows.width)).numpy()


def test_sparse_rows_agree_with_scipy():
    matrix = sparse([[1, 0, 2, 0], [0, 0, 0, 0], [0, 0, 3, 0], [4, 0, 0, 5]])
    rows, array = Sparse.of(matrix), matrix.toarray()
    np.testing.assert_array_equal(dense(rows.take(torch.tensor([3, 1, 3, 0]))), array[[3, 1, 3, 0]])
    np.testing.assert_array_equal(dense(rows.kept(rows.data % 2 == 0)), array * (array % 2 == 0))
    np.testing.assert_array_equal(dense(rows.among(rows.columns())), array[:, [0, 2, 3]])
    np.testing.assert_allclose(np.linalg.norm(dense(rows.unit()), axis=1), [1, 0, 1, 1], atol=1e-6)
    for transposed in (rows.transposed, rows.transposed_by_sorting()):
        np.testing.assert_array_equal(dense(transposed), array.T)


def log_likelihood(draws, others, offset, targets, given, inclusion=None):
    inclusion = torch.zeros_like(offset) if inclusion is None else inclusion
    return softmax_log_likelihood(draws, others, offset, Sparse.of(targets), Sparse.of(given), inclusion)


def test_softmax_decoder_and_its_gradient():
    targets, given = sparse([[1, 0, 0.5, 0], [0, 0, 0, 0], [0, 2, 0, 0]]), sparse([[0, 1, 0, 0], [1, 0, 0, 0], [0] * 4])
    inputs = [tensor.requires_grad_() for tensor in (randn(3, 5), randn(4, 5, seed=1), randn(4, seed=2))]
    draws, others, offset = inputs
    logits = (draws @ others.T + offset).masked_fill(torch.from_numpy(given.toarray()) > 0, -1e4)
    expected = (logits.log_softmax(-1) * torch.from_numpy(targets.toarray())).sum()
    torch.testing.assert_close(log_likelihood(*inputs, targets, given), expected)
    assert torch.autograd.gradcheck(lambda *tensors: log_likelihood(*tensors, targets, given), inputs)


def test_a_sampled_item_stands_for_those_left_out():
    draws, others, nothing = randn(1, 5), randn(2, 5), sparse([[0] * 5])
    whole = log_likelihood(draws, others[[0, 1, 1, 1, 1]], randn(5) * 0, sparse([[1, 0, 0, 0, 0]]), nothing)
    inclusion = torch.tensor([0.5, 0.25], dtype=torch.float64).log()
    sampled = log_likelihood(draws, others, randn(2) * 0, sparse([[1, 0]]), sparse([[0, 0]]), inclusion)
    torch.testing.assert_close(sampled, whole)


def test_the_prior_is_not_linear_and_its_scale_follows_the_features():
    prior = scrambled(PriorNetwork(2, 3, 8, torch.Generator()))(sparse([[0, 0], [9, 0], [0, 9], [9, 9]]))
    assert not torch.allclose(prior.mean[0] + prior.mean[3], prior.mean[1] + prior.mean[2], atol=1e-3)
    assert not torch.allclose(prior.log_scale[1], prior.log_scale[2], atol=1e-3)


@pytest.mark.parametrize("head", ["mlp", "dot", "both"])
@pytest.mark.parametrize("conditional", [True, False])
def test_the_paper_objective_equals_a_literal_one(head, conditional):
    likes = np.array([[1, 0, 1, 0], [0, 1, 0, 0], [1, 1, 0, 1]], np.float32)
    features = np.abs(randn(3, 2).float().numpy()), np.abs(randn(4, 3, seed=1).float().numpy())
    pairs = [(0, 0), (0, 2), (0, 1), (1, 1), (1, 3), (2, 3), (2, 2), (2, 0), (2, 1)]
    settings = Settings(architecture="paper", dim=4, training_draws=3, head=head, user_prior=conditional)
    network = scrambled(PaperNetwork(settings, 3, 4, 2, 3))
    fast = network.elbo(
        SideBatch(torch.arange(3), csr_array(likes), csr_array(features[0]), 1),
        SideBatch(torch.arange(4), csr_array(likes.T), csr_array(features[1]), 1),
        *(torch.tensor([pair for pair in pairs if likes[pair] == liked]).T for liked in (1, 0)),
        torch.Generator().manual_seed(7),
    )

    generator, literal, draws = torch.Generator().manual_seed(7), 0, {}
    for side, rows, described in ((network.user, likes, features[0]), (network.item, likes.T, features[1])):
        noise, q = torch.randn((3, len(rows), 4), generator=generator), side.posterior
        for n, (row, f) in enumerate(zip(torch.from_numpy(rows), torch.from_numpy(described), strict=True)):
            hidden = (torch.cat([row, f]) @ torch.cat([q.from_feedback, q.from_features]) + q.bias).relu()
            posterior, prior = Normal(q.to_mean(hidden), q.to_log_scale(hidden).exp()), Normal(0.0, 1.0)
            if conditional or side is network.item:
                hidden = (f @ side.prior.first).relu()
                prior = Normal(side.prior.to_mean(hidden), side.prior.to_log_scale(hidden).exp())
            draws[side, n] = posterior.mean + posterior.stddev * noise[:, n]
            logits = side.decoder.to_logits(side.decoder.second(side.decoder.first(draws[side, n]).relu()).relu())
            literal += Bernoulli(logits=logits).log_prob(row).sum() / 3
            literal -= kl_divergence(posterior, prior).sum()
    h = network.head
    for user, item in pairs:
        for u, v in zip(draws[network.user, user], draws[network.item, item], strict=True):
            first = torch.cat([u, v]) @ torch.cat([h.from_user.weight, h.from_item.weight])
            logit = (first + h.from_user.bias + h.from_item.bias).relu() @ h.weight + h.bias + (head != "mlp") * u @ v
            literal += Bernoulli(logits=logit).log_prob(torch.tensor(likes[user, item])) / 3
    torch.testing.assert_close(fast, literal)
    torch.testing.assert_close(*(torch.autograd.grad(bound, network.parameters()) for bound in (fast, literal)))


@pytest.fixture
def vae():
    random = np.random.default_rng(0)
    initial = Vae.initial(VaeConfig(), dim=4, views=2, items=6, user_features=3, item_features=2, seed=0)
    return initial.converted(lambda array: 0.3 * random.standard_normal(array.shape, np.float32))


def test_the_default_encoder_is_the_same_in_numpy_and_pytorch_and_starts_from_the_prior(vae):
    inputs = randn(5, 8).float(), torch.tensor([0.0, 1, 2, 30, 5000]), randn(5, 4, seed=1).float()
    served = vae.encode(*(tensor.numpy() for tensor in inputs))
    np.testing.assert_allclose(served, vae.converted(torch.from_numpy).encode(*inputs), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(served[0], inputs[2][0], atol=1e-6)


def test_the_default_models_kl_agrees_with_torch_distributions(vae):
    vae, count = vae.converted(torch.from_numpy), torch.tensor([0.0, 3, 40])
    mean, prior = randn(3, 4).float(), randn(3, 4, seed=1).float()
    expected = kl_divergence(Normal(mean, vae.user_scale(count)), Normal(prior, vae.log_scale.exp())).sum()
    torch.testing.assert_close(vae.kl(mean, count, prior), expected)
