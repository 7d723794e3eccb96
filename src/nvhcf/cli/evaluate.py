"""`nvhcf evaluate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from nvhcf.cli.console import note, show
from nvhcf.cli.files import check_outputs, prepare_table_folder, write_tables, write_text
from nvhcf.cli.options import DataOptions, Dim, Epochs, Length, Paper, Seed, Threads, with_data_options

if TYPE_CHECKING:
    import polars as pl

    from nvhcf.evaluation import Evaluation, Split

SplitName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="How to test: replay, time, random, latest, new-users, new-items, cold-users or cold-items.",
        show_default="replay if the log has times, else random",
    ),
]
TestShare = Annotated[
    float | None, Option(metavar="SHARE", help="How much to hold out.", show_default="0.2; 0.1 to replay a long log")
]
Since = Annotated[str | None, Option(metavar="TIME", help="Hold out the events from this time on, in UTC.")]
Negatives = Annotated[int | None, Option(metavar="N", help="Rank among N sampled items, such as 99, in place of all.")]
Repeats = Annotated[
    bool | None,
    Option(
        "--repeats/--no-repeats",
        help="Whether an item that the user had before counts as a hit.",
        show_default="in a replay, if the log has repeats",
    ),
]


@with_data_options
def evaluate(
    data: DataOptions,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a report as one HTML page.")] = None,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write every figure as JSON.")] = None,
    split: SplitName = None,
    test_share: TestShare = None,
    since: Since = None,
    k: Length = 10,
    negatives: Negatives = None,
    repeats: Repeats = None,
    lists: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Also score these lists: user_id, item_id, rank. Repeatable.")
    ] = None,
    lists_only: Annotated[bool, Option("--lists-only", help="Train no model: compare --lists with the rest.")] = False,
    save_split: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write both parts there, for training another system.")
    ] = None,
    paper: Paper = False,
    seed: Seed = None,
    dim: Dim = None,
    epochs: Epochs = None,
    threads: Threads = None,
) -> None:
    """Compare the model with simple rivals on your own log."""
    check_outputs({"--report": report, "--json": json}, [*data.paths(), *(lists or [])])
    if save_split:
        prepare_table_folder(save_split, "test")
    settings = data.settings(paper, seed=seed, dim=dim, epochs=epochs)

    from nvhcf.evaluation.comparison import compare
    from nvhcf.evaluation.plan import Plan

    plan = Plan(split=cast(Any, split), test_share=test_share, since=since, k=k, negatives=negatives, repeats=repeats)
    # Another system's lists will be tested on a saved split, and they cannot follow a replay.
    can_replay = not (lists or save_split)
    result = compare(data.tables(), settings, plan, _by_name(lists or []), not lists_only, can_replay, threads, note)
    if save_split:
        _save(result.exam.split, save_split)
    for path, content in ((json, result.to_json), (report, result.to_html)):
        if path:
            write_text(path, content())
            note(f"Wrote {path}.")
    show("\n".join([*result.method(), "", *_table(result), "", *_scenario_table(result), "", *result.verdict()]))


def _by_name(paths: list[Path]) -> dict[str, Path]:
    """By their file names, unless two share one."""
    names = [path.name for path in paths]
    return {name if names.count(name) == 1 else str(path): path for name, path in zip(names, paths, strict=True)}


def _table(result: "Evaluation") -> list[str]:
    from nvhcf.metrics.ranking import TITLES

    return _aligned(f"at {result.exam.plan.k}", result.table.rename(TITLES))


def _scenario_table(result: "Evaluation") -> list[str]:
    table = result.scenarios.filter(metric="ndcg").pivot("scenario", index="recommender", values="mean")
    return _aligned("NDCG by scenario", table)


def _aligned(corner: str, table: "pl.DataFrame") -> list[str]:
    """Plain lines, which a narrow terminal or a log file will not fold."""
    width = max(len(name) for name in [corner, *table["recommender"]])
    headings = [f"  {heading:>6}" for heading in table.columns[1:]]
    lines = [corner.ljust(width) + "".join(headings)]
    for name, *means in table.iter_rows():
        cells = (f"{mean or 0:{len(heading)}.4f}" for heading, mean in zip(headings, means, strict=True))
        lines.append(name.ljust(width) + "".join(cells))
    return lines


def _save(split: "Split", folder: Path) -> None:
    from nvhcf.data.files.output import write_parts

    write_tables(split.train._replace(events=split.train.events.drop("is_like")), folder, ".parquet")
    write_parts([split.test.drop("is_like")], folder / "test.parquet")
    note(f"Wrote the split to {folder}.")
