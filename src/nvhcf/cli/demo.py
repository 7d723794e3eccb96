"""`nvhcf demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from nvhcf.cli.files import prepare_table_folder, write_tables
from nvhcf.cli.options import Threads


def demo(
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also write the shop's tables there, to try the other commands on.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Another seed gives another shop.")] = 0,
    threads: Threads = None,
) -> None:
    """See lists and their quality on a generated shop."""
    if out:
        prepare_table_folder(out)

    from nvhcf.cli.tour import tour
    from nvhcf.data.shop import generate_shop

    shop = generate_shop(seed=seed)
    tour(shop, seed, threads)
    if out:
        write_tables(shop, out, ".csv")
