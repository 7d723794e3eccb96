"""The parts of the default model's score, before the gates weigh them."""

from dataclasses import dataclass

from scipy.sparse import csr_array

from nvhcf.arrays import Flags, Floats, Ints

LEVELS = ("base", "popularity", "trend")
CLUES = ("offset", "log_likes", "prior_bias", "prior_reach", "gained_reach", "appeal", "predicted_likes", "peer_likes")


@dataclass(frozen=True)
class UserSignals:
    count: Ints
    tastes: dict[str, Floats]  # from the "history", from its "recent" end, and from the "profile"
    spectral: Floats  # the history's coordinates along the likes' singular vectors
    scale: Floats
    histories: dict[str, csr_array]  # "history" and "recent", of unit length
    peers: dict[str, csr_array]  # neighbours by "likes" and by "features"


@dataclass(frozen=True)
class ItemSignals:
    rows: Ints
    count: Ints
    trained: Flags
    vectors: dict[str, Floats]  # the "anchor", which the fit or else the prior gives, and its "shift" by later likes
    scale: Floats
    levels: Floats  # a column for each of LEVELS
    clues: Floats  # to how popular a new item will be: a column for each of CLUES
    peers: dict[str, csr_array]  # neighbours by "likes" and by "features"
