"""An evaluation as one HTML page, which loads nothing and runs nothing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from jinja2 import Environment, StrictUndefined

from nvhcf.evaluation import verdict
from nvhcf.evaluation.examples import Example, choose_examples
from nvhcf.evaluation.figures import Figures
from nvhcf.evaluation.method import describe_method
from nvhcf.evaluation.recommender import Recommender
from nvhcf.metrics.intervals import Interval
from nvhcf.metrics.ranking import TITLES
from nvhcf.runtime.recommender import NVHCF


@dataclass(frozen=True)
class _Scenario:
    name: str
    title: str
    finding: verdict.Finding
    ndcg: dict[str, Interval]  # by recommender
    hit_rate: dict[str, Interval]
    examples: list[Example]


class _Curve(NamedTuple):
    title: str
    points: str  # for a polyline in a square of 100
    low: float
    high: float
    epochs: float


def render(figures: Figures, models: Mapping[str, Recommender], started: datetime) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["number"] = "{:,}".format
    environment.filters["share"] = _share
    folder = files(__package__)
    template = environment.from_string(folder.joinpath("report.html").read_text(encoding="utf-8"))
    bands = figures.breakdown.filter(metric="ndcg").group_by("side", "likes", "users", maintain_order=True)
    metrics = figures.scores.group_by("metric", maintain_order=True)
    return template.render(
        style=folder.joinpath("report.css").read_text(encoding="utf-8"),
        figures=figures,
        plan=figures.exam.plan,
        data=figures.exam.data.report,
        period=_period(figures),
        started=started,
        headline=verdict.headline(figures),
        overall=verdict.overall_finding(figures),
        next_steps=verdict.next_steps(figures),
        method=describe_method(figures),
        scenarios=[_scenario(figures, *entry) for entry in verdict.scenario_findings(figures).items()],
        scores={metric: _by_recommender(rows) for (metric,), rows in metrics},
        titles=TITLES,
        bands=[(*about, _by_recommender(rows)) for about, rows in bands],
        curves=_curves(models.get(figures.subject)),
    )


def _scenario(figures: Figures, name: str, finding: verdict.Finding) -> _Scenario:
    rows = figures.scenarios.filter(scenario=name)
    ndcg, hit_rate = (_by_recommender(rows.filter(metric=metric)) for metric in ("ndcg", "hr"))
    examples = [] if figures.exam.plan.negatives else choose_examples(figures, name, finding.rival)
    return _Scenario(name, verdict.SCENARIO_TITLES[name], finding, ndcg, hit_rate, examples)


def _by_recommender(rows: pl.DataFrame) -> dict[str, Interval]:
    return {name: Interval(*interval) for name, *interval in rows.select("recommender", *Interval._fields).iter_rows()}


def _period(figures: Figures) -> tuple[Any, Any] | None:
    events = figures.exam.data.tables.events
    return (events["timestamp"].min(), events["timestamp"].max()) if "timestamp" in events.columns else None


def _share(value: float) -> str:
    """As a percentage with three digits that count, so that small shares stay apart."""
    decimals = max(-math.floor(math.log10(value)), 0) if value else 0
    return f"{value:.{decimals}%}"


def _curves(model: Recommender | None) -> list[_Curve]:
    if not isinstance(model, NVHCF):
        return []
    curves = []
    for title, column in (("Training loss", "loss"), ("Validation loss", "validation")):
        epoch, loss = model.training.curves.select("epoch", column).drop_nulls().to_numpy().T
        if len(loss) > 1:
            x = 100 * (epoch - epoch[0]) / (np.ptp(epoch) or 1)
            y = 100 * (loss.max() - loss) / (np.ptp(loss) or 1)
            points = " ".join(f"{across:.1f},{down:.1f}" for across, down in zip(x, y, strict=True))
            curves.append(_Curve(title, points, loss.min(), loss.max(), epoch[-1]))
    return curves
