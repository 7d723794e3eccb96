"""Every constant of the default model. A model file holds its own copy, so retuning never changes an old one.

Spans of time are shares of the training log, as `models.clock` counts them, unless their name has a unit.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class HistoryConfig:
    decays: tuple[float, ...] = (0.97, 0.8, 0.5, 0.0)  # each view of a history fades by one of these at every moment
    weight_power: float = 0.3  # an event counts by this power of its weight
    transition_views: tuple[int, ...] = (2, 3, 4)
    graph_views: tuple[int, ...] = (0, 2, 4)  # those that read the item graphs; 0 is the view that never fades


@dataclass(frozen=True)
class VaeConfig:
    prior_hidden: int = 32
    encoder_hidden: int = 128
    output_scale: float = 4.0  # item vectors lie in the unit ball, so the users' set how sharp a softmax can get
    longest_count: int = 1024  # the encoder tells no longer histories apart
    kl_weight: float = 0.0015
    user_prior_log_scale: float = -1.2
    user_prior_ridge: float = 2.0
    user_prior_sample: int = 100_000
    item_prior_precision: float = 60.0
    fold_in_sample: int = 2000  # items that the item encoder is fitted on
    ridge_steps: int = 12


@dataclass(frozen=True)
class StartConfig:
    """Item vectors start from the likes' singular vectors."""

    length: float = 0.8  # of a bestseller's vector
    half_trusted: int = 50  # likes
    popularity: float = 0.6  # the bias, for each unit of the log of an item's likes
    ridge: float = 3.0
    ridge_steps: int = 6
    unexplained: float = 0.7  # the offsets start short of their share, which leaves the features something to learn


@dataclass(frozen=True)
class OptimiserConfig:
    row_rate: float
    encoder_rate: float
    momentum: float
    # L2 penalties against the summed loss. The first is the items' KL term.
    offset_decay: float
    feature_decay: float
    round_steps: tuple[int, int]  # a round is an epoch, within these bounds
    tolerance: float  # the fall in the held-out likes' mean log rank that is worth another round
    most_rounds: int
    cooling: float  # after stopping, the rate falls to nothing over this share of the steps so far
    prior_rate: float = 0.005
    prior_decay: float = 3.0
    encoder_decay: float = 0.1
    scale_rate: float = 0.05


@dataclass(frozen=True)
class MaskedConfig:
    """Training without times: hide part of each history, and predict it from the rest."""

    optimiser: OptimiserConfig = OptimiserConfig(
        row_rate=0.018,
        encoder_rate=0.002,
        momentum=0.7,
        offset_decay=1.6,
        feature_decay=0.5,
        round_steps=(10, 128),
        tolerance=0.1,
        most_rounds=40,
        cooling=1.0,
    )
    users: int = 512  # in a batch
    shown: float = 0.6
    newcomers: float = 0.2  # the share of users who show only about
    newcomer_likes: int = 3
    whole_catalogue: int = 3072  # up to here the softmax runs over every item
    uniform_sample: int = 512


@dataclass(frozen=True)
class SequenceConfig:
    """Training with times: predict each event from those before it."""

    optimiser: OptimiserConfig = OptimiserConfig(
        row_rate=0.012,
        encoder_rate=0.003,
        momentum=0.9,
        offset_decay=3.0,
        feature_decay=1.5,
        round_steps=(12, 256),
        tolerance=0.03,
        most_rounds=8,
        cooling=1.5,
    )
    window: int = 64  # events
    windows: tuple[int, int] = (4, 32)  # in a batch, at least and at most
    negatives: int = 256
    negative_power: float = 0.5  # they are drawn by this power of their likes


@dataclass(frozen=True)
class SvdConfig:
    degree_power: float = -0.25  # a user's likes, and an item's, are scaled by this power of their number
    most_items: int = 20_000  # among more, so few directions say little
    noise: float = 0.6  # of the last eigenvalue, which is taken off all of them
    power_steps: int = 6


@dataclass(frozen=True)
class NeighbourConfig:
    likes_ridge: float = 60.0
    relative_ridge: float = 0.5
    user_feature_ridge: float = 2.0
    item_feature_ridge: float = 1.2
    degree_power: float = -0.5  # sharing a rare item says more than sharing a bestseller, and likewise for users
    likes_budget: int = 16_384  # entries visited in the search for one row's neighbours
    feature_budget: int = 4096
    sweeps: int = 4
    feature_source_power: float = -0.3  # having liked a bestseller says little about things that resemble it
    users_share: float = 1 / 3  # a user has this share of an item's neighbours
    crowds: tuple[int, ...] = (65_536, 262_144)  # from so many users on there are look-alikes at every turn
    item_floor: float = 0.005  # is added before taking the log
    user_floor: float = 0.02


@dataclass(frozen=True)
class TransitionConfig:
    window: int = 8  # moments
    largest_moment: int = 200  # a larger one is an import, and no basket
    half_life: float = 0.5
    shrinkage: float = 10.0  # is added to an item's total
    floor: float = 0.001


@dataclass(frozen=True)
class TrendConfig:
    half_lives: tuple[float, ...] = (0.002, 0.01, 0.05, 0.25)
    floor: float = 0.2  # events
    age_floor: float = 0.001
    newcomers_share: float = 0.05  # the first events of new users count for at most this, or twice their usual share
    flood_power: float = 1.25  # above that they count for less and less
    boost_power: float = 0.5  # of an item's trend over its popularity, in finding candidates


@dataclass(frozen=True)
class ImpressionConfig:
    penalty: float = 0.7  # log-odds, for each unit of log(1 + the faded number of times that an item was shown)
    half_life: float = 0.05
    half_life_days: float = 3.0


@dataclass(frozen=True)
class UncertaintyConfig:
    """How far a side without likes moves a score: for a trained item, and for a new one, whose own news rules it."""

    user: tuple[float, float] = (1.7, 0.1)
    item: tuple[float, float] = (0.5, 1.5)
    product_power: float = 0.15
    length_power: float = 0.3
    length_floor: float = 0.3


@dataclass(frozen=True)
class RetrievalConfig:
    """How many candidates each source proposes. They are multiplied for a list that is longer than `latent`."""

    latent: int = 64
    shortlist: int = 4096  # with times, the latent search keeps to so many of the likeliest items
    graph: int = 24
    sources: int = 12  # with times, only so many of a user's likes propose through a graph,
    lasting_sources: int = 48  # or so many through the one that knows lasting tastes
    untimed_sources: int = 512
    own: int = 64
    ranking: int = 24
    score_all: int = 320  # so few eligible items are all ranked


@dataclass(frozen=True)
class ValidationConfig:
    share: float = 0.16  # of the log, or without times of the users, of the items and of the remaining events
    fewest_likes: int = 300
    most_events: int = 600_000  # that are replayed
    slices: tuple[int, int] = (4, 24)  # at least and at most, of no fewer than
    slice_events: int = 400
    fewest_new_items: int = 12
    horizon: float = 0.02  # how far ahead a stored user's list is judged
    lists: int = 4000  # of each kind in a replay
    holdout_lists: int = 1000
    most_held_out: int = 3000  # users, and items
    latest_moments: int = 3  # that are held out of some earlier users
    few_likes: int = 5  # a new user shows between one and so many
    exposure: tuple[float, float] = (0.15, 0.25)  # the share of its likes that a fresh item has collected
    stopping_users: int = 1024
    stopping_items: int = 8192


@dataclass(frozen=True)
class RankerConfig:
    hidden: int = 32  # but a newcomer's ranker is linear, as its lists are few and nearly all the same
    most_epochs: int = 12
    most_lists: int = 50_000  # over all epochs
    lists: int = 64  # in a batch
    rate: float = 0.01
    focus: float = 0.25
    item_noise: float = 0.15
    # Both penalties are divided by the number of lists.
    decay: float = 1000.0  # of the hidden units' weights
    linear_penalty: float = 20.0  # on the squared distance of the linear weights from their defaults
    negatives: int = 96  # of a list's candidates, at most
    random_items: int = 8  # which stand for those that are no candidates
    missed_share: float = 0.15  # of the held-out items that are no candidates, so many are trained on
    fewest_lists: int = 100
    question_weights: dict[str, float] = field(default_factory=lambda: {"anyone": 0.2, "tie": 0.15})  # others have 1


@dataclass(frozen=True)
class HybridConfig:
    history: HistoryConfig = HistoryConfig()
    vae: VaeConfig = VaeConfig()
    start: StartConfig = StartConfig()
    masked: MaskedConfig = MaskedConfig()
    sequence: SequenceConfig = SequenceConfig()
    svd: SvdConfig = SvdConfig()
    neighbours: NeighbourConfig = NeighbourConfig()
    transitions: TransitionConfig = TransitionConfig()
    trend: TrendConfig = TrendConfig()
    impressions: ImpressionConfig = ImpressionConfig()
    uncertainty: UncertaintyConfig = UncertaintyConfig()
    retrieval: RetrievalConfig = RetrievalConfig()
    validation: ValidationConfig = ValidationConfig()
    ranker: RankerConfig = RankerConfig()
    refresh_growth: float = 0.05  # an item's vector and neighbours are found again when its likes have grown so much
    items_a_change: int = 2000  # candidates by trend are found anew once one item in so many has changed
    repeat_prior: float = 5.0  # the likes that the whole log's rate of repeats is worth, against an item's own
    fewest_repeats: float = 0.002  # a log with a smaller share of repeats is taken to have had them removed
