"""The same list for everyone."""

from dataclasses import dataclass

import numpy as np

from nvhcf.baselines.base import Baseline, TrainingSet
from nvhcf.baselines.scorers import Scorer, same_for_all
from nvhcf.sparse.csr import row_lengths


@dataclass(kw_only=True, eq=False)
class Popularity(Baseline):
    """The items that most users like."""

    personal = False

    def learn(self, data: TrainingSet) -> Scorer:
        return same_for_all(row_lengths(data.items.likes))


@dataclass(kw_only=True, eq=False)
class RecentPopularity(Baseline):
    """The items with most likes among the newest `share` of all likes. Older likes break ties."""

    share: float = 0.1

    personal = False
    search = ({"share": 0.1}, {"share": 0.02}, {"share": 0.3})

    def learn(self, data: TrainingSet) -> Scorer:
        time = np.nan_to_num(data.time, nan=-np.inf)
        overall = row_lengths(data.items.likes)
        recent = time >= np.quantile(time, max(1 - self.share, 0), method="lower")
        lately = np.bincount(data.users.likes.indices[recent], minlength=data.items.size)
        return same_for_all(lately + overall / (overall.max() + 1))
