"""The scout's short lists for the hold-out, with every signal of each candidate kept apart."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Floats, Ints, pair_products
from nvhcf.metrics.ranking import hits, ideal_gain
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.hybrid.signals import CLUES, LEVELS, ItemSignals, UserSignals
from nvhcf.models.interactions import Likes
from nvhcf.models.training.holdout import Holdout, of_users, positions, some_rows
from nvhcf.ranking.terms import Bar, Term
from nvhcf.ranking.topk import top_k
from nvhcf.sparse.csr import row_of_each_entry
from nvhcf.sparse.rows import Rows
from nvhcf.sparse.team_neighbours import at_hand
from nvhcf.team import Team

_FEW = 5  # a newcomer has between one and this many likes
_USERS = 1500
_SHORT_LIST = 40
_AT_RANDOM = 8
_NEXT = 10  # with timestamps, a newcomer's list is judged by the next so many
_EXPOSURE = (0.15, 0.25)  # the share of its likes that a fresh item has collected

Key = tuple[str | None, str | None]  # the user gate and the item gate that multiply a signal


@dataclass(frozen=True)
class Trial:
    signals: dict[Key, Floats]  # users x candidates
    candidates: Ints  # positions in `item_likes`, or -1
    gain: Floats  # what each candidate, if held out, adds to its user's NDCG at rank 1
    user_likes: Ints
    item_likes: Ints
    exposure: float | None  # for new items, the share of their likes that is held out


def hold_trials(
    scorer: HybridScorer, everything: ItemSignals, holdout: Holdout, random: np.random.Generator, team: Team
) -> dict[str, Trial]:
    interactions, reader = scorer.interactions, scorer.reader
    scorer.put_items(everything)
    old = np.flatnonzero(interactions.at_fit.items)

    def trial(users: UserSignals, rows: Ints, items: ItemSignals, truth: Likes, exposure: float | None = None) -> Trial:
        allowed = old if exposure is None else holdout.new_items
        seen = interactions.likes.matrix(rows) if exposure else users.histories["history"]
        peers, peers_likes = at_hand(users.peers, interactions.likes, team)
        found = _trial(
            scorer, replace(users, peers=peers), peers_likes, items, allowed, seen, truth.matrix[rows], exposure
        )
        # Trends tell of the present, so they are judged only on likes of the present.
        late = np.bincount(row_of_each_entry(truth.matrix), truth.time >= holdout.lately, interactions.n_users)
        found.signals["trend", None] *= (late / np.maximum(np.diff(truth.matrix.indptr), 1))[rows, None]
        return found

    rows = np.flatnonzero(holdout.asked)
    rows = rows[some_rows(holdout.later.matrix[rows] + holdout.of_new_items.matrix[rows], _USERS, random)]
    regulars = reader.users(interactions.histories(rows), team)
    trials = {"warm": trial(regulars, rows, everything, holdout.later)}

    arrivals, newcomers = holdout.of_new_users, some_rows(holdout.of_new_users.matrix, _USERS, random)
    place, features = positions(arrivals, random), interactions.user_features.matrix(newcomers)
    counts = np.diff(arrivals.matrix.indptr)
    for name, shown in {
        "cold_user": 0,
        "few_shot": np.minimum(random.integers(1, _FEW + 1, len(counts)), counts - 1),
    }.items():
        cut = np.repeat(np.broadcast_to(shown, len(counts)), counts)
        history = of_users(arrivals.only(place < cut), newcomers)
        truth = arrivals.only((place >= cut) & (place < cut + (_NEXT if interactions.at_fit.timed[0] else np.inf)))
        users = reader.users(interactions.supposing(newcomers, history, features), team)
        trials[name] = trial(users, newcomers, everything, truth)

    launches = holdout.of_new_items
    trials["cold_item"] = trial(regulars, rows, everything, launches, 1.0)
    exposure = random.uniform(*_EXPOSURE, interactions.n_items)
    early = random.random(launches.matrix.nnz) < exposure[launches.matrix.indices]
    interactions.likes.put_columns(holdout.new_items, launches.only(early).matrix.T.tocsr()[holdout.new_items])
    fresh = reader.items(holdout.new_items, team)
    scorer.put_items(fresh)
    trials["fresh_item"] = trial(regulars, rows, fresh, launches.only(~early), 1 - float(exposure.mean()))
    return trials


def _trial(
    scorer: HybridScorer,
    users: UserSignals,
    peers_likes: Rows,
    items: ItemSignals,
    allowed: Ints,
    seen: csr_array,
    truth: csr_array,
    exposure: float | None,
) -> Trial:
    everyone, scores = np.arange(len(users.count)), scorer.scores(scorer.profiles(users), peers_likes)
    lists, _ = top_k(scores.dense, [*scores.terms, Bar(everyone, Rows.of(seen))], _SHORT_LIST, allowed, scorer.workers)
    # Some candidates at random, or the gates would be free to favour what no short list happens to hold.
    drawn = np.take(
        allowed, np.arange(len(lists))[:, None] * _AT_RANDOM + np.arange(min(_AT_RANDOM, len(allowed))), mode="wrap"
    )
    again = (drawn[:, :, None] == lists[:, None]).any(axis=2) | hits(drawn, seen)
    lists = np.hstack([lists, np.where(again, -1, drawn)])
    local = np.where(lists < 0, -1, np.searchsorted(items.rows, lists))

    def sparse(links: csr_array, reach: Rows, at: Ints) -> Floats:
        indptr = np.arange(len(at) + 1) * at.shape[1]
        return (
            Term(everyone, Rows.of(links), reach)
            .at(indptr, np.maximum(at, 0).ravel(), scorer.interactions.n_items)
            .reshape(at.shape)
        )

    signals: dict[Key, Floats] = {(name, None): items.levels[local, column] for column, name in enumerate(LEVELS)}
    if exposure:
        signals |= {(None, name): items.clues[local, column] for column, name in enumerate(CLUES)}
    tastes = np.stack(list(users.tastes.values()), axis=2)
    for part, vectors in items.vectors.items():
        if vectors.any():
            products = np.moveaxis(vectors[local] @ tastes, 2, 0)
            signals |= {(name, part): product for name, product in zip(users.tastes, products, strict=True)}
    spectral = pair_products(users.spectral, everyone.repeat(lists.shape[1]), scorer.tables["spectral"], lists.ravel())
    signals["spectral", None] = spectral.reshape(lists.shape)
    for graph, peers in items.peers.items():
        reach = Rows.of(peers.T.tocsr())
        signals |= {
            (f"{name}_by_{graph}", f"by_{graph}"): sparse(row, reach, local) for name, row in users.histories.items()
        }
    for graph, peers in users.peers.items():
        signals[f"peers_by_{graph}", None] = sparse(peers, peers_likes, lists)
    gain = hits(lists, truth) / ideal_gain(np.diff(truth.indptr), 10)[:, None]
    return Trial(signals, local, gain.astype(np.float32), users.count, items.count, exposure)
