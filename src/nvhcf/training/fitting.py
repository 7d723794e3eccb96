"""From evidence to a trained scorer, for either architecture."""

from typing import Any

import numpy as np

from nvhcf.inference.evidence import AtFit, Evidence, Likes
from nvhcf.inference.hybrid import HybridScorer
from nvhcf.inference.paper import PaperScorer
from nvhcf.inference.scorer import Scorer
from nvhcf.knobs import VALUES, K
from nvhcf.networks.layers import weights_of
from nvhcf.settings import Settings
from nvhcf.training.finishing import finish
from nvhcf.training.gating import fit_gates
from nvhcf.training.holdout import Holdout, hold_out
from nvhcf.training.loop import Progress, Schedule, serial_torch, train
from nvhcf.training.masked import MaskedTrainer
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
            (K("scout", 1) and hold_out(likes, np.random.default_rng(settings.seed))) or None,
            workers,
            progress,
        )


def _fit_hybrid(
    settings: Settings, evidence: Evidence, holdout: Holdout | None, workers: Workers, progress: Progress
) -> tuple[HybridScorer, list[Round]]:
    kept = MaskedTrainer(settings, evidence, None)
    scout = holdout and MaskedTrainer(settings, _without(holdout, evidence), holdout.later.matrix)
    schedule = Schedule(max(kept.steps_an_epoch, 16), K("minr", 3), K("maxr", 40), K("tol", 0.08), 2, K("cool", 1.0))
    rounds = train(kept, scout, schedule, settings.epochs, workers, progress)
    progress("neighbours and gates", 1)
    users, items = np.arange(evidence.n_users), np.arange(evidence.n_items)

    def read() -> Any:
        scorer = finish(kept, workers)
        return scorer, scorer.reader.users(evidence.histories(users)), scorer.reader.items(items)

    def gates() -> Any:
        if not (holdout and scout):
            return None
        trials = hold_trials(finish(scout, workers), holdout, np.random.default_rng(settings.seed))
        VALUES["_trials"] = trials, holdout.later_share
        return fit_gates(trials, holdout.later_share)

    (scorer, user_signals, item_signals), fitted = workers.map(lambda task: task(), [read, gates])
    scorer.gates = fitted or scorer.gates
    scorer.put_users(users, user_signals)
    scorer.put_items(item_signals)
    return scorer, rounds


def _fit_paper(
    settings: Settings, evidence: Evidence, holdout: Holdout | None, workers: Workers, progress: Progress
) -> tuple[PaperScorer, list[Round]]:
    kept = PairTrainer(settings, evidence, None)
    scout = holdout and PairTrainer(settings, _without(holdout, evidence), holdout.later.matrix)
    schedule = Schedule(
        max(kept.steps_an_epoch, 32), K("pminr", 6), K("pmaxr", 40), K("ptol", 0.003), 3, K("pcool", 0.3)
    )
    rounds = train(kept, scout, schedule, settings.epochs, workers, progress)
    scorer = PaperScorer.untouched(settings, evidence, weights_of(kept.network), workers)
    scorer.refresh(np.arange(evidence.n_users), np.arange(evidence.n_items))
    return scorer, rounds


def _without(holdout: Holdout, evidence: Evidence) -> Evidence:
    at_fit = AtFit.of(holdout.train, holdout.train.matrix.indices)
    return Evidence(holdout.train, evidence.user_features.matrix(), evidence.item_features.matrix(), at_fit)
