"""A placement's lists for many users, in bounded memory."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import polars as pl

from nvhcf.data.files.tables import Table
from nvhcf.runtime.arguments import ids_in
from nvhcf.runtime.kinds import Plan
from nvhcf.runtime.placements import Placements

if TYPE_CHECKING:
    from nvhcf.runtime.recommender import NVHCF

_ROWS_A_BATCH = 2**18


def placement_batches(
    model: "NVHCF",
    placements: Placements,
    name: str,
    users: Any = None,
    *,
    share: tuple[int, int] = (0, 1),
    basket: Table = None,
    items: Any = None,
    history: Table = None,
    user_features: Table = None,
    **options: Any,
) -> Iterator[pl.DataFrame]:
    """As `recommend_batches`. Where the placement has a control group, its lists come last, marked in `control`."""
    inputs = {"basket": basket, "items": items, "history": history, "user_features": user_features}
    details = options.get("details", placements[name].details)
    if placements[name].control is None:
        yield from _batches(model, placements.plan(name, **options), users, share, inputs, details)
        return
    ids = _ids(model, users)
    is_control = pl.Series([placements.in_control(name, user) for user in ids], dtype=pl.Boolean)
    for control in (False, True):
        plan = placements.plan_for_group(name, control, **options)
        for batch in _batches(model, plan, ids.filter(is_control == control), share, inputs, details):
            yield batch.with_columns(control=control).cast({"user_id": ids.dtype})


def _ids(model: "NVHCF", users: Any) -> pl.Series:
    return model.user_ids if users is None else ids_in(users, "users")


def _batches(
    model: "NVHCF", plan: Plan, users: Any, share: tuple[int, int], inputs: dict[str, Any], details: bool | str
) -> Iterator[pl.DataFrame]:
    if plan.kind not in ("rerank", "trending"):
        yield from model.recommend_batches(users, share=share, **plan.keywords(**inputs))
        return
    n, shares = share
    users = _ids(model, users)
    users = users[len(users) * n // shares : len(users) * (n + 1) // shares]
    same_for_all = plan.run(model, **inputs) if plan.kind == "trending" else None
    if same_for_all is not None and details:  # so that both groups of a placement have the same columns
        same_for_all.insert_column(3, pl.lit("trending").alias("source"))
        if details != "source":
            same_for_all.insert_column(3, pl.lit(None, pl.Float32).alias("score_std"))
    length = len(ids_in(plan.keywords(**inputs)["items"], "items") if same_for_all is None else same_for_all)
    size = _ROWS_A_BATCH // (length + 1) + 1
    for start in range(0, len(users) or 1, size):
        part = users[start : start + size]
        if same_for_all is None:
            yield plan.run(model, part, **inputs)
        else:
            yield part.to_frame("user_id").join(same_for_all, how="cross", maintain_order="left_right")
