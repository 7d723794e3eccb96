"""`nvhcf tune`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from nvhcf.cli.console import note, show
from nvhcf.cli.evaluate import Negatives, Repeats, Since, SplitName, TestShare
from nvhcf.cli.files import check_outputs, write_text
from nvhcf.cli.options import DataOptions, Dim, Epochs, Length, Paper, Seed, Threads, with_data_options


@with_data_options
def tune(
    data: DataOptions,
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The settings file to write, for --config.")],
    minutes: Annotated[float, Option(help="The time budget of this run.")] = 10,
    trials: Annotated[int | None, Option(min=1, metavar="N", help="Stop once there are so many.")] = None,
    study: Annotated[
        Path | None, Option(metavar="FILE", help="Where trials are kept for the next run.", show_default="OUT.study")
    ] = None,
    split: SplitName = None,
    test_share: TestShare = None,
    since: Since = None,
    k: Length = 10,
    negatives: Negatives = None,
    repeats: Repeats = None,
    paper: Paper = False,
    seed: Seed = None,
    dim: Dim = None,
    epochs: Epochs = None,
    threads: Threads = None,
) -> None:
    """Search for better settings on validation data. Run it again to go on."""
    study = study or Path(f"{out}.study")
    check_outputs({"--out": out, "--study": study}, data.paths())
    settings = data.settings(paper, seed=seed, dim=dim, epochs=epochs)

    from nvhcf import evaluation

    best = evaluation.tune(
        *data.tables(),
        settings=settings,
        seconds=60 * minutes,
        trials=trials,
        study=study,
        threads=threads,
        progress=note,
        split=split,
        test_share=test_share,
        since=since,
        k=k,
        negatives=negatives,
        repeats=repeats,
    )
    write_text(out, best.to_toml())
    show(f"Best of {best.trials}: validation NDCG@{k} {best.ndcg:.4f}, against {best.untuned_ndcg:.4f} untuned.")
    if best.ndcg > best.untuned_ndcg:
        note(f"Wrote {out}. The best of many looks better than it is, so test it: add --config {out} to `evaluate`.")
    else:
        note(f"Wrote {out}, with the untuned settings, as nothing beat them. More --minutes or --trials may.")
