"""A model's state as named arrays, and back. `docs/model-file.md` lists them."""

import io
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Array, Arrays, under, within
from nvhcf.data.ids import IdMap
from nvhcf.data.report import DataReport
from nvhcf.data.schema import Schema
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.interactions import Interactions
from nvhcf.models.paper.scorer import PaperScorer
from nvhcf.models.training.record import Round, TrainingRecord
from nvhcf.runtime.archive import Bookmark, Deferred, Origin, write_archive
from nvhcf.runtime.members import Members
from nvhcf.runtime.repeats import RepeatRates
from nvhcf.runtime.state import EVENT, State
from nvhcf.settings import Settings
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.rows import Rows, gathered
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
    arrays = {"about.json": np.frombuffer(json.dumps(about).encode(), np.uint8), "clock": np.array([state.clock])}
    for side, members in (("user", state.users), ("item", state.items)):
        arrays[f"{side}.ids.parquet"] = _to_parquet(members.ids.series.to_frame())
        arrays[f"{side}.table.parquet"] = _to_parquet(members.features())
    arrays |= under("events", state.events.stored()) | under("seen", state.seen.stored())
    arrays["events.value"] = state.events.value.view(np.uint8).reshape(-1, EVENT.itemsize)
    arrays["repeats"] = state.repeat_rates.counts
    return arrays | under("evidence", state.scorer.interactions.stored()) | under("scorer", state.scorer.arrays())


def unpacked(arrays: Arrays, workers: Workers, origin: Origin | None = None) -> State:
    """The state takes the arrays over."""
    about: dict[str, Any] = json.loads(arrays["about.json"].tobytes())
    settings, schema = Settings(**about["settings"]), Schema.from_dict(about["schema"])
    users, items = (
        Members(IdMap(_from_parquet(own["ids.parquet"]).to_series()), _from_parquet(own["table.parquet"]), encoder)
        for own, encoder in (
            (within("user", arrays), schema.user_encoder),
            (within("item", arrays), schema.item_encoder),
        )
    )
    scorer = PaperScorer if settings.architecture == "paper" else HybridScorer
    state = State(
        settings,
        schema,
        users,
        items,
        Rows.restored(within("events", arrays) | {"value": arrays["events.value"].reshape(-1).view(EVENT)}),
        Rows.restored(within("seen", arrays)),
        scorer(settings, Interactions.restored(within("evidence", arrays)), within("scorer", arrays), workers),
        float(arrays["clock"][0]),
        DataReport.from_dict(about["report"]),
        TrainingRecord([Round(*values) for values in about["training"]["rounds"]], about["training"]["seconds"]),
        origin,
        Bookmark(*about["bookmark"]) if about.get("bookmark") else None,
    )
    state.kinds, state.repeat_rates = set(about["kinds"]), RepeatRates(arrays["repeats"])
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
