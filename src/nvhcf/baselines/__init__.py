"""The paper's baselines and today's usual choices, behind the calls of `NVHCF`."""

from importlib import import_module
from typing import TYPE_CHECKING

from nvhcf.baselines.base import Baseline
from nvhcf.baselines.bpr import BPR
from nvhcf.baselines.dcf import DCF
from nvhcf.baselines.ease import EASE
from nvhcf.baselines.external import ALS, LightFM
from nvhcf.baselines.itemknn import ItemKNN
from nvhcf.baselines.popularity import Popularity, RecentPopularity

if TYPE_CHECKING:
    from nvhcf.baselines.asdae import ASDAE
    from nvhcf.baselines.cvae import CVAE
    from nvhcf.baselines.neumf import NeuMF
    from nvhcf.baselines.nfm import NFM
    from nvhcf.baselines.pmf import PMF
    from nvhcf.baselines.registry import BASELINES
    from nvhcf.baselines.vaecf import VAECF

__all__ = [
    "ALS",
    "ASDAE",
    "BASELINES",
    "BPR",
    "CVAE",
    "DCF",
    "EASE",
    "NFM",
    "PMF",
    "VAECF",
    "Baseline",
    "ItemKNN",
    "LightFM",
    "NeuMF",
    "Popularity",
    "RecentPopularity",
]


def __getattr__(name: str) -> object:
    """The models that need PyTorch are imported at first use."""
    if name not in __all__:
        raise AttributeError(f"module 'nvhcf.baselines' has no attribute {name!r}")
    return getattr(import_module("nvhcf.baselines.registry"), name)
