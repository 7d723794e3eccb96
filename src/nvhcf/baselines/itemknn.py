"""Item-based nearest neighbours (Deshpande and Karypis 2004)."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Floats, Ints
from nvhcf.baselines.base import Baseline, Training
from nvhcf.baselines.scores import Scorer, same_for_all
from nvhcf.compiled import kernel
from nvhcf.ranking.terms import Term
from nvhcf.sparse.csr import kept, row_lengths
from nvhcf.sparse.heap import replace_worst
from nvhcf.sparse.rows import Parts, Rows

_ITEMS_A_TASK = 1024
_TIE_BREAK = 1e-6  # popularity orders the items that no neighbour reaches


@dataclass(kw_only=True, eq=False)
class ItemKNN(Baseline):
    """An item scores the sum of its shrunk cosines with those of its nearest `neighbours` that the user likes."""

    neighbours: int = 100
    shrink: float = 10.0

    search = ({"neighbours": 100}, {"neighbours": 30}, {"neighbours": 500})

    def learn(self, data: Training) -> Scorer:
        likes, fans, count = Rows.of(data.users.likes), Rows.of(data.items.likes), data.items.size
        k, degree = min(self.neighbours, count), row_lengths(data.items.likes)
        nearest, cosine = np.zeros((count, k), np.int32), np.zeros((count, k), np.float32)

        def find(part: slice) -> None:
            _nearest(part.start, fans.parts, likes.parts, float(self.shrink), nearest[part], cosine[part])

        data.workers.over(count, _ITEMS_A_TASK, find)
        graph = csr_array((cosine.ravel(), nearest.ravel(), np.arange(count + 1) * k), shape=(count, count))
        reach = Rows.of(kept(graph, graph.data > 0).T.tocsr())
        ties = same_for_all(_TIE_BREAK * degree / degree.max())
        return lambda users: (ties(users)[0], [Term(users, likes, reach)])


@kernel
def _nearest(first: int, fans: Parts, likes: Parts, shrink: float, nearest: Ints, cosine: Floats) -> None:
    length = np.sqrt(fans[1] - fans[0])
    shared, met = np.zeros(len(length), np.int32), np.empty(len(length) + 1, np.uint32)
    for row in range(len(nearest)):
        item, count = first + row, 0
        for user in fans[2][fans[0][item] : fans[1][item]]:
            for other in likes[2][likes[0][user] : likes[1][user]].view(np.uint32):
                met[count] = other
                count += shared[other] == 0
                shared[other] += 1
        for other in met[:count]:
            likeness = np.float32(shared[other] / (length[item] * length[other] + shrink))
            shared[other] = 0
            if likeness > cosine[row, 0] and other != item:
                replace_worst(cosine[row], nearest[row], nearest.shape[1], float(likeness), np.int32(other))
