"""A model's state as named arrays, and back. `docs/model-file.md` lists them."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Array, Arrays, as_json, from_json, under, within
from nvhcf.data.ids import IdMap
from nvhcf.data.report import DataReport
from nvhcf.data.schema import Schema
from nvhcf.models import fields
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.interactions import Interactions
from nvhcf.models.paper.scorer import PaperScorer
from nvhcf.models.scorer import Scorer
from nvhcf.models.training.record import Round, TrainingRecord
from nvhcf.runtime.archive import Bookmark, Deferred, Origin, write_archive
from nvhcf.runtime.members import Members
from nvhcf.runtime.migration import scorer_of_format_1
from nvhcf.runtime.state import State
from nvhcf.settings import Settings
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.rows import gathered
from nvhcf.workers import Workers


def packed(state: State) -> Arrays:
    """The large arrays are the model's own, not copies."""
    about = {
        "settings": state.settings.model_dump(mode="json"),
        "schema": state.schema.to_dict(),
        "report": state.report.to_dict(),
        "training": vars(state.training),
        "kinds": sorted(state.kinds),
        "bookmark": state.bookmark,
    }
    arrays = {"about.json": as_json(about)}
    for side, members in (("user", state.users), ("item", state.items)):
        arrays[f"{side}.ids.parquet"] = _to_parquet(members.ids.to_frame())
        arrays[f"{side}.table.parquet"] = _to_parquet(members.features())
    arrays |= under("interactions", fields.to_arrays(state.scorer.interactions))
    return arrays | under("scorer", state.scorer.arrays())


def unpacked(arrays: Arrays, workers: Workers, origin: Origin | None = None) -> State:
    """The state takes the arrays over."""
    about: dict[str, Any] = from_json(arrays["about.json"])
    settings, schema = Settings(**about["settings"]), Schema.from_dict(about["schema"])
    users, items = (
        Members(IdMap.from_frame(_from_parquet(own["ids.parquet"])), _from_parquet(own["table.parquet"]), encoder)
        for own, encoder in (
            (within("user", arrays), schema.user_encoder),
            (within("item", arrays), schema.item_encoder),
        )
    )
    scorer: Scorer[Any]
    if origin and origin.version == 1:
        scorer = scorer_of_format_1(origin.path, settings, schema, arrays, workers)
    else:
        interactions = fields.from_arrays(Interactions, within("interactions", arrays), schema=schema)
        restore = PaperScorer if settings.architecture == "paper" else HybridScorer.restored
        scorer = restore(settings, interactions, within("scorer", arrays), workers)
    training = TrainingRecord([Round(*values) for values in about["training"]["rounds"]], about["training"]["seconds"])
    bookmark = Bookmark(*about["bookmark"]) if about.get("bookmark") else None
    state = State(schema, users, items, scorer, DataReport.from_dict(about["report"]), training, origin, bookmark)
    state.kinds = set(about["kinds"])
    return state


def save(state: State, path: Path) -> None:
    """Rows that updates have replaced stay out of the file. Their pools are closed up one at a time."""
    own = packed(state)
    arrays: dict[str, Array | Deferred] = dict(own)
    for rows in [name.removesuffix(".start") for name in own if name.endswith(".start")]:
        start, stop = own[f"{rows}.start"], own[f"{rows}.stop"]
        if stop.sum() - start.sum() < len(own[f"{rows}.index"]):
            indptr = indptr_of(stop - start)
            arrays |= under(rows, {"start": indptr[:-1], "stop": indptr[1:]})
            for name in (f"{rows}.index", f"{rows}.value"):
                shape = int(indptr[-1]), *own[name].shape[1:]
                arrays[name] = Deferred(own[name].dtype, shape, partial(_closed_up, own[name], start, indptr))
    write_archive(path, arrays, state.origin)


def _closed_up(pool: Array, start: Array, indptr: Array) -> list[Array]:
    width = pool[0].size
    return [gathered(pool.reshape(-1), start * width, indptr * width)]


def _to_parquet(frame: pl.DataFrame) -> Array:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _from_parquet(content: Array) -> pl.DataFrame:
    return pl.read_parquet(io.BytesIO(content.tobytes()))
