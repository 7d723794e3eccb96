"""Fit the gates to the scout's trials: a softmax over each short list, held near the initial gates by a prior."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logsumexp

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.hybrid.gates import ITEM_GATES, TRAINED, USER_GATES, Gates, item_knots, user_knots
from nvhcf.models.hybrid.trials import Trial

Pair = tuple[Array, Array]  # something of the user gates, and the same of the item gates

# The prior's standard deviations. New items' gates get a part of it: a hold-out has few of them that matter.
_SHARED_LEEWAY, _KNOT_LEEWAY = 0.3, 0.15
_ITEM_LEEWAY, _CLUE_LEEWAY, _OFFSET_LEEWAY = 0.3, 0.08, 1.5
_OUTCOMES_A_USER, _OUTCOMES_AN_ITEM = 4, 10
_ITERATIONS = 40
# These terms have rare, huge values. Where one misses, a softmax suffers and a list hardly does, so long histories
# need more weight on them than the softmax gives. With times, two views of a history offset each other already.
_STRETCH = np.array([1, 1, 1.3, 2.7])  # at each knot
_LINEAR = [column for column, name in enumerate(USER_GATES) if name.endswith(("by_likes", "spectral"))]
_OFFSET = list(ITEM_GATES).index("offset")


class Lists:
    """A trial, ready to be scored under any gates."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        keys = [key for key, signal in trial.signals.items() if signal.any()]
        self._signals = np.zeros((len(trial.gain), len(keys), trial.gain.shape[1]), np.float32)
        self._has = (
            np.zeros((len(USER_GATES), len(keys)), np.float32),
            np.zeros((len(ITEM_GATES), len(keys)), np.float32),
        )
        for column, (user, item) in enumerate(keys):
            self._signals[:, column] = trial.signals[user, item]
            self._has[0][:, column] = [name == user for name in USER_GATES]
            self._has[1][:, column] = [name == item and bool(trial.exposure) for name in ITEM_GATES]
        self._knots = user_knots(trial.user_likes), item_knots(trial.item_likes[: None if trial.exposure else 0])
        self._weight = (trial.gain * _evidence(trial) / max(trial.gain.sum(), 1e-30)).astype(np.float32)

    def likelihood(self, gates: Pair) -> tuple[float, Pair]:
        """The log-likelihood and its gradient."""
        value, *slopes, _ = _softmax(self._signals, self.trial.candidates, self._weight, *self._factors(gates), False)
        user, item = (knots.T @ slope @ has.T for knots, slope, has in zip(self._knots, slopes, self._has, strict=True))
        return value, (user, item)

    def scores(self, gates: Pair) -> Floats:
        return _softmax(self._signals, self.trial.candidates, self._weight, *self._factors(gates), True)[3]

    def effects(self, gates: Pair) -> Pair:
        """How much a unit of each gate spreads the scores of a list."""
        spread = np.sqrt(self._signals[:256].var(axis=2).mean(axis=0))
        user, item = (np.abs(factor).mean(axis=0) if len(factor) else 1 for factor in self._factors(gates))
        return (self._has[0] * spread * item).max(axis=1, initial=0), (self._has[1] * spread * user).max(
            axis=1, initial=0
        )

    def _factors(self, gates: Pair) -> Pair:
        """What each signal is multiplied by for each user, and for each item: its gate, or 1 where it has none."""
        user, item = (
            knots @ (table @ has + 1 - has.sum(axis=0)).astype(np.float32)
            for knots, table, has in zip(self._knots, gates, self._has, strict=True)
        )
        return user, item


def fit_gates(trials: Mapping[str, Trial], later_share: float, timed: bool = False) -> Gates:
    initial = Gates.initial()
    start = initial.user, initial.item
    lists = {name: Lists(trial) for name, trial in trials.items() if trial.gain.size}
    if not lists:
        return initial
    # The prior is on deviations in units of each gate's effect: one that its knots share, and one for each knot.
    effects = [np.max(side, axis=0) for side in zip(*(each.effects(start) for each in lists.values()), strict=True)]
    units = [(effect > 1e-6) / np.maximum(effect, 1e-6) for effect in effects]
    units[1] *= np.where(TRAINED, _ITEM_LEEWAY, _CLUE_LEEWAY)
    units[1][_OFFSET] = _OFFSET_LEEWAY
    mixes = [
        np.hstack([np.full((len(table), 1), _SHARED_LEEWAY), _KNOT_LEEWAY * np.eye(len(table))]) for table in start
    ]
    sizes = [mix.shape[1] * len(unit) for mix, unit in zip(mixes, units, strict=True)]

    def gates_at(deviations: Array) -> Pair:
        parts = np.split(deviations, sizes[:1])
        user, item = (
            start[side] + mixes[side] @ parts[side].reshape(-1, len(units[side])) * units[side] for side in (0, 1)
        )
        return user, item

    def objective(deviations: Array) -> tuple[float, Array]:
        values, slopes = zip(*(each.likelihood(gates_at(deviations)) for each in lists.values()), strict=True)
        slope = [(mixes[side].T @ sum(each[side] for each in slopes) * units[side]).ravel() for side in (0, 1)]
        return deviations @ deviations / 2 - sum(values), deviations - np.concatenate(slope)

    found = minimize(objective, np.zeros(sum(sizes)), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    user, item = gates_at(found.x)
    if not timed:
        user[:, _LINEAR] *= _STRETCH[:, None]
    cold, fresh = (_fair_offset(lists, name, (user, item), later_share) for name in ("cold_item", "fresh_item"))
    item[:, _OFFSET] += fresh
    return Gates(user.astype(np.float32), item.astype(np.float32), np.array([cold - fresh], np.float32))


def _evidence(trial: Trial) -> float:
    """How many independent outcomes a trial is worth. One user's likes go together, and so do one new item's."""
    worth = _OUTCOMES_A_USER * _effective_number(trial.gain.sum(axis=1))
    if trial.exposure:
        worth = min(
            worth, _OUTCOMES_AN_ITEM * _effective_number(np.bincount(trial.candidates.ravel() + 1, trial.gain.ravel()))
        )
    return min(worth, float(np.count_nonzero(trial.gain)))


def _effective_number(weights: Array) -> float:
    return float(weights.sum() ** 2 / max((weights**2).sum(), 1e-30))


def _fair_offset(lists: Mapping[str, Lists], name: str, gates: Pair, later_share: float) -> float:
    """The shift that gives one trial's new items their true share of the likes, in one list with trained items."""
    old, new = lists.get("warm"), lists.get(name)
    if not (old and new and new.trial.exposure):
        return 0.0
    old_mass, new_mass = (np.maximum(logsumexp(each.scores(gates), axis=1), -1e4) for each in (old, new))
    likes = np.count_nonzero(new.trial.gain, axis=1) * later_share / new.trial.exposure
    total = likes + np.count_nonzero(old.trial.gain, axis=1)
    # The last term is a unit Gaussian prior, which decides where the trial has few likes.
    return float(brentq(lambda shift: total @ expit(new_mass - old_mass + shift) - likes.sum() + shift, -1e6, 1e6))


@kernel
def _softmax(
    signals: Floats, candidates: Ints, weight: Floats, user: Floats, item: Floats, every_user: bool
) -> tuple[float, Floats, Floats, Floats]:
    """Of scores that sum `signals[u, s, c] * user[u, s] * item[candidates[u, c], s]`; an empty `item` is all ones."""
    of_user, of_item = np.zeros(user.shape, np.float32), np.zeros(item.shape, np.float32)
    all_scores, value = np.zeros(candidates.shape, np.float32), 0.0
    gated, error = np.empty(signals.shape[1:], np.float32), np.empty(candidates.shape[1], np.float32)
    for u in range(len(signals)):
        total, scores, own = weight[u].sum(), all_scores[u], signals[u]
        if total == 0 and not every_user:
            continue
        if len(item):
            for s in range(len(gated)):
                for c in range(len(scores)):
                    gated[s, c] = own[s, c] * item[candidates[u, c], s]
            own = gated
        for s in range(len(own)):
            for c in range(len(scores)):
                scores[c] += user[u, s] * own[s, c]
        top = np.float32(-1e30)
        for c in range(len(scores)):
            scores[c] = scores[c] if candidates[u, c] >= 0 else -1e30
            top = max(top, scores[c])
        for c in range(len(scores)):
            error[c] = np.exp(scores[c] - top)
        normaliser = error.sum()
        value -= total * (np.float64(top) + np.log(normaliser))
        for c in range(len(scores)):
            value += np.float64(weight[u, c]) * scores[c]
            error[c] = weight[u, c] - total / normaliser * error[c]
        for s in range(len(own)):
            slope = np.float32(0)
            for c in range(len(scores)):
                slope += error[c] * own[s, c]
            of_user[u, s] = slope
            for c in range(len(scores) if len(item) else 0):
                of_item[candidates[u, c], s] += error[c] * signals[u, s, c] * user[u, s]
    return value, of_user, of_item, all_scores
