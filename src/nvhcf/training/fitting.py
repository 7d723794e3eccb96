"""From evidence to a trained scorer, for either architecture."""

from typing import Any

import numpy as np

from nvhcf.arrays import Floats
from nvhcf.inference.evidence import AtFit, Evidence, Likes
from nvhcf.inference.gates import Gates
from nvhcf.inference.hybrid import HybridScorer
from nvhcf.inference.paper import PaperScorer
from nvhcf.inference.scorer import Scorer
from nvhcf.inference.signals import ItemSignals
from nvhcf.networks.layers import weights_of
from nvhcf.settings import Settings
from nvhcf.training.finishing import finish
from nvhcf.training.gating import fit_gates
from nvhcf.training.holdout import Holdout, hold_out
from nvhcf.training.loop import Progress, Schedule, serial_torch, train
from nvhcf.training.masked import MaskedTrainer
from nvhcf.training.movement import fit_movement
from nvhcf.training.pairs import PairTrainer
from nvhcf.training.record import Round
from nvhcf.training.trials import hold_trials
from nvhcf.workers import Workers, serial_blas

_HYBRID = Schedule(round_steps=10, fewest_rounds=3, most_rounds=40, tolerance=0.1, patience=2, cooling=1.0)
_PAPER = Schedule(round_steps=32, fewest_rounds=6, most_rounds=40, tolerance=0.06, patience=2, cooling=0.7)


def fit_scorer(
    settings: Settings, evidence: Evidence, likes: Likes, workers: Workers, progress: Progress
) -> tuple[Scorer[Any], list[Round]]:
    fit = _fit_paper if settings.architecture == "paper" else _fit_hybrid
    holdout = hold_out(likes, np.random.default_rng(settings.seed))
    with serial_torch(), serial_blas():
        return fit(settings, evidence, holdout, workers, progress)


def _fit_hybrid(
    settings: Settings, evidence: Evidence, holdout: Holdout | None, workers: Workers, progress: Progress
) -> tuple[HybridScorer, list[Round]]:
    kept = MaskedTrainer(settings, evidence, None)
    scout = MaskedTrainer(settings, _without(holdout, evidence), holdout.later.matrix) if holdout else None
    rounds = train(kept, scout, _HYBRID, settings.epochs, workers, progress)
    progress("neighbours and gates", 1)
    scorer, *scouts = workers.map(lambda trainer: finish(trainer, workers), [kept, scout] if scout else [kept])
    users, items = np.arange(evidence.n_users), np.arange(evidence.n_items)

    # Judging keeps one core busy, so the kept model's neighbours, which can fill any number, wait for it to begin.
    scouted = [(each, each.reader.items(items)) for each in scouts]
    with workers.beside(lambda: _judge(*scouted[0], holdout) if holdout else None) as judged:
        user_signals, item_signals = scorer.reader.users(evidence.histories(users)), scorer.reader.items(items)
        scorer.gates, scorer.tables["movement"] = judged() or (scorer.gates, scorer.tables["movement"])
    scorer.put_users(users, user_signals)
    scorer.put_items(item_signals)
    return scorer, rounds


def _judge(scout: HybridScorer, items: ItemSignals, holdout: Holdout) -> tuple[Gates, Floats]:
    """What only a model that has not seen the answers can tell: the gates, and how far scores move."""
    random = np.random.default_rng(scout.settings.seed)
    scout.gates = fit_gates(hold_trials(scout, items, holdout, random), holdout.later_share)
    return scout.gates, fit_movement(scout, holdout, random)


def _fit_paper(
    settings: Settings, evidence: Evidence, holdout: Holdout | None, workers: Workers, progress: Progress
) -> tuple[PaperScorer, list[Round]]:
    kept = PairTrainer(settings, evidence, None)
    scout = PairTrainer(settings, _without(holdout, evidence), holdout.later.matrix) if holdout else None
    rounds = train(kept, scout, _PAPER, settings.epochs, workers, progress)
    scorer = PaperScorer.untouched(settings, evidence, weights_of(kept.network), workers)
    scorer.refresh(np.arange(evidence.n_users), np.arange(evidence.n_items))
    return scorer, rounds


def _without(holdout: Holdout, evidence: Evidence) -> Evidence:
    at_fit = AtFit.of(holdout.train, holdout.train.matrix.indices)
    return Evidence(holdout.train, evidence.user_features.matrix(), evidence.item_features.matrix(), at_fit)
