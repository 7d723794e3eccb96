"""Every baseline under the name that its authors gave it. Importing this loads PyTorch."""

from nvhcf.baselines.asdae import ASDAE
from nvhcf.baselines.base import Baseline
from nvhcf.baselines.bpr import BPR
from nvhcf.baselines.cvae import CVAE
from nvhcf.baselines.dcf import DCF
from nvhcf.baselines.ease import EASE
from nvhcf.baselines.external import ALS, LightFM
from nvhcf.baselines.itemknn import ItemKNN
from nvhcf.baselines.neumf import NeuMF
from nvhcf.baselines.nfm import NFM
from nvhcf.baselines.pmf import PMF
from nvhcf.baselines.popularity import Popularity, RecentPopularity
from nvhcf.baselines.vaecf import VAECF

BASELINES: dict[str, type[Baseline]] = {
    "Popularity": Popularity,
    "RecentPopularity": RecentPopularity,
    "ItemKNN": ItemKNN,
    "PMF": PMF,
    "BPR": BPR,
    "ALS": ALS,
    "EASE": EASE,
    "NeuMF": NeuMF,
    "VAE-CF": VAECF,
    "LightFM": LightFM,
    "CVAE": CVAE,
    "DCF": DCF,
    "aSDAE": ASDAE,
    "NFM": NFM,
}
