"""An item that was shown to a user scores lower for a while.

The ranker cannot learn this: a site shows what it expects to be liked, so in a log an impression predicts a like.
"""

import numpy as np

from nvhcf.arrays import Floats
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.terms import Lookup, Pairs
from nvhcf.models.hybrid.views import Links, UserViews
from nvhcf.models.interactions import is_impression
from nvhcf.sparse.rows import Rows

_DAY = 86_400.0


def impression_penalty(context: Context, users: UserViews, pairs: Pairs) -> Floats | float:
    events, config = users.batch.events, context.config.impressions
    if (events.lengths() == users.count).all():  # every event is a like
        return 0.0
    indptr, items, values = events.select()
    is_shown = is_impression(context.data.schema)[values["kind"]]
    if not is_shown.any():
        return 0.0
    user = np.arange(len(users)).repeat(np.diff(indptr))
    time, position = users.now
    half_lives = np.fmax(time[user] - values["time"], 0) / _DAY / config.half_life_days
    half_lives += np.maximum(position[user] - values["position"], 0) / config.half_life
    shown = Rows(indptr, items, (is_shown * np.exp2(-half_lives)).astype(np.float32))
    times = shown.matrix(slice(None), context.data.n_items)
    times.sum_duplicates()
    links = Links(times.indptr.astype(np.int64), times.indices, config.penalty * np.log1p(times.data)[:, None])
    penalty = np.zeros((1, len(pairs.items)), np.float32)
    Lookup(["shown"], links, context.data.n_items, 0).fill(pairs, penalty)
    return penalty[0]  # type: ignore[no-any-return]
