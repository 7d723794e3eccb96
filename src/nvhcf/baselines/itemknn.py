"""Item-based nearest neighbours (Deshpande and Karypis 2004)."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Floats, Ints
from nvhcf.baselines.base import Baseline, TrainingSet
from nvhcf.baselines.scorers import Scorer, same_for_all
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

    def learn(self, data: TrainingSet) -> Scorer:
        likes = Rows.of(data.users.likes)
        item_users = Rows.of(data.items.likes)
        count = data.items.size
        k = min(self.neighbours, count)
        degree = row_lengths(data.items.likes)
        nearest = np.zeros((count, k), np.int32)
        cosine = np.zeros((count, k), np.float32)

        def find(part: slice) -> None:
            _nearest(part.start, item_users.parts, likes.parts, float(self.shrink), nearest[part], cosine[part])

        data.workers.over(count, _ITEMS_A_TASK, find)
        graph = csr_array((cosine.ravel(), nearest.ravel(), np.arange(count + 1) * k), shape=(count, count))
        neighbours = Rows.of(kept(graph, graph.data > 0).T.tocsr())
        ties = same_for_all(_TIE_BREAK * degree / degree.max())
        return lambda users: (ties(users)[0], [Term(users, likes, neighbours)])


@kernel
def _nearest(first: int, item_users: Parts, likes: Parts, shrink: float, nearest: Ints, cosine: Floats) -> None:
    norm = np.sqrt(item_users[1] - item_users[0])
    shared = np.zeros(len(norm), np.int32)
    touched = np.empty(len(norm) + 1, np.uint32)
    for row in range(len(nearest)):
        item = first + row
        count = 0
        for user in item_users[2][item_users[0][item] : item_users[1][item]]:
            for other in likes[2][likes[0][user] : likes[1][user]].view(np.uint32):
                touched[count] = other
                count += shared[other] == 0
                shared[other] += 1
        for other in touched[:count]:
            similarity = np.float32(shared[other] / (norm[item] * norm[other] + shrink))
            shared[other] = 0
            if similarity > cosine[row, 0] and other != item:
                replace_worst(cosine[row], nearest[row], nearest.shape[1], float(similarity), np.int32(other))
