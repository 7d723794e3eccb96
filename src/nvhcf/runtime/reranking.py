"""The rules that change scores or make one choice depend on another, applied to a longer list of candidates.

No rule scores the whole catalogue. Items whose scores are shifted alike form a band, and each band gives its own best,
so a boost can lift an item from any depth. A list whose caps use up its candidates gets more, from the items that its
caps still have room for.
"""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.data.ids import id_key
from nvhcf.ranking.choosing import Lists, choose, side_by_side
from nvhcf.ranking.terms import Bar
from nvhcf.runtime.rules import ItemRules
from nvhcf.runtime.sources import Source, is_barred
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.heap import empty_lists
from nvhcf.sparse.rows import Rows

_FULL_AVERSION = 8.0  # the log-odds that diversity=1 takes from a twin of an item in the list
_CANDIDATES = 200  # for the rules that may prefer any item to a better one
_CANDIDATES_A_CAPPED_SLOT = 6
_MOST_BANDS = 8
_FEW_LIKES = 10  # below which exploration gives an item a band of its own, as its mean says little


def n_candidates(rules: ItemRules) -> int:
    """For each list. It is the same for the first pages of a list, so that they agree with each other."""
    query = rules.query
    if query.diversity or query.explore or query.popularity_penalty:
        return _CANDIDATES * (2 * rules.depth // (_CANDIDATES + 1) + 1)
    return rules.depth * (_CANDIDATES_A_CAPPED_SLOT if rules.max_per else 1)


def ranked(source: Source, rules: ItemRules, seen: Sequence[Bar] = (), denied: Sequence[Bar] = ()) -> Lists:
    """The page of each list that the rules ask for. A pin overrides `seen`, and nothing overrides `denied`."""
    if not rules.k:
        return Lists(*empty_lists(len(source), 0))
    bars = [*seen, *denied, *rules.bars(len(source))]
    if rules.reorders:
        items, logits = _Reranking(rules).lists(source, bars, _pins(source, rules.pinned, denied))
        scores = source.to_scores(logits)
    else:
        items, scores = source.top_k(rules.depth, rules.allowed, bars)
    return Lists(items[:, rules.query.offset :], scores[:, rules.query.offset :])


class _Reranking:
    def __init__(self, rules: ItemRules) -> None:
        self._rules, self._length = rules, n_candidates(rules)
        self._seed = secrets.randbits(63) if rules.query.seed is None else rules.query.seed

    def lists(self, source: Source, bars: Sequence[Bar], pins: Lists) -> Lists:
        return self._chosen(source, bars, pins, self._candidates(source, self._rules.allowed, bars))

    def _chosen(self, source: Source, bars: Sequence[Bar], pins: Lists, candidates: Lists) -> Lists:
        rules = self._rules
        vectors = rules.state.scorer.means("item")
        aversion = rules.query.diversity * _FULL_AVERSION
        chosen, ran_out = choose(candidates, rules.depth, rules.caps, pins, rules.pin_slots, vectors, aversion)

        may_have_more = candidates.items[:, -1] >= 0
        by_full_groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for n in np.flatnonzero(ran_out & may_have_more).tolist():
            by_full_groups[tuple(rules.caps.filled_by(chosen.items[n]).tolist())].append(n)
        for full, members in by_full_groups.items():
            has_room = rules.caps.outside(np.array(full, np.int64))
            allowed = np.flatnonzero(has_room) if rules.allowed is None else rules.allowed[has_room[rules.allowed]]
            if not len(allowed):
                continue
            short = np.array(members)
            own, tried = source.only(short), candidates.only(short)
            own_bars = [Bar(bar.rows[short], bar.barred) for bar in bars]
            more = self._candidates(own, allowed, [*own_bars, _against(tried)])
            longer = side_by_side(tried, more).best()
            chosen.items[short], chosen.scores[short] = self._chosen(own, own_bars, pins.only(short), longer)
        return chosen

    def _candidates(self, source: Source, allowed: Ints | None, bars: Sequence[Bar]) -> Lists:
        """With their log-odds under the rules, best first. The last slot is empty if there are no more."""
        rules, bands = self._rules, self._bands(allowed)
        found = side_by_side(*(source.top_k(self._length, band, bars) for band in bands))
        lists, slots = filled = np.nonzero(found.items >= 0)
        items, scores = found.items[filled], found.scores[filled]
        if rules.query.explore:
            noise = _standard_normal(self._keys(source)[lists], items)
            scores = scores + rules.query.explore * source.score_std(lists, items) * noise

        spare = max(self._length - found.items.shape[1], 0)
        candidates = side_by_side(found, Lists(*empty_lists(len(source), spare)))
        candidates.scores[lists, slots] = source.to_logits(scores) + (0 if rules.shift is None else rules.shift[items])
        return candidates.best(self._length)

    def _bands(self, allowed: Ints | None) -> Sequence[Ints | None]:
        rules = self._rules
        if rules.shift is None and not rules.query.explore:
            return [allowed]
        items = np.arange(rules.n_items) if allowed is None else allowed
        if len(items) <= self._length:
            return [items]
        band = np.zeros(len(items), np.int64) if rules.shift is None else _band_of(rules.shift[items])
        if rules.query.explore:
            band = 2 * band + (rules.likes[items] < _FEW_LIKES)
        return [items[band == n] for n in np.flatnonzero(np.bincount(band))]

    def _keys(self, source: Source) -> Array:
        """A list's draws depend on the seed and its id, and not on who else is in the request."""
        texts = (f"{self._seed} {id_key(id_)}".encode() for id_ in source.ids())
        return np.frombuffer(b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts), "<u8")


def _band_of(shifts: Floats) -> Ints:
    """A band for each shift where there are few, and otherwise bands of equal width, which is at least 1."""
    values = np.unique(shifts)
    if len(values) <= _MOST_BANDS:
        return np.searchsorted(values, shifts)
    width = max(float(values[-1] - values[0]) / _MOST_BANDS, 1)
    bands: Ints = ((values[-1] - shifts) / width).astype(np.int64).clip(max=_MOST_BANDS - 1)
    return bands


def _pins(source: Source, pinned: Ints, denied: Sequence[Bar]) -> Lists:
    """Each list's pins with their log-odds."""
    pins = Lists(*empty_lists(len(source), len(pinned)))
    if len(pinned):
        lists, slots = np.divmod(np.arange(pins.items.size), len(pinned))
        kept = ~is_barred(denied, lists, pinned[slots])
        lists, slots = lists[kept], slots[kept]
        pins.items[lists, slots] = pinned[slots]
        pins.scores[lists, slots] = source.to_logits(source.pair_scores(lists, pinned[slots]))
    return pins


def _against(lists: Lists) -> Bar:
    filled = lists.items >= 0
    return Bar(np.arange(len(filled)), Rows(indptr_of(filled.sum(axis=1)), lists.items[filled], filled[filled]))


def _standard_normal(keys: Array, items: Ints) -> Floats:
    """A draw that is a function of the key and the item, by the SplitMix64 generator."""
    bits = keys + items.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    uniform = ((bits >> np.uint64(32)) + 0.5) / 2**32
    draws: Floats = ndtri(uniform).astype(np.float32)
    return draws
