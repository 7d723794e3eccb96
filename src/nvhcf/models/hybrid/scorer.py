"""The default model: signals propose a few hundred candidates for each user, and a ranker scores them."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from nvhcf.arrays import Arrays, Flags, Floats, Ints, as_json, from_json, grown, under, within
from nvhcf.data.columns import Side
from nvhcf.models import fields
from nvhcf.models.hybrid.config import HybridConfig
from nvhcf.models.hybrid.impressions import impression_penalty
from nvhcf.models.hybrid.ranker import Ranker
from nvhcf.models.hybrid.retrieval import Retrieval
from nvhcf.models.hybrid.signals import SIGNALS
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained
from nvhcf.models.hybrid.signals.latent import Latent
from nvhcf.models.hybrid.terms import Pairs, Term
from nvhcf.models.hybrid.uncertainty import score_std
from nvhcf.models.hybrid.views import UserViews
from nvhcf.models.interactions import Change, Interactions, UserBatch
from nvhcf.models.scorer import Scorer
from nvhcf.ranking.terms import Bar
from nvhcf.settings import Settings
from nvhcf.sparse.heap import empty_lists, largest_of_rows
from nvhcf.sparse.rows import Rows
from nvhcf.workers import Workers, serial_blas

RANKERS = ("newcomer", "known", "backdated")  # for users without likes, with likes, and with a history in the past
_PAIRS_A_TASK = 2**15
_USUAL_CANDIDATES = 256


class HybridScorer(Scorer[UserBatch]):
    def __init__(self, context: Context, signals: list[Signal], refreshed_at: Floats) -> None:
        super().__init__(context.settings, context.data, context.workers)
        self.context, self.signals = context, signals
        self.rankers: dict[str, Ranker] = {}
        self.latent = next(signal for signal in signals if isinstance(signal, Latent))
        self.retrieval = Retrieval(context, signals, self.latent)
        self._refreshed_at = refreshed_at  # each item's support when its vector and neighbours were last found
        self.item_columns = {name: signal for signal in signals for name in signal.item_values(context, np.arange(0))}
        self._forget_item_values()

    @classmethod
    def of(cls, context: Context, trained: Trained) -> Self:
        """With every signal fitted, and no rankers yet."""
        signals = [signal for kind in SIGNALS if (signal := kind.fit(context, trained)) is not None]
        scorer = cls(context, signals, context.data.support.copy())
        scorer.add_guests(context.data.guest_events)
        return scorer

    @classmethod
    def restored(cls, settings: Settings, data: Interactions, arrays: Arrays, workers: Workers) -> Self:
        about, kinds = from_json(arrays["about.json"]), {kind.name: kind for kind in SIGNALS}
        context = Context(settings, TypeAdapter(HybridConfig).validate_python(about["config"]), data, workers)
        signals = [fields.from_arrays(kinds[name], within(f"signals.{name}", arrays)) for name in about["signals"]]
        scorer = cls(context, signals, arrays["refreshed_at"])
        scorer.rankers = {name: fields.from_arrays(Ranker, within(f"rankers.{name}", arrays)) for name in RANKERS}
        return scorer

    def arrays(self) -> Arrays:
        about = {"config": asdict(self.context.config), "signals": [signal.name for signal in self.signals]}
        arrays = {"about.json": as_json(about), "refreshed_at": self._refreshed_at}
        for signal in self.signals:
            arrays |= under(f"signals.{signal.name}", fields.to_arrays(signal))
        for name, ranker in self.rankers.items():
            arrays |= under(f"rankers.{name}", fields.to_arrays(ranker))
        return arrays

    # The score

    def terms(self, users: UserViews) -> list[Term]:
        return [term for signal in self.signals for term in signal.terms(self.context, users)]

    @cached_property
    def columns(self) -> dict[str, Signal]:
        """The names of the rows of `values`, each with its signal."""
        nobody = self.context.views(self.interactions.nobody())
        terms = ((term, signal) for signal in self.signals for term in signal.terms(self.context, nobody))
        return self.item_columns | {name: signal for term, signal in terms for name in term.columns}

    def values(self, terms: list[Term], pairs: Pairs) -> Floats:
        """Columns x pairs: the ranker's inputs, in training and in serving."""
        row = len(self.item_columns)
        values = np.zeros((row + sum(len(term.columns) for term in terms), len(pairs.items)), np.float32)
        values[:row] = self._item_values(pairs.items).T
        for term in terms:
            term.fill(pairs, values[row : row + len(term.columns)])
            row += len(term.columns)
        return values

    def score(self, users: UserViews, values: Floats, pairs: Pairs) -> Floats:
        kinds = self.ranker_of(users)
        scores = self.rankers[RANKERS[kinds[0]]].score(values)
        for kind in set(kinds.tolist()) - {kinds[0]}:
            own = (kinds == kind).repeat(pairs.lengths)
            scores[own] = self.rankers[RANKERS[kind]].score(values[:, own])
        return scores - impression_penalty(self.context, users, pairs)

    def ranker_of(self, users: UserViews) -> Ints:
        """Each user's place in RANKERS."""
        kinds = ((users.count > 0) | users.batch.are_regulars).astype(np.int64)
        if users.batch.backdated is not None and self.interactions.clock.is_timed:
            kinds += users.now[1] < self.interactions.clock.position - self.context.config.validation.horizon
        return kinds

    # Queries

    @property
    def ranks_repeats(self) -> bool:
        return self.context.has_repeats

    def profiles(self, users: UserBatch) -> UserBatch:
        return users

    def top_k(self, profiles: UserBatch, k: int, allowed: Ints | None, bars: Sequence[Bar]) -> tuple[Ints, Floats]:
        best, scores = empty_lists(
            len(profiles), min(k, self.interactions.n_items if allowed is None else len(allowed))
        )
        if not best.size:
            return best, scores
        search = self.retrieval.search(best.shape[1], allowed)

        def rank(part: slice) -> None:
            users = self.context.views(profiles[part])
            terms = self.terms(users)
            pairs = search.candidates(terms, Bar.merged(bars, part))
            pair_scores = self.score(users, self.values(terms, pairs), pairs)
            largest_of_rows(*pairs, pair_scores, best[part], scores[part])

        with serial_blas():
            self.workers.over(len(profiles), _PAIRS_A_TASK // (_USUAL_CANDIDATES * search.depth) + 1, rank)
        return best, scores

    def pair_scores(self, profiles: UserBatch, users: Ints, items: Ints) -> Floats:
        keys, place = np.unique(users.astype(np.int64) << 32 | items, return_inverse=True)

        def score(part: slice) -> Floats:
            asked, counts = np.unique(keys[part] >> 32, return_counts=True)
            views = self.context.views(profiles[asked])
            pairs = Pairs.of(counts, keys[part] & 0xFFFFFFFF)
            return self.score(views, self.values(self.terms(views), pairs), pairs)

        with serial_blas():
            parts = self.workers.over(len(keys), _PAIRS_A_TASK // 4, score)
        return np.concatenate([np.zeros(0, np.float32), *parts])[place]

    def described_as(self, profiles: UserBatch, item: int, features: Rows) -> Floats:
        user, values, ranker = self._one_pair(profiles, item)
        trials = values.repeat(len(features), axis=1)
        for signal in self.signals:
            for name, supposed in signal.supposed_values(self.context, user, item, features).items():
                trials[ranker.columns.index(name)] = supposed
        return ranker.score(trials)

    def reasons(self, profiles: UserBatch, item: int) -> dict[str, float]:
        """By how much the score would fall if a signal's values were those of a usual item."""
        user, values, ranker = self._one_pair(profiles, item)
        effects = {"shown": -float(np.sum(impression_penalty(self.context, user, Pairs.of([1], [item]))))}
        for signal in self.signals:
            if signal.reason:
                is_own = np.array([owner is signal for owner in self.columns.values()])
                without = np.where(is_own[:, None], ranker.usual[:, None], values)
                effects[signal.reason] = float((ranker.score(values) - ranker.score(without))[0])
        return {reason: effect for reason, effect in effects.items() if effect}

    def score_std(self, profiles: UserBatch, users: Ints, items: Ints) -> Floats:
        return score_std(self.context, self.latent, profiles, users, items)

    def means(self, side: Side) -> Floats:
        return self.latent.user_means if side == "user" else self.latent.item_means[:, :-1]

    def scales(self, side: Side, rows: Ints) -> Floats:
        if side == "item":
            return self.latent.item_encoder.scale(self.interactions.support[rows])
        scales: Floats = self.latent.vae.user_scale(self.interactions.likes.rows.lengths(rows).astype(np.float32))
        return scales

    # Changes

    def update(self, change: Change) -> None:
        data, known = self.interactions, len(self._refreshed_at)
        for signal in self.signals:
            fields.grow(signal, {"user": data.n_users, "item": data.n_items})
        self._refreshed_at = grown(self._refreshed_at, data.n_items)
        urgent = np.union1d(change.urgent_items, np.arange(known, data.n_items))
        support, before = data.support[change.items], self._refreshed_at[change.items]
        has_grown = np.abs(support - before) > self.context.config.refresh_growth * before
        due = np.union1d(change.items[has_grown], urgent)
        self._refreshed_at[due] = data.support[due]
        with serial_blas():
            for signal in self.signals:
                signal.update(self.context, Change(change.before, change.after, due, urgent))
        # What depends on all items costs too much to redo for each event of a large catalogue, and hardly moves.
        self._has_item_values[change.items[change.items < known]] = False
        self._unrefreshed += len(change.items) * self.context.config.items_a_change
        if len(urgent) or self._unrefreshed >= data.n_items:
            self._forget_item_values()

    def with_blank_items(self, n_items: int) -> Self:
        data, signals = fields.twin(self.interactions), [fields.twin(signal) for signal in self.signals]
        data.grow(data.n_users, n_items)
        for signal in signals:
            fields.grow(signal, {"user": data.n_users, "item": n_items})
        twin = type(self)(replace(self.context, data=data), signals, self._refreshed_at)
        twin.rankers = self.rankers
        twin.retrieval.listed = np.arange(n_items) < self.interactions.n_items
        twin.latent.share_search(self.latent)
        return twin

    def add_guests(self, events: Rows) -> None:
        if events.entries:
            guests = self.interactions.guests(events)
            for signal in self.signals:
                signal.add_guests(self.context, guests)
            self._forget_item_values()

    def keep(self, users: Flags, items: Flags) -> None:
        for signal in self.signals:
            fields.keep(signal, {"user": users, "item": items})
        self.latent.follow_removal(items)
        self._refreshed_at = self._refreshed_at[items]
        self._forget_item_values()

    def forget_user_features(self, columns: Ints) -> None:
        for signal in self.signals:
            signal.forget_user_features(columns)

    def _one_pair(self, profiles: UserBatch, item: int) -> tuple[UserViews, Floats, Ranker]:
        user = self.context.views(profiles[:1])
        values = self.values(self.terms(user), Pairs.of([1], [item]))
        return user, values, self.rankers[RANKERS[self.ranker_of(user)[0]]]

    def _item_values(self, items: Ints) -> Floats:
        """Items x columns. Each is worked out when it is first asked for, and holds until the next change."""
        if len(missing := items[~self._has_item_values[items]]):
            missing = np.unique(missing)
            parts = (signal.item_values(self.context, missing) for signal in self.signals)
            self._cached_item_values[missing] = np.array([values for part in parts for values in part.values()]).T
            self._has_item_values[missing] = True
        return self._cached_item_values.take(items, axis=0)

    def _forget_item_values(self) -> None:
        n_items = self.interactions.n_items
        cached = getattr(self, "_cached_item_values", np.zeros((0, len(self.item_columns)), np.float32))
        self._cached_item_values, self._has_item_values = grown(cached, n_items), np.zeros(n_items, np.bool_)
        self._unrefreshed = 0
        self.retrieval.forget()
