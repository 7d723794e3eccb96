"""A search for better settings, on a validation part that is cut from the training part."""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from nvhcf.data.files.layout import count
from nvhcf.data.files.tables import Table
from nvhcf.errors import InputError, NVHCFError
from nvhcf.evaluation.comparison import make_experiment
from nvhcf.evaluation.experiment import Experiment
from nvhcf.evaluation.plan import Plan
from nvhcf.evaluation.tidy import Tidy
from nvhcf.runtime.recommender import NVHCF
from nvhcf.settings import Settings

if TYPE_CHECKING:
    from optuna import Study

_CHOICES: dict[str, dict[str, list[Any]]] = {
    "default": {"dim": [16, 32, 64, 128, 256], "neighbours": [0, 25, 50, 100, 200, 400]},
    "paper": {"dim": [32, 64, 128, 256], "negatives": [2, 5, 8, 12], "head": ["dot", "mlp", "both"]},
}
_HALF_LIVES = (0.01, 0.03, 0.1, 0.3, 1)  # as shares of the time that the training events span
_PATIENCE = 50  # proposals in a row that were all tried before


@dataclass(frozen=True)
class Tuning:
    settings: Settings  # the best so far
    ndcg: float  # theirs, on the validation part
    untuned_ndcg: float
    trials: int  # those of earlier runs included

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(self.settings.model_dump(mode="json", exclude_unset=True, exclude_none=True))


def tune(
    interactions: Table,
    user_features: Table = None,
    item_features: Table = None,
    *,
    settings: Settings | None = None,
    seconds: float = 600,
    trials: int | None = None,
    study: str | PathLike[str] | None = None,
    threads: int | None = None,
    progress: Callable[[str], None] | None = None,
    **plan: Any,
) -> Tuning:
    """Search among the settings that `settings` leaves unset. The part that `evaluate` tests on is never looked at.

    Args:
        seconds: No trial starts that is likely to end after this. The first, of the untuned model, always runs.
        trials: Stop once there are so many.
        study: A file that keeps the trials, so that a later call on the same data and settings goes on from them.
        plan: As for `evaluate`.
    """
    deadline = time.perf_counter() + seconds
    settings = settings or Settings()
    chosen = Plan.of(plan)
    progress = progress or (lambda line: None)
    if not seconds > 0:
        raise InputError(f"The time budget must be above 0, not {seconds!r}.")
    if trials is not None and trials < 1:
        raise InputError(f"trials must be at least 1, not {trials!r}.")
    with _optuna():
        data = Tidy.read(interactions, user_features, item_features, settings)
        progress(data.report.summary())
        chosen = chosen.resolve(data.tables.events)
        data = data.part(chosen.apply(data.tables, settings.seed, settings.day_first).train)
        experiment = make_experiment(data, replace(chosen, since=None))
        space = _space(settings, experiment)
        search = _study(study, _fingerprint(data, experiment.plan, space), settings.seed)
        tried = _run(search, experiment, space, deadline, trials or math.inf, threads, progress)
    best = max(tried, key=tried.__getitem__)
    values = settings.model_dump(exclude_unset=True) | dict(zip(space, best, strict=True))
    return Tuning(Settings(**values), tried[best], next(iter(tried.values())), len(tried))


def _run(
    study: "Study",
    experiment: Experiment,
    space: dict[str, list[Any]],
    deadline: float,
    most: float,
    threads: int | None,
    progress: Callable[[str], None],
) -> dict[tuple[Any, ...], float]:
    """The NDCG of every choice tried so far, the untuned one first."""
    done = [trial for trial in study.trials if trial.value is not None]
    tried = {tuple(trial.params[name] for name in space): trial.value or 0.0 for trial in done}
    if tried:
        progress(f"Going on from {count(len(tried), 'earlier trial')}.")
    else:
        study.enqueue_trial({name: choices[0] for name, choices in space.items()})
    longest = max((trial.user_attrs.get("seconds", 0) for trial in done), default=0)
    stale = 0
    while not tried or (time.perf_counter() + longest < deadline and len(tried) < most and stale < _PATIENCE):
        started = time.perf_counter()
        trial = study.ask()
        values = {name: trial.suggest_categorical(name, choices) for name, choices in space.items()}
        key = tuple(values.values())
        stale = stale + 1 if key in tried else 0
        if not stale:
            answers = experiment.run(NVHCF(experiment.settings, threads=threads, **values))
            tried[key] = float(experiment.ndcg(answers).to_numpy().mean())
            longest = max(longest, time.perf_counter() - started)
            trial.set_user_attr("seconds", longest)
            shown = ", ".join(f"{name}={value}" for name, value in values.items())
            progress(f"Trial {len(tried)}: NDCG@{experiment.plan.k} {tried[key]:.4f} with {shown}")
        study.tell(trial, tried[key])
    return tried


def _space(settings: Settings, experiment: Experiment) -> dict[str, list[Any]]:
    """The choices for each setting that is free and can matter. The untuned value is always the first."""
    space = dict(_CHOICES[settings.architecture])
    schema = experiment.training.dataset.schema
    events = experiment.split.train.events
    for name, encoder in (("user_prior", schema.user_encoder), ("item_prior", schema.item_encoder)):
        if encoder.width:
            space[name] = [True, False]
    if "timestamp" in events.columns and (span := events["timestamp"].dt.epoch("s").drop_nulls().to_numpy()).size:
        days = float(span.max() - span.min()) / 86_400
        space["half_life_days"] = [float(f"{share * days:.2g}") for share in _HALF_LIVES if days]
    given = settings.model_fields_set
    space = {name: list(dict.fromkeys([getattr(settings, name), *space[name]])) for name in space if name not in given}
    if not space:
        raise InputError("The settings fix everything that can be tuned. Leave some out, such as dim.")
    return space


def _fingerprint(data: Tidy, plan: Plan, space: dict[str, list[Any]]) -> str:
    """Trials can be compared only while all of this stays the same."""
    tables = [table is not None and (table.columns, table.hash_rows().sum()) for table in data.tables]
    return hashlib.sha256(repr((tables, data.settings.model_dump_json(), plan, space)).encode()).hexdigest()[:16]


def _study(path: str | PathLike[str] | None, name: str, seed: int) -> "Study":
    import optuna
    from sqlalchemy.engine import URL

    url = path and URL.create("sqlite", database=str(path)).render_as_string()
    try:
        study = optuna.create_study(storage=url or None, study_name=name, direction="maximize", load_if_exists=True)
    except Exception as error:  # Optuna passes on whatever its database raises
        raise InputError(f"{path} cannot be used as a study: {error!s:.100}. Choose another path.") from error
    study.sampler = optuna.samplers.TPESampler(seed=(seed + len(study.trials)) % 2**32, n_startup_trials=8)
    return study


@contextmanager
def _optuna() -> Iterator[None]:
    """Makes sure that the extra is there, and keeps its log quiet meanwhile."""
    try:
        import optuna
        import tomli_w  # noqa: F401
    except ModuleNotFoundError as error:
        raise NVHCFError(f"Tuning needs {error.name}. In a clone, run: pip install '.[tune]'") from error
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
