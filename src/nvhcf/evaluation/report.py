"""An evaluation as one HTML page, which loads nothing and runs nothing."""

from base64 import b64encode
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import polars as pl
from jinja2 import Environment, StrictUndefined

from nvhcf.data.columns import title_column
from nvhcf.evaluation.plots import Line, bar_plots, line_plots
from nvhcf.evaluation.splits import PAIR
from nvhcf.metrics.intervals import Interval
from nvhcf.metrics.ranking import TITLES
from nvhcf.runtime.recommender import NVHCF

if TYPE_CHECKING:
    from nvhcf.evaluation.results import Evaluation

_SHOWN = 10
_EXAMPLES = {"A good list": 0.9, "A typical list": 0.5, "A poor list": 0.1}  # quantiles of NDCG


def render(result: "Evaluation") -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["image"] = lambda svg: f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    ndcg, scores = f"NDCG@{result.exam.plan.k}", _intervals(result.scores, "recommender", "metric")
    overview = {title: {"": {name: own[metric] for name, own in scores.items()}} for metric, title in TITLES.items()}
    bands = result.breakdown.filter(metric="ndcg")
    sides = {
        f"By the {side}'s likes in training": _intervals(bands.filter(side=side), "likes", "recommender")
        for side in ("user", "item")
    }
    curves = _curves(result)
    return template.render(
        result=result,
        ndcg=ndcg,
        titles=TITLES,
        scores=scores,
        best=result.table.drop("recommender").max().row(0, named=True),
        overview=bar_plots(overview, "", columns=len(overview)),
        bands=bands.pivot("recommender", index=["side", "likes", "users", "pairs"], values="mean").rows(),
        breakdown=bar_plots(sides, ndcg),
        curves=curves and line_plots(curves, "epoch", "loss"),
        examples=[] if result.exam.plan.negatives else _examples(result),
    )


def _intervals(figures: pl.DataFrame, outer: str, inner: str) -> dict[str, dict[str, Interval]]:
    nested: dict[str, dict[str, Interval]] = {}
    for group, name, *interval in figures.select(outer, inner, *Interval._fields).iter_rows():
        nested.setdefault(group, {})[name] = Interval(*interval)
    return nested


def _curves(result: "Evaluation") -> dict[str, dict[str, Line]]:
    panels: dict[str, dict[str, Line]] = {}
    for name, model in result.models.items():
        for title, column in (("Training", "loss"), ("The model's own hold-out", "validation")):
            if isinstance(model, NVHCF) and len(curve := model.training.curves.drop_nulls(column)):
                panels.setdefault(title, {})[name] = curve["epoch"].to_list(), curve[column].to_list()
    return panels


def _examples(result: "Evaluation") -> list[dict[str, Any]]:
    """Users chosen by their place among all, so that the examples are no kinder than the figures."""
    exam, marks = result.exam, result.per_user[result.subject].sort("ndcg", "user_id")
    known = marks.join(exam.likes, on="user_id", how="semi", maintain_order="left")
    new = marks.join(exam.likes, on="user_id", how="anti", maintain_order="left")
    chosen = {title: known.row(int(at * len(known)), named=True) for title, at in _EXAMPLES.items() if len(known)}
    chosen |= {"A typical new user": new.row(len(new) // 2, named=True)} if len(new) else {}
    past = exam.split.train.events.join(exam.likes, on=PAIR, how="semi")
    examples = []
    for title, user in chosen.items():
        own = pl.col("user_id") == pl.lit(user["user_id"], marks["user_id"].dtype)
        liked = past.filter(own).sort(pl.col("^timestamp$"), "item_id", descending=True, nulls_last=True)["item_id"]
        liked, later = liked.unique(maintain_order=True), exam.truth.filter(own)["item_id"]
        offered = result.answers[result.subject].filter(own)["item_id"]
        hits = offered.filter(offered.is_in(later.implode()))
        later = pl.concat([hits, later]).unique(maintain_order=True)
        columns = {"Liked in training": liked, f"Offered by {result.subject}": offered, "Liked in the test": later}
        lists = {heading: (len(ids), _labelled(ids, hits, exam.split.train.items)) for heading, ids in columns.items()}
        examples.append({"title": title, "user": user["user_id"], "ndcg": user["ndcg"], "lists": lists})
    return examples


def _labelled(ids: pl.Series, hits: pl.Series, items: pl.DataFrame | None) -> list[tuple[Any, ...]]:
    """The first few items' names, and whether each is a hit."""
    shown, label = ids.head(_SHOWN).to_frame(), pl.col("item_id").cast(pl.String)
    texts = [] if items is None else items.select(pl.col(pl.String)).columns
    if items is not None and (name := title_column(texts)):
        shown = shown.join(items.select("item_id", name), on="item_id", how="left", maintain_order="left")
        label = pl.coalesce(name, label)
    is_hit = pl.col("item_id").is_in(hits.implode())
    return shown.select(label=label.fill_null("(not in the data)"), hit=is_hit).rows()
