"""The ranker's inputs. Each signal is one class in one file, and one line here."""

from nvhcf.models.hybrid.signals.activity import Activity
from nvhcf.models.hybrid.signals.base import Signal
from nvhcf.models.hybrid.signals.item_neighbours import ItemsAlike, ItemsLikedTogether
from nvhcf.models.hybrid.signals.latent import Latent
from nvhcf.models.hybrid.signals.own_history import OwnHistory
from nvhcf.models.hybrid.signals.popularity import Popularity
from nvhcf.models.hybrid.signals.repeat_rates import RepeatRates
from nvhcf.models.hybrid.signals.svd import Svd
from nvhcf.models.hybrid.signals.transitions import Next, Together
from nvhcf.models.hybrid.signals.trend import Trend
from nvhcf.models.hybrid.signals.user_neighbours import UserNeighbours

SIGNALS: list[type[Signal]] = [
    Latent,
    Svd,
    ItemsLikedTogether,
    ItemsAlike,
    UserNeighbours,
    Next,
    Together,
    OwnHistory,
    RepeatRates,
    Popularity,
    Trend,
    Activity,
]
