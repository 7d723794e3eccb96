"""Opening model files of earlier formats."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from nvhcf.arrays import Arrays, within
from nvhcf.data.events.arrays import Events
from nvhcf.data.schema import Schema
from nvhcf.models.interactions import Interactions
from nvhcf.models.paper.scorer import PaperScorer
from nvhcf.models.scorer import Scorer
from nvhcf.settings import Settings
from nvhcf.sparse.rows import Rows, TwoWay
from nvhcf.workers import Workers

_LOG = logging.getLogger("nvhcf")
_EVENT_1 = np.dtype([("weight", np.float32), ("time", np.float64), ("kind", np.int16)])


def scorer_of_format_1(path: Path, settings: Settings, schema: Schema, arrays: Arrays, workers: Workers) -> Scorer[Any]:
    """The paper's model keeps its weights. The default model was another then, so it is trained again."""
    stored = Rows.restored(within("events", arrays) | {"value": arrays["events.value"].reshape(-1).view(_EVENT_1)})
    indptr, items, values = stored.select()
    users = np.arange(len(stored), dtype=np.int32).repeat(np.diff(indptr))
    weight, time, kind = (values[name].copy() for name in ("weight", "time", "kind"))
    events = Events(users, items.astype(np.int32), weight, time, kind, np.zeros(len(users), np.uint32))
    user_features, item_features = (
        TwoWay.restored(within(f"evidence.{side}_features", arrays)).matrix() for side in ("user", "item")
    )
    data = Interactions.of(schema, events, Events.none(), user_features, item_features)
    if settings.architecture == "paper":
        data.trained_users, data.trained_items = arrays["evidence.at_fit.users"], arrays["evidence.at_fit.items"]
        return PaperScorer(settings, data, within("scorer", arrays), workers)

    from nvhcf.runtime.learning import fit_scorer

    _LOG.warning(
        "%s has format 1, so its model is being trained again from the events and features in it. "
        "Save the loaded model, or run `nvhcf update` on the file, to do that only once.",
        path,
    )
    return fit_scorer(settings, data, workers, shown=None)[0]
