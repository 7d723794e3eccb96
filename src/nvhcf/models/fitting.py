"""From interactions to a trained scorer, for either architecture."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nvhcf.arrays import Floats
from nvhcf.errors import InputError
from nvhcf.models.hybrid.finishing import finish
from nvhcf.models.hybrid.gates import Gates
from nvhcf.models.hybrid.gating import fit_gates
from nvhcf.models.hybrid.movement import fit_movement
from nvhcf.models.hybrid.scorer import USERS_A_BLOCK, HybridScorer
from nvhcf.models.hybrid.trials import hold_trials
from nvhcf.models.hybrid.twins import train_twins
from nvhcf.models.interactions import Interactions, Likes
from nvhcf.models.nn.layers import weights_of
from nvhcf.models.paper.scorer import PaperScorer
from nvhcf.models.paper.train import PairTrainer
from nvhcf.models.scorer import Scorer
from nvhcf.models.training.holdout import Holdout, hold_out
from nvhcf.models.training.loop import Run, Schedule, serial_torch, train
from nvhcf.models.training.record import Round
from nvhcf.settings import Settings
from nvhcf.team import Team
from nvhcf.workers import serial_blas

_PAPER = Schedule(
    round_steps=(32, 2**31), fewest_rounds=6, most_rounds=40, tolerance=0.06, patience=2, cooling=2.0, scout_cools=False
)
_PAPER_FEWEST_EPOCHS = 14  # on sparse data its loss pauses once it has learned popularity


def fit_scorer(
    settings: Settings, interactions: Interactions, likes: Likes, run: Run
) -> tuple[Scorer[Any], list[Round]]:
    holdout = hold_out(likes, np.random.default_rng(settings.seed), run.team)
    with serial_torch(), serial_blas():
        if settings.architecture == "paper":
            return _fit_paper(settings, interactions, holdout, run)
        return _fit_hybrid(settings, interactions, likes, holdout, run)


def _fit_hybrid(
    settings: Settings, interactions: Interactions, likes: Likes, holdout: Holdout | None, run: Run
) -> tuple[HybridScorer, list[Round]]:
    team = run.team
    twins, rounds = train_twins(settings, interactions, likes, holdout, run)
    run.progress("neighbours and gates", 1)
    scorer, *scout = run.abreast.map(lambda twin: finish(*twin, run.workers), twins)
    twins.clear()  # for their memory, as with the scout below
    judge = _judge(scout.pop(), holdout, team) if holdout else lambda: (scorer.gates, scorer.tables["movement"])
    first, *rest = np.split(
        np.arange(interactions.n_users), range(0, team.each(interactions.n_users).max(), USERS_A_BLOCK)[1:]
    )

    # Judging keeps one core busy, and the kept model's neighbours can fill any number.
    with run.abreast.beside(judge) as judged:
        user_signals = scorer.reader.users(interactions.histories(first), team)
        item_signals = scorer.reader.items(np.arange(interactions.n_items), team)
        scorer.gates, scorer.tables["movement"] = judged()
    del judge, judged
    scorer.put_items(item_signals)
    scorer.put_users(first, user_signals)
    for block in rest:
        scorer.put_users(block, scorer.reader.users(interactions.histories(block), team))
    return scorer, rounds


def _judge(scout: HybridScorer, holdout: Holdout, team: Team) -> Callable[[], tuple[Gates, Floats]]:
    """Gives a task that finds what only a model blind to the answers can tell: the gates, and how far scores move."""
    items = scout.reader.items(np.arange(scout.interactions.n_items), team)

    def judge() -> tuple[Gates, Floats]:
        random = np.random.default_rng(scout.settings.seed)
        trials = hold_trials(scout, items, holdout, random, team)
        own = fit_gates(trials, holdout.later_share, timed=scout.interactions.recent is not None)
        scout.gates = Gates(**{name: team.mean(table) for name, table in vars(own).items()})
        return scout.gates, team.mean(fit_movement(scout, holdout, random))

    return judge


def _fit_paper(
    settings: Settings, interactions: Interactions, holdout: Holdout | None, run: Run
) -> tuple[PaperScorer, list[Round]]:
    if run.checkpoint:
        raise InputError("The paper's model trains without a checkpoint. Leave it out.")
    kept = PairTrainer(settings, interactions, None)
    scout = (
        PairTrainer(settings, holdout.interactions(interactions, run.team), holdout.later.matrix) if holdout else None
    )
    fewest = -(-_PAPER_FEWEST_EPOCHS * kept.steps_an_epoch // max(kept.steps_an_epoch, _PAPER.round_steps[0]))
    schedule = replace(_PAPER, fewest_rounds=max(fewest, _PAPER.fewest_rounds))
    rounds = train(kept, scout, schedule, settings.epochs, run)
    scorer = PaperScorer.untouched(settings, interactions, weights_of(kept.network), run.workers)
    scorer.refresh(np.arange(interactions.n_users), np.arange(interactions.n_items))
    return scorer, rounds
