"""What each signal adds to the ranking: python benchmarks/signals.py FOLDER...

Each folder has interactions.parquet, and may have users.parquet and items.parquet. A model is fitted without the part
of the log that its own validation would hold out, and is asked that validation's questions. Its rankers are
then trained again without one signal's values at a time, and rank the same candidates.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from data import header, name_of, row, table

from nvhcf import Settings
from nvhcf.data.dataset import read_dataset
from nvhcf.metrics.ranking import hits, ideal_gain
from nvhcf.models.hybrid.config import HybridConfig
from nvhcf.models.hybrid.fit import ask, fit_rankers, hold_out
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.hybrid.signals import SIGNALS
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.training.vae import train_vaes
from nvhcf.models.hybrid.validation.questions import Question
from nvhcf.models.training.loop import Run, serial_torch
from nvhcf.runtime.learning import interactions_in
from nvhcf.sparse.heap import empty_lists, largest_of_rows
from nvhcf.workers import Workers, serial_blas

K = 10
KINDS = ("discover", "return", "newcomer", "next", "basket", "few_likes", "cold_item", "fresh_item")


def gains(scorer: HybridScorer, question: Question, variants: dict[str, dict]) -> dict[str, float]:
    """The summed NDCG of one question's lists, under each set of rankers."""
    users = scorer.context.views(question.users)
    terms = scorer.terms(users)
    pairs = scorer.retrieval.search(K, question.allowed).candidates(terms, question.barred)
    values, totals = scorer.values(terms, pairs), {}
    answers = question.answers > question.barred.matrix(slice(None), scorer.interactions.n_items).astype(bool)
    ideal = np.maximum(ideal_gain(np.diff(answers.indptr), K), 1)
    for name, scorer.rankers in variants.items():
        best, scores = empty_lists(len(users), K)
        largest_of_rows(*pairs, scorer.score(users, values, pairs), best, scores)
        totals[name] = float((hits(best, answers) @ (1 / np.log2(np.arange(2, K + 2))) / ideal).sum())
    return totals


def changes(folder: Path) -> dict[str, float]:
    """Without each signal, the geometric mean over the kinds of question of NDCG's ratio to the whole model's."""
    settings, run = Settings(), Run(Workers(), lambda *_: None)
    tables = (table(folder, name) for name in ("interactions", "users", "items"))
    context = Context(settings, HybridConfig(), interactions_in(read_dataset(*tables, settings)), run.workers)
    test = hold_out(context)
    context = replace(context, data=test.data)
    validation = hold_out(context)
    (final, validated), _ = train_vaes(context, validation, run)
    scorer, asked = HybridScorer.of(context, final), ask(context, validation, validated)
    asked.pop("backdated", None)

    def without(signal: object) -> dict:
        masked = {}
        for name, (columns, lists) in asked.items():
            is_kept = np.array([scorer.columns.get(column) is not signal for column in columns])
            masked[name] = columns, replace(lists, values=lists.values * is_kept)
        return fit_rankers(scorer, masked)

    variants = {"all": without(object())} | {signal.name: without(signal) for signal in scorer.signals}
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for question in test.questions(scorer):
        if question.kind in KINDS and len(question.users):
            for name, gain in gains(scorer, question, variants).items():
                totals[question.kind][name] += gain
    kinds = [own for own in totals.values() if own["all"] >= 30]  # fewer hits are noise
    return {signal.name: geometric_mean(own[signal.name] / own["all"] for own in kinds) for signal in scorer.signals}


if __name__ == "__main__":
    with serial_torch(), serial_blas():
        found = {name_of(Path(folder)): changes(Path(folder)) for folder in sys.argv[1:]}
    header("without", *found)
    for signal in SIGNALS:
        if any(signal.name in own for own in found.values()):
            row(signal.name, *(f"{own[signal.name] - 1:+.1%}" if signal.name in own else "" for own in found.values()))
