"""The promotion check: whether a model that is about to be trained may take the place of the present one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cache, partial

import polars as pl

from nvhcf.data.columns import named
from nvhcf.data.files.tables import Table
from nvhcf.data.settings import DataSettings
from nvhcf.evaluation.comparison import make_experiment
from nvhcf.evaluation.continuity import Check, continuity_checks
from nvhcf.evaluation.experiment import Experiment, NothingToTestError
from nvhcf.evaluation.holdout import HoldOut
from nvhcf.evaluation.lists import spelt_as
from nvhcf.evaluation.plan import Plan, has_times
from nvhcf.evaluation.replay import Replay, plain_likes
from nvhcf.evaluation.splits import PAIR
from nvhcf.evaluation.tidy import Tidy
from nvhcf.evaluation.training_data import TrainingData, ignoring_data_warnings
from nvhcf.metrics.intervals import paired_bootstrap
from nvhcf.runtime.recommender import NVHCF
from nvhcf.settings import Settings
from nvhcf.workers import Device

__all__ = ["Check", "NothingToTestError", "promotion_checks"]

_ENOUGH_USERS = 200

_MakeModel = Callable[[Settings], NVHCF]


def promotion_checks(
    tables: Sequence[Table],
    settings: Settings,
    *,
    present: NVHCF | None = None,
    min_ndcg: float | None = None,
    max_drop: float = 0.0,
    threads: int | None = None,
    device: Device = "cpu",
) -> Iterator[Check]:
    """Check the log against the present model's, then the settings against a floor and against the present model.

    The cheap checks come first, so stop at the first that fails. `present` is left as it is.

    Args:
        tables: The arguments of `fit`.
        max_drop: The share by which NDCG may fall short of the present model's.
    """
    if present is None and min_ndcg is None:
        return
    make_model = partial(NVHCF, threads=threads, device=device)
    with ignoring_data_warnings():
        data = Tidy.read(tables[0], tables[1], tables[2], settings)
        stored = None if present is None else _stored_data(present)
    if stored is not None:
        yield from continuity_checks(stored.tables.events, data.tables.events, threads)

    try:
        experiment = make_experiment(data, Plan())
    except NothingToTestError as error:
        raise NothingToTestError(
            "The promotion check has nothing to test on: no held-out event is a like that a list could have offered. "
            "Leave out --min-ndcg and --max-drop until the log has more events."
        ) from error

    @cache
    def candidate(test: Experiment) -> NVHCF:
        model = make_model(test.settings)
        test.fit(model)
        return model

    if min_ndcg is not None:
        ndcg = experiment.ndcg(experiment.predict(deepcopy(candidate(experiment)))).to_numpy()
        finding = f"NDCG@10 is {ndcg.mean():.4f} on {len(ndcg):,} users, against the least allowed, {min_ndcg:g}."
        yield Check(bool(ndcg.mean() >= min_ndcg), finding)
    if present is None or stored is None:
        return

    if unseen := _replay_unseen_by(stored, experiment):
        experiment = unseen
        rival = _caught_up(present, stored, unseen)
        how = "on events newer than any it holds"
    else:
        rival = _retrained(stored, experiment, make_model)
        how = "trained again without the held-out events"
    ours = experiment.ndcg(experiment.predict(candidate(experiment), foreign=True))
    theirs = experiment.ndcg(experiment.predict(rival, foreign=True))
    yield _paired_test(ours, theirs, max_drop, how)


def _stored_data(model: NVHCF) -> Tidy:
    """The data in a model file. Its events are already weighed."""
    values = model.settings.model_dump(exclude=set(DataSettings.model_fields) - {"half_life_days", "text_model"})
    tables = {"user": model.user_table, "item": model.item_table}
    for side, table in tables.items():
        types = getattr(model.settings, f"{side}_types")
        values[f"{side}_types"] = {name: type_ for name, type_ in types.items() if named(table.columns, name)}
    users, items = (table if table.width > 1 else None for table in tables.values())
    return Tidy.read(model.events(weighed=True).drop("event"), users, items, Settings(**values, weight_column="weight"))


def _replay_unseen_by(stored: Tidy, usual: Experiment) -> Replay | None:
    """A replay of events that are all newer than the stored ones, if there are enough."""
    likes = stored.tables.events.filter("is_like")
    if not (isinstance(usual, Replay) and has_times(likes)) or likes["timestamp"].has_nulls():
        return None
    newer = usual.split.test.filter(pl.col("timestamp") > stored.tables.events["timestamp"].max())
    if len(newer) == len(usual.split.test):
        return usual
    if newer["user_id"].n_unique() >= _ENOUGH_USERS:
        with suppress(NothingToTestError):
            replay = Replay(usual.data, Plan(since=newer["timestamp"].sort()[0]))
            return replay if len(replay.users) >= _ENOUGH_USERS else None
    return None


def _caught_up(present: NVHCF, stored: Tidy, replay: Replay) -> NVHCF:
    """A copy of the present model, updated up to the test period as a server would have done."""
    model = deepcopy(present)
    end = stored.tables.events["timestamp"].max()
    missed = plain_likes(replay.split.train.events.filter("is_like", pl.col("timestamp") > end))
    with ignoring_data_warnings():
        model.update(missed if len(missed) else None, *replay.arriving_rows(missed))
    return model


def _retrained(stored: Tidy, experiment: Experiment, make_model: _MakeModel) -> NVHCF:
    """The present model as it would be had it never seen the truth."""
    events = stored.tables.events
    if isinstance(experiment, Replay) and has_times(events):
        events = events.filter(pl.col("timestamp") < experiment.split.since)
    else:
        held_out = spelt_as(experiment.test_pairs, *(events[key].drop_nulls().unique() for key in PAIR))
        events = events.join(held_out, on=PAIR, how="anti")
    if not events["is_like"].any():
        raise NothingToTestError(
            "The log and the present model cannot be compared: the model has no like from before the test period. "
            "Check that the log is the latest, or leave out --max-drop."
        )
    model = make_model(stored.settings)
    training = TrainingData(stored.part(stored.tables._replace(events=events)))
    training.fit(model)
    if isinstance(experiment, HoldOut):
        training.add_rows_without_events(model)
    return model


def _paired_test(ours: pl.Series, theirs: pl.Series, max_drop: float, how: str) -> Check:
    lead = paired_bootstrap(ours, theirs)
    present = theirs.to_numpy().mean()
    finding = (
        f"NDCG@10 is {present + lead.mean:.4f}, against {present:.4f} for the present model {how} "
        f"({len(ours):,} users; 95% interval of the difference {lead.low:+.4f} to {lead.high:+.4f})."
    )
    return Check(bool(lead.high >= 0 or -lead.mean <= max_drop * present), finding)
