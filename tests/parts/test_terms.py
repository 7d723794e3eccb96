"""The forms of a signal's values, each against the dense product that it stands for."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from nvhcf.models.hybrid.terms import Dot, Eligible, Lookup, Pairs, Walk, scratch, union
from nvhcf.models.hybrid.views import Links
from nvhcf.ranking.search import Shortlist
from nvhcf.sparse.rows import Rows

USERS, ITEMS, VIEWS = 7, 40, 3
random = np.random.default_rng(0)


def scattered(*shape, density=0.3):
    dense = random.random(shape, np.float32) * (random.random(shape) < density)
    dense[0] = 0
    return dense


IS_LINKED = scattered(USERS, ITEMS) > 0
WEIGHTS = IS_LINKED[:, :, None] * random.random((USERS, ITEMS, VIEWS), np.float32)  # users x items x views
LINKS = Links(csr_array(IS_LINKED).indptr.astype(np.int64), csr_array(IS_LINKED).indices, WEIGHTS[IS_LINKED])
GRAPH, BARRED = scattered(ITEMS, ITEMS, density=0.1), scattered(USERS, ITEMS)
BOOST = scattered(2, ITEMS, density=0.7)[1]
VECTORS, USER_VECTORS = random.random((ITEMS, 6), np.float32), random.random((USERS, VIEWS, 5), np.float32)
WALKED = np.einsum("ujv,ji->uiv", WEIGHTS, GRAPH)

DOT = Dot("abc", USER_VECTORS, VECTORS)
WALK = Walk("abc", LINKS, Rows.of(csr_array(GRAPH)), ITEMS, floor=0.01, proposals=2, sources=ITEMS)
LOOKUP = Lookup("abc", LINKS, ITEMS, proposals=2)


@pytest.fixture(autouse=True)
def _scratch_is_left_clean():
    yield
    assert not np.any(scratch(ITEMS)[:2])


@pytest.mark.parametrize(
    ("term", "expected"),
    [(DOT, np.einsum("uvd,id->uiv", USER_VECTORS, VECTORS[:, :5])), (WALK, np.log1p(WALKED / 0.01)), (LOOKUP, WEIGHTS)],
)
def test_the_values_at_pairs(term, expected):
    lengths = [5, 0, ITEMS, 1, 9, 20, 3]
    pairs = Pairs.of(lengths, np.concatenate([random.permutation(ITEMS)[:length] for length in lengths]))
    values = np.zeros((VIEWS, len(pairs.items)), np.float32)
    term.fill(pairs, values)
    np.testing.assert_allclose(values.T, expected[np.arange(USERS).repeat(lengths), pairs.items], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("term", "heights"), [(WALK, WALKED.sum(axis=2) * BOOST), (LOOKUP, WEIGHTS[:, :, 0] * (BOOST > 0))]
)
def test_the_proposals_are_the_highest_eligible_items(term, heights):
    proposed = term.propose(Eligible(BOOST > 0, BOOST, None, Rows.of(csr_array(BARRED)), None, depth=3))
    for own, row in zip(proposed, heights * (BARRED == 0), strict=True):
        assert set(own) - {-1} == {item for item in np.argsort(-row)[:6] if row[item]}


def test_a_shortlist_gives_the_best_of_the_items_with_the_highest_prior():
    offsets, queries = np.where(BOOST > 0, BOOST, np.float32(-np.inf)), np.ones((USERS, 6), np.float32)
    queries[:, :5] = USER_VECTORS[:, 0]
    scores = queries @ VECTORS.T + offsets
    scores[:, np.argsort(-VECTORS[:, -1] - offsets)[20:]] = scores[BARRED > 0] = -np.inf
    best = Shortlist(VECTORS, offsets, 20).best(queries, 5, Rows.of(csr_array(BARRED)))
    np.testing.assert_array_equal(best, np.argsort(-scores)[:, :5])


def test_pooling_sums_the_vectors_for_each_view():
    expected = np.einsum("uiv,id->uvd", WEIGHTS, VECTORS[:, :5]).reshape(USERS, -1)
    np.testing.assert_allclose(LINKS.pool(VECTORS, 5), expected, rtol=1e-5)


def test_a_union_has_each_users_proposals_once():
    pairs = union(np.int32([[3, -1, 3, 0], [-1] * 4, [0, 5, 3, 5]]), ITEMS)
    assert (pairs.lengths.tolist(), pairs.items.tolist()) == ([2, 0, 3], [3, 0, 0, 5, 3])
