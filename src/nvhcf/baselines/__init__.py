"""The paper's baselines and today's usual choices, behind the calls of `NVHCF`."""

from nvhcf.baselines.base import Baseline
from nvhcf.baselines.itemknn import ItemKNN
from nvhcf.baselines.popularity import Popularity, RecentPopularity

__all__ = ["BASELINES", "Baseline", "ItemKNN", "Popularity", "RecentPopularity"]

BASELINES = {"Popularity": Popularity, "RecentPopularity": RecentPopularity, "ItemKNN": ItemKNN}
