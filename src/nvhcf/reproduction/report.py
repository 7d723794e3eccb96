"""Markdown tables and plots of whatever a folder holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nvhcf.reproduction.claims import Comparison, Tally, claims, intervals
from nvhcf.reproduction.corpus import TITLES
from nvhcf.reproduction.plan import (
    COLD_MODELS,
    DIM,
    MODELS,
    NEGATIVES,
    OURS,
    PRIORS,
    Cell,
    Model,
    Sweep,
    Values,
    plan,
    search_cells,
)
from nvhcf.reproduction.plots import Line, line_plots
from nvhcf.reproduction.store import Store

REPORT = "report.md"
_MISSING = "not run"


class Column(NamedTuple):
    data: str
    protocol: str
    test: str
    measure: str

    @property
    def title(self) -> str:
        return f"{TITLES[self.data]} {self.measure if self.test == 'latest' else self.test}"


def report(store: Store) -> dict[str, str]:
    """The text of each file."""
    names = store.data_sets()
    main = [Column(data, "latest", "latest", measure) for data in names for measure in ("HR@5", "NDCG@5")]
    cold, strict = (
        [Column(data, protocol, f"{kind} {side}", "NDCG@5") for data in names for side in ("users", "items")]
        for protocol, kind in (("cold", "cold"), ("strict", "new"))
    )
    plots = {sweep.setting: plot for sweep in (DIM, NEGATIVES) if (plot := _plot(store, sweep))}
    sections = {
        "The paper's claims": [_claims(store)],
        "Data": [_statistics(store)],
        "Accuracy": _contest(store, MODELS, main),
        "Cold start, the paper's protocol: NDCG@5": _contest(store, COLD_MODELS, cold),
        "Cold start, the strict split: NDCG@5": _contest(store, COLD_MODELS, strict),
        "The dimension D": _sweep(store, DIM, "dim" in plots),
        "Negatives for each like": _sweep(store, NEGATIVES, "negatives" in plots),
        "The priors": [_priors(store, main)],
        "The baselines' searches: NDCG@5 on validation": [_searches(store)],
        "CPU time": [_costs(store)],
    }
    text = "\n\n".join(block for title, blocks in sections.items() for block in (f"## {title}", *blocks))
    return {f"paper-{setting}.svg": plot for setting, plot in plots.items()} | {REPORT: f"{text}\n"}


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def _figures(means: Sequence[float | None]) -> list[str]:
    """With the best in bold."""
    best = max(filter(None, means), default=None)
    return [_MISSING if mean is None else f"**{mean:.3f}**" if mean == best else f"{mean:.3f}" for mean in means]


def _claims(store: Store) -> str:
    made: dict[str, list[Comparison]] = {}
    for data in store.data_sets():
        for claim, comparisons in claims(data):
            made.setdefault(claim, []).extend(comparisons)
    rows: list[Sequence[object]] = []
    for claim, comparisons in made.items():
        gaps = intervals([found for each in comparisons if (found := each.differences(store)) is not None])
        tally = Tally.of(gaps)
        is_whole = gaps and len(gaps) == len(comparisons)
        rows.append([claim, tally.verdict if is_whole else "unfinished", *tally])
    return _table(["claim", "verdict", "for", "within noise", "against"], rows)


def _statistics(store: Store) -> str:
    tables = {TITLES[data]: store.about(data)["table"] for data in store.data_sets()}
    rows = ([row, *(table[row] for table in tables.values())] for row in next(iter(tables.values())))
    return _table(["", *tables], rows)


def _scores(
    store: Store, rows: Mapping[str, tuple[Model, Values]], columns: Sequence[Column]
) -> Iterator[Sequence[str]]:
    figures = (
        _figures([store.mean(Cell(data, protocol, *row), test, measure) for row in rows.values()])
        for data, protocol, test, measure in columns
    )
    return zip(rows, *figures, strict=True)


def _contest(store: Store, models: Sequence[Model], columns: Sequence[Column]) -> list[str]:
    """Every model's scores, and then where each of ours stands against the baselines."""
    scores = _scores(store, {model.label: (model, {}) for model in models}, columns)
    standings = [_standing(store, [model for model in models if model not in OURS], column) for column in columns]
    return [
        _table(["model", *(column.title for column in columns)], scores),
        "Rank among the baselines, and the gap to the best of them with its paired 95% interval:",
        _table(["", "best baseline", *(model.label for model in OURS)], standings),
    ]


def _standing(store: Store, rivals: Sequence[Model], column: Column) -> list[str]:
    data, protocol, test, measure = column
    found = {
        model.label: values
        for model in (*OURS, *rivals)
        if (values := store.values(Cell(data, protocol, model), test, measure)) is not None
    }
    if any(model.label not in found for model in rivals):
        return [column.title, *[_MISSING] * (1 + len(OURS))]
    means = {model.label: found[model.label].mean() for model in rivals}
    best = max(means, key=means.__getitem__)
    ours = [model.label for model in OURS if model.label in found]
    texts = {}
    for label, gap in zip(ours, intervals([found[label] - found[best] for label in ours]), strict=True):
        rank = 1 + sum(mean > found[label].mean() for mean in means.values())
        texts[label] = f"{rank} of {len(rivals) + 1}, {gap.mean:+.3f} ({gap.low:+.3f} to {gap.high:+.3f})"
    return [column.title, best, *(texts.get(model.label, _MISSING) for model in OURS)]


def _priors(store: Store, columns: Sequence[Column]) -> str:
    variants = ({f"{model.label}, {name}": (model, values) for name, values in PRIORS.items()} for model in OURS)
    rows = [row for of_model in variants for row in _scores(store, of_model, columns)]
    return _table(["model", *(column.title for column in columns)], rows)


def _line(store: Store, sweep: Sweep, data: str, model: Model, measure: str) -> dict[int, float | None]:
    return {value: store.mean(sweep.cell(data, model, value), "latest", measure) for value in sweep.values}


def _plot(store: Store, sweep: Sweep) -> str | None:
    names = [data for data in store.data_sets() if data in sweep.data]
    panels = dict[str, dict[str, Line]]()
    for measure in sweep.measures:
        for data in names:
            lines = panels[f"{TITLES[data]}, {measure}"] = {}
            for model in sweep.models:
                if known := {x: y for x, y in _line(store, sweep, data, model, measure).items() if y is not None}:
                    lines[model.label] = list(known), list(known.values())
    return line_plots(panels, sweep.axis, "", max(len(names), 2)) if any(panels.values()) else None


def _sweep(store: Store, sweep: Sweep, plotted: bool) -> list[str]:
    if not plotted:
        return [f"{_MISSING.capitalize()}."]
    measure = sweep.measures[-1]
    rows = (
        [TITLES[data], model.label, *_figures([*_line(store, sweep, data, model, measure).values()])]
        for data in store.data_sets()
        for model in sweep.models
        if data in sweep.data and model in OURS and model.takes(sweep.setting)
    )
    return [
        f"![{' and '.join(sweep.measures)} against {sweep.axis}](paper-{sweep.setting}.svg)",
        "A model without this setting is a level line.",
        _table([measure, "model", *map(str, sweep.values)], rows),
    ]


def _searches(store: Store) -> str:
    names = store.data_sets()
    rows = list[Sequence[str]]()
    for model in (model for model in MODELS if len(model.search) > 1):
        varied = dict.fromkeys(name for values in model.search for name in values)
        tried = [", ".join(f"{name} {model.identity(values)[name]:g}" for name in varied) for values in model.search]
        figures = (
            _figures([store.mean(cell, "validation", "NDCG@5") for cell in search_cells(data, model)]) for data in names
        )
        rows += zip([model.label, *[""] * (len(tried) - 1)], tried, *figures, strict=True)
    return _table(["model", "settings", *(TITLES[data] for data in names)], rows)


def _costs(store: Store) -> str:
    names = store.data_sets()
    fits = {store.path(cell): (cell.model, result) for cell in reversed(plan(names)) if (result := store.result(cell))}

    def total(models: Sequence[Model]) -> list[object]:
        seconds = [result.fit_seconds + result.test_seconds for model, result in fits.values() if model in models]
        return [len(seconds), f"{sum(seconds) / 60:.1f}"]

    def once(model: Model) -> Iterator[str]:
        results = (store.result(Cell(data, "latest", model)) for data in names)
        return (f"{result.fit_seconds:.1f}" if result else _MISSING for result in results)

    rows = [
        *([model.label, *once(model), *total([model])] for model in MODELS),
        ["all", *[""] * len(names), *total(MODELS)],
    ]
    return _table(
        ["model", *(f"a fit on {TITLES[data]}, s" for data in names), "fits", "all fits and tests, min"], rows
    )
