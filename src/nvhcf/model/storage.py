"""A model's state as named arrays, and back. `docs/model-file.md` lists them."""

import io
import json
from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Array
from nvhcf.data.events import Events
from nvhcf.data.ids import IdMap
from nvhcf.data.report import DataReport
from nvhcf.data.schema import Schema
from nvhcf.inference.evidence import AtFit, Evidence, Likes
from nvhcf.inference.hybrid import HybridScorer
from nvhcf.inference.paper import PaperScorer
from nvhcf.inference.scorer import Arrays, under, within
from nvhcf.model.members import Members
from nvhcf.model.state import State, by_user, events_in, newest, seen_in
from nvhcf.ranking.rows import Rows
from nvhcf.settings import Settings
from nvhcf.training.record import Round, TrainingRecord
from nvhcf.workers import Workers


def packed(state: State) -> Arrays:
    evidence = state.scorer.evidence
    about = {
        "settings": state.settings.model_dump(mode="json"),
        "schema": state.schema.to_dict(),
        "report": state.report.to_dict(),
        "training": vars(state.training),
    }
    arrays = {"about.json": np.frombuffer(json.dumps(about).encode(), np.uint8)}
    for side, members, features in (
        ("user", state.users, evidence.user_features),
        ("item", state.items, evidence.item_features),
    ):
        arrays[f"{side}.ids.parquet"] = _to_parquet(members.ids.series.to_frame())
        arrays[f"{side}.table.parquet"] = _to_parquet(members.features())
        arrays |= under(f"{side}.features", features.rows.arrays())
    arrays |= under("events", vars(events_in(*state.events.select())))
    return arrays | under("at_fit", vars(evidence.at_fit)) | under("scorer", state.scorer.arrays())


def unpacked(arrays: Arrays, workers: Workers) -> State:
    about: dict[str, Any] = json.loads(arrays["about.json"].tobytes())
    settings, schema = Settings(**about["settings"]), Schema.from_dict(about["schema"])
    members, features = [], []
    for side, encoder in (("user", schema.user_encoder), ("item", schema.item_encoder)):
        ids = IdMap(_from_parquet(arrays[f"{side}.ids.parquet"]).to_series())
        members.append(Members(ids, _from_parquet(arrays[f"{side}.table.parquet"]), encoder))
        features.append(Rows(**within(f"{side}.features", arrays)).matrix(slice(None), encoder.width))
    (users, items), events = members, Events(**within("events", arrays))
    feedback = schema.feedback(events, len(users.ids), len(items.ids))
    evidence = Evidence(Likes.of(feedback), features[0], features[1], AtFit(**within("at_fit", arrays)))
    scorer = PaperScorer if settings.architecture == "paper" else HybridScorer
    return State(
        settings,
        schema,
        users,
        items,
        by_user(events, len(users.ids)),
        seen_in(feedback),
        scorer(settings, evidence, within("scorer", arrays), workers),
        newest(events.time),
        DataReport.from_dict(about["report"]),
        TrainingRecord([Round(*values) for values in about["training"]["rounds"]], about["training"]["seconds"]),
    )


def _to_parquet(frame: pl.DataFrame) -> Array:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _from_parquet(content: Array) -> pl.DataFrame:
    return pl.read_parquet(io.BytesIO(content.tobytes()))
