"""One model file in a server's memory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nvhcf.data.columns import Side, named, under_own_names
from nvhcf.journal.records import Features
from nvhcf.runtime.recommender import NVHCF
from nvhcf.runtime.view import ModelView
from nvhcf.server.shared_copy import load_shared

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Served(ModelView):
    version: str
    trained_at: float  # when its file was written, in seconds since 1970

    @classmethod
    def load(cls, path: Path, threads: int, index: bool = False) -> Self:
        model = load_shared(path, threads)
        model.frame_kind = "polars"
        ModelView(model).schema.load_text_model()
        if index:
            log.info(f"The index keeps {model.build_index():.1%} of the exact top 10, for a sample of the users.")
        # Compiled code and the indexes of ids load at first use, which should not be a customer's.
        model.recommend(model.user_ids.head(1), details=True)
        model.recommend("\0", history=model.item_ids.head(1), details=True)
        return cls(model, ModelView(model).checksum[:12], path.stat().st_mtime)

    def spelt(self, side: Side, features: Features, new_columns: Sequence[str] = ()) -> Features:
        """Under the model's names for the columns. Any other but the `new_columns` is refused, as a likely typo."""
        columns = [column.name for column in self.members(side).encoder.report]
        return under_own_names(features, columns + [name for name in new_columns if not named(columns, name)], side)


def rehearse(path: Path) -> None:
    """Make the rarer calls and the writes on a spare copy, so that no request has to wait for a loop to compile."""
    model = NVHCF.load(path, threads=1, journal=False)
    user, item = model.user_ids.head(1), model.item_ids.head(1)
    model.recommend(user, diversity=0.5)
    model.recommend(user, basket=item, buy_again=True)
    model.rerank(user, item)
    model.similar_items(item)
    model.bought_together(item)
    model.trending()
    model.recommend_users(item)
    model.explain(user[0], item[0])
    model.update({"user_id": model.user_ids.tail(1), "item_id": item})
    model.remove(user)
