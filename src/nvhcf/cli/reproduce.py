"""`nvhcf reproduce`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from nvhcf.cli.console import note, show
from nvhcf.cli.files import check_output, write_text
from nvhcf.cli.options import Threads, parse_pairs
from nvhcf.errors import InputError


def reproduce(
    out: Annotated[Path, Option(metavar="FOLDER", help="For the results and the report.")] = Path("reproduction"),
    quick: Annotated[bool, Option("--quick", help="ML-100K alone, with two points in each sweep.")] = False,
    dataset: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="Only these of ml-100k, ml-1m and lastfm-2k.")
    ] = None,
    question: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="Only these of accuracy, cold, priors, negatives and dim.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="Only these models: paper, default, or a baseline's name.")
    ] = None,
    again: Annotated[bool, Option("--again", help="Replace the stored results of the models named.")] = False,
    data: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Download nothing: read what `nvhcf datasets NAME --out FOLDER/NAME` wrote."),
    ] = None,
    plots: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="Film plots for a MovieLens data set, as item_id and plot. Repeatable."),
    ] = None,
    threads: Threads = None,
) -> None:
    """Run the paper's experiments, and report on its claims. Run it again to go on."""
    from nvhcf.reproduction.corpus import TITLES, load_corpus
    from nvhcf.reproduction.plan import chosen, plan
    from nvhcf.reproduction.report import REPORT, report
    from nvhcf.reproduction.running import run
    from nvhcf.reproduction.store import Store

    names = chosen("--dataset", dataset or ["ml-100k"] * quick, TITLES)
    cells = plan(names, question or (), model or (), quick)
    if not cells:
        raise InputError("These models take no part in these questions on these data sets. Widen one of the three.")
    if again and not model:
        raise InputError("--again needs --model. To run everything again, choose another --out.")
    films = {name.lower(): Path(file) for name, file in parse_pairs("--plots", plots or ()).items()}
    chosen("--plots", list(films), ["ml-100k", "ml-1m"])
    corpora, store = {name: load_corpus(name, data, films.get(name)) for name in names}, Store(out)
    if (out / REPORT).exists() and not store.data_sets():
        raise InputError(f"{out / REPORT} was not written by this command, and would be lost. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    check_output(out / REPORT, films.values())
    for corpus in corpora.values():
        store.admit(corpus)
    if again:
        store.forget(cells)
    note(f"{sum(store.result(cell) is None for cell in cells)} of {len(cells)} results are missing from {out}.")
    run(cells, corpora, store, threads, note)
    for name, text in report(store).items():
        write_text(out / name, text)
    show(str(out / REPORT))
