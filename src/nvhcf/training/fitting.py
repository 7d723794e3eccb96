"""From evidence to a trained scorer, for either architecture."""

from dataclasses import replace
from typing import Any

import numpy as np

from nvhcf.arrays import Floats
from nvhcf.errors import InputError
from nvhcf.inference.evidence import Evidence, Likes
from nvhcf.inference.gates import Gates
from nvhcf.inference.hybrid import USERS_A_BLOCK, HybridScorer
from nvhcf.inference.paper import PaperScorer
from nvhcf.inference.scorer import Scorer
from nvhcf.inference.signals import ItemSignals
from nvhcf.networks.layers import weights_of
from nvhcf.settings import Settings
from nvhcf.training.finishing import finish
from nvhcf.training.gating import fit_gates
from nvhcf.training.holdout import Holdout, hold_out
from nvhcf.training.loop import Schedule, serial_torch, train
from nvhcf.training.movement import fit_movement
from nvhcf.training.pairs import PairTrainer
from nvhcf.training.record import Round
from nvhcf.training.trials import hold_trials
from nvhcf.training.twins import Run, lead
from nvhcf.workers import serial_blas

_PAPER = Schedule(
    round_steps=(32, 2**31), fewest_rounds=6, most_rounds=40, tolerance=0.06, patience=2, cooling=2.0, scout_cools=False
)
_PAPER_FEWEST_EPOCHS = 14  # on sparse data its loss pauses once it has learned popularity


def fit_scorer(settings: Settings, evidence: Evidence, likes: Likes, run: Run) -> tuple[Scorer[Any], list[Round]]:
    holdout = hold_out(likes, np.random.default_rng(settings.seed))
    with serial_torch(), serial_blas():
        if settings.architecture == "paper":
            return _fit_paper(settings, evidence, holdout, run)
        return _fit_hybrid(settings, evidence, likes, holdout, run)


def _fit_hybrid(
    settings: Settings, evidence: Evidence, likes: Likes, holdout: Holdout | None, run: Run
) -> tuple[HybridScorer, list[Round]]:
    workers = run.workers
    twins, rounds = lead(settings, evidence, likes, holdout, run)
    run.progress("neighbours and gates", 1)
    scorer, *scouts = workers.map(lambda twin: finish(*twin, workers), twins)
    twins.clear()  # for their memory, as with the scout below
    items, (first, rest) = np.arange(evidence.n_items), np.split(np.arange(evidence.n_users), [USERS_A_BLOCK])

    # Judging keeps one core busy, so the kept model's neighbours, which can fill any number, wait for it to begin.
    scouted = [(scout, scout.reader.items(items)) for scout in scouts]
    scouts.clear()
    with workers.beside(lambda: _judge(*scouted.pop(), holdout) if holdout else None) as judged:
        user_signals, item_signals = scorer.reader.users(evidence.histories(first)), scorer.reader.items(items)
        scorer.gates, scorer.tables["movement"] = judged() or (scorer.gates, scorer.tables["movement"])
    scorer.put_users(first, user_signals)
    scorer.put_items(item_signals)
    scorer.refresh(rest, items[:0])
    return scorer, rounds


def _judge(scout: HybridScorer, items: ItemSignals, holdout: Holdout) -> tuple[Gates, Floats]:
    """What only a model that has not seen the answers can tell: the gates, and how far scores move."""
    random = np.random.default_rng(scout.settings.seed)
    trials = hold_trials(scout, items, holdout, random)
    scout.gates = fit_gates(trials, holdout.later_share, timed=scout.evidence.recent is not None)
    return scout.gates, fit_movement(scout, holdout, random)


def _fit_paper(
    settings: Settings, evidence: Evidence, holdout: Holdout | None, run: Run
) -> tuple[PaperScorer, list[Round]]:
    if run.checkpoint or run.team.size > 1:
        raise InputError("The paper's model trains in one process and without a checkpoint. The default has both.")
    kept = PairTrainer(settings, evidence, None)
    scout = PairTrainer(settings, holdout.evidence(evidence), holdout.later.matrix) if holdout else None
    fewest = -(-_PAPER_FEWEST_EPOCHS * kept.steps_an_epoch // max(kept.steps_an_epoch, _PAPER.round_steps[0]))
    schedule = replace(_PAPER, fewest_rounds=max(fewest, _PAPER.fewest_rounds))
    rounds = train(kept, scout, schedule, settings.epochs, run.workers, run.progress)
    scorer = PaperScorer.untouched(settings, evidence, weights_of(kept.network), run.workers)
    scorer.refresh(np.arange(evidence.n_users), np.arange(evidence.n_items))
    return scorer, rounds
