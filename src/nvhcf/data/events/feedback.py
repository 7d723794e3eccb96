"""All the events of a user and an item, folded into one number: how much the user likes the item."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from nvhcf.compiled import kernel
from nvhcf.data.events.arrays import Events
from nvhcf.data.threads import spread, threads_for

MAX_STRENGTH = 4.0
_BUCKET = 2**16  # events, about
_ROUNDING = 1 + 1e-5  # of float32 weights
_FADED = 1e-4  # age makes a like faint, but it stays a like

_DECISIVE = 1  # bits that say what an event's kind does
_RETURN = 2

_Bits = tuple[int, int, int]  # how many bits of a sort key hold the user, the item and the event's position


@dataclass(frozen=True)
class Feedback:
    """One entry for each pair with events: a CSR matrix by user, with sorted items."""

    indptr: NDArray[np.int64]
    item: NDArray[np.int32]
    strength: NDArray[np.float32]  # 0 seen but not liked, 1 one ordinary fresh event, always below MAX_STRENGTH
    time: NDArray[np.float64]  # of the latest like, NaN if unknown
    n_items: int


def fold(
    events: Events,
    n_users: int,
    n_items: int,
    decisive: NDArray[np.bool_],
    now: float,
    half_life: float,
    returns: NDArray[np.bool_] | bool = False,
) -> Feedback:
    """Times are in seconds.

    `decisive[kind]` says whether an event of that kind undoes an earlier dislike, and `returns[kind]` whether a
    negative one takes back only its own weight.
    """
    kind_flags = (decisive * _DECISIVE | returns * _RETURN).astype(np.uint8)
    user, item = events.user, events.item
    if len(user) and not (0 <= user.min() <= user.max() < n_users and 0 <= item.min() <= item.max() < n_items):
        raise IndexError("An event refers to a user or an item outside the matrix.")
    size = len(user)
    # One sort of all events would miss the cache at every step. So they are dealt into buckets of users, and each
    # bucket is sorted by an integer key that packs the user's low bits, the item, and the event's new position.
    item_bits, position_bits = int(n_items).bit_length(), size.bit_length()
    user_bits = min(max(int(n_users).bit_length() - (size // _BUCKET).bit_length(), 0), 63 - item_bits - position_bits)
    bits = user_bits, item_bits, position_bits
    threads = threads_for(size)
    shares = [slice(size * share // threads, size * (share + 1) // threads) for share in range(threads)]
    sizes = np.array(spread(lambda share: _bucket_sizes(user[share], user_bits, n_users), shares, size))
    starts = sizes.T.cumsum().reshape(-1, threads).T - sizes  # where each share's part of each bucket begins
    keys = np.empty(size, np.int64)
    dealt = np.empty(size, np.float32), np.empty(size), np.empty(size, np.uint8)

    def deal(share: int) -> None:
        own = events[shares[share]] if threads > 1 else events
        _deal(own.user, own.item, own.weight, own.time, own.kind, kind_flags, bits, starts[share].copy(), keys, *dealt)

    spread(deal, range(threads), size)
    buckets = [keys[start:stop] for start, stop in pairwise([*starts[0].tolist(), size])]
    counts = np.zeros(n_users + 1, np.int64)
    spread(lambda n: _sort_and_count(buckets[n], bits, counts[(n << user_bits) + 1 :]), range(len(buckets)), size)
    indptr = counts.cumsum()
    folded = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32), np.empty(indptr[-1])

    def fold_bucket(n: int) -> None:
        _fold_sorted(buckets[n], bits, *dealt, now, half_life, indptr[n << user_bits], *folded)

    spread(fold_bucket, range(len(buckets)), size)
    return Feedback(indptr, *folded, n_items)


def _sort_and_count(keys: NDArray[np.int64], bits: _Bits, counts: NDArray[np.int64]) -> None:
    keys.sort()
    _count_pairs(keys, bits, counts)


@kernel
def _bucket_sizes(user: NDArray[np.int32], user_bits: int, n_users: int) -> NDArray[np.int64]:
    sizes = np.zeros((n_users >> user_bits) + 1, np.int64)
    for row in user:
        sizes[row >> user_bits] += 1
    return sizes


@kernel
def _deal(
    user: NDArray[np.int32],
    item: NDArray[np.int32],
    weight: NDArray[np.float32],
    time: NDArray[np.float64],
    kind: NDArray[np.int16],
    kind_flags: NDArray[np.uint8],
    bits: _Bits,
    free: NDArray[np.int64],
    keys: NDArray[np.int64],
    weights: NDArray[np.float32],
    times: NDArray[np.float64],
    flags: NDArray[np.uint8],
) -> None:
    user_bits, item_bits, position_bits = bits
    for event in range(len(user)):
        bucket = user[event] >> user_bits
        at = free[bucket]
        free[bucket] += 1
        keys[at] = ((user[event] - (bucket << user_bits)) << item_bits | item[event]) << position_bits | at
        weights[at] = weight[event]
        times[at] = time[event]
        flags[at] = kind_flags[kind[event]]


@kernel
def _count_pairs(keys: NDArray[np.int64], bits: _Bits, counts: NDArray[np.int64]) -> None:
    _, item_bits, position_bits = bits
    previous = -1
    for key in keys:
        pair = key >> position_bits
        counts[pair >> item_bits] += pair != previous
        previous = pair


@kernel
def _fold_sorted(
    keys: NDArray[np.int64],
    bits: _Bits,
    weight: NDArray[np.float32],
    time: NDArray[np.float64],
    flags: NDArray[np.uint8],
    now: float,
    half_life: float,
    entry: int,
    items: NDArray[np.int32],
    strengths: NDArray[np.float32],
    times: NDArray[np.float64],
) -> None:
    _, item_bits, position_bits = bits
    position = (1 << position_bits) - 1
    start = 0
    while start < len(keys):
        pair, stop = keys[start] >> position_bits, start + 1
        while stop < len(keys) and keys[stop] >> position_bits == pair:
            stop += 1
        first = keys[start] & position
        strength, latest = float(max(weight[first], 0)), time[first]
        if (stop - start > 1) | (half_life > 0) | (strength * (strength - 1) != 0):  # else it is already right
            strength, latest = _aggregate(keys[start:stop], position, weight, time, flags, now, half_life)
        items[entry], strengths[entry] = pair & (1 << item_bits) - 1, strength
        times[entry] = latest if strength > 0 else np.nan
        entry, start = entry + 1, stop


@kernel
def _aggregate(
    keys: NDArray[np.int64],
    position: int,
    weight: NDArray[np.float32],
    time: NDArray[np.float64],
    flags: NDArray[np.uint8],
    now: float,
    half_life: float,
) -> tuple[float, float]:
    """The strength that one pair's events add up to, and the time of its latest like."""
    bought = returned = 0.0
    for key in keys:
        event = key & position
        if weight[event] > 0 and flags[event] & _DECISIVE:
            bought += weight[event]
        elif weight[event] < 0 and flags[event] & _RETURN:
            returned -= weight[event]
    some_kept = bought > returned * _ROUNDING  # else the returns count as dislikes
    # A dislike cancels every like that is not known to be later, and idle views after it do not undo it.
    disliked_at = -np.inf
    for key in keys:
        event = key & position
        if weight[event] < 0 and not (some_kept and flags[event] & _RETURN):
            disliked_at = max(disliked_at, np.inf if np.isnan(time[event]) else time[event])
    liked = undisputed = disliked_at == -np.inf
    total, freshest, latest = 0.0, 0.0, np.nan
    for key in keys:
        event = key & position
        if weight[event] > 0 and (undisputed or time[event] > disliked_at):
            aged = half_life > 0 and time[event] < now
            freshness = max(0.5 ** ((now - time[event]) / half_life), _FADED) if aged else 1.0
            total += float(np.float32(weight[event] * freshness))  # rounded, so that order cannot matter
            freshest, latest = max(freshest, freshness), np.fmax(latest, time[event])
            liked = liked or flags[event] & _DECISIVE != 0
    if not liked or total == 0:
        return 0.0, np.nan
    if some_kept:
        total *= 1 - returned / bought
    # Repeats saturate first and age counts afterwards, so that any like weighs half after a half-life.
    excess = np.log(total / freshest)
    return freshest * np.exp(np.log(MAX_STRENGTH) * excess / (abs(excess) + 2)), latest
