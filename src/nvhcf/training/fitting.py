"""From evidence to a trained scorer, for either architecture."""

from typing import Any

import numpy as np

from nvhcf.arrays import Floats
from nvhcf.inference.evidence import AtFit, Evidence, Likes
from nvhcf.inference.gates import Gates
from nvhcf.inference.hybrid import HybridScorer
from nvhcf.inference.paper import PaperScorer
from nvhcf.inference.scorer import Scorer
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


def fit_scorer(
    settings: Settings, evidence: Evidence, likes: Likes, workers: Workers, progress: Progress
) -> tuple[Scorer[Any], list[Round]]:
    fit = _fit_paper if settings.architecture == "paper" else _fit_hybrid
    with serial_torch(), serial_blas():
        return fit(
            settings,
            evidence,
            hold_out(likes, np.random.default_rng(settings.seed)),
            workers,
            progress,
        )


def _fit_hybrid(
    settings: Settings, evidence: Evidence, holdout: Holdout | None, workers: Workers, progress: Progress
) -> tuple[HybridScorer, list[Round]]:
    kept = MaskedTrainer(settings, evidence, None)
    scout = MaskedTrainer(settings, _without(holdout, evidence), holdout.later.matrix) if holdout else None
    schedule = Schedule(max(kept.steps_an_epoch, 16), 3, 40, tolerance=0.05, patience=2, cooling=1.25)
    rounds = train(kept, scout, schedule, settings.epochs, workers, progress)
    progress("neighbours and gates", 1)
    users, items = np.arange(evidence.n_users), np.arange(evidence.n_items)

    with workers.beside(lambda: _judge(scout, holdout, workers) if scout and holdout else None) as judged:
        scorer = finish(kept, workers)
        user_signals, item_signals = scorer.reader.users(evidence.histories(users)), scorer.reader.items(items)
        scorer.gates, scorer.tables["movement"] = judged() or (scorer.gates, scorer.tables["movement"])
    scorer.put_users(users, user_signals)
    scorer.put_items(item_signals)
    return scorer, rounds


def _judge(scout: MaskedTrainer, holdout: Holdout, workers: Workers) -> tuple[Gates, Floats]:
    """What only a model that has not seen the answers can tell: the gates, and how far scores move."""
    scorer, random = finish(scout, workers), np.random.default_rng(scout.settings.seed)
    trials = hold_trials(scorer, holdout, random)
    scorer.gates = fit_gates(trials, holdout.later_share)
    return scorer.gates, fit_movement(scorer, holdout, random)


def _fit_paper(
    settings: Settings, evidence: Evidence, holdout: Holdout | None, workers: Workers, progress: Progress
) -> tuple[PaperScorer, list[Round]]:
    kept = PairTrainer(settings, evidence, None)
    scout = PairTrainer(settings, _without(holdout, evidence), holdout.later.matrix) if holdout else None
    schedule = Schedule(max(kept.steps_an_epoch, 32), 6, 40, tolerance=0.06, patience=2, cooling=0.7)
    rounds = train(kept, scout, schedule, settings.epochs, workers, progress)
    scorer = PaperScorer.untouched(settings, evidence, weights_of(kept.network), workers)
    scorer.refresh(np.arange(evidence.n_users), np.arange(evidence.n_items))
    return scorer, rounds


def _without(holdout: Holdout, evidence: Evidence) -> Evidence:
    at_fit = AtFit.of(holdout.train, holdout.train.matrix.indices)
    return Evidence(holdout.train, evidence.user_features.matrix(), evidence.item_features.matrix(), at_fit)
