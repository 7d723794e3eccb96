"""The default model's scores: a dot product of gated posterior means, plus three sparse neighbour terms."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Arrays, Flags, Floats, Ints, grown, pair_products, under, within
from nvhcf.data.columns import Side
from nvhcf.models.hybrid.gates import YOUTH, Gates, exposure_discount, item_knots, user_knots
from nvhcf.models.hybrid.signals import CLUES, LEVELS, ItemSignals, UserSignals
from nvhcf.models.interactions import Histories, Interactions
from nvhcf.models.paper.spread import spread_along
from nvhcf.models.scorer import Embeddings, Scorer, Scores
from nvhcf.ranking.dot import DotScores, ItemVectors
from nvhcf.ranking.terms import Term
from nvhcf.ranking.topk import pair_scores
from nvhcf.settings import Settings
from nvhcf.sparse.csr import scaled
from nvhcf.sparse.rows import Rows, TwoWay
from nvhcf.workers import Workers

if TYPE_CHECKING:
    from nvhcf.models.hybrid.reader import Reader

GRAPHS = ("likes", "features")
NEXT_LIKES = 10  # `score_std` tells how far so many more likes move a score
# The posterior's spread, a constant, a step down for each later knot of the user's likes, and the sizes of the score's
# latent part and of its linear part.
MOVEMENT_BOUNDS = np.array([(0.3, 2), (-5, 5), (-3, -0.1), (-3, -0.1), (-3, -0.1), (0, 0.4), (0, 0.4)]).T
_LEVELS = len(LEVELS) + 1  # the last columns of a vector: the levels, and an item's own
_LINKS = (*GRAPHS, "peers")
TABLES_OF_USERS = ("taste", "user_vector", "user_scale")  # the tables with a row for each
_TABLES_OF_ITEMS = ("anchor", "spectral", "offset", "item_vector", "item_scale", "lift", "young_until")
_TASTE_WEIGHT = (
    0.5  # a typical gate, as the scale of a user's vector has to shrink with interactions and gates need not
)
USERS_A_BLOCK = 65_536


class HybridProfiles(NamedTuple):
    """Row `rows[n]` of each table is user n's."""

    rows: Ints
    vectors: Floats
    scale: Array
    links: dict[str, Rows]  # the weights of the user's history in each item graph, and of the user's "peers"


class HybridScorer(Scorer[HybridProfiles]):
    def __init__(
        self, settings: Settings, interactions: Interactions, arrays: Mapping[str, Array], workers: Workers
    ) -> None:
        super().__init__(settings, interactions, arrays, workers)
        self.gates = Gates(**within("gates", arrays))
        self.tables = within("tables", arrays)
        self.links = {name: Rows.restored(within(f"links.{name}", arrays)) for name in _LINKS}
        self.graphs = {name: TwoWay.restored(within(f"graphs.{name}", arrays)) for name in GRAPHS}

    @classmethod
    def untouched(
        cls, settings: Settings, interactions: Interactions, weights: Arrays, tables: Arrays, workers: Workers
    ) -> "HybridScorer":
        """Trained networks under which nobody is inferred yet."""
        width = settings.dim + tables["spectral"].shape[1] + _LEVELS
        arrays = under("network", weights) | under("gates", vars(Gates.initial())) | under("tables", tables)
        arrays["tables.movement"] = np.eye(MOVEMENT_BOUNDS.shape[1], dtype=np.float32)[0]
        arrays |= {f"tables.{name}": np.zeros(0, np.float32) for name in ("lift", "young_until")}
        for side in ("user", "item"):
            arrays[f"tables.{side}_vector"] = np.zeros((0, width), np.float32)
            arrays[f"tables.{side}_scale"] = np.zeros((0, settings.dim), np.float16)
        for name in _LINKS:
            arrays |= under(f"links.{name}", Rows.empty().stored())
        for name in GRAPHS:
            arrays |= under(f"graphs.{name}", TwoWay(Rows.empty(), 0, Rows.empty()).stored())
        scorer = cls(settings, interactions, arrays, workers)
        scorer._grow()
        return scorer

    @cached_property
    def reader(self) -> "Reader":
        from nvhcf.models.hybrid.reader import Reader  # known users are served without the second that PyTorch takes

        return Reader(self.settings, self.interactions, self.weights, self.tables, self.workers)

    @cached_property
    def _item_vectors(self) -> ItemVectors:
        return ItemVectors(self.tables["item_vector"], verbatim=_LEVELS)

    @cached_property
    def _item_variances(self) -> Floats:
        variances: Floats = np.square(self.tables["item_scale"], dtype=np.float32)
        return variances

    def refresh(self, users: Ints, items: Ints) -> None:
        known_items = len(self.tables["anchor"])
        self._grow()
        if len(items):
            self.reader.anchor(items)
        for start in range(0, len(users), USERS_A_BLOCK):
            block = users[start : start + USERS_A_BLOCK]
            self.put_users(block, self.reader.users(self.interactions.histories(block)))
        if len(items):
            self.put_items(self.reader.items(items))
            self._follow_exposure(known_items)

    def put_users(self, rows: Ints, signals: UserSignals) -> None:
        profiles = self.profiles(signals)
        self.tables["taste"][rows] = signals.tastes["history"]
        self.tables["user_vector"][rows], self.tables["user_scale"][rows] = profiles.vectors, profiles.scale
        for name, links in profiles.links.items():
            self.links[name].assign(rows, **links.arrays())

    def put_items(self, signals: ItemSignals) -> None:
        self.tables["item_vector"][signals.rows], peers = self._gated_items(signals)
        self.tables["item_scale"][signals.rows] = signals.scale
        if "_item_vectors" in vars(self):
            self._item_vectors.refresh(self.tables["item_vector"], signals.rows)
        if "_item_variances" in vars(self):
            self._item_variances = grown(self._item_variances, self.interactions.n_items)
            self._item_variances[signals.rows] = np.square(self.tables["item_scale"][signals.rows], dtype=np.float32)
        for name, graph in self.graphs.items():
            graph.put_columns(signals.rows, peers[name])

    def profiles(self, signals: UserSignals) -> HybridProfiles:
        gates, count = self.gates.of_users(signals.count), len(signals.count)
        latent = sum(gates[name][:, None] * tastes for name, tastes in signals.tastes.items())
        vectors = np.column_stack(
            [
                latent,
                gates["spectral"][:, None] * signals.spectral,
                *(gates[name] for name in LEVELS),
                np.ones(count, np.float32),
            ]
        )
        history, links = signals.histories["history"], {}
        for graph in GRAPHS:
            weights = (
                row.data * np.repeat(gates[f"{name}_by_{graph}"], signals.count)
                for name, row in signals.histories.items()
            )
            links[graph] = Rows(history.indptr, history.indices, np.sum(list(weights), axis=0))
        first, *rest = (scaled(peers, gates[f"peers_by_{name}"]) for name, peers in signals.peers.items())
        links["peers"] = Rows.of(sum(rest, first))
        scale = (signals.scale * _TASTE_WEIGHT).astype(np.float16)
        return HybridProfiles(np.arange(count), vectors, scale, links)

    def stored(self, rows: Ints) -> HybridProfiles:
        return HybridProfiles(rows, self.tables["user_vector"], self.tables["user_scale"], self.links)

    def inferred(self, histories: Histories) -> HybridProfiles:
        return self.profiles(self.reader.users(histories))

    def scores(self, profiles: HybridProfiles, peers_likes: Rows | None = None) -> Scores:
        """`peers_likes` is for peers who are not this scorer's own users."""
        rows, vectors, _, links = profiles
        terms = [Term(rows, links[name], graph.rows) for name, graph in self.graphs.items()]
        terms.append(Term(rows, links["peers"], self.interactions.likes.rows if peers_likes is None else peers_likes))
        is_everyone = len(rows) == len(vectors) and (rows[1:] > rows[:-1]).all()
        return Scores(DotScores(vectors if is_everyone else vectors.take(rows, axis=0), self._item_vectors), terms)

    def described_as(self, profiles: HybridProfiles, item: int, features: csr_array) -> Floats:
        vectors, peers = self._gated_items(self.reader.supposed_items(np.full(features.shape[0], item), features))
        history = profiles.links["features"].matrix(profiles.rows[:1], self.interactions.n_items)
        scores: Floats = vectors @ profiles.vectors[profiles.rows[0]] + (peers["features"] @ history.T).toarray()[:, 0]
        return scores

    def score_std(self, profiles: HybridProfiles, users: Ints, items: Ints) -> Floats:
        dim, tables = self.settings.dim, self.tables
        of_user = np.exp(self.movement_signs(profiles, users, items) @ tables["movement"])
        of_item = spread_along(profiles.vectors[:, :dim], profiles.rows[users], tables["item_scale"], items)
        of_item *= NEXT_LIKES / (NEXT_LIKES + self.interactions.at_fit.likes[items])  # their share of its interactions
        total: Floats = np.sqrt(of_user**2 + of_item**2 + self._popularity_variance(items)).astype(np.float32)
        return total

    def drawn(self, profiles: HybridProfiles, user: int, width: float, random: np.random.Generator) -> Floats:
        """Given the user's draw, an item's draw matters only along it, so one number an item stands for the vector."""
        dim, own = self.settings.dim, profiles._replace(rows=profiles.rows[user : user + 1])
        vector = own.vectors[own.rows]
        vector[:, :dim] += width * random.standard_normal(dim, np.float32) * own.scale[own.rows]
        scores: Floats = Scores(DotScores(vector, self._item_vectors), self.scores(own).terms).of_users(slice(0, 1))[0]
        variance = self._item_variances @ np.square(vector[0, :dim]) + self._popularity_variance(slice(None))
        scores += width * np.sqrt(variance) * random.standard_normal(len(scores), np.float32)
        return scores

    def embeddings(self, side: Side) -> Embeddings:
        return Embeddings(self.tables[f"{side}_vector"][:, : self.settings.dim], self.tables[f"{side}_scale"])

    def keep(self, users: Flags, items: Flags) -> None:
        for names, stay in ((TABLES_OF_USERS, users), (_TABLES_OF_ITEMS, items)):
            self.tables |= {} if stay.all() else {name: self.tables[name][stay] for name in names}
        self.links = {
            name: links.only(users, users if name == "peers" else items) for name, links in self.links.items()
        }
        if not items.all():
            self.graphs = {name: graph.only(items, items) for name, graph in self.graphs.items()}
            vars(self).pop("_item_variances", None)
            if "_item_vectors" in vars(self):
                self._item_vectors.keep(self.tables["item_vector"], items)
        self._keep_in_panel(users)
        vars(self).pop("reader", None)

    def movement_signs(self, profiles: HybridProfiles, users: Ints, items: Ints) -> Floats:
        """What predicts the log of how far each score moves with the user's next likes, in MOVEMENT_BOUNDS' order."""
        dim, rows, vectors = self.settings.dim, profiles.rows[users], self.tables["item_vector"]
        posterior = np.log(spread_along(vectors[:, :dim], items, profiles.scale, rows) + 1e-3)
        reached = user_knots(profiles.links["likes"].lengths(rows))[:, ::-1].cumsum(axis=1)[:, ::-1]
        dense, terms = self.scores(profiles)
        latent = pair_products(profiles.vectors[:, :dim], rows, vectors[:, :dim], items)
        levels = pair_products(profiles.vectors[:, -_LEVELS:], rows, vectors[:, -_LEVELS:], items)
        linear = pair_scores(dense, terms, users, items) - latent - levels
        sizes = np.log(np.abs(latent) + 0.3), np.log1p(np.abs(linear))
        return np.column_stack([posterior, reached, *sizes]).astype(np.float32)

    def arrays(self) -> Arrays:
        arrays = under("network", self.weights) | under("gates", vars(self.gates)) | under("tables", self.tables)
        for name, links in self.links.items():
            arrays |= under(f"links.{name}", links.stored())
        for name, graph in self.graphs.items():
            arrays |= under(f"graphs.{name}", graph.stored())
        return arrays

    def _gated_items(self, signals: ItemSignals) -> tuple[Floats, dict[str, csr_array]]:
        """Their vectors, and their columns in each graph."""
        gates = self.gates.of_items(signals.count, signals.trained)
        latent = sum(gates[name][:, None] * vectors for name, vectors in signals.vectors.items())
        own = sum(gates[name] * signals.clues[:, column] for column, name in enumerate(CLUES))
        own += self.tables["lift"][signals.rows]
        vectors = np.column_stack([latent, self.tables["spectral"][signals.rows], signals.levels, own])
        return vectors, {name: scaled(signals.peers[name], gates[f"by_{name}"]) for name in GRAPHS}

    def _follow_exposure(self, known_items: int) -> None:
        """Keep each new item's "lift" in step with the likes that have arrived. Small changes wait."""
        tables, at_fit, audiences = self.tables, self.interactions.at_fit, self.interactions.likes.columns
        clock, new = audiences.entries / np.float64(max(at_fit.likes.sum(), 1)) - 1, np.flatnonzero(~at_fit.items)
        likes = audiences.lengths(new)
        tables["young_until"][known_items:] = clock + YOUTH
        youth = np.clip((tables["young_until"][new] - clock) / YOUTH, 0, 1)
        discount, knots = exposure_discount(likes, float(at_fit.typical_degrees[1])), item_knots(likes)
        change = knots[:, 0] * self.gates.head_start * youth - knots[:, 1] * discount - tables["lift"][new]
        moved, change = new[np.abs(change) > 0.05], change[np.abs(change) > 0.05]
        tables["lift"][moved] += change
        tables["item_vector"][moved, -1] += change
        if len(moved) and "_item_vectors" in vars(self):
            self._item_vectors.refresh(tables["item_vector"], moved)

    def _popularity_variance(self, items: Ints | slice) -> Array:
        """A new item's popularity is a Poisson rate, and the variance of its log is about the trigamma of the count."""
        inverse = 1 / (self.interactions.likes.columns.lengths(items) + 1)
        variance: Array = (inverse + 0.6 * inverse**2) * ~self.interactions.at_fit.items[items]
        return variance

    def _keep_in_panel(self, users: Flags) -> None:
        """The item decoder's panel holds some users' tastes. The average user, row -1, takes a leaver's seat."""
        seats, weights = self.tables["panel_users"], self.weights
        row = np.append(np.where(users, users.cumsum() - 1, -1), -1)[seats]
        if (left := (row < 0) & (seats >= 0)).any():
            weights["panel"] = np.where(left[:, None], weights["centre"], weights["panel"])
            weights["panel_offset"] = np.where(left, weights["panel_offset"].mean(), weights["panel_offset"])
        self.tables["panel_users"] = row

    def _grow(self) -> None:
        users, items = self.interactions.n_users, self.interactions.n_items
        for name in TABLES_OF_USERS:
            self.tables[name] = grown(self.tables[name], users)
        for name in _TABLES_OF_ITEMS:
            self.tables[name] = grown(self.tables[name], items)
        for links in self.links.values():
            links.grow(users)
        for graph in self.graphs.values():
            graph.grow(items, items)
