"""Validation for a log with times. Its end is replayed in slices, through the same `update` that serving uses."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from nvhcf.arrays import Flags, Ints, distinct
from nvhcf.data.events.arrays import Events
from nvhcf.models.histories import by_user, events_in
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.validation.questions import Question, Validation, likes_among, pairs_matrix, with_events
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.rows import Rows


class Replay(Validation):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._whole = whole = context.data
        clock, config = whole.clock, self._config
        share = min(config.share, config.most_events * clock.step)
        slices = int(np.clip(share / clock.step // config.slice_events, *config.slices))
        knots = np.searchsorted(clock.knot_positions, np.linspace(1 - share, 1, slices + 1)[:-1], "right")
        knots = np.unique(knots.clip(1, len(clock.knot_times) - 1))
        self._edges = np.append(clock.knot_times[knots], clock.time + 1)
        # The questions at the start of a slice are about the events up to its horizon, which may be in a later slice.
        ends = np.searchsorted(clock.knot_positions, clock.knot_positions[knots - 1] + config.horizon, "right")
        self._horizons = np.maximum(np.append(clock.knot_times, clock.time + 1)[ends], self._edges[1:])

        events = events_in(*whole.events.select())
        self._guest_events = events_in(*whole.guest_events.select())
        is_late = events.time >= self._edges[0]
        is_last = self._last_moments(events, is_late)
        self._late, self._last = events[is_late], events[is_last]
        events = events[~(is_late | is_last | self._relaunched(events, is_late)[events.item])]
        early_guests = self._guest_events[~(self._guest_events.time >= self._edges[0])]
        self.data = with_events(whole, events, early_guests, clock.until(self._edges[0]))

        later = likes_among(self._last, whole), likes_among(self._late, whole)
        firsts = [each[_Moments(each).number == 0] for each in later]
        user, item = (np.concatenate([getattr(each, name) for each in firsts]) for name in ("user", "item"))
        is_trained = self.data.trained_users[user] & self.data.trained_items[item]
        self.held_out = pairs_matrix(user[is_trained], item[is_trained], self._shape)

    @property
    def _shape(self) -> tuple[int, int]:
        return self._whole.n_users, self._whole.n_items

    def questions(self, scorer: HybridScorer) -> Iterator[Question]:
        data, most = self.data, self._config.lists // (len(self._edges) - 1)
        listing, late_likes = self._listing(), likes_among(self._late, self._whole)
        scorer.retrieval.listed = is_listed = listing < 0
        yield from self._ask_next(scorer, "backdated", likes_among(self._last, self._whole), self._config.lists)

        for number, (start, end) in enumerate(pairwise(self._edges)):
            new_items = np.flatnonzero(listing == number)
            data.listed[(listing <= number) & ~is_listed] = data.clock.position
            is_listed[new_items] = data.item_features.rows.lengths(new_items) > 0  # the others come with their events
            scorer.update(data.add(Events.none(), described_items=new_items[is_listed[new_items]]))

            events = self._late[(self._late.time >= start) & (self._late.time < end)]
            likes = late_likes[(late_likes.time >= start) & (late_likes.time < self._horizons[number])]
            yield from self._ask_known(scorer, pairs_matrix(likes.user, likes.item, self._shape), most, None)
            yield from self._ask_newcomers(likes, most)
            if not data.has_baskets:
                yield from self._ask_next(scorer, "next", likes, most)
            yield from self._ask_basket(scorer, likes, most)
            if end < self._edges[-1]:
                is_listed[events.item] = True
                scorer.update(data.add(events))
                guests = self._guest_events[(self._guest_events.time >= start) & (self._guest_events.time < end)]
                positions = np.full(len(guests), data.clock.position, np.float32)
                scorer.add_guests(by_user(guests, len(self._whole.guest_events), positions))

    def _listing(self) -> Ints:
        """The slice in which each item comes, or -1 if it is there from the start.

        That is the first whose questions reach its first event. Not all that is new sells, so half of the items
        without any event come at random.
        """
        slices, n_items = len(self._edges) - 1, self._whole.n_items
        listing = np.full(n_items, slices)
        first_within_horizon = np.searchsorted(self._horizons, self._late.time, "right")
        np.minimum.at(listing, self._late.item, first_within_horizon)
        never_sold = ~self._whole.trained_items & (self._whole.listed == 0)
        at_random = np.where(never_sold, self._random.integers(-slices, slices, n_items), -1)
        listing = np.where(listing < slices, listing, at_random)
        return np.where(self.data.trained_items, -1, listing.clip(-1))

    def _relaunched(self, events: Events, is_late: Flags) -> Flags:
        """Items whose past is hidden, where the replay would have too few new ones to show how those fare."""
        n_items, config = self._whole.n_items, self._config
        has_late, has_early = (np.bincount(events.item[part], minlength=n_items) > 0 for part in (is_late, ~is_late))
        wanted = min(config.fewest_new_items, int(config.share * has_late.sum())) - int((has_late & ~has_early).sum())
        is_relaunched = np.zeros(n_items, np.bool_)
        if wanted > 0:
            is_relaunched[self._some(np.flatnonzero(has_late & has_early), wanted)] = True
        is_relaunched[self._whole.support.argmax()] = False  # the ranker must see what a bestseller is worth
        return is_relaunched

    def _last_moments(self, events: Events, is_late: Flags) -> Flags:
        """The last few moments of some users who have nothing in the replay, but never their first."""
        config, n_users = self._config, self._whole.n_users
        is_early_user = np.bincount(events.user[is_late], minlength=n_users) == 0
        users = np.flatnonzero(is_early_user & (self._whole.events.lengths() > 2))
        is_chosen = np.zeros(n_users, np.bool_)
        is_chosen[self._some(users, min(config.most_held_out, len(users) // 2))] = True
        is_last = is_chosen[events.user]
        moments = _Moments(events[is_last])
        is_last[is_last] = moments.number >= np.maximum(moments.count - config.latest_moments, (moments.count + 1) // 2)
        return is_last

    def _ask_newcomers(self, likes: Events, most: int) -> Iterator[Question]:
        """What will a new user like first? As some slices have few, anybody's discoveries count for a little too."""
        data = self.data
        is_new = data.events.lengths(likes.user) == 0
        is_discovery = ~data.seen.take(likes.user).contains(likes.item[:, None])[:, 0]
        for kind, own, count in (
            ("newcomer", likes[is_new], most),
            ("anyone", likes[is_discovery & ~is_new], most // 4),
        ):
            first = own[_Moments(own).number == 0]
            users = self._some(distinct(first.user), count)
            profiles = data.user_features.rows.take(users)
            profiles.stop[::2] = profiles.start[::2]  # on a site, a new user often has no profile yet
            batch = data.supposing(np.full(len(users), -1), Events.none(), profiles)
            yield Question(kind, batch, pairs_matrix(first.user, first.item, self._shape)[users], batch.seen)

    def _ask_next(self, scorer: HybridScorer, kind: str, likes: Events, most: int) -> Iterator[Question]:
        """Given a visit up to some moment, what is in the next one?"""
        moments = _Moments(likes)
        chosen = self._draw(moments, moments.number[moments.start] >= (kind == "next"), most)
        asked, entries = moments.up_to(chosen)
        is_answer = moments.index[entries] == chosen[asked]
        is_on_screen = moments.index[entries] == chosen[asked] - 1
        question = self._visit(scorer, kind, likes[entries], asked, is_answer, is_on_screen)
        is_backdated = np.full(len(chosen), kind == "backdated")
        yield question._replace(users=replace(question.users, backdated=is_backdated))

    def _ask_basket(self, scorer: HybridScorer, likes: Events, most: int) -> Iterator[Question]:
        """Given half of a basket, what is the other half? Without basket ids, events of one time stand in."""
        moments, has_baskets = _Moments(likes), self.data.has_baskets
        chosen = self._draw(moments, np.diff(moments.start, append=len(likes)) > 1, most if has_baskets else most // 4)
        asked, entries = moments.up_to(chosen)
        is_in_basket = moments.index[entries] == chosen[asked]
        lines = np.flatnonzero(is_in_basket)
        lines = lines[np.lexsort((self._random.random(len(lines)), asked[lines]))]
        sizes = np.bincount(asked[lines], minlength=len(chosen))
        is_answer = np.zeros(len(entries), np.bool_)
        is_answer[lines] = np.arange(len(lines)) - indptr_of(sizes)[asked[lines]] >= sizes[asked[lines]] // 2
        kind = "basket" if has_baskets else "tie"
        yield self._visit(scorer, kind, likes[entries], asked, is_answer, is_in_basket & ~is_answer)

    def _visit(
        self,
        scorer: HybridScorer,
        kind: str,
        events: Events,
        asked: Ints,
        is_answer: Flags,
        is_current: Flags,
    ) -> Question:
        """`asked` numbers the lists. What is current is on the screen or in the basket, and is never offered."""
        data, shape = self.data, (asked.max(initial=-1) + 1, self.data.n_items)
        rows = np.zeros(shape[0], np.int32)
        rows[asked] = events.user
        shown = replace(events, user=asked.astype(np.int32))[~is_answer]
        batch = replace(data.supposing(rows, shown, data.user_features.rows.take(rows)), backdated=None)
        current = Rows.of(pairs_matrix(asked[is_current], events.item[is_current], shape))
        answers = pairs_matrix(asked[is_answer], events.item[is_answer], shape)
        return Question(kind, batch, answers, current if scorer.context.has_repeats else batch.seen)

    def _draw(self, moments: "_Moments", is_usable: Flags, most: int) -> Ints:
        """Some moments. Every user has one before any has two."""
        usable = self._random.permutation(np.flatnonzero(is_usable))
        user = moments.user[usable]
        order = np.argsort(user, kind="stable")
        turn = np.empty(len(usable), np.int64)
        turn[order] = np.arange(len(usable)) - np.searchsorted(user[order], user[order])
        return np.sort(usable[np.argsort(turn, kind="stable")[:most]])


class _Moments:
    """Of events in the order in which they are stored."""

    def __init__(self, events: Events) -> None:
        is_first = np.diff(events.user, prepend=-1) != 0
        moves_on = (np.diff(events.basket, prepend=0) != 0) | (
            (events.basket == 0) & (np.diff(events.time, prepend=0) > 0)
        )
        self.start = np.flatnonzero(is_first | moves_on)  # each moment's first event
        self.user = events.user[self.start]
        self.index = np.cumsum(is_first | moves_on) - 1  # each event's moment
        self._users_first = np.maximum.accumulate(np.where(is_first, np.arange(len(events)), 0))
        self.number = self.index - self.index[self._users_first]  # the same among its user's
        self.count = np.bincount(self.user)[events.user]  # its user's moments

    def up_to(self, moments: Ints) -> tuple[Ints, NDArray[np.intp]]:
        """Its user's events up to the end of each of these moments: which moment each is for, and the event."""
        first = self._users_first[self.start[moments]]
        lengths = np.append(self.start, len(self.index))[moments + 1] - first
        asked = np.arange(len(moments)).repeat(lengths)
        return asked, np.arange(len(asked)) - indptr_of(lengths)[asked] + first[asked]
