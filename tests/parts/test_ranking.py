import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array
from scipy.special import expit

from nvhcf.metrics.ranking import accuracy, hits
from nvhcf.models.paper.montecarlo import Draws, MonteCarloScores
from nvhcf.ranking.dot import DotScores, ItemVectors
from nvhcf.ranking.terms import Bar, Term
from nvhcf.ranking.topk import pair_scores, top_k
from nvhcf.sparse.neighbours import Space, neighbour_weights
from nvhcf.sparse.rows import Rows, TwoWay, _differences
from nvhcf.workers import Workers


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def scattered(random, rows, columns, density):
    return normal(random, rows, columns) * (random.random((rows, columns)) < density)


def rows_of(dense):
    return Rows.of(csr_array(dense))


def assert_sorted_like(best, scores, expected):
    wanted = -np.sort(-expected, axis=1)[:, : best.shape[1]]
    np.testing.assert_allclose(scores, wanted, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(best < 0, np.isinf(wanted))
    users, slots = np.nonzero(best >= 0)
    np.testing.assert_allclose(expected[users, best[users, slots]], wanted[users, slots], rtol=1e-4, atol=1e-4)
    assert len(set(zip(users, best[users, slots], strict=True))) == len(users)


@pytest.mark.parametrize(
    ("users", "items", "dim", "k"),
    [(1, 1, 1, 1), (3, 63, 5, 100), (600, 65, 30, 10), (40, 5000, 68, 10), (5, 900, 68, 300)],
)
@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize("decay", [1.0, 0.8])
def test_top_k_equals_a_full_sort(users, items, dim, k, restricted, decay):
    random = np.random.default_rng(items)
    left, right = (
        normal(random, users, dim),
        normal(random, items, dim) * np.float32(decay) ** np.arange(dim, dtype="f4"),
    )
    links, reach, barred = (
        scattered(random, users, 20, 0.2),
        scattered(random, 20, items, 0.1),
        scattered(random, users, items, 0.3),
    )
    allowed = np.flatnonzero(random.random(items) < 0.2) if restricted else None
    dense, term = DotScores(left, ItemVectors(right, dim // 17)), Term(np.arange(users), rows_of(links), rows_of(reach))
    expected = left @ right.T + links @ reach
    np.testing.assert_allclose(
        pair_scores(dense, [term], *np.indices(expected.shape).reshape(2, -1)), expected.ravel(), atol=1e-4
    )

    expected[barred != 0] = -np.inf
    if restricted:
        expected[:, ~np.isin(np.arange(items), allowed)] = -np.inf
    assert_sorted_like(*top_k(dense, [term, Bar(np.arange(users), rows_of(barred))], k, allowed, Workers(2)), expected)


def test_ties_go_to_the_lowest_row():
    dense = DotScores(np.ones((1, 2), np.float32), ItemVectors(np.ones((500, 2), np.float32)))
    assert top_k(dense, [], 5, None, Workers(1))[0].tolist() == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize("size", [0.5, 50])
def test_later_items_are_ranked_exactly_however_large(size):
    random = np.random.default_rng(0)
    left, right = normal(random, 20, 40), normal(random, 300, 40)
    right[200:] *= size
    vectors = ItemVectors(right[:200].copy())
    vectors.refresh(right, np.arange(200, 300))
    assert_sorted_like(*top_k(DotScores(left, vectors), [], 10, None, Workers(1)), left @ right.T)


@pytest.mark.parametrize("has_dot", [False, True])
def test_monte_carlo_scores_are_mean_probabilities(has_dot):
    random = np.random.default_rng(0)
    shapes = lambda rows: [(rows, 3), (rows, 3), (16, 3), (3, 5), (5,)]  # noqa: E731
    users, items = (Draws(*(normal(random, *shape) / 2 for shape in shapes(rows))) for rows in (4, 70))
    scores = MonteCarloScores(users, items, normal(random, 5), 0.3, has_dot)
    u, v = (side.mean[:, None] + side.scale[:, None] * side.noise for side in (users, items))
    first = (u @ users.weight + users.bias)[:, None] + (v @ items.weight + items.bias)
    chances = expit(first.clip(0) @ scores.weight + 0.3 + has_dot * np.einsum("usd,isd->uis", u, v))
    assert_sorted_like(*top_k(scores, [], 10, None, Workers(1)), chances.mean(axis=2))
    np.testing.assert_allclose(scores.moments(np.array([1]), np.array([9]))[1], chances[1, 9].std(), rtol=1e-4)


def test_neighbour_weights_solve_a_non_negative_ridge_regression():
    random = np.random.default_rng(0)
    rows, weight = (random.random((12, 60)) < 0.3).astype(np.float32), random.uniform(0.5, 2, 60).astype(np.float32)
    matrix, eligible = TwoWay.of(csr_array(rows)), np.arange(12) != 5
    space = Space(matrix.rows, matrix.columns, eligible, weight, ridge=10, relative_ridge=0.5, budget=10_000, sweeps=20)

    def weights(k):
        return neighbour_weights(rows_of(rows), np.arange(12), space, k, Workers(1)).matrix(slice(None), 12).toarray()

    found = weights(12)
    for target in range(12):
        others = np.flatnonzero(eligible & (np.arange(12) != target))
        design = (rows[others] * weight**0.5).T
        penalty = np.diag((10 + 0.5 * (design**2).sum(axis=0)) ** 0.5)
        expected = np.zeros(12)
        expected[others] = nnls(np.vstack([design, penalty]), np.r_[rows[target] * weight**0.5, 0 * others])[0]
        np.testing.assert_allclose(found[target], expected, atol=2e-3)
    assert np.count_nonzero(weights(3), 1).max() == 3


def test_a_two_way_matrix_follows_any_changes():
    random = np.random.default_rng(0)
    dense = scattered(random, 6, 5, 0.4)
    matrix = TwoWay.of(csr_array(dense))
    for step in range(120):
        if step % 20 == 0:
            dense = np.pad(dense, (0, 1))
            matrix.grow(*dense.shape)
        view, put = (dense, matrix.put_rows) if random.random() < 0.5 else (dense.T, matrix.put_columns)
        chosen = np.sort(random.choice(len(view), 2, replace=False))
        view[chosen] = scattered(random, 2, view.shape[1], 0.4)
        put(chosen, rows_of(view[chosen]))
        np.testing.assert_array_equal(matrix.matrix().toarray(), dense)
        np.testing.assert_array_equal(matrix.columns.matrix(slice(None), len(dense)).toarray(), dense.T)
    assert len(matrix.rows.index) < 4 * dense.size


def test_the_differences_of_two_matrices_are_the_cells_that_change():
    random = np.random.default_rng(0)
    old = scattered(random, 9, 12, 0.4)
    new = np.where(random.random(old.shape) < 0.5, old, scattered(random, 9, 12, 0.4))
    old[0] = new[1] = 0
    changed = np.nonzero(old != new)
    np.testing.assert_equal(_differences(*rows_of(old).parts, *rows_of(new).parts), (*changed, new[changed]))


def test_ndcg_matches_arithmetic():
    truth = csr_array(np.array([[1, 0, 1], [0, 0, 1], [0, 0, 0]]))
    expected = [(1 / np.log2(3)) / (1 + 1 / np.log2(3)), 0, 0]
    found = hits(np.array([[1, 2], [-1, -1], [0, -1]]), truth)
    np.testing.assert_allclose(accuracy(found, np.diff(truth.indptr))["ndcg"], expected)
