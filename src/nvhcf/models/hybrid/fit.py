"""From interactions to a trained default model.

Two autoencoders are trained in step. The validation model lacks the held-out events, so it can say when to stop, and
its answers to questions about them teach the rankers. The final model sees everything.
"""

from dataclasses import replace

import numpy as np

from nvhcf.arrays import Ints
from nvhcf.models.hybrid.config import HybridConfig
from nvhcf.models.hybrid.default_weights import default_rankers
from nvhcf.models.hybrid.ranker import Ranker
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.hybrid.signals.base import Context, Trained
from nvhcf.models.hybrid.training.ranker import fit_ranker
from nvhcf.models.hybrid.training.vae import continue_vae, train_vaes
from nvhcf.models.hybrid.validation.holdout import Holdout
from nvhcf.models.hybrid.validation.lists import Lists, collect_lists
from nvhcf.models.hybrid.validation.questions import Validation
from nvhcf.models.hybrid.validation.replay import Replay
from nvhcf.models.interactions import Interactions
from nvhcf.models.training.loop import Run
from nvhcf.models.training.record import Round
from nvhcf.settings import Settings


def fit(
    settings: Settings, data: Interactions, run: Run, config: HybridConfig | None = None
) -> tuple[HybridScorer, list[Round]]:
    context = Context(settings, config or HybridConfig(), data, run.workers)
    validation = hold_out(context)
    (final, *validated), rounds = train_vaes(context, validation, run)

    run.progress("signals and rankers", 1)
    with run.workers.beside(lambda: HybridScorer.of(context, final)) as fitted:
        lists = ask(context, validation, validated.pop()) if validation else {}
        del validation  # for its memory
        scorer = fitted()
    scorer.rankers = fit_rankers(scorer, lists)
    return scorer, rounds


def fit_partial(
    old: HybridScorer, data: Interactions, former_columns: dict[str, Ints], epochs: int | None, run: Run
) -> tuple[HybridScorer, list[Round]]:
    """The autoencoder trains on, the signals are fitted anew, and the rankers stay. `old` is left as it is."""
    context = replace(old.context, data=data)
    trained, rounds = continue_vae(context, old.latent, former_columns, epochs, run)
    run.progress("signals", 1)
    scorer = HybridScorer.of(context, trained)
    scorer.rankers = {name: old.rankers[name].reading(default) for name, default in default_rankers(scorer).items()}
    return scorer, rounds


def hold_out(context: Context) -> Validation | None:
    """None where there are too few likes to learn anything from a part of them."""
    if context.data.likes.rows.entries < context.config.validation.fewest_likes:
        return None
    validation = Replay(context) if context.data.clock.is_timed else Holdout(context)
    return validation if np.any(validation.data.trained_users) else None


def ask(context: Context, validation: Validation, trained: Trained) -> dict[str, tuple[list[str], Lists]]:
    """For each ranker, the names of the validation model's columns and its lists."""
    scorer = HybridScorer.of(replace(context, data=validation.data), trained)
    return {
        name: (list(scorer.columns), own) for name, own in collect_lists(scorer, validation.questions(scorer)).items()
    }


def fit_rankers(scorer: HybridScorer, lists: dict[str, tuple[list[str], Lists]]) -> dict[str, Ranker]:
    rankers, config = default_rankers(scorer), scorer.context.config.ranker

    def fit_one(name: str) -> None:
        columns, own = lists[name]
        start = rankers[name].reading(Ranker.of_weights(columns, {}))
        rankers[name] = fit_ranker(
            own, start, replace(config, hidden=0) if name == "newcomer" else config, scorer.settings.seed
        ).reading(rankers[name])

    scorer.workers.map(fit_one, sorted(lists, key=lambda name: -len(lists[name][1])))
    return rankers
