"""All the events of a user and an item, folded into one number: how much the user likes the item."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nvhcf.compiled import kernel
from nvhcf.data.events import Events

MAX_STRENGTH = 4.0
_FADED = 1e-4  # age makes a like faint, but it stays a like


@dataclass(frozen=True)
class Feedback:
    """One entry for each pair with events: a CSR matrix by user, with sorted items."""

    indptr: NDArray[np.int64]
    item: NDArray[np.int32]
    strength: NDArray[np.float32]  # 0 seen but not liked, 1 one ordinary fresh event, always below MAX_STRENGTH
    time: NDArray[np.float64]  # of the latest like, NaN if unknown
    n_items: int


def fold(
    events: Events, n_users: int, n_items: int, decisive: NDArray[np.bool_], now: float, half_life: float
) -> Feedback:
    """`decisive[kind]` says whether an event of that kind undoes an earlier dislike. Times are in seconds."""
    user, item = events.user, events.item
    if len(user) and not (0 <= user.min() <= user.max() < n_users and 0 <= item.min() <= item.max() < n_items):
        raise IndexError("An event refers to a user or an item outside the matrix.")
    pairs = user * np.int64(n_items)
    pairs += item
    order = pairs.argsort()
    size = len(order)
    indptr = np.zeros(n_users + 1, np.int64)
    items, strength, time = np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size)
    columns = user[order], item[order], events.weight[order], events.time[order], events.kind[order]
    size = _fold_sorted(*columns, decisive, now, half_life, indptr, items, strength, time)
    return Feedback(indptr.cumsum(), items[:size], strength[:size], time[:size], n_items)


@kernel
def _fold_sorted(
    user: NDArray[np.int32],
    item: NDArray[np.int32],
    weight: NDArray[np.float32],
    time: NDArray[np.float64],
    kind: NDArray[np.int16],
    decisive: NDArray[np.bool_],
    now: float,
    half_life: float,
    counts: NDArray[np.int64],
    items: NDArray[np.int32],
    strengths: NDArray[np.float32],
    times: NDArray[np.float64],
) -> int:
    pairs = start = 0
    while start < len(user):
        stop = start + 1
        while stop < len(user) and user[stop] == user[start] and item[stop] == item[start]:
            stop += 1

        # A dislike cancels every like that is not known to be later. Idle views after it do not undo it.
        disliked_at = -np.inf
        for event in range(start, stop):
            if weight[event] < 0:
                disliked_at = max(disliked_at, np.inf if np.isnan(time[event]) else time[event])
        liked = undisputed = disliked_at == -np.inf
        latest = -np.inf
        for event in range(start, stop):
            if weight[event] > 0 and time[event] > disliked_at:
                latest = max(latest, time[event])
                liked = liked or decisive[kind[event]]

        # Repeats saturate first and age counts afterwards, so that any like weighs half after a half-life.
        total = freshest = 0.0
        for event in range(start, stop):
            if liked and weight[event] > 0 and (undisputed or time[event] > disliked_at):
                aged = half_life > 0 and time[event] < now
                freshness = max(0.5 ** ((now - time[event]) / half_life), _FADED) if aged else 1.0
                total += float(np.float32(weight[event] * freshness))  # rounded, so that order cannot matter
                freshest = max(freshest, freshness)
        strength = freshest
        if total > 0 and total != freshest:
            excess = np.log(total / freshest)
            strength *= MAX_STRENGTH ** (excess / (abs(excess) + 2))

        counts[user[start] + 1] += 1
        items[pairs], strengths[pairs] = item[start], strength
        times[pairs] = latest if strength > 0 and latest > -np.inf else np.nan
        pairs, start = pairs + 1, stop
    return pairs
