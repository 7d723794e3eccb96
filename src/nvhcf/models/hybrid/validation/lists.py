"""The rankers' training data: the validation model's candidates for each question, with their signal values."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.metrics.ranking import ideal_gain
from nvhcf.models.hybrid.retrieval import Search
from nvhcf.models.hybrid.scorer import RANKERS, HybridScorer
from nvhcf.models.hybrid.terms import Pairs
from nvhcf.models.hybrid.validation.questions import Question
from nvhcf.sparse.csr import indptr_of, row_of_each_entry

_USERS_A_TASK = 128
_SHOWN = 10  # the length of list whose NDCG the gains stand for


@dataclass
class Lists:
    """List n has the pairs from `indptr[n]` to `indptr[n + 1]`. Each list has a held-out item."""

    indptr: Ints
    values: Floats  # pairs x columns
    offset: Floats  # the log of how many items a pair stands for
    gain: Floats  # 0, or the weight of a held-out item
    item_columns: int  # so many of the first columns depend on the item alone

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        lengths = np.concatenate([np.diff(part.indptr) for part in parts])
        values, offset, gain = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "offset", "gain")
        )
        return cls(indptr_of(lengths), values, offset, gain, parts[0].item_columns)


class _Part(NamedTuple):
    ranker: str
    kind: str
    lists: Lists


def collect_lists(scorer: HybridScorer, questions: Iterable[Question]) -> dict[str, Lists]:
    """For each ranker. Every kind of question gets its due weight, however few lists it has."""
    by_ranker: dict[str, dict[str, list[Lists]]] = defaultdict(lambda: defaultdict(list))
    for number, question in enumerate(questions):
        search = scorer.retrieval.search(_SHOWN, question.allowed)
        answer = partial(_answer, scorer, search, question, number)
        for answered in scorer.workers.over(len(question.users), _USERS_A_TASK, answer):
            for ranker, kind, lists in answered:
                by_ranker[ranker][kind].append(lists)

    config, collected = scorer.context.config.ranker, {}
    for ranker, kinds in by_ranker.items():
        for kind, parts in kinds.items():
            count, total = sum(map(len, parts)), sum(part.gain.sum() for part in parts)
            for part in parts:
                part.gain *= config.question_weights.get(kind, 1) * count / (count + config.fewest_lists) / total
        collected[ranker] = lists = Lists.joined([part for parts in kinds.values() for part in parts])
        lists.gain *= len(lists) / lists.gain.sum()
        kinds.clear()
    return collected


def _answer(scorer: HybridScorer, search: Search, question: Question, number: int, part: slice) -> list[_Part]:
    """A list is a sample in two strata: the candidates, and the rest of the eligible items."""
    config, n_items = scorer.context.config.ranker, scorer.interactions.n_items
    random = np.random.default_rng([scorer.settings.seed, number, part.start])
    users, barred, answers = (
        scorer.context.views(question.users[part]),
        question.barred.take(part),
        question.answers[part],
    )
    terms, everyone = scorer.terms(users), np.arange(len(users))
    candidates = search.candidates(terms, barred)
    allowed = np.flatnonzero(search.boost)

    def keys(user: Ints, item: Ints) -> Ints:
        return user.astype(np.int64) * n_items + item

    indptr, barred_items, _ = barred.select()
    barred_keys = keys(everyone.repeat(np.diff(indptr)), barred_items)
    found = np.sort(keys(everyone.repeat(candidates.lengths), candidates.items))
    wanted = keys(row_of_each_entry(answers), answers.indices)[search.allowed[answers.indices]]
    wanted = wanted[~np.isin(wanted, barred_keys, kind="sort")]
    drawn = np.unique(
        keys(everyone.repeat(config.random_items), random.choice(allowed, len(users) * config.random_items))
    )
    drawn = drawn[~np.isin(drawn, np.concatenate([found, wanted, barred_keys]), kind="sort")]
    missed = wanted[~np.isin(wanted, found, kind="sort") & (search.boost[wanted % n_items] > 0)]
    missed = missed[random.random(len(missed)) < config.missed_share]
    kept_share = np.minimum(config.negatives / np.maximum(candidates.lengths, 1), 1)
    found = found[np.isin(found, wanted, kind="sort") | (random.random(len(found)) < kept_share[found // n_items])]

    pairs = np.concatenate([found, missed, drawn])
    user = pairs // n_items
    others = config.missed_share * len(allowed) / config.random_items
    offset = np.log(np.where(np.arange(len(pairs)) < len(found), 1 / kept_share[user], others), dtype=np.float32)
    ideal = ideal_gain(np.bincount(wanted // n_items, minlength=len(users)), _SHOWN)
    gain = (np.isin(pairs, wanted, kind="sort") / np.maximum(ideal, 1)[user]).astype(np.float32)

    parts, rankers = [], scorer.ranker_of(users)
    has_answer = np.bincount(user, gain, len(users)) > 0
    for ranker in np.unique(rankers[has_answer]):
        own = np.flatnonzero((has_answer & (rankers == ranker))[user])
        own = own[np.argsort(pairs[own], kind="stable")]
        lengths = np.bincount(user[own], minlength=len(users))
        values = scorer.values(terms, Pairs.of(lengths, pairs[own] % n_items))
        if RANKERS[ranker] != "newcomer":  # so that a flood of passers-by cannot change the regulars' lists
            values[[name.startswith("newcomer_") for name in scorer.columns]] = 0
        lists = Lists(
            indptr_of(lengths[lengths > 0]),
            np.ascontiguousarray(values.T),
            offset[own],
            gain[own],
            len(scorer.item_columns),
        )
        parts.append(_Part(RANKERS[ranker], question.kind, lists))
    return parts
